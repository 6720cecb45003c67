"""Where an output is drafted. Runs take turns there, and clear what a killed run left."""

import errno
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from datakit.errors import DatakitError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Scratch:
    """A hidden folder beside `target`, because a rename is atomic only within one file system."""

    target: Path

    @property
    def folder(self) -> Path:
        digest = hashlib.sha256(os.fsencode(self.target.name)).hexdigest()
        return self.target.absolute().with_name(f".partial-{digest[:12]}")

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
    """Wait until no other run writes `target`. A failure names it, and not the draft."""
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


@contextmanager
def _turn(folder: Path) -> Iterator[None]:
    """The system releases the lock of a run that dies. A run that ends removes the folder."""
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
