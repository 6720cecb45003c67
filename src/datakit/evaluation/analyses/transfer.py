"""External transfer: models from one dataset, applied unchanged to another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from datakit.baselines import Model, load_model, make_model
from datakit.baselines.model import GreySquares, Pixels
from datakit.errors import InputError
from datakit.evaluation.analyses.external import (
    audit_folders,
    audit_order,
    audit_training_labels,
    central_frames,
    crop_pixels,
    depth_names,
    join_labels,
    knows_subjects,
    subject_codes,
)
from datakit.evaluation.classification import answer, confidence_of
from datakit.evaluation.fitting import fit_rounds, pixels_of, unfitted_models
from datakit.evaluation.output import Table, percent, results_folder, seed_cells, write_confusions
from datakit.evaluation.protocols import (
    EVERY_ROW,
    Round,
    copy_notes,
    label_codes,
    labelled_rows,
    not_scorable,
    split_names,
    training_rows,
    training_splits,
    unit_keys,
    with_label_indices,
)
from datakit.evaluation.results import (
    AuditCheck,
    Control,
    Interval,
    SeedVotes,
    Transfer,
    TransferReport,
    TransferScore,
)
from datakit.evaluation.scoring import find_index_shift
from datakit.evaluation.settings import Crop, FitSettings, TransferSettings
from datakit.evaluation.statistics.intervals import bootstrap, wilson
from datakit.evaluation.statistics.metrics import Indices, confusion_matrix, rounded
from datakit.evaluation.tasks import Answer
from datakit.manifest import Manifest
from datakit.manifest.ids import keys_with_values
from datakit.manifest.schema import FIXED_COLUMNS
from datakit.runtime.files import write_json, write_text
from datakit.runtime.text import counted, listed

_VERDICTS = {True: "passed", False: "FAILED", None: "not checked"}


@dataclass(frozen=True)
class _Fitted:
    """A fitted model, with the label map's index for each of its classes."""

    model: Model
    indices: Indices

    def answer(self, pixels: Pixels) -> Answer:
        given = answer(self.model, self.model.features(pixels))
        seeds = [replace(seed, labels=self._mapped(seed.labels)) for seed in given.seeds]
        return replace(given, labels=self._mapped(given.labels), seeds=seeds)

    def _mapped(self, classes: Indices) -> Indices:
        return self.indices[np.searchsorted(self.model.classes, classes)]


def transfer(
    manifest: Manifest,
    external: Manifest,
    settings: TransferSettings | None = None,
    *,
    saved: Sequence[Path | str] | Path | str = (),
) -> Transfer:
    """Score models of one dataset on another, without fitting them to it.

    Frames of one subject and label are not independent, so they vote, and the votes are scored.

    Args:
        manifest: The dataset whose training rows the models are fitted on.
        external: The dataset to score on. Its labels are matched by name.
        settings: The models, crops, frames and label translations.
        saved: Files of saved models to score as well.

    Returns:
        The scores of each model and crop, a control, and an audit of the labels. Trust the scores
        only if its `passed` is true.

    Raises:
        NotScorable: The datasets share no label, or there is nothing to train on.
        InputError: A label has no counterpart, or a model does not read still images.
    """
    settings = settings or TransferSettings()
    internal = with_label_indices(manifest.usable())
    names = internal.label_map.names
    joined = join_labels(external, internal.label_map, settings.labels)
    frames = (
        central_frames(joined.manifest, settings.frames) if settings.frames else joined.manifest
    )
    crops, notes = _possible_crops(frames, settings)
    control, control_notes = _control_model(frames, settings)
    paths = [Path(saved)] if isinstance(saved, Path | str) else [*map(Path, saved)]
    models = _saved_models(paths, names, taken=settings.models)
    fitted, fit_notes = _fit(internal, settings)
    models |= fitted
    if not models:
        raise InputError("There is no model to apply.", remedy="Give --model or --saved.")
    sizes = {own.model.size for own in models.values()} | ({control.size} if control else set())
    pixels = crop_pixels(frames, crops, sizes, depth=settings.depth)
    answers = {
        (name, crop): own.answer(pixels[crop, own.model.size])
        for name, own in models.items()
        for crop in crops
    }
    predictions = pl.concat(
        frame_rows(frames, given, model=name, crop=crop) for (name, crop), given in answers.items()
    )
    trained = set.intersection(*({names[i] for i in own.indices} for own in models.values()))
    samples = frames.samples
    return Transfer(
        external=external.info.name,
        labels=joined.labels,
        subjects=len(np.unique(subject_codes(samples))) if knows_subjects(samples) else None,
        frames=len(frames),
        chance=rounded(1 / max(len(own.indices) for own in models.values())),
        scores=tuple(vote_score(frames, given, *key) for key, given in answers.items()),
        controls=tuple(
            subject_control(frames, crop, pixels[crop, control.size], settings)
            for crop in crops
            if control
        ),
        audit=(
            audit_training_labels(manifest, sorted(trained), joined),
            audit_folders(external.usable()),
            audit_order(predictions, external.usable(), joined),
            _audit_overlap(internal, frames, settings),
        ),
        notes=(*fit_notes, *joined.notes, *notes, *control_notes),
        predictions=predictions,
        votes=majority_votes(predictions),
    )


