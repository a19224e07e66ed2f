"""Each bad example in docs/rules.md draws its rule alone, and each good one nothing."""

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
    return dict(re.findall(rf"# {kind}: (\S+)\n(.*?)```", SECTIONS[section], re.DOTALL))


@pytest.fixture(autouse=True)
def _project(repo):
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
    assert [finding.rule for finding in checked(repo).new] == ([rule] if kind == "bad" else [])


def test_the_comment_and_the_baseline_work_as_shown(repo):
    baseline = re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL)[0]
    assert len(checked(repo, example("Silencing", "good") | example("env-leak", "bad")).new) == 1
    repo.cardlane("check", "--write-baseline").expect(0)
    assert json.loads(repo.read(".cardlane-baseline.json")) == json.loads(baseline)
