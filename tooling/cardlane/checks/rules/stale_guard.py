"""A version guard that names a version which the project no longer supports."""

import ast
import bisect
import functools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cardlane.checks.context import CheckContext
from cardlane.checks.files import make_finding
from cardlane.checks.python.modules import Module, assignments_in, first_line, last_name
from cardlane.findings import Finding

if TYPE_CHECKING:
    from packaging.version import Version

_SIGN = re.compile(r"_version_is\(|\.__version__ *[=!]=")
# One after a hyphen is part of another name, such as an image's tag.
_VERSION = re.compile(r"(?<![\w.])(?<!\w-)v?(\d{1,9}(?:\.\d{1,9})+(?:(?:a|b|rc|\.post|\.dev)\d{1,9})*)")
_PINNING_FILE = re.compile(
    r"\.github/.*\.ya?ml|(.*/)?(Dockerfile[^/]*|[^/]*requirements[^/]*\.txt)|pyproject\.toml|setup\.py"
)


def check(context: CheckContext) -> Iterator[Finding]:
    supported = functools.cache(functools.partial(_supported, context))
    for path in (path for path in context.chosen_files if path.endswith(".py")):
        content = context.project_files.content(path) or b""
        if (b"_version_is(" in content or b".__version__" in content) and (module := context.modules.get(path)):
            for node, package, text in _guards(module):
                versions, floor = supported(package)
                if not versions:
                    context.project_files.note(
                        module.location_of(node), f"which versions of {package} the project supports"
                    )
                elif (version := _parsed(text)[0]) not in versions and version < (floor or max(versions)):
                    cause = f"is no longer supported: the project has {', '.join(map(str, sorted(versions)))}"
                    yield make_finding(
                        "stale-guard",
                        module.location_of(node),
                        f"{package} {text}",
                        cause,
                        "Remove the guard and its dead branch",
                    )


def _parsed(text: str) -> list["Version"]:
    from packaging.version import VERSION_PATTERN, Version

    return [Version(it) for it in _VERSION.findall(text) if re.fullmatch(VERSION_PATTERN, it, re.VERBOSE)]


def _guards(module: Module) -> Iterator[tuple[ast.expr, str, str]]:
    """Not those in assertions, which test the guard itself."""
    lines = [number for number, line in enumerate(module.lines, 1) if _SIGN.search(line)]
    constants = dict(pair for statement in module.syntax.body for pair in assignments_in(statement))
    pending: list[ast.AST] = [module.syntax] if lines else []
    while pending:
        node, package, given = pending.pop(), "", None
        name = last_name(module.dotted_name(node)) if isinstance(node, ast.Call) else ""
        if isinstance(node, ast.Assert) or name.startswith("assert"):
            continue
        if isinstance(node, ast.Call) and name.endswith("_version_is") and node.args:
            package, given = name.removesuffix("_version_is").lstrip("_"), node.args[0]
        elif isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq):
            package, _, name = module.dotted_name(node.left).partition(".")
            given = node.comparators[0] if name == "__version__" else None
        text = getattr(constants.get(getattr(given, "id", ""), given), "value", None)
        if isinstance(node, ast.expr) and isinstance(text, str) and _parsed(text):
            yield node, package, text
        pending += (child for child in ast.iter_child_nodes(node) if _may_hold_one(child, lines))


def _may_hold_one(node: ast.AST, lines: list[int]) -> bool:
    """A function with the guard in its name defines or tests it."""
    if not isinstance(node, ast.stmt | ast.expr):
        return True
    first = first_line(node)
    is_spanned = bisect.bisect_left(lines, first) < bisect.bisect_right(lines, node.end_lineno or first)
    return is_spanned and not (isinstance(node, ast.FunctionDef) and "version_is" in node.name)


def _supported(context: CheckContext, package: str) -> tuple[set["Version"], "Version | None"]:
    """The declared versions, else those that the project pins anywhere; and the least of a `>=`."""
    name = re.escape(package).replace("_", "[-_]")
    for declared, versions in context.project.check.versions.items():
        if re.fullmatch(name, declared, re.IGNORECASE):
            return set(_parsed(" ".join(versions))), None
    key = rf"{name}(?:[-_](?:version|tag|ref|branch|release)s?)*"
    pin = re.compile(
        rf"""^[^#\n]*?(?<![\w/.-]){key}["']? *(>=|~=|==|=|:)(.*(?:\n *- .*)*)""", re.IGNORECASE | re.MULTILINE
    )
    own_file = re.compile(rf"(\.github/)?\.?{key}(\.\w+)?", re.IGNORECASE)
    found, floors = set["Version"](), list["Version"]()
    for path in context.project_files.files:
        if own_file.fullmatch(path):
            found.update(_parsed(context.project_files.text(path)))
        elif _PINNING_FILE.fullmatch(path):
            for sign, rest in pin.findall(context.project_files.text(path)):
                found.update(versions_ := _parsed(re.sub(r"#.*", "", rest)))
                floors += versions_[:1] if sign in (">=", "~=") else ()
    return found, min(floors, default=None)
