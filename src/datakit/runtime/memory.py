"""Giving freed memory back to the system, where the C library is glibc.

glibc keeps what each thread has freed for that thread. After a few steps with large arrays, that
comes to hundreds of megabytes.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# glibc raises its own threshold to the second, as soon as a program frees arrays of that size.
_FRUGAL_BYTES, _USUAL_BYTES = 9 << 20, 32 << 20


def release_memory() -> None:
    """Call this between two large steps, so that the peak is the larger one's and not their sum."""
    if _LIBC:
        _LIBC.malloc_trim(0)


@contextmanager
def frugal_memory() -> Iterator[None]:
    """Release what was freed before the block, and within it each large array as it is freed."""
    _keep_below(_FRUGAL_BYTES)
    release_memory()
    try:
        yield
    finally:
        _keep_below(_USUAL_BYTES)


def _keep_below(size: int) -> None:
    if _LIBC:
        _LIBC.mallopt(_M_MMAP_THRESHOLD, size)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 2 * size)
