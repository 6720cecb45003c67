"""`datakit evaluate`: scoring models on a manifest's own split, and storing the scores."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl
from pydantic import ValidationError

from datakit.baselines import save_model
from datakit.baselines.model import Array
from datakit.baselines.registry import MODEL_NAMES
from datakit.baselines.settings import PROBE
from datakit.errors import InputError
from datakit.evaluation.fitting import Loader, embedder_of, fit_rounds, pixels_of
from datakit.evaluation.output import (
    Table,
    detail_cells,
    file_stems,
    fold_spread,
    measure_title,
    model_sentences,
    model_title,
    percent,
    results_folder,
    seed_cells,
    write_confusions,
)
from datakit.evaluation.protocols import (
    copy_notes,
    describe_design,
    label_codes,
    plan_splits,
)
from datakit.evaluation.results import (
    Drop,
    Evaluation,
    ScoreReport,
)
from datakit.evaluation.scoring import score_answers, task_of
from datakit.evaluation.settings import EvaluateSettings
from datakit.manifest import Manifest
from datakit.runtime.files import write_json
from datakit.runtime.settings import describe_invalid
from datakit.runtime.spreadsheets import write_csv
from datakit.runtime.text import counted, listed


def evaluate(
    manifest: Manifest, settings: EvaluateSettings | None = None, *, embeddings: Array | None = None
) -> Evaluation:
    """Fit each model on the training part and score it on the test part, or fold by fold.

    Derivatives are trained on when their parent is, and never tested on.

    Args:
        manifest: Samples with labels and parts, such as a frozen version.
        settings: The models and the parts to use. By default, the three classical models, or
            for fingerspelled words `ctc`, `tagger` and their chain.
        embeddings: Floats with a row for each row of the manifest, for a linear probe.

    Returns:
        Each model's scores with 95% intervals, what they stand for, and the predictions.

    Raises:
        NotScorable: There is no split, or no labels, that these models could be scored on.
        InputError: A model or part is unknown, or an image cannot be read.
    """
    return evaluate_loaded(manifest, settings or EvaluateSettings(), embeddings, None)


def evaluate_loaded(
    manifest: Manifest, settings: EvaluateSettings, embeddings: Array | None, loader: Loader | None
) -> Evaluation:
    """Do `evaluate`, with the models' inputs from `loader` if one is given."""
    task = task_of(manifest)
    settings = task.suited(settings, manifest)
    are_named = "models" in settings.model_fields_set
    own = [name for name in settings.models if name not in (*MODEL_NAMES, PROBE)]
    if settings.save_models and own:
        remedy = f"Evaluate it without saving. These can be saved: {', '.join(MODEL_NAMES)}."
        raise InputError(f"{listed(own)} is not a built-in model.", remedy=remedy)
    settings = settings.with_probe(has_embeddings=embeddings is not None)
    embedder = embedder_of(manifest, settings, embeddings)
    plan = plan_splits(task.prepared(manifest), settings, labelled=task.labelled)
    manifest, design = plan.manifest, describe_design(plan)
    labels = label_codes(manifest.samples)
    rounds = [
        replace(each, keys=design.unit).with_train_size(
            settings.max_train, labels, seed=settings.seed
        )
        for each in plan.rounds[: settings.max_folds]
    ]
    notes = [
        *plan.notes,
        *task.label_notes(manifest, rounds),
        *copy_notes(manifest.samples, rounds),
    ]
    if len(rounds) < len(plan.rounds):
        notes.append(f"Only {len(rounds)} of the {len(plan.rounds)} folds were tested on.")
        design = design.model_copy(update={"test": tuple(each.name for each in rounds)})
    inputs = pixels_of(manifest, embedder, loader)
    answers = fit_rounds(
        manifest.samples, rounds, settings, inputs, task=task, keep_models=settings.save_models
    )
    if settings.save_models and PROBE in answers:
        notes.append(f"Not saved, as it needs its embeddings: {PROBE}.")
    fitted = {
        f"{name}-{each.name}" if plan.roles.folds else name: given.model
        for name, own_answers in answers.items()
        for each, given in zip(rounds, own_answers, strict=True)
        if settings.save_models and given.model is not None and name != PROBE
    }
    if not are_named:
        # People pass a model on as they would not pass on the pictures in it.
        withheld = [name for name, model in fitted.items() if model.holds_images]
        fitted = {name: model for name, model in fitted.items() if name not in withheld}
        if withheld:
            advice = "To save such a model, name it with --model."
            notes.append(f"Not saved, as training images are in it: {listed(withheld)}. {advice}")
    evaluation = score_answers(manifest, rounds, answers, design=design, notes=notes)
    return evaluation.model_copy(update={"fitted": fitted})


def score_table(report: ScoreReport) -> Table:
    """Tabulate each model's and each seed's scores, with notes on what they stand for."""
    folds = next(iter(report.scores.values())).folds
    titles, details = detail_cells(report.scores)
    measure = measure_title(report.scores.values())
    header = ["Model", f"{measure}, % (95%)", *titles, "Fold mean ± SD"]
    rows = []
    for model, score in report.scores.items():
        title = model_title(model, report.scores)
        rows.append([title, score.interval.as_points(), *details[model], fold_spread(score)])
        rows += [[*cells, *[""] * (len(header) - 2)] for cells in seed_cells(score.seeds)]
    width = len(header) - (len(folds) == 1)
    return Table(
        header[:width], [row[:width] for row in rows], [*_sentences(report), *report.notes]
    )


