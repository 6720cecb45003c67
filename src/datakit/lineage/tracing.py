"""Trace samples to the known originals that explain them best, and copy those originals' ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from datakit import media
from datakit.errors import InputError
from datakit.ingest.tables.fields import BOX
from datakit.lineage.affine import chained, in_words, poses_of
from datakit.lineage.arrays import Bytes, Doubles, Integers
from datakit.lineage.groups import Contents, recorded_ids
from datakit.lineage.images import verification
from datakit.lineage.images.candidates import AS_IT_IS, SHIFTS, VIEWS, look_alikes
from datakit.lineage.images.closeups import Closeups
from datakit.lineage.images.pictures import KEYPOINT_SIDE, MIN_SIDE, Pictures, read_shrunk, shrunk
from datakit.lineage.images.verifier import Verifier
from datakit.lineage.settings import TraceRecord
from datakit.manifest import Manifest
from datakit.manifest.ids import copy_ids, known_ids
from datakit.media.video.clip import has_clips
from datakit.runtime.files import atomic_path
from datakit.runtime.progress_bars import progress

# A runner-up that leaves less than this share more unexplained makes the choice a close call.
CLOSE_CALL = 0.1

_SIBLINGS = 12


@dataclass(frozen=True)
class TraceResult:
    """The traced manifest, and a row of `matches` for each sample that found an original.

    `matches` has `sample_id`, `original` (its sample id), `source_id`, `signer_id`, `score`,
    `transform`, and `margin`: the share by which the next source leaves more unexplained, or null
    when no other fits.
    """

    manifest: Manifest
    record: TraceRecord
    matches: pl.DataFrame


def trace(manifest: Manifest, sources: Manifest) -> TraceResult:
    """Give each sample the `source_id` and `signer_id` of the original that explains it best.

    A sample that none explains gets neither, and recorded ids are never replaced. Labels and
    names play no part. Where an original has a box, that crop of it is an original too.

    Args:
        manifest: The samples to trace, ingested with their media.
        sources: The originals, with whatever ids are known for them.

    Returns:
        The manifest with the traced ids, and a row for each match. Nothing is written.

    Raises:
        InputError: If either has no media, `sources` is empty, or only one of the two has clips.
    """
    sources = sources.usable()
    if not len(sources):
        raise InputError(
            "It has no originals to trace to.",
            remedy="Give the manifest of the original images.",
            file=sources.file or sources.info.name,
        )
    matches = _best_matches(_candidates(manifest, sources))
    samples = _with_traced_ids(manifest.samples, matches)
    usable = len(manifest.usable())
    record = TraceRecord(
        sources=sources.info.name,
        originals=len(sources),
        samples=usable,
        traced=len(matches),
        abstained=usable - len(matches),
        close_calls=int((matches["margin"] < CLOSE_CALL).sum()),
        originals_found=matches["original"].n_unique(),
    )
    return TraceResult(manifest.with_samples(samples).with_record(record), record, matches)


def write_matches(result: TraceResult, manifest_path: Path) -> Path:
    """Write the matches beside their manifest."""
    path = manifest_path.with_suffix(".matches.parquet")
    with atomic_path(path) as draft:
        result.matches.rechunk().write_parquet(draft)
    return path


def _boxed(originals: Manifest) -> Manifest:
    if not set(BOX) <= set(originals.samples.columns):
        return originals.filter(pl.lit(False))
    left, top, right, bottom = map(pl.col, BOX)
    return originals.filter((right - left >= 1) & (bottom - top >= 1))


def _crops(boxed: Manifest) -> Iterator[Bytes]:
    if len(boxed):
        boxes = boxed.samples.select(BOX).iter_rows()
        for image, box in zip(media.read_images(boxed), boxes, strict=True):
            yield shrunk(image.crop(box))


def _candidates(manifest: Manifest, sources: Manifest) -> pl.DataFrame:
    """Pair each sample with every original that fits it, best first."""
    contents, known = Contents.of(manifest), Contents.of(sources)
    if has_clips(manifest.samples) or has_clips(sources.samples):
        from datakit.lineage.clips.linker import clip_candidates as aligned
    else:
        aligned = _image_candidates
    found = aligned(manifest, contents, sources, known)
    found = pl.concat([_exact_matches(manifest, contents, sources), found])
    ids = sources.samples.select(
        original="sample_id",
        source_id=pl.coalesce(known_ids("source_id"), "sample_id"),
        signer_id=known_ids("signer_id"),
    )
    found = found.join(ids, on="original", maintain_order="left")
    rows = manifest.samples.select("sample_id", node=pl.Series(contents.nodes))
    return rows.join(found, on="node", maintain_order="left_right")


def _image_candidates(
    manifest: Manifest, contents: Contents, sources: Manifest, known: Contents
) -> pl.DataFrame:
    """Pair each `node` of the contents with each `original` that it aligns with, best first."""
    images, places = contents.images(manifest)
    ordered = sources.samples.with_columns(_node=pl.Series(known.nodes))
    ordered = ordered.filter(pl.col("_node") < known.pictured).sort("_node", "sample_id")
    whole = sources.with_samples(ordered)
    boxed = _boxed(whole)
    pictures = Pictures.of(chain(read_shrunk(images), read_shrunk(whole), _crops(boxed)))
    originals = np.arange(len(images), len(pictures))
    pictures = pictures.taken(np.concatenate([places, originals]))
    crops = Closeups.of_pictures(pictures.taken(originals[len(whole) :]))
    theirs = Closeups.of_manifest(whole, np.arange(len(whole))).followed_by(crops, len(whole))
    closeups = Closeups.of_manifest(images, places).followed_by(theirs, len(images))
    found = _matches(Verifier(pictures, closeups), np.arange(len(images)), originals)
    edits = verification.swapped(found).rename({"child": "first", "parent": "second"})
    names = pl.concat([whole.samples["sample_id"], boxed.samples["sample_id"]])
    return found.select(
        node="child",
        original=names.gather(found["parent"] - len(images)),
        score=verification.score().round(4),
        cost=verification.unfitness(),
        transform=in_words(poses_of(pictures.between_images(edits).to_frame())),
    )


def _exact_matches(manifest: Manifest, contents: Contents, sources: Manifest) -> pl.DataFrame:
    """Match samples to originals with equal pixels, even those too small or plain to align."""
    ours = manifest.samples[contents.rows].with_columns(copy_ids(), node=pl.int_range(pl.len()))
    ours = ours.filter(pl.col("excluded_reason").is_null()).select("copy_id", "node")
    theirs = sources.samples.select(copy_ids(), original="sample_id").sort("original")
    same = theirs.join(ours, on="copy_id", maintain_order="left").select("node", "original")
    return same.with_columns(score=1.0, cost=0.0, transform=pl.lit("in place"))


def _best_matches(candidates: pl.DataFrame) -> pl.DataFrame:
    """Each sample's best original. Its signer is left out when another's fits as well."""
    cost = pl.col("cost") + 1e-6

    def lead_over_other(key: str) -> pl.Expr:
        rivals = cost.filter(pl.col(key) != pl.col(key).first())
        return rivals.min() / cost.first() - 1

    best = candidates.group_by("sample_id").agg(
        pl.col("original", "source_id", "signer_id", "score", "transform").first(),
        margin=lead_over_other("source_id").round(3),
        signer_margin=lead_over_other("signer_id"),
    )
    is_sure = pl.col("signer_margin").fill_null(CLOSE_CALL) >= CLOSE_CALL
    return (
        best.with_columns(pl.when(is_sure).then("signer_id"))
        .drop("signer_margin")
        .sort("sample_id")
    )


def _with_traced_ids(samples: pl.DataFrame, matches: pl.DataFrame) -> pl.DataFrame:
    """Write the matches' ids into the samples. An earlier trace stays where none matches."""
    traced = samples.select("sample_id").join(
        matches, on="sample_id", how="left", maintain_order="left"
    )
    for key, basis in (("source_id", "source_basis"), ("signer_id", "signer_basis")):
        takes = recorded_ids(key, basis).is_null() & traced[key].is_not_null()
        samples = samples.with_columns(
            pl.when(takes).then(traced[key]).otherwise(key).alias(key),
            pl.when(takes).then(pl.lit("traced")).otherwise(basis).alias(basis),
        )
    return samples


