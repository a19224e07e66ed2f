"""Report a test, a file or a command that needs more cards than it gets."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cardlane.agent.card_words import OUR_MARKER, find_marked_size
from cardlane.checks.analysis.card_demand import PROCESS_COUNTS, CardCounter, CardDemand, engine_factors, multiply
from cardlane.checks.analysis.lane_sizes import LaneSizes, Limit
from cardlane.checks.analysis.launches import options_in
from cardlane.checks.analysis.server_yaml import command_lines
from cardlane.checks.config_lines import CONFIG_FILE, locate_in_config
from cardlane.checks.context import CheckContext
from cardlane.checks.documents import SUFFIXES
from cardlane.checks.files import join_path
from cardlane.checks.interpreter.trace import Trace
from cardlane.checks.layout import overlap
from cardlane.checks.rule import make_finding
from cardlane.checks.values import Location, Opaque, as_integer
from cardlane.findings import Finding
from cardlane.lanes import Job
from cardlane.lanes.commands import list_command_words
from cardlane.lanes.patterns import covers_node
from cardlane.node_id import NodeId

RULE = "too-many-cards"


class _Shortage(NamedTuple):
    """One case of a test that needs more cards than it gets."""

    trace: Trace
    demand: CardDemand
    limit: Limit


def check(context: CheckContext) -> Iterator[Finding]:
    sizes = LaneSizes(context)
    reported = set()
    # The cases of one test follow each other.
    for (file, test), cases in itertools.groupby(context.traces, lambda trace: (trace.file, trace.test)):
        if test is None:
            continue
        shortages = _find_shortages(context, sizes, test, cases)
        if shortages:
            reported.add(NodeId(file, test))
            worst = max(shortages, key=lambda shortage: shortage.demand.cards)
            yield _report(test, _choose_location(worst.trace, worst.demand), worst.demand, worst.limit)
    yield from _check_own_markers(context, sizes, reported)
    for job in _list_settings_of_lanes(context):
        yield from _check_command(context, sizes, job)
        for path in _yaml_files_named_by(context, job):
            yield from _check_yaml_file(context, sizes, job, path)


def _find_shortages(context: CheckContext, sizes: LaneSizes, test: str, cases: Iterable[Trace]) -> list[_Shortage]:
    shortages = []
    for trace in cases:
        node_id = _name_case(trace, test)
        jobs = [job for job in context.layout.jobs_running(trace.file, test) if _certainly_runs(job, node_id)]
        marker = _find_marker(trace, (OUR_MARKER, *context.project.cards_markers))
        if not jobs and not marker:
            continue
        demand = CardCounter(trace, context.project.check.launchers, context.modules).peak()
        _note_unknown_sizes(context, trace)

        if marker and demand and demand.cards > marker.cards:
            name = marker.formula.partition("(")[0]
            limit = Limit(marker.cards, f"its `{name}` marker has {marker.cards}", "Raise the number in the marker")
            shortages.append(_Shortage(trace, demand, limit))
        elif marker and (demand is None or marker.cards > demand.cards):
            demand = marker
        if demand is None or demand.cards == 1:
            continue

        limits = [sizes.find_limit(job, node_id) for job in jobs]
        too_small = [limit for limit in limits if demand.cards > limit.cards]
        if trace.counts_cards and len(too_small) < len(limits):
            # The test skips itself where it has too few cards, and it does run in another lane.
            return []
        if too_small:
            shortages.append(_Shortage(trace, demand, too_small[0]))
    return shortages


def _check_own_markers(context: CheckContext, sizes: LaneSizes, reported: set[NodeId]) -> Iterator[Finding]:
    """Report each test for which a marker of the project asks more than any of its jobs has.

    Such a test usually skips itself. It needn't start anything, so it may have no trace.
    """
    markers = context.project.cards_markers
    for module in context.tests:
        if not any(marker in module.text for marker in markers):
            continue
        jobs = context.layout.jobs.get(module.path, [])
        for test in itertools.chain.from_iterable(map(sizes.list_declared, jobs[:1])):
            function = NodeId.parse(test.node_id).function
            marker = test.marker
            if marker is None or marker.name not in markers or not marker.cards or function in reported:
                continue
            limits = [sizes.find_limit(job, test.node_id) for job in jobs if _certainly_runs(job, test.node_id)]
            if limits and all(marker.cards > limit.cards for limit in limits):
                reported.add(function)
                demand = CardDemand(marker.cards, f"{marker.name}({marker.cards})", marker.location, is_stated=True)
                yield _report(str(function.name), marker.location, demand, limits[0])


def _report(test: str, location: Location, demand: CardDemand, limit: Limit) -> Finding:
    cause = f"needs too many cards: {demand.arithmetic}, {limit.description}"
    return make_finding(RULE, location, test, cause, f"{limit.cure}, or make the test use fewer cards")


def _choose_location(trace: Trace, demand: CardDemand) -> Location:
    """Point to a size that the test itself has, or else to the call that led to the launch."""
    for location in demand.locations:
        if location.path == trace.file and location.line in trace.lines:
            return location
    return demand.test_line


def _find_marker(trace: Trace, names: tuple[str, ...]) -> CardDemand | None:
    """Return what the nearest card marker asks for."""
    markers = [mark for mark in trace.marks if mark.short_name in names]
    if not markers:
        return None
    cards = find_marked_size(markers[0].args, markers[0].keywords)
    if not cards:
        return None
    return CardDemand(cards, f"{markers[0].short_name}({cards})", markers[0].test_line, is_stated=True)


def _name_case(trace: Trace, test: str) -> str:
    """Return the node id of a case, or that of its test if the case's id is unknown."""
    if trace.case_id is None:
        return str(NodeId(trace.file, test))
    return str(NodeId(trace.file, f"{test}[{trace.case_id}]"))


