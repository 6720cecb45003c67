"""Writing files and folders so that they appear whole or not at all."""

import errno
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from datakit.errors import DatakitError, InputError
from datakit.runtime.paths import LOCAL_FOLDER

SCRATCH_PREFIX = ".partial-"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` when the block succeeds.

    Blocks for one path take turns, whichever process they are in.
    """
    if path.exists() and not path.is_file():
        cause = "This is a folder." if path.is_dir() else "This is a device or a pipe."
        raise InputError(cause, remedy="Name a file to write.", file=path)
    with scratch_for(path) as scratch:
        yield scratch.draft
        with scratch.draft.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.draft.replace(path)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which replaces `path` and all in it when the block succeeds.

    The caller must know that what is at `path` is its own to replace. Blocks for one path take
    turns, so it stays as it is while the block runs.
    """
    if path.exists() and not path.is_dir():
        raise InputError("This is a file.", remedy="Name a folder to write.", file=path)
    place = Path(os.path.realpath(path))
    if os.path.ismount(place) or Path.cwd().is_relative_to(place):
        raise InputError(
            "The output replaces its whole folder, and this one is a mount point or is in use as "
            "the current folder.",
            remedy=f"Name a folder inside it, such as {path / 'output'}.",
            file=path,
        )
    with scratch_for(place) as scratch:
        scratch.draft.mkdir()
        yield scratch.draft
        if place.exists():
            place.replace(scratch.replaced)
        scratch.draft.replace(place)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def local_folder(directory: Path) -> Path:
    """A folder in `directory` for what belongs to this machine alone. It hides itself from git."""
    folder = directory / LOCAL_FOLDER
    if not (folder / ".gitignore").exists():
        write_text(folder / ".gitignore", "*\n")
    return folder


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


@dataclass(frozen=True)
class Scratch:
    """Where an output is drafted: beside `target`, as a rename is atomic within one disk only."""

    target: Path

    @property
    def folder(self) -> Path:
        digest = hashlib.sha256(os.fsencode(self.target.name)).hexdigest()
        return self.target.absolute().with_name(SCRATCH_PREFIX + digest[:12])

    @property
    def draft(self) -> Path:
        return self.folder / "work" / f"draft{self.target.suffix}"

    @property
    def replaced(self) -> Path:
        """Where a folder waits between the two renames that replace it."""
        return self.folder / "work" / "replaced"

    def clear(self) -> None:
        if self.draft.exists() and self.replaced.exists() and not self.target.exists():
            self.replaced.replace(self.target)
        shutil.rmtree(self.draft.parent, ignore_errors=True)


@contextmanager
def scratch_for(target: Path) -> Iterator[Scratch]:
    """Yield a place to draft `target`, once no other run writes it. Failures name `target`."""
    scratch = Scratch(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with _turn(scratch.folder):
            scratch.clear()
            try:
                (scratch.folder / ".gitignore").write_text("*\n")
                scratch.draft.parent.mkdir()
                yield scratch
            finally:
                scratch.clear()
                (scratch.folder / ".gitignore").unlink(missing_ok=True)
    except DatakitError:
        raise
    except Exception as error:
        # By the text, because polars reports the system's errors without their numbers.
        full = next((code for code in NO_ROOM if os.strerror(code) in str(error)), None)
        if full is not None:
            raise OSError(full, os.strerror(full), str(target)) from error
        if isinstance(error, OSError) and str(scratch.folder) in str(error.filename):
            raise OSError(error.errno, error.strerror, str(target)) from error
        raise


def abandoned_files(scratch: Path) -> list[Path] | None:
    """What a killed run left in a scratch folder for the next to delete. None while one is running.

    A folder that was moved aside, and that no draft has yet replaced, is not among them.
    """
    work, lock = scratch / "work", scratch / "lock"
    try:
        with FileLock(lock, blocking=False) if lock.exists() else nullcontext():
            left = list(work.glob("draft*")) or [work / "replaced"]
            return [file for top in left for file in (top, *top.rglob("*")) if file.is_file()]
    except Timeout:
        return None


@contextmanager
def _turn(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, and remove the folder after. The system unlocks for a dead run."""
    lock = FileLock(folder / "lock")
    while not lock.is_locked:
        with suppress(FileExistsError):
            folder.mkdir(mode=0o700)
        # The run before us may remove the folder meanwhile.
        with suppress(FileNotFoundError, FileExistsError):
            lock.acquire()
    try:
        yield
    finally:
        # While it is held, or the next run's lock could go. Windows removes it on release.
        with suppress(OSError):
            (folder / "lock").unlink()
        lock.release()
        with suppress(OSError):
            folder.rmdir()
