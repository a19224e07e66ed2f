"""`batch plan` and `batch apply`, in real repositories with the real ruff."""

import json
import os
import signal

import pytest
import tomlkit

from support.batches import CONFIG, FILES, WORKER, run_plain_ruff, verify
from support.quality import block, notebook_with
from support.workspace import eventually, finish


@pytest.fixture(autouse=True)
def start(repo):
    return repo.commit("start", FILES)


def test_apply_commits_formatting_and_fixes_separately_and_both_verify(repo, cardlane, start):
    cardlane("batch", "apply", "a", "--signoff", cwd=repo.root / "old").expect(0, "old/a/空 格.py:2: F821")

    assert repo.read("pyproject.toml") == block("""
        [tool.ruff]
        exclude = [
            # To do
            "old/b/**",
            "old/top.py",  # all of it
            "vendor",
        ]
        lint.select = ["E", "F", "I", "UP"]
    """)
    log = repo.git("log", "--format=%s%n%(trailers)", f"{start}..")
    assert [line for line in log.splitlines() if line] == [
        "Apply ruff's fixes to old/a",
        "Signed-off-by: Tester <tester@localhost>",
        "Format old/a with ruff",
        "Signed-off-by: Tester <tester@localhost>",
    ]
    assert "sizes: List[int]" in repo.git("show", "HEAD^:old/a/worker.py")
    assert "sizes: list[int]" in repo.read("old/a/worker.py")
    assert repo.read("old/a/空 格.py") == 'x = "中文"\r\ny = undefined\r\n'
    assert repo.git("status", "--porcelain") == ""
    for revision in ("HEAD", "HEAD^", f"{start}..HEAD"):
        assert verify(cardlane, revision, 0) == []


def test_a_plain_ruff_keeps_the_protected_imports_afterwards(repo, cardlane):
    cardlane("format", "--batch", "old/a/worker.py").expect(0)

    run_plain_ruff(repo, "--fix")

    assert repo.git("status", "--porcelain") == ""
    lines = repo.read("old/a/worker.py").splitlines()
    imports = [line.partition("#")[0].strip() for line in lines if "import" in line]
    assert imports == ["import zlib", "import vllm_ascend.patch.worker", "import abc", "import torch_npu"]


def test_the_batches_of_a_plan_convert_everything_that_can_be_converted(repo, cardlane):
    gbk_source = block("""
        # coding: gbk
        x='中'
    """)
    repo.commit(files={"old/broken.py": "x = (\n", "old/gbk.py": gbk_source.encode("gbk")})
    cardlane("batch", "plan").expect(0, "1 findings would remain (1 F821)", "apply old vendor", "old/gbk.py:1")

    batches = json.loads(cardlane("batch", "plan", "--size", 5, "--json").expect(0).stdout)["batches"]
    paths = [batch["paths"] for batch in batches]
    assert paths == [["old/a/worker.py"], ["old/a/空 格.py"], ["old/b", "old/top.py"], ["vendor"]]
    assert [batch["lines"] for batch in batches[1:]] == [4, 4, 2]

    for batch in batches:
        cardlane("batch", "apply", *batch["paths"]).expect(0)
    config = tomlkit.parse(repo.read("pyproject.toml"))
    assert config["tool"]["ruff"]["exclude"] == ["old/broken.py", "old/gbk.py"]
    cardlane("batch", "apply", "old").expect(1, "old/broken.py:2: unusable-file", "UTF-8")
    cardlane("batch", "plan").expect(0, "Nothing is left")


def test_a_file_that_cannot_be_protected_or_that_ruff_skips_by_default_stays(repo, cardlane):
    files = {
        "ruff.toml": 'extend-exclude = ["vendor"]',
        "vendor/dist/x.py": "x=1",
        "vendor/a.ipynb": notebook_with("import torch_npu"),
    }
    repo.commit(files=files)

    cardlane("batch", "apply", "vendor").expect(0, "vendor/a.ipynb:1: unusable-file may have protected imports")

    assert repo.read("ruff.toml") == 'extend-exclude = ["vendor/a.ipynb"]'
    assert repo.read("vendor/dist/x.py") == "x=1"


