"""Whatever a test does, the run is red, the other files run, and no process is left."""

import os
import re
import signal
import sys
import time

import psutil
import pytest

from cardlane.paths import module_command
from support.clocks import advance, install_clock
from support.tables import Chip, info_table
from support.workspace import HOLDING, REPOSITORY, eventually, finish, is_alive, read_until

OTHER_FILE = "def test_other_file(): pass"
SPAWNING = """
    import os, signal, subprocess, time

    def note_pids(*pids):
        with open("pids", "a") as file:
            print(*pids, file=file)

    def spawn(preexec_fn=None):
        child = subprocess.Popen(["sleep", "600"], start_new_session=True, preexec_fn=preexec_fn)
        note_pids(os.getpid(), child.pid)
        print("spawned")
"""
HANGING = f"""{SPAWNING}
    def test_hangs(request):
        request.addfinalizer(lambda: open("torn-down", "w"))
        spawn()
        time.sleep(600)
"""


def survivors(workspace):
    return [pid for pid in workspace.read("pids").split() if is_alive(pid)]


class TestPytestEndsEarly:
    @pytest.fixture(autouse=True)
    def _a_later_file(self, quick):
        quick.write("tests/test_z.py", OTHER_FILE)
        quick.lane()

    def test_a_test_that_kills_pytest_is_an_error_and_the_rest_of_its_file_runs(self, quick):
        quick.write(
            "tests/test_a.py",
            """
            import ctypes, os

            def test_one(): open("calls", "a").write("x")
            def test_exits(): os._exit(0)
            def test_segfaults(): ctypes.string_at(0)
            def test_kills(): os.kill(os.getpid(), 9)
            def test_last(): pass
            """,
        )
        quick.run().expect(1, "ERROR tests/test_a.py::test_segfaults", "Fatal Python error", "3 passed, 3 errors")
        assert quick.cases() == {
            "test_one": ("passed", ""),
            "test_exits": ("error", "pytest exited with status 0 before its session was over"),
            "test_segfaults": ("error", "pytest was killed by SIGSEGV"),
            "test_kills": ("error", "pytest was killed by SIGKILL"),
            "test_last": ("passed", ""),
            "test_other_file": ("passed", ""),
        }
        assert quick.read("calls") == "x"

    def test_a_test_with_another_id_after_a_crash_runs_unless_its_function_crashed(self, quick):
        quick.write(
            "tests/test_a.py",
            """
            import os, pytest

            def test_exits(): os._exit(0)

            @pytest.mark.parametrize("n", [os.getpid()])
            def test_random(n): pass

            @pytest.mark.parametrize("n", [os.getpid(), -os.getpid()])
            def test_random_and_exits(n): os._exit(0)
            """,
        )
        quick.run().expect(1, "2 passed, 3 errors", "not run: pytest exited")

    @pytest.mark.parametrize(
        ("statement", "message"),
        [
            ("pytest.exit('bye', returncode=0)", "pytest stopped early"),
            ("raise KeyboardInterrupt", "pytest exited with status 2"),
        ],
    )
    def test_a_test_that_stops_pytest_is_an_error_and_so_are_those_after_it(self, quick, statement, message):
        quick.write(
            "tests/test_a.py",
            f"""
            import pytest

            def test_one(): pass
            def test_two(): {statement}
            def test_three(): pass
            """,
        )
        quick.run().expect(1)
        assert quick.cases() == {
            "test_one": ("passed", ""),
            "test_two": ("error", message),
            "test_three": ("error", f"not run: {message}"),
            "test_other_file": ("passed", ""),
        }

    @pytest.mark.parametrize(
        ("name", "code"), [("test_a.py", "import os; os._exit(0)"), ("conftest.py", "import nothing_here")]
    )
    def test_a_failure_before_any_test_is_the_files(self, quick, name, code):
        quick.write("tests/test_a.py", "")
        quick.write(f"tests/{name}", code)
        quick.run().expect(1)
        assert quick.outcomes()["tests/test_a.py"] == "error"

    def test_tests_after_a_stop_at_the_first_failure_are_skipped(self, quick):
        quick.write(
            "tests/test_a.py",
            """
            def test_one(): assert False
            def test_two(): pass
            """,
        )
        quick.run("--", "-x").expect(1)
        assert quick.cases()["test_two"] == ("skipped", "not run: pytest stopped early")


