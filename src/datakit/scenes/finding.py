"""Fill `scene_id` from appearance, from the order of samples and from a person's decisions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from datakit.manifest import Manifest
from datakit.manifest.ids import components, first_rows
from datakit.media.kinds import VIDEO, has_kind, is_still
from datakit.runtime.memory import frugal_memory
from datakit.runtime.progress_bars import progress
from datakit.scenes.appearance import EMBEDDING, Families, Thresholds, Views, group_by_appearance
from datakit.scenes.descriptors import VIEWS, read_descriptors
from datakit.scenes.embeddings import EARLY, read_embeddings, run_network
from datakit.scenes.order import NO_STEPS, find_recordings
from datakit.scenes.result import SceneRecord, Scenes
from datakit.scenes.vectors import (
    MAX_EXACT,
    Integers,
    Vectors,
    group_means,
    principal_components,
    renumbered,
    unit,
    whitened,
    with_guesses,
)

Pair = tuple[int, int]

# A family is described by this many of its samples at most.
_MAX_DESCRIBED = 12
_COMPONENTS = 64
# Where fewer of the families have a label, too many would be guessed.
_MIN_LABELLED = 1 / 3


@dataclass(frozen=True)
class Observations:
    """What was seen of a manifest's families. Those below `len(seen.labels)` have a picture.

    `families` holds each sample's family, and `recordings` each family's recording.
    `steps` has what `find_recordings` made them of.
    """

    sample_ids: pl.Series
    families: Integers
    seen: Families
    recordings: Integers
    steps: pl.DataFrame | None = None

    @classmethod
    def of(
        cls, manifest: Manifest, *, embed: str | None = None, embeddings: Path | None = None
    ) -> Self:
        has_picture = (
            (is_still() | (has_kind(VIDEO) & pl.col("pixel_sha256").is_not_null()))
            & ~pl.col("blank").fill_null(False)
            & pl.col("excluded_reason").is_null()
        )
        family = pl.coalesce("lineage_id", "sample_id")
        rows = manifest.samples.select(
            "sample_id", "path", "row", "label", has_picture=has_picture, family=family
        )
        first = pl.struct(~pl.col("has_picture").any(), pl.col("sample_id").min()).over("family")
        rows = rows.with_columns(family=first.rank("dense").cast(pl.Int64) - 1).with_row_index()
        pictured = rows.filter("has_picture")
        described = pictured.filter(pl.col("sample_id").rank().over("family") <= _MAX_DESCRIBED)
        families, groups = rows["family"].to_numpy(), described["family"].to_numpy()
        if described.is_empty():
            nothing = Families({}, groups, groups)
            return cls(rows["sample_id"], families, nothing, np.unique(families))
        wanted = described["index"].cast(pl.Int64).to_numpy()
        views, times = _views(manifest, wanted, groups, embed=embed, embeddings=embeddings)
        seen = Families(views, _labels(pictured, views), np.bincount(pictured["family"]))
        pictured = pictured.join(described.select("index").hstack(times), on="index", how="left")
        steps = find_recordings(pictured, seen)
        joined = steps.filter("is_joined").select("first", "second").to_numpy()
        recordings = components(families.max() + 1, *joined.T)
        return cls(rows["sample_id"], families, seen, recordings, steps)


def _views(
    manifest: Manifest,
    wanted: Integers,
    families: Integers,
    *,
    embed: str | None,
    embeddings: Path | None,
) -> tuple[Views, pl.DataFrame]:
    """The views of these rows' `families`, and each row's `camera` and `time`."""
    some = manifest.taken(wanted)
    read = read_descriptors(some, ("descriptor", "camera", "time"))
    parts = np.split(read["descriptor"].to_numpy(), np.cumsum([*VIEWS.values()])[:-1], axis=1)
    values = dict(zip(VIEWS, parts, strict=True))
    if embeddings:
        values[EMBEDDING] = read_embeddings(embeddings, manifest, wanted)
    elif embed:
        early = run_network(embed, some)[EARLY].to_numpy()
        values[EMBEDDING] = early / (early.std(axis=0) + 1e-6)
    # In the order of their ids, so that the order of the rows changes nothing.
    order = some.samples["sample_id"].arg_sort().to_numpy()
    # Among so many, the search for neighbours is approximate and in single precision anyway.
    dtype = np.float32 if families.max() >= MAX_EXACT else np.float64
    views = {}
    for name, view in values.items():
        components = principal_components(view[order], _COMPONENTS)
        views[name] = group_means(components, families[order]).astype(dtype, copy=False)
    return views, read.drop("descriptor")


def find_scenes(
    manifest: Manifest,
    *,
    same: Sequence[Pair] = (),
    apart: Sequence[Pair] = (),
    embed: str | None = None,
    embeddings: Path | None = None,
) -> Scenes:
    """Find the scenes of a manifest whose families are linked.

    `same` and `apart` are pairs of rows that a person put in one scene, or in two.
    """
    with frugal_memory():
        observed = Observations.of(manifest, embed=embed, embeddings=embeddings)
        with progress("Finding scenes"):
            return scenes_of(observed, Thresholds(), same=same, apart=apart)


def scenes_of(
    observed: Observations,
    limits: Thresholds,
    *,
    same: Sequence[Pair] = (),
    apart: Sequence[Pair] = (),
) -> Scenes:
    """Group the families that were observed."""
    seen, recordings, count = observed.seen, observed.recordings, len(observed.recordings)
    joined, parted = (
        observed.families[np.array(p, np.int64).reshape(-1, 2)] for p in (same, apart)
    )
    bases = ["order"] if len(np.unique(recordings)) < count else []
    pairs, links = np.empty((0, 2), np.int64), [joined, _chained(recordings)]
    if grouping := group_by_appearance(seen, recordings[: len(seen.labels)], limits):
        found = grouping.scenes
        if grouping.is_across_labels and _follow_labels(found, seen.labels):
            found = np.zeros_like(found)
        pairs, links = grouping.pairs, [*links, _chained(found)]
        bases.append(grouping.basis)
        if EMBEDDING in seen.views and grouping.basis != EMBEDDING:
            bases.append(EMBEDDING)
    scenes = components(count, *np.concatenate(links).T)
    # A decision is as sure as a recording.
    recordings = components(count, *np.concatenate(links[:2]).T)
    decided = components(count, *joined.T)
    if len(joined) or (len(parted) and bases):
        bases.append("decision")
        before, scenes = scenes, _parted(scenes, decided, parted, seen.vectors)
        is_cut = np.equal(*before[pairs].T) & np.not_equal(*scenes[pairs].T)
        pairs, recordings = pairs[~is_cut], renumbered(recordings * count + scenes)
    rows = observed.sample_ids.to_frame().with_columns(
        family=pl.Series(observed.families),
        scene=pl.Series(scenes[observed.families]),
        recording=pl.Series(recordings[observed.families]),
        decided=pl.Series(decided[observed.families]),
    )
    scene_id = "scene-" + pl.col("sample_id").min().over("scene")
    rows = rows.with_columns(scene_id=pl.when(bool(bases)).then(scene_id)).drop("scene")
    sizes = rows["scene_id"].drop_nulls().value_counts()["count"].to_numpy()
    largest = round(float(sizes.max(initial=0)) / max(rows.height, 1), 4)
    record = SceneRecord(scenes=len(sizes), largest_share=largest, bases=tuple(bases))
    sure = pl.DataFrame({"first": pairs[:, 0], "second": pairs[:, 1]})
    return Scenes(rows, sure, NO_STEPS if observed.steps is None else observed.steps, record)


def _labels(rows: pl.DataFrame, views: Views) -> Integers:
    """Each family's commonest label as a number, or 0 for all where labels cannot help.

    A missing label is guessed. As a label of its own, it would stand for the test split.
    """
    common = pl.col("label").drop_nulls().mode().min()
    labels = rows.group_by("family").agg(common).sort("family")["label"]
    known = labels.drop_nulls()
    if len(known) < max(_MIN_LABELLED * len(labels), 2 * known.n_unique()):
        return np.zeros(len(labels), np.int64)
    numbers = (labels.rank("dense").cast(pl.Int64) - 1).fill_null(-1).to_numpy()
    if len(known) == len(labels):
        return numbers
    return with_guesses(
        numbers, np.hstack([whitened(view.astype(float), 0.8) for view in views.values()])
    )


def _chained(groups: Integers) -> Integers:
    """Pairs that link each member of a group to its first."""
    return np.column_stack([np.arange(len(groups)), first_rows(groups)])


def _follow_labels(scenes: Integers, labels: Integers) -> bool:
    """Whether most labels lie in one scene, as when one person recorded each in a single take."""
    cells = sparse.csr_array((np.ones(len(labels)), (labels, scenes)))
    is_confined = cells.max(axis=1).toarray().ravel() >= 0.95 * cells.sum(axis=1)
    return bool(is_confined[labels].mean() > 0.5)


def _parted(scenes: Integers, units: Integers, apart: Integers, vectors: Vectors) -> Integers:
    """Cut each scene that holds a pair in `apart`. Every unit goes to the one it is more like."""
    padded = np.pad(vectors, ((0, len(scenes) - len(vectors)), (0, 0)))
    centres, scenes = unit(group_means(padded, units))[units], scenes.copy()
    for first, second in apart:
        if scenes[first] == scenes[second] and units[first] != units[second]:
            leaves = centres @ (centres[second] - centres[first]) > 0
            leaves = (leaves | (units == units[second])) & (units != units[first])
            scenes[leaves & (scenes == scenes[first])] = scenes.max() + 1
    return scenes