def test_ruff_toml_and_its_other_lists(repo, cardlane):
    config = block("""
        extend-exclude = ["vendor"]

        [format]
        exclude = ["old/b/**", "vendor/**"]
    """)
    repo.commit(files={"ruff.toml": config})

    cardlane("batch", "apply", "vendor", "old/b/two.py").expect(0)

    assert repo.read("ruff.toml") == block("""
        extend-exclude = []

        [format]
        exclude = ["old/b/deep/**", ]
    """)
    cardlane("batch", "verify", "HEAD").expect(0, "all 3 changed files have only ruff's changes")


class TestNothingChanges:
    @pytest.fixture(autouse=True)
    def _assert_unchanged_afterwards(self, repo, start):
        yield
        assert repo.git("rev-parse", "HEAD") == start
        assert repo.read("pyproject.toml") == CONFIG
        assert repo.read("old/a/worker.py") == WORKER

    def test_on_a_dry_run(self, cardlane):
        cardlane("batch", "apply", "old/a", "--dry-run").expect(0, "old/** becomes old/b/**", "would convert 2 files")

    @pytest.mark.parametrize("name", ["run.sh", "old/a/new.py"])
    def test_in_a_dirty_tree(self, repo, cardlane, name):
        repo.write(name, "mine")
        cardlane("batch", "apply", "old/a").expect(2, "dirty", name)
        assert repo.read(name) == "mine"

    def test_where_git_ignores_an_edit(self, repo, cardlane):
        repo.write("old/b/two.py", "mine")
        repo.git("update-index", "--assume-unchanged", "old/b/two.py")
        cardlane("batch", "apply", "old/b").expect(2, "ignore changes to old/b/two.py")
        assert repo.read("old/b/two.py") == "mine"

    @pytest.mark.parametrize(
        ("args", "fragment"),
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
    def test_after_a_mistake(self, cardlane, args, fragment):
        cardlane(*args).expect(2, fragment)

    def test_when_the_branch_cannot_move(self, repo, cardlane):
        refuses_once = block("""
            #!/bin/sh
            if [ ! -f .git/refused ] && grep -q refs/heads/main; then
                touch .git/refused
                exit 1
            fi
        """)
        repo.write(".git/hooks/reference-transaction", refuses_once).chmod(0o755)
        cardlane("batch", "apply", "old/a").expect(3, "nothing was changed")
        assert repo.git("status", "--porcelain") == ""

    def test_after_an_interrupt(self, repo):
        hangs_at_the_commit = block("""
            #!/bin/sh
            if [ "$1" = commit-tree ]; then
                touch .git/reached
                exec sleep 60
            fi
            PATH=${PATH#*:} exec git "$@"
        """)
        repo.program("git", hangs_at_the_commit)
        process = repo.start("batch", "apply", "old/a")
        eventually((repo.root / ".git/reached").exists)

        os.killpg(process.pid, signal.SIGINT)

        finish(process).expect(130)
        assert repo.git("status", "--porcelain") == ""


def test_submodules_and_links_to_excluded_files_stay_excluded(repo, cardlane, start):
    (repo.root / "old/a/to_vendor.py").symlink_to("../../vendor/lib.py")
    (repo.root / "old/a/to_top.py").symlink_to("../top.py")
    (repo.root / "old/not checked out").mkdir()
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{start},old/not checked out")
    repo.commit()

    cardlane("batch", "apply", "old").expect(0)

    config = tomlkit.parse(repo.read("pyproject.toml"))
    assert config["tool"]["ruff"]["exclude"] == ["old/a/to_vendor.py", "old/not checked out/**", "vendor"]
    assert verify(cardlane, "HEAD~2..HEAD", 0) == []
