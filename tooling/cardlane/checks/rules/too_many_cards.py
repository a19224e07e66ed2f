"""Report a test that needs more cards than its lane or its `cards` marker gives."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cardlane.checks.analysis.card_demand import CardCounter, CardDemand, engine_factors, multiply
from cardlane.checks.analysis.launches import options_in
from cardlane.checks.analysis.server_yaml import command_lines
from cardlane.checks.context import CheckContext
from cardlane.checks.documents import SUFFIXES
from cardlane.checks.files import join_path
from cardlane.checks.interpreter.trace import Trace
from cardlane.checks.layout import overlap
from cardlane.checks.rule import make_finding
from cardlane.checks.values import Location, Opaque, as_integer
from cardlane.config import Lane
from cardlane.findings import Finding
from cardlane.lanes import Job
from cardlane.lanes.patterns import covers_node
from cardlane.node_id import NodeId

RULE = "too-many-cards"


class _Shortage(NamedTuple):
    """One case of a test that needs more cards than it gets."""

    trace: Trace
    demand: CardDemand
    # What gives too few cards, and how to change that.
    limit: str
    cure: str


def check(context: CheckContext) -> Iterator[Finding]:
    # The cases of one test follow each other.
    for (_, test), cases in itertools.groupby(context.traces, lambda trace: (trace.file, trace.test)):
        if test is None:
            continue
        shortages = _find_shortages(context, test, cases)
        if shortages:
            yield _report(test, max(shortages, key=lambda shortage: shortage.demand.cards))
    for lane in context.project.lanes.values():
        for path in _yaml_files_named_by(context, lane):
            yield from _check_yaml_file(context, lane, path)


def _find_shortages(context: CheckContext, test: str, cases: Iterable[Trace]) -> list[_Shortage]:
    shortages = []
    for trace in cases:
        lanes = _lanes_of_case(context, trace, test)
        marker = _demand_of_marker(trace)
        if not lanes and not marker:
            continue
        demand = CardCounter(trace, context.project.check.launchers).peak()
        _note_unknown_sizes(context, trace)

        if marker and demand and demand.cards > marker.cards:
            limit = f"its `cards` marker has {marker.cards}"
            shortages.append(_Shortage(trace, demand, limit, "Raise the number in the marker"))
        elif marker and (demand is None or marker.cards > demand.cards):
            demand = marker

        small_lanes = [lane for lane in lanes if demand and demand.cards > lane.cards]
        if trace.counts_cards and len(small_lanes) < len(lanes):
            # The test skips itself where it has too few cards, and it does run in another lane.
            return []
        if demand and small_lanes:
            limit = f"lane {small_lanes[0].name} has {small_lanes[0].cards}"
            shortages.append(_Shortage(trace, demand, limit, "Move the test to a larger lane"))
    return shortages


def _report(test: str, shortage: _Shortage) -> Finding:
    cause = f"needs too many cards: {shortage.demand.arithmetic}, {shortage.limit}"
    cure = f"{shortage.cure}, or make the test use fewer cards"
    return make_finding(RULE, _choose_location(shortage.trace, shortage.demand), test, cause, cure)


def _choose_location(trace: Trace, demand: CardDemand) -> Location:
    """Point to a size that the test itself has, or else to the call that led to the launch."""
    for location in demand.locations:
        if location.path == trace.file and location.line in trace.lines:
            return location
    return demand.test_line


def _demand_of_marker(trace: Trace) -> CardDemand | None:
    """Return what the nearest `cards` marker asks for."""
    markers = [mark for mark in trace.marks if mark.short_name == "cards"]
    if not markers:
        return None
    cards = as_integer(markers[0].argument(0, "n"))
    if not cards:
        return None
    return CardDemand(cards, f"cards({cards})", markers[0].test_line, is_stated=True)


def _lanes_of_case(context: CheckContext, trace: Trace, test: str) -> list[Lane]:
    """Return the lanes that run a case. If lanes divide a test by case, a case with an unknown id is in none."""
    name = test
    if trace.case_id is not None:
        name = f"{test}[{trace.case_id}]"
    node_id = str(NodeId(trace.file, name))
    return [job.lane for job in context.layout.jobs_running(trace.file, test) if _certainly_runs(job, node_id)]


def _certainly_runs(job: Job, node_id: str) -> bool:
    if job.only and not any(covers_node(selected, node_id) for selected in job.only):
        return False
    if any(overlap(excluded, node_id) for excluded in job.without):
        return False
    return not any(covers_node(skipped, node_id) for skipped in job.skips)


def _note_unknown_sizes(context: CheckContext, trace: Trace) -> None:
    for launch in context.launches(trace):
        for name, value in engine_factors(launch.settings).items():
            if isinstance(value, Opaque | str) and as_integer(value) is None:
                context.project_files.note(launch.call.test_line, f"the {name} size of this launch")


def _yaml_files_named_by(context: CheckContext, lane: Lane) -> Iterator[str]:
    """Yield the chosen files that a lane's `env` names, by their path or by a name that only one file has."""
    for value in lane.env.values():
        if not value.endswith(SUFFIXES):
            continue
        name = join_path(".", value)
        paths = [path for path in context.project_files.files if path == name or path.endswith(f"/{name}")]
        if len(paths) == 1 and context.covers(paths[0]):
            yield paths[0]


def _check_yaml_file(context: CheckContext, lane: Lane, path: str) -> Iterator[Finding]:
    for words in command_lines(context.documents.load(path)):
        settings = dict(options_in(words))
        demand = multiply(engine_factors(settings), Location(path, 1))
        if demand.cards > lane.cards:
            limit = f"lane {lane.name} has {lane.cards}"
            cause = f"gives this file to its tests, and the file needs too many cards: {demand.arithmetic}, {limit}"
            yield make_finding(RULE, demand.locations[0], lane.name, cause, "Give the lane more cards")
