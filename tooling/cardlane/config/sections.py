"""Check each section of `[tool.cardlane]`."""

import dataclasses
import re
import shlex

from cardlane.config.model import (
    CHECK_RULES,
    CHIPS,
    SUITE_CARDS,
    AscendSettings,
    CheckSettings,
    Lane,
    LintSettings,
    Project,
    ToolSettings,
    TypecheckSettings,
    UnitSettings,
    VirtualSettings,
)
from cardlane.config.table import Table

MOST_CARDS = 1024
MOST_MEMORY_MB = 1 << 30
MOST_SKIP_DAYS = 3650
HEALTH_STATES = ("ok", "warning", "alarm", "critical", "unknown")
VIRTUAL_PACKAGES = ("vllm-ascend", "vllm", "torch", "torchvision", "transformers", "triton")
VIRTUAL_KEYS = ("packages", "tiny-models", "recipes", "warm-start")
LANE_KEYS = tuple(field.name.replace("_", "-") for field in dataclasses.fields(Lane) if field.name != "name")
TOOL_KEYS = ("python", "env", "args")


def project_from(document: Table) -> Project:
    table = document.table("tool").table("cardlane")
    table.allow_only(("lanes", "ascend", "virtual", "lint", "check", "typecheck", "unit"))
    lanes = table.table("lanes")
    return Project(
        root=document.file.parent,
        lanes={name: _lane(lanes, name) for name in lanes.values},
        ascend=_ascend(table.table("ascend")),
        virtual_versions=_virtual_versions(table.table("virtual")),
        virtual=_virtual(table.table("virtual")),
        lint=_lint(table.table("lint")),
        check=_check(table.table("check")),
        typecheck=_typecheck(table.table("typecheck")),
        unit=_unit(table.table("unit")),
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
        runner=table.texts("runner"),
        image=table.text("image") if "image" in table.values else None,
        needs_card=_needs_card(table),
    )
    if "ASCEND_RT_VISIBLE_DEVICES" in lane.env:
        cure = "To limit a run to some cards, export it instead."
        raise table.error("env.ASCEND_RT_VISIBLE_DEVICES", "would override the lease.", cure)
    for suite in lane.suites:
        if SUITE_CARDS[suite] > lane.cards:
            needs = f"needs {SUITE_CARDS[suite]} cards; the lane has {lane.cards}"
            raise table.error("suites", f"holds {suite!r}, which {needs}.", "Move the suite to a larger lane.")
    return lane


def _needs_card(lane: Table) -> dict[str, str]:
    """Read the reason for each glob or node id."""
    table = lane.table("needs-card")
    reasons = {}
    for pattern in table.values:
        reason = table.text(pattern).strip()
        if not reason:
            raise table.error(pattern, "has no reason.", "Say why the virtual device can't run it.")
        reasons[lane.path("needs-card", pattern)] = reason
    return reasons


def _chip(table: Table) -> str | None:
    if "chip" not in table.values:
        return None
    if (chip := table.text("chip")).lower().startswith("910b"):
        raise table.error("chip", f"can't be {chip!r}.", "A 910B1 to 910B4 is 'a2'; a plain 910B is '910a'.")
    return table.choice("chip", chip, CHIPS)


def _environment(table: Table) -> dict[str, str]:
    for name in table.values:
        if not re.fullmatch(r"[^=\0]+", name):
            raise table.error(name, "is no name for an environment variable.")
    return {name: table.text(name) for name in table.values}


def _command(table: Table, key: str) -> tuple[str, ...]:
    if not isinstance(table.values.get(key), str):
        return table.texts(key)
    try:
        return tuple(shlex.split(table.text(key)))
    except ValueError as error:
        raise table.error(key, f"can't be split into words: {error}.", "Write it as a list of strings.") from None


def _ascend(table: Table) -> AscendSettings:
    table.allow_only(("health", "idle-memory-mb", "npu-smi-timeout", "drain-timeout", "set-env"))
    if table.values.get("health") == []:
        raise table.error("health", "is empty, so no card could be used.")
    return AscendSettings(
        health=table.choices("health", HEALTH_STATES) or AscendSettings.health,
        idle_memory_mb=_idle_ceilings(table, "idle-memory-mb"),
        npu_smi_timeout=table.seconds("npu-smi-timeout", AscendSettings.npu_smi_timeout),
        drain_timeout=table.seconds("drain-timeout", AscendSettings.drain_timeout),
        set_env=table.texts("set-env"),
    )


def _idle_ceilings(table: Table, key: str) -> dict[str, int]:
    if not isinstance(table.values.get(key, {}), dict):
        return dict.fromkeys((*CHIPS, "unknown"), table.whole_number(key, MOST_MEMORY_MB))
    by_chip = table.table(key)
    return {table.choice(key, chip, CHIPS): by_chip.whole_number(chip, MOST_MEMORY_MB) for chip in by_chip.values}


