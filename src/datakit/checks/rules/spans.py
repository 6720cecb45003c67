"""The rule on spans: no moment of a video is in two splits."""

from collections.abc import Iterator

import polars as pl

from datakit.checks import expectations as expect
from datakit.checks.rules.rule import POSITION, Blame, Rule, Table
from datakit.checks.subject import Subject
from datakit.ingest import shared_spans


def span_rules(subject: Subject) -> Iterator[Rule]:
    spans = shared_spans(subject.placed)
    if spans is None:
        return
    spans = spans.hstack(subject.placed.select("sample_id", "path", "split", POSITION))
    # Only a video that is in several splits can fail.
    spans = spans.drop_nulls("video").filter(pl.col("split").n_unique().over("video") > 1)
    spans = spans.sort("video", "start", "end", "sample_id")
    met = pl.sum_horizontal(0, *map(_meets, spans["split"].unique()))
    spans = spans.with_columns(other_splits=met, file=pl.coalesce("path", "video"))
    notes = "Each span of a video that is in several splits, with how many other splits it meets."
    yield Rule(
        check="spans",
        title="Spans of one video do not overlap across splits",
        table=Table("spans", spans.select("video", "start", "end", "split", "other_splits"), notes),
        expect=expect.between("other_splits", 0, 0),
        blame=Blame(spans.lazy(), (), "file", "video"),
        problem="With the same frames in two splits:",
        remedy="Keep each recording in one split, as `datakit split` does.",
        leak=True,
    )


def _meets(split: str) -> pl.Expr:
    """Whether a span of another split overlaps one of `split`. Rows are in the order of starts."""
    start, end, is_theirs = pl.col("start"), pl.col("end"), pl.col("split") == split
    latest_end = pl.when(is_theirs).then(end).cum_max().forward_fill().over("video")
    next_start = pl.when(is_theirs).then(start).backward_fill().over("video")
    return (~is_theirs & ((latest_end > start) | (next_start < end))).fill_null(False)
