"""The rows of `plan --format github`: how they are cut, what they carry, and the report that they add up to."""

import base64
import hashlib
import json
import shutil
import zlib

import pytest

from support.quick_runs import QuickWorkspace
from support.workspace import WITNESS

TWO_TESTS = """
def test_first(): pass
def test_second(): pass
"""


@pytest.fixture
def space(tmp_path):
    workspace = QuickWorkspace(tmp_path)
    workspace.host()
    for name in ("one/test_a", "one/test_b", "one/test_c", "two/test_d", "ut/test_e", "ut/cards/test_f"):
        workspace.write(f"{name}.py", TWO_TESTS)
    workspace.configure("unit", paths=["ut"], runner="cpu-8", image="vendor/cpu:1")
    workspace.lane("one", cards=1, paths=["one"], shards=2)
    workspace.lane("two", paths=["two", "ut/cards"])
    return workspace


def plan(space, *words):
    outcome = space.cardlane("plan", "--format", "github", *words).expect(0)
    return {row["name"]: row for row in json.loads(outcome.stdout)["include"]}


def list_targets(space, *words):
    jobs = json.loads(space.cardlane("plan", "--cards", 4, "--json", *words).expect(0).stdout)["jobs"]
    return sorted(job["target"] for job in jobs)


def run_rows(space, rows):
    for name, row in rows.items():
        space.run("--row", row["row"], "--out", f"runs/{name}").expect(0)


def report(space):
    return space.cardlane("report", *(space.root / "runs").iterdir(), "--out", "out")


class TestShards:
    def test_a_lane_has_its_own_number_unless_an_option_gives_one(self, space):
        assert list(plan(space)) == ["one-1", "one-2", "two-1"]
        assert list(plan(space, "--shards", 1)) == ["one-1", "two-1"]
        assert list(plan(space, "--shards", 9)) == ["one-1", "one-2", "one-3", "two-1", "two-2"]

    @pytest.mark.parametrize(("seconds", "count"), [(180, 1), (179, 2), (120, 2), (119, 3), ("inf", 1)])
    def test_no_shard_takes_longer_than_asked(self, space, seconds, count):
        space.write(".test_durations", json.dumps({f"one/test_{letter}.py": 60 for letter in "abc"}))
        assert len(plan(space, "one", "--shard-seconds", seconds)) == count

    def test_a_job_that_is_too_long_gets_a_shard_of_its_own(self, space):
        space.write(".test_durations", '{"one/test_a.py": 900, "one/test_b.py": 40, "one/test_c.py": 40}')
        space.cardlane("plan", "one", "--format=github", "--shard-seconds=100").expect(0, "one/test_a.py (15:00)")
        rows = plan(space, "one", "--shard-seconds=100").values()
        assert [len(list_targets(space, "--row", row["row"])) for row in rows] == [1, 2]

    def test_a_row_has_the_jobs_of_its_shard(self, space):
        for row in plan(space).values():
            by_shard = list_targets(space, row["lane"], "--shard", row["shard"])
            assert list_targets(space, "--row", row["row"]) == by_shard

    def test_labels_share_githubs_limit_on_rows(self, space):
        rows = plan(space, "--unit", *(f"--label={number}" for number in range(80)))
        assert [name for name in rows if name.endswith("@7")] == ["one-1@7", "two-1@7", "unit@7"]
        too_many = [f"--label={number}" for number in range(200)]
        space.cardlane("plan", "--format=github", *too_many).expect(2, "may have 256 jobs")

    def test_each_label_gives_names_that_suit_an_artifact(self, space):
        names = list(plan(space, "two", "--label", "release/1: $(x)", "--label", "release:1/ $(x)"))
        assert len(names) == 2
        assert not set("".join(names)) & set('/:"$( ')


