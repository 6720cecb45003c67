"""Reusing what an earlier run computed. The cache's files may be deleted at any moment."""

import hashlib
import io
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
import xxhash
from numpy.typing import NDArray

from datakit.errors import DatakitError
from datakit.runtime.files import local_folder
from datakit.runtime.libraries import code_version
from datakit.runtime.paths import LOCAL_FOLDER, project_root

Positions = NDArray[np.int64]

KEY = "key"
# A killed run loses no more work than this.
_SECONDS_BETWEEN_WRITES = 2.0
# Reading or writing a segment holds several copies of it.
_SEGMENT_BYTES = 4 << 20
# Segments below this size are merged, so that many small runs do not leave many files.
_SMALL_SEGMENT_BYTES = 1 << 16
_SEGMENT_NAME = re.compile(r"[0-9a-f]{16}-[0-9a-f]{32}\.arrow")
CACHE_VARIABLE = "DATAKIT_CACHE"
# How the name of a folder of decoded frames starts.
CLIPS_FOLDER = "decoded-clips-"

_open: ContextVar[tuple[Path, dict[str, "Cache"]] | None] = ContextVar("cache", default=None)
_temporary: ContextVar[Mapping[str, "Cache"] | None] = ContextVar("temporary", default=None)


class Cache:
    """The results of one pure function, each under a `key` that covers all that it depends on.

    Rows are stored in segments, each named after the code's version and its own checksum. A
    segment that is missing or damaged only means that its rows are computed again. Without a
    `folder` nothing is remembered. Threads may share it.
    """

    def __init__(self, folder: Path | None = None, version: str = "") -> None:
        self._folder, self._version = folder, version
        self._lock = threading.RLock()
        self._waiting: list[pl.DataFrame] = []
        self._waiting_bytes = 0
        self._written: set[Path] = set()
        self._written_at = time.monotonic()
        self._segments: list[Path] = []
        self._used: list[NDArray[np.bool_]] = []
        self._index = pl.DataFrame()
        self._include(file for file in self._files() if file.name.startswith(version))

    def _include(self, files: Iterable[Path]) -> None:
        parts = [] if self.is_empty else [self._index]
        for file in files:
            if (keys := self._read(file, columns=[KEY])) is not None:
                segment = pl.lit(len(self._segments), pl.UInt32)
                parts.append(keys.with_columns(segment=segment).with_row_index("row"))
                self._segments.append(file)
                self._used.append(np.zeros(len(keys), bool))
        self._index = pl.concat(parts) if parts else self._index

    def include_kept(self) -> None:
        """Let this run recall what it has stored itself. `tidy` forgets what it then does not."""
        with self._lock:
            self.flush()
            self._include(sorted(self._written - set(self._segments)))
            self._written.clear()

    @property
    def is_kept(self) -> bool:
        return self._folder is not None

    @property
    def is_empty(self) -> bool:
        return self._index.is_empty()

    def recall(self, keys: pl.Series) -> Iterator[tuple[Positions, pl.DataFrame]]:
        """What earlier runs stored under any of `keys`, in parts, with its positions in `keys`."""
        if self.is_empty:
            return
        asked = keys.alias(KEY).to_frame().with_row_index("position")
        found = asked.join(self._index, on=KEY, maintain_order="left").drop(KEY)
        found = found.filter(pl.col("position").is_first_distinct())
        for (segment,), some in found.group_by("segment"):
            if (rows := self._read(self._segments[segment])) is not None:
                self._used[segment][some["row"].to_numpy()] = True
                yield some["position"].cast(pl.Int64).to_numpy(), rows.drop(KEY)[some["row"]]

    def get_or_compute(
        self, keys: pl.Series, compute: Callable[[Positions], Iterator[pl.DataFrame]]
    ) -> Iterator[tuple[Positions, pl.DataFrame]]:
        """Yield a row for each key, in parts with their positions, and store the new ones.

        `compute` yields the rows of the positions that it is given, in order. If they have a `key`
        column, they are stored under that instead, and not at all where it is null.
        """
        is_new = np.ones(len(keys), bool)
        for positions, rows in self.recall(keys):
            is_new[positions] = False
            yield positions, rows
        new, start = np.flatnonzero(is_new), 0
        for rows in compute(new) if len(new) or keys.is_empty() else ():
            positions, start = new[start : start + len(rows)], start + len(rows)
            keyed = rows if KEY in rows else rows.with_columns(keys[positions].alias(KEY))
            kept = keyed.filter(keyed[KEY].is_not_null()) if keyed[KEY].has_nulls() else keyed
            self.keep(kept[KEY], kept.drop(KEY))
            yield positions, keyed.drop(KEY)

    def table(
        self, keys: pl.Series, compute: Callable[[Positions], Iterator[pl.DataFrame]]
    ) -> pl.DataFrame:
        """The rows of `get_or_compute` as one table, in the order of `keys`."""
        return in_order(self.get_or_compute(keys, compute))

    def keep(self, keys: pl.Series, rows: pl.DataFrame) -> None:
        """Store each row under its key, for later runs."""
        if not self.is_kept or keys.is_empty():
            return
        with self._lock:
            self._waiting.append(pl.DataFrame([keys.alias(KEY), *rows]))
            self._waiting_bytes += int(self._waiting[-1].estimated_size())
            is_due = time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES
            if is_due or self._waiting_bytes > _SEGMENT_BYTES:
                self.flush()

    def flush(self) -> None:
        with self._lock:
            if not self._waiting:
                return
            stream = io.BytesIO()
            pl.concat(self._waiting, rechunk=True).write_ipc(stream)
            self._waiting, self._waiting_bytes, self._written_at = [], 0, time.monotonic()
            data = stream.getbuffer()
            name = f"{self._version}-{xxhash.xxh3_128_hexdigest(data)}.arrow"
            file = Path(self._folder or "", name)
            # A full or read-only disk may cost a head start, but must not stop this run.
            with suppress(OSError):
                self._store(file, data)
            self._written.add(file)

    def tidy(self) -> None:
        """Forget all that this run neither recalled nor stored."""
        whole = set()
        for file, used in zip(self._segments, self._used, strict=True):
            with suppress(OSError):
                if used.all() and file.stat().st_size > _SMALL_SEGMENT_BYTES:
                    whole.add(file)
                elif used.any() and (rows := self._read(file)) is not None:
                    rows = rows.filter(used)
                    self.keep(rows[KEY], rows.drop(KEY))
        self.flush()
        for file in set(self._files()) - whole - self._written:
            with suppress(OSError):
                file.unlink()

    def _files(self) -> list[Path]:
        files = self._folder.glob("*.arrow") if self._folder else ()
        return sorted(file for file in files if _SEGMENT_NAME.fullmatch(file.name))

    def _read(self, file: Path, *, columns: list[str] | None = None) -> pl.DataFrame | None:
        with suppress(OSError):
            data = self._stored(file)
            if file.stem.endswith(xxhash.xxh3_128_hexdigest(data)):
                return pl.read_ipc(data, columns=columns).rechunk()
        return None

    def _store(self, file: Path, data: memoryview) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)

    def _stored(self, file: Path) -> bytes:
        return file.read_bytes()


