"""Linear algebra on descriptors: principal components, label effects and nearest neighbours.

Sums are in double precision, so that the last digits, which differ between processors, never
change the order of two neighbours.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Vectors = NDArray[np.float64]
Integers = NDArray[np.int64]

# Up to this many vectors, every pair is compared.
MAX_EXACT = 6_000
_BLOCK_CELLS = 1 << 20
_PROBED_CELLS = 8
_LABEL_BATCHES = 8


def unit(vectors: Vectors) -> Vectors:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return np.asarray(vectors / (lengths[:, None] + 1e-12))


def renumbered(groups: NDArray[Any]) -> Integers:
    """The same groups, numbered from 0 without gaps."""
    return np.unique(groups, return_inverse=True)[1].astype(np.int64)


def membership(groups: Integers) -> sparse.csr_array:
    """A matrix that sums the rows of each group."""
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))


def group_means(vectors: NDArray[Any], groups: Integers) -> Vectors:
    return np.asarray(membership(groups) @ vectors / np.bincount(groups).clip(1)[:, None])


def some_rows(count: int, most: int) -> Integers:
    """A seeded sample of row numbers, in order."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def blocks(count: int, width: int) -> Iterator[slice]:
    """Runs of rows that take little memory at `width` numbers to a row."""
    step = max(_BLOCK_CELLS // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, count, step))


def principal_axes(sample: Vectors, count: int) -> Vectors:
    """The `count` axes of greatest variance, as columns, of a sample that is centred."""
    if len(sample) < sample.shape[1]:
        variances, axes = np.linalg.eigh(sample @ sample.T)
        axes = unit((sample.T @ axes).T).T
    else:
        variances, axes = np.linalg.eigh(sample.T @ sample)
    return np.asarray(axes[:, variances > 1e-9 * max(variances[-1], 1e-9)][:, ::-1][:, :count])


def principal_components(values: NDArray[Any], count: int) -> Vectors:
    """Each row's coordinates on the `count` axes of greatest variance."""
    sample = values[some_rows(len(values), MAX_EXACT)].astype(np.float64)
    centre = sample.mean(axis=0)
    sample -= centre
    axes = principal_axes(sample, count)
    del sample
    components = np.empty((len(values), axes.shape[1]))
    for rows in blocks(*values.shape):
        components[rows] = (values[rows] - centre) @ axes
    return components


def whitened(vectors: Vectors, power: float) -> Vectors:
    """Raise the weak axes toward the strong ones, to a mean squared length of 1."""
    if not vectors.size:
        return vectors
    variances = (vectors**2).mean(axis=0)
    scaled = vectors / (variances + 0.3 * variances.mean() + 1e-12) ** (power / 2)
    return np.asarray(scaled / np.sqrt((scaled**2).sum(axis=1).mean() + 1e-12))


def without_label_effect(vectors: NDArray[Any], labels: Integers) -> Vectors:
    """Subtract each label's mean, shrunk where the label has too few rows to be sure of it."""
    vectors = vectors - vectors.mean(axis=0, dtype=np.float64)
    means, sizes = group_means(vectors, labels), np.bincount(labels)[:, None]
    within = ((vectors - means[labels]) ** 2).sum(axis=0) / max(len(labels) - len(means), 1)
    between = (sizes * means**2).sum(axis=0) / max(len(means) - 1, 1) - within
    between = between.clip(0) * len(means) / len(labels)
    vectors -= (means * between / (between + within / sizes + 1e-12))[labels]
    return np.asarray(vectors)


def with_guesses(labels: Integers, vectors: Vectors) -> Integers:
    """Replace each label of -1 with the guess of a ridge classifier that learns from the rest."""
    points, labels = np.column_stack([vectors, np.ones(len(labels))]), labels.copy()
    known, missing = points[labels >= 0], np.flatnonzero(labels < 0)
    ridge = known.T @ known + 0.01 * len(known) * np.eye(known.shape[1])
    weights = np.linalg.solve(ridge, (membership(labels[labels >= 0]) @ known).T)
    for rows in blocks(len(missing), weights.shape[1]):
        labels[missing[rows]] = (points[missing[rows]] @ weights).round(9).argmax(axis=1)
    return labels


def nearest(
    vectors: Vectors, count: int, unlike: Integers | None = None
) -> tuple[Integers, Vectors]:
    """Each unit vector's nearest others, best first, and their cosines. -1 marks a missing one.

    With `unlike`, a neighbour must have another value in it.
    """
    groups = np.arange(len(vectors)) if unlike is None else unlike
    search = _search_exactly if len(vectors) <= MAX_EXACT else _search_cells
    found, cosines = search(vectors, min(count, len(vectors)), groups)
    order = np.argsort(-cosines, axis=1, kind="stable")
    found, cosines = np.take_along_axis(found, order, 1), np.take_along_axis(cosines, order, 1)
    return np.where(np.isfinite(cosines), found, -1), cosines


def _search_exactly(vectors: Vectors, count: int, groups: Integers) -> tuple[Integers, Vectors]:
    found, cosines = [], []
    for rows in blocks(len(vectors), len(vectors)):
        block = vectors[rows] @ vectors.T
        block[groups[rows, None] == groups] = -np.inf
        found.append(np.argpartition(block, -count, axis=1)[:, -count:].copy())
        cosines.append(np.take_along_axis(block, found[-1], axis=1))
    return np.concatenate(found), np.concatenate(cosines)


def _search_cells(vectors: Vectors, count: int, groups: Integers) -> tuple[Integers, Vectors]:
    import faiss

    points, width = vectors.astype(np.float32), vectors.shape[1]
    cells, metric = int(2 * len(points) ** 0.5), faiss.METRIC_INNER_PRODUCT
    index = faiss.IndexIVFFlat(faiss.IndexFlatIP(width), width, cells, metric)
    index.cp.niter, index.cp.min_points_per_centroid, index.cp.max_points_per_centroid = 5, 1, 40
    index.train(points)
    index.add(points)
    found = np.full((len(points), count), -1)
    # A group of one only shuns itself, which is dropped below. Larger ones are barred in batches.
    batches = np.where(np.bincount(groups)[groups] > 1, groups % _LABEL_BATCHES, -1)
    for batch in np.unique(batches):
        allowed = np.packbits((batches != batch) | (batch < 0), bitorder="little")
        options = faiss.SearchParametersIVF()
        # Kept in a variable, since FAISS holds only a pointer to it.
        selector = faiss.IDSelectorBitmap(len(allowed), faiss.swig_ptr(allowed))
        options.sel, options.nprobe = selector, _PROBED_CELLS
        found[batches == batch] = index.search(points[batches == batch], count, params=options)[1]
    cosines = np.empty(found.shape)
    for rows in blocks(len(found), count * width):
        cosines[rows] = (vectors[rows, None] * vectors[found[rows]]).sum(axis=2)
    return found, np.where((found < 0) | (groups[found] == groups[:, None]), -np.inf, cosines)


def neighbour_graph(found: Integers, weights: Vectors) -> sparse.csr_array:
    """A directed graph from `nearest`. `weights` has one for each rank, or for each neighbour."""
    rows, ranks = np.nonzero(found >= 0)
    values = np.broadcast_to(weights, found.shape)[rows, ranks]
    graph = sparse.csr_array((values, (rows, found[rows, ranks])), shape=(len(found),) * 2)
    graph.eliminate_zeros()
    return graph