def _sentences(report: ScoreReport) -> list[str]:
    design, first = report.design, next(iter(report.scores.values()))
    rows = counted(sum(fold.test_rows for fold in first.folds), "row")
    groups = f"{counted(first.interval.groups, 'group')} by {listed(design.unit) or 'sample'}"
    sentences = [f"Tested on {rows} of {listed(design.test)}. Intervals resample {groups}."]
    if design.leaky:
        sentences.append("This split is leaky on purpose: its scores are for comparison only.")
    if apart := [key for key, share in design.shared.items() if share == 0]:
        sentences.append(f"Kept apart from training, where known: {listed(apart)}.")
    sentences += [
        f"Not a score for a new {key}: {100 * share:.3g}% of test rows have one from training."
        for key, share in design.shared.items()
        if share > 0
    ]
    if unchecked := [key for key in design.unit if key not in design.shared]:
        sentences.append(f"Not checked, as it is not known on both sides: {listed(unchecked)}.")
    if not design.shared and not design.unit:
        sentences.append(
            "No group key is known: test rows may resemble training rows, and the intervals may "
            "be too narrow. `datakit link` finds such families."
        )
    return sentences + model_sentences(report.scores, report.differences)


def fold_table(report: ScoreReport) -> Table:
    """Tabulate each model's score in each fold."""
    rows = [
        [
            model_title(model, report.scores),
            f.name,
            f"{f.train_rows:,}",
            f"{f.test_rows:,}",
            percent(f.score),
        ]
        for model, score in report.scores.items()
        for f in score.folds
    ]
    measure = measure_title(report.scores.values())
    return Table(["Model", "Tested on", "Training rows", "Test rows", f"{measure}, %"], rows, [])


def label_table(report: ScoreReport) -> Table:
    """Tabulate each model's errors by label, the worst first."""
    rows = [
        [model, s.label, f"{s.rows:,}", f"{s.errors:,}", percent(s.f1), s.mistaken_for or ""]
        for model, score in report.scores.items()
        for s in sorted(score.labels, key=lambda label: label.f1)
    ]
    return Table(["Model", "Label", "Rows", "Errors", "F1, %", "Most often taken for"], rows, [])


def drop_table(drops: Sequence[Drop]) -> Table:
    rows = [[d.model, percent(d.first), percent(d.second), d.interval.as_points()] for d in drops]
    caveats = {f"The test rows form {d.interval.caveat}." for d in drops if d.interval.caveat}
    return Table(["Model", "First, %", "Second, %", "Drop, points (95%)"], rows, sorted(caveats))


def write_evaluation(evaluation: Evaluation, folder: Path | str) -> None:
    """Write metrics.json, scores.json, predictions.parquet, confusion/, tables/ and models/."""
    task = task_of(evaluation)
    tables = task.tables(evaluation.predictions)
    with results_folder(folder) as draft:
        metrics = {name: s.metrics for name, s in evaluation.scores.items()}
        write_json(draft / "metrics.json", metrics)
        write_json(draft / "scores.json", evaluation.model_dump(mode="json"))
        evaluation.predictions.rechunk().write_parquet(draft / "predictions.parquet")
        write_confusions(task.confusions(evaluation.predictions), ["model"], draft)
        for name, stem in file_stems(list(tables)).items():
            write_csv(draft / "tables" / f"{stem}.csv", tables[name])
        for name, stem in file_stems(list(evaluation.fitted)).items():
            path = draft / "models" / f"{stem}.safetensors"
            save_model(evaluation.fitted[name], path, labels=evaluation.labels)


def read_evaluation(folder: Path | str) -> Evaluation:
    """Read back what `write_evaluation` wrote, without the models."""
    remedy = "Give a folder that `datakit evaluate --out` wrote."
    files = [Path(folder, "scores.json"), Path(folder, "predictions.parquet")]
    if absent := [file.name for file in files if not file.is_file()]:
        raise InputError(f"It has no {listed(absent)}.", remedy=remedy, file=folder)
    try:
        report = ScoreReport.model_validate_json(files[0].read_bytes())
        columns = ["model", "fold", "sample_id", "signer_id", "group", "label", "prediction"]
        predictions = pl.read_parquet(files[1], glob=False)
        predictions = predictions.select(*columns, pl.exclude(columns))
    except ValidationError as error:
        raise InputError(describe_invalid(error), remedy=remedy, file=files[0]) from error
    except pl.exceptions.PolarsError as error:
        raise InputError(f"It cannot be read ({error}).", remedy=remedy, file=files[1]) from error
    for model, scores in report.scores.items():
        if (predictions["model"] == model).sum() != sum(fold.test_rows for fold in scores.folds):
            cause = f"Its predictions for {model} are not those that were scored."
            raise InputError(cause, remedy=remedy, file=folder)
    return Evaluation(**dict(report), predictions=predictions)
