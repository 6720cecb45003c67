"""The `align` linker for clips, and the candidates for tracing them."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import polars as pl

from datakit.errors import InputError
from datakit.lineage.affine import in_words, inverted, poses_of
from datakit.lineage.arrays import Integers, linking_cache
from datakit.lineage.clips.copies import find_copies
from datakit.lineage.clips.footage import Footage
from datakit.lineage.clips.reading import read_reels
from datakit.lineage.groups import Contents
from datakit.lineage.images.linker import align_evidence
from datakit.lineage.linkers import Evidence, Pair, links_of
from datakit.manifest import Manifest
from datakit.manifest.ids import copy_ids
from datakit.media.video.clip import has_clips, is_clip

# Of the motion or the detail, a copy at the limit of doubt leaves about this share unexplained.
_SCORE = 1 - 0.06 * pl.col("doubt")


def _distinct_clips(manifest: Manifest, contents: Contents) -> tuple[Manifest, Integers]:
    """A row for each node that is a clip worth comparing, and those nodes."""
    rows = manifest.samples[contents.rows]
    is_wanted = is_clip() & copy_ids().is_not_null() & pl.col("excluded_reason").is_null()
    wanted = rows.select(is_wanted).to_series()
    return manifest.with_samples(rows.filter(wanted)), np.flatnonzero(wanted)


def _copies_among(clips: Manifest) -> pl.DataFrame:
    """Find the copies, or recall them from an earlier run on the very same clips."""

    def compute(_: Integers) -> Iterator[pl.DataFrame]:
        every = np.arange(len(clips))
        copies = find_copies(Footage.of(read_reels(clips)), every, every)
        yield copies.select(pl.all().implode())

    contents = clips.samples.select(pl.col("sha256", "pixel_sha256").implode()).hash_rows()
    found = linking_cache("clip-copies", "av", "cv2").table(contents, compute)
    return pl.DataFrame([column[0].alias(column.name) for column in found])


def clip_evidence(manifest: Manifest, contents: Contents, apart: Sequence[Pair]) -> Evidence:
    """Link copies of clips, and any images beside them. A clip's family is just its source."""
    clips, nodes = _distinct_clips(manifest, contents)
    copies = _copies_among(clips)
    copies = copies.with_columns(
        pl.Series(end, nodes[copies[end].to_numpy()]) for end in ("first", "second")
    )
    pairs = copies.select("first", "second").rows()
    links = links_of(copies, "pixels", _SCORE)
    if not contents.pictured:
        return Evidence(pairs, pairs, links)
    images = align_evidence(manifest, contents, apart)
    return Evidence(
        [*images.family_pairs, *pairs],
        [*images.source_pairs, *pairs],
        pl.concat([images.links, links]),
    )


def clip_candidates(
    manifest: Manifest, contents: Contents, sources: Manifest, known: Contents
) -> pl.DataFrame:
    """Pair each `node` of the contents with each `original` that it copies, best first."""
    for one in (manifest, sources):
        if not has_clips(one.samples):
            raise InputError(
                "It holds no clips, and clips are traced only to clips.",
                remedy="Give two manifests of clips, or two of images.",
                file=one.file or one.info.name,
            )
    (ours, nodes), (theirs, originals) = (
        _distinct_clips(*each) for each in ((manifest, contents), (sources, known))
    )
    footage = Footage.of(chain(read_reels(ours), read_reels(theirs)))
    clips = np.arange(len(footage))
    queries, among = clips[: len(ours)], clips[len(ours) :]
    copies = find_copies(footage, queries, among)
    ends, poses = copies.select("first", "second").to_numpy(), poses_of(copies)
    is_to_original = ends[:, 0] < len(ours)
    poses[is_to_original] = inverted(poses[is_to_original])
    found = copies.select(
        node=pl.Series(nodes[ends.min(axis=1)]),
        known=pl.Series(originals[ends.max(axis=1) - len(ours)]),
        score=_SCORE.round(4),
        cost="doubt",
        transform=in_words(poses),
    )
    names = sources.samples.select(original="sample_id", known=pl.Series(known.nodes))
    found = found.join(names.sort("original"), on="known", maintain_order="left_right")
    return found.select("node", "original", "score", "cost", "transform")
