"""Is a low score only two label numberings that are out of step?"""

import numpy as np

from datakit.evaluation.metrics import Indices, rounded
from datakit.evaluation.reports import IndexShift

_OFFSETS = (1, -1, 2, -2)
_PERMUTATIONS = 999
_LEVEL = 0.01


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
    """Correct answers gained by each offset (rows) from each starting label on (columns)."""
    rows = np.arange(len(columns))
    shifted = columns[(rows + np.array(_OFFSETS)[:, None]) % len(rows)]
    by_label = confusion[rows, shifted] - confusion[rows, columns]
    return np.cumsum(by_label[:, ::-1], axis=1)[:, ::-1]
