"""Precision–recall curves and the area under them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from datakit.evaluation import Floats, Indices, Interval
from datakit.fingerspelling.settings import Interpolation
from datakit.fingerspelling.uncertainty import Groups

Flags = NDArray[np.bool_]

# Only the spread of the resamples is used, and a finer curve does not change it.
_RESAMPLED_POINTS = 500


def average_precision(
    hits: Floats, said: Floats, true: Floats, interpolation: Interpolation
) -> Floats:
    """From running counts, with a row for each cut-off and a column for each set of `true` spans.

    The precision at a recall is the best at that recall or above, and 0 beyond the last.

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
    groups: Groups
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

    def interval(self, *hits: Flags) -> Interval:
        """Of the mean area under these thresholds' curves."""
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
        return self.groups.interval(lambda weights: coarse(weights) + offset)
