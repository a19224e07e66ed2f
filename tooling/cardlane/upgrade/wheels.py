"""Take the Python sources out of a wheel."""

import lzma
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath, PureWindowsPath

from cardlane.errors import HostError
from cardlane.upgrade.import_names import COMPILED_SUFFIXES, SOURCE_SUFFIXES

MOST_FILES = 100_000
MOST_SOURCE_MIB = 1024
# An installer moves these folders of `NAME.data` into site-packages.
LIBRARY_FOLDERS = ("purelib", "platlib")


def unpack_sources(wheel: Path, folder: Path) -> list[PurePosixPath]:
    """Write a wheel's sources into a folder, with an empty file for each compiled module. Return their paths in it."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            members = _choose_members(wheel, archive)
            _check_limits(wheel, members)
            for path, member in members.items():
                _write_member(archive, member, folder / path)
    # zipfile raises RuntimeError for a member that is encrypted, or compressed in an unknown way.
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
        raise HostError(f"{wheel.name} is not a valid wheel: {error}.", "Check pip's mirror settings.") from None
    return list(members)


def _choose_members(wheel: Path, archive: zipfile.ZipFile) -> dict[PurePosixPath, zipfile.ZipInfo]:
    """Return the modules of a wheel, by the paths that they would have in site-packages."""
    members = {}
    for member in archive.infolist():
        path = PurePosixPath(member.filename)
        if member.is_dir() or path.suffix not in (*SOURCE_SUFFIXES, *COMPILED_SUFFIXES):
            continue
        if _may_leave_folder(path):
            raise HostError(f"{wheel.name} has a file outside its own folder, {member.filename!r}, so it isn't used.")
        if path.parts[0].endswith(".data"):
            if path.parts[1] not in LIBRARY_FOLDERS:
                continue
            path = PurePosixPath(*path.parts[2:])
        members[path] = member
    return members


def _may_leave_folder(path: PurePosixPath) -> bool:
    """Tell whether a path leads out of its folder on any system. Windows also knows drives and backslashes."""
    return any(PureWindowsPath(part).anchor or ".." in PureWindowsPath(part).parts for part in path.parts)


def _check_limits(wheel: Path, members: dict[PurePosixPath, zipfile.ZipInfo]) -> None:
    cure = "Unpack the wheel yourself, and name its folder in place of the release."
    if len(members) > MOST_FILES:
        raise HostError(f"{wheel.name} has more modules than the limit of {MOST_FILES:,}.", cure)
    # zipfile never gives more bytes than a member declares.
    size = sum(member.file_size for path, member in members.items() if path.suffix in SOURCE_SUFFIXES)
    if size > MOST_SOURCE_MIB << 20:
        raise HostError(f"The sources in {wheel.name} are larger than the limit of {MOST_SOURCE_MIB} MiB.", cure)


def _write_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix in COMPILED_SUFFIXES:
        file.touch()
        return
    with archive.open(member) as source, file.open("wb") as target:
        shutil.copyfileobj(source, target)
