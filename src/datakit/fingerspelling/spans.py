"""Reading true and predicted spans: their columns, their unit, and whether ends are inside."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from datakit.errors import InputError
from datakit.fingerspelling.inputs import ID, Truth, refuse_repeats
from datakit.fingerspelling.settings import ScoreSettings
from datakit.ingest.tables.spans import Bounds, interval_columns
from datakit.tables.columns import TypedTable, parse_numbers
from datakit.tables.headers import HEADERS

_VIDEO = (*HEADERS["video"], *ID)
# A manifest's own columns. Its frames end before `span_end`, whatever the settings say.
_FRAMES = Bounds(("span_start", "span_end"), 0.0)
_TIMES = Bounds(("span_start_time", "span_end_time"), 1.0)
_SAY_THE_UNIT = "Call them start_frame and end_frame, or start_time and end_time, or give --unit."


@dataclass(frozen=True)
class Spans:
    """The scored rows' spans, as `video`, `start` and `end`. A video without a span has nulls."""

    true: pl.DataFrame
    predicted: pl.DataFrame
    unit: str


class Reading(NamedTuple):
    bounds: Bounds
    includes_end: bool


def read_spans(
    truth: Truth, predictions: TypedTable, settings: ScoreSettings, said: pl.Series | None
) -> Spans:
    """Read both tables' spans in one unit. `predicted` also has `score`, and what was `said`."""
    table = truth.table
    videos = table.text(*_VIDEO)
    if table.find(*HEADERS["video"]) and table.find("sample_id"):
        ids = table.text("sample_id", required=False)
        refuse_repeats(table, ids, ids)
    ours, theirs = readings(truth, predictions, settings)
    timed = [bool(each.bounds.seconds) for each in (ours, theirs)]
    unit = "seconds" if any(timed) else "frames"
    true = _read(table, ours, required=False).with_columns(video=videos)
    identity = true.with_columns(truth.signers()).to_struct()
    refuse_repeats(table, identity, videos, "has this span a second time")
    if predictions.frame.is_empty():
        none = true.clear().with_columns(score=0.0, prediction=pl.lit(""))
        return Spans(true.filter(truth.scored), none, unit)
    cells = predictions.text(*_VIDEO)
    named = truth.keys_named(predictions, cells, videos, _VIDEO)
    predicted = _read(predictions, theirs, required=True).with_columns(video=named, prediction=said)
    scored = predicted.select(pl.when(pl.col("video").is_not_null()).then(pl.struct(pl.all())))
    refuse_repeats(predictions, scored.to_series(), cells, "has this span again")
    predicted = predicted.with_columns(score=predictions.numbers("score", "confidence"))
    predicted = predicted.drop_nulls("video")
    if timed[0] != timed[1]:
        if timed[0] and predictions.find("fps") and not table.find("fps"):
            rates = _rates(Truth(predictions, named.is_not_null()), named, settings)
        else:
            rates = _rates(truth, videos, settings)
        if timed[0]:
            predicted = _in_seconds(predicted, rates)
        else:
            true = _in_seconds(true, rates)
    return Spans(true.filter(truth.scored), predicted, unit)


def true_times(truth: Truth, settings: ScoreSettings) -> pl.DataFrame:
    """Read the `video`, `start` and `end` of every row of the truth, in seconds."""
    nothing = TypedTable(pl.DataFrame(), "")
    reading, videos = readings(truth, nothing, settings)[0], truth.table.text(*_VIDEO)
    spans = _read(truth.table, reading, required=False).with_columns(video=videos)
    return spans if reading.bounds.seconds else _in_seconds(spans, _rates(truth, videos, settings))


def _read(table: TypedTable, reading: Reading, *, required: bool) -> pl.DataFrame:
    start, end = reading.bounds.numbers(table, required=required)
    table.refuse(end < start, end, "is before the start", remedy="Correct or remove the row.")
    end += int(reading.includes_end)
    table.refuse(end == start, end, "leaves the span empty", remedy="Correct or remove the row.")
    return pl.DataFrame({"start": start, "end": end}) * (reading.bounds.seconds or 1.0)


def _rates(truth: Truth, videos: pl.Series, settings: ScoreSettings) -> pl.DataFrame:
    table = truth.table
    if settings.fps:
        return videos.unique().to_frame("video").with_columns(fps=settings.fps)
    if not table.find("fps"):
        cause = "One table is in frames and the other in seconds, and it has no column 'fps'."
        raise InputError(cause, remedy="Give --fps, or write both in one unit.", file=table.file)
    rates = table.numbers("fps")
    table.refuse(rates <= 0, rates, "is no frame rate", remedy="Correct it, or give --fps.")
    if table.find("variable_rate"):
        is_uneven = table.text("variable_rate", required=False).str.to_lowercase() == "true"
        remedy = "Write the predictions in the truth's unit."
        table.refuse(is_uneven & truth.scored, videos, "has no steady frame rate", remedy=remedy)
    return pl.DataFrame({"video": videos, "fps": rates}).group_by("video").median()


