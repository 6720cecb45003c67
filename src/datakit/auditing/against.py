"""`--against`: which samples are also in another dataset, or in the index of an earlier audit."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl
from PIL import Image

from datakit import ingest, lineage, media, splits
from datakit.auditing import folder as files
from datakit.errors import InputError
from datakit.ingest.record import count_skipped
from datakit.lineage.affine import in_words, poses_of
from datakit.manifest import Manifest
from datakit.manifest.ids import copy_ids
from datakit.manifest.schema import RAW
from datakit.manifest.storage import is_manifest, read_manifest
from datakit.media.kinds import is_still
from datakit.media.video.clip import is_clip
from datakit.runtime.outputs import LISTING
from datakit.runtime.paths import may_exist
from datakit.runtime.progress_bars import progress
from datakit.runtime.text import counted
from datakit.splits.reasons import set_aside
from datakit.splits.versions.withdrawals import find_withdrawals

if TYPE_CHECKING:
    from datakit.lineage.index import PictureIndex

# Keypoints take milliseconds a picture, so a larger stored index is searched without them.
_MAX_INDEXED_FOR_KEYPOINTS = 1000


@dataclass(frozen=True)
class OtherDataset:
    """The dataset to compare with. Its withdrawn samples are set aside.

    `index` is None unless an earlier audit stored one that is still valid.
    """

    manifest: Manifest
    index: "PictureIndex | None" = None
    lacks_index: bool = False

    @classmethod
    def open(cls, path: str, *, out: Path | None) -> Self:
        """Open an audit's folder, a manifest, a frozen version, or anything that can be audited."""
        from datakit.lineage.index import PictureIndex

        place, index = Path(path), None
        if is_audit := files.holds_an_audit(place):
            if not (place / files.SUMMARY).is_file():
                remedy = "Let it finish, or run it again."
                raise InputError("This audit is not finished.", remedy=remedy, file=path)
            manifest = read_manifest(place / files.MANIFEST)
            index = PictureIndex.read(files.index_folder(place), place / files.MANIFEST)
            if index is None and not any(map(may_exist, manifest.places.get(RAW, ()))):
                raise InputError(
                    "This audit has no usable index, and its dataset is no longer where it was.",
                    remedy="Give --against the dataset itself, or audit that again. No index is "
                    "stored under --no-thumbnails or --no-index, and an upgrade may outdate one.",
                    file=path,
                )
        elif is_manifest(place) or (place / LISTING).is_file():
            manifest = splits.open_manifest(place)
        else:
            manifest = ingest.read_dataset(path)
        _require_media(manifest)
        if record := manifest.record(ingest.IngestRecord):
            record.require_most_read(manifest.info.name)
        withdrawn = find_withdrawals(place, *manifest.inputs, out or Path()).matches(manifest)
        if withdrawn.any():
            manifest = manifest.with_samples(set_aside(manifest.samples, withdrawn, "withdrawn"))
        return cls(manifest, index, lacks_index=is_audit and index is None)

    @property
    def name(self) -> str:
        return self.manifest.info.name


@dataclass(frozen=True)
class Comparison:
    """What a dataset shares with another.

    `matches` has a row for each contaminated sample: `sample_id`, `other_id`, `basis` (`exact`,
    `pixels`, or `family` where only a relative matches), `score`, `transform`, and the `pose` that
    leads to what `images` gives. `gaps` says what was not compared.
    """

    other: OtherDataset
    matches: pl.DataFrame
    gaps: tuple[str, ...]

    def images(self, ids: list[str], max_side: int) -> dict[str, Image.Image]:
        """Pictures of the other dataset's samples: from its index, if it has one with them."""
        manifest, index, found = self.other.manifest, self.other.index, {}
        if index is not None:
            stored = manifest.samples["sample_id"].gather(index.rows)
            for place in stored.is_in(ids).arg_true():
                found[stored[place]] = Image.fromarray(index.pictures[place])
        wanted = pl.col("sample_id").is_in(ids) & pl.col("pixel_sha256").is_not_null()
        rest = manifest.filter(wanted, is_clip() if index is not None else pl.lit(True))
        if len(rest):
            decoded = media.read_images(rest, max_side=max_side)
            found |= dict(zip(rest.samples["sample_id"], decoded, strict=True))
        return found


