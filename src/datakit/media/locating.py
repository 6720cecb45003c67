"""Finding the file or row that each sample of a manifest stands for."""

import hashlib
import io
from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np
import polars as pl
from PIL import Image

from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.manifest.schema import RAW
from datakit.media.decoding import Page, decode_quietly, decode_small_png
from datakit.media.hashing import values_sha256
from datakit.media.kinds import View
from datakit.media.members import InMemory, Member, Spool, Unreadable, UnreadableMedia
from datakit.media.pixel_tables import COLUMN_OF_TABLE, open_pixel_table, read_blocks
from datakit.media.pixels import Pixels, Values
from datakit.media.stores import Store, open_store
from datakit.media.video.clip import Clip, Video, has_clips, is_clip
from datakit.runtime.text import counted, listed

_RESTORE = "Restore it, give the right copy with --media, or ingest the dataset again."
_CHANGED = "It has changed since it was ingested."


@dataclass(slots=True)
class Content:
    """An encoded file, or with a `shape`, bare pixels.

    A row that 8 bits do not hold whole has its `stored` values too, as an .npy file.
    """

    member: Member
    shape: tuple[int, ...] | None = None
    stored: Member | None = None

    @classmethod
    def of_row(cls, pixels: Pixels, values: Values | None) -> "Content":
        content = cls(InMemory(pixels.tobytes()), pixels.shape)
        if values is not None:
            np.save(file := io.BytesIO(), values)
            content.stored = InMemory(file.getvalue())
        return content

    def values(self) -> Values | None:
        return None if self.stored is None else np.load(io.BytesIO(self.stored.read()))


@dataclass(slots=True)
class Sample:
    path: str
    row: int | None
    sha256: str | None
    content: Content
    clip: Clip | None = None

    def read(self, *, for_linking: bool = False) -> bytes | Pixels:
        """The file's bytes or the row's pixels, provided that they are what was ingested."""
        try:
            data = self.content.member.read()
        except UnreadableMedia as problem:
            raise self.error(problem.cause) from problem
        shape, values = self.content.shape, self.content.values()
        is_same = self.sha256 in (None, hashlib.sha256(data).hexdigest())
        if not is_same and (values is None or values_sha256(values) != self.sha256):
            raise self.error(_CHANGED)
        if shape is None:
            return data
        pixels = np.frombuffer(data, np.uint8).reshape(shape)
        if values is None:
            return pixels
        return np.asarray(Page(Image.fromarray(pixels), values).picture(for_linking=for_linking))

    def picture(self, view: View) -> Pixels | Image.Image:
        """The picture in an image file or a row, for a caller inside `decoding_many`."""
        if not isinstance(data := self.read(for_linking=view.for_linking), bytes):
            return data
        if (pixels := decode_small_png(data)) is not None:
            return pixels
        try:
            return decode_quietly(data, enough=view.max_side, for_linking=view.for_linking)
        except UnreadableMedia as problem:
            raise self.error(problem.cause) from problem

    def error(self, cause: str) -> InputError:
        where = self.path if self.row is None else f"{self.path}, row {self.row}"
        return InputError(cause, remedy=_RESTORE, file=where)


class _Cursor:
    """Serves a table's rows in any order from one pass, spooling the wanted rows that it passes."""

    def __init__(self, store: Store, name: str, wanted: Counter[int], spool: Spool) -> None:
        self._wanted, self._spool = wanted, spool
        self._rows = self._wanted_rows(store, name, last=max(wanted))
        self._kept: dict[int, Content] = {}

    def _wanted_rows(self, store: Store, name: str, *, last: int) -> Iterator[tuple[int, Content]]:
        start = 0
        for block in read_blocks(open_pixel_table(store, name), name):
            for at in range(len(block.images)):
                if start + at not in self._wanted:
                    continue
                image = block.images[at]
                if at in block.problems:
                    yield start + at, Content(Unreadable(block.problems[at]))
                elif isinstance(image, Member):
                    yield start + at, Content(image)
                else:
                    yield start + at, Content.of_row(image, block.stored.get(at))
            start += len(block.images)
            if start > last:
                return

    def _keep(self, row: int, content: Content) -> None:
        if isinstance(content.member, InMemory):
            stored = content.stored and self._spool.append(content.stored.read())
            content = Content(self._spool.append(content.member.data), content.shape, stored)
        self._kept[row] = content

    def take(self, row: int) -> Content:
        if row not in self._kept:
            for passed, content in self._rows:
                if passed == row and self._wanted[row] == 1:
                    return content
                self._keep(passed, content)
                if passed == row:
                    break
        return self._kept.get(row) or Content(Unreadable("the table no longer has this row"))

    def finish(self) -> None:
        """Spool the rest, so that only one table is ever open."""
        for row, content in self._rows:
            self._keep(row, content)


def _same_content(store: Store, name: str, sha256: str | None) -> bool:
    with suppress(UnreadableMedia):
        return sha256 == store.member(name).sha256()
    return False


