"""Ask npu-smi which cards this host has."""

import contextlib
import dataclasses
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

import psutil

from cardlane.config import AscendSettings
from cardlane.devices.cards import Card
from cardlane.devices.id_map import with_logic_ids
from cardlane.devices.info_table import NO_CARDS, TableError, read_info_table
from cardlane.errors import HostError
from cardlane.text import plain

LARGEST_OUTPUT_BYTES = 1 << 20
LONGEST_LINE = 4096
MOST_QUOTED_LINES = 12
LONGEST_QUOTED_LINE = 200
DEVICE_FOLDER = Path("/dev")
# The name of the folder in which a virtual lane's processes find an npu-smi that only poses as one.
VIRTUAL_PROGRAMS = "cardlane-virtual-programs"

_STOP_THE_OTHER = "Stop that container, or start this container with other /dev/davinciN nodes."
_CURE_BY_SIGNATURE = {
    "-8020": f"Another container uses the card, and the driver gives a chip to only one container. {_STOP_THE_OTHER}",
    "-8005": f"The driver failed to start, often because another container uses the card. {_STOP_THE_OTHER}",
    "error while loading shared libraries": (
        "Put the driver's lib64, lib64/common and lib64/driver folders (under /usr/local/Ascend/driver) on "
        "LD_LIBRARY_PATH. sudo and ssh remove that variable."
    ),
}
_CHECK_DRIVER = "Run `npu-smi info` yourself, and check the driver and your access to /dev/davinci_manager."


def has_ascend_hardware(env: Mapping[str, str]) -> bool:
    """Tell whether the host is meant to have cards, however broken they are."""
    return _find_npu_smi(env) is not None or any(DEVICE_FOLDER.glob("davinci*"))


def detect_cards(settings: AscendSettings, env: Mapping[str, str]) -> list[Card]:
    """Return the cards in npu-smi's order. The list is empty only where it is certain that there are none."""
    program = _find_npu_smi(env)
    if program is None:
        if has_ascend_hardware(env):
            raise HostError(
                "This host has Ascend device nodes, but npu-smi is not on PATH.",
                "Add npu-smi's folder, /usr/local/bin or /usr/local/sbin, to PATH. "
                "In a container, mount npu-smi from the host.",
            )
        return []
    table = _fetch_table(program, env, settings.npu_smi_timeout)
    try:
        # A 950 prints -1 as the id of a card that can't be used, and the runtime doesn't count it.
        usable = [card for card in read_info_table(table) if card.npu_id >= 0]
        cards = [dataclasses.replace(card, id=position) for position, card in enumerate(usable)]
        return _add_logic_ids(cards, program, env, settings.npu_smi_timeout)
    except TableError as error:
        raise HostError(f"npu-smi's output can't be read: {error}.\n{_quote(table)}", _find_cure(table)) from None


def _add_logic_ids(cards: list[Card], program: str, env: Mapping[str, str], timeout: float) -> list[Card]:
    """Give the cards the ids from `npu-smi info -m`, if it has any. A map that doesn't fit is asked for again."""
    command = [program, "info", "-m"]
    status, id_map = _run_npu_smi(command, env, timeout)
    if status != 0:
        return cards
    try:
        return with_logic_ids(cards, id_map)
    except TableError:
        status, id_map = _run_npu_smi(command, env, timeout)
        if status != 0:
            raise
        return with_logic_ids(cards, id_map)


def _find_npu_smi(env: Mapping[str, str]) -> str | None:
    folders = [folder for folder in os.get_exec_path(env) if Path(folder).name != VIRTUAL_PROGRAMS]
    return shutil.which("npu-smi", path=os.pathsep.join(folders))


def _fetch_table(program: str, env: Mapping[str, str], timeout: float) -> str:
    status, output = _run_npu_smi([program, "info"], env, timeout)
    if status is None:
        raise HostError(
            f"`npu-smi info` hangs: it gave no answer in {timeout:g} s.",
            "If the driver is stuck, ask an administrator. If it is slow, raise tool.cardlane.ascend.npu-smi-timeout.",
        )
    if status != 0 and NO_CARDS not in output:
        raise HostError(f"`npu-smi info` failed with status {status}:\n{_quote(output)}", _find_cure(output))
    return output


def _run_npu_smi(command: list[str], env: Mapping[str, str], timeout: float) -> tuple[int | None, str]:
    """Return the exit status, or None after a hang, and the output. Start-up errors come on either stream."""
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        except OSError as error:
            raise HostError(f"npu-smi can't be started: {error}", _CHECK_DRIVER) from None
        try:
            status: int | None = process.wait(timeout)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if process.returncode is None:
                _kill_tree(process.pid)
        output.seek(0)
        return status, _decode(output.read(LARGEST_OUTPUT_BYTES + 1))


def _decode(output: bytes) -> str:
    text = output.decode("utf-8-sig", errors="replace")
    if len(output) > LARGEST_OUTPUT_BYTES or any(len(line) > LONGEST_LINE for line in text.splitlines()):
        limits = f"{LARGEST_OUTPUT_BYTES >> 20} MiB, or {LONGEST_LINE} characters in a line"
        raise HostError(f"npu-smi printed more than the limit of {limits}.", _CHECK_DRIVER)
    # Log lines and wrappers bring colours, and pasted tables bring no-break spaces.
    return plain(text).replace("\xa0", " ")


def _kill_tree(pid: int) -> None:
    """Kill without waiting: a process that is stuck inside the driver doesn't die until the driver lets go."""
    process = psutil.Process(pid)
    for member in (*process.children(recursive=True), process):
        with contextlib.suppress(psutil.Error):
            member.kill()


def _find_cure(output: str) -> str:
    for signature, cure in _CURE_BY_SIGNATURE.items():
        if signature in output:
            return cure
    return _CHECK_DRIVER


def _quote(output: str) -> str:
    lines = [line for line in output.splitlines() if line.strip()]
    if not lines:
        lines = ["(no output)"]
    return "\n".join(f"  > {line[:LONGEST_QUOTED_LINE]}" for line in lines[:MOST_QUOTED_LINES])
