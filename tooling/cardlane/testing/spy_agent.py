"""Patch the spies' targets in one process, as soon as their modules are imported.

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

# The files in the folder that `Spies` makes.
CONFIG_FILE = "spies.json"
RECORDS_FILE = "records.jsonl"

# The kinds of record. Each record is a kind, a spy's label and a detail.
PATCHED = "patched"  # There is no detail.
MISSING = "missing"  # The detail is the error's message.
CALLED = "called"  # The detail is the caller's rank.


class SpyAgent:
    """An import finder that patches the targets in each watched module, once that module has run."""

    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, CONFIG_FILE), encoding="utf-8") as file:
            config = json.load(file)
        self._spies: dict[str, dict[str, Any]] = config["spies"]
        self._leased_cards = [str(card) for card in config["cards"]]
        self._watched_modules = {spy["target"].partition(":")[0] for spy in self._spies.values()}
        self._records_file = os.path.join(folder, RECORDS_FILE)
        # `find_spec` asks all finders, this one included, so it must know which questions are its own.
        self._being_found: set[str] = set()
        self._cleanup = contextlib.ExitStack()

    def install(self) -> None:
        """Watch future imports, and patch the modules that are imported already."""
        sys.meta_path.insert(0, self)
        self._cleanup.callback(sys.meta_path.remove, self)
        for name in self._watched_modules & sys.modules.keys():
            self.patch_module(name)

    def uninstall(self) -> None:
        """Stop watching imports, and put every original back."""
        self._cleanup.close()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._watched_modules or name in self._being_found:
            return None
        self._being_found.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._being_found.remove(name)
        if spec and spec.loader:
            spec.loader = _PatchingLoader(spec.loader, self)  # type: ignore[assignment]
        return spec

    def patch_module(self, module_name: str) -> None:
        """Patch every target in this module. Raise `AttributeError` for one that doesn't exist."""
        for label, spy in self._spies.items():
            target_module, _, dotted_name = spy["target"].partition(":")
            if target_module != module_name:
                continue
            *owner_names, name = dotted_name.split(".")
            try:
                owner = sys.modules[module_name]
                for owner_name in owner_names:
                    owner = getattr(owner, owner_name)
                self._patch_attribute(owner, name, label)
            except (AttributeError, TypeError) as error:
                message = f"The spy on {spy['target']} has no target: {error}."
                # Recorded as well as raised, because the importer may swallow the error.
                self._record(MISSING, label, message)
                raise AttributeError(message) from None
            self._record(PATCHED, label, "")

    def _patch_attribute(self, owner: object, name: str, label: str) -> None:
        original = getattr(owner, name)
        if not callable(original) or isinstance(original, type):
            raise TypeError(f"{name} is not a function or a method")
        if isinstance(owner, type):
            # `getattr` has removed a `staticmethod` or `classmethod` wrapper, which the replacement needs too.
            original = inspect.getattr_static(owner, name)

        replacement: object
        if isinstance(original, staticmethod | classmethod):
            decorator = type(original)
            replacement = decorator(self._wrap(original.__func__, label))
        else:
            replacement = self._wrap(original, label)

        is_inherited = name not in vars(owner)
        setattr(owner, name, replacement)
        if is_inherited:
            self._cleanup.callback(delattr, owner, name)
        else:
            self._cleanup.callback(setattr, owner, name, original)
        if isinstance(owner, ModuleType):
            self._patch_aliases(original, replacement)

    def _patch_aliases(self, original: object, replacement: object) -> None:
        """Patch the names that `from module import function` has made, because calls through those count too."""
        for module in list(sys.modules.values()):
            # A subclass may be a lazy module, which imports something when it is touched.
            if type(module) is not ModuleType:
                continue
            namespace = vars(module)
            aliases = [name for name, value in namespace.items() if value is original]
            for alias in aliases:
                namespace[alias] = replacement
                self._cleanup.callback(namespace.__setitem__, alias, original)

    def _wrap(self, original: Callable[..., Any], label: str) -> Callable[..., Any]:
        """Return a function that records a call, and then calls the original."""
        predicate_name = self._spies[label]["when"]

        def record_call(args: Sequence[Any], kwargs: dict[str, Any]) -> None:
            if predicate_name is not None:
                predicate = pkgutil.resolve_name(predicate_name)
                if not predicate(*args, **kwargs):
                    return
            self._record(CALLED, label, self._find_rank())

        @functools.wraps(original)
        def spy(*args: Any, **kwargs: Any) -> Any:
            record_call(args, kwargs)
            return original(*args, **kwargs)

        @functools.wraps(original)
        async def async_spy(*args: Any, **kwargs: Any) -> Any:
            record_call(args, kwargs)
            return await original(*args, **kwargs)

        if inspect.iscoroutinefunction(original):
            return async_spy
        return spy

    def _find_rank(self) -> str:
        """Return the rank that this process descends from, or else the position of its current card in the lease."""
        rank = os.environ.get("CARDLANE_RANK")
        if rank:
            return rank
        device_index = _find_current_device()
        # Some releases narrow each engine's visible cards, so that every one of them is on its device 0.
        visible_cards = os.environ.get("ASCEND_RT_VISIBLE_DEVICES", "").split(",")
        if device_index < len(visible_cards):
            card = visible_cards[device_index]
            if card in self._leased_cards:
                return str(self._leased_cards.index(card))
        return str(device_index)

    def _record(self, kind: str, label: str, detail: str) -> None:
        line = json.dumps([kind, label, detail]) + "\n"
        try:
            descriptor = os.open(self._records_file, os.O_WRONLY | os.O_APPEND)
        except FileNotFoundError:
            # This process has outlived the `with` block.
            return
        # One appending write, so lines of different processes don't mix, and none is lost when a process is killed.
        with open(descriptor, "ab", buffering=0) as file:
            file.write(line.encode())


class _PatchingLoader:
    """A module's own loader, which also has the agent patch the module once it has run."""

    def __init__(self, loader: Any, agent: SpyAgent) -> None:
        self._loader = loader
        self._agent = agent

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        self._agent.patch_module(module.__name__)


def _find_current_device() -> int:
    """Return torch's current device, or 0. This never imports torch or initialises a device."""
    torch = sys.modules.get("torch")
    npu = getattr(torch, "npu", None)
    if npu and npu.is_initialized():
        return int(npu.current_device())
    return 0


def _run_shadowed_sitecustomize(own_folder: str) -> None:
    """Run the `sitecustomize` that Python would have imported without this one."""
    later_folders = sys.path[sys.path.index(own_folder) + 1 :]
    spec = PathFinder.find_spec("sitecustomize", later_folders)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    _run_shadowed_sitecustomize(os.path.dirname(__file__))
    SpyAgent(os.path.dirname(__file__)).install()
