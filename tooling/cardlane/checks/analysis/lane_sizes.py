"""Work out how many cards the plan gives a test in a job, for the rule `too-many-cards`."""

import functools
from typing import TYPE_CHECKING, NamedTuple

from cardlane.checks.analysis.config_cards import count_cards
from cardlane.checks.context import CheckContext
from cardlane.checks.documents import SUFFIXES
from cardlane.checks.layout import overlap
from cardlane.lanes import Job

if TYPE_CHECKING:
    from cardlane.checks.declared.reader import SizeReader, TestSize


class Limit(NamedTuple):
    """The cards that a test gets, what gives them, and how to give it more."""

    cards: int
    description: str
    cure: str


class LaneSizes:
    """The sizes of jobs. Tests are read for their sizes only where a lane or a marker calls for that."""

    def __init__(self, context: CheckContext) -> None:
        self._context = context

    def find_limit(self, job: Job, node_id: str) -> Limit:
        limit = self.find_limit_of_job(job)
        if not job.lane.auto_cards:
            return limit
        declared = max((test.cards for test in self.list_declared(job) if overlap(test.node_id, node_id)), default=1)
        cards = max(declared, limit.cards)
        return Limit(cards, f"lane {job.lane.name} gives it {cards}", "Declare its size with `@pytest.mark.cards`")

    def find_limit_of_job(self, job: Job) -> Limit:
        """Return what a job has, before any test declares more."""
        cards = job.lane.cards
        variant = job.variant
        if variant and variant.cards is None and variant.file and variant.file.lower().endswith(SUFFIXES):
            cards = count_cards(self._context.documents.load(variant.file), job.lane.env) or cards
        elif not variant or variant.cards is None:
            return Limit(cards, f"lane {job.lane.name} has {cards}", "Move the test to a larger lane")
        return Limit(
            cards, f"variant {variant.name} of lane {job.lane.name} has {cards}", "Give the variant more cards"
        )

    def list_declared(self, job: Job) -> list["TestSize"]:
        """List what the tests of a job's file declare."""
        return list(self._reader.read_tests(job.file, job.lane.env).tests)

    @functools.cached_property
    def _reader(self) -> "SizeReader":
        # Imported late: a hook must start fast, and most projects declare no sizes.
        from cardlane.checks.declared.reader import SizeReader

        return SizeReader(self._context.layout)
