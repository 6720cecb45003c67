"""Change the clips that were kept: trim them, cut "no sign" samples, and convert frame rates."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from datakit import media
from datakit.augment.derivatives import file_writer
from datakit.curation.filters import Funnel, free_root
from datakit.curation.settings import CurateSettings
from datakit.manifest.ids import loose_ids, sample_ids
from datakit.media.stores import open_store
from datakit.media.video.clip import Video, span_paths, span_recordings
from datakit.poses.samples import POSE_PATH, has_own_keypoints, pose_spans
from datakit.runtime.text import counted

_START, _END, _FRAMES = pl.col("sign_start"), pl.col("sign_end"), pl.col("frames")

# 29.97 passes for 30: encoding it again would lose detail to gain one frame in a thousand.
_SAME_RATE = 0.002


def trim(funnel: Funnel) -> None:
    """Trim each clip to its sign, as a span of the raw file. It keeps its id."""
    if longer := funnel.kept.filter(_END - _START < _FRAMES).height:
        _name_recordings(funnel)
        clips = funnel.kept.filter(_END - _START < _FRAMES)
        funnel.update(_cut(funnel, clips, clips["sign_start"], clips["sign_end"]))
        funnel.count("trim", f"Trimmed to the sign: {longer:,}")


def add_no_sign(funnel: Funnel, settings: CurateSettings) -> None:
    """Add samples without a sign, as spans cut from outside the sign intervals."""
    _name_recordings(funnel)
    clips = _choose_no_sign_clips(funnel, settings)
    if clips.height < settings.no_sign:
        funnel.notes.append(
            f"Of {counted(settings.no_sign, 'sample')} without a sign, {clips.height:,} could be "
            "cut: no further clip has enough frames outside a sign interval."
        )
    if clips.height:
        start, end = clips.select(*_idle_frames(settings))
        idle = clips.with_columns(
            sample_id="no_" + pl.col("sample_id"),
            parent_id="sample_id",
            transform=pl.format("frames {} to {}, outside the sign", start, end),
            label=pl.lit(settings.no_sign_label),
            labels=None,
            sign_start=None,
            sign_end=None,
        )
        samples = [funnel.manifest.samples, _cut(funnel, idle, start, end)]
        funnel.manifest = funnel.manifest.with_samples(pl.concat(samples, how="diagonal_relaxed"))
    funnel.count("no-sign", "Samples without a sign", added=clips.height)


def _idle_frames(settings: CurateSettings) -> tuple[pl.Expr, pl.Expr]:
    """Choose a clip's first or last frames, whichever side of the sign has more room.

    They are no more than the sign's, so that length does not give the class away.
    """
    before, after = _START - settings.no_sign_margin, _FRAMES - _END - settings.no_sign_margin
    longest = pl.max_horizontal(_END - _START, settings.no_sign_frames)
    length = pl.min_horizontal(pl.max_horizontal(before, after), longest)
    start = pl.when(before >= after).then(0).otherwise(_FRAMES - length)
    return start.alias("start"), (start + length).alias("end")


def _choose_no_sign_clips(funnel: Funnel, settings: CurateSettings) -> pl.DataFrame:
    """Choose clips at random, but one from every signer before a second from any."""
    start, end = _idle_frames(settings)
    new_id = "no_" + pl.col("sample_id")
    clips = funnel.kept.filter(
        _START.is_not_null(),
        end - start >= settings.no_sign_frames,
        pl.col("label").ne_missing(settings.no_sign_label),
        ~new_id.is_in(funnel.manifest.samples["sample_id"].implode()),
    )
    lots = sample_ids(f"{settings.seed}/{name}" for name in clips["sample_id"])
    is_new = ~new_id.is_in(funnel.preferred)
    clips = clips.sort(is_new, pl.Series(lots, dtype=pl.String))
    turn = pl.int_range(pl.len()).over(loose_ids("signer_id"))
    return clips.sort(is_new, turn, maintain_order=True).head(settings.no_sign)


def _name_recordings(funnel: Funnel) -> None:
    """Give every clip a recording_id, cut or not, as a split by a key needs it throughout."""
    as_cut = funnel.kept.with_columns(file_sha256=pl.coalesce("file_sha256", "sha256"))
    funnel.update(as_cut.select("sample_id", span_recordings()))


def _cut(funnel: Funnel, clips: pl.DataFrame, starts: pl.Series, ends: pl.Series) -> pl.DataFrame:
    if POSE_PATH in clips and "converted_from" in clips:
        clips = _without_earlier_poses(funnel, clips)
    spans = media.cut_spans(funnel.manifest.with_samples(clips), starts, ends)
    return spans.samples.with_columns(clips["sample_id"])


def _without_earlier_poses(funnel: Funnel, clips: pl.DataFrame) -> pl.DataFrame:
    """Drop the poses from before a clip was converted, as a new span counts other frames."""
    is_earlier = pl.col("converted_from").is_not_null() & ~has_own_keypoints()
    if count := clips.select(is_earlier.sum()).item():
        funnel.notes.append(
            f"Cut after a conversion, and so left without poses: {counted(count, 'clip')}. "
            "Extract theirs again with `datakit poses`."
        )
    columns = pl.col("^pose_(path|sha256|start|end)$", "hands_found", "shoulders_found")
    return clips.with_columns(pl.when(~is_earlier).then(columns))


def convert(funnel: Funnel, archive: Path, fps: float) -> bool:
    """Point the clips that are not at a steady `fps` to copies that are. False if none is."""
    from datakit.media.video.describing import describe_clips
    from datakit.media.video.loading import map_clips

    is_off = ((pl.col("fps") / fps - 1).abs() > _SAME_RATE) | pl.col("variable_rate")
    clips = funnel.kept.filter(is_off).sort("media_root", "path", "span_start")
    if clips.is_empty():
        return False
    names = [f"{name}.mp4" for name in sample_ids(clips["sample_id"])]
    encoded = map_clips(
        funnel.manifest.with_samples(clips), partial(_at_rate, fps), description="Converting"
    )
    signs = []
    with file_writer(archive) as add:
        for name, (data, sign) in zip(names, encoded, strict=True):
            add(name, data)
            signs.append(sign)
    store, root = open_store(archive), free_root(funnel.manifest, "converted")
    videos = (Video(store.member(name), name) for name in names)
    described = describe_clips(
        [media.Clip(video, sign=sign) for video, sign in zip(videos, signs, strict=True)]
    )
    funnel.update(
        described.drop("problem").with_columns(
            clips["sample_id"],
            media_root=pl.lit(root),
            path=pl.Series(names),
            converted_from=clips.select(span_paths()).to_series(),
            **(clips.select(pose_spans()).to_dict() if POSE_PATH in clips else {}),
        )
    )
    funnel.manifest = funnel.manifest.with_media(archive, root=root)
    funnel.count("fps", f"Converted to {fps:g} fps: {clips.height:,}")
    return True


def _at_rate(fps: float, clip: media.Clip) -> tuple[bytes, tuple[int, int] | None]:
    """Encode a clip as an MP4 at `fps`, and return it with its new sign interval."""
    from datakit.media.video.decoding import frame_times
    from datakit.media.video.frames import encode_clip, frame_count

    times = frame_times(clip.video)
    numbers = np.minimum(clip.start + np.arange(frame_count(clip) + 1), len(times) - 1)
    # Each frame fills the new frames from the one nearest its start up to that nearest its end.
    slots = np.floor((times[numbers] - times[numbers[0]]) * fps + 0.5 + 1e-6).astype(int)
    slots[-1] = max(slots[-1], 1)

    def frames() -> Iterator[NDArray[np.uint8]]:
        for frame, repeats in zip(media.read_frames(clip), np.diff(slots), strict=False):
            yield from [frame.pixels] * repeats

    sign = None
    if clip.sign:
        start = int(min(slots[clip.sign[0]], slots[-1] - 1))
        sign = start, max(int(slots[clip.sign[1]]), start + 1)
    return encode_clip(frames(), fps=fps), sign
