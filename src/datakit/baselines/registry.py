"""Making a model by name: a built-in one, or a user's own as `module:factory`."""

import inspect
from copy import deepcopy
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from datakit.baselines.model import Array, Floats, Indices, Model, Pixels, StorableModel, flattened
from datakit.baselines.settings import BACKBONES, CHAIN, PROBE, ModelSettings
from datakit.errors import InputError
from datakit.runtime.libraries import import_named, require_extra

_SPELLING = ("ctc", "framewise", "tagger", CHAIN)
# These names set the backbone, so that one evaluation can compare several.
_WITH_BACKBONE = {
    f"{name}-{backbone}": (name, backbone)
    for name in ("tsm", "frozen", *_SPELLING)
    for backbone in BACKBONES
}
_MAY_CLASSIFY = ("classifier", None)
_EXPECTED = (
    "Name a class or function, as module:factory, that returns a datakit.baselines.Model or a "
    "scikit-learn classifier. It may take one argument, called settings."
)


class _Entry(NamedTuple):
    module: str
    class_name: str
    needs: str | None = None
    """The module, of the torch extra, without which it cannot run."""


_BUILT_IN = {
    "knn": _Entry("classical", "NearestNeighbour"),
    "pixel-svm": _Entry("classical", "PixelSvm"),
    "hog-svm": _Entry("classical", "HogSvm"),
    "cnn": _Entry("networks.cnn", "StandardCnn", needs="torch"),
    "resnet": _Entry("networks.cnn", "ResidualCnn", needs="torch"),
    "robust-cnn": _Entry("networks.cnn", "RobustCnn", needs="torch"),
    "tsm": _Entry("video.tsm", "Tsm", needs="timm"),
    "frozen": _Entry("video.frozen", "FrozenBackbone", needs="timm"),
    "stgcn": _Entry("video.stgcn", "StGcn", needs="timm"),
    "i3d": _Entry("video.i3d", "I3d", needs="timm"),
    "ctc": _Entry("spelling.recognisers", "Ctc", needs="torch"),
    "framewise": _Entry("spelling.recognisers", "Framewise", needs="torch"),
    "tagger": _Entry("spelling.detectors", "Tagger", needs="torch"),
    CHAIN: _Entry("spelling.detectors", "Chain", needs="torch"),
}
# The models that can be saved. The probe is of no use without the embeddings that it was given.
MODEL_NAMES = (*_BUILT_IN, *_WITH_BACKBONE)


def make_model(name: str, settings: ModelSettings | None = None) -> Model:
    """Make a new, unfitted model.

    Args:
        name: A built-in name such as `hog-svm`, or your own as `module:factory`, which is imported.
        settings: Its image size, seeds and other settings.

    Returns:
        The model, ready for `fit`.

    Raises:
        InputError: The name is unknown, the torch extra is missing, or your factory fails.
    """
    settings = settings or ModelSettings()
    if name == PROBE:
        from datakit.baselines.probe import LinearProbe

        return LinearProbe(settings)
    return plugged_model(name, settings) if ":" in name else built_in_model(name, settings)


def tunable_settings(name: str) -> tuple[str, ...]:
    """List the fields of `ModelSettings`, beside `size`, that change a model's fit.

    Args:
        name: A model's name, as for `make_model`.

    Returns:
        The names of those fields.

    Raises:
        InputError: The model cannot be made.
    """
    return make_model(name).tunable


