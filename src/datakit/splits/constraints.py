"""Assign units to splits under the settings' constraints: sizes, labels, signers and pins."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from datakit.errors import InputError
from datakit.manifest.ids import first_rows, is_among
from datakit.manifest.schema import TRAIN, has_masks
from datakit.runtime.text import counted, listed
from datakit.splits.keys import SIGNER, NoHonestSplit, is_unknown, require_column
from datakit.splits.pool import Pool, Scheme, claims_by_group
from datakit.splits.search.annealing import FREE, Flags, Floats, Ints
from datakit.splits.search.balancing import REQUIRED, Prices, Spread, balance, count_values
from datakit.splits.settings import SplitSettings

_MAX_VALUES = 20
_BINS = 10
# How far a split's size may fall below its target for the labels' sake, as a part of the smallest.
_SIZE_LEEWAY = 0.15


@dataclass(frozen=True)
class Requirement:
    """Each split must hold at least its `minimum` of every column of `counts`."""

    counts: sparse.csr_array
    minimum: Floats
    wanted: str
    remedy: str
    names: tuple[str, ...] = ()

    def spread(self, *, penalty: float) -> Spread:
        return Spread(self.counts, weight=0.0, minimum=self.minimum, penalty=penalty)

    def enforce(self, scheme: Scheme, splits: Ints) -> None:
        for number in np.flatnonzero(self.minimum):
            held = self.counts[splits == number].sum(axis=0)
            if len(short := np.flatnonzero(held < self.minimum[number])):
                lacks = f"lacks {listed(self.names[i] for i in short)}" if self.names else ""
                raise NoHonestSplit(
                    f"No split was found that keeps groups whole and has {self.wanted}. In the "
                    f"best one, {scheme.names[number]} {lacks or f'has {held[0]:.0f}'}.",
                    remedy=self.remedy,
                )


def assign_units(
    pool: Pool, scheme: Scheme, settings: SplitSettings, fixed: Ints, *, strict: bool
) -> Ints:
    """Give each sample a split. Units keep their `fixed` one, and the rest even things out.

    A requirement that cannot be met is an error if `strict`, and otherwise met as far as it can be.
    """
    labels = label_requirement(pool, scheme, settings)
    sizes = size_spread(pool.units, scheme.ratios)
    further = [filled_requirement(pool, scheme)]
    if settings.min_signers:
        further.append(signer_requirement(pool, scheme, settings))
    spreads = [
        sizes,
        Spread(labels.counts, minimum=labels.minimum),
        *mask_spreads(pool, scheme),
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
    """Spread the splits' sizes, which count little near their targets and most beyond a leeway."""
    counts = count_values(units, np.zeros_like(units), int(units.max()) + 1)
    leeway = min(_SIZE_LEEWAY * ratios.min() * len(units), counts.max() - 1)
    minimum = np.floor(ratios * len(units) - leeway + 1e-9)
    return Spread(counts, weight=0.1, tolerance=0.05, minimum=minimum, penalty=2 / len(units))


def column_values(samples: pl.DataFrame, name: str) -> Ints:
    """Number a column's values. Numbers such as ages are binned, and unknown is a value too."""
    require_column(samples, name, purpose="balance")
    text = samples[name].cast(pl.String)
    numbers = text.cast(pl.Float64, strict=False)
    if text.n_unique() > _MAX_VALUES and 2 * numbers.count() > text.count():
        values = (numbers.rank("min").cast(pl.Int64) - 1) * _BINS // numbers.count() + 1
    else:
        values = text.rank("dense").cast(pl.Int64)
    return values.fill_null(0).to_numpy()


def _column_spread(pool: Pool, name: str) -> Spread:
    values = column_values(pool.table, name)[pool.rows]
    return Spread(count_values(pool.units, values, pool.unit_count))


def _prices(pool: Pool, scheme: Scheme, settings: SplitSettings, fixed: Ints) -> Prices:
    """Forbid moving fixed units, and placing incomplete signers where only complete ones go."""
    count = len(scheme.names)
    exclusive = scheme.mask(settings.complete_signers)
    allowed = np.vstack([np.eye(count, dtype=bool), ~exclusive, np.ones(count, dtype=bool)])
    kinds = np.where(fixed == FREE, count + 1, fixed)
    if settings.complete_signers:
        complete = complete_units(pool)
        kinds[(fixed == FREE) & ~complete] = count
        if (exclusive.all() and (kinds == count).any()) or not (complete | (fixed != FREE)).any():
            raise NoHonestSplit(
                f"Only {complete.sum():,} of {len(complete):,} groups have signers with every "
                "label, which is too few for --complete-signers.",
                remedy="Use --cover, with which a part's signers have every label between them.",
            )
    return Prices(kinds, np.where(allowed, 0.0, np.inf))


def label_counts(pool: Pool) -> sparse.csr_array:
    samples, labels, _ = pool.labels
    return count_values(pool.units[samples], labels, pool.unit_count)


