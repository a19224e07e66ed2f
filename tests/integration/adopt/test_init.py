"""`init` in real git repositories, and the commands right after it."""

import codecs
import functools
import json
import sys

import pre_commit.clientlib
import pytest
import yaml

from cardlane.config import load_project
from cardlane.quality.ruff.client import find_ruff
from support.in_process import InProcessCardlane
from support.quality import block
from support.workspace import REPOSITORY

SOURCE = "git+https://git.example/cardlane@v1"
TOO_MANY = block("""
    from vllm import LLM


    def test_it():
        LLM("m", tensor_parallel_size=4)
""")
FIXED_PORT = block("""
    import os


    def test_it():
        os.environ["MASTER_PORT"] = "29500"
""")
UNIT_TEST = block("""
    def test_it():
        pass
""")
PYPROJECT = block("""
    # 说明
    [tool.ruff]
    line-length = 100  # wide
""")
HOOKS = block("""
    repos:
      # ours
      - repo: local
        hooks:
          - {id: style, name: a, entry: ruff check, language: system}
""")
DURATIONS = block("""
    estimated_times:
      tests/e2e/two_card/test_port.py: 90
""")
PROJECT = {
    "pyproject.toml": PYPROJECT,
    ".pre-commit-config.yaml": HOOKS,
    ".ci/tests.yaml": DURATIONS,
    "package/__init__.py": "",
    "tests/ut/test_a.py": UNIT_TEST,
    "tests/e2e/two_card/test_port.py": FIXED_PORT,
    "tests/e2e/two_card/test_old.py": TOO_MANY,
}


@pytest.fixture
def cardlane(space, capfd):
    return InProcessCardlane(space, capfd)


@pytest.fixture
def init(cardlane):
    return functools.partial(cardlane, "init", "--source", SOURCE)


def read_all_files(repo):
    return {file: file.read_bytes() for file in repo.root.rglob("*") if file.is_file() and ".git" not in file.parts}


def read_hook_ids(repo):
    config = yaml.safe_load(repo.read(".pre-commit-config.yaml"))
    return [hook["id"] for repository in config["repos"] for hook in repository["hooks"]]


def test_a_project_passes_right_after_it_and_only_new_faults_fail(repo, init, cardlane):
    repo.commit(files=PROJECT)
    assert "local path" not in init(cwd=repo.root / "tests").expect(0, "lane 2cards").text
    project = load_project(repo.root)
    (lane,) = project.lanes.values()
    assert (lane.name, lane.cards, lane.suites) == ("2cards", 2, ())
    assert lane.exclusive == ("tests/e2e/two_card/test_port.py",)
    assert (project.unit.paths, project.typecheck.targets) == (("tests/ut",), ("package",))
    assert json.loads(repo.read(".test_durations")) == {"tests/e2e/two_card/test_port.py": 90}
    assert repo.read("pyproject.toml").startswith(PYPROJECT)
    assert read_hook_ids(repo) == ["cardlane-check", "style"]
    pre_commit.clientlib.load_config(str(repo.root / ".pre-commit-config.yaml"))
    cardlane("lint").expect(0)
    cardlane("check").expect(0)

    repo.write("tests/e2e/two_card/test_new.py", TOO_MANY)
    before = read_all_files(repo)
    cardlane("init").expect(0, "nothing was changed")
    assert read_all_files(repo) == before
    assert "test_old.py" not in cardlane("check").expect(1, "test_new.py", "too-many-cards").stdout


def test_a_dry_run_shows_the_diff_and_writes_nothing(repo, init):
    repo.commit(files=PROJECT)
    before = read_all_files(repo)
    init("--dry-run").expect(0, "+[tool.cardlane.lanes.2cards]", f'+#     "cardlane @ {SOURCE}",', "would write")
    assert read_all_files(repo) == before


def test_files_as_windows_saves_them(repo, init):
    files = {name: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode() for name, text in PROJECT.items()}
    repo.commit(files={**files, "noxfile.py": codecs.BOM_UTF8 + b"import nox\r\n"})
    init().expect(0, "nox can't read", "pytest and mypy can't read")
    changes = repo.git("diff", "--numstat", "--", "*.toml", "*.yaml").splitlines()
    deleted_lines = [change.split()[1] for change in changes]
    assert deleted_lines == ["0", "0"]
    for name in ("pyproject.toml", ".pre-commit-config.yaml"):
        assert "\n" not in repo.read(name).replace("\r\n", "")
    assert load_project(repo.root).lanes["2cards"].exclusive
    assert "test_port.py" in repo.read(".test_durations")


def test_a_bare_folder_gets_ruffs_hooks_and_a_plain_ruff_spares_the_imports(space, cardlane):
    (space.root / ".git").rmdir()
    space.write("ruff.toml", "")
    protected_imports = block("""
        import torch_npu
        import vllm_ascend.patch.worker
    """)
    space.write("a.py", f"import os\n{protected_imports}")
    cardlane("init").expect(0, "No folder of tests", f"from {REPOSITORY.as_uri()}, a local path")
    assert read_hook_ids(space) == ["cardlane-format", "cardlane-lint", "cardlane-check"]
    ruff = find_ruff(load_project(space.root))
    space.cardlane("check", "--fix", "--select=F401", command=[ruff]).expect(0)
    assert space.read("a.py") == protected_imports


def test_a_project_below_the_repositorys_top_gets_no_hooks_that_would_never_run(repo, init):
    repo.commit(files={"python/pyproject.toml": "", "python/tests/two_card/test_a.py": ""})
    init(cwd=repo.root / "python").expect(0, "lane 2cards: tests/two_card", "no hooks are added", "No unit test")
    assert not list(repo.root.rglob(".pre-commit-config.yaml"))


def test_what_the_project_has_set_stays(repo, init, cardlane):
    noxfile = block('''
        import nox


        @nox.session
        def lint(session):
            """Our own."""
    ''')
    repo.commit(files={**PROJECT, "noxfile.py": noxfile, ".test_durations": "{}"})
    repo.lane("mine", paths=["tests/e2e", "tests/gone"])
    repo.configure("unit", floor=5)
    init().expect(0)
    project = load_project(repo.root)
    assert (list(project.lanes), project.unit.paths, repo.read(".test_durations")) == (["mine"], (), "{}")
    assert noxfile in repo.read("noxfile.py")
    nox = [sys.executable, "-m", "nox", "--script-mode=none", "--list"]
    outcome = repo.cardlane(command=nox, PYTHONPATH=str(REPOSITORY / "tooling")).expect(0, "Our own.", "e2e-mine")
    assert "Warning" not in outcome.text
    cardlane("lint").expect(0)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (".pre-commit-config.yaml", "repos: [", "is not a pre-commit config"),
        ("noxfile.py", "# 说明".encode("gbk"), "is not UTF-8"),
        ("noxfile.py/a", "", "is not a file"),
        ("pyproject.toml", "tool.ruff.lint = 1", "must be a table"),
    ],
)
def test_a_file_that_cannot_be_edited_stops_it_before_any_change(repo, init, name, content, cause):
    repo.commit(files={**PROJECT, name: content})
    before = read_all_files(repo)
    init().expect(2, cause)
    assert read_all_files(repo) == before


def test_a_link_into_a_submodule_is_refused(repo, init):
    repo.write("shared/.git", "gitdir: elsewhere")
    (repo.root / ".pre-commit-config.yaml").symlink_to(repo.write("shared/hooks.yaml", "repos: []\n"))
    init().expect(2, "a link into another repository, shared")
    assert repo.read("shared/hooks.yaml") == "repos: []\n"
