"""Group families by appearance.

A person usually appears under many labels, so a sample's nearest neighbours of other labels are
mostly that person. Those neighbours teach a metric that ignores the pose. Communities of their
graph are the scenes, and communities that may be one person are then joined.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from datakit.scenes.louvain import louvain
from datakit.scenes.recurrence import Witnesses, measure_agreement
from datakit.scenes.vectors import (
    MAX_EXACT,
    Integers,
    Vectors,
    blocks,
    group_means,
    membership,
    nearest,
    neighbour_graph,
    principal_axes,
    renumbered,
    some_rows,
    unit,
    whitened,
    without_label_effect,
)

Views = dict[str, NDArray[Any]]

EMBEDDING = "embedding"
# Fewer families cannot show that anything recurs.
MIN_FAMILIES = 40
_WEIGHTS = {"colour": 1.5, "tint": 0.6, EMBEDDING: 1.5}
_DIMENSIONS = 160
_NEIGHBOURS = 20
_CLOSEST = 3
_FOLDS = 5
_MAX_COMMUNITIES = 1_500


@dataclass(frozen=True)
class Thresholds:
    """What counts as evidence. `python -m benchmarks.scenes` tests these on held-out datasets."""

    # Scenes exist where `Agreement.device_rank` is at most this, across labels or within them.
    max_rank: float = 0.25
    max_rank_within: float = 0.06
    # Or where `Agreement.cosine` is at least this.
    min_cosine: float = 0.55
    # Or where `Agreement.rank` is at most `max_rank`, and communities differ this much in manner.
    min_manner: float = 0.55
    # Two communities are joined where their manners agree by this many standard errors,
    join_manner: float = 3.0
    # or where this share of the smaller one's edges lead to the other,
    join_edges: float = 0.07
    # unless together they would hold more than this share of the samples.
    max_share: float = 0.3


@dataclass(frozen=True)
class Grouping:
    """Each family's scene, and the pairs of families that are most surely in one."""

    scenes: Integers
    pairs: Integers
    basis: str
    is_across_labels: bool


@dataclass(frozen=True)
class Families:
    """The principal components of each view, the label and the number of samples of each family."""

    views: Views
    labels: Integers
    sizes: Integers

    def residual(self, name: str) -> Vectors:
        """A view without what the labels explain. It is quick, and too large to keep."""
        return without_label_effect(self.views[name], self.labels)

    @cached_property
    def vectors(self) -> Vectors:
        """All views in one unit vector."""
        if not any(view.size for view in self.views.values()):
            return np.empty((len(self.labels), 0))
        # Their principal components, a view at a time, since joining them doubles their memory.
        rows = some_rows(len(self.labels), MAX_EXACT)
        sample = np.hstack([self._weighted(name)[rows] for name in self.views])
        centre = sample.mean(axis=0)
        axes = principal_axes(sample - centre, _DIMENSIONS)
        ends = np.cumsum([view.shape[1] for view in self.views.values()])
        components = np.tile(-centre @ axes, (len(self.labels), 1))
        for name, own_axes in zip(self.views, np.split(axes, ends[:-1]), strict=True):
            weighted = self._weighted(name)
            for part in blocks(*components.shape):
                components[part] += weighted[part] @ own_axes
        for part in blocks(*components.shape):
            components[part] = unit(components[part])
        return components

    def _weighted(self, name: str) -> Vectors:
        return _WEIGHTS.get(name, 1) * whitened(self.residual(name), 0.9)

    @cached_property
    def neighbours(self) -> Integers:
        """The five nearest families of any label."""
        return nearest(self.vectors, 5)[0]


def group_by_appearance(families: Families, units: Integers, limits: Thresholds) -> Grouping | None:
    """The scenes, or None where nothing recurs. Families of one unit stay together."""
    labels = families.labels
    if len(labels) < MIN_FAMILIES or not families.vectors.size:
        return None
    grouping = _group(families, Witnesses.of_pixels(families.residual), units, limits, "appearance")
    if grouping or EMBEDDING not in families.views:
        return grouping
    # Half of an embedding says too much about its other half for a rank to prove anything.
    strict = replace(limits, max_rank=0, max_rank_within=0)
    embedded = replace(families, views={EMBEDDING: families.views[EMBEDDING]})
    witnesses = Witnesses.of_embeddings(embedded.residual(EMBEDDING))
    return _group(embedded, witnesses, units, strict, EMBEDDING)


