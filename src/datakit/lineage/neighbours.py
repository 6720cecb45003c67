"""Nearest neighbours among vectors of bytes, without comparing all pairs."""

import math
import tempfile
from itertools import repeat

import numpy as np

from datakit.lineage.arrays import Bytes, Floats, Integers, mapped
from datakit.lineage.kernels.search import (
    LANES,
    NO_HIT,
    NO_VECTOR,
    Words,
    fill_blocks,
    search_cells,
)
from datakit.runtime.parallel import map_slices

# Up to this many vectors, one cell holds them all.
_ONE_CELL = 600
# Cells grow with the root of the count until they hold this many, and then they multiply.
_CELL = 256
# Up to this many centres, a query is compared with all of them.
_ALL_CENTRES = 2048
# A query that misses a centre misses its whole cell, so centres are sought more widely.
_CENTRE_PROBES = 16
_QUERIES_AT_ONCE = 1 << 14
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Neighbours:
    """An inverted file: a query is compared with the vectors of its nearest few cells.

    The cells' centres are some of the vectors themselves, and where they are many, they have an
    inverted file of their own. Distances are whole numbers, and equal ones are ranked by row, so
    the answer is the same on any processor and thread count. FAISS finds the same neighbours from
    these centres, but more slowly (benchmarks/neighbours.py).
    """

    def __init__(self, vectors: Bytes, *, probes: int = 6, exact_up_to: int = _ONE_CELL) -> None:
        vectors = np.ascontiguousarray(vectors)
        self.centres = vectors[:0] if len(vectors) <= exact_up_to else _centres(vectors)
        self._probes = max(min(probes, len(self.centres)), 1)
        self._coarse = None
        if len(self.centres):
            self._coarse = Neighbours(self.centres, probes=_CENTRE_PROBES, exact_up_to=_ALL_CENTRES)
        homes = map_slices(
            lambda part: self._cells_of(vectors[part], 1), len(vectors), size=_QUERIES_AT_ONCE
        )
        cells = np.concatenate(homes).ravel().astype(np.int64)
        sizes = np.bincount(cells, minlength=max(len(self.centres), 1))
        self._starts = np.append(0, (-(-sizes // LANES)).cumsum())
        self._stored = _empty_blocks(int(self._starts[-1]), vectors.shape[1])
        fill_blocks(vectors, cells, self._starts, self._stored)

    def nearest(self, queries: Bytes, count: int) -> tuple[Floats, Integers]:
        """Each query's squared distances and rows, nearest first. A row of -1 is no neighbour."""
        queries = np.ascontiguousarray(queries)

        def search(part: slice) -> tuple[Floats, Integers]:
            hits = self._hits(queries[part], count)
            norms = np.einsum("ij,ij->i", queries[part], queries[part], dtype=np.int32)
            distances = ((hits >> 32) + norms[:, None]).astype(np.float32)
            distances[hits == NO_HIT] = np.inf
            return distances, hits.astype(np.int32).astype(np.int64)

        # Enough queries at once that they share most cells.
        size = max(4 * len(self.centres), _QUERIES_AT_ONCE)
        distances, rows = zip(*map_slices(search, len(queries), size=size), strict=True)
        return np.concatenate(distances), np.concatenate(rows)

    def _hits(self, queries: Bytes, count: int) -> Integers:
        probed, hits = self._cells_of(queries, self._probes), np.full((len(queries), count), NO_HIT)
        # Each query's nearest cell first, after which few vectors get into its list.
        for turns in np.hsplit(probed, [1]):
            search_cells(queries, np.ascontiguousarray(turns), self._starts, self._stored, hits)
        return hits

    def _cells_of(self, queries: Bytes, count: int) -> Words:
        if self._coarse is None:
            return np.zeros((len(queries), 1), np.int32)
        return self._coarse._hits(queries, count).astype(np.int32)


def _centres(vectors: Bytes) -> Bytes:
    """Draw centres by content, so that a few more vectors leave nearly every cell as it was."""
    count, size = vectors.shape
    lots = vectors.view(np.uint64) @ (2 * np.arange(size // 8, dtype=np.uint64) + 1) * _SCRAMBLE
    cells = max(int(2 * math.sqrt(count)), count // _CELL)
    return vectors[np.unique(lots, return_index=True)[1][:cells]]


def _empty_blocks(count: int, size: int) -> tuple[Bytes, Words, Words]:
    """Blocks in a temporary file, as they may outgrow memory, and each lane's norm and row."""
    with tempfile.TemporaryFile() as file:
        # Written out, since a full disk would kill a process that fills a hole through the map.
        file.writelines(repeat(bytes(LANES * size), count))
        blocks = mapped(file).reshape(count, size // 2, 2 * LANES)
    return blocks, np.full(count * LANES, NO_VECTOR, np.int32), np.empty(count * LANES, np.int32)
