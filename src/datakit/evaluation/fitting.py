"""Fitting models and selecting their settings, on each round's training rows only."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import JsonValue

from datakit.baselines import Inputs, Model, ModelSettings, make_model
from datakit.baselines.model import Array
from datakit.baselines.probe import Embedded
from datakit.baselines.registry import MODEL_NAMES
from datakit.baselines.settings import PROBE
from datakit.errors import InputError
from datakit.evaluation.classification import CLASSIFICATION
from datakit.evaluation.protocols import (
    Round,
    assign_folds,
    label_codes,
    not_scorable,
    tested_rows,
    unit_codes,
)
from datakit.evaluation.settings import FitSettings, ProbeSettings
from datakit.evaluation.statistics.metrics import Indices
from datakit.evaluation.tasks import Answer, Task
from datakit.manifest import Manifest
from datakit.manifest.schema import is_augmented
from datakit.runtime import caching
from datakit.runtime.progress_bars import progress
from datakit.runtime.text import counted, listed

Choice = dict[str, JsonValue]
_PROBE_ROWS = 64
# Half-precision networks give a row slightly different features in a batch of another size.
_TOLERANCE = 0.01
# Loads what a model reads, for ascending row numbers.
PixelSource = Callable[[Indices, Inputs], Array]
# Gives an embedding for each of some samples.
Embedder = Callable[[Manifest], Array]
# Gives what a model reads of some samples, in place of their media.
Loader = Callable[[Manifest, Inputs], Array]


@dataclass(frozen=True)
class TrainingRows:
    features: Array
    labels: Array
    strata: Indices
    groups: Indices
    original: NDArray[np.bool_]

    def fitted(self, name: str, settings: ModelSettings, part: Indices | None = None) -> Model:
        rows = slice(None) if part is None else part
        model = make_model(name, settings)
        return model.fit_features(self.features[rows], self.labels[rows], groups=self.groups[rows])


def best_choice(
    name: str, tunable: Sequence[str], rows: TrainingRows, settings: FitSettings, task: Task
) -> Choice:
    """Choose the settings with the best pooled score on inner folds; of equals, the first."""
    varied = {field: values for field, values in settings.select.items() if field in tunable}
    candidates = [
        # As the model reads them: a command line gives every value as text.
        settings.candidate(dict(zip(varied, values, strict=True))).model_dump(
            mode="json", include=set(varied)
        )
        for values in product(*varied.values())
    ]
    if len(candidates) == 1:
        return candidates[0]
    folds = _inner_folds(rows, settings)

    def said(choice: Choice, fold: Round) -> Answer:
        model = rows.fitted(name, settings.candidate(choice), fold.train)
        return task.answer(model, rows.features[fold.test], rows.labels[fold.test])

    truth = rows.labels[tested_rows(folds)]
    return max(candidates, key=lambda choice: task.merit(truth, [said(choice, f) for f in folds]))


def _inner_folds(rows: TrainingRows, settings: FitSettings) -> list[Round]:
    """Divide the training rows into group-disjoint folds that never test on a derivative."""
    count = min(settings.inner_folds, len(np.unique(rows.groups)))
    if count < 2 or not rows.original.any():
        raise InputError(
            "The training rows form one group, or are all derivatives, so no inner fold can be "
            "held out for selection.",
            remedy="Remove `select`, or train on more rows and groups.",
        )
    every = np.arange(len(rows.labels))
    return [
        Round(fold.name, fold.train, originals)
        for fold in assign_folds(every, rows.strata, rows.groups, count, seed=settings.seed)
        if len(originals := fold.test[rows.original[fold.test]])
    ]


def require_shareable(name: str, inputs: Array, features: Array, settings: FitSettings) -> None:
    """Stop if a row's features depend on other rows, or on a setting that `select` varies.

    Features are taken once, from training and test rows alike, and a user's model must allow that.
    """
    rows = min(_PROBE_ROWS, len(inputs) // 2)
    model = make_model(name, settings.model)
    company = [inputs[:rows]]
    if inputs.dtype != object:
        # Some rows have nearly the mean and the spread of all. Among blanks they have not.
        company.append(np.concatenate([inputs[:rows], np.zeros_like(inputs[:rows])]))
    if not all(_alike(model.features(each)[:rows], features[:rows]) for each in company):
        raise InputError(
            f"The features of {name} change with the other rows that it is given, so test rows "
            "would shape what it trains on.",
            remedy="Let `extract` treat each row alone. Fit scalers and projections in `learn`.",
        )
    for field, values in settings.select.items():
        for value in values if field in model.tunable else ():
            other = make_model(name, settings.candidate({field: value}))
            same_inputs = other.inputs == model.inputs
            if not (same_inputs and _alike(other.features(inputs[:rows]), features[:rows])):
                raise InputError(
                    f"select varies {field}, which changes the features of {name}, but all "
                    "candidates share one set of features.",
                    remedy=f"Read {field} in `learn` and `infer`, not in `inputs` or `extract`.",
                )


def _alike(first: Array, second: Array) -> bool:
    if first.shape != second.shape:
        return False
    if first.dtype.names:
        return all(_alike(first[field], second[field]) for field in first.dtype.names)
    if first.dtype.kind not in "biuf":
        return True
    found, expected = (np.nan_to_num(each.astype(np.float64)) for each in (first, second))
    return bool(np.linalg.norm(found - expected) <= _TOLERANCE * np.linalg.norm(expected))


def pixels_of(
    manifest: Manifest, embedder: Embedder | None = None, loader: Loader | None = None
) -> PixelSource:
    """Load what a model reads from the manifest's media, or for the probe from `embedder`."""

    def load(rows: Indices, inputs: Inputs) -> Array:
        some = manifest.with_samples(manifest.samples[rows])
        if embedder and isinstance(inputs, Embedded):
            return embedder(some)
        _require_images(manifest)
        return loader(some, inputs) if loader else inputs.load(some)

    if embedder is None:
        _require_images(manifest)
    return load


