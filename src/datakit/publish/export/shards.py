"""Rows and their media as Arrow tables that `datasets` understands, and as Parquet shards."""

import json
from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from datakit.manifest import LabelMap
from datakit.publish.export.record import Shard, file_sha256, hub_split
from datakit.publish.export.spool import Spool

# The column of spool entries, which becomes `image`, `video` or both.
ENTRY = "\0entry"
_MEDIA = pa.struct({"bytes": pa.binary(), "path": pa.string()})
# What the Hub's viewer asks for, unless the files are so large that memory would suffer.
_GROUP_ROWS = 100
_GROUP_BYTES = 32_000_000


def arrow_schema(table: pl.DataFrame, label_map: LabelMap) -> pa.Schema:
    """With the features that `datasets` cannot tell from Arrow's types.

    They are spelled out here because importing `datasets` takes longer than a small export.
    """
    fields, features = [], {}
    if ENTRY in table:
        is_video = table[ENTRY].struct.field("video_name").is_not_null()
        for name, occurs in (("image", not is_video.all()), ("video", is_video.any())):
            if occurs:
                fields.append(pa.field(name, _MEDIA))
                features[name] = {"_type": name.title()}
    plain = table.drop(ENTRY, "split", strict=False).clear().to_arrow().schema
    fields += [field.with_type(_narrow(field.type)) for field in plain]
    classes = {"names": list(label_map.names), "_type": "ClassLabel"}
    labelled = {"label": classes, "labels": {"feature": classes, "_type": "List"}}
    info = {
        "features": features | {n: f for n, f in labelled.items() if n in table and ENTRY in table}
    }
    return pa.schema(fields, metadata={"huggingface": json.dumps({"info": info})})


def _narrow(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_large_list(kind):
        return pa.list_(_narrow(kind.value_type))
    return pa.string() if pa.types.is_large_string(kind) or pa.types.is_dictionary(kind) else kind


def row_groups(table: pl.DataFrame, schema: pa.Schema, spool: Spool) -> Iterator[pa.Table]:
    """The rows with their media, a few at a time."""
    plain = pa.schema(field for field in schema if field.type != _MEDIA)
    columns = table.select(plain.names).rechunk().to_arrow().cast(plain)
    if ENTRY not in table:
        yield columns
        return
    entries = table[ENTRY].struct.unnest()
    for start, count in _runs(entries["size"], most_bytes=_GROUP_BYTES, most_rows=_GROUP_ROWS):
        group = entries.slice(start, count)
        data = pl.Series(map(spool.read, group["start"], group["size"]), dtype=pl.Binary)
        cells = pl.DataFrame({"bytes": data, "path": group["video_name"]}).to_struct()
        media = [_only(cells, f.name, schema) for f in schema if f.type == _MEDIA]
        yield pa.Table.from_arrays([*media, *columns.slice(start, count).columns], schema=schema)


def _only(cells: pl.Series, kind: str, schema: pa.Schema) -> pa.Array:
    if {"image", "video"} <= set(schema.names):
        is_kind = cells.struct.field("path").is_null() == (kind == "image")
        cells = pl.select(pl.when(is_kind).then(cells)).to_series()
    return cells.to_arrow().cast(_MEDIA)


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
    schema: pa.Schema,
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
    runs = _runs(sizes, most_bytes=megabytes * 1e6, most_rows=1_000_000)
    for number, (start, count) in enumerate(runs):
        draft = folder / "draft.parquet"
        with _writer(draft, schema) as writer:
            for group in row_groups(table.slice(start, count), schema, spool):
                writer.write_table(group)
        sha256 = file_sha256(draft)
        path = draft.rename(folder / f"{hub_split(split)}-{number:05}-{sha256[:16]}.parquet")
        name = path.relative_to(root).as_posix()
        yield Shard(path=name, split=split, rows=count, size=path.stat().st_size, sha256=sha256)


def _writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    # Media is compressed already.
    has_media = any(field.type == _MEDIA for field in schema)
    return pq.ParquetWriter(
        path,
        schema,
        compression="none" if has_media else "zstd",
        use_dictionary=False,
        write_statistics=[name for name in ("label",) if name in schema.names],
        write_page_index=True,
    )
