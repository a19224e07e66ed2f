"""Find the plain imports that may be there for a side effect, such as `import my_kernels`, which loads ops.

The search reads text and not a syntax tree, so it works on notebooks and on syntax that is newer than this Python. It
also finds an `import` inside a string. That does no harm, because its results are only compared before and after a fix.
"""

import json
import re
import sys
from collections import Counter
from typing import NamedTuple

# These modules of the standard library act when they are imported.
ACTIVE_STANDARD_PACKAGES = frozenset(("antigravity", "encodings", "readline", "rlcompleter", "site", "this"))
# Code imports these only for their names. torch isn't one of them: it loads the libraries that an extension needs.
HARMLESS_MODULES = frozenset(
    (
        "mock",
        "numpy",
        "numpy.typing",
        "packaging",
        "pandas",
        "psutil",
        "pytest",
        "regex",
        "requests",
        "scipy",
        "six",
        "torch.distributed",
        "torch.nn",
        "torch.nn.functional",
        "tqdm",
        "typing_extensions",
        "yaml",
    )
)

_PLAIN_IMPORT = re.compile(r"(?:^(?P<indent>[ \t]*)|[;:][ \t]*)import[ \t]+(?P<aliases>[^#;\n]+)", re.MULTILINE)


class PlainImport(NamedTuple):
    """One module in an `import` statement."""

    module: str
    # The name after `as`, or else the module's.
    name: str
    is_indented: bool


def find_side_effect_imports(path: str, source: bytes) -> Counter[PlainImport]:
    """Count a file's plain imports of modules that aren't known to be harmless."""
    code = _read_code(path, source).replace("\r\n", "\n").replace("\r", "\n")
    imports: Counter[PlainImport] = Counter()
    for statement in _PLAIN_IMPORT.finditer(code.replace("\\\n", " ")):
        for alias in statement["aliases"].split(","):
            words = alias.split()
            if words and not _is_harmless(words[0]):
                imports[PlainImport(words[0], words[-1], bool(statement["indent"]))] += 1
    return imports


def find_lost_modules(path: str, before: bytes, after: bytes) -> set[str]:
    """Return the modules that have fewer such imports after a change to a file."""
    return set(count_modules(path, before) - count_modules(path, after))


def count_modules(path: str, source: bytes) -> Counter[str]:
    """Count such imports for each module."""
    return Counter(plain_import.module for plain_import in find_side_effect_imports(path, source).elements())


def _is_harmless(module: str) -> bool:
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:
        return package not in ACTIVE_STANDARD_PACKAGES
    return module in HARMLESS_MODULES


def _read_code(path: str, source: bytes) -> str:
    """Return a Python file's text, or the text of a notebook's cells."""
    text = source.decode("utf-8-sig", errors="replace")
    if not path.endswith(".ipynb"):
        return text
    try:
        return "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"])
    except (ValueError, KeyError, TypeError):
        # ruff can't read it either, and reports that.
        return ""
