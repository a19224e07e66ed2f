"""Build a thin environment that has its own packages, and sees all those of the base environment behind them."""

import importlib.metadata
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cardlane.backends.virtual.packages.choice import installed_versions
from cardlane.backends.virtual.packages.names import is_listed
from cardlane.errors import HostError, tell
from cardlane.phrases import counted, name_some
from cardlane.pythons.build_step import run_step
from cardlane.pythons.cached_env import CachedEnvironment, pip_environment, site_of
from cardlane.pythons.discovery import OLDEST_PYTEST
from cardlane.pythons.dist_info import write_dist_info

FORMAT_VERSION = 1
LEFT_OUT_FILE = "cardlane-left-out.json"
MOST_MESSAGE_LINES = 6
LONGEST_MESSAGE_LINE = 300

_NETWORK_TROUBLE = re.compile(r"Retrying \(Retry|ConnectionError|Max retries exceeded|Read timed out|ConnectTimeout")


class PipError(Exception):
    """pip reached its index, and could not install what it was asked for. The text is the end of its message."""


class Layer:
    """The packages of one project's tests, on top of one base environment."""

    def __init__(self, base_python: Path, requirements: Sequence[str]) -> None:
        self.base_python = base_python
        self.requirements = requirements
        # It uses the base's pip. One of its own would come with a setuptools that hides the base's.
        contents = [str(base_python), *requirements]
        self.environment = CachedEnvironment("virtual-tests", contents, base_python, has_pip=False)

    def build(self) -> Path:
        """Return its Python, built now or in an earlier run."""
        announcement = f"Installing what the project's tests need: {', '.join(self.requirements)}. This happens once."
        return self.environment.build(announcement=announcement, fill=self._fill)

    def left_out(self) -> dict[str, str]:
        """Return pip's message for each requirement that a built layer lacks."""
        record = json.loads((self.environment.folder / LEFT_OUT_FILE).read_bytes())
        return dict(record["left_out"])

    def _fill(self, python: Path) -> None:
        base_site = site_of(self.base_python)
        path_file = site_of(python) / "cardlane-base.pth"
        with tempfile.TemporaryDirectory(prefix="cardlane-") as name:
            scratch = Path(name)
            _hide_requirements(base_site, scratch)
            (scratch / "constraints.txt").write_text("\n".join(_constraints(base_site)), encoding="utf-8")
            path_file.write_text(_path_line(scratch) + _path_line(base_site), encoding="ascii")
            left_out = self._install_what_can_be(python, scratch)
        path_file.write_text(_path_line(base_site), encoding="ascii")
        _copy_scripts(self.base_python.parent, python.parent)
        record = json.dumps({"version": FORMAT_VERSION, "left_out": left_out})
        (self.environment.folder / LEFT_OUT_FILE).write_text(record, encoding="utf-8")

    def _install_what_can_be(self, python: Path, scratch: Path) -> dict[str, str]:
        """Install them all at once, else one by one. Return pip's message for each that is left out."""
        try:
            _install(python, self.requirements, scratch)
            return {}
        except PipError as error:
            if len(self.requirements) == 1:
                raise HostError(str(error)) from None
        installed: list[str] = []
        left_out = {}
        for requirement in self.requirements:
            try:
                # With the earlier ones, so that their versions still apply.
                _install(python, [*installed, requirement], scratch)
                installed.append(requirement)
            except PipError as error:
                left_out[requirement] = str(error)
        if not installed:
            raise HostError("\n".join(left_out.values()))
        return left_out


def _path_line(folder: Path) -> str:
    """Return a line for a .pth file that adds the folder, with the folder's own .pth files."""
    return f"import site; site.addsitedir({str(folder)!a})\n"


def _hide_requirements(base_site: Path, scratch: Path) -> None:
    """Show pip the fixed packages with no requirements. The base lacks some on purpose, and pip would add them."""
    for name, version in installed_versions(base_site).items():
        if is_listed(name, "fixed"):
            write_dist_info(scratch, name.replace("-", "_"), version, {})


def _constraints(base_site: Path) -> Iterator[str]:
    """Let the layer have another version of a base package only where the base's other packages accept it."""
    installed = installed_versions(base_site)
    yield f"pytest>={OLDEST_PYTEST}"
    for name in installed:
        if is_listed(name, "fixed"):
            yield f"{name}=={installed[name]}"
    for distribution in importlib.metadata.distributions(path=[str(base_site)]):
        for line in distribution.requires or ():
            try:
                needed = Requirement(line)
            except InvalidRequirement:
                continue
            version = installed.get(canonicalize_name(needed.name))
            is_optional = needed.marker is not None and "extra" in str(needed.marker)
            if version and not is_optional and needed.specifier.contains(version, prereleases=True):
                # pip takes no extras and no URL in a constraint.
                needed.extras = set()
                needed.url = None
                yield str(needed)


def _install(python: Path, requirements: Sequence[str], scratch: Path) -> None:
    """Resolve first and install after, so that a package can't bring one that is never installed."""
    report = scratch / "report.json"
    options = ["--dry-run", "--report", str(report), "--constraint", str(scratch / "constraints.txt")]
    _pip(f"Choosing versions for {name_some(requirements, 3)}", python, *options, *requirements)
    chosen = []
    for entry in json.loads(report.read_bytes())["install"]:
        name = entry["metadata"]["name"]
        if is_listed(name, "fixed", "need-hardware"):
            tell(f"Leaving out {name}, which another package asks for: the virtual backend never installs it.")
        else:
            chosen.append(_exact_requirement(entry))
    if chosen:
        _pip(f"Installing {counted(len(chosen), 'package')}", python, "--no-deps", *chosen)


def _exact_requirement(entry: dict[str, Any]) -> str:
    """Spell one entry of pip's installation report as a requirement."""
    name = entry["metadata"]["name"]
    if not entry["is_direct"]:
        return f"{name}=={entry['metadata']['version']}"
    source = entry["download_info"]
    url = source["url"]
    if "vcs_info" in source:
        url = f"{source['vcs_info']['vcs']}+{url}@{source['vcs_info']['commit_id']}"
    if "subdirectory" in source:
        url += f"#subdirectory={source['subdirectory']}"
    return f"{name} @ {url}"


def _pip(title: str, python: Path, *arguments: str) -> None:
    options = ["--disable-pip-version-check", "--no-user", "--no-input", "--prefer-binary", "--no-warn-conflicts"]
    command = [str(python), "-m", "pip", "install", *options, *arguments]
    # In the project's root, pip would take a folder for the package of the same name.
    result = run_step(title, command, pip_environment(), cwd=python.parent.parent)
    if result.has_passed:
        return
    lines = [line[:LONGEST_MESSAGE_LINE] for line in result.stderr.splitlines() if line.strip()]
    message = "\n".join(lines[-MOST_MESSAGE_LINES:])
    if _NETWORK_TROUBLE.search(result.stderr):
        # This says nothing about the package, so no layer may remember it.
        raise HostError("pip could not reach its package index. Check the network and pip's mirror settings.")
    raise PipError(message)


def _copy_scripts(base_folder: Path, folder: Path) -> None:
    """Give the layer the base's programs, such as `vllm` and `torchrun`, so that they run on the layer's Python."""
    for program in base_folder.iterdir():
        copy = folder / program.name
        if not program.is_file() or os.path.lexists(copy):
            continue
        with open(program, "rb") as stream:
            is_script = stream.read(2) == b"#!"
        if is_script:
            copy.write_bytes(program.read_bytes().replace(os.fsencode(base_folder), os.fsencode(folder)))
            shutil.copymode(program, copy)
        else:
            copy.symlink_to(program)