class TemporaryCache(Cache):
    """A cache for one run, with its segments end to end in an open, unbuffered `spool`.

    In a `tempfile.TemporaryFile`, nothing is left of it even when the run is killed.
    """

    def __init__(self, spool: IO[bytes]) -> None:
        super().__init__()
        self._spool = spool
        self._places: dict[Path, tuple[int, int]] = {}

    @property
    def is_kept(self) -> bool:
        return True

    def _store(self, file: Path, data: memoryview) -> None:
        self._places[file] = self._spool.seek(0, os.SEEK_END), len(data)
        self._spool.write(data)

    def _stored(self, file: Path) -> bytes:
        start, size = self._places[file]
        with self._lock:
            self._spool.seek(start)
            return self._spool.read(size)


def in_order(found: Iterable[tuple[Positions, pl.DataFrame]]) -> pl.DataFrame:
    """Join the parts that `get_or_compute` yields, in the order of their positions."""
    places, parts = zip(*found, strict=True)
    order = np.concatenate(places)
    rows: pl.DataFrame = pl.concat(parts, rechunk=False)
    return rows.rechunk() if (order[:-1] < order[1:]).all() else rows[order.argsort()]


def cache_folder(directory: Path) -> Path | None:
    """The cache of a command that writes into `directory`: its project's, or else its own."""
    if given := os.environ.get(CACHE_VARIABLE):
        return None if given == "off" else Path(given)
    return (project_root(directory) or directory) / LOCAL_FOLDER / "cache"


def cached_files(folder: Path) -> list[Path]:
    """The files that datakit stored in a cache. A folder that the user named may hold others."""
    segments = (file for file in folder.glob("*/*/*.arrow") if _SEGMENT_NAME.fullmatch(file.name))
    return sorted([*segments, *folder.glob(f"{CLIPS_FOLDER}*/*.npy")])


@contextmanager
def caching(directory: Path | str, dataset: str, *, tidy: bool = True) -> Iterator[None]:
    """Let ingest and link, in this block, reuse what they computed in an earlier one.

    Args:
        directory: Where the results go. The cache lies in its project, or else inside it.
        dataset: Any name, under which the results are stored.
        tidy: When the block succeeds, delete the results that it did not need.
    """
    folder = cache_folder(Path(directory))
    if folder is None:
        yield
        return
    caches: dict[str, Cache] = {}
    token = _open.set((folder / hashlib.sha256(os.fsencode(dataset)).hexdigest()[:16], caches))
    try:
        yield
        for each in caches.values() if tidy else ():
            each.tidy()
    finally:
        _open.reset(token)
        for each in caches.values():
            each.flush()


@contextmanager
def remembering(*names: str) -> Iterator[None]:
    """Where no cache is open, let these caches last for the block, so that its steps share work."""
    with ExitStack() as stack:
        caches = dict(_temporary.get() or {})
        for name in set(names) - caches.keys():
            caches[name] = TemporaryCache(stack.enter_context(tempfile.TemporaryFile(buffering=0)))
        stack.callback(_temporary.reset, _temporary.set(caches))
        yield


def open_cache(name: str, *, depends_on: tuple[str, ...]) -> Cache:
    """The cache `name` of the enclosing `caching` block, for this version of these modules."""
    if (opened := _open.get()) is None:
        return (_temporary.get() or {}).get(name) or Cache()
    folder, caches = opened
    if name not in caches:
        if (local := folder.parent.parent).name == LOCAL_FOLDER:
            with suppress(OSError, DatakitError):
                local_folder(local.parent)
        # Two threads may open it at once, and must get the same one.
        caches.setdefault(name, Cache(folder / name, code_version(*depends_on)))
    return caches[name]
