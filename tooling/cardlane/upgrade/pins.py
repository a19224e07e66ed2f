"""Find which package a project extends, and which versions of that package the project supports."""

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from cardlane.checks.analysis.versions import find_supported
from cardlane.checks.context import CheckContext
from cardlane.config import Project
from cardlane.errors import UsageError
from cardlane.pythons.lock_files import find_locked_version
from cardlane.pythons.requirements import read_manifests, read_other_lists
from cardlane.upgrade.import_names import is_same_name
from cardlane.vllm_ascend_project.checkout import UPSTREAM_PACKAGE, VLLM_PIN_FILE, find_checkout

# The version after one of these is itself allowed.
INCLUSIVE_OPERATORS = ("==", "===", "~=", ">=", "<=")

# As in `name @ git+https://host/name.git@v1.2.3`.
_TAG_IN_URL = re.compile(r"@(v?\d+\.[\w.]+)(?:#|$)")


class Pin(NamedTuple):
    """A version that the project supports."""

    version: Version
    # Where the project says so, in words for a message.
    source: str


def choose_package(project: Project, written: str | None) -> str:
    """Return the canonical name of the package that the user wrote, or else of the one that the project extends."""
    name = written or _find_only_package(project)
    try:
        return canonicalize_name(name, validate=True)
    except InvalidName:
        cause = f"{name!r} is not the name of a package."
        raise UsageError(cause, "Write the name alone. A version or a folder goes after --to.") from None


def _find_only_package(project: Project) -> str:
    declared = list(project.check.versions)
    if len(declared) == 1:
        return declared[0]
    if find_checkout(project):
        return UPSTREAM_PACKAGE
    cure = "Name the package, as in `cardlane upgrade PACKAGE` or `nox -s upgrade -- PACKAGE`."
    if declared:
        raise UsageError(f"`check.versions` has several packages: {', '.join(declared)}.", cure)
    raise UsageError("No package is named, and the config has none in `check.versions`.", cure)


def find_pins(context: CheckContext, package: str) -> list[Pin]:
    """Return the supported versions, oldest first. The first kind of place that names any version decides."""
    for read in (_read_config, _read_pin_file, _read_requirements, _search_other_files):
        pins: dict[Version, Pin] = {}
        for pin in read(context, package):
            pins.setdefault(pin.version, pin)
        if pins:
            return sorted(pins.values())
    raise UsageError(
        f"The project pins no release of {package}, and gives no lowest one with `>=`.",
        f'Name the version with --from, or write `versions = {{ {package} = ["1.2.3"] }}` in [tool.cardlane.check].',
    )


def _read_config(context: CheckContext, package: str) -> Iterator[Pin]:
    for name, versions in context.project.check.versions.items():
        if is_same_name(name, package):
            for version in versions:
                yield _make_pin(version, "check.versions")


def _read_pin_file(context: CheckContext, package: str) -> Iterator[Pin]:
    checkout = find_checkout(context.project)
    if checkout and package == UPSTREAM_PACKAGE and checkout.vllm:
        yield _make_pin(checkout.vllm, VLLM_PIN_FILE)


def _read_requirements(context: CheckContext, package: str) -> Iterator[Pin]:
    """Yield the versions that requirements and lock files name. Markers are ignored, so every host gets the same."""
    project = context.project
    requirements = []
    for declared in (*read_manifests(project), *read_other_lists(project)):
        try:
            requirement = Requirement(declared.line.strip())
        except InvalidRequirement:
            continue
        if not is_same_name(requirement.name, package):
            continue
        requirements.append(requirement)
        for text in _list_named_versions(requirement):
            yield _make_pin(text, declared.source)

    lock = find_locked_version(project, package)
    if lock is None:
        return
    pin = _make_pin(*lock)
    # A lock file that no requirement allows is out of date.
    if not requirements or any(each.specifier.contains(lock[0], prereleases=True) for each in requirements):
        yield pin


def _list_named_versions(requirement: Requirement) -> Iterator[str]:
    """Yield the exact pin of a requirement, or the ends of its range that are within the range."""
    for tag in _TAG_IN_URL.findall(requirement.url or ""):
        with contextlib.suppress(InvalidVersion):
            yield str(Version(tag))
    for clause in requirement.specifier:
        text = clause.version.removesuffix(".*")
        if clause.operator in INCLUSIVE_OPERATORS and requirement.specifier.contains(text, prereleases=True):
            yield text


def _search_other_files(context: CheckContext, package: str) -> Iterator[Pin]:
    """Yield what `check` finds by searching. This comes last, because a workflow may well name an old version."""
    supported = find_supported(context, package.replace("-", "_"))
    source = "a search of the project's workflows and build files"
    if supported.lower_bound:
        # The search takes the upper end of `>=1.0,<2.0` for a version too.
        yield Pin(supported.lower_bound, source)
        return
    for version in supported.versions:
        yield Pin(version, source)


def _make_pin(text: str, source: str) -> Pin:
    try:
        version = Version(text)
    except InvalidVersion:
        raise UsageError(f"{source} has {text!r:.80}, which is not a release.", "Name one with --from.") from None
    # A build such as `+cpu` has the sources of its release, and most indexes don't offer it.
    return Pin(Version(version.public), source)
