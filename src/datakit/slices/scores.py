"""Scoring each slice, and testing whether its gap from the others exceeds that between signers."""

import math
from dataclasses import dataclass

import numpy as np

from datakit.evaluation import Interval
from datakit.evaluation.statistics.intervals import (
    Cells,
    Mean,
    Outcomes,
    bootstrap_score,
    no_interval,
    rounded_interval,
    share_limits,
    t_quantile,
)
from datakit.evaluation.statistics.metrics import Floats, Indices, macro_f1, rounded
from datakit.evaluation.statistics.significance import ALPHA, contrast, p_value, significant_digits
from datakit.runtime.text import counted
from datakit.slices.groupings import Grouping
from datakit.slices.predictions import Answers
from datakit.slices.reports import Gap, Parity, Slice
from datakit.slices.settings import SliceSettings

_MAX_SIGNER_SCORES = 100
Sides = tuple[Mean, Mean]
_MAX_LOG = 20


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
            return no_interval(mean.value, signers)
        if settings.score is None:
            return rounded_interval(
                mean.value, share_limits(mean.value, mean.variance, mean), signers
            )
        variance = max(mean.variance, mean.cells.spread * mean.row_share)
        margin = t_quantile(mean.dof) * np.sqrt(variance)
        # A score that never passes 0, or 1, is taken to end there.
        least = 0 if answers.scores.min() >= 0 else -np.inf
        most = 1 if answers.scores.max() <= 1 else np.inf
        limits = np.clip([mean.value - margin, mean.value + margin], least, most)
        return rounded_interval(mean.value, tuple(limits), signers)

    mean = mean_of(answers.scores)
    top = {k: described(mean_of(hits)) for k, hits in answers.top.items()}
    own = np.sort(mean.cells.means[:signers]) if 1 < signers <= _MAX_SIGNER_SCORES else ()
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
        return no_interval(macro_f1(truth, predicted), signers)
    found = bootstrap_score(Outcomes(truth, predicted, units), seed=seed)
    assert found.low is not None and found.high is not None
    half = max(found.estimate - found.low, found.high - found.estimate)
    # A bootstrap of a few unequal signers is too sure: widen it as top-1's own would need to be.
    error = half / t_quantile(found.groups - 1) * mean.bootstrap_shortfall
    return rounded_interval(found.estimate, share_limits(found.estimate, error**2, mean), signers)


def score_slices(answers: Answers, grouping: Grouping, settings: SliceSettings) -> list[Slice]:
    return [
        score_slice(answers, rows, grouping.column, grouping.values[code], settings)
        for code, rows in grouping.members().items()
    ]


def parity_of(slices: list[Slice], grouping: Grouping) -> list[Parity]:
    """Compare a column's lowest and highest score, if it has two known values."""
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


@dataclass(frozen=True)
class Comparison:
    """A gap before its test. `sides` has a pair of means for each unit, or none if untestable."""

    gap: Gap
    sides: tuple[Sides, ...] = ()

    def tested(self, *, tests: int, seed: int) -> Gap:
        if not self.sides:
            return self.gap
        p, least = np.max([p_value(*pair, tests=tests, seed=seed) for pair in self.sides], axis=0)
        update = {"p_value": significant_digits(p), "verdict": "no clear gap"}
        if least * tests > ALPHA:
            among = f" among {tests} comparisons" if tests > 1 else ""
            update |= {"verdict": "cannot tell", "reason": f"too few to show any gap{among}"}
        return self.gap.model_copy(update=update)


def is_constant_within(values: Indices, units: Indices) -> bool:
    some = np.zeros(units.max() + 1, values.dtype)
    some[units] = values
    return bool((some[units] == values).all())


