"""A folder of frozen versions: its list, verifying it, and adding to it.

A version is written under a pending name, listed, and then renamed. Listing it is the one step
that counts: the next run discards a pending file that is not listed, and finishes one that is.
"""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError, model_validator

from datakit.errors import CheckFailed, InputError, NewerFormat
from datakit.manifest import Manifest, write_manifest
from datakit.manifest.storage import is_manifest, read_info, read_manifest
from datakit.runtime.files import SCRATCH_PREFIX, local_folder, write_json
from datakit.runtime.formats import FORMAT, refuse_newer
from datakit.runtime.outputs import CURRENT, LISTING
from datakit.runtime.settings import Settings, describe_invalid
from datakit.splits.versions.record import (
    NUMBER,
    VersionRecord,
    number_of,
    record_of,
    version_fingerprint,
)

RESTORE = "Frozen versions are never edited or removed: restore the folder from git."


class Pointer(Settings):
    """The content of `current.json`."""

    version: str = Field(pattern=f"^{NUMBER}$")
    fingerprint: str


class Entry(Pointer):
    """One version in `versions.json`."""

    parent: str | None

    @classmethod
    def of(cls, record: VersionRecord) -> Self:
        return cls(version=record.version, fingerprint=record.fingerprint, parent=record.parent)

    @property
    def pointer(self) -> Pointer:
        return Pointer(version=self.version, fingerprint=self.fingerprint)

    @property
    def file_name(self) -> str:
        return f"v{self.version}.parquet"

    @property
    def pending_name(self) -> str:
        return f".v{self.version}.pending"


