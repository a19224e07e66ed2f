"""Report a change to the environment that outlives its test, and so affects other tests in the same process."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cardlane.checks.analysis.processes import find_process
from cardlane.checks.ci.reached_tests import Process
from cardlane.checks.context import CheckContext
from cardlane.checks.interpreter.trace import EnvironmentWrite, Trace
from cardlane.checks.python.modules import Module
from cardlane.checks.python.scripts import find_workers, is_script
from cardlane.checks.rule import make_finding
from cardlane.checks.values import Location, Opaque, is_known_text
from cardlane.devices.visibility import VISIBLE_DEVICES
from cardlane.findings import Finding

RULE = "env-leak"
# These variables are meant for a whole process, and seldom change the result of another test.
_HARMLESS_NAME = re.compile(
    r"""
      (.*_)?(DEBUG|VERBOSE|VERBOSITY|LOGS?|LOGGING|LOGLEVEL|WARNINGS|TELEMETRY)(_.*)?  # What is printed.
    | (HTTPS?|ALL|NO)_PROXY | HF_ENDPOINT | MASTER_ADDR                                # Where connections go.
    | .*_NUM_THREADS | TOKENIZERS_PARALLELISM | KMP_.* | .*_MULTIPROC_METHOD           # Threads and child processes.
    | PYTHONHASHSEED | PYTHONUNBUFFERED | PYTHONDONTWRITEBYTECODE | LD_LIBRARY_PATH    # Only a new process reads these.
    """,
    re.VERBOSE | re.IGNORECASE,
)


class _Leak(NamedTuple):
    write: EnvironmentWrite
    # The test that makes the write. It is None for an import.
    test: str | None


def check(context: CheckContext) -> Iterator[Finding]:
    traces_by_file: dict[str, list[Trace]] = {}
    for trace in context.traces:
        traces_by_file.setdefault(trace.file, []).append(trace)
    # One line may set several variables, and several tests may reach it. It gets one finding, its most severe one.
    findings: dict[Location, Finding] = {}
    for module in context.tests:
        if not context.layout.is_test_file(module.path):
            continue
        for finding in _check_file(context, module, traces_by_file.get(module.path, [])):
            location = Location(finding.path, finding.line)
            if location not in findings or (findings[location].severity, finding.severity) == ("warning", "error"):
                findings[location] = finding
    yield from findings.values()


def _check_file(context: CheckContext, module: Module, traces: list[Trace]) -> Iterator[Finding]:
    leaks = [leak for leak in _list_leaks(context, module, traces) if not _is_harmless(context, module, leak.write)]
    if not leaks:
        return
    process = find_process(context, module)
    workers = find_workers(module, context.tests[module])
    # One fixture restores a variable for all tests of the file, so its first leak stands for the others.
    reported_names = set()
    for leak in leaks:
        if leak.test in workers or leak.write.name in reported_names:
            continue
        if process is not Process.OWN or _reaches_a_later_test(context, module, traces, leak):
            reported_names.add(leak.write.name)
            yield _report(leak, process)


def _list_leaks(context: CheckContext, module: Module, traces: list[Trace]) -> Iterator[_Leak]:
    for trace in (*traces, *_trace_imports_of_helpers(context, module)):
        if trace.is_import or (trace.test and trace.is_complete and not trace.restores_environ):
            for write in _find_leaks(trace):
                yield _Leak(write, trace.test)


def _is_harmless(context: CheckContext, module: Module, write: EnvironmentWrite) -> bool:
    """Tell whether a variable seldom matters to tests, or has that value anyway."""
    if write.name is None:
        return False
    if _HARMLESS_NAME.fullmatch(write.name):
        return True
    jobs = context.layout.jobs.get(module.path)
    if jobs:
        given_values = [{**job.lane.card_env, **job.lane.env}.get(write.name) for job in jobs]
        return all(_changes_nothing(write, value) for value in given_values)
    return _changes_nothing(write, context.project.unit.tool.env.get(write.name))


def _changes_nothing(write: EnvironmentWrite, given_value: str | None) -> bool:
    if given_value is None:
        return False
    return write.is_default or (is_known_text(write.value) and write.value == given_value)


def _reaches_a_later_test(context: CheckContext, module: Module, traces: list[Trace], leak: _Leak) -> bool:
    """Tell whether a later test of the same file runs with the leaked value, and doesn't set the variable itself."""
    # In a script, the main block chooses which functions run.
    if leak.test is None or is_script(module):
        return False
    names = [test.name for test in context.tests[module]]
    later_tests = set(names[names.index(leak.test) + 1 :])
    for trace in traces:
        if any(write.name == leak.write.name for write in trace.writes):
            later_tests.discard(trace.test or "")
    return bool(later_tests)


def _report(leak: _Leak, process: Process) -> Finding:
    if leak.test is None:
        cause = "is changed at import, which affects every test that pytest collects together with this file"
        cure = "Set the variable with `monkeypatch` in a fixture, or give the file a process of its own in a lane"
    elif process is Process.OWN:
        cause = "is changed by a test and never restored, which affects the later tests of this file"
        cure = "Use `monkeypatch` or `patch.dict(os.environ)`"
    else:
        cause = "is changed by a test and never restored"
        cure = "Use `monkeypatch` or `patch.dict(os.environ)`"
    if leak.write.name == VISIBLE_DEVICES and leak.test is None:
        cure = "Remove the line, and let the lease or the shell choose the cards"
    # A test's `setdefault` changes no value that another test was given.
    is_warning = process is not Process.SHARED or (leak.write.is_default and leak.test is not None)
    return make_finding(RULE, leak.write.location, leak.write.name or "os.environ", cause, cure, is_warning=is_warning)


def _trace_imports_of_helpers(context: CheckContext, module: Module) -> Iterator[Trace]:
    if not context.tests[module]:
        return
    for path in sorted(context.modules.imported_by(module)):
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
