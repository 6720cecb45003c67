"""The content columns of a manifest, for image files and for rows of pixel tables."""

import hashlib
import json
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import Image

from datakit.media.decoding import (
    SMALL_PIXELS,
    ImageFilePages,
    Page,
    decode_quietly,
    decode_small_png,
    decodes_smaller,
    decoding_many,
    decoding_one,
    has_image_signature,
    open_picture,
)
from datakit.media.extracts import READ_SIDE, Extract, Harvest, unread_extracts
from datakit.media.hashing import SCAN_COLUMNS, Descriptions, sha256_of_each, values_sha256
from datakit.media.loading import Picture, shrink_picture, small_picture
from datakit.media.members import Member, UnreadableMedia, damaged, typical_size
from datakit.media.pixel_arrays import ArrayPixels
from datakit.media.pixel_tables import RowBlock, open_pixel_table, read_blocks
from datakit.media.remote import fetched
from datakit.media.scans import HEAD_BYTES, Scan
from datakit.media.stores import Store
from datakit.runtime.cache import Cache, open_cache
from datakit.runtime.parallel import (
    MAX_THREADS,
    as_a_worker,
    job_count,
    map_batches,
    scheduler_address,
)
from datakit.tables.streams import DAMAGE

Result = TypeVar("Result")

_BATCH_BYTES = 1 << 20
# A batch's files are downloaded side by side, which hides the wait for each.
_REMOTE_BATCH_BYTES = 16 << 20
_BATCH_FILES = 1024
# Below this size, the interpreter's share of the work leaves threads nothing to gain.
_THREADED_FILE_BYTES = 4096
Item = TypeVar("Item")

# What decides an image's description, beside its bytes.
IMAGE_CODE = ("datakit.media", "PIL", "numpy")


@dataclass(frozen=True)
class PixelRows:
    """A pixel table's rows: the columns of `describe_image_files` with `row`, and its own `fields`.

    `class_names` lists the declared classes of each field that the file stored as numbers.
    `partners` are the files beside an .npy that gave its fields.
    """

    described: pl.DataFrame
    fields: pl.DataFrame
    class_names: Mapping[str, Sequence[str]]
    partners: Sequence[str] = ()


class _Collector:
    """Describes large images at once, and small ones together, size by size.

    With `keeps_pictures`, `pictures` gets what `map_pictures` would decode from each file.
    """

    def __init__(self, count: int, *, keeps_pictures: bool = False) -> None:
        self.descriptions, self._keeps_pictures = Descriptions(count), keeps_pictures
        self.pictures: dict[int, Picture] = {}
        self._small: defaultdict[tuple[int, ...], dict[int, bytes]] = defaultdict(dict)

    def add_file(self, position: int, data: bytes, sha256: str) -> None:
        if (pixels := decode_small_png(data)) is not None:
            self._small[pixels.shape][position] = pixels.tobytes()
            if self._keeps_pictures:
                self.pictures[position] = shrink_picture(pixels, READ_SIDE)
            return
        file = open_picture(data)
        if isinstance(file, Scan):
            with decoding_one():
                self.descriptions.add_scan(position, file)
        elif file.has_more or not file.is_whole:
            self.descriptions.add_file(position, file, sha256)
        else:
            self.add(position, file.first)
        if self._keeps_pictures:
            decode = partial(_picture_of, data, file)
            self.pictures[position] = small_picture(decode(READ_SIDE), READ_SIDE, decode)

    def add(self, position: int, page: Page) -> None:
        image = page.preview
        if page.values is not None:
            self.descriptions.add_pages({position: page})
        elif image.width * image.height > SMALL_PIXELS:
            self.descriptions.add_image(position, image)
        else:
            shape = (image.height, image.width, *([3] if image.mode == "RGB" else []))
            self._small[shape][position] = image.tobytes()

    def frame(self) -> pl.DataFrame:
        for shape, pixels in self._small.items():
            stack = np.frombuffer(b"".join(pixels.values()), np.uint8).reshape(-1, *shape)
            self.descriptions.add_stack(list(pixels), stack)
        return self.descriptions.frame()


def _picture_of(data: bytes, file: ImageFilePages | Scan, side: int) -> Image.Image:
    """What `decode_quietly` gives for linking. Only a large JPEG is decoded anew, and smaller."""
    if isinstance(file, ImageFilePages) and decodes_smaller(data, file.first.preview.size, side):
        return decode_quietly(data, enough=side, for_linking=True)
    with decoding_one():
        return file.picture(for_linking=True)


