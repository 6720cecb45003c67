"""The table that findings about pictures share: a row for each sample that can be shown."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from datakit.auditing.leakage import FAMILY_KEYS
from datakit.features.pictures import MEASURES
from datakit.manifest import Manifest
from datakit.manifest.ids import connected_groups
from datakit.manifest.schema import SCENE
from datakit.media.kinds import VIDEO, has_kind, is_still
from datakit.scenes.descriptors import Bytes, read_descriptors
from datakit.scenes.vectors import Integers

# With this share of a label in one group, holding the group out would leave nothing to learn from.
_CONFINED = 0.75


def read_pictures(manifest: Manifest, examined: Manifest, keys: Sequence[str]) -> pl.DataFrame:
    """Join each sample to its measures. Wide ones, such as thumbnails, are read where needed.

    Returns:
        Rows in the order of `sample_id`, with a column for each measure. `index` is the
        row in `manifest`, `split` is that of `examined`, and `label` is null unless there is
        exactly one. `family` and `group` number the samples that must be held out together.
    """
    has_picture = is_still() | (has_kind(VIDEO) & pl.col("pixel_sha256").is_not_null())
    is_wanted = manifest.samples.select(has_picture & pl.col("excluded_reason").is_null())
    index = np.flatnonzero(is_wanted.to_series())
    if not len(index):
        return pl.DataFrame()
    manifest = manifest.taken(index)
    labels = pl.col("labels").list.unique()
    only = pl.when(labels.list.len() == 1).then(labels.list.first())
    samples = manifest.samples.with_columns(label=pl.coalesce("label", only))
    order = samples["sample_id"].arg_sort()
    samples = samples[order]
    families = [key for key in FAMILY_KEYS if key in samples]
    rows = samples.select("sample_id", "label", "width", "height").with_columns(
        index=pl.Series(index).gather(order),
        family=pl.Series(connected_groups(samples, families)),
        group=pl.Series(_groups(samples, families, [*keys, SCENE])),
    )
    splits = examined.samples.select("sample_id", "split").unique("sample_id")
    rows = rows.join(splits, "sample_id", how="left", maintain_order="left")
    narrow = [name for name, dtype in MEASURES.items() if not dtype.is_nested()]
    return rows.hstack(read_descriptors(manifest.with_samples(samples), narrow))


def descriptors_of(pictures: pl.DataFrame, manifest: Manifest) -> Bytes:
    """The built-in descriptors of some rows of `read_pictures`."""
    some = manifest.taken(pictures["index"].to_numpy())
    return read_descriptors(some, ["descriptor"])["descriptor"].to_numpy()


def _groups(samples: pl.DataFrame, families: list[str], keys: Sequence[str]) -> Integers:
    """Join families by each further key, except within the labels that it would leave whole."""
    used = [*families]
    for key in dict.fromkeys(keys):
        if key in FAMILY_KEYS or not samples[key].count():
            continue
        used.append(key)
        rows = samples.select("label", group=pl.Series(connected_groups(samples, used)))
        share = pl.len().over("label", "group") / pl.len().over("label")
        rows = rows.with_columns(share=share)
        is_spread = rows.select(pl.col("share").max().over("label") < _CONFINED).to_series()
        samples = samples.with_columns(pl.when(is_spread).then(pl.col(key)).alias(key))
    return np.asarray(connected_groups(samples, used), np.int64)


def with_label_codes(pictures: pl.DataFrame, *, least: int, most: int) -> pl.DataFrame:
    """The rows of the `most` largest labels that have `least` families, numbered in `code`."""
    sizes = pictures.drop_nulls("label").group_by("label").agg(size=pl.col("family").n_unique())
    largest = sizes.filter(pl.col("size") >= least).sort("size", "label", descending=[True, False])
    codes = largest.head(most).select("label").sort("label").with_row_index("code")
    return pictures.join(codes.cast({"code": pl.Int64}), "label", maintain_order="left")
