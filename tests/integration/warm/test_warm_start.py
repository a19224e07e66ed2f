"""Jobs that start from a warm process. A made-up `torch` notes each time that it is really imported."""

import os
import signal
import sys

import pytest

from support.workspace import eventually, finish, is_alive, read_until

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="the warm start needs Python 3.11")

TORCH = """
    import os

    SETTING = os.environ.get("MY_TORCH_SETTING")
    state = []
    with open(os.environ["IMPORTS_FILE"], "a") as file:
        print(os.getpid(), file=file)
"""
SMALL_TEST = """
    import torch

    def test_state_is_fresh():
        assert torch.state == []
        torch.state.append(1)
"""


@pytest.fixture
def project(space):
    space.write(space.bin / "site/torch/__init__.py", TORCH)
    space.env |= {"PYTHONPATH": str(space.bin / "site"), "IMPORTS_FILE": str(space.bin / "imports")}
    space.lane(cards=1, timeout=100)
    return space


def run(project, *words):
    return project.run("--backend", "virtual", "--python", sys.executable, *words)


def imports_of_torch(project):
    return len((project.bin / "imports").read_text().split())


def test_a_run_imports_torch_once_for_lanes_of_both_chips(project):
    project.lane("other", cards=1, chip="a3", paths=["more"])
    for name in ("tests/test_a.py", "tests/test_b.py", "more/test_c.py"):
        project.write(name, SMALL_TEST)
    outcome = run(project).expect(0, "3 passed")
    assert "left processes behind" not in outcome.text
    assert imports_of_torch(project) == 1


def test_the_setting_turns_it_off(project):
    project.configure("virtual", warm_start=False)
    project.write("tests/test_a.py", SMALL_TEST)
    project.write("tests/test_b.py", SMALL_TEST)
    run(project).expect(0, "2 passed")
    assert imports_of_torch(project) == 2


def test_real_cards_never_start_warm(project):
    project.host()
    project.write("tests/test_a.py", SMALL_TEST)
    project.write("tests/test_b.py", SMALL_TEST)
    project.run("--python", sys.executable).expect(0, "2 passed")
    assert imports_of_torch(project) == 2


def test_a_spawned_process_is_a_real_child_with_nothing_of_its_parents(project):
    project.write("helper.py", "")
    project.write(
        "worker.py",
        """
        import multiprocessing, os, sys

        def report(queue, depth):
            import torch
            queue.put((depth, os.getppid(), list(torch.state), "helper" in sys.modules, os.environ["LATE"]))
            if depth == 1:
                torch.state.append("child")
                child = multiprocessing.get_context("spawn").Process(target=report, args=(queue, 2))
                child.start()
                child.join()
                sys.exit(7)
        """,
    )
    project.write(
        "tests/test_spawn.py",
        """
        import multiprocessing, os
        import helper, torch, worker

        def test_spawn():
            torch.state.append("parent")
            os.environ["LATE"] = "set late"
            context = multiprocessing.get_context("spawn")
            queue = context.SimpleQueue()
            child = context.Process(target=worker.report, args=(queue, 1))
            child.start()
            child.join()
            assert child.exitcode == 7
            assert queue.get() == (1, os.getpid(), [], False, "set late")
            assert queue.get() == (2, child.pid, [], False, "set late")
        """,
    )
    run(project).expect(0, "1 passed")
    assert imports_of_torch(project) == 1


def test_a_script_sees_what_it_would_see_in_a_fresh_interpreter(project):
    project.write(
        "tools/look.py",
        """
        import atexit, json, os, resource, signal, sys

        atexit.register(print, "at exit", file=sys.stderr)
        seen = {
            "argv": sys.argv,
            "orig_argv": sys.orig_argv,
            "main": [__name__, __file__, sys.modules["__main__"].__file__],
            "path": sys.path,
            "cwd": os.getcwd(),
            "mark": os.environ["MARK"],
            "stdin": sys.stdin.read(),
            "passed": os.read(int(sys.argv[1]), 10).decode(),
            "leads_session": os.getsid(0) == os.getpid(),
            "umask": os.umask(0),
            "hangup": signal.getsignal(signal.SIGHUP) == signal.SIG_IGN,
            "files": resource.getrlimit(resource.RLIMIT_NOFILE),
        }
        print(json.dumps(["torch" in sys.modules, seen]))
        sys.exit(3)
        """,
    )
    project.write(
        "tests/test_script.py",
        """
        import json, os, resource, signal, subprocess, sys
        import pytest

        def look(words, **options):
            read_end, write_end = os.pipe()
            os.write(write_end, b"hello")
            os.dup2(read_end, 40)
            env = {**os.environ, "MARK": "a b", "PYTHONPATH": os.environ["PYTHONPATH"] + ":extra"}
            done = subprocess.run(
                [sys.executable, *words, "40"], cwd="tools", env=env, input="typed", pass_fds=[40],
                capture_output=True, text=True, start_new_session=True, **options,
            )
            assert (done.returncode, done.stderr) == (3, "at exit\\n")
            return json.loads(done.stdout)

        @pytest.mark.parametrize("words", [["look.py"], ["-m", "look"]])
        def test_same(words):
            os.umask(0o027)
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_NOFILE, (500, 600))
            is_warm, warm = look(words)
            is_also_warm, cold = look(words, preexec_fn=lambda: None)
            assert (is_warm, is_also_warm) == (True, False)
            # A library that is imported already may have added a folder at the end, as setuptools does.
            del warm["path"][len(cold["path"]):]
            assert warm == cold
        """,
    )
    run(project).expect(0, "2 passed")


