"""Assign a dataset's samples to new splits, or adopt its published ones."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.manifest.schema import SCENE, TRAIN
from datakit.runtime.text import counted, listed
from datakit.splits import constraints, crossed_keys, reasons, scenes
from datakit.splits.constraints import assign_units
from datakit.splits.held_out import adopted_unseen_labels
from datakit.splits.keys import Keys, NoHonestSplit, choose_keys, explaining, with_real_headers
from datakit.splits.pool import NOWHERE, Pool, Scheme, claims_by_group, require_filled, write_places
from datakit.splits.search.annealing import Ints
from datakit.splits.settings import MAX_FOLDS, KeySettings, SplitSettings
from datakit.splits.versions.record import thaw


@dataclass(frozen=True)
class Assignment:
    """Samples with `split` filled, and what they promise. One scene is split in `blocks`."""

    samples: pl.DataFrame
    keys: Keys
    splits: tuple[str, ...]
    blocks: bool = False


def assign(manifest: Manifest, settings: SplitSettings | None = None) -> Manifest:
    """Fill `split` so that no group of any key crosses parts, and labels are spread evenly.

    The result depends on the seed and not on the order of the rows. Without `settings.by`, inferred
    scenes are kept apart unless every sample has a signer, and one scene is cut into blocks.

    Args:
        manifest: The samples to split.
        settings: How to split. The default holds out 20%, by every group key that has values.

    Returns:
        The same rows in the same order, each with a part or a reason. Nothing is written.

    Raises:
        NoHonestSplit: If the data allows no split that keeps the groups whole.
        InputError: If a setting names a column or an id that is not there, or an id is unknown.

    >>> rows = pl.DataFrame({"sample_id": list("abcd"), "signer_id": list("xxyy")})
    >>> splits = assign(Manifest(rows), SplitSettings(folds=2)).samples["split"]
    >>> splits[0] == splits[1] != splits[2] == splits[3]
    True
    """
    return assign_or_cut(
        manifest, settings or SplitSettings(), may_cut=not (settings and settings.by)
    )[0]


def assign_or_cut(
    manifest: Manifest, settings: SplitSettings, *, may_cut: bool = True
) -> tuple[Manifest, bool]:
    """As `assign`, but one scene is cut into blocks even if `by` names it. Says whether it was."""
    with explaining(manifest):
        settings = with_real_headers(settings, manifest.samples)
        assignment = assign_afresh(manifest, settings, may_cut=may_cut)
    return thaw(manifest).with_samples(assignment.samples), assignment.blocks


def make_pool(
    samples: pl.DataFrame,
    settings: KeySettings,
    *,
    earlier: Keys | None = None,
    scenes: bool = False,
) -> Pool:
    if isinstance(settings, SplitSettings) and settings.leaky and settings.by is None:
        settings = settings.model_copy(update={"by": earlier.names if earlier else ()})
    keys, samples = choose_keys(samples, settings, earlier=earlier, scenes=scenes)
    return Pool.of(samples, keys)


def published_only(samples: pl.DataFrame) -> pl.DataFrame:
    """Set aside what the publisher put in no split."""
    if samples["split"].drop_nulls().n_unique() < 2:
        raise NoHonestSplit(
            "It has no published split: its `split` column has fewer than two names.",
            remedy="Name the column with --column split=HEADER, or make one with `datakit split`.",
        )
    return reasons.set_aside(samples, pl.col("split").is_null(), reasons.UNPUBLISHED)


def assign_afresh(manifest: Manifest, settings: SplitSettings, *, may_cut: bool) -> Assignment:
    """Make or adopt a split. If it `may_cut`, scenes that cannot be kept apart are given up."""
    samples = manifest.samples.with_columns(reasons.earlier_reasons())
    usable = published_only(samples) if settings.adopt else samples
    pool = make_pool(usable, settings, scenes=manifest.has_inferred_scenes)
    if settings.adopt:
        scheme = Scheme.like(samples)
        # A few strays put some scene on both sides of even a split by person.
        if may_cut and SCENE in pool.links and SCENE in _crossed(pool, scheme):
            pool = scenes.without_scenes(pool)
        places = _adopted(pool, scheme)
    else:
        scheme = Scheme.of(settings.shares or _fold_for_each(pool))
        if may_cut and settings.shares and scenes.is_one_scene(pool, scheme):
            pool = scenes.in_blocks(scenes.without_scenes(pool), scheme)
        places = _assigned(pool, scheme, settings)
    table = write_places(pool, scheme, places, unseen=adopted_unseen_labels(pool, settings))
    require_filled(table, scheme.names, remedy="Add samples from more groups, or use fewer keys.")
    if TRAIN not in scheme.names:
        _require_shared_label(pool, places)
    return Assignment(table, pool.keys, scheme.names, blocks=scenes.BLOCKS in pool.links)


def _assigned(pool: Pool, scheme: Scheme, settings: SplitSettings) -> Ints:
    places = np.zeros(len(pool), dtype=np.int64)
    if not settings.leave_one_out and crossed_keys.is_swallowed(pool, scheme):
        pins = constraints.pinned_rows(pool, scheme, settings, strict=True)
        places = crossed_keys.fewest_drops(pool, scheme, pins, seed=settings.seed)
        if settings.crossed == "refuse":
            raise NoHonestSplit(crossed_keys.explain(pool), remedy=crossed_keys.offer(places))
    kept = places != NOWHERE
    pool = pool if kept.all() else pool.subset(kept)
    _require_units(pool, len(scheme.names))
    if settings.leave_one_out:
        return pool.units
    fixed = constraints.fixed_units(
        pool, constraints.pinned_rows(pool, scheme, settings, strict=True)
    )
    places[kept] = assign_units(pool, scheme, settings, fixed, strict=True)
    return places


def _fold_for_each(pool: Pool) -> dict[str, float]:
    if pool.unit_count > MAX_FOLDS:
        raise InputError(
            f"Leaving one group out would make {pool.unit_count:,} folds, and "
            f"{MAX_FOLDS:,} is the most.",
            remedy="Split by a wider key, such as --by signer_id, or use --folds.",
        )
    return {f"fold{number}": 1.0 for number in range(max(pool.unit_count, 2))}


def _require_units(pool: Pool, count: int) -> None:
    if pool.unit_count < count:
        groups = (f"{len(np.unique(pool.links[key])):,} of {key}" for key in pool.keys.names)
        remedy = "Add samples from more groups, ask for fewer parts, or use a narrower key."
        if SCENE in pool.links and pool.unit_count > 1:
            remedy = (
                f"Scenes stand in for people here. Use --folds {pool.unit_count}, or part scenes "
                "that hold several people with `not same scene A B` in decisions.txt."
            )
        elif pool.unit_count > 1:
            remedy = (
                f"Use --folds {pool.unit_count} (in params.yaml, `folds: auto`), add samples from "
                "more groups, or use a narrower key."
            )
        elif SCENE in pool.links:
            remedy = (
                f"{scenes.ONE_SCENE} Without --by, --folds and --ratios hold out contiguous blocks."
            )
        raise NoHonestSplit(
            f"{count} parts need {count} independent groups, and it has "
            f"{counted(len(pool), 'sample')} in {pool.unit_count}"
            + (f" ({listed(groups)})." if pool.keys.names else "."),
            remedy=remedy,
        )


def _require_shared_label(pool: Pool, places: Ints) -> None:
    samples, labels, names = pool.labels
    lowest, highest = claims_by_group(labels, places[samples])
    if names and (lowest == highest).all():
        raise NoHonestSplit(
            "Each label lies in one fold, so no model could learn a label that it is tested on.",
            remedy="Add samples of each label from more groups, or use a narrower key.",
        )


def _crossed(pool: Pool, scheme: Scheme) -> list[str]:
    """List the links that cross the published split."""
    places = scheme.numbers(pool.select("split").to_series())
    return [
        key
        for key, codes in pool.links.items()
        if np.not_equal(*claims_by_group(codes, places)).any()
    ]


def _adopted(pool: Pool, scheme: Scheme) -> Ints:
    if crossed := _crossed(pool, scheme):
        raise NoHonestSplit(
            f"Its published split leaks through {listed(crossed)}, so it cannot be adopted.",
            remedy="Repair it with `datakit repair`, and adopt the result.",
        )
    return scheme.numbers(pool.select("split").to_series())
