"""A stored index of one dataset's pictures, and the search for another dataset's pictures in it."""

import json
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
import xxhash

from datakit.errors import InputError
from datakit.lineage.affine import IDENTITY, composed, inverted, pose, pose_column
from datakit.lineage.arrays import Bytes, Doubles, Flags, Integers
from datakit.lineage.groups import Contents
from datakit.lineage.images import verification
from datakit.lineage.images.candidates import VIEWS
from datakit.lineage.images.closeups import Closeups
from datakit.lineage.images.pictures import KEYPOINT_SIDE, MIN_SIDE, Pictures
from datakit.lineage.images.verifier import Verifier
from datakit.lineage.kernels.descriptors import DESCRIPTOR_SIZE, describe_views
from datakit.lineage.neighbours import Neighbours
from datakit.manifest import Manifest
from datakit.media.array_files import ARRAY_DAMAGE
from datakit.runtime.libraries import code_version
from datakit.runtime.parallel import map_slices, slices

# Each picture is described whole, and as the crops that a copy of it may show.
_CROPS = np.array(
    [
        IDENTITY,
        *(pose(zoom=zoom) for zoom in (0.8, 0.62)),
        *(pose(zoom=0.8, x=x / 6, y=y / 6) for x in (-1, 1) for y in (-1, 1)),
    ]
)
_CANDIDATES = 12
_PICTURES_AT_ONCE = 1 << 14
_RECORD = "index.json"


@dataclass(frozen=True)
class PictureIndex:
    """A dataset's distinct still pictures, small and grey.

    `rows` holds each one's row in the manifest, and `descriptors` one for each of its crops. One
    that was read from a `folder` has each picture's checksum there, and no `closeups`.
    """

    pictures: Pictures
    rows: Integers
    descriptors: Bytes
    checksums: Integers | None = None
    folder: Path | None = None
    closeups: Closeups | None = None

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        pictures, closeups, rows = distinct_pictures(manifest)
        return cls(pictures, rows, _described(pictures, _CROPS), closeups=closeups)

    def write(self, folder: Path, manifest_file: Path) -> None:
        """Store it as plain arrays, which are valid for this manifest and this code."""
        folder.mkdir(parents=True, exist_ok=True)
        whole = replace(self, checksums=_checksums(self.pictures))
        for name, array in whole._arrays().items():
            np.save(folder / f"{name}.npy", array)
        (folder / _RECORD).write_text(json.dumps(whole._record(manifest_file)), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path, manifest_file: Path) -> Self | None:
        """Map a stored index into memory. None if it is absent, damaged or out of date."""

        def load(name: str) -> np.ndarray:
            # Copy-on-write, as the kernels are compiled for writable arrays.
            return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c"))

        with suppress(*ARRAY_DAMAGE):
            pictures = Pictures(*(load(field.name) for field in fields(Pictures)))
            index = cls(pictures, load("rows"), load("descriptors"), load("checksums"), folder)
            if json.loads((folder / _RECORD).read_bytes()) == index._record(manifest_file):
                return index
        return None

    def _arrays(self) -> dict[str, np.ndarray]:
        own = {field.name: getattr(self.pictures, field.name) for field in fields(Pictures)}
        return own | {name: getattr(self, name) for name in ("rows", "descriptors", "checksums")}

    def _record(self, manifest_file: Path) -> dict[str, object]:
        digest = xxhash.xxh3_128(manifest_file.read_bytes())
        # Of the pixels, which may be gigabytes, a search reads only its candidates'.
        for name, array in self._arrays().items():
            digest.update(f"{array.dtype.str} {array.shape}".encode())
            if name != "pixels":
                digest.update(array.ravel().view(np.uint8).data)
        return {"code": code_version("datakit.lineage"), "checksum": digest.hexdigest()}

    def _verified(self, rows: Integers) -> Pictures:
        """Some of the pictures, since a damaged one would hide its copies."""
        some = self.pictures.taken(rows)
        if self.checksums is not None and (_checksums(some) != self.checksums[rows]).any():
            remedy = "Delete this folder, or run the audit that wrote it again."
            raise InputError("Its pictures are damaged.", remedy=remedy, file=self.folder)
        return some

    def search(
        self, ours: Pictures, closeups: Closeups, *, allowed: Integers, by_keypoints: bool
    ) -> pl.DataFrame:
        """Find the closest copy here of each of `ours` that has one, among the pictures `allowed`.

        Returns `first` (of ours), `second` (of these), `score`, the `pose` between their images,
        and `picture_pose`, which leads to the stored picture. Keypoints find any crop or turn,
        but need time for every picture here.
        """
        allowed = allowed[self.pictures.shortest_sides[allowed] >= MIN_SIDE]
        alike = self._look_alikes(ours, allowed)
        kept = allowed if by_keypoints else np.unique(alike["child"].to_numpy())
        theirs, count = self._verified(kept), len(ours)
        both = Pictures.joined(ours, theirs)
        others = self.closeups.taken(kept) if self.closeups else Closeups.of_pictures(theirs)
        children = pl.Series(count + kept.searchsorted(alike["child"].to_numpy()))
        found = _links_across(
            Verifier(both, closeups.followed_by(others, count)),
            alike.with_columns(child=children),
            are_ours=np.arange(len(both)) < count,
            by_keypoints=by_keypoints,
        )
        found = verification.from_first(found.sort(verification.doubt(), "child", "parent"))
        pairs = found.unique("child", keep="first", maintain_order=True).select(
            first="child", second="parent", pose="pose", score=verification.score().round(4)
        )
        bare = np.concatenate([ours.windows, np.tile(IDENTITY, (len(kept), 1, 1))])
        return pairs.with_columns(
            both.between_images(pairs),
            picture_pose=replace(both, windows=bare).between_images(pairs),
            second=pl.Series(kept[pairs["second"].to_numpy() - count]),
        )

    def _look_alikes(self, ours: Pictures, allowed: Integers) -> pl.DataFrame:
        """Give each of `ours`, as the parent, the pictures with a crop most like one of its views.

        The stored descriptors stream past an inverted file of ours, which is quick to build.
        """
        asking = np.flatnonzero(ours.shortest_sides >= MIN_SIDE)
        if not (len(asking) and len(allowed)):
            return verification.NO_PAIRS
        views = Neighbours(_described(ours.taken(asking), VIEWS).reshape(-1, DESCRIPTOR_SIZE))
        hits = []
        for part in slices(len(allowed), _PICTURES_AT_ONCE):
            crops = self.descriptors[allowed[part]].reshape(-1, DESCRIPTOR_SIZE)
            distances, nearest = views.nearest(crops, 3)
            crop, rank = np.nonzero(nearest >= 0)
            child, crop_number = np.divmod(crop, len(_CROPS))
            parent, view = np.divmod(nearest[crop, rank], len(VIEWS))
            columns = {"child": allowed[part][child], "parent": asking[parent]}
            columns |= {"crop": crop_number, "view": view, "distance": distances[crop, rank]}
            hits.append(_closest(pl.DataFrame(columns)))
        best = _closest(pl.concat(hits))
        view, crop = best.select("view", "crop").to_numpy().T
        poses = pose_column(composed(VIEWS[view], inverted(_CROPS[crop])))
        return best.select("child", "parent", poses)


