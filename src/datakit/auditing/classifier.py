"""Quick classifiers whose every prediction comes from a fit that never saw the sample's group.

They are kernel ridge regression on a sample of landmarks, and linear discriminants. Holding a fold
out only subtracts its rows from one matrix, so five folds cost little more than one fit.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import linalg

from datakit.scenes.vectors import Integers, Vectors, blocks, some_rows

Values = NDArray[np.float32]

FOLDS = 5
_LANDMARKS = 800
_RIDGE = 1.0


def group_folds(groups: Integers, labels: Integers, *, seed: int) -> Integers:
    """Give each row a fold. Groups stay whole, and those of one label take turns."""
    _, firsts, numbers = np.unique(groups, return_index=True, return_inverse=True)
    shuffled = np.random.default_rng(seed).permutation(len(firsts))
    order = np.lexsort((shuffled, -np.bincount(numbers), labels[firsts]))
    return np.asarray(order.argsort()[numbers] % FOLDS)


@dataclass(frozen=True)
class Kernel:
    """A Gaussian kernel between any rows and the landmarks, whose own distances set its width."""

    centre: Values
    landmarks: Values
    width: float

    @classmethod
    def of(cls, features: NDArray[Any], count: int = _LANDMARKS) -> Self:
        landmarks = features[some_rows(len(features), count)].astype(np.float32)
        centre = landmarks.mean(axis=0)
        landmarks -= centre
        return cls(centre, landmarks, 2 * float(np.square(landmarks).sum(axis=1).mean()) or 1.0)

    def distances(self, features: NDArray[Any]) -> Values:
        """Squared distances to the landmarks, as a share of the mean one."""
        rows = np.subtract(features, self.centre, dtype=np.float32)
        squares: Values = rows @ self.landmarks.T
        # In place, since new memory for each step would cost as much as the product.
        squares *= -2
        squares += np.einsum("ij,ij->i", rows, rows)[:, None]
        squares += self._lengths
        squares /= self.width
        return np.maximum(squares, 0, out=squares)

    def __call__(self, features: NDArray[Any]) -> Values:
        values = np.empty((len(features), len(self.landmarks)), np.float32)
        for rows in blocks(len(features), max(*self.landmarks.shape)):
            np.exp(-self.distances(features[rows]), out=values[rows])
        return values

    @cached_property
    def _lengths(self) -> Values:
        return np.asarray(np.square(self.landmarks).sum(axis=1))

    @cached_property
    def penalty(self) -> Vectors:
        # Landmarks may be copies of each other, and the diagonal keeps the fit solvable then.
        among = self(self.landmarks + self.centre)
        return np.asarray(_RIDGE * (among + 1e-2 * np.eye(len(among))))


@dataclass(frozen=True)
class FoldModels:
    """For each fold, a model that was fitted without it. Fold -1 is always trained on."""

    coefficients: list[Vectors]

    @classmethod
    def ridge(
        cls, kernel: Kernel, values: Values, labels: Integers, folds: Integers, weights: Vectors
    ) -> Self:
        """Fit on `values`, which are `kernel(features)`."""
        sums = _sums_without_each_fold(values, labels, folds, weights)
        return cls([_solve(gram + kernel.penalty, moment) for gram, moment in sums])

    @classmethod
    def discriminant(
        cls, values: Values, labels: Integers, folds: Integers, weights: Vectors
    ) -> Self:
        """Fit linear discriminants with shrinkage. The last column of `values` must hold ones."""
        coefficients = []
        # The shrinkage far outweighs the rounding of single precision, which is twice as fast.
        for gram, moment in _sums_without_each_fold(
            values, labels, folds, weights.astype(np.float32)
        ):
            sizes = moment[-1].clip(1e-9)
            means = moment[:-1] / sizes
            within = (gram[:-1, :-1] - (means * sizes) @ means.T) / sizes.sum()
            within[np.diag_indices_from(within)] += max(np.trace(within), 1e-3) / len(within)
            slopes = _solve(within, means)
            coefficients.append(np.vstack([slopes, -(slopes * means).sum(axis=0) / 2]))
        return cls(coefficients)

    def scores(self, values: Values, folds: Integers) -> Vectors:
        """A score for each row and label, highest for the likeliest. Fold -1 gets zeros."""
        scores = np.zeros((len(values), self.coefficients[0].shape[1]))
        for fold, coefficients in enumerate(self.coefficients):
            scores[folds == fold] = values[folds == fold] @ coefficients
        return scores


def _sums_without_each_fold(
    values: Values, labels: Integers, folds: Integers, weights: NDArray[Any]
) -> Iterator[tuple[Vectors, Vectors]]:
    """For each fold, the other rows' products with themselves and their sums by label."""
    roots, count = np.sqrt(weights / weights.mean())[:, None], labels.max() + 1
    grams, moments = [], []
    for fold in (*range(folds.max() + 1), -1):
        rows = folds == fold
        weighted = values[rows] * roots[rows]
        grams.append(weighted.T @ weighted)
        moments.append(weighted.T @ (np.equal.outer(labels[rows], range(count)) * roots[rows]))
    gram, moment = sum(grams), sum(moments)
    return ((gram - grams[fold], moment - moments[fold]) for fold in range(len(grams) - 1))


def _solve(matrix: Vectors, targets: Vectors) -> Vectors:
    return np.asarray(linalg.cho_solve(linalg.cho_factor(matrix, check_finite=False), targets))


def evenly_by_label(labels: Integers, most: int, *, seed: int) -> Integers:
    """A sample of at most `most` row numbers, in order, in which small labels stay whole."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    turns = (
        pl.Series(labels[shuffled]).to_frame("label").select(pl.int_range(pl.len()).over("label"))
    )
    return np.sort(shuffled[turns.to_series().to_numpy().argsort(kind="stable")[:most]])
