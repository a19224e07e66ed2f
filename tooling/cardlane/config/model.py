"""The types of a project's config, after it has been checked. docs/configuration.md explains each key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cardlane.config.lane import Lane

# The stages of pre-commit whose hooks take files.
HOOK_STAGES = ("pre-commit", "pre-merge-commit", "pre-push", "manual")

FORMATTERS = ("ruff", "black", "yapf", "other")

CHECK_RULES = (
    "too-many-cards",
    "fixed-port",
    "fixed-devices",
    "never-run",
    "missing-target",
    "stale-skip",
    "stale-guard",
    "broken-skip",
    "env-leak",
    "missing-file",
    "unusable-file",
)
UPGRADE_RULES = (
    "missing-import",
    "missing-attribute",
    "bad-call",
    "bad-unpacking",
    "missing-patch-target",
    "abstract-method",
    "bad-override",
    "bad-patch",
    "incomplete-init",
    "unused-override",
    "changed-body",
)


@dataclass(frozen=True)
class AscendSettings:
    """The table `ascend`: which real cards count as usable, and how CANN is loaded."""

    health: tuple[str, ...] = ("ok",)
    # By chip.
    idle_memory_mb: Mapping[str, int] = field(default_factory=dict)
    npu_smi_timeout: float = 20
    drain_timeout: float = 60
    set_env: tuple[str, ...] = ()


@dataclass(frozen=True)
class VirtualSettings:
    """The table `virtual`, without its versions, which are in `Project.virtual_versions`."""

    # Requirements, as pip takes them.
    packages: tuple[str, ...] = ()
    tiny_models: bool = False
    # Files and folders, relative to the root.
    recipes: tuple[str, ...] = ()
    warm_start: bool = True


@dataclass(frozen=True)
class LintSettings:
    """The table `lint`."""

    protected_imports: tuple[str, ...] = ()
    pre_commit: bool = False
    hook_stages: tuple[str, ...] = ()
    # One of `FORMATTERS`, or None if the config doesn't say.
    formatter: str | None = None


@dataclass(frozen=True)
class CheckSettings:
    """The table `check`."""

    skip_days: int = 14
    lists: tuple[str, ...] = ()
    # By helper, the names or positions of the arguments whose product is its number of cards.
    launchers: Mapping[str, tuple[str | int, ...]] = field(default_factory=dict)
    # By package, the versions that the project supports.
    versions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # By file, folder or glob, the rules that are turned off.
    ignore: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class ToolSettings:
    """The keys of `typecheck` and `unit` that say how mypy or pytest is called."""

    python: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    args: tuple[str, ...] = ()


@dataclass(frozen=True)
class TypecheckSettings:
    """The table `typecheck`."""

    targets: tuple[str, ...] = ()
    python_versions: tuple[str, ...] = ()
    tool: ToolSettings = ToolSettings()


@dataclass(frozen=True)
class UnitSettings:
    """The table `unit`."""

    paths: tuple[str, ...] = ()
    # The lowest coverage that passes, in percent.
    floor: float | None = None
    tool: ToolSettings = ToolSettings()
    # For the unit tests' row of a matrix, as in a lane.
    runner: tuple[str, ...] = ()
    image: str | None = None


@dataclass(frozen=True)
class ChangesSettings:
    """The table `changes`, for `--since`."""

    # Files, folders and globs that matter to no lane.
    ignore: tuple[str, ...] = ()


@dataclass(frozen=True)
class Project:
    """A project's root and all its settings."""

    root: Path
    lanes: Mapping[str, Lane] = field(default_factory=dict)
    ascend: AscendSettings = AscendSettings()
    virtual_versions: Mapping[str, str] = field(default_factory=dict)
    lint: LintSettings = LintSettings()
    check: CheckSettings = CheckSettings()
    typecheck: TypecheckSettings = TypecheckSettings()
    unit: UnitSettings = UnitSettings()
    # The whole file, with the tables of other tools.
    pyproject: Mapping[str, Any] = field(default_factory=dict)
    virtual: VirtualSettings = VirtualSettings()
    # The project's own markers that say how many cards a test needs.
    cards_markers: tuple[str, ...] = ()
    changes: ChangesSettings = ChangesSettings()
    # The file with the settings of coverage.py for `run --coverage`, relative to the root.
    coverage_config: str | None = None

    @property
    def config_file(self) -> Path:
        return self.root / "pyproject.toml"
