"""The solution of `sklearn.svm.SVC(kernel="linear")`, reached through matrix products.

SVC spends nearly all its time on dot products, one at a time. Here BLAS computes them in blocks,
and libsvm only optimises. A block never spans more than a few classes, so memory grows with the
rows, not with their square.
"""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import combinations, count, product

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC
from threadpoolctl import ThreadpoolController

from datakit.baselines.model import Floats, Indices
from datakit.runtime.parallel import job_count

# Small classes share a block of this many rows, to spread the cost of a call to libsvm.
_BLOCK_ROWS = 256
# A larger class meets its rivals with only the rows that matter: see `_solve_large_pair`.
_LARGE_CLASS_ROWS = 768
_NEAR_MARGIN = 0.05
_WORKING_ROWS = 128
_ROUNDS_THAT_DROP_ROWS = 12
# Past this, a Gram matrix takes over 500 MB, and libsvm's own bounded cache takes its place.
_GRAM_ROWS = 8192
_TOLERANCE = 1e-3


@dataclass(frozen=True)
class DualSolution:
    """One binary SVM for each pair of classes."""

    alphas: Floats
    """[row, j]: the row's weight in the contest of its own class against class j."""
    intercepts: Floats
    """[i, j] for i < j; a positive decision favours i."""


def solve_pairs(features: Floats, starts: Indices, *, c: float) -> DualSolution:
    """Fit an SVM for each pair of classes. Class i is `features[starts[i]:starts[i + 1]]`."""
    solver = _Solver(features, starts, c)
    # One BLAS thread in each job, so that the solution does not depend on the number of cores.
    with _libraries().limit(limits=1, user_api="blas"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes is greater")
        blocks = _blocks(features, starts)
        with ThreadPoolExecutor(job_count()) as pool:
            list(pool.map(solver.solve_across, combinations(blocks, 2)))
            # Each pairing above also solved the contests within its blocks, in no fixed order.
            list(pool.map(solver.solve_within, blocks))
    return solver.solution


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@dataclass(frozen=True)
class _Block:
    """The rows of consecutive classes, and their dot products unless these are too many."""

    rows: Indices
    features: Floats
    gram: Floats | None


def _blocks(features: Floats, starts: Indices) -> list[_Block]:
    blocks, first = [], 0
    while first < len(starts) - 1:
        fitting = int(np.searchsorted(starts, starts[first] + _BLOCK_ROWS, side="right")) - 1
        stop = max(first + 1, fitting)
        part = features[starts[first] : starts[stop]]
        gram = part @ part.T if len(part) <= _LARGE_CLASS_ROWS else None
        blocks.append(_Block(np.arange(starts[first], starts[stop]), part, gram))
        first = stop
    return blocks


class _Solver:
    """Fills in a solution. Different pairs of classes write to different cells."""

    def __init__(self, features: Floats, starts: Indices, c: float) -> None:
        classes = len(starts) - 1
        self.features, self.starts, self.c = features, starts, c
        self.targets = np.repeat(np.arange(classes), np.diff(starts))
        self.solution = DualSolution(
            np.zeros((len(features), classes), np.float32), np.zeros((classes, classes), np.float32)
        )

    def solve_within(self, block: _Block) -> None:
        if len(self._classes(block.rows)) > 1:
            self._solve(block.rows, block.gram)

    def solve_across(self, blocks: tuple[_Block, _Block]) -> None:
        first, second = blocks
        if first.gram is None or second.gram is None:
            for pair in product(self._classes(first.rows), self._classes(second.rows)):
                self._solve_large_pair(*pair)
            return
        across = first.features @ second.features.T
        gram = np.block([[first.gram, across], [across.T, second.gram]])
        self._solve(np.concatenate([first.rows, second.rows]), gram)

    def _solve_large_pair(self, first: int, second: int) -> None:
        """Solve on a few rows, add those that violate the margin, and repeat until none does.

        Rows outside the margin have no weight, so the result is the solution on all rows.
        """
        spans = [slice(self.starts[i], self.starts[i + 1]) for i in (first, second)]
        members = [np.arange(span.start, span.stop) for span in spans]
        rows = np.concatenate(members)
        is_first = self.targets[rows] == first
        signs, rivals = (
            np.where(is_first, 1, -1).astype(np.float32),
            np.where(is_first, second, first),
        )
        working = np.isin(rows, np.concatenate([_spread(m, _WORKING_ROWS) for m in members]))
        for round_number in count():
            self._solve(rows[working])
            alphas = self.solution.alphas[rows, rivals]
            support = alphas > 0
            weights = (alphas * signs)[support] @ self.features[rows[support]]
            decisions = np.concatenate([self.features[span] @ weights for span in spans])
            margins = signs * (decisions + self.solution.intercepts[first, second])
            outside = np.flatnonzero(~working)
            if not (margins[outside] < 1 - _TOLERANCE).any():
                return
            is_near = margins < 1 + _NEAR_MARGIN
            # Once rows are no longer dropped the set only grows, so the loop must end.
            if round_number < _ROUNDS_THAT_DROP_ROWS:
                working &= support | is_near
            # A round costs the square of its rows, and the last ones lack only a few.
            wanted = max(_WORKING_ROWS, min(support.sum(), is_near[outside].sum()))
            worst = outside[np.argsort(margins[outside], kind="stable")[:wanted]]
            working[worst] = True

    def _solve(self, rows: Indices, gram: Floats | None = None) -> None:
        """Run libsvm on all pairs of the classes among `rows`, and store the result."""
        inputs = self.features[rows] if gram is None else gram
        if gram is None and len(rows) <= _GRAM_ROWS:
            inputs = gram = inputs @ inputs.T
        fitted = SVC(C=self.c, kernel="linear" if gram is None else "precomputed", tol=_TOLERANCE)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            fitted.fit(inputs, self.targets[rows])

        classes, support = fitted.classes_, rows[fitted.support_]
        # libsvm lists a support vector's weights against each class but its own, in order.
        others = np.arange(len(classes) - 1)
        own = np.searchsorted(classes, self.targets[support])[:, None]
        alphas = np.zeros((len(rows), len(classes)), np.float32)
        alphas[fitted.support_[:, None], others + (others >= own)] = np.abs(fitted.dual_coef_.T)
        self.solution.alphas[np.ix_(rows, classes)] = alphas
        first, second = np.triu_indices(len(classes), 1)
        # For two classes alone, scikit-learn turns the decision to favour the second.
        sign = -1 if len(classes) == 2 else 1
        self.solution.intercepts[classes[first], classes[second]] = sign * fitted.intercept_

    def _classes(self, rows: Indices) -> range:
        return range(self.targets[rows[0]], self.targets[rows[-1]] + 1)


def _spread(rows: Indices, most: int) -> Indices:
    return rows[:: -(-len(rows) // most)]
