"""The result of each analysis, as its JSON file holds it. Scores run from 0 to 1."""

from typing import ClassVar, Literal

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, JsonValue

from datakit.baselines import Model

Curve = Literal["samples", "groups"]
_SPELLING_TITLES = {
    "letter_accuracy": "Letters right",
    "word_accuracy": "Words right",
    "mean_average_precision": "Mean AP",
}


class Result(BaseModel):
    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, defer_build=True)


class Interval(Result):
    """An estimate with its 95% limits, which are null when `groups` are too few to give any."""

    estimate: float
    low: float | None
    high: float | None
    groups: int
    caveat: str | None = None

    def as_points(self) -> str:
        """Format it in percentage points.

        >>> Interval(estimate=0.075, low=0.04, high=0.1364, groups=120).as_points()
        '7.50 (4.00 to 13.64)'
        """
        return self.as_text(".2f", times=100, without_limits=" (no interval)")

    def as_text(self, form: str, *, times: int = 1, without_limits: str = "") -> str:
        if self.low is None or self.high is None:
            return f"{times * self.estimate:{form}}{without_limits}"
        estimate, low, high = (times * each for each in (self.estimate, self.low, self.high))
        return f"{estimate:{form}} ({low:{form}} to {high:{form}})"


class FoldScore(Result):
    """The scores of one fit. `selected` holds the settings that its inner folds chose."""

    name: str
    train_rows: int
    test_rows: int
    macro_f1: float
    accuracy: float
    selected: dict[str, JsonValue] = {}

    @property
    def score(self) -> float:
        return self.macro_f1


class SeedScore(Result):
    """One member of an ensemble, alone, and the folds in which its fit collapsed."""

    seed: int
    macro_f1: float
    by_fold: dict[str, float]
    collapsed: tuple[str, ...]

    @property
    def score(self) -> float:
        return self.macro_f1


class LabelScore(Result):
    label: str
    rows: int
    errors: int
    precision: float
    recall: float
    f1: float
    mistaken_for: str | None


class Scores(Result):
    """One model's scores over all test rows, pooled across folds. `interval` is macro F1's."""

    macro_f1: float
    accuracy: float
    macro_precision: float
    macro_recall: float
    interval: Interval
    fold_mean: float
    fold_sd: float | None
    folds: tuple[FoldScore, ...]
    seeds: tuple[SeedScore, ...]
    labels: tuple[LabelScore, ...]
    measure: ClassVar[str] = "Macro F1"

    @property
    def score(self) -> float:
        return self.macro_f1

    @property
    def metrics(self) -> dict[str, float]:
        """The figures that DVC tracks."""
        return self.model_dump(include={"macro_f1", "accuracy", "macro_precision", "macro_recall"})

    @property
    def details(self) -> dict[str, float]:
        """The figures that a table shows beside the score, by their titles."""
        shares = self.accuracy, self.macro_precision, self.macro_recall
        return dict(zip(("Accuracy", "Precision", "Recall"), shares, strict=True))


class SpellingFold(Result):
    """The score of one fit of a model of fingerspelling."""

    name: str
    train_rows: int
    test_rows: int
    score: float
    selected: dict[str, JsonValue] = {}


class SpellingScores(Result):
    """One model of fingerspelling over all test rows. `interval` is that of its `measure`.

    `task` is the one under which `datakit score` gives the same figures. A detector has no letter
    accuracy, and a recogniser no average precision.
    """

    task: Literal["isolated", "detection", "spotting"]
    measure: str
    interval: Interval
    letter_accuracy: float | None = None
    word_accuracy: float | None = None
    average_precision: dict[str, float] = {}
    mean_average_precision: float | None = None
    fold_mean: float
    fold_sd: float | None
    folds: tuple[SpellingFold, ...]
    seeds: ClassVar[tuple[SeedScore, ...]] = ()
    labels: ClassVar[tuple[LabelScore, ...]] = ()

    @property
    def score(self) -> float:
        return self.interval.estimate

    @property
    def metrics(self) -> dict[str, float]:
        figures = self.model_dump(include={*_SPELLING_TITLES}, exclude_none=True)
        strictest = list(self.average_precision.items())[-1:]
        return figures | {f"average_precision_{name}": area for name, area in strictest}

    @property
    def details(self) -> dict[str, float]:
        figures = self.metrics
        if self.task == "isolated":
            del figures["letter_accuracy"]
        return {title: figures[name] for name, title in _SPELLING_TITLES.items() if name in figures}