def _certainly_runs(job: Job, node_id: str) -> bool:
    """Tell whether a job runs a case. If lanes divide a test by case, a case with an unknown id is in none."""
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


def _list_settings_of_lanes(context: CheckContext) -> list[Job]:
    """Return one job for each lane and variant, which stands for its settings."""
    lanes = context.project.lanes.values()
    jobs = {lane.name: Job(lane, lane.name) for lane in lanes if not lane.variants}
    if any(lane.variants for lane in lanes):
        all_jobs = itertools.chain.from_iterable(context.layout.jobs.values())
        jobs |= {job.group: job for job in all_jobs if job.variant}
    return list(jobs.values())


def _check_command(context: CheckContext, sizes: LaneSizes, job: Job) -> Iterator[Finding]:
    """Report a command that starts more ranks than its lane has cards."""
    if not job.lane.command or not context.covers(CONFIG_FILE):
        return
    words = list_command_words(job.lane)
    for name, value in options_in(words):
        ranks = as_integer(value)
        if name not in PROCESS_COUNTS or not ranks:
            continue
        limit = sizes.find_limit_of_job(job)
        description = limit.description
        if job.lane.auto_cards:
            description = f'lane {job.lane.name} has `cards = "auto"`, and so may give it {limit.cards}'
        if ranks > limit.cards:
            option = next(word for word in words if name in word.replace("-", "_"))
            location = locate_in_config(context.documents, job.lane.name, option)
            cause = f"needs too many cards: its command starts {ranks} ranks, {description}"
            cure = f"Write `{{cards}}` for the number of ranks, or set `cards = {ranks}`"
            yield make_finding(RULE, location, job.group, cause, cure)


def _yaml_files_named_by(context: CheckContext, job: Job) -> Iterator[str]:
    """Yield the chosen files that a lane's `env` names, by their path or by a name that only one file has."""
    if job.lane.auto_cards:
        # What a job of such a lane gets depends on its tests.
        return
    if job.variant and job.variant.file:
        if job.variant.file.lower().endswith(SUFFIXES) and context.covers(job.variant.file):
            yield job.variant.file
        return
    for value in job.lane.env.values():
        if not value.endswith(SUFFIXES):
            continue
        name = join_path(".", value)
        paths = [path for path in context.project_files.files if path == name or path.endswith(f"/{name}")]
        if len(paths) == 1 and context.covers(paths[0]):
            yield paths[0]


def _check_yaml_file(context: CheckContext, sizes: LaneSizes, job: Job, path: str) -> Iterator[Finding]:
    limit = sizes.find_limit_of_job(job)
    for words in command_lines(context.documents.load(path)):
        settings = dict(options_in(words))
        demand = multiply(engine_factors(settings), Location(path, 1))
        if demand.cards > limit.cards:
            need = f"{demand.arithmetic}, {limit.description}"
            cause = f"gives this file to its tests, and the file needs too many cards: {need}"
            yield make_finding(RULE, demand.locations[0], job.group, cause, "Give it more `cards`")
