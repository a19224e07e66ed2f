"""Planning for lanes with a command, variants, arguments, exclusions and a folder of their own."""

import shlex
import textwrap

import pytest

from cardlane.config import load_project
from cardlane.config.placeholders import escape_placeholders, fill_placeholders
from cardlane.errors import UsageError
from cardlane.lanes import list_owned_by_lanes
from cardlane.lanes.commands import find_pytest_word, find_python_script
from cardlane.lanes.durations import estimates
from cardlane.lanes.scripts import only_defines_tests
from cardlane.lanes.selection import Selection
from cardlane.runner.choose import choose_jobs
from cardlane.store.job_names import log_name

TEST = "def test_it(): pass"


@pytest.fixture
def project(space, monkeypatch):
    """Give a function that writes a config and some files, and loads the project."""
    monkeypatch.chdir(space.root)

    def load(config, *scripts, tests=()):
        space.write("pyproject.toml", textwrap.dedent(config).replace("[lane.", "[tool.cardlane.lanes."))
        for name in scripts:
            space.write(name, "print(1)")
        for name in tests:
            space.write(name, TEST)
        return load_project(space.root)

    return load


def choose(project, *words, variants=()):
    return choose_jobs(project, words, None, Selection(), variants=variants).jobs


def names(jobs):
    return [(job.group, *job.targets) for job in jobs]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("command = []", "names no program"),
        ('command = "A=1 python a.py"', "lane's `env`"),
        ('command = "make && make test"', "no shell runs"),
        ('command = ["torchrun", "--nproc-per-node={card}"]', "{card}, which is not a placeholder"),
        ('command = ["python", "{file}"]', "paths is missing"),
        ('command = ["python", "a.py"]\npaths = ["a.py", "b.py"]', "has no {file}"),
        ('command = ["python", "gone.py"]', "runs gone.py, which doesn't exist"),
        ('command = "torchrun --nproc_per_node 4 a.py"', "starts 4 ranks, and its job has 2 cards"),
        ('command = ["python", "{file}"]\npaths = ["test_a.py"]', "only defines pytest tests"),
        ('command = "torchrun --standalone test_a.py"', "only defines pytest tests"),
        ('command = ["python", "{file}"]\npaths = ["a.py::test_b"]', "can't run a.py::test_b alone"),
        ('paths = ["test_a.py"]\ncwd = "gone"', "not a folder"),
        ('paths = ["a.py"]\nargs = ["--verbose", "test_a.py"]', "Move it to `paths`"),
        ('paths = ["test_a.py"]\nvariants = { name = "one", args = "test_a.py::test_it" }', "Move it to `paths`"),
        ('paths = ["test_a.py"]\ncommand = "pytest {file} ."', "Move it to `paths`"),
        ('command = "pytest test_gone.py"', "test_gone.py, which doesn't exist"),
        ('command = "pytest ."\nexclude = "test_a.py"', "has no effect"),
        ('cwd = "../other"', "not a path inside the project"),
        ("variants = []", "would run nothing"),
        ('variants = ["fast"]', "must be a list of tables"),
        ("variants = [{ cards = 1 }]", "variants[0].name is missing"),
        ('variants = [{ name = "a/b" }]', "no '/'"),
        ('variants = [{ name = "a" }, { name = "a" }]', "2 variants with the name 'a'"),
        ('variants = [{ name = "a", env = { ASCEND_RT_VISIBLE_DEVICES = "0" } }]', "override the lease"),
        ('variants = { files = "*.py" }', "all the same"),
        ('variants = { files = "*.yaml", args = "{path}" }', "matches no file"),
        ('suites = ["hccl"]\nvariants = [{ name = "a", cards = 1 }]', "needs 2 cards"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(project, keys, message):
    with pytest.raises(UsageError) as raised:
        choose(project(f"[lane.main]\ncards = 2\n{keys}", "a.py", "b.py", tests=["test_a.py"]))
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("line", "script", "calls_pytest"),
    [
        ("{python} -u a.py --with b.py", "a.py", False),
        ("env A=b.py python3.11 {file}", "{file}", False),
        ("python -m torch.distributed.run --nproc-per-node 2 a.py", "a.py", False),
        ("./a.py pytest", "./a.py", False),
        ("torchrun --standalone -m pytest a.py", None, True),
        ("venv/bin/pytest a.py", None, True),
        ("python -m unittest a.py", None, False),
        ("bash run.sh a.py", None, False),
        ("my-runner a.py", None, False),
    ],
)
def test_the_words_of_a_command(line, script, calls_pytest):
    words = shlex.split(line)
    assert find_python_script(words) == script
    assert (find_pytest_word(words) is not None) == calls_pytest


@pytest.mark.parametrize(
    ("rest", "runs_nothing"),
    [
        ("", True),
        ("torch.manual_seed(0)\nDEVICE = pick_device()\nALL = [test_it]", True),
        ("if __name__ == '__main__':\n    pass", True),
        ("class TestMore:\n    def test_more(self): main()", True),
        ("if __name__ == '__main__':\n    spawn(worker)", False),
        ("test_it()", False),
        ("mp.spawn(test_it, nprocs=2)", False),
        ("def go(): test_it()\ngo()", False),
        ("unittest.main()", False),
    ],
)
def test_whether_python_would_run_a_files_tests(tmp_path, rest, runs_nothing):
    (tmp_path / "a.py").write_text(f"{TEST}\n{rest}\n")
    assert only_defines_tests(tmp_path / "a.py") == runs_nothing


