"""Wrong labels: samples that a model takes for another label, having seen none of their group."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import optimize, special

from datakit.auditing.classifier import FoldModels, Kernel, Values, evenly_by_label, group_folds
from datakit.auditing.findings.concerns import Concern, paths_of
from datakit.auditing.findings.finding import Finding, Line, Section, Subject
from datakit.auditing.pictures import with_label_codes
from datakit.auditing.report.gallery import Gallery
from datakit.evaluation.statistics.metrics import rounded
from datakit.runtime.progress_bars import progress
from datakit.runtime.settings import Settings
from datakit.runtime.text import counted
from datakit.scenes.vectors import (
    Integers,
    Vectors,
    blocks,
    group_means,
    principal_components,
    renumbered,
    some_rows,
)

_MAX_FITTED = 20_000
# The built-in descriptor gains little from more, and must cost little where it is too weak.
_MAX_FITTED_ON_DESCRIPTORS = 5_000
_WORTH_A_TRIAL = 4
_MAX_CALIBRATED = 5_000
_MAX_FEATURES = 2_048
_MAX_LABELS = 1_000
_MIN_FAMILIES = 8
# On a scale from chance to a perfect score. A weaker model lists mostly hard samples.
_MIN_GAIN = 0.7
_SUREST_SHARE = 1 / 3
_BY_CHANCE = 0.05
_WARNING_SHARE = 0.005
_SHOWN = 24

_SECTION = """
{% set found = finding.wrong_labels %}
<p>A model that saw nothing of a sample's family or scene takes it for another label. It agrees
with {{ "%.0f" % (100 * found.accuracy) }}% of the labels. The likeliest come first. Look before you
relabel: a hard picture can mislead a model.</p>
<div class="strip wide">
{% for suspect, shown in pictures %}
{% call parts.sample(shown) %}→ <b>{{ suspect.likely_label }}</b>{% endcall %}
{% endfor %}
</div>
{% if found.suspects | length > pictures | length %}
<p class="note">summary.json lists all {{ found.suspects | length | number }}.</p>
{% endif %}
"""


class SuspectLabel(Settings):
    """A sample whose label is doubted."""

    path: str
    sample_id: str
    label: str
    likely_label: str


class LabelCheck(Settings):
    """The out-of-fold balanced `accuracy` of a model on `features`, and the labels it doubts.

    Where the model is too weak to judge labels, nothing is listed, and `samples` may be
    only some of a large dataset's.
    """

    features: str
    samples: int
    accuracy: float
    is_strong_enough: bool
    suspects: tuple[SuspectLabel, ...]


@dataclass(frozen=True)
class Ranking:
    """For each sample, how much its label is doubted, and the likeliest other label.

    `wrong` counts the labels that are more likely wrong than right.
    """

    doubts: Vectors
    likely: Integers
    wrong: int
    accuracy: float
    is_strong_enough: bool

    @property
    def suspects(self) -> Integers:
        """The rows to list, the most doubted first."""
        return np.argsort(-self.doubts, kind="stable")[: self.wrong if self.is_strong_enough else 0]


def rank_labels(
    features: NDArray[Any],
    labels: Integers,
    families: Integers,
    groups: Integers,
    *,
    seed: int = 0,
    most: int = _MAX_FITTED,
) -> Ranking:
    """Rank samples by out-of-fold predictions, in which each of `groups` is held out whole.

    The members of a family that share a label count as one sample, and are judged together.
    """
    count, folds = labels.max() + 1, group_folds(groups, labels, seed=seed)
    units = renumbered(families * count + labels)
    scores = _out_of_fold(features, labels, folds, units, evenly_by_label(labels, most, seed=seed))
    pooled, given = group_means(scores, units), labels[np.unique(units, return_index=True)[1]]

    some = some_rows(len(given), _MAX_CALIBRATED)
    sharpness, noise = _calibrate(pooled[some], given[some])
    is_right = pooled.argmax(axis=1) == given
    accuracy = float((np.bincount(given, is_right) / np.bincount(given)).mean())
    # Wrong labels lower the accuracy of any model, so they are allowed for, less a standard error.
    # Where samples are few, a weak model's own errors would otherwise excuse it.
    allowed = noise - np.sqrt(noise * (1 - noise) / (_SUREST_SHARE * len(some)))
    is_strong = bool(accuracy - 1 / count >= _MIN_GAIN * (1 - np.clip(allowed, 0, 0.2) - 1 / count))
    # Flatter probabilities let several rival labels count, and rank better.
    logits = _recalibrated(pooled, given) if is_strong else None
    doubts, _ = _rivals(pooled * sharpness / 2 if logits is None else logits, given)
    log_odds, likely = _rivals(pooled * sharpness, given)
    wrong = int((log_odds[units] + np.log(noise / (1 - noise) / (count - 1)) > 0).sum())
    return Ranking(doubts[units], likely[units], wrong, accuracy, is_strong)


def _rivals(logits: Vectors, labels: Integers) -> tuple[Vectors, Integers]:
    """The log odds against each row's label, and the likeliest other label."""
    is_own = np.equal.outer(labels, range(logits.shape[1]))
    others = np.where(is_own, -np.inf, logits)
    return special.logsumexp(others, axis=1) - logits[is_own], others.argmax(axis=1)


