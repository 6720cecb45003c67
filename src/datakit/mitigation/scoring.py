"""An arm's figures, with intervals over signers and seeds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from datakit import slices
from datakit.evaluation import Floats, Interval, rounded
from datakit.mitigation.reports import TopScores

GROUP, OTHERS = "group", "others"
_SIDE = pl.col("side")
_HIT = (pl.col("label") == pl.col("prediction")).cast(pl.Float64)


@dataclass(frozen=True)
class _Seeds:
    """A number for each row of each seed, and its means by side."""

    rows: pl.DataFrame
    score: pl.Expr

    def means(self, side: str | None = None) -> Floats:
        rows = self.rows if side is None else self.rows.filter(side == _SIDE)
        return rows.group_by("seed").agg(mean=self.score.mean()).sort("seed")["mean"].to_numpy()

    def gaps(self) -> Floats:
        return np.asarray(self.means(GROUP) - self.means(OTHERS))


def over_seeds(over_signers: Interval, by_seed: Floats, *, limits: tuple[float, float]) -> Interval:
    """Widened by Student's margin for the seeds' mean, in quadrature (Banerjee's interval).

    A lucky seed lifts every signer at once, which no resampling of signers can see.
    """
    centre, low, high = over_signers.estimate, over_signers.low, over_signers.high
    if low is None or high is None or len(by_seed) < 2:
        return over_signers
    error = np.std(by_seed, ddof=1) / np.sqrt(len(by_seed))
    margin = special.stdtrit(len(by_seed) - 1, 0.975) * error
    low, high = centre - np.hypot(centre - low, margin), centre + np.hypot(high - centre, margin)
    update = {"low": rounded(max(limits[0], low)), "high": rounded(min(limits[1], high))}
    return over_signers.model_copy(update=update)


def scores_of(rows: pl.DataFrame) -> dict[str, Any]:
    """`rows` has seed, signer_id, side, label, prediction and rank."""
    report = slices.slice_rows(rows, slices.SliceSettings(by=("side",)))
    hits, (gap,) = _Seeds(rows, _HIT), report.gaps
    parts = {None: report.overall[0]} | {s.value: s for s in report.slices if s.value}
    tops = {side or "overall": _top_scores(rows, side, part) for side, part in parts.items()}
    seeds = rows["seed"].unique().sort()
    return {
        **tops,
        "gap": over_seeds(_difference(gap), hits.gaps(), limits=(-1, 1)),
        "parity": _parity(gap, hits),
        "top1_by_seed": dict(zip(seeds, map(rounded, hits.means()), strict=True)),
    }


def changes_of(rows: pl.DataFrame, plain: pl.DataFrame) -> dict[str, Interval]:
    """Row by row from the same model without mitigation, so that signers and seeds are paired."""
    change = rows.select(_HIT).to_series() - plain.select(_HIT).to_series()
    rows = rows.select("seed", "signer_id", "side", change=change)
    report = slices.slice_rows(rows, slices.SliceSettings(by=("side",), score="change"))
    changes = _Seeds(rows, pl.col("change"))
    return {
        "top1_change": over_seeds(report.overall[0].score, changes.means(), limits=(-1, 1)),
        "gap_change": over_seeds(_difference(report.gaps[0]), changes.gaps(), limits=(-2, 2)),
    }


def _top_scores(rows: pl.DataFrame, side: str | None, part: slices.Slice) -> TopScores:
    def widened(score: Interval, hit: pl.Expr) -> Interval:
        return over_seeds(score, _Seeds(rows, hit).means(side), limits=(0, 1))

    return TopScores(
        top1=widened(part.score, _HIT),
        top5=part.top5 and widened(part.top5, pl.col("rank") <= 5),
        top10=part.top10 and widened(part.top10, pl.col("rank") <= 10),
    )


def _difference(gap: slices.Gap) -> Interval:
    """The group's less the others'. A `Gap` puts the lower first, whichever that is."""
    found = gap.difference
    if gap.value == GROUP:
        return found
    low, high = (None if limit is None else 0 - limit for limit in (found.high, found.low))
    return found.model_copy(update={"estimate": 0 - found.estimate, "low": low, "high": high})


def _parity(gap: slices.Gap, hits: _Seeds) -> Interval | None:
    found, group, others = gap.parity, hits.means(GROUP), hits.means(OTHERS)
    if found is None or not others.any():
        return None
    ratio = float(group.mean() / others.mean())
    if gap.value != GROUP:
        low, high = (rounded(1 / limit) if limit else None for limit in (found.high, found.low))
        found = found.model_copy(update={"estimate": rounded(ratio), "low": low, "high": high})
    # Each seed's pull on the ratio of the means, which exists even where a seed scores nothing.
    return over_seeds(found, (group - ratio * others) / others.mean(), limits=(0, np.inf))