def _inside(manifest: Manifest, settings: TransferSettings) -> pl.Expr:
    train = training_splits(manifest, settings.train)
    return pl.col("split").is_in(train) if train else EVERY_ROW


def _audit_overlap(internal: Manifest, frames: Manifest, settings: TransferSettings) -> AuditCheck:
    """Check that no frame copies a training image: datasets are often built from others."""
    trained = training_rows(internal.samples, _inside(internal, settings))
    both = pl.concat(each.samples.select(*FIXED_COLUMNS) for each in (internal, frames))
    copies = copy_notes(both, [Round("external", trained, np.arange(len(internal), len(both)))])
    detail = copies[0] if copies else "No frame is an exact copy of a training image."
    return AuditCheck(name="overlap", passed=not copies, detail=detail)


def _possible_crops(frames: Manifest, settings: TransferSettings) -> tuple[list[Crop], list[str]]:
    without = depth_names(frames.samples, settings.depth).null_count()
    if "depth" not in settings.crops or not without:
        return list(settings.crops), []
    reason = f"{without:,} of its {len(frames):,} frames have no depth map."
    if settings.crops == ("depth",):
        raise not_scorable(frames, reason, "Choose the full or the centre crop.")
    return [crop for crop in settings.crops if crop != "depth"], [f"No depth crop: {reason}"]


def _croppable(model: Model, name: str) -> Model:
    if not isinstance(model.inputs, GreySquares):
        remedy = "Score it on the other dataset with `datakit ladder --external`."
        raise InputError(f"{name} does not read still images, as crops are.", remedy=remedy)
    return model


def _control_model(frames: Manifest, settings: TransferSettings) -> tuple[Model | None, list[str]]:
    if settings.control is None:
        return None, []
    model = _croppable(make_model(settings.control, settings.model), settings.control)
    if not knows_subjects(frames.samples):
        return None, ["Subjects are unknown: there is no control, and frames vote by family."]
    subjects, labels = subject_codes(frames.samples), label_codes(frames.samples)
    if any(len(np.unique(labels[subjects != one])) < 2 for one in np.unique(subjects)):
        return None, ["No control: leaving one subject out leaves too little to train on."]
    return model, []


