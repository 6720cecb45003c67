"""What counts as one independent observation, and which groups a test shares with training."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from datakit.evaluation.metrics import Indices, rounded
from datakit.evaluation.protocols import Round
from datakit.manifest import connected_groups, key_codes, keys_with_values, known_ids
from datakit.runtime import counted

FAMILY_KEYS = ("lineage_id", "source_id")


def shared_groups(
    samples: pl.DataFrame,
    rounds: Sequence[Round],
    *,
    also: Sequence[str] = (),
    exact: Sequence[str] = (),
) -> dict[str, float]:
    """For each key that test rows know, the share of those rows whose group was trained on."""
    shares = {}
    tested = np.concatenate([each.test for each in rounds])
    for key in dict.fromkeys((*keys_with_values(samples), *also)):
        if known := samples.select(key)[tested].select(known_ids(key).count()).item():
            codes = key_codes(samples, key, exact=key in exact)
            seen = sum(np.isin(codes[each.test], codes[each.train]).sum() for each in rounds)
            shares[key] = rounded(seen / known)
    return shares


def copy_notes(samples: pl.DataFrame, rounds: Sequence[Round]) -> list[str]:
    codes = connected_groups(samples, ())
    copies = sum(int(np.isin(codes[each.test], codes[each.train]).sum()) for each in rounds)
    return [f"Exact copies of training images: {counted(copies, 'test row')}."] if copies else []


def unit_keys(samples: pl.DataFrame, disjoint: Sequence[str]) -> tuple[str, ...]:
    """The keys whose groups are resampled: the people or recordings that a protocol holds out,
    and otherwise the families of images, whose rows are right or wrong together.
    """
    wider = tuple(key for key in disjoint if key not in FAMILY_KEYS)
    if any(samples.select(known_ids(key).is_not_null().all()).item() for key in wider):
        return wider
    return (*wider, *(key for key in keys_with_values(samples) if key in FAMILY_KEYS))


def unit_codes(samples: pl.DataFrame, keys: Sequence[str]) -> Indices:
    """Rows linked through `keys`, as copies or as parent and derivative, share a number."""
    origin = "\0origin"
    rows = samples.with_columns(pl.coalesce("parent_id", "sample_id").alias(origin))
    return connected_groups(rows, (*keys, origin), exact=[origin]).astype(np.intp)
