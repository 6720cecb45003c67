"""Turning a pool and its settings into the problem that `balance` solves."""

import numpy as np
import polars as pl

from datakit.splits import constraints
from datakit.splits.failures import NoHonestSplit
from datakit.splits.keys import require_column
from datakit.splits.placement import Scheme
from datakit.splits.pool import Pool
from datakit.splits.search.annealing import FREE, Floats, Ints
from datakit.splits.search.balancing import REQUIRED, Prices, Spread, balance, count_values
from datakit.splits.settings import SplitSettings

_MOST_VALUES = 20
_BINS = 10
# How far a split's size may fall below its target for the labels' sake, as a part of the smallest.
_SIZE_LEEWAY = 0.15


def deal(pool: Pool, scheme: Scheme, settings: SplitSettings, fixed: Ints, *, strict: bool) -> Ints:
    """Each sample's split. Units keep their `fixed` split, and the others even things out.

    A requirement that cannot be met is an error if `strict`, and otherwise met as far as it can be.
    """
    labels = constraints.label_requirement(pool, scheme, settings)
    sizes = size_spread(pool.units, scheme.ratios)
    further = [constraints.filled_requirement(pool, scheme)]
    if settings.min_signers:
        further.append(constraints.signer_requirement(pool, scheme, settings))
    spreads = [
        sizes,
        Spread(labels.counts, minimum=labels.minimum),
        *(_column_spread(pool, name) for name in settings.balance),
        # These outweigh all labels, so that where both cannot be had, the error names the labels.
        *(each.spread(penalty=REQUIRED * (1 + len(labels.names))) for each in further),
    ]
    prices = _prices(pool, scheme, settings, fixed)
    splits = balance(spreads, scheme.ratios, prices, seed=settings.seed)
    for requirement in (*further, labels) if strict else ():
        requirement.enforce(scheme, splits)
    return splits[pool.units]


def size_spread(units: Ints, ratios: Floats) -> Spread:
    """Sizes count for little near their targets, and for more than any label beyond a leeway."""
    counts = count_values(units, np.zeros_like(units), int(units.max()) + 1)
    leeway = min(_SIZE_LEEWAY * ratios.min() * len(units), counts.max() - 1)
    minimum = np.floor(ratios * len(units) - leeway + 1e-9)
    return Spread(counts, weight=0.1, tolerance=0.05, minimum=minimum, penalty=2 / len(units))


def column_values(samples: pl.DataFrame, name: str) -> Ints:
    """Number a column's values. Numbers such as ages are binned, and unknown is a value too."""
    require_column(samples, name, purpose="balance")
    text = samples[name].cast(pl.String)
    numbers = text.cast(pl.Float64, strict=False)
    if text.n_unique() > _MOST_VALUES and 2 * numbers.count() > text.count():
        values = (numbers.rank("min").cast(pl.Int64) - 1) * _BINS // numbers.count() + 1
    else:
        values = text.rank("dense").cast(pl.Int64)
    return values.fill_null(0).to_numpy()


def _column_spread(pool: Pool, name: str) -> Spread:
    values = column_values(pool.table, name)[pool.rows]
    return Spread(count_values(pool.units, values, pool.unit_count))


def _prices(pool: Pool, scheme: Scheme, settings: SplitSettings, fixed: Ints) -> Prices:
    """One kind of unit for each fixed split, then the incomplete units, then the free ones."""
    count = len(scheme.names)
    exclusive = scheme.mask(settings.complete_signers)
    allowed = np.vstack([np.eye(count, dtype=bool), ~exclusive, np.ones(count, dtype=bool)])
    kinds = np.where(fixed == FREE, count + 1, fixed)
    if settings.complete_signers:
        complete = constraints.complete_units(pool)
        kinds[(fixed == FREE) & ~complete] = count
        if (exclusive.all() and (kinds == count).any()) or not (complete | (fixed != FREE)).any():
            raise NoHonestSplit(
                f"Only {complete.sum():,} of {len(complete):,} groups have signers with every "
                "label, which is too few for --complete-signers.",
                remedy="Use --cover, with which a split's signers have every label between them.",
            )
    return Prices(kinds, np.where(allowed, 0.0, np.inf))
