"""What a fit checks about itself, on its training rows alone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from datakit.baselines.arrays import Array, Indices

_VALIDATION_SHARE = 1 / 7
_MOST_ROWS_NEVER_PREDICTED = 1 / 3
_LEAST_SHARE_OF_BEST_RECALL = 1 / 2


def validation_rows(targets: Indices, groups: Array | None, *, seed: int) -> NDArray[np.bool_]:
    """Choose whole groups that hold about a seventh of the rows, leaving every class in training.

    Without groups, each row is its own. No row is chosen when no group can be spared.
    """
    codes = np.arange(len(targets)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(codes)
    order = np.random.default_rng(seed).permutation(len(sizes))
    # The last group in the order that holds a class stays in training.
    keepers = np.zeros(targets.max() + 1, np.intp)
    np.maximum.at(keepers, targets, np.argsort(order)[codes])
    spare = np.delete(order, keepers)
    spare = spare[sizes[spare] <= len(targets) / 2]
    if not len(spare):
        return np.zeros(len(targets), bool)
    taken = np.abs(sizes[spare].cumsum() - _VALIDATION_SHARE * len(targets)).argmin() + 1
    return np.isin(codes, spare[:taken])


def collapsed_fits(targets: Indices, predictions: Sequence[Indices]) -> list[bool]:
    """Which seeds failed to learn, judged by what each predicts for rows that it could train on.

    A collapsed seed predicts one class only, or never predicts the classes of a third of the rows,
    or has under half the mean recall of the best seed.
    """
    rows = np.bincount(targets)
    recalls = [
        (np.bincount(targets, predicted == targets)[rows > 0] / rows[rows > 0]).mean()
        for predicted in predictions
    ]
    return [
        bool(
            len(np.unique(predicted)) == 1
            or np.isin(targets, predicted, invert=True).mean() > _MOST_ROWS_NEVER_PREDICTED
            or recall < _LEAST_SHARE_OF_BEST_RECALL * max(recalls)
        )
        for predicted, recall in zip(predictions, recalls, strict=True)
    ]
