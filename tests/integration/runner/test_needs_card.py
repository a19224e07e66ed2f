"""What the virtual backend sets aside, lacks or replaces."""

import json
import subprocess

import pytest

from support.workspace import WITNESS

MIXED = """
    import pytest

    @pytest.mark.parametrize("model", ["Qwen/big", "Qwen/bigger"])
    def test_model(model):
        pass

    class TestSpeed:
        def test_fast(self):
            pass

    def test_skipped():
        pytest.skip("not today")
"""
LISTED = {
    "**/test_whole.py": "real <weights>",
    "tests/test_mixed.py::test_model[Qwen/big]": "too large",
    "tests/test_mixed.py::TestSpeed": "asserts on speed",
}
LACKING = """
    import subprocess, sys

    def test_in_a_child():
        code = "print('UCE ERROR'); raise NotImplementedError('npu_x has no stand-in on the virtual device')"
        assert subprocess.run([sys.executable, "-c", code]).returncode == 0

    def test_passes():
        pass
"""


@pytest.fixture(autouse=True)
def _no_warm_start(quick):
    quick.configure("virtual", warm_start=False)


def run_virtual(workspace, *words, **env):
    return workspace.run("--backend", "virtual", *words, **env)


@pytest.fixture
def listed(quick):
    quick.write("tests/test_whole.py", WITNESS)
    quick.write("tests/test_mixed.py", MIXED)
    quick.lane(cards=1, needs_card=LISTED)
    return quick


def test_listed_tests_are_counted_and_named_in_every_report(listed):
    outcome = run_virtual(listed, GITHUB_STEP_SUMMARY=str(listed.root / "summary.md")).expect(0)
    assert "1 passed, 1 skipped, 3 needs-card in" in outcome.last_line
    assert [name for name, _ in listed.starts()] == ["test_mixed"]
    assert "NEEDS-CARD tests/test_whole.py [main]: real <weights>" in outcome.stdout
    assert "NEEDS-CARD tests/test_mixed.py::TestSpeed::test_fast [main]: asserts on speed" in outcome.stdout
    assert {skip.get("message"): skip.get("type") for skip in listed.junit().iter("skipped")} == {
        "needs a card: real <weights>": "needs-card",
        "needs a card: too large": "needs-card",
        "needs a card: asserts on speed": "needs-card",
        "not today": None,
    }
    for report in ("summary.md", "out/report.html"):
        assert "real &lt;weights&gt;" in listed.read(report)
        assert "too large" in listed.read(report)
    again = listed.cardlane("report", "out").expect(0, "real <weights>", "too large")
    assert again.last_line == outcome.last_line


@pytest.mark.parametrize(
    ("words", "starts"),
    [
        (["tests/test_whole.py"], 0),
        (["tests/test_whole.py::test_witness", "tests/test_mixed.py::TestSpeed::test_fast"], 0),
        (["-k", "test_fast"], 1),
    ],
)
def test_a_selection_with_nothing_else_is_exit_4(listed, words, starts):
    outcome = run_virtual(listed, "--", *words).expect(4)
    assert outcome.last_line.endswith("lane main ran no test: each one that was chosen needs a card")
    assert len(listed.starts()) == starts


def test_real_cards_run_them_all(listed):
    assert "4 passed, 1 skipped in" in listed.run().expect(0).last_line


def test_shards_count_each_listed_file_once(listed):
    listed.write("tests/test_other.py", WITNESS)
    for index in (1, 2):
        run_virtual(listed, "--shard", f"{index}/2", "--out", f"shard{index}").expect(0)
    outcome = listed.cardlane("report", "shard1", "shard2", "--out", "all").expect(0)
    assert "2 passed, 1 skipped, 3 needs-card in" in outcome.last_line


