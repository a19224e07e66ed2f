"""Read and check the driver, CANN, the cards and the lease folder. Nothing is created or changed."""

import os
import re
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from cardlane.adopt.doctor.report import CardState, Problem, Severity
from cardlane.config import AscendSettings, Project
from cardlane.devices.cards import Card, is_healthy
from cardlane.devices.occupancy import why_busy
from cardlane.devices.software import read_version_file
from cardlane.devices.visibility import VISIBLE_DEVICES, visible_cards
from cardlane.text import plain

SHARED_FOLDER_MODE = 0o1777

_VERSION_IN_BANNER = re.compile(r"\bVersion:\s*([^\s|]+)")


def read_driver_version(settings: AscendSettings, env: Mapping[str, str], *, npu_smi_answers: bool) -> str | None:
    """Read the version from the banner of npu-smi, or else from the driver's own file."""
    if npu_smi_answers:
        found = _VERSION_IN_BANNER.search(_run_npu_smi_info(settings, env))
        if found:
            return found[1]
    if sys.platform != "linux":
        return None
    from cardlane.backends import cann

    return read_version_file(cann.SYSTEM_FOLDER / "driver/version.info")


def _run_npu_smi_info(settings: AscendSettings, env: Mapping[str, str]) -> str:
    """Return the output of `npu-smi info`, or an empty text if it can't be run."""
    program = shutil.which("npu-smi", path=env.get("PATH"))
    if not program:
        return ""
    try:
        process = subprocess.run(
            [program, "info"],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=settings.npu_smi_timeout,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return plain(process.stdout.decode(errors="replace"))


def load_cann(project: Project, env: Mapping[str, str]) -> Mapping[str, str]:
    """Return the environment after CANN's and ATB's scripts have run."""
    if sys.platform != "linux":
        return env
    from cardlane.backends import cann

    return cann.load_cann(project, env).env


def check_cann(home: str | None, version: str | None) -> Iterator[Problem]:
    cure = "Install CANN's toolkit and source its set_env.sh, or name that script in tool.cardlane.ascend.set-env."
    if not home:
        yield Problem("warning", "CANN", "CANN wasn't found, and torch_npu needs it.", cure)
    elif not version:
        yield Problem("warning", "CANN", f"The version of the CANN in {home} can't be read.", cure)


def read_card_states(cards: list[Card], settings: AscendSettings, env: Mapping[str, str]) -> list[CardState]:
    visible = visible_cards(cards, env)
    return [
        CardState(card.id, card.name, card.family, card.health, card in visible, why_busy(card, settings, env))
        for card in cards
    ]


def check_cards(cards: list[Card], settings: AscendSettings, env: Mapping[str, str]) -> Iterator[Problem]:
    visible = visible_cards(cards, env)
    if not cards:
        cure = "Run on an Ascend host, mount the cards and npu-smi into the container, or use --backend virtual."
        yield Problem("error", "cards", "No Ascend card was found.", cure)
    elif not visible:
        cause = f"{VISIBLE_DEVICES} names none of this host's cards."
        yield Problem("error", "cards", cause, "Add cards to that variable, or unset it.")

    unhealthy = [card for card in visible if not is_healthy(card, settings)]
    severity: Severity = "warning"
    if unhealthy == visible:
        severity = "error"
    for card in unhealthy:
        cause = f"The health of card {card.id} is {card.health}, so no run uses this card."
        cure = (
            f"Run `npu-smi info -t health -i {card.npu_id}` to see why. "
            "To accept more states, list them in tool.cardlane.ascend.health."
        )
        yield Problem(severity, "cards", cause, cure)


def find_lease_folder(env: Mapping[str, str]) -> Path | None:
    if sys.platform != "linux":
        return None
    from cardlane.devices.locks import CardLocks

    return CardLocks(env).folder


def check_lease_folder(folder: Path) -> Iterator[Problem]:
    """Check that this user can take leases in the folder, and that other users can too."""
    cure = f"Run `sudo install -d -m 1777 {folder}`, or set every user's CARDLANE_LOCK_DIR to a folder with that mode."
    # A run creates the folder if it is missing.
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK | os.X_OK):
        yield Problem("error", "lease folder", f"{nearest} is not a folder that you can write to.", cure)
        return
    if nearest != folder:
        return

    mode = stat.S_IMODE(folder.stat().st_mode)
    if mode & SHARED_FOLDER_MODE != SHARED_FOLDER_MODE:
        yield Problem("warning", "lease folder", f"The folder's mode is {mode:o}, so other users can't share it.", cure)
    for lock in sorted(folder.glob("card-*.lock")):
        if lock.is_symlink() or not lock.is_file() or not os.access(lock, os.R_OK | os.W_OK):
            cause = f"{lock} is not a regular file that you can write to."
            yield Problem("error", "lease folder", cause, "Ask the file's owner to remove it while no run is active.")
