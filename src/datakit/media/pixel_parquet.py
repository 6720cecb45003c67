"""Parquet files with an encoded image in each row, as Hugging Face datasets are published."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from datakit.manifest.schema import plain_columns, plain_name
from datakit.media.members import InMemory, Member, Spool, Unreadable
from datakit.media.pixel_tables import RowBlock
from datakit.runtime.parsing import parse_json

_IMAGE_NAMES = ("image", "img", "jpg", "png", "image_bytes", "picture", "photo")
_MASK_NAME = re.compile(r"(?i)mask|label|annot|seg|semantic|truth|target|(?<![a-z])gt(?![a-z])")
NO_IMAGE = "the row holds no image"
_BLOCK_BYTES = 4 << 20
_BLOCK_ROWS = 512


def _features(schema: pa.Schema) -> dict[str, Any]:
    stored = parse_json((schema.metadata or {}).get(b"huggingface", "{}"), file="its features")
    return dict(stored.get("info", {}).get("features") or {})


def _kind(feature: Any) -> str | None:
    return feature.get("_type") if isinstance(feature, dict) else None


def _class_names(feature: Any) -> list[str] | None:
    """The names of a ClassLabel, or of a list of them."""
    if isinstance(feature, list) and feature:
        return _class_names(feature[0])
    if _kind(feature) == "ClassLabel":
        return [str(name) for name in feature.get("names") or ()] or None
    return _class_names(feature["feature"]) if _kind(feature) in ("List", "Sequence") else None


def _is_file(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return "bytes" in kind.names
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _holds_files(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return _holds_files(kind.value_type) if is_list else _is_file(kind)


def _named(codes: pl.Expr, names: Sequence[str]) -> pl.Expr:
    # -1 is how Hugging Face withholds a label. Any other stray code stays visible as a number.
    known = {-1: None, **dict(enumerate(names))}
    return codes.cast(pl.Int64).replace_strict(
        known, default=codes.cast(pl.String), return_dtype=pl.String
    )


@dataclass(frozen=True)
class ParquetPixels:
    """One column of images. `other_columns` hold files too, and `mask_columns` are named so."""

    member: Member
    image_column: str
    field_columns: Sequence[str]
    class_names: Mapping[str, Sequence[str]]
    other_columns: Sequence[str] = ()
    mask_columns: Sequence[str] = ()

    def blocks(self) -> Iterator[RowBlock]:
        with self.member.open() as stream:
            file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            row_bytes = self.member.size // max(file.metadata.num_rows, 1)
            rows = min(max(_BLOCK_BYTES // max(row_bytes, 1), 1), _BLOCK_ROWS)
            columns = [self.image_column, *self.field_columns]
            for batch in file.iter_batches(rows, columns=columns, use_threads=False):
                files = batch[self.image_column]
                if pa.types.is_struct(files.type):
                    files = files.flatten()[files.type.get_field_index("bytes")]
                images = [
                    Unreadable(NO_IMAGE) if data is None else InMemory(data)
                    for data in files.to_pylist()
                ]
                yield RowBlock(images, self._fields(batch))

    def _fields(self, batch: pa.RecordBatch) -> pl.DataFrame:
        if not self.field_columns:
            return pl.DataFrame()
        fields = plain_columns(pl.DataFrame(batch.select(self.field_columns)))
        return fields.with_columns(
            pl.col(column).list.eval(_named(pl.element(), names))
            if fields[column].dtype == pl.List
            else _named(pl.col(column), names)
            for column, names in self.class_names.items()
        )


def open_parquet(member: Member, column: str | None = None) -> ParquetPixels | None:
    """Open a table by its samples' images, or else one other `column` of files by itself."""
    member = Spool().seekable(member)
    with member.open() as stream:
        schema = pq.read_schema(stream)
    features = _features(schema)
    files = [each.name for each in schema if _is_file(each.type)]
    if column is not None:
        return ParquetPixels(member, column, (), {}) if column in files else None
    masks = [name for name in files if _MASK_NAME.search(name)]
    declared = (name for name in files if _kind(features.get(name)) == "Image")
    images = [name for name in files if name.lower() in _IMAGE_NAMES]
    images += sorted(declared, key=masks.__contains__)
    if not images:
        return None
    fields = [each.name for each in schema if not _holds_files(each.type)]
    classes = {
        plain_name(name): names for name in fields if (names := _class_names(features.get(name)))
    }
    others = [name for name in schema.names if name not in (images[0], *fields)]
    return ParquetPixels(
        member, images[0], fields, classes, others, [name for name in masks if name in others]
    )
