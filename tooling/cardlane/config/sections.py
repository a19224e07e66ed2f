"""Check each section of `[tool.cardlane]`, and turn it into its type from `model`."""

import re

from cardlane.config.lane import CHIPS, normalize_chip
from cardlane.config.lane_table import read_lane
from cardlane.config.model import (
    CHECK_RULES,
    FORMATTERS,
    HOOK_STAGES,
    UPGRADE_RULES,
    AscendSettings,
    ChangesSettings,
    CheckSettings,
    LintSettings,
    Project,
    ToolSettings,
    TypecheckSettings,
    UnitSettings,
    VirtualSettings,
)
from cardlane.config.table import Table

MAX_MEMORY_MB = 1 << 30
MAX_SKIP_DAYS = 3650
HEALTH_STATES = ("ok", "warning", "alarm", "critical", "unknown")
# In the table `virtual`, each of these keys has a version as its value.
VIRTUAL_PACKAGES = ("vllm-ascend", "vllm", "torch", "torchvision", "transformers", "triton")
VIRTUAL_KEYS = ("packages", "tiny-models", "recipes", "warm-start")
SECTIONS = ("lanes", "ascend", "virtual", "lint", "check", "typecheck", "unit", "changes")
TOOL_KEYS = ("python", "env", "args")

# These are compiled on first use, because most configs need few of them.
MODULE_PATTERN = r"[\w*]+(\.[\w*]+)*"
PYTHON_VERSION = r"3\.[0-9]+"
# A version to install may have a local part, as in `2.10.0+cpu`. A version to compare with may not.
VERSION_TO_INSTALL = r"[0-9][0-9A-Za-z.+]*"
VERSION_TO_COMPARE = r"[0-9]+(\.[0-9]+)*((a|b|rc|\.post|\.dev)[0-9]+)*"


def read_project(document: Table) -> Project:
    """Read a whole `pyproject.toml` that has a cardlane table."""
    table = document.table("tool").table("cardlane")
    table.allow_only((*SECTIONS, "cards-markers", "coverage-config"))
    lanes = table.table("lanes")
    return Project(
        root=document.file.parent,
        lanes={name: read_lane(lanes, name) for name in lanes},
        ascend=_read_ascend(table.table("ascend")),
        virtual_versions=_read_virtual_versions(table.table("virtual")),
        virtual=_read_virtual(table.table("virtual")),
        lint=_read_lint(table.table("lint")),
        check=_read_check(table.table("check")),
        typecheck=_read_typecheck(table.table("typecheck")),
        unit=_read_unit(table.table("unit")),
        pyproject=document.values,
        cards_markers=_read_cards_markers(table),
        changes=_read_changes(table.table("changes")),
        coverage_config=_read_coverage_config(table),
    )


def _read_changes(table: Table) -> ChangesSettings:
    table.allow_only(("ignore",))
    return ChangesSettings(ignore=table.paths("ignore"))


def _read_coverage_config(table: Table) -> str | None:
    written = table.optional_text("coverage-config")
    if written is None:
        return None
    return table.path("coverage-config", written)


def _read_cards_markers(table: Table) -> tuple[str, ...]:
    names = tuple(name.strip() for name in table.texts("cards-markers"))
    for name in names:
        if not name.isidentifier():
            cure = "Write only the name, without `pytest.mark.` and without arguments."
            raise table.error("cards-markers", f"has {name!r:.80}, which is not the name of a marker.", cure)
    return names


def _read_ascend(table: Table) -> AscendSettings:
    table.allow_only(("health", "idle-memory-mb", "npu-smi-timeout", "drain-timeout", "set-env"))
    if table.values.get("health") == []:
        raise table.error("health", "is empty, so no card could be used.")
    return AscendSettings(
        health=table.choices("health", HEALTH_STATES) or AscendSettings.health,
        idle_memory_mb=_read_idle_memory(table),
        npu_smi_timeout=table.seconds("npu-smi-timeout", AscendSettings.npu_smi_timeout),
        drain_timeout=table.seconds("drain-timeout", AscendSettings.drain_timeout),
        set_env=table.texts("set-env"),
    )


def _read_idle_memory(ascend: Table) -> dict[str, int]:
    """Read the limits by chip. One number is the limit for every chip."""
    key = "idle-memory-mb"
    if not isinstance(ascend.values.get(key, {}), dict):
        return dict.fromkeys((*CHIPS, "unknown"), ascend.whole_number(key, MAX_MEMORY_MB))
    table = ascend.table(key)
    return {ascend.choice(key, normalize_chip(chip), CHIPS): table.whole_number(chip, MAX_MEMORY_MB) for chip in table}


def _read_virtual_versions(table: Table) -> dict[str, str]:
    table.allow_only((*VIRTUAL_PACKAGES, *VIRTUAL_KEYS))
    versions = {}
    for package in table:
        if package not in VIRTUAL_PACKAGES:
            continue
        version = _normalize_version(table.text(package))
        if not re.fullmatch(VERSION_TO_INSTALL, version):
            raise table.error(package, f"must be one exact version, such as '0.23.0', not {version!r}.")
        versions[package] = version
    return versions


