"""The `cardlane` command. Each subcommand is a module here, imported only when it is called."""

import argparse
import importlib
import io
import os
import signal
import sys
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, cast

from cardlane.config import Project, load_project
from cardlane.errors import CardlaneError, Status, UsageError, suggestion, tell

COMMANDS = {
    "init": "set a project up: config, noxfile, hooks and a baseline",
    "doctor": "show what a run would use, and what is wrong with it",
    "devices": "show the cards, their state and who holds them",
    "run": "run lanes of end-to-end tests on free cards",
    "plan": "show the schedule for N cards, or a job matrix; needs no card",
    "report": "build the reports from runs' events",
    "exec": "run any command under a lease, or in a container",
    "lint": "run ruff's checks and its format check, and change nothing",
    "check": "find mistakes in tests and workflows, with no card and without running them",
    "format": "apply ruff's safe fixes and format",
    "typecheck": "run mypy",
    "unit": "run the unit tests under coverage",
    "batch plan": "cut the files that ruff still excludes into batches",
    "batch apply": "take paths off ruff's exclude list, and commit their formatting and their fixes",
    "batch verify": "prove that a commit or a range holds only ruff's own changes",
    "batch rebase": "carry the current branch across a batch",
}

PASS_WORDS_ON = ("run", "exec", "lint", "format", "typecheck", "unit")


class Command(Protocol):
    # What `add_argument` gets, by name.
    ARGUMENTS: Mapping[str, Mapping[str, Any]]

    def main(self, project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int: ...


def load_command(name: str) -> Command:
    if name not in COMMANDS:
        raise UsageError(f"There is no command {name!r}.", suggestion(name, COMMANDS))
    return cast(Command, importlib.import_module(f"cardlane.cli.{name.replace(' ', '_')}"))


def main(argv: Sequence[str] | None = None, start: Path | None = None) -> int:
    # Closed, as by `>&-`, a stream's number would go to the next file that is opened, such as a lock.
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A test's name or output may hold what the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv), start or Path.cwd())
    except CardlaneError as error:
        tell(str(error))
        return error.status
    except OSError as error:
        tell(f"{error}\nCheck its permissions and the free space. CARDLANE_CACHE_DIR moves cardlane's cache.")
        return Status.ENVIRONMENT
    except KeyboardInterrupt:
        tell("Interrupted.")
        return Status.SIGNAL_BASE + signal.SIGINT
    except Exception:
        traceback.print_exc()
        tell("this is a bug in cardlane. Please report it with the traceback above.")
        return Status.BUG


def split_at_dashes(words: Sequence[str]) -> tuple[list[str], list[str]]:
    at = words.index("--") if "--" in words else len(words)
    return list(words[:at]), list(words[at + 1 :])


def _dispatch(words: list[str], start: Path) -> int:
    if words[:1] == ["batch"]:
        words[:2] = [f"batch {words[1]}"] if words[1:] and not words[1].startswith("-") else words[1:2]
    if not words or words[0] in ("-h", "--help"):
        listing = "\n".join(f"  {name:<13} {about}" for name, about in COMMANDS.items())
        print(f"usage: cardlane COMMAND [OPTION...] [-- TOOL-ARGUMENT...]\n\n{listing}")
        return Status.PASSED if words else Status.USAGE
    name, *rest = words
    command = load_command(name)
    parser = argparse.ArgumentParser(prog=f"cardlane {name}", description=command.__doc__, allow_abbrev=False)
    for argument, settings in command.ARGUMENTS.items():
        parser.add_argument(argument, **settings)
    ours, tool_args = split_at_dashes(rest)
    options, unknown = parser.parse_known_intermixed_args(ours)
    if unknown:
        hint = ". The tool's own options go after `--`." if name in PASS_WORDS_ON else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    if tool_args and name not in PASS_WORDS_ON:
        raise UsageError(f"`cardlane {name}` takes nothing after `--`.")
    return command.main(load_project(start), options, tool_args)
