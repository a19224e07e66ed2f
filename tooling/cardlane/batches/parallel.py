"""One ruff process for each file, on all cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 16))
    try:
        return list(pool.map(work, items))
    finally:
        # After an interrupt or an error, what hasn't started is dropped.
        pool.shutdown(cancel_futures=True)
