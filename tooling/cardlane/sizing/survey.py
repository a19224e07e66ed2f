"""Tell `init` which card markers a project has, and which sizes its tests declare."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cardlane.agent.card_words import OUR_MARKER
from cardlane.checks.declared.markers import find_card_markers
from cardlane.checks.declared.reader import SizeReader
from cardlane.checks.layout import Layout
from cardlane.config import Project
from cardlane.sizing.files import make_layout


@dataclass(frozen=True)
class SizeSurvey:
    """What some test files say about their cards."""

    # The project's own markers that a conftest compares with the number of cards.
    markers: tuple[str, ...]
    # By file, the sizes that its tests declare, from the smallest one.
    sizes: Mapping[str, tuple[int, ...]]

    @property
    def largest(self) -> int:
        return max((sizes[-1] for sizes in self.sizes.values()), default=1)

    @property
    def is_per_test(self) -> bool:
        """Whether the tests declare different sizes, so that a lane of one size would waste cards or skip tests."""
        return len({cards for sizes in self.sizes.values() for cards in sizes}) > 1


def survey_sizes(project: Project, files: Sequence[str]) -> SizeSurvey:
    """Read some test files, whose paths count from the root, with the markers that their conftests have."""
    layout = make_layout(project, files)
    modules = SizeReader(layout).modules
    conftests = dict.fromkeys(conftest for file in files for conftest in modules.conftests(file))
    found = [marker for conftest in conftests for marker in find_card_markers(conftest) if marker != OUR_MARKER]
    markers = tuple(dict.fromkeys([*project.cards_markers, *found]))

    reader = SizeReader(Layout(dataclasses.replace(project, cards_markers=markers), layout.tree), modules)
    sizes = {}
    for file in files:
        declared = reader.read_tests(file, {})
        sizes[file] = tuple(sorted({test.cards for test in declared.tests} or {declared.cards}))
    return SizeSurvey(markers, sizes)