def _saved_models(
    paths: Sequence[Path], names: Sequence[str], *, taken: Sequence[str]
) -> dict[str, _Fitted]:
    models: dict[str, _Fitted] = {}
    for path in paths:
        loaded = load_model(path)
        if foreign := [label for label in loaded.labels if label not in names]:
            cause = f"It knows labels that the training data does not: {listed(foreign)}."
            raise InputError(cause, remedy="Give the manifest that it was trained on.", file=path)
        if path.stem in (*models, *taken):
            cause = f"Another model is also called {path.stem}."
            raise InputError(cause, remedy="Rename the file, or leave one out.", file=path)
        models[path.stem] = _Fitted(
            _croppable(loaded.model, path.stem), np.array([names.index(n) for n in loaded.labels])
        )
    return models


def _fit(manifest: Manifest, settings: TransferSettings) -> tuple[dict[str, _Fitted], list[str]]:
    if not settings.models:
        return {}, []
    for name, model in unfitted_models(settings).items():
        _croppable(model, name)
    if not training_splits(manifest, settings.train) and split_names(manifest):
        cause = f"It has no training part, only {listed(split_names(manifest))}."
        raise not_scorable(manifest, cause, "Name the part to fit on with --train.")
    inside = _inside(manifest, settings)
    manifest, notes = labelled_rows(manifest, inside, part="training")
    samples = manifest.samples
    keys = unit_keys(samples, keys_with_values(samples))
    whole = Round("external", training_rows(samples, inside), np.empty(0, np.intp), keys)
    whole = whole.with_train_size(settings.max_train, label_codes(samples), seed=settings.seed)
    answers = fit_rounds(samples, [whole], settings, pixels_of(manifest), keep_models=True)
    models = {name: given.model for name, (given,) in answers.items() if given.model}
    return {name: _Fitted(model, model.classes) for name, model in models.items()}, notes


def frame_rows(frames: Manifest, given: Answer, *, model: str, crop: str) -> pl.DataFrame:
    names = pl.Series(frames.label_map.names)
    return frames.samples.select(
        pl.lit(model).alias("model"),
        pl.lit(crop).alias("crop"),
        "sample_id",
        "signer_id",
        group=np.unique_inverse(subject_codes(frames.samples))[1],
        label=names.gather(label_codes(frames.samples)),
        prediction=names.gather(given.labels),
        confidence=given.confidence.round(3),
    )


def majority_votes(predictions: pl.DataFrame) -> pl.DataFrame:
    """Find each unit's commonest prediction. A tie goes to the more confident, then by name."""
    unit = ["model", "crop", "group", "label"]
    weight = (pl.col("confidence") * 1000).round().sum()
    return (
        predictions.group_by(*unit, "prediction", maintain_order=True)
        .agg(pl.col("signer_id").first(), frames=pl.len(), weight=weight)
        .group_by(unit, maintain_order=True)
        .agg(
            pl.col("signer_id").first(),
            pl.col("prediction")
            .sort_by("frames", "weight", "prediction", descending=[True, True, False])
            .first(),
        )
    )


def _votes(frames: Manifest, given: Answer) -> pl.DataFrame:
    votes = majority_votes(frame_rows(frames, given, model="", crop=""))
    return votes.with_columns(right=pl.col("label") == pl.col("prediction"))


def _confusion(votes: pl.DataFrame, names: tuple[str, ...]) -> Indices:
    codes = votes.select(pl.col("label", "prediction").cast(pl.Enum(names)).to_physical())
    truth, voted = codes.to_numpy().astype(np.intp).T
    return confusion_matrix(truth, voted, len(names))


def _units_right(frames: Manifest, given: Answer) -> float:
    return rounded(_votes(frames, given)["right"].to_numpy().mean())


def _over_subjects(votes: pl.DataFrame) -> Interval:
    subjects = votes["group"].to_numpy()
    right, units = np.bincount(subjects, votes["right"].to_numpy()), np.bincount(subjects)
    return bootstrap(lambda weights: right @ weights / (units @ weights), len(units))


