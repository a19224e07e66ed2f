"""Leave a job's pytest with the job's tests, and tell the runner what pytest itself has left out."""

from collections.abc import Collection, Generator
from pathlib import Path

import pytest

from cardlane.agent import protocol
from cardlane.agent.channel import Channel
from cardlane.agent.job_files import JobFiles
from cardlane.agent.job_spec import JobSpec

# To pytest, a test that needs a card is a skipped one. The reporter tells them apart by the reason.
NEEDS_CARD = "needs a card: "


class JobFilter:
    """Chooses after all other plugins, so that they choose as they would without cardlane.

    pytest's `--deselect` can't do this job. It goes by prefix, and would take `test_ab` along with `test_a`.
    """

    def __init__(self, spec: JobSpec, files: JobFiles, channel: Channel) -> None:
        self._spec = spec
        self._files = files
        self._channel = channel
        self._has_read_file = False
        self._found: list[pytest.Item] = []
        # By the item's `id`. A conftest may rename a test, and the config may use either name.
        self._first_names: dict[int, str] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Ignore what is not the job's. Whether to ignore the rest too is for pytest to say."""
        if self._files.own_file.is_relative_to(collection_path) or self._files.has(collection_path):
            return None
        return True

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if collector.path == self._files.own_file:
            self._has_read_file = True

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if self._files.has(item.path):
            self._found.append(item)
            self._first_names[id(item)] = self._name(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        # A path in `addopts` brings files that are other jobs', perhaps with more cards.
        items[:] = [item for item in items if self._files.has(item.path)]
        yield

        selected_names = {self._name(item) for item in items}
        found_names = {self._name(item) for item in self._found}
        missing = [test for test in self._spec.keep if test not in selected_names and test not in found_names]
        replacements = {self._spec.keep[test] for test in missing}
        wanted = [self._name(item) for item in self._found if self._is_wanted(item, replacements)]
        self._channel.send(
            protocol.SELECTED,
            found=sum(item.path == self._files.own_file for item in self._found),
            deselected=[test for test in wanted if test not in selected_names],
            missing=missing,
            has_read_file=self._has_read_file,
        )

        items[:] = [item for item in items if self._is_wanted(item, replacements)]
        for item in items:
            self._mark_if_skipped(item)

    def _is_wanted(self, item: pytest.Item, replacements: Collection[str | None]) -> bool:
        if any(self._covers(node, item) for node in self._spec.without):
            return False
        if self._spec.only and not any(self._covers(node, item) for node in self._spec.only):
            return False
        if not self._spec.keep or self._name(item) in self._spec.keep:
            return True
        return any(node is None or self._covers(node, item) for node in replacements)

    def _mark_if_skipped(self, item: pytest.Item) -> None:
        for node, reason in self._spec.skips.items():
            if self._covers(node, item):
                item.add_marker(pytest.mark.skip(reason=reason))
        for node, reason in self._spec.needs_card.items():
            if self._covers(node, item):
                item.add_marker(pytest.mark.skip(reason=NEEDS_CARD + reason))

    def _covers(self, node: str, item: pytest.Item) -> bool:
        """Tell whether a node id names this test, or the file, class or function that it is part of."""
        name = self._name(item)
        names = (name, self._first_names.get(id(item), name))
        return any(known == node or known.startswith((f"{node}::", f"{node}[")) for known in names)

    def _name(self, item: pytest.Item) -> str:
        return self._files.name_test(item.nodeid)