def _require_images(manifest: Manifest) -> None:
    if manifest.samples["sha256"].null_count() == len(manifest):
        cause = "It lists samples without their images."
        raise not_scorable(manifest, cause, "Ingest the folder or archive that holds the images.")


def embedder_of(
    whole: Manifest, settings: ProbeSettings, given: Array | None = None
) -> Embedder | None:
    """Find the embeddings of any part of a manifest: in `given`, or as the settings say."""
    if given is None and not (settings.embed or settings.embeddings):
        return None
    if given is not None and len(given) != len(whole):
        cause = f"There are {counted(len(given), 'embedding')} for {counted(len(whole), 'sample')}."
        raise InputError(cause, remedy="Give a row for each row of the manifest.")

    def embedder(some: Manifest) -> Array:
        from datakit.scenes.embeddings import pooled_embeddings

        rows = whole.rows_of(some)
        if given is not None:
            return given[rows]
        if settings.embed:
            _require_images(whole)
        # Untidied, since `link` keeps the embeddings of other samples in the same cache.
        file = whole.file
        with caching(file.parent, whole.info.name, tidy=False) if file else nullcontext():
            return pooled_embeddings(
                whole, rows, embed=settings.embed, embeddings=settings.embeddings
            )

    return embedder


def unfitted_models(settings: FitSettings) -> dict[str, Model]:
    """Make each model before any image is read, so that a mistyped name fails at once."""
    models = {name: make_model(name, settings.model) for name in settings.models}
    read = {field for model in models.values() for field in model.tunable}
    if idle := [field for field in settings.select if field not in read]:
        raise InputError(
            f"select varies {listed(idle)}, which none of {listed(models)} reads.",
            remedy=f"These models read: {listed(sorted(read), most=20) or 'no setting'}.",
        )
    return models


def fit_rounds(
    samples: pl.DataFrame,
    rounds: Sequence[Round],
    settings: FitSettings,
    pixels: PixelSource,
    *,
    task: Task = CLASSIFICATION,
    keep_models: bool = False,
) -> dict[str, list[Answer]]:
    """Fit and test each model in each round. Images are decoded, and features taken, once."""
    models = unfitted_models(settings)
    for name, model in models.items():
        task.require_suited(name, model)
    chains = task.chains(list(models))
    needed = np.unique(np.concatenate([part for r in rounds for part in (r.train, r.test)]))
    decoded = cache(lambda inputs: pixels(needed, inputs))
    labels, codes = task.targets(samples), label_codes(samples)
    original = ~samples.select(is_augmented()).to_series().to_numpy()
    grouped = [(each, unit_codes(samples[each.train], each.keys)) for each in rounds]

    def features_for(name: str, model: Model) -> Callable[[Indices], Array]:
        inputs = decoded(model.inputs)
        if name in MODEL_NAMES and len(rounds) == 1:
            # No other round needs them, so those of the training and the test rows take turns.
            return lambda rows: model.features(inputs[rows])
        features = model.features(inputs)
        if name not in (*MODEL_NAMES, PROBE):
            require_shareable(name, inputs, features, settings)
        return features.__getitem__

    def fit(name: str, features: Callable[[Indices], Array], job: tuple[Round, Indices]) -> Answer:
        each, units = job
        train, test = needed.searchsorted(each.train), needed.searchsorted(each.test)
        rows = TrainingRows(
            features(train), each.taught(labels), each.taught(codes), units, original[each.train]
        )
        selected = best_choice(name, models[name].tunable, rows, settings, task)
        model = rows.fitted(name, settings.candidate(selected))
        given = task.answer(model, features(test), labels[each.test])
        advance(1)
        return replace(given, selected=selected, model=model if keep_models or chains else None)

    def chain(first: Answer, second: Answer, each: Round) -> Answer:
        assert first.model and second.model
        model = task.chained(first.model, second.model)
        features = model.features(decoded(model.inputs)[needed.searchsorted(each.test)])
        return replace(task.answer(model, features, labels[each.test]), model=model)

    if PROBE in models:
        # First, so that no fit is lost to a mistyped network or a file that lacks samples.
        decoded(Embedded())
    answers = {}
    with progress("Fitting", total=len(models) * len(rounds)) as advance:
        for name, unfitted in models.items():
            features = features_for(name, unfitted)
            answers[name] = unfitted.map_fits(partial(fit, name, features), grouped)
    for name, (first, second) in chains.items():
        answers[name] = list(map(chain, answers[first], answers[second], rounds))
    return answers
