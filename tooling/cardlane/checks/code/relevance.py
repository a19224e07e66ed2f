"""Tell from its text whether code can matter to a rule. Most tests can't, and aren't traced."""

import ast
import re
from collections.abc import Callable, Iterable

from cardlane.checks.code.modules import Definition, Module, Modules, assigned, level

SIGNS = (
    *("environ", "putenv", "setenv", "__file__", "open(", "Path(", "os.path.", "subprocess", "Popen", "os.system"),
    *("Process", "spawn(", ".bind(", "tcp://", "Server", "server(", "serve(", "Store(", "port=", "_PORT", "LLM"),
    *("parallel_size", "parallel-size", "run_ranks", "run_data_parallel", "cards", "set_device", "npu:", "nprocs"),
)
_NAME = re.compile(r"\w+")


class Relevance:
    def __init__(self, modules: Modules, is_helper: Callable[[str], bool], launchers: Iterable[str]) -> None:
        self.modules, self.is_helper, self.signs = modules, is_helper, (*SIGNS, *launchers)
        self._names: dict[str, set[str]] = {}

    def matters(self, source: str, names: set[str]) -> bool:
        return self._has_sign(source) or (bool(names) and not names.isdisjoint(_NAME.findall(source)))

    def names(self, module: Module) -> set[str]:
        """The names in a module that lead to something that matters."""
        if module.path not in self._names:
            names = self._names[module.path] = set()
            names.update(self._imported(module))
            if names or self._has_sign(module.text):
                self._add_own(module, names)
        return self._names[module.path]

    def _has_sign(self, source: str) -> bool:
        return any(sign in source for sign in self.signs)

    def _imported(self, module: Module) -> Iterable[str]:
        for alias, dotted in module.imports.items():
            path, rest = self.modules.locate(dotted, module.path) or ("", [])
            if path and self.is_helper(path) and (other := self.modules.get(path)):
                theirs = self.names(other)
                if alias == "*":
                    yield from tuple(theirs)
                elif rest[0] in theirs if rest else True:
                    yield alias
            elif self._has_sign(dotted) and dotted.partition(".")[0] != alias != dotted.rpartition(".")[2]:
                yield alias

    def _add_own(self, module: Module, names: set[str]) -> None:
        users: dict[str, list[str]] = {}
        statements = list(level(module.syntax.body))
        members = [member for it in statements if isinstance(it, ast.ClassDef) for member in it.body]
        for statement in (*statements, *members):
            is_named = isinstance(statement, Definition | ast.ClassDef)
            for name in [statement.name] if is_named else [name for name, _ in assigned(statement)]:  # type: ignore[attr-defined]
                if name.startswith(("test", "Test", "__")):
                    continue
                if self._has_sign(source := module.source(statement)):
                    names.add(name)
                else:
                    for used in set(_NAME.findall(source)):
                        users.setdefault(used, []).append(name)
        pending = list(names)
        while pending:
            fresh = set(users.pop(pending.pop(), ())) - names
            names |= fresh
            pending += fresh