def distinct_pictures(manifest: Manifest) -> tuple[Pictures, Closeups, Integers]:
    """The picture of each distinct still image, its close-up, and its row in the manifest."""
    contents = Contents.of(manifest)
    images, places = contents.images(manifest)
    rows = contents.rows[: contents.pictured].astype(np.int64)
    return Pictures.read(images).taken(places), Closeups.of_manifest(images, places), rows


def _checksums(pictures: Pictures) -> Integers:
    return pictures.keys + pictures.bare.keys


def _described(pictures: Pictures, views: Doubles) -> Bytes:
    """A descriptor for each picture and view. One too small to compare gets zeros."""
    rows = np.flatnonzero(pictures.shortest_sides >= MIN_SIDE)
    described = np.zeros((len(pictures), len(views), DESCRIPTOR_SIZE), np.uint8)

    def describe(part: slice) -> None:
        described[rows[part]] = describe_views(pictures.pixels, pictures.layout, rows[part], views)

    map_slices(describe, len(rows))
    return described


def _closest(hits: pl.DataFrame) -> pl.DataFrame:
    """Each parent's closest hits, with no more than two poses for one child."""
    reach = pl.col("distance").bottom_k(4 * _CANDIDATES).max().over("parent")
    near = hits.filter(pl.col("distance") <= reach).sort("distance", "child", "crop", "view")
    turn = pl.int_range(pl.len())
    return near.filter(turn.over("parent", "child") < 2).filter(turn.over("parent") < _CANDIDATES)


def _links_across(
    verifier: Verifier, alike: pl.DataFrame, *, are_ours: Flags, by_keypoints: bool
) -> pl.DataFrame:
    """Link our pictures to the others in every way that `link` knows, the cheapest first."""
    pictures, sides = verifier.pictures, are_ours.astype(np.int64)
    links = [verifier.related(alike), *verifier.reprints(sides)]

    def are_open() -> Flags:
        linked = pl.concat(links).select("child", "parent").to_numpy()
        return are_ours & ~np.isin(np.arange(len(pictures)), linked)

    large = pictures.shortest_sides >= KEYPOINT_SIDE
    rest, among = np.flatnonzero(large & are_open()), np.flatnonzero(large & ~are_ours)
    if by_keypoints and len(rest) and len(among):
        from datakit.lineage.images.keypoints import Keypoints

        keypoints = Keypoints(pictures, np.union1d(rest, among))
        candidates = keypoints.matches(rest, among, sides)
        links += [verifier.related(candidates), verifier.seams(candidates)]
        links.append(verifier.more_seams(pl.concat(links), sides))
        unexplained = candidates.filter(are_open()[candidates["child"].to_numpy()])
        links.append(verifier.in_perspective(unexplained, keypoints))
    links.append(verifier.colours.near_misses(np.arange(len(pictures)), are_open()))
    return pl.concat(links)
