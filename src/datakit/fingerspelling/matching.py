"""Which prediction is taken for which true span."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from datakit.errors import InputError
from datakit.evaluation import Floats, Indices

UNMATCHED = -1
_MOST_PAIRS = 30_000_000
# 0.1 + 0.2 seconds must not exceed 0.3.
_ROUNDING = 1e-9


def exceeds(values: Floats, threshold: float) -> NDArray[np.bool_]:
    return values > threshold + _ROUNDING


@dataclass(frozen=True)
class Pairs:
    """Every prediction and true span that overlap, by their row numbers."""

    predicted: Indices
    true: Indices
    iou: Floats

    @classmethod
    def of(cls, true: pl.DataFrame, predicted: pl.DataFrame, *, min_iou: float) -> Self:
        """`true` is sorted by video and start."""
        both = pl.concat(side.select("video", "start", "end") for side in (true, predicted))
        times = both.select("start", "end").to_numpy()
        # On one line of whole numbers, where each video has a stretch of its own.
        ranks = np.unique(times, return_inverse=True)[1].reshape(times.shape)
        videos = both["video"].rank("dense").to_numpy().astype(np.int64)
        ours, theirs = np.split(videos[:, None] * times.size + ranks, [true.height])
        first = np.searchsorted(np.maximum.accumulate(ours[:, 1]), theirs[:, 0], side="right")
        counts = np.maximum(np.searchsorted(ours[:, 0], theirs[:, 1]) - first, 0)
        if counts.sum() > _MOST_PAIRS:
            raise InputError(
                f"The predictions meet the true spans in over {_MOST_PAIRS:,} pairs.",
                remedy="Check that both name each video, and suppress overlapping predictions.",
            )
        left = np.repeat(np.arange(predicted.height), counts)
        right = np.arange(len(left)) + np.repeat(first - np.cumsum(counts) + counts, counts)
        a, b = times[true.height + left], times[right]
        shared = np.minimum(a[:, 1], b[:, 1]) - np.maximum(a[:, 0], b[:, 0])
        iou = shared / (np.maximum(a[:, 1], b[:, 1]) - np.minimum(a[:, 0], b[:, 0]))
        kept = exceeds(iou, min_iou)
        return cls(left[kept], right[kept], iou[kept])

    def matched(self, quality: Floats, thresholds: Iterable[float], *, count: int) -> list[Indices]:
        """At each threshold, `count` predictions in turn take their best free span above it."""
        order = np.lexsort((-self.iou, -quality, self.predicted))
        eligible = (order[exceeds(quality[order], threshold)] for threshold in thresholds)
        return [_greedy(self.predicted[some], self.true[some], count) for some in eligible]


def _greedy(predicted: Indices, true: Indices, count: int) -> Indices:
    matches, taken = [UNMATCHED] * count, set()
    for said, span in zip(predicted.tolist(), true.tolist(), strict=True):
        if matches[said] == UNMATCHED and span not in taken:
            matches[said] = span
            taken.add(span)
    return np.array(matches, dtype=np.intp)
