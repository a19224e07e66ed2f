"""`doctor` on made-up hosts, with real Pythons that have made-up packages."""

import json
import platform
import sys
import venv
from pathlib import Path

import pytest

from support.adopting import FITTING_VERSIONS, REQUIREMENTS, write
from support.in_process import InProcessCardlane
from support.tables import Chip, info_table
from support.workspace import REPOSITORY

TORCH = """
    class npu:
        device_count = lambda: {cards}
"""
# Like the real one, it needs CANN's environment and prints logs.
TORCH_NPU = """
    import os
    os.environ["ASCEND_HOME_PATH"]
    print("[INFO] noise")
"""
ATB_OPS = """
    import os

    def _register_atb_extensions():
        if "ATB_HOME_PATH" not in os.environ:
            raise OSError(None, "Please check nnal.") from OSError("libatb.so: cannot open shared object file")
"""
CANN_INSTALL_INFO = """
    innerversion=V1
    version=9.1.0
"""
CARDLANE_ON_MACOS = """
import sys, psutil, subprocess, shutil
sys.platform = "darwin"
sys.modules["fcntl"] = None
from cardlane.cli import main
sys.exit(main())
"""


@pytest.fixture
def cardlane(space, capfd):
    return InProcessCardlane(space, capfd)


@pytest.fixture
def doctor(cardlane):
    """Return a function that runs `doctor --json`, checks the exit status, and returns the report."""

    def run(status, **env):
        report = json.loads(cardlane("doctor", "--json", **env).expect(status).stdout)
        for problem in report["problems"]:
            assert problem["cause"]
            assert problem["cure"]
        return report

    return run


@pytest.fixture
def site(space, tmp_path):
    """Make a sound host with four cards, CANN and a vendor's Python on PATH. Return that Python's site-packages."""
    space.host()
    venv.create(tmp_path / "vendor", symlinks=True)
    space.env["PATH"] = f"{tmp_path}/vendor/bin:{space.env['PATH']}"
    folder = next(tmp_path.glob("vendor/lib/*/site-packages"))
    for name, version in FITTING_VERSIONS.items():
        install(folder, name, version)
    write(folder / "torch.py", TORCH.format(cards=4))
    write(folder / "torch_npu.py", TORCH_NPU)

    cann = Path(space.env["HOME"], "Ascend/cann")
    write(cann / "set_env.sh", f"export ASCEND_HOME_PATH={cann}")
    write(cann / f"{platform.machine()}-linux/ascend_toolkit_install.info", CANN_INSTALL_INFO)
    return folder


