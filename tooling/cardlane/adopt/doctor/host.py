"""The driver, CANN, the cards and the lease folder. Nothing is created or changed."""

import contextlib
import os
import platform
import re
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from cardlane.adopt.doctor.report import CardState, Problem
from cardlane.backends import cann
from cardlane.config import AscendSettings
from cardlane.devices.cards import Card, is_healthy
from cardlane.devices.occupancy import why_busy
from cardlane.devices.visibility import VISIBLE_DEVICES, visible_cards
from cardlane.text import plain

SHARED_FOLDER_MODE = 0o1777


def driver_version(settings: AscendSettings, env: Mapping[str, str], npu_smi_answers: bool) -> str | None:
    """From npu-smi's banner, else from the driver's own file."""
    if npu_smi_answers and (program := shutil.which("npu-smi", path=env.get("PATH"))):
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            done = subprocess.run(
                [program, "info"],
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=settings.npu_smi_timeout,
                check=False,
            )
            if found := re.search(r"\bVersion:\s*([^\s|]+)", plain(done.stdout.decode(errors="replace"))):
                return found[1]
    return _version_in(cann.SYSTEM_FOLDER / "driver/version.info")


def cann_version(home: str) -> str | None:
    return _version_in(Path(home, f"{platform.machine()}-linux", "ascend_toolkit_install.info"))


def card_states(cards: list[Card], settings: AscendSettings, env: Mapping[str, str]) -> list[CardState]:
    visible = visible_cards(cards, env)
    return [
        CardState(card.id, card.name, card.family, card.health, card in visible, why_busy(card, settings, env))
        for card in cards
    ]


def card_problems(cards: list[Card], settings: AscendSettings, env: Mapping[str, str]) -> Iterator[Problem]:
    visible = visible_cards(cards, env)
    if not cards:
        cure = "Run on an Ascend host, mount the cards and npu-smi into the container, or use --backend virtual."
        yield Problem("error", "cards", "No Ascend card was found.", cure)
    elif not visible:
        yield Problem("error", "cards", f"{VISIBLE_DEVICES} leaves none of this host's cards.", "Widen or unset it.")
    ill = [card for card in visible if not is_healthy(card, settings)]
    for card in ill:
        yield Problem(
            "error" if ill == visible else "warning",
            "cards",
            f"Card {card.id}'s health is {card.health}, so no run takes it.",
            f"`npu-smi info -t health -i {card.npu_id}` says why. tool.cardlane.ascend.health accepts more states.",
        )


def lease_folder(env: Mapping[str, str]) -> Path | None:
    if sys.platform != "linux":
        return None
    from cardlane.devices.locks import CardLocks

    return CardLocks(env).folder


def lease_problems(folder: Path) -> Iterator[Problem]:
    cure = f"Run `sudo install -d -m 1777 {folder}`, or point everyone's CARDLANE_LOCK_DIR at such a folder."
    # A run makes the folder where it is missing.
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK | os.X_OK):
        yield Problem("error", "lease folder", f"{nearest} is not a folder that you may write to.", cure)
    elif nearest == folder:
        if (mode := stat.S_IMODE(folder.stat().st_mode)) & SHARED_FOLDER_MODE != SHARED_FOLDER_MODE:
            yield Problem("warning", "lease folder", f"Its mode is {mode:o}, so other users can't share it.", cure)
        for lock in sorted(folder.glob("card-*.lock")):
            if lock.is_symlink() or not lock.is_file() or not os.access(lock, os.R_OK | os.W_OK):
                remove = "Have its owner remove it while no run is active."
                yield Problem("error", "lease folder", f"{lock} is not a plain file that you may write to.", remove)


def _version_in(file: Path) -> str | None:
    try:
        found = re.search(r"(?im)^version[ \t]*=[ \t]*(\S+)", file.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError:
        return None
    return found[1] if found else None
