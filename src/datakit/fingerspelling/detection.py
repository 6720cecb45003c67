"""Detection and spotting: matching predicted spans to true ones, and average precision."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from datakit.errors import InputError
from datakit.evaluation.statistics.detection import STRICT_ACCURACY, UNMATCHED, Pairs, Ranking
from datakit.evaluation.statistics.letters import accuracies
from datakit.evaluation.statistics.metrics import Floats
from datakit.fingerspelling.inputs import (
    Groups,
    Source,
    Truth,
    open_predictions,
    open_truth,
    predicted_letters,
)
from datakit.fingerspelling.recognition import score_letters
from datakit.fingerspelling.reports import DetectionScore, SpottingScore
from datakit.fingerspelling.settings import ScoreSettings
from datakit.fingerspelling.spans import read_spans
from datakit.tables.columns import TypedTable


@dataclass(frozen=True)
class _Detections:
    """True spans by video and start, with their own `rows`, and predictions by falling score."""

    true: pl.DataFrame
    rows: pl.DataFrame
    predicted: pl.DataFrame
    ranking: Ranking
    groups: Groups
    unit: str
    notes: list[str]


def score_detection(
    truth: Source,
    predictions: pl.DataFrame | Path | str,
    settings: ScoreSettings | None = None,
) -> DetectionScore:
    """Score predicted spans by their average precision at each threshold of overlap (IoU).

    Args:
        truth: A manifest, frozen split, table or ELAN file with a video, a start and an end a row.
        predictions: A table with a video, a start, an end and a `score` for each span.
        settings: The part to score, the thresholds, and the unit of the spans.

    Returns:
        The average precisions and their mean, with 95% intervals, and the curves.

    Raises:
        InputError: A table cannot be read, a span is invalid, or the spans' unit is unclear.

    >>> truth = pl.DataFrame({"video": "a", "start_frame": [0, 50], "end_frame": [9, 59]})
    >>> said = pl.DataFrame({"video": "a", "start_frame": [0], "end_frame": [3], "score": 0.9})
    >>> settings = ScoreSettings(iou=(0.3, 0.4), interpolation="all")
    >>> score_detection(truth, said, settings).average_precision
    {'0.3': 0.5, '0.4': 0.0}
    """
    settings = settings or ScoreSettings()
    true, said = open_truth(truth, settings), open_predictions(predictions)
    detections = _read_detections(true, said, settings, with_letters=False)
    pairs = Pairs.of(detections.true, detections.predicted, min_iou=0)
    return _ranked("detection", detections, pairs, pairs.iou, settings.iou)


def score_spotting(
    truth: Source,
    predictions: pl.DataFrame | Path | str,
    settings: ScoreSettings | None = None,
) -> SpottingScore:
    """Score predicted spans and their letters by average precision at each letter accuracy.

    Args:
        truth: A manifest, frozen split, table or ELAN file with a video, a span and `label` a row.
        predictions: A table with a video, a start, an end, a `score` and `prediction` for each
            span.
        settings: The part to score, the thresholds, and how letters are compared.

    Returns:
        The average precisions, and the letter accuracy of the matched spans, with 95% intervals.

    Raises:
        InputError: A table cannot be read, a span is invalid, or the spans' unit is unclear.
    """
    settings = settings or ScoreSettings()
    true, said = open_truth(truth, settings), open_predictions(predictions)
    detections = _read_detections(true, said, settings, with_letters=True)
    words, answers = detections.rows["label"], detections.predicted["prediction"]
    pairs = Pairs.of(detections.true, detections.predicted, min_iou=settings.min_iou)
    quality = accuracies(words.gather(pairs.true), answers.gather(pairs.predicted))
    beside = () if "accuracy" in settings.model_fields_set else (STRICT_ACCURACY,)
    ranked = _ranked("spotting", detections, pairs, quality, settings.accuracy, also=beside)
    heard = pairs.heard(answers, count=len(words))
    groups = replace(detections.groups, codes=detections.true["bundle"].to_numpy())
    rows = detections.rows.with_columns(prediction=heard, found=ranked.samples["score"])
    letters = score_letters("spotting", rows, groups, detections.notes)
    intervals = ranked.intervals | letters.intervals
    return SpottingScore(**dict(ranked) | dict(letters) | {"intervals": intervals})


def _read_detections(
    truth: Truth, predictions: TypedTable, settings: ScoreSettings, *, with_letters: bool
) -> _Detections:
    said = None
    if with_letters and predictions.frame.height:
        said = predicted_letters(predictions, settings)
    spans, rows = read_spans(truth, predictions, settings, said), truth.rows()
    has_span = spans.true["start"].is_not_null()
    if not has_span.any():
        raise InputError("It has no span to find.", remedy="Add some.", file=truth.table.file)
    if with_letters:
        among = truth.scored.clone().scatter(truth.scored.arg_true(), has_span)
        rows = rows.with_columns(label=truth.words(settings, among=among).filter(truth.scored))
    groups = Groups.of(
        rows["signer_id"], spans.true["video"], noun="video", notes=truth.notes, seed=settings.seed
    )
    true = spans.true.with_columns(bundle=pl.Series(groups.codes)).with_row_index("row")
    predicted = spans.predicted.join(true.select("video", "bundle").unique(), on="video")
    predicted = _in_order(predicted, settings)
    true = true.filter(has_span).sort("video", "start", "end", "row")
    ranking = Ranking(
        scores=predicted["score"].to_numpy(),
        bundles=predicted["bundle"].to_numpy(),
        true=np.bincount(true["bundle"], minlength=groups.bundles).astype(np.float64),
        interpolation=settings.interpolation,
    )
    return _Detections(true, rows[true["row"]], predicted, ranking, groups, spans.unit, truth.notes)


def _in_order(predicted: pl.DataFrame, settings: ScoreSettings) -> pl.DataFrame:
    """Sort predictions by falling score. Ties go by content, so row order decides nothing."""
    predicted = predicted.sort(-pl.col("score"), "start", "end", "prediction", "video")
    if settings.ranking == "per-video":
        place = pl.int_range(1, pl.len() + 1).over("video")
        return predicted.with_columns(score=-1.0 * place).sort(
            -pl.col("score"), maintain_order=True
        )
    return predicted


def _ranked(
    task: str,
    detections: _Detections,
    pairs: Pairs,
    quality: Floats,
    thresholds: Sequence[float],
    *,
    also: Sequence[float] = (),
) -> DetectionScore:
    """Score at each threshold. Those `also` given take no part in the mean."""
    ranking, groups, count = detections.ranking, detections.groups, detections.predicted.height
    every = sorted([*thresholds, *also])
    names = [f"{threshold:g}" for threshold in every]
    averaged = tuple(dict.fromkeys(f"{threshold:g}" for threshold in sorted(thresholds)))
    matches = dict(zip(names, pairs.matched(quality, every, count=count), strict=True))
    hits = {name: match != UNMATCHED for name, match in matches.items()}
    areas = {name: ranking.area(each) for name, each in hits.items()}
    found = np.concatenate([matches[name][hits[name]] for name in averaged])
    shares = np.bincount(found, minlength=detections.true.height) / len(averaged)
    return DetectionScore(
        task=task,
        references=detections.true.height,
        predictions=count,
        mean_average_precision=float(np.mean([areas[name] for name in averaged])),
        averaged=averaged,
        average_precision=areas,
        unit=detections.unit,
        resampled=groups.name,
        intervals={name: groups.interval(ranking.statistic(each)) for name, each in hits.items()}
        | {
            "mean_average_precision": groups.interval(
                ranking.statistic(*(hits[n] for n in averaged))
            )
        },
        notes=tuple(detections.notes),
        samples=detections.rows.with_columns(score=pl.Series(shares), weight=1),
        curves=pl.concat(
            ranking.curve(each).select(pl.lit(name).alias("threshold"), pl.all())
            for name, each in hits.items()
        ),
    )