def _normalize_version(written: str) -> str:
    return written.strip().removeprefix("v")


def _read_virtual(table: Table) -> VirtualSettings:
    return VirtualSettings(
        packages=tuple(_normalize_requirement(table, written) for written in table.texts("packages")),
        tiny_models=table.flag("tiny-models", VirtualSettings.tiny_models),
        recipes=table.paths("recipes"),
        warm_start=table.flag("warm-start", VirtualSettings.warm_start),
    )


def _normalize_requirement(table: Table, written: str) -> str:
    """Check one entry of `packages`. pip would take any other word as an option or a path."""
    # Imported late, because hooks must start fast.
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return str(Requirement(written.strip()))
    except InvalidRequirement:
        problem = f"has {written!r:.80}, which is not a requirement such as 'numba' or 'numba>=0.60'."
        raise table.error("packages", problem) from None


def _read_lint(table: Table) -> LintSettings:
    table.allow_only(("protected-imports", "pre-commit", "hook-stages", "formatter"))
    names = tuple(name.strip() for name in table.texts("protected-imports"))
    for name in names:
        if not re.fullmatch(MODULE_PATTERN, name):
            problem = f"has {name!r}, which is not a module name such as 'package.patches'."
            raise table.error("protected-imports", problem)
    return LintSettings(
        protected_imports=names,
        pre_commit=table.flag("pre-commit", LintSettings.pre_commit),
        hook_stages=table.choices("hook-stages", HOOK_STAGES),
        formatter=_read_formatter(table),
    )


def _read_formatter(lint: Table) -> str | None:
    written = lint.optional_text("formatter")
    if written is None:
        return None
    return lint.choice("formatter", written, FORMATTERS)


def _read_check(table: Table) -> CheckSettings:
    table.allow_only(("skip-days", "lists", "launchers", "versions", "ignore"))
    launchers = table.table("launchers")
    versions = table.table("versions")
    ignore = table.table("ignore")
    rules = (*CHECK_RULES, *UPGRADE_RULES)
    return CheckSettings(
        skip_days=table.whole_number("skip-days", MAX_SKIP_DAYS, CheckSettings.skip_days),
        lists=table.paths("lists"),
        launchers={name: _read_launcher_arguments(launchers, name) for name in launchers},
        versions={package: _read_supported_versions(versions, package) for package in versions},
        ignore={table.path("ignore", pattern): ignore.choices(pattern, rules) for pattern in ignore},
    )


def _read_launcher_arguments(launchers: Table, name: str) -> tuple[str | int, ...]:
    if not name.isidentifier():
        raise launchers.error(name, "is not the name of a function or class.", "Write the name without its module.")
    value = launchers.values[name]
    arguments = value
    if not isinstance(arguments, list):
        arguments = [value]
    if not all(_is_name_or_position(argument) for argument in arguments):
        raise launchers.error(name, f"must list arguments by name, or by position from 0, not {value!r:.80}.")
    return tuple(arguments)


def _is_name_or_position(argument: object) -> bool:
    if isinstance(argument, str):
        return argument.isidentifier()
    return type(argument) is int and argument >= 0


def _read_supported_versions(table: Table, package: str) -> tuple[str, ...]:
    versions = tuple(_normalize_version(written) for written in table.texts(package))
    if not versions or not all(re.fullmatch(VERSION_TO_COMPARE, version) for version in versions):
        raise table.error(package, f"must list exact versions, such as '0.23.0', not {table.values[package]!r:.80}.")
    return versions


def _read_typecheck(table: Table) -> TypecheckSettings:
    table.allow_only(("targets", "python-versions", *TOOL_KEYS))
    versions = table.texts("python-versions")
    for version in versions:
        if not re.fullmatch(PYTHON_VERSION, version):
            raise table.error("python-versions", f"has {version!r}, which is not a version such as '3.10'.")
    return TypecheckSettings(targets=table.paths("targets"), python_versions=versions, tool=_read_tool(table))


def _read_unit(table: Table) -> UnitSettings:
    table.allow_only(("paths", "floor", "runner", "image", *TOOL_KEYS))
    return UnitSettings(
        paths=table.paths("paths"),
        floor=_read_floor(table),
        tool=_read_tool(table),
        runner=table.texts("runner"),
        image=table.optional_text("image"),
    )


def _read_floor(unit: Table) -> float | None:
    floor: float | None = unit.values.get("floor")
    if floor is None:
        return None
    if type(floor) not in (int, float) or not 0 <= floor <= 100:
        raise unit.error("floor", f"must be a percentage from 0 to 100, not {floor!r}.")
    return floor


def _read_tool(table: Table) -> ToolSettings:
    return ToolSettings(
        python=table.optional_text("python"),
        env=table.variables("env"),
        args=table.words("args"),
    )
