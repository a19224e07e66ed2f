"""A change to the environment that outlives its test, and so steers the next ones in the process."""

from collections.abc import Iterator

from cardlane.checks.context import CheckContext
from cardlane.checks.files import finding
from cardlane.checks.interpreter.objects import Trace, Write
from cardlane.checks.values import Opaque
from cardlane.findings import Finding


def check(survey: CheckContext) -> Iterator[Finding]:
    for trace in (*survey.traces, *_helpers_imports(survey)):
        if trace.is_import:
            cause, cure = (
                "is changed at import, so for every test that pytest collects with this one",
                "Set it in the lane's `env`, or with `monkeypatch` in a fixture",
            )
        elif trace.test and trace.is_complete and not trace.restores_environ:
            cause, cure = "is changed by a test and never restored", "Use `monkeypatch` or `patch.dict(os.environ)`"
        else:
            continue
        yield from (finding("env-leak", it.place, it.name or "os.environ", cause, cure) for it in _leaks(trace))


def _helpers_imports(survey: CheckContext) -> Iterator[Trace]:
    """A conftest sets the environment for its folder on purpose."""
    for module in (module for module, tests in survey.tests.items() if tests):
        for path in survey.modules.imported_by(module):
            is_helper = survey.layout.serves_tests(path) and not path.endswith(("conftest.py", "__init__.py"))
            if is_helper and "environ" in survey.tree.text(path) and (helper := survey.modules.get(path)):
                yield survey.world.imported(helper)[1]


def _leaks(trace: Trace) -> Iterator[Write]:
    writes = [write for write in trace.writes if not write.context.process]
    restored = {write.name for write in writes if write.is_undone}
    by_name: dict[str | None, list[Write]] = {}
    for write in (write for write in writes if not write.context.restores_environ and None not in restored):
        by_name.setdefault(write.name, []).append(write)
    for name, (first, *later) in by_name.items():
        # Removing it again, or putting back a value that was saved, restores it too.
        is_put_back = any(write.value is None or isinstance(write.value, Opaque) for write in later[-1:])
        if name not in restored and not is_put_back and (name or not restored):
            yield first
