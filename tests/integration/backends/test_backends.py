"""The choice of backend and of the target Python, and CANN's environment."""

import json
import os
import subprocess
import sys
import sysconfig
import textwrap
import venv
from pathlib import Path

import pytest

from cardlane.backends import default_backend
from cardlane.backends.ascend import Ascend
from cardlane.backends.virtual import backend as virtual
from cardlane.config import Lane, Project, load_project
from cardlane.devices.npu_smi import has_ascend_hardware
from cardlane.errors import HostError, UsageError
from cardlane.pythons import discovery
from cardlane.runner.job_environment import build_pythonpath_folder, make_job_environment
from support.in_process import without_coverage
from support.workspace import WITNESS

LANE = Lane("main", 1)
# Like the real one, it asks the torch of `python3` for its ABI, and resets a switch.
ATB_SCRIPT = """
    abi=$(python3 -c "import torch" 2>/dev/null || echo 1)
    export ATB_HOME_PATH=/atb/cxx_abi_$abi
    export LD_LIBRARY_PATH=$ATB_HOME_PATH/lib:$LD_LIBRARY_PATH
    export LCCL_DETERMINISTIC=0
"""


@pytest.fixture(autouse=True)
def _a_test(space):
    space.write("tests/test_a.py", WITNESS)


@pytest.fixture
def make_python(tmp_path):
    """Return a function that makes a real venv, which borrows pytest from ours."""

    def make(name, has_pytest=True, has_torch_npu=False):
        folder = tmp_path / name
        venv.create(folder, symlinks=True)
        site = next(folder.glob("lib/python*/site-packages"))
        if has_pytest:
            (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        if has_torch_npu:
            (site / "torch_npu.py").write_text("raise ImportError('libhccl.so')")
        return str(folder / "bin/python")

    return make


def make_ascend(space, emit=print, **more_env):
    return Ascend(load_project(space.root), without_coverage(space.env) | more_env, emit)


class TestChoice:
    def test_a_host_without_cards_runs_virtual_and_says_so(self, space):
        space.write("fetch.py", WITNESS + "test_witness()")
        space.lane(prepare=["python", "fetch.py"])
        space.env.pop("HF_HUB_OFFLINE", None)
        space.env.pop("RES_OPTIONS", None)
        outcome = space.run("--python", sys.executable, VLLM_HOST_IP="ignored", ASCEND_RT_VISIBLE_DEVICES="7").expect(0)
        assert "virtual" in outcome.last_line
        assert space.properties()["backend"] == "virtual"
        assert space.properties()["torch-npu"] == "2.13.0+virtual"
        assert not Path(space.env["CARDLANE_LOCK_DIR"]).exists()

        prepare, job = space.seen()
        assert job["ASCEND_RT_VISIBLE_DEVICES"] == "0,1"
        assert job["VLLM_HOST_IP"] == "127.0.0.1"
        assert json.loads(job["CARDLANE_ENGINE_SETTINGS"]) == {"additional_config": {"enable_cpu_binding": False}}
        # Only `prepare` may download.
        assert job["HF_HUB_OFFLINE"] == "1"
        assert job["RES_OPTIONS"] == "attempts:0"
        assert "HF_HUB_OFFLINE" not in prepare
        assert "RES_OPTIONS" not in prepare

    def test_each_virtual_job_has_its_own_vllm_cache_unless_the_user_names_one(self, space):
        describes_a_model = """
            def test_model_infos():
                if os.environ["VLLM_CACHE_ROOT"] != "/mine":
                    open(os.environ["VLLM_CACHE_ROOT"] + "/modelinfos/qwen.json", "w").close()
        """
        space.write("tests/test_b.py", WITNESS + textwrap.dedent(describes_a_model))
        space.lane()
        space.run("--python", sys.executable).expect(0)
        space.run("--python", sys.executable, VLLM_CACHE_ROOT="/mine").expect(0)
        first, second, *named = [job["VLLM_CACHE_ROOT"] for job in space.seen()]
        assert first != second
        assert named == ["/mine", "/mine"]
        assert Path(space.env["CARDLANE_CACHE_DIR"], "virtual-vllm/modelinfos/qwen.json").exists()

    def test_a_user_who_asks_may_download(self, space):
        backend = virtual.Virtual(Project(space.root), {"HF_HUB_OFFLINE": "0"}, print)
        prepare_env = backend.environment(LANE)
        job_env = backend.add_job_variables(prepare_env, Path(sys.executable))
        for env in (prepare_env, job_env):
            assert env["HF_HUB_OFFLINE"] == "0"
            assert "RES_OPTIONS" not in env

    def test_ci_never_falls_back_unasked(self, space):
        space.lane()
        space.run(CI="true").expect(3, "CI is set", "--backend virtual")
        space.run("--backend", "virtual", "--python", sys.executable, CI="true").expect(0)

    def test_nor_does_a_python_that_has_torch_npu(self, space, make_python):
        vendor = make_python("vendor", has_torch_npu=True)
        space.lane()
        space.run("--python", vendor).expect(3, "has torch_npu")
        path = os.pathsep.join([str(Path(sys.executable).parent), str(Path(vendor).parent)])
        with pytest.raises(HostError, match="has torch_npu"):
            default_backend(Project(space.root), {"PATH": path}, [None])

    def test_ascend_without_cards_is_an_error_of_the_host(self, space):
        with pytest.raises(HostError, match="No Ascend card was found"):
            make_ascend(space).list_cards()

    def test_an_unknown_release_needs_its_vllm(self, space):
        space.configure("virtual", vllm_ascend="0.1.0")
        backend = virtual.Virtual(load_project(space.root), {}, print)
        with pytest.raises(UsageError, match=r"tool\.cardlane\.virtual\.vllm"):
            backend.target_python(LANE, None, {})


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
        backend = virtual.Virtual(Project(space.root), without_coverage(space.env), print)
        folder = build_pythonpath_folder(tmp_path / "pythonpath", backend)
        env = make_job_environment(LANE, sys.executable, backend, space.root, folder).job_env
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
        tool = Path(make_python("tool"))
        vendor = Path(make_python("vendor", has_torch_npu=True))
        tests = f"""
            import shutil

            def test_python_on_path():
                assert shutil.which("python") == "{vendor}"

            def test_it_sees_cardlane_and_nothing_else_of_ours():
                ours = {{"cardlane", "sitecustomize.py", "for-commands", "__pycache__"}}
                assert set(os.listdir(os.environ["PYTHONPATH"])) <= ours
        """
        space.write("tests/test_a.py", WITNESS + textwrap.dedent(tests))
        space.lane()
        path = os.pathsep.join([str(tool.parent), space.env["PATH"], str(vendor.parent)])
        outcome = space.run(PATH=path, VIRTUAL_ENV=str(tool.parents[1])).expect(0, "3 passed")
        [job] = space.seen()
        assert job["python"] == str(vendor)
        assert "VIRTUAL_ENV" not in job
        assert str(tool.parent) not in job["PATH"]
        assert "Warning" not in outcome.text
        # Real cards keep the engine's defaults.
        assert "CARDLANE_ENGINE_SETTINGS" not in job
        assert "VLLM_HOST_IP" not in job
        assert "VLLM_WORKER_MULTIPROC_METHOD" not in job
        assert job["CARDLANE_CHIP"] == "a2"

    def test_the_option_outranks_the_lanes_key(self, space, make_python, tmp_path):
        of_lane = make_python("of lane")
        of_option = make_python("of option")
        lane = Lane("main", 1, python="../of lane")
        environment = make_job_environment(lane, None, make_ascend(space), space.root, tmp_path)
        assert os.path.normpath(environment.python) == of_lane

        space.lane(python="../of lane")
        space.run("--python", "../../of option/bin/python", cwd=space.root / "tests").expect(0)
        [job] = space.seen()
        assert os.path.normpath(job["python"]) == of_option

    def test_one_that_cannot_run_tests_is_an_error_of_the_host(self, space, make_python, monkeypatch):
        def choose(name, **env):
            return make_ascend(space).target_python(LANE, name, {"PATH": str(space.bin), **env})

        monkeypatch.setattr(discovery, "VENDOR_FOLDER", space.bin)
        with pytest.raises(HostError, match=r"(?s)has no pytest.*pip install"):
            choose(make_python("bare", has_pytest=False))
        with pytest.raises(HostError, match="/no/python, doesn't exist"):
            choose("/no/python")
        space.write("old/pytest-7.4.0.dist-info/METADATA", "Name: pytest\nVersion: 7.4.0")
        with pytest.raises(HostError, match=r"has pytest 7\.4\.0"):
            choose(sys.executable, PYTHONPATH=str(space.root / "old"))
        with pytest.raises(HostError, match="No Python with torch_npu"):
            choose(None, PYTHONPATH=str(space.root / "old"))


class TestCann:
    @pytest.fixture(autouse=True)
    def install(self, space):
        folder = Path(space.env["HOME"], "Ascend")
        space.write(
            folder / "ascend-toolkit/set_env.sh",
            r"""
            echo noise
            export ASCEND_HOME_PATH=/cann LINES_OF=$'a\nb' ARGUMENTS=$#
            """,
        )
        space.write(folder / "nnal/atb/set_env.sh", "export ATB_HOME_PATH=$ASCEND_HOME_PATH/atb")
        return folder

    def test_is_loaded_with_atb(self, space):
        emitted = []
        backend = make_ascend(space, emitted.append)
        assert "Loading CANN's environment" in emitted[0].text
        env = backend.add_job_variables(backend.environment(LANE), Path(sys.executable))
        assert env["ATB_HOME_PATH"] == "/cann/atb"
        assert env["LINES_OF"] == "a\nb"
        assert env["ARGUMENTS"] == "0"

    def test_a_lanes_pythonpath_does_not_hide_its_modules(self, space):
        ascend = make_ascend(space, ASCEND_HOME_PATH="/cann", PYTHONPATH="/other:/cann/python/site-packages")
        env = ascend.environment(Lane("main", 1, env={"PYTHONPATH": "src"}))
        assert env["PYTHONPATH"] == "src:/cann/python/site-packages"

    def test_is_left_alone_when_it_is_loaded(self, space):
        assert make_ascend(space, ASCEND_HOME_PATH="/mine").environment(LANE)["ASCEND_HOME_PATH"] == "/mine"

    @pytest.mark.parametrize("home", ["cann-9.1.0", "ascend-toolkit/latest"])
    def test_a_job_gets_the_atb_beside_a_cann_that_is_loaded(self, space, tmp_path, home):
        space.write(tmp_path / "opt/nnal/atb/set_env.sh", ATB_SCRIPT)
        space.host()
        space.lane()
        users = {"ASCEND_HOME_PATH": f"{tmp_path}/opt/{home}", "LD_LIBRARY_PATH": "/mine", "LCCL_DETERMINISTIC": "1"}
        space.run(**users).expect(0, "opt/nnal/atb/set_env.sh")
        [job] = space.seen()
        assert job["ATB_HOME_PATH"] == "/atb/cxx_abi_1"
        assert job["LD_LIBRARY_PATH"] == "/atb/cxx_abi_1/lib:/mine"
        assert job["LCCL_DETERMINISTIC"] == "1"

    def test_an_atb_that_is_loaded_is_left_alone(self, space):
        assert make_ascend(space, ATB_HOME_PATH="/mine").environment(LANE)["ATB_HOME_PATH"] == "/mine"

    def test_atb_follows_a_named_script_that_does_not_load_it(self, space):
        space.configure("ascend", set_env="env.sh")
        space.write("env.sh", "export ASCEND_HOME_PATH=/named")
        assert make_ascend(space).environment(LANE)["ATB_HOME_PATH"] == "/named/atb"

    def test_a_job_gets_the_build_of_atb_that_fits_its_torch(self, space, install, make_python):
        space.write(install / "nnal/atb/set_env.sh", ATB_SCRIPT)
        vendor = Path(make_python("vendor", has_torch_npu=True))
        space.write(next(vendor.parents[1].glob("lib/*/site-packages")) / "torch.py", "print(0)")
        space.host()
        space.lane(python=str(vendor))
        space.run(LD_LIBRARY_PATH="/mine").expect(0)
        [job] = space.seen()
        assert job["ATB_HOME_PATH"] == "/atb/cxx_abi_0"
        assert job["LD_LIBRARY_PATH"] == "/atb/cxx_abi_0/lib:/mine"

    def test_the_config_may_name_the_script(self, space):
        space.configure("ascend", set_env="env.sh")
        with pytest.raises(UsageError, match="set-env names"):
            make_ascend(space)
        space.write("env.sh", "export ASCEND_HOME_PATH=/named")
        assert make_ascend(space).environment(LANE)["ASCEND_HOME_PATH"] == "/named"

    def test_a_script_that_fails_is_an_error_of_the_host(self, space, install):
        space.write(install / "cann/set_env.sh", "echo no driver; return 1")
        with pytest.raises(HostError, match="no driver"):
            make_ascend(space)
