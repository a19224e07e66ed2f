"""Choose the packages that a project's tests need and the base environment lacks."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from cardlane.backends.virtual.packages.declared import Warn, declared_packages
from cardlane.backends.virtual.packages.imports import Imports, find_imports, folders_above
from cardlane.backends.virtual.packages.names import is_listed, known_names, likely_packages
from cardlane.config import Lane, Project
from cardlane.errors import UsageError
from cardlane.lanes.commands import list_command_words, runs_pytest
from cardlane.lanes.needs import list_entries
from cardlane.lanes.patterns import literal_prefix
from cardlane.lanes.pytest_settings import find_pytest_settings
from cardlane.node_id import NodeId
from cardlane.pythons.discovery import OLDEST_PYTEST


def requested_packages(project: Project) -> list[Requirement]:
    """Return the entries of `packages`. Raise for one that is never installed."""
    requested = [Requirement(line) for line in project.virtual.packages]
    for requirement in requested:
        problem = f"{project.config_file}: tool.cardlane.virtual.packages names {requirement.name}"
        if is_listed(requirement.name, "fixed"):
            cure = "Remove it. The versions of vLLM, torch and the like have keys of their own in that table."
            raise UsageError(f"{problem}, which the virtual backend sets up itself.", cure)
        if is_listed(requirement.name, "need-hardware"):
            cure = "Remove it, and list the tests that need it in their lane's `needs-card`."
            raise UsageError(f"{problem}, which needs CANN or CUDA.", cure)
    return requested


def missing_packages(project: Project, site: Path, warn: Warn) -> list[str]:
    """Return the requirements to lay over the base environment, whose packages are in the folder `site`.

    They are the same whichever lanes and tests a run takes, so that one layer serves every run.
    """
    version = site.parent.name.removeprefix("python")
    markers = {"python_version": version, "python_full_version": f"{version}.99"}
    wanted = _packages_of_tests(project, site, markers, warn)
    for requirement in requested_packages(project):
        if not requirement.marker or requirement.marker.evaluate({**markers, "extra": ""}):
            wanted[canonicalize_name(requirement.name)] = requirement
    installed = installed_versions(site)
    return sorted(str(requirement) for requirement in wanted.values() if not _is_met(requirement, installed))


def installed_versions(site: Path) -> dict[str, str]:
    """Return each package's version by its normalised name. The folders' names tell, which is quick."""
    versions = {}
    for folder in site.glob("*.dist-info"):
        name, _, version = folder.stem.rpartition("-")
        versions[str(canonicalize_name(name))] = version
    return versions


def _packages_of_tests(project: Project, site: Path, markers: Mapping[str, str], warn: Warn) -> dict[str, Requirement]:
    """Return the declared packages that the lanes' tests import or use as plugins, by their normalised names."""
    lanes = [lane for lane in project.lanes.values() if (lane.paths or lane.command) and not lane.python]
    if not lanes:
        return {}
    imports = find_imports(project.root, lanes)
    declared = declared_packages(project, folders_above(list(imports.test_texts), project.root), markers, warn)
    settings = _pytest_settings_as_text(project, lanes)
    plugins = [name for name in declared if _is_needed_plugin(name, imports, settings)]
    packages = {}
    for name in (*_imported_packages(imports, declared, site), *plugins):
        if not is_listed(name, "fixed", "need-hardware", "on-request"):
            packages[name] = declared[name]
    if "pytest" in declared and _allows_a_supported_pytest(declared["pytest"]):
        packages["pytest"] = declared["pytest"]
    return packages


def _imported_packages(imports: Imports, declared: Mapping[str, Requirement], site: Path) -> Iterator[str]:
    """Yield the declared packages of the imported modules. A module that the base has stays, as vLLM may need it."""
    modules: set[str] = set()
    for dotted in imports.modules:
        parts = dotted.split(".")
        if parts[0] not in sys.stdlib_module_names:
            # With the longer names, for a package in a namespace, such as google-cloud-storage.
            modules.update(".".join(parts[:length]) for length in (1, 2, 3))
    for module in modules:
        package = next((name for name in likely_packages(module) if name in declared), None)
        if package and not _has_module(site, module):
            yield package


def _has_module(site: Path, module: str) -> bool:
    path = site.joinpath(*module.split("."))
    return path.is_dir() or path.with_name(f"{path.name}.py").exists()


def _pytest_settings_as_text(project: Project, lanes: Sequence[Lane]) -> str:
    starts = {literal_prefix(NodeId.parse(entry).path) for lane in lanes for entry in list_entries(project.root, lane)}
    texts = []
    for lane in filter(runs_pytest, lanes):
        texts += [word for word in list_command_words(lane) if word.startswith("-")]
    for start in starts:
        _, settings = find_pytest_settings(project.root / start)
        # The descriptions of markers are prose, in which any word may occur.
        texts.append(repr({key: value for key, value in settings.items() if key != "markers"}))
    return "\n".join(texts)


def _is_needed_plugin(package: str, imports: Imports, settings: str) -> bool:
    if not package.startswith("pytest-"):
        return False
    word = package.removeprefix("pytest-")
    if re.search(rf"(?<![a-z]){re.escape(word)}(?![a-z])", settings.replace("_", "-")):
        return True
    if any(sign in settings for sign in known_names()["plugin-words-in-settings"].get(package, ())):
        return True
    signs = [f"mark.{word.replace('-', '_')}", *known_names()["plugin-words-in-tests"].get(package, ())]
    return any(sign in text for text in imports.test_texts.values() for sign in signs)


def _allows_a_supported_pytest(requirement: Requirement) -> bool:
    """Try the versions that the requirement names, and both ends of the oldest series that cardlane supports."""
    named = [limit.version.removesuffix(".*") for limit in requirement.specifier if limit.operator != "==="]
    versions = map(Version, [*named, f"{OLDEST_PYTEST}.0", f"{OLDEST_PYTEST}.99", "99"])
    return any(version.major >= OLDEST_PYTEST and version in requirement.specifier for version in versions)


def _is_met(requirement: Requirement, installed: Mapping[str, str]) -> bool:
    version = installed.get(canonicalize_name(requirement.name))
    if version is None or requirement.url or requirement.extras:
        return False
    return requirement.specifier.contains(version, prereleases=True)
