"""Other readings of the paper's models, which test why two of its figures differ from ours."""

import numpy as np
from scipy.optimize import minimize
from sklearn.preprocessing import StandardScaler
from torch import nn

from datakit.baselines import Edits, Model, NetworkEnsemble, Recipe, make_model
from datakit.baselines.model import Array, Floats, Indices, Pixels


class OneAgainstRest(Model):
    """The SVM of scikit-learn's `LinearSVC` on standardised pixels: squared hinge, a plane a class.

    L-BFGS minimises the same objective, as liblinear takes minutes for each of these fits.
    """

    tunable = ("c",)
    votes = True

    def extract(self, pixels: Pixels) -> Array:
        return pixels.reshape(len(pixels), -1).astype(np.float32)

    def learn(self, features: Array, targets: Indices, groups: Array | None) -> None:
        self.scaler, c = StandardScaler().fit(features), self.settings.c
        rows = self._rows(features)
        signs = np.where(targets[:, None] == np.arange(len(self.classes)), 1, -1).astype(np.float32)
        # In whitened coordinates the optimum is the same, and is reached in far fewer steps.
        spread, axes = np.linalg.eigh((rows.T @ rows).astype(np.float64))
        whiten = axes / np.sqrt(1 + 0.1 * c * spread.clip(0))

        def planes(point: Array) -> Array:
            return whiten @ point.reshape(len(whiten), -1)

        def objective(point: Array) -> tuple[float, Array]:
            weights = planes(point)
            slack = (1 - signs * (rows @ weights.astype(np.float32))).clip(0)
            loss = (weights**2).sum() / 2 + c * (slack**2).sum(dtype=np.float64)
            return loss, (whiten.T @ (weights - 2 * c * (rows.T @ (signs * slack)))).ravel()

        start = np.zeros(len(whiten) * len(self.classes))
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-5})
        self.weights = planes(found.x)

    def infer(self, features: Array) -> Floats:
        best = (self._rows(features) @ self.weights).argmax(axis=1)
        return np.eye(len(self.classes), dtype=np.float32)[best]

    def _rows(self, features: Array) -> Array:
        """Standardise, and add the constant column whose weight is the intercept."""
        return np.pad(self.scaler.transform(features), [(0, 0), (0, 1)], constant_values=1)


class KerasStartCnn(NetworkEnsemble):
    """`cnn` as Keras starts it: pixels from 0 to 1 that are not centred, and Glorot's weights."""

    channels_last = True

    def build(self, classes: int) -> nn.Module:
        _centring, *layers = make_model("cnn", self.settings).build(classes)
        for layer in layers:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)
        return nn.Sequential(*layers)


class TurnedCnn(KerasStartCnn):
    """The same, with 0.1 for each of Keras's edits. For rotation that is a tenth of a full turn."""

    recipe = Recipe(edits=Edits(degrees=36, shift=0.1, zoom=0.1))
