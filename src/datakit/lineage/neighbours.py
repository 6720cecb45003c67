"""Nearest neighbours among byte vectors, without comparing every pair."""

import math

import faiss
import numpy as np

from datakit.lineage.arrays import Bytes, Floats, Integers
from datakit.lineage.pictures import in_threads

# Up to this many vectors, one cell holds them all.
_ONE_CELL = 600
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Neighbours:
    """An inverted file: a query is compared with the vectors of its nearest few cells.

    The cells' centres are some of the vectors themselves, so every distance is a whole number
    that float32 holds exactly, and the answer is the same on any processor and thread count.
    """

    def __init__(self, vectors: Bytes, *, probes: int = 6) -> None:
        count, size = vectors.shape
        cells = 1 if count <= _ONE_CELL else int(2 * math.sqrt(count))
        # Drawn by content, so that a few more vectors leave nearly every cell as it was.
        words = np.ascontiguousarray(vectors).view(np.uint64)
        lots = words @ (2 * np.arange(size // 8, dtype=np.uint64) + 1) * _SCRAMBLE
        centres = vectors[np.unique(lots, return_index=True)[1][:cells]]
        self._centres = faiss.IndexFlatL2(size)
        self._centres.add(centres.astype(np.float32))
        self._index = faiss.IndexIVFFlat(self._centres, size, len(centres))
        self._index.nprobe = probes
        for start in range(0, count, 65536):
            self._index.add(vectors[start : start + 65536].astype(np.float32))

    def nearest(self, queries: Bytes, count: int) -> tuple[Floats, Integers]:
        """Each query's squared distances and rows, nearest first. A row of -1 is no neighbour."""

        def search(part: slice) -> tuple[Floats, Integers]:
            # Our threads share the work, so FAISS must not start its own in each of them.
            faiss.omp_set_num_threads(1)
            distances, rows = self._index.search(queries[part].astype(np.float32), count)
            return distances, rows

        distances, rows = zip(*in_threads(search, len(queries), size=2048), strict=True)
        return np.concatenate(distances), np.concatenate(rows)
