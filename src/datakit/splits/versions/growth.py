"""Growing a version: old samples stay where they are, and new ones join their groups."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from datakit.errors import InputError
from datakit.manifest.ids import connected_groups, key_codes
from datakit.manifest.schema import FOLD_NAME, SCENE, TRAIN
from datakit.runtime.text import listed
from datakit.splits import constraints, reasons
from datakit.splits.assignment import Assignment
from datakit.splits.constraints import assign_units
from datakit.splits.held_out import adopted_unseen_labels
from datakit.splits.keys import Keys
from datakit.splits.pool import (
    CONTENT,
    COPIES,
    NOWHERE,
    Pool,
    Scheme,
    claims_by_group,
    require_filled,
    touches,
    write_places,
)
from datakit.splits.scenes import in_blocks
from datakit.splits.search.annealing import FREE, Flags, Ints
from datakit.splits.search.cutting import commonest, cut
from datakit.splits.settings import SplitSettings
from datakit.splits.versions.diff import is_inferred, match_samples, matched


@dataclass(frozen=True)
class Ledger:
    """The splits that samples and groups have had in the versions of one major number.

    `samples` has every sample ever seen, with its split, even if it was later set aside. `groups`
    has, for each recorded key and for copies, every id with each split that it was in.
    """

    samples: pl.DataFrame
    groups: dict[str, pl.DataFrame]

    @classmethod
    def of(cls, versions: Iterable[pl.DataFrame], keys: Keys) -> Self:
        samples = pl.DataFrame()
        groups: dict[str, pl.DataFrame] = {}
        for version in versions:
            scenes = pl.col(SCENE).cast(pl.String) if SCENE in keys.names else pl.lit(None)
            rows = version.select("sample_id", "sha256", "row", "split", scene=scenes)
            samples = _carried(samples, rows)
            placed = version.drop_nulls("split")
            seen = {
                key: placed.filter(~is_inferred(key)).select(pl.col(key).cast(pl.String), "split")
                for key in keys.names
            }
            for key, ids in {**seen, COPIES: placed.select(*CONTENT, "split")}.items():
                groups[key] = pl.concat([groups.get(key, ids.clear()), ids]).unique()
        return cls(samples, groups)

    def own_splits(self, table: pl.DataFrame, scheme: Scheme) -> Ints:
        """The split that each row had, or `FREE`."""
        return scheme.numbers(matched(self.samples["split"], match_samples(self.samples, table)))

    def with_frozen_scenes(self, table: pl.DataFrame) -> pl.DataFrame:
        """Rewrite inferred scenes, which any new data may regroup, in terms of the frozen ones.

        An old sample keeps its scene. A new one takes the scene of the old samples that it now
        resembles, and is set aside if those are in several splits.
        """
        matches = match_samples(self.samples, table)
        had, frozen, now = pl.col("had"), pl.col("frozen"), pl.col("now")
        # Where no scenes were found this time, a family is a scene of its own.
        family = pl.col("sample_id").min().over(pl.coalesce("lineage_id", "sample_id"))
        rows = table.select(
            "excluded_reason",
            had=matched(self.samples["split"], matches),
            frozen=matched(self.samples["scene"], matches),
            now=pl.coalesce(pl.col(SCENE).cast(pl.String), "scene-" + family),
        )
        is_old = had.is_not_null()
        rows = rows.with_columns(
            bridge=~is_old & (had.min().over(now) != had.max().over(now)).fill_null(False),
            joined=frozen.filter(is_old).min().over(now),
        )
        stays = is_old | pl.col("bridge") | pl.col("excluded_reason").is_not_null()
        scenes = rows.select(pl.coalesce(pl.when(stays).then(frozen), "joined", now).alias(SCENE))
        return reasons.set_aside(table.with_columns(scenes), rows["bridge"], reasons.BRIDGE)

    def is_replaced(self, pool: Pool, scheme: Scheme, had: Ints) -> Flags:
        """Which old samples have bytes that were never in the split that they had."""
        placed = self.groups[COPIES]
        placed = placed.select("sha256", had=scheme.numbers(placed["split"]))
        old = pool.select("sha256").with_columns(had=had).with_row_index().filter(had != FREE)
        replaced = np.zeros(len(pool), dtype=bool)
        replaced[old.drop_nulls().join(placed, placed.columns, how="anti")["index"]] = True
        return replaced

    def group_splits(self, pool: Pool, scheme: Scheme, key: str) -> tuple[Ints, Ints]:
        """The lowest and the highest split that each sample's group has had under its name."""
        past = self.groups[key]
        present = pool.select(*past.columns[:-1]).cast(past.drop("split").schema)
        both = pl.concat([present, past.drop("split")])
        exact = key in pool.keys.distinct
        codes = connected_groups(both, []) if key == COPIES else key_codes(both, key, exact=exact)
        splits = np.concatenate([np.full(len(pool), FREE), scheme.numbers(past["split"])])
        lowest, highest = claims_by_group(codes, splits)
        return lowest[: len(pool)], highest[: len(pool)]


