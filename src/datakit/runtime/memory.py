"""Giving freed memory back to the system."""

import ctypes
import sys


def release_memory() -> None:
    """Call this between two large steps, so that the peak is the larger one's and not their sum.

    glibc keeps what each thread has freed for that thread, which may come to hundreds of megabytes.
    """
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
