"""Graphs. A capture records steps with their tensors, and a replay runs them on the same addresses."""

import collections
import itertools
from typing import Any

import torch

from .. import capture
from .streams import Event, Stream

# Replayed steps that haven't run yet, because an ExternalEvent ahead of them hasn't been recorded.
_queue: collections.deque[capture.Step] = collections.deque()
_pool_numbers = itertools.count(1)


class ExternalEvent(Event):
    """An event at which a replay stops until the host records it.

    vllm-ascend replays a full graph first. The graph stops here while the host updates its attention task.
    """

    is_recorded = False

    def wait(self, stream: Stream | None = None) -> None:
        if capture.is_capturing():
            capture.launch(_Gate(self))

    def record(self, stream: Stream | None = None) -> None:
        self.is_recorded = True
        _run_queued_steps()

    def reset(self, stream: Stream | None = None) -> None:
        capture.launch(lambda: setattr(self, "is_recorded", False))


class _Gate:
    """A step that does nothing, and that can't run before its event is recorded."""

    def __init__(self, event: ExternalEvent) -> None:
        self.event = event

    def __call__(self) -> None:
        pass


def _run_queued_steps() -> None:
    # A step may write a tensor that was made in inference mode, wherever the replay is called from.
    with torch.inference_mode():
        while _queue:
            step = _queue[0]
            if isinstance(step, _Gate) and not step.event.is_recorded:
                return
            _queue.popleft()
            try:
                step()
            except BaseException:
                _queue.clear()
                raise


class NPUGraph:
    def __init__(self) -> None:
        self._tape: capture.Tape | None = None
        self._pool: object = None

    def capture_begin(self, pool: object = None, capture_error_mode: str = "global") -> None:
        if capture.is_capturing():
            raise RuntimeError("A graph is being captured already")
        self._pool = pool or graph_pool_handle()
        capture.begin(capture.Tape())

    def capture_end(self) -> None:
        self._tape = capture.end()

    def replay(self) -> None:
        if self._tape is None:
            raise RuntimeError("This graph can't be replayed: it has not been captured")
        if capture.is_capturing():
            raise RuntimeError("A graph can't be replayed while another is captured (error code 107027)")
        if _queue:
            _queue.clear()
            raise RuntimeError(
                "An earlier replay waits for an ExternalEvent that was never recorded. A card would hang"
            )
        _queue.extend(self._tape.steps)
        _run_queued_steps()

    def update(self, cpu_update_input: object) -> None:
        raise NotImplementedError("NPUGraph.update has no stand-in on the virtual device")

    def reset(self) -> None:
        self._tape = None

    def pool(self) -> object:
        return self._pool


class graph:
    def __init__(
        self,
        npu_graph: NPUGraph,
        pool: object = None,
        stream: Stream | None = None,
        auto_dispatch_capture: bool = False,
        capture_error_mode: str = "global",
    ) -> None:
        # `auto_dispatch_capture` only prepares for `NPUGraph.update`, which is refused.
        self.npu_graph = npu_graph
        self.pool = pool

    def __enter__(self) -> None:
        self.npu_graph.capture_begin(self.pool)

    def __exit__(self, *error: Any) -> None:
        self.npu_graph.capture_end()


def is_current_stream_capturing() -> bool:
    return capture.is_capturing()


def graph_pool_handle() -> tuple[int, int]:
    return 0, next(_pool_numbers)


def graph_task_group_begin(stream: Stream) -> None:
    capture.begin(capture.Tape())


def graph_task_group_end(stream: Stream) -> capture.Tape:
    task = capture.end()
    capture.launch(task)
    return task


def graph_task_update_begin(stream: Stream, handle: capture.Tape) -> None:
    handle.steps.clear()
    handle.pool.clear()
    capture.begin(handle)


def graph_task_update_end(stream: Stream) -> None:
    capture.end()
