"""Choose the lanes of a run, and make one job for each of their suites and test files."""

import dataclasses
import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from cardlane.agent.job_spec import is_within_searches
from cardlane.config import SUITE_CARDS, Lane, Project, Variant
from cardlane.errors import UsageError, suggest_name
from cardlane.lanes.claims import Claims
from cardlane.lanes.commands import find_target, runs_pytest
from cardlane.lanes.patterns import covers_file, covers_node
from cardlane.lanes.pytest_call import PytestCall
from cardlane.lanes.variants import apply_variant, list_variants
from cardlane.node_id import NodeId


@dataclass(frozen=True)
class Job:
    """The tests of one pytest process, or of one command."""

    # The lane as it holds for this job, with the settings of its variant and with its own size. Compare lanes by name.
    lane: Lane
    # It is relative to the root. For a suite, it is relative to the folder that contains cardlane. For a command that
    # names no file of the project, it is the lane's name.
    file: str
    is_suite: bool = False
    # The lane's folder that contains the file. pytest starts there, so that its own rules for leaving files out apply.
    folder: str | None = None
    # The node ids to run. If there are none, the whole file runs.
    only: tuple[str, ...] = ()
    # The node ids to leave out, because another lane names them more exactly or the user deselected them.
    without: tuple[str, ...] = ()
    # The reasons to skip, by node id. The file's own path stands for all of its tests.
    skips: Mapping[str, str] = field(default_factory=dict)
    # The only tests to run again. Unlike those of `only`, they may be gone.
    keep: tuple[str, ...] = ()
    # It has the same form as `skips`, and is set only on the virtual backend.
    needs_card: Mapping[str, str] = field(default_factory=dict)
    # The folders in which the job also runs what else pytest finds, each with the names in it that are not the job's.
    searches: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    variant: Variant | None = None
    # The tests that the plan knows, if the job is one of several sizes of its file. One such job also takes the rest.
    known_tests: tuple[str, ...] = ()
    # As in `events.PlannedJob`.
    chosen_because: str | None = None

    @property
    def group(self) -> str:
        """The name of the lane, with that of the variant. A test runs once in each group."""
        if self.variant:
            return f"{self.lane.name}/{self.variant.name}"
        return self.lane.name

    @property
    def takes_any_file(self) -> bool:
        """Whether the job's command decides by itself which test files it runs."""
        return bool(self.lane.command) and not (self.lane.paths and runs_pytest(self.lane))

    @property
    def runs_whole_file(self) -> bool:
        """Whether the job's time is that of its file. The few tests that other lanes take don't count."""
        return not self.only and not (self.lane.auto_cards and self.without)

    @property
    def start_folder(self) -> str:
        """The folder from which the job's pytest looks for its settings."""
        if self.folder and not self.only:
            return self.folder
        return posixpath.dirname(self.file) or "."

    @property
    def key(self) -> str:
        """A text that is the same in every run that takes the same tests in the same lane. The history stores it."""
        left_out = [f"-{node}" for node in self.without]
        return "\n".join([self.group, self.file, *self.only, *left_out])

    @property
    def exclusive(self) -> bool:
        """Whether the config asks that the job runs alone on the host."""
        return any(_names_file(entry, self) for entry in self.lane.exclusive)

    @property
    def skip_reason(self) -> str | None:
        """The reason, if the whole file is skipped. Such a job needs no card."""
        return self.skips.get(self.file)

    @property
    def all_needs_card(self) -> dict[str, str]:
        """The reasons by file or node id, if every test of the job needs a card. Otherwise it is empty."""
        if self.skip_reason is not None:
            return {}
        reasons = {}
        for target in self.targets:
            covering = [reason for node, reason in self.needs_card.items() if covers_node(node, target)]
            if not covering:
                return {}
            reasons[target] = covering[0]
        return reasons

    @property
    def starts_process(self) -> bool:
        """Whether the job has anything to run."""
        return self.skip_reason is None and not self.all_needs_card

    @property
    def targets(self) -> tuple[str, ...]:
        """The node ids that the job runs, or else its file."""
        return self.only or (self.file,)

    def may_run(self, test: str) -> bool:
        """Tell whether a test of one of the job's files is among the job's tests."""
        if any(covers_node(node, test) for node in self.without):
            return False
        return not self.only or any(covers_node(node, test) for node in self.only)

    def pick_own_files(self, files: Collection[str]) -> list[str]:
        """Pick the job's file from among some files, and those that its searches may find."""
        picked = []
        if self.file in files:
            picked.append(self.file)
        if self.searches:
            picked += [file for file in files if is_within_searches(PurePosixPath(file), self.searches)]
        return picked


def choose_lanes(project: Project, names: Sequence[str], suites: Sequence[str]) -> list[Lane]:
    """Return the named lanes, or else the default ones. If suites are named, the lanes run only those suites."""
    for name in names:
        if name not in project.lanes:
            raise UsageError(f"{project.config_file} has no lane {name!r}.", suggest_name(name, project.lanes))
    for suite in suites:
        if suite not in SUITE_CARDS:
            raise UsageError(f"There is no suite {suite!r}.", suggest_name(suite, SUITE_CARDS))

    named_lanes = [project.lanes[name] for name in dict.fromkeys(names)]
    unique_suites = tuple(dict.fromkeys(suites))
    if named_lanes and unique_suites:
        return [_replace_tests_with_suites(lane, unique_suites) for lane in named_lanes]
    if unique_suites:
        return [Lane(suite, SUITE_CARDS[suite], suites=(suite,)) for suite in unique_suites]
    if named_lanes:
        return named_lanes
    return _choose_default_lanes(project)


