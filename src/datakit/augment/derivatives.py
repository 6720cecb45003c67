"""Write the derivatives of a frozen version's images and clips, each in its parent's part."""

import hashlib
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import Image

from datakit import media as files
from datakit import splits
from datakit.augment.edits import AugmentSettings, Move, derive, derive_copy, encode, moved_mask
from datakit.errors import InputError
from datakit.manifest import Manifest, write_manifest
from datakit.manifest.ids import sample_ids
from datakit.manifest.model import Record
from datakit.manifest.schema import DERIVED, FOLD_NAME, MASK_COLUMNS, TRAIN, has_masks
from datakit.manifest.storage import read_manifest
from datakit.media.decoding import decode_image
from datakit.media.describing import describe_images
from datakit.media.loading import map_images
from datakit.media.masks import Classes, Mask, encode_mask, read_masks
from datakit.media.stores import open_store
from datakit.media.video.clip import Video, is_clip, with_clip_columns
from datakit.poses.samples import are_keypoints
from datakit.runtime.files import atomic_folder, atomic_path
from datakit.runtime.outputs import refuse_overwrite
from datakit.runtime.paths import as_path
from datakit.runtime.text import listed
from datakit.splits.versions.record import VersionRecord, record_of

# They describe the parent's file or its geometry, and would be wrong for an edited copy.
_NOT_INHERITED = (
    *("row", "companions", *MASK_COLUMNS, "objects"),
    *("box_left", "box_top", "box_right", "box_bottom"),
)

_SIGN = ("sign_start", "sign_end")

AddFile = Callable[[str, bytes], None]


class AugmentRecord(Record):
    """Marks an augmented manifest, and names the frozen version that it extends."""

    section: ClassVar[str] = "augment"

    version: VersionRecord
    settings: AugmentSettings


@dataclass(frozen=True)
class Augmented:
    """The augmented manifest, the archive of its new media, and the number of derivatives."""

    manifest: Manifest
    archive: Path
    derivatives: int


def augment(
    version: Path | str,
    out: Path | str,
    settings: AugmentSettings | None = None,
    *,
    media: Path | str | None = None,
) -> Augmented:
    """Make edited copies of a frozen version's training samples, each in its parent's part.

    Under folds every row is edited, and evaluation leaves out the derivatives of the tested fold.

    Args:
        version: A frozen version or its folder.
        out: Where to write the version's rows and their derivatives. New media goes beside it.
        settings: The number of copies, and the edits' strengths.
        media: The dataset's folder or archive, if it has moved.

    Returns:
        The written manifest, and the archive of the new media.

    Raises:
        CheckFailed: The frozen version was altered.
        InputError: It is not frozen, has no training part, or holds only keypoints.
    """
    version, out = Path(version), Path(out)
    opened = splits.open_manifest(version, media=as_path(media) if media else None)
    [made] = augment_together({out: opened}, derived_archive(out), settings or AugmentSettings())
    return made


def augment_together(
    versions: Mapping[Path, Manifest], archive: Path, settings: AugmentSettings
) -> list[Augmented]:
    """Augment splits of the same samples, each into the manifest at its key, with one archive.

    A derivative depends on its parent and the settings alone, so it is made and stored once.
    """
    parents = [_parents(version, settings) for version in versions.values()]
    for out, version in versions.items():
        inputs = [version.file.parent] if version.file else []
        for path in (out, archive):
            refuse_overwrite(path, *inputs, version.media_path())
    everyone = pl.concat([each.samples for each in parents], how="diagonal_relaxed")
    made = _write_derivatives(
        parents[0].with_samples(everyone.unique("sample_id", keep="first")), archive, settings
    )
    return [
        _write_augmented(version, [_with_inherited(m, own) for m in made], out, archive, settings)
        for (out, version), own in zip(versions.items(), parents, strict=True)
    ]


def _parents(version: Manifest, settings: AugmentSettings) -> Manifest:
    """The samples of a frozen version that get derivatives."""
    record = version.record(VersionRecord)
    if record is None or version.file is None:
        raise InputError(
            "This is not a frozen version. Copies made before splitting end up on both sides.",
            remedy="Freeze a split with `datakit split`, and augment that.",
            file=version.file,
        )
    if settings.copies and are_keypoints(version.samples):
        raise InputError(
            "Its samples are keypoints, which ST-GCN shears and rotates as it trains.",
            remedy="Train on the version itself. In params.yaml, set `augment: {copies: 0}`.",
            file=version.file,
        )
    # Equal images get equal edits, and blank ones may lie in several folds.
    return version.usable().filter(
        pl.col("split").is_in(_trained_on(record.splits, version.file)),
        ~pl.col("blank").fill_null(False),
        pl.lit(settings.copies > 0),
    )


