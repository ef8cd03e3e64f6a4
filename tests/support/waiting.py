"""Waiting on a condition instead of a sleep."""

import time

# Ample for a busy machine, yet over before a site's first retry could hide a failed attempt.
TIMEOUT = 45


def wait_for(condition, timeout=TIMEOUT, what=""):
    """Return the first truthy value of `condition()`, or fail after `timeout` seconds."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            what = what or getattr(condition, "__qualname__", repr(condition))
            raise AssertionError(f"Waited {timeout} s for {what}; the last value was {value!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value