def _choose_default_lanes(project: Project) -> list[Lane]:
    if not project.lanes:
        raise UsageError(
            f"{project.config_file} defines no lane.",
            "Add a [tool.cardlane.lanes.NAME] table with `cards` and `paths`, or run a shipped suite with --suite.",
        )
    lanes = [lane for lane in project.lanes.values() if lane.default]
    if not lanes:
        raise UsageError("No lane runs by default.", f"Name one of: {', '.join(project.lanes)}.")
    return lanes


def _replace_tests_with_suites(lane: Lane, suites: tuple[str, ...]) -> Lane:
    for suite in suites:
        if SUITE_CARDS[suite] > lane.cards and not lane.auto_cards:
            raise UsageError(f"Suite {suite} needs {SUITE_CARDS[suite]} cards, and lane {lane.name} has {lane.cards}.")
    return dataclasses.replace(lane, suites=suites, paths=(), command=())


def find_claims(project: Project, lanes: Sequence[Lane], call: PytestCall) -> Claims:
    """Find the files of all lanes, for a run of these.

    Lanes that don't run still own their files. Otherwise a 4-card test would land in a 2-card lane above it.
    """
    return Claims(project, {lane.name for lane in lanes if lane.paths}, call)


def make_jobs(project: Project, lanes: Sequence[Lane], claims: Claims | None = None) -> list[Job]:
    """Make the jobs of these lanes: for each lane its suites, and then its files."""
    claims = claims or find_claims(project, lanes, PytestCall())
    jobs = []
    for lane in lanes:
        plain_jobs = _make_plain_jobs(project, lane, claims)
        if not lane.variants:
            jobs += plain_jobs
        for variant in list_variants(project, lane):
            applied = apply_variant(lane, variant)
            jobs += [dataclasses.replace(job, lane=applied, variant=variant) for job in plain_jobs]
    return [finish_job(job) for job in jobs]


def _make_plain_jobs(project: Project, lane: Lane, claims: Claims) -> list[Job]:
    """Make the jobs that the lane would have without variants."""
    jobs = [Job(lane, f"cardlane/suites/test_{suite}.py", is_suite=True) for suite in lane.suites]
    # A lane that was chosen for its suites has no paths, though the project's lane of that name may have some.
    if lane.paths:
        for claim in claims.list_won_by(lane):
            folder = claim.folder
            if lane.command:
                # A command is given the file itself.
                folder = None
            jobs.append(Job(lane, claim.file, folder=folder, only=claim.only, without=claim.without))
    elif lane.command:
        jobs.append(Job(lane, find_target(project.root, lane) or lane.name))
    return jobs


def finish_job(job: Job) -> Job:
    """Give a new job its skips, and a suite the settings that suit it."""
    lane = job.lane
    skips = _pick_reasons(lane.skip, job)
    if job.is_suite:
        # These keys are meant for the project's own tests.
        lane = dataclasses.replace(lane, command=(), args=(), cwd=".")
    if job.is_suite and lane.auto_cards:
        suite = PurePosixPath(job.file).stem.removeprefix("test_")
        lane = dataclasses.replace(lane, cards=SUITE_CARDS[suite], auto_cards=False)
    return dataclasses.replace(job, lane=lane, skips=skips)


def set_aside_what_needs_a_card(jobs: Sequence[Job]) -> list[Job]:
    """Give each job its lane's `needs-card` entries. Only the virtual backend asks for this."""
    return [dataclasses.replace(job, needs_card=_pick_reasons(job.lane.needs_card, job)) for job in jobs]


def _pick_reasons(reason_by_entry: Mapping[str, str], job: Job) -> dict[str, str]:
    """Pick the entries that name the job's file, and spell each as a node id of that file."""
    reasons = {}
    for entry, reason in reason_by_entry.items():
        node = NodeId.parse(entry)
        if _names_file(entry, job):
            reasons[str(node.with_path(job.file))] = reason
    return reasons


def list_unmatched_entries(lanes: Sequence[Lane], jobs: Sequence[Job]) -> Iterator[str]:
    """Yield a warning for each `skip`, `needs-card` and `exclusive` entry that names no file of its lane."""
    for lane in lanes:
        if not lane.paths and not lane.command:
            continue
        lane_jobs = [job for job in jobs if job.lane.name == lane.name]
        entries_by_key = {"skip": lane.skip, "needs-card": lane.needs_card, "exclusive": lane.exclusive}
        for key, entries in entries_by_key.items():
            for entry in entries:
                if not any(_names_file(entry, job) for job in lane_jobs):
                    yield f"Warning: lane {lane.name}'s {key} entry {entry!r} names none of its files."


def _names_file(entry: str, job: Job) -> bool:
    """Return whether a folder, glob or node id names the job's file, a test in it, or its variant's file."""
    path = NodeId.parse(entry).path
    if job.is_suite:
        # Folders and globs are meant for the project's files, which may have the names of ours.
        return path == job.file
    if job.variant and job.variant.file and covers_file(entry, job.variant.file):
        return True
    return covers_file(path, job.file)
