"""The `cardlane` command: it parses arguments, prints results, and turns errors into exit statuses.

Each subcommand is a module here, which is imported only when it is called. It has the members of `Command`, and its
docstring is its description in `--help`. The work itself is done in the packages below, such as `runner`, `checks`,
`quality` and `batches`. nox's sessions enter through `from_nox`.
"""

import argparse
import importlib
import signal
import sys
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, cast

from cardlane.cli.streams import prepare_streams, relaying_piped_output
from cardlane.config import Project, load_project
from cardlane.errors import CardlaneError, Status, UsageError, suggest_name, tell

COMMANDS = {
    "init": "set a project up: config, noxfile, hooks and a baseline",
    "doctor": "show what a run would use, and what is wrong with it",
    "devices": "show the cards, their state and who has leased them",
    "run": "run lanes of end-to-end tests on free cards",
    "plan": "show the schedule for N cards, or a job matrix; needs no card",
    "report": "build the reports from runs' events",
    "exec": "run any command under a lease, or in a container",
    "lint": "run ruff's checks and its format check, and change nothing",
    "check": "find mistakes in tests and workflows, with no card and without running them",
    "upgrade": "find what another version of an upstream package breaks, with no card",
    "format": "apply ruff's safe fixes and format",
    "typecheck": "run mypy",
    "unit": "run the unit tests under coverage",
    "batch plan": "group the files that ruff still excludes into batches",
    "batch apply": "take paths off ruff's exclude list, and commit their formatting and their fixes",
    "batch verify": "check that a commit or a range has only ruff's own changes",
    "batch rebase": "rebase the current branch across a batch",
}

# These commands pass the arguments after `--` on to a tool.
COMMANDS_WITH_TOOL_ARGS = ("run", "plan", "exec", "lint", "format", "typecheck", "unit")
# These commands start tools that write to cardlane's own stdout.
COMMANDS_WITH_TOOL_OUTPUT = ("lint", "typecheck", "unit")


class Command(Protocol):
    """What the module of a subcommand has."""

    # For each argument's name, the keywords for `add_argument`.
    ARGUMENTS: Mapping[str, Mapping[str, Any]]

    def main(self, project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
        """Run the command, and return its exit status."""


def load_command(name: str) -> Command:
    """Import the module of a subcommand."""
    if name not in COMMANDS:
        raise UsageError(f"There is no command {name!r}.", suggest_name(name, COMMANDS))
    module_name = name.replace(" ", "_")
    return cast(Command, importlib.import_module(f"cardlane.cli.{module_name}"))


def main(argv: Sequence[str] | None = None, start: Path | None = None) -> int:
    """Run a command line, and return its exit status. The search for the project begins in the folder `start`."""
    prepare_streams()
    if argv is None:
        argv = sys.argv[1:]
    try:
        return _dispatch(argv, start or Path.cwd())
    except CardlaneError as error:
        tell(str(error))
        return error.status
    except OSError as error:
        tell(f"{error}\nCheck the permissions and the free disk space. CARDLANE_CACHE_DIR moves cardlane's cache.")
        return Status.ENVIRONMENT
    except KeyboardInterrupt:
        tell("Interrupted.")
        return Status.SIGNAL_BASE + signal.SIGINT
    except Exception:
        traceback.print_exc()
        tell("this is a bug in cardlane. Please report it with the traceback above.")
        return Status.BUG


def split_at_dashes(args: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the arguments before the first `--`, and those after it."""
    if "--" not in args:
        return list(args), []
    position = args.index("--")
    return list(args[:position]), list(args[position + 1 :])


def _dispatch(argv: Sequence[str], start: Path) -> int:
    name, args = _split_command_name(argv)
    if name is None:
        _print_usage()
        return Status.USAGE
    if name in ("-h", "--help"):
        _print_usage()
        return Status.PASSED
    if name in ("-V", "--version"):
        print(f"cardlane {_find_version()}")
        return Status.PASSED

    command = load_command(name)
    own_args, tool_args = split_at_dashes(args)
    options = _parse_options(name, command, own_args)
    if tool_args and name not in COMMANDS_WITH_TOOL_ARGS:
        raise UsageError(f"`cardlane {name}` takes nothing after `--`.")
    project = load_project(start)
    if name in COMMANDS_WITH_TOOL_OUTPUT:
        with relaying_piped_output():
            return command.main(project, options, tool_args)
    return command.main(project, options, tool_args)


def _split_command_name(argv: Sequence[str]) -> tuple[str | None, Sequence[str]]:
    """Return the command's name and its arguments. The name of a batch command is two words."""
    if not argv:
        return None, []
    name, *args = argv
    if name != "batch":
        return name, args
    if not args:
        return None, []
    second_word, *args = args
    if second_word.startswith("-"):
        # So `cardlane batch --help` is `cardlane --help`.
        return second_word, args
    return f"batch {second_word}", args


def _print_usage() -> None:
    print("usage: cardlane COMMAND [OPTION...] [-- TOOL-ARGUMENT...]")
    print("       cardlane --version\n")
    for name, description in COMMANDS.items():
        print(f"  {name:<13} {description}")


def _find_version() -> str:
    """Return the version of the cardlane that is running. A checkout may run beside an installed copy of another."""
    # Imported late: a hook must start fast.
    import importlib.metadata

    from cardlane.paths import source_checkout

    checkout = source_checkout()
    if checkout:
        metadata = load_project(checkout).pyproject.get("project", {})
        # Another project may keep a copy of cardlane in its own `tooling` folder.
        if metadata.get("name") == "cardlane":
            return str(metadata["version"])
    try:
        return importlib.metadata.version("cardlane")
    except importlib.metadata.PackageNotFoundError:
        return "(a copy that is not installed, and has no version)"


def _parse_options(name: str, command: Command, args: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=f"cardlane {name}", description=command.__doc__, allow_abbrev=False)
    for argument, settings in command.ARGUMENTS.items():
        parser.add_argument(argument, **settings)
    options, unknown = parser.parse_known_intermixed_args(args)
    if unknown:
        message = f"unrecognized arguments: {' '.join(unknown)}"
        if name in COMMANDS_WITH_TOOL_ARGS:
            message += ". The tool's own options go after `--`."
        parser.error(message)
    return options
