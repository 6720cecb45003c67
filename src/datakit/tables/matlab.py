"""The vectors in a MATLAB file, as lists of text."""

import io
import math
import warnings
from concurrent.futures import BrokenExecutor

from datakit.errors import InputError
from datakit.runtime.parallel import in_own_process

MAX_VALUES = 10_000_000


def read_vectors(data: bytes, *, name: str) -> dict[str, list[str]]:
    """Read each variable that is a vector of numbers or text."""
    remedy = "Download it again, or save it in MATLAB with -v7."
    try:
        # SciPy uses a file's type codes unchecked, so a damaged one can crash the interpreter.
        return in_own_process(_vectors, data)
    except BrokenExecutor as error:
        raise InputError("It is corrupt or truncated.", remedy=remedy, file=name) from error
    except TypeError as error:
        cause = "It is damaged, or holds MATLAB objects, such as tables, that only MATLAB reads."
        raise InputError(cause, remedy="Save its lists as CSV.", file=name) from error
    # SciPy raises errors of many types for damaged files, and for those of version 7.3.
    except Exception as error:
        raise InputError(f"It cannot be read: {error}.", remedy=remedy, file=name) from error


def _vectors(data: bytes) -> dict[str, list[str]]:
    from scipy.io import loadmat, whosmat

    with warnings.catch_warnings(action="ignore"):
        if sum(math.prod(shape) for _, shape, _ in whosmat(io.BytesIO(data))) > MAX_VALUES:
            raise ValueError(f"it holds over {MAX_VALUES:,} values, which is the limit")
        arrays = loadmat(io.BytesIO(data), simplify_cells=True)
    return {
        key: [str(entry).strip().removesuffix(".0") for entry in array.tolist()]
        for key, array in arrays.items()
        if getattr(array, "ndim", 0) == 1
    }
