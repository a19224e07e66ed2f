"""The type for pytest's node ids."""

import pytest

from cardlane.node_id import NodeId


@pytest.mark.parametrize(
    ("text", "path", "parts", "parameters"),
    [
        ("tests/a.py", "tests/a.py", [], ""),
        ("tests/a.py::", "tests/a.py", [], ""),
        ("tests/[ab].py::test_c", "tests/[ab].py", ["test_c"], ""),
        ("a.py::TestB::test_c[x::y[0]]", "a.py", ["TestB", "test_c"], "[x::y[0]]"),
    ],
)
def test_a_node_id_is_split_and_joined_again(text, path, parts, parameters):
    node = NodeId.parse(text)
    assert (node.path, node.parts, node.parameters) == (path, parts, parameters)
    assert str(node) == text
    assert str(node.with_path("other.py")) == text.replace(path, "other.py")
