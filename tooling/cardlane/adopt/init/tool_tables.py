"""The `typecheck` and `unit` tables that fit a project."""

from collections.abc import Collection, Iterable
from typing import Any

from cardlane.adopt.init.folder_names import E2E_FOLDER, UNIT_FOLDERS
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.mypy_calls import MODULE_OPTIONS, mypy_calls
from cardlane.checks.layout import TEST_FOLDERS
from cardlane.config import Project
from cardlane.errors import tell
from cardlane.pythons.pins import requirements_named

AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"


def typecheck_table(inventory: Inventory) -> dict[str, Any]:
    usual = [] if _mypy_names_files(inventory) else _packages(inventory)
    if not (calls := mypy_calls(inventory)):
        return {"targets": usual, **_python(inventory.project)}
    first = calls[0]
    alike = [call for call in calls if call.options == first.options]
    for call in (call for call in calls if call not in alike):
        words = " ".join([*call.options, *call.targets])
        tell(f"Warning: `typecheck` has one set of options, so it leaves out `mypy {words}` of {call.file}.")
    targets = list(dict.fromkeys(target for call in alike for target in call.targets))
    return {
        "targets": targets or (usual if set(MODULE_OPTIONS).isdisjoint(first.options) else []),
        "python-versions": list(dict.fromkeys(version for call in alike for version in call.versions)),
        "args": list(first.options),
        "env": dict(first.env),
        **_python(inventory.project),
    }


def unit_table(inventory: Inventory, in_lanes: Collection[str]) -> dict[str, Any]:
    rest = [file for file in inventory.tests if file not in in_lanes and not file.startswith(".")]
    usual = [file for file in rest if file.partition("/")[0] in TEST_FOLDERS] or rest
    table: dict[str, Any] = {"paths": _folders_named(UNIT_FOLDERS, usual)}
    if not table["paths"]:
        # End-to-end tests that no lane owns would otherwise count as unit tests.
        ignored = [f"--ignore={folder}" for folder in _folders_named([E2E_FOLDER], usual)]
        table = {"paths": _folders_named(TEST_FOLDERS, usual), "args": ignored}
    # Without it, a torch_npu that finds no CANN keeps torch from importing.
    is_off_in_ci = any(str(it.get(AUTOLOAD)) == "0" for _, it in inventory.ci_tables)
    env = {AUTOLOAD: "0"} if is_off_in_ci else {}
    # An environment of cardlane's holds the project's dependencies, and not the project.
    if not (python := _python(inventory.project)) and any(it.startswith("src/") for it in _packages(inventory)):
        env["PYTHONPATH"] = "src"
    if not rest:
        tell("No unit test was found. Until there is one, `unit` fails, and so does a bare `nox`.")
    return {**table, "env": env, **python}


def _python(project: Project) -> dict[str, str]:
    """cardlane builds an environment only from `dependencies` and the `dev` group, and never the vendor's stack."""
    metadata = project.pyproject.get("project", {})
    other_lists = ("setup.py", "setup.cfg", "requirements.txt", "poetry.lock", "environment.yml")
    has_other_list = any((project.root / name).is_file() for name in other_lists) or "poetry" in project.pyproject.get(
        "tool", {}
    )
    has_test_tools = any(requirements_named(project, r"pytest[\w.-]*"))
    is_elsewhere = (has_other_list and "dependencies" not in metadata) or (
        has_test_tools and "dev" not in project.pyproject.get("dependency-groups", {})
    )
    declared = " ".join(map(str, metadata.get("dependencies", ()))).lower().replace("_", "-")
    needs_vendor = "torch-npu" in declared or "vllm-ascend" in declared
    return {"python": "python"} if needs_vendor or is_elsewhere else {}


def _folders_named(names: Collection[str], files: Iterable[str]) -> list[str]:
    found = set()
    for folders in (file.split("/")[:-1] for file in files):
        if depths := [at for at, folder in enumerate(folders, start=1) if folder.lower() in names]:
            found.add("/".join(folders[: depths[0]]))
    return sorted(found)


def _mypy_names_files(inventory: Inventory) -> bool:
    texts = (inventory.tree.text(name) for name in ("mypy.ini", ".mypy.ini", "setup.cfg"))
    keys = {line.partition("=")[0].strip() for text in texts if "[mypy]" in text for line in text.splitlines()}
    keys.update(inventory.project.pyproject.get("tool", {}).get("mypy", ()))
    return not keys.isdisjoint(("files", "packages", "modules"))


def _packages(inventory: Inventory) -> list[str]:
    """Else the folders at the top that hold any Python."""
    folders = (file.removesuffix("/__init__.py") for file in inventory.files if file.endswith("/__init__.py"))
    packages = [it for it in folders if "/" not in it.removeprefix("src/") and it not in TEST_FOLDERS]
    tops = (file.partition("/")[0] for file in inventory.files if file.endswith(".py") and "/" in file)
    return packages or sorted({folder for folder in tops if not folder.startswith(".")})
