"""Remember which code made each skip. A mark keeps only its reason, and not the condition that led to it."""

import sys
import unittest
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any, NamedTuple

import pytest

MOST_FRAMES = 4
_FRAMEWORKS = ("_pytest.", "pluggy.", "unittest.", "importlib.", "cardlane.agent.")
_ORIGIN_ATTRIBUTE = "_cardlane_skip_origin"


class Place(NamedTuple):
    """A line that was running, with the variables that it could see."""

    file: str
    line: int
    local_names: Mapping[str, Any]
    global_names: Mapping[str, Any]


# The place that made a skip, and then those that called it.
Origin = list[Place]


class SkipOrigins:
    """Wraps the functions that make skip marks, and changes nothing of what they do."""

    def __init__(self) -> None:
        # By the mark's `id`. The mark is kept too, so that no other object gets that id.
        self._by_mark: dict[int, tuple[pytest.Mark, Origin]] = {}
        self._patches = pytest.MonkeyPatch()

    def start(self) -> None:
        make_mark = pytest.MarkDecorator.with_args
        add_marker = pytest.Item.add_marker
        skip = unittest.skip

        def make_and_remember(decorator: pytest.MarkDecorator, /, *args: Any, **kwargs: Any) -> pytest.MarkDecorator:
            made = make_mark(decorator, *args, **kwargs)
            self._remember(made.mark)
            return made

        def add_and_remember(item: pytest.Item, marker: Any, *args: Any, **kwargs: Any) -> None:
            add_marker(item, marker, *args, **kwargs)
            # A hook often makes its mark once, and decides for each test whether to add it.
            if isinstance(marker, pytest.MarkDecorator) and marker.name in ("skip", "xfail"):
                item.stash.setdefault(_ADDED, {})[id(marker.mark)] = _list_callers()

        def skip_and_remember(reason: Any) -> Any:
            if not isinstance(reason, str):
                return skip(reason)
            return _label_results(skip(reason), _list_callers())

        self._patches.setattr(pytest.MarkDecorator, "with_args", make_and_remember)
        self._patches.setattr(pytest.Item, "add_marker", add_and_remember)
        self._patches.setattr(unittest, "skip", skip_and_remember)
        # `skipIf` and `skipUnless` call this one.
        self._patches.setattr(unittest.case, "skip", skip_and_remember)

    def stop(self) -> None:
        self._patches.undo()

    def find_for_test(self, item: pytest.Item, error: BaseException, reason: str) -> Origin:
        """Return the origin of the skip that has ended a test."""
        for owner in (getattr(item, "cls", None), getattr(item, "function", None)):
            if getattr(owner, "__unittest_skip_why__", None) == reason:
                return list(getattr(owner, _ORIGIN_ATTRIBUTE, []))
        origin = find_for_error(error)
        if origin:
            return origin
        # pytest looks at the marks in this order.
        return self._find_for_marks(item, [*item.iter_markers("skipif"), *item.iter_markers("skip")], reason)

    def find_for_xfail(self, item: pytest.Item, error: BaseException, reason: str) -> Origin:
        """Return the origin of the call or the mark that has made a test an expected failure."""
        if isinstance(error, pytest.xfail.Exception) and (origin := find_for_error(error)):
            return origin
        return self._find_for_marks(item, list(item.iter_markers("xfail")), reason)

    def _find_for_marks(self, item: pytest.Item, marks: list[pytest.Mark], reason: str) -> Origin:
        added = item.stash.get(_ADDED, {})
        for mark in marks:
            if id(mark) in self._by_mark and mark.kwargs.get("reason", reason) == reason:
                _, made_at = self._by_mark[id(mark)]
                return added.get(id(mark), made_at)
        return []

    def _remember(self, mark: pytest.Mark) -> None:
        # Comparing with False runs none of the project's code, as `bool` might.
        never_skips = mark.name != "skip" and len(mark.args) == 1 and mark.args[0] is False
        if mark.name in ("skip", "skipif", "xfail") and not never_skips:
            self._by_mark[id(mark)] = (mark, _list_callers())


_ADDED = pytest.StashKey[dict[int, Origin]]()


def find_for_error(error: BaseException) -> Origin:
    """Return the places from which a skip was raised. It is empty if pytest raised it for a mark."""
    # pytest answers unittest's exception with one of its own.
    if isinstance(error.__context__, unittest.SkipTest):
        error = error.__context__
    frames = []
    traceback = error.__traceback__
    while traceback:
        frames.append((traceback.tb_frame, traceback.tb_lineno))
        traceback = traceback.tb_next
    return _describe(reversed(frames))


def _label_results(decorator: Callable[[Any], Any], origin: Origin) -> Callable[[Any], Any]:
    def decorate(test: Any) -> Any:
        skipped = decorator(test)
        setattr(skipped, _ORIGIN_ATTRIBUTE, origin)
        return skipped

    return decorate


def _list_callers() -> Origin:
    return _describe(_walk_stack(sys._getframe()))


def _walk_stack(frame: FrameType | None) -> Iterator[tuple[FrameType, int]]:
    while frame:
        yield frame, frame.f_lineno
        frame = frame.f_back


def _describe(frames: Iterator[tuple[FrameType, int]]) -> Origin:
    """Describe the innermost frames of the project, up to the framework that called them."""
    places: Origin = []
    for frame, line in frames:
        is_framework = f"{frame.f_globals.get('__name__')}.".startswith(_FRAMEWORKS)
        if len(places) == MOST_FRAMES or (places and is_framework):
            break
        if not is_framework:
            places.append(Place(frame.f_code.co_filename, line, dict(frame.f_locals), frame.f_globals))
    return places
