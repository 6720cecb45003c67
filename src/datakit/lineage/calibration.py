"""Measure every rule on edited copies of the user's own images or clips."""

import hashlib
import zlib
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from PIL import Image

from datakit import augment, media
from datakit.augment.edits import derive
from datakit.errors import InputError
from datakit.lineage.arrays import Bytes, Integers, linking_cache
from datakit.lineage.clips.copies import find_copies
from datakit.lineage.clips.footage import Footage, Reel, reel_of
from datakit.lineage.groups import given_sources, joined, recorded_ids
from datakit.lineage.images.linker import SOURCE_HINT, pixel_evidence
from datakit.lineage.images.pictures import READ_SIDE, Pictures, shrink_all
from datakit.lineage.linkers import hash_groups
from datakit.lineage.linking import link
from datakit.lineage.settings import (
    ALIGN,
    SOURCE_PRECISION,
    CalibrateSettings,
    Calibration,
    LinkRecord,
    LinkSettings,
    RuleScore,
)
from datakit.manifest import Manifest
from datakit.manifest.ids import copy_ids, known_ids
from datakit.manifest.schema import is_augmented
from datakit.media.describing import describe_images
from datakit.media.loading import map_images
from datakit.media.video.clip import has_clips, is_clip

HASH_RULES = ("dct:0", "dct:2", "dct:4", "dct:6")
LINEAGE_RULE = f"{ALIGN} (lineage)"
_MAX_FROM_A_FAMILY = 10

# Editing and comparing a clip takes as long as several images do.
_IMAGES_A_CLIP = 8
_MAX_FRAMES = 150
_CLIP_EDITS = ("re-encoded", "resized", "cropped", "mirrored", "trimmed", "slower rate")


def calibrate(manifest: Manifest, settings: CalibrateSettings | None = None) -> Calibration:
    """Score the hash rules and `align` on made derivatives, and on any recorded sources.

    Args:
        manifest: Images or clips, ingested with their media.
        settings: How many of them to edit, and how many times each.

    Returns:
        Each rule's sensitivity and precision, and whether the groups may be called sources.

    Raises:
        InputError: If there are fewer than two different images that are not blank.
    """
    settings = settings or CalibrateSettings()
    manifest = manifest.usable().filter(~is_augmented())
    recorded = manifest.samples.select(recorded_ids("source_id", "source_basis")).to_series()
    has_copies = pairs_sharing(recorded.drop_nulls()) > 0
    linked, record = manifest.samples, manifest.record(LinkRecord)
    if has_copies or record is None or record.rule != ALIGN or linked["lineage_id"].has_nulls():
        hidden = linked.drop(SOURCE_HINT, "source_id", "source_basis", strict=False)
        linked = link(manifest.with_samples(hidden), LinkSettings(scenes=False)).manifest.samples
    if has_clips(manifest.samples):
        filmed = manifest.filter(is_clip())
        originals = _originals(filmed, _takes(filmed.samples), _fewer_for_clips(settings))
        groups = _recalled(_made_clip_groups, originals, settings)
    else:
        originals = _originals(manifest, linked["lineage_id"], settings)
        groups = _recalled(_made_image_groups, originals, settings)
    made, already_linked = _score_made(originals, settings, *groups)
    real: tuple[RuleScore, ...] = ()
    if has_copies:
        known = linked.with_columns(source=recorded).filter(recorded.is_not_null())
        real = _scores(known, known["source_id"], known["lineage_id"])
    ours = [score for score in (*made, *real) if score.rule == ALIGN]
    return Calibration(
        originals=len(originals),
        derivatives=len(originals) * settings.copies,
        already_linked=already_linked,
        made=made,
        recorded=real,
        source_groups=all(score.passes for score in ours),
        verdict=_verdict(ours, already_linked),
    )


def _originals(manifest: Manifest, families: pl.Series, settings: CalibrateSettings) -> Manifest:
    """Draw the images to edit, in whole families, as near-identical frames are the hard case."""
    rows = manifest.samples.with_columns(copy_ids(), _family=families)
    rows = rows.filter(pl.col("copy_id").is_not_null() & pl.col("pixel_sha256").is_not_null())
    draws = [hashlib.sha256(f"{settings.seed} {c}".encode()).hexdigest() for c in rows["copy_id"]]
    rows = rows.with_columns(_draw=pl.Series(draws, dtype=pl.String))
    # An image that no edit made comes first, where the manifest tells.
    is_edited = pl.col("parent_id").is_not_null() | pl.col("transform").is_not_null()
    rows = rows.sort(is_edited, "_draw", "sample_id")
    source = pl.coalesce(
        given_sources(), *([SOURCE_HINT] if SOURCE_HINT in rows else []), "copy_id"
    )
    rows = rows.filter(pl.col("copy_id").is_first_distinct() & source.is_first_distinct())
    rows = rows.filter(pl.int_range(pl.len()).over("_family") < _MAX_FROM_A_FAMILY)
    rows = rows.sort(pl.col("_draw").first().over("_family"), "_draw").head(settings.images)
    if len(rows) < 2:
        raise InputError(
            "Calibration needs at least two different images that are not blank.",
            remedy="Give a manifest with more images.",
            file=manifest.file or manifest.info.name,
        )
    return manifest.with_samples(rows.select(manifest.samples.columns))


