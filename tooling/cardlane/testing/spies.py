"""Count calls to named methods for each rank, in this process and in every Python process that starts beneath it."""

import contextlib
import json
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cardlane.testing import spy_agent
from cardlane.testing.lease import leased_cards


class SpyError(AssertionError):
    """A spy's target doesn't exist or was never loaded, so its count would be a false zero."""


@dataclass(frozen=True)
class Spy:
    """`target` is `module:Class.method` or `module:function`. With `when`, a call counts if `when(*its_args)`."""

    target: str
    when: Callable[..., bool] | None = None


class _Calls(Counter[str]):
    def __missing__(self, label: str) -> int:
        raise SpyError(f"There is no spy {label!r}. The labels are: {', '.join(self)}.")


class Spies:
    """A context manager. It may be passed to ranks, which then read the same counts."""

    def __init__(self, **spies: str | Spy) -> None:
        self._spies = {label: spy if isinstance(spy, Spy) else Spy(spy) for label, spy in spies.items()}
        self._folder: Path | None = None
        self._final: list[list[str]] = []
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> "Spies":
        __tracebackhide__ = True
        orders = {label: _order(spy) for label, spy in self._spies.items()}
        with contextlib.ExitStack() as undo:
            folder = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="cardlane-spies-")))
            (folder / spy_agent.ORDERS).write_text(json.dumps({"spies": orders, "cards": leased_cards()}))
            (folder / spy_agent.RECORDS).touch()
            # Python imports sitecustomize at start-up, which reaches processes that we don't launch ourselves.
            shutil.copyfile(spy_agent.__file__, folder / "sitecustomize.py")
            _prepend_python_path(str(folder))
            undo.callback(_remove_python_path, str(folder))
            agent = spy_agent.Agent(str(folder))
            undo.callback(agent.withdraw)
            self._folder = folder
            try:
                agent.deploy()
            except AttributeError as error:
                raise SpyError(str(error)) from None
            self._undo = undo.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        with self._undo:
            self._final, self._folder = self._records(), None
        # A missing target also kills the process that imports it, and is the cause behind that error.
        self._check(self._final, must_be_loaded=error is None)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_undo": contextlib.ExitStack()}

    def calls(self, rank: int = 0) -> Counter[str]:
        """The calls so far on one rank, by label.

        A process belongs to the rank of `run_ranks` or `run_data_parallel` that it descends from. Any other, such
        as a server's worker, belongs to its current card's position in the lease, or to rank 0 if it uses no card.
        """
        __tracebackhide__ = True
        records = self._records()
        self._check(records, must_be_loaded=False)
        if not 0 <= rank < max(1, len(leased_cards())):
            raise SpyError(f"There is no rank {rank} on a lease of {len(leased_cards())} cards.")
        counts = Counter(label for kind, label, detail in records if kind == "call" and detail == str(rank))
        return _Calls({label: counts[label] for label in self._spies})

    def _records(self) -> list[list[str]]:
        if self._folder is None:
            return self._final
        # The last piece is empty, or a line that is still being written.
        lines = (self._folder / spy_agent.RECORDS).read_text(encoding="utf-8").split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def _check(self, records: Sequence[Sequence[str]], must_be_loaded: bool) -> None:
        __tracebackhide__ = True
        for kind, _, detail in records:
            if kind == "missing":
                raise SpyError(detail)
        loaded = {label for kind, label, _ in records if kind == "placed"}
        if must_be_loaded and (absent := [spy.target for label, spy in self._spies.items() if label not in loaded]):
            raise SpyError(f"No process imported the module of {', '.join(absent)}, so nothing was watched.")


def _order(spy: Spy) -> dict[str, str | None]:
    __tracebackhide__ = True
    if not re.fullmatch(r"[\w.-]+:[\w.]+", spy.target):
        raise SpyError(f"Write a spy's target as 'package.module:Class.method', not {spy.target!r}.")
    module = spy.target.partition(":")[0]
    if not _module_exists(module):
        raise SpyError(f"The spy on {spy.target} has no target: there is no module {module}.")
    when = spy.when and f"{spy.when.__module__}:{spy.when.__qualname__}"
    if when and "<" in when:
        raise SpyError(f"Other processes import a spy's `when`, so it must be at a module's top level: {when}")
    return {"target": spy.target, "when": when or None}


def _module_exists(name: str) -> bool:
    """Without importing its parents, which for vLLM takes many seconds and may touch the device."""
    if name in sys.modules:
        return True
    top, *parts = name.split(".")
    spec = find_spec(top)
    for part in parts:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return spec is not None


def _prepend_python_path(folder: str) -> None:
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (folder, os.environ.get("PYTHONPATH"))))


def _remove_python_path(folder: str) -> None:
    if rest := [entry for entry in os.environ.pop("PYTHONPATH", "").split(os.pathsep) if entry != folder]:
        os.environ["PYTHONPATH"] = os.pathsep.join(rest)