def units_for(answers: Answers, values: Indices, rows: Indices) -> dict[str, Indices]:
    """Choose the units of a test: signers, and also labels for a property of labels."""
    units = {"signer": answers.signers}
    if answers.labels is not None:
        labels = answers.labels[rows]
        of_labels = is_constant_within(values, labels) and not is_constant_within(labels, values)
        if of_labels and not is_constant_within(values, answers.signers[rows]):
            units["label"] = answers.labels
    return units


def comparisons(answers: Answers, grouping: Grouping, settings: SliceSettings) -> list[Comparison]:
    """Compare the lower of two values with the higher, or each of more with all the others."""
    slices = {code: rows for code, rows in grouping.members().items() if grouping.known[code]}
    if len(slices) < 2:
        return []
    known = np.concatenate(list(slices.values()))
    units = units_for(answers, grouping.codes[known], known)
    counts = {noun: int(codes.max()) + 1 for noun, codes in units.items()}

    def cells(rows: Indices) -> dict[str, Cells]:
        scores, weights = answers.scores[rows], answers.weights[rows]
        return {n: Cells.of(codes[rows], scores, weights, counts[n]) for n, codes in units.items()}

    whole, against = cells(known), None
    icc = {noun: each.intraclass_correlation() for noun, each in whole.items()}
    if len(slices) == 2:
        low, high = sorted(slices, key=lambda code: cells(slices[code])["signer"].pooled().value)
        slices, against = {low: slices[low]}, grouping.values[high]
    found = []
    for code, rows in slices.items():
        sides = {noun: (own, whole[noun].without(own)) for noun, own in cells(rows).items()}
        names = grouping.column, str(grouping.values[code]), against
        found.append(_compare(answers, names, sides, icc, settings.min_signers))
    return found


def _compare(
    answers: Answers,
    names: tuple[str, str, str | None],
    sides: dict[str, tuple[Cells, Cells]],
    icc: dict[str, float],
    min_signers: int,
) -> Comparison:
    known = {"signer": len(answers.signer_names), "label": None}
    counts = {
        noun: (
            int(np.count_nonzero(a.rows[: known[noun]])),
            int(np.count_nonzero(b.rows[: known[noun]])),
        )
        for noun, (a, b) in sides.items()
    }
    short = next(((min(n), noun) for noun, n in counts.items() if min(n) < min_signers), None)
    pooled = [(a.pooled(), b.pooled()) for a, b in sides.values()]
    by_unit = [(a.by_unit(icc[n]), b.by_unit(icc[n])) for n, (a, b) in sides.items()]
    first, second = pooled[0]
    signers = int(np.count_nonzero((first.cells.rows + second.cells.rows)[: known["signer"]]))
    bound = math.inf if answers.predicted is None else 1

    def difference(pairs: list[Sides]) -> Interval:
        estimate = pairs[0][0].value - pairs[0][1].value
        if short:
            return no_interval(estimate, *short)
        margin = max(contrast(*pair).margin for pair in pairs)
        limits = max(-bound, estimate - margin), min(bound, estimate + margin)
        return rounded_interval(estimate, limits, signers)

    gap = Gap(
        model=answers.model,
        column=names[0],
        value=names[1],
        against=names[2],
        rows=(int(first.cells.rows.sum()), int(second.cells.rows.sum())),
        signers=counts["signer"],
        difference=difference(pooled),
        parity=_parity(pooled, short, signers),
        signer_difference=difference(by_unit),
        reason=short and f"{counted(*short)} on one side",
    )
    return Comparison(gap, () if short else tuple(by_unit))


def _parity(pairs: list[Sides], short: tuple[int, str] | None, signers: int) -> Interval | None:
    first, second = pairs[0]
    if first.value < 0 or second.value < 1e-12:
        return None
    ratio = first.value / second.value
    if short or not ratio:
        return no_interval(ratio, *short) if short else no_interval(ratio, 0, "success")
    margin = max(contrast(*pair, logs=True).margin for pair in pairs)
    factor = math.exp(min(margin, _MAX_LOG))
    return rounded_interval(ratio, (ratio / factor, ratio * factor), signers)