def _recalled(
    make: Callable[[Manifest, CalibrateSettings], tuple[pl.DataFrame, Integers, Integers]],
    originals: Manifest,
    settings: CalibrateSettings,
) -> tuple[pl.DataFrame, Integers, Integers]:
    """Make and group the derivatives, or recall an earlier run on the very same originals."""

    def compute(_: Integers) -> Iterator[pl.DataFrame]:
        hashes, sources, families = make(originals, settings)
        made = hashes.with_columns(_source=pl.Series(sources), _family=pl.Series(families))
        yield made.select(pl.all().implode())

    contents = pl.col("sample_id", "sha256", "pixel_sha256", "width", "height").implode()
    key = originals.samples.select(contents, pl.lit(settings.model_dump_json())).hash_rows()
    found = linking_cache("calibration", "datakit.augment", "av", "cv2").table(key, compute)
    made = pl.DataFrame([column[0].alias(column.name) for column in found])
    return made.drop("_source", "_family"), made["_source"].to_numpy(), made["_family"].to_numpy()


def _with_derivatives(
    recipe: augment.AugmentSettings, images: list[Image.Image]
) -> tuple[pl.DataFrame, list[Bytes]]:
    """The hashes and the pictures of each image, followed by its derivatives."""
    made = []
    for image in images:
        name = hashlib.sha256(image.tobytes()).hexdigest()
        made += [image, *(derived.image for derived in derive(image, name, recipe))]
    return describe_images(made), shrink_all(made)


def _made_image_groups(
    originals: Manifest, settings: CalibrateSettings
) -> tuple[pl.DataFrame, Integers, Integers]:
    """The hashes, sources and families of each original, followed by its derivatives."""
    derive = partial(
        _with_derivatives, augment.AugmentSettings(copies=settings.copies, seed=settings.seed)
    )
    described = []

    def greys() -> Iterator[Bytes]:
        for hashes, batch in map_images(
            originals, derive, description="Making derivatives", max_side=READ_SIDE, threads=True
        ):
            described.append(hashes)
            yield from batch

    families, sources = pixel_evidence(Pictures.of(greys()))
    return pl.concat(described), sources.roots(), families.forest.roots()


def _score_made(
    originals: Manifest,
    settings: CalibrateSettings,
    hashes: pl.DataFrame,
    sources: Integers,
    families: Integers,
) -> tuple[tuple[RuleScore, ...], int]:
    """The scores, and how many originals `align` puts in one source with another."""
    origin = np.arange(len(originals)).repeat(settings.copies + 1)
    rows = hashes.with_columns(
        source=pl.Series(origin), label=originals.samples["label"].gather(origin)
    )
    of_originals = pl.Series(sources[:: settings.copies + 1])
    return _scores(rows, sources, families), int(of_originals.is_duplicated().sum())


def _scores(
    rows: pl.DataFrame, sources: Integers | pl.Series, families: Integers | pl.Series
) -> tuple[RuleScore, ...]:
    groups = {rule: hash_groups(rows, rule) for rule in HASH_RULES}
    return tuple(
        score_groups(rule, found, sources=rows["source"], labels=rows["label"])
        for rule, found in {**groups, ALIGN: sources, LINEAGE_RULE: families}.items()
    )


def _verdict(ours: list[RuleScore], already_linked: int) -> str:
    figures = " and ".join(
        f"{score.precision:.2%} precision at {score.sensitivity:.2%} sensitivity on {truth}"
        if score.precision is not None
        else f"no link at all on {truth}"
        for score, truth in zip(ours, ("made derivatives", "recorded sources"), strict=False)
    )
    if all(score.passes for score in ours):
        return f"The groups found from pixels may be called source groups: align has {figures}."
    verdict = (
        "The groups found from pixels are similarity groups, not verified sources: "
        f"align has {figures}, and {SOURCE_PRECISION:.0%} precision is needed."
    )
    if already_linked:
        verdict += (
            f" {already_linked:,} of the unedited images share a group with another. That counts"
            " as an error, although they may be copies that the dataset does not record."
        )
    return verdict


