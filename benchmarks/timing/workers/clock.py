"""Timing inside a worker."""

import os
import resource
import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import Any

import psutil


def now() -> float:
    if os.environ["TIMING_CLOCK"] == "wall":
        return time.perf_counter()
    ended, running = resource.getrusage(resource.RUSAGE_CHILDREN), psutil.Process().children()
    return time.process_time() + ended.ru_utime + ended.ru_stime + sum(sum(each.cpu_times()[:2]) for each in running)


def seconds(work: Callable[[], object]) -> float:
    start = now()
    work()
    return now() - start


def typical(work: Callable[[Any], object], items: Sequence[Any]) -> float:
    """The median seconds of `work` on each of `items`, after one call that is not timed."""
    work(items[0])
    return median(seconds(partial(work, item)) for item in items)
