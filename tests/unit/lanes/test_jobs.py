import pytest

from cardlane.config import load_project
from cardlane.errors import UsageError
from cardlane.lanes import choose_lanes, jobs_of, narrow, split_pytest_args
from cardlane.lanes.patterns import covers_file

FILES = ("t/test_a.py", "t/b_test.py", "t/conftest.py", "t/big/test_c.py", "t/big/test_d.py", "t/.hidden/test_e.py")


@pytest.fixture
def jobs(space):
    for name in FILES:
        space.write(name, "")

    def of(*names, suites=(), **paths):
        for name, entries in paths.items():
            space.lane(name, paths=entries)
        project = load_project(space.root)
        return jobs_of(project, choose_lanes(project, names, suites))

    return of


def owners(jobs):
    return [(job.lane.name, job.file.rpartition("/")[2]) for job in jobs]


@pytest.mark.parametrize("specific", ["t/big", "t/b?g/*.py", "**/test_[cd].py", "t/*ig"])
def test_the_most_specific_lane_wins(jobs, specific):
    assert owners(jobs(wide=["t"], big=[specific])) == [
        ("wide", "b_test.py"),
        ("wide", "test_a.py"),
        ("big", "test_c.py"),
        ("big", "test_d.py"),
    ]


def test_a_lane_keeps_its_files_when_it_does_not_run(jobs):
    assert owners(jobs("wide", wide=["t/**/test_*.py"], big=["t/big", "gone"])) == [("wide", "test_a.py")]


def test_the_deeper_folder_wins_where_both_hold_the_same_files(jobs, space):
    space.write("u/v/test_f.py", "")
    assert owners(jobs(outer=["u"], inner=["u/v"])) == [("inner", "test_f.py")]


def test_lanes_that_name_a_file_equally_both_run_it_once(jobs):
    assert owners(jobs(one=["t/test_a.py", "t/test_a.py::x"], two=["t/test_a.py"])) == [
        ("one", "test_a.py"),
        ("two", "test_a.py"),
    ]


def test_a_node_id_takes_one_test_out_of_its_file(jobs):
    whole, part, case = jobs(whole=["t/test_a.py"], part=["t/test_a.py::K"], case=["t/test_a.py::K::m[1]"])
    assert (whole.only, whole.without) == ((), ("t/test_a.py::K", "t/test_a.py::K::m[1]"))
    assert (part.only, part.without) == (("t/test_a.py::K",), ("t/test_a.py::K::m[1]",))
    assert (case.only, case.without) == (("t/test_a.py::K::m[1]",), ())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pytest.ini", "[pytest]\npython_files = conf*.py\n  other.py"),
        ("pytest.toml", '[pytest]\npython_files = ["conf*.py"]'),
        ("t/.pytest.ini", "[pytest]\npython_files = t/conf*.py"),
        ("setup.cfg", "[tool:pytest]\npython_files = conf*.py"),
        ("pyproject.toml", '[tool.pytest.ini_options]\npython_files = ["conf*.py"]\n'),
    ],
)
def test_pytests_own_file_names_hold(jobs, space, name, text):
    space.write(name, text)
    assert owners(jobs(all=["t"])) == [("all", "conftest.py")]


def test_pytests_own_folders_to_pass_over_hold(jobs, space):
    space.write("tox.ini", "[pytest]\nnorecursedirs = big")
    assert [name for _, name in owners(jobs(all=["t"]))] == ["test_e.py", "b_test.py", "test_a.py"]


def test_a_link_that_loops_is_walked_once(jobs, space):
    (space.root / "t/big/loop").symlink_to(space.root / "t/big")
    assert len(jobs(big=["t/big"])) == 2


@pytest.mark.parametrize(
    ("names", "options", "complaint"),
    [
        ((), {"x": ["t/gone/*.py"]}, r"lanes.x.paths names 't/gone/\*.py', which doesn't exist"),
        (("2card",), {"2cards": ["t"]}, "Did you mean '2cards'"),
        ((), {"suites": ["acl"]}, "no suite 'acl'"),
        ((), {}, "defines no lane"),
    ],
)
def test_mistakes(jobs, names, options, complaint):
    with pytest.raises(UsageError, match=complaint):
        jobs(*names, **options)


def test_a_suite_runs_alone_on_its_own_cards_or_on_a_named_lanes(jobs, space):
    assert [(job.lane.cards, job.file) for job in jobs(suites=["lora"])] == [(1, "cardlane/suites/test_lora.py")]
    space.lane("four", cards=4, paths=["t"])
    space.lane("one", cards=1, paths=["t"])
    assert [(job.lane.cards, job.is_suite) for job in jobs("four", suites=["hccl"])] == [(4, True)]
    with pytest.raises(UsageError, match="needs 2 cards, and lane one has 1"):
        jobs("one", suites=["hccl"])


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [("a", True), ("a/b/c.py", True), ("**/c.py", True), ("a/**/b/**", True), ("*/c.py", False), ("a/b/c", False)],
)
def test_patterns(pattern, matches):
    assert covers_file(pattern, "a/b/c.py") is matches


class TestSelection:
    @pytest.fixture
    def select(self, jobs, space, monkeypatch):
        every = jobs(all=["t"])
        monkeypatch.chdir(space.root / "t")

        def by(*words):
            selection, rest = split_pytest_args(words, space.root)
            return [(*(job.only or [job.file]), *job.without) for job in narrow(every, selection)], rest

        return by

    def test_paths_count_from_where_the_user_stands(self, select):
        assert select("-x", "big", "test_a.py::one") == (
            [("t/big/test_c.py",), ("t/big/test_d.py",), ("t/test_a.py::one",)],
            ["-x"],
        )

    def test_an_options_value_is_no_selection(self, select, space):
        chosen, rest = select("-k", "big", "--own-option", ".hidden/..x", "--basetemp=big")
        assert len(chosen) == 4
        assert rest == ["-k", "big", "--own-option", ".hidden/..x", "--basetemp", str(space.root / "t/big")]

    def test_leaving_out(self, select):
        chosen, _ = select("--ignore", "big", "--deselect=test_a.py::one")
        assert chosen == [("t/b_test.py",), ("t/test_a.py", "t/test_a.py::one")]

    @pytest.mark.parametrize(
        ("word", "complaint"), [("test_z.py", "doesn't exist"), ("conftest.py", "none of the lanes")]
    )
    def test_a_path_that_selects_nothing_is_refused(self, select, word, complaint):
        with pytest.raises(UsageError, match=complaint):
            select(word)
