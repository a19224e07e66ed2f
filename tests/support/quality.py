"""Helpers for the tests of the quality commands and of batches, which run the real ruff, mypy, pytest and git."""

import json
import os
import subprocess
import sys
import textwrap

from support.in_process import without_coverage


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
