"""Recognising a sample in another version, by its id or by its content."""

import numpy as np
import polars as pl

from datakit.splits.search.annealing import Ints

UNMATCHED = -1


def match_samples(old: pl.DataFrame, new: pl.DataFrame) -> Ints:
    """For each new row, the old row that is the same sample, or `UNMATCHED`. Pairs are one to one.

    Content comes before ids, so that renumbering files or deleting a table's row confuses nothing.
    """
    matches = np.full(new.height, UNMATCHED)
    old = old.select("sample_id", "sha256").with_row_index("old")
    new = new.select("sample_id", "sha256").with_row_index("new")
    for columns in (["sample_id", "sha256"], ["sha256"], ["sample_id"]):
        pairs = _in_turn(new, columns).join(_in_turn(old, columns), on=[*columns, "turn"])
        matches[pairs["new"].to_numpy()] = pairs["old"].to_numpy()
        old = old.filter(~np.isin(old["old"].to_numpy(), pairs["old"].to_numpy(), kind="table"))
        new = new.filter(matches[new["new"].to_numpy()] == UNMATCHED)
    return matches


def _in_turn(rows: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """Number the rows that are equal in `columns`, so that the first pairs with the first."""
    rows = rows.drop_nulls(columns)
    if rows[columns[0]].n_unique() == rows.height:
        return rows.with_columns(turn=pl.lit(0, pl.Int64))
    return rows.with_columns(turn=pl.int_range(pl.len()).over(columns))


def matched(column: pl.Series, matches: Ints) -> pl.Series:
    """The old column's value for each new row, and null where it has no match."""
    return column.gather(pl.Series(matches).replace(UNMATCHED, None))


def is_inferred(key: str) -> pl.Expr:
    """Where the key's id comes from pixels. Such ids are compared by membership, not by name."""
    if key == "source_id":
        return pl.col("source_basis").eq_missing("similar")
    return pl.repeat(key == "lineage_id", pl.len())
