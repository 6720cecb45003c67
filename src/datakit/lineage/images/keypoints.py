"""Candidates from keypoints, for photographs that were cropped or turned beyond the views."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, pairwise

import cv2
import numpy as np
import polars as pl
from numpy.typing import NDArray

from datakit.lineage import affine
from datakit.lineage.affine import pose_column, poses_of
from datakit.lineage.arrays import (
    Bytes,
    Doubles,
    Integers,
    cached_trials,
    keys_of,
    linking_cache,
    mapped,
)
from datakit.lineage.images.candidates import mutually_nearest, one_blas_thread
from datakit.lineage.images.pictures import SIDE, SMALL_AREA, Pictures
from datakit.lineage.images.workers import spread
from datakit.lineage.kernels.grids import HIDDEN
from datakit.lineage.neighbours import Neighbours
from datakit.runtime.parallel import map_slices, slices

_POINTS = 120
_PARTNERS = 4
_PICTURES_AT_ONCE = 1024
_MAX_MATCHES = 24
_MIN_VOTES, _MIN_INLIERS = 3, 5
_SAME_SHIFT = 0.012
# A mirror reverses a SIFT descriptor's rows of regions, and its directions.
_MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()

# A place in the frame, a direction in degrees, and a RootSIFT descriptor.
_KEYPOINT = np.dtype(
    [("place", np.float32, 2), ("angle", np.float32), ("descriptor", np.uint8, 128)]
)
_Keypoints = NDArray[np.void]


@contextmanager
def _without_ipp() -> Iterator[None]:
    """Turn off Intel's routines in this thread: they round differently under AVX2 and AVX-512."""
    # OpenCV's own threads would keep them on. Pictures are spread over the cores anyway.
    if cv2.getNumThreads() > 1:
        cv2.setNumThreads(1)
    was_on = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(False)
    try:
        yield
    finally:
        cv2.ipp.setUseIPP(was_on)


def _filled(picture: Bytes, shown: Bytes) -> Bytes:
    """Give holes the colour around them, or they would be the strongest corners of all."""
    weight = cv2.blur(shown.astype(np.float32), (25, 25))
    around = cv2.blur(picture.astype(np.float32), (25, 25)) / np.maximum(weight, 1e-3)
    return np.where(shown, picture, around.clip(0, 255).astype(np.uint8))


@_without_ipp()
def _keypoints(picture: Bytes) -> _Keypoints:
    shown = (picture != HIDDEN).astype(np.uint8)
    filled = picture if shown.all() else _filled(picture, shown)
    # Less blur and fewer layers than SIFT's usual are quicker, and find as many copies.
    sift = cv2.SIFT.create(
        _POINTS, nOctaveLayers=2, contrastThreshold=0.015, sigma=1.3, enable_precise_upscale=True
    )
    points, described = sift.detectAndCompute(filled, shown)
    found = np.empty(len(points), _KEYPOINT)
    if points:
        places = np.array([point.pt for point in points])
        found["place"] = (2 * places + 1) / picture.shape[::-1] - 1
        found["angle"] = [point.angle for point in points]
        rooted = 512 * np.sqrt(described / np.maximum(described.sum(axis=1, keepdims=True), 1))
        found["descriptor"] = rooted.clip(0, 255)
    return found


def _descriptors(points: _Keypoints, *, mirror: bool = False) -> Bytes:
    return np.ascontiguousarray(points["descriptor"][:, _MIRRORED if mirror else slice(None)])


