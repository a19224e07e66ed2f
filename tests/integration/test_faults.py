"""Whatever a test does, the run is red, the other files run, and no process is left."""

import os
import signal

import psutil
import pytest

from support.workspace import eventually, finish, is_alive, read_until

SPAWNING = """
import os, signal, subprocess, time

def spawn():
    stubborn = lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN) if {stubborn} else None
    child = subprocess.Popen(["sleep", "600"], start_new_session=True, preexec_fn=stubborn)
    with open("pids", "w") as file:
        print(os.getpid(), child.pid, file=file)
    print("spawned")
"""
HANGING = (
    SPAWNING.format(stubborn=False)
    + """
def test_hangs(request):
    request.addfinalizer(lambda: open("torn-down", "w"))
    spawn()
    time.sleep(600)
"""
)


@pytest.fixture(autouse=True)
def _a_later_file(space):
    space.host()
    space.write("tests/test_z.py", "def test_other_file(): pass")


def survivors(space):
    return [pid for pid in (space.root / "pids").read_text().split() if is_alive(pid)]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("os._exit(0)", "pytest exited with status 0 before its session was over"),
        ("ctypes.string_at(0)", "pytest was killed by SIGSEGV"),
        ("os.killpg(0, 9)", "pytest was killed by SIGKILL"),
        ("pytest.exit('bye', returncode=0)", "pytest stopped early"),
        ("raise KeyboardInterrupt", "pytest exited with status 2"),
    ],
)
def test_a_test_that_ends_pytest_is_an_error_and_so_are_those_that_it_kept_from_running(space, fault, message):
    code = f"import ctypes, os, pytest\ndef test_one(): pass\ndef test_two(): {fault}\ndef test_three(): pass"
    space.write("tests/test_a.py", code)
    space.lane()
    space.run().expect(1)
    assert space.cases() == {
        "test_one": ("passed", ""),
        "test_two": ("error", message),
        "test_three": ("error", f"not run: {message}"),
        "test_other_file": ("passed", ""),
    }


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("test_a.py", "import os; os._exit(0)"),
        ("test_a.py", "import atexit, os\natexit.register(os._exit, 3)\ndef test_fine(): pass"),
        ("conftest.py", "import nothing_here"),
    ],
)
def test_a_failure_outside_any_test_is_the_files(space, name, code):
    space.write("tests/test_a.py", "")
    space.write(f"tests/{name}", code)
    space.lane()
    space.run().expect(1)
    assert space.outcomes()["tests/test_a.py"] == "error"


def test_tests_after_a_stop_at_the_first_failure_are_skipped(space):
    space.write("tests/test_a.py", "def test_one(): assert False\ndef test_two(): pass")
    space.lane()
    space.run("--", "-x").expect(1)
    assert space.cases()["test_two"] == ("skipped", "not run: pytest stopped early")


def test_a_timeout_ends_the_whole_tree(space):
    space.write("tests/test_a.py", SPAWNING.format(stubborn=True) + "def test_hangs(): spawn(); time.sleep(600)")
    space.lane(paths=["tests/test_a.py"], timeout=6)
    space.lane("other", paths=["tests/test_z.py"])
    space.run().expect(1)
    assert space.cases() == {"test_hangs": ("error", "pytest timed out after 6 s"), "test_other_file": ("passed", "")}
    assert survivors(space) == []


def test_a_child_left_behind_is_ended_before_the_cards_are_reused(space):
    space.write("tests/test_a.py", SPAWNING.format(stubborn=False) + "def test_leaves(): spawn()")
    space.write(
        "tests/test_b.py",
        "import os\ndef test_gone(): assert not os.path.exists('/proc/' + open('pids').read().split()[1])",
    )
    space.lane()
    space.run().expect(0, "tests/test_a.py left processes behind, now ended: sleep (pid ", "3 passed")


@pytest.fixture
def hanging(space):
    space.write("tests/test_a.py", HANGING)
    space.lane(cards=4)
    process = space.start("run", "--out", "out")
    read_until(process, "spawned")
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cleans_up_and_writes_the_reports(space, hanging, number):
    os.killpg(hanging.pid, number)
    assert finish(hanging).expect(128 + number).last_line.startswith("cardlane: INTERRUPTED")
    assert survivors(space) == []
    assert space.outcomes() == {"test_hangs": "error", "tests/test_z.py": "error"}
    assert (space.root / "torn-down").exists()


def test_a_signal_ends_a_wait(space, hanging):
    waiting = space.start("run")
    read_until(waiting, "Waiting")
    waiting.terminate()
    finish(waiting).expect(128 + signal.SIGTERM, "INTERRUPTED")


def test_jobs_end_by_themselves_when_the_runner_is_killed(space, hanging):
    hanging.kill()
    finish(hanging)
    eventually(lambda: not survivors(space))
    space.run("--", "tests/test_z.py").expect(0)


def test_the_runner_ends_the_tree_of_a_killed_supervisor(space, hanging):
    (supervisor,) = psutil.Process(hanging.pid).children()
    supervisor.kill()
    finish(hanging).expect(1, "lost its supervisor, which was killed by SIGKILL")
    assert survivors(space) == []
    assert space.outcomes() == {"test_hangs": "error", "test_other_file": "passed"}
