"""Repair a published split, so that it is clean and its test set is usable."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.manifest.ids import GROUP_KEYS
from datakit.manifest.schema import TRAIN, split_sizes
from datakit.runtime.text import counted, listed
from datakit.splits import constraints, crossed_keys, held_out, reasons, scenes
from datakit.splits.assignment import make_pool, published_only
from datakit.splits.keys import SIGNER, NoHonestSplit, explaining, key_notes, with_real_headers
from datakit.splits.pool import (
    NOWHERE,
    Pool,
    Scheme,
    claims_by_group,
    label_pairs,
    require_filled,
    touches,
    write_places,
)
from datakit.splits.search.annealing import Flags, Floats, Ints
from datakit.splits.search.balancing import REQUIRED, Prices, Spread, balance, count_values
from datakit.splits.search.cutting import cut
from datakit.splits.settings import RepairSettings
from datakit.splits.versions.record import thaw

# The very least change would often empty the test set, so each split keeps this much of its share.
_SHARE_KEPT = 0.5
# A missing group costs as much as moving every sample.
_MISSING_GROUP = 1.0
_SPLIT_AFRESH = "Make a new split with `datakit split`."


@dataclass(frozen=True)
class Repair:
    """The repaired manifest, and a row of `changes` for each sample that moved or was dropped.

    `groups` counts each part's independent groups. `unseen_labels` are held out and not in train,
    as they were in the published split. It is clean only for `keys`, and `notes` say what they
    leave open.
    """

    manifest: Manifest
    keys: tuple[str, ...]
    changes: pl.DataFrame
    sizes: dict[str, dict[str, int]]
    groups: dict[str, held_out.GroupCount]
    unseen_labels: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def dropped(self) -> int:
        return self.changes["new_split"].null_count()

    @property
    def contradictory(self) -> int:
        """How many of the dropped samples were dropped for their family's labels."""
        return int((self.changes["reason"] == reasons.CONTRADICTORY).sum())

    @property
    def moved(self) -> int:
        return self.changes.height - self.dropped


def repair(manifest: Manifest, settings: RepairSettings | None = None) -> Repair:
    """Move or drop samples, so that no key crosses the manifest's parts.

    Each part keeps its independent groups of each label first, and few samples change second.
    A family with contradictory labels is set aside from every held-out part. Otherwise a clean
    split comes back unchanged. Without `settings.by`, scenes count as they do for `assign`.

    Args:
        manifest: Samples whose `split` column holds the published split.
        settings: The keys, the strategy, and a part to keep. The default moves whole groups.

    Returns:
        The repaired manifest, each change with its reason, and the keys that it is clean for.

    Raises:
        NoHonestSplit: If a part would be left empty, or train without a label of the kept part.
        InputError: If a setting names a column or a part that is not there, or an id is unknown.
    """
    with explaining(manifest):
        settings = with_real_headers(settings or RepairSettings(), manifest.samples)
        published = published_only(manifest.samples)
        unseen, disputed = held_out.unseen_labels(published), held_out.contradictory_rows(published)
        usable = held_out.without_contradictions(published, disputed)
        pool = make_pool(usable, settings, scenes=manifest.has_inferred_scenes)
        scheme = Scheme.like(manifest.samples)
        if is_one_scene := not settings.by and scenes.is_one_scene(pool, scheme, unseen):
            pool = scenes.without_scenes(pool)
            if (
                settings.strategy == "move"
                and settings.keep is None
                and not scenes.is_in_blocks(pool)
            ):
                pool = scenes.in_blocks(pool, scheme)
        homes = scheme.numbers(pool.select("split").to_series())
        places = _repaired(pool, scheme, homes, disputed, settings)
        table = write_places(pool, scheme, places, had=homes, unseen=unseen)
        # Again, for those that left train with their person.
        table = held_out.without_contradictions(table, disputed)
        table = held_out.without_second_listings(table, published["split"])
        without_keep = "Repair without --keep, or make a new split with `datakit split`."
        require_filled(table, scheme.names, remedy=without_keep if settings.keep else _SPLIT_AFRESH)
        if settings.keep:
            _require_trained(pool.table, table, settings.keep, remedy=without_keep)
    before, after = split_sizes(manifest.samples), split_sizes(table)
    return Repair(
        manifest=thaw(manifest).with_samples(table),
        keys=pool.keys.names,
        changes=_changes(manifest.samples, table, _moved_because(pool, homes)),
        sizes={name: {"before": before[name], "after": after[name]} for name in scheme.names},
        groups=held_out.count_groups(table, pool.keys.names, distinct=pool.keys.distinct),
        unseen_labels=tuple(held_out.unseen_labels(table)),
        notes=tuple(_notes(manifest, table, pool, is_one_scene=is_one_scene)),
    )