def _fewer_for_clips(settings: CalibrateSettings) -> CalibrateSettings:
    return settings.model_copy(update={"images": max(settings.images // _IMAGES_A_CLIP, 2)})


def _takes(samples: pl.DataFrame) -> pl.Series:
    """Group clips by person and label, since another take by one person is the hard case."""
    person = pl.coalesce(known_ids("signer_id"), known_ids("recording_id"), pl.lit(""))
    return samples.select(person + "/" + pl.col("label").fill_null("")).to_series()


def _edited_clip(frames: list[Bytes], edit: str, random: np.random.Generator) -> list[Bytes]:
    from datakit.media.video.frames import even_numbers

    height, width = frames[0].shape
    share, offsets = random.uniform(0.7, 0.95), random.random(2)
    kept = max(round(share * len(frames)), 1)
    if edit == "resized":
        size = (max(round(width * share**2), 1), max(round(height * share**2), 1))
        return [np.asarray(Image.fromarray(frame).resize(size)) for frame in frames]
    if edit == "cropped":
        top, left = (offsets * (1 - share) * (height, width)).astype(int)
        return [
            f[top : top + round(share * height), left : left + round(share * width)] for f in frames
        ]
    if edit == "mirrored":
        return [frame[:, ::-1] for frame in frames]
    if edit == "trimmed":
        return frames[round(offsets[0] * (len(frames) - kept)) :][:kept]
    if edit == "slower rate":
        return [frames[number] for number in even_numbers(len(frames), kept)]
    return frames


def _with_copies(settings: CalibrateSettings, clip: media.Clip) -> list[tuple[Bytes, Reel]]:
    """Edit a clip, and give the middle frame and the reel of it and of each copy."""
    from datakit.media.video.frames import encode_clip

    read = media.read_frames(clip.part(0, _MAX_FRAMES), max_side=READ_SIDE, grey=True)
    frames = [frame.pixels for frame in read]
    random = np.random.default_rng([settings.seed, zlib.crc32(frames[0].tobytes())])
    made, first = [frames], int(random.integers(len(_CLIP_EDITS)))
    for copy in range(settings.copies):
        edited = _edited_clip(frames, _CLIP_EDITS[(first + copy) % len(_CLIP_EDITS)], random)
        encoded = encode_clip(edited, fps=25, crf=int(random.integers(20, 31)))
        made.append([frame.pixels for frame in media.read_frames(encoded, grey=True)])
    return [(each[len(each) // 2], reel_of(each, len(each))) for each in made]


def _made_clip_groups(
    originals: Manifest, settings: CalibrateSettings
) -> tuple[pl.DataFrame, Integers, Integers]:
    """The hashes, sources and families of each original, followed by its copies."""
    from datakit.media.video.loading import map_clips

    described = []

    def reels() -> Iterator[Reel]:
        make = partial(_with_copies, settings)
        for made in map_clips(originals, make, description="Making copies"):
            described.append(describe_images(Image.fromarray(middle) for middle, _ in made))
            yield from (reel for _, reel in made)

    footage = Footage.of(reels())
    every = np.arange(len(footage))
    sources = joined(len(footage), find_copies(footage, every, every)["first", "second"].rows())
    return pl.concat(described), sources, sources


def pairs_sharing(*keys: ArrayLike | pl.Series) -> int:
    """How many pairs of rows agree in every key.

    >>> pairs_sharing([1, 1, 1, 2], ["a", "a", "b", "b"])
    1
    """
    rows = pl.DataFrame({f"key{index}": key for index, key in enumerate(keys)})
    sizes = rows.group_by(pl.all()).len()["len"].cast(pl.Int64)
    return int((sizes * (sizes - 1) // 2).sum())


def score_groups(
    rule: str, groups: ArrayLike | pl.Series, *, sources: pl.Series, labels: pl.Series
) -> RuleScore:
    """Score groups against the true sources. Any two images in one group count as linked."""
    true, joined, right = (pairs_sharing(*k) for k in ([sources], [groups], [groups, sources]))
    negatives = pairs_sharing(labels) - pairs_sharing(labels, sources)
    false = pairs_sharing(groups, labels) - pairs_sharing(groups, labels, sources)
    meetings = pl.DataFrame({"group": groups, "source": sources}).unique()
    per_group, per_source = (meetings[key].unique_counts() for key in ("group", "source"))
    return RuleScore(
        rule=rule,
        sensitivity=right / true if true else None,
        specificity=1 - false / negatives if negatives else None,
        precision=right / joined if joined else None,
        false_mergers=int((per_group > 1).sum()),
        groups=len(per_group),
        split_sources=int((per_source > 1).sum()),
        sources=len(per_source),
        passes=joined > 0 and right / joined >= SOURCE_PRECISION,
    )
