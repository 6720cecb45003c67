"""The task of classification: each sample has one label, and the score is macro F1."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from datakit.baselines import Model
from datakit.baselines.model import Array, SeedPrediction
from datakit.baselines.spelling.segments import SegmentModel
from datakit.evaluation import protocols
from datakit.evaluation.protocols import NotScorable, Round, by_round
from datakit.evaluation.results import FoldScore, LabelScore, Scores, SeedScore
from datakit.evaluation.statistics.intervals import Outcomes, bootstrap_score
from datakit.evaluation.statistics.metrics import Floats, Indices, Tally, macro_f1, rounded
from datakit.evaluation.tasks import Answer, Task, mean_and_spread
from datakit.manifest import Manifest


class Classification(Task):
    """Targets and answers are indices into the label map."""

    def require_suited(self, name: str, model: Model) -> None:
        if isinstance(model, SegmentModel):
            cause = f"{name} is a model of fingerspelling, and the labels are classes."
            raise NotScorable(cause, remedy="If they are words, ingest the data with --letters.")

    def labelled(
        self, manifest: Manifest, among: pl.Expr, *, part: str
    ) -> tuple[Manifest, list[str]]:
        return protocols.labelled_rows(manifest, among, part=part)

    def label_notes(self, manifest: Manifest, rounds: Sequence[Round]) -> list[str]:
        return protocols.label_notes(manifest, rounds)

    def targets(self, samples: pl.DataFrame) -> Indices:
        return protocols.label_codes(samples)

    def answer(self, model: Model, features: Array, truth: Array) -> Answer:
        return answer(model, features, truth)

    def merit(self, truth: Array, answers: Sequence[Answer]) -> float:
        return macro_f1(truth, np.concatenate([each.labels for each in answers]))

    def said(self, answers: Sequence[Answer], names: Sequence[str]) -> pl.Series:
        return pl.Series(names).gather(np.concatenate([each.labels for each in answers]))

    def outcomes(self, predictions: pl.DataFrame, names: Sequence[str] = ()) -> Outcomes:
        both = pl.concat([predictions["label"], predictions["prediction"]])
        codes = both.cast(pl.Enum(names or both.unique().sort())).to_physical().to_numpy()
        truth, predicted = codes.astype(np.intp).reshape(2, -1)
        return Outcomes(truth, predicted, predictions["group"].to_numpy())

    def scores(
        self,
        predictions: pl.DataFrame,
        rounds: Sequence[Round],
        answers: Sequence[Answer],
        names: Sequence[str],
    ) -> Scores:
        outcomes = self.outcomes(predictions, names)
        tally = Tally.count(outcomes.truth, outcomes.predicted, len(names))
        truths = by_round(outcomes.truth, rounds)
        folds = tuple(
            FoldScore(
                name=each.name,
                train_rows=len(each.train),
                test_rows=len(each.test),
                macro_f1=macro_f1(truth, answer.labels),
                accuracy=rounded(np.mean(truth == answer.labels)),
                selected=answer.selected,
            )
            for each, truth, answer in zip(rounds, truths, answers, strict=True)
        )
        fold_mean, fold_sd = mean_and_spread([fold.macro_f1 for fold in folds])
        return Scores(
            macro_f1=rounded(tally.macro(tally.f1)),
            accuracy=rounded(tally.accuracy),
            macro_precision=rounded(tally.macro(tally.precision)),
            macro_recall=rounded(tally.macro(tally.recall)),
            interval=bootstrap_score(outcomes),
            fold_mean=fold_mean,
            fold_sd=fold_sd,
            folds=folds,
            seeds=_seed_scores([each.name for each in rounds], truths, answers),
            labels=_label_scores(outcomes, tally, names),
        )

    def confusions(self, predictions: pl.DataFrame) -> pl.DataFrame:
        return predictions


CLASSIFICATION = Classification()


def confidence_of(probabilities: Array) -> Floats:
    return np.asarray(probabilities.max(axis=1), np.float64)


def answer(model: Model, features: Array, truth: Indices | None = None) -> Answer:
    """Predict these rows, and rank each true label if `truth` is given."""
    if not len(features):
        return Answer(np.empty(0, np.intp), np.empty(0))
    said = model.predict_features(features)
    given = Answer(said.labels, confidence_of(said.probabilities), said.seeds)
    if truth is None or model.votes:
        return given
    return replace(given, ranks=_ranks(said.probabilities, model.classes, truth))


def _ranks(probabilities: Array, classes: Indices, truth: Indices) -> Indices:
    """Rank each true label. Ties count against it, and one that was not trained on comes last."""
    places = classes.searchsorted(truth).clip(max=len(classes) - 1)
    as_likely = (probabilities >= np.take_along_axis(probabilities, places[:, None], 1)).sum(axis=1)
    ranks = np.where(probabilities.argmax(axis=1) == places, 1, as_likely)
    return np.where(classes[places] == truth, ranks, len(classes) + 1)


def _seed_scores(
    folds: Sequence[str], truths: Sequence[Indices], answers: Sequence[Answer]
) -> tuple[SeedScore, ...]:
    fits: dict[int, list[tuple[str, Indices, SeedPrediction]]] = {}
    for fold, truth, answer in zip(folds, truths, answers, strict=True):
        for member in answer.seeds:
            fits.setdefault(member.seed, []).append((fold, truth, member))
    return tuple(
        SeedScore(
            seed=seed,
            macro_f1=macro_f1(
                np.concatenate([truth for _, truth, _ in own]),
                np.concatenate([member.labels for _, _, member in own]),
            ),
            by_fold={fold: macro_f1(truth, member.labels) for fold, truth, member in own},
            collapsed=tuple(fold for fold, _, member in own if member.collapsed),
        )
        for seed, own in fits.items()
    )


def _label_scores(outcomes: Outcomes, tally: Tally, names: Sequence[str]) -> tuple[LabelScore, ...]:
    errors = pl.DataFrame({"truth": outcomes.truth, "predicted": outcomes.predicted}).filter(
        pl.col("truth") != pl.col("predicted")
    )
    commonest = dict(errors.group_by("truth").agg(pl.col("predicted").mode().min()).rows())
    precision, recall, f1 = tally.precision, tally.recall, tally.f1
    return tuple(
        LabelScore(
            label=names[index],
            rows=int(tally.true[index]),
            errors=int(tally.true[index] - tally.correct[index]),
            precision=rounded(precision[index]),
            recall=rounded(recall[index]),
            f1=rounded(f1[index]),
            mistaken_for=names[commonest[index]] if index in commonest else None,
        )
        for index in np.flatnonzero(tally.true + tally.predicted).tolist()
    )
