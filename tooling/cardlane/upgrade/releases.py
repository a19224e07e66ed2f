"""Keep the sources of releases in cardlane's cache. A release is downloaded only the first time."""

import json
import shutil
from pathlib import Path

from packaging.utils import canonicalize_version
from packaging.version import Version

from cardlane.errors import UsageError
from cardlane.files import replace_file
from cardlane.paths import cache_folder
from cardlane.pythons.cached_env import build_lock
from cardlane.upgrade.download import download_wheel
from cardlane.upgrade.import_names import find_import_names
from cardlane.upgrade.source import Source
from cardlane.upgrade.wheels import unpack_sources

FORMAT_VERSION = 1
COMPLETION_MARK = "cardlane-release.json"


def releases_folder() -> Path:
    """Return the folder of all cached releases. Each format has its own, so that two cardlanes can share a cache."""
    return cache_folder() / f"releases-{FORMAT_VERSION}"


def fetch_release(package: str, version: Version) -> Source:
    """Return the sources of a release, and download them if they aren't cached. The package's name is canonical."""
    folder = releases_folder() / f"{package}-{canonicalize_version(version)}"
    import_names = _read_mark(folder)
    if not import_names:
        with build_lock(Path(f"{folder}.lock"), str(folder)):
            import_names = _read_mark(folder) or _fill(folder, package, version)
    return Source(package, str(version), version, folder, import_names)


def _read_mark(folder: Path) -> tuple[str, ...]:
    """Return the import names of a release that is complete, or else none."""
    try:
        mark = json.loads((folder / COMPLETION_MARK).read_bytes())
        if mark["version"] == FORMAT_VERSION:
            return tuple(mark["import_names"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return ()
    return ()


def _fill(folder: Path, package: str, version: Version) -> tuple[str, ...]:
    """Download a release and unpack it. The folder appears in one step, so an interruption leaves no half of it."""
    scratch = Path(f"{folder}.partial")
    # A killed cardlane may have left it.
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        wheel = download_wheel(package, version, scratch)
        unpacked = scratch / "sources"
        import_names = find_import_names(package, unpack_sources(wheel, unpacked))
        if not import_names:
            raise UsageError(f"{wheel.name} has no Python module.", "Name the package that has the code.")
        mark = {"version": FORMAT_VERSION, "wheel": wheel.name, "import_names": import_names}
        replace_file(unpacked / COMPLETION_MARK, json.dumps(mark).encode())
        shutil.rmtree(folder, ignore_errors=True)
        unpacked.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return import_names
