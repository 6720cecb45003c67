"""The models that need no torch: one nearest neighbour, and linear SVMs on pixels or HOG."""

from collections.abc import Mapping
from functools import cache
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from datakit.baselines.model import (
    Array,
    Floats,
    Indices,
    Pixels,
    StorableModel,
    flattened,
    row_slices,
)
from datakit.runtime.parallel import map_slices

# Up to this many pixels, every sum of products of centred 8-bit values is exact in float32.
_EXACT_IN_FLOAT32 = 2**24 // 128**2
_TILE = 1024
_HOG_CELLS = 7
ORIENTATIONS = 9
_STEEPEST = 255
_SLOPES = 2 * _STEEPEST + 1
_CLIP = 0.2
_EPSILON = 1e-5


class NearestNeighbour(StorableModel):
    """Predicts the label of the closest training image; of equals, the first."""

    votes = True

    @property
    def holds_images(self) -> bool:
        return True

    def extract(self, pixels: Pixels) -> Array:
        return flattened(pixels)

    def learn(self, features: Array, targets: Indices, groups: Array | None) -> None:
        self._pixels, self._targets = features.copy(), targets

    def infer(self, features: Array) -> Floats:
        probabilities = np.zeros((len(features), len(self.classes)), np.float32)
        probabilities[np.arange(len(features)), self._targets[self._nearest(features)]] = 1
        return probabilities

    def _nearest(self, pixels: Pixels) -> Indices:
        if len(pixels) <= _TILE:
            return self._search(pixels)
        # Threads of its own also share the work between the products, which BLAS's would not.
        with threadpool_limits(1, "blas"):
            found = map_slices(lambda rows: self._search(pixels[rows]), len(pixels), size=_TILE)
        return np.concatenate(found)

    def _search(self, pixels: Pixels) -> Indices:
        queries = _centred(pixels)
        nearest = np.zeros(len(queries), np.intp)
        best = np.full(len(queries), -np.inf)
        for known in row_slices(len(self._pixels), per_row=1, elements=_TILE):
            images = _centred(self._pixels[known])
            half_norms = np.einsum("ij,ij->i", images, images) / 2
            closeness = queries @ images.T
            closeness -= half_norms
            closest = closeness.argmax(axis=1)
            scores = closeness[np.arange(len(closest)), closest]
            nearest = np.where(scores > best, closest + known.start, nearest)
            best = np.maximum(scores, best)
        return nearest

    def arrays(self) -> dict[str, Array]:
        return {"pixels": self._pixels, "targets": self._targets}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        self._pixels, self._targets = arrays["pixels"], arrays["targets"]
        labelled = np.array_equal(np.unique(self._targets), np.arange(len(self.classes)))
        if not labelled or self._targets.shape != (len(self._pixels),):
            raise ValueError("its images and labels do not match")


def _centred(pixels: Pixels) -> Array:
    exact = np.float32 if pixels.shape[1] <= _EXACT_IN_FLOAT32 else np.float64
    centred: Array = np.subtract(pixels, 128, dtype=exact)
    return centred


