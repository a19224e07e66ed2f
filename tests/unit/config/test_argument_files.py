"""`@FILE` on a command line."""

import pytest

from cardlane.config.argument_files import expand_argument_files


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "content",
    [b"a b.py\n-x\n", b"a b.py\n-x", b"\xef\xbb\xbfa b.py\r\n-x\r\n", b"\n  a b.py \n \n-x\t\n"],
    ids=["clean", "no last line feed", "saved on Windows", "stray spaces"],
)
def test_each_line_is_one_word(tmp_path, content):
    (tmp_path / "list").write_bytes(content)
    assert expand_argument_files(["first", "@list", "last"]) == ["first", "a b.py", "-x", "last"]


def test_a_word_stays_if_it_is_a_file_itself_or_names_none(tmp_path):
    (tmp_path / "@a.py").touch()
    (tmp_path / "a.py").write_text("import os\n")
    assert expand_argument_files(["@a.py", "@missing"]) == ["@a.py", "@missing"]
