"""The rules on what a test does to its host: ports, device ids, the environment and files."""

import pytest

from cardlane.checks.analysis.claims import LEASED_VARIABLES
from cardlane.leases.ports import OFFSETS
from support.checking import WORKFLOW, assert_marked, found, subjects, workflow


@pytest.fixture(autouse=True)
def _lane(repo):
    repo.lane(paths=["tests/e2e"])


def test_ports_that_are_bound_or_served_on(repo):
    sample = """
        import json, os, socket, subprocess, http.server, torch
        from vllm import LLM
        from vllm.utils import get_open_port

        PORT = 8001  # <- 8001
        def serve(port=8002, auto_port=True):
            subprocess.Popen(["vllm", "serve", "--port", str(get_open_port() if auto_port else port)])

        def test_constant():
            subprocess.Popen(["vllm", "serve", "m", "--port", str(PORT)])
        def test_default_that_is_never_used():
            serve()
        def test_socket():
            with socket.socket() as listener:
                listener.bind(("127.0.0.1", 8003))  # <- 8003
        def test_any_port():
            socket.socket().bind(("127.0.0.1", 0))
        def test_http():
            http.server.HTTPServer(("", 8004), None)  # <- 8004
        def test_rendezvous():
            torch.distributed.init_process_group(init_method="tcp://localhost:8005")  # <- 8005
        def test_environment(monkeypatch):
            monkeypatch.setenv("MASTER_PORT", "8006")  # <- 8006
            LLM("m")
        def test_json():
            transfer = {"kv_port": 8007}  # <- 8007
            subprocess.Popen(["vllm", "serve", "--kv-transfer-config", json.dumps(transfer)])
        def test_clients():
            subprocess.run(["vllm", "bench", "serve", "--port", "8008"])
            socket.socket().connect(("127.0.0.1", 8009))
            torch.distributed.TCPStore("host", 8010, 2, False)
    """
    unit = """
        import socket
        from unittest.mock import patch
        from product import Config

        def test_data():
            assert Config(port=8011).port == 8011
        @patch("socket.socket")
        def test_mock(_):
            socket.socket().bind(("", 8012))
        def test_server_with_a_mock():
            with patch("socket.socket"):
                product.ElasticServer(port=8013, tp=1)
    """
    assert_marked(repo, "fixed-port", {"tests/e2e/test_a.py": sample, "tests/ut/test_b.py": unit})


def test_ports_and_ids_in_the_yaml_that_drives_a_test(repo):
    text = """
        port_start: 7100
        envs:
          SERVER_PORT: 8080
          ASCEND_RT_VISIBLE_DEVICES: "0,1"
        server_cmd: >
          ASCEND_RT_VISIBLE_DEVICES=2,3 vllm serve m
          --data-parallel-rpc-port 13399
          --max-model-len 8192
          --kv-transfer-config '{"kv_port": "30000"}'
    """
    repo.write("tests/e2e/test_a.py", "")
    files = {"tests/e2e/model.yaml": text, "tests/e2e/data.yaml": "port: 9000", "deploy/model.yaml": text}
    assert subjects(repo, "fixed-port", files) == ["13399", "30000", "7100", "8080"]
    assert subjects(repo, "fixed-devices") == ["0,1", "2,3"]


def test_a_master_port_that_nothing_binds(repo):
    sample = """
        import os, torch.distributed as dist

        def test_file(tmp_path):
            os.environ["MASTER_PORT"] = "8001"
            dist.init_process_group("gloo", init_method=f"file://{tmp_path}/store")
        def test_store():
            os.environ["MASTER_PORT"] = "8002"
            dist.init_process_group("gloo", store=dist.HashStore())
        def test_default():
            os.environ.setdefault("MASTER_PORT", "8003")
            dist.init_process_group("gloo")
        def test_environment():
            os.environ["MASTER_PORT"] = "8004"  # <- 8004
            dist.init_process_group("gloo", init_method="env://")
    """
    assert_marked(repo, "fixed-port", {"tests/e2e/test_a.py": sample})
    assert {*LEASED_VARIABLES} == {*OFFSETS, "ASCEND_RT_VISIBLE_DEVICES"}


