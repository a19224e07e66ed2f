"""Turn each program that a CI step starts into a run of tests, or into the reason why it gives no lane."""

import dataclasses
import functools
import itertools
import posixpath
import re
from collections.abc import Sequence

from cardlane.adopt.init.from_ci import programs, variables
from cardlane.adopt.init.from_ci.launchers import PYTEST, PythonCall, split_python_call
from cardlane.adopt.init.from_ci.model import CiRun, Omission, Reading, Reason
from cardlane.adopt.init.from_ci.pytest_calls import read_pytest_run
from cardlane.adopt.init.from_ci.script_sizes import read_fewest_cards, read_script_size
from cardlane.adopt.init.inventory import Inventory
from cardlane.checks.ci.expressions import BLANK
from cardlane.checks.ci.tracing.state import WORKSPACE_VARIABLES, Call
from cardlane.checks.values import HOLE
from cardlane.config.lane_table import SHELL_OPERATORS
from cardlane.config.placeholders import escape_placeholders
from cardlane.devices.visibility import VISIBLE_DEVICES
from cardlane.lanes.commands import SHELLS
from cardlane.lanes.patterns import is_covered
from cardlane.lanes.scripts import only_defines_tests

# With one of these in a script, its tests may not work without the rest of it.
_REASONS_TO_KEEP_A_SCRIPT_WHOLE = (Reason.UNKNOWN_WORD, Reason.NOT_READ, Reason.BACKGROUND, Reason.NO_TEST)
_HERE_DOCUMENT = re.compile(r"""<<-?\s*['"\\]?(?P<delimiter>\w+)""")
# As in `limits[name]=5`, which sets an item of an array and starts no program.
_ITEM_ASSIGNMENT = re.compile(r"\w+\[[^\]]*\]\+?=")
_TEST_MODULE = re.compile(r"unittest|nose2?|(.*\.)?tests?([._].*)?")


