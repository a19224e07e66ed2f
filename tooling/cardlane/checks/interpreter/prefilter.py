"""Tell from its text whether code can matter to a rule. Most tests can't, and aren't traced."""

import ast
import functools
import re
from collections.abc import Callable, Iterable

from cardlane.checks.python.modules import FunctionNode, Module, Modules, assignments_in, statements_in_scope

SIGNS = (
    *("environ[", "environ.update", "environ.setdefault", "environ.pop", "environ.clear", "environ |=", "putenv"),
    *(
        "= os.environ\n",
        "environment_variables",
        "_VISIBLE_",
        "_PORT",
        "__file__",
        "open(",
        'Path("',
        "Path('",
        "subprocess",
    ),
    *("Popen", "os.system", "Process(", "spawn(", ".bind(", "init_process_group", "init_distributed_", "Server("),
    *("TCPStore(", "uvicorn", " LLM(", ".LLM(", "=LLM(", "(LLM(", "AsyncLLM", "StatelessProcess", "run_ranks"),
    *("_server(", "run_data_parallel", "cards(", "start_processes"),
)
# These matter only where a lease is at stake. Unit tests are full of them, as data.
LANE_SIGNS = ("Runner(", "vllm_runner(", "set_device", *(f"npu:{digit}" for digit in "123456789{"))
# A helper with one of these may build what a launch is given, or restore the environment.
BUILDING_SIGNS = ("parallel_size", '"--', "'--", "environ", "_port", "patch")
# Among the names of a module that has a sign anywhere.
ITSELF = ""
SHORT_LINES = 15
_NAME = re.compile(r"\.?\w+")


class Prefilter:
    def __init__(self, modules: Modules, is_helper: Callable[[str], bool], more_signs: Iterable[str]) -> None:
        self.modules, self.is_helper, self.signs = modules, is_helper, (*SIGNS, *more_signs)
        self._signs_in = functools.cache(lambda module: [sign for sign in self.signs if sign in module.text])
        self._is_sign = functools.cache(lambda dotted: any(sign in f"{dotted}(" for sign in self.signs))
        self._names: dict[str, set[str]] = {}
        self._worth: dict[FunctionNode, bool] = {}

    def matters(self, module: Module, source: str, names: set[str]) -> bool:
        return self._has_sign(module, source) or _uses(source, names)

    def is_worth_entering(self, module: Module, function: FunctionNode) -> bool:
        """A short one may work out a value that matters."""
        if function not in self._worth:
            is_short = (function.end_lineno or 0) - function.body[0].lineno < SHORT_LINES
            source = module.source(function)
            is_building = any(sign in source for sign in BUILDING_SIGNS)
            self._worth[function] = is_short or is_building or self.matters(module, source, self.names(module))
        return self._worth[function]

    def names(self, module: Module) -> set[str]:
        """The names in a module that lead to something that matters. Those of a class start with a dot."""
        if module.path not in self._names:
            names = self._names[module.path] = set()
            names.update(self._imported(module))
            if self._signs_in(module):
                names.add(ITSELF)
            if names:
                self._add_own(module, names)
        return self._names[module.path]

    def _has_sign(self, module: Module, source: str) -> bool:
        return any(sign in source for sign in self._signs_in(module))

    def _imported(self, module: Module) -> Iterable[str]:
        for alias, dotted in module.imports.items():
            path, rest = self.modules.locate(dotted, module.path) or ("", [])
            if path and self.is_helper(path) and (other := self.modules.get(path)):
                theirs = self.names(other)
                if alias == "*":
                    yield from tuple(theirs)
                elif rest[0] in theirs if rest else theirs - {ITSELF}:
                    yield alias
            elif self._is_sign(dotted):
                yield alias

    def _add_own(self, module: Module, names: set[str]) -> None:
        users: dict[str, list[str]] = {}
        statements = list(statements_in_scope(module.syntax.body))
        members = [member for it in statements if isinstance(it, ast.ClassDef) for member in it.body]
        for dot, statement in (*(("", it) for it in statements), *((".", it) for it in members)):
            for name in (dot + name for name in _defined(statement) if not name.startswith(("test", "Test", "__"))):
                if self._has_sign(module, source := module.source(statement)):
                    names.add(name)
                else:
                    for used in set(_NAME.findall(source)):
                        users.setdefault(used, []).append(name)
        pending = list(names)
        while pending:
            fresh = set(users.pop(pending.pop(), ())) - names
            names |= fresh
            pending += fresh


def _uses(source: str, names: set[str]) -> bool:
    present = {name for name in names if name and name in source}
    return bool(present) and not present.isdisjoint(_NAME.findall(source))


def _defined(statement: ast.stmt) -> list[str]:
    if isinstance(statement, FunctionNode | ast.ClassDef):
        return [statement.name]
    return [name for name, _ in assignments_in(statement)]
