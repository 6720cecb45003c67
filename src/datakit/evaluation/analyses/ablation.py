"""Capacity ablations: are more people worth more than more samples from the same people?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from datakit.evaluation.analyses.subsets import Trial, plan_trials
from datakit.evaluation.fitting import fit_rounds, pixels_of
from datakit.evaluation.output import Table, results_folder, svg_axes
from datakit.evaluation.protocols import (
    EVERY_ROW,
    NotScorable,
    Round,
    assign_folds,
    frozen_record,
    label_codes,
    label_notes,
    labelled_rows,
    not_scorable,
    plan_splits,
    rows_where,
    tested_rows,
    unit_codes,
    with_label_indices,
)
from datakit.evaluation.results import AblationReport, Curve, Interval, Point, group_noun
from datakit.evaluation.settings import AblationSettings
from datakit.evaluation.statistics.intervals import (
    Outcomes,
    bootstrap_difference,
    bootstrap_score,
    over_seeds,
)
from datakit.evaluation.statistics.metrics import Floats, Indices, macro_f1, rounded
from datakit.manifest import Manifest
from datakit.manifest.ids import holds_ids, keys_with_values, known_ids
from datakit.manifest.schema import is_augmented
from datakit.runtime.files import write_json, write_text
from datakit.runtime.text import counted, listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_MIN_GROUPS = 3
# All draws' answers together, and each draw's macro F1.
_Scored = tuple[Outcomes, Floats]


def ablate(manifest: Manifest, settings: AblationSettings | None = None) -> AblationReport:
    """Measure whether more people, or more samples from the same people, improve a model.

    Each model is fitted on fewer samples at equal groups, and on fewer groups at equal samples.
    Every fit is tested on the same rows, of groups that it never trained on.

    Args:
        manifest: Samples with labels and a group key such as `signer_id`.
        settings: The models, the key, and the sizes to try.

    Returns:
        Both curves with 95% intervals, and advice on what to record.

    Raises:
        NotScorable: The key is mostly unknown, or the groups or labels are too few.
        InputError: A size is outside what the training rows allow.
    """
    settings = settings or AblationSettings()
    frozen = frozen_record(manifest)
    manifest, rounds, notes = held_out_rounds(manifest, settings)
    labels, groups = label_codes(manifest.samples), unit_codes(manifest.samples, [settings.by])
    trials, draw_notes = plan_trials(rounds, labels, groups, settings)
    fits = {_key(each): each for trial in trials for draw in trial.draws for each in draw}
    if any(len(np.unique(labels[each.train])) < 2 for each in fits.values()):
        cause = "Some of the smaller training sets have only one label."
        raise not_scorable(manifest, cause, "Ask for larger counts of `groups` and `samples`.")
    answers = fit_rounds(manifest.samples, list(fits.values()), settings, pixels_of(manifest))
    tested = tested_rows(rounds)
    points: list[Point] = []
    for model, given in answers.items():
        said = {key: answer.labels for key, answer in zip(fits, given, strict=True)}
        points += _points(model, trials, said, labels[tested], groups[tested], groups)
    noun = group_noun(settings.by)
    return AblationReport(
        fingerprint=frozen.fingerprint if frozen else None,
        by=settings.by,
        draws=settings.draws,
        test_rows=len(tested),
        points=tuple(points),
        advice={m: _advice([p for p in points if p.model == m], noun) for m in answers},
        notes=(*notes, *draw_notes, *_warnings(points, trials, rounds, labels)),
    )


def _key(fit: Round) -> tuple[str, bytes]:
    """Identify a fit by its rows, so that draws of the same rows share one."""
    return fit.name, fit.train.tobytes()


def held_out_rounds(
    manifest: Manifest,
    settings: AblationSettings,
    *,
    option: str = "--by",
    keep_split: bool = False,
) -> tuple[Manifest, list[Round], list[str]]:
    """Keep the original rows that have a group, and plan rounds that test on unseen groups.

    With `keep_split`, the manifest's split is used even if the groups cross it.
    """
    manifest, notes = _grouped_rows(manifest.usable().filter(~is_augmented()), settings.by, option)
    manifest, rounds, protocol = _disjoint_rounds(manifest, settings, keep_split)
    rounds = [replace(each, keys=(settings.by,)) for each in rounds[: settings.max_folds]]
    return manifest, rounds, notes + protocol + label_notes(manifest, rounds)


def _grouped_rows(manifest: Manifest, key: str, option: str) -> tuple[Manifest, list[str]]:
    has_ids = key in manifest.samples and holds_ids(manifest.samples[key])
    known = manifest.filter(known_ids(key).is_not_null() if has_ids else pl.lit(False))
    if 2 * len(known) <= len(manifest):
        keys = listed(keys_with_values(manifest.samples))
        raise not_scorable(
            manifest,
            f"{key} is known for {len(known):,} of {len(manifest):,} rows.",
            f"Ingest that field, or name another column with {option}"
            + (f", such as {keys}." if keys else "."),
        )
    unknown = len(manifest) - len(known)
    return known, [f"Left out for lack of a {key}: {counted(unknown, 'row')}."] if unknown else []


def _disjoint_rounds(
    manifest: Manifest, settings: AblationSettings, keep_split: bool
) -> tuple[Manifest, list[Round], list[str]]:
    """Use the manifest's split if it keeps the groups apart, or else make folds that do."""
    noun = group_noun(settings.by)
    try:
        plan = plan_splits(manifest, settings)
    except NotScorable:
        reason = "there is no split to score"
    else:
        groups = unit_codes(plan.manifest.samples, [settings.by])
        crossed = any(np.isin(groups[each.test], groups[each.train]).any() for each in plan.rounds)
        if keep_split or not crossed:
            tested = listed(each.name for each in plan.rounds[: settings.max_folds])
            notes = [f"Tested on {tested}.", *plan.notes]
            if crossed:
                notes.append(f"The split shares {noun}s, so these are not scores on new ones.")
            return plan.manifest, plan.rounds, notes
        reason = f"{noun}s cross the split"
    manifest, notes = labelled_rows(manifest, EVERY_ROW, part="usable")
    manifest = with_label_indices(manifest.filter(pl.col("label").is_not_null()))
    rows = rows_where(manifest.samples, EVERY_ROW)
    groups = unit_codes(manifest.samples[rows], [settings.by])
    if (count := len(np.unique(groups))) < _MIN_GROUPS:
        cause = f"It has only {counted(count, f'independent {noun}')}."
        raise not_scorable(manifest, cause, f"At least {_MIN_GROUPS} are needed.")
    count = min(count, settings.folds)
    labels = label_codes(manifest.samples)[rows]
    rounds = assign_folds(rows, labels, groups, count, seed=settings.seed)
    return manifest, rounds, [f"All rows were assigned to {count} folds, as {reason}.", *notes]


