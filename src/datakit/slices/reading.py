"""Opening the rows to slice, or a side table."""

from pathlib import Path

import polars as pl

from datakit import splits, tables
from datakit.manifest import Manifest, is_augmented, is_manifest


def read_rows(path: Path) -> pl.DataFrame:
    """Any table, a results folder's predictions, or a manifest's usable, original samples."""
    if (path / "predictions.parquet").is_file():
        path /= "predictions.parquet"
    if not (path.is_dir() or is_manifest(path)):
        table = tables.read_table(path)
        # Records within records, as in WLASL's JSON, are for ingest to unfold.
        if not any(isinstance(t, pl.List) and t.inner == pl.Struct for t in table.dtypes):
            return table
    return original_rows(splits.open_table(path))


def original_rows(manifest: Manifest) -> pl.DataFrame:
    samples = manifest.usable().samples.filter(~is_augmented())
    return pl.DataFrame([column for column in samples if column.count()])
