import inspect
import time


def wait_until(predicate, timeout=30, *, message=None, interval=0.02):
    """Return the first truthy result of `predicate()`, or fail at the deadline.

    `message` is text, or a function that is called only on failure, to say what the state is then.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (result := predicate()):
        if time.monotonic() >= deadline:
            detail = message() if callable(message) else message
            raise AssertionError(f"Still {result!r} after {timeout} s: {detail or _source_of(predicate)}")
        time.sleep(interval)
    return result


def join(thread, timeout=60):
    """Wait for a thread to end. `Thread.join` alone returns at its timeout as if it had."""
    __tracebackhide__ = True
    thread.join(timeout)
    if thread.is_alive():
        raise AssertionError(f"{thread.name} was still running after {timeout} s")


def _source_of(function):
    try:
        return inspect.getsource(function).strip()
    except (OSError, TypeError):
        return repr(function)
