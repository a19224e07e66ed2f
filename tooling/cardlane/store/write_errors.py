"""Explain a write that failed, and notice a full disk."""

import errno
import os
import tempfile
from pathlib import Path

from cardlane.errors import HostError

# A disk with less free space than this counts as full.
SPARE_BYTES = 1 << 16
DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT)


def make_write_error(folder: Path, error: OSError) -> HostError:
    """Turn a failed write into an error that tells the user what to do."""
    if error.errno in DISK_FULL_ERRORS:
        return HostError(
            f"The disk that contains {folder} is full: {error.strerror}.",
            "Free some space. Or use another disk: --out moves the run's folder, and TMPDIR its temporary files.",
        )
    return HostError(f"{folder} can't be written: {error}", "Check the folder's permissions, or choose another --out.")


def require_space(folder: Path) -> None:
    """Raise if the folder's disk is full. A full disk breaks pytest in many ways, and no test should get the blame."""
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            os.posix_fallocate(file.fileno(), 0, SPARE_BYTES)
    except OSError as error:
        if error.errno in DISK_FULL_ERRORS:
            raise make_write_error(folder, error) from None