def _recalibrated(scores: Vectors, labels: Integers) -> Vectors | None:
    """Logits that allow for the labels that the model confuses, if there are enough samples."""
    count, some = scores.shape[1], evenly_by_label(labels, _MAX_FITTED, seed=0)
    if count == 2 or len(some) < 10 * count**2:
        return None
    from sklearn.linear_model import LogisticRegression  # Slow to import.

    centred = scores - scores.mean(axis=1, keepdims=True)
    model = LogisticRegression(C=0.01, max_iter=1000).fit(centred[some], labels[some])
    return np.asarray(model.decision_function(centred))


def _out_of_fold(
    features: NDArray[Any], labels: Integers, folds: Integers, units: Integers, fitted: Integers
) -> Values:
    """Add the scores of a kernel model and a linear one, which err on different samples."""
    # Few samples span few dimensions, and are fitted much faster in those.
    if features.shape[1] > min(_MAX_FEATURES, 2 * len(features)):
        features = np.pad(principal_components(features, _MAX_FEATURES), ((0, 0), (0, 1)))
    kernel = Kernel.of(features[fitted])
    targets = labels[fitted], folds[fitted], 1 / np.bincount(units[fitted])[units[fitted]]
    others = np.setdiff1d(np.arange(len(labels)), fitted)

    def with_ones(rows: NDArray[Any]) -> Values:
        values = np.ones((len(rows), rows.shape[1] + 1), np.float32)
        np.subtract(rows, kernel.centre, out=values[:, :-1])
        values[:, :-1] /= np.float32(kernel.width**0.5)
        return values

    scores = np.zeros((len(labels), labels.max() + 1), np.float32)
    for view, fit in (
        (kernel, partial(FoldModels.ridge, kernel)),
        (with_ones, FoldModels.discriminant),
    ):
        values = view(features[fitted])
        models = fit(values, *targets)
        found = models.scores(values, folds[fitted])
        spread = np.sqrt(found.var(axis=1).mean()) or 1
        scores[fitted] += found / spread
        for rows in (
            others[part] for part in blocks(len(others), sum(models.coefficients[0].shape))
        ):
            scores[rows] += models.scores(view(features[rows]), folds[rows]) / spread
    return scores


