"""What passes under plain pytest passes in a job, and frees its cards."""

import coverage
import pytest


@pytest.mark.parametrize(
    "targets",
    [
        ["builtins.open"],
        ["os.open", "os.write", "os.close", "os.stat", "os.getpid", "io.open"],
        ["json.dumps", "json.JSONEncoder", "os.path.exists", "os.path.getsize", "os.path.relpath"],
        ["importlib.metadata.distributions", "threading.enumerate", "time.monotonic"],
    ],
    ids=lambda targets: targets[0],
)
def test_no_patch_of_a_tests_reaches_the_plugin(quick, targets):
    quick.write(
        "tests/test_a.py",
        f"""
        import contextlib, pytest
        from unittest import mock

        @pytest.fixture(scope="module", autouse=True)
        def patched():
            with contextlib.ExitStack() as stack:
                for target in {targets}:
                    stack.enter_context(mock.patch(target))
                yield

        def test_first(): pass
        def test_last(): pass
        """,
    )
    quick.lane()
    quick.run().expect(0, "): 2 passed in")


def test_a_patch_that_is_never_undone_changes_nothing(quick):
    quick.write(
        "tests/test_a.py",
        """
        from unittest import mock

        def test_patches():
            for target in ("importlib.metadata.distributions", "threading.enumerate", "inspect.getattr_static"):
                mock.patch(target, side_effect=OSError).start()
        """,
    )
    quick.lane()
    quick.run().expect(0, "): 1 passed in")


def test_a_module_may_use_up_all_descriptors(quick):
    quick.write(
        "tests/test_a.py",
        """
        import pytest, resource

        @pytest.fixture(scope="module", autouse=True)
        def no_new_files():
            limits = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
            yield
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)

        def test_first(): pass
        def test_last(): pass
        """,
    )
    quick.lane()
    quick.run().expect(0, "): 2 passed in")


def test_a_forked_child_that_goes_on_with_the_session_reports_nothing(quick):
    quick.write(
        "tests/test_a.py",
        """
        import os

        def test_forks():
            child = os.fork()
            assert child
            os.waitpid(child, 0)
        """,
    )
    quick.lane()
    quick.run().expect(0, "): 1 passed in")


def test_a_thread_that_outlives_the_verdict_is_ended_and_named(space):
    for name, body in {"a": "pass", "b": "assert False"}.items():
        space.write(
            f"tests/test_{name}.py",
            f"""
            import threading

            def test_{name}():
                threading.Thread(target=threading.Event().wait, name="prefetcher").start()
                {body}
            """,
        )
    space.lane(timeout=3600)
    space.run().expect(1, "tests/test_a.py: pytest gave its verdict and didn't exit", "thread prefetcher")
    assert space.outcomes() == {"test_a": "passed", "test_b": "failure"}
    assert "thread prefetcher" in space.properties()["notes"]


@pytest.mark.parametrize("options", [[], ["--coverage"]])
def test_pytest_cov_in_addopts_holds_no_single_file_against_its_floor(space, options):
    space.write("demo.py", "def a():\n    return 1\ndef b():\n    return 2\n")
    space.write("pytest.ini", "[pytest]\naddopts = -p pytest_cov --cov=demo --cov-fail-under=100")
    for name in "ab":
        space.write(f"tests/test_{name}.py", f"import demo\ndef test_it(): demo.{name}()")
    space.lane()
    space.run(*options).expect(0, "pytest-cov is off", "): 2 passed in")
    if options:
        data = coverage.CoverageData(space.root / "out/coverage/tests.test_b@main.coverage")
        data.read()
        assert 4 in data.lines(str(space.root / "demo.py"))
