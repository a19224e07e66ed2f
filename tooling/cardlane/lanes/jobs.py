"""One job for each suite and each test file of a lane."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from cardlane.config import SUITE_CARDS, Lane, Project
from cardlane.errors import UsageError, suggestion
from cardlane.lanes.discovery import TestFiles
from cardlane.lanes.patterns import covers_file, covers_node, literal_prefix


@dataclass(frozen=True)
class Job:
    """One pytest process. Its file counts from the root or, for a suite, from the folder that holds cardlane."""

    lane: Lane
    file: str
    is_suite: bool = False
    # The lane's folder that holds the file. pytest starts there, so that its own rules for leaving files out hold.
    folder: str | None = None
    only: tuple[str, ...] = ()  # Node ids; none means the whole file.
    without: tuple[str, ...] = ()  # Node ids that another lane names more exactly.
    skips: Mapping[str, str] = field(default_factory=dict)  # Reasons by node id, which may be the file's own.
    keep: tuple[str, ...] = ()  # The only tests to run again. Unlike those of `only`, they may be gone.
    needs_card: Mapping[str, str] = field(default_factory=dict)  # As `skips`, and only on the virtual backend.

    @property
    def key(self) -> str:
        """The same in every run that takes the same tests in the same lane."""
        return "\n".join((self.lane.name, self.file, *self.only, *(f"-{node}" for node in self.without)))

    @property
    def exclusive(self) -> bool:
        return any(covers_file(pattern.partition("::")[0], self.file) for pattern in self.lane.exclusive)

    @property
    def skip_reason(self) -> str | None:
        """Set where the whole file is skipped, so that it needs no card."""
        return self.skips.get(self.file)

    @property
    def all_needs_card(self) -> dict[str, str]:
        """The reasons by file or node id where every test of the job needs a card, else nothing."""
        if self.skip_reason is not None:
            return {}
        reasons = {}
        for wanted in self.only or (self.file,):
            covering = [reason for node, reason in self.needs_card.items() if covers_node(node, wanted)]
            if not covering:
                return {}
            reasons[wanted] = covering[0]
        return reasons

    @property
    def starts_process(self) -> bool:
        return self.skip_reason is None and not self.all_needs_card


def choose_lanes(project: Project, names: Sequence[str], suites: Sequence[str]) -> list[Lane]:
    """The named lanes, else the default ones. Suites run alone: in the named lanes, else on their own cards."""
    for name in names:
        if name not in project.lanes:
            raise UsageError(f"{project.config_file} has no lane {name!r}.", suggestion(name, project.lanes))
    for suite in suites:
        if suite not in SUITE_CARDS:
            raise UsageError(f"There is no suite {suite!r}.", suggestion(suite, SUITE_CARDS))
    named, suites = [project.lanes[name] for name in dict.fromkeys(names)], tuple(dict.fromkeys(suites))
    if suites:
        alone = [Lane(suite, SUITE_CARDS[suite], suites=(suite,)) for suite in suites]
        return [_with_only(lane, suites) for lane in named] or alone
    if lanes := named or [lane for lane in project.lanes.values() if lane.default]:
        return lanes
    if project.lanes:
        raise UsageError("No lane runs by default.", f"Name one of: {', '.join(project.lanes)}.")
    raise UsageError(
        f"{project.config_file} defines no lane.",
        "Add a [tool.cardlane.lanes.NAME] table with `cards` and `paths`, or run a shipped suite with --suite.",
    )


def jobs_of(project: Project, lanes: Sequence[Lane]) -> list[Job]:
    # Lanes that don't run still own their files, or a 4-card test would land in the 2-card lane above it.
    claims = _Claims(project, must_exist={lane.name for lane in lanes if lane.paths})
    jobs = []
    for lane in lanes:
        jobs += [Job(lane, f"cardlane/suites/test_{suite}.py", is_suite=True) for suite in lane.suites]
        jobs += claims.jobs(lane) if lane.paths else ()
    return [dataclasses.replace(job, skips=_reasons_for(job, job.lane.skip)) for job in jobs]


def set_aside_what_needs_a_card(jobs: Sequence[Job]) -> list[Job]:
    """Give each job its lane's `needs-card` entries. Only the virtual backend asks for this."""
    return [dataclasses.replace(job, needs_card=_reasons_for(job, job.lane.needs_card)) for job in jobs]


def unmatched_entries(lanes: Sequence[Lane], jobs: Sequence[Job]) -> Iterator[str]:
    """A warning for each `skip`, `needs-card` and `exclusive` entry that names no file of its lane."""
    for lane in lanes:
        files = [job.file for job in jobs if job.lane == lane]
        for key, entries in (("skip", lane.skip), ("needs-card", lane.needs_card), ("exclusive", lane.exclusive)):
            for entry in entries if lane.paths else ():
                if not any(covers_file(entry.partition("::")[0], file) for file in files):
                    yield f"Warning: lane {lane.name}'s {key} entry {entry!r} names none of its files."


def _with_only(lane: Lane, suites: tuple[str, ...]) -> Lane:
    for suite in suites:
        if SUITE_CARDS[suite] > lane.cards:
            raise UsageError(f"Suite {suite} needs {SUITE_CARDS[suite]} cards, and lane {lane.name} has {lane.cards}.")
    return dataclasses.replace(lane, suites=suites, paths=())


def _reasons_for(job: Job, reason_by_pattern: Mapping[str, str]) -> dict[str, str]:
    """Pick the entries that name the job's file, and spell each as a node id of that file."""
    reasons = {}
    for pattern, reason in reason_by_pattern.items():
        path, mark, node = pattern.partition("::")
        if covers_file(path, job.file):
            reasons[job.file + mark + node] = reason
    return reasons


class _Claims:
    """Which lanes name each file and node id, and how exactly."""

    def __init__(self, project: Project, must_exist: set[str]) -> None:
        self.ranks: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
        self.nodes: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self.files: dict[str, dict[str, str | None]] = defaultdict(dict)
        test_files = TestFiles(project.root)
        for lane in project.lanes.values():
            for entry in lane.paths:
                path, mark, node = entry.partition("::")
                files = test_files.under(path)
                if files is None and lane.name in must_exist:
                    key = f"tool.cardlane.lanes.{lane.name}.paths"
                    raise UsageError(f"{project.config_file}: {key} names {path!r}, which doesn't exist.")
                # The entry that names fewer files is the more specific; between equals, the deeper one.
                rank = (-len(files or ()), len(literal_prefix(path).split("/")) - (path == "."))
                for file in files or ():
                    if file == path or file not in self.files[lane.name]:
                        self.files[lane.name][file] = None if file == path else test_files.start_of(path)
                    if mark:
                        self.nodes[file][lane.name].append(f"{file}::{node}")
                    else:
                        self.ranks[file][lane.name] = max(rank, self.ranks[file].get(lane.name, rank))

    def jobs(self, lane: Lane) -> Iterator[Job]:
        for file, folder in self.files[lane.name].items():
            ranks, ours = self.ranks[file], self.nodes[file][lane.name]
            theirs = [node for nodes in self.nodes[file].values() for node in nodes if node not in ours]
            if lane.name in ranks and ranks[lane.name] == max(ranks.values()):
                yield Job(lane, file, folder=folder, without=_not_holding(theirs, ours))
            elif ours:
                yield Job(lane, file, only=tuple(dict.fromkeys(ours)), without=_not_holding(theirs, ours))


def _not_holding(theirs: Sequence[str], ours: Sequence[str]) -> tuple[str, ...]:
    return tuple(node for node in dict.fromkeys(theirs) if not any(covers_node(node, own) for own in ours))
