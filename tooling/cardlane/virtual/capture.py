"""Work on the device runs at once or, while a graph is captured, goes onto the graph's tape and doesn't run."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

Step = Callable[[], object]


@dataclass(eq=False)
class Tape:
    """The steps of one captured graph. A call runs them in order."""

    steps: list[Step] = field(default_factory=list)
    # The capture's allocations. A step may know one by its address alone, as with a real graph's memory pool.
    pool: list[object] = field(default_factory=list)

    def __call__(self) -> None:
        for step in self.steps:
            step()


class _Recording(threading.local):
    def __init__(self) -> None:
        self.tapes: list[Tape] = []


_recording = _Recording()


def is_capturing() -> bool:
    return bool(_recording.tapes)


def begin(tape: Tape) -> None:
    _recording.tapes.append(tape)


def end() -> Tape:
    if not is_capturing():
        raise RuntimeError("No graph is being captured")
    return _recording.tapes.pop()


def launch(step: Step) -> None:
    """Run a step now, or record it if a graph is being captured."""
    if is_capturing():
        _recording.tapes[-1].steps.append(step)
    else:
        step()


def retain(allocation: object) -> None:
    """Keep an allocation alive for as long as the graph that is being captured."""
    if is_capturing():
        _recording.tapes[-1].pool.append(allocation)


def make_wait_error(action: str) -> RuntimeError:
    return RuntimeError(
        f"{action} waits for the device, which is not allowed while a graph is captured (error code 107027)"
    )


def wait_for_device(action: str) -> None:
    """Fail during a capture, as a card does. Otherwise all work has run, so there is nothing to wait for."""
    if is_capturing():
        raise make_wait_error(action)