class CallReader:
    """Reads the calls of CI jobs."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._files = inventory.files
        # CI may run one file with a hundred settings.
        self._only_defines_tests = functools.cache(only_defines_tests)

    def read(self, call: Call) -> Reading:
        """Return what one call gives. A script may give several runs."""
        if call.script:
            return self._read_script(call, call.script)
        reading = Reading()
        result = self._read_program(call, reading)
        if isinstance(result, CiRun):
            reading.runs.append(_add_settings_of_call(result, call, reading))
            return reading
        if result is None:
            return Reading()
        if call.is_background and result in (Reason.NO_TEST, Reason.NOT_OURS):
            result = Reason.BACKGROUND
        return _omit(call, result)

    def _read_program(self, call: Call, reading: Reading) -> CiRun | Reason | None:
        """Return None for a small program that isn't worth a word."""
        python = split_python_call(call)
        if python:
            if python.is_module and python.program in programs.UTILITIES:
                return None
            return self._read_python(call, python, reading)
        if _ITEM_ASSIGNMENT.match(call.words[0]):
            return None
        if call.program in programs.TASK_RUNNERS:
            return Reason.NOT_READ
        if call.program in programs.REPEATERS and re.search(r"python|pytest|torchrun|sh\b", " ".join(call.words[1:])):
            return Reason.NOT_READ
        if call.program.startswith("python") and programs.may_start_tests(self._read_inline_code(call)):
            return Reason.NOT_READ
        if HOLE in call.program:
            return Reason.UNKNOWN_WORD
        if call.program in SHELLS and any(word.endswith(".sh") for word in call.words):
            return _explain_missing_file(" ".join(call.words))
        if call.program in programs.UTILITIES or call.program.startswith("python"):
            return None
        if not re.fullmatch(r"[\w.+-]+", call.program):
            return None
        return Reason.NO_TEST

    def _read_inline_code(self, call: Call) -> str:
        """Return the code that Python gets after `-c`, or in a here-document."""
        if "-c" in call.words:
            return " ".join(call.words[call.words.index("-c") + 1 :])
        # The shell's parser drops a here-document, so it is read from the file.
        lines = self._files.text(call.place.path).split("\n")[call.place.line - 1 :]
        if not lines:
            return ""
        here_document = _HERE_DOCUMENT.search(lines[0])
        if not here_document:
            return ""
        code_lines = itertools.takewhile(lambda line: line.strip() != here_document["delimiter"], lines[1:])
        return "\n".join(code_lines)

    def _read_python(self, call: Call, python: PythonCall, reading: Reading) -> CiRun | Reason:
        if python.needs_several_hosts():
            return Reason.SEVERAL_HOSTS
        cards = python.count_processes() or variables.count_visible_devices(call)
        cwd = call.folder.locate_self()
        prefix = [variables.respell_paths(word, call.folder, cwd) for word in python.spell_prefix()]
        if not all(map(variables.can_be_copied, prefix)):
            return Reason.UNKNOWN_WORD

        if python.program == PYTEST:
            run = read_pytest_run(call, python.args, reading)
            if isinstance(run, CiRun):
                run = dataclasses.replace(run, command=_spell_pytest(python, prefix))
        elif python.is_module:
            run = self._read_module(call, python, prefix)
        else:
            run = self._read_python_script(call, python, prefix)
        if isinstance(run, Reason):
            return run
        if python.launcher:
            return dataclasses.replace(run, cards=cards)
        return dataclasses.replace(run, cards=run.cards or cards)

    def _read_module(self, call: Call, python: PythonCall, prefix: list[str]) -> CiRun | Reason:
        is_test = _TEST_MODULE.fullmatch(python.program) is not None
        if not is_test and not python.launcher:
            return Reason.NO_TEST
        cwd = call.folder.locate_self()
        args = _copy_args(python.args, call, cwd)
        if args is None:
            return Reason.UNKNOWN_WORD
        inner_files: frozenset[str] = frozenset()
        if is_test:
            names = [python.program, *args]
            paths = [call.folder.locate(name) or call.folder.locate(name.replace(".", "/")) for name in names]
            paths += [call.folder.locate(f"{name.replace('.', '/')}.py") for name in names]
            inner_files = self._list_tests_below([path for path in paths if path] or [cwd])
        command = (*prefix, "-m", python.program)
        return CiRun(call.place, command, args=args, cwd=cwd, inner_files=inner_files, is_test=is_test)

    def _read_python_script(self, call: Call, python: PythonCall, prefix: list[str]) -> CiRun | Reason:
        file = call.folder.locate_file(python.program)
        if file is None:
            return _explain_missing_file(python.program)
        if programs.is_chore(file):
            return Reason.CHORE
        is_test = programs.looks_like_a_test(file)
        is_runner = is_test and programs.is_runner_name(file)
        may_use_cards = python.launcher or programs.may_use_a_device(self._files.text(file))
        if not (may_use_cards or is_runner or programs.has_test_in_name(file)):
            return Reason.NO_TEST

        cwd = call.folder.locate_self()
        run = CiRun(call.place, paths=(file,), cwd=cwd, files=frozenset([file]), is_test=is_test)
        if self._only_defines_tests(self._files.root / file):
            return dataclasses.replace(run, command=_spell_pytest(python, prefix), was_given_to_python=True)
        args = _copy_args(python.args, call, cwd)
        if args is None:
            return Reason.UNKNOWN_WORD
        if is_runner:
            # It is the project's own runner, which finds the tests beside it.
            run = dataclasses.replace(run, inner_files=self._list_tests_below([posixpath.dirname(file) or "."]))
        cards = read_script_size(self._files.content(file) or b"", args)
        return dataclasses.replace(run, command=(*prefix, "{file}"), args=args, cards=cards)

    def _read_script(self, call: Call, file: str) -> Reading:
        """Take the tests out of a script that only lists them. Any other script is one job, or none."""
        inner = Reading()
        for child in call.calls:
            inner.extend(self.read(child))
        reasons = {omission.reason for omission in inner.omissions}
        does_other_work = not reasons.isdisjoint(_REASONS_TO_KEEP_A_SCRIPT_WHOLE)
        does_other_work |= not all(run.is_test for run in inner.runs)
        is_test = programs.looks_like_a_test(file)

        if programs.is_chore(file) and not any(run.is_test for run in inner.runs):
            return _omit(call, Reason.CHORE)
        if Reason.SEVERAL_HOSTS in reasons or (inner.runs and not does_other_work):
            return inner
        all_calls = call.walk()
        if any(map(programs.changes_the_host, all_calls)) and (inner.runs or not is_test):
            return inner
        if not any(map(split_python_call, all_calls)) and not (is_test and does_other_work):
            return inner

        cwd = call.folder.locate_self()
        position = next(index for index, word in enumerate(call.words) if call.folder.locate_file(word) == file)
        args = _copy_args(call.words[position + 1 :], call, cwd)
        if args is None:
            inner.extend(_omit(call, Reason.UNKNOWN_WORD))
            return inner
        run = CiRun(
            place=call.place,
            command=(*(call.words[:position] or ["bash"]), "{file}"),
            paths=(file,),
            args=args,
            env=self._name_the_checkout(all_calls, cwd),
            cwd=cwd,
            files=frozenset([file]),
            inner_files=frozenset(path for each in inner.runs for path in each.files | each.inner_files),
            cards=_count_cards_of_script(all_calls),
            is_test=is_test,
            is_exclusive=any(_sets_device_ids(child, call) for child in all_calls),
        )
        reading = Reading()
        reading.runs.append(_add_settings_of_call(run, call, reading))
        return reading

    def _name_the_checkout(self, calls: Sequence[Call], cwd: str) -> dict[str, str]:
        """Return the variable in which these scripts expect the path of the checkout, if they use one."""
        text = "".join(self._files.text(call.script) for call in calls if call.script)
        root = posixpath.relpath(".", cwd)
        return {name: root for name in WORKSPACE_VARIABLES if re.search(rf"\$\{{?{name}\b", text)}

    def _list_tests_below(self, paths: Sequence[str]) -> frozenset[str]:
        return frozenset(file for file in self._inventory.tests if is_covered(file, paths))


