"""The packages that `typecheck` gives mypy if the config names no Python."""

import pytest

from cardlane.config import load_project
from cardlane.quality import tool_python, typecheck

PROJECT = """
    project.dependencies = ["attrs>=23"]
    project.optional-dependencies.models = ["pydantic>=2", "msgspec"]
    dependency-groups.typing = ["mypy==1.17.0", "types-requests"]
"""
HOOKS = """
    repos:
    - repo: https://example.invalid/mirrors-mypy
      hooks: [{id: mypy, additional_dependencies: [attrs==22.1.0, numpy, --pre]}]
"""


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("pyproject.toml", PROJECT + '    tool.mypy = {files = ["."], plugins = ["pydantic.mypy"]}'),
        ("mypy.ini", "[mypy]\nfiles = .\nplugins =\n  own.py,\n  pydantic.mypy"),
    ],
)
def test_it_gets_the_stubs_the_plugins_and_the_hooks_other_packages(space, monkeypatch, name, settings):
    installed = []
    monkeypatch.setattr(tool_python, "ensure_python", lambda name, requirements: installed.extend(requirements))
    monkeypatch.setattr(typecheck, "run_tool", lambda *_: 0)
    space.write("pyproject.toml", PROJECT)
    space.write(".pre-commit-config.yaml", HOOKS)
    space.write(name, settings)

    typecheck.typecheck(load_project(space.root), [], [])

    assert installed == ["attrs>=23", "mypy==1.17.0", "types-requests", "pydantic>=2", "numpy"]
