"""The versions that the virtual backend takes, and what it reads from a checkout of vllm-ascend."""

import pytest

from cardlane.backends.virtual.versions import find_lock_file, known_releases, virtual_pins
from cardlane.config import Project, load_project
from cardlane.errors import UsageError
from cardlane.vllm_ascend_project.checkout import find_checkout


@pytest.fixture
def checkout(space):
    space.write("vllm_ascend/__init__.py", "")
    space.write(".github/vllm-release-tag.commit", "\ufeffv0.27.1\r\n")
    return space


def pins_of(space, **env):
    return virtual_pins(load_project(space.root), env)


@pytest.mark.parametrize("release", known_releases().pins)
def test_a_release_has_a_lock_unless_a_version_is_overridden(tmp_path, release):
    project = Project(tmp_path, virtual_versions={"vllm-ascend": release})
    assert find_lock_file(virtual_pins(project, {})).name == f"{release}.txt"
    assert find_lock_file(virtual_pins(project, {"CARDLANE_VLLM": "0.1"})) is None


def test_a_checkouts_pins_choose_the_environment(checkout):
    checkout.write(
        "requirements.txt",
        """
        torch==2.10.0
        transformers==5.14.1  # why
        """,
    )
    assert {"vllm": "0.27.1", "transformers": "5.14.1", "torch": "2.13.0"}.items() <= pins_of(checkout).items()
    assert "vllm-ascend" not in pins_of(checkout)
    checkout.configure("virtual", vllm="0.28.0")
    assert pins_of(checkout)["vllm"] == "0.28.0"


def test_a_checkout_with_the_pins_of_a_release_shares_its_environment(checkout):
    checkout.configure("virtual", vllm="0.28.0")
    checkout.write("requirements.txt", "transformers==5.5.4")
    assert pins_of(checkout, CARDLANE_VLLM="v0.23.0") == {
        "vllm-ascend": "0.23.0",
        "vllm": "0.23.0",
        "transformers": "5.5.4",
        "torch": "2.13.0",
        "torchvision": "0.28.0",
        "triton": "3.6.0",
        "apache-tvm-ffi": "0.1.11",
    }


@pytest.mark.parametrize(
    ("file", "text", "complaint"),
    [
        (".github/vllm-release-tag.commit", "", "names no vLLM"),
        (".github/vllm-release-tag.commit", "--index-url=x", "must name a release"),
        ("pyproject.toml", "tool.cardlane.virtual.vllm-ascend = '0.23.0'", "its own code runs"),
    ],
)
def test_a_vllm_that_is_not_named_well(checkout, file, text, complaint):
    checkout.write(file, text)
    with pytest.raises(UsageError, match=complaint):
        pins_of(checkout)


@pytest.mark.parametrize("script", ["setup()", "setup(entry_points=computed())", "setup("])
def test_entry_points_that_cannot_be_read_are_an_error_of_usage(checkout, script):
    checkout.write("setup.py", script)
    with pytest.raises(UsageError, match="entry point"):
        find_checkout(load_project(checkout.root)).entry_points()


def test_entry_points_in_pyproject_come_first(checkout):
    checkout.write("setup.py", "setup(")
    checkout.write("pyproject.toml", "project.entry-points.'vllm.platform_plugins'.ascend = 'vllm_ascend:register'")
    entry_points = find_checkout(load_project(checkout.root)).entry_points()
    assert entry_points == {"vllm.platform_plugins": ["ascend = vllm_ascend:register"]}
