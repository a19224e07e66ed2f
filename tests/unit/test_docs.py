"""The manual's examples work, and it names the whole public face."""

import re

import pytest

import cardlane.testing
from cardlane.backends.virtual.backend import DEFAULTS, LOOPBACK_ONLY, OFFLINE
from cardlane.cli import COMMANDS, load_command
from cardlane.config import load_project
from cardlane.config.lane_table import LANE_KEYS
from support.workspace import REPOSITORY

README = REPOSITORY / "README.md"
CHINESE_README = REPOSITORY / "README.zh.md"
PAGES = {
    page: page.read_text(encoding="utf-8") for page in (README, CHINESE_README, *sorted(REPOSITORY.glob("docs/*.md")))
}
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


def anchors(page):
    """Return the names that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(page):
    """Return the lines of the page's shell blocks, without their comments."""
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGES[page], re.DOTALL))
    return [line.partition("#")[0].strip() for line in script.splitlines()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", PAGES[page]):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            assert anchor in anchors(target)


def test_ci_runs_the_readmes_commands():
    main_job, tests = commands(README)[:2]
    assert tests in (REPOSITORY / ".ci/run").read_text().splitlines()
    assert main_job == tests.replace("-s unit", "-s e2e-2cards")


def test_the_chinese_readme_has_the_same_commands():
    assert commands(CHINESE_README) == commands(README)