def _write_augmented(
    version: Manifest,
    derivatives: list[pl.DataFrame],
    out: Path,
    archive: Path,
    settings: AugmentSettings,
) -> Augmented:
    assert version.file is not None
    # As frozen, so that the gate can compute the version's fingerprint from these rows again.
    frozen = read_manifest(version.file).samples
    manifest = (
        version.with_samples(pl.concat([frozen, *derivatives], how="diagonal_relaxed"))
        .without_record(VersionRecord)
        .with_record(AugmentRecord(version=record_of(version), settings=settings))
        .with_media(archive, root=DERIVED)
    )
    return Augmented(write_manifest(manifest, out), archive, len(manifest) - len(frozen))


def _trained_on(names: Sequence[str], version: Path) -> list[str]:
    chosen = [TRAIN] if TRAIN in names else list(filter(FOLD_NAME.fullmatch, names))
    if not chosen:
        raise InputError(
            f"It has no training part, only {listed(names)}, and held-out samples are not edited.",
            remedy="Augment a version that has a part called train, or folds.",
            file=version,
        )
    return chosen


def derived_archive(manifest: Path) -> Path:
    """Where the derivatives of an augmented manifest lie."""
    return manifest.with_name(f"{manifest.stem}.derived.zip")


def _write_derivatives(
    parents: Manifest, archive: Path, settings: AugmentSettings
) -> list[pl.DataFrame]:
    parents = parents.with_samples(parents.samples.sort("path", "row"))
    stills, clips = parents.filter(~is_clip()), parents.filter(is_clip())
    with file_writer(archive) as add:
        images = _write_images(stills, iter(_ids(stills, settings)), add, settings)
        written = _write_clips(clips, _ids(clips, settings), add, settings)
    made = [(pl.concat(images), stills)] if images else []
    if len(clips):
        made.append((_describe_clips(written, archive), clips))
    return [
        own.with_columns(_names(some, settings)["parent_id"], media_root=pl.lit(DERIVED))
        for own, some in made
    ]


def _names(parents: Manifest, settings: AugmentSettings) -> pl.DataFrame:
    return parents.samples.select(
        parent_id="sample_id", copy=pl.int_ranges(pl.repeat(settings.copies, pl.len()))
    ).explode("copy")


def _ids(parents: Manifest, settings: AugmentSettings) -> list[str]:
    names = _names(parents, settings)
    return sample_ids((f"{DERIVED}/{name}" for name in names["parent_id"]), names["copy"])


def _with_inherited(own: pl.DataFrame, parents: Manifest) -> pl.DataFrame:
    """Keep the derivatives of `parents`, each with its parent's split, label and other columns."""
    inherited = parents.samples.drop(*own.columns, *_NOT_INHERITED, strict=False)
    inherited = inherited.with_columns(parent_id=parents.samples["sample_id"])
    return own.join(inherited, on="parent_id").sort("sample_id")


def _write_images(
    parents: Manifest, ids: Iterator[str], add: AddFile, settings: AugmentSettings
) -> list[pl.DataFrame]:
    made, edit = [], partial(_edit_batch, settings)
    masks = (mask for mask in read_masks(parents) for _ in range(settings.copies))
    for described, encoded, moves in map_images(parents, edit, description="Augmenting"):
        own_ids = list(islice(ids, len(encoded)))
        paths = [name + suffix for name, (_, suffix) in zip(own_ids, encoded, strict=True)]
        for path, (data, _) in zip(paths, encoded, strict=True):
            add(path, data)
        described = described.with_columns(sample_id=pl.Series(own_ids), path=pl.Series(paths))
        if has_masks(parents.samples):
            described = described.hstack(_write_masks(described, moves, masks, add))
        made.append(described)
    return made


