"""Each slice against the others: is the gap more than signers differ by anyway?"""

import math
from dataclasses import dataclass

import numpy as np

from datakit.evaluation import Indices, Interval
from datakit.runtime import counted
from datakit.slices.answers import Answers
from datakit.slices.contrasts import ALPHA, contrast, p_value, significant_digits
from datakit.slices.groupings import Grouping
from datakit.slices.means import Cells, Mean
from datakit.slices.reports import Gap
from datakit.slices.scores import interval, too_few
from datakit.slices.settings import SliceSettings

Sides = tuple[Mean, Mean]
_LARGEST_LOG = 20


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
            among = f" among {tests} comparisons" * (tests > 1)
            update |= {"verdict": "cannot tell", "reason": f"too few to show any gap{among}"}
        return self.gap.model_copy(update=update)


def is_constant_within(values: Indices, units: Indices) -> bool:
    some = np.zeros(units.max() + 1, values.dtype)
    some[units] = values
    return bool((some[units] == values).all())


def units_for(answers: Answers, values: Indices, rows: Indices) -> dict[str, Indices]:
    """Signers, and for a property of labels those too: labels also differ one by one."""
    units = {"signer": answers.signers}
    if answers.labels is not None:
        labels = answers.labels[rows]
        of_labels = is_constant_within(values, labels) and not is_constant_within(labels, values)
        if of_labels and not is_constant_within(values, answers.signers[rows]):
            units["label"] = answers.labels
    return units


def comparisons(answers: Answers, grouping: Grouping, settings: SliceSettings) -> list[Comparison]:
    """Of two values the lower against the higher, and of more each against all the others."""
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
    likeness = {noun: each.likeness() for noun, each in whole.items()}
    if len(slices) == 2:
        low, high = sorted(slices, key=lambda code: cells(slices[code])["signer"].pooled().value)
        slices, against = {low: slices[low]}, grouping.values[high]
    found = []
    for code, rows in slices.items():
        sides = {noun: (own, whole[noun].without(own)) for noun, own in cells(rows).items()}
        names = grouping.column, str(grouping.values[code]), against
        found.append(_compare(answers, names, sides, likeness, settings.min_signers))
    return found


def _compare(
    answers: Answers,
    names: tuple[str, str, str | None],
    sides: dict[str, tuple[Cells, Cells]],
    likeness: dict[str, float],
    fewest: int,
) -> Comparison:
    known = {"signer": len(answers.signer_names), "label": None}
    counts = {
        noun: (
            int(np.count_nonzero(a.rows[: known[noun]])),
            int(np.count_nonzero(b.rows[: known[noun]])),
        )
        for noun, (a, b) in sides.items()
    }
    short = next(((min(n), noun) for noun, n in counts.items() if min(n) < fewest), None)
    pooled = [(a.pooled(), b.pooled()) for a, b in sides.values()]
    by_unit = [(a.by_unit(likeness[n]), b.by_unit(likeness[n])) for n, (a, b) in sides.items()]
    first, second = pooled[0]
    signers = int(np.count_nonzero((first.cells.rows + second.cells.rows)[: known["signer"]]))
    bound = math.inf if answers.predicted is None else 1

    def difference(pairs: list[Sides]) -> Interval:
        estimate = pairs[0][0].value - pairs[0][1].value
        if short:
            return too_few(estimate, *short)
        margin = max(contrast(*pair).margin for pair in pairs)
        limits = max(-bound, estimate - margin), min(bound, estimate + margin)
        return interval(estimate, limits, signers)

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
        return too_few(ratio, *short) if short else too_few(ratio, 0, "success")
    margin = max(contrast(*pair, logs=True).margin for pair in pairs)
    factor = math.exp(min(margin, _LARGEST_LOG))
    return interval(ratio, (ratio / factor, ratio * factor), signers)