def built_in_model(name: str, settings: ModelSettings) -> StorableModel:
    """Make a built-in model. Nothing that `name` spells is imported, so any name is safe."""
    kind, backbone = _WITH_BACKBONE.get(name, (name, settings.backbone))
    entry, settings = _BUILT_IN.get(kind), settings.model_copy(update={"backbone": backbone})
    if entry is None:
        raise InputError(
            f"There is no model called {name!r}.",
            remedy=f"Choose from {', '.join(_BUILT_IN)}, {PROBE}, or give your own as "
            "module:factory. A name such as tsm-resnet18 sets the backbone, from "
            f"{', '.join(BACKBONES)}.",
        )
    if kind in _SPELLING and name in _WITH_BACKBONE:
        settings = settings.model_copy(update={"frame_features": True})
    if entry.needs:
        require_extra(entry.needs, extra="torch", needed_by=f"The model {name}")
    module = import_module(f"datakit.baselines.{entry.module}")
    model: StorableModel = getattr(module, entry.class_name)(settings)
    return model


def built_in_name(model: Model) -> str | None:
    """Return the name of exactly this model's class, or None for a user's model or subclass."""
    found = (type(model).__module__, type(model).__name__)
    for name, entry in _BUILT_IN.items():
        if found == (f"datakit.baselines.{entry.module}", entry.class_name):
            return name
    return None


class Estimator(Model):
    """A scikit-learn classifier, given flattened pixels from 0 to 1."""

    def __init__(self, settings: ModelSettings, estimator: Any) -> None:
        # Slow to import, and of no use to the built-in models' predictions.
        from sklearn.base import clone

        super().__init__(settings)
        # A factory may hand out one object again and again, and a warm start would remember it.
        self._unfitted = estimator = clone(estimator, safe=False)
        self.votes = not hasattr(estimator, "predict_proba")
        if hasattr(estimator, "get_params"):
            unseeded = [
                key
                for key, value in estimator.get_params().items()
                if key.rpartition("__")[2] == "random_state" and value is None
            ]
            estimator.set_params(**dict.fromkeys(unseeded, settings.seeds[0]))

    def extract(self, pixels: Pixels) -> Array:
        return flattened(pixels) / np.float32(255)

    def learn(self, features: Array, targets: Indices, groups: Array | None) -> None:
        self._estimator = deepcopy(self._unfitted)
        try:
            self._estimator.fit(features, targets)
        except ValueError as error:
            raise InputError(
                f"{type(self._estimator).__name__} refused to fit ({error}).",
                remedy="Change its parameters in the factory that makes it.",
            ) from error

    def infer(self, features: Array) -> Floats:
        if not self.votes:
            return np.asarray(self._estimator.predict_proba(features), np.float32)
        chosen = np.reshape(self._estimator.predict(features), (-1, 1))
        votes = chosen == np.arange(len(self.classes))
        if not votes.any(axis=1).all():
            cause = f"{type(self._estimator).__name__} predicts values that are not its labels."
            raise InputError(cause, remedy=_EXPECTED)
        return np.asarray(votes, np.float32)


class TunableEstimator(Estimator):
    """An estimator whose factory reads the settings, and so may depend on any of them."""

    tunable = tuple(ModelSettings.model_fields)


def plugged_model(path: str, settings: ModelSettings) -> Model:
    try:
        factory = import_named(path)
        takes_settings = "settings" in inspect.signature(factory).parameters
        made = factory(settings=settings) if takes_settings else factory()
        if not isinstance(made, Model) and _is_classifier(made):
            made = (TunableEstimator if takes_settings else Estimator)(settings, made)
    except Exception as error:
        raise InputError(
            f"The model {path} could not be made ({type(error).__name__}: {error}).",
            remedy=_EXPECTED,
        ) from error
    if isinstance(made, Model):
        return made
    cause = f"{path} returned a {type(made).__name__}, which is not a classifier."
    raise InputError(cause, remedy=_EXPECTED)


def _is_classifier(made: object) -> bool:
    """Say whether this can classify. Clusterers and regressors are told by their tags."""
    from sklearn.base import BaseEstimator
    from sklearn.utils import get_tags

    if isinstance(made, BaseEstimator) and get_tags(made).estimator_type not in _MAY_CLASSIFY:
        return False
    return hasattr(made, "fit") and (hasattr(made, "predict_proba") or hasattr(made, "predict"))
