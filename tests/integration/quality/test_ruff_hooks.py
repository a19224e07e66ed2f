"""The settings of a project's own hooks for ruff, with the real ruff."""

import json

import pytest

from cardlane.config import load_project
from cardlane.errors import UsageError
from cardlane.quality.ruff.client import Ruff
from support.quality import notebook_with

UNTIDY = "import os\nx=1\n"
FILES = {
    "a.py": UNTIDY,
    "src/b.py": UNTIDY,
    "src/c.pyi": UNTIDY,
    "demo.ipynb": notebook_with(UNTIDY),
    "script": "#!/usr/bin/env python\n" + UNTIDY,
}


@pytest.fixture
def ruff_with(repo, monkeypatch):
    """Returns the project's ruff, after writing some hooks and top-level keys into its pre-commit config."""
    monkeypatch.setenv("PATH", repo.env["PATH"])
    repo.write("pyproject.toml", 'tool.ruff.lint.select = ["F401"]')
    for name, text in FILES.items():
        repo.write(name, text)
    (repo.root / "script").chmod(0o755)

    def make(*hooks, options=(), **top_level):
        repository = {"repo": "https://example.invalid/ruff-pre-commit", "rev": "main", "hooks": hooks}
        repo.write(".pre-commit-config.yaml", json.dumps({"repos": [repository], **top_level}))
        return Ruff.for_project(load_project(repo.root), options)

    return make


@pytest.mark.parametrize(
    ("hook", "top_level", "files"),
    [
        ({}, {}, "a.py demo.ipynb script src/b.py src/c.pyi"),
        ({"exclude": r"(?x)^( .*\.ipynb | script )$"}, {"exclude": "^src/"}, "a.py"),
        ({"files": r"\.py$"}, {"files": "^src/"}, "src/b.py"),
        ({"types_or": ["pyi", "jupyter"]}, {}, "demo.ipynb src/c.pyi"),
        ({"<<": {"types": ["python"]}, "exclude_types": ["executable"]}, {}, "a.py src/b.py"),
        ({"args": ["--fix", "--extend-exclude", "src,script", "-q"]}, {}, "a.py demo.ipynb"),
        ({"entry": "uv run ruff check src", "pass_filenames": False}, {"exclude": "^src/"}, "src/b.py src/c.pyi"),
        ({"entry": """bash -c 'ruff check "$@" && ruff format "$@"' --""", "files": "^src/b"}, {}, "src/b.py"),
        ({"entry": """sh -ec "echo start; uv run ruff check src" """, "files": "^a"}, {}, "src/b.py src/c.pyi"),
    ],
)
def test_ruff_gets_the_files_that_the_hook_takes(ruff_with, hook, top_level, files):
    ruff = ruff_with({"id": "ruff", **hook}, **top_level)
    assert sorted(diagnostic.finding.path for diagnostic in ruff.check(["."])) == files.split()
    assert sorted(finding.path for finding in ruff.check_format(list(FILES))) == files.split()
    changed = [name for name, text in FILES.items() if ruff.format_source(name, text.encode()) != text.encode()]
    assert sorted(changed) == files.split()


def test_lint_and_format_leave_alone_what_the_hook_excludes(repo, cardlane, ruff_with):
    ruff_with({"id": "ruff", "exclude": r"\.ipynb$"}, exclude="^src/")
    repo.git("commit", "--allow-empty", "--message=start")
    outcome = cardlane("lint", "--since=HEAD").expect(1, "a.py:1: F401", "script:2: F401")
    assert "demo.ipynb" not in outcome.text

    cardlane("format").expect(0)

    assert [name for name, text in FILES.items() if repo.read(name) != text] == ["a.py", "script"]


def test_each_command_follows_its_own_hook(ruff_with):
    ruff = ruff_with({"id": "ruff", "exclude": "a.py"}, {"id": "ruff-format", "args": ["--line-length=9", "--check"]})
    assert ruff.fix_source("a.py", UNTIDY.encode()) == UNTIDY.encode()
    assert ruff.format_source("a.py", b"f(one, two)") == b"f(\n    one,\n    two,\n)\n"
    assert ruff.without_hooks().fix_source("a.py", UNTIDY.encode()) == b"x=1\n"


@pytest.mark.parametrize(
    ("hooks_args", "options", "found"),
    [
        ([["--select", "D100", "--output-format", "github"]], [], ["D100 error"]),
        ([["--select=D100"], [], []], [], ["D100 error", "F401 error"]),
        ([["--select=D100", "--line-length=99"]], ["--select=F", "--line-length", "80"], ["F401 error"]),
        ([["--extend-select=D100", "--exit-zero", "--fix"]], [], ["D100 warning", "F401 error"]),
    ],
)
def test_the_hooks_args_decide_the_findings(ruff_with, hooks_args, options, found):
    ruff = ruff_with(*({"id": "ruff-check", "args": args} for args in hooks_args), options=options)
    assert [f"{each.finding.rule} {each.finding.severity}" for each in ruff.check(["a.py"])] == found


@pytest.mark.parametrize(("other_stage", "rules"), [("commit", ["F401"]), ("manual", ["D100", "F401"])])
def test_a_hook_of_another_stage_counts_only_if_no_hook_is_in_ours(ruff_with, other_stage, rules):
    strict = {"id": "ruff", "args": ["--select=D100"], "stages": ["manual"]}
    ruff = ruff_with(strict, {"id": "ruff"}, default_stages=[other_stage])
    assert [diagnostic.finding.rule for diagnostic in ruff.check(["a.py"])] == rules


def test_the_top_level_exclude_means_nothing_without_a_hook_for_ruff(ruff_with):
    assert ruff_with({"id": "other"}, exclude="a.py").check(["a.py"])


def test_a_broken_pattern_is_named(ruff_with):
    with pytest.raises(UsageError, match="can't read the hook 'ruff'"):
        ruff_with({"id": "ruff", "exclude": "*.py"})
