"""Valid JSON is read as JSON, whatever a YAML parser would say of it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cardlane.checks.documents import Documents
from support.checking import WORKFLOW, checked, workflow

TEXTS = st.text(st.characters(codec="utf-8")).filter(lambda text: text != "<<")
VALUES = st.recursive(TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=8)


class OneFile:
    def __init__(self, content):
        self._content = content

    def content(self, path):
        return self._content


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(value=VALUES, is_ascii=st.booleans(), indent=st.sampled_from([None, 1, "\t"]))
def test_any_document_reads_as_the_json_module_wrote_it(value, is_ascii, indent):
    content = json.dumps(value, ensure_ascii=is_ascii, indent=indent).encode()
    assert Documents(OneFile(content)).load("a.json") == [value]


@pytest.mark.parametrize(
    "entry",
    [
        r'"note": "\ud83d\ude00"',
        r'"note": "tests/\ud83d.py"',
        '"note": "\x7f\x85\u2028\uffff"',
        f'"{"k" * 2000}": 1',
        f'"number": {"9" * 5000}',
    ],
    ids=["pair", "half a pair", "rare characters", "long key", "long number"],
)
@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")], ids=["clean", "BOM and CRLF"])
def test_a_list_is_read_with_its_lines(repo, entry, start, line_end):
    lines = ["\t{", f"{entry},", '"tests"', ': ["tests/test_a.py",', '"tests/test_gone.py"]}']
    files = {
        "list.json": (start + line_end.join(lines)).encode(),
        "tests/test_a.py": "def test_a(): pass",
        WORKFLOW: workflow("run --config list.json"),
    }
    findings = checked(repo, files).new
    assert [(finding.rule, finding.path, finding.line) for finding in findings] == [("missing-target", "list.json", 5)]
