"""The scores of each slice."""

import numpy as np

from datakit import evaluation
from datakit.evaluation import Floats, Indices, Interval, rounded
from datakit.runtime import counted
from datakit.slices.answers import Answers
from datakit.slices.groupings import Grouping
from datakit.slices.means import Cells, Mean, share_limits, t_quantile
from datakit.slices.reports import Parity, Slice
from datakit.slices.settings import SliceSettings

_MOST_SIGNER_SCORES = 100


def too_few(estimate: float, count: int, noun: str = "signer") -> Interval:
    caveat = f"cannot tell from {counted(count, noun)}"
    return Interval(estimate=rounded(estimate), low=None, high=None, groups=count, caveat=caveat)


def interval(estimate: float, limits: tuple[float, float], signers: int) -> Interval:
    low, high = map(rounded, limits)
    return Interval(estimate=rounded(estimate), low=low, high=high, groups=signers)


def score_slice(
    answers: Answers, rows: Indices, column: str, value: str | None, settings: SliceSettings
) -> Slice:
    present, units = np.unique(answers.signers[rows], return_inverse=True)
    signers = int(np.count_nonzero(present < len(answers.signer_names)))
    enough = signers >= settings.min_signers

    def mean_of(scores: Floats) -> Mean:
        return Cells.of(units, scores[rows], answers.weights[rows], len(present)).pooled()

    def described(mean: Mean) -> Interval:
        if not enough:
            return too_few(mean.value, signers)
        if settings.score is None:
            return interval(mean.value, share_limits(mean.value, mean.variance, mean), signers)
        variance = max(mean.variance, mean.cells.spread * mean.row_share)
        margin = t_quantile(mean.freedom) * np.sqrt(variance)
        # A score that never passes 0, or 1, is taken to end there.
        least = 0 if answers.scores.min() >= 0 else -np.inf
        most = 1 if answers.scores.max() <= 1 else np.inf
        limits = np.clip([mean.value - margin, mean.value + margin], least, most)
        return interval(mean.value, tuple(limits), signers)

    mean = mean_of(answers.scores)
    top = {k: described(mean_of(hits)) for k, hits in answers.top.items()}
    own = np.sort(mean.cells.means[:signers]) if 1 < signers <= _MOST_SIGNER_SCORES else ()
    return Slice(
        model=answers.model,
        column=column,
        value=value,
        rows=len(rows),
        signers=signers,
        score=described(mean),
        top5=top.get(5),
        top10=top.get(10),
        macro_f1=None
        if settings.weight
        else _macro_f1(answers, rows, units, mean if enough else None, signers, settings.seed),
        signer_scores=tuple(map(rounded, own)),
    )


def _macro_f1(
    answers: Answers, rows: Indices, units: Indices, mean: Mean | None, signers: int, seed: int
) -> Interval | None:
    if answers.labels is None or answers.predicted is None:
        return None
    both = np.concatenate([answers.labels[rows], answers.predicted[rows]])
    truth, predicted = np.split(np.unique(both, return_inverse=True)[1], 2)
    if mean is None:
        return too_few(evaluation.macro_f1(truth, predicted), signers)
    found = evaluation.bootstrap_f1(evaluation.Outcomes(truth, predicted, units), seed=seed)
    assert found.low is not None and found.high is not None
    half = max(found.estimate - found.low, found.high - found.estimate)
    # A bootstrap of a few unequal signers is too sure: widen it as top-1's own would need to be.
    error = half / t_quantile(found.groups - 1) * mean.bootstrap_shortfall
    return interval(found.estimate, share_limits(found.estimate, error**2, mean), signers)


def score_slices(answers: Answers, grouping: Grouping, settings: SliceSettings) -> list[Slice]:
    return [
        score_slice(answers, rows, grouping.column, grouping.values[code], settings)
        for code, rows in grouping.members().items()
    ]


def parity_of(slices: list[Slice], grouping: Grouping) -> list[Parity]:
    """One entry, or none when the column has fewer than two known values."""
    known = {value for value, known in zip(grouping.values, grouping.known, strict=True) if known}
    ranked = sorted((s for s in slices if s.value in known), key=lambda s: s.score.estimate)
    if len(ranked) < 2:
        return []
    low, high = ranked[0].score.estimate, ranked[-1].score.estimate
    parity = Parity(
        model=ranked[0].model,
        column=grouping.column,
        lowest=str(ranked[0].value),
        highest=str(ranked[-1].value),
        ratio=rounded(low / high) if low >= 0 and high > 0 else None,
        difference=rounded(high - low),
    )
    return [parity]