def install(site, name, version):
    """Write only the metadata of a package."""
    lines = [f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {requirement}" for requirement in REQUIREMENTS.get(name, ())]
    lines += ["", "CANN == 9.1.0"]
    write(site / f"{name.replace('-', '_')}-0.dist-info/METADATA", "\n".join(lines))


def list_problems(report):
    return [(problem["severity"], problem["subject"]) for problem in report["problems"]]


def shape_of(value):
    """Return JSON data without its scalars, and with only the first item of each list."""
    if isinstance(value, dict):
        return {key: shape_of(item) for key, item in value.items()}
    if isinstance(value, list):
        return [shape_of(value[0])]
    return None


def test_a_sound_host_with_no_config(doctor, cardlane, site, tmp_path):
    report = doctor(0, SECRET_TOKEN="hunter2")
    assert report["problems"] == []
    assert (report["version"], report["backend"], report["driver"], report["cann"]) == (1, "ascend", "25.0.0", "9.1.0")
    cards = [(card["id"], card["family"], card["busy"]) for card in report["cards"]]
    assert cards == [(number, "a2", None) for number in range(4)]
    (target,) = report["targets"]
    assert target["python"] == f"{tmp_path}/vendor/bin/python"
    assert target["packages"] == {**FITTING_VERSIONS, "triton": None, "transformers": None}
    assert "hunter2" not in str(report)
    assert not Path(report["lease_folder"]).exists()
    cardlane("doctor").expect(0, "25.0.0", "9.1.0", "2.10.0.post4", "910B3 (a2), free", report["lease_folder"])


def test_a_command_needs_its_program_and_no_pytest(doctor, space, site):
    (site / "pytest-0.dist-info/METADATA").unlink()
    (site / "pytest-0.dist-info").rmdir()
    space.write("tests/run.py", "print()")
    space.lane("script", paths=[], command=["{python}", "tests/run.py"])
    assert doctor(0)["problems"] == []

    space.lane("absent", paths=[], command=["no-such-launcher", "tests/run.py"])
    space.lane("later", paths=[], command=["{python}", "a.py"], cwd="cloned", prepare=["true"])
    report = doctor(3)
    assert list_problems(report) == [("error", "lane absent"), ("warning", "lane later")]
    assert "no-such-launcher" in report["problems"][0]["cause"]

    space.lane("tests", cards="auto")
    assert "has no pytest" in doctor(3)["problems"][0]["cause"]


def test_the_guide_shows_the_shape_of_the_json(doctor, site):
    install(site, "vllm", "0.22.1")
    guide = (REPOSITORY / "docs/adopting.md").read_text(encoding="utf-8")
    example = json.loads(guide.split("```json")[1].split("```")[0])
    report = doctor(3)
    assert shape_of(example) == shape_of(report)
    assert example["problems"] == report["problems"]


def test_every_problem_is_told_at_once(doctor, cardlane, space, site):
    space.host("dcmi model initialized failed, because the device is used. ret is -8020")
    space.write(space.bin / "status", "172")
    space.write(site / "torch_npu.py", "raise ImportError('libhccl.so: cannot open shared object file')")
    install(site, "vllm", "0.22.1")
    space.write(space.env["CARDLANE_LOCK_DIR"], "a file")
    report = doctor(3)
    assert list_problems(report) == [
        ("error", subject) for subject in ("cards", "lease folder", "vllm", "target Python")
    ]
    assert report["targets"][0]["packages"]["vllm"] == "0.22.1"
    cardlane("doctor").expect(3, "cure: Another container", "libhccl.so", "needs vLLM 0.23.0", "errors 4")


@pytest.mark.parametrize(
    ("file", "code", "cause"),
    [
        ("torch_npu.py", "import os; os.abort()", "ended with -6"),
        ("torch.py", TORCH.format(cards=0), "torch counts 0 cards"),
    ],
)
def test_a_torch_npu_that_crashes_or_sees_no_card(doctor, space, site, file, code, cause):
    space.write(site / file, code)
    (problem,) = doctor(3)["problems"]
    assert cause in problem["cause"]


def test_atb_is_shown_and_its_lack_is_an_error(doctor, cardlane, space, site):
    (site / "torch_npu.py").unlink()
    write(site / "torch_npu/__init__.py", TORCH_NPU)
    write(site / "torch_npu/op_plugin/atb/_atb_ops.py", ATB_OPS)
    report = doctor(3)
    assert report["atb_home"] is None
    assert list_problems(report) == [("error", "ATB")]
    assert "libatb.so" in report["problems"][0]["cause"]

    write(Path(space.env["HOME"], "Ascend/nnal/atb/set_env.sh"), "export ATB_HOME_PATH=/atb/cxx_abi_1")
    cardlane("doctor").expect(0, "ATB              /atb/cxx_abi_1", "errors 0, warnings 0")


def test_warnings_alone_pass(doctor, space, site):
    space.host(info_table("a2", [Chip(0, health="Alarm"), Chip(1, pids=(7,)), Chip(2), Chip(3)]))
    Path(space.env["CARDLANE_LOCK_DIR"]).mkdir(mode=0o755)
    space.write("vllm_ascend/__init__.py", "")
    space.write(".github/vllm-release-tag.commit", "v0.27.1")
    report = doctor(0)
    assert list_problems(report) == [
        ("warning", subject) for subject in ("cards", "lease folder", "vllm", "vllm-ascend")
    ]
    assert [card["busy"] for card in report["cards"][:3]] == ["health is Alarm", "in use by pid 7", None]


def test_each_python_of_the_lanes_is_examined(doctor, space, site):
    space.lane("a")
    space.lane("b", python=sys.executable)
    space.lane("c", python="/gone")
    report = doctor(3)
    assert [target["packages"]["torch-npu"] for target in report["targets"]] == ["2.10.0.post4", None]
    assert list_problems(report) == [("warning", "torch-npu"), ("error", "target Python")]


def test_a_host_without_cards_builds_nothing(doctor, space):
    report = doctor(0)
    assert (report["backend"], report["cards"], report["targets"]) == ("virtual", [], [])
    assert "isn't built yet" in report["problems"][0]["cause"]
    assert not Path(space.env["CARDLANE_CACHE_DIR"]).exists()
    assert ("error", "backend") in list_problems(doctor(3, CI="true"))


def test_elsewhere_than_linux(space):
    command = [sys.executable, "-c", CARDLANE_ON_MACOS]
    outcome = space.cardlane(
        "doctor", "--python", sys.executable, command=command, PYTHONPATH=str(REPOSITORY / "tooling")
    )
    outcome.expect(0, "needs Linux", sys.executable)
