"""Read the versions of the vendor's software from the files that it installs."""

import platform
import re
from pathlib import Path

_VERSION_IN_FILE = re.compile(r"^version[ \t]*=[ \t]*(\S+)", re.IGNORECASE | re.MULTILINE)


def read_cann_version(home: str) -> str | None:
    """Return the version of the CANN in a folder, or None if it can't be read."""
    return read_version_file(Path(home, f"{platform.machine()}-linux", "ascend_toolkit_install.info"))


def read_version_file(file: Path) -> str | None:
    """Return the value of a file's line `version=`, or None if there is none."""
    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return None
    found = _VERSION_IN_FILE.search(text)
    if not found:
        return None
    return found[1]
