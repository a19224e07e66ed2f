"""cardlane's nox sessions. Each one chooses a Python and runs a `cardlane` command on it.

This module must load where nothing but nox is installed.
"""

import os
import sys
from pathlib import Path

import nox
import nox.registry

from cardlane.config import Lane, load_project
from cardlane.errors import CardlaneError
from cardlane.phrases import counted

__all__ = ["register"]

# nox kills its child half a second after Ctrl-C, which is too soon to end a job and write the reports.
_CLEAN_UP_SECONDS = 120
# A SIGINT to nox alone, as from a CI runner, reaches a run only as the SIGTERM that nox sends after this long.
_PASS_ON_SECONDS = 1


def register() -> None:
    """Add `lint`, `format`, `typecheck`, `unit`, `upgrade`, `e2e` and each lane's `e2e-<lane>` to the noxfile.

    If the noxfile has already defined a session with one of these names, that session stays.
    """
    try:
        project = load_project(Path.cwd())
    except CardlaneError as error:
        # nox prints a traceback for any other exception.
        raise SystemExit(f"cardlane: {error}") from None
    root = project.root
    _add_session("lint", "Run ruff's checks, its format check and `cardlane check`.", root, ["lint"], default=True)
    _add_session("format", "Apply ruff's safe fixes and format.", root, ["format"], default=False)
    _add_session("typecheck", "Run mypy.", root, ["typecheck"], default=True)
    _add_session("unit", "Run the unit tests under coverage.", root, ["unit"], default=True)
    _add_session("upgrade", "Find what another version of a package breaks.", root, ["upgrade"], default=False)
    _add_session("e2e", "Run every default lane that fits this host.", root, ["run"], default=False)
    for lane in project.lanes.values():
        _add_session(f"e2e-{lane.name}", _describe_lane(lane), root, ["run", lane.name], default=False)


def _describe_lane(lane: Lane) -> str:
    """Describe a lane from its config alone. Every call of nox comes here, so no test and no variant's file is read."""
    cards = counted(lane.cards, "card")
    if lane.auto_cards:
        cards = "the cards that each test declares"
    if not lane.variants:
        return f"Run lane {lane.name} on {cards}."

    variants = counted(len(lane.variants), "variant")
    if any(variant.files for variant in lane.variants):
        variants = "its variants"
    if any(variant.files or variant.cards not in (None, lane.cards) for variant in lane.variants):
        return f"Run lane {lane.name} in {variants}, each on the cards that it needs."
    return f"Run lane {lane.name} in {variants}, on {cards}."


def _add_session(name: str, description: str, root: Path, command: list[str], *, default: bool) -> None:
    if name in nox.registry.get():
        return

    def run(session: nox.Session) -> None:
        _run_command(session, root, command)

    # nox lists a session with the docstring of its function.
    run.__doc__ = description
    nox.session(name=name, python=False, default=default)(run)


def _run_command(session: nox.Session, root: Path, command: list[str]) -> None:
    """Run a `cardlane` command with the session's arguments, in the folder where the user started nox."""
    from cardlane.paths import module_command

    try:
        python = _find_python_for_cardlane()
    except (CardlaneError, OSError) as error:
        session.error(str(error))
    if command[0] == "run":
        interrupt_timeout = _PASS_ON_SECONDS
    else:
        interrupt_timeout = _CLEAN_UP_SECONDS
    with session.chdir(session.invoked_from):
        session.run(
            *module_command(python, "cardlane.cli.from_nox"),
            str(os.getpid()),
            str(root),
            *command,
            "--",
            *session.posargs,
            external=True,
            log=False,
            interrupt_timeout=interrupt_timeout,
            terminate_timeout=_CLEAN_UP_SECONDS,
        )


def _find_python_for_cardlane() -> Path:
    """Return a Python that has cardlane's dependencies.

    An installed cardlane has them already. A checkout that a noxfile put on `sys.path` may not.
    """
    from cardlane.paths import source_checkout
    from cardlane.pythons.cached_env import ensure_python

    checkout = source_checkout()
    if checkout is None:
        return Path(sys.executable)
    dependencies = load_project(checkout).pyproject["project"]["dependencies"]
    return ensure_python("cardlane", dependencies)
