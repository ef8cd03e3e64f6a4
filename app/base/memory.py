"""Keeps a threaded process's memory near what it uses. Only glibc needs this."""

import ctypes
from contextlib import suppress

# The options of mallopt(3).
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def give_back_when_freed() -> None:
    """Left alone, glibc keeps a heap for each thread, and up to 64 MB of freed blocks in each."""
    with suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_ARENA_MAX, 1)
        mallopt(_MMAP_THRESHOLD, 1_000_000)
        mallopt(_TRIM_THRESHOLD, 2_000_000)
