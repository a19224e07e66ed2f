"""`doctor` on made-up hosts, with real Pythons that hold made-up packages."""

import json
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from cardlane.adopt.doctor import fit
from cardlane.adopt.doctor.packages import Package
from support.tables import Chip, info_table
from support.workspace import REPOSITORY

FITTING = {
    "torch": "2.10.0",
    "torch-npu": "2.10.0.post4",
    "triton-ascend": "3.2.2",
    "vllm": "0.23.0+empty",
    "vllm-ascend": "0.23.0",
    "pytest": "8.4.0",
}
REQUIRES = {
    "torch-npu": ["torch==2.10.0+cpu"],
    "vllm-ascend": ["torch==2.10.0", "torch-npu==2.10.0.post4", "triton-ascend==3.2.2", "vllm<0; extra == 'x'", "!"],
}


def doctor(space, status, *words, **env):
    report = json.loads(space.cardlane("doctor", "--json", *words, **env).expect(status).stdout)
    assert all(problem["cause"] and problem["cure"] for problem in report["problems"])
    return report


def problems(report):
    return [(problem["severity"], problem["subject"]) for problem in report["problems"]]


@pytest.fixture
def site(space, tmp_path):
    """A sound host with four cards, CANN and a vendor's Python on PATH. It gives that Python's site-packages."""
    space.host()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "vendor"], check=True)
    space.env["PATH"] = f"{tmp_path}/vendor/bin:{space.env['PATH']}"
    folder = next(tmp_path.glob("vendor/lib/*/site-packages"))
    for name, version in FITTING.items():
        lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {it}" for it in REQUIRES.get(name, ()))]
        space.write(folder / f"{name.replace('-', '_')}-0.dist-info/METADATA", "\n".join(lines) + "\n\nCANN == 9.1.0")
    space.write(folder / "torch.py", "class npu:\n    device_count = lambda: 4")
    space.write(folder / "torch_npu.py", "import os\nos.environ['ASCEND_HOME_PATH']\nprint('[INFO] noise')")
    cann = Path(space.env["HOME"], "Ascend/cann")
    space.write(cann / "set_env.sh", f"export ASCEND_HOME_PATH={cann}")
    space.write(cann / f"{platform.machine()}-linux/ascend_toolkit_install.info", "innerversion=V1\nversion=9.1.0\n")
    return folder


def test_a_sound_host_with_no_config(space, site, tmp_path):
    report = doctor(space, 0, SECRET_TOKEN="hunter2")
    assert report["problems"] == []
    assert (report["version"], report["backend"], report["driver"], report["cann"]) == (1, "ascend", "25.0.0", "9.1.0")
    assert [(card["id"], card["family"], card["busy"]) for card in report["cards"]] == [
        (n, "a2", None) for n in range(4)
    ]
    (target,) = report["targets"]
    assert target["python"] == f"{tmp_path}/vendor/bin/python"
    assert target["packages"] == {**FITTING, "triton": None, "transformers": None}
    assert "hunter2" not in str(report)
    assert not Path(report["lease_folder"]).exists()
    space.cardlane("doctor").expect(0, "25.0.0", "9.1.0", "2.10.0.post4", "910B3 (a2), free", report["lease_folder"])


def test_the_guide_shows_the_shape_of_the_json(space, site):
    def shape(value):
        if isinstance(value, dict):
            return {key: shape(item) for key, item in value.items()}
        return [shape(value[0])] if isinstance(value, list) else None

    space.write(site / "vllm-0.dist-info/METADATA", "Name: vllm\nVersion: 0.22.1")
    example = json.loads((REPOSITORY / "docs/adopting.md").read_text().split("```json")[1].split("```")[0])
    report = doctor(space, 3)
    assert (shape(example), example["problems"]) == (shape(report), report["problems"])


def test_every_problem_is_told_at_once(space, site):
    space.host("dcmi model initialized failed, because the device is used. ret is -8020")
    space.write(space.bin / "status", "172")
    space.write(site / "torch_npu.py", "raise ImportError('libhccl.so: cannot open shared object file')")
    space.write(site / "vllm-0.dist-info/METADATA", "Name: vllm\nVersion: 0.22.1")
    space.write(space.env["CARDLANE_LOCK_DIR"], "a file")
    report = doctor(space, 3)
    assert problems(report) == [("error", it) for it in ("cards", "lease folder", "vllm", "target Python")]
    assert report["targets"][0]["packages"]["vllm"] == "0.22.1"
    space.cardlane("doctor").expect(3, "cure: Another container", "libhccl.so", "needs vLLM 0.23.0", "errors 4")