def test_a_test_that_kills_its_group_is_an_error_and_a_failure_at_exit_is_the_files(space):
    space.write(
        "tests/test_a.py",
        """
        import atexit, os

        def test_kills(): os.killpg(0, 9)
        def test_last(): atexit.register(os._exit, 3)
        """,
    )
    space.lane()
    space.run().expect(1)
    assert space.cases() == {
        "test_kills": ("error", "pytest was killed by SIGKILL"),
        "test_last": ("passed", ""),
        "tests/test_a.py": ("error", "pytest exited with status 3"),
    }


STUCK_RANKS = f"""{SPAWNING}
    import multiprocessing

    def stuck_in_collective():
        open("rank-is-stuck", "w")
        time.sleep(600)

    def rank(index):
        if index == 1:
            os._exit(1)
        stuck_in_collective()

    def test_hangs():
        spawn(lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN))
        ranks = [multiprocessing.get_context("spawn").Process(target=rank, args=(index,)) for index in range(2)]
        for process in ranks:
            process.start()
            note_pids(process.pid)
        for process in ranks:
            process.join()
"""
STUCK_IN_C = f"""{SPAWNING}
    import ctypes

    def stuck_in_c():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        open("c-is-stuck", "w")
        while True:
            ctypes.PyDLL(None).sleep(600)

    def test_holds_the_gil():
        spawn()
        stuck_in_c()
"""


def test_a_pytest_that_ends_in_good_order_at_the_timeout_has_still_timed_out(space, tmp_path):
    space.write("tests/test_a.py", HOLDING)
    space.lane(timeout=500)
    clock_file = install_clock(space)
    process = space.start("run", "--out", "out", "--stream")
    read_until(process, "holding")
    advance(clock_file, 500)
    assert "didn't exit" not in finish(process).expect(1).text
    assert space.cases()["test_holds"] == ("error", "pytest timed out after 500 s")


def test_a_timeout_dumps_every_stack_and_ends_the_whole_tree(space, tmp_path):
    space.write("tests/test_a.py", STUCK_RANKS)
    space.write("tests/test_b.py", STUCK_IN_C)
    space.write("tests/test_z.py", OTHER_FILE)
    space.lane(paths=["tests/test_a.py", "tests/test_b.py"], timeout=500, cards=1)
    space.lane("other", paths=["tests/test_z.py"], timeout=100_000)
    clock_file = install_clock(space)
    process = space.start("run", "--out", "out", TMPDIR=str(tmp_path))

    def stacks():
        return "".join(file.read_text() for file in tmp_path.glob("cardlane-*/job-*/stacks"))

    eventually(lambda: len(list(space.root.glob("*-is-stuck"))) == 2)
    advance(clock_file, 500)
    eventually(lambda: "in stuck_in_collective" in stacks() and "in stuck_in_c\n" in stacks())
    # What is left is the time that a job gets to end by itself.
    while process.poll() is None:
        advance(clock_file, 1)
        time.sleep(0.05)

    finish(process).expect(1)
    assert space.cases() == {
        "test_hangs": ("error", "pytest timed out after 500 s"),
        "test_holds_the_gil": ("error", "pytest timed out after 500 s"),
        "test_other_file": ("passed", ""),
    }
    ranks, in_c = (error.text for error in space.junit().iter("error"))
    assert "in stuck_in_collective" in ranks
    assert "in test_hangs" in ranks
    assert "in stuck_in_c\n" in in_c
    assert "in stuck_in_collective" in space.read("out/logs/tests.test_a@main.log")
    assert survivors(space) == []


def test_a_child_left_behind_is_ended_before_the_cards_are_reused(space):
    space.write("tests/test_a.py", SPAWNING + "    def test_leaves(): spawn()")
    space.write(
        "tests/test_b.py",
        """
        import os

        def test_gone():
            _, child = open("pids").read().split()
            assert not os.path.exists(f"/proc/{child}")
        """,
    )
    space.lane(cards=4)
    space.run().expect(0, "tests/test_a.py left processes behind, now ended: sleep (pid ", "2 passed")
    assert space.properties()["notes"].startswith("It left processes behind")


