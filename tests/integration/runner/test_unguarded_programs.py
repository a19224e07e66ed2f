"""A job starts a program that doesn't load cardlane's `sitecustomize`. The supervisor keeps it inside the lease."""

import sys

import pytest

from cardlane.processes.supervisor import CommandSpec
from support.supervising import supervise

IDS = "ASCEND_RT_VISIBLE_DEVICES"
# Only a kill ends it before the supervisor's timeout.
SLEEPING = "-c 'import time; time.sleep(600)'"
OUTSIDE = f"set {IDS}=0, which is outside its lease\n"
WITHOUT = f"started a process without {IDS}, which would make every card visible\n"


def run_script(space, script, **more_env):
    """Run a shell script as a job on cards 2 and 3. Return its status, and what the runner is told."""
    lease = {IDS: "2,3", "CARDLANE_FOREIGN_CARDS": "0,1", "CARDLANE_JOB": str(space.root)}
    env = {"PATH": space.env["PATH"], "PYTHON": sys.executable, **lease, **more_env}
    refusals = space.write("outside-lease", "")
    spec = CommandSpec(["sh", "-c", script], env, str(space.root), "/dev/null", timeout=30, scratch=str(space.root))
    return supervise(spec)["returncode"], refusals.read_text()


@pytest.mark.parametrize(
    ("script", "refusal"),
    [
        (f"export PYTHONPATH=src {IDS}=0; $PYTHON {SLEEPING}", OUTSIDE),
        (f"{IDS}=0 $PYTHON -I -S {SLEEPING}", OUTSIDE),
        (f"env -i $PYTHON {SLEEPING}", WITHOUT),
        (f"{IDS}=0 sleep 600", OUTSIDE),
        (f"sleep 0.1; {IDS}=0 exec setsid --wait sleep 600", OUTSIDE),
    ],
    ids=["PYTHONPATH", "isolated", "no variables", "no Python", "later exec"],
)
def test_it_is_killed_and_the_runner_is_told(space, script, refusal):
    status, refusals = run_script(space, script)
    assert status != 0
    assert refusals.startswith(refusal)


def test_programs_inside_the_lease_are_left_alone(space):
    # As setproctitle does, it overwrites the variables that /proc shows.
    space.write(
        "retitled.py",
        """
        import ctypes, time
        start, end = map(int, open("/proc/self/stat").read().rpartition(")")[2].split()[47:49])
        ctypes.memset(start, 0, end - start)
        time.sleep(0.3)
        """,
    )
    script = f"env -i sleep 0.3 & {IDS}=3 $PYTHON -I -S retitled.py && wait"
    assert run_script(space, script) == (0, "")


def test_a_job_with_the_first_ids_may_drop_the_variable(space):
    script = "env -i $PYTHON -S -c 'import time; time.sleep(0.3)'"
    assert run_script(space, script, CARDLANE_FIRST_IDS="1") == (0, "")


def test_a_child_of_a_cleared_environment_never_starts(quick):
    quick.write("tests/test_a.py", "def test_fine(): pass")
    quick.write(
        "tests/test_b.py",
        """
        import os, subprocess, sys
        from unittest import mock

        def test_cleared():
            with mock.patch.dict(os.environ, clear=True):
                subprocess.run([sys.executable, "-S", "-c", "print('started', file=open('starts', 'a'))"])
        """,
    )
    quick.lane()
    quick.run().expect(0, "started a process without", "2 passed")
    assert quick.read("starts") == "started\n"


def test_the_file_runs_once_more_with_the_card_that_it_wants(space):
    use_card = "import os, time; time.sleep(0 if os.environ['CARDLANE_CARDS'] == '0' else 600)"
    space.write("start.sh", f'export PYTHONPATH=src {IDS}=0\npython -c "{use_card}"')
    space.write("tests/test_a.py", "def test_fine(): pass")
    space.write("tests/test_b.py", "def test_script(): import os; assert os.system('sh start.sh') == 0")
    space.lane(cards=1)
    space.host()
    space.run("--python", sys.executable).expect(0, "outside its lease", "2 passed")
    assert space.starts() == [("test_a", [0]), ("test_b", [1]), ("test_b", [0])]
