"""`batch rebase`, in real repositories with the real ruff. Branch `main` has a batch, and branch `work` doesn't."""

import pytest

from support.quality import block

CONFIG = """\
[tool.ruff]
exclude = ["old", "later"]
lint.select = ["F", "I", "UP"]
"""
MODULE_PATH = "old/a b.py"
MODULE = """\
from typing import List
import os
def first(sizes:List[int]):
    import torch_npu
    return { 'a':1 }
def second():
    return [ 'b',2 ]
def third():
    return os.sep
"""


@pytest.fixture(autouse=True)
def _apply_a_batch_on_main(repo, cardlane):
    repo.commit("start", {"pyproject.toml": CONFIG, MODULE_PATH: MODULE, "later/c.py": "x=1\n"})
    repo.git("branch", "work")
    cardlane("batch", "apply", "old").expect(0)


def switch(repo, branch):
    repo.git("switch", "--quiet", branch)


def commit_edit(repo, old, new, message="edit"):
    """Replace some text in the module, on the current branch."""
    source = repo.read(MODULE_PATH)
    assert old in source
    return repo.commit(message, {MODULE_PATH: source.replace(old, new)})


def read_history(repo):
    return repo.git("log", "--format=%an %ae %ad%n%B", "main..work")


def test_commits_cross_a_batch_that_stops_git(repo, cardlane):
    commit_edit(repo, '"b", 2', '"b", 20')
    module_on_main = repo.read(MODULE_PATH)
    switch(repo, "work")
    repo.env["GIT_AUTHOR_NAME"] = "作者"
    repo.write("later/c.py", "x=2\n")
    commit_edit(repo, "'a':1", "'a':10", message="one\n\n#12 is fixed")
    repo.commit("two", {"old/new.py": "y=[ 1 ]\n", "old/broken.py": "y=(\n", "no_batch.py": "import os\n"})
    old_head = repo.commit("empty")
    del repo.env["GIT_AUTHOR_NAME"]
    old_history = read_history(repo)
    # git alone meets a conflict.
    repo.cardlane("merge-tree", "--write-tree", "main", "work", command=["git"]).expect(1)

    outcome = cardlane("batch", "rebase", "main").expect(0, "old/broken.py is merged as it is")

    assert read_history(repo) == old_history
    assert repo.read(MODULE_PATH) == module_on_main.replace('"a": 1', '"a": 10')
    assert repo.read("old/new.py") == "y = [1]\n"
    assert repo.read("later/c.py") == "x=2\n"
    assert repo.read("no_batch.py") == "import os\n"
    backup_ref = outcome.last_line.split()[-1]
    assert repo.git("rev-parse", backup_ref) == old_head
    cardlane("batch", "rebase", "main").expect(0, "nothing to do")


@pytest.mark.parametrize("renaming_branch", ["main", "work"])
def test_a_file_that_one_side_renamed(repo, cardlane, renaming_branch):
    switch(repo, "work")
    commit_edit(repo, "'a':1", "'a':10")
    switch(repo, renaming_branch)
    repo.git("mv", MODULE_PATH, "old/moved.py")
    repo.commit()
    switch(repo, "work")

    cardlane("batch", "rebase", "main").expect(0)

    assert '{"a": 10}' in repo.read("old/moved.py")


