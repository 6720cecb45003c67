"""Values against others of the same label."""

import polars as pl


def within_label_z(values: pl.Expr) -> pl.Expr:
    """Standard deviations from the label's mean; null for a label with one value or none.

    >>> rows = pl.DataFrame({"label": list("aabbc"), "x": [1, 3, 5, 5, 9]})
    >>> rows.select(within_label_z(pl.col("x")))["x"].to_list()
    [-1.0, 1.0, 0.0, 0.0, None]
    """
    z = (values - values.mean()) / values.std(ddof=0)
    # Rounded, or the last bit of a mean would move a value across a bucket's edge.
    z = pl.when(values.min() < values.max()).then(z.round(9)).otherwise(values * 0.0)
    return pl.when(pl.col("label").is_not_null() & (values.count() > 1)).then(z).over("label")
