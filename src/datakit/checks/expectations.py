"""The few expectations that the built-in rules are made of.

Each is data, so that Great Expectations loads only when it runs. Most of them skip nulls, as
they do there: a rule that cares about nulls needs `not_null` too.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import polars as pl
from pydantic import JsonValue


@dataclass(frozen=True)
class Expect:
    """An expectation's type and arguments. `holds` says the same in polars, where it can."""

    type: str
    kwargs: Mapping[str, JsonValue]
    holds: pl.Expr | None = None


@dataclass(frozen=True)
class Outcome:
    """Whether an expectation held, and the positions of the rows that it rejected."""

    success: bool
    rejected: pl.Series
    observed: object = None
    error: str | None = None


def outcome_in_polars(holds: pl.Expr, table: pl.DataFrame) -> Outcome:
    met = table.select(holds.fill_null(True)).to_series()
    # An expectation on the whole table gives one answer, and rejects no row in particular.
    return Outcome(bool(met.all()), (~met).head(table.height).arg_true())


def has_rows() -> Expect:
    return Expect("expect_table_row_count_to_be_between", {"min_value": 1}, pl.len() >= 1)


def not_null(column: str) -> Expect:
    holds = pl.col(column).is_not_null()
    return Expect("expect_column_values_to_not_be_null", {"column": column}, holds)


def unique(column: str) -> Expect:
    holds = pl.col(column).is_unique() | pl.col(column).is_null()
    return Expect("expect_column_values_to_be_unique", {"column": column}, holds)


def one_of(column: str, values: Iterable[str]) -> Expect:
    allowed = list(values)
    holds = pl.col(column).is_in(pl.Series(allowed, dtype=pl.String).implode())
    kwargs: dict[str, JsonValue] = {"column": column, "value_set": [*allowed]}
    return Expect("expect_column_values_to_be_in_set", kwargs, holds)


def between(column: str, low: int, high: int | None = None) -> Expect:
    holds = pl.col(column) >= low if high is None else pl.col(column).is_between(low, high)
    kwargs: dict[str, JsonValue] = {"column": column, "min_value": low, "max_value": high}
    return Expect("expect_column_values_to_be_between", kwargs, holds)


def never_matches(column: str, regex: str) -> Expect:
    holds = ~pl.col(column).str.contains(regex)
    kwargs = {"column": column, "regex": regex}
    return Expect("expect_column_values_to_not_match_regex", kwargs, holds)


def equal(first: str, second: str) -> Expect:
    """Two nulls are equal, and a null differs from any value."""
    holds = pl.col(first).eq_missing(pl.col(second))
    kwargs = {"column_A": first, "column_B": second}
    return Expect("expect_column_pair_values_to_be_equal", kwargs, holds)
