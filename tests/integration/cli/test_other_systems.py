"""All commands but `run` and `exec` must work where Linux's own modules are missing."""

import sys

import pytest

from cardlane.cli import COMMANDS
from support.in_process import without_coverage
from support.quality import block
from support.workspace import REPOSITORY

AS_ON_A_MAC = block(f"""
    import sys, psutil, subprocess, shutil

    sys.path.insert(0, {str(REPOSITORY / "tooling")!r})
    sys.platform = "darwin"
    for name in ("fcntl", "pwd", "cardlane.prctl"):
        sys.modules[name] = None

    from cardlane.cli import load_command, main
""")


@pytest.fixture(autouse=True)
def _skip_measuring(space):
    # The subject is which modules get imported, and coverage would import some of its own.
    space.env = without_coverage(space.env)


def run_as_on_a_mac(space, code, *args):
    return space.cardlane(*args, command=[sys.executable, "-c", AS_ON_A_MAC + block(code)])


def test_every_command_loads(space):
    code = """
        for name in sys.argv[1:]:
            print(load_command(name).__name__)
    """
    outcome = run_as_on_a_mac(space, code, *COMMANDS).expect(0)
    assert len(outcome.stdout.split()) == len(COMMANDS)


@pytest.mark.parametrize(
    ("args", "status", "fragment"),
    [
        (["plan", "--cards", 2], 0, "tests/test_a.py"),
        (["report", "out"], 0, "1 passed"),
        (["devices"], 0, "free"),
        (["run"], 3, "needs Linux"),
        (["exec", "--cards", 1, "--", "true"], 3, "needs Linux"),
    ],
    ids=["plan", "report", "devices", "run", "exec"],
)
def test_only_run_and_exec_need_linux(space, args, status, fragment):
    space.host()
    space.write("tests/test_a.py", "def test_a(): pass")
    space.lane()
    if "report" in args:
        space.run().expect(0)
    run_as_on_a_mac(space, "sys.exit(main())", *args).expect(status, fragment)
