"""The virtual backend in a checkout of vllm-ascend."""

import os
import sys
from unittest import mock

from cardlane.backends.virtual.backend import Virtual
from cardlane.config import load_project

SETUP = """
    raise SystemExit("It needs a card.")
    setup(name="vllm_ascend", entry_points={"vllm.platform_plugins": ["ascend = vllm_ascend:register"]})
"""
# This is how vLLM finds its platform.
FIND_PLATFORM = """
    from importlib.metadata import entry_points

    print([entry_point.load()() for entry_point in entry_points(group="vllm.platform_plugins")])
"""
TEST = """
    import os, subprocess, sys

    def test_a_child_that_starts_elsewhere(tmp_path):
        script = os.path.abspath("tools/find_platform.py")
        output = subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True)
        assert output.strip() == "['checkout']"
"""


def test_children_run_it_in_place_of_an_installed_copy_and_the_report_names_its_commit(repo, tmp_path):
    site = tmp_path / "site"
    repo.write(site / "vllm_ascend/__init__.py", "def register(): return 'installed'")
    repo.write(site / "vllm_ascend-1.0.dist-info/METADATA", "Name: vllm_ascend\nVersion: 1.0\n")
    repo.write(
        site / "vllm_ascend-1.0.dist-info/entry_points.txt",
        """
        [vllm.platform_plugins]
        old = vllm_ascend:register
        """,
    )
    repo.lane(python=sys.executable)
    files = {
        "setup.py": SETUP,
        "vllm_ascend/__init__.py": "def register(): return 'checkout'",
        "tools/find_platform.py": FIND_PLATFORM,
        "tests/test_a.py": TEST,
        ".gitignore": "__pycache__\nout\n",
    }
    commit = repo.commit(files=files)[:10]

    repo.run("--backend", "virtual", PYTHONPATH=str(site)).expect(0, "is the checkout in")
    assert repo.properties()["vllm-ascend"] == f"0+checkout.g{commit}"
    assert repo.git("status", "--porcelain") == ""

    repo.write("vllm_ascend/new.py", "")
    with mock.patch.dict(os.environ, repo.env, clear=True):
        Virtual(load_project(repo.root), {}, print).populate_pythonpath(tmp_path)
    assert (tmp_path / f"vllm_ascend-0+checkout.g{commit}.dirty.dist-info").is_dir()
