"""`junit.xml`."""

from xml.etree import ElementTree

import pytest

from cardlane import events
from cardlane.report.junit import write_junit
from support.made_up_runs import MadeUpRun, make_retried_run, make_run, plan_job


@pytest.fixture
def junit_of(tmp_path):
    def write_and_parse(run):
        write_junit(run.judge(), tmp_path / "junit.xml")
        return ElementTree.parse(tmp_path / "junit.xml").getroot()

    return write_and_parse


def read_properties(report):
    return {element.get("name"): element.get("value") for element in report.iter("property")}


def test_the_totals(junit_of):
    report = junit_of(make_run({"a": "passed", "b": "failed", "c": "error", "d": "skipped", "e": "xfailed"}))
    assert report.get("name") == "cardlane (ascend)"
    assert [suite.get("name") for suite in report] == ["main: tests/test_a.py"]
    assert [report.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["5", "1", "1", "2"]


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ("passed", []),
        ("failed", [("failure", None, "why")]),
        ("error", [("error", None, "why")]),
        ("skipped", [("skipped", None, "why")]),
        ("xfailed", [("skipped", "xfail", "why")]),
        ("needs-card", [("skipped", "needs-card", "needs a card: why")]),
    ],
)
def test_the_element_for_each_outcome(junit_of, outcome, expected):
    case = junit_of(make_run({"test_it": outcome}, message="why")).find(".//testcase")
    assert [(child.tag, child.get("type"), child.get("message")) for child in case] == expected


def test_names_are_spelled_as_pytest_spells_them(junit_of):
    run = MadeUpRun(plan_job(), plan_job("tests/test_b.py", skip="broken"))
    run.run_job({"test_c": "passed", "TestD::test_e[x::y/z]": "passed"})
    assert [(case.get("classname"), case.get("name")) for case in junit_of(run).iter("testcase")] == [
        ("tests.test_a", "test_c"),
        ("tests.test_a.TestD", "test_e[x::y/z]"),
        ("tests.test_b", "tests/test_b.py"),
    ]


def test_a_failure_has_its_cause_and_its_output(junit_of):
    fault = events.Fault("missing-op", "npu_x has no stand-in", "rank 1 raised", output="printed", cure="Set it aside.")
    case = junit_of(make_run({"test_it": "failed"}, details="traceback", fault=fault)).find(".//testcase")
    assert case.find("failure").get("type") == "missing-op"
    assert case.findtext("failure").splitlines() == [
        "traceback",
        "",
        "Cause: missing-op: npu_x has no stand-in",
        "rank 1 raised",
        "Set it aside.",
    ]
    assert case.findtext("system-out") == "printed"


@pytest.mark.parametrize(
    ("second_outcome", "tags"), [("passed", ["flakyFailure"]), ("failed", ["failure", "rerunFailure"])]
)
def test_an_earlier_failure_is_kept(junit_of, second_outcome, tags):
    case = junit_of(make_retried_run(second_outcome)).find(".//testcase")
    assert [child.tag for child in case] == tags
    assert case[-1].get("message") == "first"
    assert case[-1].findtext("stackTrace") == "first details"


def test_characters_that_xml_forbids_are_escaped(junit_of):
    report = junit_of(make_run({"test_it": "failed"}, message="\x1b[31mred\x00\udcff"))
    assert report.find(".//failure").get("message") == r"red\x00\udcff"


def test_the_usual_properties(junit_of):
    properties = read_properties(junit_of(make_run({"test_it": "passed"})))
    assert properties == {"lane": "main", "backend": "ascend", "cards": "0,1", "chip": "a2"}


def test_the_properties_that_appear_only_where_they_apply(junit_of):
    run = MadeUpRun(plan_job(), plan_job("big.py", "big"))
    run.add(events.LaneLeftOut, "big", "It needs 8 cards.")
    run.start_job(lane_chip="a3", exclusive=True, host="node1")
    run.add(events.VersionsSeen, 0, {"torch": "2.10.0"})
    run.add(events.Substituted, 0, "twin", "rope")
    run.add(events.Substituted, 0, "twin", "matmul")
    run.finish_job(leftovers=("sleep",))
    properties = read_properties(junit_of(run))
    assert "sleep" in properties.pop("notes")
    assert properties == {
        "lane": "main",
        "backend": "ascend",
        "cards": "0,1",
        "chip": "a2",
        "torch": "2.10.0",
        "host": "node1",
        "exclusive": "true",
        "any-chip": "on a2, not a3",
        "lanes-left-out": "big",
        "twins": "matmul,rope",
    }
