"""A digest of a table's content, whatever its row order, column order or Parquet encoding."""

import hashlib
import json
from collections.abc import Iterator

import numpy as np
import polars as pl
from pydantic import JsonValue


def fingerprint(samples: pl.DataFrame, context: JsonValue = None) -> str:
    """SHA-256 over the rows, sorted by `sample_id`, and over `context`.

    Columns without a value are left out, so a column that a later format adds changes nothing.
    """
    names = sorted(column.name for column in samples if column.null_count() < len(column))
    samples = samples.select(names)
    if "sample_id" in samples and not samples["sample_id"].is_sorted():
        samples = samples.sort("sample_id", maintain_order=True)
    digest = hashlib.sha256(json.dumps([context, names, samples.height], sort_keys=True).encode())
    for column in samples:
        for part in _canonical(column):
            digest.update(part)
    return digest.hexdigest()


def _canonical(column: pl.Series) -> Iterator[bytes]:
    """Which rows are null, a tag for the kind of value, then the values at a fixed width."""
    yield np.packbits(column.is_null().to_numpy()).tobytes()
    values = column.drop_nulls()
    if isinstance(values.dtype, pl.Map):
        values = values.to_physical()
    dtype = values.dtype
    if values.is_empty():
        return
    if isinstance(dtype, pl.Struct):
        for field in sorted(values.struct.unnest(), key=lambda each: each.name):
            yield b"struct" + json.dumps(field.name).encode()
            yield from _canonical(field.alias("field"))
    elif isinstance(dtype, pl.List | pl.Array):
        lists = values.arr.to_list() if isinstance(dtype, pl.Array) else values
        yield b"list" + _numbers(lists.list.len(), "<i8")
        yield from _canonical(lists.filter(lists.list.len() > 0).explode())
    elif dtype.is_float():
        yield b"float" + _numbers(values.fill_nan(float("nan")), "<f8")
    elif dtype.is_integer() or dtype.is_temporal() or dtype == pl.Boolean:
        yield b"integer" + _numbers(values.to_physical(), "<i8")
    else:
        text = values.bin.encode("hex") if dtype == pl.Binary else values.cast(pl.String)
        yield b"text" + _numbers(text.str.len_bytes(), "<u4")
        yield text.str.join("").cast(pl.Binary).item()


def _numbers(values: pl.Series, dtype: str) -> bytes:
    return values.to_numpy().astype(dtype).tobytes()
