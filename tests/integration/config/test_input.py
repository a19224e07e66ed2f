"""Settings as people write and save them, through the command."""

import json

import pytest

from support.in_process import InProcessCardlane

CLEAN = """\
[tool.cardlane.lanes.main]
cards = 2
paths = ["tests/two cards"]
"""
BOM = "\ufeff"


@pytest.fixture(autouse=True)
def _a_test(space):
    space.host()
    space.write("tests/two cards/test_a.py", "def test_it(): pass")
    space.write("pyproject.toml", CLEAN)


@pytest.fixture
def cardlane(space, capfd):
    """The command in the test's own process, for calls that start no job."""
    return InProcessCardlane(space, capfd)


def test_the_plan_is_that_of_a_clean_config_also_from_a_subfolder(space, cardlane):
    def plan(cwd):
        return json.loads(cardlane("plan", "--cards", 2, "--json", cwd=cwd).expect(0).stdout)

    space.write("tests/two cards/test_b.py", "def test_it(): pass")
    clean_plan = plan(space.root)
    assert [job["target"] for job in clean_plan["jobs"]] == ["tests/two cards/test_a.py", "tests/two cards/test_b.py"]

    as_typed = CLEAN.replace('["tests/two cards"]', '"./tests/two cards/"  # 两张卡')
    (space.root / "pyproject.toml").write_text(BOM + as_typed, encoding="utf-8", newline="\r\n")
    assert plan(space.root) == clean_plan
    assert plan(space.root / "tests/two cards") == clean_plan


@pytest.mark.parametrize("command", ["run", "unit"])
def test_a_bom_that_pytest_would_refuse_is_named_before_any_job(space, cardlane, command):
    space.write("pyproject.toml", BOM + CLEAN)
    outcome = cardlane(command).expect(2, "pyproject.toml begins with a byte order mark")
    assert "starts on" not in outcome.text


@pytest.mark.parametrize(("settings", "words"), [("tests/pytest.ini", []), ("other.ini", ["-c", "other.ini"])])
def test_a_bom_in_a_file_that_pytest_never_reads_does_no_harm(space, settings, words):
    space.write("pyproject.toml", BOM + CLEAN)
    space.write(settings, "[pytest]")
    space.run("--", *words).expect(0, "1 passed")


@pytest.mark.parametrize("command", [["run"], ["plan", "--cards", 2]])
@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("two cards", "gone", "lanes.main.paths names 'tests/gone'"),
        ("cards = 2", "cards = 0", "lanes.main.cards must be"),
        ("paths", "path", "Did you mean 'paths'?"),
        ('"]', '"', "is not valid TOML"),
    ],
)
def test_a_mistake_is_exit_2_with_its_file_and_key(space, cardlane, command, old, new, complaint):
    space.write("pyproject.toml", CLEAN.replace(old, new))
    outcome = cardlane(*command).expect(2, "pyproject.toml", complaint)
    assert "Traceback" not in outcome.text


def test_the_summary_says_what_pytest_refused(space):
    outcome = space.run("--", "--no-such-option").expect(2)
    summary = outcome.stdout.partition("ERROR tests/")[2]
    assert "unrecognized arguments: --no-such-option" in summary
