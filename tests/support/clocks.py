"""A clock for the supervisors that tests can put ahead, so that no test waits for a time limit."""

# As `sitecustomize`, it puts the supervisors' clock a second ahead for each byte in a file.
CLOCK = """
    import os, sys, time

    if "cardlane.processes.supervisor" in sys.orig_argv:
        real_monotonic = time.monotonic
        time.monotonic = lambda: real_monotonic() + os.path.getsize(os.environ["CLOCK_FILE"])
"""


def install_clock(workspace):
    """Give the workspace's runs the clock, and return the file that puts it ahead."""
    clock_file = workspace.write("clock/seconds", "")
    folder = workspace.write("clock/sitecustomize.py", CLOCK).parent
    workspace.env |= {"PYTHONPATH": str(folder), "CLOCK_FILE": str(clock_file)}
    return clock_file


def advance(clock_file, seconds):
    with open(clock_file, "a") as file:
        file.write("." * seconds)
