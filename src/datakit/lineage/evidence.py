"""What a rule found, between the nodes of a manifest's contents."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from datakit.lineage.contents import Contents
from datakit.lineage.forest import Forest
from datakit.lineage.hashes import hash_links
from datakit.lineage.poses import POSE
from datakit.lineage.settings import HashRule

Pair = tuple[int, int]

LINKS = pl.Schema(
    {
        "first": pl.Int64(),
        "second": pl.Int64(),
        "basis": pl.String(),
        "score": pl.Float64(),
        "pose": POSE,
    }
)


@dataclass(frozen=True)
class Evidence:
    """The pairs that make families, those that make sources, and every link with its `LINKS`."""

    family_pairs: Sequence[Pair]
    source_pairs: Sequence[Pair]
    links: pl.DataFrame


def grouped_pairs(forest: Forest) -> list[Pair]:
    return [(member, root) for member, root in enumerate(forest.roots().tolist()) if member != root]


def links_of(pairs: pl.DataFrame, basis: str, score: pl.Expr) -> pl.DataFrame:
    """`first` and `second`, and any `pose`, as `LINKS`."""
    pose = pl.col("pose") if "pose" in pairs else pl.lit(None, POSE)
    chosen = pairs.with_columns(basis=pl.lit(basis), score=score, pose=pose)
    return chosen.select(LINKS.names()).cast(LINKS)


def hash_evidence(samples: pl.DataFrame, contents: Contents, rule: HashRule) -> Evidence:
    rows = samples.with_columns(node=pl.Series(contents.nodes))
    rows = rows.filter(pl.col("excluded_reason").is_null()).sort("node", "label")
    found = hash_links(rows, rule)
    found = found.with_columns(
        rows["node"].gather(found[end]).alias(end) for end in ("first", "second")
    )
    pairs = found.select("first", "second").rows()
    return Evidence(pairs, pairs, links_of(found, "hash", 1 - pl.col("bits") / 64))