def test_a_commands_glob_takes_files_of_any_name_and_an_excluded_file_goes_to_another_lane(project):
    config = """
        [lane.scripts]
        cards = 2
        paths = ["tests/ranks/*.py"]
        exclude = ["**/*_on_cpu.py"]
        command = "python {file}"
        [lane.rest]
        cards = 1
        paths = ["tests"]
        exclude = ["tests/unit", "tests/test_a.py::test_slow"]
    """
    tests = ["tests/ranks/test_on_cpu.py", "tests/test_a.py", "tests/test_b.py", "tests/unit/test_c.py"]
    loaded = project(config, "tests/ranks/sync.py", "tests/ranks/__init__.py", tests=tests)
    jobs = choose(loaded)
    assert names(jobs) == [("scripts", "tests/ranks/sync.py"), *(("rest", test) for test in tests[:3])]
    assert jobs[2].without == ("tests/test_a.py::test_slow",)
    assert list_owned_by_lanes(loaded)[0] == ["tests/ranks", "tests/test_a.py", "tests/test_b.py"]


def test_the_short_form_makes_a_variant_of_each_file(project):
    config = """
        [lane.nightly]
        cards = 2
        paths = ["tests/test_model.py"]
        cwd = "tests"
        exclude = ["**/old.yaml"]
        skip = { "**/big.yaml" = "waits for its weights" }
        variants = { files = "tests/**/*.yaml", env = { CONFIG = "{path}" }, args = ["--{stem}"] }
    """
    configs = ["tests/a/big.yaml", "tests/a/old.yaml", "tests/a/same.yaml", "tests/b/same.yaml", "tests/b/小.yaml"]
    jobs = choose(project(config, *configs, tests=["tests/test_model.py"]))
    assert [job.variant.name for job in jobs] == ["big", "tests.a.same.yaml", "tests.b.same.yaml", "小"]
    assert (jobs[0].lane.env, jobs[0].lane.args) == ({"CONFIG": "a/big.yaml"}, ("--big",))
    assert [job.starts_process for job in jobs] == [False, True, True, True]
    assert len({log_name(job) for job in jobs}) == len({job.key for job in jobs}) == 4

    durations = {"tests/test_model.py": 5, "tests/test_model.py@nightly@小": 70}
    assert estimates(jobs, durations, {}) == [5, 5, 5, 70]


def test_lanes_are_named_by_globs_paths_and_variants(project):
    config = """
        [lane.a2-pull]
        cards = 1
        paths = ["tests/test_a.py"]
        [lane.a2-night]
        cards = 1
        paths = ["tests/test_b.py"]
        default = false
        variants = [{ name = "one" }, { name = "two" }]
    """
    loaded = project(config, tests=["tests/test_a.py", "tests/test_b.py", "tests/test_c.py"])
    assert names(choose(loaded, "a2-*")) == [
        ("a2-pull", "tests/test_a.py"),
        ("a2-night/one", "tests/test_b.py"),
        ("a2-night/two", "tests/test_b.py"),
    ]
    one_test = "tests/test_b.py::test_it"
    assert names(choose(loaded, f"./{one_test}", variants=["t*"])) == [("a2-night/two", one_test)]

    for word, message in {"a3-*": "matches", "tests/test_d.py": "exist", "tests/test_c.py": "none of the"}.items():
        with pytest.raises(UsageError, match=message):
            choose(loaded, word)
    with pytest.raises(UsageError, match="has the variant 'tow'"):
        choose(loaded, "a2-night", variants=["tow"])


def test_a_helper_among_the_scripts_draws_a_warning(project, space, capsys):
    space.write("checks/util.py", "import os\nSIZE = 2\ndef setup(): os.getpid()")
    choose(project('[lane.main]\ncards = 1\npaths = ["checks/*.py"]\ncommand = "python {file}"', "checks/real.py"))
    (warning,) = capsys.readouterr().err.splitlines()
    assert "checks/util.py, which calls nothing" in warning


@pytest.mark.parametrize("text", ["--fmt={cards}", "{{cards}}", "${cards}", '{"a":{"cards":1}}', "{a}{cards}}"])
def test_any_text_can_be_an_argument(text):
    assert fill_placeholders(escape_placeholders(text), {"cards": "2"}) == text


def test_a_mistyped_test_draws_a_warning_before_the_run_waits(project, capsys):
    loaded = project('[lane.main]\ncards = 1\npaths = ["test_a.py"]', tests=["test_a.py"])
    choose(loaded, "test_a.py::test_it[1]", "test_a.py::test_ti")
    (warning,) = capsys.readouterr().err.splitlines()
    assert "doesn't mention test_ti" in warning
    assert "test_it" in warning