def describe_images(images: Iterable[Image.Image]) -> pl.DataFrame:
    """The hashes, size and blankness of each image, one row an image."""
    images = list(images)
    collector = _Collector(len(images))
    for position, image in enumerate(images):
        collector.add(position, Page.of(image))
    return collector.frame()


def _with_content(
    pixels: pl.DataFrame, digests: Sequence[str | None], problems: Mapping[int, str]
) -> pl.DataFrame:
    reasons = [problems.get(position) for position in range(len(digests))]
    first, last = pl.Series("sha256", digests, pl.String), pl.Series("problem", reasons, pl.String)
    return pl.DataFrame([first, *pixels, last])


def _describe_members(
    extracts: Sequence[Extract], members: Sequence[Member]
) -> tuple[pl.DataFrame, Harvest]:
    collector = _Collector(len(members), keeps_pictures=bool(extracts))
    digests: list[str | None] = [None] * len(members)
    problems: dict[int, str] = {}
    for position, member in enumerate(fetched(members)):
        try:
            data = member.read()
            digests[position] = sha256 = hashlib.sha256(data).hexdigest()
            collector.add_file(position, data, sha256)
        except UnreadableMedia as problem:
            problems[position] = problem.reason
    described = collector.frame().hstack(collector.descriptions.scan_columns())
    return _with_content(described, digests, problems), Harvest.of(extracts, collector.pictures)


def _without_empty_scan_columns(described: pl.DataFrame) -> pl.DataFrame:
    return described if described["scan_format"].count() else described.drop(SCAN_COLUMNS.names())


def _describe_with_keys(members: Sequence[Member]) -> Iterator[pl.DataFrame]:
    describe, start = partial(_describe_members, unread_extracts()), 0
    for rows, harvest in map_members(describe, members, doing="Reading images"):
        harvest.keep(rows)
        tags = pl.Series(
            "key", [each.tag for each in members[start : start + len(rows)]], pl.String
        )
        start += len(rows)
        yield pl.DataFrame([*rows, tags.zip_with(tags.is_not_null(), rows["sha256"])])


def _quietly(function: Callable[[Sequence[Member]], Result], members: Sequence[Member]) -> Result:
    with decoding_many():
        return function(members)


def _content_keys(members: Sequence[Member]) -> list[str | None]:
    return [content_key(member) for member in members]


