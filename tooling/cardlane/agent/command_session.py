"""One pytest among the several that a job's command may start: one for each rank, or one after the other."""

import os
import tempfile
import time
from pathlib import Path

# The runner names the job's spec in it.
SPEC_VARIABLE = "CARDLANE_JOB_SPEC"
# A session names its file of messages in it, so that its children know that they are no sessions of the job.
PARENT_VARIABLE = "CARDLANE_PARENT_SESSION"
MESSAGES_SUFFIX = ".messages"
DONE_SUFFIX = ".done"
# A rank that has failed waits until the other ranks have said nothing for this long.
QUIET_SECONDS = 15
POLL_SECONDS = 0.05


def open_session(folder: str) -> str:
    """Make the file for this pytest's messages. Its name starts with the ids of the launcher and of this process."""
    descriptor, file = tempfile.mkstemp(MESSAGES_SUFFIX, f"{os.getppid()}-{os.getpid()}-", folder)
    os.close(descriptor)
    os.environ[PARENT_VARIABLE] = file
    return file


def read_process_id(messages_file: Path) -> int:
    """Return the id of the pytest that has made a file of messages."""
    return int(messages_file.name.split("-")[1])


def close_session(messages_file: Path, status: int, ranks: int) -> None:
    """End a session. The process may start another one, as with a second call of `pytest.main`."""
    os.environ.pop(PARENT_VARIABLE, None)
    messages_file.with_suffix(DONE_SUFFIX).touch()
    if status != 0:
        _wait_for_other_ranks(messages_file, ranks)


def count_local_ranks() -> int:
    """Return the number of ranks that torchrun, or a launcher like it, has started on this host."""
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    if ranks.isdecimal():
        return int(ranks)
    return 1


def _wait_for_other_ranks(messages_file: Path, ranks: int) -> None:
    """Let the other ranks finish their tests. torchrun ends all of them as soon as one exits with a failure."""
    folder = messages_file.parent
    launcher = messages_file.name.split("-")[0]
    last_size = -1
    deadline = 0.0
    while len(list(folder.glob(f"{launcher}-*{DONE_SUFFIX}"))) < ranks:
        size = sum(file.stat().st_size for file in folder.glob(f"{launcher}-*{MESSAGES_SUFFIX}"))
        if size != last_size:
            last_size = size
            deadline = time.monotonic() + QUIET_SECONDS
        elif time.monotonic() > deadline:
            # They may be waiting for this rank in a collective.
            return
        time.sleep(POLL_SECONDS)
