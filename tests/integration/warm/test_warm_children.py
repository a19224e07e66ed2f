"""The Python processes that a warm process starts must behave as fresh interpreters do."""

import contextlib
import os
import sys

import pytest

from cardlane.paths import PACKAGE_FOLDER
from cardlane.processes.warm_servers import WarmServers
from cardlane.runner.job_environment import JobEnvironment
from cardlane.warm.request import Request
from support.warm import importers_of_torch, install_libraries

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="the warm start needs Python 3.11")


@pytest.fixture
def run_warm(space, tmp_path):
    """Return a function that runs a script in a warm process, expects it to succeed, and returns its output."""
    install_libraries(space)
    site = space.bin / "site"
    (site / "cardlane").symlink_to(PACKAGE_FOLDER)
    env = space.env | {"CARDLANE_WARM_DEBUG": "1"}
    target = JobEnvironment(sys.executable, env, env, site)

    def run(script):
        space.write("main.py", script)
        request = Request([sys.executable, "main.py"], env, str(space.root), [0, 1, 2], None, umask=0o022)
        with open(os.devnull) as stdin, open(tmp_path / "output", "w") as log:
            client = servers.for_job(target, "main.py").client
            pid = client.start(request, [stdin.fileno(), log.fileno(), log.fileno()])
        _, status = os.waitpid(pid, 0)
        output = (tmp_path / "output").read_text()
        assert status == 0, output
        return output

    with contextlib.closing(WarmServers(space.root, tmp_path, print)) as servers:
        servers.start(target)
        yield run


def test_a_spawned_process_is_a_real_child_with_nothing_of_its_parents(space, run_warm):
    space.write("helper.py", "")
    space.write(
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
    run_warm(
        """
        if __name__ == "__main__":
            import multiprocessing, os
            import helper, torch, worker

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
        """
    )
    assert len(importers_of_torch(space)) == 1


def test_a_script_sees_what_it_would_see_in_a_fresh_interpreter(space, run_warm):
    space.write(
        "tools/look.py",
        """
        import atexit, json, os, resource, signal, sys

        atexit.register(print, "at exit", end="", file=sys.stderr)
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
    run_warm(
        """
        import json, os, resource, signal, subprocess, sys

        def look(args, **options):
            read_end, write_end = os.pipe()
            os.write(write_end, b"hello")
            os.dup2(read_end, 40)
            env = {**os.environ, "MARK": "a b", "PYTHONPATH": os.environ["PYTHONPATH"] + ":extra"}
            process = subprocess.run(
                [sys.executable, *args, "40"], cwd="tools", env=env, input="typed", pass_fds=[40],
                capture_output=True, text=True, start_new_session=True, **options,
            )
            assert (process.returncode, process.stderr) == (3, "at exit"), process
            return json.loads(process.stdout)

        os.umask(0o027)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_NOFILE, (500, 600))
        for args in (["look.py"], ["-m", "look"]):
            has_torch, warm = look(args)
            assert has_torch
            has_torch, cold = look(args, preexec_fn=lambda: None)
            assert not has_torch
            # A library that is imported already may have added a folder at the end, as setuptools does.
            del warm["path"][len(cold["path"]):]
            assert warm == cold, (warm, cold)
        """
    )


def test_a_process_finishes_its_threads_and_its_files_before_it_ends(space, run_warm):
    run_warm(
        """
        import threading

        file = open("written.txt", "w")
        file.write("main ")

        def write_late():
            threading.main_thread().join()
            file.write("thread")

        threading.Thread(target=write_late).start()
        """
    )
    assert space.read("written.txt") == "main thread"


def test_an_exception_gives_a_traceback_and_status_1(space, run_warm):
    space.write("failing.py", "raise ValueError('on purpose')")
    output = run_warm(
        """
        import subprocess, sys

        assert subprocess.run([sys.executable, "failing.py"]).returncode == 1
        """
    )
    assert output.endswith("ValueError: on purpose\n")


def test_a_variable_that_an_import_has_read_makes_the_start_cold(space, run_warm):
    space.write("show.py", "import torch; print(torch.SETTING)")
    output = run_warm(
        """
        import os, subprocess, sys

        env = {**os.environ, "MY_TORCH_SETTING": "new"}
        assert subprocess.check_output([sys.executable, "show.py"], env=env).split() == [b"new"]
        """
    )
    assert "show.py starts cold: MY_TORCH_SETTING has another value" in output


def test_code_on_the_command_line_gets_a_fresh_interpreter(run_warm):
    run_warm(
        """
        import subprocess, sys

        assert "torch" in sys.modules
        subprocess.run([sys.executable, "-c", "import sys; assert 'torch' not in sys.modules"], check=True)
        """
    )