def vote_score(frames: Manifest, given: Answer, model: str, crop: str) -> TransferScore:
    names, votes = frames.label_map.names, _votes(frames, given)
    confusion = _confusion(votes, names)
    return TransferScore(
        model=model,
        crop=crop,
        units=wilson(int(confusion.trace()), int(confusion.sum())),
        over_subjects=_over_subjects(votes) if knows_subjects(frames.samples) else None,
        frame_accuracy=rounded(np.mean(given.labels == label_codes(frames.samples))),
        seeds=tuple(
            SeedVotes(
                seed=each.seed,
                score=_units_right(frames, Answer(each.labels, confidence_of(each.probabilities))),
                collapsed=each.collapsed,
            )
            for each in given.seeds
        ),
        right_by_label={n: int(c) for n, c in zip(names, confusion.diagonal(), strict=True) if c},
        index_shift=find_index_shift(confusion, names),
    )


def subject_control(
    frames: Manifest, crop: Crop, pixels: Pixels, settings: TransferSettings
) -> Control:
    """Train within the external data, to see whether its crops and labels can be learnt."""
    samples, model = frames.samples, str(settings.control)
    subjects = subject_codes(samples)
    rounds = [
        Round(
            samples["signer_id"][int(one)],
            np.flatnonzero(subjects != one),
            np.flatnonzero(subjects == one),
            ("signer_id",),
        )
        for one in np.unique(subjects)
    ]
    fit = FitSettings(models=(model,), model=settings.model)
    answers = fit_rounds(samples, rounds, fit, lambda rows, _: pixels[rows])[model]
    by_subject = {
        each.name: _units_right(frames.with_samples(samples[each.test]), given)
        for each, given in zip(rounds, answers, strict=True)
    }
    shares = list(by_subject.values())
    mean, sd = rounded(np.mean(shares)), rounded(np.std(shares, ddof=1))
    return Control(model=model, crop=crop, mean=mean, sd=sd, by_subject=by_subject)


def transfer_table(report: TransferReport) -> Table:
    rows = []
    for own in report.scores:
        shares = own.units.as_points(), own.over_subjects.as_points() if own.over_subjects else ""
        rows.append([own.model, own.crop, *shares, percent(own.frame_accuracy)])
        rows += [[seed, "", alone, "", ""] for seed, alone in seed_cells(own.seeds)]
    for control in report.controls:
        spread = f"{percent(control.mean)} ± {percent(control.sd)}"
        rows.append([f"{control.model}, trained within", control.crop, spread, "", ""])
    subjects = (
        "unknown subjects" if report.subjects is None else counted(report.subjects, "subject")
    )
    units = counted(report.scores[0].units.groups, "unit")
    shifts = [
        f"{score.model}, {score.crop} crop: {score.index_shift.sentence}"
        for score in report.scores
        if score.index_shift.suspected
    ]
    notes = [
        f"{report.external}: {counted(report.frames, 'frame')} vote in {units} from {subjects}. "
        f"Chance is {report.chance:.2%}.",
        "Wilson's interval speaks for these subjects only. That for new ones resamples subjects.",
        *(f"Audit of {c.name}: {_VERDICTS[c.passed]}. {c.detail}" for c in report.audit),
        *(shifts or ["No sign of an index shift."]),
        *report.notes,
    ]
    header = ["Model", "Crop", "Units right, % (95%)", "For new subjects", "Frames right, %"]
    return Table(header, rows, notes)


def write_transfer(result: Transfer, folder: Path | str) -> None:
    """Write metrics.json, transfer.json, transfer.md, predictions.parquet and confusion/."""
    metrics: dict[str, dict[str, float]] = {}
    for score in result.scores:
        metrics.setdefault(score.model, {})[score.crop] = score.units.estimate
    with results_folder(folder) as draft:
        write_json(draft / "metrics.json", metrics)
        write_json(draft / "transfer.json", result.model_dump(mode="json"))
        write_text(draft / "transfer.md", transfer_table(result).markdown())
        result.predictions.rechunk().write_parquet(draft / "predictions.parquet")
        write_confusions(result.votes, ["model", "crop"], draft)
