import pytest

CONFIG = '[tool.ruff]\nexclude = ["old", "later"]\nlint.select = ["F", "I", "UP"]\n'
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
def _a_batch_on_main(repo):
    repo.commit("start", {"pyproject.toml": CONFIG, "old/a b.py": MODULE, "later/c.py": "x=1\n"})
    repo.git("branch", "work")
    repo.cardlane("batch", "apply", "old").expect(0)


def on_main(repo, old, new):
    repo.commit("upstream", {"old/a b.py": repo.read("old/a b.py").replace(old, new)})


def history(repo, commits):
    return repo.git("log", "--format=%an %ae %ad%n%B", commits)


def test_commits_cross_a_batch_that_stops_git(repo):
    on_main(repo, '"b", 2', '"b", 20')
    repo.git("switch", "--quiet", "work")
    repo.env["GIT_AUTHOR_NAME"] = "作者"
    repo.commit("one\n\n#12 is fixed", {"old/a b.py": MODULE.replace("'a':1", "'a':10"), "later/c.py": "x=2\n"})
    repo.commit("two", {"old/new.py": "y=[ 1 ]\n", "old/broken.py": "y=(\n", "no_batch.py": "import os\n"})
    repo.commit("empty")
    del repo.env["GIT_AUTHOR_NAME"]
    before, head = history(repo, "main..work"), repo.git("rev-parse", "HEAD")
    repo.cardlane("merge-tree", "--write-tree", "main", "work", command=["git"]).expect(1)

    way_back = (
        repo.cardlane("batch", "rebase", "main").expect(0, "old/broken.py is merged as it is").last_line.split()[-1]
    )
    assert history(repo, "main..work") == before
    assert repo.read("old/a b.py") == repo.git("show", "main:old/a b.py").replace('"a": 1', '"a": 10') + "\n"
    assert (repo.read("old/new.py"), repo.read("later/c.py")) == ("y = [1]\n", "x=2\n")
    assert repo.read("no_batch.py") == "import os\n"
    assert repo.git("rev-parse", way_back) == head
    repo.cardlane("batch", "rebase", "main").expect(0, "nothing to do")


@pytest.mark.parametrize("side", ["main", "work"])
def test_a_file_that_one_side_renamed(repo, side):
    repo.git("switch", "--quiet", "work")
    repo.commit(files={"old/a b.py": MODULE.replace("'a':1", "'a':10")})
    repo.git("switch", "--quiet", side)
    repo.git("mv", "old/a b.py", "old/moved.py")
    repo.commit()
    repo.git("switch", "--quiet", "work")
    repo.cardlane("batch", "rebase", "main").expect(0)
    assert '{"a": 10}' in repo.read("old/moved.py")


@pytest.mark.parametrize("way", ["--continue", "--abort"])
def test_a_real_conflict_is_an_ordinary_one(repo, way):
    on_main(repo, '"a": 1', '"a": 2')
    repo.git("switch", "--quiet", "work")
    repo.commit("one", {"old/a b.py": MODULE.replace("'a':1", "'a':3")})
    head = repo.commit("two", {"old/a b.py": MODULE.replace("'a':1", "'a':3").replace("os.sep", "os.path.join( 'c' )")})
    repo.cardlane("batch", "rebase", "main").expect(1, "conflict in old/a b.py", "git rebase --continue", "--abort")
    assert '<<<<<<< HEAD\n    return {"a": 2}\n=======\n    return {"a": 3}\n>>>>>>>' in repo.read("old/a b.py")
    repo.cardlane("batch", "rebase", "main").expect(2, "in progress")
    repo.git("checkout", "--theirs", "old/a b.py")
    repo.git("add", "--all")
    repo.git("rebase", way, GIT_EDITOR="true")
    assert repo.git("branch", "--show-current") == "work"
    if way == "--abort":
        assert repo.git("rev-parse", "HEAD") == head
    else:
        assert repo.git("log", "--format=%s", "main..").split() == ["two", "one"]
        assert 'os.path.join("c")' in repo.read("old/a b.py")


def test_a_file_that_was_formatted_and_left_excluded(repo):
    repo.commit(files={"pyproject.toml": CONFIG})
    repo.git("switch", "--quiet", "work")
    repo.commit(files={"old/a b.py": MODULE.replace("'a':1", "'a':10")})
    repo.cardlane("batch", "rebase", "main").expect(0)
    assert '{"a": 10}' in repo.read("old/a b.py")


def test_an_import_that_one_side_dropped_and_the_other_began_to_use(repo):
    on_main(repo, '{"a": 1}', "os.name")
    repo.git("switch", "--quiet", "work")
    repo.commit(files={"old/a b.py": MODULE.replace("os.sep", "None")})
    repo.cardlane("batch", "rebase", "main").expect(0, "Warning", "F821 Undefined name `os`")


def test_what_could_be_lost_is_refused(repo):
    repo.git("switch", "--quiet", "--create", "side", "work")
    repo.commit(files={"side.txt": ""})
    repo.git("switch", "--quiet", "work")
    repo.git("merge", "--quiet", "--no-ff", "--no-edit", "side")
    repo.cardlane("batch", "rebase", "main").expect(2, "contains a merge")
    repo.write("later/c.py", "mine")
    repo.cardlane("batch", "rebase", "main").expect(2, "dirty")
