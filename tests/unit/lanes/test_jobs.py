"""Which lane gets which tests."""

import pytest

from cardlane.config import load_project
from cardlane.errors import UsageError
from cardlane.lanes import choose_lanes, make_jobs, set_aside_what_needs_a_card
from cardlane.lanes.jobs import find_claims
from cardlane.lanes.pytest_call import PytestCall

FILES = ("t/test_a.py", "t/b_test.py", "t/conftest.py", "t/big/test_c.py", "t/big/test_d.py", "t/.hidden/test_e.py")


@pytest.fixture
def jobs_for(space):
    """Return a function that adds lanes with these paths, and makes the jobs of the named lanes and suites."""
    for name in FILES:
        space.write(name, "")

    def make(*names, suites=(), **paths):
        for name, entries in paths.items():
            space.lane(name, paths=entries)
        project = load_project(space.root)
        return make_jobs(project, choose_lanes(project, names, suites))

    return make


def owners(jobs):
    return [(job.lane.name, job.file.rpartition("/")[2]) for job in jobs]


@pytest.mark.parametrize("specific", ["t/big", "t/b?g/*.py", "**/test_[cd].py", "t/*ig"])
def test_the_most_specific_lane_wins(jobs_for, specific):
    assert owners(jobs_for(wide=["t"], big=[specific])) == [
        ("wide", "b_test.py"),
        ("wide", "test_a.py"),
        ("big", "test_c.py"),
        ("big", "test_d.py"),
    ]


def test_a_lane_keeps_its_files_when_it_does_not_run(jobs_for):
    assert owners(jobs_for("wide", wide=["t/**/test_*.py"], big=["t/big", "gone"])) == [("wide", "test_a.py")]


def test_the_deeper_folder_wins_where_both_have_the_same_files(jobs_for, space):
    space.write("u/v/test_f.py", "")
    assert owners(jobs_for(outer=["u"], inner=["u/v"])) == [("inner", "test_f.py")]


def test_lanes_that_name_a_file_equally_both_run_it_once(jobs_for):
    assert owners(jobs_for(one=["t/test_a.py", "t/test_a.py::x"], two=["t/test_a.py"])) == [
        ("one", "test_a.py"),
        ("two", "test_a.py"),
    ]


def test_a_node_id_takes_one_test_out_of_its_file(jobs_for):
    whole, part, case = jobs_for(whole=["t/test_a.py"], part=["t/test_a.py::K"], case=["t/test_a.py::K::m[1]"])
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
def test_pytests_own_file_names_apply(jobs_for, space, name, text):
    space.write(name, text)
    assert owners(jobs_for(all=["t"])) == [("all", "conftest.py")]


def test_pytests_own_folders_to_skip_apply(jobs_for, space):
    space.write("tox.ini", "[pytest]\nnorecursedirs = big")
    assert [name for _, name in owners(jobs_for(all=["t"]))] == ["test_e.py", "b_test.py", "test_a.py"]


def test_a_link_that_loops_is_walked_once(jobs_for, space):
    (space.root / "t/big/loop").symlink_to(space.root / "t/big")
    assert len(jobs_for(big=["t/big"])) == 2


@pytest.mark.parametrize(
    ("names", "options", "complaint"),
    [
        ((), {"x": ["t/gone/*.py"]}, r"lanes.x.paths names 't/gone/\*.py', which doesn't exist"),
        (("2card",), {"2cards": ["t"]}, "Did you mean '2cards'"),
        ((), {"suites": ["acl"]}, "no suite 'acl'"),
        ((), {}, "defines no lane"),
    ],
)
def test_mistakes(jobs_for, names, options, complaint):
    with pytest.raises(UsageError, match=complaint):
        jobs_for(*names, **options)


def test_a_suite_runs_alone_on_its_own_cards_or_on_a_named_lanes(jobs_for, space):
    assert [(job.lane.cards, job.file) for job in jobs_for(suites=["lora"])] == [(1, "cardlane/suites/test_lora.py")]
    space.lane("four", cards=4, paths=["t"])
    space.lane("one", cards=1, paths=["t"])
    assert [(job.lane.cards, job.is_suite) for job in jobs_for("four", suites=["hccl"])] == [(4, True)]
    with pytest.raises(UsageError, match="needs 2 cards, and lane one has 1"):
        jobs_for("one", suites=["hccl"])


def test_a_lanes_globs_leave_its_suites_alone(space):
    space.write("t/test_lora.py", "")
    glob = "**/test_lora.py"
    space.lane(paths=["t"], suites=["lora"], skip={glob: "broken"}, needs_card={glob: "slow"}, exclusive=[glob])
    project = load_project(space.root)
    jobs = set_aside_what_needs_a_card(make_jobs(project, choose_lanes(project, (), ())))
    assert [(job.is_suite, job.skip_reason, bool(job.needs_card), job.exclusive) for job in jobs] == [
        (True, None, False, False),
        (False, "broken", True, True),
    ]


@pytest.mark.parametrize(
    ("call", "lane_env", "names"),
    [
        (PytestCall(args=["-c", "ci.ini"]), {}, ["conftest.py"]),
        (PytestCall(addopts="-cci.ini"), {}, ["conftest.py"]),
        (PytestCall(addopts="-cci.ini"), {"PYTEST_ADDOPTS": "--ignore t/big"}, ["b_test.py", "test_a.py"]),
        (PytestCall(args=["-o", "python_files='*_c.py' b_*"]), {}, ["b_test.py", "test_c.py"]),
        (PytestCall(args=["--ignore-glob=*/test_[a-c].py"]), {}, ["b_test.py", "test_d.py"]),
        (PytestCall(args=["--ignore-glob=*.py"], named_paths=["t/.hidden/test_e.py"]), {}, ["test_e.py"]),
    ],
)
def test_pytests_words_choose_the_files_wherever_they_come_from(jobs_for, space, call, lane_env, names):
    space.write("ci.ini", "[pytest]\npython_files = conf*.py")
    space.lane(paths=["t"], env=lane_env)
    project = load_project(space.root)
    lanes = choose_lanes(project, (), ())
    assert [name for _, name in owners(make_jobs(project, lanes, find_claims(project, lanes, call)))] == names


def test_a_folder_and_a_link_to_it_are_both_walked_as_by_pytest(jobs_for, space):
    (space.root / "t/alias").symlink_to(space.root / "t/big")
    assert {"t/alias/test_c.py", "t/big/test_c.py"} <= {job.file for job in jobs_for(all=["t"])}


def test_an_option_that_leaves_files_out_moves_no_file_to_another_lane(jobs_for, space):
    jobs_for(wide=["t"], big=["t/b_*.py"])
    project = load_project(space.root)
    lanes = choose_lanes(project, (), ())
    claims = find_claims(project, lanes, PytestCall(args=["--ignore-glob=*/test_?.py"]))
    assert owners(make_jobs(project, lanes, claims)) == [("big", "b_test.py")]
