"""Loading a manifest's media in row order, streamed, and checked against the recorded SHA-256."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np
import polars as pl
from PIL import Image

from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.media.decoding import decode_quietly, decoding_many, encode_png, shrink
from datakit.media.kinds import View, kind_of
from datakit.media.locating import Sample, locate
from datakit.media.members import MAX_FILE_BYTES
from datakit.media.pixels import Pixels, resize_grey, to_grey
from datakit.media.remote import fetched
from datakit.media.video.clip import Clip
from datakit.runtime.parallel import MAX_THREADS, job_count, map_batches

Result = TypeVar("Result")
Picture = Pixels | Image.Image

_BATCH_SAMPLES = 512
_BATCH_PIXELS = 8 << 20
# Threads start at once, so they can share even a few images.
_THREADED_BATCH_PIXELS = 1 << 20
# From this size on, nearly all the time goes to the decoder, which lets other threads run.
_THREADED_PIXELS = 1 << 17
# A photograph decoded at this size or more shrinks to nearly the square that the whole would.
_DETAIL_SIDE = 500
_PIXELS_IF_UNKNOWN = 1 << 20
# For linking, a strip that is over this many times as long as wide is shrunk no narrower for it.
_STRIP = 8


def _batch_sizes(manifest: Manifest, most: int = _BATCH_PIXELS) -> list[int]:
    """Runs of samples that are few enough, and small enough, to decode at once."""
    pixels = (pl.col("width").cast(pl.Int64) * pl.col("height")).fill_null(_PIXELS_IF_UNKNOWN)
    cost = pixels.clip(lower_bound=_BATCH_PIXELS // _BATCH_SAMPLES)
    batch = (cost.cum_sum() - cost) // most
    return manifest.samples.select(batch.rle().struct.field("len")).to_series().to_list()


def _batches(manifest: Manifest, sizes: Sequence[int]) -> Iterator[list[Sample]]:
    with closing(locate(manifest)) as samples:
        for size in sizes:
            yield list(islice(samples, size))


def _decode(samples: Sequence[Sample], view: View) -> list[Picture]:
    stills = [sample for sample in samples if not sample.clip]
    for sample, member in zip(stills, fetched([s.content.member for s in stills]), strict=True):
        sample.content.member = member
    with decoding_many():
        return [_show(sample, view) for sample in samples]


def _show(sample: Sample, view: View) -> Picture:
    kind = kind_of(sample.path) if sample.row is None else None
    # Anything else is tried as an image, which also explains what it is instead.
    return kind.show(sample, view) if kind and kind.show else sample.picture(view)


def _image(pixels: Pixels) -> Image.Image:
    mode = "RGB" if pixels.ndim == 3 else "L"
    # Read-only, like any image over a buffer: Pillow copies it before a change.
    return Image.frombuffer(mode, pixels.shape[1::-1], pixels.tobytes(), "raw", mode, 0, 1)


def _images(samples: Sequence[Sample], max_side: int | None) -> list[Image.Image]:
    decoded = _decode(samples, View(max_side))
    return [shrink(_image(i) if isinstance(i, np.ndarray) else i, max_side) for i in decoded]


def read_images(manifest: Manifest, *, max_side: int | None = None) -> Iterator[Image.Image]:
    """Decode each sample to an upright image in mode L or RGB.

    A clip gives the middle frame of its sign interval, or else of the whole. A volume gives its
    middle slice.

    Args:
        manifest: The samples. Their media must be readable.
        max_side: Larger images are shrunk to this width and height.

    Yields:
        An image for each row, in order.

    Raises:
        InputError: A file is missing, has changed since it was ingested, or cannot be decoded.
    """
    for batch in _batches(manifest, _batch_sizes(manifest)):
        yield from _images(batch, max_side)


def _encode_span(clip: Clip, fps: float) -> bytes:
    from datakit.media.video.frames import encode_clip, read_frames

    return encode_clip((frame.pixels for frame in read_frames(clip)), fps=fps)


def read_encoded(manifest: Manifest) -> Iterator[bytes]:
    """Read each sample as the bytes of a file.

    Args:
        manifest: The samples. Their media must be readable.

    Yields:
        Each file's own bytes, in row order. A row of pixels becomes a PNG, a row that is a volume
        an .npy, and a span an MP4.

    Raises:
        InputError: A file is missing, has changed since it was ingested, or is over 2 GiB.
    """
    for row, sample in enumerate(locate(manifest)):
        if sample.clip and manifest.samples.item(row, "span_end") is not None:
            yield _encode_span(sample.clip, manifest.samples.item(row, "fps"))
            continue
        if sample.clip and sample.content.member.size > MAX_FILE_BYTES:
            raise InputError(
                f"A video of over {MAX_FILE_BYTES >> 30} GiB is not exported whole.",
                remedy="Cut it into spans, or convert it to a smaller file with `datakit curate`. "
                "To publish the split without media, add --manifest-only.",
                file=sample.path,
            )
        data = sample.read()
        yield data if isinstance(data, bytes) else encode_png(data)


def _map_samples(
    manifest: Manifest,
    function: Callable[[list[Sample]], Result],
    description: str,
    *,
    threads: bool = False,
) -> Iterator[Result]:
    sizes = _batch_sizes(manifest, _THREADED_BATCH_PIXELS if threads else _BATCH_PIXELS)
    batches = _batches(manifest, sizes)
    with decoding_many() if threads else nullcontext():
        yield from map_batches(
            function, batches, description=description, total=len(sizes), threads=threads
        )


def _suits_threads(manifest: Manifest) -> bool:
    pixels = (pl.col("width").cast(pl.Int64) * pl.col("height")).median().fill_null(0)
    return job_count() <= MAX_THREADS and manifest.samples.select(pixels).item() >= _THREADED_PIXELS


def _apply(
    function: Callable[[list[Image.Image]], Result], max_side: int | None, samples: list[Sample]
) -> Result:
    return function(_images(samples, max_side))


def map_images(
    manifest: Manifest,
    function: Callable[[list[Image.Image]], Result],
    *,
    description: str,
    max_side: int | None = None,
    threads: bool = False,
) -> Iterator[Result]:
    """Yield `function(images)` for consecutive batches. It must pickle, to run in the pool.

    `threads` suits a few hundred images, which would not repay the start of a pool.
    """
    apply = partial(_apply, function, max_side)
    return _map_samples(manifest, apply, description, threads=threads)


def _side_for(picture: Picture, max_side: int) -> int:
    sides = picture.shape[:2] if isinstance(picture, np.ndarray) else picture.size
    return max(max_side, max_side * max(sides) // (_STRIP * min(sides)))


def _shrunk(picture: Picture, side: int) -> Picture:
    if not isinstance(picture, np.ndarray):
        return shrink(picture, side)
    return picture if max(picture.shape) <= side else shrink(_image(picture), side)


def shrink_picture(picture: Picture, max_side: int) -> Picture:
    """Shrink a picture to `max_side`, or a strip to more. An image is changed in place."""
    return _shrunk(picture, _side_for(picture, max_side))


def small_picture(picture: Picture, max_side: int, decode: Callable[[int], Picture]) -> Picture:
    """Shrink what `decode(max_side)` gave. A strip is decoded again, since it needs more."""
    side = _side_for(picture, max_side)
    return _shrunk(decode(side) if side > max_side else picture, side)


def _apply_to_pictures(
    function: Callable[[list[Picture]], Result], max_side: int, samples: list[Sample]
) -> Result:
    def again(sample: Sample, side: int) -> Picture:
        return _decode([sample], View(side, for_linking=True))[0]

    decoded = zip(samples, _decode(samples, View(max_side, for_linking=True)), strict=True)
    return function([small_picture(p, max_side, partial(again, sample)) for sample, p in decoded])


def map_pictures(
    manifest: Manifest,
    function: Callable[[list[Picture]], Result],
    *,
    description: str,
    max_side: int,
) -> Iterator[Result]:
    """Do `map_images` for linking: deep images are stretched, and a stack gives one page.

    What was decoded as a small array stays one, which is much faster.
    """
    apply = partial(_apply_to_pictures, function, max_side)
    return _map_samples(manifest, apply, description, threads=_suits_threads(manifest))


def grey_squares(images: Sequence[Picture], size: int) -> Pixels:
    """Images in grey, stretched to squares with a Lanczos filter: (n, size, size)."""
    arrays = [i if isinstance(i, np.ndarray) else np.asarray(i.convert("L")) for i in images]
    squares = np.empty((len(arrays), size, size), np.uint8)
    alike: dict[tuple[int, ...], list[int]] = {}
    for at, pixels in enumerate(arrays):
        alike.setdefault(pixels.shape, []).append(at)
    for shape, positions in alike.items():
        stack = to_grey(np.stack([arrays[at] for at in positions]))
        squares[positions] = stack if shape[:2] == (size, size) else resize_grey(stack, size)
    return squares


def _detail_for(size: int) -> int:
    return max(4 * size, _DETAIL_SIDE)


def decode_square(data: bytes, size: int) -> Pixels:
    """What `load_pixels` makes of one image file."""
    with decoding_many():
        square: Pixels = grey_squares([decode_quietly(data, enough=_detail_for(size))], size)[0]
    return square


def _load_squares(size: int, samples: list[Sample]) -> Pixels:
    return grey_squares(_decode(samples, View(_detail_for(size))), size)


def load_pixels(manifest: Manifest, size: int) -> Pixels:
    """Load every sample in grey, stretched to a square with a Lanczos filter.

    Args:
        manifest: The samples. Their media must be readable.
        size: The side of the square.

    Returns:
        An array of uint8, (samples, size, size).

    Raises:
        InputError: A file is missing, has changed since it was ingested, or cannot be decoded.
    """
    pixels, start = np.empty((len(manifest), size, size), np.uint8), 0
    for squares in _map_samples(manifest, partial(_load_squares, size), "Loading pixels"):
        pixels[start : start + len(squares)] = squares
        start += len(squares)
    return pixels