def _notes(
    manifest: Manifest, table: pl.DataFrame, pool: Pool, *, is_one_scene: bool
) -> Iterator[str]:
    """Name the labels that a split has lost, and say what the repair is not clean for."""
    keys = pool.keys
    had, has = (
        label_pairs(each.select("split", "label", "labels")).unique()
        for each in (manifest.samples, table)
    )
    lost = had.drop_nulls().join(has, ["split", "label"], how="anti").sort("split", "label")
    for name, labels in lost.group_by("split", maintain_order=True).agg("label").iter_rows():
        yield f"{name} has lost every sample of {counted(len(labels), 'label')}: {listed(labels)}."
    yield from key_notes(table, keys)
    if is_one_scene:
        yield scenes.IN_BLOCKS if scenes.BLOCKS in pool.links else scenes.ONE_SCENE
    elif notes := list(scenes.scene_notes(manifest, table, keys.promised)):
        yield from notes
    elif {*keys.names} <= {*GROUP_KEYS} - {SIGNER} and not table[SIGNER].count():
        yield "Nothing says who is in each sample, so one person may be on both sides."


def _repaired(
    pool: Pool, scheme: Scheme, homes: Ints, disputed: Flags, settings: RepairSettings
) -> Ints:
    places, is_open = homes.copy(), np.ones(len(pool), dtype=bool)
    if settings.keep is not None:
        if settings.keep not in scheme.names:
            raise InputError(
                f"It has no part called {settings.keep!r}.",
                remedy=f"Keep one of: {listed(scheme.names)}.",
            )
        kept = homes == scheme.names.index(settings.keep)
        is_open = ~touches(pool, kept)
        places[~is_open & ~kept] = NOWHERE
    rest = pool.subset(is_open)
    if not np.not_equal(*claims_by_group(rest.units, homes[is_open])).any():
        return places
    numbers, homes = np.unique(homes[is_open], return_inverse=True)
    scheme = Scheme(tuple(scheme.names[n] for n in numbers), np.bincount(homes) / len(homes))
    targets = held_out.GroupTargets.of(rest, scheme, homes, ignored=disputed[rest.rows])
    search = _by_dropping if settings.strategy == "drop" else _by_moving
    repaired = search(rest, scheme, homes, targets, seed=settings.seed)
    places[is_open] = np.where(repaired == NOWHERE, NOWHERE, numbers[repaired])
    return places


def _by_moving(
    pool: Pool, scheme: Scheme, homes: Ints, targets: held_out.GroupTargets, *, seed: int
) -> Ints:
    if crossed_keys.is_swallowed(pool, scheme):
        raise NoHonestSplit(
            crossed_keys.explain(pool), remedy="No move mends that: use --strategy drop."
        )
    least = np.ceil(_SHARE_KEPT * np.bincount(homes))
    return _whole_units(pool, scheme, homes, targets, least=least, may_enter=True, seed=seed)


