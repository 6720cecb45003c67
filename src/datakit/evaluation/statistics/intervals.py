"""95% confidence intervals: Wilson's, a bootstrap of whole groups, and a jackknife.

The bootstrap serves any score. With a handful of unequal groups its spread is too small, so means
over signers use a jackknife that is scaled to be unbiased, with degrees of freedom for the signers
that really carry the mean.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from datakit.evaluation.results import Interval
from datakit.evaluation.statistics.metrics import Floats, Indices, Tally, rounded
from datakit.runtime.text import counted

if TYPE_CHECKING:
    from scipy import sparse

RESAMPLES = 1000
MIN_GROUPS = 3
ENOUGH_GROUPS = 20
_QUANTILE = 0.975
_WEIGHTS_AT_ONCE = 2_000_000

Statistic = Callable[[Floats], Floats]


class Resampled(Protocol):
    """One model's results on the test rows, from which its score follows under any resample."""

    @property
    def groups(self) -> Indices:
        """Each row's group, numbered from zero."""

    @property
    def cells(self) -> int:
        """How many numbers one resample takes."""

    @property
    def floor(self) -> float:
        """The least that the score can be."""

    def statistic(self, groups: int, /) -> Statistic:
        """Give the score for each column of weights on this many groups."""


@dataclass(frozen=True)
class WeightedMean:
    """The mean of the rows' scores, such as letter accuracies weighted by the words' lengths."""

    scores: Floats
    weights: Floats
    groups: Indices
    cells = 1

    @property
    def floor(self) -> float:
        return min(float(self.scores.min()), 0.0)

    def statistic(self, groups: int) -> Statistic:
        terms = self.scores * self.weights, self.weights
        sums, totals = (np.bincount(self.groups, each, groups) for each in terms)

        def mean(drawn: Floats) -> Floats:
            with np.errstate(invalid="ignore"):
                return np.asarray(sums @ drawn / (totals @ drawn))

        return mean


@dataclass(frozen=True)
class Outcomes:
    """Test rows as codes from zero: the true label, the predicted one and the row's group."""

    truth: Indices
    predicted: Indices
    groups: Indices
    floor = 0.0

    @property
    def labels(self) -> int:
        return int(max(self.truth.max(), self.predicted.max())) + 1

    @property
    def cells(self) -> int:
        return 3 * self.labels

    def statistic(self, groups: int) -> Statistic:
        return partial(_weighted_f1, self.counts_by_group(groups))

    def counts_by_group(
        self, groups: int, *, among: NDArray[np.bool_] | slice = slice(None)
    ) -> "sparse.csr_array":
        """Count into a row for each field of a `Tally` and label, and a column a group."""
        from scipy import sparse

        truth, predicted, group = self.truth[among], self.predicted[among], self.groups[among]
        hit = truth == predicted
        rows = [truth[hit], truth + self.labels, predicted + 2 * self.labels]
        columns = np.concatenate([group[hit], group, group])
        entries = np.ones(len(columns)), (np.concatenate(rows), columns)
        return sparse.csr_array(entries, shape=(3 * self.labels, groups))


def rounded_interval(estimate: float, limits: tuple[float, float], groups: int) -> Interval:
    low, high = map(rounded, limits)
    return Interval(estimate=rounded(estimate), low=low, high=high, groups=groups)


def no_interval(estimate: float, groups: int, noun: str = "signer") -> Interval:
    """Give an estimate without limits, because its groups are too few."""
    caveat = f"cannot tell from {counted(groups, noun)}"
    return Interval(estimate=rounded(estimate), low=None, high=None, groups=groups, caveat=caveat)


def wilson(successes: int, trials: int) -> Interval:
    """Compute Wilson's score interval for a share of independent trials.

    >>> wilson(9, 120).as_points()
    '7.50 (4.00 to 13.64)'
    """
    limits = _wilson_limits(successes / trials, trials, special.ndtri(_QUANTILE))
    return rounded_interval(successes / trials, limits, trials)


