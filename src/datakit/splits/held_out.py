"""What makes a held-out split usable: enough independent groups, and one label for each picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from datakit.manifest.ids import connected_groups
from datakit.manifest.schema import TRAIN, ordered_splits
from datakit.runtime.settings import Settings
from datakit.runtime.text import counted
from datakit.splits import reasons
from datakit.splits.keys import Keys
from datakit.splits.pool import Pool, Scheme, label_pairs
from datakit.splits.search.annealing import Flags, Floats, Ints
from datakit.splits.search.balancing import Spread
from datakit.splits.settings import SplitSettings

# Train may give up a few groups, which leaves a repair room to move few samples.
_TRAIN_GROUPS_KEPT = 0.9
# A group with several labels, such as a signer, cannot be placed to suit each of them. Trying
# would move much of the data for little gain, so only this much of their share is due.
_MIXED = 2 / 3
# A label that is tested on fewer groups than this is worth naming.
_FEW = 5


class GroupCount(Settings):
    """A split's independent groups: in all, and of the label that has the fewest there."""

    groups: int
    scarcest_label: str | None = None
    scarcest_groups: int | None = None

    def __str__(self) -> str:
        """Say the count, and name a label that has few groups.

        >>> print(GroupCount(groups=15, scarcest_label="river", scarcest_groups=3))
        15 independent groups, with only 3 of river
        """
        text = counted(self.groups, "independent group")
        if self.scarcest_groups is not None and self.scarcest_groups < min(self.groups, _FEW):
            text += f", with only {self.scarcest_groups} of {self.scarcest_label}"
        return text


def count_groups(
    samples: pl.DataFrame, keys: Sequence[str], *, distinct: Sequence[str] = ()
) -> dict[str, GroupCount]:
    """Count each split's groups of samples that no key, copy or parent links to one another."""
    pool = Pool.of(samples.drop_nulls("split"), Keys((), tuple(keys), tuple(distinct)))
    rows = pool.select("split", "label", "labels").with_columns(unit=pl.Series(pool.units))
    groups = dict(rows.group_by("split").agg(pl.col("unit").n_unique()).iter_rows())
    by_label = label_pairs(rows).group_by("split", "label").agg(pl.col("unit").n_unique())
    scarcest = {
        name: {"scarcest_label": label, "scarcest_groups": count}
        for name, label, count in by_label.sort("unit", "label", descending=True).iter_rows()
    }
    return {
        name: GroupCount(groups=groups[name], **scarcest.get(name, {}))
        for name in ordered_splits(groups)
    }


@dataclass(frozen=True)
class GroupTargets:
    """How many independent groups of each label a repair should leave in each split.

    A split is due what it had, counted in whole groups: a group with a fifth of its samples in
    test counts a fifth there. A held-out split is due more of a label that fell short of the
    others, and at least one group, but never more groups than it touched. One more label, which
    every sample has, counts the groups in all.
    """

    samples: Ints
    labels: Ints
    units: Ints
    due: Floats  # labels × splits

    @classmethod
    def of(cls, pool: Pool, scheme: Scheme, homes: Ints, *, ignored: Flags) -> Self:
        samples, labels, names = pool.labels
        samples = np.r_[samples, np.arange(len(pool))]
        labels = np.r_[labels, np.full(len(pool), len(names))]
        samples, labels = samples[~ignored[samples]], labels[~ignored[samples]]
        present, labels = np.unique(labels, return_inverse=True)
        cells = labels * pool.unit_count + pool.units[samples]
        cells, places = np.unique(cells, return_inverse=True)
        counts = np.zeros((len(cells), len(scheme.names)))
        np.add.at(counts, (places, homes[samples]), 1)
        kinds, units = np.divmod(cells, pool.unit_count)
        had, touched = np.zeros((2, len(present), len(scheme.names)))
        np.add.at(had, kinds, counts / counts.sum(axis=1, keepdims=True))
        np.add.at(touched, kinds, counts > 0)
        even = np.outer(had.sum(axis=1), had.sum(axis=0)) / len(cells)
        is_mixed = (np.bincount(units)[units] > 2) & (present[kinds] < len(names))
        strictness = np.bincount(kinds, np.where(is_mixed, _MIXED, 1)) / np.bincount(kinds)
        due = np.floor(strictness[:, None] * np.maximum(had, even) + 0.5 + 1e-9)
        due = due.clip(1).clip(max=touched)
        if TRAIN in scheme.names:
            train = scheme.names.index(TRAIN)
            left = np.bincount(kinds) - due.sum(axis=1) + due[:, train]
            kept = np.floor(_TRAIN_GROUPS_KEPT * strictness * had[:, train] + 1e-9)
            due[:, train] = np.minimum(kept, left)
            # The count of all groups must not hold back those that the labels need elsewhere.
            if len(present) > 1:
                due[-1, train] = min(due[-1, train], due[:-1, train].sum())
        return cls(samples, labels, pool.units, due.clip(0))

    def _groups(self, chosen: Flags) -> sparse.csr_array:
        """Units by labels, with a 1 where one of the `chosen` samples has that unit and label."""
        pairs = chosen[self.samples]
        cells = (self.units[self.samples[pairs]], self.labels[pairs])
        shape = (self.units.max() + 1, len(self.due))
        return sparse.csr_array((np.ones(pairs.sum()), cells), shape=shape).sign()

    def spread(self, *, penalty: float, homes: Ints | None = None) -> Spread:
        """The targets, for `balance`. With `homes`, a sample counts only in its own split."""
        if homes is None:
            counts, due = self._groups(np.ones(len(self.units), dtype=bool)), self.due
        else:
            splits = np.eye(self.due.shape[1])
            counts = sparse.hstack([self._groups(homes == n) for n in range(len(splits))], "csr")
            due = np.vstack([self.due * only for only in splits])
        return Spread(counts, weight=0.0, minimum=due, penalty=penalty)

    def shortfall(self, places: Ints) -> int:
        """How many groups are missing when each sample has its split in `places`."""
        held = [self._groups(places == split).sum(axis=0) for split in range(self.due.shape[1])]
        return int((self.due - np.transpose(held)).clip(0).sum())


