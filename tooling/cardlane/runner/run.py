"""A run from its first event to its last, whatever ends it."""

from cardlane import events
from cardlane.errors import HostError
from cardlane.processes.signals import Interrupted, Interrupts
from cardlane.runner.dispatcher import run_here
from cardlane.runner.ray.dispatcher import run_on_cluster
from cardlane.runner.request import RunRequest
from cardlane.store.run_folder import RunFolder, cannot_write


def run(request: RunRequest, folder: RunFolder, emit: events.Emit, interrupts: Interrupts) -> None:
    failure = stopped = None
    try:
        folder.check()
        if any(job.starts_process for job in request.jobs):
            stopped = (run_on_cluster if request.ray else run_here)(request, folder, emit, interrupts)
        folder.check()
    except HostError as error:
        failure = str(error)
    except OSError as error:
        failure = str(cannot_write(error.filename or folder.path, error))
    except Interrupted:
        pass
    emit(events.RunFinished(failure, interrupts.received, stopped))