def _calibrate(scores: Vectors, labels: Integers) -> tuple[float, float]:
    """Find the factor that turns scores into probabilities, and the share of wrong labels.

    Where the model is surest, nearly all of its disagreements are wrong labels.
    """
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    errors = (scores.argmax(axis=1) != labels)[np.argsort(second - first, kind="stable")]
    errors = errors[: int(np.ceil(_SUREST_SHARE * len(errors)))]
    # Wrong labels fall evenly. If all lie in the less sure half, they are the model's own errors.
    surer = errors[: len(errors) // 2]
    if not surer.any() and 0.5 ** errors.sum() < _BY_CHANCE:
        errors = surer
    noise = min((errors.sum() + 0.5) / (len(errors) + 1), 0.4)
    own, others = scores[np.arange(len(labels)), labels], scores.shape[1] - 1

    def loss(sharpness: float) -> float:
        chance = np.exp(sharpness * own - special.logsumexp(sharpness * scores, axis=1))
        return float(-np.log((1 - noise) * chance + noise * (1 - chance) / others).sum())

    return float(optimize.minimize_scalar(loss, bounds=(0.1, 10), options={"xatol": 0.01}).x), noise


class WrongLabels(Finding):
    """`wrong_labels` is null without two labels that each have several independent pictures."""

    wrong_labels: LabelCheck | None = None

    @classmethod
    def measure(cls, subject: Subject) -> Self:
        if subject.pictures.is_empty():
            return cls()
        rows = with_label_codes(subject.pictures, least=_MIN_FAMILIES, most=_MAX_LABELS)
        if rows["code"].n_unique() < 2:
            return cls()
        is_embedded = subject.embeddings is not None
        most = _MAX_FITTED if is_embedded else _MAX_FITTED_ON_DESCRIPTORS
        seed = subject.settings.seed

        def ranked(some: pl.DataFrame) -> Ranking:
            codes = (some[name].cast(pl.Int64).to_numpy() for name in ("code", "family", "group"))
            return rank_labels(subject.features(some), *codes, seed=seed, most=most)

        # In a large dataset a sample shows whether the model is worth applying to the rest.
        everything = rows
        if rows.height > _WORTH_A_TRIAL * most:
            rows = rows[evenly_by_label(rows["code"].to_numpy(), most, seed=seed)]
        with progress("Checking labels"):
            ranking = ranked(rows)
            if ranking.is_strong_enough and rows.height < everything.height:
                rows, ranking = everything, ranked(everything)
        names, found = rows["label"].unique().sort(), rows.select("sample_id", "label")
        found = found.with_columns(likely_label=names.gather(ranking.likely))[ranking.suspects]
        paths = pl.Series("path", paths_of(subject.manifest.samples, found["sample_id"]), pl.String)
        check = LabelCheck(
            features="embeddings" if is_embedded else "colour and texture",
            samples=rows.height,
            accuracy=rounded(ranking.accuracy),
            is_strong_enough=ranking.is_strong_enough,
            suspects=tuple(SuspectLabel(**row) for row in found.hstack([paths]).to_dicts()),
        )
        return cls(wrong_labels=check)

    def lines(self, subject: Subject) -> Iterator[Line]:
        yield from super().lines(subject)
        if (check := self.wrong_labels) and not check.is_strong_enough:
            yield Line(
                "Label",
                f"Wrong labels were not sought: a model on {check.features} is too weak, at "
                f"{check.accuracy:.0%}. Name a stronger one with --embed.",
            )

    def concerns(self, subject: Subject) -> Iterator[Concern]:
        if not (check := self.wrong_labels) or not check.suspects:
            return
        first, count = check.suspects[0], len(check.suspects)
        yield Concern(
            kind="label",
            severity="warning" if count >= _WARNING_SHARE * check.samples else "note",
            message=f"{counted(count, 'label')} of {check.samples:,} may be wrong. The likeliest: "
            f"{first.path} is labelled {first.label!r} and looks like {first.likely_label!r}.",
            advice="Look at them, and correct or remove the wrong ones, in the test set first.",
            section="labels",
            samples=count,
            paths=tuple(each.path for each in check.suspects),
        )

    def sections(self, subject: Subject, gallery: Gallery) -> Iterator[Section]:
        if self.wrong_labels and (suspects := self.wrong_labels.suspects):
            ids = subject.one_for_each_family([each.sample_id for each in suspects])[:_SHOWN]
            by_id = {each.sample_id: each for each in suspects}
            pictures = [(by_id[shown.sample_id], shown) for shown in gallery.samples(ids)]
            yield Section("labels", "Labels that may be wrong", _SECTION, {"pictures": pictures})
