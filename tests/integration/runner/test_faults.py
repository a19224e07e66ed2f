"""Whatever a test does, the run is red, the other files run, and no process is left."""

import os
import re
import signal
import sys

import psutil
import pytest

from cardlane.paths import module_command
from support.workspace import HOLDING, REPOSITORY, eventually, finish, is_alive, read_until

SPAWNING = """
import os, signal, subprocess, time

def spawn():
    stubborn = lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN) if {stubborn} else None
    child = subprocess.Popen(["sleep", "600"], start_new_session=True, preexec_fn=stubborn)
    with open("pids", "a") as file:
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


def test_a_test_that_kills_pytest_is_an_error_and_the_rest_of_its_file_runs(space):
    space.write(
        "tests/test_a.py",
        """
        import ctypes, os
        def test_one(): open("calls", "a").write("x")
        def test_exits(): os._exit(0)
        def test_segfaults(): ctypes.string_at(0)
        def test_kills(): os.killpg(0, 9)
        def test_last(): pass
        """,
    )
    space.lane()
    space.run().expect(1, "ERROR tests/test_a.py::test_segfaults", "Fatal Python error", "3 passed, 3 errors")
    assert space.cases() == {
        "test_one": ("passed", ""),
        "test_exits": ("error", "pytest exited with status 0 before its session was over"),
        "test_segfaults": ("error", "pytest was killed by SIGSEGV"),
        "test_kills": ("error", "pytest was killed by SIGKILL"),
        "test_last": ("passed", ""),
        "test_other_file": ("passed", ""),
    }
    assert space.read("calls") == "x"


def test_a_test_that_is_gone_after_a_crash_is_an_error(space):
    code = "import os, pytest\ndef test_exits(): os._exit(0)\n@pytest.mark.parametrize('n', [os.getpid()])\n"
    space.write("tests/test_a.py", code + "def test_random(n): pass")
    space.lane()
    space.run().expect(1, "1 passed, 2 errors", "not run: pytest exited")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("pytest.exit('bye', returncode=0)", "pytest stopped early"),
        ("raise KeyboardInterrupt", "pytest exited with status 2"),
    ],
)
def test_a_test_that_stops_pytest_is_an_error_and_so_are_those_that_it_kept_from_running(space, fault, message):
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


RANKS = """
import multiprocessing
def stuck_in_collective(): time.sleep(600)
def rank(index): os._exit(1) if index else stuck_in_collective()
def test_hangs():
    spawn()
    ranks = [multiprocessing.get_context("spawn").Process(target=rank, args=(index,)) for index in range(2)]
    for process in ranks: process.start()
    with open("pids", "a") as file: print(*(process.pid for process in ranks), file=file)
    for process in ranks: process.join()
