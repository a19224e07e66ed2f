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
LONGEST_PURPOSE = 200
LONGEST_HOLDER = 400
UNKNOWN_HOLDER = "another run"
CONTAINER_FILES = ("/.dockerenv", "/run/.containerenv")
CONTAINER_VARIABLE = "container"
POD_VARIABLE = "KUBERNETES_SERVICE_HOST"
# A login over ssh or with sudo loses that variable, but still has this folder.
POD_FOLDER = "/var/run/secrets/kubernetes.io"
# Engines give each container its own of these.
PRIVATE_MOUNTS = ("/", "/run", "/tmp", "/dev/shm")

# O_NONBLOCK, because opening a FIFO that someone left under a lock's name would wait for ever.
_OPEN_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK


def lock_name(card: Card) -> str:
    """Name a card's lock for the hardware, because the ids differ from one container to the next."""
    if card.bus_id:
        board = re.sub(r"[^0-9a-f.]", "-", card.bus_id.lower())
    else:
        board = f"npu{card.npu_id}"
    return f"card-{board}-chip{card.chip_id}"


class LockFolder:
    """A folder of named locks. A process that has a lock alone writes a note about itself into the lock's file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def take(self, name: str, *, shared: bool = False) -> int | None:
        """Return a descriptor that keeps the lock until it is closed, or None if the lock is taken."""
        try:
            descriptor = self._open(self.folder / f"{name}.lock")
        except OSError as error:
            raise HostError(
                f"The lease folder {self.folder} can't be used: {error}",
                f"Create the folder for all users, with `sudo install -d -m 1777 {self.folder}`. "
                "Or set every user's CARDLANE_LOCK_DIR to one such folder on a local disk.",
            ) from None
        mode = fcntl.LOCK_EX
        if shared:
            mode = fcntl.LOCK_SH
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return descriptor

    def note(self, name: str) -> dict[str, Any] | None:
        """Return the note of the process that has the lock alone, or None if no process does.

        A note that can't be read is returned as an empty one.
        """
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
        # With no umask the modes apply from the first moment, so no other user meets a file that is closed to them.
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
            raise OSError(f"{path} is not a plain file, or has a hard link")
        return descriptor


class CardLocks(LockFolder):
    """The host's own lease folder."""

    def __init__(self, env: Mapping[str, str]) -> None:
        folder = env.get("CARDLANE_LOCK_DIR") or DEFAULT_FOLDER
        super().__init__(Path(folder).absolute())
        # Kubernetes gives a pod cards of its own, so a pod has no leases to share.
        self._needs_hosts_folder = _is_in_container(env) and not _is_in_pod(env)

    def holder(self, card: Card) -> str | None:
        """Say who has leased the card, or return None if nobody has."""
        note = self.note(lock_name(card))
        if note is None:
            return None
        return holder_in_words(note)

    def sharing_warning(self) -> str | None:
        """Return a warning if this is a container whose lease folder isn't the host's."""
        if not self._needs_hosts_folder:
            return None
        folder = self.folder.resolve()
        mount = next(path for path in (folder, *folder.parents) if os.path.ismount(path))
        if str(mount) not in PRIVATE_MOUNTS:
            return None
        return (
            f"This container hasn't mounted the lease folder {self.folder}, so runs outside the container don't see "
            f"its leases. If they use the same cards, start the container with "
            f"`--volume {DEFAULT_FOLDER}:{self.folder}`. Containers that take turns on a card must also be privileged."
        )


def write_note(descriptor: int, purpose: str, **more: object) -> None:
    """Write into a lock's file who has the lock, and for what."""
    note = {
        "version": FORMAT_VERSION,
        "user": _user_name(),
        "pid": os.getpid(),
        "purpose": purpose[:LONGEST_PURPOSE],
        **more,
    }
    # Over the old note and never shorter, so that a reader doesn't meet an empty or half-cut one.
    old_size = min(os.fstat(descriptor).st_size, LARGEST_NOTE_BYTES)
    os.pwrite(descriptor, json.dumps(note).encode().ljust(old_size), 0)


def holder_in_words(note: Mapping[str, Any]) -> str:
    """Describe the writer of a note. Any user can write one, so the text is cut short and made safe to print."""
    try:
        words = f"{note['user']}, pid {note['pid']}, for {note['purpose']}"
    except KeyError:
        return UNKNOWN_HOLDER
    return "".join(filter(str.isprintable, words[:LONGEST_HOLDER]))


def _is_in_container(env: Mapping[str, str]) -> bool:
    if any(os.path.exists(file) for file in CONTAINER_FILES):
        return True
    return bool(env.get(CONTAINER_VARIABLE))


def _is_in_pod(env: Mapping[str, str]) -> bool:
    return bool(env.get(POD_VARIABLE)) or os.path.isdir(POD_FOLDER)


def _user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"
