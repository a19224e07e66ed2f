"""Size a job from its variant's file, and from what its tests declare."""

import functools
from collections.abc import Sequence

from cardlane.checks.analysis.config_cards import count_cards
from cardlane.checks.declared.reader import SizeReader
from cardlane.checks.documents import SUFFIXES, Documents
from cardlane.checks.files import join_path
from cardlane.config import Project
from cardlane.config.lane_table import MAX_CARDS
from cardlane.errors import UsageError, tell
from cardlane.lanes import Job
from cardlane.lanes.commands import list_command_words, runs_pytest
from cardlane.lanes.patterns import is_covered
from cardlane.node_id import NodeId
from cardlane.sizing.files import make_layout
from cardlane.sizing.split import split_job, with_cards


class Sizer:
    """Sizes some jobs of one project, and reads each of their files once."""

    def __init__(self, project: Project, jobs: Sequence[Job]) -> None:
        test_files = {job.file for job in jobs if job.lane.auto_cards}
        variant_files = {job.variant.file for job in jobs if job.variant and job.variant.file}
        self._layout = make_layout(project, test_files | variant_files)
        self._documents = Documents(self._layout.tree)
        self._reported: set[str] = set()

    def size(self, job: Job) -> list[Job]:
        """Return the job with its size, or the jobs into which it is split."""
        job = self._size_by_variant(job)
        jobs = [job]
        if job.lane.auto_cards:
            jobs = self._size_by_tests(job)
        for sized in jobs:
            if sized.lane.cards > MAX_CARDS:
                problem = f"{job.file} asks for {sized.lane.cards} cards in lane {job.group}"
                raise UsageError(f"{problem}, and the limit is {MAX_CARDS}.")
        return jobs

    @functools.cached_property
    def _reader(self) -> SizeReader:
        return SizeReader(self._layout)

    def _size_by_variant(self, job: Job) -> Job:
        if not job.variant or not job.variant.file or not job.variant.file.lower().endswith(SUFFIXES):
            return job
        cards = count_cards(self._documents.load(job.variant.file), job.lane.env)
        self._warn_if_unusable(job.variant.file)
        return with_cards(job, cards or job.lane.cards)

    def _size_by_tests(self, job: Job) -> list[Job]:
        if not runs_pytest(job.lane):
            cards = self._reader.read_script(job.file, job.lane.env)
            jobs = [with_cards(job, max(cards, job.lane.cards))]
        elif job.takes_any_file and not self._names_only_its_file(job):
            # The command chooses its tests itself, so it can't be given a part of them.
            jobs = [with_cards(job, max(self._read_largest_below(job), job.lane.cards))]
        else:
            jobs = split_job(job, self._reader.read_tests(job.file, job.lane.env))
        self._warn_if_unusable(job.file)
        return jobs

    def _list_targets(self, job: Job) -> list[NodeId]:
        """List the project's files, folders and tests among the words of a job's command."""
        nodes = [NodeId.parse(word) for word in list_command_words(job.lane) if word]
        targets = [node.with_path(join_path(job.lane.cwd, node.path)) for node in nodes]
        return [target for target in targets if self._layout.tree.exists(target.path)]

    def _names_only_its_file(self, job: Job) -> bool:
        return job.file.endswith(".py") and self._list_targets(job) == [NodeId(job.file)]

    def _read_largest_below(self, job: Job) -> int:
        """Return the most that a test declares in the files and folders that the job's command names."""
        targets = [node.path for node in self._list_targets(job)] or [job.lane.cwd]
        files = [path for path in self._layout.tree.files if is_covered(path, targets)]
        test_files = [path for path in files if path in targets or self._layout.is_test_file(path)]
        return max((self._reader.read_tests(path, job.lane.env).largest for path in test_files), default=1)

    def _warn_if_unusable(self, path: str) -> None:
        finding = self._layout.tree.unusable.get(path)
        if finding and path not in self._reported:
            self._reported.add(path)
            tell(f"Warning: no size can be read from {path}:{finding.line}, so it has its lane's. {finding.message}")
