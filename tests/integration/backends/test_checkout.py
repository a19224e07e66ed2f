"""The virtual backend in a checkout of vllm-ascend."""

import sys

import pytest

from cardlane.backends.virtual.environment import RELEASES, virtual_pins
from cardlane.config import load_project
from cardlane.errors import UsageError

SETUP = """
raise SystemExit("It needs a card.")
setup(name="vllm_ascend", entry_points={"vllm.platform_plugins": ["ascend = vllm_ascend:register"]})
"""
# As vLLM finds its platform, in a process that starts elsewhere.
CHILD = (
    "from importlib.metadata import entry_points as e; print([it.load()() for it in e(group='vllm.platform_plugins')])"
)
TEST = f"""
import subprocess, sys
def test_child(tmp_path):
    assert subprocess.check_output([sys.executable, "-c", {CHILD!r}], cwd=tmp_path, text=True) == "['checkout']\\n"
"""


@pytest.fixture
def checkout(repo):
    files = {"setup.py": SETUP, "vllm_ascend/__init__.py": "def register(): return 'checkout'\n"}
    repo.commit(files={**files, ".github/vllm-release-tag.commit": b"\xef\xbb\xbfv0.27.1\r\n"})
    return repo


def test_children_run_it_in_place_of_an_installed_copy_and_the_report_names_its_commit(checkout, tmp_path):
    checkout.write(tmp_path / "site/vllm_ascend/__init__.py", "def register(): return 'installed'")
    metadata = tmp_path / "site/vllm_ascend-1.0.dist-info"
    checkout.write(metadata / "METADATA", "Name: vllm_ascend\nVersion: 1.0\n")
    checkout.write(metadata / "entry_points.txt", "[vllm.platform_plugins]\nold = vllm_ascend:register\n")
    checkout.lane(python=sys.executable)
    commit = checkout.commit(files={"tests/test_a.py": TEST, ".gitignore": "__pycache__\nout\n"})[:10]

    def version():
        checkout.run("--backend", "virtual", PYTHONPATH=str(tmp_path / "site")).expect(0, "is the checkout in")
        return checkout.properties()["vllm-ascend"]

    assert version() == f"0+checkout.g{commit}"
    assert checkout.git("status", "--porcelain") == ""
    checkout.write("vllm_ascend/new.py", "")
    assert version() == f"0+checkout.g{commit}.dirty"


@pytest.mark.parametrize("script", ["setup()", "setup(entry_points=computed())", "setup("])
def test_entry_points_that_cannot_be_read_are_exit_2(checkout, script):
    checkout.write("setup.py", script)
    checkout.run("--backend", "virtual", "--suite", "lora", "--python", sys.executable).expect(2, "entry point")


def test_its_pins_choose_the_environment(checkout):
    def pins(**env):
        return virtual_pins(load_project(checkout.root), env)

    checkout.write("requirements.txt", "torch==2.10.0\ntransformers==5.14.1  # why\n")
    assert {"vllm": "0.27.1", "transformers": "5.14.1", "torch": "2.13.0"}.items() <= pins().items()
    assert "vllm-ascend" not in pins()
    checkout.configure("virtual", vllm="0.28.0")
    assert pins()["vllm"] == "0.28.0"
    checkout.write("requirements.txt", "transformers==5.5.4")
    assert pins(CARDLANE_VLLM="v0.23.0") == {**RELEASES["0.23.0"], "vllm-ascend": "0.23.0"}


@pytest.mark.parametrize(
    ("file", "text", "complaint"),
    [
        (".github/vllm-release-tag.commit", "", "names no vLLM"),
        (".github/vllm-release-tag.commit", "--index-url=x", "must name a release"),
        ("pyproject.toml", "[tool.cardlane.virtual]\nvllm-ascend = '0.23.0'", "its own code runs"),
    ],
)
def test_a_vllm_that_is_not_named_well(checkout, file, text, complaint):
    checkout.write(file, text)
    with pytest.raises(UsageError, match=complaint):
        virtual_pins(load_project(checkout.root), {})
