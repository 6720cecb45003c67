"""Scoring predicted labels, whichever model or program predicted them."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import polars as pl

from datakit.errors import InputError
from datakit.evaluation.classification import CLASSIFICATION
from datakit.evaluation.protocols import Round, tested_rows, unit_codes
from datakit.evaluation.results import (
    AnyScores,
    Design,
    Difference,
    Drop,
    Evaluation,
    IndexShift,
    SpellingScores,
)
from datakit.evaluation.spelling import Spelling
from datakit.evaluation.statistics.intervals import bootstrap_difference
from datakit.evaluation.statistics.metrics import DECIMALS, Indices, rounded
from datakit.evaluation.tasks import Answer, Task
from datakit.manifest import Manifest
from datakit.manifest.ids import components
from datakit.runtime.text import listed

_OFFSETS = (1, -1, 2, -2)
_PERMUTATIONS = 999
_LEVEL = 0.01


def task_of(subject: Manifest | Evaluation) -> Task:
    """Choose the task that a manifest's labels set, or that an evaluation was of."""
    if isinstance(subject, Manifest):
        return Spelling() if subject.label_map.sequences else CLASSIFICATION
    is_spelled = any(isinstance(each, SpellingScores) for each in subject.scores.values())
    return Spelling() if is_spelled else CLASSIFICATION


def score_answers(
    manifest: Manifest,
    rounds: Sequence[Round],
    answers: Mapping[str, Sequence[Answer]],
    *,
    design: Design,
    notes: Sequence[str] = (),
) -> Evaluation:
    """Score each model's answers, which are in the order of `rounds`."""
    task, names = task_of(manifest), manifest.label_map.names
    tested = manifest.samples[tested_rows(rounds)]
    rows = tested.select(
        pl.Series("fold", np.repeat([r.name for r in rounds], [len(r.test) for r in rounds])),
        "sample_id",
        "signer_id",
        pl.Series("group", unit_codes(tested, design.unit)),
        "label",
        *task.sample_columns,
    )
    tables = {
        model: _predictions(rows, model, given, task.said(given, names))
        for model, given in answers.items()
    }
    scores = {model: task.scores(tables[model], rounds, answers[model], names) for model in answers}
    outcomes = {model: task.outcomes(table) for model, table in tables.items()}
    ranked = sorted(scores, key=lambda model: -scores[model].score)
    return Evaluation(
        design=design,
        labels=names,
        scores=scores,
        differences=tuple(
            Difference(first=a, second=b, interval=bootstrap_difference(outcomes[a], outcomes[b]))
            for a, b in combinations(ranked, 2)
            if scores[a].measure == scores[b].measure
        ),
        notes=(*notes, *_warnings(scores)),
        predictions=pl.concat(tables.values()),
    )


def _predictions(
    rows: pl.DataFrame, model: str, answers: Sequence[Answer], said: pl.Series
) -> pl.DataFrame:
    confidence = np.concatenate([answer.confidence for answer in answers], dtype=np.float64)
    ranks = [answer.ranks for answer in answers if answer.ranks is not None]
    return rows.select(
        pl.lit(model).alias("model"),
        pl.all(),
        prediction=said,
        # Half the usual decimals: models compute in single precision.
        confidence=pl.Series(confidence.round(DECIMALS // 2), nan_to_null=True),
        rank=pl.lit(pl.Series(np.concatenate(ranks)) if ranks else None).cast(pl.Int32),
    ).with_columns(*pl.concat(answer.marks for answer in answers))


def _warnings(scores: Mapping[str, AnyScores]) -> list[str]:
    caveats = {score.interval.caveat for score in scores.values()}
    return [
        *(f"The test rows form {caveat}." for caveat in caveats if caveat),
        *(
            f"{model}: the fit with seed {seed.seed} collapsed in {listed(seed.collapsed)}."
            for model, score in scores.items()
            for seed in score.seeds
            if seed.collapsed
        ),
    ]


def compare(first: Evaluation, second: Evaluation, *, model: str | None = None) -> Drop:
    """Measure how far a model's score falls from one evaluation to another.

    Groups that share a sample in the two evaluations are resampled as one, so the interval is
    paired as far as the test sets overlap.

    Args:
        first: An evaluation, usually on the leakier split.
        second: An evaluation of the same model on another split.
        model: The model to compare. By default, the first that both have. Where each has only
            one, such as a file of predictions, those are compared whatever their names.

    Returns:
        Both scores, and `first` minus `second` with its 95% interval.

    Raises:
        InputError: The evaluations do not both have the model.
    """
    common = [name for name in first.scores if name in second.scores and model in (None, name)]
    names = (common[0], common[0]) if common else (*first.scores, *second.scores)
    if len(names) != 2 or model not in (None, *names):
        raise InputError(
            f"The evaluations have {listed(first.scores)} and {listed(second.scores)}.",
            remedy=f"Evaluate {model or 'one model'} under both protocols.",
        )
    before, after = first.scores[names[0]], second.scores[names[1]]
    if before.measure != after.measure:
        cause = f"The evaluations measure different things: {before.measure} and {after.measure}."
        raise InputError(cause, remedy="Evaluate one model under both protocols.")
    sides = [
        each.predictions.filter(pl.col("model") == name)
        for each, name in zip((first, second), names, strict=True)
    ]
    offset, others = (len(side) for side in sides)
    rows = pl.concat([sides[0], sides[1].with_columns(pl.col("group") + offset)])
    groups = rows["group"].to_numpy()
    same_sample = rows.select(pl.col("group").first().over("sample_id"))["group"].to_numpy()
    joint = np.unique_inverse(components(offset + others, groups, same_sample)[groups])[1]
    rows, task = rows.with_columns(group=pl.Series(joint)), task_of(first)
    return Drop(
        model=" to ".join(dict.fromkeys(names)),
        first=before.score,
        second=after.score,
        interval=bootstrap_difference(task.outcomes(rows[:offset]), task.outcomes(rows[offset:])),
    )


def find_index_shift(confusion: Indices, labels: tuple[str, ...]) -> IndexShift:
    """Test a confusion matrix for a shift that starts at any label, as a skipped J causes.

    The best shift's gain is compared with the best gains after the predicted labels are shuffled,
    which keeps a model's habit of favouring a few labels.
    """
    gains = _gains(confusion, np.arange(len(labels)))
    offset, start = np.unravel_index(gains.argmax(), gains.shape)
    random = np.random.default_rng(0)
    as_large = sum(
        _gains(confusion, random.permutation(len(labels))).max() >= gains.max()
        for _ in range(_PERMUTATIONS)
    )
    p_value = (1 + as_large) / (1 + _PERMUTATIONS)
    return IndexShift(
        start=labels[start],
        offset=_OFFSETS[offset],
        accuracy=rounded(confusion.trace() / confusion.sum()),
        shifted_accuracy=rounded((confusion.trace() + gains.max()) / confusion.sum()),
        p_value=rounded(p_value),
        suspected=bool(gains.max() > 0 and p_value <= _LEVEL),
    )


def _gains(confusion: Indices, columns: Indices) -> Indices:
    """Count the right answers gained by each offset (rows) from each starting label (columns)."""
    rows = np.arange(len(columns))
    shifted = columns[(rows + np.array(_OFFSETS)[:, None]) % len(rows)]
    by_label = confusion[rows, shifted] - confusion[rows, columns]
    return np.cumsum(by_label[:, ::-1], axis=1)[:, ::-1]