def _votes(
    points: dict[int, _Keypoints], queries: list[int], among: list[int], groups: Integers
) -> list[tuple[int, int, bool]]:
    """Find each query's likeliest partners: those whose keypoints match under one rotation."""
    with tempfile.TemporaryFile() as file:
        file.writelines(_descriptors(points[row]).data for row in among)
        index = Neighbours(mapped(file).reshape(-1, 128), probes=3)
    owners = np.repeat(among, [len(points[row]) for row in among])
    angles = np.concatenate([points[row]["angle"] for row in among])
    partners = []
    for part in slices(len(queries), _PICTURES_AT_ONCE):
        rows = queries[part]
        voters = np.repeat(rows, [len(points[row]) for row in rows])[:, None]
        own = np.concatenate([points[row] for row in rows])
        ballots = []
        for mirror in (False, True):
            nearest = index.nearest(_descriptors(own, mirror=mirror), 4)[1]
            turn = angles[nearest] + own["angle"][:, None] * (1 if mirror else -1)
            turn = np.floor((turn + 22.5) / 45).astype(np.int64) & 7
            # As one number, which is far quicker to tally than four columns.
            ballot = ((voters * len(groups) + owners[nearest]) * 2 + mirror) * 8 + turn
            ballots.append(ballot[(nearest >= 0) & (groups[owners[nearest]] != groups[voters])])
        ballot, votes = np.unique(np.concatenate(ballots), return_counts=True)
        ballot, votes = ballot[votes >= _MIN_VOTES], votes[votes >= _MIN_VOTES]
        child, parent = np.divmod(ballot // 16, len(groups))
        tally = pl.DataFrame({"child": child, "parent": parent, "mirror": ballot & 8 > 0})
        tally = tally[np.lexsort((ballot, votes))[::-1].copy()].unique(maintain_order=True)
        partners += tally.filter(pl.int_range(pl.len()).over("child") < _PARTNERS).rows()
    return partners


def _best_matches(
    ours: Bytes, theirs: Bytes, count: int = _MAX_MATCHES
) -> tuple[Integers, Integers]:
    """The rows of descriptors that are each other's nearest, the closest first."""
    # Whole numbers that float32 holds exactly, and ten times faster than OpenCV's matcher.
    first, second = ours.astype(np.float32), theirs.astype(np.float32)
    distances = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T
    rows, columns = mutually_nearest(distances)
    best = distances[rows, columns].argsort(kind="stable")[:count]
    return rows[best], columns[best]


def _fitted(
    child: _Keypoints, parent: _Keypoints, *, mirror: bool, may_be_tiles: bool
) -> tuple[Doubles, int] | None:
    """The pose that most matching keypoints agree on, and how many do."""
    ours, theirs = _best_matches(_descriptors(child, mirror=mirror), _descriptors(parent))
    if len(ours) < _MIN_INLIERS:
        return None
    pose, inliers = cv2.estimateAffine2D(
        child["place"][ours], parent["place"][theirs], ransacReprojThreshold=0.04, maxIters=300
    )
    count = 0 if pose is None or inliers.sum() < _MIN_INLIERS else int(inliers.sum())
    if may_be_tiles:
        # The few keypoints in a narrow strip fix a shift, but no affine pose.
        shifts = parent["place"][theirs] - child["place"][ours]
        support = (np.abs(shifts[:, None] - shifts).max(axis=2) < _SAME_SHIFT).sum(axis=1)
        # Any three points fit an affine pose, and any one a shift.
        if support.max() >= max(count - 2, 2):
            x, y = shifts[support.argmax()].tolist()
            return affine.pose(x=x, y=y), int(support.max())
    return (np.asarray(pose, np.float64), count) if count else None


def _homography(child: _Keypoints, parent: _Keypoints, *, mirror: bool) -> Doubles | None:
    described = _descriptors(child, mirror=mirror), _descriptors(parent)
    ours, theirs = _best_matches(*described, count=_POINTS // 2)
    # RHO tries the closest matches first, and is many times quicker than RANSAC. It expects pixels.
    half = SIDE // 2
    places = child["place"][ours] * half, parent["place"][theirs] * half
    homography, inliers = cv2.findHomography(*places, cv2.RHO, 0.025 * half, maxIters=100)
    if homography is None or inliers.sum() < 2 * _MIN_INLIERS:
        return None
    in_frames = homography * np.outer([1, 1, half], [half, half, 1]) / half
    # The last digits depend on the processor.
    return np.asarray(in_frames.round(4).ravel(), np.float64)


def _packed_keypoints(pictures: Pictures, rows: Integers) -> list[bytes]:
    return [_keypoints(pictures[row]).tobytes() for row in rows.tolist()]


def _detected(pictures: Pictures, rows: Integers) -> dict[int, _Keypoints]:
    """The keypoints of each picture that has any, in a temporary file."""

    def stored(positions: Integers) -> Iterator[pl.DataFrame]:
        for part in slices(len(positions), _PICTURES_AT_ONCE):
            some = rows[positions[part]]
            found = chain.from_iterable(spread(_packed_keypoints, pictures, some, size=8))
            yield pl.DataFrame({"keypoints": list(found)})

    known, order, bounds = linking_cache("keypoints", "cv2"), [], [0]
    with tempfile.TemporaryFile() as file:
        for positions, found in known.get_or_compute(pl.Series(pictures.keys[rows]), stored):
            order += rows[positions].tolist()
            for packed in found["keypoints"]:
                bounds.append(bounds[-1] + file.write(packed))
        data = mapped(file)
    stretches = zip(order, pairwise(bounds), strict=True)
    return {row: data[a:b].view(_KEYPOINT) for row, (a, b) in stretches if b > a}


def _tried(
    name: str,
    pictures: Pictures,
    trials: Integers,
    fit: Callable[[int, int, bool], Doubles | None],
    width: int,
) -> tuple[Integers, Doubles]:
    """Run or recall a `fit` of `width` numbers to each child, parent and whether it is mirrored."""

    def keys() -> pl.Series:
        return keys_of(pictures.keys[trials[:, :2]], trials[:, 2])

    def find(rows: Integers) -> Doubles:
        def run(part: slice) -> Doubles:
            found = np.full((len(rows[part]), width), np.nan)
            for at, (child, parent, mirror) in enumerate(trials[rows[part]].tolist()):
                if (numbers := fit(child, parent, bool(mirror))) is not None:
                    found[at] = numbers
            return found

        with one_blas_thread():
            return np.concatenate(map_slices(run, len(rows), size=64))

    return cached_trials(linking_cache(name, "cv2"), len(trials), width, keys=keys, find=find)


def _posed(
    pictures: Pictures, points: dict[int, _Keypoints], partners: list[tuple[int, int, bool]]
) -> pl.DataFrame:
    trials, areas = np.array(partners, np.int64).reshape(-1, 3), pictures.areas

    def fit(child: int, parent: int, mirror: bool) -> Doubles | None:
        tiles = not mirror and min(areas[child], areas[parent]) > SMALL_AREA
        best = _fitted(points[child], points[parent], mirror=mirror, may_be_tiles=tiles)
        return None if best is None else np.append(best[0], 1 / best[1])

    fitted, found = _tried("poses", pictures, trials, fit, 7)
    pairs = pl.DataFrame({"child": trials[fitted, 0], "parent": trials[fitted, 1]})
    distances = pl.Series("distance", found[:, 6], pl.Float32)
    return pairs.with_columns(distances, pose_column(found[:, :6]))


class Keypoints:
    """The keypoints of some `rows` of the pictures."""

    def __init__(self, pictures: Pictures, rows: Integers) -> None:
        self._pictures, self._points = pictures, _detected(pictures, rows)

    def matches(self, queries: Integers, among: Integers, groups: Integers) -> pl.DataFrame:
        """Find candidate parents for each query, in other `groups`, by voting."""
        points = self._points
        asking, known = ([r for r in side.tolist() if r in points] for side in (queries, among))
        partners = _votes(points, asking, known, groups) if asking and known else []
        return _posed(self._pictures, points, partners)

    def homographies(self, matches: pl.DataFrame) -> Doubles:
        """Fit a 3×3 homography from each child's frame to its parent's, or give NaN."""
        mirrored = np.array([a * d < b * c for (a, b, _), (c, d, _) in poses_of(matches).tolist()])
        trials = np.column_stack([matches.select("child", "parent"), mirrored]).astype(np.int64)

        def fit(child: int, parent: int, mirror: bool) -> Doubles | None:
            return _homography(self._points[child], self._points[parent], mirror=mirror)

        fitted, numbers = _tried("homographies", self._pictures, trials, fit, 9)
        found = np.full((len(matches), 3, 3), np.nan)
        found[fitted] = numbers.reshape(-1, 3, 3)
        return found


def keypoint_matches(pictures: Pictures, queries: Integers, among: Integers) -> pl.DataFrame:
    """Find candidate parents for each query by voting with its keypoints."""
    keypoints = Keypoints(pictures, np.union1d(queries, among))
    return keypoints.matches(queries, among, np.arange(len(pictures)))


def keypoint_poses(pictures: Pictures, pairs: pl.DataFrame) -> pl.DataFrame:
    """Fit a pose to the keypoints of each given `child` and `parent`, mirrored or not."""
    points = _detected(pictures, np.unique(pairs.to_numpy()))
    usable = [pair for pair in pairs.rows() if points.keys() >= set(pair)]
    return _posed(pictures, points, [(c, p, mirror) for c, p in usable for mirror in (False, True)])
