"""Fitting round by round. All that is fitted or chosen sees that round's training rows only."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import JsonValue

from datakit import splits
from datakit.baselines import MODEL_NAMES, Inputs, Model, ModelSettings, make_model
from datakit.errors import InputError
from datakit.evaluation.metrics import Floats, Indices, macro_f1
from datakit.evaluation.own_features import require_shareable
from datakit.evaluation.protocols import Round, label_codes, not_scorable
from datakit.evaluation.scoring import Answer
from datakit.evaluation.settings import FitSettings
from datakit.evaluation.units import unit_codes
from datakit.manifest import Manifest, is_augmented
from datakit.runtime import listed, progress

Pixels = NDArray[np.uint8]
Features = NDArray[Any]
Choice = dict[str, JsonValue]
# Loads what a model reads, for ascending row numbers.
PixelSource = Callable[[Indices, Inputs], Features]


def pixels_of(manifest: Manifest) -> PixelSource:
    if manifest.samples["sha256"].null_count() == len(manifest):
        cause = "It lists samples without their images."
        raise not_scorable(manifest, cause, "Ingest the folder or archive that holds the images.")
    return lambda rows, inputs: inputs.load(manifest.with_samples(manifest.samples[rows]))


def unfitted_models(settings: FitSettings) -> dict[str, Model]:
    """Made before any image is read, so that a mistyped name fails at once."""
    models = {name: make_model(name, settings.model) for name in settings.models}
    read = {field for model in models.values() for field in model.tunable}
    if idle := [field for field in settings.select if field not in read]:
        raise InputError(
            f"select varies {listed(idle)}, which none of {listed(models)} reads.",
            remedy=f"These models read: {listed(sorted(read), most=20) or 'no setting'}.",
        )
    return models


def confidence_of(probabilities: Features) -> Floats:
    return np.asarray(probabilities.max(axis=1), np.float64)


def answer(model: Model, features: Features, truth: Indices | None = None) -> Answer:
    """The model's answers, with the rank of each true label if `truth` is given."""
    if not len(features):
        return Answer(np.empty(0, np.intp), np.empty(0))
    said = model.predict_features(features)
    given = Answer(said.labels, confidence_of(said.probabilities), said.seeds)
    if truth is None or model.votes:
        return given
    order = model.classes[np.argsort(-said.probabilities, axis=1, kind="stable")]
    # Counts the classes before the true one: all of them, for a label that was not trained on.
    return replace(given, ranks=1 + (order != truth[:, None]).cumprod(axis=1).sum(axis=1))


@dataclass(frozen=True)
class _Rows:
    features: Features
    labels: Indices
    groups: Indices
    original: NDArray[np.bool_]


def fit_rounds(
    samples: pl.DataFrame,
    rounds: Sequence[Round],
    settings: FitSettings,
    pixels: PixelSource,
    *,
    keep_models: bool = False,
) -> dict[str, list[Answer]]:
    """Each model's answer in each round. Images are decoded, and features taken, once."""
    models = unfitted_models(settings)
    needed = np.unique(np.concatenate([part for r in rounds for part in (r.train, r.test)]))
    decoded = cache(lambda inputs: pixels(needed, inputs))
    labels = label_codes(samples)
    original = ~samples.select(is_augmented()).to_series().to_numpy()
    grouped = [(each, unit_codes(samples[each.train], each.keys)) for each in rounds]

    def fit(name: str, features: Features, job: tuple[Round, Indices]) -> Answer:
        each, units = job
        train, test = needed.searchsorted(each.train), needed.searchsorted(each.test)
        rows = _Rows(features[train], each.taught(labels), units, original[each.train])
        selected = _select(name, models[name].tunable, rows, settings)
        model = _fit(name, selected, rows, slice(None), settings)
        given = answer(model, features[test], labels[each.test])
        advance(1)
        return replace(given, selected=selected, model=model if keep_models else None)

    answers = {}
    with progress("Fitting", total=len(models) * len(rounds)) as advance:
        for name, unfitted in models.items():
            features = unfitted.features(decoded(unfitted.inputs))
            if name not in MODEL_NAMES:
                require_shareable(name, decoded(unfitted.inputs), features, settings)
            answers[name] = unfitted.map_fits(partial(fit, name, features), grouped)
    return answers


def _settings(choice: Choice, settings: FitSettings) -> ModelSettings:
    return ModelSettings.model_validate(settings.model.model_dump() | choice)


def _fit(
    name: str, choice: Choice, rows: _Rows, part: Indices | slice, settings: FitSettings
) -> Model:
    model = make_model(name, _settings(choice, settings))
    return model.fit_features(rows.features[part], rows.labels[part], groups=rows.groups[part])


def _select(name: str, tunable: Sequence[str], rows: _Rows, settings: FitSettings) -> Choice:
    """The candidate with the best pooled macro F1 on inner folds; of equals, the first listed."""
    varied = {field: values for field, values in settings.select.items() if field in tunable}
    candidates = [
        # As the model reads them: a command line gives every value as text.
        _settings(dict(zip(varied, values, strict=True)), settings).model_dump(
            mode="json", include=set(varied)
        )
        for values in product(*varied.values())
    ]
    if len(candidates) == 1:
        return candidates[0]
    folds = list(_inner_folds(rows, settings))
    truth = np.concatenate([rows.labels[held] for _, held in folds])

    def score(choice: Choice) -> float:
        said = [
            answer(_fit(name, choice, rows, kept, settings), rows.features[held]).labels
            for kept, held in folds
        ]
        return macro_f1(truth, np.concatenate(said))

    return max(candidates, key=score)


def _inner_folds(rows: _Rows, settings: FitSettings) -> Iterator[tuple[Indices, Indices]]:
    count = min(settings.inner_folds, len(np.unique(rows.groups)))
    if count < 2:
        raise InputError(
            "The training rows form one group, so no inner fold can be held out for selection.",
            remedy="Remove `select`, or train on more groups.",
        )
    for kept, held in group_folds(rows.labels, rows.groups, count, seed=settings.seed):
        if rows.original[held].any():
            yield kept, held[rows.original[held]]


def group_folds(
    labels: Indices, groups: Indices, count: int, *, seed: int
) -> list[tuple[Indices, Indices]]:
    """Training and held-out positions for `count` label-balanced folds that keep groups whole."""
    return list(splits.BalancedGroupKFold(count, seed=seed).split(labels, labels, groups))
