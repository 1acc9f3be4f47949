"""Timing and memory measurement shared by the benchmarks."""

import statistics
import time
import tracemalloc


def side_by_side(calls, repeats=9, before=lambda: None):
    """The median seconds of each named call, taking turns after one warm-up.

    ``before`` runs ahead of each call, and is not timed.
    """
    times = {name: [] for name in calls}
    for _ in range(repeats + 1):
        for name, call in calls.items():
            before()
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def peak_bytes(call):
    """The most memory that the call holds at once, beyond what existed before it."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def ms(seconds):
    return f"{seconds * 1e3:,.{0 if seconds >= 0.1 else 1 if seconds >= 1e-3 else 2}f} ms"
