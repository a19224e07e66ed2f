"""Print the schedule of `cardlane plan`, as a table or as JSON."""

import dataclasses
import json
from collections.abc import Iterator, Sequence

from cardlane.config.placeholders import fill_placeholders
from cardlane.lanes import Job
from cardlane.lanes.commands import list_command_words, spell_for_command
from cardlane.lanes.patterns import covers_node
from cardlane.phrases import clock, counted, name_some
from cardlane.runner.choose import Choice
from cardlane.scheduling.needs import format_ids
from cardlane.scheduling.plan import Slot
from cardlane.text import one_line


def _name_target(job: Job) -> str:
    """Name the job's file. A plain job of one test is named after that test."""
    is_plain = not (job.variant or job.lane.command or job.lane.auto_cards)
    if is_plain and len(job.only) == 1:
        return job.only[0]
    return job.file


def _list_planned_words(job: Job) -> dict[str, object]:
    """Say why a job runs, and how it differs from plain pytest in the root. Only `{file}` and `{cards}` are known."""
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
    if job.chosen_because:
        entry["chosen_because"] = job.chosen_because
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


def print_json(slots: Sequence[Slot], choice: Choice) -> None:
    """Print the jobs in the order of their start, and all that is left out."""
    entries = []
    for slot in slots:
        job = choice.jobs[slot.task.key]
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
    set_aside = _list_tests_needing_a_card(choice.jobs)
    if set_aside:
        plan["needs_card"] = set_aside
    if choice.since is not None:
        plan["since"] = choice.since
        plan["unaffected"] = [dataclasses.asdict(job) for job in choice.unaffected]
    if choice.left_to_unit:
        plan["left_to_unit"] = choice.left_to_unit
    if choice.stale_entries:
        plan["stale_entries"] = choice.stale_entries
    print(json.dumps(plan, indent=2))


def print_text(slots: Sequence[Slot], choice: Choice, cards: int) -> None:
    """Print what is left out, the table of the jobs, and a last line with the totals."""
    _print_left_out(choice)
    if choice.since is not None and not slots:
        totals = f"Nothing to run: the changes since {choice.since} affect no job."
    else:
        _print_table(slots, choice.jobs)
        totals = _format_totals(slots, cards)
    print(one_line(" ".join([totals, *_list_remarks(choice)])))


def _print_left_out(choice: Choice) -> None:
    for entry in _list_tests_needing_a_card(choice.jobs):
        group = "/".join(entry[key] for key in ("lane", "variant") if key in entry)
        print(one_line(f"needs-card: {entry['test']} [{group}]: {entry['reason']}"))
    for job in choice.unaffected:
        group = "/".join(name for name in (job.lane, job.variant) if name)
        print(one_line(f"unaffected: {name_some(job.tests, 1) or job.target} [{group}]"))


def _list_remarks(choice: Choice) -> Iterator[str]:
    if choice.since is not None:
        yield f"Left out as unaffected: {counted(len(choice.unaffected), 'job')}."
    if choice.left_to_unit:
        yield f"Left to `cardlane unit`: {len(choice.left_to_unit)} of the list."
    if choice.stale_entries:
        yield f"Stale: {len(choice.stale_entries)} of the list."


def _print_table(slots: Sequence[Slot], jobs: Sequence[Job]) -> None:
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
        if job.chosen_because:
            print(one_line(f"{'':{len(times) + width + 4}}  because {job.chosen_because}"))


def _format_totals(slots: Sequence[Slot], cards: int) -> str:
    length = max((slot.end for slot in slots), default=0)
    busy = 0.0
    if length:
        busy = sum(slot.task.seconds * len(slot.cards) for slot in slots) / (length * cards)
    serial = sum(slot.task.seconds for slot in slots)
    jobs_take = f"{len(slots)} jobs take"
    if len(slots) == 1:
        jobs_take = "1 job takes"
    return f"{jobs_take} {clock(length)} on {counted(cards, 'card')}, {busy:.0%} busy; one at a time, {clock(serial)}."
