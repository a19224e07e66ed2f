"""How an entry of an exclude list is split, once one of its files is converted."""

import pytest

from cardlane.batches.excludes import ExcludeList, read_exclude_lists
from cardlane.errors import UsageError
from cardlane.pythons.requirements import RuffConfig

FILES = ["top.py", "t/top.py", "t/a/x.py", "t/a/y_pb2.py", "t/a/deep/z.py", "t/b/x.py", "t/b/[1] {2}.py", "u/t/x.py"]


@pytest.mark.parametrize(
    ("key", "entry", "new_entries"),
    [
        (("exclude",), "t/", ["t/top.py", "t/a/y_pb2.py", "t/a/deep/", "t/b/"]),
        (("format", "exclude"), "t/**", ["t/top.py", "t/a/y_pb2.py", "t/a/deep/**", "t/b/**"]),
        (("exclude",), "x.py", ["t/b/x.py", "u/t/x.py"]),
    ],
)
def test_an_entry_splits_into_whole_folders_where_it_can(key, entry, new_entries):
    replacements = ExcludeList(key, [entry]).find_replacements(FILES, converted={"t/a/x.py"})
    assert replacements == {entry: new_entries}


@pytest.mark.parametrize("settings", [{"exclude": "old"}, {"exclude": [1]}, {"lint": "all"}])
def test_a_list_of_the_wrong_type_is_refused(tmp_path, settings):
    with pytest.raises(UsageError, match="exclude must be a list of strings"):
        read_exclude_lists(RuffConfig(tmp_path / "ruff.toml", (), settings))


def test_an_entry_for_some_names_goes_on_excluding_them_in_a_submodule():
    submodules = {"sub": ["sub/a_pb2.py", "sub/b.py"]}
    exclude_list = ExcludeList(("exclude",), ["*_pb2.py"])
    assert exclude_list.find_replacements(["x_pb2.py"], {"x_pb2.py"}, submodules) == {"*_pb2.py": ["sub/a_pb2.py"]}
