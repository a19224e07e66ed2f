"""Both sets of hooks under the real pre-commit, which installs what they need."""

import re
import shutil
import sys

import pytest

from support.quality import block
from support.workspace import REPOSITORY

PRE_COMMIT = [sys.executable, "-m", "pre_commit"]
UNTIDY = block("""
    import torch_npu
    import os
    x=1
""")
TIDY = block("""
    import torch_npu

    x = 1
""")
LEAKS_A_VARIABLE = block("""
    import os

    os.environ["A"] = "1"
""")


@pytest.fixture(autouse=True)
def _copy_this_repository(repo, tmp_path):
    repo.env["PRE_COMMIT_HOME"] = str(tmp_path / "pre-commit")
    shutil.copytree(REPOSITORY / "tooling", repo.root / "tooling", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore", ".pre-commit-config.yaml", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, repo.root)
    repo.commit()


def test_our_own_hooks_through_git_commit(repo):
    repo.cardlane("install", command=PRE_COMMIT).expect(0)

    def commit():
        repo.git("add", "--all")
        return repo.cardlane("commit", "--message=work", command=["git"], timeout=600)

    repo.write("a b.py", UNTIDY)
    commit().expect(1, "files were modified by this hook")
    assert repo.read("a b.py") == TIDY
    commit().expect(0)

    repo.write("a b.py", "x = undefined\n")
    commit().expect(1, "a b.py:1: F821")

    repo.write("a b.py", TIDY)
    repo.write("tests/unit/test_a.py", LEAKS_A_VARIABLE)
    outcome = commit().expect(1)
    # Both `lint` and `check` could report it.
    assert outcome.text.count("test_a.py:3: env-leak") == 1


def test_the_offered_hooks_through_try_repo(repo, tmp_path):
    user = tmp_path / "user"
    config = """
        exclude = ["old"]
        required-version = "0.14.0"
    """
    repo.git("init", "--quiet", user)
    repo.write(user / "ruff.toml", config)
    new_file = repo.write(user / "new.py", UNTIDY)
    excluded_file = repo.write(user / "old/a.py", UNTIDY)
    repo.git("add", "--all", cwd=user)

    outcome = repo.cardlane("try-repo", repo.root, "--all-files", command=PRE_COMMIT, cwd=user, timeout=600).expect(1)

    verdicts = dict(re.findall(r"^cardlane (\w+)\.+(\w+)$", outcome.stdout, re.MULTILINE))
    assert verdicts == {"format": "Failed", "lint": "Passed", "check": "Passed"}
    assert new_file.read_text() == TIDY
    assert excluded_file.read_text() == UNTIDY
