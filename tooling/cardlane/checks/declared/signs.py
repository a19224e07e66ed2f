"""Tell from its text whether code can declare a size. Most code can't, and following it would make planning slow."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence

from cardlane.agent.card_words import COUNT_SIGN, OUR_MARKER
from cardlane.checks.interpreter.objects import Function
from cardlane.checks.interpreter.prefilter import Prefilter
from cardlane.checks.layout import Layout
from cardlane.checks.python.modules import FunctionNode, Module, Modules

_SKIP_SIGN = re.compile(r"\b(skip|fail|xfail)\(|[sS]kip(Test|if|If|Unless)|import.*\bskip\b")


class _PatternFilter(Prefilter):
    """A prefilter whose signs are the matches of a pattern."""

    def __init__(self, modules: Modules, is_helper: Callable[[str], bool], pattern: re.Pattern[str]) -> None:
        super().__init__(modules, is_helper, ())
        self._pattern = pattern

    def reaches_sign(self, functions: Sequence[Function], class_modules: Iterable[Module]) -> bool:
        """Tell whether one of the functions leads to a sign, also through a method from one of these modules."""
        members = {name for module in class_modules for name in self.relevant_names(module)}
        for function in functions:
            module = function.scope.module
            if self.is_relevant(module, module.source(function.node), members | self.relevant_names(module)):
                return True
        return False

    def _find_signs(self, module: Module) -> list[str]:
        return list({match[0] for match in self._pattern.finditer(module.text)})

    def _test_call(self, dotted_name: str) -> bool:
        return self._pattern.search(f"{dotted_name}(") is not None


class SizeFilter:
    """Finds the code that leads to a count of cards, to a card marker or to a skip."""

    def __init__(self, layout: Layout, modules: Modules) -> None:
        self._layout = layout
        self.is_helper = functools.cache(self._is_helper)
        # Our marker's name is a common word, so it needs its dot.
        marker_signs = [rf"\.{OUR_MARKER}\b", *map(re.escape, layout.project.cards_markers)]
        self._counts = _PatternFilter(modules, self.is_helper, COUNT_SIGN)
        self._skips = _PatternFilter(modules, self.is_helper, _SKIP_SIGN)
        self._markers = _PatternFilter(modules, self.is_helper, re.compile("|".join(marker_signs)))

    def _is_helper(self, path: str) -> bool:
        """Tell whether calls into a file are followed. The product too may have skips for tests, or count cards."""
        if self._layout.serves_tests(path) or "test" in path or "/" not in path:
            return True
        return COUNT_SIGN.search(self._layout.tree.text(path)) is not None

    def may_declare(self, module: Module) -> bool:
        """Tell whether a module may declare a size, itself or through its helpers."""
        if COUNT_SIGN.search(module.text) or self._markers.relevant_names(module):
            return True
        return bool(self.list_count_names(module) and self.list_skip_names(module))

    def list_count_names(self, module: Module) -> set[str]:
        """Return the names in a module that lead to a count of cards."""
        return self._counts.relevant_names(module)

    def list_skip_names(self, module: Module) -> set[str]:
        """Return the names in a module that lead to a skip."""
        return self._skips.relevant_names(module)

    def is_worth_entering(self, module: Module, function: FunctionNode) -> bool:
        """Tell whether the interpreter should follow a call into a function."""
        if "mark" in module.source(function):
            return True
        return any(signs.is_worth_entering(module, function) for signs in (self._counts, self._skips, self._markers))

    def may_stop_for_cards(
        self, module: Module, functions: Sequence[Function], class_modules: Sequence[Module]
    ) -> bool:
        """Tell whether some functions may end a test of a module early, because of the number of cards."""
        if not self._counts.reaches_sign(functions, class_modules):
            return False
        # Helpers that start servers often count cards, and their many assertions say nothing about a test's size.
        return COUNT_SIGN.search(module.text) is not None or self._skips.reaches_sign(functions, class_modules)
