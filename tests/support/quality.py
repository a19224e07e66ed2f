"""Helpers for the tests of the quality commands and of batches, which run the real ruff, mypy, pytest and git."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

from cardlane.cli import main
from support.workspace import Outcome


class InProcessCardlane:
    """Calls the `cardlane` command in the test's own process, with a workspace's folder and variables."""

    def __init__(self, workspace, capfd):
        self.workspace = workspace
        self.capfd = capfd

    def __call__(self, *args, cwd=None, **more_env):
        env = without_coverage(self.workspace.env) | more_env
        old_cwd = Path.cwd()
        self.capfd.readouterr()
        os.chdir(cwd or self.workspace.root)
        try:
            with mock.patch.dict(os.environ, env, clear=True):
                status = main([str(arg) for arg in args])
        except SystemExit as error:
            status = error.code
        finally:
            os.chdir(old_cwd)
        stdout, stderr = self.capfd.readouterr()
        return Outcome(status, stdout, stderr)


def without_coverage(env):
    """Drop the variables that make each child Python start the coverage that measures these tests."""
    return {name: value for name, value in env.items() if not name.startswith("COVERAGE_")}


def block(text):
    """Return an indented block as a file's content, without the indentation and the first line break."""
    return textwrap.dedent(text).removeprefix("\n")


def notebook_with(code):
    """Return a Jupyter notebook with one cell."""
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None, "source": [code]}
    return json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4})


def make_empty_venv(folder):
    """Make a venv with no package in it, and return its site-packages folder."""
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", folder], env=without_coverage(os.environ), check=True
    )
    return next(folder.glob("lib/*/site-packages"))
