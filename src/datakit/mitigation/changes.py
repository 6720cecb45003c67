"""What each mitigation does to the training rows. No other row is looked at."""

from dataclasses import replace

import numpy as np
import polars as pl

from datakit.evaluation import Round
from datakit.features import within_label_z
from datakit.mitigation.label_shift import shifted_labels
from datakit.mitigation.settings import Mitigation

_IN_GROUP = pl.col("in_group")
# The paper's equation 2 has no bars, which would favour the shortest clips and not the typical.
_BY_LENGTH = 0.5 ** within_label_z(pl.col("length")).abs()
_BRISQUE = pl.col("brisque").clip(lower_bound=0)
# The chance that a row is trained on twice. The paper's equations 2, 3 and 4, and a control.
REPEAT_CHANCES: dict[Mitigation, pl.Expr] = {
    "random": pl.repeat(0.5, pl.len()),
    "length": _BY_LENGTH,
    "group-length": pl.when(_IN_GROUP).then(_BY_LENGTH),
    "high-quality": 0.5 ** (_BRISQUE / 100),
    "low-quality": 0.5 ** (100 / _BRISQUE),
}
_KEPT: dict[Mitigation, pl.Expr] = {"only-group": _IN_GROUP, "only-others": ~_IN_GROUP}


def needed_columns(mitigation: Mitigation) -> set[str]:
    chance = REPEAT_CHANCES.get(mitigation)
    return set() if chance is None else set(chance.meta.root_names())


def mitigated(
    whole: Round, mitigation: Mitigation, facts: pl.DataFrame, random: np.random.Generator
) -> Round:
    """`facts` has each row's `label` (an index), `in_group` and `needed_columns`."""
    rows = facts[whole.train]
    if mitigation in REPEAT_CHANCES:
        chances = rows.select(REPEAT_CHANCES[mitigation].fill_null(0)).to_series().to_numpy()
        return replace(whole, train=whole.train.repeat(1 + (random.random(len(rows)) < chances)))
    if mitigation in _KEPT:
        kept = rows.select(_KEPT[mitigation].fill_null(False)).to_series().to_numpy()
        return replace(whole, train=whole.train[kept])
    if mitigation == "label-shift":
        groups = rows["in_group"].cast(pl.Int64).fill_null(-1).to_numpy()
        return replace(whole, labels=shifted_labels(rows["label"].to_numpy(), groups, random))
    return whole
