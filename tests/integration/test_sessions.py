"""The real nox, on a project whose noxfile calls `register()`."""

import os
import signal
import sys

import pytest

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
    space.use_real_tools()
    return lambda *words, **options: space.cardlane(*words, command=NOX, timeout=600, **options)


def test_the_sessions_and_which_run_by_default(space, nox):
    space.lane("2cards", paths=["not yet there"])
    listed = [line.split()[:2] for line in nox("--list").expect(0).stdout.splitlines() if line[:2] in ("* ", "- ")]
    assert listed == [
        ["*", "lint"],
        ["-", "format"],
        ["*", "typecheck"],
        ["*", "unit"],
        ["-", "e2e"],
        ["-", "e2e-2cards"],
        ["*", "own"],
    ]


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
    ("send", "number"), [(os.kill, signal.SIGTERM), (os.kill, signal.SIGINT), (os.killpg, signal.SIGINT)]
)
def test_a_signal_to_nox_cleans_up_and_writes_the_reports(space, nox, send, number):
    space.host()
    space.lane()
    space.write("tests/test_a.py", "import os, time\ndef test_hangs(): print('pid', os.getpid()); time.sleep(600)")
    process = space.start("-s", "e2e", "--", "--out", "out", command=NOX)
    pid = read_until(process, " pid ").split()[-1]
    send(process.pid, number)
    assert finish(process, timeout=60).status != 0
    eventually(lambda: not is_alive(pid))
    assert space.outcomes() == {"test_hangs": "error"}


def test_the_quality_sessions_take_paths_and_options(space, nox):
    space.write("pyproject.toml", '[tool.ruff]\nexclude = ["noxfile.py"]\n')
    untidy = space.write("src/test_untidy.py", "import os\ndef test_x(): x:int='one'; assert x\n")
    nox("-s", "lint", "--", "src", "--select", "F401").expect(1, "ruff check failed (1); ruff format failed (1)")
    nox("-s", "typecheck", "--", "--check-untyped-defs", "src").expect(1, "Incompatible types")
    nox("-s", "unit", "--", "src", "-q").expect(0, "1 passed")
    nox("-f", "../noxfile.py", "-s", "format", "--", "test_untidy.py", cwd=untidy.parent).expect(0)
    assert untidy.read_text().startswith("def test_x():\n")
