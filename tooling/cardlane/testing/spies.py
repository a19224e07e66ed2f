"""Count calls to named methods for each rank, in this process and in every Python process that starts under it.

This module is the test's side. `spy_agent` patches the targets in each process, and records the calls in one file.
"""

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
from typing import Any, NamedTuple

from cardlane.testing import spy_agent
from cardlane.testing.lease import leased_cards

_TARGET_PATTERN = r"[\w.-]+:[\w.]+"


class SpyError(AssertionError):
    """A spy's target doesn't exist or was never loaded, so its count would be a false zero."""


@dataclass(frozen=True)
class Spy:
    """What to count. `target` is `module:Class.method` or `module:function`.

    With `when`, a call counts only if `when` returns true for the call's arguments.
    """

    target: str
    when: Callable[..., bool] | None = None


class _Record(NamedTuple):
    """One line of the records file. `spy_agent` lists the kinds, and what the detail is for each."""

    kind: str
    label: str
    detail: str


class _CallCounts(Counter[str]):
    """A counter in which a mistyped label is an error, and not a zero."""

    def __missing__(self, label: str) -> int:
        raise SpyError(f"There is no spy {label!r}. The labels are: {', '.join(self)}.")


class Spies:
    """A context manager that counts calls. It may be passed to ranks, which then read the same counts."""

    def __init__(self, **spies: str | Spy) -> None:
        self._spies: dict[str, Spy] = {}
        for label, spy in spies.items():
            if isinstance(spy, Spy):
                self._spies[label] = spy
            else:
                self._spies[label] = Spy(spy)
        # The folder exists only inside the `with` block. After the block, its records are kept in memory.
        self._folder: Path | None = None
        self._final_records: list[_Record] = []
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> "Spies":
        __tracebackhide__ = True
        described = {label: _describe_for_agent(spy) for label, spy in self._spies.items()}
        config = {"spies": described, "cards": leased_cards()}
        with contextlib.ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="cardlane-spies-")))
            (folder / spy_agent.CONFIG_FILE).write_text(json.dumps(config))
            (folder / spy_agent.RECORDS_FILE).touch()
            self._folder = folder

            # Python imports sitecustomize at start-up, which reaches processes that we don't launch ourselves.
            shutil.copyfile(spy_agent.__file__, folder / "sitecustomize.py")
            _prepend_to_pythonpath(str(folder))
            cleanup.callback(_remove_from_pythonpath, str(folder))

            agent = spy_agent.SpyAgent(str(folder))
            cleanup.callback(agent.uninstall)
            try:
                agent.install()
            except AttributeError as error:
                raise SpyError(str(error)) from None
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        with self._cleanup:
            self._final_records = self._read_records()
            self._folder = None
        # A missing target also kills the process that imports it, so it is the real cause of the block's error.
        _check_no_target_is_missing(self._final_records)
        if error is None:
            self._check_all_targets_were_loaded()

    def __getstate__(self) -> dict[str, Any]:
        """Leave the clean-up out of a rank's copy. It can't be pickled, and belongs to the test's process."""
        return {**vars(self), "_cleanup": contextlib.ExitStack()}

    def calls(self, rank: int = 0) -> Counter[str]:
        """Return the number of calls so far on one rank, by label.

        A process belongs to the rank of `run_ranks` or `run_data_parallel` that it descends from. Any other, such
        as a server's worker, belongs to its current card's position in the lease, or to rank 0 if it uses no card.
        """
        __tracebackhide__ = True
        records = self._read_records()
        _check_no_target_is_missing(records)
        card_count = len(leased_cards())
        if not 0 <= rank < max(1, card_count):
            raise SpyError(f"There is no rank {rank} on a lease of {card_count} cards.")
        counts: Counter[str] = Counter()
        for record in records:
            if record.kind == spy_agent.CALLED and record.detail == str(rank):
                counts[record.label] += 1
        return _CallCounts({label: counts[label] for label in self._spies})

    def _read_records(self) -> list[_Record]:
        if self._folder is None:
            return self._final_records
        text = (self._folder / spy_agent.RECORDS_FILE).read_text(encoding="utf-8")
        # The last piece is empty, or a line that is still being written.
        lines = text.split("\n")[:-1]
        return [_Record(*json.loads(line)) for line in lines]

    def _check_all_targets_were_loaded(self) -> None:
        __tracebackhide__ = True
        patched = {record.label for record in self._final_records if record.kind == spy_agent.PATCHED}
        never_loaded = [spy.target for label, spy in self._spies.items() if label not in patched]
        if never_loaded:
            raise SpyError(f"No process imported the module of {', '.join(never_loaded)}, so no call was counted.")


def _check_no_target_is_missing(records: Sequence[_Record]) -> None:
    __tracebackhide__ = True
    for record in records:
        if record.kind == spy_agent.MISSING:
            raise SpyError(record.detail)


def _describe_for_agent(spy: Spy) -> dict[str, str | None]:
    """Check a spy, and return it in the form in which other processes read it."""
    __tracebackhide__ = True
    if not re.fullmatch(_TARGET_PATTERN, spy.target):
        raise SpyError(f"Write a spy's target as 'package.module:Class.method', not {spy.target!r}.")
    module_name = spy.target.partition(":")[0]
    if not _module_exists(module_name):
        raise SpyError(f"The spy on {spy.target} has no target: there is no module {module_name}.")
    if not spy.when:
        return {"target": spy.target, "when": None}
    predicate_name = f"{spy.when.__module__}:{spy.when.__qualname__}"
    # Python writes `<lambda>` and `<locals>` into the names of functions that can't be imported.
    if "<" in predicate_name:
        raise SpyError(
            f"A spy's `when` must be at a module's top level, for other processes to import: {predicate_name}"
        )
    return {"target": spy.target, "when": predicate_name}


def _module_exists(name: str) -> bool:
    """Look for a module without importing its parents, which for vLLM takes many seconds and may touch the device."""
    if name in sys.modules:
        return True
    top_level, *parts = name.split(".")
    spec = find_spec(top_level)
    for part in parts:
        if spec is None:
            return False
        folders = list(spec.submodule_search_locations or [])
        spec = PathFinder.find_spec(part, folders)
    return spec is not None


def _prepend_to_pythonpath(folder: str) -> None:
    current = os.environ.get("PYTHONPATH")
    if current:
        os.environ["PYTHONPATH"] = folder + os.pathsep + current
    else:
        os.environ["PYTHONPATH"] = folder


def _remove_from_pythonpath(folder: str) -> None:
    entries = os.environ.pop("PYTHONPATH", "").split(os.pathsep)
    remaining = [entry for entry in entries if entry != folder]
    if remaining:
        os.environ["PYTHONPATH"] = os.pathsep.join(remaining)
