"""A step of building an environment shows its progress, and the program's output only after a failure."""

import os
import sys

import pytest

from cardlane.pythons import build_step
from cardlane.pythons.build_step import describe_pips_work, run_step

# It ends when the test has seen its progress.
WAITING_PIP = """
import os, time
print("Collecting torch==2.1", flush=True)
while not os.path.exists("seen"):
    time.sleep(0.01)
"""


@pytest.mark.parametrize(
    ("output", "activity"),
    [
        ("", "working"),
        ("Collecting a\nCollecting typing-extensions>=4 (from a)", "getting package 2, typing-extensions"),
        ("Processing /wheels/ruff-0.1-py3-none-any.whl", "getting package 1, ruff"),
        ("Collecting torch\nProgress 5000000 of 900000000", "getting package 1, torch: 5 of 900 MB"),
        ("Collecting a\n  Building wheel for a (pyproject.toml): started", "building a"),
        ("Collecting a\nInstalling collected packages: a, b", "unpacking 2 packages"),
    ],
)
def test_pips_output_becomes_a_few_words(output, activity):
    assert describe_pips_work(output) == activity


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_shown_while_the_program_runs(tmp_path, monkeypatch, capsys, is_terminal):
    def describe_and_release(output):
        if output:
            (tmp_path / "seen").touch()
        return describe_pips_work(output)

    monkeypatch.setattr(build_step, "describe_pips_work", describe_and_release)
    monkeypatch.setattr(build_step, "LOG_LINE_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setenv("TERM", "xterm")

    assert run_step("Installing torch", [sys.executable, "-c", WAITING_PIP], os.environ, tmp_path).has_passed

    shown = capsys.readouterr().err
    assert shown.startswith("  Installing torch\n")
    assert "getting package 1, torch" in shown
    assert shown.endswith(" done\n")
    assert "Collecting" not in shown
    assert ("\r" in shown) is is_terminal