AnyScores = Scores | SpellingScores


class Difference(Result):
    """The score of the `first` model minus that of the `second`, on the same rows."""

    first: str
    second: str
    interval: Interval


class Drop(Result):
    """One model's score under two protocols. `interval` is of `first` minus `second`."""

    model: str
    first: float
    second: float
    interval: Interval


class PartScore(Result):
    """Accuracy on a part of the test set: as it is, and `adjusted` to the whole set's label mix."""

    samples: int
    accuracy: float | None
    adjusted: float | None


class LeakScore(Result):
    """One model's accuracy on the test samples that are leaked through any of `keys`, and the rest.

    `without_leak` estimates the accuracy if none were leaked, and `inflation` is `accuracy` less
    that. Both are null unless some label has samples of both kinds. Macro F1 is estimated only if
    there are no `wholly_leaked_labels`.
    """

    model: str
    keys: tuple[str, ...]
    accuracy: float
    leaked: PartScore
    unleaked: PartScore
    wholly_leaked_labels: int
    without_leak: Interval | None = None
    inflation: Interval | None = None
    macro_f1_without_leak: float | None = None


class Design(Result):
    """What the scores stand for.

    `shared` gives, for each key that both sides know, the share of test rows whose group was also
    trained on. Intervals resample the groups of `unit`, or single samples where it is empty.
    """

    train: tuple[str, ...]
    test: tuple[str, ...]
    version: str | None = None
    fingerprint: str | None = None
    leaky: bool = False
    unit: tuple[str, ...]
    shared: dict[str, float]


class ScoreReport(Result):
    """An evaluation's figures: the content of scores.json.

    `leaks` is filled for a table of predictions, where some test samples are leaked.
    """

    design: Design
    labels: tuple[str, ...]
    scores: dict[str, AnyScores]
    differences: tuple[Difference, ...]
    leaks: tuple[LeakScore, ...] = ()
    notes: tuple[str, ...]


class Rung(Result):
    """One protocol's scores. `drops` has each model's fall from the first rung."""

    name: str
    basis: str | None
    design: Design
    test_rows: int
    scores: dict[str, AnyScores]
    drops: dict[str, Interval]
    differences: tuple[Difference, ...]
    notes: tuple[str, ...]

    @property
    def title(self) -> str:
        return self.name if self.basis in (None, "recorded") else f"{self.name} ({self.basis})"


class LadderReport(Result):
    """The content of ladder.json. `skipped` says why each absent rung is absent.

    `fingerprint` is that of the frozen version that it ran on, if it ran on one.
    """

    fingerprint: str | None
    models: tuple[str, ...]
    train_rows: int
    rungs: tuple[Rung, ...]
    skipped: dict[str, str]
    notes: tuple[str, ...]


class Distances(Result):
    rows: int
    lower_quartile: float
    median: float
    upper_quartile: float


class ShiftReport(Result):
    """The content of shift.json. `ratio` is the test's median over the validation's, if not 0."""

    components: int
    validation: Distances
    test: Distances
    ratio: float | None
    notes: tuple[str, ...]


class IndexShift(Result):
    """The best reading of the form "from label `start` on, predictions are `offset` places off"."""

    start: str
    offset: int
    accuracy: float
    shifted_accuracy: float
    p_value: float
    suspected: bool

    @property
    def sentence(self) -> str:
        return (
            f"from the label {self.start} on, predictions look shifted by {self.offset:+d} in the "
            f"label order. Read so, {self.shifted_accuracy:.1%} are right, not {self.accuracy:.1%}."
        )


