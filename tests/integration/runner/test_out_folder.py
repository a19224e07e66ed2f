"""The folder that a run writes to."""

import subprocess

import pytest

PASSING = "def test_fine(): pass"


@pytest.fixture(autouse=True)
def _a_lane(quick):
    quick.write("tests/test_a.py", PASSING)
    quick.lane()


def git(workspace, *words):
    return subprocess.check_output(["git", *words], cwd=workspace.root, env=workspace.env, text=True)


def test_each_run_gets_a_new_one_that_git_ignores(quick):
    git(quick, "init", "--quiet")
    for _ in range(2):
        quick.cardlane("run", cwd=quick.root / "tests").expect(0)
    quick.cardlane("run", "nope").expect(2)
    assert [(run / "junit.xml").exists() for run in (quick.root / ".cardlane/runs").iterdir()] == [True, True]
    assert ".cardlane" not in git(quick, "status", "--short")


def test_the_cache_takes_it_where_the_checkout_cannot(quick):
    quick.write(".cardlane", "a file in the way stops root as well")
    quick.cardlane("run").expect(0, f"are in {quick.env['CARDLANE_CACHE_DIR']}/runs/")


def test_out_replaces_an_earlier_run_and_nothing_else(quick):
    old_test = quick.write("tests/test_old.py", PASSING)
    quick.cardlane("run", "--out", "../out", cwd=quick.root / "tests").expect(0)
    mine = [quick.write(f"out/{name}", "mine") for name in ("notes.txt", "logs/001-mine.log")]
    old_test.unlink()
    quick.run().expect(0)
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    assert len(list((quick.root / "out/logs").iterdir())) == 2
    assert len(quick.events("run-started")) == 1


def test_an_earlier_green_report_does_not_survive_a_run_that_fails_to_start(quick):
    quick.run().expect(0)
    quick.run("nope").expect(2)
    assert not (quick.root / "out/junit.xml").exists()


@pytest.mark.parametrize(
    ("name", "fragment"),
    [
        ("out", "not a folder"),
        ("out/events.jsonl", "not from a cardlane run"),
        ("out/junit.xml", "not from a cardlane run"),
    ],
)
def test_what_is_not_ours_is_refused(quick, name, fragment):
    path = quick.write(name, "mine")
    quick.run().expect(2, fragment)
    assert path.read_text() == "mine"


def test_one_that_another_run_is_using_is_refused(quick):
    quick.write(
        "tests/test_a.py",
        """
        from cardlane.cli import main

        def test_starts_another_run():
            assert main(["run", "--out", "out"]) == 3
        """,
    )
    quick.run("--stream").expect(0, "Another run is using")
    assert quick.events()[0]["event"] == "run-started"
