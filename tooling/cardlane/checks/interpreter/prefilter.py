"""Tell from its text whether code can matter to a rule. Most tests can't, and aren't traced.

A sign is a piece of text that such code contains. Code is relevant if it has a sign, or if it uses a relevant name.
If a rule learns about a new call, that call needs a sign here too.
"""

import ast
import functools
import re
from collections.abc import Callable, Iterable, Iterator

from cardlane.checks.python.modules import (
    FunctionNode,
    FunctionOrClassNode,
    Module,
    Modules,
    assignments_in,
    statements_in_scope,
)
from cardlane.vllm_ascend_project.conventions import RUNNER_CLASS_SUFFIX, RUNNER_FIXTURE

_ENVIRON_SIGNS = ("environ[", "environ.update", "environ.setdefault", "environ.pop", "environ.clear", "environ |=")
_VARIABLE_SIGNS = ("putenv", "= os.environ\n", "environment_variables", "_VISIBLE_", "_PORT")
_FILE_SIGNS = ("__file__", "open(", 'Path("', "Path('")
_PROCESS_SIGNS = ("subprocess", "Popen", "os.system", "Process(", "spawn(", "start_processes")
_RANK_SIGNS = ("init_process_group", "init_distributed_", "StatelessProcess", "run_ranks", "run_data_parallel")
_SERVER_SIGNS = (".bind(", "Server(", "_server(", "TCPStore(", "uvicorn")
_CARD_SIGNS = (" LLM(", ".LLM(", "=LLM(", "(LLM(", "AsyncLLM", "cards(")
SIGNS = _ENVIRON_SIGNS + _VARIABLE_SIGNS + _FILE_SIGNS + _PROCESS_SIGNS + _RANK_SIGNS + _SERVER_SIGNS + _CARD_SIGNS

# Any device but the first, also in an f-string.
_DEVICE_SIGNS = tuple(f"npu:{character}" for character in "123456789{")
# These matter only in a lane's tests, which have a lease. Unit tests are full of them, as data.
LANE_SIGNS = (f"{RUNNER_CLASS_SUFFIX}(", f"{RUNNER_FIXTURE}(", "set_device", *_DEVICE_SIGNS)
# A helper with one of these may build the arguments of a launch, or restore the environment.
HELPER_SIGNS = ("parallel_size", '"--', "'--", "environ", "_port", "patch")
# A function with fewer lines is always entered, because it may compute a value that matters.
SHORT_FUNCTION_LINES = 15

# This is among the relevant names of a module that has a sign anywhere.
MODULE_ITSELF = ""
_NAME = re.compile(r"\.?\w+")


class Prefilter:
    def __init__(self, modules: Modules, is_helper: Callable[[str], bool], more_signs: Iterable[str]) -> None:
        self._modules = modules
        self._is_helper = is_helper
        self._signs = (*SIGNS, *more_signs)
        self._signs_in = functools.cache(self._find_signs)
        self._call_has_sign = functools.cache(self._test_call)
        self._relevant_names: dict[str, set[str]] = {}
        self._worth_entering: dict[FunctionNode, bool] = {}

    def is_relevant(self, module: Module, source: str, names: set[str]) -> bool:
        """Tell whether a part of a module has a sign, or uses one of the names."""
        return self._has_sign(module, source) or _uses_any(source, names)

    def is_worth_entering(self, module: Module, function: FunctionNode) -> bool:
        """Tell whether the interpreter should follow a call into this function."""
        if function not in self._worth_entering:
            self._worth_entering[function] = self._may_matter(module, function)
        return self._worth_entering[function]

    def relevant_names(self, module: Module) -> set[str]:
        """Return the names in a module that lead to a sign. The name of a member of a class starts with a dot."""
        if module.path in self._relevant_names:
            return self._relevant_names[module.path]
        # The set is stored before it is filled, so that a circular import ends.
        names: set[str] = set()
        self._relevant_names[module.path] = names
        names.update(self._relevant_imports(module))
        if self._signs_in(module):
            names.add(MODULE_ITSELF)
        if names:
            self._add_definitions(module, names)
        return names

    def _find_signs(self, module: Module) -> list[str]:
        return [sign for sign in self._signs if sign in module.text]

    def _test_call(self, dotted_name: str) -> bool:
        call = f"{dotted_name}("
        return any(sign in call for sign in self._signs)

    def _has_sign(self, module: Module, source: str) -> bool:
        return any(sign in source for sign in self._signs_in(module))

    def _may_matter(self, module: Module, function: FunctionNode) -> bool:
        body_lines = (function.end_lineno or 0) - function.body[0].lineno
        if body_lines < SHORT_FUNCTION_LINES:
            return True
        source = module.source(function)
        if any(sign in source for sign in HELPER_SIGNS):
            return True
        return self.is_relevant(module, source, self.relevant_names(module))

    def _relevant_imports(self, module: Module) -> Iterator[str]:
        for name, dotted_name in module.imports.items():
            target = self._modules.locate(dotted_name, module.path)
            helper = None
            if target and self._is_helper(target.path):
                helper = self._modules.get(target.path)
            if target is None or helper is None:
                if self._call_has_sign(dotted_name):
                    yield name
                continue

            helper_names = self.relevant_names(helper)
            if name == "*":
                # A copy, because a module may import itself.
                yield from tuple(helper_names)
            elif target.attributes:
                if target.attributes[0] in helper_names:
                    yield name
            elif helper_names - {MODULE_ITSELF}:
                yield name

    def _add_definitions(self, module: Module, names: set[str]) -> None:
        """Add the module's own names that have a sign, and then those that use a relevant name."""
        users_by_name: dict[str, list[str]] = {}
        for name, statement in _definitions_in(module):
            source = module.source(statement)
            if self._has_sign(module, source):
                names.add(name)
                continue
            for used_name in set(_NAME.findall(source)):
                users_by_name.setdefault(used_name, []).append(name)

        pending = list(names)
        while pending:
            for user in users_by_name.pop(pending.pop(), ()):
                if user not in names:
                    names.add(user)
                    pending.append(user)


def _uses_any(source: str, names: set[str]) -> bool:
    # A search for each name is much quicker than splitting the source, and mostly finds nothing.
    candidates = {name for name in names if name != MODULE_ITSELF and name in source}
    if not candidates:
        return False
    return not candidates.isdisjoint(_NAME.findall(source))


def _definitions_in(module: Module) -> Iterator[tuple[str, ast.stmt]]:
    """Yield each name that a module or one of its classes defines for others to use, with its statement."""
    for statement in statements_in_scope(module.syntax.body):
        for name in _reusable_names(statement):
            yield name, statement
        if isinstance(statement, ast.ClassDef):
            for member in statement.body:
                for name in _reusable_names(member):
                    yield f".{name}", member


def _reusable_names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, FunctionOrClassNode):
        names = [statement.name]
    else:
        names = [name for name, _ in assignments_in(statement)]
    return [name for name in names if not name.startswith(("test", "Test", "__"))]
