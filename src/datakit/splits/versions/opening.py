"""How every command opens its input."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from datakit import ingest
from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.manifest.storage import is_manifest, read_info, read_manifest
from datakit.runtime.paths import as_path
from datakit.runtime.text import listed
from datakit.splits import reasons
from datakit.splits.versions.folder import (
    current_version,
    is_frozen,
    is_split_folder,
    verify_version,
)
from datakit.splits.versions.withdrawals import find_withdrawals


def read_verified(path: Path | str, *, media: Path | None = None) -> Manifest:
    """Read a manifest as stored, and verify it if frozen. A folder gives its newest version."""
    if Path(path).is_dir() or is_frozen(path):
        return verify_version(path, media=media, siblings=False)
    return read_manifest(path, media=media)


def open_manifest(path: Path | str, *, media: Path | str | None = None) -> Manifest:
    """Open a manifest or a frozen version, with its withdrawn samples set aside.

    Args:
        path: A manifest, a frozen version, or a split's folder, which gives its newest version.
        media: Where the raw media is, if not where the manifest says.

    Returns:
        The manifest. Withdrawn samples have no part, and the `excluded_reason` "withdrawn".

    Raises:
        InputError: If the file is not a readable manifest.
        CheckFailed: If a frozen version was altered.
    """
    opened = read_verified(path, media=as_path(media) if media else None)
    return _without_withdrawn(opened, Path(path))


def open_table(path: Path | str, *, columns: dict[str, str] | None = None) -> Manifest:
    """Open a manifest like `open_manifest`, or any table, with `columns` naming its fields."""
    return _without_withdrawn(read_table_or_manifest(Path(path), columns or {}), Path(path))


def is_plain(path: Path) -> bool:
    return not (is_frozen(path) or is_manifest(path))


def read_table_or_manifest(path: Path, columns: dict[str, str]) -> Manifest:
    if is_plain(path):
        return read_plain(path, columns)
    if columns:
        raise InputError(
            "--column names the fields of a plain table, and this is a manifest.",
            remedy="Leave it out. Any column of a manifest can be given to --by.",
            file=path,
        )
    return read_verified(path)


def read_plain(path: Path, columns: Mapping[str, str]) -> Manifest:
    """Read a table from another tool, or a folder of them. Fails unless all can be read."""
    manifest = ingest.read_annotations(path, columns=columns)
    record = manifest.record(ingest.IngestRecord)
    if record and record.damaged:
        # A leak, or a whole split, may be in what was not read.
        unread = (f"{entry.name} ({entry.reason})" for entry in record.damaged)
        raise InputError(
            f"Not all of it can be read: {listed(unread)}.",
            remedy="Restore each of these, or take it out.",
            file=path,
        )
    return manifest


def with_their_media(*paths: Path) -> Iterator[Path]:
    """The paths and, of those that are manifests or split folders, every place of their media."""
    for path in paths:
        yield path
        file = current_version(path) if is_split_folder(path) else path
        for root in read_info(file).media.values() if is_manifest(file) else ():
            yield from root.places(file.parent)


def _without_withdrawn(manifest: Manifest, path: Path) -> Manifest:
    withdrawn = find_withdrawals(path).matches(manifest)
    if not withdrawn.any():
        return manifest
    return manifest.with_samples(
        manifest.samples.with_columns(
            split=pl.when(~withdrawn).then("split"),
            excluded_reason=pl.when(withdrawn)
            .then(pl.lit(reasons.WITHDRAWN))
            .otherwise("excluded_reason"),
        )
    )
