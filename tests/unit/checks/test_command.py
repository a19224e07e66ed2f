"""`cardlane check` as it is called: formats, silencing, the baseline, and files that are unusual or too large."""

import json
import os
import shutil
import textwrap

import pytest

from cardlane.errors import UsageError
from support.checking import WORKFLOW, assert_marked, checked, subjects, workflow

LEAK = """\
import os
os.environ["A"] = "1"
def test_a(): pass
"""
BASELINE = ".cardlane-baseline.json"


def test_the_three_formats(repo, cardlane):
    repo.write("tests/test_a.py", LEAK)
    cardlane("check").expect(1, "tests/test_a.py:2: env-leak `A` is changed", "check: 1 error, 0 warnings")
    [finding] = json.loads(cardlane("check", "--format=json", "test_a.py", cwd=repo.root / "tests").stdout)
    assert finding.pop("message").startswith("`A` is changed")
    assert finding == {"rule": "env-leak", "severity": "error", "path": "tests/test_a.py", "line": 2}

    repo.write("tests/test_a.py", LEAK.replace('"A"', '"A\\n::error::100%"'))
    annotation, _ = cardlane("check", GITHUB_ACTIONS="true").expect(1).stdout.splitlines()
    assert annotation.startswith("::error file=tests/test_a.py,line=2,title=env-leak::")
    assert "100%25" in annotation


def test_usage_mistakes(cardlane):
    cardlane("check", "gone.py").expect(2, "gone.py doesn't exist")
    cardlane("check", "..").expect(2, "outside the project")
    cardlane("check", "--write-baseline", ".").expect(2, "takes no path")


def test_nothing_is_run_and_verbose_lists_the_unknown(repo, cardlane):
    repo.lane()
    repo.write("tests/conftest.py", "open('ran', 'w')")
    sample = """\
        from vllm import LLM
        open("ran", "w")
        def test_a(n): LLM(tensor_parallel_size=n)
    """
    repo.write("tests/test_a.py", sample)
    cardlane("check", "--verbose").expect(0, "tests/test_a.py:3: unknown: the tp size")
    assert not (repo.root / "ran").exists()


def test_silencing(repo):
    repo.configure("check", ignore={"tests/old": ["env-leak"], "**/test_a.py": ["fixed-port"]})
    sample = """
        import os
        os.environ["A"] = "1"  # noqa: E501  # cardlane: ignore[fixed-port, env-leak] torch reads it at import
        os.environ["B"] = "1"  # cardlane: ignore[env-leak]  # <- only with a reason
        # cardlane: ignore[env-leak] 导入时读取
        os.environ["C"] = "1"
        os.environ["D"] = "1"  # cardlane: ignore[fixed-port] another rule  # <- D
    """
    assert_marked(repo, "env-leak", {"tests/test_a.py": sample, "tests/old/test_b.py": LEAK})


def test_the_baseline_accepts_old_findings_wherever_their_lines_move(repo, cardlane):
    repo.write("tests/test_a.py", LEAK)
    cardlane("check", "--write-baseline").expect(0, "now has 1 finding")
    assert json.loads(repo.read(BASELINE)) == {"version": 1, "findings": {"tests/test_a.py": {"env-leak": {"A": 1}}}}
    repo.write("tests/test_a.py", "\n\n" + LEAK)
    cardlane("check", "--strict").expect(0, "1 in the baseline")
    assert subjects(repo, "env-leak", {"tests/test_a.py": LEAK + 'os.environ["B"] = "1"'}) == ["B"]
    assert subjects(repo, "env-leak", {"tests/test_a.py": LEAK, "tests/test_b.py": LEAK}) == ["A"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<<<<<<< HEAD", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "is not a baseline"),
        ('{"version": 1, "findings": {"a": 1}}', "is not a baseline"),
        ('{"version": 2}', "has version 2"),
        ("#" * (17 << 20), "limit of 16 MiB"),
    ],
    ids=["conflict", "too deep", "list", "wrong shape", "newer version", "too large"],
)
def test_a_broken_baseline_is_named(repo, text, cause):
    with pytest.raises(UsageError, match=cause):
        checked(repo, {BASELINE: text})


def test_a_baseline_that_no_memory_could_take_is_refused(repo, request):
    # The file is sparse, so it takes no room on the disk. It would in a backup of pytest's temporary folders.
    baseline = repo.write(BASELINE, "")
    request.addfinalizer(baseline.unlink)
    os.truncate(baseline, 1 << 40)
    with pytest.raises(UsageError, match="limit of 16 MiB"):
        checked(repo, {})


@pytest.mark.parametrize("has_git", [True, False])
def test_new_files_count_and_other_repositories_dont(repo, has_git):
    repo.git("init", "--quiet", "engine")
    if not has_git:
        shutil.rmtree(repo.root / ".git")
    files = {"tests/test_new.py": LEAK, "engine/tests/test_theirs.py": LEAK}
    assert [finding.path for finding in checked(repo, files).new] == ["tests/test_new.py"]


