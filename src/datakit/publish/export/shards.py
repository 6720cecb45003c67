"""Write rows and their media as Arrow tables that `datasets` reads, and as Parquet shards."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Self

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from datakit import media
from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.manifest.labels import LabelMap
from datakit.manifest.schema import has_masks
from datakit.media.kinds import is_video, scrub_media
from datakit.media.masks import mask_files, read_mask_files
from datakit.media.video.clip import encoded_paths
from datakit.poses.samples import are_keypoints
from datakit.publish.export.record import ExportSettings, Shard, hub_split
from datakit.runtime.files import file_sha256
from datakit.runtime.text import counted

# Equal values may be pixels of two shapes.
_CONTENT = ["sha256", "width"]
_ENTRY = pl.Schema(
    {"start": pl.Int64, "size": pl.Int64, "sha256": pl.String, "video_name": pl.String}
)
# Arrow's binary type has 32-bit offsets.
_MAX_FILE_BYTES = 2**31 - 2**27

# The column of spool entries, which becomes `image`, `video` or both.
ENTRY = "\0entry"
# Those of the masks, which become `mask`.
MASK_ENTRY = "\0mask"
# What the Hub's viewer asks for, unless the files are so large that memory would suffer.
_GROUP_ROWS = 100
_GROUP_BYTES = 32_000_000
_SHARD_ROWS = 1_000_000


class Spool:
    """A scratch file that holds each sample's bytes, read and scrubbed once for all configs.

    Archives and pixel tables are quick only in their own order, which shards must not keep: it
    would give away the alphabetical order of the real names.
    """

    def __init__(self, file: IO[bytes], settings: ExportSettings) -> None:
        self._file = file
        self._settings = settings
        self._index = pl.DataFrame(
            schema={"sha256": pl.String, "width": pl.Int32, "entry": pl.Struct(_ENTRY)}
        )

    def add(self, manifest: Manifest, *, are_masks: bool = False) -> pl.Series:
        """Store the samples, and return each row's `start`, `size`, `sha256` and video name."""
        samples = manifest.samples
        if absent := samples["sha256"].null_count():
            raise InputError(
                f"No media file was read for {counted(absent, 'sample')}.",
                remedy="Ingest the table together with its media. To publish the split alone, "
                "export with --manifest-only --keep sample_id.",
                file=manifest.file,
            )
        if are_keypoints(samples):
            raise InputError(
                "Its samples are keypoint files, and an export embeds only images and video.",
                remedy="Publish the split with --manifest-only, beside the files themselves.",
                file=manifest.file,
            )
        new = samples.join(self._index, on=_CONTENT, how="anti", nulls_equal=True)
        new = new.sort("media_root", "path", "row").unique(
            _CONTENT, keep="first", maintain_order=True
        )
        if new.height:
            self._file.seek(0, 2)
            read = read_mask_files if are_masks else media.read_encoded
            encoded = read(manifest.with_samples(new))
            rows = zip(encoded, encoded_paths(new), strict=True)
            entries = pl.DataFrame([self._store(*row) for row in rows], _ENTRY, orient="row")
            self._index = self._index.vstack(new.select(*_CONTENT, entry=entries.to_struct()))
        return samples.select(_CONTENT).join(
            self._index, on=_CONTENT, how="left", nulls_equal=True, maintain_order="left"
        )["entry"]

    def with_masks(self, table: pl.DataFrame, manifest: Manifest) -> pl.DataFrame:
        """Store the samples' masks, and add their entries to a table of the same rows."""
        if not has_masks(manifest.samples):
            return table
        entries = self.add(mask_files(manifest), are_masks=True)
        has_one = manifest.samples["mask_sha256"].is_not_null()
        places = pl.select(pl.when(has_one).then(has_one.cum_sum().cast(pl.Int64) - 1)).to_series()
        own = table.drop("mask", strict=False)
        return own.with_columns(entries.gather(places).alias(MASK_ENTRY))

    def read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)

    def _store(self, data: bytes, path: str) -> tuple[int, int, str, str | None]:
        if len(data) > _MAX_FILE_BYTES:
            cause = "A Parquet cell holds at most 1.9 GB."
            raise InputError(cause, remedy="Cut the file into parts.", file=path)
        tags, audio = self._settings.keep_metadata, self._settings.keep_audio
        data = scrub_media(data, name=path, keep_audio=audio, keep_tags=tags)
        start, sha256 = self._file.tell(), hashlib.sha256(data).hexdigest()
        self._file.write(data)
        name = sha256[:16] + PurePosixPath(path).suffix.lower() if is_video(path) else None
        return start, len(data), sha256, name


@dataclass(frozen=True)
class Features:
    """The feature types, such as Image and ClassLabel, that Arrow's types do not convey.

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
            **({"mask": {"_type": "Image"}} if MASK_ENTRY in table else {}),
            **{name: feature for name, feature in labels.items() if name in table},
        }
        return cls(media, {"huggingface": json.dumps({"info": {"features": features}})})


def row_groups(table: pl.DataFrame, features: Features, spool: Spool) -> Iterator[pa.Table]:
    """The rows with their media, a few at a time, in Arrow's large types."""
    columns = table.drop(ENTRY, MASK_ENTRY, "split", strict=False).rechunk().to_arrow()
    if not features.media:
        yield columns
        return
    entries = table[ENTRY].struct.unnest()
    for start, count in _runs(_sizes(table), max_bytes=_GROUP_BYTES, max_rows=_GROUP_ROWS):
        entry, group = entries.slice(start, count), columns.slice(start, count)
        data = pl.Series(map(spool.read, entry["start"], entry["size"]), dtype=pl.Binary)
        cells = pl.DataFrame({"bytes": data, "path": entry["video_name"]}).to_struct()
        for index, kind in enumerate(features.media):
            own = _only(cells, kind) if len(features.media) > 1 else cells
            group = group.add_column(index, kind, own.to_arrow())
        if MASK_ENTRY in table:
            masks = _mask_cells(table[MASK_ENTRY].slice(start, count), spool)
            group = group.add_column(len(features.media), "mask", masks.to_arrow())
        yield group


def _mask_cells(entries: pl.Series, spool: Spool) -> pl.Series:
    files = (entry and spool.read(entry["start"], entry["size"]) for entry in entries)
    data = pl.Series(files, dtype=pl.Binary)
    cells = pl.struct(bytes=data, path=pl.lit(None, pl.String))
    return pl.select(pl.when(data.is_not_null()).then(cells)).to_series()


def _sizes(table: pl.DataFrame) -> pl.Series:
    """The bytes of each row's media."""
    sizes = (table[name].struct.field("size") for name in (ENTRY, MASK_ENTRY) if name in table)
    return sum((size.fill_null(0) for size in sizes), pl.zeros(table.height, pl.Int64, eager=True))


def _only(cells: pl.Series, kind: str) -> pl.Series:
    is_kind = cells.struct.field("path").is_null() == (kind == "image")
    return pl.select(pl.when(is_kind).then(cells)).to_series()


def _runs(sizes: pl.Series, *, max_bytes: float, max_rows: int) -> Iterator[tuple[int, int]]:
    """The start and length of consecutive runs within both limits, each of at least one row."""
    start, total = 0, 0
    for row, size in enumerate(sizes):
        if row > start and (total + size > max_bytes or row - start == max_rows):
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
    folder = root / "data" / config
    folder.mkdir(parents=True, exist_ok=True)
    runs = _runs(_sizes(table), max_bytes=megabytes * 1e6, max_rows=_SHARD_ROWS)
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