def mask_spreads(pool: Pool, scheme: Scheme, *, weight: float = 1.0) -> list[Spread]:
    """Spread the images that show each class of the masks, and keep every class in train."""
    if not has_masks(pool.table):
        return []
    rows = pool.select("mask_classes").with_columns(unit=pl.Series(pool.units))
    pairs = rows.explode("mask_classes").drop_nulls()
    if pairs.is_empty():
        return []
    classes = pairs["mask_classes"].rank("dense").to_numpy().astype(int)
    counts = count_values(pairs["unit"].to_numpy(), classes, pool.unit_count)
    # Worth less than a label or a filled split, since nothing is refused for want of it.
    penalty = REQUIRED / 4 / counts.shape[1]
    return [Spread(counts, weight, minimum=scheme.mask([TRAIN]).astype(float), penalty=penalty)]


def filled_requirement(pool: Pool, scheme: Scheme) -> Requirement:
    return Requirement(
        sparse.csr_array(np.ones((pool.unit_count, 1))),
        np.ones(len(scheme.names)),
        wanted="a sample in each part",
        remedy="Ask for fewer parts, or remove a pin or a constraint.",
    )


def label_requirement(pool: Pool, scheme: Scheme, settings: SplitSettings) -> Requirement:
    trained = [TRAIN] if settings.rare_labels == "train" and TRAIN in scheme.names else []
    covering = list(dict.fromkeys([*trained, *settings.cover]))
    return Requirement(
        label_counts(pool),
        scheme.mask(covering).astype(float),
        wanted=f"a sample in each part and every label in {' and '.join(covering)}",
        remedy="Those labels lie in too few groups. Add samples from other groups, or "
        + ("drop --cover." if settings.cover else "leave them out with --rare-labels set-aside."),
        names=tuple(pool.labels[2]),
    )


def signer_requirement(pool: Pool, scheme: Scheme, settings: SplitSettings) -> Requirement:
    is_first = first_rows(_signers(pool)) == np.arange(len(pool))
    units = pool.units[is_first & ~is_unknown(pool.select(SIGNER)[SIGNER]).to_numpy()]
    asked = (f"{counted(n, 'signer')} in {name}" for name, n in settings.min_signers.items())
    return Requirement(
        count_values(units, np.zeros_like(units), pool.unit_count),
        np.array([settings.min_signers.get(name, 0) for name in scheme.names], dtype=float),
        wanted=f"at least {listed(asked)}, of the {len(units):,} that there are",
        remedy="Lower --min-signers.",
    )


def complete_units(pool: Pool) -> Flags:
    """The units in which every signer has every label."""
    signers, (samples, labels, names) = _signers(pool), pool.labels
    seen = np.diff(count_values(signers[samples], labels, signers.max() + 1).indptr)
    return np.equal(np.bincount(pool.units, weights=seen[signers] < len(names)), 0)


def _signers(pool: Pool) -> Ints:
    if SIGNER not in pool.keys.names:
        raise InputError(
            f"A constraint on signers needs a split by {SIGNER}.", remedy=f"Add --by {SIGNER}."
        )
    return pool.links[SIGNER]


def pinned_rows(pool: Pool, scheme: Scheme, settings: SplitSettings, *, strict: bool) -> Ints:
    """Find the split that each sample is pinned to. If `strict`, every pinned id must occur."""
    pins = np.full(len(pool), FREE)
    for split, groups in settings.pin.items():
        for header, ids in groups.items():
            key = require_column(pool.table, header, purpose="pin by")
            exact = key in (*pool.keys.distinct, "sample_id")
            present, wanted = pool.select(key).to_series(), pl.Series(ids, dtype=pl.String)
            absent = wanted.filter(~is_among(wanted, present, exact=exact))
            if strict and len(absent):
                raise InputError(
                    f"No usable sample has the pinned {key} {listed(absent)}.",
                    remedy=f"Pin one of: {listed(pool.table[key].drop_nulls().unique().sort())}.",
                )
            rows = is_among(present, wanted, exact=exact).to_numpy()
            if not np.isin(pins[rows], [FREE, scheme.names.index(split)]).all():
                raise _contradiction(pool, rows & (pins != FREE))
            pins[rows] = scheme.names.index(split)
    return pins


def fixed_units(pool: Pool, homes: Ints) -> Ints:
    """Fix each unit to the split that `homes` gives one of its samples, if any."""
    lowest, highest = claims_by_group(pool.units, homes)
    if (torn := (lowest != highest) & (homes != FREE)).any():
        raise _contradiction(pool, torn)
    fixed = np.full(pool.unit_count, FREE)
    fixed[pool.units] = highest
    return fixed


def _contradiction(pool: Pool, rows: Flags) -> NoHonestSplit:
    ids = pool.subset(rows).select("sample_id").to_series()
    return NoHonestSplit(
        f"The pins send samples that must stay together to different parts: {listed(ids)}.",
        remedy="Remove one of those pins.",
    )
