"""The baseline follows a file that git sees as moved."""

import json

import pytest

from cardlane.checks import check, find, write_baseline
from cardlane.config import load_project
from support.checking import WORKFLOW, checked, workflow

BASELINE = ".cardlane-baseline.json"
# Nothing runs this file, so one of its two findings quotes the name of the file.
FAULTY = """\
import pytest

@pytest.skip("until 2099-01-01")
def test_a():
    assert "some more text, so that git recognizes the file after an edit"
"""


@pytest.fixture(autouse=True)
def _accepted_findings(repo):
    repo.commit(files={WORKFLOW: workflow("true"), "tests/test_a.py": FAULTY, "tests/new/keep": ""})
    project = load_project(repo.root)
    write_baseline(project, find(project))


def count_new(repo, paths=(".",)):
    outcome = checked(repo, paths=paths)
    assert len(outcome.every) >= 2
    return len(outcome.new)


def test_each_step_of_several_moves(repo):
    repo.git("mv", "tests/test_a.py", "tests/new/test_b [1].py")
    assert count_new(repo) == 0
    # The baseline gets its first commit together with the move.
    repo.commit()
    assert count_new(repo, ["tests/new/test_b [1].py"]) == 0
    repo.git("mv", "tests/new/test_b [1].py", "tests/test_测试.py")
    repo.commit()
    repo.git("mv", "tests/test_测试.py", "tests/test_d.py")
    repo.write("tests/test_d.py", FAULTY + "# An edit that isn't staged.\n" * 50)
    assert count_new(repo, ["tests/test_d.py"]) == 0


def test_a_move_on_a_merged_branch(repo):
    repo.commit()
    repo.git("checkout", "--quiet", "-b", "side")
    repo.git("mv", "tests/test_a.py", "tests/test_b.py")
    repo.commit()
    repo.git("checkout", "--quiet", "main")
    repo.commit(files={"other": ""})
    repo.git("merge", "--quiet", "--no-edit", "side")
    assert count_new(repo) == 0


def test_a_copy_and_a_new_finding_in_a_moved_file_are_new(repo):
    repo.write("tests/test_copy.py", FAULTY)
    assert count_new(repo, ["tests/test_copy.py"]) == 2
    repo.git("mv", "tests/test_a.py", "tests/test_b.py")
    repo.write("tests/test_b.py", FAULTY + "pytest.skip('all')\n")
    assert count_new(repo, ["tests/test_b.py"]) == 1


def test_a_deleted_file_leaves_nothing_to_a_later_one(repo):
    repo.git("rm", "--quiet", "tests/test_a.py")
    repo.commit()
    repo.commit(files={"tests/new/test_a.py": FAULTY})
    assert count_new(repo) == 2


def test_a_shallow_clone_goes_by_the_name(repo, tmp_path):
    repo.git("mv", "tests/test_a.py", "tests/new")
    repo.commit()
    repo.git("clone", "--quiet", "--depth=1", repo.root.as_uri(), tmp_path / "shallow")
    outcome = check(load_project(tmp_path / "shallow"))
    assert (len(outcome.every), outcome.new) == (2, [])


def test_a_project_below_the_top_of_its_repository(repo):
    repo.commit(files={"inner/pyproject.toml": "[tool.cardlane]", "inner/tests/test_c.py": FAULTY})
    project = load_project(repo.root / "inner")
    write_baseline(project, find(project))
    repo.git("mv", "inner/tests/test_c.py", "inner/tests/test_d.py")
    repo.commit()
    repo.git("mv", "inner/tests/test_d.py", "inner/tests/test_e.py")
    outcome = check(project)
    assert (len(outcome.every), outcome.new) == (1, [])


def test_paths_that_a_person_has_spoilt(repo):
    entries = json.loads(repo.read(BASELINE))["findings"]["tests/test_a.py"]
    findings = dict.fromkeys(["../outside.py", "/etc/a.py", "", "a\nb", "a\0b", ":(glob)*"], entries)
    repo.write(BASELINE, json.dumps({"version": 1, "findings": findings}))
    assert count_new(repo) == 2
