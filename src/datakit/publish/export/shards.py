"""Rows and their media as Arrow tables that `datasets` understands, and as Parquet shards."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from datakit.manifest import LabelMap
from datakit.publish.export.record import Shard, file_sha256, hub_split
from datakit.publish.export.spool import Spool

# The column of spool entries, which becomes `image`, `video` or both.
ENTRY = "\0entry"
# What the Hub's viewer asks for, unless the files are so large that memory would suffer.
_GROUP_ROWS = 100
_GROUP_BYTES = 32_000_000
_SHARD_ROWS = 1_000_000


@dataclass(frozen=True)
class Features:
    """What `datasets` cannot tell from Arrow's types.

    Spelled out here, because importing `datasets` takes longer than a small export.
    """

    media: tuple[str, ...]
    metadata: dict[str, str]

    @classmethod
    def of(cls, table: pl.DataFrame, label_map: LabelMap) -> Self:
        if ENTRY not in table:
            return cls((), {})
        is_video = table[ENTRY].struct.field("video_name").is_not_null()
        kinds = {"image": not is_video.all(), "video": is_video.any()}
        media = tuple(kind for kind, occurs in kinds.items() if occurs)
        classes = {"names": list(label_map.names), "_type": "ClassLabel"}
        labels = {"label": classes, "labels": {"feature": classes, "_type": "List"}}
        features = {
            **{kind: {"_type": kind.title()} for kind in media},
            **{name: feature for name, feature in labels.items() if name in table},
        }
        return cls(media, {"huggingface": json.dumps({"info": {"features": features}})})


def row_groups(table: pl.DataFrame, features: Features, spool: Spool) -> Iterator[pa.Table]:
    """The rows with their media, a few at a time, in Arrow's large types."""
    columns = table.drop(ENTRY, "split", strict=False).rechunk().to_arrow()
    if not features.media:
        yield columns
        return
    entries = table[ENTRY].struct.unnest()
    for start, count in _runs(entries["size"], most_bytes=_GROUP_BYTES, most_rows=_GROUP_ROWS):
        entry, group = entries.slice(start, count), columns.slice(start, count)
        data = pl.Series(map(spool.read, entry["start"], entry["size"]), dtype=pl.Binary)
        cells = pl.DataFrame({"bytes": data, "path": entry["video_name"]}).to_struct()
        for index, kind in enumerate(features.media):
            own = _only(cells, kind) if len(features.media) > 1 else cells
            group = group.add_column(index, kind, own.to_arrow())
        yield group


def _only(cells: pl.Series, kind: str) -> pl.Series:
    is_kind = cells.struct.field("path").is_null() == (kind == "image")
    return pl.select(pl.when(is_kind).then(cells)).to_series()


def _runs(sizes: pl.Series, *, most_bytes: float, most_rows: int) -> Iterator[tuple[int, int]]:
    """The start and length of consecutive runs within both limits, each of at least one row."""
    start, total = 0, 0
    for row, size in enumerate(sizes):
        if row > start and (total + size > most_bytes or row - start == most_rows):
            yield start, row - start
            start, total = row, 0
        total += size
    yield start, len(sizes) - start


def write_shards(
    table: pl.DataFrame,
    features: Features,
    spool: Spool,
    *,
    root: Path,
    config: str,
    megabytes: float,
) -> Iterator[Shard]:
    """Write one split. A file's name holds its hash, as `datasets` caches by name, not content."""
    split = table["split"][0]
    sizes = (
        table[ENTRY].struct.field("size")
        if ENTRY in table
        else pl.zeros(table.height, pl.Int64, eager=True)
    )
    folder = root / "data" / config
    folder.mkdir(parents=True, exist_ok=True)
    runs = _runs(sizes, most_bytes=megabytes * 1e6, most_rows=_SHARD_ROWS)
    for number, (start, count) in enumerate(runs):
        draft = folder / "draft.parquet"
        _write(draft, row_groups(table.slice(start, count), features, spool), features)
        sha256 = file_sha256(draft)
        path = draft.rename(folder / f"{hub_split(split)}-{number:05}-{sha256[:16]}.parquet")
        name = path.relative_to(root).as_posix()
        yield Shard(path=name, split=split, rows=count, size=path.stat().st_size, sha256=sha256)


def _write(path: Path, groups: Iterator[pa.Table], features: Features) -> None:
    group = next(groups)
    with pq.ParquetWriter(
        path,
        group.schema,
        # Media is compressed already.
        compression="none" if features.media else "zstd",
        use_dictionary=False,
        write_statistics=False,
        write_page_index=True,
        # Readers then take the plain string and binary types, which `datasets` expects.
        store_schema=False,
    ) as writer:
        writer.add_key_value_metadata(features.metadata)
        writer.write_table(group)
        for group in groups:
            writer.write_table(group)
