"""Compute the digests of a folder's files. A cache spares reading those that haven't changed since the last run."""

import contextlib
import hashlib
import json
import os
import stat
import time
from collections.abc import Mapping
from pathlib import Path

from cardlane.errors import HostError
from cardlane.files import replace_file
from cardlane.paths import cache_folder
from cardlane.runner.resume.arguments import DIGEST_LENGTH, digest_value
from cardlane.runner.resume.tree import IGNORE_CURE, is_code

CACHE_FOLDER = "file-digests-1"
# A larger file that isn't code is known by its size and its time.
MAX_DATA_FILE_BYTES = 1 << 28
MAX_BYTES_TO_READ = 1 << 32
PIECE_BYTES = 1 << 20
# A file system's clock may be this coarse. A file that is younger could change again, and keep its times.
SETTLED_SECONDS = 2


def digest_files(root: Path, files: Mapping[str, os.stat_result]) -> dict[str, str]:
    """Return the digest of each file's content and of its right to be executed, by its path from the root."""
    cache_file = cache_folder() / CACHE_FOLDER / f"{digest_value(str(root))}.json"
    cached = _read_cache(cache_file)
    digests = {}
    unread = []
    for path, status in files.items():
        if status.st_size > MAX_DATA_FILE_BYTES and not is_code(path, status):
            digests[path] = f"{status.st_size} bytes at {status.st_mtime_ns}"
        elif _make_key(status) in cached:
            digests[path] = cached[_make_key(status)]
        else:
            unread.append(path)
    if sum(files[path].st_size for path in unread) > MAX_BYTES_TO_READ:
        raise HostError(f"{root} has more than {MAX_BYTES_TO_READ >> 30} GiB of files to read.", IGNORE_CURE)

    settled_before = time.time() - SETTLED_SECONDS
    for path in unread:
        digests[path] = _digest_content(root / path, files[path])
    settled = {_make_key(status): digests[path] for path, status in files.items() if status.st_ctime < settled_before}
    if settled != cached:
        # It is only a cache.
        with contextlib.suppress(OSError):
            cache_file.parent.mkdir(parents=True, exist_ok=True)
            replace_file(cache_file, json.dumps(settled).encode())
    for path, status in files.items():
        # A script that has lost this right no longer starts.
        if status.st_mode & stat.S_IXUSR:
            digests[path] += " executable"
    return digests


def _make_key(status: os.stat_result) -> str:
    """Name one state of one file. No program can set `st_ctime` back, as `cp -p` does with `st_mtime`."""
    return f"{status.st_dev}:{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _digest_content(file: Path, status: os.stat_result) -> str:
    digest = hashlib.sha256()
    try:
        with open(file, "rb", buffering=0) as stream:
            for piece in iter(lambda: stream.read(PIECE_BYTES), b""):
                digest.update(piece)
    except OSError:
        return f"{status.st_size} unreadable bytes at {status.st_mtime_ns}"
    return digest.hexdigest()[:DIGEST_LENGTH]


def _read_cache(file: Path) -> dict[str, str]:
    try:
        return {key: str(digest) for key, digest in json.loads(file.read_bytes()).items()}
    except (OSError, ValueError, AttributeError, RecursionError):
        return {}
