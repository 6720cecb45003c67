"""Showing a slice report as tables and a plot, and writing its files."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from datakit.evaluation import Interval
from datakit.evaluation.output import Table, results_folder, svg_axes
from datakit.runtime.files import write_json, write_text
from datakit.runtime.text import counted, listed, markdown_text, printable
from datakit.slices.figures import write_histograms, write_scatter
from datakit.slices.reports import TOP1, JoinReport, Part, Slice, SliceReport

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Row = list[str]
Format = Callable[[Interval], str]
_MAX_ROWS = 40
_MAX_NAME_LENGTH = 44


def _plain(interval: Interval) -> str:
    return interval.as_text(".3f")


def _points(interval: Interval) -> str:
    return interval.as_text(".1f", times=100)


def _p(value: float | None) -> str:
    return "" if value is None else f"{value:.2g}"


def slice_tables(report: SliceReport, *, most: int | None = None) -> dict[str, Table]:
    """Make tables by title, of at most `most` rows. Only "Signers" names a signer unasked."""
    shown = _points if report.measure == TOP1 else _plain
    notes = [*report.notes, *(line for join in report.joins for line in _join_lines(join))]
    by_score = sorted(report.signers, key=lambda signer: signer.score.estimate)
    method = "In brackets: 95% intervals, with the signer as the unit."
    found = {
        "Composition": _composition(report, notes),
        "Scores": _scores(report, [*report.overall, *report.slices], shown, [method, *notes]),
        "Gaps": _gaps(report, shown),
        "Correlations": _correlations(report),
        "Information": _information(report),
        "Signers": _signers(report, by_score, shown),
    }
    return {title: _trimmed(table, most) for title, table in found.items() if table.rows}


def _trimmed(table: Table, most: int | None) -> Table:
    """Drop empty columns, and the rows past `most`."""
    rows = table.rows[:most]
    hidden = len(table.rows) - len(rows)
    kept = [at for at in range(len(table.header)) if any(row[at] for row in rows)]
    more = [f"{hidden:,} more rows are in the JSON."] if hidden else []
    cells = [[row[at] for at in kept] for row in rows]
    return Table([table.header[at] for at in kept], cells, [*more, *table.notes])


def _scores(report: SliceReport, slices: Sequence[Slice], shown: Format, notes: Row) -> Table:
    measure = "Top-1, %" if report.measure == TOP1 else str(report.measure)
    header = ["Model", "Column", "Value", "Rows", "Signers", measure, "Top-5", "Top-10", "Macro F1"]
    rows = [
        [
            *(s.model or "", s.column, s.value or "unknown", f"{s.rows:,}", f"{s.signers:,}"),
            *(shown(each) if each else "" for each in (s.score, s.top5, s.top10, s.macro_f1)),
            "cannot tell" if s.score.low is None else "",
        ]
        for s in slices
    ]
    return Table([*header, "Interval"], rows, notes)


def _signers(report: SliceReport, signers: Sequence[Slice], shown: Format) -> Table:
    table = _scores(report, signers, shown, [])
    model, _, _, rows, _, *scores, _ = table.header
    cells = [[row[0], row[2], row[3], *row[5:-1]] for row in table.rows]
    return Table([model, "Signer", rows, *scores], cells, [])


def _gaps(report: SliceReport, shown: Format) -> Table:
    header = ["Model", "Column", "Compared", "Verdict", "Rows", "Signers", "Parity", "Gap by rows"]
    rows = [
        [
            *(gap.model or "", gap.column, f"{gap.value} against {gap.against or 'the rest'}"),
            gap.verdict + (f": {gap.reason}" if gap.reason else ""),
            *("{:,} and {:,}".format(*counts) for counts in (gap.rows, gap.signers)),
            gap.parity.as_text(".2f") if gap.parity else "",
            *(shown(gap.difference), shown(gap.signer_difference), _p(gap.adjusted_p)),
        ]
        for gap in sorted(report.gaps, key=lambda gap: (not gap.significant, gap.p_value is None))
    ]
    tests = report.tests
    notes = [
        f"p is for the gap by signers, corrected for {counted(tests, 'test')}. No clear gap is not "
        "parity: the interval shows how large a gap could be."
    ]
    return Table([*header, "Gap by signers", "p"], rows, notes if tests else [])


def _correlations(report: SliceReport) -> Table:
    rows = [
        [
            *(c.model or "", c.feature, f"{c.rows:,}", f"{c.signers:,}", _plain(c.rho)),
            _p(c.adjusted_p),
            c.rho.caveat or ("correlated" if c.significant else "no clear correlation"),
        ]
        for c in report.correlations
    ]
    return Table(["Model", "Feature", "Rows", "Signers", "Spearman", "p", "Verdict"], rows, [])


def _information(report: SliceReport) -> Table:
    rows = [
        [i.model or "", i.feature, *(f"{nats:.4f}" for nats in (i.information, i.raw, i.chance))]
        for i in report.information
    ]
    return Table(["Model", "Feature", "Beyond chance, nats", "Raw", "By chance"], rows, [])


def _composition(report: SliceReport, notes: Row) -> Table:
    parts = report.composition
    rows = []
    for part in parts:
        sizes = [part.rows_by_label.get(label, 0) for label in parts[0].rows_by_label]
        rows.append(
            [
                *(part.column, part.value or "unknown", f"{part.rows:,}"),
                *(f"{100 * part.rows / parts[0].rows:.1f}", f"{part.signers:,}"),
                ", ".join(f"{split} {count}" for split, count in part.signers_by_split.items()),
                f"{len(part.rows_by_label):,}" if sizes else "",
                f"{min(sizes):,} to {max(sizes):,}" if sizes else "",
                *("" if mean is None else f"{mean:.4g}" for mean in part.means.values()),
            ]
        )
    header = ["Column", "Value", "Rows", "%", "Signers", "By part", "Labels", "Rows a label"]
    return Table([*header, *(f"Mean {n}" for part in parts[:1] for n in part.means)], rows, notes)


def _join_lines(join: JoinReport) -> Row:
    lines = [f"{join.table}: {join.matched_rows:,} of {join.rows:,} rows joined on {join.key}."]
    for verb, found in (("matched despite", join.respelled), ("unmatched,", join.unmatched)):
        lines += [
            f"{join.table}: {counted(each.keys, 'key')} ({counted(each.rows, 'row')}) {verb} "
            f"{each.cause}" + (f", such as {listed(each.examples)}." if each.examples else ".")
            for each in found
        ]
    return lines


def write_slices(report: SliceReport, folder: Path | str) -> None:
    """Write slices.json, slices.md and slices.svg, and the figures of any numeric features."""
    tables = slice_tables(report).items()
    page = "\n".join(f"## {markdown_text(title)}\n\n{table.markdown()}" for title, table in tables)
    with results_folder(folder) as draft:
        write_json(draft / "slices.json", report.model_dump(mode="json"))
        write_text(draft / "slices.md", page)
        write_text(draft / "slices.svg", slice_plot(report))
        if report.trends:
            write_scatter(report, draft / "slices-scatter.svg")
        if report.histograms:
            write_histograms(report, draft / "slices-histograms.svg")


def slice_plot(report: SliceReport) -> str:
    """Draw the first 40 rows of the report's scores, or of its composition, as SVG."""
    shown: list[Slice | Part] = [*report.overall, *report.slices] or [*report.composition]
    shown = shown[:_MAX_ROWS]
    several = len(report.overall) > 1
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "slices.svg")
        with svg_axes(path, height=1.2 + 0.28 * len(shown)) as axes:
            if report.measure is None:
                axes.barh(range(len(shown)), [part.rows for part in shown], label="Rows")
            else:
                _draw_scores(axes, [s for s in shown if isinstance(s, Slice)], report.measure)
            axes.set_yticks(range(len(shown)), [_axis_label(each, several) for each in shown])
            axes.set_ylim(len(shown) - 0.5, -0.5)
        return path.read_text(encoding="utf-8")


def slice_name(entry: Slice | Part) -> str:
    return "all" if entry.column == "all" else f"{entry.column}: {entry.value or 'unknown'}"


def _axis_label(entry: Slice | Part, with_model: bool) -> str:
    name = slice_name(entry)
    if with_model and isinstance(entry, Slice):
        name = f"{entry.model}, {name}"
    name = name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 1]}…"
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
