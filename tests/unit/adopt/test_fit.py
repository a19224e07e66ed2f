"""Which versions `doctor` accepts together."""

import pytest

from cardlane.adopt.doctor import fit
from cardlane.adopt.doctor.packages import Package
from support.adopting import FITTING_VERSIONS, REQUIREMENTS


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
    versions = {**FITTING_VERSIONS, **changes}
    packages = {}
    for name, version in versions.items():
        if version:
            packages[name] = Package(version, REQUIREMENTS.get(name, ()), "")
    found = [*fit.check_requirements(packages), *fit.check_vllm(packages, None)]
    assert [(problem.severity, problem.subject) for problem in found] == expected


@pytest.mark.parametrize(("cann", "fits"), [("9.1.0", True), ("9.1.RC1", True), ("9.10.0", False), ("8.5.0", False)])
def test_which_cann_fits(cann, fits):
    packages = {"vllm-ascend": Package("0.23.0", (), "- CANN == 9.1.0 (see the notes)")}
    assert (list(fit.check_cann_version(packages, cann)) == []) is fits
