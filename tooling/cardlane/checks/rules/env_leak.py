"""A change to the environment that outlives its test, and so steers the next ones in the process."""

from collections.abc import Iterator

from cardlane.checks.context import CheckContext
from cardlane.checks.files import make_finding
from cardlane.checks.interpreter.objects import EnvironmentWrite, Trace
from cardlane.checks.values import Opaque
from cardlane.findings import Finding


def check(context: CheckContext) -> Iterator[Finding]:
    for trace in (*context.traces, *_helpers_imports(context)):
        if trace.is_import:
            cause, cure = (
                "is changed at import, so for every test that pytest collects with this one",
                "Set it in the lane's `env`, or with `monkeypatch` in a fixture",
            )
        elif trace.test and trace.is_complete and not trace.restores_environ:
            cause, cure = "is changed by a test and never restored", "Use `monkeypatch` or `patch.dict(os.environ)`"
        else:
            continue
        yield from (make_finding("env-leak", it.place, it.name or "os.environ", cause, cure) for it in _leaks(trace))


def _helpers_imports(context: CheckContext) -> Iterator[Trace]:
    """A conftest sets the environment for its folder on purpose."""
    for module in (module for module, tests in context.tests.items() if tests):
        for path in context.modules.imported_by(module):
            is_helper = context.layout.serves_tests(path) and not path.endswith(("conftest.py", "__init__.py"))
            if is_helper and "environ" in context.project_files.text(path) and (helper := context.modules.get(path)):
                yield context.module_cache.imported(helper)[1]


def _leaks(trace: Trace) -> Iterator[EnvironmentWrite]:
    writes = [write for write in trace.writes if not write.context.process]
    restored = {write.name for write in writes if write.is_undone}
    by_name: dict[str | None, list[EnvironmentWrite]] = {}
    for write in (write for write in writes if not write.context.restores_environ and None not in restored):
        by_name.setdefault(write.name, []).append(write)
    for name, (first, *later) in by_name.items():
        # Removing it again, or putting back a value that was saved, restores it too.
        is_put_back = any(write.value is None or isinstance(write.value, Opaque) for write in later[-1:])
        if name not in restored and not is_put_back and (name or not restored):
            yield first
