"""Candidates from whole-image descriptors: pairs worth verifying, each with a first pose.

A frame of pairs has the columns `child`, `parent` (rows of the pictures) and `pose`, which leads
from the child's frame to the parent's. Candidates also have a `distance`: lower is likelier.
"""

from contextlib import AbstractContextManager
from functools import cache
from itertools import product
from typing import cast

import numpy as np
import polars as pl
from threadpoolctl import ThreadpoolController

from datakit.lineage.affine import IDENTITY, pose, pose_column
from datakit.lineage.arrays import Bytes, Doubles, Floats, Integers
from datakit.lineage.images.pictures import Pictures
from datakit.lineage.kernels.descriptors import DESCRIPTOR_SIZE, describe_views
from datakit.lineage.neighbours import Neighbours
from datakit.runtime.parallel import map_slices

_EITHER = (-1, 1)
AS_IT_IS = IDENTITY[None]
# The edits that change a descriptor too much for it to be found as it is.
VIEWS = np.array(
    [
        view
        for mirror in (False, True)
        for view in (
            *(pose(degrees=degrees, mirror=mirror) for degrees in (0, 90, 180, 270)),
            *(pose(degrees=degrees, mirror=mirror) for degrees in (-32, -16, 16, 32)),
            *(pose(zoom=zoom, mirror=mirror) for zoom in (0.8, 0.62)),
            *(pose(zoom=0.8, x=x / 6, y=y / 6, mirror=mirror) for x in _EITHER for y in _EITHER),
        )
    ]
    + [pose(x=x / 7, y=y / 7) for x, y in product((-1, 0, 1), repeat=2) if x or y]
)
# The ways in which the next frame of a burst may be cropped differently.
SHIFTS = np.array([pose(x=x / 8, y=y / 8) for x, y in product(range(-2, 3), repeat=2)])
_BATCH = 8192
_threads = cache(ThreadpoolController)


def descriptors(pictures: Pictures, rows: Integers, views: Doubles) -> Bytes:
    def describe(part: slice) -> Bytes:
        return describe_views(pictures.pixels, pictures.layout, rows[part], views)

    return np.concatenate(map_slices(describe, len(rows))).reshape(-1, DESCRIPTOR_SIZE)


def look_alikes(
    pictures: Pictures, queries: Integers, among: Integers, *, views: Doubles, count: int
) -> pl.DataFrame:
    """Find, for each query, the `count` pictures that look most like one of its `views`.

    The query is the parent of each pair.
    """
    return with_poses(alike_views(pictures, queries, among, views=views, count=count), views)


def with_poses(hits: pl.DataFrame, views: Doubles) -> pl.DataFrame:
    return hits.drop("view").with_columns(pose_column(views[hits["view"].to_numpy()]))


def alike_views(
    pictures: Pictures,
    queries: Integers,
    among: Integers,
    *,
    views: Doubles,
    count: int,
    groups: Integers | None = None,
) -> pl.DataFrame:
    """Find look-alikes as a `view` number in place of a pose, in a third of the memory.

    The child of each pair is of another of the `groups` than the query.
    """
    groups = np.arange(len(pictures)) if groups is None else groups
    known = descriptors(pictures, among, AS_IT_IS)
    index, found = Neighbours(known), []
    for start in range(0, len(queries), _BATCH):
        rows = queries[start : start + _BATCH]
        if queries is among and views is AS_IT_IS:
            described = known[start : start + _BATCH]
        else:
            described = descriptors(pictures, rows, views)
        each = count + 1 if len(views) == 1 else 3
        distances, nearest = index.nearest(described, each)
        distances, nearest = distances.reshape(len(rows), -1), nearest.reshape(len(rows), -1)
        distances[(nearest < 0) | (groups[among[nearest]] == groups[rows, None])] = np.inf
        best = distances.argsort(axis=1, kind="stable")[:, : 3 * count]
        hits = pl.DataFrame(
            {
                "child": among[np.take_along_axis(nearest, best, 1).ravel()],
                "parent": rows.repeat(best.shape[1]),
                "distance": np.take_along_axis(distances, best, 1).ravel(),
                "view": best.ravel() // each,
            }
        )
        hits = hits.filter(pl.col("distance").is_finite())
        # A second view of one picture is kept only if it is no mere shift of the first.
        hits = hits.with_columns(turn=pl.Series(_turns(views)[hits["view"].to_numpy()]))
        hits = hits.unique(["child", "parent", "turn"], keep="first", maintain_order=True)
        hits = hits.filter(pl.int_range(pl.len()).over("parent") < count)
        found.append(hits.select("child", "parent", "distance", pl.col("view").cast(pl.UInt16)))
    return pl.concat(found)


def _turns(views: Doubles) -> Integers:
    """Number the views by the nearest of the eight ways to turn and mirror a square."""
    linear = views[:, :, :2].reshape(-1, 4)
    signs = np.rint(linear / np.abs(linear).max(axis=1, keepdims=True) * 0.6)
    return np.asarray((signs @ 3 ** np.arange(4)), np.int64)


def one_blas_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread, since our own threads already share the work."""
    return cast(AbstractContextManager[object], _threads().limit(limits=1, user_api="blas"))


def mutually_nearest(distances: Floats | Doubles) -> tuple[Integers, Integers]:
    """The rows and columns that are each other's nearest."""
    nearest = distances.argmin(axis=1)
    rows = np.flatnonzero(distances.argmin(axis=0)[nearest] == np.arange(len(nearest)))
    return rows, nearest[rows]
