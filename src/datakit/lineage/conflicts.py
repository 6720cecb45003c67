"""Where the links disagree with what is recorded: other labels, or other people."""

import numpy as np
import polars as pl

from datakit.lineage.affine import poses_of
from datakit.manifest.ids import known_ids, loose_ids

# The frame runs from -1 to 1, so a corner may move by 2.5% of a side.
_SAME_VIEW = 0.05
_LABEL = pl.coalesce(pl.col("labels").list.sort().list.join(", "), "label")


def label_conflicts(samples: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """The families whose members disagree on the label, largest first."""
    families = samples.group_by("lineage_id").agg(
        samples=pl.len(), labels=_LABEL.drop_nulls().unique().sort()
    )
    conflicts = families.filter(pl.col("labels").list.len() > 1)
    if "objects" in samples and not conflicts.is_empty():
        conflicts = conflicts.join(_in_one_view(samples, links), "lineage_id", "semi")
    return conflicts.sort("samples", "lineage_id", descending=[True, False])


def _in_one_view(samples: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """The families whose labels should agree. Views that only overlap may hold other objects."""
    # A mirror or a quarter turn takes corners to corners too.
    corners = poses_of(links) @ [[-1, -1, 1, 1], [-1, 1, -1, 1], [1, 1, 1, 1]]
    is_whole = pl.Series((np.abs(np.abs(corners) - 1) < _SAME_VIEW).all(axis=(1, 2)))
    same = links.filter(pl.col("basis").is_in(["exact", "hash"]) | is_whole)
    rows = samples.select("sample_id", "lineage_id", "objects", label=_LABEL)
    pairs = same.join(rows, left_on="first", right_on="sample_id").join(
        rows, left_on="second", right_on="sample_id"
    )
    differing = pairs.filter(pl.col("label") != pl.col("label_right"))
    unboxed = rows.filter(pl.col("objects").is_null() & pl.col("label").is_not_null())
    return pl.concat([differing.select("lineage_id"), unboxed.select("lineage_id")])


def links_across_people(samples: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """The links whose two ends have different signers, best first."""
    for end in ("first", "second"):
        people = samples.select(
            pl.col("sample_id").alias(end),
            known_ids("signer_id").alias(f"{end}_signer"),
            loose_ids("signer_id").alias(f"{end}_person"),
        )
        links = links.join(people, on=end, maintain_order="left")
    crossing = links.filter(pl.col("first_person") != pl.col("second_person"))
    crossing = crossing.drop("first_person", "second_person")
    return crossing.sort("score", descending=True, maintain_order=True)