@pytest.mark.parametrize(("release", "ports"), [("0.3.7.post2", ["20100", "30000"]), ("0.3.8", ["20100"])])
@pytest.mark.parametrize("hosts", ["num_nodes: 2", "launch: torchrun --nnodes 2"])
def test_a_job_on_several_hosts_collides_only_with_its_own_mooncake(repo, hosts, release, ports):
    text = f"""
        {hosts}
        server_cmd: ASCEND_RT_VISIBLE_DEVICES=0 vllm serve m --port 8080
        transfer: [{{connector: MooncakeConnector, kv_port: 30000}}, {{kv_port: 20100}}]
    """
    files = {
        "tests/e2e/a.yaml": text,
        "tests/e2e/b.yaml": text.replace("Mooncake", "Other"),
        "Dockerfile": f"ARG MOONCAKE_TAG=v{release}",
    }
    assert subjects(repo, "fixed-port", files) == ports
    assert subjects(repo, "fixed-devices") == []


def test_outside_lanes_a_port_is_a_warning_and_in_a_script_for_people_nothing(repo):
    sample = """
        import socket

        def test_it():
            socket.socket().bind(("", 8000))
        if __name__ == "__main__":
            test_it()
    """
    files = dict.fromkeys(["tests/e2e/test_a.py", "tests/test_in_ci.py", "tests/test_by_hand.py"], sample)
    findings = found(repo, "fixed-port", {WORKFLOW: workflow("python tests/test_in_ci.py"), **files})
    severities = {finding.path: finding.severity for finding in findings}
    assert severities == {"tests/e2e/test_a.py": "error", "tests/test_in_ci.py": "warning"}


def test_device_ids(repo):
    helper = """
        import os, subprocess

        def serve_each(count):
            for number in range(count):  # <- `0`
                env = os.environ.copy()
                env["ASCEND_RT_VISIBLE_DEVICES"] = str(number)
                subprocess.Popen(["vllm", "serve"], env=env)
    """
    sample = """
        import os, subprocess, pytest, torch
        from unittest.mock import patch
        from cardlane.testing import leased_cards
        from vllm import LLM
        from tests.e2e.servers import serve_each

        @pytest.fixture(autouse=True)
        def back_to_the_first():
            yield
            torch.npu.set_device(0)

        @patch.dict(os.environ, {"ASCEND_RT_VISIBLE_DEVICES": "0,1"})  # <- 0,1
        def test_patched():
            LLM("m")
        def test_child():
            subprocess.run(["python", "x.py"], env={**os.environ, "ASCEND_RT_VISIBLE_DEVICES": "3"})  # <- 3
        def test_numbered_by_a_helper():
            serve_each(2)  # <- servers.py
        def test_from_the_lease():
            subprocess.run(["python", "x.py"], env={"ASCEND_RT_VISIBLE_DEVICES": str(leased_cards()[0])})
        def test_opens_a_card(monkeypatch):
            monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "5")  # <- 5
            torch.zeros(1).npu()
        def test_only_data(monkeypatch):
            monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "1,0")
            assert torch.npu.device_count() == 0
    """
    assert_marked(repo, "fixed-devices", {"tests/e2e/servers.py": helper, "tests/e2e/test_a.py": sample})


@pytest.mark.parametrize(("ids", "reported"), [("0,1", []), ("1,2", ["1,2"])])
def test_an_exclusive_file_may_name_ports_and_the_lanes_ids(repo, ids, reported):
    repo.lane("alone", paths=["tests/e2e/test_a.py"], exclusive=["**/test_a.py"])
    sample = f"""
        import subprocess
        def test_it():
            subprocess.Popen(["vllm", "serve", "--port", "8000"], env={{"ASCEND_RT_VISIBLE_DEVICES": "{ids}"}})
    """
    assert subjects(repo, "fixed-devices", {"tests/e2e/test_a.py": sample}) == reported
    assert subjects(repo, "fixed-port") == []


def test_a_helper_of_an_exclusive_file_is_judged_by_its_callers(repo):
    repo.lane("alone", paths=["tests/e2e/test_a.py"], exclusive=["**/test_a.py"])
    helper = """
        import socket

        def listen():
            socket.socket().bind(("", 8000))
    """
    caller = """
        from tests.e2e.helper import listen

        def test_it():
            listen()
    """
    assert subjects(repo, "fixed-port", {"tests/e2e/helper.py": helper, "tests/e2e/test_a.py": caller}) == []
    assert subjects(repo, "fixed-port", {"tests/e2e/test_b.py": caller}) == ["8000"]


