"""Clocks, memory and tables."""

import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple


class Cost(NamedTuple):
    """`added` is the rise of the process's resident memory at its peak, and `peak` that peak, both in MB."""

    seconds: float
    added: float
    peak: float
    result: Any


def measure(function, repeats=3):
    """The best time of a few calls, or of one if it is slow, and the memory of the first. Linux only."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, times = _memory("VmRSS"), []
    while len(times) < repeats and sum(times) < 2:
        start = time.perf_counter()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = function()
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            peak = _memory("VmHWM")
    return Cost(min(times), peak - before, peak, result)


def alone(function, *arguments):
    """Call a function in a new process, so that nothing earlier has left memory or caches behind."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def header(*names):
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells):
    print("| " + " | ".join(_text(cell) for cell in cells) + " |", flush=True)


def _text(cell):
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:,.0f}" if abs(cell) >= 10 else f"{cell:.2g}"


def _memory(field):
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1000
