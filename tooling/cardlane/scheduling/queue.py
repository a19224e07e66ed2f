"""The jobs that wait, in the order that the schedule gives them."""

from collections.abc import Sequence

from cardlane.scheduling.needs import Host, Need
from cardlane.scheduling.plan import FULL_EFFORT, Slot, Task, schedule
from cardlane.scheduling.retry_policy import QueuedJob

LATER_EFFORT = FULL_EFFORT // 6
# With more jobs than this left there is always one to fill a gap, so the first order is good enough.
MOST_JOBS_PLANNED_AGAIN = 200


class JobQueue:
    def __init__(self, works: Sequence[QueuedJob]) -> None:
        self._kinds: dict[Need, dict[int, QueuedJob]] = {}
        self._ranks: dict[int, int] = {}
        self._planned_for: object = None
        self._arrange(works)

    def __bool__(self) -> bool:
        return bool(self._kinds)

    def add(self, work: QueuedJob) -> None:
        """At the front: its result is overdue."""
        self._arrange([work, *self._in_order()])
        self._planned_for = ()

    def remove(self, work: QueuedJob) -> None:
        del self._kinds[work.need][work.index]
        if not self._kinds[work.need]:
            del self._kinds[work.need]

    def clear(self) -> None:
        self._kinds.clear()

    def of_kind(self, need: Need) -> list[QueuedJob]:
        return list(self._kinds[need].values())

    def first_of_each_kind(self) -> list[QueuedJob]:
        return sorted((next(iter(works.values())) for works in self._kinds.values()), key=self._rank)

    def reorder(self, host: Host, max_cards: int | None, running: Sequence[Slot]) -> float | None:
        """Plan again if something has changed, and return the seconds that the new plan takes."""
        state = ([card.id for card in host.visible], [slot.task.key for slot in running])
        is_first, count = self._planned_for is None, sum(map(len, self._kinds.values()))
        # With nothing running the state is the same at each round, though a job has come and gone.
        if not is_first and (count > MOST_JOBS_PLANNED_AGAIN or (state, count) == self._planned_for):
            return None
        self._planned_for = state, count
        works = {work.index: work for work in self._in_order()}
        tasks = [Task(work.index, work.need, work.seconds) for work in works.values()]
        slots = schedule(tasks, host, max_cards, running, FULL_EFFORT if is_first else LATER_EFFORT)
        self._arrange([*(works.pop(slot.task.key) for slot in slots), *works.values()])
        return None if works else max(slot.end for slot in (*slots, *running))

    def _in_order(self) -> list[QueuedJob]:
        return sorted((work for works in self._kinds.values() for work in works.values()), key=self._rank)

    def _rank(self, work: QueuedJob) -> int:
        return self._ranks[work.index]

    def _arrange(self, works: Sequence[QueuedJob]) -> None:
        self._kinds, self._ranks = {}, {work.index: rank for rank, work in enumerate(works)}
        for work in works:
            self._kinds.setdefault(work.need, {})[work.index] = work
