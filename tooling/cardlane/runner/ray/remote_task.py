"""What a host of the cluster does for the run: get ready for its lanes, or run one job as it would by itself."""

import dataclasses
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
from cardlane.results.run import RunResult
from cardlane.runner.context import ActiveRun, open_context
from cardlane.runner.dispatcher import run_on_this_host
from cardlane.runner.first_event import describe_run
from cardlane.runner.preflight import run_preflight
from cardlane.runner.ray.actor import OUTPUT_FOLDER, TASK_FILE
from cardlane.runner.request import RunRequest
from cardlane.scheduling.needs import MisfitError, describe_misfits
from cardlane.store.run_folder import RunFolder

# The task's events, in its output folder.
RELAY_FILE = "relay.jsonl"
# Their output tells one state of a checkout from another.
GIT_COMMANDS = (["git", "rev-parse", "HEAD"], ["git", "diff-index", "--patch", "--binary", "HEAD"])


@dataclass(frozen=True)
class RemoteTask:
    """One piece of work for one host. The host replaces the request's folder and environment with its own."""

    request: RunRequest
    # Set for the task that only gets the host ready.
    fingerprint: str | None = None
    # The cards to use, once some of the host's cards have been set aside.
    cards: tuple[int, ...] | None = None

    def to_bytes(self) -> bytes:
        """Pickle the task. The environment stays behind, since only some of its variables are meant for a host."""
        request = dataclasses.replace(self.request, env={})
        return pickle.dumps(dataclasses.replace(self, request=request))


def compute_fingerprint(request: RunRequest) -> str:
    """Return a hash of the code that a run would test."""
    root = request.project.root
    digest = hashlib.sha256()
    test_files = [root / job.file for job in request.jobs]
    for file in (request.project.config_file, *test_files):
        if file.is_file():
            digest.update(file.read_bytes())
    if shutil.which("git"):
        for command in GIT_COMMANDS:
            digest.update(subprocess.run(command, cwd=root, capture_output=True, check=False).stdout)
    return digest.hexdigest()


def run_task(task: RemoteTask, folder: Path, interrupts: Interrupts) -> None:
    """Do the task. Its logs and events go to `folder`, and the last event says whether it failed."""
    if task.cards is not None:
        os.environ[VISIBLE_DEVICES] = ",".join(map(str, task.cards))
    request = dataclasses.replace(task.request, folder=folder, env=os.environ)
    with open(folder / RELAY_FILE, "a", buffering=1) as relay_file:

        def relay(event: events.Event, result: RunResult) -> None:
            relay_file.write(events.to_line(event))

        run = ActiveRun(request, RunFolder(folder), [relay], interrupts)
        failure = None
        try:
            # This event isn't relayed, because the whole run has a first event of its own.
            run.result.add(describe_run(request))
            if task.fingerprint is None:
                run_on_this_host(run)
            else:
                _get_ready(run, task.fingerprint)
        except (CardlaneError, OSError) as error:
            failure = str(error)
        except Interrupted:
            failure = "The host was told to stop."
        run.emit(events.RunFinished(failure))


def _get_ready(run: ActiveRun, fingerprint: str) -> None:
    root = run.request.project.root
    if not root.is_dir() or compute_fingerprint(run.request) != fingerprint:
        raise HostError(
            f"The host doesn't have the same checkout at {root}.",
            "Share that folder between the hosts, or check the same commit out there.",
        )
    try:
        with open_context(run) as context:
            run_preflight(context)
    except MisfitError as error:
        # The host is only too small, and not broken. So its lanes may be left out, as they may on a single host.
        for event in describe_misfits(error.misfits):
            run.emit(event)
        raise


def main(actor_folder: Path) -> None:
    signal_when_parent_dies(signal.SIGTERM)
    task = pickle.loads((actor_folder / TASK_FILE).read_bytes())
    with Interrupts().caught() as interrupts:
        run_task(task, actor_folder / OUTPUT_FOLDER, interrupts)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
