"""Recognise bursts by what moved between their frames, and find the copies of each frame.

Two edited copies of one frame can differ more than two frames do, but nothing moved between them.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from datakit.lineage.arrays import Flags, Integers
from datakit.lineage.groups import UnionFind

# A family is a burst if its median link has more motion than this.
_MOVED = 0.08
# Where this share of the families are bursts, the rest may be bursts in which little moved.
_COMMON = 0.1
# The most motion between copies: in one link, and as the mean of very many.
STILL, _STILL_ON_AVERAGE = 0.05, 0.015
# Copies of one frame have this many times less motion than there is to any other image.
_GAP = 2.0
# Past this size a cluster is a stretch of still video, and growing it would take quadratic time.
_MOST_COPIES = 256

# For each cluster and each of its neighbours, the summed motion of their links, and the count.
_Between = dict[int, dict[int, tuple[float, int]]]


def in_bursts(links: pl.DataFrame, families: Integers) -> Flags:
    """Whether each link is inside a burst. `families` holds each picture's family."""
    links = links.select("motion", family=pl.Series(families[links["child"].to_numpy()]))
    measured = links.filter(pl.col("motion") > 0).group_by("family").agg(pl.col("motion").median())
    bursts = measured.filter(pl.col("motion") > _MOVED)
    if len(bursts) > max(_COMMON * len(measured), 1):
        bursts = measured
    return np.isin(links["family"].to_numpy(), bursts["family"].to_numpy())


def join_still(links: pl.DataFrame, forest: UnionFind) -> None:
    """Join each cluster within which nothing moved, if something did toward all its neighbours.

    Clusters grow by average linkage. A crop that shows only the wall is as still toward one frame
    as toward the next, so no cluster that holds it stands apart, and it stays alone.
    """
    between: _Between = defaultdict(dict)
    measured = links.filter(pl.col("motion") > 0).sort("child", "parent", "motion")
    for child, parent, motion in measured.select("child", "parent", "motion").rows():
        _add(between, forest.root(child), forest.root(parent), motion, 1)
    for members in _isolated_clusters(between):
        for member in members[1:]:
            forest.join(members[0], member)


def _isolated_clusters(between: _Between) -> Iterator[list[int]]:
    members = {node: [node] for node in between}
    queue = [(mean, a, b) for a in between for mean, b in _neighbours(between, a) if a < b]
    heapq.heapify(queue)
    merged = max(between, default=0)
    while queue and queue[0][0] <= STILL:
        mean, first, second = heapq.heappop(queue)
        if first not in members or second not in members:
            continue
        if len(members[first]) + len(members[second]) > _MOST_COPIES:
            continue
        limit = _STILL_ON_AVERAGE + (STILL - _STILL_ON_AVERAGE) / math.sqrt(
            between[first][second][1]
        )
        # Of each part by itself, or the other's links would hide that it is in doubt.
        outside = [*_neighbours(between, first), *_neighbours(between, second)]
        nearest = min((gap for gap, other in outside if other not in (first, second)), default=1)
        merged += 1
        members[merged] = members.pop(first) + members.pop(second)
        for part in (first, second):
            for other, (total, count) in between.pop(part).items():
                del between[other][part]
                _add(between, merged, other, total, count)
        for distance, other in _neighbours(between, merged):
            heapq.heappush(queue, (distance, other, merged))
        if mean <= limit and nearest > _GAP * mean:
            yield members[merged]


def _neighbours(between: _Between, cluster: int) -> list[tuple[float, int]]:
    """The mean motion toward each neighbour, and that neighbour."""
    return [(total / count, other) for other, (total, count) in between[cluster].items()]


def _add(between: _Between, first: int, second: int, total: float, count: int) -> None:
    if first != second:
        known = between[first].get(second, (0.0, 0))
        between[first][second] = between[second][first] = (known[0] + total, known[1] + count)