def _matches(verifier: Verifier, queries: Integers, originals: Integers) -> pl.DataFrame:
    """Verify queries (the children) against originals, and give the related pairs, best first."""
    sides = verifier.pictures.shortest_sides
    queries, originals = (rows[sides[rows] >= MIN_SIDE] for rows in (queries, originals))
    matcher = _Matcher(verifier, queries)
    if len(queries) and len(originals):
        with progress("Tracing to originals"):
            matcher.search(originals)
            for views in (SHIFTS, AS_IT_IS):
                matcher.try_siblings(originals, views)
    return matcher.matches()


class _Matcher:
    def __init__(self, verifier: Verifier, queries: Integers) -> None:
        self._verifier, self._pictures, self._queries = verifier, verifier.pictures, queries
        self._verified = verification.verify(self._pictures, verification.NO_PAIRS)

    def matches(self) -> pl.DataFrame:
        matches = self._verified.filter(verification.related())
        matches = matches.sort("child", verification.unfitness(), "parent")
        return matches.unique(["child", "parent"], keep="first", maintain_order=True)

    def search(self, originals: Integers) -> None:
        """Try the cheapest candidates first, and dearer ones for the queries still unmatched."""
        pictures = self._pictures
        near = look_alikes(pictures, self._queries, originals, views=AS_IT_IS, count=8)
        self._try_in_turn(verification.swapped(near), (1, 3, 8))
        if len(rest := self._open()):
            are_open = np.isin(np.arange(len(pictures)), rest).astype(np.int64)
            for links in map(verification.from_first, self._verifier.reprints(are_open)):
                self._verified.extend(links.filter(pl.col("parent").is_in(originals.tolist())))
        if len(rest := self._open()):
            turned = look_alikes(pictures, rest, originals, views=VIEWS, count=12)
            self._try_in_turn(verification.swapped(turned), (3, 12))
        if len(rest := self._open()):
            cropped = look_alikes(pictures, originals, rest, views=VIEWS, count=6)
            self._try_in_turn(cropped.sort("distance", maintain_order=True), (3, 12))
        large = pictures.shortest_sides >= KEYPOINT_SIDE
        rest, originals = (rows[large[rows]] for rows in (self._open(), originals))
        if len(rest) and len(originals):
            from datakit.lineage.images.keypoints import Keypoints

            keypoints = Keypoints(pictures, np.union1d(rest, originals))
            candidates = keypoints.matches(rest, originals, np.arange(len(pictures)))
            self._try_in_turn(candidates, (4,))
            unexplained = candidates.join(self.matches(), "child", "anti", maintain_order="left")
            self._verified.extend(self._verifier.in_perspective(unexplained, keypoints))

    def try_siblings(self, originals: Integers, views: Doubles) -> None:
        """Try each match's look-alikes, as it may be a near-identical frame of the true one."""
        best = self.matches().unique("child", keep="first", maintain_order=True)
        best = best.filter(verification.unexplained() > verification.EXACT)
        found = best["parent"].unique().sort().to_numpy(writable=True)
        if not len(found):
            return
        near = look_alikes(self._pictures, found, originals, views=views, count=_SIBLINGS)
        siblings = verification.verify(self._pictures, verification.swapped(near))
        siblings = siblings.filter(pl.col("mismatch") < 4 * verification.RELATED)
        pairs = chained(best, siblings).join(
            self._verified, on=["child", "parent"], how="anti", maintain_order="left"
        )
        self._try(pairs, close=True)

    def _open(self) -> Integers:
        settled = self._verified.filter(verification.related(verification.CERTAIN))
        return np.setdiff1d(self._queries, settled["child"].to_numpy())

    def _try_in_turn(self, pairs: pl.DataFrame, ranks: tuple[int, ...]) -> None:
        """Verify each open query's candidates, down to each of `ranks` in turn."""
        pairs = pairs.with_columns(rank=pl.int_range(pl.len()).over("child"))
        for start, stop in zip((0, *ranks), ranks, strict=False):
            due = pl.col("rank").is_between(start, stop, closed="left")
            chosen = pairs.filter(due & pl.col("child").is_in(self._open().tolist()))
            self._try(chosen)

    def _try(self, pairs: pl.DataFrame, *, close: bool = False) -> None:
        """Verify pairs with the query as the child, so that its originals' measures compare."""
        verified = verification.verify(self._pictures, pairs, close=close)
        self._verified.extend(verified.filter(~verification.related()))
        related = verified.filter(verification.related())
        self._verified.extend(self._verifier.second_look.screened(related))
