import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cardlane.batches.config_edit import replace_entries
from cardlane.batches.excludes import ExcludeList
from cardlane.config import Project
from cardlane.quality.ruff.client import Ruff, find_ruff

FILES = ["top.py", "t/top.py", "t/a/x.py", "t/a/y_pb2.py", "t/a/deep/z.py", "t/b/x.py", "t/b/[1] {2}.py", "u/t/x.py"]
ENTRIES = [
    "t",
    "t/",
    "./t",
    "t/**",
    "t/*",
    "t/*.py",
    "**/x.py",
    "*_pb2.py",
    "top.py",
    "t/{a,b}/x.py",
    "t/**/z.py",
    "t/?",
]


@pytest.fixture(scope="module")
def excluded_by_ruff(tmp_path_factory):
    root = tmp_path_factory.mktemp("tree")
    for file in FILES:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()
    ruff = Ruff(find_ruff(Project(root)), root)
    return lambda entries: set(FILES) - ruff.list_files({"exclude": entries})


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(entries=st.lists(st.sampled_from(ENTRIES), min_size=1, max_size=3), converted=st.sets(st.sampled_from(FILES)))
def test_ruff_itself_excludes_exactly_what_is_left(excluded_by_ruff, entries, converted):
    listed = ExcludeList(("exclude",), entries)
    before = {file for file in FILES if listed.excludes(file)}
    assert before == excluded_by_ruff(entries)
    replacements = listed.find_replacements(FILES, converted)
    assert (
        excluded_by_ruff([part for entry in entries for part in replacements.get(entry, [entry])]) == before - converted
    )


@pytest.mark.parametrize(
    ("key", "entry", "parts"),
    [
        (("exclude",), "t/", ["t/top.py", "t/a/y_pb2.py", "t/a/deep/", "t/b/"]),
        (("format", "exclude"), "t/**", ["t/top.py", "t/a/y_pb2.py", "t/a/deep/**", "t/b/**"]),
        (("exclude",), "x.py", ["t/b/x.py", "u/t/x.py"]),
    ],
)
def test_an_entry_splits_into_whole_folders_where_it_can(key, entry, parts):
    assert ExcludeList(key, [entry]).find_replacements(FILES, {"t/a/x.py"}) == {entry: parts}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            '[\n  # "gone"\n  "gone",\n  \'split\',  # 拆分\n\n  # next\n  "kept"\n]',
            '[\n  # "gone"\n  "a",\n  "b",  # 拆分\n\n  # next\n  "kept"\n]',
        ),
        ('[\n  "gone",  # why\n  "split"\n]', '[\n  # why\n  "a",\n  "b"\n]'),
        ('["gone", "split", "kept"]', '["a", "b", "kept"]'),
        ('["gone"]', "[]"),
    ],
)
def test_comments_and_layout_stay(before, after, newline):
    def document(listed):
        return f"\ufeff# top\n[tool.ruff]\nexclude  =  {listed}  # end\nother = ['gone']\n".replace(
            "\n", newline
        ).encode()

    changes = {("tool", "ruff", "exclude"): {"gone": [], "split": ["a", "b"]}}
    assert replace_entries(document(before), changes) == document(after)
