import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from cardlane.pythons import coverage


@pytest.fixture
def bare_python(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    return tmp_path / "bare/bin/python"


def test_a_python_without_coverage_borrows_a_copy_that_runs(bare_python, tmp_path, monkeypatch):
    requests = []

    def use_our_environment(name, requirements, base):
        requests.append((name, requirements, base))
        return Path(sys.executable)

    monkeypatch.setattr(coverage, "ensure_environment", use_our_environment)
    assert not coverage.has_coverage(bare_python, {})

    folder = tmp_path / "new/folder"
    coverage.lend_coverage(bare_python, folder)

    assert requests == [("coverage", ["coverage>=7.13"], bare_python)]
    assert os.listdir(folder) == ["coverage"]
    (tmp_path / "script.py").write_text("print('hello')")
    command = [bare_python, "-m", "coverage", "run", "script.py"]
    subprocess.run(command, cwd=tmp_path, env={"PYTHONPATH": str(folder)}, check=True)
    assert (tmp_path / ".coverage").exists()


@pytest.mark.parametrize(("version", "is_enough"), [((7, 12, 9), False), ((7, 13, 0), True), ((8, 0, 0), True)])
def test_a_coverage_must_be_new_enough(bare_python, tmp_path, version, is_enough):
    (tmp_path / "coverage.py").write_text(f"version_info = {version}")
    assert coverage.has_coverage(bare_python, {"PYTHONPATH": str(tmp_path)}) == is_enough
