"""Streams and events. Work runs in the order of its launch, so there is never anything to wait for."""

import functools
import threading
import time
from typing import Any

import torch

from .. import capture, devices


class Event:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._recorded_at = 0.0

    def record(self, stream: "Stream | None" = None) -> None:
        self._recorded_at = time.perf_counter()

    def wait(self, stream: "Stream | None" = None) -> None:
        pass

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        capture.wait_for_device("Synchronising an event")

    def elapsed_time(self, end: "Event") -> float:
        return 1000 * (end._recorded_at - self._recorded_at)


class Stream:
    npu_stream = 0
    stream_id = 0

    def __init__(self, device: Any = None, priority: int = 0, **kwargs: Any) -> None:
        self.device_index = devices.index_of(device)
        self.device = torch.device("npu", self.device_index)

    def __enter__(self) -> "Stream":
        self._context = stream(self)
        self._context.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._context.__exit__()

    def wait_stream(self, other: "Stream") -> None:
        pass

    def wait_event(self, event: Event) -> None:
        event.wait(self)

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        capture.wait_for_device("Synchronising a stream")


class stream:
    def __init__(self, wanted: Stream | None) -> None:
        self.wanted = wanted

    def __enter__(self) -> None:
        self.before = current_stream()
        set_stream(self.wanted or self.before)

    def __exit__(self, *error: object) -> None:
        set_stream(self.before)


class _CurrentStreams(threading.local):
    def __init__(self) -> None:
        self.by_device: dict[int, Stream] = {}


_current_streams = _CurrentStreams()
_default_stream_by_index = functools.cache(Stream)


def default_stream(device: Any = None) -> Stream:
    return _default_stream_by_index(devices.index_of(device))


def current_stream(device: Any = None) -> Stream:
    return _current_streams.by_device.get(devices.index_of(device)) or default_stream(device)


def set_stream(stream: Stream) -> None:
    _current_streams.by_device[stream.device_index] = stream


def synchronize(device: Any = None) -> None:
    capture.wait_for_device("Synchronising the device")
