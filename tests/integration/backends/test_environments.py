"""Cached environments, built by the real virtualenv and pip from wheels that the tests make."""

import json
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from cardlane.adopt.doctor.targets import target_python
from cardlane.backends.virtual import backend, environment
from cardlane.backends.virtual.environment import EXTRAS, virtual_python
from cardlane.backends.virtual.packages import python_for_tests
from cardlane.config import Lane, Project, VirtualSettings
from cardlane.errors import HostError
from cardlane.pythons.cached_env import CachedEnvironment, pip_install, python_with


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Wheels go into a folder that is pip's only source, as a mirror would be."""
    (mirror := tmp_path / "mirror").mkdir()
    monkeypatch.setenv("CARDLANE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(mirror))
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")

    def write_wheel(name, version, requires=(), files=(), script=None):
        stem = f"{name.replace('-', '_')}-{version}"
        with zipfile.ZipFile(mirror / f"{stem}-py3-none-any.whl", "w") as wheel:
            lines = [
                "Metadata-Version: 2.1",
                f"Name: {name}",
                f"Version: {version}",
                *(f"Requires-Dist: {it}" for it in requires),
            ]
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines))
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
            wheel.writestr(f"{stem}.dist-info/RECORD", "")
            if script:
                wheel.writestr(f"{stem}.dist-info/entry_points.txt", f"[console_scripts]\n{script} = program:main")
                wheel.writestr("program.py", "import sys\ndef main():\n    print(sys.prefix)")
            for file in files:
                wheel.writestr(file, f"VERSION = {version!r}")

    return write_wheel


def test_an_installed_tool_comes_first():
    assert python_with("tool", ["pytest>=8", "absent; python_version < '3'"]) == Path(sys.executable)


def test_an_environment_counts_only_once_it_is_whole_and_is_then_reused(publish, capsys):
    with pytest.raises(HostError, match="mirror settings"):
        python_with("tool", ["tool==1"])
    publish("tool", "1", files=["tool.py"])
    python = python_with("tool", ["tool==1"])
    assert subprocess.check_output([python, "-c", "import tool; print(tool.VERSION)"]) == b"1\n"
    capsys.readouterr()
    assert python_with("tool", ["tool==1"]) == python
    assert capsys.readouterr().err == ""
    with pytest.raises(HostError):
        python_with("tool", ["tool==2"])


def test_the_virtual_environment_leaves_out_what_needs_a_gpu(publish, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(environment, "PYTHONS", [sys.version_info[:2]])
    versions = dict.fromkeys(("vllm-ascend", "vllm", "torch", "torchvision", "triton", "transformers"), "9")
    for name in (*versions, *EXTRAS, "plain"):
        publish(name, "9", requires=["torch-npu"] if name == "vllm-ascend" else [])
    publish("apache-tvm-ffi", "0.1.11")
    publish("xgrammar", "9", requires=["triton==1"])
    needs = ["plain", "xgrammar", "torch==10", "flashinfer-python", "nvidia-cudnn", "optional; extra == 'audio'"]
    publish("vllm", "9", needs, files=["vllm/__init__.py", "vllm/_C.abi3.so"])
    python = virtual_python(Project(tmp_path, virtual_versions=versions))
    site = next(python.parents[1].glob("lib/*/site-packages"))
    assert {path.name.removesuffix("-9.dist-info").replace("_", "-") for path in site.glob("*-9.dist-info")} == {
        *versions,
        *EXTRAS,
        "plain",
        "xgrammar",
    }
    assert sorted(path.name for path in (site / "vllm").iterdir()) == ["__init__.py", "__pycache__"]
    assert "GB" in capsys.readouterr().err


def test_the_virtual_backend_says_which_python_it_needs(tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "PYTHONS", [(3, 99)])
    with pytest.raises(HostError, match=r"needs python3\.99"):
        virtual_python(Project(tmp_path))


class TestLayer:
    @pytest.fixture
    def base(self, publish, tmp_path, monkeypatch):
        """As the real one, it has a vLLM that lacks some of its requirements."""
        monkeypatch.setenv("CARDLANE_CACHE_DIR", str(tmp_path / "my cache"))
        publish("vllm", "1", ["gpu-kernels", "shared<3"], script="vllm")
        publish("torch", "1", files=["torch.py"])
        publish("shared", "1", files=["shared.py"])
        publish("pytest", "9")
        environment = CachedEnvironment("base", [], Path(sys.executable))
        environment.built(
            announcement="", fill=lambda python: pip_install(python, "--no-deps", "vllm", "torch", "shared", "pytest")
        )
        return environment

    @staticmethod
    def project_with(root, *packages):
        return Project(root, virtual=VirtualSettings(packages=packages))

    @staticmethod
    def versions_on(python):
        listing = subprocess.check_output([python, "-m", "pip", "list", "--format=json", "--disable-pip-version-check"])
        return {it["name"]: it["version"] for it in json.loads(listing) if it["name"] not in ("pip", "setuptools")}

    def test_it_adds_what_can_be_installed_and_names_the_rest_in_every_run(self, base, publish, tmp_path, monkeypatch):
        publish("good", "1", ["vllm", "torch", "torch-npu", "shared>=2"])
        publish("greedy", "1", ["torch>=2"])
        for name, version in [("torch", "2"), ("torch-npu", "1"), ("shared", "2"), ("shared", "3")]:
            publish(name, version)
        project = self.project_with(tmp_path, "good", "greedy")
        warnings = []
        python = python_for_tests(project, base.python, warnings.append)
        before = {"vllm": "1", "torch": "1", "shared": "1", "pytest": "9"}
        assert self.versions_on(base.python) == before
        assert self.versions_on(python) == {**before, "good": "1", "shared": "2"}
        assert subprocess.check_output([python.with_name("vllm")], text=True).strip() == str(python.parents[1])
        assert len(warnings) == 1
        assert "greedy could not be installed" in warnings[0]

        monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "nowhere"))
        assert python_for_tests(project, base.python, warnings.append) == python
        assert warnings[1] == warnings[0]
        monkeypatch.setattr(environment, "virtual_environment", lambda *_: base)
        problems = []
        assert target_python(project, "virtual", None, {}, problems).path == str(python)
        assert ["greedy" in problem.cause for problem in problems] == [True]

    def test_a_network_failure_is_told_and_not_remembered(self, base, publish, tmp_path, monkeypatch):
        project = self.project_with(tmp_path, "good", "later")
        publish("good", "1")
        warnings = []
        with socket.socket() as refusing, monkeypatch.context() as offline:
            refusing.bind(("127.0.0.1", 0))
            offline.delenv("PIP_NO_INDEX")
            offline.delenv("PIP_EXTRA_INDEX_URL", raising=False)
            offline.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{refusing.getsockname()[1]}")
            offline.setenv("NO_PROXY", "127.0.0.1")
            offline.setenv("PIP_RETRIES", "1")
            assert python_for_tests(project, base.python, warnings.append) == base.python
        assert "could not reach its package index" in warnings.pop()

        monkeypatch.setattr(environment, "virtual_environment", lambda *_: base)
        problems = []
        assert target_python(project, "virtual", None, {}, problems).path == str(base.python)
        assert "aren't installed yet: good, later" in problems[0].cause

        publish("later", "1")
        monkeypatch.setattr(backend, "virtual_python", lambda *_: base.python)
        python = backend.Virtual(project, {}, warnings.append).target_python(Lane("main", 1), None, {})
        assert "later" in self.versions_on(python.path)
        assert warnings == []
        assert python_for_tests(Project(tmp_path), base.python, warnings.append) == base.python
