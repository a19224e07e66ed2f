"""Give each test of a file the size that it declares."""

import ast
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from cardlane.agent.card_words import OUR_MARKER
from cardlane.checks.declared.cases import CaseReader, CaseReading, TestReading
from cardlane.checks.declared.collection import FoundTest, TestFinder, is_test_name, list_names_passed_on
from cardlane.checks.declared.host import Host, Marker
from cardlane.checks.declared.markers import find_default
from cardlane.checks.declared.signs import SizeFilter
from cardlane.checks.files import join_path
from cardlane.checks.layout import Layout
from cardlane.checks.python.collection import Collector
from cardlane.checks.python.modules import FunctionNode, Module, Modules
from cardlane.checks.values import Location, as_integer
from cardlane.node_id import NodeId

# The hosts that are tried. A skip that asks for a number between two of them gets the larger one.
HOST_SIZES = (*range(1, 17), 32, 64)
# The size for one of the project's markers that has no number, and no default that can be read.
BARE_MARKER_CARDS = 2


@dataclass(frozen=True)
class TestSize:
    """The cards that a test, or one case of it, declares."""

    node_id: str
    cards: int
    # The marker that asks for most, if there is one.
    marker: Marker | None = None
    # Whether pytest collects the test under other names, so that the node id names nothing.
    is_renamed: bool = False


@dataclass(frozen=True)
class FileSizes:
    """What one file declares. It lists no test if nothing in the file can declare a size."""

    tests: Sequence[TestSize] = ()
    # What the file declares for any test in it, also for one that isn't listed.
    cards: int = 1

    @property
    def largest(self) -> int:
        return max((test.cards for test in self.tests), default=self.cards)


class SizeReader:
    """Reads the files of one project. In its methods, `env` is what the file's lane sets."""

    def __init__(self, layout: Layout, modules: Modules | None = None) -> None:
        # A package in `src` is installed, so no setting names that folder.
        import_roots = [join_path(".", path) for path in (*layout.pytest_setting("pythonpath"), "src")]
        self.modules = modules or Modules(layout.tree, import_roots)
        self._layout = layout
        self._markers = (OUR_MARKER, *layout.project.cards_markers)
        self._size_filter = SizeFilter(layout, self.modules)
        self._collector = Collector(
            layout.pytest_setting("python_functions", "test"), layout.pytest_setting("python_classes", "Test")
        )
        self._get_host = functools.cache(self._make_host)
        self._get_file = functools.cache(self._open_file)

    def read_tests(self, path: str, env: Mapping[str, str]) -> FileSizes:
        """Return what the tests of a file declare. A file that can't be read declares nothing."""
        file = self._get_file(path, _pick_numbers(env))
        if file is None:
            return FileSizes()
        return file.sizes

    def read_script(self, path: str, env: Mapping[str, str]) -> int:
        """Return the most that a file declares, in its tests or as a program."""
        file = self._get_file(path, _pick_numbers(env))
        if file is None:
            return 1
        return max(file.sizes.largest, file.size_as_program())

    def _make_host(self, env: frozenset[tuple[str, str]], cards: int) -> Host:
        return Host(self._layout, self.modules, self._size_filter, self._markers, dict(env), cards)

    def _open_file(self, path: str, env: frozenset[tuple[str, str]]) -> "_File | None":
        if not path.endswith(".py"):
            return None
        module = self.modules.get(path)
        get_host = functools.partial(self._get_host, env)
        if module is None or not self._may_declare(module, get_host(1)):
            return None
        return _File(module, get_host, self._collector)

    def _may_declare(self, module: Module, host: Host) -> bool:
        """Tell from the text whether a file may declare a size. Most files don't, and need not be followed."""
        if self._size_filter.may_declare(module):
            return True
        # The filter leaves out the names of tests, and a file may import those.
        for name, dotted_name in module.imports.items():
            is_test = name == "*" or is_test_name(name, self._collector)
            if is_test and self.modules.locate(dotted_name, module.path):
                return True
        for conftest in self.modules.conftests(module.path):
            relevant = self._size_filter.list_count_names(conftest) & host.fixture_finder.function_names_in(conftest)
            for node in conftest.syntax.body:
                if isinstance(node, FunctionNode) and node.name in relevant:
                    decorators = "".join(map(ast.unparse, node.decorator_list))
                    is_named = node.name in module.text or "name=" in decorators
                    skips = node.name in self._size_filter.list_skip_names(conftest)
                    if skips and (is_named or "autouse" in decorators):
                        return True
                    if is_named and self._size_filter.list_skip_names(module):
                        return True
        return False