def test_changes_to_the_environment(repo):
    # Outside the lane, the files share the process of the unit tests.
    sample = """
        import contextlib, multiprocessing, os, unittest, pytest
        from os import environ
        from unittest.mock import patch
        from tests.ut.settings import MODEL

        os.environ["AT_IMPORT"] = "1"  # <- at import
        if __name__ == "__main__":
            os.environ["AS_A_SCRIPT"] = "1"

        def configure():
            environ.update(IN_A_HELPER="1")  # <- IN_A_HELPER
        def worker():
            os.environ["IN_A_CHILD"] = "1"
        def in_a_fork(test):
            return lambda: os.fork() or test()
        @contextlib.contextmanager
        def kept():
            with patch.dict(os.environ):
                yield
        @pytest.fixture
        def cleaned():
            os.environ["CLEANED"] = "1"
            yield
            del os.environ["CLEANED"]

        def test_plain():
            os.environ["PLAIN"] = "1"  # <- never restored
        def test_default():
            os.environ.setdefault("DEFAULT", "1")  # <- DEFAULT
        def test_helper():
            configure()
        def test_child():
            multiprocessing.Process(target=worker).start()
        @in_a_fork
        def test_forked():
            os.environ["FORKED"] = "1"
        def test_monkeypatch(monkeypatch, cleaned):
            monkeypatch.setenv("A", "1")
            os.environ["A"] = "2"
        def test_merged():
            os.environ |= {"MERGED": "1"}  # <- MERGED
        def test_mocker(mocker):
            mocker.patch.dict(os.environ)
            os.environ["G"] = "1"
        def test_replaced(monkeypatch):
            monkeypatch.setattr(os, "environ", {})
            os.environ["H"] = "1"
        @patch("os.environ", {})
        def test_patched():
            os.environ["I"] = "1"
        def test_managed():
            with kept():
                os.environ["B"] = "1"
        def test_finally():
            try:
                os.environ["C"] = "1"
            finally:
                os.environ.pop("C")
        def test_copy():
            env = os.environ.copy()
            env["D"] = "1"

        class TestOld(unittest.TestCase):
            def setUp(self):
                os.environ["E"] = os.environ["F"] = "1"
                self.addCleanup(os.environ.pop, "F")
            def tearDown(self):
                del os.environ["E"]
            def test_it(self):
                pass
    """
    conftest = """
        import os

        os.environ["ON_PURPOSE"] = "1"
    """
    settings = """
        import os

        os.environ["IMPORTED"] = MODEL = "1"  # <- IMPORTED
    """
    files = {"tests/ut/conftest.py": conftest, "tests/ut/settings.py": settings, "tests/ut/test_a.py": sample}
    assert_marked(repo, "env-leak", files)


def test_files_that_a_test_names(repo):
    sample = """
        import os, subprocess, sys, pytest
        from pathlib import Path
        from PIL import Image

        HERE = Path(__file__).resolve().parent
        def test_there():
            subprocess.run([sys.executable, Path(__file__).parents[2] / "examples" / "run.py"])
        def test_one_folder_short():
            script = HERE.parent / "examples" / "run.py"  # <- perhaps to examples/run.py
            assert script.exists()
            subprocess.run([sys.executable, str(script)])
        def test_from_the_root():
            subprocess.run(["python", "examples/gone.py"])  # <- examples/gone.py
        def test_data():
            Image.open(os.path.abspath(os.path.join(os.path.dirname(__file__), "../a.png")))  # <- tests/a.png
        def test_method():
            Path(__file__).with_name("b.txt").read_text()  # <- tests/e2e/b.txt
        def test_written_first():
            (HERE / "made.txt").write_text("")
            open(HERE / "made.txt")
        def test_asked_after():
            if (HERE / "optional.txt").exists():
                open(HERE / "optional.txt")
        def test_output():
            subprocess.run(["tool", "--output", str(HERE / "result.json")])
        def test_not_the_projects(tmp_path):
            open("/etc/absent.conf"), open(tmp_path / "x.txt"), open(HERE / "built.so")
        def test_refusal():
            with pytest.raises(FileNotFoundError):
                open(HERE / "absent.txt")
    """
    assert_marked(repo, "missing-file", {".gitignore": "*.so", "examples/run.py": "", "tests/e2e/test_a.py": sample})
