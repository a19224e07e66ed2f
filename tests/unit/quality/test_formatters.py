"""How cardlane finds a project's formatter, and the setting that `init` chooses from it."""

import codecs
import json

import pytest

from cardlane.adopt.init.formatter import make_formatter_setting
from cardlane.config import load_project
from cardlane.quality.formatters import find_other_formatter, has_ruff_settings
from support.adopting import write

HOOKS = ".pre-commit-config.yaml"
WORKFLOW = ".github/workflows/lint.yml"


def hooks(*entries):
    return json.dumps({"repos": [{"repo": "local", "hooks": entries}]})


@pytest.fixture
def project_with(tmp_path):
    def make(files):
        (tmp_path / ".git").mkdir(exist_ok=True)
        for name, text in files.items():
            write(tmp_path / name, text)
        return load_project(tmp_path)

    return make


@pytest.mark.parametrize(
    ("name", "text", "tool"),
    [
        (HOOKS, hooks({"id": "black-jupyter"}), "black"),
        (HOOKS, hooks({"id": "style", "entry": "uv run --frozen yapf"}), "yapf"),
        (HOOKS, hooks({"id": "darker"}, {"id": "ruff-format"}), "darker"),
        (HOOKS, hooks({"id": "blacken-docs"}), None),
        ("pyproject.toml", "[tool.pyink]", "pyink"),
        ("pyproject.toml", "tool.isort.profile = 'black'", None),
        (".style.yapf", "[style]\nbased_on_style = pep8", "yapf"),
        ("setup.cfg", "[yapf]\nCOLUMN_LIMIT = 120", "yapf"),
        ("setup.cfg", "no section", None),
        ("Makefile", "style:\n\t@$(PYTHON) -m black \\\n\t\t$(dirs)", "black"),
        ("Makefile", "style:\n\tisort . && $(AUTOPEP8) -ir src", "autopep8"),
        ("Makefile", "BLACK := black\nblack: deps\n\techo black is gone # black .", None),
        ("scripts/format.sh", "git ls-files '*.py' | xargs -P 5 yapf", "yapf"),
        ("noxfile.py", "    session.run('black', '.')", "black"),
        ("tox.ini", "deps =\n  black\n  yapf >= 0.4\ncommands = flake8 src", None),
        ("tox.ini", "commands = black --check .", "black"),
        (WORKFLOW, "- uses: psf/black@stable", "black"),
        (WORKFLOW, "- run: uvx black@24.1.0 --check .", "black"),
        (WORKFLOW, "- name: black and yapf\n  run: pip install \\\n    black yapf", None),
    ],
)
def test_a_formatter_is_found_however_the_file_was_saved(project_with, name, text, tool):
    project = project_with({name: text})
    expected = tool and (tool, name)
    assert find_other_formatter(project) == expected

    (project.root / name).write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    assert find_other_formatter(load_project(project.root)) == expected


@pytest.mark.parametrize(
    ("files", "setting"),
    [
        ({}, None),
        ({"pyproject.toml": "[tool.black]"}, "black"),
        ({"pyproject.toml": "[tool.black]", "Makefile": "\t$(RUFF) format src"}, None),
        ({"pyproject.toml": "[tool.black]\n[tool.cardlane.lint]\nformatter = 'ruff'"}, None),
        ({"Makefile": "\truff format examples\n\tufmt format src"}, "other"),
        ({HOOKS: hooks({"id": "flake8"})}, "other"),
        ({HOOKS: hooks({"id": "ruff"})}, "other"),
        ({HOOKS: hooks({"id": "ruff"}), "ruff.toml": "[format]"}, None),
        ({HOOKS: hooks({"id": "isort"}, {"id": "ruff-format"})}, None),
        ({HOOKS: hooks({"id": "isort"}, {"id": "cardlane-format"})}, None),
    ],
)
def test_init_names_the_formatter_unless_it_is_ruff(project_with, capsys, files, setting):
    assert make_formatter_setting(project_with(files)).get("formatter") == setting
    assert ("cardlane batch plan" in capsys.readouterr().err) is (setting is not None)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, False),
        ({"pyproject.toml": "tool.ruff.lint.pyflakes.allowed-unused-imports = ['torch_npu']"}, False),
        ({"pyproject.toml": "tool.ruff.lint.select = ['F']"}, True),
        ({"ruff.toml": ""}, True),
    ],
)
def test_only_the_projects_own_settings_show_that_it_has_ruff(project_with, files, expected):
    assert has_ruff_settings(project_with(files)) is expected