def test_deleted_and_ignored_files_dont_count(repo):
    repo.commit(files={".gitignore": "scratch/", "tests/test_gone.py": LEAK, "tests/scratch/test_a.py": LEAK})
    (repo.root / "tests/test_gone.py").unlink()
    assert checked(repo).new == []


ENCODERS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
def test_files_as_people_save_them(repo, encode):
    script = """\
        # 测试
        pytest $(cat list.txt)
    """
    test_list = """\
        tests/test_a.py
        tests/test_lost.py
    """
    baseline = """\
        {"version": 1,
        "findings": {"tests/test_b.py": {"env-leak": {"A": 1}}}}
    """
    files = {
        WORKFLOW: workflow("bash run.sh\npytest tests/gone"),
        "run.sh": script,
        "list.txt": test_list,
        "tests/test_a.py": LEAK,
        "tests/test_b.py": LEAK,
        BASELINE: baseline,
    }
    findings = checked(repo, files).new
    assert [finding.rule for finding in findings] == ["missing-target", "missing-target", "env-leak", "never-run"]
    encoded_files = {name: encode(textwrap.dedent(text)) for name, text in files.items()}
    assert checked(repo, encoded_files).new == findings


# Each line doubles the list of the line above.
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
UNUSABLE = {
    "syntax": ("tests/test_a.py", "x = 1\ndef test_a(:\n", "doesn't parse"),
    "encoding": ("tests/test_a.py", "# 测试\n".encode("gbk"), "doesn't parse"),
    "size": ("tests/test_a.py", "#" * (1 << 20) + "\n", "limit of 1 MiB"),
    "python depth": ("tests/test_a.py", "x = " + "-" * 100_000 + "1", "nests deeper"),
    "yaml": (WORKFLOW, "jobs:\n\ta: 1", "not valid YAML"),
    "aliases": (WORKFLOW, ALIASES, "limit of 200,000 values"),
    "own alias": (WORKFLOW, "a: &a [*a]", "no anchor for *a"),
    "yaml depth": (WORKFLOW, "[" * 65 + "]" * 65, "limit of 64 levels"),
    "shell depth": (WORKFLOW, workflow("pytest " + "$(" * 99), "limit of 32 levels"),
    "long alias": (WORKFLOW, f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 100}]", "limit of 200,000 values"),
    "long word": (WORKFLOW, workflow("pytest " + "a" * 50_001 + "'b'"), "limit of 50,000 characters"),
    "wide list": ("list.txt", "tests/test_b.py".encode("utf-16"), "UTF-8"),
}


@pytest.mark.parametrize("kind", UNUSABLE)
def test_an_unusable_file_is_one_finding(repo, kind):
    path, content, cause = UNUSABLE[kind]
    files = {
        WORKFLOW: workflow("pytest tests/test_a.py $(cat list.txt)"),
        "list.txt": "tests/test_b.py",
        "tests/test_a.py": "",
        "tests/test_b.py": "def test_b(): pass",
    }
    files[path] = content
    [finding] = checked(repo, files).new
    assert (finding.rule, finding.path) == ("unusable-file", path)
    assert cause in finding.message


@pytest.mark.parametrize(
    "body",
    [
        "x = 'ab'\n" + "x += x\n" * 60,
        "x = [1]\n" + "x = [*x, *x]\n" * 60,
        "x = [0 for a in range(60) for b in range(60) for c in range(60) for d in range(60)]\n",
    ],
    ids=["text", "list", "steps"],
)
def test_code_that_expands_past_the_limits_is_unknown(repo, body):
    outcome = checked(repo, {"tests/test_a.py": body + LEAK})
    assert "past the limits" in outcome.unknown[0]
    assert [finding.rule for finding in outcome.new] == ["env-leak"]


def test_never_run_says_that_it_waits_for_an_unusable_file(repo):
    files = {WORKFLOW: workflow("run data.json"), "data.json": "#" * (2 << 20), "tests/test_a.py": "def test_a(): pass"}
    assert "silent until data.json" in checked(repo, files).cautions[0]
    repo.configure("check", ignore={"data.json": ["unusable-file"]})
    assert [finding.rule for finding in checked(repo).new] == ["never-run"]


def test_a_script_that_expands_past_the_limit_is_unknown(repo):
    script = "a=x\n" + 'a="$a$a $a/"\n' * 500 + "pytest tests"
    outcome = checked(repo, {WORKFLOW: workflow(script), "tests/test_a.py": "def test_a(): pass"})
    assert outcome.new == []
    assert "limit of 100,000 words" in outcome.unknown[0]


def test_a_files_tests_share_one_limit(repo):
    sample = textwrap.dedent("""
        import os
        N = range(64)
    """)
    for number in range(99):
        sample += f"def test_{number}(): os.environ['A{number}'] = [[0 for a in N] for b in N]\n"
    outcome = checked(repo, {"tests/test_a.py": sample})
    assert 0 < len(outcome.new) < 99
    assert len(outcome.new) + len(outcome.unknown) == 99
