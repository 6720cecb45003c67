"""One label or several for each sample, and the map that numbers them."""

from collections.abc import Mapping

import polars as pl

from datakit.ingest.layers import with_label_columns
from datakit.manifest import LabelMap


def settle_labels(samples: pl.DataFrame) -> pl.DataFrame:
    """Fill `label` or, if any sample has several, `labels`: never some of each."""
    samples = with_label_columns(samples)
    if not samples["labels"].count():
        return samples
    single = pl.when(pl.col("label").is_not_null()).then(pl.concat_list("label"))
    lists = samples.select(pl.coalesce("labels", single)).to_series()
    lists = lists.list.eval(pl.element().filter(pl.element() != "")).list.unique().list.sort()
    if (lists.list.len() > 1).any():
        return samples.with_columns(label=pl.lit(None, pl.String), labels=lists)
    return samples.with_columns(label=lists.list.first(), labels=pl.lit(None, lists.dtype))


def given_map(labels: tuple[str, ...] | Mapping[str, str]) -> LabelMap:
    """
    >>> given_map({"0": "cat", "1": "dog", "2": "dog"}).names
    ('cat', 'dog')
    """
    if isinstance(labels, Mapping):
        return LabelMap(names=tuple(dict.fromkeys(labels.values())), aliases=dict(labels))
    return LabelMap(names=labels)


def found_map(samples: pl.DataFrame, declared: LabelMap) -> LabelMap:
    """The publisher's classes in the publisher's order, then any others in natural order."""
    labels = {*samples["label"].unique(), *samples["labels"].drop_nulls().explode().unique()}
    if declared.aliases:
        # A table of codes is closed: a code beyond it is an error.
        return declared
    if labels.isdisjoint(declared.names):
        declared = LabelMap()
    if not declared.names and "label_index" in samples:
        numbered = samples.select("label_index", "label").unique().drop_nulls()
        ordered = numbered.sort(pl.all())["label"].unique(maintain_order=True)
        declared = LabelMap(names=tuple(ordered))
    return declared.extended(labels)


def with_aliases_translated(samples: pl.DataFrame, label_map: LabelMap) -> pl.DataFrame:
    """`LabelMap.apply` translates `label`. This does the same in `labels`."""
    translated = pl.col("labels").list.eval(pl.element().replace(label_map.aliases))
    return samples.with_columns(translated.list.unique().list.sort())
