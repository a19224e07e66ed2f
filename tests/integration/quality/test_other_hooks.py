"""The project's other hooks under `lint`, with the real pre-commit and git."""

import json
import shlex
import sys

import pytest

from cardlane.config import load_project
from cardlane.paths import module_command
from cardlane.quality.checkout_copy import copy_checkout
from cardlane.quality.other_hooks import list_other_hooks
from support.in_process import without_coverage

STAMP = {"id": "stamp", "entry": """sh -c 'for file; do printf stamped >> "$file"; done' --""", "files": "txt$"}


@pytest.fixture(autouse=True)
def _keep_pre_commits_files_apart(repo):
    repo.env["PRE_COMMIT_HOME"] = str(repo.bin / "pre-commit")


def write_hooks(repo, *hooks):
    complete_hooks = [{"name": hook["id"], "language": "system", **hook} for hook in hooks]
    repo.write(".pre-commit-config.yaml", json.dumps({"repos": [{"repo": "local", "hooks": complete_hooks}]}))


def test_they_are_named_or_run_without_changing_a_file(repo, cardlane):
    write_hooks(repo, {"id": "ruff-format", "entry": "false"}, STAMP)
    repo.commit(files={"a.py": "", "a.txt": "text"})
    cardlane("lint").expect(0, "did not run 1 other pre-commit hooks")

    repo.configure("lint", pre_commit=True)
    cardlane("lint").expect(1, "+textstamped", "cardlane check passed; pre-commit failed")
    assert repo.read("a.txt") == "text"
    cardlane("lint", "a.py").expect(0, "pre-commit passed")


def test_an_untracked_file_is_checked_if_it_is_selected_and_else_counted(repo, cardlane):
    write_hooks(repo, STAMP)
    repo.configure("lint", pre_commit=True)
    repo.commit()
    repo.write("new [1].txt", "text")
    cardlane("lint").expect(0, "pre-commit passed; pre-commit doesn't check 1 untracked file")
    cardlane("lint", "--since", "HEAD").expect(1, "+textstamped")


def test_under_pre_commit_lint_leaves_them_to_it(repo, cardlane):
    write_hooks(repo, {"id": "cardlane-check"}, {"id": "other"})
    outcome = cardlane("lint", PRE_COMMIT="1").expect(0)
    assert outcome.last_line == "lint: ruff check passed; ruff format passed"


def test_hooks_that_did_not_run_are_named_and_a_setting_runs_their_stage(repo, cardlane):
    write_hooks(repo, {"id": "slow", "entry": "false", "stages": ["manual"]}, {"id": "broken", "entry": "false"})
    repo.configure("lint", pre_commit=True)
    repo.commit()
    cardlane("lint", SKIP="broken").expect(0, "other stages: slow [manual]", "SKIP names: broken")

    repo.write("pyproject.toml", repo.read("pyproject.toml") + 'hook-stages = ["manual"]')
    cardlane("lint", SKIP="broken").expect(1, "- hook id: slow", "pre-commit failed")


def test_in_a_git_hook_of_a_linked_worktree_only_what_was_staged_is_committed(repo, tmp_path):
    on_its_branch = {"id": "branch", "entry": """sh -c 'test "$(git branch --show-current)" = work'"""}
    meddles = {"id": "meddles", "entry": "sh -c 'git add --all; git tag -f stray; git config stray.key 1'"}
    starts_ignored = {"id": "ignored", "entry": "sh -c '.venv/bin/tool --strict'"}
    write_hooks(repo, on_its_branch, starts_ignored, {**meddles, "stages": ["manual"]})
    repo.configure("lint", pre_commit=True, hook_stages=["pre-commit", "manual"])
    repo.commit(files={"staged.txt": "", "unstaged.txt": "", ".gitignore": ".venv"})
    linked = tmp_path / "linked"
    repo.git("worktree", "add", "--quiet", "-b", "work", linked)
    lint = shlex.join([*module_command(sys.executable, "cardlane"), "lint"])
    repo.program(repo.root / ".git/hooks/pre-commit", f"#!/bin/sh\n{lint} > ../lint.log\nexit 0")
    repo.program(linked / ".venv/bin/tool", "#!/bin/sh\n")
    for name in ("staged.txt", "unstaged.txt", "untracked.txt"):
        repo.write(linked / name, "new")
    repo.git("add", "staged.txt", cwd=linked)
    config_before = repo.read(".git/config")
    repo.env = without_coverage(repo.env)

    repo.git("commit", "--quiet", "--message=work", cwd=linked)

    assert repo.git("show", "--name-only", "--format=", "work") == "staged.txt"
    assert repo.git("status", "--porcelain", cwd=linked) == "M unstaged.txt\n?? untracked.txt"
    assert repo.read(".git/config") == config_before
    assert repo.git("tag") == ""
    # The last hook changed the copy's index, and pre-commit counts that as a failure.
    assert [line[-6:] for line in repo.read("../lint.log").splitlines() if "...." in line] == ["Passed"] * 4 + [
        "Failed"
    ]


QUESTIONS = [
    ["status", "--porcelain=v2", "--branch"],
    ["log", "--all", "--format=%H %D"],
    ["describe", "--tags", "--always"],
    ["diff", "--staged"],
    ["diff"],
    ["config", "user.name"],
    ["submodule", "status"],
]


@pytest.mark.parametrize("state", ["branch", "detached", "shallow", "split index", "conflict", "submodule"])
def test_git_gives_the_same_answers_in_the_copy(repo, tmp_path, state):
    repo.commit(files={"a": "1", "gone": "1", ".gitignore": "_version.py"})
    repo.git("tag", "--annotate", "--message=first", "v1")
    repo.commit(files={"a": "2"})
    if state == "detached":
        repo.git("switch", "--quiet", "--detach", "v1")
    elif state == "shallow":
        repo.git("clone", "--quiet", "--depth=1", "--config=user.name=Other", repo.root.as_uri(), tmp_path / "shallow")
        repo.root = tmp_path / "shallow"
    elif state == "split index":
        repo.git("update-index", "--split-index")
    elif state == "conflict":
        repo.git("switch", "--quiet", "--create", "work", "v1")
        repo.commit(files={"a": "3"})
        repo.cardlane("merge", "main", command=["git"]).expect(1)
    elif state == "submodule":
        repo.git("-c", "protocol.file.allow=always", "submodule", "add", "--quiet", repo.root, "inner")
    repo.write("staged", "1")
    repo.git("add", "staged")
    for name in ("staged", "untracked", "_version.py"):
        repo.write(name, "2")
    (repo.root / "gone").unlink()

    copy_checkout(repo.root, tmp_path / "copy")

    for question in QUESTIONS:
        assert repo.git(*question, cwd=tmp_path / "copy") == repo.git(*question), question
    assert repo.git("rev-parse", "--show-toplevel", cwd=tmp_path / "copy") == str(tmp_path / "copy")
    assert (tmp_path / "copy/_version.py").exists()
    assert (tmp_path / "copy/.git/MERGE_HEAD").exists() == (state == "conflict")


def test_a_hook_that_only_starts_ruff_is_not_another_hook(repo, monkeypatch):
    monkeypatch.delenv("PRE_COMMIT", raising=False)
    repo.write("pyproject.toml", "[tool.cardlane]")
    write_hooks(repo, {"id": "fmt", "entry": "ruff format"}, {"id": "both", "entry": "sh -c 'ruff check; mypy'"})
    assert list_other_hooks(load_project(repo.root)) == ["both"]
