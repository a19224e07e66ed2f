"""This repository's noxfile under each way to get nox, and the package as a wheel."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.workspace import REPOSITORY, WITNESS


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
    # The user's own, for their mirror settings.
    space.env["HOME"] = str(Path.home())
    command = [venv_with(package) / launcher[0], *launcher[1:]]
    space.cardlane("-s", "e2e-plain", "--", "--out", "out", command=command, timeout=600).expect(0, "1 passed")
    assert Path(space.seen()[0]["python"]).parent == Path(sys.executable).parent


def test_the_wheel_holds_everything_and_its_plugin_loads_once(space, venv_with, tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, REPOSITORY], check=True)
    scripts = venv_with(next(tmp_path.glob("*.whl")), "pytest")

    def files(package):
        return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}

    assert files(next(scripts.parent.glob("lib/*/site-packages/cardlane"))) == files(REPOSITORY / "tooling/cardlane")
    space.host()
    space.lane(python=str(scripts / "python"))
    space.write("tests/test_a.py", "import pytest\n@pytest.mark.cards(2)\ndef test_port(free_port): assert free_port")
    del space.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    space.run(command=[scripts / "cardlane"]).expect(0, "1 passed")
    space.cardlane(command=[scripts / "pytest"], ASCEND_RT_VISIBLE_DEVICES="0").expect(1, "needs 2 cards")
