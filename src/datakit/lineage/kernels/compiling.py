"""How every kernel is compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything but the assumption that there are no NaNs, which mark the pixels to ignore.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and release the GIL while running."""
    # Numba's cache sees a change to a kernel's own file, but not to those that it calls into.
    # It does go by the name, so the name carries a checksum of them all.
    function.__qualname__ += f"_{zlib.crc32(_SOURCES):08x}"
    compiler = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast(Function, compiler(function))