def _carried(earlier: pl.DataFrame, version: pl.DataFrame) -> pl.DataFrame:
    """Add a version to the ledger's samples. Those that have left keep their last split."""
    if earlier.is_empty():
        return version
    matches = match_samples(earlier, version)
    has_left = ~np.isin(np.arange(earlier.height), matches)
    # The id of a deleted row of pixels passes to another row.
    left = earlier.filter(has_left).with_columns(pl.when(pl.col("row").is_null()).then("sample_id"))
    splits = version["split"].fill_null(matched(earlier["split"], matches))
    return pl.concat([version.with_columns(splits), left])


def grow(
    pool: Pool, ledger: Ledger, settings: SplitSettings, *, follow: bool, blocks: bool
) -> Assignment:
    """Place a pool without moving anything that the ledger has settled.

    With `follow`, a wholly new group goes where its own `split` column says. With `blocks`,
    the wholly new groups are cut into contiguous blocks of their own.
    """
    scheme = Scheme.of(settings.shares) if settings.shares else Scheme.like(ledger.samples)
    past = ledger.own_splits(pool.table, scheme)
    had = past[pool.rows]
    is_new, is_stray = had == FREE, _strays(pool, scheme, ledger, had)
    past[pool.rows[is_stray]] = FREE
    staying = _without_conflicts(pool, scheme, past[pool.rows], seed=settings.seed)
    homes, is_torn = _homes(pool, scheme, ledger, past, staying)
    kept = np.where(is_new, ~is_torn, staying != NOWHERE)
    kept &= ~_bridging(pool, scheme, homes, kept & is_new, seed=settings.seed)
    places = np.full(len(pool), NOWHERE)
    if kept.any():
        homes = np.where(is_new, homes, had)[kept]
        rest = pool.subset(kept)
        if blocks:
            rest = in_blocks(rest, scheme, among=claims_by_group(rest.units, homes)[1] == FREE)
        scheme, places[kept] = _completed(rest, scheme, homes, settings, follow=follow)
    table = write_places(
        pool, scheme, places, had=had, unseen=adopted_unseen_labels(pool, settings)
    )
    names = scheme.names
    if len(filled := set(table["split"].drop_nulls().unique())) > 1:
        # A fold whose samples were all withdrawn is left out, until new groups fill it again.
        emptied = {name for number, name in enumerate(names) if number not in past}
        may_go = {*names} if settings.leave_one_out else {*filter(FOLD_NAME.fullmatch, emptied)}
        names = tuple(name for name in names if name in filled or name not in may_go)
    require_filled(
        table, names, remedy="Nothing moves in a minor version: split afresh with --major."
    )
    return Assignment(table, pool.keys, names, blocks)


def _strays(pool: Pool, scheme: Scheme, ledger: Ledger, had: Ints) -> Flags:
    """Find old samples whose file was replaced by content that belongs to another split.

    Keeping such a sample in its old split would carry its new group across.
    """
    strays, replaced = np.zeros(len(pool), dtype=bool), ledger.is_replaced(pool, scheme, had)
    for key, codes in pool.links.items() if replaced.any() else ():
        claims = np.array(
            [
                *claims_by_group(codes, np.where(replaced, FREE, had)),
                *(ledger.group_splits(pool, scheme, key) if key in ledger.groups else ()),
            ]
        )
        highest = claims.max(axis=0)
        lowest = np.where(claims == FREE, highest, claims).min(axis=0)
        strays |= (highest != FREE) & ((had < lowest) | (had > highest))
    return strays & replaced


