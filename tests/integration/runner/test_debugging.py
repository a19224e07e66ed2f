"""`--pdb`, `--trace` and `breakpoint()`, on a real pseudo-terminal and without one."""

import signal
import termios
import time

import pytest

from support.terminal import exit_status, on_terminal
from support.workspace import eventually, is_alive

PROMPT = "(Pdb) "
STOPS = """
    import os

    def test_stops():
        answer = 41
        print("printed" + " before")
        breakpoint()
        print("printed" + " by a step")
        assert answer == 42
"""
# Each of its two children stops, and then waits for the other.
RANKS = """
    import multiprocessing

    def work(name, barrier):
        breakpoint()
        barrier.wait()
        print(name)

    if __name__ == "__main__":
        barrier = multiprocessing.Barrier(2)
        children = [multiprocessing.Process(target=work, args=(name, barrier)) for name in "ab"]
        for child in children:
            child.start()
        for child in children:
            child.join()
        reason = 6 * 7
        raise ValueError
"""


def ask(terminal, line):
    """Type a line at the prompt, and return all that appears before the next prompt."""
    terminal.sendline(line)
    terminal.expect_exact(PROMPT)
    return terminal.before


def start(space, *words):
    """Start a run, and wait for its first prompt."""
    terminal = on_terminal(space, "run", "--out", "out", *words)
    terminal.delaybeforesend = None
    terminal.expect_exact(PROMPT)
    return terminal


def has_usual_modes(terminal):
    usual = termios.ECHO | termios.ICANON | termios.ISIG
    return termios.tcgetattr(terminal.child_fd)[3] & usual == usual


def test_a_breakpoint_has_the_terminal_to_itself_and_outlasts_the_timeout(space):
    space.write("tests/test_a.py", STOPS)
    space.write(
        "other/test_b.py",
        """
        import os, time

        def test_other():
            while not os.path.exists("go"):
                time.sleep(0.02)
            open("done", "w")
            breakpoint()
        """,
    )
    space.lane(timeout=8, test_timeout=7)
    space.lane("other", paths=["other"])
    terminal = start(space)
    assert "printed before" in terminal.before
    space.write("go", "")
    eventually((space.root / "done").exists)
    timeout_at = space.events("job-started")[-1]["time"] + 8.5
    eventually(lambda: time.time() > timeout_at)

    terminal.sendintr()
    terminal.expect_exact(PROMPT)
    assert "KeyboardInterrupt" in terminal.before
    screen = ask(terminal, "!answer += 1") + ask(terminal, "next")
    assert "printed by a step" in screen
    assert "test_b" not in screen
    assert "of other/test_b.py [other]" in ask(terminal, "continue")
    terminal.sendline("continue")
    terminal.expect_exact("PASSED (ascend backend): 2 passed")
    assert has_usual_modes(terminal)
    assert exit_status(terminal) == 0


def test_pdb_runs_one_job_at_a_time_and_quitting_ends_the_run(space):
    for name in "ab":
        space.write(f"tests/test_{name}.py", "def test_bad():\n    value = 6 * 7\n    assert value == 0")
    space.lane(timeout=0.01, test_timeout=0.01)
    terminal = start(space, "--retries", "1", "--", "--pdb")
    assert "assert 42 == 0" in terminal.before
    assert "\r\n43\r\n" in ask(terminal, "p value + 1")
    terminal.sendeof()
    assert exit_status(terminal) == 128 + signal.SIGINT
    assert len(space.events("job-started")) == 1
    assert space.outcomes()["test_bad"] == "failure"


def test_a_script_is_traced_its_children_take_turns_and_its_failure_is_debugged(space):
    space.write("ranks.py", RANKS)
    space.lane(paths=["ranks.py"], command=["bash", "-c", "python $0; exit $?", "{file}"])
    terminal = start(space, "--pdb", "--trace")
    assert "-> import multiprocessing" in terminal.before
    assert "-> barrier.wait()" in ask(terminal, "continue")
    first = ask(terminal, "p name")
    assert "Debugging process" in ask(terminal, "next")
    assert ask(terminal, "p name") != first
    assert "-> print(name)" in ask(terminal, "continue")
    assert "-> raise ValueError" in ask(terminal, "continue")
    assert "42" in ask(terminal, "p reason")
    terminal.sendline("quit")
    terminal.expect_exact("the command exited with status 1")
    assert exit_status(terminal) == 1


def test_after_quit_the_other_job_gets_no_prompt(space):
    for name in "ab":
        space.write(f"tests/test_{name}.py", STOPS)
    space.lane()
    terminal = start(space)
    terminal.sendline("quit")
    assert exit_status(terminal) == 128 + signal.SIGINT
    assert PROMPT not in terminal.before
    assert "you quit the debugger" in terminal.before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_ended_at_a_prompt_leaves_a_usable_terminal_and_no_process(space, number):
    space.write("stops.py", "import os\nopen('pid', 'w').write(str(os.getpid()))\nbreakpoint()\npass")
    space.lane(paths=["stops.py"], command=["python", "{file}"])
    terminal = start(space)
    assert not has_usual_modes(terminal)
    terminal.kill(number)
    eventually(lambda: has_usual_modes(terminal) and not is_alive(space.read("pid")))
    terminal.close()


class TestWithoutATerminal:
    @pytest.fixture(autouse=True)
    def _a_lane(self, quick):
        quick.write("tests/test_a.py", STOPS + "\n    def test_next(): pass")
        quick.lane()

    @pytest.mark.parametrize("words", [["--pdb"], ["--", "-x", "--trace"]])
    def test_the_options_are_refused_before_a_card_is_looked_at(self, quick, words):
        quick.run(*words).expect(2, f"{words[-1]} needs a terminal")
        assert not (quick.bin / "calls").exists()

    def test_a_breakpoint_fails_its_test_alone(self, quick):
        quick.run().expect(1, "tests/test_a.py:7 needs a terminal, and this run has none", "1 passed, 1 failed")

    def test_pdb_in_pytests_settings_leaves_the_failure_as_it_is(self, quick):
        quick.write("tests/test_a.py", "def test_bad(): assert 1 == 2\ndef test_next(): pass")
        quick.run(PYTEST_ADDOPTS="--pdb").expect(1, "assert 1 == 2", "1 passed, 1 failed")

    def test_a_job_that_waits_for_a_thread_with_a_breakpoint_is_ended(self, quick, monkeypatch):
        monkeypatch.setattr("cardlane.runner.forgotten_breakpoints.GRACE_SECONDS", 0.2)
        quick.write(
            "tests/test_a.py",
            """
            import queue, threading

            def test_waits():
                answers = queue.Queue()
                threading.Thread(target=lambda: answers.put(breakpoint())).start()
                answers.get()
            """,
        )
        quick.run().expect(1, "tests/test_a.py:6 needs a terminal", "so it was ended")
