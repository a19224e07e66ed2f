"""The differences between two sources, as syntax trees."""

import pytest

from cardlane.batches.syntax_diff import find_differences
from support.quality import block


def assert_one_difference(expected, actual, line, fragment):
    (difference,) = find_differences(block(expected).encode(), block(actual).encode())
    assert difference.line == line
    assert fragment in difference.message


def test_layout_is_no_difference():
    before = block("""
        def f():
          '''  Doc.
             More.  '''
          return (u'a',
            0XFF)  # old
    """)
    after = block('''
        def f():
            """Doc.
            More."""
            return "a", 0xFF
    ''')
    after_with_bom_and_crlf = after.replace("\n", "\r\n").encode("utf-8-sig")
    assert find_differences(before.encode(), after_with_bom_and_crlf) == []


@pytest.mark.parametrize(
    ("expected", "actual", "fragment"),
    [
        ("x = 1", "x = 1.0", "has `x = 1.0`"),
        ("x = 1", "x = True", "has `x = True`"),
        ("f([a], b)", "f([a, b])", "has `f([a, b])`"),
        ("'''Doc.'''", "'''Dog.'''", "Dog."),
        ("a()", "", "drops `a()`"),
    ],
)
def test_a_small_change_in_one_line(expected, actual, fragment):
    assert_one_difference(expected, actual, 1, fragment)


def test_a_change_inside_a_long_statement_has_its_own_line():
    expected = """
        f(
          1,
          2,
        )
    """
    assert_one_difference(expected, expected.replace("2", "3"), 3, "has `3,` where ruff makes `2,`")


def test_a_changed_case_pattern():
    expected = """
        match a:
          case 1:
            b()
    """
    assert_one_difference(expected, expected.replace("case 1", "case 2"), 2, "case 2")


def test_a_statement_that_leaves_its_block():
    expected = """
        with a:
          b()
          c()
    """
    actual = """
        with a:
          b()
        c()
    """
    assert_one_difference(expected, actual, 3, "moves `c()` into another block")


def test_a_statement_that_changes_its_branch():
    expected = """
        if a:
          b()
        else:
          c()
    """
    actual = """
        if a:
          b()
          c()
    """
    assert_one_difference(expected, actual, 3, "moves `c()`")


def test_dropped_statements():
    expected = """
        a()
        b()
        c()
        d()
    """
    actual = """
        a()
        d()
    """
    assert_one_difference(expected, actual, 2, "drops `b()` and 1 more statements")


def test_an_added_statement():
    actual = """
        a()
        b()
    """
    assert_one_difference("a()", actual, 2, "adds `b()`")
