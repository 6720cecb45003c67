"""A mean over signers, and how far it moves when each signer is left out.

With a handful of unequal signers a bootstrap's spread is too small. The jackknife here is scaled
to be unbiased, with degrees of freedom for the signers that really carry the mean.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from datakit.evaluation import Floats, Indices


@dataclass(frozen=True)
class Cells:
    """Some rows summed for each unit (a signer, or a label), with zeros for absent units."""

    rows: Floats
    weights: Floats
    totals: Floats
    squares: Floats

    @classmethod
    def of(cls, units: Indices, scores: Floats, weights: Floats, count: int) -> Self:
        terms = np.ones(len(units)), weights, weights * scores, weights * scores**2
        return cls(*(np.bincount(units, term, count).astype(np.float64) for term in terms))

    def without(self, part: "Cells") -> "Cells":
        left = self.rows > part.rows
        return Cells(*((vars(self)[name] - vars(part)[name]) * left for name in vars(self)))

    @property
    def means(self) -> Floats:
        return self.totals / np.where(self.rows > 0, self.weights, 1)

    @property
    def spread(self) -> float:
        """The rows' variance."""
        total = self.weights.sum()
        return max(0.0, float(self.squares.sum() / total - (self.totals.sum() / total) ** 2))

    def likeness(self) -> float:
        """The intraclass correlation: the share of the rows' variance that lies between units."""
        rows, means = self.rows[self.rows > 0], self.means[self.rows > 0]
        if len(rows) < 2 or rows.sum() == len(rows):
            return 1.0
        spread = (self.squares - self.totals * self.means).sum() / self.weights.sum()
        within = max(0.0, spread * rows.sum() / (rows.sum() - len(rows)))
        # Each unit counts once, so that one prolific signer cannot hide the others' differences.
        between = max(0.0, means.var(ddof=1) - within * np.mean(1 / rows))
        return float(between / (between + within)) if between else 0.0

    def pooled(self) -> "Mean":
        """Every row counts alike."""
        return Mean(self, self.weights)

    def by_unit(self, likeness: float) -> "Mean":
        """Each unit counts for the independent rows that its own are worth."""
        return Mean(self, self.rows / (1 + np.maximum(self.rows - 1, 0) * likeness))


@dataclass(frozen=True)
class Mean:
    """The units' means, weighted by `worth`. Its uncertainty needs two units at least."""

    cells: Cells
    worth: Floats

    @cached_property
    def shares(self) -> Floats:
        return np.asarray(self.worth / self.worth.sum())

    @cached_property
    def value(self) -> float:
        return float(self.shares @ self.cells.means)

    @cached_property
    def influences(self) -> Floats:
        """Each unit's pull on the mean. Their squares sum to its variance, without bias."""
        squares = self.shares**2
        scales = squares / ((1 - self.shares) ** 2 + (squares.sum() - squares))
        return np.asarray(np.sqrt(scales) * (self.cells.means - self.value))

    @cached_property
    def variance(self) -> float:
        """The jackknife's, or if larger what the spread of all units implies.

        A prolific signer may be typical by luck, and then hardly moves the mean when left out.
        """
        even = self.cells.by_unit(self.cells.likeness())
        present = even.worth > 0
        spread = even.worth @ (self.cells.means - even.value) ** 2 / (present.sum() - 1)
        implied = spread * (self.shares[present] ** 2 / even.worth[present]).sum()
        return float(max(self.influences @ self.influences, implied))

    @property
    def bootstrap_shortfall(self) -> float:
        """The standard error as a multiple, never below 1, of that from resampling the units."""
        units = np.count_nonzero(self.shares)
        pulls = self.shares * (self.cells.means - self.value)
        resampled = float(pulls @ pulls * units / (units - 1))
        return float(np.sqrt(max(1, self.variance / resampled))) if resampled > 1e-12 else 1.0

    @property
    def row_share(self) -> float:
        """The mean's variance as a share of one row's, if all rows were independent."""
        return float(self.shares**2 @ (1 / np.maximum(self.cells.rows, 1)))

    @cached_property
    def freedom(self) -> float:
        """One less than the number of equal units that would carry the mean as these do."""
        return max(1.0, float(1 / (self.shares @ self.shares) - 1))


def t_quantile(freedom: float) -> float:
    """How many standard errors make half of a 95% interval."""
    return float(special.stdtrit(freedom, 0.975))


def t_test(estimate: float, variance: float, freedom: float) -> float:
    """The two-sided p-value."""
    if variance <= 0:
        return 1.0
    return float(2 * special.stdtr(freedom, -abs(estimate) / np.sqrt(variance)))


def share_limits(share: float, variance: float, mean: Mean) -> tuple[float, float]:
    """Wilson's limits, on as many independent rows as the signers of `mean` are worth."""
    share, t = min(1.0, share), t_quantile(mean.freedom)
    spread = share * (1 - share)
    if spread < 1e-12:
        # All right or all wrong says nothing of how signers differ, so each is one trial.
        trials, t = 1 / float(mean.shares @ mean.shares), t_quantile(np.inf)
    else:
        trials = spread / max(variance, spread * mean.row_share)
    centre = (share * trials + t**2 / 2) / (trials + t**2)
    half = t * np.sqrt(trials * spread + t**2 / 4) / (trials + t**2)
    return max(0.0, centre - half), min(1.0, centre + half)
