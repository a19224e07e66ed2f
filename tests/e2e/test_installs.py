"""This repository's noxfile under each way to get nox, and a new project with cardlane from a wheel or a git URL."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.workspace import REPOSITORY, WITNESS

TOO_MANY_CARDS = """
    from vllm import LLM
    def test_it(): LLM("m", tensor_parallel_size=4)
"""
USES_THE_PLUGIN = """
    import pytest

    @pytest.mark.cards(2)
    def test_port(free_port):
        assert free_port
"""


@pytest.mark.parametrize(
    ("package", "launcher"), [("nox", ["nox"]), ("pipx", ["pipx", "run", "nox"]), ("uv", ["uvx", "nox"])]
)
def test_the_noxfile_runs_a_lane_with_nox_alone(space, venv_with, package, launcher):
    shutil.copytree(REPOSITORY / "tooling", space.root / "tooling")
    for name in ("noxfile.py", "pyproject.toml"):
        shutil.copy(REPOSITORY / name, space.root)
    space.host()
    space.lane("plain")
    space.write("tests/test_a.py", WITNESS)
    # The user's own home has their mirror settings.
    space.env["HOME"] = str(Path.home())
    command = [venv_with(package) / launcher[0], *launcher[1:]]
    space.cardlane("-s", "e2e-plain", "--", "--out", "out", command=command, timeout=600).expect(0, "1 passed")
    assert Path(space.seen()[0]["python"]).parent == Path(sys.executable).parent


def follow_the_guide(repo, source, recorded_source):
    """Run the guide's commands as a new user who has neither nox nor cardlane. Return the folder of their scripts."""
    repo.host()
    repo.program("python3", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"')
    repo.env["PATH"] = f"{repo.bin}:{os.path.dirname(shutil.which('git'))}:/usr/bin:/bin"
    # Most of an install's time would go into bytecode that is never loaded.
    repo.env["PIP_COMPILE"] = "false"
    repo.commit(files={"tests/e2e/2-cards/test_a.py": WITNESS})
    guide = (REPOSITORY / "docs/adopting.md").read_text()
    commands = guide.split("```sh")[1].split("```")[0]

    outcome = repo.cardlane("-ec", commands, command=["bash"], timeout=600, SOURCE=source)
    outcome.expect(0, "a local path that your teammates", "doctor: errors 0", "1 passed")
    for name in ("noxfile.py", ".pre-commit-config.yaml"):
        assert f'"cardlane @ {recorded_source}"' in repo.read(name)
    assert repo.leased_ids() == ["0,1"]
    return repo.root.parent / "cardlane-env/bin"


def test_from_a_git_url_to_a_lane_and_its_hooks(repo, tmp_path):
    origin = tmp_path / "origin"
    shutil.copytree(REPOSITORY / "tooling", origin / "tooling", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, origin)
    repo.git("init", cwd=origin)
    repo.git("add", "--all", cwd=origin)
    repo.git("-c", "user.name=a", "-c", "user.email=a@localhost", "commit", "--message=first", cwd=origin)
    commit = repo.git("rev-parse", "HEAD", cwd=origin)
    url = f"git+{origin.as_uri()}"
    follow_the_guide(repo, url, f"{url}@{commit}")

    repo.env["PRE_COMMIT_HOME"] = str(tmp_path / "pre-commit")
    repo.write("tests/e2e/2-cards/test_b.py", TOO_MANY_CARDS)
    repo.git("add", "--all")
    outcome = repo.cardlane("run", command=[sys.executable, "-m", "pre_commit"], timeout=600)
    outcome.expect(1, "files were modified by this hook", "too-many-cards")


def list_package_files(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}


def test_the_wheel_has_every_file_and_its_plugin_loads_once(repo, space, tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, REPOSITORY], check=True)
    wheel = next(tmp_path.glob("*.whl"))
    scripts = follow_the_guide(repo, str(wheel), wheel.as_uri())
    installed = next(scripts.parent.glob("lib/*/site-packages/cardlane"))
    assert list_package_files(installed) == list_package_files(REPOSITORY / "tooling/cardlane")

    # This is the guide's way for a host that can't reach the source.
    wheel.unlink()
    repo.cardlane("--list", command=[scripts / "nox"], NOX_SCRIPT_MODE="none").expect(0, "e2e-2cards")

    subprocess.run([scripts / "pip", "install", "--quiet", "pytest"], check=True)
    space.lane(python=str(scripts / "python"))
    space.write("tests/test_a.py", USES_THE_PLUGIN)
    del space.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    space.run("main", command=[scripts / "cardlane"]).expect(0, "1 passed")
    plain_pytest = space.cardlane("tests/test_a.py", command=[scripts / "pytest"], ASCEND_RT_VISIBLE_DEVICES="0")
    plain_pytest.expect(1, "needs 2 cards")