def _points(
    model: str,
    trials: Sequence[Trial],
    said: dict[tuple[str, bytes], Indices],
    truth: Indices,
    test_groups: Indices,
    groups: Indices,
) -> Iterator[Point]:
    units = np.unique_inverse(test_groups).inverse_indices
    curves: dict[str, list[_Scored]] = {}
    for trial in trials:
        by_draw = [np.concatenate([said[_key(each)] for each in draw]) for draw in trial.draws]
        scores = np.array([macro_f1(truth, predicted) for predicted in by_draw])
        pooled = Outcomes(
            np.tile(truth, len(by_draw)), np.concatenate(by_draw), np.tile(units, len(by_draw))
        )
        before = curves.setdefault(trial.curve, [])
        counts = [len(np.unique(groups[each.train])) for draw in trial.draws for each in draw]
        yield Point(
            model=model,
            curve=trial.curve,
            samples=trial.samples,
            groups=round(float(np.mean(counts)), 1),
            macro_f1=over_seeds(bootstrap_score(pooled), scores, limits=(0, 1)),
            accuracy=rounded(np.mean(pooled.truth == pooled.predicted)),
            gain=_gain((pooled, scores), before[0]) if before else None,
            step=_gain((pooled, scores), before[-1]) if before else None,
        )
        before.append((pooled, scores))


def _gain(larger: _Scored, smaller: _Scored) -> Interval:
    interval = bootstrap_difference(larger[0], smaller[0])
    return over_seeds(interval, larger[1] - smaller[1], limits=(-1, 1))


