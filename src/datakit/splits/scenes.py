"""Splitting by inferred scenes, and by contiguous blocks where everything is one scene."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from datakit.ingest.paths.names import split_folders
from datakit.manifest import Manifest
from datakit.manifest.labels import natural_order
from datakit.manifest.schema import SCENE
from datakit.splits.keys import SIGNER, crosses
from datakit.splits.pool import Pool, Scheme
from datakit.splits.search.annealing import Flags

BLOCKS = "contiguous blocks"
ONE_SCENE = (
    "The samples appear to be one scene, or one for each label, so no split of this data can "
    "measure a new person."
)
IN_BLOCKS = f"{ONE_SCENE} Contiguous blocks of each label are held out instead."
# Other scenes that hold less than this share between them are strays, and no test set.
_STRAYS = 0.1


def is_one_scene(pool: Pool, scheme: Scheme, unseen: Sequence[str] = ()) -> bool:
    """Whether the pool is split by scenes, and they leave nothing to hold out.

    That is so when one scene holds nearly everything. It is also so when most labels that have
    several families lie in one scene each, unless some labels are meant to be `unseen` in training.
    """
    if SCENE not in pool.links:
        return False
    scenes, (samples, labels, names) = pool.links[SCENE], pool.labels
    others = 1 - np.bincount(scenes).max() / len(pool)
    if others < min(_STRAYS, (1 - scheme.ratios.max()) / 2) - 1e-9:
        return True
    pairs = pl.DataFrame(
        {"label": labels, "scene": scenes[samples], "unit": without_scenes(pool).units[samples]}
    )
    spans = pairs.group_by("label").n_unique().filter(pl.col("unit") > 1)["scene"]
    return len(names) > 1 and not unseen and 2 * (spans == 1).sum() > len(spans)


def without_scenes(pool: Pool) -> Pool:
    promised, partial = (
        tuple(key for key in keys if key != SCENE)
        for keys in (pool.keys.promised, pool.keys.partial)
    )
    return Pool.of(pool.table, replace(pool.keys, promised=promised, partial=partial))


def in_blocks(pool: Pool, scheme: Scheme, among: Flags | None = None) -> Pool:
    """Link the units of each label, in the order of their files, into one block for each split.

    Neighbouring frames are the most alike, and blocks part the fewest of them. A unit with several
    labels goes with its rarest. Only the samples `among` are linked, which by default are all.
    """
    rows = _in_order(pool, kept=np.ones(len(pool), dtype=bool) if among is None else among)
    units = rows.filter("kept").group_by("unit", "label", maintain_order=True).len("size")
    size, count = pl.col("size"), len(scheme.names)
    units = units.with_columns(
        middle=((size.cum_sum() - size / 2) / size.sum()).over("label"),
        rank=pl.int_range(pl.len()).over("label"),
        spare=(pl.len().cast(pl.Int64) - count).clip(0).over("label"),
    )
    # Even a label with few units gets as many blocks as it can fill.
    block = np.searchsorted(scheme.ratios.cumsum()[:-1], units["middle"].to_numpy())
    block = block.clip((units["rank"] - units["spare"]).to_numpy(), units["rank"].to_numpy())
    codes = np.arange(pool.unit_count)
    codes[units["unit"].to_numpy()] = pool.unit_count + units["label"].to_numpy() * count + block
    return replace(pool, links={**pool.links, BLOCKS: codes[pool.units]})


def is_in_blocks(pool: Pool) -> bool:
    """Whether each split already holds one stretch of each label's units."""
    rows = _in_order(pool, split=pool.select("split").to_series()).unique(
        ["unit", "split"], maintain_order=True
    )
    split = pl.col("split")
    return bool(rows.select((split.rle_id().max() < split.n_unique()).over("label").all()).item())


def _in_order(pool: Pool, **columns: Flags | pl.Series) -> pl.DataFrame:
    """Each sample's `unit`, that unit's rarest `label` and `columns`, in the order of the files."""
    samples, labels, _ = pool.labels
    rarity = np.bincount(labels).argsort(kind="stable").argsort()
    rarest = np.full(pool.unit_count, len(rarity))
    np.minimum.at(rarest, pool.units[samples], rarity[labels])
    return pl.DataFrame({"unit": pool.units, "label": rarest[pool.units], **columns})[
        _file_order(pool)
    ]


def _file_order(pool: Pool) -> pl.Series:
    """Sort the samples by the natural order of their paths, and then by row and span.

    Folders named for splits are ignored, as a random split scatters one recording over them.
    """
    columns = [name for name in ("row", "span_start") if name in pool.table]
    rows = pool.select("path", "sample_id", *columns)
    paths = split_folders(rows["path"].fill_null(rows["sample_id"]))["rest"]
    rows = rows.with_columns(path=paths.cast(pl.Enum(natural_order(paths.unique()))).to_physical())
    return rows.select(pl.arg_sort_by("path", *columns, "sample_id")).to_series()


def scene_notes(linked: Manifest, split: pl.DataFrame, keys: Sequence[str]) -> Iterator[str]:
    """Say what the scenes of `linked` mean for a split of its samples that keeps `keys` apart."""
    if SIGNER in keys or not linked.has_inferred_scenes:
        return
    if SCENE in keys:
        yield (
            f"{SCENE} stands in for people, and is inferred from pixels: one person may be in "
            "several scenes."
        )
        return
    scenes = linked.samples.select("sample_id", SCENE)
    if crosses(split.select("sample_id", "split").join(scenes, "sample_id"), SCENE, exact=True):
        yield "Inferred scenes lie in several parts, so a score may not stand for a new person."
