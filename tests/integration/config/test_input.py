"""Settings as people write and save them, through the real command."""

import codecs
import json

import pytest

CLEAN = '[tool.cardlane.lanes.main]\ncards = 2\npaths = ["tests/two cards"]\n'


@pytest.fixture(autouse=True)
def _two_tests(space):
    space.host()
    for name in ("a", "b"):
        space.write(f"tests/two cards/test_{name}.py", "def test_it(): pass")
    space.write("pyproject.toml", CLEAN)


def plan(space, **options):
    return json.loads(space.cardlane("plan", "--cards", 2, "--json", **options).expect(0).stdout)


def test_the_plan_is_that_of_a_clean_config_also_from_a_subfolder(space):
    clean = plan(space)
    assert [job["target"] for job in clean["jobs"]] == ["tests/two cards/test_a.py", "tests/two cards/test_b.py"]
    typed = CLEAN.replace('["tests/two cards"]', '"./tests/two cards/"  # 两张卡').replace("\n", "\r\n")
    (space.root / "pyproject.toml").write_bytes(codecs.BOM_UTF8 + typed.encode())
    assert plan(space) == plan(space, cwd=space.root / "tests/two cards") == clean


@pytest.mark.parametrize("command", ["run", "unit"])
def test_a_bom_that_pytest_would_refuse_is_named_before_any_job(space, command):
    space.write("pyproject.toml", "\ufeff" + CLEAN)
    assert "starts on" not in space.cardlane(command).expect(2, "pyproject.toml begins with a byte order mark").text


@pytest.mark.parametrize(("settings", "words"), [("tests/pytest.ini", []), ("other.ini", ["-c", "other.ini"])])
def test_a_bom_in_a_file_that_pytest_never_reads_does_no_harm(space, settings, words):
    space.write("pyproject.toml", "\ufeff" + CLEAN)
    space.write(settings, "[pytest]\n")
    space.run("--", *words).expect(0, "2 passed")


@pytest.mark.parametrize("command", [["run"], ["plan", "--cards", 2]])
@pytest.mark.parametrize(
    ("old", "new", "fragment"),
    [
        ("two cards", "gone", "lanes.main.paths names 'tests/gone'"),
        ("cards = 2", "cards = 0", "lanes.main.cards must be"),
        ("paths", "path", "Did you mean 'paths'?"),
        ('"]', '"', "is not valid TOML"),
    ],
)
def test_a_mistake_is_exit_2_with_its_file_and_key(space, command, old, new, fragment):
    space.write("pyproject.toml", CLEAN.replace(old, new))
    assert "Traceback" not in space.cardlane(*command).expect(2, "pyproject.toml", fragment).text


def test_the_summary_says_what_pytest_refused(space):
    summary = space.run("--", "--no-such-option").expect(2).stdout.partition("ERROR tests/")[2]
    assert "unrecognized arguments: --no-such-option" in summary
