"""Work on many files at once. Threads are enough, because the time goes into ruff's and git's processes."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

MOST_THREADS = 16

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Call a function for each item, on all cores, and return the results in the items' order."""
    cores = os.cpu_count() or 1
    pool = ThreadPoolExecutor(min(cores, MOST_THREADS))
    try:
        return list(pool.map(function, items))
    finally:
        # After an interrupt or an error, the calls that haven't started are dropped.
        pool.shutdown(cancel_futures=True)
