"""Measuring the memory that Python allocates. Unlike a process's size, it is the same on every run."""

import tracemalloc

MB = 1_000_000


def peak(call, *args, **kwargs):
    """The call's result, and the most bytes that it held at once."""
    tracemalloc.start()
    try:
        return call(*args, **kwargs), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
