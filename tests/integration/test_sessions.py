"""The real nox, on a project whose noxfile calls `register()`."""

import os
import signal
import sys

import pytest

from support.in_process import without_coverage
from support.quality import block
from support.workspace import REPOSITORY, WITNESS, eventually, finish, is_alive, read_until

NOXFILE = f"""
    import sys

    sys.path.insert(0, {str(REPOSITORY / "tooling")!r})

    import nox
    from cardlane.sessions import register

    register()

    @nox.session(python=False)
    def own(session):
        pass
"""
NOX = [sys.executable, "-m", "nox"]


@pytest.fixture(autouse=True)
def _write_noxfile(space):
    space.write("noxfile.py", NOXFILE)
    space.use_real_tools()


@pytest.fixture
def _skip_measuring(space):
    """A session starts several Pythons, and coverage slows each one. Other tests measure the same lines."""
    space.env = without_coverage(space.env)


def run_nox(space, *args, **options):
    return space.cardlane(*args, command=NOX, timeout=600, **options)


def test_the_sessions_and_which_run_by_default(space):
    space.lane("2cards", paths=["not yet there"])
    space.lane("auto", cards="auto", variants=[{"name": "a"}, {"name": "b"}])
    space.lane("nightly", variants={"files": "*.yaml", "env": {"CONFIG": "{name}"}})

    lines = run_nox(space, "--list").expect(0).stdout.splitlines()

    # nox marks a default session with a star.
    sessions = [line.partition(" ->")[0] for line in lines if line.startswith(("* ", "- "))]
    assert sessions == [
        "* lint",
        "- format",
        "* typecheck",
        "* unit",
        "- upgrade",
        "- e2e",
        "- e2e-2cards",
        "- e2e-auto",
        "- e2e-nightly",
        "* own",
    ]
    assert [line.partition("-> Run lane ")[2] for line in lines if line.startswith("- e2e-")] == [
        "2cards on 2 cards.",
        "auto in 2 variants, on the cards that each test declares.",
        "nightly in its variants, each on the cards that it needs.",
    ]


def test_a_config_error_is_one_message(space):
    space.lane(crads=2)
    outcome = run_nox(space, "--list").expect(1, "Did you mean 'cards'?")
    assert "Traceback" not in outcome.text


def test_arguments_are_split_between_cardlane_and_pytest(space):
    more_tests = block("""
        def test_bad():
            assert False

        def test_out(request):
            assert request.config.option.out
    """)
    conftest = """
        def pytest_addoption(parser):
            parser.addoption("--out")
    """
    space.host()
    space.lane("2cards")
    space.write("tests/test_a.py", WITNESS + more_tests)
    space.write("conftest.py", conftest)
    args = ["-k", "not bad", "--out", "../out", "--any-chip", "--wait=0", "--", "--out=for-pytest"]

    run_nox(space, "-f", "../noxfile.py", "-s", "e2e-2cards", "--", *args, cwd=space.root / "tests").expect(0)

    assert space.outcomes() == {"test_witness": "passed", "test_out": "passed"}


@pytest.mark.usefixtures("_skip_measuring")
def test_a_failing_test_fails_the_session(space):
    space.host()
    space.lane()
    space.write("tests/test_a.py", "def test_bad(): assert False")
    run_nox(space, "-s", "e2e").expect(1, "FAILED (ascend backend)")


@pytest.mark.usefixtures("_skip_measuring")
@pytest.mark.parametrize(
    ("send", "signal_number"),
    [
        pytest.param(os.kill, signal.SIGTERM, id="SIGTERM to nox"),
        pytest.param(os.kill, signal.SIGINT, id="SIGINT to nox"),
        pytest.param(os.killpg, signal.SIGINT, id="Ctrl-C"),
    ],
)
def test_a_signal_ends_the_job_and_writes_the_reports(space, send, signal_number):
    hanging_test = """
        import os, time

        def test_hangs():
            print("pid", os.getpid())
            time.sleep(600)
    """
    space.host()
    space.lane()
    space.write("tests/test_a.py", hanging_test)
    nox = space.start("-s", "e2e", "--", "--out", "out", "--stream", command=NOX)
    test_pid = read_until(nox, " pid ").split()[-1]

    send(nox.pid, signal_number)

    assert finish(nox, timeout=60).status != 0
    eventually(lambda: not is_alive(test_pid))
    assert space.outcomes() == {"test_hangs": "error"}


@pytest.mark.usefixtures("_skip_measuring")
def test_the_quality_sessions_take_paths_and_options(space):
    config = """
        [tool.ruff]
        exclude = ["noxfile.py"]
    """
    source = block("""
        import os
        def test_x(): x:int='one'; assert x
    """)
    space.write("pyproject.toml", config)
    file = space.write("src/test_untidy.py", source)

    lint = run_nox(space, "-s", "lint", "--", "src", "--select", "F401")
    lint.expect(1, "ruff check failed (1); ruff format failed (1)")
    run_nox(space, "-s", "typecheck", "--", "--check-untyped-defs", "src").expect(1, "Incompatible types")
    run_nox(space, "-s", "unit", "--", "src", "-q").expect(0, "1 passed")
    run_nox(space, "-f", "../noxfile.py", "-s", "format", "--", "test_untidy.py", cwd=file.parent).expect(0)
    assert file.read_text().startswith("def test_x():\n")