class LinearSvm(StorableModel):
    """A linear SVM with hinge loss, one class against one, as in libsvm.

    Each pair of classes has a hyperplane and a vote, and a tie goes to the first class. The state
    is the hyperplanes, or the support vectors where hundreds of classes make these the smaller.
    """

    tunable = ("c",)
    votes = True

    def spread(self, features: Array) -> Array:
        """Return what each centred feature is divided by."""
        return np.ones(features.shape[1])

    def learn(self, features: Array, targets: Indices, groups: Array | None) -> None:
        # Only fitting needs scikit-learn, which is slow to import.
        from datakit.baselines.svm_solver import solve_pairs

        # Centring moves no hyperplane relative to the data, and keeps float32 products accurate.
        self._state: dict[str, Array] = {
            "mean": features.mean(axis=0, dtype=np.float64).astype(np.float32),
            "spread": self.spread(features).astype(np.float32),
        }
        vectors = self._standardised(features, np.argsort(targets, kind="stable"))
        starts = np.concatenate([[0], np.bincount(targets).cumsum()])
        solution = solve_pairs(vectors, starts, c=self.settings.c)
        support = np.flatnonzero(solution.alphas.any(axis=1))
        dual: dict[str, Array] = {
            "vectors": vectors[support],
            "alphas": solution.alphas[support],
            "starts": np.searchsorted(support, starts),
        }
        first, second = np.triu_indices(len(self.classes), 1)
        self._state["intercepts"] = solution.intercepts
        if len(first) > len(support):
            self._state |= dual
        else:
            sums = _class_sums(dual["vectors"], dual["alphas"], dual["starts"])
            self._state["hyperplanes"] = sums[first, second] - sums[second, first]

    def infer(self, features: Array) -> Floats:
        classes = len(self.classes)
        votes = np.empty((len(features), classes), np.float32)
        # Enough rows for matrix products to pay, though their contests take much memory.
        for rows in row_slices(len(features), per_row=max(classes**2, 2**14), elements=2**25):
            decisions = self._decisions(self._standardised(features, rows))
            votes[rows] = _count_votes(decisions, self._state["intercepts"]).T
        return votes / np.float32(classes * (classes - 1) / 2)

    def _standardised(self, features: Array, rows: Indices | slice) -> Floats:
        vectors: Floats = np.subtract(features[rows], self._state["mean"], dtype=np.float32)
        vectors /= self._state["spread"]
        return vectors

    def _decisions(self, vectors: Floats) -> list[Floats]:
        """Compute [later class, row] for each class but the last, without the intercept."""
        state, classes = self._state, len(self.classes)
        if "hyperplanes" in state:
            ends = np.arange(classes - 1, 1, -1).cumsum()
            return np.split(state["hyperplanes"] @ vectors.T, ends)
        sums = _class_sums(state["vectors"] @ vectors.T, state["alphas"], state["starts"])
        return [sums[i, i + 1 :] - sums[i + 1 :, i] for i in range(classes - 1)]

    def arrays(self) -> dict[str, Array]:
        return self._state

    def restore(self, arrays: Mapping[str, Array]) -> None:
        self._state = dict(arrays)


class PixelSvm(LinearSvm):
    """An SVM on pixels, each standardised over the training rows."""

    @property
    def holds_images(self) -> bool:
        return "vectors" in self._state

    def extract(self, pixels: Pixels) -> Array:
        return flattened(pixels)

    def spread(self, features: Array) -> Array:
        squares = np.einsum("ij,ij->j", features, features, dtype=np.int64)
        variance = squares / len(features) - features.mean(axis=0) ** 2
        return np.sqrt(np.where(variance > 0, variance, 1))


