"""Tests that need the virtual backend's environment or a package index. `.ci/run` runs all but the opt-in ones."""

import os
import shutil
import subprocess
import sys

import pytest

from cardlane.backends.virtual.environment import build_virtual_python
from cardlane.config import Project
from cardlane.paths import cache_folder
from support.workspace import REPOSITORY

LOOPBACK_ONLY = str(REPOSITORY / ".ci/loopback-only")


def pytest_addoption(parser):
    parser.addoption("--opt-in", action="store_true", help="also run the tests that download gigabytes")


def pytest_collection_modifyitems(config, items):
    if config.getoption("opt_in", False):
        return
    opt_in_items = [item for item in items if item.get_closest_marker("opt_in")]
    config.hook.pytest_deselected(items=opt_in_items)
    items[:] = [item for item in items if item not in opt_in_items]


@pytest.fixture
def run_suite(space, tmp_path):
    """Run a suite on a copy of cardlane, with some code added to the end of its stand-in."""

    def run(suite, *pytest_args, sabotage="", versions=None, **env):
        copy = shutil.copytree(REPOSITORY / "tooling", tmp_path / "copy")
        with open(copy / "cardlane/virtual/__init__.py", "a") as stand_in:
            stand_in.write("\n" + sabotage)
        # Built here, because the run itself has no network.
        python = build_virtual_python(Project(space.root, virtual_versions=versions or {}))
        space.env |= {"CARDLANE_CACHE_DIR": str(cache_folder()), "PATH": os.environ["PATH"], "PYTHONPATH": str(copy)}
        options = ["--suite", suite, "--backend", "virtual", "--python", python, "--out", "out"]
        command = [LOOPBACK_ONLY, sys.executable, "-m", "cardlane"]
        return space.cardlane("run", *options, "--", *pytest_args, command=command, timeout=1800, **env)

    return run


@pytest.fixture
def venv_with(tmp_path):
    """Give a function that makes a virtual environment with some requirements, and returns its `bin` folder."""

    def make(*requirements):
        folder = tmp_path / "venv"
        subprocess.run([sys.executable, "-m", "virtualenv", "--quiet", "--no-periodic-update", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *requirements], check=True)
        return folder / "bin"

    return make