def test_a_process_finishes_its_threads_and_its_files_before_it_ends(project):
    project.write(
        "careless.py",
        """
        import threading

        file = open("written.txt", "w")
        file.write("main ")

        def write_late():
            threading.main_thread().join()
            file.write("thread")

        threading.Thread(target=write_late).start()
        """,
    )
    project.write("failing.py", "raise ValueError('on purpose')")
    project.write(
        "tests/test_a.py",
        """
        import subprocess, sys

        def test_endings():
            subprocess.run([sys.executable, "careless.py"], check=True)
            failed = subprocess.run([sys.executable, "failing.py"], capture_output=True, text=True)
            assert failed.returncode == 1
            assert failed.stderr.endswith("ValueError: on purpose\\n")
        """,
    )
    run(project).expect(0, "1 passed")
    assert project.read("written.txt") == "main thread"


def test_a_variable_that_an_import_has_read_makes_the_start_cold(project):
    project.write("show.py", "import torch; print(torch.SETTING)")
    project.write(
        "tests/test_variable.py",
        """
        import os, subprocess, sys

        def test_variable():
            env = {**os.environ, "MY_TORCH_SETTING": "new"}
            assert subprocess.check_output([sys.executable, "show.py"], env=env) == b"new\\n"
        """,
    )
    outcome = project.run("--backend", "virtual", "--python", sys.executable, CARDLANE_WARM_DEBUG="1")
    outcome.expect(0, "1 passed", "show.py starts cold: MY_TORCH_SETTING has another value")


def test_a_projects_own_module_is_not_hidden_by_a_warm_one(project):
    project.write("tests/torch.py", "IS_OURS = True")
    project.write("tests/test_a.py", "import torch\ndef test_ours(): assert torch.IS_OURS")
    run(project).expect(0, "1 passed")


def test_code_on_the_command_line_gets_a_fresh_interpreter(project):
    project.write(
        "tests/test_a.py",
        """
        import subprocess, sys

        def test_fresh():
            subprocess.run([sys.executable, "-c", "import sys; assert 'torch' not in sys.modules"], check=True)
        """,
    )
    run(project).expect(0, "1 passed")


def test_a_warm_process_is_kept_inside_its_lease(project):
    project.write(
        "tests/test_a.py",
        """
        import os

        def test_trespass():
            os.environ["ASCEND_RT_VISIBLE_DEVICES"] = "14,15"
        """,
    )
    run(project)
    assert "outside its lease" in project.read("out/events.jsonl")


def test_an_import_that_fails_is_a_warning_and_the_tests_still_run(project):
    project.write(project.bin / "site/transformers.py", "raise RuntimeError('broken library')")
    project.write("tests/test_a.py", SMALL_TEST)
    run(project).expect(0, "the warm start failed", "broken library", "1 passed")


def test_nothing_is_left_when_the_runner_is_killed(project):
    project.write("sleeper.py", "import os, time; print('asleep', os.getpid(), flush=True); time.sleep(100)")
    project.write(
        "tests/test_a.py",
        """
        import subprocess, sys

        def test_waits():
            subprocess.run([sys.executable, "sleeper.py"], start_new_session=True)
        """,
    )
    runner = project.start("run", "--backend", "virtual", "--python", sys.executable)
    sleeper = read_until(runner, "asleep").split()[-1]
    server = (project.bin / "imports").read_text().strip()
    os.kill(runner.pid, signal.SIGKILL)
    finish(runner)
    eventually(lambda: not is_alive(sleeper) and not is_alive(server))


def test_a_tiny_model_is_named_once_its_config_is_read(project):
    config = project.write("models/hf/models--Qwen--Qwen3-8B/snapshots/0/config.json", "{}")
    project.write("models/hf/models--Qwen--Unused/snapshots/0/config.json", "{}")
    (project.root / "config.json").symlink_to(config)
    project.write("tests/test_a.py", "def test_reads(): assert open('config.json').read() == '{}'")
    project.env["CARDLANE_TINY_MODELS"] = str(project.root / "models")
    run(project).expect(0, "1 passed")
    assert [event["name"] for event in project.events("substituted")] == ["Qwen/Qwen3-8B"]
