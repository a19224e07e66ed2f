"""Find a package in a folder: a checkout, an unpacked wheel, a site-packages, or the package's own folder."""

import csv
from pathlib import Path, PurePath, PurePosixPath

from cardlane.errors import UsageError
from cardlane.upgrade.folder_version import find_distribution, find_version, read_declared
from cardlane.upgrade.import_names import find_import_names, is_same_name
from cardlane.upgrade.source import Source

# Where a checkout keeps its packages, if not at its top.
SOURCE_FOLDERS = ("src", "python", "lib")
BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def open_folder(package: str, written: str) -> Source:
    """Return the version of a package that is in a folder. `written` is the folder as the user wrote it."""
    folder = Path(written).expanduser().resolve()
    root, import_names = _locate(package, folder)
    if not import_names:
        raise UsageError(
            f"The folder {written} has no sources of {package}.",
            "Name a checkout, an unpacked wheel, a site-packages, or the package's own folder.",
        )
    tops = [root]
    if root.name in SOURCE_FOLDERS:
        tops.append(root.parent)
    return Source(package, written, find_version(package, root, import_names, tops), root, import_names)


def _locate(package: str, folder: Path) -> tuple[Path, tuple[str, ...]]:
    """Return the folder that would be on `sys.path`, and the package's import names in it."""
    if _is_package(folder) and not _is_checkout(folder) and folder.name.isidentifier():
        return folder.parent, (folder.name,)
    installed = _list_installed_names(package, folder)
    if installed:
        return folder, installed

    roots = [folder / name for name in SOURCE_FOLDERS if not _is_package(folder / name)]
    roots = [root for root in (*roots, folder) if root.is_dir()]
    is_own = _belongs_to(package, folder)
    for root in roots:
        namesakes = _list_namesakes(package, root)
        if namesakes and is_own:
            return root, tuple(sorted({*namesakes, *_list_packages(package, root)}))
        if namesakes:
            return root, namesakes
    for root in roots:
        packages = _list_packages(package, root)
        if packages and is_own:
            return root, packages
    return folder, ()


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file() or (folder / "__init__.pyi").is_file()


def _is_checkout(folder: Path) -> bool:
    return any((folder / name).is_file() for name in BUILD_FILES)


def _belongs_to(package: str, folder: Path) -> bool:
    """Tell whether all code in a folder is the package's, as in its checkout or its wheel."""
    if folder.name in SOURCE_FOLDERS and _is_checkout(folder.parent):
        return _belongs_to(package, folder.parent)
    if _is_checkout(folder):
        return is_same_name(str(read_declared(folder).get("name", package)), package)
    return find_distribution(package, folder) is not None and len(list(folder.glob("*.*-info"))) == 1


def _list_installed_names(package: str, folder: Path) -> tuple[str, ...]:
    """Return the import names that the record of a wheel lists, if their files are in the folder."""
    distribution = find_distribution(package, folder)
    if distribution is None:
        return ()
    try:
        rows = list(csv.reader((distribution.read_text("RECORD") or "").splitlines()))
    except (ValueError, csv.Error) as error:
        raise UsageError(f"The RECORD of {package} in {folder} can't be read: {error}.") from None
    files = [PurePosixPath(row[0]) for row in rows if row]
    # An editable install lists only the module that finds its checkout.
    files = [file for file in files if not file.name.startswith("__editable__")]
    return find_import_names(package, [file for file in files if (folder / file).is_file()])


def _list_namesakes(package: str, root: Path) -> tuple[str, ...]:
    """Return the packages and modules that have the package's own name. Such a one needs no `__init__.py`."""
    files: list[PurePath] = []
    for entry in root.iterdir():
        if not is_same_name(entry.name.partition(".")[0], package):
            continue
        if entry.is_file():
            files.append(entry)
        # A clone has the package's name too, and its package is one level further down.
        elif _is_package(entry) or not _is_checkout(entry):
            files += entry.rglob("*.py")
    return find_import_names(package, [file.relative_to(root) for file in files])


def _list_packages(package: str, root: Path) -> tuple[str, ...]:
    return find_import_names(package, [file.relative_to(root) for file in root.glob("*/__init__.py*")])
