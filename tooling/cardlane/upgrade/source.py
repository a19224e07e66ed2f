"""One version of the upstream package, as files on the disk."""

from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version


@dataclass(frozen=True)
class Source:
    """The Python files of one version. A compiled module is there as a file too, which may be empty."""

    # The name that pip knows.
    package: str
    # The release, or the folder as the user wrote it.
    label: str
    # None for a folder that doesn't say. It then counts as newer than every release.
    version: Version | None
    # The folder that would be on `sys.path`.
    root: Path
    # The top-level packages and modules in that folder that belong to the package.
    import_names: tuple[str, ...]
