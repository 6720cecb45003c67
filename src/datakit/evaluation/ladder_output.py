"""The ladder as one table and one plot."""

from itertools import cycle
from pathlib import Path

import numpy as np

from datakit.evaluation.folders import results_folder
from datakit.evaluation.plots import svg_axes
from datakit.evaluation.reports import LadderReport
from datakit.evaluation.results import Ladder, Table
from datakit.runtime import write_json, write_text


def ladder_table(report: LadderReport) -> Table:
    header = ("Model", "Protocol", "Macro F1, % (95%)", "Drop, points (95%)", "Groups")
    rows = [
        (
            model,
            rung.title,
            rung.scores[model].interval.as_points(),
            rung.drops[model].as_points() if rung.drops else "",
            f"{rung.scores[model].interval.groups:,}",
        )
        for model in report.models
        for rung in report.rungs
    ]
    drops = f" Drops are from {report.rungs[0].name}." if len(report.rungs) > 1 else ""
    notes = (
        f"Every fit trained on {report.train_rows:,} rows.{drops}",
        *(
            f"{rung.name}: no group key is known, so its interval may be too narrow."
            for rung in report.rungs
            if not rung.design.unit
        ),
        *report.notes,
        *(f"{rung.name}: {note}" for rung in report.rungs for note in rung.notes),
        *(f"{name} was skipped: {reason}" for name, reason in report.skipped.items()),
    )
    return Table(header, rows, notes)


def plot_ladder(report: LadderReport, path: Path) -> None:
    """Each model's macro F1 on each rung, with its interval, as SVG."""
    places, models = np.arange(len(report.rungs)), len(report.models)
    with svg_axes(path, height=1.4 + len(places) * (0.3 + 0.1 * models)) as axes:
        for index, (model, marker) in enumerate(zip(report.models, cycle("osD^vP"))):
            intervals = [rung.scores[model].interval for rung in report.rungs]
            score, low, high = (
                100 * np.array([(i.estimate, i.low, i.high) for i in intervals], float).T
            )
            rows = places + 0.6 * (index - (models - 1) / 2) / models
            errors = [score - low, high - score]
            axes.errorbar(score, rows, xerr=errors, fmt=marker, label=model, clip_on=False)
        axes.set_yticks(places, [rung.title for rung in report.rungs])
        axes.set(xlim=(0, 100), ylim=(len(places) - 0.5, -0.5))
        axes.set_xlabel(f"Macro F1 (%) with 95% interval; {report.train_rows:,} training rows")
        axes.grid(axis="x", color="0.9")


def write_ladder(result: Ladder, folder: Path) -> None:
    """Write metrics.json, ladder.json, ladder.md, ladder.svg and predictions.parquet."""
    metrics = {
        model: {rung.name: rung.scores[model].macro_f1 for rung in result.rungs}
        for model in result.models
    }
    with results_folder(folder) as draft:
        write_json(draft / "metrics.json", metrics)
        write_json(draft / "ladder.json", result.model_dump(mode="json"))
        write_text(draft / "ladder.md", ladder_table(result).markdown())
        plot_ladder(result, draft / "ladder.svg")
        result.predictions.rechunk().write_parquet(draft / "predictions.parquet")