def _group(
    families: Families, witnesses: Witnesses, units: Integers, limits: Thresholds, basis: str
) -> Grouping | None:
    """Look for scenes that span labels, and failing that for scenes within each."""
    labels = families.labels
    if labels.any():
        across = measure_agreement(witnesses, labels, across=True)
        is_clear = across.device_rank <= limits.max_rank or across.cosine >= limits.min_cosine
        if is_clear or across.rank <= limits.max_rank:
            graph, pairs = _graph(families, witnesses, labels)
            communities = _communities(graph, units)
            manner = _Manner.of(families, communities) if "shape" in families.views else None
            if is_clear or (manner and manner.distinctness >= limits.min_manner):
                scenes = _joined(communities, graph, families.sizes, limits, manner)
                return Grouping(scenes, pairs, basis, is_across_labels=True)
    within = measure_agreement(witnesses, labels, across=False)
    if within.device_rank <= limits.max_rank_within or within.cosine >= limits.min_cosine:
        scenes, pairs = _within_labels(families, witnesses, units, limits)
        return Grouping(scenes, pairs, basis, is_across_labels=False)
    return None


def _within_labels(
    families: Families, witnesses: Witnesses, units: Integers, limits: Thresholds
) -> tuple[Integers, Integers]:
    """Scenes that have one label each, as a patient's scans do, or that have no labels."""
    graph, pairs = _graph(families, witnesses, np.arange(len(units)))
    scenes, order = np.empty_like(units), families.labels.argsort(kind="stable")
    for rows in np.split(order, np.bincount(families.labels).cumsum()[:-1]):
        inside = graph[rows][:, rows]
        found = _joined(_communities(inside, units[rows]), inside, families.sizes[rows], limits)
        scenes[rows] = rows[found]
    return renumbered(scenes), pairs[np.equal(*families.labels[pairs].T)]


def _communities(graph: sparse.csr_array, units: Integers) -> Integers:
    """Louvain's communities. Joining compares every two, so thousands are first dealt into fewer.

    That puts strangers together, which costs no balance among so many.
    """
    return louvain(graph, units) % _MAX_COMMUNITIES


