"""Run the project's own functions, classes and context managers."""

import ast
import contextlib
import functools
from dataclasses import dataclass
from typing import Any

from cardlane.checks.interpreter.names import NameResolver
from cardlane.checks.interpreter.objects import Class, Function, HaltError, Instance, Scope
from cardlane.checks.interpreter.operators import leading_items, merge
from cardlane.checks.interpreter.recorder import patches_environment
from cardlane.checks.interpreter.statements import Jump
from cardlane.checks.interpreter.trace import Call, CallResult
from cardlane.checks.values import REST, UNKNOWN, Location, is_complete

DEEPEST_CALL = 12
# Context managers around code that is expected to fail.
EXPECTING_FAILURE = ("raises", "assertRaises", "assertRaisesRegex", "suppress")


@dataclass(frozen=True)
class _Yielded:
    value: Any
    # The `yield` is inside something that restores the environment, and so is the code that gets the value.
    restores_environ: bool


class FunctionRunner(NameResolver):
    def call_function(self, function: Function, args: list[Any], keywords: dict[str, Any], location: Location) -> Any:
        node = function.node
        if node in self.stack or len(self.stack) > DEEPEST_CALL:
            return UNKNOWN
        scope = Scope(function.scope.module, function.scope, function=function)
        scope.names = self._bind_arguments(function, [*function.args, *args], function.keywords | keywords)

        if isinstance(node, ast.Lambda):
            self._run_body(function, scope, self.recorder.context.helper)
            return self._collect_result(function, scope)

        name = node.name
        if function.owner and name == "__init__":
            name = function.owner.node.name
        if name in self.recorder.trace.patched:
            return UNKNOWN
        call = self.recorder.record_call(name, args, keywords, location)
        call.parameters = dict(scope.names)
        # The outermost function is the test or the fixture itself, which is always entered.
        if self.stack and not self.loader.is_worth_entering(scope.module, node):
            return UNKNOWN
        self._run_body(function, scope, call)
        return self._collect_result(function, scope)

    def call_hooks(self, instance: Instance, names: tuple[str, ...], location: Location) -> Any:
        """Call each of these methods that an object has, with no arguments. Return the first result, or None."""
        members = [self.get_attribute(instance, name, location) for name in names]
        results = [self.call_function(member, [], {}, location) for member in members if isinstance(member, Function)]
        return next(iter(results), None)

    def instantiate(self, callee: Class, args: list[Any], keywords: dict[Any, Any], location: Location) -> Any:
        """Make an instance of one of the project's classes."""
        if callee.node.name in self.recorder.trace.patched:
            return UNKNOWN
        instance = Instance(list(callee.lineage()))
        initializer = self.get_attribute(instance, "__init__", location)
        if isinstance(initializer, Function):
            self.call_function(initializer, args, keywords, location)
            return instance
        # Without `__init__`, take it for a dataclass or a named tuple.
        instance.attributes = _bind_fields(instance.classes, args, keywords)
        call = self.recorder.record_call(callee.node.name, args, keywords, location)
        call.parameters = dict(instance.attributes)
        self.call_hooks(instance, ("__post_init__",), location)
        return instance

    def evaluate_Yield(self, node: ast.Yield, scope: Scope) -> Any:
        """Take the value of a fixture or a context manager. The rest of the function is its clean-up."""
        value = self.evaluate_optional(node.value, scope)
        scope.results.append(_Yielded(value, self.recorder.context.restores_environ))
        self.recorder.is_after_yield = True
        return UNKNOWN

    def run_With(self, node: ast.With | ast.AsyncWith, scope: Scope) -> Jump:
        calls = self.recorder.trace.calls
        first_call = len(calls)
        location = scope.module.location_of(node)
        jump = None
        with self.nested_context():
            managers = [self._enter_manager(item, scope, location) for item in node.items]
            entering_calls = calls[first_call:]
            expects_failure = self.recorder.context.is_optional
            try:
                jump = self.run_block(node.body, scope)
            except HaltError:
                if not expects_failure:
                    raise
        self._exit_managers(managers, location)
        # If the block has a `yield`, then what the managers started is still running while the test runs.
        if not self.recorder.is_after_yield:
            for call in entering_calls:
                call.ended = min(call.ended, len(calls))
        return jump

    run_AsyncWith = run_With

    def apply_manager(self, manager: Any) -> None:
        """Apply the effect of an external context manager or decorator, until the current nested context ends."""
        if not isinstance(manager, CallResult):
            return
        if patches_environment(manager.call):
            self.recorder.update_context(restores_environ=True)
        elif manager.call.short_name in EXPECTING_FAILURE:
            self.recorder.update_context(is_optional=True)

    def _enter_manager(self, item: ast.withitem, scope: Scope, location: Location) -> Any:
        """Enter one item of a `with` statement, and return its context manager."""
        manager = self.evaluate(item.context_expr, scope)
        self.apply_manager(manager)
        value = None
        if isinstance(manager, Instance):
            value = self.call_hooks(manager, ("__enter__", "__aenter__"), location)
        if value is None:
            value = manager
        if item.optional_vars:
            self.assign(item.optional_vars, value, scope)
        return manager

    def _exit_managers(self, managers: list[Any], location: Location) -> None:
        # `__exit__` matters only if it may restore the environment. What a manager started ends with the block anyway.
        if all(write.is_undone or write.context.process for write in self.recorder.trace.writes):
            return
        with self.nested_context(is_cleanup=True), contextlib.suppress(HaltError):
            for manager in managers:
                if isinstance(manager, Instance):
                    self.call_hooks(manager, ("__exit__", "__aexit__"), location)

    def _bind_arguments(self, function: Function, args: list[Any], keywords: dict[Any, Any]) -> dict[str, Any]:
        """Return the value of each parameter."""
        signature = function.node.args
        positional = [*signature.posonlyargs, *signature.args]
        # With an unknown `*args` or `**kwargs` in the call, no default is certain.
        may_have_more = REST in keywords or not is_complete(args)
        args = leading_items(args)
        unused_keywords = dict(keywords)

        names = {parameter.arg: value for parameter, value in zip(positional, args, strict=False)}
        for name, default in _parameters_with_defaults(signature):
            if name in unused_keywords:
                names[name] = unused_keywords.pop(name)
            elif name in names:
                continue
            elif default and not may_have_more:
                names[name] = self.evaluate(default, function.scope)
            else:
                names[name] = UNKNOWN

        if signature.vararg:
            unused_args = args[len(positional) :]
            if may_have_more:
                unused_args.append(REST)
            names[signature.vararg.arg] = unused_args
        if signature.kwarg:
            names[signature.kwarg.arg] = unused_keywords
        return names

    def _run_body(self, function: Function, scope: Scope, call: Call | None) -> None:
        node = function.node
        was_after_yield = self.recorder.is_after_yield
        self.stack.append(node)
        try:
            with self.nested_context(helper=call):
                if isinstance(node, ast.Lambda):
                    self.run_block([ast.Return(node.body)], scope)
                    return
                # The decorators of a test are applied before it is called.
                if len(self.stack) > 1:
                    self._apply_patches(node.decorator_list, function.scope)
                self.run_block(node.body, scope)
        finally:
            self.stack.pop()
            self.recorder.is_after_yield = was_after_yield

    def _apply_patches(self, decorators: list[ast.expr], scope: Scope) -> None:
        for decorator in decorators:
            if "patch" in scope.module.dotted_name(decorator):
                self.apply_manager(self.evaluate(decorator, scope))

    def _collect_result(self, function: Function, scope: Scope) -> Any:
        """Return what a function that has run gives to its caller."""
        if not scope.results:
            return UNKNOWN
        yields = [result for result in scope.results if isinstance(result, _Yielded)]
        if not yields:
            return functools.reduce(merge, scope.results)
        if yields[0].restores_environ:
            self.recorder.update_context(restores_environ=True)
        # A generator without a decorator isn't a fixture or a context manager, and gives many values.
        if isinstance(function.node, ast.Lambda) or not function.node.decorator_list:
            return UNKNOWN
        return functools.reduce(merge, [result.value for result in yields])


def _parameters_with_defaults(signature: ast.arguments) -> list[tuple[str, ast.expr | None]]:
    positional = [*signature.posonlyargs, *signature.args]
    missing_defaults = [None] * (len(positional) - len(signature.defaults))
    names = [parameter.arg for parameter in (*positional, *signature.kwonlyargs)]
    defaults = [*missing_defaults, *signature.defaults, *signature.kw_defaults]
    return list(zip(names, defaults, strict=True))


def _bind_fields(classes: list[Class], args: list[Any], keywords: dict[Any, Any]) -> dict[str, Any]:
    """Return the fields that a call of a dataclass sets. The other fields keep the defaults of their class."""
    fields = []
    for owner in reversed(classes):
        for statement in owner.node.body:
            if isinstance(statement, ast.AnnAssign):
                fields.append(getattr(statement.target, "id", ""))
    attributes: dict[str, Any] = {}
    if REST in keywords or not is_complete(args):
        attributes = dict.fromkeys(fields, UNKNOWN)
    if is_complete(args):
        attributes.update(zip(fields, args, strict=False))
    return attributes | keywords
