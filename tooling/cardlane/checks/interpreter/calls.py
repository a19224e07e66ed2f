"""Follow calls into a test's helpers, and record those that lead elsewhere."""

import ast
import contextlib
import dataclasses
import functools
from typing import Any

from cardlane.checks.interpreter import library
from cardlane.checks.interpreter.names import Names, Surroundings
from cardlane.checks.interpreter.objects import (
    Call,
    CallResult,
    Class,
    FilePath,
    Function,
    HaltError,
    Instance,
    Partial,
    Scope,
)
from cardlane.checks.interpreter.operators import either, entries_of, items_of
from cardlane.checks.interpreter.recorder import LATER, Recorder, patches_environment
from cardlane.checks.python.modules import FunctionNode
from cardlane.checks.values import REST, UNKNOWN, Location, Opaque, is_complete

DEEPEST_CALL = 12
HALTING = ("pytest.skip", "pytest.fail", "pytest.xfail", "self.skipTest", "sys.exit")
EXPECTING_FAILURE = ("raises", "assertRaises", "assertRaisesRegex", "suppress")
IN_A_CHILD = ("Process", "spawn", "start_processes", "run_ranks", "run_data_parallel")
POOL_VERBS = ("submit", "map", "starmap", "apply", "apply_async", "imap", "imap_unordered")
# Arguments of a kind that the real function would refuse too.
MISUSE = (TypeError, ValueError, IndexError, AttributeError, OverflowError)


