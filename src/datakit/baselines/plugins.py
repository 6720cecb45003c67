"""Users' own models, named by import path."""

import inspect
import pkgutil
import sys
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from datakit.baselines.arrays import Array, Floats, Indices, Pixels, flattened
from datakit.baselines.model import Model
from datakit.baselines.settings import ModelSettings
from datakit.errors import InputError

_MAY_CLASSIFY = ("classifier", None)
_EXPECTED = (
    "Name a class or function, as module:factory, that returns a datakit.baselines.Model or a "
    "scikit-learn classifier. It may take one argument, called settings."
)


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
    # A console script does not look in the working directory, where a project keeps its code.
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        factory = pkgutil.resolve_name(path)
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
    """A clusterer or a regressor has the same methods, but says what it is."""
    from sklearn.base import BaseEstimator
    from sklearn.utils import get_tags

    if isinstance(made, BaseEstimator) and get_tags(made).estimator_type not in _MAY_CLASSIFY:
        return False
    return hasattr(made, "fit") and (hasattr(made, "predict_proba") or hasattr(made, "predict"))
