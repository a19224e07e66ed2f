"""Telling the paths among a tool's arguments from its options."""

import pytest

from cardlane.errors import UsageError
from cardlane.quality.arguments import MYPY_SYNTAX, RUFF_SYNTAX
from cardlane.quality.path_arguments import split_paths, split_pytest_paths


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """The current folder. It has a folder `src` and a file `config.toml`."""
    (tmp_path / "src").mkdir()
    (tmp_path / "config.toml").touch()
    monkeypatch.chdir(tmp_path)
    return tmp_path.resolve()


def test_paths_and_the_values_of_path_options_become_absolute(here):
    paths, options = split_paths(["--select", "F401", "--config", "config.toml", "--quiet", "src"], RUFF_SYNTAX)
    assert paths == [f"{here}/src"]
    assert options == ["--select", "F401", "--config", f"{here}/config.toml", "--quiet"]


@pytest.mark.parametrize(
    ("syntax", "words"),
    [
        (MYPY_SYNTAX, "-p src --strict"),
        (MYPY_SYNTAX, "-psrc -m src --module=src -c src"),
        (MYPY_SYNTAX, "--modu src --exclude src --always-true src --package-root src"),
        (MYPY_SYNTAX, "--shadow-file one.py other.py --txt-report new"),
        (RUFF_SYNTAX, "--select src --per-file-ignores src --config line-length=9"),
    ],
)
def test_an_options_value_is_no_path_even_if_a_folder_has_its_name(syntax, words):
    assert split_paths(words.split(), syntax) == ([], words.split())


def test_short_options_in_one_word_a_joined_path_and_a_file_of_arguments(here):
    (here / "more").write_text("--strict\r\n")
    paths, options = split_paths(["-vp", "src", "--config-file=config.toml", "@more", "--", "src"], MYPY_SYNTAX)
    assert paths == [f"{here}/src"]
    assert options == ["-v", "-p", "src", "--config-file", f"{here}/config.toml", "--strict"]


def test_a_node_id_is_a_path_for_pytest(here):
    paths, options = split_pytest_paths(["-x", "src::test_a", "-c", "config.toml", "--ignore", "src"])
    assert paths == [f"{here}/src::test_a"]
    assert options == ["-x", "-c", f"{here}/config.toml", "--ignore", f"{here}/src"]


@pytest.mark.parametrize(
    "args", [["-k", "src"], ["-xk", "src"], ["--deselect", "src::test_a"], ["-n", "2"], ["--junitxml", "new.xml"]]
)
def test_the_values_of_pytests_other_options_stay_as_they_are(args):
    assert split_pytest_paths(args) == ([], args)


def test_a_module_is_a_target_for_pytest_with_pyargs(here):
    paths, options = split_pytest_paths(["--pyargs", "demo.tests", "--ignore=src"])
    assert (paths, options) == (["demo.tests"], ["--pyargs", f"--ignore={here}/src"])


@pytest.mark.parametrize("args", [["gone"], ["--tb=short", "gone::test_a"], ["-k", "slow", "gone"]])
def test_a_missing_path_that_can_be_no_options_value_is_a_mistake(args):
    with pytest.raises(UsageError, match="gone doesn't exist"):
        split_pytest_paths(args)
