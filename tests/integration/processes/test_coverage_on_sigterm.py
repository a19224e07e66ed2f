"""A measured process that gets SIGTERM ends, even where coverage can't save its data."""

import signal
import subprocess
import sys

from cardlane.paths import PACKAGE_FOLDER

STUCK = """
    import os, signal, threading, coverage
    from cardlane.agent import measuring

    measuring.SAVE_SECONDS = 1
    coverage.Coverage.save = lambda self: threading.Event().wait()
    os.kill(os.getpid(), signal.SIGTERM)
    threading.Event().wait()
"""


def test_a_stuck_handler_does_not_keep_the_process_alive(space):
    job = space.write("job/file", "").parent
    pythonpath = space.root / "pythonpath"
    pythonpath.mkdir()
    (pythonpath / "sitecustomize.py").symlink_to(PACKAGE_FOLDER / "agent/sitecustomize.py")
    (pythonpath / "cardlane").symlink_to(PACKAGE_FOLDER)
    env = {"PYTHONPATH": str(pythonpath), "CARDLANE_JOB": str(job), "CARDLANE_COVERAGE_ROOT": str(space.root)}
    process = subprocess.run([sys.executable, space.write("stuck.py", STUCK)], env=env, timeout=60)
    assert process.returncode == -signal.SIGALRM
