"""Download a wheel of a release with pip, so that the user's mirror, proxy and certificates apply.

pip has no option for "a wheel for any platform", and ends in the same way for a missing release as for a missing
network. Its log names each file that it saw and each page that it couldn't get, so this module reads the log.
"""

import contextlib
import importlib.util
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from packaging.specifiers import Specifier
from packaging.tags import Tag
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from cardlane.errors import CardlaneError, HostError, UsageError
from cardlane.pythons.build_step import StepResult, run_step
from cardlane.pythons.cached_env import CachedEnvironment, list_progress_options, pip_environment
from cardlane.text import one_line

MOST_RELEASES_NAMED = 5
NOTHING_MATCHES = "No matching distribution found"
FOLDER_CURE = "Or name a folder with the sources in place of the release."

_FILE_NAME = re.compile(r"(?<=[/\\])[\w.!+%-]+\.(?:whl|tar\.gz|zip)\b")
# An index answers 404 for a package that it doesn't have, which is no fault of the network.
_FAILED_PAGE = re.compile(r"Could not fetch URL (?P<page>\S+): (?!404 )(?P<reason>.*)")
_PYTHON_TAG = re.compile(r"(?P<implementation>[a-z]+)(?P<version>\d+)")


class _Offer(NamedTuple):
    """A file of the package that pip saw."""

    version: Version
    # Empty for a source archive.
    tags: frozenset[Tag]


def download_wheel(package: str, version: Version, folder: Path) -> Path:
    """Download one wheel of a release into an empty folder. It is for this host if there is one, or else any other."""
    log_file = folder / "pip.log"
    log_file.touch()
    command = _build_command(package, version, folder, log_file)
    env = _build_environment(folder)
    result = run_step(f"Downloading {package} {version}", command, env)

    if not result.has_passed and NOTHING_MATCHES in result.stderr:
        log = log_file.read_text(encoding="utf-8", errors="replace")
        offers = _list_offers(package, log)
        tags = [tag for offer in _select_release(offers, version) for tag in offer.tags]
        if not tags:
            raise _explain_absence(package, version, offers, log)
        tag = max(tags, key=_rank_tag)
        title = f"No wheel fits this host. Downloading the one for {tag}, whose sources do as well"
        result = run_step(title, [*command, *_list_tag_options(tag)], env)
    return _find_wheel(f"{package} {version}", result, folder)


def _build_command(package: str, version: Version, folder: Path, log_file: Path) -> list[str]:
    python = _find_python_with_pip()
    return [
        *(str(python), "-m", "pip", "download", f"{package}=={version}"),
        "--no-deps",
        # For a source archive, pip would run the package's build script.
        "--only-binary=:all:",
        "--ignore-requires-python",
        # pip would keep a copy of the wheel, which may have hundreds of megabytes.
        "--no-cache-dir",
        "--no-input",
        "--disable-pip-version-check",
        f"--dest={folder}",
        f"--log={log_file}",
        *list_progress_options(python),
    ]


def _find_python_with_pip() -> Path:
    """Return this Python, or a cached one if this one has no pip, as under pipx and uvx."""
    if importlib.util.find_spec("pip"):
        return Path(sys.executable)
    environment = CachedEnvironment("pip", [], Path(sys.executable))
    # virtualenv brings its own pip, so there is nothing to install.
    return environment.build(announcement="This Python has no pip, so cardlane makes one.", fill=lambda python: None)


def _build_environment(folder: Path) -> dict[str, str]:
    """Return pip's variables, without the settings that are about what may be installed. Nothing is installed here."""
    env = pip_environment()
    # pip ignores an empty variable, and would then take the constraints from its config file.
    env["PIP_CONSTRAINT"] = os.devnull
    env["PIP_REQUIRE_VIRTUALENV"] = "0"
    # A very quiet pip wouldn't say why it failed.
    env["PIP_QUIET"] = "0"
    # A pip that is killed leaves its half wheel behind. Here it is removed with the folder.
    env["TMPDIR"] = str(folder)
    return env


def _list_offers(package: str, log: str) -> list[_Offer]:
    """Return the files of the package that pip's log names."""
    offers = []
    for quoted_name in set(_FILE_NAME.findall(log)):
        file_name = unquote(quoted_name)
        with contextlib.suppress(ValueError):
            if file_name.endswith(".whl"):
                name, version, _, tags = parse_wheel_filename(file_name)
            else:
                name, version = parse_sdist_filename(file_name)
                tags = frozenset()
            if name == package:
                offers.append(_Offer(version, tags))
    return offers


def _select_release(offers: Sequence[_Offer], version: Version) -> list[_Offer]:
    """Return the files that pip takes for this version. `1.0+cpu` is one for `1.0`."""
    specifier = Specifier(f"=={version}")
    return [offer for offer in offers if specifier.contains(offer.version, prereleases=True)]


def _rank_tag(tag: Tag) -> tuple[bool, bool, str]:
    """Prefer the wheel for CPython on Linux, which is what runs beside the cards."""
    return "linux" in tag.platform, tag.interpreter.startswith("cp"), str(tag)


def _list_tag_options(tag: Tag) -> list[str]:
    """Return the options with which pip accepts a wheel that has this tag."""
    options = [f"--platform={tag.platform}", f"--abi={tag.abi}"]
    python = _PYTHON_TAG.fullmatch(tag.interpreter)
    if python:
        options.append(f"--implementation={python['implementation']}")
        options.append(f"--python-version={python['version']}")
    return options


def _explain_absence(package: str, version: Version, offers: Sequence[_Offer], log: str) -> CardlaneError:
    """Return the error for a release of which pip saw no wheel."""
    failed = _FAILED_PAGE.search(log)
    if failed:
        reason = one_line(failed["reason"].removesuffix(" - skipping"))
        return HostError(
            f"{package} {version} isn't in the cache, and pip can't reach {one_line(failed['page'])}: {reason}",
            f"Check the network, and pip's settings for the mirror and the proxy. {FOLDER_CURE}",
        )
    if _select_release(offers, version):
        return UsageError(
            f"{package} {version} has no wheel, and pip would run the build script of its source archive.",
            "Unpack the archive or clone the release, and name that folder in place of the release.",
        )
    if not offers:
        return UsageError(
            f"pip finds no package {package}, in any version.",
            f"Check the name, and pip's settings for the mirror. {FOLDER_CURE}",
        )
    releases = sorted({offer.version for offer in offers})
    older = [release for release in releases if release < version]
    newer = [release for release in releases if release > version]
    nearest = ", ".join(map(str, older[-MOST_RELEASES_NAMED:] + newer[:MOST_RELEASES_NAMED]))
    return UsageError(f"{package} has no release {version}.", f"The nearest releases are {nearest}. {FOLDER_CURE}")


def _find_wheel(release: str, result: StepResult, folder: Path) -> Path:
    wheels = sorted(folder.glob("*.whl"))
    if result.has_passed and wheels:
        return wheels[0]
    result.print_output()
    raise HostError(
        f"pip could not download {release}. pip's own message is above.",
        f"Check the network, the free disk space and pip's mirror settings. {FOLDER_CURE}",
    )
