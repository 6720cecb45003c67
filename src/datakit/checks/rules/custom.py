"""The expectations that a project adds in `params.yaml`."""

import dataclasses
import json
import re
from collections.abc import Iterator, Sequence

import polars as pl
from pydantic import JsonValue

from datakit.checks.rules.base import POSITION, Blame, Expect, Rule, Table
from datakit.checks.settings import OwnExpectation
from datakit.checks.subject import Subject
from datakit.manifest.schema import FOLD_NAME, TEST, TRAIN, is_augmented
from datakit.runtime.text import listed

_ON_NULLS = ("expect_column_values_to_be_null", "expect_column_values_to_not_be_null")
# Parts of the names of expectations that only numbers can meet.
_ON_NUMBERS = re.compile("mean|median|sum|stdev|quantile|z_scores|outliers|creasing|greater_than_b")


def own_rules(subject: Subject) -> Iterator[Rule]:
    for number, own in enumerate(subject.settings.expectations, start=1):
        title = own.description or f"{own.type}({_arguments(own)})"
        names = list(subject.split_sizes)
        if by_fold := _by_fold(own.splits, names):
            for fold, (where, chosen) in by_fold.items():
                rows = subject.placed.filter(chosen)
                yield from _rules(own, rows, f"own-{number}-{fold}", f"{title}{where}", where)
        elif own.splits and not {*own.splits} & {*names}:
            yield Rule(
                check="own",
                title=title,
                table=Table(f"own-{number}", subject.placed.select("split").clear(), "No rows."),
                expect=Expect.has_rows(),
                problem=f"It is for {listed(own.splits)}, and the parts are {listed(names)}.",
                remedy="Correct its `splits`. Under folds, test is each fold and train the others.",
                warning=own.severity != "critical",
            )
        else:
            where = f" in {', '.join(own.splits)}" if own.splits else ""
            rows = subject.placed.filter(pl.col("split").is_in(own.splits or names))
            yield from _rules(own, rows, f"own-{number}", own.description or title + where, where)


def _by_fold(asked: Sequence[str], names: Sequence[str]) -> dict[str, tuple[str, pl.Expr]]:
    """Where folds stand in for `train` or `test`: the words for each round, and its rows."""
    roles = {TRAIN, TEST} & {*asked} - {*names}
    folds = [name for name in names if FOLD_NAME.fullmatch(name)] if roles else []
    split = pl.col("split")
    named = split.is_in(asked)
    if folds and roles == {TRAIN, TEST}:
        return {"folds": (" in all folds", split.is_in(folds) | named)}
    if roles == {TEST}:
        # A fold holds its samples' derivatives too, and those are never tested on.
        return {f: (f" in {f}, as test", (split == f) & ~is_augmented() | named) for f in folds}
    return {
        f: (f" without {f}, as train", split.is_in(folds) & (split != f) | named) for f in folds
    }


def _rules(
    own: OwnExpectation, rows: pl.DataFrame, name: str, title: str, where: str
) -> Iterator[Rule]:
    named = [column for column in _named_columns(own) if column in rows]
    cases = rows.select(named) if named else rows.drop(POSITION)
    if _compares_numbers(own):
        cases = cases.with_columns(_as_numbers(column) for column in cases.select(named))
    rule = Rule(
        check="own",
        title=title,
        table=Table(name, cases, f"The rows{where or ' that are in a part'}."),
        expect=Expect(own.type, own.kwargs),
        blame=Blame(rows.lazy(), (), next(iter(named), None), "value"),
        problem="Not met:",
        remedy="Correct the data, or the expectation.",
        warning=own.severity != "critical",
    )
    yield rule
    if named and (cases.is_empty() or (own.type not in _ON_NULLS and _any_empty(cases))):
        # Great Expectations skips nulls, and passes no rows, without having looked.
        yield dataclasses.replace(
            rule,
            title=f"There are values for {title}",
            table=Table(f"{name}-values", cases.clear(), "The rows that have values."),
            expect=Expect.has_rows(),
            blame=None,
            problem="No row has a value for it to judge.",
        )


def _any_empty(cases: pl.DataFrame) -> bool:
    return any(column.count() == 0 for column in cases)


def _arguments(own: OwnExpectation) -> str:
    return ", ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in own.kwargs.items())


def _named_columns(own: OwnExpectation) -> list[str]:
    """The columns whose values an expectation reads."""
    if own.type.startswith("expect_table_") or own.type == "expect_column_to_exist":
        return []
    several = own.kwargs.get("column_list")
    names = [own.kwargs.get(name) for name in ("column", "column_A", "column_B")]
    names += several if isinstance(several, list) else []
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))


def _compares_numbers(own: OwnExpectation) -> bool:
    if _ON_NUMBERS.search(own.type):
        return True
    # The bounds of these are lengths and counts, not values.
    if any(word in own.type for word in ("length", "count", "proportion")):
        return False
    values = own.kwargs.get("value_set")
    bounds: list[JsonValue] = [own.kwargs.get("min_value"), own.kwargs.get("max_value")]
    bounds += values if isinstance(values, list) else []
    return any(type(bound) in (int, float) for bound in bounds)


def _as_numbers(column: pl.Series) -> pl.Series:
    """Convert a text column that holds only numbers, as every column of a CSV is text."""
    if column.dtype != pl.String:
        return column
    numbers = column.str.strip_chars().cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == column.null_count() else column
