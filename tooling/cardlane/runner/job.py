"""One job: a pytest process on its lease, and what it tells us, as events."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from cardlane import events
from cardlane.devices.visibility import VISIBLE_DEVICES
from cardlane.lanes import Job
from cardlane.runner.interrupts import Interrupts
from cardlane.runner.leases import Lease
from cardlane.runner.supervised import answer_in_words, log_tail, run_supervised
from cardlane.runner.supervisor import Answer, Order
from cardlane.runner.target import Target

PYTEST_OK, PYTEST_TESTS_FAILED, PYTEST_INTERRUPTED, PYTEST_USAGE, PYTEST_NO_TESTS = 0, 1, 2, 4, 5

_EVENT_BY_MESSAGE: dict[str, Callable[..., events.Event]] = {
    "versions": events.VersionsSeen,
    "collected": events.TestsCollected,
    "started": events.TestStarted,
    "finished": events.TestFinished,
}


@dataclass(frozen=True)
class Workplace:
    """What all jobs of a run share."""

    root: Path
    scratch: Path
    pytest_args: Sequence[str]
    emit: events.Emit
    interrupts: Interrupts


def run_job(index: int, job: Job, lease: Lease, target: Target, log: Path, place: Workplace) -> None:
    brief, inbox = place.scratch / f"job-{index}.json", place.scratch / f"job-{index}.messages"
    file = str(place.root / job.file) if job.folder else None
    brief.write_text(
        json.dumps({"messages": str(inbox), "file": file, "without": job.without, "skips": dict(job.skips)})
    )
    ids = tuple(card.id for card in lease.cards)
    leased = dict.fromkeys((VISIBLE_DEVICES, "CARDLANE_CARDS"), ",".join(map(str, ids)))
    order = Order(
        command=[*_pytest_command(job, target, place.root), f"--cardlane-job={brief}", *place.pytest_args],
        env={
            **lease.ports.default_variables(),
            **target.job_env,
            **leased,
            "CARDLANE_PORTS": lease.ports.harness_range(),
        },
        cwd=str(place.root),
        log=str(log),
        timeout=job.lane.timeout,
        descriptors=list(lease.descriptors),
    )
    ports = (lease.ports.first, lease.ports.last)
    place.emit(events.JobStarted(index, ids, lease.cards[0].family, job.lane.chip, ports, target.python))
    log.parent.mkdir(exist_ok=True)
    began = time.monotonic()
    with open(inbox, "w+b") as stream:
        messages = _Messages(stream, index, place.emit)
        answer = run_supervised(order, place.emit, place.interrupts, messages.relay)
    if answer.leftovers:
        place.emit(events.Notice(f"{job.file} left processes behind, now ended: {', '.join(answer.leftovers)}."))
    seconds = time.monotonic() - began
    if (ending := _ending(answer, messages, place.interrupts)) == "finished":
        place.emit(events.JobFinished(index, ending, seconds))
    else:
        early = " before its session was over" if answer.returncode == PYTEST_OK else ""
        problem = f"pytest {answer_in_words(answer, order)}{early}"
        place.emit(events.JobFinished(index, ending, seconds, problem, log_tail(order.log)))


def _pytest_command(job: Job, target: Target, root: Path) -> list[str]:
    plugins = ["-p", "cardlane.testing.plugin", "-p", "cardlane.testing.job_plugin"]
    # Uncaptured, output reaches the log as it is written, and survives a pytest that is killed.
    command = [target.python, "-m", "pytest", *plugins, "--capture=no", "--verbose"]
    nodes = job.only or (job.folder or job.file,)
    if not job.is_suite:
        # Relative, because pytest refuses a path with a bracket, which the root's may have.
        return [*command, f"--rootdir={root}", *(f"./{node}" for node in nodes)]
    # The project's own pytest settings and conftest files are meant for its own tests.
    own_settings = ["-c", str(target.bridge / "cardlane/suites/pytest.ini"), "-p", "no:cacheprovider"]
    return [*command, *own_settings, f"--rootdir={target.bridge}", *(f"{target.bridge}/{node}" for node in nodes)]


class _Messages:
    """Follows the file to which `cardlane.testing.job_plugin` appends."""

    def __init__(self, stream: IO[bytes], index: int, emit: events.Emit) -> None:
        self.stream, self.index, self.emit = stream, index, emit
        self.kinds: set[str] = set()
        self.saw_failure = False
        self._unfinished_line = b""

    def relay(self) -> None:
        *lines, self._unfinished_line = (self._unfinished_line + self.stream.read()).split(b"\n")
        for message in map(json.loads, lines):
            kind = message.pop("kind")
            self.kinds.add(kind)
            self.saw_failure |= message.get("outcome") in ("failed", "error")
            if kind in _EVENT_BY_MESSAGE:
                self.emit(_EVENT_BY_MESSAGE[kind](job=self.index, **message))


def _ending(answer: Answer, messages: _Messages, interrupts: Interrupts) -> events.Ending:
    """pytest's status alone isn't believed: `os._exit(0)` in a test makes it look green."""
    if answer.how == "stopped" and interrupts.received:
        return "interrupted"
    explained = (PYTEST_TESTS_FAILED, PYTEST_INTERRUPTED, PYTEST_USAGE) if messages.saw_failure else ()
    if "session-over" in messages.kinds and answer.returncode in (PYTEST_OK, PYTEST_NO_TESTS, *explained):
        return "finished"
    return "bad-usage" if answer.returncode == PYTEST_USAGE and "broken-conftest" not in messages.kinds else "broken"