def compare_datasets(manifest: Manifest, other: OtherDataset) -> Comparison:
    """Find the samples of a linked manifest that are in `other`, or whose family is."""
    _require_media(manifest)
    ours, theirs = manifest.usable(), other.manifest.usable()
    if (own := _kinds(ours)) and (others := _kinds(other.manifest)) and not own & others:
        raise InputError(
            f"It has only {min(own)} and {other.name} only {min(others)}, which are not compared.",
            remedy="Save frames of the clips as images, and compare those.",
            file=manifest.info.name,
        )
    is_large = other.index is not None and len(other.index.rows) > _MAX_INDEXED_FOR_KEYPOINTS
    with progress(f"Comparing with {other.name}"):
        found = [
            _exact_copies(ours.samples, theirs.samples),
            _edited_images(ours, other, by_keypoints=not is_large),
            _edited_clips(ours, theirs),
        ]
    direct = pl.concat(found, how="diagonal_relaxed").unique(
        "sample_id", keep="first", maintain_order=True
    )
    families = ours.samples.select("sample_id", "lineage_id")
    closest = direct.join(families, "sample_id").sort("score", "other_id", descending=True)
    relatives = families.join(direct, "sample_id", how="anti").join(
        closest.unique("lineage_id", keep="first").select("lineage_id", "other_id"), "lineage_id"
    )
    relatives = relatives.select("sample_id", "other_id", basis=pl.lit("family"))
    matches = pl.concat([direct, relatives], how="diagonal").sort(
        pl.col("basis") != "exact", -pl.col("score"), "sample_id", nulls_last=True
    )
    return Comparison(other, matches, tuple(_gaps(ours, other, is_large=is_large)))


def _require_media(manifest: Manifest) -> None:
    if not manifest.samples["sha256"].count():
        raise InputError(
            "It has no images or clips, so --against has nothing to compare.",
            remedy="Give the folder or archive that holds them.",
            file=manifest.info.name,
        )


def _exact_copies(ours: pl.DataFrame, theirs: pl.DataFrame) -> pl.DataFrame:
    """Samples with equal pixels or, even if they are blank or cannot be decoded, equal bytes."""
    found = []
    for key in (copy_ids(), pl.col("sha256")):
        others = theirs.group_by(key=key).agg(other_id=pl.col("sample_id").min())
        found.append(ours.select("sample_id", key=key).join(others, "key"))
    same = pl.concat(found).select("sample_id", "other_id")
    return same.with_columns(basis=pl.lit("exact"), score=1.0, transform=pl.lit("in place"))


def _edited_images(ours: Manifest, other: OtherDataset, *, by_keypoints: bool) -> pl.DataFrame:
    from datakit.lineage.index import PictureIndex, distinct_pictures

    theirs = other.manifest.samples
    index = other.index or PictureIndex.of(other.manifest)
    pictures, closeups, rows = distinct_pictures(ours)
    allowed = np.flatnonzero(theirs["excluded_reason"].is_null().to_numpy()[index.rows])
    pairs = index.search(pictures, closeups, allowed=allowed, by_keypoints=by_keypoints)
    return pairs.select(
        sample_id=ours.samples["sample_id"].gather(rows[pairs["first"].to_numpy()]),
        other_id=theirs["sample_id"].gather(index.rows[pairs["second"].to_numpy()]),
        basis=pl.repeat("pixels", pl.len()),
        score="score",
        transform=in_words(poses_of(pairs)),
        pose="pose" if other.index is None else "picture_pose",
    )


def _edited_clips(ours: Manifest, theirs: Manifest) -> pl.DataFrame:
    """No index holds clips, so they are traced."""
    ours, theirs = ours.filter(is_clip()), theirs.filter(is_clip())
    if not (len(ours) and len(theirs)):
        return pl.DataFrame()
    matches = lineage.trace(ours, theirs).matches
    found = matches.select("sample_id", "score", "transform", other_id="original")
    return found.with_columns(basis=pl.lit("pixels"))


def _gaps(ours: Manifest, other: OtherDataset, *, is_large: bool) -> Iterator[str]:
    name, theirs = other.name, other.manifest.usable().samples
    yield f"Only copies were sought in {name}. It may show the same people in other pictures."
    if is_large:
        yield (
            "Tight crops and odd angles are missed in so large an index. To seek them too, give "
            "--against the dataset itself."
        )
    record = other.manifest.record(ingest.IngestRecord)
    if record and (skipped := count_skipped(record)):
        yield f"In {name}: {skipped}."
    if undecoded := theirs["pixel_sha256"].null_count():
        yield f"Edited copies were not sought for {counted(undecoded, 'sample')} of {name}."
    if _kinds(ours) | _kinds(other.manifest) == {"images", "clips"}:
        yield "Still images were not compared with the frames of clips."


def _kinds(manifest: Manifest) -> set[str]:
    found = manifest.samples.select(images=is_still().any(), clips=is_clip().any())
    return {column.name for column in found if column.item()}
