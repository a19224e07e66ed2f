"""Decide which versions of a package are judged, get their sources, and tell the user which ones they are."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from cardlane.checks.context import CheckContext
from cardlane.config import Project
from cardlane.errors import UsageError, tell
from cardlane.text import one_line
from cardlane.upgrade.folders import open_folder
from cardlane.upgrade.pins import Pin, find_pins
from cardlane.upgrade.releases import fetch_release, releases_folder
from cardlane.upgrade.source import Source

# What the user wrote after `--from` or `--to`: a release, or a folder that is already opened.
Choice = Version | Source


@dataclass(frozen=True)
class Request:
    """What the user asked about."""

    package: str
    old: Choice | None
    new: Choice | None


@dataclass(frozen=True)
class Upgrade:
    """A plan to find what works with one version and fails with another."""

    old: Source
    new: Source

    @property
    def sources(self) -> list[Source]:
        return [self.old, self.new]


@dataclass(frozen=True)
class Versions:
    """A plan to find what fails with any of some versions."""

    sources: list[Source]


def read_choice(package: str, written: str | None) -> Choice | None:
    """Read the value of `--from` or `--to`. A release wins over a folder with the same name."""
    if written is None:
        return None
    try:
        return Version(written)
    except InvalidVersion:
        if not os.path.isdir(os.path.expanduser(written)):
            raise UsageError(
                f"{written!r} is neither a release, such as 1.2.3, nor a folder.",
                f"Clone a branch or unpack a wheel first, and name its folder. Paths are relative to {os.getcwd()}.",
            ) from None
    source = open_folder(package, written)
    if source.version is None:
        tell(one_line(f"{written} states no version, so the project's guards treat it as newer than every release."))
    else:
        tell(one_line(f"{written} is {package} {source.version} to the project's guards."))
    return source


def make_context(project: Project, request: Request) -> CheckContext:
    """Return the project as the analysis sees it: without the sources of the package that lie inside it."""
    # CI often keeps the cache inside the checkout.
    places = [releases_folder()]
    for choice in (request.old, request.new):
        if isinstance(choice, Source):
            places.append(Path(choice.label).expanduser())
            places += [choice.root / name for name in choice.import_names]
            places += [choice.root / f"{name}.py" for name in choice.import_names]
    root = project.root.resolve()
    inside = [place.resolve() for place in places if root in place.resolve().parents]
    return CheckContext(project, ["."], [place.relative_to(root).as_posix() for place in inside])


def make_plan(context: CheckContext, request: Request) -> Upgrade | Versions:
    """Return the sources to judge. Releases that aren't cached are downloaded."""
    package = request.package
    if request.old is None:
        return _plan_from_pins(package, find_pins(context, package), request.new)
    if request.new is None:
        return Versions([_fetch(package, request.old)])
    new = _fetch(package, request.new)
    old = _fetch(package, request.old)
    if old.root == new.root and old.import_names == new.import_names:
        tell("--from and --to are the same, so the project is judged against that version alone.")
        return Versions([old])
    return _plan_upgrade(old, new)


def _plan_from_pins(package: str, pins: Sequence[Pin], choice: Choice | None) -> Upgrade | Versions:
    tell(one_line(f"The project supports {package} {_describe_pins(pins)}."))
    if choice is not None:
        new = _fetch(package, choice)
        old = choose_old_version([pin.version for pin in pins], new.version)
        if old != choice:
            tell(f"The old version is {old}. --from names another.")
            return _plan_upgrade(fetch_release(package, old), new)
        tell(f"{old} is pinned already, so the project is judged against each version that it supports.")
    return Versions([fetch_release(package, pin.version) for pin in pins])


def _plan_upgrade(old: Source, new: Source) -> Upgrade:
    if set(old.import_names).isdisjoint(new.import_names):
        names = [f"{source.label} has {', '.join(source.import_names)}" for source in (old, new)]
        raise UsageError(
            one_line(f"The two versions have no import name in common: {', and '.join(names)}."),
            "Check the folder. A copy of the package's own folder must keep its name.",
        )
    return Upgrade(old, new)


def choose_old_version(supported: Sequence[Version], new: Version | None) -> Version:
    """Return the newest supported version below the new one, or else the oldest. None is above every version."""
    below = [version for version in supported if new is None or version < new]
    return max(below, default=min(supported))


def _describe_pins(pins: Sequence[Pin]) -> str:
    versions_by_source: dict[str, list[str]] = {}
    for pin in pins:
        versions_by_source.setdefault(pin.source, []).append(str(pin.version))
    return " and ".join(f"{', '.join(versions)} (from {source})" for source, versions in versions_by_source.items())


def _fetch(package: str, choice: Choice) -> Source:
    if isinstance(choice, Source):
        return choice
    return fetch_release(package, choice)