def test_much_output_costs_no_memory(space):
    space.write(
        "tests/test_a.py",
        """
        import os

        def test_loud():
            for _ in range(200):
                os.write(1, b"x" * 2**20)
            assert False
        """,
    )
    measured_cardlane = space.write(
        "../measured_cardlane.py",
        """
        import atexit, shutil
        from cardlane.cli import main

        atexit.register(shutil.copyfile, "/proc/self/status", "status")
        raise SystemExit(main())
        """,
    )
    space.lane()
    outcome = space.run(command=[sys.executable, measured_cardlane], PYTHONPATH=str(REPOSITORY / "tooling")).expect(1)
    assert len(outcome.text) < 400_000
    peak_kilobytes = int(re.search(r"VmHWM:\s*(\d+) kB", space.read("status"))[1])
    assert peak_kilobytes < 100 << 10
    assert (space.root / "out/report.html").stat().st_size < 200_000
    log = space.root / "out/logs/tests.test_a@main.log"
    assert log.stat().st_size > 200 << 20
    log.unlink()


def test_a_full_disk_is_exit_3_and_blames_no_test(space):
    mount = 'mount -t tmpfs -o size=1m x out && exec "$@"'
    on_a_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "-"]
    (space.root / "out").mkdir()
    if space.cardlane("true", command=on_a_small_disk).status:
        pytest.skip("this machine allows no private mounts")
    space.write(
        "tests/test_a.py",
        """
        def test_loud():
            for _ in range(5000):
                print("x" * 999)
        """,
    )
    space.write("tests/test_z.py", OTHER_FILE)
    space.lane(cards=4)
    outcome = space.run(command=[*on_a_small_disk, *module_command(sys.executable, "cardlane")])
    outcome.expect(3, "is full: No space left on device", "COULD NOT RUN")
    assert "Traceback" not in outcome.stderr


class TestSignals:
    @pytest.fixture
    def hanging(self, quick):
        """A real run whose first job hangs, with all the cards."""
        quick.write("tests/test_a.py", HANGING)
        quick.write("tests/test_z.py", OTHER_FILE)
        quick.lane(cards=4)
        process = quick.start("run", "--out", "out", "--stream")
        read_until(process, "spawned")
        eventually(lambda: "test-started" in quick.read("out/events.jsonl"))
        return process

    @pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
    def test_a_signal_cleans_up_and_writes_the_reports(self, quick, hanging, number):
        os.killpg(hanging.pid, number)
        assert finish(hanging).expect(128 + number).last_line.startswith("cardlane: INTERRUPTED")
        assert survivors(quick) == []
        assert quick.outcomes() == {"test_hangs": "error", "tests/test_z.py": "error"}
        assert (quick.root / "torn-down").exists()

    def test_a_signal_ends_a_wait(self, quick):
        quick.host(info_table("a2", [Chip(0, pids=[7])]))
        quick.write("tests/test_z.py", OTHER_FILE)
        quick.lane(cards=1)
        waiting = quick.start("run")
        read_until(waiting, "Waiting")
        waiting.terminate()
        finish(waiting).expect(128 + signal.SIGTERM, "INTERRUPTED")

    def test_jobs_end_by_themselves_when_the_runner_is_killed(self, quick, hanging):
        hanging.kill()
        finish(hanging)
        eventually(lambda: not survivors(quick))
        with open(quick.root / "out/events.jsonl", "a") as record:
            record.write('{"event": "test-finished", "job": 0, "te')
        quick.cardlane("report", "out").expect(1, "the run was killed")
        assert quick.outcomes() == {"test_hangs": "error", "tests/test_z.py": "error"}
        quick.run("--", "tests/test_z.py").expect(0)

    def test_a_job_keeps_its_cards_when_both_its_runner_and_its_supervisor_are_killed(self, quick, hanging):
        [supervisor] = psutil.Process(hanging.pid).children()
        hanging.send_signal(signal.SIGSTOP)
        supervisor.kill()
        hanging.kill()
        finish(hanging)
        try:
            quick.run("--wait", 0).expect(3, "card 0: leased by")
        finally:
            for pid in survivors(quick):
                os.kill(int(pid), signal.SIGKILL)

    def test_the_runner_ends_the_tree_of_a_killed_supervisor_and_no_other_job(self, space):
        space.write("tests/test_a.py", HANGING)
        space.write("tests/test_z.py", HOLDING)
        space.lane()
        process = space.start("run", "--out", "out")
        eventually(lambda: space.seen() and (space.root / "pids").exists() and survivors(space))
        psutil.Process(int(survivors(space)[0])).parent().kill()
        read_until(process, "tests/test_a.py [main]: 1 error")
        assert survivors(space) == []
        space.write("go", "")
        finish(process).expect(1, "lost its supervisor, which was killed by SIGKILL")
        assert space.outcomes() == {"test_hangs": "error", "test_witness": "passed", "test_holds": "passed"}
