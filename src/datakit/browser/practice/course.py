"""A course: a model, the samples that it learnt from, and those of signers whom it never saw."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from datakit import splits
from datakit.baselines import SavedModel, load_model, make_model
from datakit.baselines.windows import frame_inputs
from datakit.browser.practice.settings import PracticeSettings
from datakit.errors import InputError, concerning
from datakit.evaluation.analyses.evaluate import read_evaluation
from datakit.evaluation.output import saved_models
from datakit.evaluation.protocols import (
    Round,
    label_codes,
    label_notes,
    plan_splits,
)
from datakit.evaluation.results import Design
from datakit.evaluation.settings import SplitChoice
from datakit.manifest import Manifest
from datakit.manifest.ids import key_codes
from datakit.manifest.schema import is_augmented
from datakit.runtime.outputs import LISTING
from datakit.runtime.paths import project_root
from datakit.runtime.text import listed
from datakit.splits.versions.folder import is_split_folder, listed_versions
from datakit.splits.versions.record import VersionRecord
from datakit.splits.versions.withdrawals import Withdrawals, find_withdrawals

_QUICK_MODEL = "hog-svm"
_QUICK_ROWS = 10_000
# As deep as manifests/DATASET/splits/NAME.
_SEARCH_DEPTH = 4
_NAME_IT = "Name the split that it was trained on, with --manifest."


@dataclass(frozen=True)
class Course:
    """What practice needs. `taught` and `held_out` are originals with the model's labels."""

    saved: SavedModel
    manifest_path: Path
    taught: Manifest
    held_out: Manifest
    letters: tuple[str, ...]
    """The model's labels, without those that mean no sign."""
    has_new_signers: bool
    """Whether `held_out` is known to share no signer with training."""
    withdrawals: Withdrawals
    """Those that were in force when it was opened."""
    reopen: Callable[[], "Course"]


def open_course(
    model: Path | None, settings: PracticeSettings, *, media: Path | None = None
) -> Course:
    """Load a model and find its data. Without one, fit a quick model on a frozen split."""
    saved = load_model(model) if model else None
    if saved and model:
        with concerning(model):
            frame_inputs(saved)
    design = _design_of(model) if model else None
    path = settings.manifest or (_trained_on(model, design) if model else _signer_split())
    withdrawals, opened = find_withdrawals(path), splits.open_manifest(path, media=media)
    choice = SplitChoice(test=settings.test)
    if design and not settings.test:
        are_folds = set(design.test) <= set(design.train)
        # A withdrawal may have emptied a fold.
        left = tuple(name for name in design.train if name in opened.samples["split"])
        choice = SplitChoice(train=left or design.train, test=None if are_folds else design.test[0])
    plan = plan_splits(opened, choice)
    manifest, fit = plan.manifest, _round_of(model, plan.rounds)
    label_notes(manifest, [fit])
    saved = saved or _fitted(manifest, fit)

    known = (pl.col("label").is_in(saved.labels), ~is_augmented())
    signers = key_codes(manifest.samples, "signer_id")
    is_new = ~np.isin(signers[fit.test], signers[fit.train])
    is_new &= manifest.samples["signer_id"].is_not_null().to_numpy()[fit.test]
    taught = manifest.taken(fit.train).filter(*known)
    held_out = manifest.taken(fit.test[is_new] if is_new.any() else fit.test).filter(*known)
    ignored = {label.casefold() for label in settings.no_sign}
    letters = tuple(label for label in saved.labels if label.casefold() not in ignored)
    if not (taught.samples["label"].is_in(letters).any() and len(held_out)):
        cause = f"It has no samples of the model's labels: {listed(saved.labels)}."
        raise InputError(cause, remedy=_NAME_IT, file=path)
    reopen = partial(
        open_course, model, settings.model_copy(update={"manifest": path}), media=media
    )
    return Course(saved, path, taught, held_out, letters, bool(is_new.any()), withdrawals, reopen)


def _design_of(model: Path) -> Design | None:
    """Read what `evaluate` recorded, if the model still lies in its results folder."""
    results = model.absolute().parent.parent
    if model.absolute() in saved_models(results) and (results / "predictions.parquet").is_file():
        return read_evaluation(results).design
    return None


def _split_folders(*places: Path) -> list[Path]:
    roots = dict.fromkeys(project_root(place) or place for place in places)
    patterns = ["*/" * depth + LISTING for depth in range(_SEARCH_DEPTH + 1)]
    listings = (file for root in roots for each in patterns for file in sorted(root.glob(each)))
    return [file.parent for file in listings if is_split_folder(file.parent)]


def _trained_on(model: Path, design: Design | None) -> Path:
    if design and design.fingerprint:
        for folder in _split_folders(Path.cwd(), model.absolute().parent):
            for entry in listed_versions(folder):
                if entry.fingerprint == design.fingerprint:
                    return folder / entry.file_name
    cause = "The data of this model, which gives the templates, was not found."
    raise InputError(cause, remedy=_NAME_IT, file=model)


def _signer_split() -> Path:
    """Choose a frozen split of this project: one that keeps signers apart, if there is one."""

    def shares_signers(folder: Path) -> bool:
        record = splits.open_manifest(folder).record(VersionRecord)
        return not (record and "signer_id" in record.keys)

    if not (folders := _split_folders(Path.cwd())):
        raise InputError(
            "There is no frozen split here to practise with.",
            remedy="Give a saved model, or a split with --manifest.",
        )
    return min(folders, key=shares_signers)


def _round_of(model: Path | None, rounds: list[Round]) -> Round:
    """Find the fold that a model never saw. `evaluate` ends its file's name in it."""
    if model is None or len(rounds) == 1:
        return rounds[0]
    for each in rounds:
        if model.stem.endswith(f"-{each.name}"):
            return each
    raise InputError(
        "Its name does not say which fold was held out of training, or that fold was withdrawn.",
        remedy=f"Give one of {listed(each.name for each in rounds)} with --test.",
        file=model,
    )


def _fitted(manifest: Manifest, fit: Round) -> SavedModel:
    model, labels = make_model(_QUICK_MODEL), label_codes(manifest.samples)
    rows = fit.with_train_size(_QUICK_ROWS, labels, seed=0).train
    model.fit(model.inputs.load(manifest.taken(rows)), labels[rows])
    names = manifest.label_map.names
    return SavedModel(_QUICK_MODEL, model, tuple(names[index] for index in model.classes))