def _add_settings_of_call(run: CiRun, call: Call, reading: Reading) -> CiRun:
    return dataclasses.replace(
        run,
        env={**variables.choose_env(call, run.cwd, reading), **run.env},
        timeout=call.timeout,
        fewest_cards=max(map(_count_fewest_cards, call.walk())),
    )


def _count_fewest_cards(call: Call) -> int:
    python = split_python_call(call)
    if python is None:
        return 1
    return python.count_processes() or read_fewest_cards(call.words)


def _omit(call: Call, reason: Reason) -> Reading:
    return Reading(omissions=[Omission(reason, call.place, programs.show_command(call))])


def _explain_missing_file(written: str) -> Reason:
    if HOLE in written or BLANK in written:
        return Reason.UNKNOWN_WORD
    return Reason.NOT_OURS


def _spell_pytest(python: PythonCall, prefix: list[str]) -> tuple[str, ...]:
    """Return the lane's `command` for pytest under this call's launcher. Without a launcher there is none."""
    if not python.launcher:
        return ()
    if python.program == PYTEST and not python.is_module:
        return (*prefix, PYTEST, "{file}")
    if "{python}" not in prefix and prefix[0] == "msrun":
        return (*prefix, PYTEST, "{file}")
    if prefix[0] == "deepspeed":
        return (*prefix, "--module", PYTEST, "{file}")
    return (*prefix, "-m", PYTEST, "{file}")


def _copy_args(words: Sequence[str], call: Call, cwd: str) -> tuple[str, ...] | None:
    """Return a script's arguments for a lane, or None if one of them isn't known."""
    args: list[str] = []
    for word in words:
        follows_option = bool(args) and args[-1].startswith("--") and "=" not in args[-1]
        # An unset variable that stands alone is for extra arguments.
        if word == BLANK and not follows_option:
            continue
        args.append(variables.respell_paths(word, call.folder, cwd))
    if all(variables.can_be_copied(word) and word not in SHELL_OPERATORS for word in args):
        return tuple(map(escape_placeholders, args))
    return None


def _count_cards_of_script(calls: Sequence[Call]) -> int | None:
    """Return the most cards that a script's programs take, if each of them says how many."""
    sizes = []
    for call in calls:
        python = split_python_call(call)
        if python and python.program not in programs.UTILITIES and not programs.is_chore(python.program):
            sizes.append(python.count_processes() or variables.count_visible_devices(call) or 0)
    # Programs in the background run at the same time, on cards of their own.
    if not sizes or 0 in sizes or any(call.is_background for call in calls):
        return variables.count_visible_devices(calls[0])
    return max(sizes)


def _sets_device_ids(inner: Call, script: Call) -> bool:
    ids = inner.env.get(VISIBLE_DEVICES)
    return ids != script.env.get(VISIBLE_DEVICES) and variables.count_visible_devices(inner) is not None
