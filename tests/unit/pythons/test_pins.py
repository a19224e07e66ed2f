import pytest
from packaging.requirements import Requirement

from cardlane.config import load_project
from cardlane.errors import UsageError
from cardlane.pythons.pins import OUR_VERSIONS, wanted_requirement
from cardlane.quality import tool_python

HOOKS = """
    repos:
    - repo: https://github.com/astral-sh/ruff-pre-commit
      rev: {}
      hooks:
      - id: ruff-format
"""
RANGE = '[dependency-groups]\ndev = ["ruff>=0.5"]'
LOCK = """
    version = 1

    [[package]]
    name = "demo"
    version = "1"
    dependencies = [{{ name = "ruff" }}]

    [[package]]
    name = "ruff"
    version = "{}"
    source = {{ registry = "https://index.invalid/simple" }}
"""
FORKED_LOCK = """
    [[package]]
    name = "ruff"
    version = "0.9.0"
    {key} = {old}

    [[package]]
    name = "ruff"
    version = "0.14.0"
    {key} = {new}
"""
OLD_PYTHON = "\"python_full_version < '3.9'\""
NEW_PYTHON = "\"python_full_version >= '3.9'\""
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
        {"requirements/dev.txt": "ruff==0.14.0 \\\n  --hash=sha256:0\n-e ."},
        {"dev-requirements.txt": "ruff==0.1.0; python_version < '3'\nruff==0.14.0; python_version > '3'"},
        {".pre-commit-config.yaml": HOOKS.format("v0.14.0")},
        {".pre-commit-config.yaml": HOOKS.format("0123abcd  # frozen: v0.14.0")},
        {".pre-commit-config.yaml": "repos: [{repo: local, hooks: [{additional_dependencies: [ruff==0.14.0]}]}]"},
        {".pre-commit-config.yaml": HOOKS.format("a1" * 20 + " # v0.14.0")},
        {".pre-commit-config.yaml": "repos: [{repo: local, hooks: [{entry: uvx ruff@0.14.0 check}]}]"},
        {
            "pyproject.toml": 'tool.ruff.extend = "config/ruff.toml"',
            "config/ruff.toml": 'extend = "base/pyproject.toml"',
            "config/base/pyproject.toml": 'tool.ruff.required-version = "0.14.0"',
        },
        {
            ".pre-commit-config.yaml": HOOKS.format("main") + "        args: [--config, ci/ruff.toml]",
            "ci/ruff.toml": 'required-version = "0.14.0"',
        },
        {"ruff.toml": 'extend = "ruff.toml"', "requirements.txt": "ruff==0.14.0"},
        {"pyproject.toml": RANGE, "uv.lock": LOCK.format("0.14.0")},
        {"pyproject.toml": RANGE, "uv.lock": "\ufeff" + LOCK.format("0.14.0").replace("\n    ", "\r\n") + "#" * 2**21},
        {"uv.lock": FORKED_LOCK.format(key="resolution-markers", old=f"[{OLD_PYTHON}]", new=f"[{NEW_PYTHON}]")},
        {"poetry.lock": FORKED_LOCK.format(key="markers", old=OLD_PYTHON, new=NEW_PYTHON)},
        {"pyproject.toml": 'tool.poetry.group.lint.dependencies.ruff = "^0.14"', "poetry.lock": LOCK.format("0.14.0")},
        {"pyproject.toml": 'tool.pdm.dev-dependencies.lint = ["ruff"]', "pdm.lock": LOCK.format("0.14.0")},
        {"pylock.toml": LOCK.format("0.14.0").replace("[[package]]", "[[packages]]")},
        {"pylock.dev.toml": 'packages = [{name = "ruff", version = "0.14.0"}]'},
        {"Pipfile.lock": '{"_meta": {"hash": {}}, "default": {}, "develop": {"ruff": {"version": "==0.14.0"}}}'},
        {"requirements-dev.lock": "-e file:.\nruff==0.14.0\n"},
        {
            "pixi.lock": "- conda: https://x.invalid/ruff-lsp-1-a_0.conda\n- conda: https://x.invalid/ruff-0.14.0-h_0.conda"
        },
        {"conda-lock.yml": "package:\n- url: https://x.invalid/ruff-0.14.0-py3-none-any.whl"},
        {"pyproject.toml": 'tool.poetry.dev-dependencies.ruff = {version = "0.14.0"}'},
        {"pyproject.toml": 'tool.uv.constraint-dependencies = ["ruff==0.14.0"]'},
        {"pyproject.toml": 'tool.hatch.envs.lint.dependencies = ["ruff==0.14.0"]'},
        {"Pipfile": 'dev-packages.ruff = "==0.14.0"'},
        {"pixi.toml": 'feature.lint.dependencies.ruff = "0.14.0"'},
        {"environment.yml": "dependencies: [python=3.11, conda-forge::ruff=0.14.0=py311_0]"},
        {"environment-dev.yaml": "dependencies: [pip, {pip: [ruff==0.14.0]}]"},
        {"requirements.txt": "ruff\n-c ci/pins.txt", "ci/pins.txt": "ruff==0.14.0"},
        {"constraints.txt": "ruff==0.14.0"},
        {"tox.ini": "[testenv]\ndeps =\n  pytest\n  lint: ruff==0.14.0  # pinned"},
        {"setup.cfg": "[options.extras_require]\nlint = ruff==0.14.0"},
        {"setup.py": '# "ruff==0.1.0"\nextras = ["ruff==0.14.0"]'},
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


