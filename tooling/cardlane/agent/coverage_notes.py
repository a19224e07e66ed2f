"""Note what coverage.py can't see in a process: which files it loads and reads, and whether it saves its data.

Each note is written at once, so it survives a kill. `cardlane.impact.notes` reads the notes of all processes of a job.

The hook runs in the middle of tests, which may have put mocks into `os`, `os.path` and `builtins`. So it calls only
functions of `posix` that it has bound at import, and leaves all work on paths to the runner.
"""

import os
import sys
from collections.abc import Callable, Mapping
from posix import close, fspath, getcwd, getpid, write
from posix import open as open_descriptor
from types import FrameType, FunctionType
from typing import Any

from cardlane.agent.save_before_kill import before_group_kill, before_kill

NOTES_FILE = "notes"
# The runner sets these two. The second names the project's `coverage-config`, and is empty if there is none.
ROOT_VARIABLE = "CARDLANE_COVERAGE_ROOT"
CONFIG_VARIABLE = "CARDLANE_COVERAGE_CONFIG"

# A note is a process id, one of these kinds and a value. Spaces stand between the three, and a zero byte ends the note.
LOADED = "loaded"
READ = "read"
LISTED = "listed"
# The value is the first line of a function, a colon, and its file.
INSPECTED = "inspected"
# The value is the id of the parent.
FORKED = "forked"
SAVED = "saved"
# The value is the code after `-c`, or one of the next two.
PROGRAM = "program"
UNKNOWN_PROGRAM = "<stdin>"
DOCTEST = "<doctest"
# The value says why some of the job's code was not measured.
GAP = "gap"

# These read Python files and list folders to import them, to collect them, or to quote them in a traceback.
IMPORT_MACHINERY = (
    *("importlib", "_frozen_importlib", "zipimport", "runpy", "pkg_resources"),
    *("tokenize", "linecache", "coverage", "_pytest", "cardlane.warm"),
)
# These look at a function's parameters and flags, and not at its body.
SIGNATURE_READERS = ("_signature_", "_has_code_flag", "_is_async_func", "isawaitable")
# These put the trace function back, or are what installs it.
TRACER_KEEPERS = ("coverage", "threading", "doctest")
PYTHON_PROGRAMS = ("python", "pytest", "torchrun", "vllm", "accelerate", "deepspeed")
# With one of these flags, Python doesn't load our `sitecustomize`.
ISOLATING_FLAGS = frozenset("IES")
PLAIN_FLAGS = frozenset("BbdOPqRsuv")


