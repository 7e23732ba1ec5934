"""Timing inside a worker."""

import os
import resource
import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import Any


def now() -> float:
    if os.environ["TIMING_CLOCK"] == "wall":
        return time.perf_counter()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def seconds(work: Callable[[], object]) -> float:
    start = now()
    work()
    return now() - start


def typical(work: Callable[[Any], object], items: Sequence[Any]) -> float:
    """The median seconds of `work` on each of `items`, after one call that is not timed."""
    work(items[0])
    return median(seconds(partial(work, item)) for item in items)
