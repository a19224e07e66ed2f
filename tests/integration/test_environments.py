"""Cached environments, built by the real virtualenv and pip from wheels that the tests make."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from cardlane.config import Project
from cardlane.environments import python_with
from cardlane.errors import HostError
from cardlane.runner.backends import virtual_environment
from cardlane.runner.backends.virtual_environment import EXTRAS, virtual_python


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Wheels go into a folder that is pip's only source, as a mirror would be."""
    (mirror := tmp_path / "mirror").mkdir()
    monkeypatch.setenv("CARDLANE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(mirror))
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")

    def write_wheel(name, version, requires=(), files=()):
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
    monkeypatch.setattr(virtual_environment, "PYTHONS", [sys.version_info[:2]])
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
    monkeypatch.setattr(virtual_environment, "PYTHONS", [(3, 99)])
    with pytest.raises(HostError, match=r"needs python3\.99"):
        virtual_python(Project(tmp_path))
