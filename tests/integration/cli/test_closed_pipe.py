"""A command whose reader has gone, as after `| head`, says nothing of it and keeps its exit status."""

import os
import subprocess
import sys

import pytest

from cardlane.paths import module_command


def run_unread(space, *words, closes_stderr=False):
    """Run cardlane into a pipe that has no reader, and return its status and its stderr."""
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "wb") as pipe:
        process = subprocess.run(
            [*module_command(sys.executable, "cardlane"), *words],
            cwd=space.root,
            env=space.env,
            stdout=pipe,
            stderr=pipe if closes_stderr else subprocess.PIPE,
            text=True,
        )
    return process.returncode, process.stderr


@pytest.fixture
def project(repo):
    repo.write("tests/test_a.py", "def test_a(): assert False")
    repo.lane(exclusive=["tests/test_a.py"])
    return repo


def test_a_plan_ends_quietly(project):
    assert run_unread(project, "plan", "--cards", "2") == (0, "")


def test_findings_still_fail(project):
    project.lane("lost", paths=["tests/gone"])
    assert run_unread(project, "check") == (1, "")


def test_an_error_keeps_its_status_without_stderr(project):
    assert run_unread(project, "plan", closes_stderr=True) == (2, None)


@pytest.mark.parametrize("closes_stderr", [False, True])
def test_a_tool_never_sees_the_closed_pipe(space, closes_stderr):
    space.write("tests/test_unit.py", "def test_unit(): pass")
    space.configure("unit", python=sys.executable)
    status, stderr = run_unread(space, "unit", closes_stderr=closes_stderr)
    assert status == 0
    assert "BrokenPipe" not in (stderr or "")


def test_a_run_goes_on_to_its_verdict_and_its_reports(project):
    project.host()
    assert run_unread(project, "run", "--out", "out", "--python", sys.executable) == (1, "")
    assert project.outcomes() == {"test_a": "failure"}
