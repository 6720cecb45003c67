"""Scatter plots of the score against each numeric feature, and histograms of the features."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from datakit.evaluation.output import svg_axes
from datakit.evaluation.statistics.intervals import no_interval
from datakit.evaluation.statistics.metrics import Floats, Indices, rounded
from datakit.runtime.text import printable
from datakit.slices.associations import binned
from datakit.slices.groupings import members
from datakit.slices.predictions import Answers, codes_of
from datakit.slices.reports import TOP1, Dot, Histogram, SliceReport, Trend
from datakit.slices.scores import score_slice, units_for
from datakit.slices.settings import SliceSettings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_BARS = 30
_MAX_UNITS = 200
_PANEL_HEIGHT = 2.5


def histograms(features: Sequence[pl.Series]) -> tuple[Histogram, ...]:
    """Count the rows by each feature that has any value."""
    found = []
    for feature in (each for each in features if each.count()):
        values = feature.drop_nulls().to_numpy()
        rows, edges = np.histogram(values, _edges(values))
        histogram = Histogram(
            feature=feature.name,
            edges=tuple(map(_short, edges)),
            rows=tuple(rows.tolist()),
            mean=_short(values.mean()),
            median=_short(np.median(values)),
        )
        found.append(histogram)
    return tuple(found)


def _edges(values: Floats) -> Floats:
    """Choose bars of equal width. Whole numbers get whole widths, or some bars would hold more."""
    low, high = values.min(), values.max()
    bars = min(_MAX_BARS, math.ceil(2 * math.sqrt(len(values))))
    if low == high or (values % 1 == 0).all():
        width = math.ceil((high - low + 1) / _MAX_BARS)
        return np.asarray(low - 0.5 + width * np.arange((high - low) // width + 2))
    return np.linspace(low, high, bars + 1)


def _short(value: float) -> float:
    """Round to significant digits, as a feature may have any scale."""
    return float(f"{value:.10g}")


def trend(answers: Answers, feature: pl.Series, settings: SliceSettings) -> list[Trend]:
    """Score the rows by a feature's decile and by unit, or nothing if the feature is constant."""
    known = np.flatnonzero(feature.is_not_null().to_numpy())
    known = known[answers.weights[known] > 0]
    values, scores, weights = feature.to_numpy(), answers.scores, answers.weights
    if not len(known) or not np.ptp(values[known]):
        return []
    top1_alone = replace(answers, predicted=None, top={})

    def mean(of: Floats, rows: Indices) -> float:
        return float(np.average(of[rows], weights=weights[rows]))

    def dots(codes: Indices, *, intervals: bool) -> Iterator[Dot]:
        groups = sorted(members(codes).values(), key=len, reverse=True)[:_MAX_UNITS]
        for rows in (known[group] for group in groups):
            score = no_interval(mean(scores, rows), 1)
            if intervals:
                score = score_slice(top1_alone, rows, feature.name, None, settings).score
            yield Dot(value=_short(mean(values, rows)), rows=len(rows), score=score)

    *_, (unit, units) = units_for(answers, codes_of(feature)[known], known).items()
    x, y = values - mean(values, known), scores - mean(scores, known)
    slope = mean(x * y, known) / mean(x * x, known)
    low, high = (
        (_short(values[at]), rounded(mean(scores, known) + slope * x[at]))
        for at in known[[values[known].argmin(), values[known].argmax()]]
    )
    found = Trend(
        model=answers.model,
        feature=feature.name,
        deciles=sorted(dots(binned(values[known]), intervals=True), key=lambda dot: dot.value),
        unit=unit,
        units=tuple(dots(units[known], intervals=False)) if answers.signer_names else (),
        line=(low, high),
    )
    return [found]


@contextmanager
def _panels(path: Path, count: int) -> Iterator[list["Axes"]]:
    """Yield axes in two columns, and write them as one SVG with the legend of the first."""
    rows = math.ceil(count / 2)
    with svg_axes(path, height=0.6 + _PANEL_HEIGHT * rows) as first:
        grid = first.figure.add_gridspec(rows, min(count, 2))
        first.set_subplotspec(grid[0])
        panels = [first, *(first.figure.add_subplot(grid[at]) for at in range(1, count))]
        yield panels
        for axes in panels[1:]:
            for artist in [*axes.lines, *axes.collections]:
                artist.set_label("")


def _name(text: str) -> str:
    return textwrap.fill(printable(" ".join(text.split())), 36, max_lines=2, placeholder="…")


def write_scatter(report: SliceReport, path: Path) -> None:
    """Draw a panel for each model and numeric feature."""
    times, measure = (100, "Top-1, %") if report.measure == TOP1 else (1, str(report.measure))
    rhos = {(each.model, each.feature): each.rho for each in report.correlations}
    with _panels(path, len(report.trends)) as panels:
        for axes, found in zip(panels, report.trends, strict=True):
            _draw_trend(axes, found, times)
            rho = rhos.get((found.model, found.feature))
            title = [_name(found.model or "")] if len(report.overall) > 1 else []
            title += [f"Spearman {rho.as_text('.2f')}"] if rho else []
            axes.set_title("\n".join(title), fontsize="medium")
            unit = f"\n(grey: {found.unit}s)" if found.units else ""
            axes.set(xlabel=_name(found.feature) + unit, ylabel=_name(measure))
            if report.measure == TOP1:
                axes.set_ylim(-4, 104)


def _draw_trend(axes: "Axes", found: Trend, times: int) -> None:
    most = max((dot.rows for dot in found.units), default=1)
    # A few sizes, each drawn at once, keep the file small.
    sizes = [round(3 + 6 * math.sqrt(dot.rows / most)) for dot in found.units]
    for at, size in enumerate(sorted(set(sizes))):
        dots = [dot for dot, own in zip(found.units, sizes, strict=True) if own == size]
        label = "" if at else "Signer or label, sized by rows"
        _draw_dots(axes, dots, times, ms=size, color="#888888", alpha=0.5, mew=0, label=label)
    x, y = np.array(found.line).T
    axes.plot(x, times * y, color="C1", linewidth=1, label="Best line")
    sure = [dot for dot in found.deciles if dot.score.low is not None]
    lows, highs = times * np.array([(d.score.low, d.score.high) for d in sure]).reshape(-1, 2).T
    axes.vlines([dot.value for dot in sure], lows, highs, color="C0", linewidth=1)
    _draw_dots(axes, sure, times, ms=5, color="C0", label="Decile, 95% interval")
    # A bare dot would look certain, so one without an interval is hollow.
    unsure = [dot for dot in found.deciles if dot.score.low is None]
    _draw_dots(axes, unsure, times, ms=5, color="C0", markerfacecolor="white")


def _draw_dots(axes: "Axes", dots: Sequence[Dot], times: int, **style: Any) -> None:
    scores = [times * dot.score.estimate for dot in dots]
    axes.plot([dot.value for dot in dots], scores, "o", **style)


def write_histograms(report: SliceReport, path: Path) -> None:
    """Draw a panel for each numeric feature."""
    with _panels(path, len(report.histograms)) as panels:
        for axes, found in zip(panels, report.histograms, strict=True):
            axes.stairs(found.rows, found.edges, fill=True)
            axes.axvline(found.mean, color="C1", label="Mean")
            axes.axvline(found.median, color="black", linestyle=":", label="Median")
            axes.set(xlabel=_name(found.feature), ylabel="Rows")
