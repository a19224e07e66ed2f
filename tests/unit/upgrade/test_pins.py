import pytest
from packaging.version import Version

from cardlane.checks.context import CheckContext
from cardlane.config import load_project
from cardlane.errors import UsageError
from cardlane.upgrade.pins import choose_package, find_pins
from cardlane.upgrade.plan import choose_old_version
from support.upstream import write_files

LOCK = {"uv.lock": '[[package]]\nname = "big-engine"\nversion = "1.5"\n'}
VLLM_ASCEND = {
    "vllm_ascend/__init__.py": "",
    ".github/vllm-release-tag.commit": "v0.27.1\n",
    "Dockerfile": "ARG VLLM_TAG=v0.20.0\n",
}


def load(folder, files):
    (folder / ".git").mkdir()
    return load_project(write_files(folder, files))


def list_versions(project, package="big-engine"):
    return [str(pin.version) for pin in find_pins(CheckContext(project, ["."]), package)]


@pytest.mark.parametrize(
    ("files", "versions"),
    [
        ({"pyproject.toml": '[project]\ndependencies = ["Big_Engine[all] == 1.2", "big-engine-x==7"]'}, ["1.2"]),
        (
            {"pyproject.toml": '[project.optional-dependencies]\na = ["big-engine==1.10"]\nb = ["big-engine==1.9"]'},
            ["1.9", "1.10"],
        ),
        ({"pyproject.toml": '[tool.poetry.dependencies]\nbig-engine = "^1.2"'}, ["1.2"]),
        ({"requirements.txt": "big-engine>=1.2,<2,!=1.4"}, ["1.2"]),
        ({"requirements.txt": "big-engine>=1.2,<=1.4"}, ["1.2", "1.4"]),
        ({"requirements.txt": "big-engine==1.2.*"}, ["1.2"]),
        ({"requirements.txt": "big-engine==1.2+cpu ; sys_platform == 'other'"}, ["1.2"]),
        ({"requirements.txt": "big-engine @ git+ssh://git@localhost/engine.git@v1.2.3"}, ["1.2.3"]),
        ({"requirements.txt": "big-engine", **LOCK}, ["1.5"]),
        ({"requirements.txt": "big-engine~=1.2", **LOCK}, ["1.2", "1.5"]),
        ({"requirements.txt": "big-engine==1.6", **LOCK}, ["1.6"]),
        ({"requirements.txt": "big-engine==1.6", "Dockerfile": "ARG BIG_ENGINE_TAG=v1.0"}, ["1.6"]),
        ({"Dockerfile": "ARG BIG_ENGINE_TAG=v1.0"}, ["1.0"]),
        ({"setup.py": 'setup(install_requires=["big-engine>=1.2,<2.0"])'}, ["1.2"]),
        ({"pyproject.toml": '[tool.cardlane.check]\nversions = { Big_Engine = ["v1.1"] }', **LOCK}, ["1.1"]),
    ],
)
def test_the_supported_versions_are_found(tmp_path, files, versions):
    assert list_versions(load(tmp_path, files)) == versions


@pytest.mark.parametrize("line", ["", "big-engine", "big-engine<2", "big-engine>1.0"])
def test_no_pin_is_an_error(tmp_path, line):
    with pytest.raises(UsageError, match="pins no release of big-engine"):
        list_versions(load(tmp_path, {"requirements.txt": line}))


def test_vllm_ascend_supports_only_the_release_in_its_pin_file(tmp_path):
    project = load(tmp_path, VLLM_ASCEND)
    assert list_versions(project, choose_package(project, None)) == ["0.27.1"]


def test_a_pin_file_with_a_commit_is_an_error(tmp_path):
    project = load(tmp_path, {**VLLM_ASCEND, ".github/vllm-release-tag.commit": "39910f2b25"})
    with pytest.raises(UsageError, match="'39910f2b25', which is not a release"):
        list_versions(project, "vllm")


def test_the_only_package_in_the_config_needs_no_name(tmp_path):
    project = load(tmp_path, {"pyproject.toml": '[tool.cardlane.check]\nversions = { Big_Engine = ["1.1"] }'})
    assert choose_package(project, None) == "big-engine"


@pytest.mark.parametrize(
    ("versions", "written", "cause"),
    [
        ("{}", None, "No package is named"),
        ('{ a = ["1.0"], b = ["1.0"] }', None, "several packages: a, b"),
        ("{}", "engine==1.0", "is not the name of a package"),
        ("{}", "../engine", "is not the name of a package"),
    ],
)
def test_an_unclear_package_is_an_error(tmp_path, versions, written, cause):
    project = load(tmp_path, {"pyproject.toml": f"[tool.cardlane.check]\nversions = {versions}"})
    with pytest.raises(UsageError, match=cause):
        choose_package(project, written)


@pytest.mark.parametrize(
    ("new", "old"), [(Version("3"), "2"), (Version("2"), "1"), (Version("1"), "1"), (Version("0.5"), "1"), (None, "2")]
)
def test_the_old_version_is_the_newest_below_the_new_one(new, old):
    assert choose_old_version([Version("1"), Version("2")], new) == Version(old)