class _File:
    """One file, which is read on each host that a test of it calls for."""

    def __init__(self, module: Module, get_host: Callable[[int], Host], collector: Collector) -> None:
        self._module = module
        self._get_host = get_host
        self._collector = collector
        self._conftests = get_host(1).modules.conftests(module.path)
        self._get_reader = functools.cache(lambda cards: CaseReader(get_host(cards), module))
        self._get_tests = functools.cache(self._find_tests)

    @functools.cached_property
    def sizes(self) -> FileSizes:
        # A test may be defined only where there are enough cards.
        names = {**self._get_tests(HOST_SIZES[0]), **self._get_tests(HOST_SIZES[-1])}
        passed_on = list_names_passed_on(self._module.syntax)
        tests = []
        for name in names:
            node_id = NodeId(self._module.path, name)
            read = functools.cache(functools.partial(self._read_test, name))
            is_renamed = node_id.parts[0] in passed_on or read(HOST_SIZES[-1]).is_renamed
            tests += self._size_test(str(node_id), read, is_renamed=is_renamed)
        module_cards, _ = self._size_case(lambda cards: self._get_reader(cards).read_module().cases[0])
        return FileSizes(tests, module_cards)

    def size_as_program(self) -> int:
        cards, _ = self._size_case(lambda cards: self._get_reader(cards).read_script().cases[0])
        return cards

    def _find_tests(self, cards: int) -> dict[str, FoundTest]:
        tests = []
        with self._get_host(cards).new_interpreter(Location(self._module.path, 1)) as interpreter:
            tests = TestFinder(interpreter, self._collector).find_in_module(self._get_reader(cards).scope)
        return {test.name: test for test in tests}

    def _read_test(self, name: str, cards: int) -> TestReading:
        test = self._get_tests(cards).get(name)
        if test is None:
            return TestReading([])
        return self._get_reader(cards).read_test(test)

    def _size_test(self, node_id: str, read: Callable[[int], TestReading], *, is_renamed: bool) -> list[TestSize]:
        """Return one size for a test, or one for each case if they differ and their ids are certain."""
        ids = [case.id for case in read(HOST_SIZES[0]).cases]
        if ids != [case.id for case in read(HOST_SIZES[-1]).cases] or not ids:
            # The cases themselves depend on the number of cards.
            cards, marker = self._size_case(lambda cards: _join_cases(read(cards).cases))
            return [TestSize(node_id, cards, marker, is_renamed)]

        sizes = [self._size_case(functools.partial(_pick_case, read, index)) for index in range(len(ids))]
        has_certain_ids = None not in ids and len(set(ids)) == len(ids) and not is_renamed
        if has_certain_ids and len({cards for cards, _ in sizes}) > 1:
            return [TestSize(f"{node_id}[{case_id}]", *size) for case_id, size in zip(ids, sizes, strict=True)]
        cards, marker = max(sizes, key=lambda size: size[0])
        return [TestSize(node_id, cards, marker, is_renamed)]

    def _size_case(self, read: Callable[[int], CaseReading]) -> tuple[int, Marker | None]:
        """Return the fewest cards that the markers allow and with which a case skips least, and the largest marker."""
        markers = [self._fill_in_default(marker) for marker in read(HOST_SIZES[0]).markers]
        marker = max(markers, key=lambda marker: marker.cards or 1, default=None)
        fewest = 1
        if marker and marker.cards:
            fewest = marker.cards
        candidates = [fewest, *(size for size in HOST_SIZES if size > fewest)]

        best = fewest
        certain_skips, _ = read(fewest).skips
        if not certain_skips and read(fewest).skips <= read(candidates[-1]).skips:
            return best, marker
        for cards in candidates:
            if read(cards).skips < read(best).skips:
                best = cards
            if read(best).skips == (0, 0):
                break
        return best, marker

    def _fill_in_default(self, marker: Marker) -> Marker:
        if marker.cards is not None or marker.name == OUR_MARKER:
            return marker
        defaults = (find_default(conftest, marker.name) for conftest in self._conftests)
        return marker._replace(cards=next(filter(None, defaults), BARE_MARKER_CARDS))


def _pick_case(read: Callable[[int], TestReading], index: int, cards: int) -> CaseReading:
    cases = read(cards).cases
    if index < len(cases):
        return cases[index]
    return _join_cases([])


def _join_cases(cases: Sequence[CaseReading]) -> CaseReading:
    """Make one case that declares all that the cases do. A test without cases counts as skipped."""
    markers = [marker for case in cases for marker in case.markers]
    return CaseReading(None, markers, max((case.skips for case in cases), default=(1, 0)))


def _pick_numbers(env: Mapping[str, str]) -> frozenset[tuple[str, str]]:
    """Keep the variables that may be a size. Variants that differ only in others then share one reading."""
    return frozenset((name, value) for name, value in env.items() if as_integer(value) is not None)
