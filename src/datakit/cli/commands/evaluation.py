"""The commands that score models and predictions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from datakit import evaluation, fingerspelling, mitigation, slices, splits
from datakit.cli import options, output
from datakit.errors import InputError
from datakit.runtime.outputs import refuse_overwrite

if TYPE_CHECKING:
    from datakit.evaluation.output import Table
    from datakit.manifest import Manifest

_ROWS_SHOWN = 60
Task = Literal["isolated", "detection", "spotting", "context"]


AnySettings = TypeVar("AnySettings", "evaluation.LadderSettings", "evaluation.TransferSettings")
AnyResult = TypeVar("AnyResult")

Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Write the results to this folder.")]


@dataclass(frozen=True)
class External:
    """The options of commands that join another dataset."""

    skip_labels: Annotated[
        list[str] | None,
        typer.Option(
            "--skip-label", metavar="LABEL", help="Leave an external label out. Repeatable."
        ),
    ] = None
    external_media: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The external dataset's folder, if it has moved."),
    ] = None

    def applied_to(self, settings: AnySettings) -> AnySettings:
        """Add the labels to leave out to the settings' translations."""
        labels = settings.labels | dict.fromkeys(self.skip_labels or ())
        return settings.model_copy(update={"labels": labels})


@dataclass(frozen=True)
class Run:
    """The options that say what an analysis reads, and where it reports."""

    path: options.ManifestPath
    out: Out = None
    media: options.Media = None
    as_json: options.AsJson = False

    def open(self, *other_inputs: Path | None, saves_models: bool = False) -> Manifest:
        _check_output(self.out, self.path, self.media, *other_inputs, saves_models=saves_models)
        return splits.open_manifest(self.path, media=self.media)

    def report(
        self,
        result: AnyResult,
        write: Callable[[AnyResult, Path], None],
        *tables: Callable[[AnyResult], Table],
    ) -> None:
        if self.out is not None:
            write(result, self.out)
        if self.as_json:
            output.as_json(result)
            return
        for table in tables:
            _print_table(table(result))


def _check_output(out: Path | None, *inputs: Path | None, saves_models: bool = False) -> None:
    """Refuse a bad --out before any fitting, so that no work is lost to it."""
    from datakit.evaluation.output import require_replaceable, saved_models
    from datakit.splits.versions.opening import with_their_media

    if out is None:
        return
    refuse_overwrite(out, *with_their_media(*filter(None, inputs)))
    require_replaceable(out)
    if not saves_models and saved_models(out):
        raise InputError(
            "It holds saved models, which these results would delete and not replace.",
            remedy=f"Choose another folder, or move or delete {out / 'models'}.",
            file=out,
        )


def _print_table(table: Table) -> None:
    output.table(table.header, table.rows)
    output.line()
    for note in table.notes:
        output.line(note)


def run_evaluate(
    context: typer.Context,
    run: Run,
    settings: evaluation.EvaluateSettings,
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="Score your own sample_id and prediction columns."),
    ] = None,
    details: Annotated[
        bool, typer.Option("--details", help="Show each fold and each label too.")
    ] = False,
) -> None:
    """Score baselines, or your own predictions, on a manifest's split."""
    from datakit.evaluation.analyses.evaluate import (
        fold_table,
        label_table,
        score_table,
        write_evaluation,
    )
    from datakit.evaluation.leaks import leak_table

    fitting = ("models", "select", "max_train", "save_models", "embed", "embeddings")
    if predictions and any(context.params[name] for name in fitting):
        raise InputError("--predictions fits no model.", remedy="Leave out the fitting options.")
    saving = settings.save_models and not predictions
    if saving and run.out is None:
        raise InputError("--save-models has no folder to write to.", remedy="Add --out DIR.")
    manifest = run.open(predictions, settings.embeddings, saves_models=saving)
    if predictions is None:
        result = evaluation.evaluate(manifest, settings)
    else:
        result = evaluation.score_predictions(manifest, predictions, settings)
    by_label = (label_table,) if any(each.labels for each in result.scores.values()) else ()
    more = (fold_table, *by_label) if details else ()
    leaks = (leak_table,) if result.leaks else ()
    run.report(result, write_evaluation, *more, score_table, *leaks)


def run_compare(
    first: Annotated[Path, typer.Argument(help="A folder from `evaluate --out`.")],
    second: Annotated[Path, typer.Argument(help="The same, under another split.")],
    as_json: options.AsJson = False,
) -> None:
    """Show how far each model's score drops between two splits, with an interval."""
    from datakit.evaluation.analyses.evaluate import drop_table, read_evaluation

    before, after = read_evaluation(first), read_evaluation(second)
    # With no model in common, `compare` says which each side has.
    models = [name for name in before.scores if name in after.scores] or list(before.scores)
    drops = [evaluation.compare(before, after, model=name) for name in models]
    if as_json:
        output.as_json({"drops": {drop.model: drop for drop in drops}})
    else:
        _print_table(drop_table(drops))


