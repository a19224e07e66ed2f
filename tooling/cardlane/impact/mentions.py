"""Find the module-level names that a piece of code may use.

A name is known without its module, so two modules' names may be taken for one. That only makes more jobs run.
"""

import ast
import builtins
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field

from cardlane.impact.plain_code import FunctionNode, dotted_name

# Alone, it stands for every name of every module. Before a module's last name, it stands for every name of that module.
ANY = "*"
# Before a text, it stands for every name that contains the text.
CONTAINING = "~"
SHORTEST_PART = 2
OWN_NAMESPACE_READERS = frozenset(["globals", "locals", "vars", "dir", "eval", "exec"])
ATTRIBUTE_READERS = frozenset(["getattr", "hasattr", "attrgetter", "vars", "dir", "getmembers", "__dict__"])
MODULE_FINDERS = frozenset(
    ["importorskip", "import_module", "__import__", "sys.modules", "module_from_spec", "run_path", "run_module"]
)

_WORD = re.compile(r"\w+")
_DOTTED_PATH = re.compile(r"[\w.:]+")
_TYPE = re.compile(r"[\w.]+\[[\w.,|\[\] ]+")


@dataclass(frozen=True)
class Scope:
    """What the names in a file's code refer to."""

    # The dotted name of the file's package, and the last name of its module.
    package: str
    module: str
    # The names that the file binds at its top level. It is None after `from ... import *`.
    own_names: Set[str] | None
    # For each name that an import binds anywhere in the file: the last parts of the dotted names that it stands for.
    imported: Mapping[str, Set[str]]


@dataclass
class Mentions:
    """The names whose values some code may use, and the dotted names and file names that it needs to be there."""

    names: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)

    def add(self, other: "Mentions") -> None:
        self.names |= other.names
        self.imports |= other.imports


def name_source_module(statement: ast.ImportFrom, package: str) -> str:
    """Return the absolute name of the module in `from MODULE import ...`."""
    if not statement.level:
        return statement.module or ""
    parts = package.split(".")
    kept = parts[: len(parts) - statement.level + 1]
    return ".".join(part for part in (*kept, statement.module) if part)


def find_words(text: str) -> list[str]:
    """Return the words of a text that is code for another process, or a command line."""
    return _WORD.findall(text)


def find_mentions(nodes: Iterable[ast.AST], scope: Scope, lines: Set[int] | None = None) -> Mentions:
    """Find what the code may use. With `lines`, the statements that have none of them are known not to have run."""
    mentions = Mentions()
    words: set[str] = set()
    texts: list[str] = []
    # In `a.b`, the code uses one name of `a`. Anywhere else, `a` may be a module that is handed on as a whole.
    owners: set[ast.AST] = set()
    # In `getattr(a, "b")` and `a.__dict__["b"]`, the name is as fixed as in `a.b`.
    fixed_readers: set[ast.AST] = set()
    for node in (inner for outer in nodes for inner in _walk(outer, lines)):
        match node:
            case ast.Name():
                if node not in fixed_readers:
                    words.add(node.id)
                _add_name(node.id, scope, mentions, is_value=node not in owners)
            case ast.Attribute() if node in fixed_readers:
                owners.add(node.value)
            case ast.Attribute():
                words.update(_name_reader(node))
                mentions.names.add(node.attr)
                if node.attr != "__dict__":
                    owners.add(node.value)
                if node not in owners and _starts_with_import(node, scope):
                    mentions.names.add(ANY + node.attr)
            case ast.Call(func=ast.Name(id="getattr" | "hasattr" | "setattr"), args=[owner, ast.Constant(), *_]):
                owners.add(owner)
                fixed_readers.add(node.func)
            case ast.Call(func=ast.Name(id="getattr" | "hasattr"), args=[_, ast.JoinedStr() | ast.BinOp() as name, *_]):
                mentions.names.update(CONTAINING + part for part in _list_texts(name) if len(part) >= SHORTEST_PART)
            case ast.Subscript(value=ast.Attribute(attr="__dict__"), slice=ast.Constant()):
                fixed_readers.add(node.value)
            case ast.Constant(value=str(text)):
                texts.append(text)
                _add_text(text, mentions)
            case ast.Import() | ast.ImportFrom():
                _add_import(node, scope, mentions)

    if words & OWN_NAMESPACE_READERS:
        mentions.names.add(ANY + scope.module)
        mentions.names.update(word for text in texts for word in find_words(text))
    if words & MODULE_FINDERS:
        mentions.names.update(ANY + text.rpartition(".")[2] for text in texts if text.rpartition(".")[2])
        if "__name__" in words:
            mentions.names.add(ANY + scope.module)
    if words & MODULE_FINDERS and words & ATTRIBUTE_READERS:
        mentions.names.add(ANY)
    return mentions


def _walk(node: ast.AST, lines: Set[int] | None) -> Iterator[ast.AST]:
    """Yield each node before its children, without the statements that didn't run."""
    if lines is None or not isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case):
        yield from ast.walk(node)
    elif isinstance(node, FunctionNode | ast.ClassDef):
        # An inner function may go to a compiler, or to a thread that isn't measured.
        yield from ast.walk(node)
    elif not isinstance(node, ast.stmt) or not lines.isdisjoint(range(node.lineno, (node.end_lineno or 0) + 1)):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _walk(child, lines)


def _add_name(name: str, scope: Scope, mentions: Mentions, *, is_value: bool) -> None:
    # A later version of the file may hide a built-in name.
    if scope.own_names is None or name in scope.own_names or hasattr(builtins, name):
        mentions.names.add(name)
    for original in scope.imported.get(name, ()):
        mentions.names.add(original)
        if is_value:
            mentions.names.add(ANY + original)


def _name_reader(node: ast.Attribute) -> list[str]:
    """Return the words by which an attribute may be a way into a namespace. `model.eval` is no `eval`."""
    if node.attr in OWN_NAMESPACE_READERS:
        return []
    return [node.attr, dotted_name(node) or ""]


def _list_texts(node: ast.AST) -> list[str]:
    constants = [inner.value for inner in ast.walk(node) if isinstance(inner, ast.Constant)]
    return [word for constant in constants if isinstance(constant, str) for word in find_words(constant)]


def _starts_with_import(node: ast.Attribute, scope: Scope) -> bool:
    return (dotted_name(node) or "").partition(".")[0] in scope.imported


def _add_text(text: str, mentions: Mentions) -> None:
    """Add the names in a text such as `pkg.module:NAME`, or in the code for another Python."""
    if _DOTTED_PATH.fullmatch(text):
        mentions.names.update(find_words(text))
        if "." in text:
            mentions.imports.add(text.replace(":", "."))
    elif "import " in text or _TYPE.fullmatch(text):
        mentions.names.update(find_words(text))
    elif text.endswith(".py"):
        mentions.imports.add(text.rpartition("/")[2])


def _add_import(statement: ast.Import | ast.ImportFrom, scope: Scope, mentions: Mentions) -> None:
    if isinstance(statement, ast.Import):
        mentions.imports.update(alias.name for alias in statement.names)
        return
    module = name_source_module(statement, scope.package)
    mentions.imports.add(module)
    for alias in statement.names:
        mentions.imports.add(f"{module}.{alias.name}")
        if alias.name == "*":
            mentions.names.add("__all__")
