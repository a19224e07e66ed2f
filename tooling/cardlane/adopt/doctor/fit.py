"""Whether the versions on a target fit together. The packages' own metadata decides, so no table here grows old."""

import re
from collections.abc import Iterator, Mapping

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from cardlane.adopt.doctor.packages import PACKAGES, Package
from cardlane.adopt.doctor.report import Problem
from cardlane.vllm_ascend_project.checkout import Checkout

# Not vLLM: its requirements are those of its CUDA build.
BINDING_PACKAGES = ("torch-npu", "vllm-ascend")
# vllm-ascend requires it, and runs without it where its own CI removes it, as on 310P.
DISPENSABLE = ("triton-ascend",)


def requirement_problems(packages: Mapping[str, Package]) -> Iterator[Problem]:
    for name in (name for name in BINDING_PACKAGES if name in packages):
        for wanted in _requirements(packages[name]):
            other = packages.get(needed := canonicalize_name(wanted.name))
            if needed in PACKAGES and not (other and _meets(other.version, wanted)):
                # Another post-release or nightly of the same version mostly works.
                releases = {_release(it.version) for it in wanted.specifier if it.operator.startswith("==")}
                is_mild = _release(other.version) in releases if other else needed in DISPENSABLE
                yield Problem(
                    "warning" if is_mild else "error",
                    needed,
                    f"{name} {packages[name].version} needs {wanted.name}{wanted.specifier}, and "
                    + (f"this is {other.version}." if other else "it is missing."),
                    f"Install {wanted.name}{wanted.specifier}, or use the vendor's image for this {name}.",
                )
    if "vllm-ascend" in packages and "triton" in packages and "triton-ascend" not in packages:
        cause = "triton is installed without triton-ascend, and can't compile for an NPU."
        yield Problem("warning", "triton", cause, "Uninstall triton, then install triton-ascend if the chip has it.")


def vllm_problems(packages: Mapping[str, Package], checkout: Checkout | None) -> Iterator[Problem]:
    """A release of vllm-ascend goes with the vLLM of its number. A development build's number says nothing."""
    if not (plugin := packages.get("vllm-ascend")) and not checkout:
        return
    if not (vllm := packages.get("vllm")):
        yield Problem("error", "vllm", "vllm-ascend needs vLLM, and it is missing.", "Install the vLLM of its number.")
    elif checkout:
        if (pin := checkout.vllm) and _release(vllm.version) != _release(pin):
            cause = f"The checkout pins vLLM {pin}, and this is {vllm.version}."
            yield Problem("warning", "vllm", cause, f"Install vLLM {pin}, unless you chose this one.")
    elif plugin and "dev" not in plugin.version + vllm.version and _release(plugin.version) != _release(vllm.version):
        cause = f"vllm-ascend {plugin.version} goes with vLLM {_release(plugin.version)}, and this is {vllm.version}."
        yield Problem("error", "vllm", cause, "Install the two at the same number.")


def cann_problems(packages: Mapping[str, Package], cann: str | None) -> Iterator[Problem]:
    """No requirement can name CANN, but vllm-ascend's description does."""
    plugin = packages.get("vllm-ascend")
    stated = plugin and re.search(r"\bCANN ==? ?([0-9]+\.[0-9]+)[\w.]*", plugin.metadata)
    if plugin and stated and cann and not f"{cann}.".startswith(f"{stated[1]}."):
        cause = f"vllm-ascend {plugin.version} asks for {stated[0]}, and this is {cann}."
        yield Problem("warning", "CANN", cause, "Install that CANN, or use the vendor's image for this vllm-ascend.")


def _requirements(package: Package) -> Iterator[Requirement]:
    for line in package.requires:
        try:
            wanted = Requirement(line)
        except InvalidRequirement:
            continue
        if wanted.marker is None or wanted.marker.evaluate({"extra": ""}):
            yield wanted


def _meets(version: str, wanted: Requirement) -> bool:
    """A build's label doesn't count: torch is `+cpu` on x86 and has no label on Arm."""
    unlabelled = Requirement(wanted.name + re.sub(r"\+[^,]*", "", str(wanted.specifier)))
    try:
        return unlabelled.specifier.contains(version.partition("+")[0], prereleases=True)
    except InvalidVersion:
        return False


def _release(version: str) -> str:
    try:
        return Version(version).base_version
    except InvalidVersion:
        return version
