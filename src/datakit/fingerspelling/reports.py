"""What scoring finds. Frames hold the rows behind the figures, and are left out of JSON."""

import polars as pl
from pydantic import Field

from datakit.evaluation import Interval, Result


class Score(Result):
    """`samples` is the truth's rows with `score` and `weight`, as `datakit slices` reads them.

    `resampled` names the independent groups behind the 95% `intervals`.
    """

    task: str
    references: int
    resampled: str
    intervals: dict[str, Interval]
    notes: tuple[str, ...]
    samples: pl.DataFrame = Field(exclude=True, repr=False)


class LetterScore(Score):
    """`letter_accuracy` pools all letters, and `clip_accuracy` is the mean of each clip's own.

    `confusion` counts each `label` and `prediction`. The other side of a lone letter is null.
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
    """`average_precision` is by threshold. `curves` has threshold, score, recall and precision."""

    mean_average_precision: float
    average_precision: dict[str, float]
    predictions: int
    unit: str
    curves: pl.DataFrame = Field(exclude=True, repr=False)


class SpottingScore(DetectionScore, LetterScore):
    """The letters of a true span are compared with the most confident prediction that meets it."""
