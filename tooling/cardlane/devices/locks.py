"""Host-wide locks, shared by every user, container and release of cardlane. Linux only.

The folder's layout is a stored format, described in docs/formats.md. A lock lasts as long as any process keeps its
descriptor open, so it can't outlive its job, and a job can't outlive it.
"""

import contextlib
import fcntl
import json
import os
import pwd
import re
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cardlane.devices.cards import Card
from cardlane.errors import HostError

DEFAULT_FOLDER = "/run/lock/cardlane"
FORMAT_VERSION = 1
LARGEST_NOTE_BYTES = 1 << 16
CONTAINER_FILES = ("/.dockerenv", "/run/.containerenv")
CONTAINER_VARIABLES = ("KUBERNETES_SERVICE_HOST", "container")
# Engines give each container its own of these.
PRIVATE_MOUNTS = ("/", "/run", "/tmp", "/dev/shm")

# O_NONBLOCK, because opening a FIFO that someone left under a lock's name would wait for ever.
_OPEN_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK


def lock_name(card: Card) -> str:
    """Named for the hardware, because the ids differ from one container to the next."""
    board = re.sub(r"[^0-9a-f.]", "-", card.bus_id.lower()) if card.bus_id else f"npu{card.npu_id}"
    return f"card-{board}-chip{card.chip_id}"


class LockFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def take(self, name: str, *, shared: bool = False) -> int | None:
        """A descriptor that holds the lock until it is closed, or None where another holds it."""
        try:
            descriptor = self._open(self.folder / f"{name}.lock")
        except OSError as error:
            raise HostError(
                f"The lease folder {self.folder} can't be used: {error}",
                f"Have it made for all users, with `sudo install -d -m 1777 {self.folder}`, or point everyone's "
                "CARDLANE_LOCK_DIR at one such folder on a local disk.",
            ) from None
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return descriptor

    def note(self, name: str) -> dict[str, Any] | None:
        """What the lock's one holder says of itself, or None where it has none."""
        try:
            descriptor = os.open(self.folder / f"{name}.lock", os.O_RDONLY | _OPEN_FLAGS)
        except OSError:
            return None
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
                return dict(json.loads(os.read(descriptor, LARGEST_NOTE_BYTES)))
            return {}
        finally:
            os.close(descriptor)
        return None

    def _open(self, path: Path) -> int:
        # With no umask the modes hold from the first moment, so another user never meets a file that is closed to them.
        umask = os.umask(0)
        try:
            self.folder.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o1777, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o666))
        finally:
            os.umask(umask)
        # Without O_CREAT, which fs.protected_regular refuses on another user's file in a sticky folder.
        descriptor = os.open(path, os.O_RDWR | _OPEN_FLAGS)
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode) or status.st_nlink != 1:
            os.close(descriptor)
            raise OSError(f"{path} is not a plain file of its own")
        return descriptor


class CardLocks(LockFolder):
    """The host's own lease folder."""

    def __init__(self, env: Mapping[str, str]) -> None:
        super().__init__(Path(env.get("CARDLANE_LOCK_DIR") or DEFAULT_FOLDER).absolute())
        self._in_container = any(map(os.path.exists, CONTAINER_FILES)) or any(map(env.get, CONTAINER_VARIABLES))

    def holder(self, card: Card) -> str | None:
        """Who holds the card, in words."""
        note = self.note(lock_name(card))
        return None if note is None else holder_in_words(note)

    def sharing_warning(self) -> str | None:
        folder = self.folder.resolve()
        mount = next(path for path in (folder, *folder.parents) if os.path.ismount(path))
        if not self._in_container or str(mount) not in PRIVATE_MOUNTS:
            return None
        return (
            f"This container hasn't mounted the lease folder {self.folder}, so runs outside it don't see its leases. "
            f"Start it with `--volume {DEFAULT_FOLDER}:{self.folder}`."
        )


def write_note(descriptor: int, purpose: str, **more: object) -> None:
    note = {"version": FORMAT_VERSION, "user": _user(), "pid": os.getpid(), "purpose": purpose[:200], **more}
    # Over the old note and never shorter, so that a reader doesn't meet an empty or half-cut one.
    os.pwrite(descriptor, json.dumps(note).encode().ljust(min(os.fstat(descriptor).st_size, LARGEST_NOTE_BYTES)), 0)


def holder_in_words(note: Mapping[str, Any]) -> str:
    try:
        return "".join(filter(str.isprintable, "{user}, pid {pid}, for {purpose}".format_map(note)[:400]))
    except KeyError:
        return "another run"


def _user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"
