"""One sign interval for each clip, from several annotators' marks."""

from pathlib import Path

import numpy as np
import polars as pl

from datakit import media
from datakit.curation.crowd import clips_named, open_table, people
from datakit.curation.funnel import Funnel, because
from datakit.curation.settings import CurateSettings
from datakit.runtime import counted

_SECONDS = [("start_time", "end_time"), ("begin_time", "end_time")]
_FRAMES = [("start_frame", "end_frame"), ("begin_frame", "end_frame")]
_FRAMES += [("start", "end"), ("begin", "end"), ("sign_start", "sign_end")]
_START, _END = pl.col("start"), pl.col("end")


def read_marks(funnel: Funnel, path: Path, settings: CurateSettings) -> pl.DataFrame:
    """Each annotator's last `start` and `end` for a clip. `timed` ones are in seconds."""
    table = open_table(path)
    if (headers := table.find_together([*_FRAMES, *_SECONDS])) is None:
        raise table.lacks("'start_frame' and 'end_frame', nor 'start_time' and 'end_time'")
    start, end = map(table.numbers if headers in _SECONDS else table.counts, headers)
    table.refuse(start < 0, start, "is negative", remedy="Count from the clip's start.")
    table.refuse(end <= start, end, "is not after the start", remedy="Correct or remove the row.")
    rate = 1.0 if headers in _SECONDS else settings.table_fps
    if headers not in _SECONDS:
        remedy = "For seconds, call the columns start_time and end_time."
        for bound in (start, end):
            table.refuse(bound % 1 != 0, bound, "is not a frame number", remedy=remedy)
    marks = pl.DataFrame(
        {
            "sample_id": clips_named(funnel, table, noun="interval"),
            "person": people(table),
            "start": start / (rate or 1),
            "end": end / (rate or 1),
        }
    ).drop_nulls()
    latest = marks.filter(pl.struct("sample_id", "person").is_last_distinct())
    if again := marks.height - latest.height:
        funnel.notes.append(f"Not counted: {counted(again, 'interval')} that was marked again.")
    return latest.with_columns(timed=rate is not None)


def apply_marks(funnel: Funnel, marks: pl.DataFrame, settings: CurateSettings) -> None:
    """The median start and end, provided that most annotators marked about that interval."""
    start, end = _START.median(), _END.median()
    shared = pl.min_horizontal(_END, end) - pl.max_horizontal(_START, start)
    overlap = shared.clip(0) / (pl.max_horizontal(_END, end) - pl.min_horizontal(_START, start))
    agreeing = (overlap >= settings.min_overlap - 1e-9).sum()
    medians = marks.group_by("sample_id").agg(
        start, end, pl.first("timed"), marks=pl.len(), agreeing=agreeing
    )
    clips = funnel.kept.select("frames", "sign_start").hstack(
        _in_frames(funnel, funnel.beside(medians))
    )
    count, frames = pl.col("marks"), pl.col("frames")
    reasons = pl.coalesce(
        because(count.is_null() & pl.col("sign_start").is_null(), "too few intervals: 0"),
        because(count < settings.min_annotators, "too few intervals: {}", count),
        because(2 * pl.col("agreeing") <= count, "annotators disagree"),
        # Tools differ on whether an interval includes its end.
        because(_END.gt(frames + 1) | _START.ge(frames), "the interval lies outside the clip"),
    )
    clips = clips.with_columns(reason=reasons)
    agreed = clips.filter(count.is_not_null(), pl.col("reason").is_null())
    sign_end = pl.min_horizontal(_END, frames).cast(pl.Int32)
    funnel.update(agreed.select("sample_id", sign_start=_START.cast(pl.Int32), sign_end=sign_end))
    title = f"An agreed interval from {counted(settings.min_annotators, 'annotator')} or more"
    funnel.reject("intervals", title, clips["reason"])


def _in_frames(funnel: Funnel, medians: pl.DataFrame) -> pl.DataFrame:
    """Whole frames of each kept clip, widened where a median falls inside a frame."""
    kept, is_timed = funnel.kept, medians["timed"].fill_null(False)
    given = medians.select(_START, _END).to_numpy()
    bounds = np.where(is_timed.to_numpy()[:, None], given * kept["fps"].to_numpy()[:, None], given)
    if (is_uneven := is_timed & kept["variable_rate"]).any():
        clips = media.read_clips(funnel.manifest.with_samples(kept.filter(is_uneven)))
        for row, clip in zip(is_uneven.arg_true(), clips, strict=True):
            times = media.frame_times(clip.video)[clip.start :]
            bounds[row] = media.frames_by_time(times - times[0], given[row])
    # A time that is typed with two decimals misses its frame's start by a little.
    start = np.floor(bounds[:, 0] + 0.25)
    end = np.maximum(np.ceil(bounds[:, 1] - 0.25), start + 1)
    return medians.with_columns(start=pl.Series(start).fill_nan(None)).with_columns(
        end=pl.Series(end).fill_nan(None)
    )
