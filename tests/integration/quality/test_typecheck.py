"""`typecheck`, with the real mypy."""

import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def _tools(space):
    space.use_real_tools()


def test_a_wrong_call_into_a_conftest_class_fails_though_the_last_target_passes(space):
    space.write("tests/__init__.py", "")
    space.write("tests/conftest.py", "class Server:\n    def __init__(self, model: str, *, port: int) -> None: ...")
    space.write("tests/test_a.py", "from tests.conftest import Server\ndef test_it():\n    Server('model', 8000)")
    space.write("package/a.py", "x: int = 1")
    space.configure("typecheck", targets=["tests", "package"], args="--follow-imports skip --check-untyped-defs")
    outcome = space.cardlane("typecheck").expect(1, "tests/test_a.py:3: error: Too many positional arguments")
    assert outcome.last_line == "typecheck: 1 of 2 runs passed; failed: mypy tests"
    space.cardlane("typecheck", "a.py", cwd=space.root / "package").expect(0, "1 of 1")


def test_an_import_that_an_upgrade_removed(space, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "pinned"], check=True)
    vllm = next(tmp_path.glob("pinned/lib/*/site-packages")) / "vllm"
    for name in ("__init__.py", "py.typed", "worker.py"):
        space.write(vllm / name, "")
    space.write("vendored/helper.py", "")
    space.write("a.py", "import helper\nimport vllm.worker")
    space.configure("typecheck", targets="a.py", python="../pinned", env={"MYPYPATH": "vendored"})
    space.cardlane("typecheck").expect(0)
    (vllm / "worker.py").unlink()
    space.cardlane("typecheck").expect(1, 'module named "vllm.worker"')


def test_each_python_version_is_a_run(space):
    space.write("a.py", "import tomllib")
    space.configure("typecheck", targets=["a.py"], python_versions=["3.10", "3.11"])
    assert space.cardlane("typecheck").expect(1).last_line.endswith("passed; failed: mypy --python-version=3.10 a.py")


@pytest.mark.parametrize(("keys", "status"), [({"targets": "gone"}, 2), ({"python": "/gone"}, 3)])
def test_what_is_missing_is_named(space, keys, status):
    space.configure("typecheck", **keys)
    space.cardlane("typecheck").expect(status, "gone', which doesn't exist")


def test_settings_that_mypy_would_pass_over_are_refused(space):
    space.write("a.py", "def untyped(): pass")
    space.write("pyproject.toml", "\ufeff[tool.mypy]\nstrict = true\n")
    space.cardlane("typecheck", "a.py").expect(2, "BOM")


def test_a_bare_python_is_the_users_and_not_the_one_that_nox_made_for_itself(space, tmp_path):
    for name in ("for-nox", "own"):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / name], check=True)
    space.program(tmp_path / "for-nox/bin/nox", "")
    space.write(next(tmp_path.glob("own/lib/*/site-packages")) / "dependency-stubs/__init__.pyi", "")
    space.write("a.py", "import dependency")
    space.configure("typecheck", targets="a.py", python="python")
    space.cardlane("typecheck", PATH=f"{tmp_path}/for-nox/bin:{tmp_path}/own/bin:{space.env['PATH']}").expect(0)