class AuditCheck(Result):
    """One check of a transfer's labels. `passed` is null where there is nothing to check."""

    name: str
    passed: bool | None
    detail: str


class SeedVotes(Result):
    """The share of units that one member of an ensemble gets right alone."""

    seed: int
    score: float
    collapsed: bool


class TransferScore(Result):
    """One model's score on one crop.

    `units` is the share of subject-label units whose majority vote is right, with Wilson's
    interval. `over_subjects` is that share with an interval that resamples subjects, where they are
    known. `right_by_label` counts those units.
    """

    model: str
    crop: str
    units: Interval
    over_subjects: Interval | None = None
    frame_accuracy: float
    seeds: tuple[SeedVotes, ...]
    right_by_label: dict[str, int]
    index_shift: IndexShift


class Control(Result):
    """Unit accuracy of a model trained within the external data, one subject left out at a time."""

    model: str
    crop: str
    mean: float
    sd: float
    by_subject: dict[str, float]


class TransferReport(Result):
    """The content of transfer.json. `labels` is the translation that was used."""

    external: str
    labels: dict[str, str]
    subjects: int | None
    frames: int
    chance: float
    scores: tuple[TransferScore, ...]
    controls: tuple[Control, ...]
    audit: tuple[AuditCheck, ...]
    notes: tuple[str, ...]

    @property
    def passed(self) -> bool:
        """Whether the scores can be trusted: no failed check, and no sign of an index shift."""
        shifted = any(score.index_shift.suspected for score in self.scores)
        return not shifted and all(check.passed is not False for check in self.audit)


class Point(Result):
    """One model on one kind of training set, over all folds and draws. `groups` is their mean.

    `gain` is the macro F1 gained over the curve's first point, and `step` over the one before.
    """

    model: str
    curve: Curve
    samples: int
    groups: float
    macro_f1: Interval
    accuracy: float
    gain: Interval | None
    step: Interval | None


class AblationReport(Result):
    """Both curves of an ablation. `advice` says what more data of each kind was worth."""

    fingerprint: str | None
    by: str
    draws: int
    test_rows: int
    points: tuple[Point, ...]
    advice: dict[str, str]
    notes: tuple[str, ...]

    @property
    def noun(self) -> str:
        return group_noun(self.by)


def group_noun(key: str) -> str:
    """Name one group of a key, for messages.

    >>> group_noun("signer_id"), group_noun("hospital")
    ('signer', 'hospital group')
    """
    return key.removesuffix("_id") if key.endswith("_id") else f"{key} group"


class Evaluation(ScoreReport):
    """Each model's scores on one split, with the predictions behind them.

    `predictions` has a row for each model and test sample: model, fold, sample_id, signer_id, group
    (the resampled unit), label, prediction, confidence and rank (of the true label). For
    fingerspelling it also has path, task, each row's score and weight, and a detector's spans.
    """

    predictions: pl.DataFrame = Field(exclude=True, repr=False)
    fitted: dict[str, Model] = Field(default={}, exclude=True, repr=False)


class Ladder(LadderReport):
    """The scores on each rung. `predictions` is an evaluation's, with a `rung` column."""

    predictions: pl.DataFrame = Field(exclude=True, repr=False)


class Shift(ShiftReport):
    """A distance shift. `distances` has part (validation or test), sample_id, label, distance."""

    distances: pl.DataFrame = Field(exclude=True, repr=False)


class Transfer(TransferReport):
    """Scores on an external dataset.

    `predictions` has a row for each model, crop and frame, and `votes` one for each unit.
    """

    predictions: pl.DataFrame = Field(exclude=True, repr=False)
    votes: pl.DataFrame = Field(exclude=True, repr=False)
