"""Find the pictures that were cut from a volume or a deep image: one slice, in one window.

Volumes have far more cuts than a dataset has samples. So the samples are indexed, and the cuts
stream past them a batch at a time.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
import polars as pl
from PIL import Image

from datakit.lineage.arrays import Bytes, Integers
from datakit.lineage.groups import Contents
from datakit.lineage.images import verification
from datakit.lineage.images.candidates import (
    AS_IT_IS,
    VIEWS,
    descriptors,
    with_poses,
)
from datakit.lineage.images.pictures import MIN_SIDE, READ_SIDE, Pictures, shrunk
from datakit.lineage.linkers import links_of
from datakit.lineage.neighbours import Neighbours
from datakit.manifest import Manifest
from datakit.media.cuts import Cutting, has_cuts, is_volume, read_cuts
from datakit.runtime.progress_bars import progress

_BATCH_CUTS = 2048
# A sample is aligned with a cut only while that is among the likeliest so many of all.
_CANDIDATES = 6
_NO_LINKS = pl.Schema(
    {"first": pl.Int64, "second": pl.Int64, "score": pl.Float64, "certain": pl.Boolean}
).to_frame()


class _Search:
    """Offers batches of cuts to the samples' pictures, and verifies the likeliest."""

    def __init__(self, pictures: Pictures, wanted: Integers) -> None:
        self._pictures, self._wanted = pictures, wanted
        self._index = Neighbours(descriptors(pictures, wanted, AS_IT_IS))
        self._likeliest = pl.DataFrame(schema={"node": pl.Int64, "distance": pl.Float32})

    def _candidates(self, cuts: Pictures, owners: Integers) -> pl.DataFrame:
        described = descriptors(cuts, np.arange(len(cuts)), VIEWS)
        distances, nearest = self._index.nearest(described, 3)
        cut, view = np.divmod(np.arange(nearest.size) // nearest.shape[1], len(VIEWS))
        nodes = self._wanted[nearest.ravel()]
        hits = pl.DataFrame(
            {"node": nodes, "distance": distances.ravel(), "cut": cut, "view": view}
        )
        hits = hits.filter(pl.Series((nearest.ravel() >= 0) & (nodes != owners[cut])))
        ranked = pl.concat([self._likeliest, hits], how="diagonal")
        ranked = ranked.sort("distance", maintain_order=True)
        ranked = ranked.filter(pl.int_range(pl.len()).over("node") < _CANDIDATES)
        self._likeliest = ranked.select("node", "distance")
        return ranked.drop_nulls("cut")

    def links(self, greys: Sequence[Bytes], owners: Integers) -> pl.DataFrame:
        """The links from the `owners` of these cuts to the samples that show them."""
        cuts = Pictures.of(greys)
        pairs = self._candidates(cuts, owners)
        if pairs.is_empty():
            return _NO_LINKS
        (nodes, children), (chosen, parents) = (
            np.unique(pairs[end].to_numpy(), return_inverse=True) for end in ("node", "cut")
        )
        both = Pictures.joined(self._pictures.taken(nodes), cuts.taken(chosen))
        pairs = pl.DataFrame(
            {"child": children, "parent": parents + len(nodes), "view": pairs["view"]}
        )
        verified = verification.verify_either_way(both, with_poses(pairs, VIEWS))
        verified = verified.filter(verification.related())
        ends = np.concatenate([nodes, owners[chosen]])[
            np.sort(verified.select("child", "parent").to_numpy(), axis=1)
        ]
        return verified.select(
            first=pl.Series(ends[:, 1]),
            second=pl.Series(ends[:, 0]),
            score=verification.score(),
            certain=verification.certain(),
        )


def _cuts(manifest: Manifest, nodes: Integers, cutting: Cutting) -> Iterator[tuple[Bytes, int]]:
    with progress("Comparing slices", total=len(nodes)) as advance:
        for node, cuts in zip(nodes.tolist(), read_cuts(manifest, cutting), strict=True):
            yield from ((shrunk(cut), node) for cut in cuts if min(cut.size) >= MIN_SIDE)
            advance(1)


def slice_links(manifest: Manifest, contents: Contents, pictures: Pictures) -> pl.DataFrame:
    """Link each node whose picture is a cut of another node's volume or deep image.

    A volume's own picture is its middle slice, so this also finds a volume that was cropped.
    """
    images, places = contents.images(manifest)
    samples, nodes = images.samples, places.argsort()
    kinds = samples.with_columns(deep=has_cuts(samples), volume=is_volume(samples))
    deep, volume = kinds["deep"].to_numpy(), kinds["volume"].to_numpy()
    # A deep picture's one cut without a window is the picture that was compared already.
    sources = volume if deep.all() else deep
    wanted = np.flatnonzero(pictures.shortest_sides >= MIN_SIDE)
    if not volume.any():
        wanted = np.intersect1d(wanted, nodes[~deep])
    found = [_NO_LINKS]
    if sources.any() and len(wanted):
        cutting = Cutting(READ_SIDE, all_planes=not volume.all(), windowed=not deep.all())
        cuts = _cuts(images.filter(pl.lit(pl.Series(sources))), nodes[sources], cutting)
        search = _Search(pictures, wanted)
        while batch := list(islice(cuts, _BATCH_CUTS)):
            greys, owners = zip(*batch, strict=True)
            found.append(search.links(greys, np.array(owners)))
    links = pl.concat(found).sort("score", descending=True, maintain_order=True)
    # A doubtful link attaches a picture to one scan only, so that it never chains two.
    links = links.filter(pl.col("certain") | pl.col("second").is_first_distinct())
    links = links.unique(["first", "second"], keep="first", maintain_order=True)
    return links_of(links, "slice", pl.col("score"))


def closest_cut(scan: Manifest, image: Image.Image) -> Image.Image:
    """The cut of a manifest's one sample that looks most like `image`, to show beside it."""
    wanted = descriptors(Pictures.of([shrunk(image)]), np.arange(1), AS_IT_IS).astype(np.int64)

    def distance(cut: Image.Image) -> int:
        views = descriptors(Pictures.of([shrunk(cut)]), np.arange(1), VIEWS)
        return int(np.square(views - wanted).sum(axis=1).min())

    every = chain.from_iterable(read_cuts(scan, Cutting(READ_SIDE)))
    return min((cut for cut in every if min(cut.size) >= MIN_SIDE), key=distance)
