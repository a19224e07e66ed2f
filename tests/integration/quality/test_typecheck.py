"""`typecheck`, with the real mypy."""

import pytest

from support.quality import block, make_empty_venv


@pytest.fixture(scope="module")
def mypy_cache(tmp_path_factory):
    """One cache for all these tests, because most of mypy's time goes into the stubs of the standard library."""
    return tmp_path_factory.mktemp("mypy-cache")


@pytest.fixture(autouse=True)
def _use_real_mypy(space, mypy_cache):
    space.use_real_tools()
    space.env["MYPY_CACHE_DIR"] = str(mypy_cache)
    space.env.pop("MYPYPATH", None)


def test_a_wrong_call_into_a_conftest_class_fails_though_the_last_target_passes(space, cardlane):
    conftest = block("""
        class Server:
            def __init__(self, model: str, *, port: int) -> None: ...
    """)
    test = block("""
        from tests.conftest import Server
        def test_it():
            Server("model", 8000)
    """)
    space.write("tests/__init__.py", "")
    space.write("tests/conftest.py", conftest)
    space.write("tests/test_a.py", test)
    space.write("package/good.py", "x: int = 1")
    space.configure("typecheck", targets=["tests", "package"], args="--follow-imports skip --check-untyped-defs")

    outcome = cardlane("typecheck").expect(1, "tests/test_a.py:3: error: Too many positional arguments")

    assert outcome.last_line == "typecheck: 1 of 2 runs passed; failed: mypy tests"
    cardlane("typecheck", "good.py", cwd=space.root / "package").expect(0, "1 of 1")


def test_an_import_that_an_upgrade_removed_is_found(space, cardlane, tmp_path):
    vllm = make_empty_venv(tmp_path / "pinned") / "vllm"
    for name in ("__init__.py", "py.typed", "worker.py"):
        space.write(vllm / name, "")
    space.write("vendored/helper.py", "")
    source = """
        import helper
        import vllm.worker
    """
    space.write("plugin.py", source)
    space.configure("typecheck", targets="plugin.py", python="../pinned", env={"MYPYPATH": "vendored"})
    cardlane("typecheck").expect(0)

    (vllm / "worker.py").unlink()
    cardlane("typecheck").expect(1, 'module named "vllm.worker"')


def test_a_plugin_is_imported_from_the_projects_python(space, cardlane, tmp_path):
    plugin = """
        from mypy.plugin import Plugin

        def plugin(version):
            return Plugin
    """
    space.write(make_empty_venv(tmp_path / "own") / "their_plugin.py", plugin)
    space.write("a.py", "")
    space.write("pyproject.toml", '[tool.mypy]\nplugins = ["their_plugin"]\n')
    space.configure("typecheck", targets="a.py", python="../own")
    cardlane("typecheck").expect(0)


def test_the_users_package_and_version_replace_the_configured_ones(space, cardlane):
    space.write("pkg/__init__.py", "def untyped(): pass")
    space.write("wrong.py", "x: int = ''")
    space.configure("typecheck", targets=["wrong.py"], python_versions=["3.10", "3.12"])
    words = ["-p", "pkg", "--disallow-untyped-defs", "--python-version", "3.11"]
    outcome = cardlane("typecheck", "--", *words).expect(1, "no-untyped-def", "0 of 1 runs passed")
    assert "wrong.py" not in outcome.text


def test_without_targets_the_projects_hook_decides(repo, cardlane):
    hooks = """
        repos:
        - repo: https://example.invalid/mirrors-mypy
          hooks: [{id: mypy, exclude: ^old/}]
    """
    repo.commit(files={".pre-commit-config.yaml": hooks, "a.py": "import missing", "old/b.py": "x: int = ''"})
    cardlane("typecheck").expect(0, "1 source file")
    cardlane("typecheck", "old").expect(4, "takes none of these files")


def test_each_python_version_is_a_run(space, cardlane):
    space.write("a.py", "import tomllib")
    space.configure("typecheck", targets=["a.py"], python_versions=["3.10", "3.11"])
    outcome = cardlane("typecheck").expect(1)
    assert outcome.last_line == "typecheck: 1 of 2 runs passed; failed: mypy --python-version=3.10 a.py"


@pytest.mark.parametrize(("keys", "status"), [({"targets": "gone"}, 2), ({"python": "/gone"}, 3)])
def test_what_is_missing_is_named(space, cardlane, keys, status):
    space.configure("typecheck", **keys)
    cardlane("typecheck").expect(status, "gone', which doesn't exist")


def test_a_config_that_mypy_would_ignore_is_refused(space, cardlane):
    config = block("""
        [tool.mypy]
        strict = true
    """)
    space.write("a.py", "def untyped(): pass")
    space.write("pyproject.toml", "\ufeff" + config)
    cardlane("typecheck", "a.py").expect(2, "BOM")


def test_a_bare_python_is_the_users_and_not_the_one_that_nox_made_for_itself(space, cardlane, tmp_path):
    make_empty_venv(tmp_path / "for-nox")
    space.program(tmp_path / "for-nox/bin/nox", "")
    own_packages = make_empty_venv(tmp_path / "own")
    space.write(own_packages / "dependency-stubs/__init__.pyi", "")
    space.write("user.py", "import dependency")
    space.configure("typecheck", targets="user.py", python="python")

    cardlane("typecheck", PATH=f"{tmp_path}/for-nox/bin:{tmp_path}/own/bin:{space.env['PATH']}").expect(0)