class Notes:
    """The notes of this process."""

    def __init__(self, job_folder: str, root: str, own_folder: str) -> None:
        self._file = os.path.join(job_folder, NOTES_FILE)
        self._own_folder = own_folder
        self._root_prefixes = (os.path.join(root, ""), os.path.join(os.path.realpath(root), ""))
        self._standard_library = os.path.dirname(os.__file__)
        self._encoding = sys.getfilesystemencoding()
        self._environment = os.environ
        # In a new fork, this is still the id of the parent.
        self._pid = getpid()
        self._written: set[tuple[str, str]] = set()

    def watch(self, save_coverage: Callable[[], None]) -> None:
        """Start to take notes. A process can't stop that."""

        def before_exec(arguments: Any, caller: FrameType) -> None:
            self._note_child(arguments[1], arguments[2])
            save_coverage()

        handlers: dict[str, Callable[[Any, FrameType], None]] = {
            "exec": self._note_load,
            "import": self._note_extension,
            "cpython.run_command": lambda arguments, caller: self.add(PROGRAM, arguments[0]),
            "cpython.run_stdin": lambda arguments, caller: self.add(PROGRAM, UNKNOWN_PROGRAM),
            "open": self._note_read,
            "os.listdir": self._note_listing,
            "os.scandir": self._note_listing,
            "sys.settrace": self._note_other_tracer,
            "_thread.start_new_thread": self._note_bare_thread,
            "subprocess.Popen": lambda arguments, caller: self._note_child(arguments[1], arguments[3]),
            "os.posix_spawn": lambda arguments, caller: self._note_child(arguments[1], arguments[2]),
            "os.exec": before_exec,
            "os.kill": lambda arguments, caller: before_kill(*arguments),
            "os.killpg": lambda arguments, caller: before_group_kill(*arguments),
            "os.system": lambda arguments, caller: self._note_child(arguments[:1], None),
        }
        get_frame = sys._getframe

        # A plain function that does little, because it is called for every `id()` as well.
        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "object.__getattr__":
                if arguments[1] == "__code__":
                    self._note_inspection(arguments[0], get_frame().f_back)
            elif event in handlers:
                own_frame = get_frame()
                try:
                    # The interpreter itself opens and runs the main program.
                    handlers[event](arguments, own_frame.f_back or own_frame)
                except (TypeError, ValueError, AttributeError, OSError) as error:
                    # An error here would be raised in the test's own call.
                    self._add_once(GAP, f"a call of {event} could not be noted: {type(error).__name__}")

        sys.addaudithook(hook)
        os.register_at_fork(after_in_child=self._note_fork)

    def add(self, kind: str, value: str = "") -> None:
        """Write a note. If the disk is full, the note that says `saved` is missing too."""
        note = f"{getpid()} {kind} {value}\0".encode(self._encoding, "surrogateescape")
        try:
            descriptor = open_descriptor(self._file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
            try:
                write(descriptor, note)
            finally:
                close(descriptor)
        except OSError:
            return

    def _add_once(self, kind: str, value: str) -> None:
        if (kind, value) not in self._written:
            self._written.add((kind, value))
            self.add(kind, value)

    def _make_absolute(self, path: Any) -> str:
        """Return the path as text, or an empty text for a descriptor and for a path in a deleted folder."""
        try:
            name: str | bytes = fspath(path)
            if isinstance(name, bytes):
                name = name.decode(self._encoding, "surrogateescape")
            if "\0" in name:
                return ""
            if name.startswith("/"):
                return name
            return f"{getcwd()}/{name}"
        except (TypeError, OSError):
            return ""

    def _is_in_project(self, path: str) -> bool:
        return f"{path}/".startswith(self._root_prefixes)

    def _note_load(self, arguments: tuple[Any], caller: FrameType) -> None:
        # Code that was made from a string has a name such as `<string>`.
        file = getattr(arguments[0], "co_filename", "<")
        if file.startswith(DOCTEST):
            self._add_once(PROGRAM, DOCTEST)
        elif not file.startswith("<"):
            self._add_once(LOADED, self._make_absolute(file))

    def _note_extension(self, arguments: tuple[Any, ...], caller: FrameType) -> None:
        # The event names a file only for a compiled module.
        if arguments[1]:
            self._add_once(LOADED, self._make_absolute(arguments[1]))

    def _note_read(self, arguments: tuple[Any, Any, int], caller: FrameType) -> None:
        if arguments[2] & os.O_ACCMODE == os.O_WRONLY:
            return
        path = self._make_absolute(arguments[0])
        if not self._is_in_project(path) or path.endswith(".pyc"):
            return
        if path.endswith(".py") and _is_import_machinery(caller):
            return
        self._add_once(READ, path)

    def _note_listing(self, arguments: tuple[Any], caller: FrameType) -> None:
        path = self._make_absolute(arguments[0] or ".")
        if self._is_in_project(path) and not _is_import_machinery(caller):
            self._add_once(LISTED, path)

    def _note_inspection(self, function: object, caller: FrameType | None) -> None:
        """Note a function whose code is looked at. A compiler, such as Dynamo, does that in place of running it."""
        if type(function) is not FunctionType or caller is None or caller.f_globals is globals():
            return
        module_file = function.__globals__.get("__file__")
        if type(module_file) is str and module_file.startswith(self._standard_library):
            return
        if type(module_file) is str and "/site-packages/" in module_file:
            return
        if not caller.f_code.co_name.startswith(SIGNATURE_READERS):
            code = function.__code__
            if not code.co_filename.startswith("<"):
                self._add_once(INSPECTED, f"{code.co_firstlineno}:{self._make_absolute(code.co_filename)}")

    def _note_other_tracer(self, arguments: tuple[()], caller: FrameType) -> None:
        # coverage's tracer also installs itself from C, beneath any frame.
        if "settrace" in caller.f_code.co_names and not _name_module(caller).startswith(TRACER_KEEPERS):
            self._add_once(GAP, f"{_name_module(caller)} replaced the trace function of coverage")

    def _note_bare_thread(self, arguments: tuple[Any, ...], caller: FrameType) -> None:
        if sys.gettrace() and _name_module(caller) != "threading":
            self._add_once(GAP, f"{_name_module(caller)} started a thread that coverage doesn't follow")

    def _note_child(self, command: Any, env: Mapping[Any, Any] | None) -> None:
        """Note a Python that starts without our `sitecustomize`, and so measures nothing."""
        if not isinstance(command, list | tuple):
            command = [command]
        # A word may be a whole line for a shell.
        words = [part for word in command for part in self._as_text(word).split()]
        if env is None:
            env = self._environment
        variables = {self._as_text(name): self._as_text(value) for name, value in env.items()}
        for index, word in enumerate(words):
            name, _, value = word.partition("=")
            if name == "PYTHONPATH" and "PYTHONPATH" not in value:
                variables[name] = value
            if not _names_python(word):
                continue
            is_measured = variables.get(ROOT_VARIABLE) and self._own_folder in variables.get("PYTHONPATH", "")
            if not is_measured or _is_isolated(words[index + 1 :]):
                self._add_once(GAP, f"it started {word.rpartition('/')[2]} in a way that turns coverage off")

    def _as_text(self, word: object) -> str:
        if isinstance(word, bytes):
            return word.decode(self._encoding, "surrogateescape")
        return str(word)

    def _note_fork(self) -> None:
        caller = sys._getframe().f_back
        # With a `preexec_fn`, subprocess runs the handlers of a fork, and then starts another program.
        if caller is None or _name_module(caller) != "subprocess":
            self.add(FORKED, str(self._pid))
        self._pid = getpid()


def _name_module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_import_machinery(caller: FrameType) -> bool:
    frame = caller
    while _name_module(frame).startswith("pathlib") and frame.f_back:
        frame = frame.f_back
    name = _name_module(frame)
    return name == __name__ or (name.startswith(IMPORT_MACHINERY) and not name.startswith("importlib.resources"))


def _names_python(word: str) -> bool:
    name = word.rpartition("/")[2]
    return name.endswith(".py") or name.rstrip("0123456789.") in PYTHON_PROGRAMS


def _is_isolated(arguments: list[str]) -> bool:
    """Tell whether the flags that come first in Python's arguments keep it from loading `sitecustomize`."""
    for word in arguments:
        if not word.startswith("-"):
            return False
        for flag in word[1:]:
            if flag in ISOLATING_FLAGS:
                return True
            if flag not in PLAIN_FLAGS:
                return False
    return False
