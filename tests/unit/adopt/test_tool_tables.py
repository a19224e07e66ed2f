"""The `typecheck` and `unit` tables that `init` writes for a project without calls of mypy."""

import pytest

from cardlane.adopt.init.tool_tables import make_typecheck_table, make_unit_table
from support.adopting import make_inventory

WITH_DEV_GROUP = """
    project.dependencies = []
    dependency-groups.dev = ["pytest"]
"""


def test_without_a_call_mypy_gets_the_packages_or_its_own_files(tmp_path):
    inventory = make_inventory(
        tmp_path, "tests", files={"src/pkg/__init__.py": "", "src/pkg/sub/__init__.py": "", "tests/__init__.py": ""}
    )
    assert make_typecheck_table(inventory) == {"targets": ["src/pkg"]}
    inventory = make_inventory(tmp_path, files={"mypy.ini": "[mypy]\nfiles = src", "setup.py": ""})
    assert make_typecheck_table(inventory) == {"targets": [], "python": "python"}


def test_unit_tests_leave_out_end_to_end_ones(tmp_path):
    table = make_unit_table(make_inventory(tmp_path, "tests", "tests/e2e/models", "csrc/tests"), lane_files=())
    assert (table["paths"], table["args"]) == (["tests"], ["--ignore=tests/e2e"])
    inventory = make_inventory(tmp_path, "tests/ut/x", files={".ci/a.yml": "env: {TORCH_DEVICE_BACKEND_AUTOLOAD: 0}"})
    assert make_unit_table(inventory, ()) == {
        "paths": ["tests/ut"],
        "env": {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"},
    }


@pytest.mark.parametrize(
    ("files", "python", "env"),
    [
        (
            {"pyproject.toml": WITH_DEV_GROUP},
            None,
            {"PYTHONPATH": "src"},
        ),
        ({"pyproject.toml": "project.dependencies = []", "requirements-dev.txt": "pytest-mock"}, "python", {}),
        ({"pyproject.toml": "project.optional-dependencies.test = ['pytest>=8']"}, "python", {}),
        ({"pyproject.toml": "project.dependencies = ['torch_npu']"}, "python", {}),
        ({"pyproject.toml": "[tool.poetry]"}, "python", {}),
    ],
)
def test_unit_tests_get_a_python_that_can_import_the_project(tmp_path, files, python, env):
    table = make_unit_table(make_inventory(tmp_path, "tests", files={"src/pkg/__init__.py": "", **files}), ())
    assert (table.get("python"), table["env"]) == (python, env)
