"""One try of a job: a pytest process on its lease."""

import functools
import json
import os
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from cardlane import events
from cardlane.leases.card_pool import CardPool
from cardlane.leases.manager import Lease
from cardlane.processes.supervisor import CommandResult, CommandSpec
from cardlane.processes.supervisor_client import Supervisors, describe_result
from cardlane.processes.warm_servers import WarmServers
from cardlane.results.gaps import cure_for
from cardlane.runner import log_reader
from cardlane.runner.import_check import ImportOriginCheck
from cardlane.runner.job_coverage import JobCoverage
from cardlane.runner.job_environment import JobEnvironment, own_folders
from cardlane.runner.job_messages import Messages
from cardlane.runner.request import RunRequest
from cardlane.runner.substitutions import read_substitutions
from cardlane.scheduling.retry_policy import QueuedJob, Tried
from cardlane.store.run_folder import RunFolder, require_space

PYTEST_OK, PYTEST_TESTS_FAILED, PYTEST_INTERRUPTED, PYTEST_USAGE, PYTEST_NO_TESTS = 0, 1, 2, 4, 5
STACK_BYTES = 1 << 17


@dataclass(frozen=True)
class RunContext:
    """What all jobs of a run share."""

    request: RunRequest
    folder: RunFolder
    scratch: Path
    pool: CardPool
    supervisors: Supervisors
    warm_servers: WarmServers
    coverage: JobCoverage
    copies: ImportOriginCheck
    emit: events.Emit


