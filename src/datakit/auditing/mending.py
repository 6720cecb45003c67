"""A split that does not leak, as close to the published one as is useful."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from datakit import splits
from datakit.auditing.leakage import FAMILY_KEYS, group_keys, unknown_rows
from datakit.auditing.summary import CleanSplit, Leakage
from datakit.manifest import Manifest, split_sizes

# Keeping the test set keeps scores comparable, which is not worth most of the training data.
_LEAST_SHARE_KEPT = 0.6


@dataclass(frozen=True)
class Mended:
    """`changes` has every sample, with its old and new split and the reason for a difference."""

    manifest: Manifest
    changes: pl.DataFrame
    summary: CleanSplit


def without_unknown_people(manifest: Manifest, keys: Sequence[str]) -> Manifest:
    """Set aside the few samples whose person is unknown, as they could be anyone's."""
    samples = manifest.samples
    for key in (key for key in keys if key not in (*FAMILY_KEYS, "recording_id")):
        if samples.select(unknown_rows(key).mean()).item() <= 1 - _LEAST_SHARE_KEPT:
            reason = pl.when(unknown_rows(key)).then(pl.lit(f"no {key} is known"))
            samples = samples.with_columns(
                split=pl.when(~unknown_rows(key)).then("split"),
                excluded_reason=pl.coalesce("excluded_reason", reason),
            )
    return manifest.with_samples(samples)


def mend(manifest: Manifest, leakage: Leakage, *, seed: int) -> Mended:
    """Raises `splits.NoHonestSplit` where the data allows none."""
    if leakage.published and not leakage.leaking:
        return _described(manifest, manifest, "unchanged")
    pool = without_unknown_people(manifest, leakage.keys)
    shared = {"by": group_keys(leakage.keys), "unknown": "independent", "seed": seed}
    if leakage.published:
        for keep in (leakage.exposures[0].split, None):
            with suppress(splits.NoHonestSplit):
                repair = splits.repair(pool, splits.RepairSettings(**shared, keep=keep))
                if _is_worth_training_on(repair.manifest, leakage):
                    method = "test kept" if keep else "fewest changes"
                    return _described(manifest, repair.manifest, method, repair.changes)
    dealt = splits.assign(pool, splits.SplitSettings(**shared, crossed="drop"))
    return _described(manifest, dealt, "dealt afresh")


def _is_worth_training_on(repaired: Manifest, leakage: Leakage) -> bool:
    sizes = split_sizes(repaired.samples)
    largest = max(leakage.splits, key=leakage.splits.__getitem__)
    return sizes.get(largest, 0) >= _LEAST_SHARE_KEPT * leakage.splits[largest]


def _described(
    before: Manifest, after: Manifest, method: str, explained: pl.DataFrame | None = None
) -> Mended:
    old, new = pl.col("old_split"), pl.col("new_split")
    changes = after.samples.select(
        "path",
        "row",
        "label",
        old_split=before.samples["split"],
        new_split="split",
        reason="excluded_reason",
        sample_id="sample_id",
    )
    moved_because = pl.lit("dealt afresh, with its group")
    if explained is not None:
        moved_because = pl.col("sample_id").replace_strict(
            explained["sample_id"], explained["reason"], default=None, return_dtype=pl.String
        )
    changes = changes.with_columns(
        reason=pl.coalesce("reason", pl.when(old.ne_missing(new)).then(moved_because))
    )
    moved, set_aside = changes.select(moved=(old != new).sum(), aside=new.null_count()).row(0)
    summary = CleanSplit(
        method=method, splits=split_sizes(after.samples), moved=moved, set_aside=set_aside
    )
    return Mended(after, changes if changes["row"].count() else changes.drop("row"), summary)
