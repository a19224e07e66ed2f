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


@pytest.mark.parametrize(("errors", "warnings"), [(10, 10), (11, 0), (25, 13)])
def test_github_gets_ten_annotations_of_each_kind_and_its_log_gets_the_rest(capsys, errors, warnings):
    findings = [Finding("rule", "warning", "a.py", line, "odd") for line in range(warnings)]
    findings += [Finding("rule", "error", "b.py", line, "wrong") for line in range(errors)]
    print_findings(findings, "github")
    output = capsys.readouterr().out
    lines = output.splitlines()
    assert len(lines) == len(findings)
    assert all(f"{finding.path}:{finding.line}: " in output for finding in findings)
    for severity, count in {"error": errors, "warning": warnings}.items():
        annotations = [line for line in lines if line.startswith(f"::{severity} ")]
        assert len(annotations) == min(count, 10)
        if count > 10:
            assert f"see this step's log for {count - 10} more {severity}" in annotations[-1]
        else:
            assert f"more {severity}" not in output
