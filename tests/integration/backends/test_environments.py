"""Cached environments, built by the real virtualenv and pip from wheels that the tests make."""

import os
import platform
import socket
import subprocess
import sys
import textwrap
import venv
import zipfile
from pathlib import Path

import pytest

from cardlane.adopt.doctor.targets import target_python
from cardlane.backends.virtual import backend, environment
from cardlane.backends.virtual.environment import EXTRAS, build_virtual_python
from cardlane.backends.virtual.packages import python_for_tests
from cardlane.config import Lane, Project, VirtualSettings
from cardlane.errors import HostError
from cardlane.pythons.cached_env import CachedEnvironment, ensure_python, pip_install

PROGRAM = """
    import sys

    def main():
        print(sys.prefix)
"""


class Mirror:
    """A folder of wheels that is pip's only source."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def publish(self, name, version, requires=(), files=(), script=None):
        stem = f"{name.replace('-', '_')}-{version}"
        metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
        with zipfile.ZipFile(self.folder / f"{stem}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(metadata))
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
            wheel.writestr(f"{stem}.dist-info/RECORD", "")
            if script:
                wheel.writestr(f"{stem}.dist-info/entry_points.txt", f"[console_scripts]\n{script} = program:main")
                wheel.writestr("program.py", textwrap.dedent(PROGRAM))
            for file in files:
                wheel.writestr(file, f"VERSION = {version!r}")


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Cut pip off from the user's settings and the network, and return the function that gives it a wheel."""
    mirror = Mirror(tmp_path / "mirror")
    for name in list(os.environ):
        # Without coverage and with bytecode, pip is several times faster.
        if name.startswith(("PIP_", "UV_", "VIRTUALENV_", "COVERAGE_", "PYTHONDONTWRITEBYTECODE")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("CARDLANE_CACHE_DIR", str(tmp_path / "my cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(mirror.folder))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    # Each new venv gets a link to one compiled pip, and doesn't compile a copy of its own.
    monkeypatch.setenv("VIRTUALENV_SYMLINK_APP_DATA", "1")
    monkeypatch.setenv("VIRTUALENV_SETUPTOOLS", "none")
    return mirror.publish


def versions_on(python):
    """Return the version of each package that a Python would import."""
    code = "import importlib.metadata as m; print(*(f'{d.name}={m.version(d.name)}' for d in m.distributions()))"
    listing = subprocess.check_output([python, "-I", "-c", code], text=True)
    versions = dict(entry.split("=") for entry in listing.split())
    versions.pop("pip")
    return versions


def test_an_installed_tool_comes_first():
    assert ensure_python("tool", ["pytest>=8", "absent; python_version < '3'"]) == Path(sys.executable)


def test_an_environment_counts_only_once_it_is_whole_and_is_then_reused(publish, capsys):
    with pytest.raises(HostError, match="mirror settings"):
        ensure_python("tool", ["tool==1"])
    assert "No matching distribution found for tool==1" in capsys.readouterr().err
    publish("tool", "1", files=["tool.py"])
    python = ensure_python("tool", ["tool==1"])
    assert subprocess.check_output([python, "-c", "import tool; print(tool.VERSION)"]) == b"1\n"
    shown = capsys.readouterr().err
    assert "Installing tool==1" in shown
    assert "Successfully installed" not in shown
    assert ensure_python("tool", ["tool==1"]) == python
    assert capsys.readouterr().err == ""
    assert not CachedEnvironment("tool", ["tool==2"], Path(sys.executable)).is_complete()


def test_the_key_of_an_environment_never_changes(monkeypatch):
    """Another key would make every user build gigabytes again."""
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(sys, "base_prefix", "/python")
    monkeypatch.setattr(sys, "version", "3.11.0")
    assert CachedEnvironment("tool", ["a==1", "b"], Path(sys.executable)).folder.name == "tool-e697390dc477"


def test_a_venv_shares_its_environments_with_the_python_beneath_it(tmp_path):
    venv.create(tmp_path, symlinks=True)
    ours = CachedEnvironment("tool", [], Path(sys.executable))
    assert CachedEnvironment("tool", [], tmp_path / "bin/python").folder == ours.folder


def test_the_virtual_environment_leaves_out_what_needs_a_gpu(publish, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(environment, "PYTHONS", [sys.version_info[:2]])
    versions = dict.fromkeys(("vllm-ascend", "vllm", "torch", "torchvision", "triton", "transformers"), "9")
    for name in (*versions, *EXTRAS, "plain"):
        publish(name, "9")
    publish("vllm-ascend", "9", requires=["torch-npu"])
    publish("apache-tvm-ffi", "0.1.11")
    publish("xgrammar", "9", requires=["triton==1"])
    needs = ["plain", "xgrammar", "torch==10", "flashinfer-python", "nvidia-cudnn", "optional; extra == 'audio'"]
    publish("vllm", "9", needs, files=["vllm/__init__.py", "vllm/_C.abi3.so"])
    python = build_virtual_python(Project(tmp_path, virtual_versions=versions))
    assert set(versions_on(python)) == {*versions, *EXTRAS, "apache-tvm-ffi", "plain", "xgrammar"}
    site = next(python.parents[1].glob("lib/*/site-packages"))
    assert sorted(path.name for path in (site / "vllm").iterdir()) == ["__init__.py", "__pycache__"]
    assert "GB" in capsys.readouterr().err


def test_the_virtual_backend_says_which_python_it_needs(tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "PYTHONS", [(3, 99)])
    with pytest.raises(HostError, match=r"needs python3\.99"):
        build_virtual_python(Project(tmp_path))


def project_with(root, *packages):
    return Project(root, virtual=VirtualSettings(packages=packages))


class TestLayer:
    @pytest.fixture
    def base(self, publish):
        """As the real one, it has a vLLM that lacks some of its requirements."""
        publish("vllm", "1", ["gpu-kernels", "shared<3"], script="vllm")
        publish("torch", "1", files=["torch.py"])
        publish("shared", "1", files=["shared.py"])
        publish("pytest", "9")
        environment = CachedEnvironment("base", [], Path(sys.executable))
        environment.build(
            announcement="", fill=lambda python: pip_install(python, "--no-deps", "vllm", "torch", "shared", "pytest")
        )
        return environment

    def test_it_adds_what_can_be_installed_and_names_the_rest_in_every_run(self, base, publish, tmp_path, monkeypatch):
        publish("good", "1", ["vllm", "torch", "torch-npu", "shared>=2"])
        publish("greedy", "1", ["torch>=2"])
        for name, version in [("torch", "2"), ("torch-npu", "1"), ("shared", "2"), ("shared", "3")]:
            publish(name, version)
        project = project_with(tmp_path, "good", "greedy")
        warnings = []
        python = python_for_tests(project, base.python, warnings.append)
        before = {"vllm": "1", "torch": "1", "shared": "1", "pytest": "9"}
        assert versions_on(base.python) == before
        assert versions_on(python) == {**before, "good": "1", "shared": "2"}
        assert subprocess.check_output([python.with_name("vllm")], text=True).strip() == str(python.parents[1])
        assert len(warnings) == 1
        assert "greedy could not be installed" in warnings[0]

        monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "nowhere"))
        assert python_for_tests(project, base.python, warnings.append) == python
        assert warnings[1] == warnings[0]
        monkeypatch.setattr(environment, "virtual_environment", lambda *_: base)
        problems = []
        assert target_python(project, "virtual", None, {}, problems).path == str(python)
        [problem] = problems
        assert "greedy" in problem.cause

    def test_a_network_failure_is_told_and_not_remembered(self, base, publish, tmp_path, monkeypatch):
        project = project_with(tmp_path, "good", "later")
        publish("good", "1")
        warnings = []
        with socket.socket() as refusing, monkeypatch.context() as offline:
            refusing.bind(("127.0.0.1", 0))
            offline.delenv("PIP_NO_INDEX")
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
        monkeypatch.setattr(backend, "build_virtual_python", lambda *_: base.python)
        python = backend.Virtual(project, {}, warnings.append).target_python(Lane("main", 1), None, {})
        assert "later" in versions_on(python.path)
        assert warnings == []
        assert python_for_tests(Project(tmp_path), base.python, warnings.append) == base.python
