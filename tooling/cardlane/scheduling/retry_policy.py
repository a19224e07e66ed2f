"""A job in the queue, and whether one try of it calls for another."""

import dataclasses
from dataclasses import dataclass

from cardlane import events
from cardlane.devices.cards import Card
from cardlane.lanes import Job
from cardlane.leases.card_pool import CardPool
from cardlane.scheduling.needs import Need, format_ids


@dataclass(frozen=True)
class QueuedJob:
    index: int
    job: Job
    need: Need
    seconds: float
    retries: int
    # The tests of the next try; none means all of the job's.
    tests: tuple[str, ...] = ()
    # Those that failed before a crash cut the last try short.
    failed: tuple[str, ...] = ()
    # A hardware fault of an earlier try, and the cards that were set aside for it.
    fault: str | None = None
    suspects: tuple[Card, ...] = ()


@dataclass(frozen=True)
class Tried:
    cards: tuple[Card, ...]
    ending: events.Ending
    faults: dict[str, events.Fault]
    # Whether something failed that no single test would show again, such as an import or a teardown.
    file_failed: bool
    unfinished: tuple[str, ...]
    crashed_in_a_test: bool
    outside_lease: str | None

    def meaning_of(self, cause: events.Cause) -> str | None:
        return next((fault.meaning for fault in self.faults.values() if fault.cause == cause), None)


def judge_cards(work: QueuedJob, tried: Tried, pool: CardPool) -> QueuedJob:
    """Set cards aside after a hardware fault, and take back those whose fault turned out to be the test's."""
    if work.suspects and any(fault.meaning.startswith(f"{work.fault} on other") for fault in tried.faults.values()):
        same = f"{work.job.file} failed in the same way on cards {format_ids(tried.cards)}"
        pool.give_back(work.suspects, f"{same}, so the fault is the test's")
        work = dataclasses.replace(work, suspects=())
    if meaning := tried.meaning_of("hardware"):
        pool.set_aside(tried.cards, f"hardware fault in {work.job.file}: {meaning}")
    return work


def next_try(
    work: QueuedJob, tried: Tried, pool: CardPool, retries: int
) -> tuple[QueuedJob, events.JobRequeued] | None:
    def again(reason: events.Requeue, text: str, after: QueuedJob) -> tuple[QueuedJob, events.JobRequeued]:
        return after, events.JobRequeued(work.index, reason, text)

    fresh = dataclasses.replace(work, retries=retries, tests=(), failed=())
    exclusive = dataclasses.replace(work.need, alone=True, first_ids=True)
    if tried.outside_lease and not work.need.first_ids:
        text = f"It {tried.outside_lease}, so it runs once more as exclusive. {_config_line(work.job)}"
        return again("exclusive", text.strip(), dataclasses.replace(fresh, need=exclusive))
    if tried.ending not in ("finished", "broken"):
        return None
    if (meaning := tried.meaning_of("hardware")) and not work.fault and pool.can_serve(work.need):
        text = (
            f"It met a hardware fault ({meaning}) on cards {format_ids(tried.cards)}, so it runs once more elsewhere."
        )
        return again("hardware", text, dataclasses.replace(fresh, fault=meaning, suspects=tried.cards))
    if (meaning := tried.meaning_of("ports")) and not work.need.alone:
        # A port asks for an empty host, and any ids will do where the first ones aren't ours.
        need = dataclasses.replace(exclusive, first_ids=pool.can_serve(exclusive))
        text = f"It met a port clash ({meaning}), so it runs once more as exclusive. {_config_line(work.job)}"
        return again("exclusive", text.strip(), dataclasses.replace(fresh, need=need))
    failed = (*work.failed, *tried.faults)
    if tried.crashed_in_a_test and tried.unfinished:
        text = "A test ended pytest, so the rest of the file runs in a new one."
        return again("rest", text, dataclasses.replace(work, tests=tried.unfinished, failed=failed))
    if failed and work.retries and pool.can_serve(work.need):
        whole = tried.file_failed or work.job.file in failed
        tests = () if whole else (*failed, *tried.unfinished)
        text = f"What failed runs again: retry {retries - work.retries + 1} of {retries}."
        return again("retry", text, dataclasses.replace(work, retries=work.retries - 1, tests=tests, failed=()))
    return None


def _config_line(job: Job) -> str:
    if job.is_suite:
        return ""
    import tomlkit

    files = tomlkit.item([*job.lane.exclusive, job.file]).as_string()
    table = f"[tool.cardlane.lanes.{tomlkit.key(job.lane.name).as_string()}]"
    return f"To save the wasted try, put this under {table}: exclusive = {files}"
