import os
import subprocess
import sys
from pathlib import Path

from support.workspace import REPOSITORY

PACKAGE = REPOSITORY / "tooling/cardlane"


def test_imports_keep_the_contracts_in_pyproject():
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    env = os.environ | {"PYTHONPATH": str(PACKAGE.parent)}
    done = subprocess.run(command, cwd=REPOSITORY, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


def test_the_harness_needs_only_the_standard_library():
    # -S keeps site-packages off the path.
    code = "import cardlane.testing as it; print(len(it.__all__))"
    assert int(subprocess.check_output([sys.executable, "-S", "-c", code], cwd=PACKAGE.parent)) > 0
