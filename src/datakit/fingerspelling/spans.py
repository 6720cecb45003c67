"""True and predicted spans in one unit, each from its start up to its end."""

from dataclasses import dataclass

import polars as pl

from datakit.errors import InputError
from datakit.fingerspelling.inputs import ID, Truth, refuse_repeats
from datakit.fingerspelling.settings import ScoreSettings
from datakit.ingest import VIDEO_HEADERS, Bounds, interval_columns
from datakit.tables import TypedTable, parse_numbers

_VIDEO = (*VIDEO_HEADERS, *ID)
_MANIFEST_FRAMES = ("span_start", "span_end")
_SAY_THE_UNIT = "Call them start_frame and end_frame, or start_time and end_time, or give --unit."


@dataclass(frozen=True)
class Spans:
    """`video`, `start` and `end` of the scored rows. A true video without a span has nulls."""

    true: pl.DataFrame
    predicted: pl.DataFrame
    unit: str


def read_spans(
    truth: Truth, predictions: TypedTable, settings: ScoreSettings, said: pl.Series | None
) -> Spans:
    """`predicted` also has `score`, and what was `said`."""
    table = truth.table
    videos = table.text(*_VIDEO)
    if table.find(*VIDEO_HEADERS) and table.find("sample_id"):
        ids = table.text("sample_id", required=False)
        refuse_repeats(table, ids, ids)
    ours, theirs = _bounds(truth, predictions, settings)
    true = _read(table, ours, settings, required=False).with_columns(video=videos)
    identity = true.with_columns(truth.signers()).to_struct()
    refuse_repeats(table, identity, videos, "has this span a second time")
    if predictions.frame.is_empty():
        none = true.clear().with_columns(score=0.0, prediction=pl.lit(""))
        return Spans(true.filter(truth.scored), none, "seconds" if ours.seconds else "frames")
    cells = predictions.text(*_VIDEO)
    predicted = _read(predictions, theirs, settings, required=True).with_columns(
        video=truth.keys_named(predictions, cells, videos, _VIDEO), prediction=said
    )
    scored = predicted.select(pl.when(pl.col("video").is_not_null()).then(pl.struct(pl.all())))
    refuse_repeats(predictions, scored.to_series(), cells, "has this span again")
    predicted = predicted.with_columns(score=predictions.numbers("score", "confidence"))
    predicted = predicted.drop_nulls("video")
    if bool(ours.seconds) != bool(theirs.seconds):
        rates = _rates(truth, videos, settings)
        if ours.seconds:
            predicted = _in_seconds(predicted, rates)
        else:
            true = _in_seconds(true, rates)
    unit = "seconds" if ours.seconds or theirs.seconds else "frames"
    return Spans(true.filter(truth.scored), predicted, unit)


def _bounds(
    truth: Truth, predictions: TypedTable, settings: ScoreSettings
) -> tuple[Bounds, Bounds]:
    """The two tables' columns with their units: the same unit, if the truth has it."""
    choices = _choices(truth.table)
    theirs = choices[0] if predictions.frame.is_empty() else _choices(predictions)[0]
    sides = [(truth.table, choices[0]), (predictions, theirs)]
    unsaid = [(t, b) for t, b in sides if b.seconds is None and t.frame.height]
    unit = {"frames": 0.0, "seconds": 1.0}.get(settings.unit or "")
    if unit is None and unsaid:
        unit = float(_seems_seconds(*unsaid[0]))
        # The truth may have the predictions' columns beside those that it is known by.
        alike = next((b for b in choices if b.headers == theirs.headers), choices[0])
        if predictions.frame.height and (
            _seems_seconds(truth.table, alike) != _seems_seconds(predictions, theirs)
        ):
            cause = (
                "Its start and end could be frames or seconds, as the two tables seem to differ."
            )
            raise InputError(cause, remedy=_SAY_THE_UNIT, file=unsaid[0][0].file)
        truth.notes.append(f"Starts and ends are read as {'seconds' if unit else 'frames'}.")
    theirs, *choices = (
        b._replace(seconds=unit) if b.seconds is None else b for b in (theirs, *choices)
    )
    same_unit = (bounds for bounds in choices if bool(bounds.seconds) == bool(theirs.seconds))
    return next(same_unit, choices[0]), theirs


def _seems_seconds(table: TypedTable, bounds: Bounds) -> bool:
    if bounds.seconds is not None:
        return bool(bounds.seconds)
    return any((table.numbers(name, required=False) % 1 != 0).any() for name in bounds.headers)


def _choices(table: TypedTable) -> list[Bounds]:
    choices = interval_columns(table.frame)
    if not choices:
        raise table.lacks(
            "of numbers 'start_frame' and 'end_frame', nor 'start_time' and 'end_time'"
        )
    if choices[0].headers == _MANIFEST_FRAMES:
        # The columns that a manifest was ingested from still say where the annotator's span ends.
        starts = parse_numbers(table.frame[_MANIFEST_FRAMES[0]])
        for bounds in choices[1:]:
            if not bounds.seconds and parse_numbers(table.frame[bounds.headers[0]]).equals(starts):
                return [bounds._replace(seconds=0.0), *choices]
    return choices


def _read(
    table: TypedTable, bounds: Bounds, settings: ScoreSettings, *, required: bool
) -> pl.DataFrame:
    start, end = bounds.numbers(table, required=required)
    table.refuse(end < start, end, "is before the start", remedy="Correct or remove the row.")
    if not bounds.seconds and settings.ends == "inclusive" and bounds.headers != _MANIFEST_FRAMES:
        end += 1
    table.refuse(end == start, end, "leaves the span empty", remedy="Correct or remove the row.")
    return pl.DataFrame({"start": start, "end": end}) * (bounds.seconds or 1.0)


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
