"""The choice of backend and of the target Python, and CANN's environment."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from cardlane.backends.virtual import backend as virtual
from cardlane.config import Lane, Project
from cardlane.devices.npu_smi import has_ascend_hardware
from cardlane.runner.job_environment import build_pythonpath_folder, make_job_environment
from support.workspace import WITNESS


@pytest.fixture(autouse=True)
def _a_test(space):
    space.write("tests/test_a.py", WITNESS)


@pytest.fixture
def make_python(tmp_path):
    """A real venv, which borrows pytest from ours."""

    def make(name, has_pytest=True, has_torch_npu=False):
        folder = tmp_path / name
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        site = next(folder.glob("lib/python*/site-packages"))
        if has_pytest:
            (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        if has_torch_npu:
            (site / "torch_npu.py").write_text("raise ImportError('libhccl.so')")
        return str(folder / "bin/python")

    return make


class TestChoice:
    def test_a_host_without_cards_runs_virtual_and_says_so(self, space):
        space.lane()
        outcome = space.run("--python", sys.executable, VLLM_HOST_IP="ignored", ASCEND_RT_VISIBLE_DEVICES="7").expect(0)
        assert "virtual" in outcome.last_line
        assert (space.properties()["backend"], space.properties()["torch-npu"]) == ("virtual", "2.13.0+virtual")
        (job,) = space.seen()
        assert (job["ASCEND_RT_VISIBLE_DEVICES"], job["VLLM_HOST_IP"], job["HF_HUB_OFFLINE"]) == (
            "0,1",
            "127.0.0.1",
            "1",
        )
        settings = json.loads(job["CARDLANE_ENGINE_SETTINGS"])
        assert settings == virtual.ENGINE_SETTINGS
        assert not Path(space.env["CARDLANE_LOCK_DIR"]).exists()

    def test_only_prepare_and_those_who_ask_may_download(self, space):
        space.write("fetch.py", WITNESS + "test_witness()")
        space.lane(prepare=["python", "fetch.py"], python=sys.executable)
        space.env.pop("HF_HUB_OFFLINE", None)
        space.run().expect(0)
        space.run(HF_HUB_OFFLINE="0").expect(0)
        assert [job.get("HF_HUB_OFFLINE") for job in space.seen()] == [None, "1", "0", "0"]
        assert [job.get("RES_OPTIONS") == "attempts:0" for job in space.seen()] == [False, True, False, False]

    def test_ascend_keeps_the_engines_defaults(self, space):
        space.host()
        space.lane()
        space.run().expect(0)
        assert not {"CARDLANE_ENGINE_SETTINGS", "VLLM_HOST_IP"} & space.seen()[0].keys()

    def test_ci_never_falls_back_unasked(self, space):
        space.lane()
        space.run(CI="true").expect(3, "CI is set", "--backend virtual")
        space.run("--backend", "virtual", "--python", sys.executable, CI="true").expect(0)

    def test_nor_does_a_python_that_holds_torch_npu(self, space, make_python):
        space.lane()
        vendor = make_python("vendor", has_torch_npu=True)
        space.run("--python", vendor).expect(3, "holds torch_npu")
        space.run(PATH=f"{space.env['PATH']}:{Path(vendor).parent}").expect(3, "holds torch_npu")

    def test_ascend_without_cards_is_exit_3(self, space):
        space.lane()
        space.run("--backend", "ascend").expect(3, "No Ascend card was found")

    def test_an_unknown_release_needs_its_vllm(self, space):
        space.lane()
        space.configure("virtual", vllm_ascend="0.1.0")
        space.run().expect(2, "tool.cardlane.virtual.vllm")


class TestVirtualChip:
    def test_one_run_poses_as_each_lanes_chip(self, space):
        space.lane("old", chip="a2")
        space.lane("new", chip="a3")
        space.lane("any")
        space.lane("edge", chip="310p")
        outcome = space.run("--python", sys.executable).expect(0)
        assert outcome.last_line.endswith(" s; left out: edge")
        assert sorted(job["CARDLANE_VIRTUAL_CHIP"] for job in space.seen()) == ["a2", "a2", "a3"]
        chips = {event["lane_chip"]: event["chip"] for event in space.events("job-started")}
        assert chips == {"a2": "a2", "a3": "a3", None: "a2"}

    def test_another_chip_needs_any_chip(self, space):
        space.lane(chip="310p")
        space.run("--python", sys.executable).expect(3, "--any-chip")
        space.run("--python", sys.executable, "--any-chip").expect(0, "ran on a2, not 310p")

    def test_its_npu_smi_comes_first_and_is_not_taken_for_hardware(self, space, tmp_path, monkeypatch):
        # As an installer that drops permissions would leave it.
        space.write(tmp_path / "package/virtual/bin/npu-smi", "#!/bin/sh\necho posing")
        monkeypatch.setattr(virtual, "PACKAGE_FOLDER", tmp_path / "package")
        backend = virtual.Virtual(Project(space.root), space.env, print)
        bridge = build_pythonpath_folder(tmp_path / "bridge", backend)
        env = make_job_environment(Lane("main", 1), sys.executable, backend, space.root, bridge).job_env
        assert subprocess.check_output(["npu-smi"], env=env) == b"posing\n"
        assert not has_ascend_hardware(env)
        space.host()
        assert subprocess.check_output(["npu-smi"], env=env) == b"posing\n"
        assert has_ascend_hardware(env)


class TestTargetPython:
    @pytest.fixture(autouse=True)
    def _cards(self, space):
        space.host()

    def test_the_one_with_torch_npu_is_found_behind_a_tools_own(self, space, make_python):
        tool, vendor = Path(make_python("tool")), Path(make_python("vendor", has_torch_npu=True))
        space.write("tests/test_b.py", f"import shutil\ndef test_path(): assert shutil.which('python') == '{vendor}'")
        space.lane()
        path = os.pathsep.join([str(tool.parent), space.env["PATH"], str(vendor.parent)])
        outcome = space.run(PATH=path, VIRTUAL_ENV=str(tool.parents[1])).expect(0)
        (job,) = space.seen()
        assert job["python"] == str(vendor)
        assert "VIRTUAL_ENV" not in job
        assert str(tool.parent) not in job["PATH"]
        assert "Warning" not in outcome.text

    def test_the_option_outranks_the_lanes_key(self, space, make_python):
        of_lane, of_option = make_python("of lane"), make_python("of option")
        space.lane(python="../of lane")
        space.run().expect(0)
        space.run("--python", "../../of option/bin/python", cwd=space.root / "tests").expect(0)
        assert [os.path.normpath(job["python"]) for job in space.seen()] == [of_lane, of_option]

    def test_one_that_cannot_run_tests_is_exit_3(self, space, make_python):
        space.lane()
        space.run("--python", make_python("bare", has_pytest=False)).expect(3, "has no pytest", "pip install")
        space.run("--python", "/no/python").expect(3, "/no/python, doesn't exist")
        old = space.write("old/pytest-7.4.0.dist-info/METADATA", "Name: pytest\nVersion: 7.4.0").parents[1]
        space.run("--python", sys.executable, PYTHONPATH=str(old)).expect(3, "has pytest 7.4.0")
        space.run(PYTHONPATH=str(old)).expect(3, "No Python with torch_npu")

    def test_it_sees_cardlane_and_nothing_else_of_ours(self, space):
        space.write(
            "tests/test_a.py",
            "import os\ndef test_bridge():\n"
            "  assert set(os.listdir(os.environ['PYTHONPATH'])) <= {'cardlane', 'sitecustomize.py', '__pycache__'}",
        )
        space.lane()
        space.run().expect(0)


class TestCann:
    @pytest.fixture(autouse=True)
    def _an_install(self, space):
        space.host()
        space.lane()
        self.install = Path(space.env["HOME"], "Ascend")
        toolkit = "echo noise\nexport ASCEND_HOME_PATH=/cann LINES_OF='a\nb' ARGUMENTS=$#"
        space.write(self.install / "ascend-toolkit/set_env.sh", toolkit)
        space.write(self.install / "nnal/atb/set_env.sh", "export ATB_HOME_PATH=$ASCEND_HOME_PATH/atb")

    def test_is_loaded_with_atb(self, space):
        space.run().expect(0, "Loading CANN's environment")
        (job,) = space.seen()
        assert (job["ATB_HOME_PATH"], job["LINES_OF"], job["ARGUMENTS"]) == ("/cann/atb", "a\nb", "0")

    def test_is_left_alone_when_it_is_loaded(self, space):
        space.run(ASCEND_HOME_PATH="/mine").expect(0)
        assert space.seen()[0]["ASCEND_HOME_PATH"] == "/mine"

    def test_the_config_may_name_the_script(self, space):
        space.configure("ascend", set_env="env.sh")
        space.run().expect(2, "set-env names")
        space.write("env.sh", "export ASCEND_HOME_PATH=/named")
        space.run().expect(0)
        assert space.seen()[0]["ASCEND_HOME_PATH"] == "/named"

    def test_a_script_that_fails_is_exit_3(self, space):
        space.write(self.install / "cann/set_env.sh", "echo no driver; return 1")
        space.run().expect(3, "no driver")
