"""The `typecheck` and `unit` tables that `init` writes for a project without calls of mypy."""

import pytest

from cardlane.adopt.init.from_ci.survey import CiSurvey
from cardlane.adopt.init.tool_tables import make_lint_table, make_typecheck_table, make_unit_table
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
    table = make_unit_table(make_inventory(tmp_path, "tests", "tests/e2e/models", "csrc/tests"), (), CiSurvey())
    assert (table["paths"], table["args"]) == (["tests"], ["--ignore=tests/e2e"])
    inventory = make_inventory(tmp_path, "tests/ut/x", files={".ci/a.yml": "env: {TORCH_DEVICE_BACKEND_AUTOLOAD: 0}"})
    assert make_unit_table(inventory, (), CiSurvey()) == {
        "paths": ["tests/ut"],
        "args": [],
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
    table = make_unit_table(
        make_inventory(tmp_path, "tests", files={"src/pkg/__init__.py": "", **files}), (), CiSurvey()
    )
    assert (table.get("python"), table["env"]) == (python, env)


@pytest.mark.parametrize(
    ("steps", "stages"),
    [
        ("- run: pre-commit run --all-files", None),
        ("# - run: pre-commit run --hook-stage manual", None),
        ("- run: |\n    pre-commit run --all-files \\\n      --hook-stage manual", ["manual"]),
        ("- uses: pre-commit/action@v3.0.1\n  with:\n    extra_args: -a --hook-stage=manual", ["manual"]),
        ("- run: uvx pre-commit run -a\n- run: pre-commit run -a --hook-stage push", ["pre-commit", "pre-push"]),
    ],
)
def test_the_stages_of_the_hooks_are_those_that_ci_runs(tmp_path, steps, stages):
    inventory = make_inventory(tmp_path, files={".github/workflows/lint.yml": steps})
    assert make_lint_table(inventory).get("hook-stages") == stages