def _wilson_limits(share: float, trials: float, quantile: float) -> tuple[float, float]:
    square = quantile**2
    centre = (share * trials + square / 2) / (trials + square)
    half = quantile * np.sqrt(trials * share * (1 - share) + square / 4) / (trials + square)
    return max(0.0, centre - half), min(1.0, centre + half)


def bootstrap(
    statistic: Statistic, groups: int, *, used: int | None = None, floor: float = 0.0, seed: int = 0
) -> Interval:
    """Resample groups for a score up to 1, which `statistic` gives for each column of weights.

    `used` counts the groups that the score rests on, where those are not all.
    """
    return _with_wilson_at_bounds(
        _resampled_interval(statistic, groups, used or groups, cells=1000, floor=floor, seed=seed)
    )


def estimate_of(outcomes: Resampled) -> float:
    groups = int(outcomes.groups.max()) + 1
    return rounded(outcomes.statistic(groups)(np.ones((groups, 1)))[0])


def bootstrap_score(outcomes: Resampled, *, seed: int = 0) -> Interval:
    """Compute the score, such as macro F1, with the interval from resampling groups."""
    interval = _bootstrap([outcomes], signs=[1.0], floor=outcomes.floor, seed=seed)
    return _with_wilson_at_bounds(interval)


def _with_wilson_at_bounds(interval: Interval) -> Interval:
    if interval.low is None or interval.low != interval.high or interval.estimate not in (0, 1):
        return interval
    # Every resample of all-right or all-wrong answers is the same, yet the next group may differ.
    limits = wilson(int(interval.estimate) * interval.groups, interval.groups)
    return interval.model_copy(update={"low": limits.low, "high": limits.high})


def bootstrap_difference(first: Resampled, second: Resampled, *, seed: int = 0) -> Interval:
    """Compute the score of `first` minus `second`, with both on each resample of groups."""
    return _bootstrap([first, second], signs=[1.0, -1.0], floor=first.floor - 1, seed=seed)


def _bootstrap(
    sides: Sequence[Resampled], *, signs: Sequence[float], floor: float, seed: int
) -> Interval:
    total = max(int(side.groups.max()) for side in sides) + 1
    groups = min(len(np.unique(side.groups)) for side in sides)
    scores = [side.statistic(total) for side in sides]

    def statistic(weights: Floats) -> Floats:
        return np.asarray(np.dot(signs, [score(weights) for score in scores]))

    cells = max(side.cells for side in sides)
    return _resampled_interval(statistic, total, groups, cells=cells, floor=floor, seed=seed)