@pytest.mark.parametrize(
    ("pyproject", "version"),
    [
        pytest.param(RANGE, "0.15.0", id="the lock comes before the hook"),
        pytest.param("", "0.14.0", id="but not if only another package needs ruff"),
        pytest.param(RANGE.replace(">=0.5", "<0.15"), "0.14.0", id="nor if it is out of date"),
        pytest.param(RANGE + '\n[tool.ruff]\nrequired-version = "<0.15"', "0.14.0", id="nor if ruff would refuse"),
        pytest.param(RANGE.replace(">=0.5", "==0.13.0"), "0.13.0", id="an exact requirement comes first"),
    ],
)
def test_the_order_of_precedence(wanted, pyproject, version):
    hooks = HOOKS.format("v0.14.0")
    files = {"pyproject.toml": pyproject, "uv.lock": LOCK.format("0.15.0"), ".pre-commit-config.yaml": hooks}
    assert wanted(files) == f"ruff=={version}"


def test_a_member_of_a_workspace_has_the_lock_file_of_the_workspace(space):
    space.write("uv.lock", LOCK.format("0.14.0"))
    space.write("member/pyproject.toml", RANGE)
    assert wanted_requirement(load_project(space.root / "member"), "ruff") == "ruff==0.14.0"


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        ({"pyproject.toml": 'tool.poetry.dependencies.ruff = "^0.14.2"'}, "ruff<0.15,>=0.14.2"),
        ({"pyproject.toml": 'tool.poetry.dependencies.ruff = "~0.14"'}, "ruff<0.15,>=0.14"),
        ({"pyproject.toml": 'tool.poetry.dependencies.ruff = "*"'}, OURS),
        ({"environment.yml": "dependencies: [ruff=0.14]"}, "ruff==0.14.*"),
        ({"environment.yml": "dependencies:\n- ruff >=0.12,<0.13"}, "ruff<0.13,>=0.12"),
    ],
)
def test_the_ranges_of_other_managers(wanted, files, chosen):
    assert Requirement(wanted(files)) == Requirement(chosen)


def test_a_lock_file_with_a_conflict_is_named(wanted):
    with pytest.raises(UsageError, match=r"uv\.lock is not a valid lock file"):
        wanted({"uv.lock": LOCK.format("0.14.0") + "    =======\n"})


def test_pytest_and_the_dependencies_are_installed_in_their_locked_versions(space, monkeypatch):
    versions = {"pytest": "8.3.0", "pytest-cov": "6.0.0", "coverage": "7.6.0", "torch": "2.10.0+cpu", "a-b": "1.0"}
    space.write("uv.lock", "".join(f'[[package]]\nname = "{n}"\nversion = "{v}"\n' for n, v in versions.items()))
    space.write("pyproject.toml", 'project.dependencies = ["A_b[x]", "torch"]\ndependency-groups.dev = ["pytest-cov"]')
    monkeypatch.setattr(tool_python, "ensure_python", lambda name, requirements: requirements)
    requirements = tool_python.python_with_dependencies(load_project(space.root), "unit", ["pytest", "coverage>=7.13"])
    assert requirements == ["A_b[x]==1.0", "torch", "pytest-cov==6.0.0", "pytest==8.3.0", "coverage>=7.13"]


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
