import pytest

from cardlane.batches.syntax_diff import find_differences
from cardlane.findings import Finding, print_findings


def test_layout_is_no_difference():
    before = "def f():\n  '''  Doc.\n     More.  '''\n  return (u'a',\n    0XFF)  # old\n"
    after = '\ufeffdef f():\r\n    """Doc.\r\n    More."""\r\n    return "a", 0xFF\r\n'
    assert find_differences(before.encode(), after.encode()) == []


@pytest.mark.parametrize(
    ("before", "after", "line", "words"),
    [
        ("f(\n  1,\n  2,\n)", "f(\n  1,\n  3,\n)", 3, "has `3,` where ruff makes `2,`"),
        ("x = 1", "x = 1.0", 1, "has `x = 1.0`"),
        ("x = 1", "x = True", 1, "has `x = True`"),
        ("f([a], b)", "f([a, b])", 1, "has `f([a, b])`"),
        ("'''Doc.'''", "'''Dog.'''", 1, "Dog."),
        ("with a:\n  b()\n  c()", "with a:\n  b()\nc()", 3, "moves `c()` into another block"),
        ("if a:\n  b()\nelse:\n  c()", "if a:\n  b()\n  c()", 3, "moves `c()`"),
        ("match a:\n  case 1:\n    b()", "match a:\n  case 2:\n    b()", 2, "case 2"),
        ("a()\nb()\nc()\nd()", "a()\nd()", 2, "drops `b()` and 1 more statements"),
        ("a()", "", 1, "drops `a()`"),
        ("a()", "a()\nb()", 2, "adds `b()`"),
    ],
)
def test_a_difference_has_its_line(before, after, line, words):
    (found,) = find_differences(before.encode(), after.encode())
    assert found.line == line
    assert words in found.message


def test_a_findings_text_stays_text(capsys):
    finding = Finding("a,b", "warning", "::x,y\n.py", 3, "9%\n::e ##[e] \x1b")
    print_findings([finding], "text")
    print_findings([finding], "github")
    assert capsys.readouterr().out.splitlines() == [
        r"./::x,y .py:3: warning: a,b 9% ::e ## [e] \x1b",
        r"::warning file=%3A%3Ax%2Cy%0A.py,line=3,title=a%2Cb::./::x,y .py:3: warning: a,b 9%25 ::e ## [e] \x1b",
    ]
