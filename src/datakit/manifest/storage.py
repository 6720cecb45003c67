"""Manifests as Parquet files, with their metadata under the key `datakit`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import polars as pl

from datakit.errors import InputError, concerning
from datakit.manifest.model import Manifest, ManifestInfo
from datakit.manifest.schema import without_empty
from datakit.runtime.files import atomic_path
from datakit.runtime.formats import FORMAT, parse_stored
from datakit.runtime.paths import may_exist

METADATA_KEY = "datakit"
# The record that marks a frozen version.
VERSION_SECTION = "version"
# Written in parts, which reuse their memory and are read in parallel.
_ROW_GROUP = 131_072
_OTHER_TABLES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        cause = "This is a folder, not a manifest." if path.is_dir() else "There is no such file."
        raise InputError(cause, remedy="Give a manifest that `datakit ingest` wrote.", file=path)
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(
            f"This is not a readable Parquet file ({error}).",
            remedy="Restore it, or make a manifest with `datakit ingest PATH --out M.parquet`.",
            file=path,
        ) from error


def _stored_info(path: Path) -> str | None:
    with _reading(path), path.open("rb") as file:
        return pl.read_parquet_metadata(file).get(METADATA_KEY)


def is_manifest(path: Path) -> bool:
    """Whether `path` is a Parquet file that carries datakit's metadata."""
    try:
        return _stored_info(path) is not None
    except InputError:
        return False


def read_info(path: Path) -> ManifestInfo:
    """A manifest's metadata, without its rows."""
    return _parsed_info(_stored_info(path), path)


def _parsed_info(stored: str | None, path: Path) -> ManifestInfo:
    if stored is None:
        raise InputError(
            "This Parquet file has no datakit metadata. Tools such as pandas drop it on saving.",
            remedy="Restore the file, or make a manifest with `datakit ingest`.",
            file=path,
        )
    cause, remedy = "Its metadata is damaged", "Restore the file from git, or write it again."
    return parse_stored(ManifestInfo, stored, file=path, cause=cause, remedy=remedy)


def read_manifest(path: Path | str, *, media: Path | None = None) -> Manifest:
    """Read a manifest as it is stored. `media` says where its raw media is."""
    path = Path(path)
    # Opened once, so that a run which replaces it meanwhile cannot mix two manifests.
    with _reading(path), path.open("rb", buffering=0) as file:
        info = _parsed_info(pl.read_parquet_metadata(file).get(METADATA_KEY), path)
        file.seek(0)
        samples = pl.read_parquet(file)
    places = {name: tuple(root.places(path.parent)) for name, root in info.media.items()}
    with concerning(path):
        manifest = Manifest(samples, info, path, places)
    return manifest if media is None else manifest.with_media(media)


def write_manifest(manifest: Manifest, path: Path | str) -> Manifest:
    """Write a manifest as a Parquet file, atomically.

    Args:
        manifest: The samples and their metadata.
        path: The file to write or replace.

    Returns:
        The manifest as it is stored, with `file` set.

    Raises:
        InputError: If `path` is a frozen version, or is named like another kind of table.
    """
    path = Path(path)
    if path.suffix.lower() in _OTHER_TABLES:
        cause = f"A manifest is a Parquet file, which no reader of {path.suffix} could open."
        raise InputError(cause, remedy=f"Name it {path.stem}.parquet.", file=path)
    if is_manifest(path) and VERSION_SECTION in read_info(path).records:
        raise InputError(
            "This is a frozen version, which is never rewritten.",
            remedy="Choose another output path.",
            file=path,
        )
    with atomic_path(path) as draft:
        roots = _stored_roots(manifest, path.parent)
        info = manifest.info.model_copy(update={"format": FORMAT, "media": roots})
        _write_parquet(manifest.samples, info, draft)
    return replace(manifest, info=info, file=path)


def _write_parquet(samples: pl.DataFrame, info: ManifestInfo, path: Path) -> None:
    # Through Arrow, whose schema then carries the metadata for other tools to keep.
    import pyarrow as pa
    import pyarrow.parquet as pq

    stored = samples.clear().to_arrow().schema
    fields = [f.with_type(pa.string()) if f.type == pa.large_string() else f for f in stored]
    schema = pa.schema(fields, metadata={METADATA_KEY: info.model_dump_json()})
    options = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
    with pq.ParquetWriter(path, schema, **options) as writer:
        for rows in without_empty(samples).iter_slices(_ROW_GROUP):
            filled = rows.rechunk().to_arrow()
            columns = {
                f.name: filled[f.name] if f.name in rows else pa.nulls(rows.height, f.type)
                for f in fields
            }
            # A reader casts without importing pyarrow.compute, which is a tenth of a short run.
            writer.write_table(pa.table(columns).to_reader().cast(schema).read_all())
    # Nothing else uses Arrow's allocator, which would keep these buffers to the end.
    pa.default_memory_pool().release_unused()


def _stored_roots(manifest: Manifest, directory: Path) -> dict[str, object]:
    roots: dict[str, object] = {}
    for name, root in manifest.info.media.items():
        places = manifest.places.get(name, ())
        # An absent root keeps its last known place: a clone may not have its media yet.
        best = min(places, key=lambda place: not may_exist(place), default=None)
        roots[name] = root if best is None else root.stored(directory, best)
    return roots
