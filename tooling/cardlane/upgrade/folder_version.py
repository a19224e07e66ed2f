"""Find the version of a package in a folder, without running anything of it."""

import ast
import email.parser
import importlib.metadata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from cardlane.config import read_toml
from cardlane.git import Repository
from cardlane.python_source import parse_python
from cardlane.upgrade.import_names import is_same_name

VERSION_MODULES = ("_version.py", "version.py", "__version__.py", "__about__.py", "__init__.py")


def find_version(package: str, root: Path, import_names: Sequence[str], tops: Sequence[Path]) -> Version | None:
    """Return the first version that the folder states. `tops` are the folders that may be the top of a checkout."""
    # A build leaves metadata and a `_version.py` in a checkout, and they stay when git moves on. So they come last.
    for top in tops:
        for read in (_read_pyproject, _read_tags, _read_metadata):
            versions = _parse_versions(read(package, top))
            if versions:
                return max(versions)
    for name in sorted(import_names, key=lambda name: not is_same_name(name, package)):
        for file in (root / f"{name}.py", *(root / name / module for module in VERSION_MODULES)):
            versions = _parse_versions(_read_literals(file))
            if versions:
                return versions[-1]
    return None


def find_distribution(package: str, folder: Path) -> importlib.metadata.Distribution | None:
    """Return the package's `.dist-info` or `.egg-info` in a folder."""
    for entry in sorted(folder.glob("*.*-info")):
        if is_same_name(entry.stem.partition("-")[0], package):
            return importlib.metadata.Distribution.at(entry)
    return None


def read_declared(top: Path) -> Mapping[str, Any]:
    """Return the table of a checkout's `pyproject.toml` that has its name and its version."""
    file = top / "pyproject.toml"
    if not file.is_file():
        return {}
    document = read_toml(file)
    table = document.get("project")
    if not table and isinstance(document.get("tool"), dict):
        table = document["tool"].get("poetry")
    if not isinstance(table, dict):
        return {}
    return table


def _read_pyproject(package: str, top: Path) -> list[str]:
    declared = read_declared(top)
    if not is_same_name(str(declared.get("name")), package):
        return []
    return [str(declared.get("version"))]


def _read_tags(package: str, top: Path) -> list[str]:
    """Return the tags on HEAD. A copy that lies in another project's repository must not get that project's tags."""
    if not (top / ".git").exists():
        return []
    if not is_same_name(str(read_declared(top).get("name", package)), package):
        return []
    tags = Repository(top).attempt("tag", "--points-at", "HEAD").stdout.decode(errors="replace").split()
    # A tag such as `20240101` is a valid version too, but hardly a release.
    return [tag.removeprefix(f"{package}-") for tag in tags if "." in tag]


def _read_metadata(package: str, top: Path) -> Iterator[str]:
    for pattern in ("*.dist-info/METADATA", "PKG-INFO", "*.egg-info/PKG-INFO"):
        for file in top.glob(pattern):
            headers = email.parser.HeaderParser().parsestr(file.read_text(encoding="utf-8-sig", errors="replace"))
            if is_same_name(headers.get("Name", "").strip(), package):
                yield headers.get("Version", "")


def _read_literals(file: Path) -> Iterator[str]:
    """Yield the texts that a module assigns to `__version__`. One in an `if` or an `except` is only a fallback."""
    if not file.is_file():
        return
    try:
        module = parse_python(file.read_bytes())
    except SyntaxError:
        return
    for statement in module.body:
        if isinstance(statement, ast.Assign):
            targets = statement.targets
        elif isinstance(statement, ast.AnnAssign):
            targets = [statement.target]
        else:
            continue
        names = [target.id for target in targets if isinstance(target, ast.Name)]
        if "__version__" in names and isinstance(statement.value, ast.Constant):
            yield str(statement.value.value)


def _parse_versions(texts: Iterable[str]) -> list[Version]:
    versions = []
    for text in texts:
        try:
            version = Version(text)
        except InvalidVersion:
            continue
        # `0.0.0` stands in for a version that the build fills in.
        if any(version.release):
            versions.append(version)
    return versions
