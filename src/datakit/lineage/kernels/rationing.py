"""Sharing a round of verification among families."""

import numpy as np

from datakit.lineage.arrays import Flags, Integers
from datakit.lineage.kernels.compiling import kernel


@kernel
def within_budget(first: Integers, second: Integers, eligible: Flags, budget: int) -> Flags:
    """The eligible pairs that are among the first `budget` of either of their two ends."""
    chosen = np.zeros(len(first), np.bool_)
    if len(first):
        seen = np.zeros(max(first.max(), second.max()) + 1, np.int32)
        for i in range(len(first)):
            if eligible[i]:
                chosen[i] = min(seen[first[i]], seen[second[i]]) < budget
                seen[first[i]] += 1
                seen[second[i]] += 1
    return chosen
