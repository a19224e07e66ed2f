"""Which files are docs, and which changes of a settings file mean nothing."""

import pytest

from cardlane.impact.file_kinds import has_same_meaning, is_documentation


@pytest.mark.parametrize("path", ["README.md", "pkg/ops/NOTES.MD", "docs/images/a.png", "LICENSE.txt", "mkdocs.yml"])
def test_docs(path):
    assert is_documentation(path)


@pytest.mark.parametrize("path", ["requirements.txt", "pkg/docs/table.json", "docs", "ruff.py", "ops/mypy.cpp"])
def test_files_that_are_no_docs(path):
    assert not is_documentation(path)


@pytest.mark.parametrize(
    ("path", "old", "new", "is_same"),
    [
        ("a.yaml", b"a: 1\n", b"\xef\xbb\xbf# why\r\na:   1\r\n", True),
        ("a.yaml", b"a: 1\n", b"a: '1'\n", False),
        ("a.yaml", b"a: !custom 1\n", b"a: !other 1\n", False),
        ("a.yaml", b"a: [\n", b"a: [ \n", False),
        ("a.toml", b"a = 1\n", b"a = 1  # why\n", True),
        ("a.toml", b"a = 1\n", b"a = true\n", False),
        ("a.toml", b"a = 1\n", "a = 1\n".encode("utf-16"), False),
        ("requirements-dev.txt", b"a==1\n", b"# why\na==1  # so\n\n", True),
        ("requirements-dev.txt", b"a @ file:a#egg=a\n", b"a @ file:a#egg=b\n", False),
        ("pyproject.toml", b"", b"[tool.ruff]\nfix = true\n[tool.cardlane.lanes.a]\ncards = 1\n", True),
        ("pyproject.toml", b"", b"[tool.pytest.ini_options]\naddopts = '-x'\n", False),
        ("pyproject.toml", b"", b"[tool.cardlane.virtual]\nvllm = '1'\n", False),
        ("pyproject.toml", b"tool = 1", b"tool = 2", False),
        ("a.json", b"{}", b"{ }", False),
    ],
)
def test_only_comments_layout_and_tables_of_other_tools_mean_nothing(path, old, new, is_same):
    assert has_same_meaning(path, old, new) == is_same
