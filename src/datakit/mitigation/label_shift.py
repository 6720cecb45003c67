"""Labels changed so that every group has the same share of each.

The reduction to binary of Alabdulmohsin, Schrouff and Koyejo looks for the soft labels nearest to
the true ones, in least squares, that have demographic parity. Rows of one group and label get the
same answer, so this solves that problem on the counts alone, through its dual: a price for each
label. A row then keeps what it does not give to the labels whose price is above its own level.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from datakit.evaluation import Floats, Indices

_MOST_STEPS = 20_000
_TOLERANCE = 1e-9


def _sums_above(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """For each level, the sum of `weights * max(values - level, 0)`."""
    order = np.argsort(-values)
    above = np.searchsorted(-values[order], -levels)
    totals = np.pad(
        np.cumsum([weights[order] * values[order], weights[order]], 1), [(0, 0), (1, 0)]
    )
    return np.asarray(totals[0, above] - levels * totals[1, above])


@dataclass(frozen=True)
class SoftLabels:
    """What becomes of each label in one group, without a matrix of labels by labels."""

    prices: Floats
    levels: Floats
    kept: Floats

    @classmethod
    def at(cls, prices: Floats) -> Self:
        """Each one-hot row plus the prices, projected onto the probability simplex."""
        ones, knots = np.ones(len(prices)), np.append(-np.sort(-prices), prices.min() - 1)
        given = _sums_above(prices, ones, knots)
        levels = np.interp(-prices, given - knots, knots).clip(np.interp(1, given, knots))
        return cls(prices, levels, (1 - _sums_above(prices, ones, levels)).clip(0))

    @classmethod
    def nearest(cls, shares: Floats, wanted: Floats) -> Self:
        """From labels in these `shares` to the `wanted` ones, by accelerated ascent."""
        prices, ahead, run = np.zeros(len(shares)), np.zeros(len(shares)), 0
        for _ in range(_MOST_STEPS):
            found = cls.at(ahead)
            lack = wanted - found.mean(shares)
            if np.abs(lack).max() < _TOLERANCE:
                break
            moved = ahead + lack - prices
            run = run + 1 if moved @ lack > 0 else 0
            prices = prices + moved
            ahead = prices + moved * run / (run + 3)
        return found

    def mean(self, shares: Floats) -> Floats:
        return shares * self.kept + _sums_above(-self.levels, shares, -self.prices)

    def of(self, label: int) -> Floats:
        row = (self.prices - self.levels[label]).clip(0)
        row[label] += self.kept[label]
        return np.asarray(row / row.sum())


def shifted_labels(labels: Indices, groups: Indices, random: np.random.Generator) -> Indices:
    """A draw from each row's soft label. Rows whose group is negative keep theirs."""
    shifted, known = labels.copy(), np.flatnonzero(groups >= 0)
    names, codes = np.unique(labels[known], return_inverse=True)
    wanted = np.bincount(codes) / len(codes)
    for group in np.unique(groups[known]):
        rows, own = known[groups[known] == group], codes[groups[known] == group]
        soft = SoftLabels.nearest(np.bincount(own, minlength=len(names)) / len(own), wanted)
        for label in np.unique(own):
            changed = rows[own == label]
            shifted[changed] = random.choice(names, len(changed), p=soft.of(label))
    return shifted
