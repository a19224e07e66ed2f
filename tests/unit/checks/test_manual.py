"""Each bad example in docs/rules.md gets a finding of its own rule only, and each good example gets none."""

import json
import re

import pytest

from cardlane.config.model import CHECK_RULES
from support.checking import checked
from support.workspace import REPOSITORY

PAGE = (REPOSITORY / "docs/rules.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^##+ `?(.*?)`?\n(.*?)(?=^##|\Z)", PAGE, re.MULTILINE | re.DOTALL))
PROJECT = {"tests/test_basic.py": "def test_basic(): ...", "tests/prompt.txt": "Hi", "requirements.txt": "vllm==0.16.0"}


def example(section, kind):
    """Return the files of the `bad` or the `good` example in a section, by path."""
    return dict(re.findall(rf"# {kind}: (\S+)\n(.*?)```", SECTIONS[section], re.DOTALL))


@pytest.fixture(autouse=True)
def _old_project(repo):
    """A project whose commits are old, so that `stale-skip` can find a skip in them."""
    repo.lane("2cards")
    repo.env["GIT_COMMITTER_DATE"] = "2020-01-01T00:00:00Z"
    repo.commit(files=PROJECT)


@pytest.mark.parametrize("rule", CHECK_RULES)
@pytest.mark.parametrize("kind", ["bad", "good"])
def test_examples(repo, rule, kind):
    files = example(rule, kind)
    assert files
    if rule == "unusable-file":
        files[".github/workflows/ci.yml"] = example("never-run", "good")[".github/workflows/ci.yml"]
    repo.commit(files=files)
    del repo.env["GIT_COMMITTER_DATE"]
    repo.commit()
    expected = {"bad": [rule], "good": []}
    assert [finding.rule for finding in checked(repo).new] == expected[kind]


def test_the_comment_and_the_baseline_work_as_shown(repo, cardlane):
    baseline = re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL)[0]
    assert len(checked(repo, example("Silencing", "good") | example("env-leak", "bad")).new) == 1
    cardlane("check", "--write-baseline").expect(0)
    assert json.loads(repo.read(".cardlane-baseline.json")) == json.loads(baseline)
