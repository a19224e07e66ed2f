"""Show the schedule for a host of N cards. It needs no card, and imports no test."""

import argparse
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from cardlane.cli.options import MOST_SHARDS, TESTS, Choice, card_count, choose, share_of
from cardlane.config import CHIPS, AscendSettings, Project
from cardlane.config.sections import MOST_CARDS
from cardlane.devices.cards import Card
from cardlane.errors import Status, UsageError, tell
from cardlane.lanes import Job
from cardlane.lanes.durations import estimates, read_durations
from cardlane.lanes.patterns import covers_node
from cardlane.lanes.selection import Selection
from cardlane.scheduling.needs import Host, Need, format_ids, lanes_left_out, need_of, why_it_cannot_fit
from cardlane.scheduling.plan import Slot, Task, schedule
from cardlane.store.history import read_history
from cardlane.text import clock, counted, one_line

ARGUMENTS: dict[str, dict[str, Any]] = {
    **TESTS,
    "--cards": {"metavar": "N", "type": card_count, "help": "the host's cards"},
    "--chip": {"choices": CHIPS, "type": str.lower, "help": "the host's chip; without it, chips are ignored"},
    "--backend": {
        "choices": ("ascend", "virtual"),
        "default": "ascend",
        "help": "`virtual` sets aside the tests that need a card",
    },
    "--json": {"action": "store_true", "help": "the same as --format json"},
    "--format": {"choices": ("text", "json", "github"), "help": "`github` is a job matrix, and needs no --cards"},
    "--shards": {"metavar": "N", "type": int, "default": 1, "help": "in a matrix, cut each lane into up to N jobs"},
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    form = options.format or ("json" if options.json else "text")
    _check(options, form)
    choice = share_of(choose(project, options, Selection()), project, options, options.backend)
    needs = [need_of(job, os.environ, any_chip=options.chip is None) for job in choice.jobs]
    host = _host(options.cards or 0, options.chip)
    left_out = _left_out(choice, needs, host) if options.cards else set()
    kept = [at for at, job in enumerate(choice.jobs) if job.lane.name not in left_out]
    if form == "github":
        print(json.dumps({"include": _matrix(choice.with_only([choice.jobs[at] for at in kept]), options.shards)}))
        return Status.PASSED
    measured = read_history(project.root, options.backend).measured(project.root)
    seconds = estimates(choice.jobs, read_durations(project.root), measured)
    tasks = [Task(at, needs[at], seconds[at]) for at in kept if choice.jobs[at].starts_process]
    slots = schedule(tasks, host, None)
    set_aside = _needing_a_card([choice.jobs[at] for at in kept])
    if form == "json":
        _print_json(slots, choice.jobs, set_aside)
    else:
        for entry in set_aside:
            print(one_line(f"needs-card: {entry['test']} [{entry['lane']}]: {entry['reason']}"))
        _print_text(slots, choice.jobs, options.cards)
    return Status.PASSED


def _check(options: argparse.Namespace, form: str) -> None:
    if options.cards is None and form != "github":
        raise UsageError("`cardlane plan` needs --cards N, the number of cards to plan for.")
    if (options.cards or 0) > MOST_CARDS:
        raise UsageError(f"--cards is over the limit of {MOST_CARDS}.")
    if not 1 <= options.shards <= MOST_SHARDS or (options.shards > 1 and form != "github"):
        raise UsageError(f"--shards takes 1 to {MOST_SHARDS}, and is for --format github.", "One shard is --shard I/N.")
    if options.shard and form == "github":
        raise UsageError(
            "A matrix holds every shard, so --format github takes no --shard.", "Cut lanes with --shards N."
        )


def _host(count: int, chip: str | None) -> Host:
    each = 2 if chip == "a3" else 1
    cards = [Card(at, at // each, at % each, "", chip or "unknown", "OK", 0, 0, phy_id=at) for at in range(count)]
    return Host(cards, cards)


def _left_out(choice: Choice, needs: Sequence[Need], host: Host) -> set[str]:
    kinds = {(job.lane.name, need): None for job, need in zip(choice.jobs, needs, strict=True) if job.starts_process}
    misfits = {lane: why for lane, need in kinds if (why := why_it_cannot_fit(need, host, AscendSettings(), None))}
    for event in lanes_left_out(misfits, choice.lanes, choice.lanes_are_named):
        tell(f"Leaving out lane {event.lane}. {event.reason}")
    return set(misfits)


def _matrix(choice: Choice, most_shards: int) -> list[dict[str, object]]:
    entries: list[dict[str, object]] = []
    for lane in choice.lanes:
        parts = max(1, min(most_shards, sum(job.lane is lane and job.starts_process for job in choice.jobs)))
        runner = list(lane.runner) if len(lane.runner) > 1 else (*lane.runner, "self-hosted")[0]
        shared = {
            "lane": lane.name,
            "cards": lane.cards,
            "chip": lane.chip or "",
            "runner": runner,
            "image": lane.image or "",
        }
        entries += [
            {**shared, "shard": f"{index}/{parts}", "name": f"{lane.name}-{index}"} for index in range(1, parts + 1)
        ]
    return entries


def _target(job: Job) -> str:
    return job.only[0] if len(job.only) == 1 else job.file


def _needing_a_card(jobs: Sequence[Job]) -> list[dict[str, str]]:
    """List the files and node ids that a run would set aside, each with its lane and its reason."""
    return [
        {"lane": job.lane.name, "test": test, "reason": reason}
        for job in jobs
        if job.skip_reason is None
        for test, reason in (job.all_needs_card or job.needs_card).items()
        if not job.only or any(covers_node(node, test) for node in job.only)
    ]


def _print_json(slots: Sequence[Slot], jobs: Sequence[Job], set_aside: Sequence[Mapping[str, str]]) -> None:
    listed = [
        {
            "lane": jobs[slot.task.key].lane.name,
            "target": _target(jobs[slot.task.key]),
            "cards": [card.id for card in slot.cards],
            "start": slot.start,
            "seconds": slot.task.seconds,
            "exclusive": slot.task.need.alone,
            "tests": jobs[slot.task.key].only,
        }
        for slot in slots
    ]
    plan: dict[str, object] = {"seconds": max((slot.end for slot in slots), default=0), "jobs": listed}
    if set_aside:
        plan["needs_card"] = set_aside
    print(json.dumps(plan, indent=2))


def _print_text(slots: Sequence[Slot], jobs: Sequence[Job], cards: int) -> None:
    width = max([len("cards"), *(len(format_ids(slot.cards)) for slot in slots)])
    print(f"{'start':>8} {'takes':>8}  {'cards':<{width}}  job")
    for slot in slots:
        job, alone = jobs[slot.task.key], ", exclusive" * slot.task.need.alone
        times = f"{clock(slot.start):>8} {clock(slot.task.seconds):>8}"
        print(one_line(f"{times}  {format_ids(slot.cards):<{width}}  {_target(job)} [{job.lane.name}{alone}]"))
    length = max((slot.end for slot in slots), default=0)
    busy = sum(slot.task.seconds * len(slot.cards) for slot in slots) / (length * cards or 1)
    serial = clock(sum(slot.task.seconds for slot in slots))
    taking = "1 job takes" if len(slots) == 1 else f"{len(slots)} jobs take"
    print(f"{taking} {clock(length)} on {counted(cards, 'card')}, {busy:.0%} busy; one at a time, {serial}.")
