"""Report a change to the environment that outlives its test, and so affects the next tests in the process."""

from collections.abc import Iterator

from cardlane.checks.context import CheckContext
from cardlane.checks.interpreter.trace import EnvironmentWrite, Trace
from cardlane.checks.rule import make_finding
from cardlane.checks.values import Opaque
from cardlane.findings import Finding

RULE = "env-leak"


def check(context: CheckContext) -> Iterator[Finding]:
    for trace in (*context.traces, *_trace_imports_of_helpers(context)):
        if trace.is_import:
            cause = "is changed at import, which affects every test that pytest collects together with this file"
            cure = "Set the variable in the lane's `env`, or with `monkeypatch` in a fixture"
        elif trace.test and trace.is_complete and not trace.restores_environ:
            cause = "is changed by a test and never restored"
            cure = "Use `monkeypatch` or `patch.dict(os.environ)`"
        else:
            continue
        for write in _find_leaks(trace):
            yield make_finding(RULE, write.location, write.name or "os.environ", cause, cure)


def _trace_imports_of_helpers(context: CheckContext) -> Iterator[Trace]:
    for module, tests in context.tests.items():
        if not tests:
            continue
        for path in context.modules.imported_by(module):
            # A conftest sets the environment for its folder on purpose.
            if not context.layout.serves_tests(path) or path.endswith(("conftest.py", "__init__.py")):
                continue
            if "environ" not in context.project_files.text(path):
                continue
            helper = context.modules.get(path)
            if helper:
                yield context.module_cache.import_module(helper).trace


def _find_leaks(trace: Trace) -> Iterator[EnvironmentWrite]:
    """Yield the first write to each variable that isn't restored."""
    # A child process has its own environment.
    writes = [write for write in trace.writes if not write.context.process]
    restored = {write.name for write in writes if write.is_undone}
    # A clean-up of an unknown variable may restore any variable.
    if None in restored:
        return

    writes_by_name: dict[str | None, list[EnvironmentWrite]] = {}
    for write in writes:
        if not write.context.restores_environ:
            writes_by_name.setdefault(write.name, []).append(write)

    for name, (first, *later) in writes_by_name.items():
        # An unknown variable may be any of those that are restored.
        if name in restored or (not name and restored):
            continue
        if later and _puts_back(later[-1]):
            continue
        yield first


def _puts_back(write: EnvironmentWrite) -> bool:
    """Tell whether a write removes the variable again, or gives it an unknown value, which may be the saved one."""
    return write.value is None or isinstance(write.value, Opaque)
