"""Work out the `lint`, `typecheck` and `unit` tables that fit a project."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from cardlane.adopt.init.formatter import make_formatter_setting
from cardlane.adopt.init.from_ci.survey import CiSurvey
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.mypy_calls import MypyCall, find_mypy_calls
from cardlane.adopt.init.runners import find_cpu_runner, find_image
from cardlane.adopt.init.unit_paths import choose_unit_tests
from cardlane.checks.layout import TEST_FOLDERS
from cardlane.config import Project
from cardlane.config.model import HOOK_STAGES
from cardlane.errors import tell
from cardlane.pythons.hook_config import DEFAULT_STAGE, OLD_STAGE_NAMES
from cardlane.pythons.pins import requirements_named
from cardlane.quality.mypy_config import mypy_config_names_files
from cardlane.quality.mypy_hooks import find_deciding_hooks
from cardlane.quality.typecheck import names_targets

AUTOLOAD_VARIABLE = "TORCH_DEVICE_BACKEND_AUTOLOAD"
# cardlane doesn't install the packages that these files list.
OTHER_PACKAGE_LISTS = ("setup.py", "setup.cfg", "requirements.txt", "poetry.lock", "environment.yml")
VENDOR_PACKAGES = ("torch-npu", "vllm-ascend")

# A call of pre-commit, or GitHub's action for it with the lines that may follow it in its step.
_PRE_COMMIT_CALL = re.compile(
    r"^[^#\n]*(?:\b(?:pre[-_]commit|prek) run\b.*|uses: *pre-commit/action.*(?:\n +(?:with|extra_args):.*)*)",
    re.MULTILINE,
)
_STAGE_OPTION = re.compile(r"--hook-stage[= ]+['\"]?([\w-]+)")


def make_lint_table(inventory: Inventory) -> dict[str, Any]:
    """Return the keys that the `lint` table lacks. A table that exists already can gain only `formatter`."""
    project = inventory.project
    table: dict[str, Any] = make_formatter_setting(project)
    if "lint" not in project.pyproject.get("tool", {}).get("cardlane", {}):
        table.update(_find_hook_stages(inventory))
    return table


def _find_hook_stages(inventory: Inventory) -> dict[str, list[str]]:
    """Name the stages in which the project's CI runs its hooks, unless that is only the default one."""
    new_names = {old: new for new, old in OLD_STAGE_NAMES.items()}
    stages = set()
    for path in inventory.ci_files:
        if not path.endswith((".yml", ".yaml", ".sh", ".ini", ".toml", "Makefile")):
            continue
        text = inventory.files.text(path).replace("\\\n", " ")
        for call in _PRE_COMMIT_CALL.findall(text):
            for stage in _STAGE_OPTION.findall(call) or [DEFAULT_STAGE]:
                stages.add(new_names.get(stage, stage))
    known_stages = [stage for stage in HOOK_STAGES if stage in stages]
    if known_stages in ([], [DEFAULT_STAGE]):
        return {}
    return {"hook-stages": known_stages}


def make_typecheck_table(inventory: Inventory) -> dict[str, Any]:
    """Copy the project's own calls of mypy. Without any, check the project's packages."""
    default_targets = []
    if not mypy_config_names_files(inventory.project):
        default_targets = _find_packages(inventory)

    calls = find_mypy_calls(inventory)
    if calls:
        table = _merge_mypy_calls(calls, default_targets)
    elif find_deciding_hooks(inventory.project):
        # With no setting, `typecheck` does as those hooks do.
        return {}
    else:
        table = {"targets": default_targets}
    if _needs_own_python(inventory.project):
        table["python"] = "python"
    return table


def _merge_mypy_calls(calls: Sequence[MypyCall], default_targets: list[str]) -> dict[str, Any]:
    """Merge the calls that have the same options as the first one."""
    first = calls[0]
    targets: list[str] = []
    versions: list[str] = []
    for call in calls:
        if call.options == first.options:
            targets += call.targets
            versions += call.versions
        else:
            words = " ".join([*call.options, *call.targets])
            tell(f"Warning: `typecheck` has only one set of options, so it leaves out `mypy {words}` of {call.file}.")

    if not targets and not names_targets(first.options):
        targets = default_targets
    return {
        "targets": list(dict.fromkeys(targets)),
        "python-versions": list(dict.fromkeys(versions)),
        "args": list(first.options),
        "env": dict(first.env),
    }


def make_unit_table(inventory: Inventory, lane_files: Collection[str], survey: CiSurvey) -> dict[str, Any]:
    """Take the tests that are in no lane and need no card as the unit tests."""
    table = choose_unit_tests(inventory, lane_files, survey)
    table.setdefault("env", {})
    # Without this setting, a torch_npu that finds no CANN makes `import torch` fail.
    if any(str(ci_table.get(AUTOLOAD_VARIABLE)) == "0" for _, ci_table in inventory.ci_tables):
        table["env"][AUTOLOAD_VARIABLE] = "0"
    if _needs_own_python(inventory.project):
        table["python"] = "python"
    elif any(package.startswith("src/") for package in _find_packages(inventory)):
        # An environment that cardlane builds has the project's dependencies, but not the project.
        table["env"]["PYTHONPATH"] = "src"
    runner = find_cpu_runner(inventory)
    if runner:
        table["runner"] = runner.label
        table["image"] = find_image(inventory, runner, survey.shared_jobs.workflows)
    return table


def _needs_own_python(project: Project) -> bool:
    """Tell whether cardlane can't build an environment for the project.

    cardlane installs only `dependencies` and the `dev` group, and never the vendor's packages.
    """
    metadata = project.pyproject.get("project", {})
    dependencies = " ".join(map(str, metadata.get("dependencies", ()))).lower().replace("_", "-")
    if any(package in dependencies for package in VENDOR_PACKAGES):
        return True

    if "dependencies" not in metadata:
        uses_poetry = "poetry" in project.pyproject.get("tool", {})
        if uses_poetry or any((project.root / name).is_file() for name in OTHER_PACKAGE_LISTS):
            return True

    has_dev_group = "dev" in project.pyproject.get("dependency-groups", {})
    return not has_dev_group and any(requirements_named(project, r"pytest[\w.-]*"))


def _find_packages(inventory: Inventory) -> list[str]:
    """Return the packages in the root and in `src`. Without any, return the top folders that contain Python files."""
    packages = []
    top_folders = set()
    for path in inventory.paths:
        if not path.endswith(".py") or "/" not in path:
            continue
        if not path.startswith("."):
            top_folders.add(path.partition("/")[0])
        folder, _, name = path.rpartition("/")
        if name == "__init__.py" and "/" not in folder.removeprefix("src/") and folder not in TEST_FOLDERS:
            packages.append(folder)
    return packages or sorted(top_folders)