class HogSvm(LinearSvm):
    """An SVM on histograms of oriented gradients: 1,296 when the size is a multiple of 7."""

    def extract(self, pixels: Pixels) -> Array:
        return hog_features(pixels, cell=max(2, self.size // _HOG_CELLS))


def _class_sums(values: Floats, alphas: Floats, starts: Indices) -> Floats:
    """Sum at [i, j] the values of class i's support vectors, as weighted against class j."""
    sums = np.empty((len(starts) - 1, alphas.shape[1], values.shape[1]), np.float32)
    for i, (start, stop) in enumerate(pairwise(starts)):
        np.matmul(alphas[start:stop].T, values[start:stop], out=sums[i])
    return sums


def _count_votes(decisions: list[Floats], intercepts: Floats) -> Array:
    votes = np.zeros((len(intercepts), decisions[0].shape[1]), np.int32)
    for i, against_later in enumerate(decisions):
        wins = against_later > -intercepts[i, i + 1 :, None]
        votes[i] += wins.sum(axis=0, dtype=np.int32)
        votes[i + 1 :] += ~wins
    return votes


def hog_features(pixels: Pixels, *, cell: int = 4) -> Floats:
    """Compute Dalal and Triggs' histograms of oriented gradients for a batch of images.

    They equal those of `skimage.feature.hog` with 9 orientations, 2x2 cells a block and L2-Hys.

    Args:
        pixels: Grey images as uint8 (rows, height, width).
        cell: The side of a square cell, in pixels.

    Returns:
        A row of float32 features for each image.

    Raises:
        ValueError: The images are not uint8, or are smaller than two cells a side.

    >>> hog_features(np.zeros((5, 28, 28), np.uint8)).shape
    (5, 1296)
    """
    count, height, width = pixels.shape
    if pixels.dtype != np.uint8 or min(height, width) < 2 * cell:
        raise ValueError(
            f"pixels must be uint8 and at least {2 * cell} a side for cell={cell}, "
            f"got {pixels.dtype} of shape {pixels.shape}"
        )
    length = (height // cell - 1) * (width // cell - 1) * 4 * ORIENTATIONS
    features = np.empty((count, length), np.float32)
    # Batches small enough for every intermediate array to stay in the processor's cache.
    for rows in row_slices(count, per_row=height * width, elements=2**14):
        features[rows] = _blocks(_histograms(pixels[rows], cell)).reshape(-1, length)
    return features


@cache
def _orientation_bins() -> Pixels:
    """Tabulate the bin of every 8-bit gradient, which spares an arctangent a pixel."""
    slopes = np.arange(-_STEEPEST, _STEEPEST + 1, dtype=np.float64)
    degrees = np.rad2deg(np.arctan2(slopes[:, None], slopes)) % 180
    bins: Pixels = (degrees // (180 / ORIENTATIONS)).astype(np.uint8).ravel()
    return bins


@cache
def _first_bins(cells_down: int, cells_across: int, cell: int) -> Indices:
    """Give each pixel the place where its cell's histogram starts."""
    starts = np.arange(cells_down * cells_across).reshape(cells_down, cells_across) * ORIENTATIONS
    return starts.repeat(cell, axis=0).repeat(cell, axis=1)


def _histograms(pixels: Pixels, cell: int) -> Floats:
    count, cells_down, cells_across = len(pixels), pixels.shape[1] // cell, pixels.shape[2] // cell
    values = pixels.astype(np.float32)
    down, across = np.zeros_like(values), np.zeros_like(values)
    np.subtract(values[:, 2:], values[:, :-2], out=down[:, 1:-1])
    np.subtract(values[:, :, 2:], values[:, :, :-2], out=across[:, :, 1:-1])
    whole_cells = np.s_[:, : cells_down * cell, : cells_across * cell]
    down, across = down[whole_cells], across[whole_cells]

    gradient = (down * _SLOPES + across + _STEEPEST * (_SLOPES + 1)).astype(np.intp)
    per_image = cells_down * cells_across * ORIENTATIONS
    bins = _first_bins(cells_down, cells_across, cell) + _orientation_bins().take(gradient)
    bins += np.arange(count)[:, None, None] * per_image
    magnitudes = np.sqrt(down * down + across * across)
    sums = np.bincount(bins.ravel(), magnitudes.ravel(), count * per_image) / cell**2
    return sums.astype(np.float32).reshape(count, cells_down, cells_across, ORIENTATIONS)


def _blocks(cells: Floats) -> Floats:
    corners = [cells[:, :-1, :-1], cells[:, :-1, 1:], cells[:, 1:, :-1], cells[:, 1:, 1:]]
    blocks = np.concatenate(corners, axis=-1)
    _normalise(blocks)
    np.minimum(blocks, _CLIP, out=blocks)
    _normalise(blocks)
    return blocks


def _normalise(blocks: Floats) -> None:
    blocks /= np.sqrt(np.einsum("...i,...i->...", blocks, blocks) + _EPSILON**2)[..., None]
