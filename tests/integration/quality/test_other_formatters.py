"""`lint`, `format` and batches in a project that has another formatter, with the real ruff."""

import json

from support.quality import notebook_with

UNTIDY = "import os\nx='1'\n"
FILES = {
    "a.py": UNTIDY,
    "src/b.py": UNTIDY,
    "README.md": "```python\nx='1'\n```\n",
    "docs/demo.ipynb": notebook_with(UNTIDY),
}
BLACK = "[tool.black]\n[tool.cardlane.lint]\nformatter = 'black'\n"


def write_hooks(repo, *hooks):
    repo.write(".pre-commit-config.yaml", json.dumps({"repos": [{"repo": "local", "hooks": hooks}]}))


def list_changed(repo):
    return [name for name, text in FILES.items() if repo.read(name) != text]


def test_without_ruff_nothing_is_changed_and_nothing_is_called_passed(repo, cardlane):
    repo.commit(files={**FILES, "pyproject.toml": BLACK})
    cardlane("format").expect(0, "nothing was done; formatting is left to black; did not run ruff check")
    outcome = cardlane("lint").expect(0, "cardlane check passed; formatting is left to black; did not run ruff check")
    assert "ruff check passed" not in outcome.text
    assert list_changed(repo) == []


def test_a_project_that_lints_with_ruff_gets_only_its_fixes(repo, cardlane):
    repo.commit(files={**FILES, "pyproject.toml": BLACK + "[tool.ruff.lint]\nselect = ['F']"})
    assert "ruff format" not in cardlane("lint").expect(1, "ruff check failed (3)", "left to black").text
    cardlane("format").expect(0, "files were changed; formatting is left to black")
    assert repo.read("a.py") == "x='1'\n"
    assert "README.md" not in list_changed(repo)


def test_ruff_settings_that_nothing_calls_beside_another_linter_are_not_applied(repo, cardlane):
    write_hooks(repo, {"id": "flake8"})
    repo.commit(files={**FILES, "pyproject.toml": BLACK + "[tool.ruff.lint]\nselect = ['F']"})
    cardlane("format").expect(0, "nothing was done")
    repo.write("Makefile", "lint:\n\truff check .\n")
    cardlane("lint").expect(1, "ruff check failed (3)")


def test_ruff_still_formats_the_files_of_its_own_hook(repo, cardlane):
    write_hooks(repo, {"id": "ruff-format", "files": "^src/"}, {"id": "black", "exclude": "^src/"})
    repo.commit(files={**FILES, "pyproject.toml": BLACK})
    cardlane("lint").expect(1, "ruff format failed (1)", "did not run ruff check")
    cardlane("format").expect(0, "files without a hook for ruff format are left to black")
    assert list_changed(repo) == ["src/b.py"]
    assert repo.read("src/b.py") == 'import os\n\nx = "1"\n'


def test_format_warns_until_the_config_names_a_formatter(repo, cardlane):
    repo.commit(files={"a.py": "", "pyproject.toml": "[tool.yapf]\n"})
    cardlane("format").expect(0, "this project formats with yapf (pyproject.toml)", 'formatter = "yapf"')
    repo.write("pyproject.toml", "[tool.yapf]\n[tool.cardlane.lint]\nformatter = 'ruff'")
    assert "Warning" not in cardlane("format").expect(0).text


def test_the_order_of_imports_is_left_to_isort_unless_ruff_is_asked_for_it(repo, cardlane):
    unsorted = "import zlib\nimport abc\n\nprint(abc, zlib)\n"
    write_hooks(repo, {"id": "isort"}, {"id": "ruff-format"})
    repo.commit(files={"a.py": unsorted})
    cardlane("format").expect(0, "nothing to change")
    cardlane("lint", "--", "--select=I").expect(1, "I001")
    repo.write("ruff.toml", "lint.select = ['I']")
    cardlane("lint").expect(1, "I001")


def test_the_steps_that_batch_plan_prints_move_a_project_to_ruff(repo, cardlane):
    repo.commit(files={**FILES, "pyproject.toml": BLACK})
    assert json.loads(cardlane("batch", "plan", "--json").stdout)["unformatted"] == sorted(FILES)
    steps = cardlane("batch", "plan").expect(0, "ruff would format 4 files", "from black to ruff").stdout
    assert "Nothing is left" not in steps

    settings = "".join(f"{line.strip()}\n" for line in steps.splitlines() if line.startswith(" "))
    repo.commit(files={"pyproject.toml": BLACK + settings})
    cardlane("batch", "apply", "src").expect(0, "converted 1 files", 'Set formatter = "ruff"')
    repo.commit(files={"pyproject.toml": repo.read("pyproject.toml").replace("'black'", "'ruff'")})
    cardlane("lint").expect(0, "ruff format passed")
    cardlane("batch", "apply", ".").expect(0, "converted 3 files")

    assert list_changed(repo) == list(FILES)
    cardlane("batch", "plan").expect(0, "Nothing is left to convert")
