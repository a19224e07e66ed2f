"""Choose the versions of vLLM, vllm-ascend and torch for the virtual backend. The data is in releases.toml."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from cardlane.config import Project, read_toml
from cardlane.errors import UsageError
from cardlane.vllm_ascend_project.checkout import VLLM_PIN_FILE, Checkout, find_checkout

VLLM_VARIABLE = "CARDLANE_VLLM"
RELEASES_FILE = Path(__file__).with_name("releases.toml")
LOCK_FOLDER = Path(__file__).with_name("locks")

# The exact version of each package, by the package's name.
Pins = Mapping[str, str]


@dataclass(frozen=True)
class KnownReleases:
    default: str
    # The pins that all releases have in common.
    shared: Pins
    # The pins that go with each release of vllm-ascend. They include the shared ones, and not vllm-ascend itself.
    pins: Mapping[str, Pins]


@functools.cache
def known_releases() -> KnownReleases:
    data = read_toml(RELEASES_FILE)
    pins = {release: {**own, **data["shared"]} for release, own in data["releases"].items()}
    return KnownReleases(data["default"], data["shared"], pins)


def stand_in_version() -> str:
    """Return the version that the stand-in has as torch_npu, which follows torch's."""
    return f"{known_releases().shared['torch']}+virtual"


def virtual_pins(project: Project, env: Mapping[str, str]) -> dict[str, str]:
    """Return the versions for a project: those of its release or its checkout, unless the user has chosen others."""
    overrides = dict(project.virtual_versions)
    named_vllm = env.get(VLLM_VARIABLE, "").strip()
    if named_vllm:
        overrides["vllm"] = _parse_vllm_release(named_vllm, VLLM_VARIABLE)
    checkout = find_checkout(project)
    if checkout:
        return _pins_for_checkout(checkout, overrides)
    return _pins_for_release(project, overrides)


def describe_pins(pins: Pins) -> str:
    """Name the main versions, for a message."""
    words = f"vLLM {pins['vllm']} and torch {pins['torch']}"
    if "vllm-ascend" in pins:
        return f"vllm-ascend {pins['vllm-ascend']}, {words}"
    return words


def find_lock_file(pins: Pins) -> Path | None:
    """Return the file that pins a release's other packages. It would contradict any other choice of versions."""
    for release, release_pins in known_releases().pins.items():
        file = LOCK_FOLDER / f"{release}.txt"
        if pins == {**release_pins, "vllm-ascend": release} and file.exists():
            return file
    return None


def _pins_for_release(project: Project, overrides: Pins) -> dict[str, str]:
    known = known_releases()
    release = overrides.get("vllm-ascend", known.default)
    if release not in known.pins and "vllm" not in overrides:
        raise UsageError(
            f"{project.config_file}: cardlane doesn't know which vLLM goes with vllm-ascend {release}.",
            f"Set tool.cardlane.virtual.vllm too, or choose from: {', '.join(known.pins)}.",
        )
    release_pins = known.pins.get(release, known.pins[known.default])
    return {**release_pins, **overrides, "vllm-ascend": release}


def _pins_for_checkout(checkout: Checkout, overrides: Pins) -> dict[str, str]:
    """Take the checkout's vLLM and transformers. Its torch is ignored, because the stand-in needs its own."""
    if "vllm-ascend" in overrides:
        raise UsageError(
            f"{checkout.project.config_file}: tool.cardlane.virtual.vllm-ascend names a release, but this project is "
            "vllm-ascend, so its own code runs.",
            "Remove the key.",
        )
    vllm = overrides.get("vllm") or checkout.vllm
    if not vllm:
        raise UsageError(
            f"This checkout of vllm-ascend names no vLLM in {VLLM_PIN_FILE}.",
            f"Name a release with {VLLM_VARIABLE} or tool.cardlane.virtual.vllm, or a Python with --python.",
        )
    known = known_releases()
    pins = {
        **known.shared,
        "vllm": _parse_vllm_release(vllm, VLLM_PIN_FILE),
        "transformers": checkout.transformers or known.pins[known.default]["transformers"],
        **overrides,
    }
    # A release with the same packages has a lock, and perhaps an environment already. The checkout shadows its wheel.
    for release, release_pins in known.pins.items():
        if release_pins == pins:
            return {**pins, "vllm-ascend": release}
    return pins


def _parse_vllm_release(text: str, source: str) -> str:
    try:
        return str(Version(text))
    except InvalidVersion:
        raise UsageError(f"{source} must name a release of vLLM, such as 0.27.1, not {text!r:.80}.") from None
