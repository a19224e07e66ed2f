"""The real nox, on a project whose noxfile calls `register()`."""

import os
import signal
import sys

import pytest

from cardlane.environments import cache_folder
from support.workspace import REPOSITORY, WITNESS, eventually, finish, is_alive, read_until

NOXFILE = f"""
import sys
sys.path.insert(0, {str(REPOSITORY / "tooling")!r})
import nox
from cardlane.sessions import register

register()

@nox.session(python=False)
def own(session): pass
"""
NOX = [sys.executable, "-m", "nox"]


@pytest.fixture
def nox(space):
    space.write("noxfile.py", NOXFILE)
    # The tools' environments are shared with this repository's own sessions, so the tests build none.
    space.env["CARDLANE_CACHE_DIR"] = str(cache_folder())
    return lambda *words, **options: space.cardlane(*words, command=NOX, timeout=600, **options)


def test_the_sessions_and_which_run_by_default(space, nox):
    space.lane("2cards", paths=["not yet there"])
    listed = [line.split()[:2] for line in nox("--list").expect(0).stdout.splitlines() if line[:2] in ("* ", "- ")]
    assert listed == [["*", "lint"], ["*", "typecheck"], ["*", "unit"], ["-", "e2e"], ["-", "e2e-2cards"], ["*", "own"]]


def test_a_config_error_is_one_message(space, nox):
    space.lane(crads=2)
    assert "Traceback" not in nox("--list").expect(1, "Did you mean 'cards'?").text


def test_words_are_sorted_between_cardlane_and_pytest(space, nox):
    space.host()
    space.lane("2cards")
    space.write(
        "tests/test_a.py",
        WITNESS + "def test_bad(): assert False\ndef test_out(request): assert request.config.option.out",
    )
    space.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--out')")
    words = ["-k", "not bad", "--out", "../out", "--any-chip", "--wait=0", "--", "--out=for-pytest"]
    nox("-f", "../noxfile.py", "-s", "e2e-2cards", "--", *words, cwd=space.root / "tests").expect(0)
    assert space.outcomes() == {"test_witness": "passed", "test_out": "passed"}
    nox("-s", "e2e").expect(1, "FAILED (ascend backend)")


@pytest.mark.parametrize(
    "stop", [lambda process: process.terminate(), lambda process: os.killpg(process.pid, signal.SIGINT)]
)
def test_a_signal_to_nox_cleans_up_and_writes_the_reports(space, nox, stop):
    space.host()
    space.lane()
    space.write("tests/test_a.py", "import os, time\ndef test_hangs(): print('pid', os.getpid()); time.sleep(600)")
    process = space.start("-s", "e2e", "--", "--out", "out", command=NOX)
    pid = read_until(process, " pid ").split()[-1]
    stop(process)
    assert finish(process).status != 0
    eventually(lambda: not is_alive(pid))
    assert space.outcomes() == {"test_hangs": "error"}


def test_lint_runs_both_checks_and_changes_nothing(space, nox):
    space.write("pyproject.toml", '[tool.ruff]\nfix = true\nexclude = ["noxfile.py"]\n')
    untidy = space.write("src/untidy.py", "import os\nx=1\n")
    space.write("src/tidy.py", "x = 1\n")
    nox("-s", "lint").expect(1, "F401", "lint: ruff check failed, ruff format failed")
    assert untidy.read_text() == "import os\nx=1\n"
    space.cardlane("lint", "--", "tidy.py", cwd=space.root / "src").expect(0)
    space.cardlane("lint", "--", "--no-such-flag").expect(2)


def test_typecheck(space, nox):
    space.write("pyproject.toml", '[tool.mypy]\nfiles = ["a.py"]\n')
    space.write("a.py", "x: int = 'one'")
    space.write("b.py", "x: int = 1")
    nox("-s", "typecheck").expect(1, "Incompatible types")
    space.cardlane("typecheck", "--", "b.py").expect(0)


def test_unit_reports_coverage_and_keeps_the_projects_floor(space, nox):
    space.write("pyproject.toml", '[tool.coverage.report]\ninclude = ["half.py"]\nfail_under = 90\n')
    space.write("half.py", "def one():\n    return 1\ndef two():\n    return 2\n")
    space.write(
        "test_half.py", "import half\ndef test_one(): assert half.one() == 1\ndef test_two(): assert half.two() == 2"
    )
    space.env = {name: value for name, value in space.env.items() if not name.startswith("COVERAGE_")}
    nox("-s", "unit").expect(0, "2 passed", "100%")
    space.cardlane("unit", "--", "-k", "one").expect(1, "75%")
    space.cardlane("unit", "--", "-k", "none_at_all").expect(4)
