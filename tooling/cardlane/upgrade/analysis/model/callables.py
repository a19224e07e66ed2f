"""Find the parameters of what is called: a function, a method, or a class with an `__init__` or with fields."""

import ast
import dataclasses
from typing import TYPE_CHECKING, NamedTuple

from cardlane.checks.python.modules import FunctionNode, last_name, statements_in_scope
from cardlane.upgrade.analysis.model.annotations import read_annotation
from cardlane.upgrade.analysis.model.classes import EMPTY_BASES, Class
from cardlane.upgrade.analysis.model.scopes import Binding, Scope, code_of, decorator_names, last_word
from cardlane.upgrade.analysis.model.signatures import Signature, read_signature
from cardlane.upgrade.analysis.model.values import ClassValue, Function, Instance, Outside, Super, Tuple, Value

if TYPE_CHECKING:
    from cardlane.upgrade.analysis.model.world import World

# These decorators of the standard library, of torch and of Triton leave the parameters as they are.
PLAIN_DECORATORS = {
    *("staticmethod", "classmethod", "abstractmethod", "override", "final", "deprecated", "dataclass"),
    *("cache", "lru_cache", "contextmanager", "asynccontextmanager", "inference_mode", "no_grad", "jit"),
}
# Triton takes these in `kernel[grid](...)`, beside the kernel's own parameters.
LAUNCH_OPTIONS = frozenset({"num_warps", "num_stages", "num_ctas", "maxnreg"})
_BASES_WITH_FIELDS = {"NamedTuple", "Struct"}


class Callee(NamedTuple):
    """What runs for a call."""

    signature: Signature
    # The function, or the class that has the fields.
    scope: Scope
    # False if a decorator, a subclass or `__new__` may take other arguments.
    is_certain: bool


def find_callee(world: "World", value: Value) -> Callee | None:
    if isinstance(value, Function):
        return _read_function(world, value)
    if isinstance(value, ClassValue):
        callee = _find_constructor(world, value.cls, value.cls.order)
        if callee and not (value.is_exact and _is_plainly_built(value.cls)):
            return callee._replace(is_certain=False)
        return callee
    return None


def find_inherited_constructor(world: "World", cls: Class) -> Callee | None:
    """Return what `super().__init__` runs in a class."""
    return _find_constructor(world, cls, cls.order[1:])


def _read_function(world: "World", function: Function) -> Callee:
    decorators = decorator_names(function.node)
    is_bound = isinstance(function.receiver, Instance | Super)
    if "staticmethod" in decorators or function.node.name == "__new__":
        is_bound = False
    elif "classmethod" in decorators:
        is_bound = True
    signature = read_signature(function.node, is_bound=is_bound)
    if function.is_launch:
        signature = dataclasses.replace(signature, keywords=signature.keywords | LAUNCH_OPTIONS)
    is_certain = decorators <= PLAIN_DECORATORS and not function.is_launch
    return Callee(signature, world.scope_of(function.node, function.parent), is_certain)


def _find_constructor(world: "World", cls: Class, order: list[Class]) -> Callee | None:
    if cls.has_unknown_base:
        return None
    for ancestor in order:
        if "__init__" in ancestor.bindings:
            method = ancestor.method("__init__")
            if method is None:
                return None
            assert isinstance(method.node, FunctionNode)
            return _read_function(world, Function(method.node, ancestor.scope, Instance(cls)))
        if has_fields(world, ancestor):
            return Callee(_read_fields(world, ancestor), ancestor.scope, is_certain=_has_plain_fields(ancestor))
        first_base = next(iter(ancestor.bases), None)
        if isinstance(first_base, Outside) and last_name(first_base.name) not in EMPTY_BASES:
            # That base comes first, and may have the `__init__`.
            return None
    return None


def _is_plainly_built(cls: Class) -> bool:
    if cls.find_definer("__new__") or cls.metaclass_names - {"ABCMeta"}:
        return False
    return all(decorator_names(ancestor.node) <= PLAIN_DECORATORS for ancestor in cls.order)


