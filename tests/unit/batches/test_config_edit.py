"""Replacing the entries of a TOML list keeps the file's comments and layout."""

import pytest

from cardlane.batches.config_edit import replace_entries

EDITS = {("tool", "ruff", "exclude"): {"gone": [], "split": ["a", "b"]}}
DOCUMENT = """\
# top
[tool.ruff]
exclude  =  {entries}  # end
other = ['gone']
"""

WITH_COMMENTS = """[
  # "gone"
  "gone",
  'split',  # 拆分

  # next
  "kept"
]"""
WITH_COMMENTS_AFTER = """[
  # "gone"
  "a",
  "b",  # 拆分

  # next
  "kept"
]"""
COMMENT_ON_A_REMOVED_ENTRY = """[
  "gone",  # why
  "split"
]"""
COMMENT_ON_A_REMOVED_ENTRY_AFTER = """[
  # why
  "a",
  "b"
]"""


def make_document(entries, newline):
    """Return the file's content, with a byte order mark."""
    return DOCUMENT.format(entries=entries).replace("\n", newline).encode("utf-8-sig")


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["LF", "CRLF"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(WITH_COMMENTS, WITH_COMMENTS_AFTER, id="comments"),
        pytest.param(COMMENT_ON_A_REMOVED_ENTRY, COMMENT_ON_A_REMOVED_ENTRY_AFTER, id="comment on a removed entry"),
        pytest.param('["gone", "split", "kept"]', '["a", "b", "kept"]', id="one line"),
        pytest.param('["gone"]', "[]", id="last entry"),
    ],
)
def test_comments_and_layout_stay(before, after, newline):
    assert replace_entries(make_document(before, newline), EDITS) == make_document(after, newline)
