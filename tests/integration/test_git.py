"""`cardlane.git`, with the real git."""

import os
from unittest import mock

import pytest

from cardlane.git import REPOSITORY_VARIABLES, Repository


@pytest.fixture(autouse=True)
def _use_the_workspace(repo):
    with mock.patch.dict(os.environ, repo.env, clear=True):
        yield


def test_each_variable_that_git_calls_local_is_dropped_unless_it_carries_settings(repo):
    local_variables = set(repo.git("rev-parse", "--local-env-vars").split())
    assert local_variables - set(REPOSITORY_VARIABLES) == {"GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"}


def test_the_variables_of_a_hook_do_not_lead_from_a_copy_to_the_project(repo, tmp_path, monkeypatch):
    repo.commit(files={"a.py": ""})
    copy = repo.write(tmp_path / "copy/b.py", "").parent
    monkeypatch.chdir(repo.root)
    os.environ.update(GIT_DIR=str(repo.root / ".git"), GIT_INDEX_FILE=str(repo.root / ".git/index"))

    Repository(copy).output("init")
    Repository(copy).output("add", "--all")

    assert Repository(copy).names("ls-files") == ["b.py"]
    assert repo.git("ls-files") == "a.py"


def test_the_variables_of_a_hook_do_not_make_a_subfolder_the_top(repo):
    repo.commit(files={"sub/a.py": ""})
    os.environ["GIT_DIR"] = str(repo.root / ".git")
    assert Repository(repo.root / "sub").names("ls-files") == ["a.py"]


def test_a_repository_that_only_git_dir_names(repo, tmp_path, monkeypatch):
    head = repo.commit(files={"a.py": ""})
    (repo.root / ".git").rename(tmp_path / "elsewhere")
    monkeypatch.chdir(repo.root)
    os.environ["GIT_DIR"] = "../elsewhere"
    assert Repository(repo.root).commit_of("HEAD") == head