def has_fields(world: "World", cls: Class) -> bool:
    """Tell whether a class gets its `__init__` from its annotations."""
    if cls.outside_bases & _BASES_WITH_FIELDS:
        return True
    assert cls.scope.parent is not None
    for decorator in cls.node.decorator_list:
        if last_word(decorator) == "dataclass":
            return _read_option(decorator, "init") is not False
        if isinstance(decorator, ast.Call):
            decorator = decorator.func
        function = world.evaluator.evaluate(decorator, cls.scope.parent)
        if isinstance(function, Function) and "dataclass_transform" in decorator_names(function.node):
            return True
    return False


def _has_plain_fields(cls: Class) -> bool:
    """Tell whether the standard library makes the `__init__`. pydantic, for one, may allow other names."""
    module = cls.scope.module
    decorators = {module.dotted_name(decorator) for decorator in cls.node.decorator_list}
    return decorators <= {"dataclasses.dataclass"} and cls.outside_bases <= {*EMPTY_BASES, *_BASES_WITH_FIELDS}


class _Field(NamedTuple):
    is_required: bool
    is_keyword_only: bool


def _read_fields(world: "World", cls: Class) -> Signature:
    fields: dict[str, _Field] = {}
    for ancestor in reversed(cls.order):
        if has_fields(world, ancestor):
            _add_fields(ancestor, fields)
    return Signature(
        positional=tuple(name for name, field in fields.items() if not field.is_keyword_only),
        keywords=frozenset(fields),
        required=tuple(name for name, field in fields.items() if field.is_required),
    )


def _add_fields(cls: Class, fields: dict[str, _Field]) -> None:
    is_keyword_only = any(_read_option(node, "kw_only") for node in (cls.node, *cls.node.decorator_list))
    for name, declaration in _list_declarations(cls):
        kind = last_word(declaration.annotation)
        if kind == "KW_ONLY":
            is_keyword_only = True
        elif kind == "ClassVar" or _read_option(declaration.value, "init") is False:
            fields.pop(name, None)
        else:
            inherits_default = declaration.value is None and cls.find_definer(name) is not None
            is_required = not (_has_default(declaration.value) or inherits_default)
            keyword_option = _read_option(declaration.value, "kw_only")
            if keyword_option is None:
                keyword_option = is_keyword_only
            fields[name] = _Field(is_required, bool(keyword_option))


def _list_declarations(cls: Class) -> list[tuple[str, ast.AnnAssign]]:
    """Return the annotated names of a class in their order, without those that a version guard leaves out."""
    live: list[tuple[str, Binding]] = [(name, binding) for name, group in cls.bindings.items() for binding in group]
    return [(name, binding.node) for name, binding in live if isinstance(binding.node, ast.AnnAssign)]


def _has_default(value: ast.expr | None) -> bool:
    if isinstance(value, ast.Call) and last_word(value).lower() == "field":
        return bool(value.args) or any(keyword.arg in ("default", "default_factory") for keyword in value.keywords)
    return value is not None


def _read_option(node: ast.AST | None, name: str) -> object:
    """Return a constant keyword of a call or of a `class` statement."""
    for keyword in getattr(node, "keywords", ()):
        if keyword.arg == name and isinstance(keyword.value, ast.Constant):
            return keyword.value.value
    return None


def count_results(world: "World", function: Scope) -> int | None:
    """Return the length of the tuples that a function returns, if they all have the same."""
    node = function.node
    assert isinstance(node, FunctionNode)
    assert function.parent is not None
    if not decorator_names(node) <= PLAIN_DECORATORS - {"contextmanager", "asynccontextmanager"}:
        return None
    lengths = set()
    for statement in statements_in_scope(node.body):
        if isinstance(statement, ast.Return) and statement.value:
            result = statement.value
            if isinstance(result, ast.Tuple) and not any(isinstance(item, ast.Starred) for item in result.elts):
                lengths.add(len(result.elts))
    # Annotations are often out of date, so they count only where no `return` shows a tuple.
    if not lengths and node.returns:
        declared = read_annotation(world, node.returns, function.parent)
        if isinstance(declared, Tuple):
            return len(declared.items)
    if len(lengths) == 1 and not isinstance(node.returns, ast.BinOp):
        return lengths.pop()
    return None


def is_placeholder(function: Scope) -> bool:
    """Tell whether a function does nothing but raise an error. Its author then expects no call."""
    assert isinstance(function.node, FunctionNode)
    body = code_of(function.node)
    return len(body) == 1 and isinstance(body[0], ast.Raise)
