"""A rule: an expectation on a small derived table, and the way back to the rows at fault."""

import textwrap
from dataclasses import dataclass

import polars as pl

from datakit.checks.expectations import Expect, Outcome
from datakit.checks.report import Finding, Offender, Sample
from datakit.manifest import split_sizes
from datakit.runtime import counted

POSITION = "datakit_position"
MOST_CASES = 20_000
_NAME = "datakit_name"
_MOST_NAMES, _MOST_EXAMPLES, _MOST_SAMPLES = 1000, 10, 4


@dataclass(frozen=True)
class Table:
    """The `cases` that a suite judges. `whole` is what they stand for, where they are a digest."""

    name: str
    cases: pl.DataFrame
    notes: str
    whole: pl.LazyFrame | None = None


def narrowed(cases: pl.DataFrame, suspect: pl.Expr) -> pl.DataFrame:
    """All of a small table, and of a large one only the rows that could fail.

    Great Expectations takes about a second for each million values, even to load them.
    """
    return cases if cases.height <= MOST_CASES else cases.filter(suspect)


@dataclass(frozen=True)
class Blame:
    """The `samples` at fault are those that equal a rejected case in the columns `on`.

    Without `on`, the cases are the samples themselves, row for row. Those at fault are reported
    in groups, each a `noun` that is named by its value in `name`.
    """

    samples: pl.LazyFrame
    on: tuple[str, ...]
    name: str | None = None
    noun: str = "group"

    def rows(self, cases: pl.DataFrame, rejected: pl.Series) -> pl.LazyFrame:
        if not self.on:
            return self.samples.select(pl.all().gather(rejected))
        values = cases.select(self.on)[rejected].unique().lazy()
        return self.samples.join(
            values, self.on, how="semi", nulls_equal=True, maintain_order="left"
        )


@dataclass(frozen=True, kw_only=True)
class Rule:
    """`title` says what must hold, and `problem` what is wrong when it does not."""

    check: str
    title: str
    table: Table
    expect: Expect
    problem: str
    remedy: str = ""
    blame: Blame | None = None
    key: str | None = None
    leak: bool = False
    warning: bool = False

    def finding(self, outcome: Outcome) -> Finding:
        passed = Finding(
            check=self.check,
            key=self.key,
            status="passed",
            leak=self.leak,
            title=self.title,
            expectation=self.expect.type,
        )
        if outcome.success:
            return passed
        missed = passed.missed(self.problem, remedy=self.remedy, warning=self.warning)
        if outcome.error is not None:
            message = f"It could not run: {outcome.error}"
            return missed.model_copy(update={"message": message, "leak": False})
        if self.blame is None:
            return missed
        if outcome.rejected.is_empty():
            # A mean or a count is wrong, and no row in particular.
            observed = textwrap.shorten(str(outcome.observed), 300)
            return missed.model_copy(update={"message": f"{self.problem} found {observed}."})
        at_fault = self.blame.rows(self.table.cases, outcome.rejected)
        return blamed(missed, at_fault, name=self.blame.name, noun=self.blame.noun)


def blamed(
    finding: Finding, at_fault: pl.LazyFrame, *, name: str | None, noun: str = "group"
) -> Finding:
    """`finding`, with the rows `at_fault` counted and the largest groups among them shown."""
    group = pl.col(name) if name else pl.lit(None)
    rows = at_fault.select(
        "sample_id", "path", "split", group.cast(pl.String).alias(_NAME), position=POSITION
    ).collect()
    sizes = rows.group_by(_NAME).len().sort("len", _NAME, descending=[True, False])
    groups = sizes[_NAME].count()
    amounts = [counted(groups, noun)] * bool(groups) + [counted(rows.height, "row")]
    largest = sizes[_NAME].head(_MOST_EXAMPLES)
    return finding.model_copy(
        update={
            "message": f"{finding.message} {', '.join(amounts)}.",
            "groups": groups,
            "rows": rows.height,
            "names": tuple(sizes[_NAME].drop_nulls().head(_MOST_NAMES)),
            "examples": tuple(
                _offender(value, rows.filter(pl.col(_NAME).eq_missing(pl.lit(value))))
                for value in largest
            ),
        }
    )


def _offender(name: str | None, rows: pl.DataFrame) -> Offender:
    # A row from each split before a second from any, so that both sides of a leak show.
    turn = pl.int_range(pl.len()).over("split")
    shown = rows.sort(turn, maintain_order=True).head(_MOST_SAMPLES).drop(_NAME)
    samples = tuple(Sample(**row) for row in shown.iter_rows(named=True))
    return Offender(name=name, splits=split_sizes(rows), samples=samples)
