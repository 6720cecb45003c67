"""The arrays that models pass around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Pixels: TypeAlias = NDArray[np.uint8]
Indices: TypeAlias = NDArray[np.intp]
Floats: TypeAlias = NDArray[np.float32]


def flattened(pixels: Pixels) -> Pixels:
    return pixels.reshape(len(pixels), pixels.shape[1] * pixels.shape[2])


def row_slices(rows: int, *, per_row: int, elements: int = 2**22) -> list[slice]:
    """Cut `rows` so that an array with `per_row` elements a row stays near `elements`."""
    step = max(1, elements // per_row)
    return [slice(start, start + step) for start in range(0, rows, step)]
