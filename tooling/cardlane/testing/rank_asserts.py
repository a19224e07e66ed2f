"""Make an `assert` in a rank show its values, as it does in the test's own process.

pytest rewrites the asserts of a module when it imports the module. A rank imports the test's module again, without
pytest, so it needs an import hook of its own. pytest has no public way to do this. All uses of its private names are
in this module.
"""

import ast
import fnmatch
import importlib.abc
import importlib.machinery
import io
import pickle
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import CodeType, ModuleType
from typing import Any

# It gets an operator and the values on both sides, and returns pytest's account of how they differ.
Explain = Callable[[str, object, object], str | None]


@dataclass(frozen=True)
class RewrittenModules:
    """The modules whose asserts pytest rewrites."""

    # Globs for the file names of tests and conftests.
    file_patterns: tuple[str, ...]
    # Other modules, such as helpers that `pytest.register_assert_rewrite` names. Each includes its submodules.
    names: frozenset[str]

    def __reduce__(self) -> tuple[Callable[..., None], tuple[object, ...]]:
        """Install the import hook in the process that unpickles this.

        A rank imports the test's module when it unpickles its function, before any code of ours is called.
        """
        return _install_import_hook, (self.file_patterns, self.names)


def find_rewritten_modules() -> RewrittenModules | None:
    """Ask pytest which modules it rewrites. Return None outside pytest, and with `--assert=plain`."""
    rewrite = sys.modules.get("_pytest.assertion.rewrite")
    if rewrite is None:
        return None
    for finder in sys.meta_path:
        if isinstance(finder, rewrite.AssertionRewritingHook):
            file_patterns = [pattern.rpartition("/")[2] for pattern in finder.fnpats]
            names = {*getattr(finder, "_rewritten_names", ()), *getattr(finder, "_must_rewrite", ())}
            return RewrittenModules(("conftest.py", *file_patterns), frozenset(names))
    return None


def explain_comparison(payload: bytes) -> str | None:
    """In the test's process, return pytest's account of a comparison that `pack_comparison` has packed."""
    explain = getattr(sys.modules.get("_pytest.assertion.util"), "_reprcompare", None)
    if explain is None:
        return None
    explanation: str | None = explain(*pickle.loads(payload))
    return explanation


def pack_comparison(operator: str, left: object, right: object) -> bytes | None:
    """Pickle a comparison, or return None unless its values are plain data."""
    stream = io.BytesIO()
    try:
        _PlainDataPickler(stream).dump((operator, left, right))
    except (pickle.PicklingError, RecursionError):
        return None
    return stream.getvalue()


def set_explainer(explain: Explain | None) -> None:
    """In a rank, name the function that a failed comparison calls for its details."""
    if any(isinstance(finder, _RewritingFinder) for finder in sys.meta_path):
        from _pytest.assertion import util

        util._reprcompare = explain


class _PlainDataPickler(pickle.Pickler):
    """Takes numbers, texts, their containers and `pytest.approx`.

    Other objects may be tensors. To unpickle one of those would make the test's process use a card.
    """

    def reducer_override(self, value: object) -> Any:
        # pickle doesn't call this method for numbers, texts and the built-in containers.
        kind = type(value)
        if isinstance(value, type):
            kind = value
        if kind.__module__.startswith("_pytest."):
            return NotImplemented
        raise pickle.PicklingError(f"{kind} is not plain data")


class _RewritingFinder(importlib.abc.MetaPathFinder):
    def __init__(self, file_patterns: Sequence[str], names: frozenset[str]) -> None:
        self._file_patterns = file_patterns
        self._prefixes = tuple(f"{name}." for name in names)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        file_name = f"{name.rpartition('.')[2]}.py"
        is_test = any(fnmatch.fnmatch(file_name, pattern) for pattern in self._file_patterns)
        if not is_test and not f"{name}.".startswith(self._prefixes):
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is None or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return None
        if not is_test and "-packages/" in spec.loader.path:
            # pytest rewrites each installed package that has a plugin. Without a cache, that would slow every rank.
            return None
        spec.loader = _RewritingLoader(name, spec.loader.path)
        return spec


class _RewritingLoader(importlib.machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Compile the source. The usual cache of bytecode must not be used, because it is for the plain asserts."""
        from _pytest.assertion.rewrite import rewrite_asserts

        source = self.get_data(self.path)
        tree = ast.parse(source, self.path)
        rewrite_asserts(tree, source, self.path)
        return compile(tree, self.path, "exec", dont_inherit=True)


def _install_import_hook(file_patterns: Sequence[str], names: frozenset[str]) -> None:
    # The hook itself needs these modules, and a project's patterns may match their names.
    import _pytest.assertion.rewrite  # noqa: F401

    sys.meta_path.insert(0, _RewritingFinder(file_patterns, names))
