"""The results of scoring, as objects, as a table for people and as files."""

from pathlib import Path

import numpy as np
import polars as pl
from pydantic import Field

from datakit.evaluation import Interval
from datakit.evaluation.output import Table, results_folder, svg_axes
from datakit.evaluation.results import Result
from datakit.runtime.files import write_json
from datakit.runtime.spreadsheets import write_csv
from datakit.runtime.text import counted, printable

_TITLES = {
    "letter_accuracy": "Letter accuracy, pooled",
    "clip_accuracy": "Letter accuracy, mean of clips",
    "word_accuracy": "Words without an error",
    "mean_average_precision": "Mean AP",
}
_MAX_LETTERS, _MAX_POINTS = 60, 500


class Score(Result):
    """What every fingerspelling score has.

    `samples` is the truth's rows with `score` and `weight`, as `datakit slices` reads them.
    `resampled` names the independent groups behind the 95% `intervals`.
    """

    task: str
    references: int
    resampled: str
    intervals: dict[str, Interval]
    notes: tuple[str, ...]
    samples: pl.DataFrame = Field(exclude=True, repr=False)


class LetterScore(Score):
    """The accuracy of predicted letters.

    `letter_accuracy` pools all letters, and `clip_accuracy` is the mean of each clip's own.
    `confusion` counts each `label` and `prediction`, with null for an inserted or deleted letter.
    """

    letter_accuracy: float
    clip_accuracy: float
    word_accuracy: float
    letters: int
    substitutions: int
    deletions: int
    insertions: int
    missing: int
    confusion: pl.DataFrame = Field(exclude=True, repr=False)


class DetectionScore(Score):
    """Average precision by threshold, and its mean over the thresholds that are `averaged`.

    `curves` has threshold, score, recall and precision.
    """

    mean_average_precision: float
    averaged: tuple[str, ...]
    average_precision: dict[str, float]
    predictions: int
    unit: str
    curves: pl.DataFrame = Field(exclude=True, repr=False)


class SpottingScore(DetectionScore, LetterScore):
    """Average precision, and each true span's letters against its most confident prediction."""


def _threshold_title(score: Score, threshold: str) -> str:
    return f"{'IoU' if score.task == 'detection' else 'accuracy'} > {threshold}"


def measure_table(score: Score) -> Table:
    rows = [
        [_TITLES.get(name) or f"AP at {_threshold_title(score, name)}", interval.as_points()]
        for name, interval in score.intervals.items()
    ]
    notes = []
    if isinstance(score, DetectionScore):
        spans = counted(score.references, "true span")
        notes.append(f"{counted(score.predictions, 'prediction')} for {spans}, in {score.unit}.")
        if beside := [name for name in score.average_precision if name not in score.averaged]:
            notes.append(f"The mean leaves out the AP at {_threshold_title(score, beside[0])}.")
    if isinstance(score, LetterScore):
        notes.append(
            f"{counted(score.letters, 'letter')} in {counted(score.references, 'word')}: "
            f"{score.substitutions:,} substituted, {score.deletions:,} deleted, "
            f"{score.insertions:,} inserted."
        )
    interval = next(iter(score.intervals.values()))
    groups = interval.caveat or counted(interval.groups, "group")
    notes.append(f"Intervals resample by {score.resampled}, which gives {groups}.")
    return Table(["Measure", "% (95% interval)"], rows, [*notes, *score.notes])


def write_score(score: Score, folder: Path | str) -> None:
    """Write score.json, sample-scores.csv, and the letter confusions or the curves, plotted too."""
    with results_folder(folder) as draft:
        write_json(draft / "score.json", score.model_dump(mode="json"))
        write_csv(draft / "sample-scores.csv", score.samples)
        if isinstance(score, LetterScore):
            write_csv(draft / "letter-confusion.csv", score.confusion)
            _plot_confusion(score.confusion, draft / "letter-confusion.svg")
        if isinstance(score, DetectionScore):
            write_csv(draft / "precision-recall.csv", score.curves)
            _plot_curves(score, draft / "precision-recall.svg")


def _plot_curves(score: DetectionScore, path: Path) -> None:
    with svg_axes(path, height=5) as axes:
        for threshold, area in score.average_precision.items():
            curve = score.curves.filter(threshold=threshold)
            curve = curve.reverse().gather_every(1 + curve.height // _MAX_POINTS).reverse()
            label = f"{_threshold_title(score, threshold)}: AP {100 * area:.1f}"
            marker = "." if curve.height < 50 else None
            axes.plot(curve["recall"], curve["precision"], marker=marker, label=label)
        axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.02), ylim=(0, 1.02))


def _plot_confusion(confusion: pl.DataFrame, path: Path) -> None:
    """Plot the letter confusions, without the right answers, which would outshine them."""
    uses = confusion.unpivot(["label", "prediction"], index="count").drop_nulls()
    common = uses.group_by("value").agg(pl.sum("count")).sort(-pl.col("count"), "value")
    letters: list[str | None] = [*sorted(common["value"].head(_MAX_LETTERS)), None]
    errors = np.zeros((len(letters), len(letters)))
    for true, said, count in confusion.iter_rows():
        if true != said and true in letters and said in letters:
            errors[letters.index(true), letters.index(said)] = count
    names = [{None: "∅", " ": "␣"}.get(letter) or printable(str(letter)) for letter in letters]
    with svg_axes(path, height=6.5) as axes:
        cells = axes.imshow(errors, cmap="Blues", vmin=0, vmax=max(errors.max(), 1))
        axes.figure.colorbar(cells, label="Errors", shrink=0.7)
        axes.set_xticks(range(len(names)), names, fontsize=8)
        axes.set_yticks(range(len(names)), names, fontsize=8)
        axes.set(xlabel="Predicted letter (∅: deleted)", ylabel="True letter (∅: inserted)")
