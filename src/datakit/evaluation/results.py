"""Reports together with the rows behind them, and as tables for people."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
from pydantic import Field

from datakit.baselines import Model
from datakit.evaluation.reports import LadderReport, ScoreReport, ShiftReport, TransferReport
from datakit.runtime import markdown_table, markdown_text


class Evaluation(ScoreReport):
    """`predictions` has a row for each model and test sample: model, fold, sample_id, signer_id,
    group (the resampled unit), label, prediction, confidence and rank (of the true label).
    """

    predictions: pl.DataFrame = Field(exclude=True, repr=False)
    fitted: dict[str, Model] = Field(default={}, exclude=True, repr=False)


class Ladder(LadderReport):
    """`predictions` is an evaluation's, with a `rung` column."""

    predictions: pl.DataFrame = Field(exclude=True, repr=False)


class Shift(ShiftReport):
    """`distances` has part (validation or test), sample_id, label and distance."""

    distances: pl.DataFrame = Field(exclude=True, repr=False)


class Transfer(TransferReport):
    """`predictions` has a row for each model, crop and frame; `votes` one for each unit."""

    predictions: pl.DataFrame = Field(exclude=True, repr=False)
    votes: pl.DataFrame = Field(exclude=True, repr=False)


@dataclass(frozen=True)
class Table:
    """Figures for people, as plain text, with the sentences that qualify them."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str]

    def markdown(self) -> str:
        notes = "".join(f"- {markdown_text(note)}\n" for note in self.notes)
        return f"{markdown_table(self.header, self.rows)}\n\n{notes}"