def _resampled_interval(
    statistic: Statistic, total: int, groups: int, *, cells: int, floor: float, seed: int
) -> Interval:
    """Resample `total` groups, of which `groups` have rows, holding `cells` numbers each."""
    estimate = statistic(np.ones((total, 1)))[0]
    if groups < MIN_GROUPS:
        caveat = f"only {counted(groups, 'independent group')}: too few for an interval"
        return Interval(
            estimate=rounded(estimate), low=None, high=None, groups=groups, caveat=caveat
        )
    random = np.random.default_rng(seed)
    step = max(1, _WEIGHTS_AT_ONCE // max(total, cells))
    sizes = np.diff([*range(0, RESAMPLES, step), RESAMPLES])
    resampled = np.concatenate([statistic(_draw(random, total, size)) for size in sizes])
    # Percentiles of the resamples cover far less than 95% with a handful of signers, and miss the
    # estimate itself when labels are rare. Student's t on their spread does neither.
    error = np.nanstd(resampled, ddof=1) * np.sqrt(groups / (groups - 1))
    half = t_quantile(groups - 1) * error
    rough = f"only {groups} independent groups: the interval is rough"
    return Interval(
        estimate=rounded(estimate),
        low=rounded(max(floor, estimate - half)),
        high=rounded(min(max(1.0, estimate), estimate + half)),
        groups=groups,
        caveat=rough if groups < ENOUGH_GROUPS else None,
    )


def _draw(random: np.random.Generator, groups: int, resamples: int) -> Floats:
    """Count how often each group (row) is drawn in each resample (column)."""
    cells = random.integers(groups, size=(groups, resamples)) * resamples + np.arange(resamples)
    drawn = np.bincount(cells.ravel(), minlength=cells.size)
    return drawn.reshape(groups, resamples).astype(np.float64)


def _weighted_f1(counts: "sparse.csr_array", weights: Floats) -> Floats:
    """Compute macro F1 under each column of weights, or NaN where no group has weight."""
    tally = Tally(*np.split((counts @ weights).T, 3, axis=1))
    return np.where(tally.true.any(axis=1), tally.macro(tally.f1), np.nan)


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

    def intraclass_correlation(self) -> float:
        """Estimate the share of the rows' variance that lies between units."""
        rows, means = self.rows[self.rows > 0], self.means[self.rows > 0]
        if len(rows) < 2 or rows.sum() == len(rows):
            return 1.0
        spread = (self.squares - self.totals * self.means).sum() / self.weights.sum()
        within = max(0.0, spread * rows.sum() / (rows.sum() - len(rows)))
        # Each unit counts once, so that one prolific signer cannot hide the others' differences.
        between = max(0.0, means.var(ddof=1) - within * np.mean(1 / rows))
        return float(between / (between + within)) if between else 0.0

    def pooled(self) -> "Mean":
        """Take the mean in which every row counts alike."""
        return Mean(self, self.weights)

    def by_unit(self, icc: float) -> "Mean":
        """Take the mean in which each unit is weighted by its effective number of rows."""
        return Mean(self, self.rows / (1 + np.maximum(self.rows - 1, 0) * icc))


@dataclass(frozen=True)
class Mean:
    """A weighted mean of units' means, with its jackknife variance, which needs two units."""

    cells: Cells
    weights: Floats

    @cached_property
    def shares(self) -> Floats:
        return np.asarray(self.weights / self.weights.sum())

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
        """The jackknife's variance, or if larger the one that the spread of all units implies.

        A prolific signer may be typical by luck, and then hardly moves the mean when left out.
        """
        even = self.cells.by_unit(self.cells.intraclass_correlation())
        present = even.weights > 0
        spread = even.weights @ (self.cells.means - even.value) ** 2 / (present.sum() - 1)
        implied = spread * (self.shares[present] ** 2 / even.weights[present]).sum()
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
    def dof(self) -> float:
        """The degrees of freedom: the effective number of equal units, less one."""
        return max(1.0, float(1 / (self.shares @ self.shares) - 1))


def t_quantile(dof: float) -> float:
    """Return how many standard errors make half of a 95% interval."""
    return float(special.stdtrit(dof, _QUANTILE))


def t_test(estimate: float, variance: float, dof: float) -> float:
    """Return the two-sided p-value of Student's t."""
    if variance <= 0:
        return 1.0
    return float(2 * special.stdtr(dof, -abs(estimate) / np.sqrt(variance)))


def share_limits(share: float, variance: float, mean: Mean) -> tuple[float, float]:
    """Compute Wilson's limits for a share, on the effective number of rows behind `mean`."""
    share, t = min(1.0, share), t_quantile(mean.dof)
    spread = share * (1 - share)
    if spread < 1e-12:
        # All right or all wrong says nothing of how signers differ, so each is one trial.
        trials, t = 1 / float(mean.shares @ mean.shares), t_quantile(np.inf)
    else:
        trials = spread / max(variance, spread * mean.row_share)
    return _wilson_limits(share, trials, t)


def over_seeds(interval: Interval, by_seed: Floats, *, limits: tuple[float, float]) -> Interval:
    """Widen an interval over test groups by the spread between seeds or draws (Banerjee's method).

    A lucky seed lifts every group at once, which no resampling of groups can see.
    """
    centre, low, high = interval.estimate, interval.low, interval.high
    if low is None or high is None or len(by_seed) < 2:
        return interval
    error = np.std(by_seed, ddof=1) / np.sqrt(len(by_seed))
    margin = t_quantile(len(by_seed) - 1) * error
    low, high = centre - np.hypot(centre - low, margin), centre + np.hypot(high - centre, margin)
    update = {"low": rounded(max(limits[0], low)), "high": rounded(min(limits[1], high))}
    return interval.model_copy(update=update)
