"""Decide what to do with a call: follow it into the project's code, compute its result, or only record it."""

import ast
import contextlib
import dataclasses
from typing import Any

from cardlane.checks.interpreter import library, methods
from cardlane.checks.interpreter.functions import FunctionRunner
from cardlane.checks.interpreter.objects import Class, FilePath, Function, HaltError, Instance, Partial, Scope
from cardlane.checks.interpreter.operators import entries_of, items_of
from cardlane.checks.interpreter.recorder import CLEANUP_REGISTRARS
from cardlane.checks.interpreter.trace import Call, CallResult
from cardlane.checks.values import REST, UNKNOWN, Location, Opaque

HALTING_CALLS = ("pytest.skip", "pytest.fail", "pytest.xfail", "self.skipTest", "sys.exit")
DATA_LOADERS = ("yaml.safe_load", "yaml.load", "json.load", "json.loads")
# torch's and the harness's ways to run a function once for each rank. Its first argument is the rank.
TORCH_RANK_STARTERS = ("spawn", "start_processes")
RANK_STARTERS = (*TORCH_RANK_STARTERS, "run_ranks", "run_data_parallel")
POOL_METHODS = ("submit", "map", "starmap", "apply", "apply_async", "imap", "imap_unordered")
# The external calls that get a function, and call it.
CALLBACK_TAKERS = {"Process", "Thread", *RANK_STARTERS, *POOL_METHODS, *CLEANUP_REGISTRARS}
# What a model in library.py or methods.py raises for arguments that the real function would refuse too.
BAD_ARGUMENT_ERRORS = (TypeError, ValueError, IndexError, AttributeError, OverflowError)


class Interpreter(FunctionRunner):
    """The complete interpreter. One instance makes one trace."""

    def evaluate_Call(self, node: ast.Call, scope: Scope) -> Any:
        location = scope.module.location_of(node)
        if not isinstance(node.func, ast.Attribute):
            callee = self.evaluate(node.func, scope)
            args, keywords = self._evaluate_arguments(node, scope)
            return self._call(callee, args, keywords, location)

        owner = self.evaluate(node.func.value, scope)
        args, keywords = self._evaluate_arguments(node, scope)
        if isinstance(owner, str | list | dict):
            try:
                return self._call_builtin_method(owner, node.func.attr, args, keywords, location)
            except BAD_ARGUMENT_ERRORS:
                return UNKNOWN
        callee = self._get_method(owner, node.func.attr, scope, location)
        return self._call(callee, args, keywords, location)

    def _evaluate_arguments(self, node: ast.Call, scope: Scope) -> tuple[list[Any], dict[Any, Any]]:
        args = self.evaluate_all(node.args, scope)
        keywords = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value, scope)
            if keyword.arg:
                keywords[keyword.arg] = value
            else:
                keywords.update(entries_of(value))
        return args, keywords

    def _get_method(self, owner: Any, name: str, scope: Scope, location: Location) -> Any:
        is_super = isinstance(owner, CallResult) and owner.name == "super()"
        caller = scope.function
        if not is_super or caller is None or caller.owner is None:
            return self.get_attribute(owner, name, location)
        receiver = caller.owner
        if caller.args:
            receiver = caller.args[0]
        _, *bases = caller.owner.lineage()
        return self.get_class_attribute(receiver, bases, name, location)

    def _call(self, callee: Any, args: list[Any], keywords: dict[Any, Any], location: Location) -> Any:
        if isinstance(callee, Function):
            return self.call_function(callee, args, keywords, location)
        if isinstance(callee, Class):
            return self.instantiate(callee, args, keywords, location)
        if isinstance(callee, Partial):
            return self._call(callee.callee, [*callee.args, *args], callee.keywords | keywords, location)
        if isinstance(callee, Opaque):
            return self._call_by_name(callee.name, args, keywords, location)
        return self._call_by_name(UNKNOWN.name, args, keywords, location)

    def _call_by_name(self, name: str, args: list[Any], keywords: dict[Any, Any], location: Location) -> Any:
        """Call something that isn't the project's own."""
        if name in library.FUNCTIONS:
            try:
                return library.call(name, args, keywords, location)
            except BAD_ARGUMENT_ERRORS:
                return UNKNOWN
        if name == "functools.partial" and args:
            return _make_partial(args[0], args[1:], keywords)
        if name in DATA_LOADERS and args:
            return self.loader.load_data(args[0])
        if name == "request.node.get_closest_marker" and args:
            return self._get_marker(args[0])
        return self._call_external(name, args, keywords, location)

    def _call_builtin_method(
        self, owner: Any, name: str, args: list[Any], keywords: dict[Any, Any], location: Location
    ) -> Any:
        """Call a method of a path, a text, a list or a dict."""
        if isinstance(owner, FilePath):
            path = methods.call_path_method(owner, name, args, location)
            if path is not None:
                return path
            return CallResult(self.recorder.record_call(f"Path.{name}", [owner, *args], keywords, location))
        if isinstance(owner, str):
            return methods.call_text_method(owner, name, args, keywords, location)
        args = [self.tag_with_branch(argument) for argument in args]
        if isinstance(owner, list):
            return methods.call_list_method(owner, name, args)
        return methods.call_dict_method(owner, name, args, self.tag_with_branch(keywords))

    def _get_marker(self, name: Any) -> Any:
        for mark in self.recorder.trace.marks:
            if mark.short_name == name:
                return Instance([], {"args": mark.args, "kwargs": dict(mark.keywords)})
        return UNKNOWN

    def _call_external(self, name: str, args: list[Any], keywords: dict[Any, Any], location: Location) -> CallResult:
        """Record a call whose result is unknown."""
        call = self.recorder.record_call(name, args, keywords, location)
        if name in HALTING_CALLS:
            raise HaltError
        self.recorder.record_effects(call)
        env = keywords.get("env")
        if isinstance(env, dict):
            # The test may change this dict later, for its next child process.
            call.keywords["env"] = dict(env)
        if call.short_name in CALLBACK_TAKERS:
            self._run_callback(call)
        return CallResult(call)

    def _run_callback(self, call: Call) -> None:
        """Follow the function that is given to a process, a thread, a pool or a clean-up."""
        callback = call.keywords.get("target") or call.argument(0, "fn", "function")
        if not isinstance(callback, Function):
            return
        call.starts_a_rank = "rank" in callback.scope.module.source(callback.node).lower()
        keywords = entries_of(call.keywords.get("kwargs", {}))
        with self.nested_context(), contextlib.suppress(HaltError):
            if call.short_name in CLEANUP_REGISTRARS:
                self.recorder.update_context(is_cleanup=True)
            elif "Thread" not in call.name:
                self.recorder.update_context(process=call)
            self.call_function(callback, _callback_args(call), keywords, call.location)


def _make_partial(callee: Any, args: list[Any], keywords: dict[Any, Any]) -> Function | Partial:
    if isinstance(callee, Function):
        return dataclasses.replace(callee, args=(*callee.args, *args), keywords=callee.keywords | keywords)
    return Partial(callee, args, keywords)


def _callback_args(call: Call) -> list[Any]:
    """Return the positional arguments that a call passes to its callback."""
    if call.short_name in POOL_METHODS:
        return [REST]
    if call.short_name in CLEANUP_REGISTRARS:
        return call.args[1:]

    given = call.keywords.get("args")
    if "args" not in call.keywords and call.short_name in TORCH_RANK_STARTERS:
        given = call.argument(1)
    args = []
    if call.short_name in RANK_STARTERS:
        args.append(UNKNOWN)
    if given is not None:
        args += items_of(given)
    return args
