"""What the parts of a run share."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cardlane import events
from cardlane.backends import BACKENDS
from cardlane.leases.card_pool import CardPool
from cardlane.processes.signals import Interrupts
from cardlane.processes.supervisor_client import Supervisors
from cardlane.processes.warm_servers import WarmServers
from cardlane.results.run import RunResult
from cardlane.runner.import_check import ImportOriginCheck
from cardlane.runner.job_coverage import JobCoverage
from cardlane.runner.request import RunRequest
from cardlane.store.run_folder import RunFolder

# It gets each event, with the run's result as it is after that event.
Listener = Callable[[events.Event, RunResult], None]


class ActiveRun:
    """A run that is going on, on one host or on many: what was asked for, and the result so far."""

    def __init__(
        self, request: RunRequest, folder: RunFolder, listeners: Sequence[Listener], interrupts: Interrupts
    ) -> None:
        self.request = request
        self.folder = folder
        self.interrupts = interrupts
        self.result = RunResult(folder.path)
        self._listeners = listeners

    def emit(self, event: events.Event) -> None:
        """Add an event to the result, and then tell the listeners."""
        self.result.add(event)
        for listener in self._listeners:
            listener(event, self.result)


@dataclass(frozen=True)
class RunContext:
    """What the jobs of a run share on one host."""

    run: ActiveRun
    scratch: Path
    pool: CardPool
    supervisors: Supervisors
    warm_servers: WarmServers
    coverage: JobCoverage
    import_check: ImportOriginCheck


@contextlib.contextmanager
def open_context(run: ActiveRun) -> Iterator[RunContext]:
    """Set this host up for a run, and afterwards remove the run's scratch files and warm servers."""
    request = run.request
    project = request.project
    with tempfile.TemporaryDirectory(prefix="cardlane-", ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        with run.interrupts.allowed():
            backend = BACKENDS[request.backend](project, request.env, run.emit)
        pool = CardPool(backend, project.ascend, request.env, scratch, run.emit)
        with contextlib.closing(WarmServers(project.root, scratch, run.emit)) as warm_servers:
            yield RunContext(
                run=run,
                scratch=scratch,
                pool=pool,
                supervisors=Supervisors(warm_servers),
                warm_servers=warm_servers,
                coverage=JobCoverage(request, run.result, scratch),
                import_check=ImportOriginCheck(project, scratch),
            )
