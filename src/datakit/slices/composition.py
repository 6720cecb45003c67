"""Who and what the data holds, when there are no predictions."""

from collections.abc import Sequence

import polars as pl

from datakit.evaluation import rounded
from datakit.manifest import natural_order, ordered_splits
from datakit.slices.fields import as_text
from datakit.slices.groupings import Grouping
from datakit.slices.reports import Part


def composition(
    rows: pl.DataFrame, groupings: Sequence[Grouping], features: Sequence[pl.Series]
) -> list[Part]:
    """The whole first, then each slice."""
    absent = pl.repeat(None, len(rows), dtype=pl.String, eager=True)
    names = ("signer_id", "label", "split")
    keys = pl.DataFrame({n: as_text(rows.get_column(n, default=absent)) for n in names})
    parts = [_part("all", "all", keys, features)]
    for grouping in groupings:
        parts += [
            _part(grouping.column, grouping.values[code], keys[at], [f[at] for f in features])
            for code, at in grouping.members().items()
        ]
    return parts


def _part(
    column: str, value: str | None, keys: pl.DataFrame, features: Sequence[pl.Series]
) -> Part:
    signers = pl.col("signer_id").drop_nulls().n_unique()
    labels = dict(keys["label"].drop_nulls().value_counts().iter_rows())
    splits = dict(keys.drop_nulls("split").group_by("split").agg(signers).iter_rows())
    return Part(
        column=column,
        value=value,
        rows=len(keys),
        signers=keys.select(signers).item(),
        rows_by_label={label: labels[label] for label in natural_order(labels)},
        signers_by_split={split: splits[split] for split in ordered_splits(splits)},
        means={
            feature.name: rounded(feature.drop_nulls().to_numpy().mean())
            if feature.count()
            else None
            for feature in features
        },
    )
