"""Find the project's `pyproject.toml` and check its `[tool.cardlane]` table."""

import dataclasses
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from cardlane.config.model import CHIPS, SUITE_CARDS, AscendSettings, Lane, Project
from cardlane.config.table import Table
from cardlane.errors import UsageError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

LARGEST_FILE_BYTES = 1 << 20
MOST_CARDS = 1024
MOST_MEMORY_MB = 1 << 30
HEALTH_STATES = ("ok", "warning", "alarm", "critical", "unknown")
VIRTUAL_PACKAGES = ("vllm-ascend", "vllm", "torch", "torchvision", "transformers", "triton")
LANE_KEYS = tuple(field.name for field in dataclasses.fields(Lane) if field.name != "name")


def load_project(start: Path) -> Project:
    """The nearest project with a cardlane table, within the repository; else the nearest project; else `start`."""
    nearest = None
    for folder in (start, *start.parents):
        if (file := folder / "pyproject.toml").is_file():
            document = Table(file, "", read_toml(file))
            if "cardlane" in document.table("tool").values:
                return _project(document)
            nearest = nearest or Project(folder, pyproject=document.values)
        if (folder / ".git").exists():
            return nearest or Project(folder)
    return nearest or Project(start)


def read_toml(file: Path) -> dict[str, Any]:
    if file.stat().st_size > LARGEST_FILE_BYTES:
        raise UsageError(f"{file} is larger than the limit of {LARGEST_FILE_BYTES >> 20} MiB.")
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is not UTF-8, as TOML must be ({error}).", "Save it as UTF-8.") from None
    except ValueError as error:
        raise UsageError(f"{file} is not valid TOML: {error}") from None
    except RecursionError:
        raise UsageError(f"{file} nests its values too deeply to be read.") from None


def _project(document: Table) -> Project:
    table = document.table("tool").table("cardlane")
    table.allow_only(("lanes", "ascend", "virtual"))
    lanes = table.table("lanes")
    return Project(
        root=document.file.parent,
        lanes={name: _lane(lanes, name) for name in lanes.values},
        ascend=_ascend(table.table("ascend")),
        virtual_versions=_virtual_versions(table.table("virtual")),
        pyproject=document.values,
    )


def _lane(lanes: Table, name: str) -> Lane:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise lanes.error(name, "is no lane name.", "Use up to 64 letters, digits, '_', '-' and '.'.")
    table = lanes.table(name)
    table.allow_only(LANE_KEYS)
    skip = table.table("skip")
    lane = Lane(
        name=name,
        cards=table.whole_number("cards", MOST_CARDS),
        paths=table.paths("paths"),
        suites=table.choices("suites", SUITE_CARDS),
        chip=_chip(table),
        timeout=table.seconds("timeout", Lane.timeout),
        env=_environment(table.table("env")),
        python=table.text("python") if "python" in table.values else None,
        default=table.flag("default", Lane.default),
        prepare=_command(table, "prepare"),
        exclusive=table.paths("exclusive"),
        skip={table.path("skip", pattern): skip.text(pattern) for pattern in skip.values},
    )
    for suite in lane.suites:
        if SUITE_CARDS[suite] > lane.cards:
            needs = f"needs {SUITE_CARDS[suite]} cards; the lane has {lane.cards}"
            raise table.error("suites", f"holds {suite!r}, which {needs}.", "Move the suite to a larger lane.")
    return lane


def _chip(table: Table) -> str | None:
    if "chip" not in table.values:
        return None
    if table.text("chip").lower().startswith("910b"):
        raise table.error(
            "chip", f"can't be {table.text('chip')!r}.", "A 910B1 to 910B4 is 'a2'; a plain 910B is '910a'."
        )
    return table.choice("chip", table.text("chip"), CHIPS)


def _environment(table: Table) -> dict[str, str]:
    for name in table.values:
        if not re.fullmatch(r"[^=\0]+", name):
            raise table.error(name, "is no name for an environment variable.")
        if name == "ASCEND_RT_VISIBLE_DEVICES":
            raise table.error(name, "would override the lease.", "To limit a run to some cards, export it instead.")
    return {name: table.text(name) for name in table.values}


def _command(table: Table, key: str) -> tuple[str, ...]:
    if not isinstance(table.values.get(key), str):
        return table.texts(key)
    try:
        return tuple(shlex.split(table.text(key)))
    except ValueError as error:
        raise table.error(key, f"can't be split into words: {error}.", "Write it as a list of strings.") from None


def _ascend(table: Table) -> AscendSettings:
    table.allow_only(("health", "idle-memory-mb", "npu-smi-timeout", "set-env"))
    if table.values.get("health") == []:
        raise table.error("health", "is empty, so no card could be used.")
    return AscendSettings(
        health=table.choices("health", HEALTH_STATES) or AscendSettings.health,
        idle_memory_mb=_idle_ceilings(table, "idle-memory-mb"),
        npu_smi_timeout=table.seconds("npu-smi-timeout", AscendSettings.npu_smi_timeout),
        set_env=table.texts("set-env"),
    )


def _idle_ceilings(table: Table, key: str) -> dict[str, int]:
    if not isinstance(table.values.get(key, {}), dict):
        return dict.fromkeys((*CHIPS, "unknown"), table.whole_number(key, MOST_MEMORY_MB))
    by_chip = table.table(key)
    return {table.choice(key, chip, CHIPS): by_chip.whole_number(chip, MOST_MEMORY_MB) for chip in by_chip.values}


def _virtual_versions(table: Table) -> dict[str, str]:
    table.allow_only(VIRTUAL_PACKAGES)
    versions = {package: table.text(package).strip().removeprefix("v") for package in table.values}
    for package, version in versions.items():
        if not re.fullmatch(r"[0-9][0-9A-Za-z.+]*", version):
            raise table.error(package, f"must be one exact version, such as '0.23.0', not {version!r}.")
    return versions
