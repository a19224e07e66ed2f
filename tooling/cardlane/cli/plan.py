"""Show the schedule for a host of N cards. It needs no card, and imports no test."""

import argparse
import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

from cardlane.cli.choosing import choose_from_options, narrow_from_options, take_row
from cardlane.cli.options import TESTS, card_count
from cardlane.cli.plan_matrix import MATRIX_ARGUMENTS, check_matrix_options, make_matrix_request, print_matrix
from cardlane.cli.plan_output import print_json, print_text
from cardlane.config import CHIPS, AscendSettings, Project, normalize_chip
from cardlane.config.lane_table import MAX_CARDS
from cardlane.devices.cards import Card
from cardlane.errors import Status, UsageError, tell
from cardlane.events import LaneLeftOut
from cardlane.lanes import Job, split_pytest_args
from cardlane.lanes.durations import estimates, read_durations
from cardlane.leases.ports import ports_set_in
from cardlane.runner.choose import Choice
from cardlane.scheduling.needs import Host, Need, leave_out_what_cannot_fit, need_of, why_it_cannot_fit
from cardlane.scheduling.plan import Task, schedule
from cardlane.store.history import read_history
from cardlane.store.run_folder import claim_folder

ARGUMENTS: dict[str, dict[str, Any]] = {
    **TESTS,
    "--cards": {"metavar": "N", "type": card_count, "help": "the host's cards"},
    "--chip": {"choices": CHIPS, "type": normalize_chip, "help": "the host's chip; without it, chips are ignored"},
    "--backend": {"choices": ("ascend", "virtual"), "help": "`virtual` sets aside the tests that need a card"},
    "--json": {"action": "store_true", "help": "the same as --format json"},
    "--format": {"choices": ("text", "json", "github"), "help": "`github` is a job matrix, and needs no --cards"},
    **MATRIX_ARGUMENTS,
}


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    output_format = _choose_format(options)
    _check_options(options, output_format)
    tool_args = take_row(project, options, tool_args)
    options.backend = options.backend or "ascend"
    if output_format == "github":
        _plan_matrix(project, options, tool_args)
    else:
        _plan_host(project, options, tool_args, output_format)
    return Status.PASSED


def _plan_matrix(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> None:
    with contextlib.ExitStack() as stack:
        folder = None
        if options.out:
            # The folder is claimed first, so that an earlier plan doesn't survive one that fails.
            folder = stack.enter_context(claim_folder(project.root, options.out.absolute()))
        selection, pytest_args = split_pytest_args(tool_args, project.root)
        selection = dataclasses.replace(selection, allows_unit_tests=True)
        choice = choose_from_options(project, options, selection, pytest_args)
        choice = narrow_from_options(choice, project, options, options.backend, pytest_args)
        left_out = []
        if options.cards:
            left_out = _find_misfits(
                choice, _imagine_host(options.cards, options.chip), _make_need_finder(options.chip)
            )
        request = make_matrix_request(options, pytest_args, is_selective=selection.filters_tests)
        print_matrix(project, choice, request, left_out, folder, options.github_output)


def _plan_host(project: Project, options: argparse.Namespace, tool_args: Sequence[str], output_format: str) -> None:
    selection, pytest_args = split_pytest_args(tool_args, project.root)
    choice = choose_from_options(project, options, selection, pytest_args)
    choice = narrow_from_options(choice, project, options, options.backend, pytest_args)
    find_need = _make_need_finder(options.chip)
    host = _imagine_host(options.cards, options.chip)
    choice = choice.without(_find_misfits(choice, host, find_need))

    measured = read_history(project.root, options.backend).measured(project.root)
    seconds = estimates(choice.jobs, read_durations(project.root), measured)
    tasks = []
    for index, job in enumerate(choice.jobs):
        if job.starts_process:
            tasks.append(Task(index, find_need(job), seconds[index]))
    slots = schedule(tasks, host, None)
    if output_format == "json":
        print_json(slots, choice)
    else:
        print_text(slots, choice, options.cards)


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
    check_matrix_options(options, is_matrix=is_matrix)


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


def _find_misfits(choice: Choice, host: Host, find_need: Callable[[Job], Need]) -> list[LaneLeftOut]:
    """Find the lanes that don't fit the host, and tell the user of each."""
    needs = [(job, find_need(job)) for job in choice.jobs if job.starts_process]
    find_reason = functools.partial(why_it_cannot_fit, host=host, settings=AscendSettings(), max_cards=None)
    left_out = leave_out_what_cannot_fit(needs, find_reason, choice.lanes, choice.lanes_are_named)
    for event in left_out:
        tell(f"Leaving out lane {event.subject}. {event.reason}")
    return left_out
