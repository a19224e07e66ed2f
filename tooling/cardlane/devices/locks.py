"""Host-wide locks on cards, shared by every user, container and release of cardlane. Linux only.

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

from cardlane.devices.cards import Card
from cardlane.errors import HostError

DEFAULT_FOLDER = "/run/lock/cardlane"
FORMAT_VERSION = 1
LARGEST_NOTE_BYTES = 4096

# O_NONBLOCK, because opening a FIFO that someone left under a lock's name would wait for ever.
_OPEN_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK


class CardLocks:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.folder = Path(env.get("CARDLANE_LOCK_DIR") or DEFAULT_FOLDER).absolute()

    def try_lock(self, card: Card, purpose: str) -> int | None:
        """A descriptor that holds the card until it is closed, or None where another run holds it."""
        try:
            descriptor = self._open(self._path(card))
        except OSError as error:
            raise HostError(
                f"The lease folder {self.folder} can't be used: {error}",
                f"Have it made for all users, with `sudo install -d -m 1777 {self.folder}`, or point everyone's "
                "CARDLANE_LOCK_DIR at one such folder on a local disk.",
            ) from None
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        note = {"version": FORMAT_VERSION, "user": _user(), "pid": os.getpid(), "purpose": purpose[:200]}
        os.ftruncate(descriptor, 0)
        os.write(descriptor, json.dumps(note).encode())
        return descriptor

    def holder(self, card: Card) -> str | None:
        """Who holds the card, in words."""
        try:
            descriptor = os.open(self._path(card), os.O_RDONLY | _OPEN_FLAGS)
        except OSError:
            return None
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return _describe(os.read(descriptor, LARGEST_NOTE_BYTES))
        finally:
            os.close(descriptor)
        return None

    def _path(self, card: Card) -> Path:
        """Named for the hardware, because the ids differ from one container to the next."""
        board = re.sub(r"[^0-9a-f.]", "-", card.bus_id.lower()) if card.bus_id else f"npu{card.npu_id}"
        return self.folder / f"card-{board}-chip{card.chip_id}.lock"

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


def _user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"


def _describe(note: bytes) -> str:
    try:
        text = "{user}, pid {pid}, for {purpose}".format_map(json.loads(note))
    except (ValueError, LookupError, TypeError, RecursionError):
        return "another run"
    return "".join(filter(str.isprintable, text))
