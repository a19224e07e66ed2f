"""How findings are printed."""

import pytest

from cardlane.findings import Finding, print_findings

WITH_SPECIAL_CHARACTERS = Finding("a,b", "warning", "::x,y\n.py", 3, "9%\n::e ##[e] \x1b")


@pytest.mark.parametrize(
    ("output_format", "line"),
    [
        ("text", r"./::x,y .py:3: warning: a,b 9% ::e ## [e] \x1b"),
        (
            "github",
            r"::warning file=%3A%3Ax%2Cy%0A.py,line=3,title=a%2Cb::./::x,y .py:3: warning: a,b 9%25 ::e ## [e] \x1b",
        ),
    ],
)
def test_a_findings_text_stays_text(capsys, output_format, line):
    print_findings([WITH_SPECIAL_CHARACTERS], output_format)
    assert capsys.readouterr().out.splitlines() == [line]