class Listing(Settings):
    """The content of `versions.json`: a chain, oldest first, in which each names the one before."""

    format: int = FORMAT
    versions: tuple[Entry, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _unbroken(self) -> Self:
        if self.versions[0].parent is not None:
            raise ValueError(f"the version before v{self.versions[0].version} is not listed")
        for older, newer in pairwise(self.versions):
            rises = number_of(older.version) < number_of(newer.version)
            if newer.parent != older.fingerprint or not rises:
                raise ValueError(f"v{newer.version} does not follow from v{older.version}")
        return self


def is_version_name(name: str) -> bool:
    return re.fullmatch(rf"v{NUMBER}\.parquet", name) is not None


def parse_listing(content: bytes, *, file: Path | str) -> tuple[Entry, ...]:
    refuse_newer(content, file=file)
    try:
        return Listing.model_validate_json(content).versions
    except ValidationError as error:
        raise _damaged(content, error, file) from error


def parse_pointer(content: bytes, *, file: Path) -> Pointer:
    try:
        return Pointer.model_validate_json(content)
    except ValidationError as error:
        raise _damaged(content, error, file) from error


def _damaged(content: bytes, error: ValidationError, file: Path | str) -> CheckFailed:
    if b"<<<<<<< " in content:
        return CheckFailed(
            "It holds a merge conflict: two branches each froze a version.",
            remedy=f"Run `datakit rebase {Path(file).parent} --onto MERGED_BRANCH`.",
            file=file,
        )
    return CheckFailed(f"It was altered: {describe_invalid(error)}.", remedy=RESTORE, file=file)


def is_frozen(path: Path | str) -> bool:
    """Whether `path` is a frozen version or a folder of them, whole or not."""
    path = Path(path)
    if path.is_dir():
        return is_split_folder(path)
    if is_version_name(path.name) and is_split_folder(path.parent):
        return path.exists() or path.name in (entry.file_name for entry in _listed(path.parent))
    return _has_record(path)


def is_split_folder(path: Path) -> bool:
    """Whether `path` is a folder of frozen versions, or what is left of one."""
    # Other tools write a versions.json too.
    return any(
        b'"fingerprint"' in file.read_bytes() if file.suffix == ".json" else _has_record(file)
        for file in _own_files(path)
    )


def _own_files(directory: Path) -> list[Path]:
    files = (*directory.glob("v*.parquet"), *directory.glob("*.json"))
    return sorted(f for f in files if f.name in (LISTING, CURRENT) or is_version_name(f.name))


def _has_record(path: Path) -> bool:
    return is_manifest(path) and VersionRecord.section in read_info(path).records


def _listed(directory: Path) -> tuple[Entry, ...]:
    listing = directory / LISTING
    return parse_listing(listing.read_bytes(), file=listing) if listing.is_file() else ()


def listed_versions(directory: Path) -> tuple[Entry, ...]:
    """List the folder's versions, oldest first. Fails unless its files and lists agree."""
    # Read in the reverse of the order in which `freeze` writes, so a run beside us does no harm.
    current = directory / CURRENT
    pointed = current.read_bytes() if current.is_file() else None
    files = [file for file in _own_files(directory) if is_version_name(file.name)]
    entries = _listed(directory)
    if not entries and (files or pointed):
        cause = "This list of the folder's frozen versions is missing."
        raise CheckFailed(cause, remedy=RESTORE, file=directory / LISTING)
    for file in files:
        if file.name not in (entry.file_name for entry in entries):
            raise CheckFailed(f"{LISTING} does not list this version.", remedy=RESTORE, file=file)
    for entry in entries:
        if (
            not (directory / entry.pending_name).exists()
            and not (directory / entry.file_name).exists()
        ):
            cause = f"{LISTING} lists this version, and it is missing."
            raise CheckFailed(cause, remedy=RESTORE, file=directory / entry.file_name)
    if pointed and parse_pointer(pointed, file=current) not in (e.pointer for e in entries):
        cause = f"It names a version that {LISTING} does not list."
        raise CheckFailed(cause, remedy=RESTORE, file=current)
    return entries


def current_version(directory: Path | str) -> Path:
    """The newest version in a split folder."""
    directory = Path(directory)
    if not (entries := listed_versions(directory)):
        raise InputError(
            "There is no frozen version here.",
            remedy="Give a folder that `datakit split` wrote, or a manifest.",
            file=directory,
        )
    return directory / entries[-1].file_name


def read_version(path: Path, entry: Entry, *, media: Path | None = None) -> Manifest:
    """Read a version, if it is the one that `entry` lists."""
    if not path.exists() and (path.parent / entry.pending_name).exists():
        cause = "The run that froze this version was interrupted."
        raise CheckFailed(cause, remedy="Run `datakit split` again to finish it.", file=path)
    try:
        version = read_manifest(path, media=media)
        record = record_of(version)
    except NewerFormat:
        raise
    except InputError as error:
        cause = f"This frozen version was altered. {error.cause}"
        raise CheckFailed(cause, remedy=RESTORE, file=path) from error
    if version_fingerprint(version) != record.fingerprint:
        cause = "This frozen version was altered: its content no longer gives its fingerprint."
        raise CheckFailed(cause, remedy=RESTORE, file=path)
    if Entry.of(record) != entry:
        cause = f"This is not the v{entry.version} that {LISTING} lists: the fingerprints differ."
        raise CheckFailed(cause, remedy=RESTORE, file=path)
    return version


def verify_version(
    path: Path | str, *, media: Path | None = None, siblings: bool = True
) -> Manifest:
    """Read a version, or a folder's newest. Raises `CheckFailed` if it is not as it was frozen.

    Every other version in the folder must exist and, with `siblings`, be unaltered too.
    """
    path = current_version(path) if Path(path).is_dir() else Path(path)
    entries = {entry.file_name: entry for entry in listed_versions(path.parent)}
    if path.name not in entries:
        record_of(read_manifest(path))
        raise CheckFailed(
            f"This frozen version was renamed, or taken from the folder whose {LISTING} lists it.",
            remedy="Use it in its own folder, and copy that folder whole.",
            file=path,
        )
    for name, entry in entries.items():
        if siblings and name != path.name and (path.parent / name).exists():
            read_version(path.parent / name, entry)
    return read_version(path, entries[path.name], media=media)


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Wait until no other run writes here. The system releases the lock of a run that dies."""
    # Here, because it loads asyncio, which a command that only reads has no use for.
    from filelock import FileLock

    if directory.is_file():
        raise InputError(
            "This is a file.", remedy="Name a folder for the versions.", file=directory
        )
    with FileLock(local_folder(directory) / "versions.lock"):
        yield


def recover(directory: Path) -> tuple[Entry, ...]:
    """Finish or discard what a killed run left, and return the folder's versions."""
    entries = listed_versions(directory)
    for entry in entries:
        if not (directory / entry.file_name).exists():
            (directory / entry.pending_name).replace(directory / entry.file_name)
    for pending in directory.glob(".v*.pending"):
        pending.unlink()
    for scratch in directory.glob(f"{SCRATCH_PREFIX}*"):
        shutil.rmtree(scratch, ignore_errors=True)
    if entries:
        _point_at(directory, entries[-1])
    return entries


def add_version(directory: Path, earlier: Sequence[Entry], version: Manifest) -> Path:
    entry = Entry.of(record_of(version))
    write_manifest(version, directory / entry.pending_name)
    write_json(directory / LISTING, Listing(versions=(*earlier, entry)).model_dump(mode="json"))
    (directory / entry.pending_name).replace(directory / entry.file_name)
    _point_at(directory, entry)
    return directory / entry.file_name


def _point_at(directory: Path, entry: Entry) -> None:
    file = directory / CURRENT
    if not file.is_file() or parse_pointer(file.read_bytes(), file=file) != entry.pointer:
        write_json(file, entry.pointer.model_dump())
