"""Keep the record of a trace: calls that leave the test's own code, changes to the environment, and mocks."""

import re
from typing import Any

from cardlane.checks.interpreter.objects import Call, CallResult, EnvironmentWrite, ExecutionContext, Trace
from cardlane.checks.interpreter.operators import entries_of
from cardlane.checks.python.modules import last_name
from cardlane.checks.values import UNKNOWN, Location, is_known_text

ENVIRONMENT = "os.environ"
VISIBLE_DEVICES = "ASCEND_RT_VISIBLE_DEVICES"
LATER = ("addCleanup", "addClassCleanup", "addfinalizer", "callback")
ENDING_VERBS = ("join", "wait", "communicate", "terminate", "kill", "pid", "send_signal", "close", "stop", "shutdown")
_CHANGING = {
    *("update", "setdefault", "putenv", "pop", "unsetenv", "clear", "update_environment_variables", "setenv", "delenv"),
    *("dict", "patch", "setattr", "object", *LATER),
}
_STARTS = re.compile(
    r"subprocess|init_(process|dist)|(Process|spawn|_ranks|_parallel|LLM|Runner|[sS]erver|bind|cards)$"
)


class Recorder:
    def __init__(self, file: str) -> None:
        self.trace, self.context, self.site = Trace(file), ExecutionContext(), Location(file, 1)
        # After a `yield`, code is read ahead of its time.
        self.is_ahead = False

    def is_eventful(self, first: int) -> bool:
        """Whether it starts, sets or opens anything, from that call on."""
        calls = self.trace.calls[first:]
        return (
            any(write.name == VISIBLE_DEVICES or not write.is_undone for write in self.trace.writes)
            or any(map(_STARTS.search, {call.name for call in calls}))
            or any(
                call.short_name.startswith(("open", "read", "load")) and is_known_text(call.argument(0))
                for call in calls
            )
        )

    def call(self, name: str, args: list[Any], keywords: dict[str, Any], place: Location) -> Call:
        helper = self.context.helper
        if place.path == self.trace.file and not (helper and helper.context.helper):
            self.site = place
        call = Call(name, last_name(name), args, keywords, place, self.site, self.context, began=len(self.trace.calls))
        self.trace.calls.append(call)
        return call

    def write(self, name: Any, value: Any, place: Location, *, is_undone: bool = False) -> None:
        site = place if place.path == self.trace.file else self.site
        is_undone = is_undone or self.is_ahead or self.context.is_cleanup
        known = name if is_known_text(name) else None
        self.trace.writes.append(
            EnvironmentWrite(known, value, place, site, self.context, is_undone, len(self.trace.calls))
        )

    def touch(self, result: CallResult, short_name: str) -> None:
        """What the test does with a process tells when it runs."""
        if short_name == "start":
            result.call.began = len(self.trace.calls)
        elif short_name in ENDING_VERBS and not self.is_ahead:
            result.call.ended = min(result.call.ended, len(self.trace.calls))

    def note_changes(self, call: Call) -> None:
        if call.short_name not in _CHANGING:
            return
        first, second, short_name = call.argument(0, "name"), call.argument(1, "value", "values"), call.short_name
        if call.name.startswith(f"{ENVIRONMENT}.") or call.name in ("os.putenv", "os.unsetenv"):
            if short_name in ("update", "setdefault", "putenv"):
                entries = (
                    {first if is_known_text(first) else None: second} if call.args[1:] else entries_of(first or {})
                )
                self._write_all(entries | call.keywords, call, is_undone=False)
            elif short_name in ("pop", "unsetenv", "clear"):
                self.write(first, None, call.place)
        elif short_name == "update_environment_variables":
            self._write_all(entries_of(first), call, is_undone=False)
        elif short_name in ("setenv", "delenv"):
            self.write(first, second if short_name == "setenv" else None, call.place, is_undone=True)
        elif patches_environment(call):
            # These fixtures' patches hold from here to the end of the test.
            self.trace.restores_environ |= call.name.startswith(("monkeypatch.", "mocker."))
            entries = call.argument(2) if short_name in ("setattr", "object") else second
            self._write_all(entries_of(entries or {}) | call.keywords, call, is_undone=True)
        elif short_name in ("patch", "setattr") or call.name.endswith("patch.object"):
            target = first if isinstance(first, str) else second
            self.trace.patched.add(last_name(target) if isinstance(target, str) else "")
        elif short_name in LATER and getattr(first, "name", "").startswith(ENVIRONMENT):
            self.write(second, UNKNOWN, call.place, is_undone=True)

    def _write_all(self, entries: dict[Any, Any], call: Call, *, is_undone: bool) -> None:
        for name, value in entries.items():
            self.write(name, UNKNOWN if value is None else value, call.place, is_undone=is_undone)


def patches_environment(call: Call) -> bool:
    """Or replaces it for a while."""
    first, second = call.argument(0, "in_dict", "target"), call.argument(1)
    target = getattr(first, "name", first)
    is_patch = call.short_name in ("patch", "setattr") or call.name.endswith(("patch.dict", "patch.object"))
    return is_patch and (target == ENVIRONMENT or (target == "os" and second == "environ"))
