"""Find the names under which a package is imported. They may differ from the name that pip knows."""

from collections.abc import Iterable
from pathlib import PurePath

from packaging.utils import canonicalize_name

SOURCE_SUFFIXES = (".py", ".pyi")
COMPILED_SUFFIXES = (".so", ".pyd")
# Checkouts have these beside the package, and some wheels ship them by mistake. A project means its own by these names.
NAMES_OF_NO_PACKAGE = frozenset(
    (
        "__init__",
        "__pycache__",
        "benchmark",
        "benchmarks",
        "build",
        "ci",
        "conftest",
        "doc",
        "docs",
        "example",
        "examples",
        "noxfile",
        "scripts",
        "setup",
        "test",
        "tests",
        "third_party",
        "tools",
    )
)


def find_import_names(package: str, files: Iterable[PurePath]) -> tuple[str, ...]:
    """Return the top-level names that these files provide. Their paths count from a folder on `sys.path`."""
    names = set()
    for file in files:
        if file.suffix not in (*SOURCE_SUFFIXES, *COMPILED_SUFFIXES):
            continue
        name = file.parts[0]
        if len(file.parts) == 1:
            # A compiled module has several dots, as in `_C.abi3.so`.
            name = name.partition(".")[0]
        if not name.isidentifier():
            continue
        if name not in NAMES_OF_NO_PACKAGE or is_same_name(name, package):
            names.add(name)
    return tuple(sorted(names))


def is_same_name(left: str, right: str) -> bool:
    """Tell whether two names are spellings of the same package."""
    return canonicalize_name(left) == canonicalize_name(right)
