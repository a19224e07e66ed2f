"""What a Python command line runs: a module, a script, or the start of a spawned process."""

import builtins
import importlib.machinery
import os
import runpy
import subprocess
import sys
import types
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

SPAWNED_PROCESS = "from multiprocessing.spawn import spawn_main;"


@dataclass(frozen=True)
class Program:
    kind: Literal["module", "script", "code"]
    # The module's name, the script's path, or the code.
    target: str
    argv: Sequence[str]

    def first_import_folder(self, cwd: str) -> str:
        """Return what Python puts at the head of `sys.path`."""
        if self.kind == "module":
            return cwd
        if self.kind == "script":
            return os.path.dirname(os.path.realpath(os.path.join(cwd, self.target)))
        return ""

    def run(self) -> None:
        """Run it as the main module, in a namespace of its own."""
        main = types.ModuleType("__main__")
        vars(main)["__builtins__"] = builtins
        sys.modules["__main__"] = main
        # multiprocessing noted the server's main module under this name.
        sys.modules["__mp_main__"] = main
        sys.argv = list(self.argv)
        if self.kind == "module":
            # This is what the interpreter itself calls for `-m`.
            runpy._run_module_as_main(self.target)  # type: ignore[attr-defined]
        elif self.kind == "script":
            main.__file__ = os.path.join(os.getcwd(), self.target)
            loader = importlib.machinery.SourceFileLoader("__main__", main.__file__)
            main.__loader__ = loader
            exec(compile(loader.get_data(main.__file__), main.__file__, "exec"), vars(main))
        else:
            exec(compile(self.target, "<string>", "exec"), vars(main))


def parse_command(command: Sequence[str], cwd: str) -> Program | None:
    """Return the program, or None for a command that needs a fresh interpreter.

    Other code after `-c` is usually short, and often asks what a fresh interpreter imports.
    """
    words = list(command[1:])
    # multiprocessing repeats the flags that stand for this interpreter's own settings.
    flags_in_force = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    if os.environ.get("PYTHONUNBUFFERED"):
        flags_in_force.append("-u")
    while words and words[0] in flags_in_force:
        del words[0]
    match words:
        case ["-m", module, *arguments]:
            return Program("module", module, ["-m", *arguments])
        case ["-c", code, *arguments] if code.startswith(SPAWNED_PROCESS):
            return Program("code", code, ["-c", *arguments])
        case [script, *_] if not script.startswith("-") and _is_source_file(os.path.join(cwd, script)):
            return Program("script", script, words)
    return None


def _is_source_file(path: str) -> bool:
    """Python also runs folders, archives and compiled files. A console script has no suffix."""
    return os.path.isfile(path) and os.path.splitext(path)[1] in (".py", "")
