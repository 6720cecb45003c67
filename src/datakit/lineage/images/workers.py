"""Work on stored pictures, spread over this machine's threads or over a cluster's workers."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from datakit.lineage.arrays import Integers
from datakit.lineage.images.pictures import Pictures
from datakit.runtime.parallel import map_slices, scheduler_address, slices

Result = TypeVar("Result")

# A task on a cluster costs milliseconds to hand out, so it holds as much as this many on a thread.
_SLICES_IN_A_TASK = 8


def spread(
    work: Callable[..., Result], pictures: Pictures, rows: Integers, *given: np.ndarray, size: int
) -> list[Result]:
    """Call `work(pictures, rows, *given)` on slices of about `size` of the arrays, in order.

    A task on a cluster carries the pictures in its rows, so a worker needs nothing from before.
    Work that would be a single task stays here.
    """
    address, task = scheduler_address(), size * _SLICES_IN_A_TASK
    if not address or len(rows) <= task:
        return map_slices(
            lambda part: work(pictures, rows[part], *(each[part] for each in given)),
            len(rows),
            size=size,
        )
    from datakit.runtime.cluster import on_cluster

    def packed(part: slice) -> tuple[Pictures | np.ndarray, ...]:
        needed, places = np.unique(rows[part], return_inverse=True)
        masked = replace(pictures.taken(needed), wholes=None)
        return Pictures.joined(masked), places, *(each[part] for each in given)

    return list(on_cluster(address, partial(_unpacked, work), map(packed, slices(len(rows), task))))


def _unpacked(work: Callable[..., Result], task: tuple[Pictures | np.ndarray, ...]) -> Result:
    # Arrays arrive read-only, and the kernels are compiled for writable ones.
    return work(*deepcopy(task))
