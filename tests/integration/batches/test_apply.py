"""`batch plan`, `apply` and `verify`, in real repositories with the real ruff."""

import json
import os
import signal

import pytest

from cardlane.config import load_project
from cardlane.quality.ruff.client import find_ruff
from support.workspace import eventually, finish

CONFIG = """\
[tool.ruff]
exclude = [
    # To do
    "old/**",  # all of it
    "vendor",
]
lint.select = ["E", "F", "I", "UP"]
"""
WORKER = """\
import zlib
import vllm_ascend.patch.worker
import abc, os
from typing import List
def worker(sizes:List[int]):
    import torch_npu
    with abc.lock:
        zlib.step( sizes, 1 )
        zlib.finish()
"""
FILES = {
    "pyproject.toml": CONFIG,
    "old/a/worker.py": WORKER,
    "old/a/空 格.py": "\ufeffx='中文'\r\ny=undefined\r\n",
    "old/b/deep/one.py": "x=1\n",
    "old/b/two.py": "x=2\n",
    "old/top.py": "x = 3\n",
    "vendor/lib.py": "x=4\n",
    "run.sh": "true\n",
}


@pytest.fixture(autouse=True)
def start(repo):
    return repo.commit("start", FILES)


def findings(repo, revision, status):
    return json.loads(repo.cardlane("batch", "verify", revision, "--format", "json").expect(status).stdout)


def test_apply_commits_formatting_apart_from_fixes_and_both_verify(repo, start):
    repo.cardlane("batch", "apply", "a", "--signoff", cwd=repo.root / "old").expect(0, "old/a/空 格.py:2: F821")
    assert repo.read("pyproject.toml") == CONFIG.replace('"old/**"', '"old/b/**",\n    "old/top.py"')
    subjects = repo.git("log", "--format=%s%n%(trailers)", f"{start}..").replace("\n\n", "\n").splitlines()
    signed = "Signed-off-by: Tester <tester@localhost>"
    assert subjects == ["Apply ruff's fixes to old/a", signed, "Format old/a with ruff", signed]
    assert "sizes: List[int]" in repo.git("show", "HEAD^:old/a/worker.py")
    assert "sizes: list[int]" in repo.read("old/a/worker.py")
    assert repo.read("old/a/空 格.py") == 'x = "中文"\r\ny = undefined\r\n'
    assert repo.git("status", "--porcelain") == ""
    assert [findings(repo, revision, 0) for revision in ("HEAD", "HEAD^", f"{start}..HEAD")] == [[], [], []]


def test_a_plain_ruff_keeps_the_protected_imports_afterwards(repo):
    repo.cardlane("format", "--batch", "old/a/worker.py").expect(0)
    repo.cardlane("check", "--no-cache", "--fix", command=[find_ruff(load_project(repo.root))]).expect(0)
    assert repo.git("status", "--porcelain") == ""
    imports = [line.partition("#")[0].strip() for line in repo.read("old/a/worker.py").splitlines() if "import" in line]
    assert imports == ["import zlib", "import vllm_ascend.patch.worker", "import abc", "import torch_npu"]


def test_a_plan_and_a_loop_of_apply_convert_everything_that_can_be(repo):
    repo.commit(files={"old/broken.py": "x = (\n", "old/gbk.py": "# coding: gbk\nx='中'\n".encode("gbk")})
    repo.cardlane("batch", "plan").expect(0, "1 findings would remain (1 F821)", "apply old vendor", "old/gbk.py:1")
    plan = json.loads(repo.cardlane("batch", "plan", "--size", 5, "--json").expect(0).stdout)
    paths = [batch["paths"] for batch in plan["batches"]]
    assert paths == [["old/a/worker.py"], ["old/a/空 格.py"], ["old/b", "old/top.py"], ["vendor"]]
    assert [batch["lines"] for batch in plan["batches"][1:]] == [4, 4, 2]
    for batch in paths:
        repo.cardlane("batch", "apply", *batch).expect(0)
    assert load_project(repo.root).pyproject["tool"]["ruff"]["exclude"] == ["old/broken.py", "old/gbk.py"]
    repo.cardlane("batch", "apply", "old").expect(1, "old/broken.py:2: unusable-file", "UTF-8")
    repo.cardlane("batch", "plan").expect(0, "Nothing is left")


def test_what_cannot_be_protected_or_is_not_ruffs_business_stays(repo):
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None, "source": ["import torch_npu"]}
    notebook = json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4})
    repo.commit(
        files={"ruff.toml": 'extend-exclude = ["vendor"]', "vendor/dist/x.py": "x=1", "vendor/a.ipynb": notebook}
    )
    repo.cardlane("batch", "apply", "vendor").expect(0, "vendor/a.ipynb:1: unusable-file may have protected imports")
    assert (repo.read("ruff.toml"), repo.read("vendor/dist/x.py")) == ('extend-exclude = ["vendor/a.ipynb"]', "x=1")


def test_ruff_toml_and_its_other_lists(repo):
    config = 'extend-exclude = ["vendor"]\n\n[format]\nexclude = ["old/b/**", "vendor/**"]\n'
    repo.commit(files={"ruff.toml": config})
    repo.cardlane("batch", "apply", "vendor", "old/b/two.py").expect(0)
    assert repo.read("ruff.toml") == 'extend-exclude = []\n\n[format]\nexclude = ["old/b/deep/**", ]\n'
    repo.cardlane("batch", "verify", "HEAD").expect(0, "all 3 changed files have only ruff")


