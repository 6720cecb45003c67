"""Rules on the table's shape: ids, hashes, and where each row was put."""

import re
from collections.abc import Iterator

import polars as pl

from datakit.checks.rules.base import Blame, Expect, Rule, Table, narrowed
from datakit.checks.subject import Subject, may_repeat
from datakit.manifest.schema import BASES, NOT_SHA256
from datakit.runtime.text import listed


def schema_rules(subject: Subject) -> Iterator[Rule]:
    yield Rule(
        check="rows",
        title="The table has rows",
        table=subject.digest(subject.samples.select("sample_id").head(1)),
        expect=Expect.has_rows(),
        problem="It is empty, so there is nothing to check.",
        remedy="Give a table with one row for each sample.",
    )
    yield from _id_rules(subject)
    for column in filter(subject.has, ("sha256", "pixel_sha256")):
        yield _hash_rule(subject, column)
    for column in filter(subject.has, BASES):
        yield Rule(
            check="basis",
            title=f"{column} is one of {', '.join(BASES[column])}",
            table=subject.digest(subject.samples.select(column).unique()),
            expect=Expect.one_of(column, BASES[column]),
            blame=Blame(subject.samples.lazy(), (column,), column, "value"),
            problem="It holds something else:",
            remedy="Correct the values, or rename the column if it means something else.",
        )


def _id_rules(subject: Subject) -> Iterator[Rule]:
    ids = pl.col("sample_id")
    table = subject.digest(narrowed(subject.samples.select(ids), may_repeat(ids) | ids.is_null()))
    yield Rule(
        check="ids-known",
        title="Every row has a sample_id",
        table=table,
        expect=Expect.not_null("sample_id"),
        blame=Blame(subject.samples.lazy(), ("sample_id",)),
        problem="Without one:",
        remedy="Give each row an id.",
    )
    yield Rule(
        check="ids-unique",
        title="Each sample_id is used once",
        table=table,
        expect=Expect.unique("sample_id"),
        blame=Blame(subject.samples.lazy(), ("sample_id",), "sample_id", "id"),
        problem="Listed more than once:",
        remedy="Keep one row for each sample, or name its id with --column sample_id=HEADER.",
    )


def _hash_rule(subject: Subject, column: str) -> Rule:
    hashes = narrowed(subject.samples.select(column), pl.col(column).str.contains(NOT_SHA256))
    return Rule(
        check="hash-format",
        title=f"{column} holds SHA-256 digests",
        table=subject.digest(hashes),
        expect=Expect.never_matches(column, NOT_SHA256),
        blame=Blame(subject.samples.lazy(), (column,), column, "value"),
        problem="Not 64 hexadecimal digits, so copies cannot be compared:",
        remedy="Compute the hashes again, or rename the column if it means something else.",
    )


def split_rules(subject: Subject) -> Iterator[Rule]:
    sizes = subject.split_sizes
    yield Rule(
        check="two-splits",
        title="There are at least two parts",
        table=Table("split-count", pl.DataFrame({"splits": [len(sizes)]}), "The number of parts."),
        expect=Expect.between("splits", 2),
        problem=f"Only {listed(map(repr, sizes))} has rows, so nothing can be compared."
        if sizes
        else "No row is in a part, so nothing can be compared.",
        remedy="Give one table with every part, or the folder with a table for each. "
        "`datakit split` makes a split.",
    )
    yield _naming_rule(subject)
    yield _placement_rule(subject)
    if promised := _promised_splits(subject):
        rows = [sizes.get(name, 0) for name in promised]
        empty = [name for name in promised if name not in sizes]
        yield Rule(
            check="empty-splits",
            title="Every part has rows",
            table=Table("splits", pl.DataFrame({"split": promised, "rows": rows}), "Their sizes."),
            expect=Expect.between("rows", 1),
            problem=f"Without a row: {listed(map(repr, empty))}.",
            remedy="Split again, into fewer parts.",
        )


def _naming_rule(subject: Subject) -> Rule:
    folded = pl.col("split").str.normalize("NFC").str.strip_chars().str.to_lowercase()
    names = pl.Series("split", list(subject.split_sizes), pl.String).to_frame()
    return Rule(
        check="split-names",
        title="Part names differ in more than case, Unicode form or outer spaces",
        table=Table("split-names", names.with_columns(folded=folded), "Each part's name."),
        expect=Expect.unique("folded"),
        blame=Blame(
            subject.placed.lazy().with_columns(folded=folded), ("folded",), "split", "name"
        ),
        problem="One part is counted as several:",
        remedy="Write each part's name one way.",
    )


def _placement_rule(subject: Subject) -> Rule:
    has_reason = pl.col("excluded_reason").str.strip_chars().fill_null("") != ""
    has_split = pl.col("split").str.strip_chars().fill_null("") != ""
    places = subject.samples.lazy().with_columns(places=has_split.cast(pl.Int8) + has_reason)
    notes = "How many of split and excluded_reason a row has."
    return Rule(
        check="placement",
        title="Every row is in a part, or is set aside with a reason",
        table=Table("placement", places.select("places").unique().sort("places").collect(), notes),
        expect=Expect.between("places", 1, 1),
        blame=Blame(places, ("places",)),
        problem="With neither a part nor an excluded_reason, or with both:",
        remedy="Give each row one of the two.",
    )


def _promised_splits(subject: Subject) -> list[str]:
    if subject.version:
        return list(subject.version.splits)
    # A table promises nothing, but a fold that is missing between two others was lost.
    folds = [re.fullmatch(r"fold(\d{1,4})", name) for name in subject.split_sizes]
    numbers = [int(fold[1]) for fold in folds if fold and fold[0] == f"fold{int(fold[1])}"]
    return [f"fold{n}" for n in range(min(numbers), max(numbers) + 1)] if numbers else []
