import pytest
from packaging.version import Version

from cardlane.errors import UsageError
from cardlane.upgrade.folders import open_folder
from support.upstream import make_metadata, write_files

PYPROJECT = {"pyproject.toml": '[project]\nname = "Big.Engine"\n'}
INSTALLED = {
    "engine/__init__.py": "",
    "big_engine-1.2.dist-info/METADATA": make_metadata("big-engine", "1.2"),
}
OTHER_INSTALLED = {"other/__init__.py": "", "other-9.dist-info/METADATA": make_metadata("other", "9")}
RECORD = {"big_engine-1.2.dist-info/RECORD": "engine/__init__.py,,\n\n../../bin/tool.py,,\n"}


@pytest.mark.parametrize(
    ("files", "written", "root", "names"),
    [
        ({**PYPROJECT, "big_engine/__init__.py": "", "tests/__init__.py": ""}, ".", ".", ("big_engine",)),
        ({**PYPROJECT, "src/engine/__init__.py": "", "src/_core/__init__.py": ""}, ".", "src", ("_core", "engine")),
        ({**PYPROJECT, "src/engine/__init__.py": ""}, "src", "src", ("engine",)),
        ({**PYPROJECT, "big_engine/__init__.py": "", "src/bindings/__init__.py": ""}, ".", ".", ("big_engine",)),
        ({"setup.py": "", "python/big_engine/api.py": ""}, ".", "python", ("big_engine",)),
        ({"setup.py": "", "big_engine.py": ""}, ".", ".", ("big_engine",)),
        (INSTALLED, ".", ".", ("engine",)),
        (INSTALLED, "engine", ".", ("engine",)),
        ({**INSTALLED, **RECORD, **OTHER_INSTALLED}, ".", ".", ("engine",)),
        ({"big_engine/__init__.py": "", **OTHER_INSTALLED}, ".", ".", ("big_engine",)),
    ],
)
def test_the_package_is_found_in_each_layout(tmp_path, files, written, root, names):
    write_files(tmp_path, files)
    source = open_folder("big-engine", str(tmp_path / written))
    assert source.root == tmp_path / root
    assert source.import_names == names


@pytest.mark.parametrize(
    "files",
    [
        {"README.md": ""},
        OTHER_INSTALLED,
        {"pyproject.toml": '[project]\nname = "other"\n', "other/__init__.py": ""},
        {"big_engine/setup.py": "", "big_engine/big_engine/__init__.py": ""},
    ],
)
def test_a_folder_without_the_package_is_an_error(tmp_path, files):
    write_files(tmp_path, files)
    with pytest.raises(UsageError, match="has no sources of big-engine"):
        open_folder("big-engine", str(tmp_path))


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({**INSTALLED, **OTHER_INSTALLED}, Version("1.2")),
        ({"PKG-INFO": make_metadata("big_engine", "1.3")}, Version("1.3")),
        ({"pyproject.toml": '[project]\nname = "big-engine"\nversion = "1.4"\n'}, Version("1.4")),
        ({"pyproject.toml": '[tool.poetry]\nname = "big-engine"\nversion = "1.5"\n'}, Version("1.5")),
        ({"big_engine/_version.py": "__version__ = version = '1.6.dev3+gabc'"}, Version("1.6.dev3+gabc")),
        ({"big_engine/__init__.py": "raise SystemExit\n__version__: str = '1.7'"}, Version("1.7")),
        ({"pyproject.toml": '[project]\nname = "plugin"\nversion = "9"\n'}, None),
        ({"big_engine/version.py": "try:\n    import x\nexcept ImportError:\n    __version__ = '0.1'"}, None),
        ({"big_engine/version.py": "__version__ = 'dev'"}, None),
        ({"big_engine/version.py": "__version__ = '0.0.0'"}, None),
        ({"big_engine/version.py": "not Python at all"}, None),
    ],
)
def test_the_version_is_read_and_nothing_is_run(tmp_path, files, version):
    write_files(tmp_path, {"big_engine/__init__.py": "", **files})
    assert open_folder("big-engine", str(tmp_path)).version == version
