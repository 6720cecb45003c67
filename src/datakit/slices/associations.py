"""What a feature says about success: rank correlation, and mutual information beyond chance."""

from collections.abc import Callable

import numpy as np
import polars as pl

from datakit.evaluation.statistics.intervals import (
    no_interval,
    rounded_interval,
    t_quantile,
    t_test,
)
from datakit.evaluation.statistics.metrics import Floats, Indices, rounded
from datakit.evaluation.statistics.significance import ALPHA, significant_digits
from datakit.slices.predictions import Answers, codes_of
from datakit.slices.reports import Correlation, Information
from datakit.slices.scores import is_constant_within, units_for
from datakit.slices.settings import SliceSettings

_BINS = 10
_SHUFFLES = 200
_MAX_SHUFFLES_REACHING = round(ALPHA * _SHUFFLES)


def _ranks(values: Floats) -> Floats:
    """Rank values, with mean ranks for ties, centred on zero."""
    return np.asarray(pl.Series(values).rank().to_numpy() - (len(values) + 1) / 2)


def correlation(answers: Answers, feature: pl.Series, settings: SliceSettings) -> list[Correlation]:
    """Compute Spearman's rho, or nothing when the feature or the score is constant."""
    rows = np.flatnonzero(feature.is_not_null().to_numpy())
    x, y = _ranks(feature.to_numpy()[rows]), _ranks(answers.scores[rows])
    if not (x.any() and y.any()):
        return []
    rho, signers = float(x @ y / np.sqrt((x @ x) * (y @ y))), answers.signer_count(rows)
    units = {n: u[rows] for n, u in units_for(answers, codes_of(feature)[rows], rows).items()}
    counts = {noun: len(np.unique(codes)) for noun, codes in units.items()} | {"signer": signers}
    noun = min(counts, key=counts.__getitem__)
    found = Correlation(
        model=answers.model,
        feature=feature.name,
        rows=len(rows),
        signers=signers,
        rho=no_interval(rho, counts[noun], noun),
    )
    if counts[noun] < settings.min_signers:
        return [found]
    errors = [_jackknife(x, y, codes) for codes in units.values()]
    margin = max(t_quantile(dof) * np.sqrt(variance) for variance, dof in errors)
    limits = max(-1, rho - margin), min(1, rho + margin)
    p = significant_digits(max(t_test(rho, *error) for error in errors))
    return [found.model_copy(update={"rho": rounded_interval(rho, limits, signers), "p_value": p})]


def _jackknife(x: Floats, y: Floats, units: Indices) -> tuple[float, float]:
    """Estimate the correlation's variance and degrees of freedom by leaving out each unit."""
    terms = np.ones(len(x)), x, y, x * x, y * y, x * y
    own = np.stack([np.bincount(units, term) for term in terms])
    own = own[:, own[0] > 0]
    n, sx, sy, xx, yy, xy = own.sum(axis=1, keepdims=True) - own
    scale = np.sqrt(np.maximum(xx - sx**2 / n, 0) * np.maximum(yy - sy**2 / n, 0))
    without = np.divide(xy - sx * sy / n, scale, out=np.zeros_like(scale), where=scale > 1e-9)
    variance = max(without.var() * (len(without) - 1), 1 / (len(x) - 1))
    return float(variance), max(1.0, float(own[3].sum() ** 2 / (own[3] @ own[3]) - 1))


def binned(values: Floats) -> Indices:
    """Put each value in a bin of its own if they are few, or else in deciles."""
    distinct = np.unique(values)
    edges = distinct if len(distinct) <= _BINS else np.quantile(values, np.arange(1, _BINS) / _BINS)
    return np.asarray(np.searchsorted(edges, values))


def _mutual_information(first: Indices, second: Indices) -> float:
    width = second.max() + 1
    joint = np.bincount(first * width + second, minlength=(first.max() + 1) * width)
    shares = joint.reshape(-1, width) / len(first)
    expected = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    return float(shares[shares > 0] @ np.log(shares[shares > 0] / expected[shares > 0]))


def _shuffler(
    values: Indices, units: Indices, random: np.random.Generator
) -> Callable[[], Indices]:
    """Make a function that swaps units at random, and gives each row a value of its new unit."""
    units = np.unique(units, return_inverse=True)[1]
    sizes = np.bincount(units)
    starts, by_unit = sizes.cumsum() - sizes, values[np.argsort(units, kind="stable")]

    def shuffled() -> Indices:
        donors = random.permutation(len(sizes))[units]
        offsets = (random.random(len(units)) * sizes[donors]).astype(np.intp)
        return np.asarray(by_unit[starts[donors] + offsets])

    return shuffled


def information(
    answers: Answers, feature: pl.Series, *, features: int, seed: int
) -> list[Information]:
    """Measure a feature's mutual information with success, beyond chance.

    Chance is what the feature gives when shuffled among signers, or among labels. The significance
    level is shared among all the `features`.
    """
    rows = np.flatnonzero(feature.is_not_null().to_numpy())
    if not len(rows):
        return []
    codes, outcome = codes_of(feature)[rows], binned(answers.scores[rows])
    values = binned(feature.to_numpy()[rows]) if feature.dtype.is_float() else codes
    units = list(units_for(answers, codes, rows).values())[-1][rows]
    if is_constant_within(units, codes) and not feature.dtype.is_float():
        # The feature names the units, so shuffling it among them would change nothing.
        units = rows
    shuffled = _shuffler(values, units, np.random.default_rng(seed))
    raw = _mutual_information(values, outcome)
    by_chance: list[float] = []
    reached = 0
    while (
        len(by_chance)
        < (_SHUFFLES * features if reached < _MAX_SHUFFLES_REACHING else _SHUFFLES) - 1
    ):
        by_chance.append(_mutual_information(shuffled(), outcome))
        reached += by_chance[-1] >= raw - 1e-12
    chance = float(np.mean(by_chance))
    found = Information(
        model=answers.model,
        feature=feature.name,
        rows=len(rows),
        information=rounded(max(0, raw - chance) if reached < _MAX_SHUFFLES_REACHING else 0),
        raw=rounded(raw),
        chance=rounded(chance),
    )
    return [found]