def _advice(points: Sequence[Point], noun: str) -> str:
    """Say what to record. More samples would continue their last step, so only that counts."""
    last = {point.curve: point for point in points}
    takes, people = last["samples"].step, last["groups"].gain
    figures = [
        f"The last step in samples gained {takes.as_points()} points." if takes else "",
        f"More {noun}s at equal samples gained {people.as_points()}." if people else "",
    ]
    if _is_gain(people):
        verdict = f"Record more {noun}s."
    elif _is_gain(takes):
        verdict = f"More samples help; that they should come from new {noun}s is not shown."
    else:
        verdict = f"Neither more takes nor more {noun}s is shown to help."
    return " ".join(filter(None, [verdict, *figures]))


def _is_gain(gain: Interval | None) -> bool:
    return gain is not None and gain.low is not None and gain.low > 0


def _warnings(
    points: Sequence[Point], trials: Sequence[Trial], rounds: Sequence[Round], labels: Indices
) -> Iterator[str]:
    if caveat := points[0].macro_f1.caveat:
        yield f"The test rows form {caveat}."
    if len(trials[0].draws) == 1:
        yield "With one draw, the intervals leave out the luck of the training rows."
    if any(
        len(np.unique(labels[each.train])) < len(np.unique(labels[whole.train]))
        for trial in trials
        for draw in trial.draws
        for each, whole in zip(draw, rounds, strict=True)
    ):
        yield "Some smaller training sets lack labels, which is part of what they lose."


def ablation_table(report: AblationReport) -> Table:
    plural = f"{report.noun}s"
    header = ("Model", "Varied", "Samples", plural.capitalize(), "Macro F1, % (95%)", "Accuracy")
    rows = [
        (
            point.model,
            "samples" if point.curve == "samples" else plural,
            f"{point.samples:,}",
            f"{point.groups:g}",
            point.macro_f1.as_points(),
            f"{100 * point.accuracy:.2f}",
            point.gain.as_points() if point.gain else "",
        )
        for point in report.points
    ]
    notes = (
        *(f"{model}: {advice}" for model, advice in report.advice.items()),
        f"Each row is the mean of {counted(report.draws, 'draw')} on the same "
        f"{report.test_rows:,} rows of unseen {plural}. Gains are over a curve's first row.",
        *report.notes,
    )
    return Table((*header, "Gain, points (95%)"), rows, notes)


def plot_ablation(report: AblationReport, path: Path) -> None:
    """Plot both curves side by side on one scale, with their intervals, as SVG."""
    with svg_axes(path, height=3.4) as whole:
        figure = whole.figure
        whole.remove()
        left, right = figure.subplots(1, 2, sharey=True)
        for model, line in _draw_curve(left, report, "samples").items():
            line.set_label(model)
        _draw_curve(right, report, "groups")
        left.set_ylabel("Macro F1 (%) with 95% interval")


def _draw_curve(axes: "Axes", report: AblationReport, curve: Curve) -> dict[str, "Line2D"]:
    points, lines = [point for point in report.points if point.curve == curve], {}
    for model, marker in zip(report.advice, cycle("osD^vP")):
        own = [(getattr(p, curve), p.macro_f1) for p in points if p.model == model]
        counts = [count for count, _ in own]
        score, low, high = 100 * np.array([(i.estimate, i.low, i.high) for _, i in own], float).T
        (lines[model],) = axes.plot(counts, score, marker=marker)
        axes.fill_between(counts, low, high, color=lines[model].get_color(), alpha=0.15, lw=0)
    axes.set_xscale("log")
    axes.set_xticks(counts, [f"{count:,.0f}" for count in counts])
    axes.minorticks_off()
    axes.set_xlabel(
        f"Samples, from {points[0].groups:g} {report.noun}s"
        if curve == "samples"
        else f"{report.noun.capitalize()}s, who give {points[0].samples:,} samples"
    )
    axes.grid(axis="y", color="0.9")
    return lines


def write_ablation(report: AblationReport, folder: Path | str) -> None:
    """Write ablation.json, ablation.md and ablation.svg."""
    with results_folder(folder) as draft:
        write_json(draft / "ablation.json", report.model_dump(mode="json"))
        write_text(draft / "ablation.md", ablation_table(report).markdown())
        plot_ablation(report, draft / "ablation.svg")
