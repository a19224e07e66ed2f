"""Both sets of hooks under the real pre-commit, which installs what they need."""

import re
import shutil
import sys

import pytest

from support.workspace import REPOSITORY

PRE_COMMIT = [sys.executable, "-m", "pre_commit"]
UNTIDY, TIDY = "import torch_npu\nimport os\nx=1\n", "import torch_npu\n\nx = 1\n"


@pytest.fixture(autouse=True)
def _this_repository(repo, tmp_path):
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
    repo.write("tests/unit/test_a.py", 'import os\n\nos.environ["A"] = "1"\n')
    assert commit().expect(1).text.count("test_a.py:3: env-leak") == 1


def test_the_offered_hooks_through_try_repo(repo, tmp_path):
    user = tmp_path / "user"
    repo.git("init", "--quiet", user)
    repo.write(user / "ruff.toml", 'exclude = ["old"]\nrequired-version = "0.14.0"\n')
    files = [repo.write(user / name, UNTIDY) for name in ("new.py", "old/a.py")]
    repo.git("add", "--all", cwd=user)
    outcome = repo.cardlane("try-repo", repo.root, "--all-files", command=PRE_COMMIT, cwd=user, timeout=600).expect(1)
    verdicts = dict(re.findall(r"^cardlane (\w+)\.+(\w+)$", outcome.stdout, re.MULTILINE))
    assert verdicts == {"format": "Failed", "lint": "Passed", "check": "Passed"}
    assert [file.read_text() for file in files] == [TIDY, UNTIDY]
