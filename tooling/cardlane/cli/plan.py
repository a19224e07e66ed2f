"""Show the schedule for a host of N cards. It needs no card, and imports no test."""

import argparse
import functools
import json
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cardlane.cli.choosing import choose_from_options, narrow_from_options
from cardlane.cli.options import MOST_SHARDS, TESTS, card_count
from cardlane.config import CHIPS, AscendSettings, Lane, Project
from cardlane.config.lane_table import MAX_CARDS
from cardlane.config.placeholders import fill_placeholders
from cardlane.devices.cards import Card
from cardlane.errors import Status, UsageError, tell
from cardlane.lanes import Job, split_pytest_args
from cardlane.lanes.commands import list_command_words, spell_for_command
from cardlane.lanes.durations import estimates, read_durations
from cardlane.lanes.patterns import covers_node
from cardlane.leases.ports import ports_set_in
from cardlane.runner.choose import Choice
from cardlane.scheduling.needs import (
    Host,
    Need,
    format_ids,
    leave_out_what_cannot_fit,
    need_of,
    why_it_cannot_fit,
)
from cardlane.scheduling.plan import Slot, Task, schedule
from cardlane.store.history import read_history
from cardlane.text import clock, counted, one_line

MOST_MATRIX_ROWS = 256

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
    output_format = _choose_format(options)
    _check_options(options, output_format)
    selection, pytest_args = split_pytest_args(tool_args, project.root)
    choice = choose_from_options(project, options, selection, pytest_args)
    choice = narrow_from_options(choice, project, options, options.backend, pytest_args)
    find_need = _make_need_finder(options.chip)
    host = _imagine_host(options.cards or 0, options.chip)
    if options.cards:
        choice = _keep_what_fits(choice, host, find_need)
    if output_format == "github":
        print(json.dumps({"include": _build_matrix(choice, options.shards)}))
        return Status.PASSED

    measured = read_history(project.root, options.backend).measured(project.root)
    seconds = estimates(choice.jobs, read_durations(project.root), measured)
    tasks = []
    for index, job in enumerate(choice.jobs):
        if job.starts_process:
            tasks.append(Task(index, find_need(job), seconds[index]))
    slots = schedule(tasks, host, None)
    set_aside = _list_tests_needing_a_card(choice.jobs)
    if output_format == "json":
        _print_json(slots, choice.jobs, set_aside)
    else:
        _print_table(slots, choice.jobs, set_aside)
        _print_totals(slots, options.cards)
    return Status.PASSED


def _choose_format(options: argparse.Namespace) -> str:
    if options.format:
        return str(options.format)
    if options.json:
        return "json"
    return "text"


def _check_options(options: argparse.Namespace, output_format: str) -> None:
    is_matrix = output_format == "github"
    if options.cards is None and not is_matrix:
        raise UsageError("`cardlane plan` needs --cards N, the number of cards to plan for.")
    if options.cards and options.cards > MAX_CARDS:
        raise UsageError(f"--cards is over the limit of {MAX_CARDS}.")
    if not 1 <= options.shards <= MOST_SHARDS or (options.shards > 1 and not is_matrix):
        raise UsageError(
            f"--shards takes 1 to {MOST_SHARDS}, and is for --format github.", "To plan one shard, use --shard I/N."
        )
    if options.shard and is_matrix:
        raise UsageError(
            "A matrix contains every shard, so --format github takes no --shard.", "Cut lanes with --shards N."
        )


def _make_need_finder(chip: str | None) -> Callable[[Job], Need]:
    """Return a function that gives a job's need on a host with this chip."""
    # Copied once, because reading `os.environ` is slow.
    inherited = dict(os.environ)

    def find_need(job: Job) -> Need:
        return need_of(job, ports_set_in(inherited | dict(job.lane.env)), any_chip=chip is None)

    return find_need


def _imagine_host(size: int, chip: str | None) -> Host:
    """Make up an idle, healthy host."""
    cards_per_npu = 1
    if chip == "a3":
        cards_per_npu = 2
    cards = []
    for number in range(size):
        npu_id, chip_id = divmod(number, cards_per_npu)
        cards.append(Card(number, npu_id, chip_id, "", chip or "unknown", "OK", 0, 0, phy_id=number))
    return Host(cards, cards)


def _keep_what_fits(choice: Choice, host: Host, find_need: Callable[[Job], Need]) -> Choice:
    """Tell the user what doesn't fit the host, and return the rest."""
    needs = [(job, find_need(job)) for job in choice.jobs if job.starts_process]
    find_reason = functools.partial(why_it_cannot_fit, host=host, settings=AscendSettings(), max_cards=None)
    jobs = choice.jobs
    for event in leave_out_what_cannot_fit(needs, find_reason, choice.lanes, choice.lanes_are_named):
        tell(f"Leaving out lane {event.subject}. {event.reason}")
        jobs = [job for job in jobs if not event.covers(job.lane.name, job.lane.cards)]
    return choice.with_only(jobs)


def _build_matrix(choice: Choice, most_shards: int) -> list[dict[str, object]]:
    """List the jobs of a GitHub Actions matrix: one for each shard of each lane."""
    entries: list[dict[str, object]] = []
    for lane, shard_count in zip(choice.lanes, _count_shards(choice, most_shards), strict=True):
        sizes = [job.lane.cards for job in choice.jobs if job.lane.name == lane.name and job.starts_process]
        for index in range(1, shard_count + 1):
            entries.append(
                {
                    "lane": lane.name,
                    "cards": max(sizes, default=lane.cards),
                    "chip": lane.chip or "",
                    "runner": _choose_runs_on(lane),
                    "image": lane.image or "",
                    "shard": f"{index}/{shard_count}",
                    "name": f"{lane.name}-{index}",
                }
            )
    return entries


