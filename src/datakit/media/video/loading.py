"""A manifest's clips in row order, checked against the recorded SHA-256."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np
import polars as pl
from PIL import Image, ImageOps

from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.manifest.ids import sample_ids
from datakit.media.locating import locate
from datakit.media.members import UnreadableMedia
from datakit.media.pixels import Pixels
from datakit.media.video.clip import Clip, span_paths, span_recordings, with_clip_columns
from datakit.media.video.decoding import decoded_frames
from datakit.media.video.describing import describe_clips
from datakit.media.video.frames import sample_frames
from datakit.media.video.watching import Watch, Watcher, current_watcher
from datakit.runtime.parallel import MAX_THREADS, job_count, map_batches

Result = TypeVar("Result")

# The grey that Bukva's models are padded with.
PADDING = 114
_BATCH_CLIPS = 4


def read_clips(manifest: Manifest) -> Iterator[Clip]:
    """Find each sample's clip, for `read_frames` and `sample_frames` to decode.

    Args:
        manifest: The samples. Their media must be readable.

    Yields:
        A `Clip` for each row, in order.

    Raises:
        InputError: A sample is no clip, or its file is missing, changed or damaged.
    """
    for sample in locate(manifest):
        if sample.clip is None:
            remedy = "Give a dataset of videos, or leave its images out."
            raise InputError("This is not a clip.", remedy=remedy, file=sample.path)
        yield sample.clip


def _each(function: Callable[[Clip], Result], clips: list[Clip]) -> list[Result]:
    return [function(clip) for clip in clips]


def map_clips(
    manifest: Manifest,
    function: Callable[[Clip], Result],
    *,
    description: str,
    threads: bool = False,
) -> Iterator[Result]:
    """Yield `function(clip)` for each sample. It must pickle, to run in the pool."""
    clips, total = read_clips(manifest), -(-len(manifest) // _BATCH_CLIPS)
    batches = (list(islice(clips, _BATCH_CLIPS)) for _ in range(total))
    each = partial(_each, function)
    results = map_batches(each, batches, description=description, total=total, threads=threads)
    return chain.from_iterable(results)


def _watched(watch: Watch, clip: Clip) -> Any:
    return watch(clip, decoded_frames(clip))


def watch_clips(manifest: Manifest, watch: Watch) -> Iterator[Any]:
    """Yield `watch(clip, frames)` for each sample. Those that it saw at ingest are not decoded."""
    stretch = pl.col("sign_start").fill_null(0), pl.coalesce("sign_end", "frames")
    keys = with_clip_columns(manifest.samples).select("sha256", *stretch).rows()
    watcher = current_watcher()
    seen = watcher if watcher and watcher.watch == watch else Watcher(watch)
    unseen = manifest.filter(pl.Series([key not in seen for key in keys], dtype=pl.Boolean))
    threads = job_count() <= MAX_THREADS
    found = map_clips(
        unseen, partial(_watched, watch), description="Reading clips", threads=threads
    )
    for key in keys:
        yield seen[key] if key in seen else next(found)
    # This ends the threads and the progress bar.
    yield from found


def padded_square(pixels: Pixels, size: int) -> Pixels:
    """An RGB frame scaled to fit a square, centred, with `PADDING` around it."""
    image = Image.fromarray(pixels)
    return np.asarray(ImageOps.pad(image, (size, size), color=(PADDING,) * 3))


def _squares(count: int, size: int, clip: Clip) -> Pixels:
    return np.stack([padded_square(f, size) for f in sample_frames(clip, count, max_side=size)])


def load_clips(manifest: Manifest, frames: int, size: int) -> Pixels:
    """Load evenly spread frames of every clip, padded to squares.

    Args:
        manifest: The samples. Their media must be readable.
        frames: How many to take from each clip's sign interval, or else from the whole.
        size: The side of the square.

    Returns:
        An array of uint8, (samples, frames, size, size, 3).

    Raises:
        InputError: A sample is no clip, or its file is missing, changed or damaged.
    """
    pixels = np.empty((len(manifest), frames, size, size, 3), np.uint8)
    squares = map_clips(manifest, partial(_squares, frames, size), description="Loading clips")
    for row, clip in enumerate(squares):
        pixels[row] = clip
    return pixels


def cut_spans(manifest: Manifest, starts: pl.Series, ends: pl.Series) -> Manifest:
    """Make a span of each clip into a sample, without writing any file.

    Args:
        manifest: The samples. Their media must be readable.
        starts: Each span's first frame.
        ends: The frame after each span's last.

    Returns:
        The spans, measured afresh and with ids of their own. Sign intervals move with the cut.

    Raises:
        InputError: A sample is no readable clip, or a span is empty or ends after its video.
    """
    cuts = []
    for clip, start, end in zip(read_clips(manifest), starts, ends, strict=True):
        cut = clip.part(start, end)
        sign = clip.sign and (max(clip.sign[0] - start, 0), min(clip.sign[1], end) - start)
        cuts.append(Clip(cut.video, cut.start, cut.end, sign))
    described = describe_clips(cuts)
    for cut, problem in zip(cuts, described["problem"], strict=True):
        if problem:
            raise UnreadableMedia(problem, file=cut.video.name)
    samples = with_clip_columns(manifest.samples).with_columns(described.drop("problem"))
    ids = pl.Series(sample_ids(samples.select(span_paths()).to_series()), dtype=pl.String)
    return manifest.with_samples(samples.with_columns(span_recordings(), sample_id=ids))