def _names_in(store: Store, samples: pl.DataFrame) -> dict[str, str]:
    """Each path's name in the store.

    A dataset that gains or loses a top folder has another wrapper, which shifts every name alike.
    """
    paths = samples["path"].unique(maintain_order=True).to_list()
    missing = [path for path in paths if path not in store]
    if not missing:
        return {path: path for path in paths}
    full_names = {f"/{store.full_name(name)}": name for name in store.names}
    probe = f"/{missing[0]}"
    sha256 = samples.filter(pl.col("path") == missing[0])["sha256"][0]
    fits = [full for full in full_names if full.endswith(probe)]
    fits.sort(key=lambda full: not _same_content(store, full_names[full], sha256))
    for prefix in (full.removesuffix(probe) for full in fits[:3]):
        if all(f"{prefix}/{path}" in full_names for path in paths):
            return {path: full_names[f"{prefix}/{path}"] for path in paths}
    renamed = _renamed(store, samples, missing)
    if not (missing := [path for path in missing if path not in renamed]):
        return {path: renamed.get(path, path) for path in paths}
    raise InputError(
        f"It lacks {counted(len(missing), 'file')} of the manifest: {listed(missing, most=3)}.",
        remedy=_RESTORE,
        file=store.path,
    )


def _renamed(store: Store, samples: pl.DataFrame, missing: list[str]) -> dict[str, str]:
    """Find missing files by their hash, among the files of their type that no sample names."""
    files = samples.filter(pl.col("path").is_in(missing), pl.col("row").is_null())
    hashes = dict(files.select("path", "file_sha256").drop_nulls().iter_rows())
    wanted, found = {*hashes.values()}, dict[str, str]()
    named, suffixes = {*samples["path"]}, {PurePosixPath(path).suffix.lower() for path in hashes}
    base_names = {PurePosixPath(path).name for path in hashes}
    others = (PurePosixPath(name) for name in store.names if name not in named)
    # A file that only moved keeps its name, so those are read first.
    for file in sorted(others, key=lambda file: file.name not in base_names):
        member = store.member(str(file))
        # A search of a remote store would download all of it.
        if len(found) < len(wanted) and file.suffix.lower() in suffixes and not member.is_remote:
            with suppress(UnreadableMedia):
                if (sha256 := member.sha256()) in wanted:
                    found[sha256] = str(file)
    return {path: found[sha256] for path, sha256 in hashes.items() if sha256 in found}


def _wanted_rows(samples: pl.DataFrame) -> Mapping[tuple[str, str], Counter[int]]:
    rows = samples.drop_nulls("row").group_by("media_root", "path").agg("row")
    return {(root, path): Counter(numbers) for root, path, numbers in rows.iter_rows()}


def _with_columns(store: Store, samples: pl.DataFrame) -> dict[str, str]:
    """Do `_names_in` where a path may also name a column of its table."""
    paths = samples.drop_nulls("row")["path"].unique()
    tables = zip(paths, paths.str.extract(COLUMN_OF_TABLE), strict=True)
    files = {path: table for path, table in tables if table and path not in store}
    names = _names_in(store, samples.with_columns(pl.col("path").replace(files)))
    return names | {path: names[file] + path.removeprefix(file) for path, file in files.items()}


class _Clips:
    """Gives the clips among a manifest's rows, checking each file once however many it holds."""

    def __init__(self, samples: pl.DataFrame) -> None:
        start = pl.col("span_start").fill_null(0)
        self._rows = samples.select(
            is_clip(),
            pl.coalesce("file_sha256", "sha256"),
            start,
            (start + pl.col("frames")).alias("end"),
            "sign_start",
            "sign_end",
        )
        self._videos: dict[tuple[str, str | None], Video] = {}

    def attach(self, sample: Sample, position: int) -> Sample:
        is_video, sha256, start, end, *sign = self._rows.row(position)
        if not is_video:
            return sample
        if (sample.path, sha256) not in self._videos:
            try:
                found = sample.content.member.sha256()
            except UnreadableMedia as problem:
                raise sample.error(problem.cause) from problem
            if sha256 not in (None, found):
                raise sample.error(_CHANGED)
            self._videos[sample.path, sha256] = Video(sample.content.member, sample.path)
        interval = None if None in sign else (sign[0], sign[1])
        return replace(sample, clip=Clip(self._videos[sample.path, sha256], start, end, interval))


def locate(manifest: Manifest) -> Generator[Sample, None, None]:
    """The manifest's samples in row order. Missing files are reported before the first."""
    root = pl.col("media_root").fill_null(RAW)
    samples = manifest.samples.select(root, "path", "row", "sha256")
    if pathless := samples["path"].null_count():
        raise InputError(
            f"It has no file for {counted(pathless, 'sample')}.",
            remedy="Ingest the dataset together with its media.",
            file=manifest.file or manifest.info.name,
        )
    # A span of a video has a hash of its own.
    whole = pl.coalesce(pl.col("^file_sha256$"), "sha256").alias("file_sha256")
    files, stores, names = samples.hstack(manifest.samples.select(whole)), {}, {}
    for (name,), some in files.group_by("media_root", maintain_order=True):
        stores[name] = open_store(manifest.media_path(name))
        names[name] = _with_columns(stores[name], some)
    spool = Spool()
    cursors = {
        (root, path): _Cursor(stores[root], names[root][path], rows, spool)
        for (root, path), rows in _wanted_rows(samples).items()
    }
    current = None
    clips = _Clips(manifest.samples) if has_clips(manifest.samples) else None
    for position, (root, path, row, sha256) in enumerate(samples.iter_rows()):
        if row is None:
            sample = Sample(path, row, sha256, Content(stores[root].member(names[root][path])))
            yield clips.attach(sample, position) if clips else sample
            continue
        cursor = cursors[root, path]
        if current is not None and current is not cursor:
            current.finish()
        current = cursor
        yield Sample(path, row, sha256, cursor.take(row))
