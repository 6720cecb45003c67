"""Test whether the same people and places recur in a dataset.

Clustering finds groups in any data, so something else must say whether they are real. Here a
sample's nearest neighbour is found by colour and then ranked by shape, and the other way round.
Two photographs of one person agree in both. Two unrelated ones that share a colour do not.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2

from datakit.scenes.vectors import (
    MAX_EXACT,
    Integers,
    Vectors,
    blocks,
    some_rows,
    unit,
    whitened,
)

# So many broad groups may be scanners or sites. Agreement that they explain does not count.
_DEVICES = 4
_QUERIES = 600
_REFERENCES = 1_000
_CONFIRMING_RANK = 0.02


@dataclass(frozen=True)
class Witnesses:
    """Two descriptions of each family that have little in common, as unit vectors."""

    first: Vectors
    second: Vectors

    @classmethod
    def of_pixels(cls, view: Callable[[str], Vectors]) -> Self:
        colours = np.hstack([unit(whitened(view(n), 0.8)) for n in ("colour", "tint", "sharpness")])
        colours = unit(colours)
        return cls(colours, unit(whitened(view("shape"), 0.8)))

    @classmethod
    def of_embeddings(cls, components: Vectors) -> Self:
        """Alternate principal components, which are uncorrelated."""
        spread = whitened(components, 0.5)
        return cls(unit(spread[:, ::2]), unit(spread[:, 1::2]))

    def confirm(self, pairs: Integers, unlike: Integers) -> NDArray[np.bool_]:
        """Which pairs are among the closest in both descriptions."""
        references = some_rows(len(unlike), _REFERENCES)
        place = min(max(3, round(_CONFIRMING_RANK * len(references))), len(references) - 1) + 1
        confirmed = np.ones(len(pairs), bool)
        for vectors in (self.first, self.second):
            bars = np.empty(len(unlike))
            for rows in blocks(len(unlike), len(references)):
                cosines = vectors[rows] @ vectors[references].T
                cosines[unlike[rows, None] == unlike[references]] = -1
                bars[rows] = np.partition(cosines, -place, axis=1)[:, -place]
            cosines = (vectors[pairs[:, 0]] * vectors[pairs[:, 1]]).sum(axis=1)
            confirmed &= cosines > bars[pairs].mean(axis=1) + 1e-9
        return confirmed


@dataclass(frozen=True)
class Agreement:
    """The median rank, by one witness, of the other's nearest neighbour.

    0 is the nearest and 0.5 is chance. `rank` is among all candidates, and `device_rank` among
    those in the same broad group. `cosine` is how alike that witness finds the two.
    """

    rank: float
    device_rank: float
    cosine: float


def measure_agreement(witnesses: Witnesses, labels: Integers, *, across: bool) -> Agreement:
    """Candidates have another label if `across`, and otherwise the same one."""
    devices, queries = _broad_groups(witnesses), some_rows(len(labels), _QUERIES)
    ranks: list[list[Vectors]] = [[], []]
    likeness: list[list[Vectors]] = [[], []]
    for block in blocks(len(queries), len(labels)):
        rows, places = queries[block], np.arange(len(queries[block]))
        allowed = (labels[rows, None] != labels) == across
        allowed[places, rows] = False
        pools = allowed, allowed & (devices[rows, None] == devices)
        cosines = [each[rows] @ each.T for each in (witnesses.first, witnesses.second)]
        for (finder, judge), judged in zip((cosines, cosines[::-1]), likeness, strict=True):
            found = np.where(allowed, finder, -np.inf).argmax(axis=1)
            bar = judge[places, found][:, None]
            judged.append(bar)
            # Ties count half, so that a description which tells nothing apart gives chance.
            ahead, level = judge > bar + 1e-9, judge >= bar - 1e-9
            for kept, pool in zip(ranks, pools, strict=True):
                place = (np.count_nonzero(each & pool, axis=1) for each in (ahead, level))
                kept.append((sum(place) + 1) / 2 / (np.count_nonzero(pool, axis=1) + 1))
    rank, device_rank, *alike = (
        float(np.median(np.concatenate(each))) for each in ranks + likeness
    )
    return Agreement(rank, device_rank, min(alike))


def _broad_groups(witnesses: Witnesses) -> Integers:
    """The best of a few runs of k-means."""

    def points(rows: Integers | slice) -> Vectors:
        return np.hstack([witnesses.first[rows], witnesses.second[rows]])

    sample, runs = points(some_rows(len(witnesses.first), MAX_EXACT // 4)), []
    # A run may leave a group empty, and then loses to the others.
    with warnings.catch_warnings(action="ignore"):
        for seed in range(4):
            starts = sample[np.random.default_rng(seed).permutation(len(sample))[:_DEVICES]]
            centres, groups = kmeans2(sample, starts, minit="matrix")
            runs.append((round(float(((sample - centres[groups]) ** 2).sum()), 6), seed, centres))
    centres = min(runs)[2]
    products = [points(rows) @ centres.T for rows in blocks(len(witnesses.first), sample.shape[1])]
    return np.asarray((np.concatenate(products) - (centres**2).sum(axis=1) / 2).argmax(axis=1))
