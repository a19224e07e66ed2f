"""`run --ray` on a real cluster, which only ever starts where there is no network but loopback."""

import os
import subprocess

import pytest

from cardlane.config import load_project
from cardlane.pythons.cached_env import ensure_environment
from support.workspace import REPOSITORY

LOOPBACK_ONLY = REPOSITORY / ".ci/loopback-only"


def test_a_cluster_of_two_hosts():
    if subprocess.run([LOOPBACK_ONLY, "true"], capture_output=True, check=True).stderr:
        pytest.skip("no network namespace can be made here")
    project = load_project(REPOSITORY).pyproject["project"]
    python = ensure_environment("ray", [*project["dependencies"], *project["optional-dependencies"]["ray"], "pytest"])
    env = {name: value for name, value in os.environ.items() if not name.startswith(("COVERAGE_", "PYTEST_"))}
    command = [LOOPBACK_ONLY, python, "-m", "pytest", "-p", "no:cacheprovider", "tests/cluster"]
    done = subprocess.run(command, cwd=REPOSITORY, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_without_ray_the_error_names_the_extra(space):
    space.write("tests/test_a.py", "")
    space.write("elsewhere/ray.py", "raise ImportError")
    space.lane()
    space.run("--ray", "127.0.0.1:9", PYTHONPATH="elsewhere").expect(3, "cardlane's extra `ray`")
