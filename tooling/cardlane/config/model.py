"""The types of a project's config, after it has been checked. docs/configuration.md explains each key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

CHIPS = ("310", "310b", "310p", "910a", "a2", "a3", "950")

# The shipped suites, and the fewest cards that each runs on.
SUITE_CARDS = {"hccl": 2, "aclgraph": 2, "lora": 1}

# The stages of pre-commit whose hooks take files.
HOOK_STAGES = ("pre-commit", "pre-merge-commit", "pre-push", "manual")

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


@dataclass(frozen=True)
class Lane:
    """A set of tests that each get the same number of cards. Each field but `name` is a key of the lane's table."""

    name: str
    cards: int
    paths: tuple[str, ...] = ()
    suites: tuple[str, ...] = ()
    chip: str | None = None
    timeout: float = 1800
    env: Mapping[str, str] = field(default_factory=dict)
    python: str | None = None
    default: bool = True
    prepare: tuple[str, ...] = ()
    exclusive: tuple[str, ...] = ()
    # The reasons by glob or node id.
    skip: Mapping[str, str] = field(default_factory=dict)
    runner: tuple[str, ...] = ()
    image: str | None = None
    # The reasons by glob or node id, for tests that the virtual backend can't judge.
    needs_card: Mapping[str, str] = field(default_factory=dict)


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

    @property
    def config_file(self) -> Path:
        return self.root / "pyproject.toml"