class TestSelection:
    def test_a_row_needs_neither_the_list_nor_the_same_folder(self, space):
        space.write("list", "one/test_a.py::test_first\none/test_b.py\ntwo")
        space.write("ci.ini", "[pytest]")
        rows = plan(space, "--tests-from", "list", "--", "-c", "ci.ini", "--deselect", "two/test_d.py::test_first")
        (space.root / "list").unlink()
        space.write(".test_durations", '{"one/test_a.py": 1, "one/test_b.py": 900}')
        space.root = space.root.rename(space.root.with_name("elsewhere"))
        run_rows(space, rows)
        report(space).expect(0, "4 passed")

    def test_the_users_words_stay_text(self, space):
        word = "$(touch x) `'\"\n${{ 1 }} 选择"
        space.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--word')")
        space.write("two/test_d.py", f"def test_word(request): assert request.config.getoption('word') == {word!r}")
        rows = plan(space, "two/test_d.py", "--", f"--word={word}")
        assert rows["two-1"]["row"].replace("-", "").replace("_", "").replace(".", "").rstrip("=").isalnum()
        run_rows(space, rows)

    def test_variants_and_their_sizes(self, space):
        space.write("three/test_g.py", WITNESS)
        variants = [{"name": "small", "env": {"KIND": "s"}}, {"name": "large", "env": {"KIND": "l"}, "cards": 4}]
        space.lane("three", cards=1, paths=["three"], variants=variants)
        rows = plan(space, "--variant", "large")
        assert [row["cards"] for row in rows.values()] == [4]
        run_rows(space, rows)
        assert [(job["KIND"], job["ASCEND_RT_VISIBLE_DEVICES"]) for job in space.seen()] == [("l", "0,1,2,3")]

    def test_what_only_pytest_finds_runs_in_one_row(self, space):
        space.write("one/test_text.txt", ">>> 1\n1\n")
        run_rows(space, plan(space, "one"))
        report(space).expect(0, "7 passed")

    def test_a_filter_may_empty_one_lane_and_not_all(self, space):
        space.write("one/test_a.py", "def test_rare(): pass")
        run_rows(space, plan(space, "--", "-k", "rare"))
        report(space).expect(0, "1 passed")
        run_rows(space, plan(space, "--", "-k", "nothing"))
        report(space).expect(4, "NO TEST RAN")

    def test_a_selection_that_no_variable_can_carry_is_refused(self, space):
        names = [hashlib.sha256(bytes(number)).hexdigest() for number in range(3000)]
        space.write("list", "\n".join(f"two/test_d.py::test_first[{name}]" for name in names))
        space.cardlane("plan", "--format=github", "--tests-from=list").expect(2, "Row two-1 takes", "120,000")
        space.write("list", "\n".join(f"two/test_d.py::test_first[{name}]" for name in names[:1000]))
        labels = [f"--label={number}" for number in range(12)]
        space.cardlane("plan", "--format=github", "--tests-from=list", *labels).expect(2, "The matrix takes")


class TestUnitRow:
    def test_it_is_there_on_request(self, space):
        row = plan(space, "--unit")["unit"]
        assert (row["kind"], row["cards"], row["runner"], row["image"]) == ("unit", 0, "cpu-8", "vendor/cpu:1")

    @pytest.mark.parametrize(
        ("entries", "names"),
        [
            (["one/test_a.py"], ["one-1"]),
            (["ut/cards/test_f.py"], ["two-1"]),
            (["ut/test_e.py::test_first"], ["unit"]),
            (["ut/test_e.py", "one/test_a.py"], ["one-1", "unit"]),
            (["ut"], ["two-1", "unit"]),
            (["*/test_[de].py"], ["two-1", "unit"]),
        ],
    )
    def test_it_is_there_if_the_selection_has_unit_tests(self, space, entries, names):
        space.write("list", "\n".join(entries))
        assert list(plan(space, "--tests-from", "list")) == names
        assert list(plan(space, *entries)) == names