def _in_seconds(spans: pl.DataFrame, rates: pl.DataFrame) -> pl.DataFrame:
    spans = spans.join(rates, on="video", how="left", maintain_order="left")
    return spans.with_columns(pl.col("start", "end") / pl.col("fps")).drop("fps")


def readings(
    truth: Truth, predictions: TypedTable, settings: ScoreSettings
) -> tuple[Reading, Reading]:
    """Choose the span columns of the truth and the predictions, of one kind where both have it."""
    true = _choices(truth.table)
    said = true if predictions.frame.is_empty() else _choices(predictions)
    if not predictions.frame.is_empty():
        _refuse_rivals(predictions, said)
    if _FRAMES in true and _FRAMES in said and _FRAMES in (true[0], said[0]):
        return Reading(_FRAMES, False), Reading(_FRAMES, False)
    unit = _unsaid_unit(truth, true, predictions, said[0], settings)
    theirs, *true = (b._replace(seconds=unit) if b.seconds is None else b for b in (said[0], *true))
    ours = next((b for b in true if bool(b.seconds) == bool(theirs.seconds)), true[0])
    open_ended = [not bounds.seconds and bounds != _FRAMES for bounds in (ours, theirs)]
    if settings.ends is None and sum(open_ended) == 1 and _FRAMES in (*true, theirs):
        table, bounds = (truth.table, ours) if open_ended[0] else (predictions, theirs)
        raise InputError(
            f"Its {bounds.headers[1]} could be the last frame of a span, as in Shi et al., or the "
            "first one after it, as a manifest's span_end is.",
            remedy="Give --ends inclusive for the last frame, or --ends exclusive.",
            file=table.file,
        )
    inclusive = settings.ends != "exclusive"
    return Reading(ours, open_ended[0] and inclusive), Reading(theirs, open_ended[1] and inclusive)


def _choices(table: TypedTable) -> list[Bounds]:
    """List a table's span columns, the best first: for a manifest, those of its source table."""
    choices = interval_columns(table.frame)
    if not choices:
        raise table.lacks(
            "of numbers 'start_frame' and 'end_frame', nor 'start_time' and 'end_time'"
        )
    if choices[0] == _FRAMES:
        for bounds in choices[1:]:
            if not bounds.seconds and _agree(table, bounds, _FRAMES):
                return [bounds._replace(seconds=0.0), *choices]
    return choices


def _agree(table: TypedTable, first: Bounds, second: Bounds) -> bool:
    """Say whether two pairs of columns hold the same spans, to within rounding."""
    one, other = (
        np.array([parse_numbers(table.frame[name]).to_numpy() for name in bounds.headers])
        * (bounds.seconds or 1)
        for bounds in (first, second)
    )
    return np.allclose(one, other, rtol=0, atol=0.01, equal_nan=True)


def _refuse_rivals(predictions: TypedTable, choices: list[Bounds]) -> None:
    """Refuse predictions with two spans a row, as one may be the truth and score perfectly."""
    first, *others = choices
    for other in others:
        in_two_units = bool(first.seconds) != bool(other.seconds) and not (
            {first, other} & {_FRAMES, _TIMES}
        )
        if not in_two_units and not _agree(predictions, first, other):
            one, two = (" and ".join(bounds.headers) for bounds in (first, other))
            raise InputError(
                f"It has two spans in a row: {one}, and {two}.",
                remedy="Keep only the columns that were predicted.",
                file=predictions.file,
            )


def _unsaid_unit(
    truth: Truth,
    true: list[Bounds],
    predictions: TypedTable,
    theirs: Bounds,
    settings: ScoreSettings,
) -> float | None:
    """Infer the seconds in one unit of columns such as `start` and `end`, or 0 for frames."""
    if settings.unit:
        return float(settings.unit == "seconds")
    sides = [(truth.table, true[0]), (predictions, theirs)]
    unsaid = [(table, b) for table, b in sides if b.seconds is None and table.frame.height]
    if not unsaid:
        return None
    # The truth may have the predictions' columns beside those that it is known by.
    alike = next((bounds for bounds in true if bounds.headers == theirs.headers), true[0])
    if predictions.frame.height and (
        _seems_seconds(truth.table, alike) != _seems_seconds(predictions, theirs)
    ):
        cause = "Its start and end could be frames or seconds, as the two tables seem to differ."
        raise InputError(cause, remedy=_SAY_THE_UNIT, file=unsaid[0][0].file)
    is_seconds = _seems_seconds(*unsaid[0])
    truth.notes.append(f"Starts and ends are read as {'seconds' if is_seconds else 'frames'}.")
    return float(is_seconds)


def _seems_seconds(table: TypedTable, bounds: Bounds) -> bool:
    if bounds.seconds is not None:
        return bool(bounds.seconds)
    return any((table.numbers(name, required=False) % 1 != 0).any() for name in bounds.headers)