def unseen_labels(samples: pl.DataFrame) -> list[str]:
    """The labels that are held out and never trained on, such as an anomaly dataset's defects."""
    pairs = label_pairs(samples.select("split", "label", "labels").drop_nulls("split")).unique()
    trained = pairs.filter(pl.col("split") == TRAIN)["label"]
    return sorted(set(pairs["label"]) - set(trained)) if len(trained) else []


def adopted_unseen_labels(pool: Pool, settings: SplitSettings) -> list[str]:
    """The unseen labels that a version keeps, because its publisher held them out."""
    return unseen_labels(pool.table) if settings.adopt and settings.rare_labels == "train" else []


def contradictory_rows(samples: pl.DataFrame, *, exact: bool = False) -> Flags:
    """Mark the usable samples that share a family with a sample of another label.

    Some labels are meant to tell near-identical frames apart: a defect from a good part, or one
    set of objects from another. There, wherever most samples would be marked, and with `exact`,
    only exact copies contradict each other.
    """
    several = pl.col("labels").list.len() > 0
    label = pl.coalesce(pl.when(several).then(pl.col("labels").list.sort().list.join("|")), "label")
    labels = samples.select(pl.when(pl.col("excluded_reason").is_null()).then(label)).to_series()
    unseen = samples["label"].is_in(unseen_labels(samples)).fill_null(False)
    is_one_class = unseen.any() and samples.filter(~unseen)["label"].drop_nulls().n_unique() == 1
    is_fine_grained = is_one_class or samples["labels"].count() or "objects" in samples
    for keys in ([],) if exact or is_fine_grained else (["lineage_id"], []):
        rows = pl.DataFrame({"label": labels, "family": connected_groups(samples, keys)})
        differs = (pl.col("label").min() != pl.col("label").max()).over("family")
        marked = rows.select(differs & pl.col("label").is_not_null()).to_series().fill_null(False)
        if 2 * marked.sum() <= labels.count():
            return marked.to_numpy()
    return np.zeros(samples.height, dtype=bool)


def without_contradictions(samples: pl.DataFrame, rows: Flags | None = None) -> pl.DataFrame:
    """Set aside the held-out samples among `rows`, by default the `contradictory_rows`."""
    rows = contradictory_rows(samples) if rows is None else rows
    held_out = (samples["split"] != TRAIN).fill_null(False)
    return reasons.set_aside(samples, held_out & pl.Series(rows), reasons.CONTRADICTORY)


def without_second_listings(samples: pl.DataFrame, published: pl.Series) -> pl.DataFrame:
    """Keep one row of a file that was `published` in two splits and is now twice in one."""
    if not samples["path"].drop_nulls().is_duplicated().any():
        return samples
    alike = [name for name in samples.columns if name not in ("sample_id", "excluded_reason")]
    rows = samples.select("path", "split", was=published, listing=pl.struct(alike).hash())
    was = pl.col("was")
    home = pl.coalesce(
        pl.when(was == pl.col("split")).then(was).max().over("listing"), was.min().over("listing")
    )
    is_second = (was != home) & pl.col("path").is_not_null() & pl.col("split").is_not_null()
    return reasons.set_aside(
        samples, rows.select(is_second.fill_null(False)).to_series(), reasons.LISTED_TWICE
    )