def map_members(
    function: Callable[[Sequence[Member]], Result], members: Sequence[Member], *, doing: str
) -> Iterator[Result]:
    size = typical_size(members)
    batch_bytes = _REMOTE_BATCH_BYTES if members and members[0].is_remote else _BATCH_BYTES
    step = min(max(batch_bytes // size, 1), _BATCH_FILES)
    batches = [members[start : start + step] for start in range(0, len(members), step)] or [[]]
    if size >= _THREADED_FILE_BYTES and len(batches) > 1 and job_count() <= MAX_THREADS:
        with decoding_many():
            yield from map_batches(function, batches, description=doing, threads=True)
    else:
        yield from map_batches(partial(_quietly, function), batches, description=doing)


def content_keys(members: Sequence[Member]) -> Iterable[str | None]:
    if all(member.tag for member in members):
        return _content_keys(members)
    return chain.from_iterable(map_members(_content_keys, members, doing="Looking for changes"))


def describe_image_files(store: Store, names: Sequence[str]) -> pl.DataFrame:
    """One row a name: path, sha256, the columns of `describe_images`, any scans', and problem."""
    members = [store.find(name) for name in names]
    known = open_cache("images", depends_on=IMAGE_CODE)
    described = described_once(known, members, keys=content_keys, describe=_describe_with_keys)
    described = _without_empty_scan_columns(described)
    return described.insert_column(0, pl.Series("path", names, pl.String))


def _describe_block(
    extracts: Sequence[Extract], block: RowBlock
) -> tuple[pl.DataFrame, Harvest, pl.DataFrame]:
    if not isinstance(block.images, np.ndarray):
        return *_describe_members(extracts, block.images), block.fields
    count = len(block.images)
    good = [position for position in range(count) if position not in block.problems]
    plain = [position for position in good if position not in block.stored]
    descriptions = Descriptions(count)
    descriptions.add_stack(plain, block.images[plain])
    digests: list[str | None] = [None] * count
    for position, digest in zip(good, sha256_of_each(block.images[good]), strict=True):
        digests[position] = digest
    pages = {at: Page(Image.fromarray(block.images[at]), v) for at, v in block.stored.items()}
    if pages:
        descriptions.add_pages(pages)
    for position, page in pages.items():
        # Or different pictures whose previews are alike would pass for equal bytes.
        if page.is_lost or page.is_blank:
            digests[position] = values_sha256(block.stored[position])
    described = descriptions.frame().hstack(descriptions.scan_columns())
    pictures = {at: shrink_picture(block.images[at], READ_SIDE) for at in plain if extracts}
    harvest = Harvest.of(extracts, pictures)
    return _with_content(described, digests, block.problems), harvest, block.fields


def describe_rows(store: Store, name: str) -> PixelRows:
    """Describe every row of a pixel table, a block at a time."""
    known, member = (
        open_cache("tables", depends_on=(*IMAGE_CODE, "datakit.tables")),
        store.member(name),
    )
    # The labels of an .npy lie in other files, which its own content says nothing about.
    content = streamed_key(member) if known.is_kept and not name.endswith(".npy") else None
    key = pl.Series([f"{name} {content}"])
    for _, stored in known.recall(key):
        described, fields, class_names = stored.row(0)
        return PixelRows(pl.read_ipc(described), pl.read_ipc(fields), json.loads(class_names))
    rows = _describe_table(store, name)
    if content and not rows.described["problem"].count():
        frames = [frame.write_ipc(None).getvalue() for frame in (rows.described, rows.fields)]
        class_names = json.dumps({field: list(names) for field, names in rows.class_names.items()})
        known.keep(key, pl.DataFrame([[*frames, class_names]], orient="row"))
    return rows


def _describe_table(store: Store, name: str) -> PixelRows:
    table = open_pixel_table(store, name)
    describe, parts = partial(_describe_block, unread_extracts()), []
    with decoding_many():
        for described, harvest, fields in map_batches(
            describe, read_blocks(table, name), description=f"Reading {name}", threads=True
        ):
            harvest.keep(described)
            parts.append((described, fields))
    parts = parts or [(_describe_members((), [])[0], pl.DataFrame())]
    described = pl.concat([described for described, _ in parts], rechunk=True).select(
        pl.repeat(name, pl.len()).alias("path"), pl.int_range(pl.len()).alias("row"), pl.all()
    )
    # Where one array of an .npz has no fields, its rows still need their place.
    filled = [
        f.with_columns(_row=d["sha256"]) if f.width else d.select(_row="sha256") for d, f in parts
    ]
    fields = pl.concat(filled, how="diagonal_relaxed", rechunk=True).drop("_row")
    partners = table.partners() if isinstance(table, ArrayPixels) and name.endswith(".npy") else ()
    files = [posixpath.join(posixpath.dirname(name), partner) for partner in partners]
    return PixelRows(_without_empty_scan_columns(described), fields, table.class_names, files)


def looks_like_image(store: Store, name: str) -> bool:
    """Whether a file starts as an image does, whatever its name."""
    try:
        with store.open(name) as stream:
            return has_image_signature(stream.read(HEAD_BYTES))
    except DAMAGE as error:
        raise damaged(error, file=name) from error


def content_key(member: Member) -> str | None:
    """A key that changes whenever the content does, or None for a file that cannot be read.

    A file on disk is always read: its size and times can all stay as they were.
    """
    with suppress(UnreadableMedia):
        return member.tag or hashlib.sha256(member.read()).hexdigest()
    return None


def streamed_key(member: Member) -> str | None:
    """Compute the `content_key` of a file that may not fit in memory."""
    with suppress(UnreadableMedia):
        return member.tag or member.sha256()
    return None


def described_once(
    cache: Cache,
    items: Sequence[Item],
    *,
    keys: Callable[[Sequence[Item]], Iterable[str | None]],
    describe: Callable[[Sequence[Item]], Iterable[pl.DataFrame]],
) -> pl.DataFrame:
    """A row for each item, from the cache where it knows the item's key.

    `describe` yields the rows of some items in their order, with a `problem`, and with the `key`
    of the very bytes that it read, so that a file that changes meanwhile misleads no later run.
    """

    def compute(new: NDArray[np.int64]) -> Iterator[pl.DataFrame]:
        asked, start = [items[at] for at in new.tolist()], 0
        for rows in describe(asked):
            if scheduler_address() and rows["problem"].count():
                # A worker may lack a disk that this machine has, so only this one condemns a file.
                with as_a_worker():
                    rows = pl.concat(describe(asked[start : start + len(rows)]))
            start += len(rows)
            # A problem may pass, as a lack of memory does.
            if rows["problem"].count():
                rows = rows.with_columns(key=pl.when(pl.col("problem").is_null()).then("key"))
            yield rows

    known = [None] * len(items) if cache.is_empty else list(keys(items))
    return cache.table(pl.Series(known, dtype=pl.String), compute)