def _count_shards(choice: Choice, most_shards: int) -> list[int]:
    """Return the number of shards of each lane. Where they would be too many for GitHub, the largest numbers shrink."""
    if len(choice.lanes) > MOST_MATRIX_ROWS:
        raise UsageError(
            f"A matrix may have {MOST_MATRIX_ROWS} jobs, and there are {len(choice.lanes)} lanes.",
            "Name some of the lanes, and make a second matrix for the others.",
        )
    job_counts = Counter(job.lane.name for job in choice.jobs if job.starts_process)
    counts = [max(1, min(most_shards, job_counts[lane.name])) for lane in choice.lanes]
    wanted_rows = sum(counts)
    for _ in range(wanted_rows - MOST_MATRIX_ROWS):
        counts[counts.index(max(counts))] -= 1
    if wanted_rows > MOST_MATRIX_ROWS:
        tell(
            f"GitHub allows {MOST_MATRIX_ROWS} jobs in a matrix, so some lanes get fewer shards. Every test still runs."
        )
    return counts


def _choose_runs_on(lane: Lane) -> str | list[str]:
    if not lane.runner:
        return "self-hosted"
    if len(lane.runner) == 1:
        return lane.runner[0]
    return list(lane.runner)


def _name_target(job: Job) -> str:
    """Name the job's file. A plain job of one test is named after that test."""
    is_plain = not (job.variant or job.lane.command or job.lane.auto_cards)
    if is_plain and len(job.only) == 1:
        return job.only[0]
    return job.file


def _list_planned_words(job: Job) -> dict[str, object]:
    """Say how a job runs, as far as it differs from plain pytest in the root. Only `{file}` and `{cards}` are known."""
    lane = job.lane
    values = {"file": spell_for_command(job.file, lane), "cards": str(lane.cards)}
    entry: dict[str, object] = {}
    if job.variant:
        entry["variant"] = job.variant.name
    if lane.command:
        entry["command"] = [fill_placeholders(word, values) for word in list_command_words(lane)]
    elif lane.args:
        entry["args"] = [fill_placeholders(word, values) for word in lane.args]
    if lane.cwd != ".":
        entry["cwd"] = lane.cwd
    return entry


def _list_tests_needing_a_card(jobs: Sequence[Job]) -> list[dict[str, str]]:
    """List the files and node ids that a run would set aside, each with its lane and its reason."""
    entries = []
    for job in jobs:
        if job.skip_reason is not None:
            continue
        reasons = job.all_needs_card or job.needs_card
        variant = {}
        if job.variant:
            variant["variant"] = job.variant.name
        for test, reason in reasons.items():
            if not job.only or any(covers_node(node, test) for node in job.only):
                entries.append({"lane": job.lane.name, "test": test, "reason": reason, **variant})
    return entries


def _print_json(slots: Sequence[Slot], jobs: Sequence[Job], set_aside: Sequence[Mapping[str, str]]) -> None:
    entries = []
    for slot in slots:
        job = jobs[slot.task.key]
        entries.append(
            {
                "lane": job.lane.name,
                "target": _name_target(job),
                "cards": [card.id for card in slot.cards],
                "start": slot.start,
                "seconds": slot.task.seconds,
                "exclusive": slot.task.need.alone,
                "tests": job.only or [test for test in job.known_tests if job.may_run(test)],
                **_list_planned_words(job),
            }
        )
    plan: dict[str, object] = {"seconds": max((slot.end for slot in slots), default=0), "jobs": entries}
    if set_aside:
        plan["needs_card"] = set_aside
    print(json.dumps(plan, indent=2))


def _print_table(slots: Sequence[Slot], jobs: Sequence[Job], set_aside: Sequence[Mapping[str, str]]) -> None:
    for entry in set_aside:
        group = "/".join(entry[key] for key in ("lane", "variant") if key in entry)
        print(one_line(f"needs-card: {entry['test']} [{group}]: {entry['reason']}"))
    card_lists = [format_ids(slot.cards) for slot in slots]
    width = max(map(len, ["cards", *card_lists]))
    print(f"{'start':>8} {'takes':>8}  {'cards':<{width}}  job")
    for slot, cards in zip(slots, card_lists, strict=True):
        job = jobs[slot.task.key]
        label = job.group
        if slot.task.need.alone:
            label += ", exclusive"
        times = f"{clock(slot.start):>8} {clock(slot.task.seconds):>8}"
        print(one_line(f"{times}  {cards:<{width}}  {_name_target(job)} [{label}]"))


def _print_totals(slots: Sequence[Slot], cards: int) -> None:
    length = max((slot.end for slot in slots), default=0)
    busy = 0.0
    if length:
        busy = sum(slot.task.seconds * len(slot.cards) for slot in slots) / (length * cards)
    serial = sum(slot.task.seconds for slot in slots)
    jobs_take = f"{len(slots)} jobs take"
    if len(slots) == 1:
        jobs_take = "1 job takes"
    print(f"{jobs_take} {clock(length)} on {counted(cards, 'card')}, {busy:.0%} busy; one at a time, {clock(serial)}.")