class TestARealConflict:
    @pytest.fixture
    def old_head(self, repo, cardlane):
        """Start a rebase that stops at a conflict, resolve that, and return the branch's old head."""
        conflict = block("""
            <<<<<<< HEAD
                return {"a": 2}
            =======
                return {"a": 3}
            >>>>>>>
        """)
        commit_edit(repo, '"a": 1', '"a": 2')
        switch(repo, "work")
        commit_edit(repo, "'a':1", "'a':3", message="one")
        head = commit_edit(repo, "os.sep", "os.path.join( 'c' )", message="two")

        cardlane("batch", "rebase", "main").expect(1, "conflict in old/a b.py", "git rebase --continue", "--abort")
        assert conflict.strip() in repo.read(MODULE_PATH)
        cardlane("batch", "rebase", "main").expect(2, "in progress")

        repo.git("checkout", "--theirs", MODULE_PATH)
        repo.git("add", "--all")
        return head

    def test_git_can_continue(self, repo, old_head):
        repo.git("rebase", "--continue", GIT_EDITOR="true")
        assert repo.git("branch", "--show-current") == "work"
        assert repo.git("log", "--format=%s", "main..").split() == ["two", "one"]
        assert 'os.path.join("c")' in repo.read(MODULE_PATH)

    def test_git_can_abort(self, repo, old_head):
        repo.git("rebase", "--abort")
        assert repo.git("branch", "--show-current") == "work"
        assert repo.git("rev-parse", "HEAD") == old_head


def test_a_file_that_was_formatted_and_left_excluded(repo, cardlane):
    repo.commit(files={"pyproject.toml": CONFIG})
    switch(repo, "work")
    commit_edit(repo, "'a':1", "'a':10")

    cardlane("batch", "rebase", "main").expect(0)

    assert '{"a": 10}' in repo.read(MODULE_PATH)


def test_an_import_that_one_side_dropped_and_the_other_began_to_use(repo, cardlane):
    commit_edit(repo, '{"a": 1}', "os.name")
    switch(repo, "work")
    commit_edit(repo, "os.sep", "None")
    cardlane("batch", "rebase", "main").expect(0, "Warning", "F821 Undefined name `os`")


def test_what_could_be_lost_is_refused(repo, cardlane):
    repo.git("switch", "--quiet", "--create", "side", "work")
    repo.commit(files={"side.txt": ""})
    switch(repo, "work")
    repo.git("merge", "--quiet", "--no-ff", "--no-edit", "side")
    cardlane("batch", "rebase", "main").expect(2, "contains a merge")

    repo.write("later/c.py", "mine")
    cardlane("batch", "rebase", "main").expect(2, "dirty")


def test_a_ruff_that_is_too_old_is_refused(repo, cardlane):
    repo.commit(files={"requirements.txt": "ruff==0.1.5"})
    repo.program("ruff", "#!/bin/sh\necho ruff 0.1.5\n")
    switch(repo, "work")
    head = repo.commit(files={"later/c.py": "x=2\n"})
    cardlane("batch", "rebase", "main").expect(2, "ruff is 0.1.5", "0.2.2 or later")
    assert repo.git("rev-parse", "HEAD") == head


def test_an_ignored_file_is_not_overwritten(repo, cardlane):
    repo.commit(files={"local.cfg": "theirs"})
    switch(repo, "work")
    repo.commit(files={".gitignore": "local.cfg"})
    repo.write("local.cfg", "mine")
    cardlane("batch", "rebase", "main").expect(2, "would overwrite local.cfg")
    assert repo.read("local.cfg") == "mine"


@pytest.mark.parametrize(
    ("hook", "script"),
    [("prepare-commit-msg", "exit 1"), ("reference-transaction", "! grep -q ' HEAD$'")],
    ids=["in a commit", "before there is a rebase to abort"],
)
def test_a_hook_that_stops_git_changes_nothing(repo, cardlane, hook, script):
    repo.commit(files={"added/a.txt": ""})
    switch(repo, "work")
    commit_edit(repo, "'a':1", "'a':10")
    repo.write("later/c.py", "mine")
    repo.git("update-index", "--assume-unchanged", "later/c.py")
    refs = repo.git("show-ref", "--head")
    repo.write(f".git/hooks/{hook}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    cardlane("batch", "rebase", "main").expect(3, "the branch is unchanged")

    assert repo.git("show-ref", "--head") == refs
    assert repo.git("status", "--porcelain", "--branch") == "## work"
    assert repo.read("later/c.py") == "mine"
