"""All but `run` and `exec` must work where Linux's own modules are missing."""

import sys

import pytest

from cardlane.cli import COMMANDS
from support.workspace import REPOSITORY

AS_ON_A_MAC = f"""
import sys, psutil, subprocess, shutil
sys.path.insert(0, {str(REPOSITORY / "tooling")!r})
sys.platform = "darwin"
sys.modules["fcntl"] = sys.modules["pwd"] = sys.modules["cardlane.prctl"] = None
from cardlane.cli import load_command, main
"""


def elsewhere(space, code, *words):
    return space.cardlane(*words, command=[sys.executable, "-c", AS_ON_A_MAC + code])


def test_every_command_loads(space):
    loaded = elsewhere(space, "for name in sys.argv[1:]: print(load_command(name).__name__)", *COMMANDS).expect(0)
    assert len(loaded.stdout.split()) == len(COMMANDS)


@pytest.mark.parametrize(
    ("words", "status", "fragment"),
    [
        (["plan", "--cards", 2], 0, "tests/test_a.py"),
        (["report", "out"], 0, "1 passed"),
        (["devices"], 0, "free"),
        (["run"], 3, "needs Linux"),
        (["exec", "--cards", 1, "--", "true"], 3, "needs Linux"),
    ],
)
def test_only_run_and_exec_need_linux(space, words, status, fragment):
    space.host()
    space.write("tests/test_a.py", "def test_a(): pass")
    space.lane()
    if "report" in words:
        space.run().expect(0)
    elsewhere(space, "sys.exit(main())", *words).expect(status, fragment)
