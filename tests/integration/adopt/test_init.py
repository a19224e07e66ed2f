"""`init` in real git repositories, and the commands right after it."""

import codecs
import json
import sys

import pytest
import yaml

from cardlane.config import load_project
from cardlane.quality.ruff.client import find_ruff
from support.workspace import REPOSITORY

SOURCE = "git+https://git.example/cardlane@v1"
TOO_MANY = 'from vllm import LLM\n\n\ndef test_it():\n    LLM("m", tensor_parallel_size=4)\n'
FIXED_PORT = 'import os\n\n\ndef test_it():\n    os.environ["MASTER_PORT"] = "29500"\n'
PYPROJECT = "# 说明\n[tool.ruff]\nline-length = 100  # wide\n"
HOOKS = (
    "repos:\n  # ours\n  - repo: local\n    hooks:\n      - {id: style, name: a, entry: ruff check, language: system}\n"
)
PROJECT = {
    "pyproject.toml": PYPROJECT,
    ".pre-commit-config.yaml": HOOKS,
    ".ci/tests.yaml": "estimated_times:\n  tests/e2e/two_card/test_port.py: 90\n",
    "package/__init__.py": "",
    "tests/ut/test_a.py": "def test_it():\n    pass\n",
    "tests/e2e/two_card/test_port.py": FIXED_PORT,
    "tests/e2e/two_card/test_old.py": TOO_MANY,
}


def init(repo, *words, **options):
    return repo.cardlane("init", "--source", SOURCE, *words, **options)


def contents(repo):
    return {file: file.read_bytes() for file in repo.root.rglob("*") if file.is_file() and ".git" not in file.parts}


def hook_ids(repo):
    return [hook["id"] for it in yaml.safe_load(repo.read(".pre-commit-config.yaml"))["repos"] for hook in it["hooks"]]


def test_a_project_passes_right_after_it_and_only_new_faults_fail(repo):
    repo.commit(files=PROJECT)
    assert "local path" not in init(repo, cwd=repo.root / "tests").expect(0, "lane 2cards").text
    project = load_project(repo.root)
    (lane,) = project.lanes.values()
    assert (lane.name, lane.cards, lane.suites, lane.exclusive) == (
        "2cards",
        2,
        (),
        ("tests/e2e/two_card/test_port.py",),
    )
    assert (project.unit.paths, project.typecheck.targets) == (("tests/ut",), ("package",))
    assert json.loads(repo.read(".test_durations")) == {"tests/e2e/two_card/test_port.py": 90}
    assert repo.read("pyproject.toml").startswith(PYPROJECT)
    assert hook_ids(repo) == ["cardlane-check", "style"]
    repo.cardlane("validate-config", ".pre-commit-config.yaml", command=[sys.executable, "-m", "pre_commit"]).expect(0)
    repo.cardlane("lint").expect(0)
    repo.cardlane("check").expect(0)

    repo.write("tests/e2e/two_card/test_new.py", TOO_MANY)
    before = contents(repo)
    repo.cardlane("init").expect(0, "nothing was changed")
    assert contents(repo) == before
    assert "test_old.py" not in repo.cardlane("check").expect(1, "test_new.py", "too-many-cards").stdout


def test_a_dry_run_shows_the_diff_and_writes_nothing(repo):
    repo.commit(files=PROJECT)
    before = contents(repo)
    init(repo, "--dry-run").expect(0, "+[tool.cardlane.lanes.2cards]", f'+#     "cardlane @ {SOURCE}",', "would write")
    assert contents(repo) == before


def test_files_as_windows_saves_them(repo):
    files = {name: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode() for name, text in PROJECT.items()}
    repo.commit(files={**files, "noxfile.py": codecs.BOM_UTF8 + b"import nox\r\n"})
    init(repo).expect(0, "nox can't read", "pytest and mypy can't read")
    assert repo.git("diff", "--numstat", "--", "*.toml", "*.yaml").split()[1::3] == ["0", "0"]
    for name in ("pyproject.toml", ".pre-commit-config.yaml"):
        assert "\n" not in repo.read(name).replace("\r\n", "")
    assert load_project(repo.root).lanes["2cards"].exclusive
    assert "test_port.py" in repo.read(".test_durations")


def test_a_bare_folder_gets_ruffs_hooks_and_a_plain_ruff_spares_the_imports(space):
    (space.root / ".git").rmdir()
    space.write("ruff.toml", "")
    space.write("a.py", "import os\nimport torch_npu\nimport vllm_ascend.patch.worker\n")
    space.cardlane("init").expect(0, "No folder of tests", f"from {REPOSITORY.as_uri()}, a local path")
    assert hook_ids(space) == ["cardlane-format", "cardlane-lint", "cardlane-check"]
    ruff = find_ruff(load_project(space.root))
    space.cardlane("check", "--fix", "--select=F401", command=[ruff]).expect(0)
    assert space.read("a.py") == "import torch_npu\nimport vllm_ascend.patch.worker\n"


def test_a_project_below_the_repositorys_top_gets_no_hooks_that_would_never_run(repo):
    repo.commit(files={"python/pyproject.toml": "", "python/tests/two_card/test_a.py": ""})
    init(repo, cwd=repo.root / "python").expect(0, "lane 2cards: tests/two_card", "no hooks are added", "No unit test")
    assert not list(repo.root.rglob(".pre-commit-config.yaml"))


def test_what_the_project_has_set_stays(repo):
    noxfile = 'import nox\n\n\n@nox.session\ndef lint(session):\n    """Our own."""\n'
    repo.commit(files={**PROJECT, "noxfile.py": noxfile, ".test_durations": "{}"})
    repo.lane("mine", paths=["tests/e2e", "tests/gone"])
    repo.configure("unit", floor=5)
    init(repo).expect(0)
    project = load_project(repo.root)
    assert (list(project.lanes), project.unit.paths, repo.read(".test_durations")) == (["mine"], (), "{}")
    assert noxfile in repo.read("noxfile.py")
    nox = [sys.executable, "-m", "nox", "--script-mode=none", "--list"]
    outcome = repo.cardlane(command=nox, PYTHONPATH=str(REPOSITORY / "tooling")).expect(0, "Our own.", "e2e-mine")
    assert "Warning" not in outcome.text
    repo.cardlane("lint").expect(0)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (".pre-commit-config.yaml", "repos: [", "is not a pre-commit config"),
        ("noxfile.py", "# 说明".encode("gbk"), "is not UTF-8"),
        ("noxfile.py/a", "", "is not a file"),
        ("pyproject.toml", "[tool.ruff]\nlint = 1", "must be a table"),
    ],
)
def test_a_file_that_cannot_be_edited_stops_it_before_any_change(repo, name, content, cause):
    repo.commit(files={**PROJECT, name: content})
    before = contents(repo)
    init(repo).expect(2, cause)
    assert contents(repo) == before
