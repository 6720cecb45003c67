"""Columns from other tools, under names and in types that every stage can work with."""

import polars as pl


def plain_name(name: str) -> str:
    """Polars would take `*` and `^x$` for patterns that select columns."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return f"column {name}" if is_pattern else name


def plain_column(column: pl.Series) -> pl.Series:
    """A duration becomes seconds, and a map a list of its entries."""
    dtype = column.dtype
    if isinstance(dtype, pl.Duration):
        column = column.dt.total_seconds(fractional=True)
    elif isinstance(dtype, pl.Map):
        column = column.to_physical()
    name = plain_name(column.name)
    return column if name == column.name else column.alias(name)


def plain_columns(table: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([plain_column(column) for column in table.get_columns()])
