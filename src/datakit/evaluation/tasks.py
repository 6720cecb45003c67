"""A task: what a dataset's labels are, and so how a model's answers on it are scored.

Splits, folds, fits and intervals are the same for every task. `Classification` and `Spelling` fill
in the rest.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import polars as pl
from pydantic import JsonValue

from datakit.baselines import Model
from datakit.baselines.model import Array, SeedPrediction
from datakit.evaluation.protocols import Round
from datakit.evaluation.results import AnyScores
from datakit.evaluation.settings import FitSettings
from datakit.evaluation.statistics.intervals import Resampled
from datakit.evaluation.statistics.metrics import Floats, Indices, rounded
from datakit.manifest import Manifest

AnySettings = TypeVar("AnySettings", bound=FitSettings)


@dataclass(frozen=True)
class Answer:
    """One model's label indices, or its words, for one round's test rows.

    `ranks` places each true label among the model's probabilities, where these are not just votes.
    `marks` has any further columns of the predictions.
    """

    labels: Array
    confidence: Floats
    seeds: Sequence[SeedPrediction] = ()
    selected: dict[str, JsonValue] = field(default_factory=dict)
    model: Model | None = None
    ranks: Indices | None = None
    marks: pl.DataFrame = field(default_factory=pl.DataFrame)


class Task(ABC):
    """The steps of an evaluation that depend on the kind of label."""

    sample_columns: tuple[str, ...] = ()
    """Further columns of the manifest that the predictions keep."""

    def prepared(self, manifest: Manifest) -> Manifest:
        """Add the columns that must be computed before any rows are left out."""
        return manifest

    def suited(self, settings: AnySettings, manifest: Manifest) -> AnySettings:
        """Replace the default models and rungs by this task's own."""
        return settings

    def chains(self, models: Sequence[str]) -> dict[str, tuple[str, str]]:
        """Name the models that can be put together from two of these, with no further fit."""
        return {}

    def chained(self, first: Model, second: Model) -> Model:
        raise NotImplementedError

    @abstractmethod
    def require_suited(self, name: str, model: Model) -> None:
        """Raise `NotScorable` for a model of another task."""

    @abstractmethod
    def labelled(
        self, manifest: Manifest, among: pl.Expr, *, part: str
    ) -> tuple[Manifest, list[str]]:
        """Leave out the rows `among` these that cannot be scored, and say so."""

    @abstractmethod
    def label_notes(self, manifest: Manifest, rounds: Sequence[Round]) -> list[str]:
        """Say how the labels of the two sides differ, and refuse rounds that can show nothing."""

    @abstractmethod
    def targets(self, samples: pl.DataFrame) -> Array:
        """Give each row what `Model.fit` takes as its label."""

    @abstractmethod
    def answer(self, model: Model, features: Array, truth: Array) -> Answer:
        """Predict these rows."""

    @abstractmethod
    def merit(self, truth: Array, answers: Sequence[Answer]) -> float:
        """Pool the answers into the one score by which settings are chosen."""

    @abstractmethod
    def said(self, answers: Sequence[Answer], names: Sequence[str]) -> pl.Series:
        """Give the answers as text."""

    @abstractmethod
    def outcomes(self, predictions: pl.DataFrame) -> Resampled:
        """Prepare one model's rows of `Evaluation.predictions` for the bootstrap."""

    @abstractmethod
    def scores(
        self,
        predictions: pl.DataFrame,
        rounds: Sequence[Round],
        answers: Sequence[Answer],
        names: Sequence[str],
    ) -> AnyScores:
        """Score one model's rows of `Evaluation.predictions`."""

    @abstractmethod
    def confusions(self, predictions: pl.DataFrame) -> pl.DataFrame:
        """Give `model`, `label` and `prediction` for each thing that a confusion plot counts."""

    def tables(self, predictions: pl.DataFrame) -> Mapping[str, pl.DataFrame]:
        """Give each model's predictions in the form that `datakit score` reads, if it has one."""
        return {}


def mean_and_spread(by_fold: Sequence[float]) -> tuple[float, float | None]:
    return rounded(np.mean(by_fold)), rounded(np.std(by_fold, ddof=1)) if by_fold[1:] else None