def _without_conflicts(pool: Pool, scheme: Scheme, had: Ints, *, seed: int) -> Ints:
    """Keep old samples in their splits, and set aside those that a correction joined across."""
    places = had.copy()
    torn = np.not_equal(*claims_by_group(pool.units, had)) & (had != FREE)
    if not torn.any():
        return places
    joined, splits = pool.subset(torn), had[torn]
    if TRAIN in scheme.names:
        for kept in reversed(range(len(scheme.names))):
            splits[touches(joined, splits == kept) & (splits < kept)] = NOWHERE
    else:
        splits = cut(joined.groups, splits, splits, np.zeros(len(scheme.names)), seed=seed)
    places[torn] = splits
    return places


def _homes(
    pool: Pool, scheme: Scheme, ledger: Ledger, past: Ints, staying: Ints
) -> tuple[Ints, Flags]:
    """Find the split that each sample's groups are in, and whether they are in several.

    `past` has a split for each row of the table, also for those that are set aside.
    """
    claims: list[Ints] = []
    whole = pool.with_set_aside()
    is_assigned = np.isin(whole.rows, pool.rows, kind="table")
    for key, codes in pool.links.items():
        staying_claims = claims_by_group(codes, staying)
        past_claims = np.array(claims_by_group(whole.links[key], past[whole.rows]))[:, is_assigned]
        # A member that was set aside speaks for its group only if no other is left.
        claims += list(np.where(staying_claims[1] == FREE, past_claims, staying_claims))
        if key in ledger.groups:
            claims += ledger.group_splits(pool, scheme, key)
    stacked = np.array(claims)
    homes = stacked.max(axis=0)
    return homes, ((stacked != FREE) & (stacked != homes)).any(axis=0)


def _bridging(pool: Pool, scheme: Scheme, homes: Ints, new: Flags, *, seed: int) -> Flags:
    """Find few new samples to set aside, so that no chain of new samples joins two splits."""
    bridging = np.zeros(len(pool), dtype=bool)
    units, homes = pool.subset(new).units, homes[new]
    torn = np.not_equal(*claims_by_group(units, homes))
    if torn.any():
        rows = np.flatnonzero(new)[torn]
        likeliest = commonest(units, homes, units.max() + 1)[units]
        guess = np.where(homes == FREE, likeliest, homes)[torn]
        anywhere = np.zeros(len(scheme.names))
        bridging[rows] = cut(pool.groups[rows], homes[torn], guess, anywhere, seed=seed) == NOWHERE
    return bridging


def _completed(
    pool: Pool, scheme: Scheme, homes: Ints, settings: SplitSettings, *, follow: bool
) -> tuple[Scheme, Ints]:
    """Assign the units that are wholly new."""
    fixed = constraints.fixed_units(pool, homes)
    pins = constraints.fixed_units(
        pool, constraints.pinned_rows(pool, scheme, settings, strict=False)
    )
    if (moved := (pins != FREE) & (fixed != FREE) & (pins != fixed)).any():
        ids = pool.subset(moved[pool.units]).select("sample_id").to_series()
        raise InputError(
            f"A pin would move frozen samples: {listed(ids)}.",
            remedy="Remove the pin, or split afresh with --major.",
        )
    fixed = np.where(fixed == FREE, pins, fixed)
    if settings.leave_one_out:
        return _with_new_folds(pool, scheme, fixed)
    if follow:
        published = pool.select("split").to_series()
        if names := sorted(
            set(published.filter(fixed[pool.units] == FREE)) - {None, *scheme.names}
        ):
            raise InputError(
                f"New samples are published in a part that is not frozen: {listed(names)}.",
                remedy=f"Put them in one of {listed(scheme.names)}, or adopt afresh with --major.",
            )
        wishes = scheme.numbers(published)
        fixed = np.where(fixed == FREE, commonest(pool.units, wishes, len(fixed)), fixed)
    if (fixed != FREE).all():
        return scheme, fixed[pool.units]
    return scheme, assign_units(pool, scheme, settings, fixed, strict=False)


def _with_new_folds(pool: Pool, scheme: Scheme, fixed: Ints) -> tuple[Scheme, Ints]:
    count = len(scheme.names) + int((fixed == FREE).sum())
    fixed[fixed == FREE] = np.arange(len(scheme.names), count)
    return Scheme.of({f"fold{number}": 1 for number in range(count)}), fixed[pool.units]
