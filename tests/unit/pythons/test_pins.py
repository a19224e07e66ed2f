import pytest

from cardlane.config import load_project
from cardlane.errors import UsageError
from cardlane.pythons.pins import OUR_VERSIONS, wanted_requirement

HOOKS = """
    repos:
    - repo: https://github.com/astral-sh/ruff-pre-commit
      rev: {}
      hooks:
      - id: ruff-format
"""
OURS = f"ruff=={OUR_VERSIONS['ruff']}"


@pytest.fixture
def wanted(space):
    def choose(files, tool="ruff"):
        for name, text in files.items():
            space.write(name, text)
        return wanted_requirement(load_project(space.root), tool)

    return choose


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": '[tool.ruff]\nrequired-version = "0.14.0"'},
        {"ruff.toml": 'required-version = "==0.14.0"'},
        {"pyproject.toml": '[dependency-groups]\nlint = ["Ruff == 0.14.0", {include-group = "x"}]'},
        {"pyproject.toml": '[project.optional-dependencies]\ndev = ["ruff>=0.1", "ruff==0.14.0"]'},
        {"requirements-lint.txt": "\ufeff# 格式\r\nruff-lsp==1\r\nruff==0.14.0  # pinned\r\n"},
        {"requirements/dev.txt": "ruff==0.14.0 \\\n  --hash=sha256:0\n-r other.txt"},
        {"dev-requirements.txt": "ruff==0.1.0; python_version < '3'\nruff==0.14.0; python_version > '3'"},
        {".pre-commit-config.yaml": HOOKS.format("v0.14.0")},
        {".pre-commit-config.yaml": HOOKS.format("0123abcd  # frozen: v0.14.0")},
        {".pre-commit-config.yaml": "repos: [{repo: local, hooks: [{additional_dependencies: [ruff==0.14.0]}]}]"},
    ],
)
def test_each_place_for_a_pin(wanted, files, capsys):
    assert wanted(files) == "ruff==0.14.0"
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("line", "chosen"), [("", OURS), ("ruff", OURS), ("ruff>=0.5", OURS), ("ruff<0.15", "ruff<0.15")]
)
def test_ours_is_used_only_where_the_project_allows_it(wanted, line, chosen):
    assert wanted({"requirements.txt": line}) == chosen


def test_mypys_hook(wanted):
    hooks = """
        repos:
        - repo: https://github.com/pre-commit/mirrors-mypy.git
          rev: 1.10
    """
    assert wanted({".pre-commit-config.yaml": hooks}, "mypy") == "mypy==1.10"


def test_pins_that_disagree_are_both_named(wanted, capsys):
    files = {"requirements.txt": "ruff==0.15.0", ".pre-commit-config.yaml": HOOKS.format("v0.14.0")}
    assert wanted(files) == "ruff==0.15.0"
    warning = capsys.readouterr().err
    assert "ruff==0.15.0 from requirements.txt, not ruff==0.14.0 from .pre-commit-config.yaml" in warning


@pytest.mark.parametrize("text", ["repos: [", "- a list", "repos: [1]"])
def test_a_broken_hook_config_is_named(wanted, text):
    with pytest.raises(UsageError, match="is not a pre-commit config"):
        wanted({".pre-commit-config.yaml": text})
