"""The jobs that wait, in the order that the schedule gives them."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cardlane.lanes import Job
from cardlane.scheduling.needs import Host, Need
from cardlane.scheduling.plan import FULL_EFFORT, Slot, Task, schedule

LATER_EFFORT = FULL_EFFORT // 6
# With more jobs than this left there is always one to fill a gap, so the first order is good enough.
MOST_JOBS_PLANNED_AGAIN = 200


@dataclass(frozen=True)
class QueuedJob:
    """A job, with what its next try needs."""

    # The number by which events name the job.
    index: int
    job: Job
    need: Need
    # An estimate.
    seconds: float
    # The tests of the next try; none means all of the job's.
    tests: tuple[str, ...] = ()
    # If pytest no longer collects one of `tests`, all of the job runs, or else the node id that this has for the test.
    replacements: Mapping[str, str] = field(default_factory=dict)

    def with_tests(self, tests: Sequence[str], replacements: Mapping[str, str] | None = None) -> "QueuedJob":
        """Return the same job for a try with other tests."""
        return dataclasses.replace(self, tests=tuple(tests), replacements=replacements or {})


class JobQueue:
    """Keeps the waiting jobs by their need, since of all jobs with one need only the first can be the next."""

    def __init__(self, jobs: Sequence[QueuedJob]) -> None:
        self._jobs_by_need: dict[Need, dict[int, QueuedJob]] = {}
        self._positions: dict[int, int] = {}
        self._has_plan = False
        # The usable cards, the running jobs and the number of waiting jobs that the plan was made for.
        self._planned_for: tuple[list[int], list[int], int] | None = None
        self._arrange(jobs)

    def __len__(self) -> int:
        return sum(len(jobs) for jobs in self._jobs_by_need.values())

    def add_to_front(self, queued: QueuedJob) -> None:
        """Queue a job again. It comes first, because its result is overdue."""
        self._arrange([queued, *self._in_order()])
        self._planned_for = None

    def remove(self, queued: QueuedJob) -> None:
        del self._jobs_by_need[queued.need][queued.index]
        if not self._jobs_by_need[queued.need]:
            del self._jobs_by_need[queued.need]

    def clear(self) -> None:
        self._jobs_by_need.clear()

    def with_need(self, need: Need) -> list[QueuedJob]:
        """List the waiting jobs that have this need."""
        return list(self._jobs_by_need[need].values())

    def first_of_each_need(self) -> list[QueuedJob]:
        """List the first waiting job of each need, in the queue's order."""
        firsts = [next(iter(jobs.values())) for jobs in self._jobs_by_need.values()]
        return sorted(firsts, key=self._position_of)

    def reorder(self, host: Host, max_cards: int | None, running: Sequence[Slot]) -> float | None:
        """Plan again if something has changed. Return the seconds that a new plan takes, if it has every job."""
        # The count is there because with nothing running the rest stays the same, though a job has come and gone.
        state = ([card.id for card in host.visible], [slot.task.key for slot in running], len(self))
        effort = FULL_EFFORT
        if self._has_plan:
            if len(self) > MOST_JOBS_PLANNED_AGAIN or state == self._planned_for:
                return None
            effort = LATER_EFFORT
        self._has_plan = True
        self._planned_for = state

        unplanned = {queued.index: queued for queued in self._in_order()}
        tasks = [Task(queued.index, queued.need, queued.seconds) for queued in unplanned.values()]
        slots = schedule(tasks, host, max_cards, running, effort)
        planned = [unplanned.pop(slot.task.key) for slot in slots]
        self._arrange([*planned, *unplanned.values()])
        if unplanned:
            return None
        return max(slot.end for slot in (*slots, *running))

    def _in_order(self) -> list[QueuedJob]:
        waiting: list[QueuedJob] = []
        for jobs in self._jobs_by_need.values():
            waiting += jobs.values()
        return sorted(waiting, key=self._position_of)

    def _position_of(self, queued: QueuedJob) -> int:
        return self._positions[queued.index]

    def _arrange(self, jobs: Sequence[QueuedJob]) -> None:
        self._positions = {queued.index: position for position, queued in enumerate(jobs)}
        self._jobs_by_need = {}
        for queued in jobs:
            self._jobs_by_need.setdefault(queued.need, {})[queued.index] = queued