def _learned(vectors: Vectors, unlike: Integers) -> Vectors:
    """Stretch the directions in which neighbours agree, and shrink those in which they differ."""
    rows, vectors = some_rows(len(vectors), MAX_EXACT // 2), vectors - vectors.mean(axis=0)
    sample, projection = vectors[rows], np.eye(vectors.shape[1])
    for _ in range(3):
        found, _ = nearest(unit(sample @ projection), 4, unlike[rows])
        graph = neighbour_graph(found, 1 / np.sqrt(1 + np.arange(found.shape[1])))
        graph = graph.minimum(graph.T) + 0.2 * (graph + graph.T)
        shared = sample.T @ (graph @ sample)
        differing = (sample.T * graph.sum(axis=1)) @ sample - shared
        ridge = (0.5 * differing.trace() / len(differing) + 1e-9) * np.eye(len(differing))
        ratios, axes = linalg.eigh(shared, differing + ridge)
        projection = axes * (ratios.clip(0) / (1 + ratios.clip(0))) ** 0.15
    return unit(vectors @ projection)


def _graph(
    families: Families, witnesses: Witnesses, unlike: Integers
) -> tuple[sparse.csr_array, Integers]:
    """The symmetric graph of neighbours that differ in `unlike`, and its surest pairs."""
    found, _ = nearest(_learned(families.vectors, unlike), _NEIGHBOURS, unlike)
    ranks = np.arange(found.shape[1])
    closest = neighbour_graph(found, np.where(ranks < _CLOSEST, 1.0, 0.0))
    pairs = np.column_stack(sparse.triu(closest.minimum(closest.T)).nonzero()).astype(np.int64)
    graph = neighbour_graph(found, np.exp(-ranks / 5))
    if unlike.max() + 1 < len(unlike):
        graph = _without_alike_labels(graph, unlike) + _near_copies(families)
    return sparse.csr_array(graph + graph.T), pairs[witnesses.confirm(pairs, unlike)]


def _without_alike_labels(graph: sparse.csr_array, labels: Integers) -> sparse.csr_array:
    """Weaken edges between two labels that look alike, which would make a scene of a handshape."""
    members, edges = membership(labels), graph.tocoo()
    first, second = labels[edges.row], labels[edges.col]
    observed = sparse.csr_array(members @ (graph + graph.T) @ members.T)[first, second]
    shares = np.bincount(labels) / len(labels)
    expected = 2 * graph.sum() * shares[first] * shares[second] / (1 - shares @ shares)
    weights = edges.data * np.minimum((expected + 3) / (observed + 3), 1.5)
    return sparse.csr_array((weights, edges.coords), shape=graph.shape)


def _near_copies(families: Families) -> sparse.csr_array:
    """Edges to the families of the same label that are nearer than any of another."""
    found, labels = families.neighbours[:, :_CLOSEST], families.labels
    is_nearer = np.cumprod(labels[found] == labels[:, None], axis=1)
    return neighbour_graph(found, is_nearer / (1 + np.arange(found.shape[1])))


@dataclass(frozen=True)
class _Manner:
    """How alike two communities form each label, apart from their light and their backdrop.

    `sums` holds standardised cosines over pairs of families with one label, and `counts` those
    pairs. A person keeps their way of forming a sign when the lamp or the shirt changes.
    """

    sums: Vectors
    counts: Vectors

    @classmethod
    def of(cls, families: Families, communities: Integers) -> "_Manner":
        labels, shapes = families.labels, families.views["shape"]
        shapes = shapes - group_means(shapes, labels)[labels]
        shapes = unit(whitened(shapes - group_means(shapes, communities)[communities], 0.8))
        cells = sparse.csr_array((np.ones(len(labels)), (communities, labels)))
        counts = (cells @ cells.T).toarray() - np.diag(np.bincount(communities))
        totals = (sparse.csr_array((axis, (communities, labels))) for axis in shapes.T)
        sums = sum(((each @ each.T).toarray() for each in totals), np.zeros_like(counts))
        sums -= np.diag(np.bincount(communities, (shapes**2).sum(axis=1)))
        # Pairs from different communities show how alike strangers are.
        order = np.lexsort((np.random.default_rng(0).random(len(labels)), labels))
        first, second = np.tile(order, 8), np.concatenate([np.roll(order, n) for n in range(1, 9)])
        apart = (labels[first] == labels[second]) & (communities[first] != communities[second])
        first, second = first[apart][:20_000], second[apart][:20_000]
        if len(first) < 2:
            return cls(0 * sums, counts)
        cosines = (shapes[first] * shapes[second]).sum(axis=1)
        return cls((sums - counts * cosines.mean()) / (cosines.std() + 1e-9), counts)

    @property
    def distinctness(self) -> float:
        """How much more alike a community is to itself than to others, in standard deviations."""
        return float(self.sums.trace() / (self.counts.trace() + 10))


def _joined(
    communities: Integers,
    graph: sparse.csr_array,
    sizes: Integers,
    limits: Thresholds,
    manner: _Manner | None = None,
) -> Integers:
    """Join the likeliest two communities again and again.

    Cutting a person in two leaks, and joining two people only costs balance. So weak evidence is
    enough while five folds can still be made, and strong evidence always is.
    """
    members = membership(communities)
    edges, shares = (members @ graph @ members.T).toarray(), members @ sizes / sizes.sum()
    sums, counts = (manner.sums.copy(), manner.counts.copy()) if manner else (0 * edges, 0 * edges)
    scenes, volumes = np.arange(len(shares)), edges.sum(axis=1) + 1e-9

    def evidence_for(rows: Integers, *, is_spare: bool) -> Vectors:
        """The evidence that joins these to each other. Weak evidence needs a scene to spare."""
        significance = sums[rows] / np.sqrt(counts[rows] + 1) / limits.join_manner
        effect = sums[rows] / (counts[rows] + 1)
        linked = edges[rows] / np.minimum.outer(volumes[rows], volumes) / limits.join_edges
        found = np.maximum(np.minimum(significance, effect / 0.2), linked)
        fits = (np.add.outer(shares[rows], shares) <= limits.max_share) & is_spare
        found *= fits | ((significance > 1.5) & (effect > 0.8))
        found[np.arange(len(rows)), rows] = 0
        return np.asarray(found.round(6))

    evidence, changed = np.zeros_like(edges), scenes.copy()
    for left in range(len(shares), 1, -1):
        rows = np.arange(len(shares)) if left == _FOLDS else changed
        evidence[rows] = evidence_for(rows, is_spare=left > _FOLDS)
        evidence[:, rows] = evidence[rows].T
        kept, lost = changed = np.array(np.unravel_index(evidence.argmax(), evidence.shape))
        if evidence[kept, lost] < 1:
            break
        for table in (edges, edges.T, sums, sums.T, counts, counts.T, shares):
            table[kept] += table[lost]
            table[lost] = 0
        volumes[kept] += volumes[lost]
        scenes[scenes == lost] = kept
    return renumbered(scenes[communities])
