"""Check that the versions on a target fit together. The packages' own metadata decides, so no table here gets old."""

import re
from collections.abc import Iterator, Mapping

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from cardlane.adopt.doctor.packages import PACKAGES, Package
from cardlane.adopt.doctor.report import Problem, Severity
from cardlane.vllm_ascend_project.checkout import Checkout

# The requirements of these packages are checked. vLLM's are not, because they are those of its CUDA build.
CHECKED_PACKAGES = ("torch-npu", "vllm-ascend")
# vllm-ascend requires this package, but runs without it where its own CI removes it, as on 310P.
OPTIONAL_PACKAGES = ("triton-ascend",)

_CANN_IN_DESCRIPTION = re.compile(r"\bCANN ==? ?(?P<release>[0-9]+\.[0-9]+)[\w.]*")


def check_requirements(packages: Mapping[str, Package]) -> Iterator[Problem]:
    """Check that torch_npu and vllm-ascend have the packages that they require."""
    for name in CHECKED_PACKAGES:
        if name in packages:
            for requirement in _read_requirements(packages[name]):
                yield from _check_requirement(name, requirement, packages)

    if "vllm-ascend" in packages and "triton" in packages and "triton-ascend" not in packages:
        cause = "triton is installed without triton-ascend, and can't compile for an NPU."
        cure = "Uninstall triton. Then install triton-ascend, if it supports your chip."
        yield Problem("warning", "triton", cause, cure)


def _check_requirement(owner: str, requirement: Requirement, packages: Mapping[str, Package]) -> Iterator[Problem]:
    name = canonicalize_name(requirement.name)
    if name not in PACKAGES:
        return
    installed = packages.get(name)
    if installed is None:
        found = f"{requirement.name} is missing"
        may_work = name in OPTIONAL_PACKAGES
    elif _meets(installed.version, requirement):
        return
    else:
        found = f"{installed.version} is installed"
        # Another post-release or nightly build of the same release mostly works.
        pins = [pin.version for pin in requirement.specifier if pin.operator.startswith("==")]
        may_work = _release_of(installed.version) in map(_release_of, pins)

    severity: Severity = "error"
    if may_work:
        severity = "warning"
    wanted = f"{requirement.name}{requirement.specifier}"
    cause = f"{owner} {packages[owner].version} needs {wanted}, but {found}."
    yield Problem(severity, name, cause, f"Install {wanted}, or use the vendor's image for this {owner}.")


def check_vllm(packages: Mapping[str, Package], checkout: Checkout | None) -> Iterator[Problem]:
    """Check that vLLM has the version that the checkout pins, or else the version of the installed vllm-ascend."""
    vllm_ascend = packages.get("vllm-ascend")
    vllm = packages.get("vllm")
    if not vllm_ascend and not checkout:
        return
    if not vllm:
        cure = "Install the vLLM that has the same version as vllm-ascend."
        yield Problem("error", "vllm", "vllm-ascend needs vLLM, but vLLM is missing.", cure)
    elif checkout:
        pin = checkout.vllm
        if pin and _release_of(vllm.version) != _release_of(pin):
            cause = f"The checkout pins vLLM {pin}, but {vllm.version} is installed."
            yield Problem("warning", "vllm", cause, f"Install vLLM {pin}, unless you want the installed version.")
    elif vllm_ascend:
        release = _release_of(vllm_ascend.version)
        # The number of a development build says nothing.
        is_development_build = "dev" in vllm_ascend.version or "dev" in vllm.version
        if not is_development_build and release != _release_of(vllm.version):
            cause = f"vllm-ascend {vllm_ascend.version} needs vLLM {release}, but {vllm.version} is installed."
            yield Problem("error", "vllm", cause, "Install the same version of vllm-ascend and vLLM.")


def check_cann_version(packages: Mapping[str, Package], cann_version: str | None) -> Iterator[Problem]:
    """Check CANN against vllm-ascend's description, because a requirement can't name CANN."""
    vllm_ascend = packages.get("vllm-ascend")
    if not vllm_ascend or not cann_version:
        return
    wanted = _CANN_IN_DESCRIPTION.search(vllm_ascend.metadata)
    # The dots keep 9.1 from matching 9.10.
    if wanted and not f"{cann_version}.".startswith(f"{wanted['release']}."):
        cause = f"vllm-ascend {vllm_ascend.version} asks for {wanted[0]}, but {cann_version} is installed."
        cure = "Install that version of CANN, or use the vendor's image for this vllm-ascend."
        yield Problem("warning", "CANN", cause, cure)


def _read_requirements(package: Package) -> Iterator[Requirement]:
    """Yield the requirements that apply without any extra."""
    for line in package.requires:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            yield requirement


def _meets(version: str, requirement: Requirement) -> bool:
    """Compare without the label of a build, because torch is `+cpu` on x86 and has no label on Arm."""
    specifier = SpecifierSet(re.sub(r"\+[^,]*", "", str(requirement.specifier)))
    try:
        return specifier.contains(version.partition("+")[0], prereleases=True)
    except InvalidVersion:
        return False


def _release_of(version: str) -> str:
    try:
        return Version(version).base_version
    except InvalidVersion:
        return version
