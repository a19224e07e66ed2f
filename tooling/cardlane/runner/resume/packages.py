"""Find the version of the target Python, and of each package that it can import."""

import contextlib
import importlib.metadata
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote, urlparse

from packaging.utils import canonicalize_name

from cardlane.backends.cann import list_python_folders
from cardlane.pythons.probe import ask_python
from cardlane.runner.job_environment import JobEnvironment
from cardlane.runner.resume.arguments import digest_value
from cardlane.runner.resume.digests import digest_files
from cardlane.runner.resume.tree import is_code, list_files

OUTSIDE_CODE = "the code on Python's path"
PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_DESCRIBE_PYTHON = """\
import os, sys
version = f"{sys.implementation.name} {sys.version.split()[0]} on {os.uname().machine}"
answer = [version, sys.path, os.path.dirname(os.__file__)]
"""
# The lines of a package's `RECORD` that differ between two installs of the same files: scripts, bytecode and metadata.
_LOCAL_RECORD_LINE = re.compile(r"\.\./|[^/]*\.dist-info/|.*\.pyc,")


def describe_python(environment: JobEnvironment, root: Path) -> tuple[str, dict[str, str]]:
    """Return the Python's own version, and the versions of its packages by name."""
    answer = ask_python(environment.python, _DESCRIBE_PYTHON, env=environment.env, cwd=root)
    version, import_path, standard_library = answer
    folders = [Path(os.path.normpath(root / entry)) for entry in import_path]
    # The packages in cardlane's own folder follow from cardlane's code and the project's.
    folders = [folder for folder in folders if not folder.is_relative_to(environment.pythonpath_folder)]
    packages = {OUTSIDE_CODE: _digest_outside_code(folders, environment, root, Path(standard_library))}
    for metadata in _list_metadata(folders):
        name = canonicalize_name(metadata.stem.partition("-")[0])
        if name not in packages:
            packages[name] = _describe_package(metadata, root)
    return version, packages


def digest_code(folder: Path) -> str:
    """Return one digest of all the code in a folder."""
    code = {path: status for path, status in list_files(folder).items() if is_code(path, status)}
    return digest_value(digest_files(folder, code))


def _digest_outside_code(
    folders: Sequence[Path], environment: JobEnvironment, root: Path, standard_library: Path
) -> str:
    """Return one digest of the code that Python imports from outside the project, such as a checkout of vLLM.

    Such a folder comes from `PYTHONPATH`, or from a `.pth` file, which `setup.py develop` also writes.
    """
    known_folders = [root, root.resolve(), standard_library, *map(Path, list_python_folders(environment.env))]
    digests = []
    for folder in dict.fromkeys(folders):
        if not folder.is_dir() or any(folder.is_relative_to(known) for known in known_folders):
            continue
        # A folder of installed packages is known by their versions.
        if folder.name not in PACKAGE_FOLDERS and not any(folder.glob("*.dist-info")):
            digests.append(digest_code(folder))
    return digest_value(digests)


def _list_metadata(folders: Sequence[Path]) -> Iterator[Path]:
    for folder in folders:
        with contextlib.suppress(OSError):
            yield from sorted(entry for entry in folder.iterdir() if entry.suffix in (".dist-info", ".egg-info"))


def _describe_package(metadata: Path, root: Path) -> str:
    """Return a package's version. One that isn't from an index may be built anew under the same version."""
    distribution = importlib.metadata.PathDistribution(metadata)
    # The folder's name is much faster to read than the metadata in it.
    version = metadata.stem.partition("-")[2]
    try:
        if not version:
            version = distribution.version
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        if not origin:
            return version
        if not origin.get("dir_info", {}).get("editable"):
            record = (distribution.read_text("RECORD") or "").splitlines()
            lines = sorted(line for line in record if not _LOCAL_RECORD_LINE.match(line))
            return f"{version} (build {digest_value(lines)})"
        source = Path(unquote(urlparse(origin["url"]).path))
    except (ValueError, TypeError, KeyError, AttributeError):
        # Its metadata is damaged.
        return version
    if source.resolve() == root.resolve():
        return version
    return f"{version} (code {digest_code(source)})"