class Interpreter(Names):
    def __init__(self, file: str, surroundings: Surroundings) -> None:
        self.recorder, self.surroundings, self.copies = Recorder(file), surroundings, {}
        self.stack: list[ast.AST] = []

    def read_Call(self, node: ast.Call, scope: Scope) -> Any:
        place, short_name = scope.module.location_of(node), getattr(node.func, "attr", "")
        owner = self.value(node.func.value if isinstance(node.func, ast.Attribute) else node.func, scope)
        args, keywords = self.values(node.args, scope), dict[Any, Any]()
        for keyword in node.keywords:
            value = self.value(keyword.value, scope)
            keywords.update({keyword.arg: value} if keyword.arg else entries_of(value))
        if not short_name:
            return self.invoke(owner, args, keywords, place)
        if isinstance(owner, str | list | dict):
            return self._call_method(owner, short_name, args, keywords, place)
        if isinstance(owner, CallResult) and owner.name == "super()" and (method := scope.function) and method.owner:
            holder = method.args[0] if method.args else method.owner
            callee = self.inherited(holder, list(method.owner.lineage())[1:], short_name, place)
            return self.invoke(callee, args, keywords, place)
        return self.invoke(self.member(owner, short_name, place), args, keywords, place)

    def read_Yield(self, node: ast.Yield, scope: Scope) -> Any:
        """A fixture or a context manager gives its value here, and the rest is its clean-up."""
        scope.results.append(
            _Yielded(node.value and self.value(node.value, scope), self.recorder.context.restores_environ)
        )
        self.recorder.is_ahead = True
        return UNKNOWN

    def run_With(self, node: ast.With | ast.AsyncWith, scope: Scope) -> ast.stmt | None:
        calls, managers = self.recorder.trace.calls, []
        first, place, left = len(calls), scope.module.location_of(node), None
        with self.context():
            for item in node.items:
                managers.append(value := self.value(item.context_expr, scope))
                self.take_effect(value)
                if isinstance(value, Instance):
                    entered = self.call_if_there(value, ("__enter__", "__aenter__"), place)
                    value = value if entered is None else entered
                if item.optional_vars:
                    self.assign(item.optional_vars, value, scope)
            started = calls[first:]
            with contextlib.suppress(*[HaltError] * self.recorder.context.is_optional):
                left = self.run(node.body, scope)
        # Only a change to the environment makes a clean-up matter: what it started ends with the block anyway.
        is_restoring = not all(write.is_undone or write.context.process for write in self.recorder.trace.writes)
        with self.context(is_cleanup=True), contextlib.suppress(HaltError):
            for manager in (manager for manager in managers if is_restoring and isinstance(manager, Instance)):
                self.call_if_there(manager, ("__exit__", "__aexit__"), place)
        for call in () if self.recorder.is_ahead else started:
            call.ended = min(call.ended, len(calls))
        return left

    run_AsyncWith = run_With

    def take_effect(self, manager: Any) -> None:
        """Of a context manager or a decorator, until the enclosing context ends."""
        if isinstance(manager, CallResult):
            if patches_environment(manager.call):
                self.recorder.context = self.recorder.context._replace(restores_environ=True)
            elif manager.call.short_name in EXPECTING_FAILURE:
                self.recorder.context = self.recorder.context._replace(is_optional=True)

    def call_if_there(self, instance: Instance, names: tuple[str, ...], place: Location) -> Any:
        methods = [it for name in names if isinstance(it := self.member(instance, name, place), Function)]
        results = [self.enter(method, [], {}, place) for method in methods]
        return results[0] if results else None

    def invoke(self, callee: Any, args: list[Any], keywords: dict[Any, Any], place: Location) -> Any:
        if isinstance(callee, Function):
            return self.enter(callee, args, keywords, place)
        if isinstance(callee, Class):
            return self._construct(callee, args, keywords, place)
        if isinstance(callee, Partial):
            return self.invoke(callee.callee, [*callee.args, *args], callee.keywords | keywords, place)
        name = callee.name if isinstance(callee, Opaque) else "?"
        if name in library.FUNCTIONS:
            named = {key: value for key, value in keywords.items() if key is not REST}
            try:
                result = library.FUNCTIONS[name](place, *args, **named)
            except MISUSE:
                return UNKNOWN
            return result | keywords if name == "dict" else result
        if name == "functools.partial" and args:
            if not isinstance(inner := args[0], Function):
                return Partial(inner, args[1:], keywords)
            return dataclasses.replace(inner, args=(*inner.args, *args[1:]), keywords=inner.keywords | keywords)
        if name in ("yaml.safe_load", "yaml.load", "json.load", "json.loads") and args:
            return self.surroundings.load(args[0])
        if name == "request.node.get_closest_marker" and args:
            marks = (mark for mark in self.recorder.trace.marks if mark.short_name == args[0])
            return next((Instance([], {"args": mark.args, "kwargs": dict(mark.keywords)}) for mark in marks), UNKNOWN)
        return self._leave(self.recorder.call(name, args, keywords, place))

    def enter(self, function: Function, args: list[Any], keywords: dict[str, Any], place: Location) -> Any:
        node, recorder = function.node, self.recorder
        if node in self.stack or len(self.stack) > DEEPEST_CALL:
            return UNKNOWN
        scope = Scope(function.scope.module, function.scope, function=function)
        scope.names = self._bind(function, [*function.args, *args], function.keywords | keywords)
        if isinstance(node, ast.Lambda):
            body: list[ast.stmt] = [ast.Return(node.body)]
            call = recorder.context.helper
        else:
            name = function.owner.node.name if function.owner and node.name == "__init__" else node.name
            if name in recorder.trace.patched:
                return UNKNOWN
            body, call = node.body, recorder.call(name, args, keywords, place)
            call.parameters = dict(scope.names)
            if self.stack and not self.surroundings.is_worth_entering(scope.module, node):
                return UNKNOWN
        was_ahead = recorder.is_ahead
        self.stack.append(node)
        try:
            with self.context(helper=call):
                if isinstance(node, FunctionNode) and len(self.stack) > 1:
                    for decorator in (it for it in node.decorator_list if "patch" in scope.module.dotted_name(it)):
                        self.take_effect(self.value(decorator, function.scope))
                self.run(body, scope)
        finally:
            self.stack.pop()
            recorder.is_ahead = was_ahead
        if given := [result for result in scope.results if isinstance(result, _Yielded)]:
            if given[0].restores_environ:
                recorder.context = recorder.context._replace(restores_environ=True)
            return functools.reduce(either, [it.value for it in given]) if _is_managed(function) else UNKNOWN
        return functools.reduce(either, scope.results) if scope.results else UNKNOWN

    def _bind(self, function: Function, args: list[Any], keywords: dict[Any, Any]) -> dict[str, Any]:
        signature, keywords = function.node.args, dict(keywords)
        positional = [*signature.posonlyargs, *signature.args]
        defaults = [*[None] * (len(positional) - len(signature.defaults)), *signature.defaults, *signature.kw_defaults]
        is_open = REST in keywords or not is_complete(args)
        args = args if is_complete(args) else args[: args.index(REST)]
        names = {parameter.arg: value for parameter, value in zip(positional, args, strict=False)}
        for parameter, default in zip([*positional, *signature.kwonlyargs], defaults, strict=True):
            if parameter.arg in keywords:
                names[parameter.arg] = keywords.pop(parameter.arg)
            elif parameter.arg not in names:
                names[parameter.arg] = self.value(default, function.scope) if default and not is_open else UNKNOWN
        if signature.vararg:
            names[signature.vararg.arg] = [*args[len(positional) :], *[REST] * is_open]
        if signature.kwarg:
            names[signature.kwarg.arg] = keywords
        return names

    def _construct(self, made: Class, args: list[Any], keywords: dict[Any, Any], place: Location) -> Any:
        if made.node.name in self.recorder.trace.patched:
            return UNKNOWN
        instance = Instance(list(made.lineage()))
        if isinstance(initialiser := self.member(instance, "__init__", place), Function):
            self.enter(initialiser, args, keywords, place)
            return instance
        # A dataclass or a named tuple.
        statements = (statement for owner in reversed(instance.owners) for statement in owner.node.body)
        fields = [getattr(it.target, "id", "") for it in statements if isinstance(it, ast.AnnAssign)]
        unknown = dict.fromkeys(fields if REST in keywords or not is_complete(args) else (), UNKNOWN)
        instance.attributes = unknown | dict(zip(fields, args if is_complete(args) else (), strict=False)) | keywords
        self.recorder.call(made.node.name, args, keywords, place).parameters = dict(instance.attributes)
        self.call_if_there(instance, ("__post_init__",), place)
        return instance

    def _call_method(
        self, owner: Any, short_name: str, args: list[Any], keywords: dict[Any, Any], place: Location
    ) -> Any:
        try:
            if isinstance(owner, FilePath):
                found = library.path_method(owner, short_name, args, place)
                return found or CallResult(self.recorder.call(f"Path.{short_name}", [owner, *args], keywords, place))
            if isinstance(owner, str):
                return library.text_method(owner, short_name, args, keywords, place)
            args = [self.stored(arg) for arg in args]
            if isinstance(owner, list):
                return library.list_method(owner, short_name, args)
            return library.dict_method(owner, short_name, args, self.stored(keywords))
        except MISUSE:
            return UNKNOWN

    def _leave(self, call: Call) -> Any:
        if call.name in HALTING:
            raise HaltError
        self.recorder.note_changes(call)
        if call.short_name in ("start", "enter_context", "enterContext") and "patch.dict" in (
            call.name + getattr(call.argument(0), "name", "")
        ):
            self.recorder.trace.restores_environ = True
        if isinstance(env := call.keywords.get("env"), dict):
            call.keywords["env"] = dict(env)
        if (
            call.short_name in IN_A_CHILD
            or call.short_name in POOL_VERBS
            or call.short_name in LATER
            or call.short_name == "Thread"
        ):
            self._run_target(call)
        return CallResult(call)

    def _run_target(self, call: Call) -> None:
        target = call.keywords.get("target") or call.argument(0, "fn", "function")
        given = call.keywords.get("args", call.argument(1) if call.short_name in ("spawn", "start_processes") else None)
        args = [] if given is None else items_of(given)
        if call.short_name not in ("Process", "Thread"):
            args = (
                [UNKNOWN, *args]
                if call.short_name in IN_A_CHILD
                else [REST]
                if call.short_name in POOL_VERBS
                else call.args[1:]
            )
        if call.short_name in LATER:
            changes: dict[str, Any] = {"is_cleanup": True}
        else:
            changes = {} if "Thread" in call.name else {"process": call}
        if isinstance(target, Function):
            call.starts_a_rank = "rank" in target.scope.module.source(target.node).lower()
            with self.context(**changes), contextlib.suppress(HaltError):
                self.enter(target, args, entries_of(call.keywords.get("kwargs", {})), call.place)


@dataclasses.dataclass(frozen=True)
class _Yielded:
    value: Any
    restores_environ: bool


def _is_managed(function: Function) -> bool:
    """A generator without a decorator is no fixture or context manager, and gives many values."""
    return bool(getattr(function.node, "decorator_list", ()))