"""
IN_C = """
import ctypes
def stuck_in_c():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    while True: ctypes.PyDLL(None).sleep(600)
def test_hangs(): spawn(); stuck_in_c()
"""


def test_a_timeout_dumps_every_stack_and_ends_the_whole_tree(space):
    space.write("tests/test_a.py", SPAWNING.format(stubborn=True) + RANKS)
    space.write("tests/test_b.py", (SPAWNING.format(stubborn=False) + IN_C).replace("test_hangs", "test_holds_the_gil"))
    space.lane(paths=["tests/test_a.py", "tests/test_b.py"], timeout=10, cards=1)
    space.lane("other", paths=["tests/test_z.py"])
    space.run().expect(1)
    timed_out = ("error", "pytest timed out after 10 s")
    assert space.cases() == {
        "test_hangs": timed_out,
        "test_holds_the_gil": timed_out,
        "test_other_file": ("passed", ""),
    }
    ranks, in_c = (error.text for error in space.junit().iter("error"))
    assert "in stuck_in_collective" in ranks
    assert "in test_hangs" in ranks
    assert "in stuck_in_c\n" in in_c
    assert "in stuck_in_collective" in space.read("out/logs/tests.test_a@main.log")
    assert survivors(space) == []


def test_a_child_left_behind_is_ended_before_the_cards_are_reused(space):
    space.write("tests/test_a.py", SPAWNING.format(stubborn=False) + "def test_leaves(): spawn()")
    space.write(
        "tests/test_b.py",
        "import os\ndef test_gone(): assert not os.path.exists('/proc/' + open('pids').read().split()[1])",
    )
    space.lane(cards=4)
    space.run().expect(0, "tests/test_a.py left processes behind, now ended: sleep (pid ", "3 passed")
    assert space.properties()["notes"].startswith("It left processes behind")


def test_much_output_costs_no_memory(space):
    space.write(
        "tests/test_a.py", "import os\ndef test_loud():\n  for _ in range(200): os.write(1, b'x' * 2**20)\n  1 / 0"
    )
    space.lane()
    peak = space.root / "peak"
    code = f"import atexit, shutil; atexit.register(shutil.copyfile, '/proc/self/status', {str(peak)!r})\n"
    code += "from cardlane.cli import main; raise SystemExit(main())"
    outcome = space.run(command=[sys.executable, "-c", code], PYTHONPATH=str(REPOSITORY / "tooling")).expect(1)
    assert len(outcome.text) < 400_000
    assert int(re.search(r"VmHWM:\s*(\d+) kB", peak.read_text())[1]) < 100 << 10
    assert (space.root / "out/report.html").stat().st_size < 200_000
    log = space.root / "out/logs/tests.test_a@main.log"
    assert log.stat().st_size > 200 << 20
    log.unlink()


def test_a_full_disk_is_exit_3_and_blames_no_test(space):
    small_disk = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=1m x out && exec "$@"',
        "-",
    ]
    (space.root / "out").mkdir()
    if space.cardlane("true", command=small_disk).status:
        pytest.skip("this machine allows no private mounts")
    space.write("tests/test_a.py", "def test_loud():\n  for _ in range(5000): print('x' * 999)")
    space.lane(cards=4)
    outcome = space.run(command=[*small_disk, *module_command(sys.executable, "cardlane")])
    outcome.expect(3, "is full: No space left on device", "COULD NOT RUN")
    assert "Traceback" not in outcome.stderr


@pytest.fixture
def hanging(space):
    space.write("tests/test_a.py", HANGING)
    space.lane(cards=4)
    process = space.start("run", "--out", "out")
    read_until(process, "spawned")
    eventually(lambda: "test-started" in space.read("out/events.jsonl"))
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
    with open(space.root / "out/events.jsonl", "a") as record:
        record.write('{"event": "test-finished", "job": 0, "te')
    space.cardlane("report", "out").expect(1, "the run was killed")
    assert space.outcomes() == {"test_hangs": "error", "tests/test_z.py": "error"}
    space.run("--", "tests/test_z.py").expect(0)


def test_a_job_keeps_its_cards_when_both_its_runner_and_its_supervisor_are_killed(space, hanging):
    (supervisor,) = psutil.Process(hanging.pid).children()
    hanging.send_signal(signal.SIGSTOP)
    supervisor.kill()
    hanging.kill()
    finish(hanging)
    try:
        space.run("--wait", 0).expect(3, "card 0: leased by")
    finally:
        for pid in survivors(space):
            os.kill(int(pid), signal.SIGKILL)


def test_a_killed_supervisor_takes_no_other_job_with_it(space):
    space.write("tests/test_a.py", HANGING)
    space.write("tests/test_z.py", HOLDING)
    space.lane()
    process = space.start("run", "--out", "out")
    eventually(lambda: space.seen() and (space.root / "pids").exists() and survivors(space))
    psutil.Process(int(survivors(space)[0])).parent().kill()
    read_until(process, "tests/test_a.py [main]: 1 error")
    space.write("go", "")
    finish(process).expect(1)
    assert space.outcomes() == {"test_hangs": "error", "test_witness": "passed", "test_holds": "passed"}


def test_the_runner_ends_the_tree_of_a_killed_supervisor(space, hanging):
    (supervisor,) = psutil.Process(hanging.pid).children()
    supervisor.kill()
    finish(hanging).expect(1, "lost its supervisor, which was killed by SIGKILL")
    assert survivors(space) == []
    assert space.outcomes() == {"test_hangs": "error", "test_other_file": "passed"}
