"""cardlane's nox sessions. Each picks an environment and calls a command."""

import os
import sys
from pathlib import Path

import nox
import nox.registry

from cardlane.config import load_project
from cardlane.errors import CardlaneError

__all__ = ["register"]

# nox kills its child half a second after Ctrl-C, which is too soon to end a job and write the reports.
_CLEAN_UP_SECONDS = 120
# A SIGINT to nox alone, as from a CI runner, reaches a run only as the SIGTERM that nox sends after this long.
_PASS_ON_SECONDS = 1


def register() -> None:
    """Add `lint`, `format`, `typecheck`, `unit`, `e2e` and one `e2e-<lane>` for each lane to the calling noxfile.

    A session that the noxfile has defined by then keeps its name.
    """
    try:
        project = load_project(Path.cwd())
    except CardlaneError as error:
        # nox prints a traceback for any other exception.
        raise SystemExit(f"cardlane: {error}") from None
    _add("lint", "Run ruff's checks, its format check and `cardlane check`.", project.root, ["lint"], default=True)
    _add("format", "Apply ruff's safe fixes and format.", project.root, ["format"], default=False)
    _add("typecheck", "Run mypy.", project.root, ["typecheck"], default=True)
    _add("unit", "Run the unit tests under coverage.", project.root, ["unit"], default=True)
    _add("e2e", "Run every default lane that fits this host.", project.root, ["run"], default=False)
    for lane in project.lanes.values():
        about = f"Run lane {lane.name} on {lane.cards} {'card' if lane.cards == 1 else 'cards'}."
        _add(f"e2e-{lane.name}", about, project.root, ["run", lane.name], default=False)


def _add(name: str, about: str, root: Path, command: list[str], *, default: bool) -> None:
    def run(session: nox.Session) -> None:
        from cardlane.paths import module_command

        try:
            python = _python_for_cardlane()
        except (CardlaneError, OSError) as error:
            session.error(str(error))
        entry = [*module_command(python, "cardlane.cli.from_nox"), str(os.getpid()), str(root)]
        with session.chdir(session.invoked_from):
            session.run(
                *(*entry, *command, "--", *session.posargs),
                external=True,
                log=False,
                interrupt_timeout=_PASS_ON_SECONDS if command[0] == "run" else _CLEAN_UP_SECONDS,
                terminate_timeout=_CLEAN_UP_SECONDS,
            )

    run.__doc__ = about
    if name not in nox.registry.get():
        nox.session(name=name, python=False, default=default)(run)


def _python_for_cardlane() -> Path:
    """An installed cardlane has its dependencies; a checkout that a noxfile put on `sys.path` may not."""
    from cardlane.paths import source_checkout
    from cardlane.pythons.cached_env import python_with

    if (checkout := source_checkout()) is None:
        return Path(sys.executable)
    return python_with("cardlane", load_project(checkout).pyproject["project"]["dependencies"])
