import pytest

from cardlane.batches.line_count import count_changed_lines


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [
        (b"a\n", b"a\n", 0),
        (b"a\nb\n", b"", 2),
        (b"a\r\n\0\n", b"a\n\0\n", 2),
        (b"a\nb\n" * 3500, b"a\nc\n" * 3500, 7000),
    ],
    ids=["same", "emptied", "line endings and binary bytes", "lines that repeat"],
)
def test_added_and_removed_lines_are_counted(old, new, count):
    assert count_changed_lines(old, new) == count
