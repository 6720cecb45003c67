"""Intervals over signers, who differ far more than one signer's clips do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from datakit.evaluation import Floats, Indices, Interval, bootstrap
from datakit.manifest import connected_groups, known_ids
from datakit.runtime import counted

# Further groups are dealt into this many bundles, which are as independent as they are.
_MOST_BUNDLES = 2000


@dataclass(frozen=True)
class Groups:
    """Each row's bundle in `codes`, out of `count` independent groups of the kind `name`."""

    name: str
    codes: Indices
    count: int
    seed: int

    @classmethod
    def of(
        cls, signers: pl.Series, within: pl.Series, *, noun: str, notes: list[str], seed: int
    ) -> Self:
        """Rows of one signer are one group, as are those `within` one video, sentence or clip."""
        rows = pl.DataFrame({"signer": signers, "within": within.rank("dense") - 1})
        order = rows.select(pl.arg_sort_by("signer", "within")).to_series().to_numpy()
        codes = np.empty(rows.height, np.intp)
        codes[order] = connected_groups(rows[order], rows.columns, exact=["within"], copies=False)
        known = rows.select(known_ids("signer").count()).item()
        if not known:
            notes.append("No signer is known, so the intervals say nothing about new signers.")
        elif unknown := rows.height - known:
            notes.append(f"The signer of {counted(unknown, 'row')} is unknown, and taken as new.")
        count = int(codes.max()) + 1
        return cls("signer" if known else noun, codes % _MOST_BUNDLES, count, seed)

    @property
    def bundles(self) -> int:
        return min(self.count, _MOST_BUNDLES)

    def interval(self, statistic: Callable[[Floats], Floats], *, floor: float = 0.0) -> Interval:
        """`statistic` takes a column of weights on the bundles for each resample."""
        interval = bootstrap(statistic, self.bundles, floor=floor, seed=self.seed)
        return interval.model_copy(update={"groups": self.count})

    def mean(self, scores: Floats, weights: Floats) -> Interval:
        sums, totals = (
            np.bincount(self.codes, v, self.bundles) for v in (scores * weights, weights)
        )

        def statistic(drawn: Floats) -> Floats:
            with np.errstate(invalid="ignore"):
                return np.asarray(sums @ drawn / (totals @ drawn))

        return self.interval(statistic, floor=min(float(scores.min()), 0.0))