@pytest.mark.parametrize(
    ("file", "code", "cause"),
    [
        ("torch_npu.py", "import os; os.abort()", "ended with -6"),
        ("torch.py", "class npu:\n    device_count = lambda: 0", "torch counts 0 cards"),
    ],
)
def test_a_torch_npu_that_crashes_or_sees_no_card(space, site, file, code, cause):
    space.write(site / file, code)
    (problem,) = doctor(space, 3)["problems"]
    assert cause in problem["cause"]


def test_warnings_alone_pass(space, site):
    space.host(info_table("a2", [Chip(0, health="Alarm"), Chip(1, pids=(7,)), Chip(2), Chip(3)]))
    Path(space.env["CARDLANE_LOCK_DIR"]).mkdir(mode=0o755)
    space.write("vllm_ascend/__init__.py", "")
    space.write(".github/vllm-release-tag.commit", "v0.27.1")
    report = doctor(space, 0)
    assert problems(report) == [("warning", it) for it in ("cards", "lease folder", "vllm", "vllm-ascend")]
    assert [card["busy"] for card in report["cards"][:3]] == ["health is Alarm", "in use by pid 7", None]


def test_each_python_of_the_lanes_is_examined(space, site):
    space.lane("a")
    space.lane("b", python=sys.executable)
    space.lane("c", python="/gone")
    report = doctor(space, 3)
    assert [target["packages"]["torch-npu"] for target in report["targets"]] == ["2.10.0.post4", None]
    assert problems(report) == [("warning", "torch-npu"), ("error", "target Python")]


def test_a_host_without_cards_builds_nothing(space):
    report = doctor(space, 0)
    assert (report["backend"], report["cards"], report["targets"]) == ("virtual", [], [])
    assert "isn't built yet" in report["problems"][0]["cause"]
    assert not Path(space.env["CARDLANE_CACHE_DIR"]).exists()
    assert ("error", "backend") in problems(doctor(space, 3, CI="true"))


def test_elsewhere_than_linux(space):
    code = (
        "import sys, psutil, subprocess, shutil; sys.platform = 'darwin'; sys.modules['fcntl'] = None\n"
        "from cardlane.cli import main; sys.exit(main())"
    )
    words = ["doctor", "--python", sys.executable]
    outcome = space.cardlane(*words, command=[sys.executable, "-c", code], PYTHONPATH=str(REPOSITORY / "tooling"))
    outcome.expect(0, "needs Linux", sys.executable)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"torch": "2.10.0+cpu", "triton": "3.5.0"}, []),
        ({"torch": "2.9.0"}, [("error", "torch")] * 2),
        ({"torch": "unknown"}, [("error", "torch")] * 2),
        ({"torch-npu": "2.10.0.post2"}, [("warning", "torch-npu")]),
        ({"torch-npu": None}, [("error", "torch-npu")]),
        ({"triton-ascend": None, "triton": "3.6.0"}, [("warning", "triton-ascend"), ("warning", "triton")]),
        ({"vllm": None}, [("error", "vllm")]),
        ({"vllm": "0.24.0"}, [("error", "vllm")]),
        ({"vllm-ascend": "0.23.0rc1"}, []),
        ({"vllm-ascend": "0.19.1rc2.dev9+gabc"}, []),
    ],
)
def test_which_versions_fit(changes, expected):
    versions = {**FITTING, **changes}
    packages = {name: Package(version, REQUIRES.get(name, ()), "") for name, version in versions.items() if version}
    found = [*fit.check_requirements(packages), *fit.check_vllm(packages, None)]
    assert [(problem.severity, problem.subject) for problem in found] == expected


@pytest.mark.parametrize(("cann", "fits"), [("9.1.0", True), ("9.1.RC1", True), ("9.10.0", False), ("8.5.0", False)])
def test_which_cann_fits(cann, fits):
    packages = {"vllm-ascend": Package("0.23.0", (), "- CANN == 9.1.0 (see the notes)")}
    assert (list(fit.check_cann_version(packages, cann)) == []) is fits
