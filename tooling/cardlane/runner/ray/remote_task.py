"""What a host of the cluster does for the run: get ready for its lanes, or run one job as it would by itself."""

import hashlib
import os
import pickle
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from cardlane import events
from cardlane.devices.visibility import VISIBLE_DEVICES
from cardlane.errors import CardlaneError, HostError
from cardlane.prctl import signal_when_parent_dies
from cardlane.processes.signals import Interrupted, Interrupts
from cardlane.runner.dispatcher import run_here, workplace
from cardlane.runner.preflight import preflight
from cardlane.runner.request import RunRequest
from cardlane.store.run_folder import RunFolder

RELAY_FILE = "relay.jsonl"


@dataclass(frozen=True)
class RemoteTask:
    request: RunRequest
    # Set for the errand that only gets the host ready.
    fingerprint: str | None = None
    # Set once some of the host's cards have been set aside.
    cards: tuple[int, ...] | None = None


def fingerprint(request: RunRequest) -> str:
    """Of the code that a run would test."""
    root, digest = request.project.root, hashlib.sha256()
    for file in (request.project.config_file, *(root / job.file for job in request.jobs)):
        digest.update(file.read_bytes() if file.is_file() else b"")
    for words in (("rev-parse", "HEAD"), ("diff-index", "--patch", "--binary", "HEAD")) if shutil.which("git") else ():
        digest.update(subprocess.run(["git", *words], cwd=root, capture_output=True, check=False).stdout)
    return digest.hexdigest()


def _carry_out(task: RemoteTask, folder: RunFolder, emit: events.Emit, interrupts: Interrupts) -> None:
    request = task.request
    if task.cards is not None:
        os.environ[VISIBLE_DEVICES] = ",".join(map(str, task.cards))
    if task.fingerprint is None:
        run_here(request, folder, emit, interrupts)
    elif not request.project.root.is_dir() or fingerprint(request) != task.fingerprint:
        raise HostError(
            f"It doesn't hold the same checkout at {request.project.root}.",
            "Share that folder between the hosts, or check the same commit out there.",
        )
    else:
        with workplace(request, folder, emit, interrupts) as place:
            preflight(place, interrupts)


def main(home: Path) -> None:
    signal_when_parent_dies(signal.SIGTERM)
    task, folder, failure = pickle.loads((home / "errand").read_bytes()), RunFolder(home / "out"), None
    with Interrupts().caught() as interrupts, open(folder.path / RELAY_FILE, "a", buffering=1) as relay:

        def emit(event: events.Event) -> None:
            relay.write(events.to_line(event))

        try:
            _carry_out(task, folder, emit, interrupts)
        except (CardlaneError, OSError) as error:
            failure = str(error)
        except Interrupted:
            failure = "It was told to stop."
        emit(events.RunFinished(failure))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