class TestNothingChanges:
    @pytest.fixture(autouse=True)
    def _as_it_was(self, repo, start):
        yield
        assert repo.git("rev-parse", "HEAD") == start
        assert (repo.read("pyproject.toml"), repo.read("old/a/worker.py")) == (CONFIG, WORKER)

    def test_on_a_dry_run(self, repo):
        repo.cardlane("batch", "apply", "old/a", "--dry-run").expect(
            0, "old/** becomes old/b/**", "would convert 2 files"
        )

    @pytest.mark.parametrize("name", ["run.sh", "old/a/new.py"])
    def test_in_a_dirty_tree(self, repo, name):
        repo.write(name, "mine")
        repo.cardlane("batch", "apply", "old/a").expect(2, "dirty", name)
        assert repo.read(name) == "mine"

    def test_where_git_overlooks_an_edit(self, repo):
        repo.write("old/b/two.py", "mine")
        repo.git("update-index", "--assume-unchanged", "old/b/two.py")
        repo.cardlane("batch", "apply", "old/b").expect(2, "ignore changes to old/b/two.py")
        assert repo.read("old/b/two.py") == "mine"

    @pytest.mark.parametrize(
        ("words", "fragment"),
        [
            (["batch", "apply", "old/a", "gone"], "gone is not in git"),
            (["batch", "apply", "run.sh"], "has no file that pyproject.toml excludes"),
            (["batch", "aply"], "Did you mean 'batch apply'?"),
            (["batch", "plan", "--size=0"], "1 or more"),
            (["batch", "verify", "HEAD..HEAD"], "changes no file"),
            (["format", "--batch"], "--batch takes"),
            (["format", "--dry-run"], "work only with --batch"),
        ],
    )
    def test_after_a_mistake(self, repo, words, fragment):
        repo.cardlane(*words).expect(2, fragment)

    def test_when_the_branch_cannot_move(self, repo):
        hook = "#!/bin/sh\n[ -f .git/refused ] || ! grep -q refs/heads/main || { touch .git/refused; exit 1; }"
        repo.write(".git/hooks/reference-transaction", hook).chmod(0o755)
        repo.cardlane("batch", "apply", "old/a").expect(3, "nothing was changed")
        assert repo.git("status", "--porcelain") == ""

    def test_after_an_interrupt(self, repo):
        slow = '#!/bin/sh\n[ "$1" = commit-tree ] && touch .git/reached && sleep 60\nPATH=${PATH#*:} exec git "$@"'
        repo.program("git", slow)
        process = repo.start("batch", "apply", "old/a")
        eventually((repo.root / ".git/reached").exists)
        os.killpg(process.pid, signal.SIGINT)
        finish(process).expect(130)
        assert repo.git("status", "--porcelain") == ""


class TestVerify:
    @pytest.fixture
    def batch_with(self, repo, start):
        """A batch in one commit, with something else hidden in it."""
        repo.cardlane("batch", "apply", "old").expect(0)
        repo.git("reset", "--quiet", "--soft", start)

        def commit(name, old, new):
            assert old in repo.read(name)
            repo.commit(files={name: repo.read(name).replace(old, new)})
            return next((at for at, line in enumerate(repo.read(name).splitlines(), 1) if new.strip() in line), None)

        return commit

    @pytest.mark.parametrize(
        ("old", "new"),
        [
            ("sizes, 1)", "sizes, 2)"),
            ("        zlib.finish()", "    zlib.finish()"),
            ("import abc", "import abc, re"),
            ("x", "("),
        ],
    )
    def test_a_hand_edit_is_found_on_its_line(self, repo, batch_with, old, new):
        path = "old/top.py" if old == "x" else "old/a/worker.py"
        line = batch_with(path, old, new)
        assert [(it["rule"], it["path"], it["line"]) for it in findings(repo, "HEAD", 1)] == [("hand-edit", path, line)]

    def test_what_a_plain_ruff_drops_is_found(self, repo):
        repo.write("pyproject.toml", CONFIG.replace("old/**", "old/b"))
        repo.cardlane("check", "--no-cache", "--fix-only", command=[find_ruff(load_project(repo.root))]).expect(0)
        repo.commit()
        repo.cardlane("batch", "verify", "HEAD").expect(
            1, "drops the protected import of torch_npu from worker, line 6"
        )

    def test_fixes_alone_by_other_means_pass(self, repo):
        repo.commit(files={"vendor/lib.py": "import os\nx=4\n"})
        repo.commit(files={"vendor/lib.py": "x=4  # a comment is no syntax\n"})
        assert findings(repo, "HEAD", 0) == []

    def test_a_longer_exclude_list_draws_a_warning(self, repo):
        repo.commit(files={"new.py": ""})
        repo.commit(files={"pyproject.toml": CONFIG.replace('"vendor"', '"vendor", "new.py"')})
        repo.cardlane("batch", "verify", "HEAD").expect(0, "warning: changed-settings excludes new.py")

    def test_changes_that_are_not_ruffs(self, repo):
        repo.git("mv", "old/b/two.py", "old/b/renamed.py")
        repo.git("rm", "--quiet", "vendor/lib.py")
        (repo.root / "old/top.py").chmod(0o755)
        config = CONFIG + 'lint.ignore = ["F821"]\n[project]\nname = "x"\n'
        repo.commit(files={"run.sh": "false\n", "new.py": "", "pyproject.toml": config})
        told = {(it["path"], it["severity"], it["message"].split(",")[0]) for it in findings(repo, "HEAD", 1)}
        assert told == {
            ("old/b/renamed.py", "error", "is renamed from old/b/two.py"),
            ("vendor/lib.py", "error", "is deleted"),
            ("new.py", "error", "is added"),
            ("old/top.py", "error", "changes its mode"),
            ("run.sh", "error", "is changed"),
            ("pyproject.toml", "error", "changes settings other than ruff's"),
            ("pyproject.toml", "warning", "changes ruff's settings beyond its exclude lists"),
        }