class Attempt:
    def __init__(
        self, work: QueuedJob, lease: Lease, target: JobEnvironment, place: RunContext, maxfail: int | None
    ) -> None:
        self.work, self.lease, self.target, self.place, self.maxfail = work, lease, target, place, maxfail
        self.began = time.monotonic()
        self._log = place.folder.log_of(work.job)
        self._own = Path(tempfile.mkdtemp(prefix="job-", dir=place.scratch))
        self._stopped_as: events.Ending | None = None
        self._output = log_reader.LiveOutput(self._log, work.index, place.emit)
        gap_cure = None
        if place.request.backend == "virtual":
            gap_cure = functools.partial(cure_for, place.request.project, work.job)
        self.messages = Messages(self._own / "messages", self._log, work.index, work.fault, place.emit, gap_cure)
        order = CommandSpec(
            command=self._command(),
            env=self._environment(),
            cwd=str(place.request.project.root),
            log=str(self._log),
            timeout=work.job.lane.timeout,
            descriptors=list(lease.descriptors),
            stacks=str(self._own / "stacks"),
            scratch=str(self._own),
        )
        ids, ports = tuple(card.id for card in lease.cards), (lease.ports.first, lease.ports.last)
        chips = place.pool.backend.posed_chip(work.job.lane) or lease.cards[0].family, work.job.lane.chip
        place.emit(events.JobStarted(work.index, ids, *chips, ports, target.python, exclusive=work.need.alone))
        self._supervised = place.supervisors.start(order, place.warm_servers.for_job(target, work.job.file))
        self._answer: CommandResult | None = None
        self._trespass: str | None = None

    def stop(self, ending: events.Ending) -> None:
        self._stopped_as = self._stopped_as or ending
        self._supervised.stop()

    def has_ended(self) -> bool:
        """Once no process of the job is left, its lease is released."""
        if self._answer is None and (answer := self._supervised.answer()):
            self._answer = answer
            self.lease.release.close()
        return self._answer is not None

    def relay(self) -> None:
        # The log first, so that a test's result follows its output.
        self._output.relay()
        self.messages.relay()
        if self.has_left_its_lease():
            self.stop("stopped")
        self.place.copies.check_imported(self.work.job.lane, self.target, self.messages.imported)

    def has_left_its_lease(self) -> bool:
        return not self.work.need.first_ids and bool(self._outside_lease())

    def finish(self) -> Tried:
        assert self._answer
        answer, messages, index, file = self._answer, self.messages, self.work.index, self.work.job.file
        ending, problem, fault = self._ending(answer), "", None
        if ending != "finished":
            early = " before its session was over" if answer.returncode == PYTEST_OK else ""
            problem = f"pytest {describe_result(answer, self._supervised.order)}{early}"
        if ending == "broken":
            require_space(self._log.parent)
            require_space(self._own)
            fault = messages.blame_the_unfinished(file)
        tail = log_reader.tail(self._log, self._output.start, log_reader.size_of(self._log)) if problem else ""
        if stacks := log_reader.both_ends(
            self._own / "stacks", 0, log_reader.size_of(self._own / "stacks"), STACK_BYTES
        ):
            with open(self._log, "a", encoding="utf-8") as log:
                log.write(f"\nStacks at the timeout:\n{stacks}")
        if answer.leftovers:
            self.place.emit(events.Notice(f"{file} left processes behind, now ended: {', '.join(answer.leftovers)}."))
        for kind, name in read_substitutions(self._own):
            self.place.emit(events.Substituted(index, kind, name))
        seconds = time.monotonic() - self.began
        self.place.emit(
            events.JobFinished(index, ending, seconds, problem, tail, fault, stacks, tuple(answer.leftovers))
        )
        died = answer.how in ("exited", "lost") and "session-over" not in messages.kinds
        tried = Tried(
            cards=self.lease.cards,
            ending=ending,
            faults=messages.faults,
            file_failed=any(test not in messages.collected or it.in_teardown for test, it in messages.faults.items()),
            unfinished=tuple(messages.waiting),
            crashed_in_a_test=died and bool(messages.running),
            outside_lease=self._outside_lease(),
        )
        self.place.coverage.keep(self.work.job, self.target, self._own)
        shutil.rmtree(self._own, ignore_errors=True)
        return tried

    def _outside_lease(self) -> str | None:
        """What `cardlane.agent.sitecustomize` has kept a process from doing."""
        told = log_reader.tail(self._own / "outside-lease", 0, log_reader.TAIL_BYTES)
        self._trespass = self._trespass or told.partition("\n")[0] or None
        return self._trespass

    def _ending(self, answer: CommandResult) -> events.Ending:
        """pytest's status alone isn't believed: `os._exit(0)` in a test makes it look green."""
        if answer.how == "stopped" and self._stopped_as:
            return self._stopped_as
        kinds = self.messages.kinds
        explained = (PYTEST_TESTS_FAILED, PYTEST_INTERRUPTED, PYTEST_USAGE) if self.messages.faults else ()
        if "session-over" in kinds and answer.returncode in (PYTEST_OK, PYTEST_NO_TESTS, *explained):
            return "finished"
        return "bad-usage" if answer.returncode == PYTEST_USAGE and "broken-conftest" not in kinds else "broken"

    def _environment(self) -> dict[str, str]:
        env, pool = self.target.job_env, self.place.pool
        held = {card.id for card in self.lease.held}
        for_agent = {
            "CARDLANE_JOB": str(self._own),
            "CARDLANE_FOREIGN_CARDS": ",".join(str(card.id) for card in pool.host.cards if card.id not in held),
            "CARDLANE_FIRST_IDS": "1" if self.work.need.first_ids else "",
        }
        folders = own_folders(env, self._own, self._log.with_suffix(".cann"))
        measured = self.place.coverage.variables(self.target)
        return {**env, **folders, **pool.leases.variables(self.lease, env, self._own), **for_agent, **measured}

    def _command(self) -> list[str]:
        job, root, bridge = self.work.job, self.place.request.project.root, self.target.bridge
        brief = {
            "messages": str(self.messages.inbox),
            "log": str(self._log),
            "file": None if job.is_suite else str(root / job.file),
            "without": job.without,
            "skips": dict(job.skips),
            "needs_card": dict(job.needs_card),
            "keep": self.work.tests or job.keep,
        }
        (self._own / "brief.json").write_text(json.dumps(brief))
        plugins = ["-p", "cardlane.testing.plugin", "-p", "cardlane.agent.pytest_plugin"]
        # Uncaptured, output reaches the log as it is written, and survives a pytest that is killed.
        command = [self.target.python, "-m", "pytest", *plugins, "--capture=no", "--verbose"]
        command += [
            f"--cardlane-job={self._own / 'brief.json'}",
            *([f"--maxfail={self.maxfail}"] if self.maxfail else []),
        ]
        nodes = job.only or (job.folder or job.file,)
        if job.is_suite:
            # The project's own pytest settings and conftest files are meant for its own tests.
            command += ["-c", str(bridge / "cardlane/suites/pytest.ini"), "-p", "no:cacheprovider"]
            command += [f"--rootdir={bridge}", *(f"{bridge}/{node}" for node in nodes)]
        else:
            # Relative, because pytest refuses a path with a bracket, which the root's may have.
            command += [f"--rootdir={root}", *(os.path.join(".", node) for node in nodes)]
        return [*command, *self.place.request.pytest_args]