class TestReport:
    def test_a_lane_that_only_skips_books_no_runner_and_is_counted(self, space):
        space.write("idle/test_h.py", TWO_TESTS)
        space.lane("idle", paths=["idle"], skip={"idle/test_h.py": "waits for a driver"})
        space.cardlane("plan", "--format=github").expect(0, "lane idle has no test that can run")
        rows = plan(space, "--out", "runs/plan")
        assert list(rows) == ["one-1", "one-2", "two-1"]
        run_rows(space, rows)
        report(space).expect(4, "10 passed, 1 skipped", "lane idle ran no test")

    def test_a_lane_that_does_not_fit_is_counted(self, space):
        run_rows(space, plan(space, "--cards", 1, "--out", "runs/plan"))
        report(space).expect(0, "6 passed", "left out: two")

    def test_a_lost_lane_or_label_is_an_error(self, space):
        run_rows(space, plan(space, "one/test_a.py", "two/", "--label=old", "--label=new", "--out", "runs/plan"))
        report(space).expect(0)
        shutil.rmtree(space.root / "runs/one-1@old")
        report(space).expect(1, "ERROR row one-1@old")
        shutil.rmtree(space.root / "runs/two-1@old")
        report(space).expect(1, "2 errors")

    def test_the_outputs_tell_whether_the_matrix_is_empty(self, space):
        space.write("list", "one/test_gone.py")
        words = ["--tests-from=list", "--allow-stale", "--out=runs/plan", "--github-output=outputs"]
        space.cardlane("plan", "--format=github", *words).expect(0, "The matrix is empty")
        assert space.read("outputs") == 'matrix={"include": []}\nempty=true\n'
        report(space).expect(4, "one/test_gone.py")
        plan(space, "--github-output=outputs")
        assert space.read("outputs").endswith("empty=false\n")


def pack(content):
    return "1." + base64.urlsafe_b64encode(zlib.compress(content)).decode()


class TestRefusals:
    @pytest.mark.parametrize(
        "text", ["", "one", "1.AAAA", pack(b"[]"), pack(b'{"lane": "one"}'), pack(b"\xff"), pack(b"[" * 99_999)]
    )
    def test_a_text_that_is_no_row(self, space, text):
        space.run("--row", text).expect(2, "didn't get the text of a row")

    def test_a_row_that_is_cut_short_or_too_new(self, space):
        text = plan(space)["two-1"]["row"]
        space.run("--row", text[:-8]).expect(2, "cut short")
        space.run("--row", f"9{text}").expect(2, "format version 91")

    @pytest.mark.parametrize(
        ("words", "complaint"),
        [
            (["one"], "can't go with a lane or a path"),
            (["--shard=1/2"], "can't go with --shard"),
            (["--", "-k", "first"], "can't go with words after"),
            (["--backend=virtual"], "planned for the ascend backend"),
            (["--label=other"], "has the label 'old'"),
        ],
    )
    def test_options_that_would_change_a_row(self, space, words, complaint):
        space.run("--row", plan(space, "--label=old")["two-1@old"]["row"], *words).expect(2, complaint)

    def test_a_row_for_the_other_command(self, space):
        rows = plan(space, "--unit")
        space.run("--row", rows["unit"]["row"]).expect(2, "cardlane unit --row")
        space.cardlane("unit", "--row", rows["two-1"]["row"]).expect(2, "cardlane run --row")

    def test_a_row_of_another_commit(self, space):
        text = plan(space)["two-1"]["row"]
        (space.root / "two/test_d.py").unlink()
        space.run("--row", text).expect(2, "two/test_d.py, which doesn't exist")
        space.write("pyproject.toml", space.read("pyproject.toml").replace("lanes.two", "lanes.pair"))
        space.run("--row", text).expect(2, "lane 'two'")

    @pytest.mark.parametrize(
        ("words", "complaint"),
        [
            (["--unit"], "--unit is for --format github"),
            (["--label=a"], "--label is for --format github"),
            (["--format=github", "--shard-seconds=0"], "more than 0"),
            (["--since=HEAD"], "--since needs --coverage-from"),
            (["--coverage-from=a"], "--coverage-from needs --since"),
            (["--trust-virtual"], "--trust-virtual is for"),
            (["--allow-stale"], "--allow-stale is for"),
        ],
    )
    def test_options_without_their_partner(self, space, words, complaint):
        space.cardlane("plan", "--cards=4", *words).expect(2, complaint)
