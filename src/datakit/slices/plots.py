"""A slice report as a picture: each slice's interval among its signers' own scores."""

import tempfile
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from datakit import evaluation
from datakit.runtime import counted, printable
from datakit.slices.answers import TOP1
from datakit.slices.reports import Part, Slice, SliceReport

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 40
_LONGEST_NAME = 44


def slice_plot(report: SliceReport) -> str:
    """SVG of the first 40 rows of the report's scores, or of its composition."""
    shown: list[Slice | Part] = [*report.overall, *report.slices] or [*report.composition]
    shown = shown[:_MOST_ROWS]
    several = len(report.overall) > 1
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        # The text stays text, which the reader's own fonts draw.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        path = Path(scratch, "slices.svg")
        with evaluation.svg_axes(path, height=1.2 + 0.28 * len(shown)) as axes:
            if report.measure is None:
                axes.barh(range(len(shown)), [part.rows for part in shown], label="Rows")
            else:
                _draw_scores(axes, [s for s in shown if isinstance(s, Slice)], report.measure)
            axes.set_yticks(range(len(shown)), [_name(each, several) for each in shown])
            axes.set_ylim(len(shown) - 0.5, -0.5)
        return path.read_text(encoding="utf-8")


def slice_name(entry: Slice | Part) -> str:
    return "all" if entry.column == "all" else f"{entry.column}: {entry.value or 'unknown'}"


def _name(entry: Slice | Part, with_model: bool) -> str:
    name = slice_name(entry)
    if with_model and isinstance(entry, Slice):
        name = f"{entry.model}, {name}"
    name = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
    return f"{printable(' '.join(name.split()))} ({counted(entry.signers, 'signer')})"


def _draw_scores(axes: "Axes", slices: list[Slice], measure: str) -> None:
    times = 100 if measure == TOP1 else 1
    own = [(times * score, row) for row, s in enumerate(slices) for score in s.signer_scores]
    if own:
        axes.plot(*zip(*own, strict=True), "|", color="#888888", markersize=9, label="One signer")
    for row, score in enumerate(s.score for s in slices):
        if score.low is not None and score.high is not None:
            axes.plot([times * score.low, times * score.high], [row, row], color="C0", linewidth=2)
    # A bare dot would look certain, so one without an interval is hollow.
    for hollow, label in ((False, "Score, with its 95% interval"), (True, "Cannot tell")):
        rows = [row for row, s in enumerate(slices) if (s.score.low is None) == hollow]
        if scores := [times * slices[row].score.estimate for row in rows]:
            fill = "white" if hollow else "C0"
            axes.plot(scores, rows, "o", color="C0", markerfacecolor=fill, label=label)
    axes.set_xlabel("Top-1, %" if measure == TOP1 else printable(measure))
