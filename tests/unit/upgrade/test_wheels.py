import pytest

from cardlane.errors import HostError
from cardlane.upgrade import wheels
from cardlane.upgrade.import_names import find_import_names
from support.upstream import build_wheel


def test_only_sources_and_empty_compiled_modules_are_kept(tmp_path):
    files = {
        "engine/__init__.py": "x = 1",
        "engine/api.pyi": "y: int",
        "engine/_C.abi3.so": "machine code",
        "engine/config.json": "{}",
        "engine.libs/libgomp.so": "machine code",
        "tests/test_a.py": "",
        "big_engine-1.0.data/platlib/_fast.cp311-win_amd64.pyd": "machine code",
        "big_engine-1.0.data/scripts/tool.py": "",
    }
    out = tmp_path / "out"
    paths = wheels.unpack_sources(build_wheel(tmp_path, "1.0", files), out)

    written = {file.relative_to(out).as_posix(): file.read_text() for file in out.rglob("*") if file.is_file()}
    assert written == {
        "engine/__init__.py": "x = 1",
        "engine/api.pyi": "y: int",
        "engine/_C.abi3.so": "",
        "engine.libs/libgomp.so": "",
        "tests/test_a.py": "",
        "_fast.cp311-win_amd64.pyd": "",
    }
    assert find_import_names("big-engine", paths) == ("_fast", "engine")


@pytest.mark.parametrize("path", ["../x.py", "a/../../x.py", "{folder}/x.py", "..\\x.py", "C:/x.py", "a/C:x.py"])
def test_a_member_outside_the_folder_is_refused(tmp_path, path):
    wheel = build_wheel(tmp_path, "1.0", {"engine.py": "", path.format(folder=tmp_path): ""})
    with pytest.raises(HostError, match="outside its own folder"):
        wheels.unpack_sources(wheel, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [wheel]


@pytest.mark.parametrize("limit", ["MOST_FILES", "MOST_SOURCE_MIB"])
def test_the_limits_are_named(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(wheels, limit, 1)
    wheel = build_wheel(tmp_path, "1.0", {"a.py": "#" * (1 << 20), "b.py": "#"})
    with pytest.raises(HostError, match="the limit of 1"):
        wheels.unpack_sources(wheel, tmp_path / "out")


def test_a_damaged_wheel_is_an_error(tmp_path):
    wheel = build_wheel(tmp_path, "1.0", {"engine.py": "first = 1"})
    wheel.write_bytes(wheel.read_bytes().replace(b"first", b"other"))
    with pytest.raises(HostError, match="is not a valid wheel"):
        wheels.unpack_sources(wheel, tmp_path / "out")
