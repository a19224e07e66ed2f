"""Find the jobs that `--since` has left out of some runs."""

from collections.abc import Sequence
from typing import NamedTuple

from cardlane.events import PlannedJob, UnaffectedJob
from cardlane.results.run import RunResult


class Unaffected(NamedTuple):
    """A job that no change can affect, with the label under which it didn't run."""

    run_label: str | None
    job: UnaffectedJob


def list_unaffected(runs: Sequence[RunResult]) -> list[Unaffected]:
    """List each job once for each label and backend, unless one of those runs has taken the job after all."""
    taken = {_identify(job.plan, run.run.label, run.run.backend) for run in runs for job in run.jobs}
    found: dict[tuple[object, ...], Unaffected] = {}
    for run in runs:
        for label, backend in _list_settings(run, runs):
            for job in run.run.unaffected:
                identity = _identify(job, label, backend)
                if identity not in taken:
                    found.setdefault(identity, Unaffected(label, job))
    return list(found.values())


def _list_settings(run: RunResult, runs: Sequence[RunResult]) -> list[tuple[str | None, str]]:
    """List the labels and backends for which a run's list holds. That of a plan holds for the runs of its rows."""
    splits = {row.shard.split for row in run.run.rows}
    settings = []
    for other in runs:
        # The row of the unit tests takes no card, and has nothing to do with `--since`.
        uses_cards = any(job.cards for job in other.run.jobs)
        if other.run.shard and other.run.shard.split in splits and uses_cards:
            settings.append((other.run.label, other.run.backend))
    return list(dict.fromkeys(settings)) or [(run.run.label, run.run.backend)]


def _identify(job: PlannedJob | UnaffectedJob, label: str | None, backend: str) -> tuple[object, ...]:
    return (label, backend, job.lane, job.variant, job.target, job.cards)
