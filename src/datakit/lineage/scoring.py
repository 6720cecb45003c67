"""Groups against the truth, counted over pairs without listing any."""

import polars as pl
from numpy.typing import ArrayLike

from datakit.lineage.verdicts import SOURCE_PRECISION, RuleScore


def pairs_sharing(*keys: ArrayLike | pl.Series) -> int:
    """How many pairs of rows agree in every key.

    >>> pairs_sharing([1, 1, 1, 2], ["a", "a", "b", "b"])
    1
    """
    rows = pl.DataFrame({f"key{index}": key for index, key in enumerate(keys)})
    sizes = rows.group_by(pl.all()).len()["len"].cast(pl.Int64)
    return int((sizes * (sizes - 1) // 2).sum())


def score_groups(
    rule: str, groups: ArrayLike | pl.Series, *, sources: pl.Series, labels: pl.Series
) -> RuleScore:
    """Two images count as linked when they are in one group, however many links lie between."""
    true, joined, right = (pairs_sharing(*k) for k in ([sources], [groups], [groups, sources]))
    negatives = pairs_sharing(labels) - pairs_sharing(labels, sources)
    false = pairs_sharing(groups, labels) - pairs_sharing(groups, labels, sources)
    meetings = pl.DataFrame({"group": groups, "source": sources}).unique()
    per_group, per_source = (meetings[key].unique_counts() for key in ("group", "source"))
    return RuleScore(
        rule=rule,
        sensitivity=right / true if true else None,
        specificity=1 - false / negatives if negatives else None,
        precision=right / joined if joined else None,
        false_mergers=int((per_group > 1).sum()),
        groups=len(per_group),
        split_sources=int((per_source > 1).sum()),
        sources=len(per_source),
        passes=joined > 0 and right / joined >= SOURCE_PRECISION,
    )
