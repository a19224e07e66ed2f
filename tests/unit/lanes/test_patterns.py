"""Matching folders, globs and node ids."""

import pytest

from cardlane.lanes.patterns import covers_file, covers_node, literal_prefix


@pytest.mark.parametrize("pattern", [".", "a", "a/b/c.py", "**/c.py", "a/**/b/**"])
def test_patterns_that_cover_a_file(pattern):
    assert covers_file(pattern, "a/b/c.py") is True


@pytest.mark.parametrize("pattern", ["*/c.py", "a/b/c", "b"])
def test_patterns_that_do_not_cover_a_file(pattern):
    assert covers_file(pattern, "a/b/c.py") is False


@pytest.mark.parametrize(
    ("inner", "expected"), [("a.py::b", True), ("a.py::b[1]", True), ("a.py::b::c", True), ("a.py::bc", False)]
)
def test_a_node_id_covers_its_parameters_and_members(inner, expected):
    assert covers_node("a.py::b", inner) is expected


@pytest.mark.parametrize(("pattern", "prefix"), [("a/b.py", "a/b.py"), ("a/b?/c", "a"), ("**/a", ".")])
def test_the_literal_prefix_ends_before_the_first_wildcard(pattern, prefix):
    assert literal_prefix(pattern) == prefix