def test_a_plan_sets_them_aside_only_for_virtual(listed):
    real = json.loads(listed.cardlane("plan", "--cards", 1, "--json").expect(0).stdout)
    assert len(real["jobs"]) == 2
    assert "needs_card" not in real
    virtual = json.loads(listed.cardlane("plan", "--cards", 1, "--json", "--backend", "virtual").expect(0).stdout)
    assert [job["target"] for job in virtual["jobs"]] == ["tests/test_mixed.py"]
    assert {entry["reason"] for entry in virtual["needs_card"]} == set(LISTED.values())
    listed.cardlane("plan", "--cards", 1, "--backend", "virtual").expect(0, "test_whole.py [main]: real <weights>")


def test_a_stale_entry_is_pointed_out(quick):
    quick.write("tests/test_a.py", WITNESS)
    quick.lane(needs_card={"tests/test_gone.py": "slow", "tests/test_a.py::test_renamed": "slow"})
    for words in (["init", "--quiet"], ["add", "--all"]):
        subprocess.run(["git", *words], cwd=quick.root, env=quick.env, check=True)
    quick.cardlane("plan", "--cards", 2).expect(0, "needs-card entry 'tests/test_gone.py' names none of its files")
    quick.cardlane("check").expect(1, "missing-target", "tests/test_gone.py", "test_renamed")


def test_a_missing_op_fails_once_with_the_line_that_sets_it_aside(quick):
    quick.write("tests/test_a.py", LACKING)
    quick.lane(cards=1)
    outcome = run_virtual(quick).expect(1, "Cause: missing-op: npu_x has no stand-in")
    assert len(quick.starts()) == 1
    assert quick.events("cards-set-aside") == []
    line = 'needs-card."tests/test_a.py::test_in_a_child" = "npu_x has no stand-in on the virtual device"'
    assert f"  {line}" in outcome.stdout.splitlines()
    assert line in next(quick.junit().iter("failure")).text
    quick.write("pyproject.toml", quick.read("pyproject.toml") + line)
    assert "1 passed, 1 needs-card" in run_virtual(quick).expect(0).last_line


def test_a_file_that_failed_and_was_then_listed_is_no_last_failure(quick):
    quick.write("tests/test_a.py", LACKING)
    quick.write("tests/test_b.py", WITNESS)
    quick.lane(cards=1)
    run_virtual(quick, "--", "tests/test_a.py").expect(1)
    quick.write("pyproject.toml", quick.read("pyproject.toml") + 'needs-card."tests/test_a.py" = "an op"')
    run_virtual(quick, "--last-failed").expect(4)
    run_virtual(quick, "--last-failed").expect(0, "None of these tests failed")


def test_on_real_cards_a_missing_model_is_the_tests_own_failure(quick):
    quick.write(
        "tests/test_a.py",
        """
        def test_loads():
            raise OSError("Cannot find the requested files in the disk cache")
        """,
    )
    quick.lane(cards=1)
    assert "needs-card" not in quick.run().expect(1, "Cause: test.").text
    run_virtual(quick).expect(1, "Cause: missing-model", "needs-card.")


def test_substitutions_are_counted_and_named_in_every_report(quick):
    quick.write(
        "tests/test_a.py",
        """
        import json, os

        def test_uses():
            with open(os.environ["CARDLANE_JOB"] + "/substitutions", "a") as file:
                for kind, name in [("tiny-model", "a/<b>"), ("twin", "rope"), ("tiny-model", "c/d")] * 2:
                    print(json.dumps({"kind": kind, "name": name}), file=file)
                file.write('{"kind": "tw')
        """,
    )
    quick.lane(cards=1)
    outcome = run_virtual(quick, GITHUB_STEP_SUMMARY=str(quick.root / "summary.md")).expect(0, "a/<b>, c/d.", ": rope.")
    assert outcome.last_line.endswith("; used 2 tiny models, 1 twin")
    assert (quick.properties()["tiny-models"], quick.properties()["twins"]) == ("a/<b>,c/d", "rope")
    for report in ("summary.md", "out/report.html"):
        assert "a/&lt;b&gt;, c/d" in quick.read(report)
        assert ": rope." in quick.read(report)
    assert quick.cardlane("report", "out").expect(0, "a/<b>, c/d.").last_line == outcome.last_line