def _write_masks(
    derivatives: pl.DataFrame,
    moves: Sequence[Sequence[Move]],
    masks: Iterator[Classes | None],
    add: AddFile,
) -> pl.DataFrame:
    """Move each parent's mask as its derivative was moved, and return the mask columns."""
    rows: list[tuple[object, ...]] = []
    sizes = derivatives.select("sample_id", "width", "height").iter_rows()
    for (name, width, height), own in zip(sizes, moves, strict=True):
        # A volume's derivative is one slice, which its mask does not fit.
        if (pixels := next(masks)) is None or pixels.ndim > 2:
            rows.append((None,) * 4)
            continue
        moved, path = Mask(moved_mask(pixels, own, (width, height))), f"masks/{name}.png"
        add(path, data := encode_mask(moved.pixels))
        rows.append((path, hashlib.sha256(data).hexdigest(), moved.classes, [path]))
    return pl.DataFrame(rows, {**MASK_COLUMNS, "companions": pl.List(pl.String)}, orient="row")


def _edit_batch(
    settings: AugmentSettings, images: list[Image.Image]
) -> tuple[pl.DataFrame, list[tuple[bytes, str]], list[tuple[Move, ...]]]:
    derivatives = [
        derivative
        for image in images
        for derivative in derive(image, hashlib.sha256(image.tobytes()).hexdigest(), settings)
    ]
    encoded = [encode(derivative.image) for derivative in derivatives]
    stored = (
        derivative.image if suffix == ".png" else decode_image(data)
        for derivative, (data, suffix) in zip(derivatives, encoded, strict=True)
    )
    described = describe_images(stored).with_columns(
        sha256=pl.Series(hashlib.sha256(data).hexdigest() for data, _ in encoded),
        transform=pl.Series(derivative.transform for derivative in derivatives),
    )
    return described, encoded, [derivative.moves for derivative in derivatives]


def _write_clips(
    parents: Manifest, ids: list[str], add: AddFile, settings: AugmentSettings
) -> pl.DataFrame:
    """Add each parent's copies, and return their ids, paths, edits and sign intervals."""
    from datakit.media.video.loading import map_clips

    paths, transforms = [f"{name}.mp4" for name in ids], []
    made = map_clips(parents, partial(_copies, settings), description="Augmenting")
    for path, (data, transform) in zip(paths, chain.from_iterable(made), strict=True):
        add(path, data)
        transforms.append(transform)
    signs = with_clip_columns(parents.samples).select(_SIGN)
    own = pl.DataFrame({"sample_id": ids, "path": paths, "transform": transforms})
    return own.hstack(signs[np.arange(len(signs)).repeat(settings.copies)])


def _describe_clips(written: pl.DataFrame, archive: Path) -> pl.DataFrame:
    """Describe the clips that were written, once their archive is complete."""
    from datakit.media.video.describing import describe_clips

    store = open_store(archive)
    clips = [
        files.Clip(Video(store.member(path), path), sign=None if None in sign else sign)
        for path, sign in zip(written["path"], written.select(_SIGN).rows(), strict=True)
    ]
    return describe_clips(clips).drop("problem").hstack(written.drop(_SIGN))


def _copies(settings: AugmentSettings, clip: files.Clip) -> list[tuple[bytes, str]]:
    from datakit.media.video.frames import encode_clip, frame_rate, frames_at

    first = Image.fromarray(frames_at(clip, [0])[0])
    name = hashlib.sha256(first.tobytes()).hexdigest()

    def edited(copy: int) -> Iterator[NDArray[np.uint8]]:
        for frame in files.read_frames(clip):
            image = Image.fromarray(frame.pixels)
            yield np.asarray(derive_copy(image, name, copy, settings, frame=frame.number + 1).image)

    return [
        (
            encode_clip(edited(copy), fps=frame_rate(clip)),
            derive_copy(first, name, copy, settings, frame=1).transform,
        )
        for copy in range(settings.copies)
    ]


@contextmanager
def file_writer(path: Path) -> Iterator[AddFile]:
    """Yield `add(name, data)`, which fills a new zip or folder, as the suffix of `path` says."""
    if path.suffix == ".zip":
        with atomic_path(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            # A bare ZipInfo has a fixed date, so the same files give the same archive.
            yield lambda name, data: archive.writestr(zipfile.ZipInfo(name), data)
        return
    with atomic_folder(path) as folder:

        def add(name: str, data: bytes) -> None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)

        yield add
