"""A three-way merge of two versions' samples, cell by cell."""

import numpy as np
import polars as pl

from datakit.errors import InputError
from datakit.manifest import components
from datakit.runtime import listed
from datakit.splits import reasons
from datakit.splits.versions.comparing import DECODED
from datakit.splits.versions.identity import is_inferred

# Columns that may differ without anyone having corrected anything. The merged side's are taken.
_DERIVED = ("split", "label_index", *DECODED)


def merge_samples(base: pl.DataFrame, merged: pl.DataFrame, own: pl.DataFrame) -> pl.DataFrame:
    """The additions, removals and corrections of both sides, which both started from `base`."""
    schema = pl.concat([base.clear(), merged.clear(), own.clear()], how="diagonal_relaxed")
    sides = [
        pl.concat([schema, side], how="diagonal_relaxed").with_columns(reasons.earlier_reasons())
        for side in (base, merged, own)
    ]
    for key in ("lineage_id", "source_id"):
        renames = _common_names(sides[1], sides[2], key)
        renamed = pl.when(is_inferred(key)).then(pl.col(key).replace(renames)).otherwise(key)
        sides = [side.with_columns(renamed) for side in sides] if renames else sides
    base, merged, own = sides
    shared = (
        merged.select("sample_id").join(own.select("sample_id"), on="sample_id").sort("sample_id")
    )
    old, theirs, ours = (
        shared.join(s, on="sample_id", how="left", maintain_order="left") for s in sides
    )
    cells = [
        _merged_cells(shared["sample_id"], old[name], theirs[name], ours[name])
        for name in schema.columns
    ]
    known = pl.concat([base.select("sample_id"), shared])
    added = (side.join(known, on="sample_id", how="anti") for side in (merged, own))
    return pl.concat([pl.DataFrame(cells), *added])


def _merged_cells(ids: pl.Series, old: pl.Series, theirs: pl.Series, ours: pl.Series) -> pl.Series:
    if old.name in _DERIVED:
        return theirs
    we_changed = ours.ne_missing(old)
    if (clash := we_changed & theirs.ne_missing(old) & ours.ne_missing(theirs)).any():
        raise InputError(
            f"The two branches give different values of {old.name} to {listed(ids.filter(clash))}.",
            remedy="Take this folder from the merged branch, settle the difference in the data, "
            "and run `datakit split` on that.",
        )
    return ours.zip_with(we_changed, theirs)


def _common_names(merged: pl.DataFrame, own: pl.DataFrame, key: str) -> dict[str, str]:
    """One name for each inferred group, which each side may have named after another member."""
    theirs, ours = (
        side.filter(is_inferred(key)).select("sample_id", key) for side in (merged, own)
    )
    pairs = (
        theirs.join(ours, on="sample_id")
        .drop("sample_id")
        .drop_nulls()
        .filter(pl.nth(0) != pl.nth(1))
    )
    if pairs.is_empty():
        return {}
    names, numbers = np.unique(pairs.to_numpy(), return_inverse=True)
    groups = components(len(names), *numbers.reshape(-1, 2).T)
    return dict(zip(names, names[np.unique(groups, return_index=True)[1]][groups], strict=True))