def run_ladder(
    context: typer.Context,
    run: Run,
    joining: External,
    settings: evaluation.LadderSettings,
    external: Annotated[
        Path | None, typer.Option(metavar="MANIFEST", help="Another dataset, for the last rung.")
    ] = None,
) -> None:
    """Measure what each kind of leak is worth, on equal training sizes."""
    from datakit.evaluation.analyses.ladder import ladder_table, write_ladder

    if external is None and (context.params["labels"] or joining != External()):
        cause = "--label, --skip-label and --external-media are about another dataset."
        raise InputError(cause, remedy="Name it with --external.")
    settings = joining.applied_to(settings)
    manifest = run.open(external, joining.external_media)
    other = splits.open_manifest(external, media=joining.external_media) if external else None
    result = evaluation.ladder(manifest, settings, external=other)
    run.report(result, write_ladder, ladder_table)


def run_shift(
    run: Run,
    settings: evaluation.ShiftSettings,
) -> None:
    """Measure how far the test images are from the training images."""
    from datakit.evaluation.analyses.shift import shift_table, write_shift

    result = evaluation.distance_shift(run.open(), settings)
    run.report(result, write_shift, shift_table)


def run_transfer(
    context: typer.Context,
    run: Run,
    external: Annotated[Path, typer.Argument(help="The manifest of the dataset to test on.")],
    joining: External,
    settings: evaluation.TransferSettings,
    saved: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A model from `evaluate --save-models`. Repeatable."),
    ] = None,
) -> None:
    """Apply one dataset's models to another dataset, and audit the labels."""
    from datakit.evaluation.analyses.transfer import transfer_table, write_transfer

    settings = joining.applied_to(settings)
    if saved and not context.params["models"]:
        settings = settings.model_copy(update={"models": ()})
    manifest = run.open(external, joining.external_media, *saved or ())
    other = splits.open_manifest(external, media=joining.external_media)
    result = evaluation.transfer(manifest, other, settings, saved=saved or ())
    run.report(result, write_transfer, transfer_table)
    if not result.passed:
        raise typer.Exit(1)


def run_ablate(
    run: Run,
    settings: evaluation.AblationSettings,
) -> None:
    """Find whether more people, or more takes, would raise the score."""
    from datakit.evaluation.analyses.ablation import ablation_table, write_ablation

    report = evaluation.ablate(run.open(), settings)
    run.report(report, write_ablation, ablation_table)


def run_slices(
    context: typer.Context,
    path: Annotated[
        Path,
        typer.Argument(
            metavar="TABLE", help="Predictions, a results folder, or a manifest to describe."
        ),
    ],
    settings: slices.SliceSettings,
    more_by: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    out: Out = None,
    as_json: options.AsJson = False,
) -> None:
    """Find whom a model fails, and whether a gap is more than signers differ by anyway."""
    from datakit.slices.output import slice_tables, write_slices

    if more_by and not context.params["by"]:
        raise typer.BadParameter(f"Give one table. To slice by {more_by[0]}, put --by before it.")
    if more_by:
        by = options.keys([*settings.by, *more_by])
        settings = slices.SliceSettings.model_validate(dict(settings) | {"by": by})
    _check_output(out, path, *(join.table for join in settings.join))
    report = slices.slice_file(path, settings)
    if out is not None:
        write_slices(report, out)
    if as_json:
        output.as_json(report)
        return
    for title, table in slice_tables(report, most=_ROWS_SHOWN).items():
        output.line(title, bold=True)
        _print_table(table)
        if table.notes:
            output.line()


def run_mitigate(
    run: Run,
    settings: mitigation.MitigationSettings,
) -> None:
    """Compare changes to the training rows that may close a gap between groups."""
    from datakit.mitigation.reports import mitigation_table, write_mitigations

    manifest = run.open(*(join.table for join in settings.join))
    report = mitigation.compare_mitigations(manifest, settings)
    run.report(report, write_mitigations, mitigation_table)


def run_score(
    task: Annotated[Task, typer.Argument(help="Spotting is detection, then recognition.")],
    truth: Annotated[Path, typer.Argument(help="A table, ELAN files, a manifest or a split.")],
    predictions: Annotated[Path, typer.Argument(help="A table, or for context also subtitles.")],
    settings: fingerspelling.ScoreSettings,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write plots, and each sample's score.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Score fingerspelling: letter accuracy, or the average precision of detected spans."""
    from datakit.evaluation.output import require_replaceable
    from datakit.fingerspelling.reports import measure_table, write_score

    if out:
        refuse_overwrite(out, truth, predictions, *filter(None, [settings.subtitles]))
        require_replaceable(out)
    score = getattr(fingerspelling, f"score_{task}")(truth, predictions, settings)
    if out:
        write_score(score, out)
    if as_json:
        output.as_json(score)
        return
    table = measure_table(score)
    output.table(table.header, table.rows)
    for line in (*table.notes, *([f"Wrote {out}"] if out else ())):
        output.line(line)
