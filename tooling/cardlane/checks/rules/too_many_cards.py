"""A test that needs more cards than its lane or its `cards` marker gives."""

import itertools
from collections.abc import Iterator

from cardlane.checks.analysis.card_demand import CardDemand, Demand, engine_factors, product
from cardlane.checks.analysis.launches import options_in
from cardlane.checks.analysis.server_yaml import command_lines
from cardlane.checks.context import CheckContext
from cardlane.checks.documents import SUFFIXES
from cardlane.checks.files import joined, make_finding
from cardlane.checks.interpreter.objects import Trace
from cardlane.checks.values import Location, Opaque, as_integer
from cardlane.config import Lane
from cardlane.findings import Finding
from cardlane.lanes.patterns import covers_node

RULE = "too-many-cards"


def check(context: CheckContext) -> Iterator[Finding]:
    for (_, test), group in itertools.groupby(context.traces, lambda trace: (trace.file, trace.test)):
        if test:
            yield from _check_test(context, test, list(group))
    for lane in context.project.lanes.values():
        yield from _check_steering(context, lane)


def _check_test(context: CheckContext, test: str, cases: list[Trace]) -> Iterator[Finding]:
    shortfalls = []
    for trace in cases:
        lanes = _lanes(context, trace, test)
        marker = next((mark for mark in trace.marks if mark.short_name == "cards"), None)
        marked = as_integer(marker.argument(0, "n")) if marker else None
        if not lanes and not marked:
            continue
        need = Demand(trace, context.project.check.launchers).peak()
        _note_unknown_sizes(context, trace)
        if need and marked and need.cards > marked:
            shortfalls.append((need, trace, f"its `cards` marker has {marked}", "Raise the marker"))
        if marker and marked and (not need or marked > need.cards):
            need = CardDemand(marked, f"cards({marked})", marker.site)
        short = [lane for lane in lanes if need and need.cards > lane.cards]
        if trace.counts_cards and len(short) < len(lanes):
            # It skips itself where cards are lacking, and does run elsewhere.
            return
        if need and short:
            shortfalls.append((need, trace, f"lane {short[0].name} has {short[0].cards}", "Move it to a larger lane"))
    if shortfalls:
        need, trace, limit, cure = max(shortfalls, key=lambda it: it[0].cards)
        own = (place for place in (*need.places, need.site) if place.path == trace.file and place.line in trace.span)
        cause = f"needs too many cards: {need.arithmetic}, {limit}"
        yield make_finding(RULE, next(own, need.site), test, cause, f"{cure}, or shrink it")


def _lanes(context: CheckContext, trace: Trace, test: str) -> list[Lane]:
    """Where lanes divide a test by case, one whose id can't be told is in none."""
    node = f"{trace.file}::{test}"
    case = node if trace.case is None else f"{node}[{trace.case}]"
    return [
        job.lane
        for job in context.layout.jobs_running(trace.file, test)
        if (not job.only or any(covers_node(own, case) for own in job.only))
        and not any(covers_node(gone, case) or covers_node(case, gone) for gone in job.without)
        and not any(covers_node(skipped, case) for skipped in job.skips)
    ]


def _note_unknown_sizes(context: CheckContext, trace: Trace) -> None:
    for launch in context.launches(trace):
        for name, value in engine_factors(launch.settings).items():
            if isinstance(value, Opaque) or (isinstance(value, str) and as_integer(value) is None):
                context.project_files.note(launch.call.site, f"the {name} size of this launch")


def _check_steering(context: CheckContext, lane: Lane) -> Iterator[Finding]:
    """A YAML file that the lane's `env` names, by its path or by a name that only one file has."""
    for value in (joined(".", value) for value in lane.env.values() if value.endswith(SUFFIXES)):
        paths = [path for path in context.project_files.files if path == value or path.endswith(f"/{value}")]
        if len(paths) == 1 and context.covers(path := paths[0]):
            for words in command_lines(context.documents.load(path)):
                need = product(engine_factors(dict(options_in(words))), Location(path, 1))
                if need.cards > lane.cards:
                    cause = f"steers its tests to too many cards: {need.arithmetic}, lane {lane.name} has {lane.cards}"
                    yield make_finding(RULE, need.places[0], lane.name, cause, "Give the lane more cards")
