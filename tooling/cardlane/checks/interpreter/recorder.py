"""Fill a trace with calls, changes to the environment, and mocks."""

from dataclasses import replace
from typing import Any

from cardlane.checks.interpreter.operators import entries_of, key_of
from cardlane.checks.interpreter.trace import Call, CallResult, EnvironmentWrite, ExecutionContext, Trace
from cardlane.checks.python.modules import last_name
from cardlane.checks.values import UNKNOWN, Location, is_known_text, name_of
from cardlane.vllm_ascend_project.conventions import UPDATE_ENVIRONMENT_FUNCTION

OS_ENVIRON = "os.environ"
# These get a function, and call it when the test ends.
CLEANUP_REGISTRARS = ("addCleanup", "addClassCleanup", "addfinalizer", "callback")
# When a test uses one of these on a process or a server, that process is taken to end.
ENDING_NAMES = ("join", "wait", "communicate", "terminate", "kill", "pid", "send_signal", "close", "stop", "shutdown")

_ENVIRON_SETTERS = ("update", "setdefault", "putenv")
_ENVIRON_REMOVERS = ("pop", "unsetenv", "clear")
# The last names of `patch`, `patch.dict`, `patch.object` and `monkeypatch.setattr`.
_PATCHERS = ("patch", "dict", "object", "setattr")
# These start a patch without a `with` block.
_PATCH_STARTERS = ("start", "enter_context", "enterContext")
# Most calls have none of these names, and need no further look.
_NAMES_WITH_EFFECTS = {
    "setenv",
    "delenv",
    UPDATE_ENVIRONMENT_FUNCTION,
    *_ENVIRON_SETTERS,
    *_ENVIRON_REMOVERS,
    *_PATCHERS,
    *CLEANUP_REGISTRARS,
}


class Recorder:
    """A trace that is being made, and the point that the interpreter has reached in it."""

    def __init__(self, file: str) -> None:
        self.trace = Trace(file)
        self.context = ExecutionContext()
        # The line of the test or the fixture that made the last call.
        self.test_line = Location(file, 1)
        # The code after a `yield` really runs when the test is over, but the interpreter follows it at once.
        self.is_after_yield = False

    def update_context(self, **changes: Any) -> None:
        self.context = self.context._replace(**changes)

    def record_call(self, name: str, args: list[Any], keywords: dict[str, Any], location: Location) -> Call:
        # The outermost function is the test or the fixture itself.
        caller = self.context.helper
        is_in_a_helper = caller is not None and caller.context.helper is not None
        if location.path == self.trace.file and not is_in_a_helper:
            self.test_line = location
        calls = self.trace.calls
        call = Call(name, last_name(name), args, keywords, location, self.test_line, self.context, began=len(calls))
        calls.append(call)
        return call

    def record_write(self, name: Any, value: Any, location: Location, *, is_undone: bool = False) -> None:
        """Record a change to an environment variable. The value None means that the variable is removed."""
        if not is_known_text(name):
            name = None
        test_line = self.test_line
        if location.path == self.trace.file:
            test_line = location
        is_undone = is_undone or self.is_after_yield or self.context.is_cleanup
        write = EnvironmentWrite(name, value, location, test_line, self.context, is_undone, len(self.trace.calls))
        self.trace.writes.append(write)

    def record_assignment(self, name: Any, value: Any, location: Location, *, is_undone: bool = False) -> None:
        """Record that an environment variable gets a value, even if the value seems to be None."""
        if value is None:
            value = UNKNOWN
        self.record_write(name, value, location, is_undone=is_undone)

    def record_use(self, result: CallResult, attribute: str) -> None:
        """Note the use of an attribute of a call's result. What a test does with a process tells when it runs."""
        now = len(self.trace.calls)
        if attribute == "start":
            result.call.began = now
        elif attribute in ENDING_NAMES and not self.is_after_yield:
            result.call.ended = min(result.call.ended, now)

    def record_effects(self, call: Call) -> None:
        """Record what an external call does to the environment, and what it replaces with a mock."""
        name = call.short_name
        if name in _PATCH_STARTERS and "patch.dict" in call.name + name_of(call.argument(0)):
            self.trace.restores_environ = True
        if name not in _NAMES_WITH_EFFECTS:
            return
        first = call.argument(0, "name")
        second = call.argument(1, "value", "values")
        if call.name.startswith(f"{OS_ENVIRON}.") or call.name in ("os.putenv", "os.unsetenv"):
            self._record_environ_call(call, first, second)
        elif name == UPDATE_ENVIRONMENT_FUNCTION:
            self._record_assignments(entries_of(first), call)
        elif name == "setenv":
            self.record_write(first, second, call.location, is_undone=True)
        elif name == "delenv":
            self.record_write(first, None, call.location, is_undone=True)
        elif patches_environment(call):
            self._record_environ_patch(call, second)
        elif name in ("patch", "setattr") or call.name.endswith("patch.object"):
            self.trace.patched.add(_patched_name(first, second))
        elif name in CLEANUP_REGISTRARS and name_of(first).startswith(OS_ENVIRON):
            # As in `addCleanup(os.environ.pop, "NAME")`.
            self.record_write(second, UNKNOWN, call.location, is_undone=True)

    def _record_environ_call(self, call: Call, first: Any, second: Any) -> None:
        if call.short_name in _ENVIRON_REMOVERS:
            self.record_write(first, None, call.location)
        elif call.short_name in _ENVIRON_SETTERS:
            if len(call.args) > 1:
                entries = {key_of(first): second}
            else:
                entries = entries_of(first or {})
            first_write = len(self.trace.writes)
            self._record_assignments(entries | call.keywords, call)
            if call.short_name == "setdefault":
                defaults = [replace(write, is_default=True) for write in self.trace.writes[first_write:]]
                self.trace.writes[first_write:] = defaults

    def _record_environ_patch(self, call: Call, entries: Any) -> None:
        # The patches of these two fixtures last until the end of the test.
        if call.name.startswith(("monkeypatch.", "mocker.")):
            self.trace.restores_environ = True
        if call.short_name in ("setattr", "object"):
            # As in `setattr(os, "environ", entries)`.
            entries = call.argument(2)
        self._record_assignments(entries_of(entries or {}) | call.keywords, call, is_undone=True)

    def _record_assignments(self, entries: dict[Any, Any], call: Call, *, is_undone: bool = False) -> None:
        for name, value in entries.items():
            self.record_assignment(name, value, call.location, is_undone=is_undone)


def patches_environment(call: Call) -> bool:
    """Tell whether a call patches or replaces `os.environ` for a while."""
    if call.short_name not in ("patch", "setattr") and not call.name.endswith(("patch.dict", "patch.object")):
        return False
    # The target may be given as an object, or by its name.
    target = call.argument(0, "in_dict", "target")
    target_name = name_of(target) or target
    if target_name == OS_ENVIRON:
        return True
    return bool(target_name == "os" and call.argument(1) == "environ")


def _patched_name(first: Any, second: Any) -> str:
    """Return `name` for `patch("module.name")` and for `patch.object(module, "name")`."""
    for argument in (first, second):
        if isinstance(argument, str):
            return last_name(argument)
    return ""
