"""A run as a function from a request to a result."""

from collections.abc import Sequence

from cardlane import events
from cardlane.errors import HostError
from cardlane.processes.signals import Interrupted, Interrupts
from cardlane.results.run import RunResult
from cardlane.runner.context import ActiveRun, Listener
from cardlane.runner.dispatcher import run_on_this_host
from cardlane.runner.first_event import describe_run
from cardlane.runner.ray.dispatcher import run_on_cluster
from cardlane.runner.request import RunRequest
from cardlane.runner.resume.carrying import announce_obstacle
from cardlane.store.run_folder import RunFolder, remove_resumed_run
from cardlane.store.write_errors import make_write_error


def run_lanes(
    request: RunRequest, listeners: Sequence[Listener] = (), interrupts: Interrupts | None = None
) -> RunResult:
    """Run the request's jobs, and return the result. Each event is stored in the run's folder, and told to listeners.

    A run that the host or a signal stops has a result too, and its last event says why. To let signals stop the run,
    pass `interrupts` from inside their `caught()`.
    """
    folder = RunFolder(request.folder)

    def store(event: events.Event, result: RunResult) -> None:
        folder.record(event)

    run = ActiveRun(request, folder, [store, *listeners], interrupts or Interrupts())
    run.emit(describe_run(request))
    failure = None
    stopped = None
    try:
        folder.check()
        stopped = _run_jobs(run)
        folder.check()
    except HostError as error:
        failure = str(error)
    except OSError as error:
        failure = str(make_write_error(error.filename or folder.path, error))
    except Interrupted:
        pass
    run.emit(events.RunFinished(failure, run.interrupts.received, stopped, run.result.was_debugged))
    return run.result


def _run_jobs(run: ActiveRun) -> str | None:
    """Run the jobs. If failures stop the run early, return that reason."""
    if not any(job.starts_process for job in run.request.jobs):
        remove_resumed_run(run.folder.path)
        return None
    announce_obstacle(run)
    if run.request.ray:
        return run_on_cluster(run, run.request.ray)
    return run_on_this_host(run)
