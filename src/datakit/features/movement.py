"""Hands every quarter of a second: their speed, their size, and their distance from a reference."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np
import polars as pl

from datakit import poses
from datakit.poses import Points, Pose

STEP_SECONDS = 0.25


def frechet(first: Points, second: Points) -> Points:
    """Eiter and Mannila's discrete Fréchet distance between curves of (..., points, 2).

    >>> frechet(np.array([[0, 0], [1, 0], [2, 0]]), np.array([[0, 1], [2, 1]])).round(3).item()
    1.414
    """
    apart = np.linalg.norm(first[..., :, None, :] - second[..., None, :, :], axis=-1)
    rows, columns = apart.shape[-2:]
    leash = np.full((rows + 1, columns + 1, *apart.shape[:-2]), np.inf, apart.dtype)
    leash[0, 0] = 0
    for i, j in product(range(rows), range(columns)):
        before = np.minimum(np.minimum(leash[i, j], leash[i, j + 1]), leash[i + 1, j])
        leash[i + 1, j + 1] = np.maximum(before, apart[..., i, j])
    return np.asarray(leash[-1, -1])


def hands_of(pose: Pose) -> Points:
    """(frames, hands, points, 2), in shoulder widths."""
    points = poses.normalised(pose.points)
    return np.stack([points[:, hand] for hand in poses.HANDS.values()], axis=1)


def every_step(hands: Points, fps: float | None) -> Points:
    """Interpolated between frames, so that the frame rate does not change a speed."""
    if not fps:
        return hands[:0]
    at = np.arange(0, len(hands) - 1 + 1e-6, STEP_SECONDS * fps).round(4)
    before, after = hands[np.floor(at).astype(int)], hands[np.ceil(at).astype(int)]
    return np.asarray(before + (after - before) * (at % 1)[:, None, None, None], np.float32)


def _mean_seen(values: Points) -> Points:
    """Along the first axis, and NaN for a hand that was never seen."""
    seen = np.isfinite(values).sum(axis=0)
    return np.asarray(np.nansum(values, axis=0) / np.where(seen, seen, np.nan))


def area(hands: Points) -> Points:
    return _mean_seen(np.ptp(hands, axis=2).prod(axis=-1))


def speed(steps: Points) -> Points:
    return _mean_seen(frechet(steps[:-1], steps[1:]))


def distance(steps: Points, others: Points) -> Points:
    """At the same moments, for as long as both last."""
    return _mean_seen(frechet(steps[: len(others)], others[: len(steps)]))


def reference_distances(
    steps: Sequence[Points | None], labels: pl.Series, is_reference: pl.Series
) -> list[Points | None]:
    """From the reference's nearest take of the same label. Their own takes have none."""
    takes: dict[str, list[Points]] = defaultdict(list)
    for own, label, reference in zip(steps, labels, is_reference, strict=True):
        if reference and own is not None and label is not None:
            takes[label].append(own)
    return [
        np.fmin.reduce([distance(own, take) for take in takes[label]])
        if own is not None and label in takes and not reference
        else None
        for own, label, reference in zip(steps, labels, is_reference, strict=True)
    ]


def by_hand(name: str, values: Sequence[Points | None]) -> list[pl.Series]:
    """A column for each hand."""
    unknown = np.full(len(poses.HANDS), np.nan)
    table = np.array([unknown if each is None else each for each in values], np.float64)
    return [pl.Series(f"{hand}_{name}", table[:, at]) for at, hand in enumerate(poses.HANDS)]
