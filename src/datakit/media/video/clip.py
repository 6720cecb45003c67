"""What a manifest says about a clip. Nothing here loads a decoder."""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from datakit.manifest.ids import known_ids
from datakit.media.kinds import VIDEO, has_kind
from datakit.media.members import Member, Spool, damaged
from datakit.tables.streams import DAMAGE

# Frames count from 0, and an end is the first frame that is left out. A span counts the file's
# frames, and a sign interval the sample's.
CLIP_COLUMNS = pl.Schema(
    {
        "frames": pl.Int32,
        "fps": pl.Float64,
        "duration": pl.Float64,
        "variable_rate": pl.Boolean,
        "rotation": pl.Int32,
        "brightness": pl.Float64,
        "sign_start": pl.Int32,
        "sign_end": pl.Int32,
        "span_start": pl.Int32,
        "span_end": pl.Int32,
        "file_sha256": pl.String,
    }
)


def is_clip() -> pl.Expr:
    """True for the samples that are a video file, or a span of one."""
    return has_kind(VIDEO).alias("is_clip")


def has_clips(samples: pl.DataFrame) -> bool:
    """Whether any sample is a clip whose file was read."""
    if not set(CLIP_COLUMNS) <= set(samples.columns):
        return False
    return bool(samples.select((is_clip() & pl.col("sha256").is_not_null()).any()).item())


def with_clip_columns(samples: pl.DataFrame) -> pl.DataFrame:
    """Every column of `CLIP_COLUMNS`, null where absent."""
    return samples.with_columns(
        (pl.col(name).cast(dtype, strict=False) if name in samples else pl.lit(None, dtype)).alias(
            name
        )
        for name, dtype in CLIP_COLUMNS.items()
    )


def whole_videos(samples: pl.DataFrame) -> pl.DataFrame:
    """Make each row stand for its whole file. Where it was a span, `frames` becomes unknown."""
    bounds = "span_start", "span_end", "sign_start", "sign_end", "file_sha256"
    return with_clip_columns(samples).with_columns(
        *(pl.lit(None, CLIP_COLUMNS[name]).alias(name) for name in bounds),
        frames=pl.when(pl.col("span_end").is_null()).then("frames"),
        sha256=pl.coalesce("file_sha256", "sha256"),
    )


def span_paths() -> pl.Expr:
    """Give each sample its `path`, followed by any span. Its id is made from this."""
    return pl.coalesce(pl.format("{}#{}-{}", "path", "span_start", "span_end"), "path")


def encoded_paths(samples: pl.DataFrame) -> pl.Series:
    """Give each sample its `path`, or for a span a name that suits `read_encoded`'s MP4."""
    if not has_clips(samples):
        return samples["path"]
    stem = pl.col("path").str.replace(r"\.\w+$", "")
    cut = pl.format("{}-{}-{}.mp4", stem, "span_start", "span_end")
    return samples.select(path=pl.coalesce(cut, "path")).to_series()


def span_recordings() -> pl.Expr:
    """Give each sample its `recording_id`, or else an id shared by all spans of its file."""
    file = pl.coalesce("file_sha256", "sha256")
    is_cut = pl.col("file_sha256").is_not_null().any().over(file)
    shared = pl.coalesce(known_ids("recording_id").min().over(file), "video-" + file.str.head(16))
    recording = pl.coalesce(known_ids("recording_id"), shared)
    return pl.when(is_cut).then(recording).otherwise("recording_id").alias("recording_id")


def span_sha256(file_sha256: str, start: int, end: int) -> str:
    """The `sha256` of a span, from its file's hash and its frames."""
    return hashlib.sha256(f"{file_sha256}:{start}:{end}".encode()).hexdigest()


@dataclass(slots=True)
class Video:
    """A video file, which its spans share. `stamps` caches its frames' timestamps."""

    member: Member
    name: str
    stamps: NDArray[np.int64] | None = field(default=None, repr=False)

    def copied(self) -> "Video":
        """The video in a temporary copy, where jumping about in it is cheap."""
        try:
            with self.member.open() as file:
                return replace(self, member=Spool().copy(file))
        except DAMAGE as error:
            raise damaged(error, file=self.name) from error


@dataclass(frozen=True, slots=True)
class Clip:
    """The frames of a video from `start` up to `end`, where None is the video's end.

    `sign` is counted from `start`. A clip pickles, so any worker can decode it.
    """

    video: Video
    start: int = 0
    end: int | None = None
    sign: tuple[int, int] | None = None

    def part(self, start: int, end: int) -> "Clip":
        """Some of this clip's frames, as a clip."""
        last = self.start + end if self.end is None else min(self.start + end, self.end)
        return Clip(self.video, self.start + start, last)

    def sign_part(self) -> "Clip":
        """The sign interval, or without one the whole clip."""
        return self.part(*self.sign) if self.sign else self
