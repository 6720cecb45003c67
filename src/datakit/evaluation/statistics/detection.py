"""Average precision of detected spans: matching them to true ones, and the area under the curve."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from datakit.errors import InputError
from datakit.evaluation.statistics.intervals import Statistic
from datakit.evaluation.statistics.metrics import Floats, Indices

Interpolation = Literal["101", "11", "all"]

# The thresholds over which Shi et al. (2021) average, and one more that is reported beside them.
IOU_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5)
ACCURACY_THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4)
STRICT_ACCURACY = 0.5

UNMATCHED = -1
_MAX_PAIRS = 30_000_000
# 0.1 + 0.2 seconds must not exceed 0.3.
_ROUNDING = 1e-9
Flags = NDArray[np.bool_]

# Only the spread of the resamples is used, and a finer curve does not change it.
_RESAMPLED_POINTS = 500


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
        """Find the overlapping pairs. `true` must be sorted by video and start."""
        both = pl.concat(side.select("video", "start", "end") for side in (true, predicted))
        times = both.select("start", "end").to_numpy()
        # On one line of whole numbers, where each video has a stretch of its own.
        ranks = np.unique(times, return_inverse=True)[1].reshape(times.shape)
        videos = both["video"].rank("dense").to_numpy().astype(np.int64)
        ours, theirs = np.split(videos[:, None] * times.size + ranks, [true.height])
        first = np.searchsorted(np.maximum.accumulate(ours[:, 1]), theirs[:, 0], side="right")
        counts = np.maximum(np.searchsorted(ours[:, 0], theirs[:, 1]) - first, 0)
        if counts.sum() > _MAX_PAIRS:
            raise InputError(
                f"The predictions meet the true spans in over {_MAX_PAIRS:,} pairs.",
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
        """Match `count` predictions in turn to their best free span above each threshold."""
        order = np.lexsort((-self.iou, -quality, self.predicted))
        eligible = (order[exceeds(quality[order], threshold)] for threshold in thresholds)
        return [_greedy(self.predicted[some], self.true[some], count) for some in eligible]

    def heard(self, words: pl.Series, *, count: int) -> pl.Series:
        """Give each of `count` true spans the word of the most confident prediction over it."""
        # By overlap alone, as choosing by accuracy would let many guesses score better than one.
        (matches,) = self.matched(self.iou, [0], count=len(words))
        is_hit = matches != UNMATCHED
        return words.clear(count).scatter(matches[is_hit], words.filter(is_hit))


def _greedy(predicted: Indices, true: Indices, count: int) -> Indices:
    matches, taken = [UNMATCHED] * count, set()
    for said, span in zip(predicted.tolist(), true.tolist(), strict=True):
        if matches[said] == UNMATCHED and span not in taken:
            matches[said] = span
            taken.add(span)
    return np.array(matches, dtype=np.intp)


def average_precision(
    hits: Floats, said: Floats, true: Floats, interpolation: Interpolation
) -> Floats:
    """Compute average precision from running counts of hits and predictions.

    They have a row for each cut-off and a column for each set of `true` spans. The precision at a
    recall is the best at that recall or above, and 0 beyond the last.

    >>> hits, said = np.array([[1.0], [1], [2]]), np.array([[1.0], [2], [3]])
    >>> average_precision(hits, said, np.array([4.0]), "all").round(4).tolist()
    [0.4167]
    """
    best = np.maximum.accumulate((hits / np.maximum(said, 1))[::-1])[::-1]
    if interpolation == "all":
        steps = np.diff(hits, axis=0, prepend=0) / np.maximum(true, 1)
    else:
        points = int(interpolation)
        steps = np.diff(hits * (points - 1) // np.maximum(true, 1), axis=0, prepend=-1) / points
    return np.where(true > 0, np.minimum((best * steps).sum(axis=0).round(12), 1), np.nan)


@dataclass(frozen=True)
class Ranking:
    """Predictions by falling score, the bundle of each, and the true spans in each bundle."""

    scores: Floats
    bundles: Indices
    true: Floats
    interpolation: Interpolation

    @cached_property
    def cuts(self) -> Indices:
        """The last prediction of each score, as no cut-off can part equal scores."""
        return np.flatnonzero(np.diff(self.scores, append=-np.inf))

    def curve(self, hits: Flags) -> pl.DataFrame:
        found = np.cumsum(hits)[self.cuts]
        recall, precision = found / self.true.sum(), found / (self.cuts + 1)
        return pl.DataFrame(
            {"score": self.scores[self.cuts], "recall": recall, "precision": precision}
        )

    def area(self, hits: Flags) -> float:
        found = np.cumsum(hits, dtype=np.float64)[self.cuts, None]
        said = (self.cuts[:, None] + 1).astype(np.float64)
        total = self.true.sum(keepdims=True)
        return float(average_precision(found, said, total, self.interpolation)[0])

    def statistic(self, *hits: Flags) -> Statistic:
        """Give the mean area under these thresholds' curves, for any weights on the bundles."""
        from scipy import sparse

        count = min(len(self.cuts), _RESAMPLED_POINTS)
        ends = self.cuts[np.linspace(0, len(self.cuts) - 1, count).round().astype(np.intp)]
        cells = np.searchsorted(ends, np.arange(len(self.scores))), self.bundles
        said, *found = (
            sparse.csr_array((flags.astype(np.float64), cells), shape=(count, len(self.true)))
            for flags in (np.ones(len(self.scores), bool), *hits)
        )

        def coarse(weights: Floats) -> Floats:
            totals = np.cumsum(said @ weights, axis=0), self.true @ weights
            running = (np.cumsum(each @ weights, axis=0) for each in found)
            areas = [average_precision(each, *totals, self.interpolation) for each in running]
            return np.asarray(np.mean(areas, axis=0))

        exact = np.mean([self.area(each) for each in hits])
        offset = exact - coarse(np.ones((len(self.true), 1)))
        return lambda weights: coarse(weights) + offset


@dataclass(frozen=True)
class RankedHits:
    """A ranking with its hits at one threshold, and the group of each test row."""

    ranking: Ranking
    hits: Flags
    groups: Indices
    cells = _RESAMPLED_POINTS
    floor = 0.0

    def statistic(self, groups: int) -> Statistic:
        true = np.pad(self.ranking.true, (0, groups - len(self.ranking.true)))
        return replace(self.ranking, true=true).statistic(self.hits)
