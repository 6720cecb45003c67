"""Apply a manifest-only export to the recipient's own copy of the data."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.manifest.model import ManifestInfo
from datakit.publish.export.columns import scene_name
from datakit.publish.export.record import Config, read_record, verify_shards

# Re-encoding or a small edit changes a few bits of a perceptual hash, and other pictures about 32.
_NEAR_BITS = 8
_MAX_COMPARISONS = 10**9
_DIFFERENT = "differs from the published sample"
_UNLISTED = "not in the published split"
# Row numbers, under names that no user's column has.
_PUBLISHED_ROW, _COPY_ROW = "\0published", "\0copy"


@dataclass(frozen=True)
class Applied:
    """The result of applying an export to a copy.

    `manifest` is the copy with the published split, in which only verified samples have a part.

    `missing` has the published sample_id, sha256 and part. `different` adds the copy's path
    and row. `unlisted` counts the copy's samples that the export does not mention.
    """

    manifest: Manifest
    config: Config
    verified: int
    missing: pl.DataFrame
    different: pl.DataFrame
    unlisted: int

    @property
    def is_complete(self) -> bool:
        return self.missing.is_empty() and self.different.is_empty()


def apply_split(export: Path | str, copy: Manifest, *, config: str | None = None) -> Applied:
    """Give your own copy of a dataset the split of a manifest-only export.

    Each published sample is found by its content, whatever its name or place in the copy.

    Args:
        export: A folder that `export_dataset` wrote with `manifest_only`.
        copy: The manifest of your copy.
        config: The config to apply, if not the default one.

    Returns:
        The copy with the published split and groups, and the samples that did not match.

    Raises:
        CheckFailed: A shard is missing or was edited.
        InputError: The folder is not a manifest-only export, or has no such config.
    """
    chosen, published = _read_published(Path(export), config)
    # Scenes may be promised and yet not published, and then the copy cannot check them.
    keys = tuple(key for key in chosen.keys if key != "scene_id" or key in published)
    published = published.with_row_index(_PUBLISHED_ROW)
    ours = copy.samples.with_row_index(_COPY_ROW)
    same, similar = _match(published, ours)
    described = published.select(_PUBLISHED_ROW, "sample_id", "sha256", "split")
    different = described.join(similar, on=_PUBLISHED_ROW, maintain_order="left").join(
        ours.select(_COPY_ROW, "path", "row"), on=_COPY_ROW, maintain_order="left"
    )
    missing = described.join(pl.concat([same, similar]), on=_PUBLISHED_ROW, how="anti").sort(
        _PUBLISHED_ROW
    )
    samples = _with_published(ours, published, same, similar)
    # What the copy was frozen or linked as no longer holds.
    records = {name: record for name, record in copy.info.records.items() if name == "ingest"}
    info: ManifestInfo = copy.info.model_copy(update={"records": records})
    return Applied(
        manifest=replace(copy, samples=samples, info=info, file=None),
        config=chosen.model_copy(update={"keys": keys}),
        verified=same.height,
        missing=missing.drop(_PUBLISHED_ROW),
        different=different.drop(_PUBLISHED_ROW, _COPY_ROW),
        unlisted=ours.height - same.height - similar.height,
    )


def _read_published(export: Path, name: str | None) -> tuple[Config, pl.DataFrame]:
    record = read_record(export)
    if not record.settings.manifest_only:
        cause = "This export holds its own media, so there is nothing to apply."
        raise InputError(cause, remedy="Open it with `datasets.load_dataset`.", file=export)
    config = record.config(name)
    verify_shards(export, config)
    table = pl.concat(
        pl.read_parquet(export / shard.path, glob=False).with_columns(split=pl.lit(shard.split))
        for shard in config.shards
    )
    absent = [name for name in ("sha256", "phash") if name not in table]
    return config, table.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)


def _match(published: pl.DataFrame, ours: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Pair the rows that are the same sample, and then those that look like one, changed."""
    label = ["label"] if "label" in published else []
    # A table without media has no hashes, and its ids are all that there is to verify.
    by_id = ["sample_id", *(["sha256"] if published["sha256"].count() else []), *label]
    stages = [by_id, ["sha256", *label], ["sample_id"], ["sha256"], ["phash"]]
    found = []
    for columns in stages:
        found.append(_pair_equal(published, ours, columns))
        published = published.join(found[-1], on=_PUBLISHED_ROW, how="anti").sort(_PUBLISHED_ROW)
        ours = ours.join(found[-1], on=_COPY_ROW, how="anti").sort(_COPY_ROW)
    return pl.concat(found[:2]), pl.concat([*found[2:], _pair_near(published, ours)])


def _pair_equal(published: pl.DataFrame, ours: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """Pair rows with equal `columns` one to one: the first with the first, and so on."""
    turn = pl.int_range(pl.len()).over(columns).alias("turn")
    left = published.drop_nulls(columns[0]).select(_PUBLISHED_ROW, *columns, turn)
    right = ours.select(_COPY_ROW, *columns, turn)
    return left.join(right, on=[*columns, "turn"], nulls_equal=True).select(
        _PUBLISHED_ROW, _COPY_ROW
    )


def _pair_near(published: pl.DataFrame, ours: pl.DataFrame) -> pl.DataFrame:
    published, ours = published.drop_nulls("phash"), ours.drop_nulls("phash")
    pairs = []
    if 0 < published.height * ours.height <= _MAX_COMPARISONS:
        hashes = np.array([int(text, 16) for text in ours["phash"]], dtype=np.uint64)
        is_taken = np.zeros(ours.height, dtype=bool)
        for row, text in published.select(_PUBLISHED_ROW, "phash").iter_rows():
            bits = np.where(is_taken, 64, np.bitwise_count(hashes ^ np.uint64(int(text, 16))))
            nearest = int(bits.argmin())
            if bits[nearest] <= _NEAR_BITS:
                is_taken[nearest] = True
                pairs.append((row, ours[_COPY_ROW][nearest]))
    return pl.DataFrame(pairs, {_PUBLISHED_ROW: pl.UInt32, _COPY_ROW: pl.UInt32}, orient="row")


def _with_published(
    ours: pl.DataFrame, published: pl.DataFrame, same: pl.DataFrame, similar: pl.DataFrame
) -> pl.DataFrame:
    """Take the split and groups from the export, and keep the copy's files and labels."""
    own = {"sample_id", "sha256", "phash", "path", "row", "media_root", "excluded_reason"}
    own |= {"label", "label_index", "labels", _PUBLISHED_ROW}
    taken = [name for name in published.columns if name not in own]
    matched = published.join(same, on=_PUBLISHED_ROW)
    our_ids = ours["sample_id"].gather(matched[_COPY_ROW])
    if "parent_id" in matched:
        matched = matched.with_columns(pl.col("parent_id").replace(matched["sample_id"], our_ids))
    if "scene_id" in matched:
        # Named as `link` names them, inferred scenes are still known to be inferred.
        names = [*map(scene_name, matched["sample_id"])]
        matched = matched.with_columns(pl.col("scene_id").replace(names, "scene-" + our_ids))
    reason = (
        pl.when(pl.col(_COPY_ROW).is_in(similar[_COPY_ROW].implode()))
        .then(pl.lit(_DIFFERENT))
        .when(pl.col("split").is_null())
        .then(pl.lit(_UNLISTED))
    )
    return (
        ours.drop(taken, strict=False)
        .join(matched.select(_COPY_ROW, *taken), on=_COPY_ROW, how="left", maintain_order="left")
        .with_columns(excluded_reason=reason)
        .drop(_COPY_ROW)
    )