def _by_dropping(
    pool: Pool, scheme: Scheme, homes: Ints, targets: held_out.GroupTargets, *, seed: int
) -> Ints:
    """Drop the fewest samples or, if that loses groups, give each unit to one of its splits."""
    fewest = cut(pool.groups, homes, homes, _SHARE_KEPT * scheme.ratios, seed=seed)
    if not targets.shortfall(fewest) or crossed_keys.is_swallowed(pool, scheme):
        return fewest
    chosen = _whole_units(pool, scheme, homes, targets, least=0.0, may_enter=False, seed=seed)
    return min(fewest, np.where(chosen == homes, homes, NOWHERE), key=targets.shortfall)


def _whole_units(
    pool: Pool,
    scheme: Scheme,
    homes: Ints,
    targets: held_out.GroupTargets,
    *,
    least: Floats | float,
    may_enter: bool,
    seed: int,
) -> Ints:
    """Give each unit to one split, with few changes, so that each split has `least` samples.

    Unless it `may_enter` another, a unit goes to a split that already has some of its samples.
    """
    staying = count_values(pool.units, homes, pool.unit_count).toarray() / len(pool)
    leaving = staying.sum(axis=1, keepdims=True) - staying
    prices = np.where((staying > 0) | may_enter, leaving, np.inf)
    sizes = count_values(pool.units, np.zeros_like(homes), pool.unit_count)
    samples, labels, names = pool.labels
    trained = np.zeros((len(names), len(scheme.names)))
    trained[labels, homes[samples]] = scheme.mask([TRAIN])[homes[samples]]
    spreads = [
        # Far dearer than a move, yet second to the labels.
        Spread(sizes, weight=0.0, minimum=least, penalty=REQUIRED / 2 / len(pool)),
        Spread(constraints.label_counts(pool), weight=0.0, minimum=trained),
        *constraints.mask_spreads(pool, scheme, weight=0.0),
        targets.spread(penalty=_MISSING_GROUP, homes=None if may_enter else homes),
        constraints.filled_requirement(pool, scheme).spread(penalty=REQUIRED * len(pool)),
    ]
    each = Prices(np.arange(pool.unit_count), prices)
    return balance(spreads, scheme.ratios, each, seed=seed, barrier=_MISSING_GROUP / 2)[pool.units]


def _require_trained(before: pl.DataFrame, after: pl.DataFrame, keep: str, *, remedy: str) -> None:
    """Stop if the repair took out of train a label that the kept split has."""
    lost = after.filter(before["split"] == keep, pl.col("excluded_reason") == reasons.UNTRAINED)
    trained = label_pairs(before.filter(pl.col("split") == TRAIN))["label"]
    still = label_pairs(after.filter(pl.col("split") == TRAIN))["label"]
    untrained = set(trained.unique()) - set(still.unique())
    if labels := sorted(untrained.intersection(label_pairs(lost)["label"])):
        raise NoHonestSplit(
            f"Keeping {keep} leaves no training sample for {counted(len(labels), 'label')}: "
            f"{listed(labels)}.",
            remedy=remedy,
        )


def _moved_because(pool: Pool, homes: Ints) -> pl.Series:
    """Give each row of the table the reason that a move of it would have."""
    texts, why = (
        ["keeps each part's size, labels and groups"],
        np.zeros(pool.table.height, dtype=int),
    )
    for key, codes in [("its linked samples", pool.units), *reversed(pool.links.items())]:
        why[pool.rows[np.not_equal(*claims_by_group(codes, homes))]] = len(texts)
        texts.append(f"joins the rest of its group: {key}")
    return pl.Series(texts).gather(why)


def _changes(before: pl.DataFrame, after: pl.DataFrame, moved_because: pl.Series) -> pl.DataFrame:
    rows = after.select(
        "sample_id",
        "path",
        "label",
        old_split=before["split"],
        new_split="split",
        reason=pl.coalesce("excluded_reason", moved_because),
    )
    was_usable = before["excluded_reason"].is_null()
    return rows.filter(was_usable, pl.col("old_split").ne_missing(pl.col("new_split")))
