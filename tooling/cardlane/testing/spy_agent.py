"""Places spies in one process, as soon as their modules are imported.

`Spies` also copies this file as `sitecustomize`, so it imports nothing of cardlane's.
"""

import contextlib
import functools
import importlib.util
import inspect
import json
import os
import pkgutil
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

ORDERS = "orders.json"
RECORDS = "records.jsonl"


class Agent:
    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, ORDERS), encoding="utf-8") as file:
            orders = json.load(file)
        self.spies: dict[str, dict[str, Any]] = orders["spies"]
        self.cards = [str(card) for card in orders["cards"]]
        self.modules = {spy["target"].partition(":")[0] for spy in self.spies.values()}
        self.records = os.path.join(folder, RECORDS)
        self._searching: set[str] = set()
        self._undo = contextlib.ExitStack()

    def deploy(self) -> None:
        sys.meta_path.insert(0, self)
        self._undo.callback(sys.meta_path.remove, self)
        for name in self.modules & sys.modules.keys():
            self.place(name)

    def withdraw(self) -> None:
        self._undo.close()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.modules or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.remove(name)
        if spec and spec.loader:
            spec.loader = _ThenPlace(spec.loader, self)  # type: ignore[assignment]
        return spec

    def place(self, module_name: str) -> None:
        for label, spy in self.spies.items():
            module, _, path = spy["target"].partition(":")
            if module != module_name:
                continue
            *owners, name = path.split(".")
            try:
                owner = functools.reduce(getattr, owners, sys.modules[module])
                self._replace(owner, name, label, spy["when"])
            except (AttributeError, TypeError) as error:
                complaint = f"The spy on {spy['target']} has no target: {error}."
                # Recorded as well as raised, because the importer may swallow the error.
                self._record("missing", label, complaint)
                raise AttributeError(complaint) from None
            self._record("placed", label, "")

    def _replace(self, owner: object, name: str, label: str, when: str | None) -> None:
        if not callable(bound := getattr(owner, name)) or isinstance(bound, type):
            raise TypeError(f"{name} is not a function or a method")
        original = inspect.getattr_static(owner, name) if isinstance(owner, type) else bound
        if isinstance(original, staticmethod | classmethod):
            replacement: object = type(original)(self._counting(original.__func__, label, when))
        else:
            replacement = self._counting(original, label, when)
        was_its_own = name in vars(owner)
        setattr(owner, name, replacement)
        if was_its_own:
            self._undo.callback(setattr, owner, name, original)
        else:
            self._undo.callback(delattr, owner, name)
        if isinstance(owner, ModuleType):
            # `from module import function` has made other names for it, and calls through those count too.
            for names in [vars(module) for module in list(sys.modules.values()) if type(module) is ModuleType]:
                for alias in [key for key, value in names.items() if value is original]:
                    names[alias] = replacement
                    self._undo.callback(names.__setitem__, alias, original)

    def _counting(self, original: Callable[..., Any], label: str, when: str | None) -> Callable[..., Any]:
        def count(args: Sequence[Any], kwargs: dict[str, Any]) -> None:
            if when is None or pkgutil.resolve_name(when)(*args, **kwargs):
                self._record("call", label, self._rank())

        def spy(*args: Any, **kwargs: Any) -> Any:
            count(args, kwargs)
            return original(*args, **kwargs)

        async def async_spy(*args: Any, **kwargs: Any) -> Any:
            count(args, kwargs)
            return await original(*args, **kwargs)

        return functools.wraps(original)(async_spy if inspect.iscoroutinefunction(original) else spy)

    def _rank(self) -> str:
        if rank := os.environ.get("CARDLANE_RANK"):
            return rank
        npu = getattr(sys.modules.get("torch"), "npu", None)
        index = npu.current_device() if npu and npu.is_initialized() else 0
        # Some releases narrow each engine's visible cards, so that every one of them is on its device 0.
        card = os.environ.get("ASCEND_RT_VISIBLE_DEVICES", "").split(",")[index:][:1]
        return str(self.cards.index(card[0]) if card and card[0] in self.cards else index)

    def _record(self, *fields: str) -> None:
        # One appending write, so lines of different processes don't mix, and none is lost when a process is killed.
        with (
            contextlib.suppress(FileNotFoundError),
            open(os.open(self.records, os.O_WRONLY | os.O_APPEND), "ab", 0) as file,
        ):
            file.write(json.dumps(fields).encode() + b"\n")


class _ThenPlace:
    def __init__(self, loader: Any, agent: Agent) -> None:
        self._loader, self._agent = loader, agent

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        self._agent.place(module.__name__)


def _run_shadowed_sitecustomize(folder: str) -> None:
    later = sys.path[sys.path.index(folder) + 1 :]
    if (spec := PathFinder.find_spec("sitecustomize", later)) and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    _run_shadowed_sitecustomize(os.path.dirname(__file__))
    Agent(os.path.dirname(__file__)).deploy()