def _virtual_versions(table: Table) -> dict[str, str]:
    table.allow_only((*VIRTUAL_PACKAGES, *VIRTUAL_KEYS))
    pinned = [package for package in table.values if package in VIRTUAL_PACKAGES]
    versions = {package: table.text(package).strip().removeprefix("v") for package in pinned}
    for package, version in versions.items():
        if not re.fullmatch(r"[0-9][0-9A-Za-z.+]*", version):
            raise table.error(package, f"must be one exact version, such as '0.23.0', not {version!r}.")
    return versions


def _virtual(table: Table) -> VirtualSettings:
    return VirtualSettings(
        packages=tuple(_requirement(table, written) for written in table.texts("packages")),
        tiny_models=table.flag("tiny-models", VirtualSettings.tiny_models),
        recipes=table.paths("recipes"),
        warm_start=table.flag("warm-start", VirtualSettings.warm_start),
    )


def _requirement(table: Table, written: str) -> str:
    """Check one entry of `packages`. pip would take any other word as an option or a path."""
    # Imported late, because hooks must start fast.
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return str(Requirement(written.strip()))
    except InvalidRequirement:
        problem = f"holds {written!r:.80}, which is no requirement such as 'numba' or 'numba>=0.60'."
        raise table.error("packages", problem) from None


def _lint(table: Table) -> LintSettings:
    table.allow_only(("protected-imports", "pre-commit"))
    names = tuple(name.strip() for name in table.texts("protected-imports"))
    for name in names:
        if not re.fullmatch(r"[\w*]+(\.[\w*]+)*", name):
            raise table.error(
                "protected-imports", f"holds {name!r}, which is no module name such as 'package.patches'."
            )
    return LintSettings(names, table.flag("pre-commit", LintSettings.pre_commit))


def _check(table: Table) -> CheckSettings:
    table.allow_only(("skip-days", "lists", "launchers", "versions", "ignore"))
    launchers, versions, ignore = (table.table(key) for key in ("launchers", "versions", "ignore"))
    has_days = "skip-days" in table.values
    return CheckSettings(
        skip_days=table.whole_number("skip-days", MOST_SKIP_DAYS) if has_days else CheckSettings.skip_days,
        lists=table.paths("lists"),
        launchers={name: _launcher_arguments(launchers, name) for name in launchers.values},
        versions={package: _supported_versions(versions, package) for package in versions.values},
        ignore={table.path("ignore", pattern): ignore.choices(pattern, CHECK_RULES) for pattern in ignore.values},
    )


def _launcher_arguments(table: Table, name: str) -> tuple[str | int, ...]:
    if not name.isidentifier():
        raise table.error(name, "is no name of a function or class.", "Leave out its module.")
    value = table.values[name]
    arguments = value if isinstance(value, list) else [value]
    if not all(it.isidentifier() if isinstance(it, str) else type(it) is int and it >= 0 for it in arguments):
        raise table.error(name, f"must list arguments by name, or by position from 0, not {value!r:.80}.")
    return tuple(arguments)


def _supported_versions(table: Table, package: str) -> tuple[str, ...]:
    versions = tuple(version.strip().removeprefix("v") for version in table.texts(package))
    if not versions or not all(re.fullmatch(r"[0-9]+(\.[0-9]+)*((a|b|rc|\.post|\.dev)[0-9]+)*", it) for it in versions):
        raise table.error(package, f"must list exact versions, such as '0.23.0', not {table.values[package]!r:.80}.")
    return versions


def _typecheck(table: Table) -> TypecheckSettings:
    table.allow_only(("targets", "python-versions", *TOOL_KEYS))
    versions = table.texts("python-versions")
    for version in versions:
        if not re.fullmatch(r"3\.[0-9]+", version):
            raise table.error("python-versions", f"holds {version!r}, which is no version such as '3.10'.")
    return TypecheckSettings(table.paths("targets"), versions, _tool(table))


def _unit(table: Table) -> UnitSettings:
    table.allow_only(("paths", "floor", *TOOL_KEYS))
    floor = table.values.get("floor")
    if floor is not None and (type(floor) not in (int, float) or not 0 <= floor <= 100):
        raise table.error("floor", f"must be a percentage from 0 to 100, not {floor!r}.")
    return UnitSettings(table.paths("paths"), floor, _tool(table))


def _tool(table: Table) -> ToolSettings:
    python = table.text("python") if "python" in table.values else None
    return ToolSettings(python, _environment(table.table("env")), _command(table, "args"))
