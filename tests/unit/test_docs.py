"""The manual's examples work, and it names the whole public face."""

import re

import pytest

import cardlane.testing
from cardlane.cli import COMMANDS, load_command
from cardlane.config import load_project
from cardlane.config.sections import LANE_KEYS
from cardlane.runner.backends.virtual import DEFAULTS, LOOPBACK_ONLY, OFFLINE
from support.workspace import REPOSITORY

PAGES = {page: page.read_text() for page in (REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md")))}
MANUAL = "\n".join(PAGES.values())


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


@pytest.mark.parametrize("example", blocks("toml"))
def test_config_examples_load(tmp_path, example):
    (tmp_path / "pyproject.toml").write_text(example)
    assert "cardlane" in load_project(tmp_path).pyproject["tool"]


def test_the_public_face_is_named():
    options = [name for command in COMMANDS for name in load_command(command).ARGUMENTS if name.startswith("-")]
    names = [*cardlane.testing.__all__, *options, *LANE_KEYS, *DEFAULTS, *LOOPBACK_ONLY, *OFFLINE]
    assert [name for name in names if f"`{name}" not in MANUAL] == []


def test_links_lead_somewhere():
    links = [page.parent / link for page, text in PAGES.items() for link in re.findall(r"\]\(([^):#]+)[#)]", text)]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_ci_runs_the_readmes_commands():
    set_up, main_job, tests = (line.partition("#")[0].strip() for line in blocks("sh")[1].splitlines())
    script = (REPOSITORY / ".ci/run").read_text().splitlines()
    assert {set_up, tests} <= set(script)
    assert main_job == ".venv/bin/nox -s e2e-2cards"
