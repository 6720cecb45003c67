"""Preparing an external dataset: joining and auditing its labels, choosing and cropping frames."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import Image

from datakit import media
from datakit.baselines.model import Pixels
from datakit.errors import InputError
from datakit.evaluation.protocols import (
    EVERY_ROW,
    labelled_rows,
    not_scorable,
    unit_codes,
    with_decided_people,
)
from datakit.evaluation.results import AuditCheck
from datakit.evaluation.settings import Crop
from datakit.evaluation.statistics.metrics import Indices
from datakit.manifest import Manifest
from datakit.manifest.ids import connected_groups, first_rows, keys_with_values, known_ids
from datakit.manifest.labels import LabelMap, natural_order
from datakit.manifest.schema import is_augmented
from datakit.media.decoding import decode_depth
from datakit.media.loading import grey_squares
from datakit.media.members import UnreadableMedia
from datakit.media.stores import open_store
from datakit.runtime.progress_bars import progress
from datakit.runtime.text import counted, listed

# The foreground ends this far behind the nearest surface, as a share of that surface's distance:
# about 12 cm for a hand at arm's length, whatever unit the depth map is in.
_FOREGROUND_DEPTH = 0.15
# A square that the foreground half fills.
_SIDE_PER_ROOT_AREA = 2**0.5


@dataclass(frozen=True)
class Joined:
    """The external rows under the training data's label map, and each label's translation."""

    manifest: Manifest
    labels: dict[str, str]
    notes: list[str]


def join_labels(external: Manifest, label_map: LabelMap, given: Mapping[str, str | None]) -> Joined:
    """Translate external labels by name, never by index. One without a match is an error."""
    external = external.usable().filter(~is_augmented())
    external, notes = labelled_rows(external, EVERY_ROW, part="external")
    own = natural_order(external.samples["label"].unique())
    translation = _translation(own, label_map.names, given, external)
    labels = {label: name for label, name in translation.items() if name is not None}
    if not labels:
        raise not_scorable(external, "It has no label in common.", "Translate some with --label.")
    if left_out := [label for label in own if label not in labels]:
        notes.append(f"External labels left out: {listed(left_out)}.")
    samples = external.samples.filter(pl.col("label").is_in(list(labels))).with_columns(
        label=pl.col("label").replace_strict(labels), labels=None
    )
    joined = external.with_samples(samples).with_label_map(LabelMap(names=label_map.names))
    return Joined(joined, labels, notes)


def _translation(
    own: Sequence[str], names: Sequence[str], given: Mapping[str, str | None], external: Manifest
) -> dict[str, str | None]:
    if stray := [label for label in given if label not in own]:
        cause = f"It has no label {listed(map(repr, stray))} to translate."
        raise InputError(cause, remedy=f"Its labels are {listed(own)}.", file=external.file)
    if unknown := [name for name in given.values() if name is not None and name not in names]:
        cause = f"The training data has no label {listed(map(repr, unknown))}."
        raise InputError(cause, remedy=f"Its labels are {listed(names)}.")
    # Case is ignored only where neither dataset tells labels apart by it.
    spellings = Counter(n.casefold() for n in names) | Counter(n.casefold() for n in own)
    by_case = {name.casefold(): name for name in names if spellings[name.casefold()] == 1}
    found = {label: label if label in names else by_case.get(label.casefold()) for label in own}
    if unmatched := [label for label in own if found[label] is None and label not in given]:
        raise InputError(
            f"Its labels {listed(map(repr, unmatched))} are not among the training data's "
            f"({listed(names)}).",
            remedy="Translate each with --label THEIRS=OURS, or leave it out with --skip-label.",
            file=external.file,
        )
    return found | dict(given)


def audit_training_labels(stored: Manifest, trained: Sequence[str], joined: Joined) -> AuditCheck:
    """Check that every joined label was trained on, and that indices follow the map."""
    name = "training labels"
    mapped = pl.col("label").replace_strict(
        {label: index for index, label in enumerate(stored.label_map.names)},
        default=None,
        return_dtype=pl.Int32,
    )
    if wrong := stored.samples.filter(pl.col("label_index") != mapped).height:
        detail = f"label_index disagrees with the label map in {counted(wrong, 'row')}."
        return AuditCheck(name=name, passed=False, detail=detail)
    if absent := natural_order(set(joined.labels.values()) - set(trained)):
        return AuditCheck(name=name, passed=False, detail=f"Never trained on: {listed(absent)}.")
    detail = f"All {len(set(joined.labels.values()))} joined labels were trained on."
    return AuditCheck(name=name, passed=True, detail=detail)


def audit_folders(external: Manifest) -> AuditCheck:
    """Check that a file whose folders name labels lies in its own label's folder."""
    name, aliases = "external folders", external.label_map.aliases
    labels = external.samples["label"].drop_nulls().str.to_lowercase().unique().implode()
    folders = pl.col("path").str.split("/").list.reverse().list.slice(1)
    # Where each subject has a folder, that of the subject 3 or B is not the label's of that name.
    has_own_folder = folders.list.contains(pl.col("signer_id")).fill_null(False).all()
    is_subjects = has_own_folder & pl.col("signer_id").str.to_lowercase().is_in(labels)
    rows = external.samples.drop_nulls(["label", "path"]).select(
        "path",
        pl.col("label").str.to_lowercase(),
        not_labels=is_subjects.cast(pl.UInt32),
        named=folders.list.eval(pl.element().replace(aliases).str.to_lowercase()).list.eval(
            pl.element().filter(pl.element().is_in(labels))
        ),
    )
    named = pl.col("named").list
    rows = rows.filter(named.len() > pl.col("not_labels"))
    if rows.is_empty():
        return AuditCheck(name=name, passed=None, detail="No folder is named after a label.")
    wrong = rows.filter(~named.contains(pl.col("label")))["path"]
    if len(wrong):
        detail = f"In another label's folder: {listed(wrong, most=3)}."
        return AuditCheck(name=name, passed=False, detail=detail)
    detail = f"{counted(len(rows), 'file')} lie in the folder of their label."
    return AuditCheck(name=name, passed=True, detail=detail)


def audit_order(predictions: pl.DataFrame, external: Manifest, joined: Joined) -> AuditCheck:
    """Check that each prediction was scored against the label of its own sample id."""
    own = external.samples.select(
        "sample_id", expected=pl.col("label").replace_strict(joined.labels, default=None)
    )
    rows = predictions.join(own, on="sample_id", how="left")
    wrong = rows.filter(pl.col("label").ne_missing(pl.col("expected"))).height
    detail = f"{len(rows) - wrong:,} of {len(rows):,} predictions carry their own frame's label."
    return AuditCheck(name="prediction order", passed=wrong == 0, detail=detail)


def knows_subjects(samples: pl.DataFrame) -> bool:
    return bool(samples.select(known_ids("signer_id").is_not_null().all()).item())


def subject_codes(samples: pl.DataFrame) -> Indices:
    """Give each row its person's first row where all are known, or else number its widest group."""
    if knows_subjects(samples):
        people = with_decided_people(samples, ["signer_id"])
        return first_rows(connected_groups(samples, people, copies=False)).astype(np.intp)
    return unit_codes(samples, keys_with_values(samples))


def central_positions(length: int, count: int) -> Indices:
    """Choose up to `count` evenly spaced positions in the central half of a sequence.

    >>> central_positions(100, 3).tolist(), central_positions(8, 20).tolist()
    ([33, 50, 66], [2, 3, 4, 5])
    """
    start, width = length // 4, length - 2 * (length // 4)
    count = min(count, width)
    return start + (2 * np.arange(count) + 1) * width // (2 * count)


def central_frames(external: Manifest, count: int) -> Manifest:
    """Keep `count` central frames of each subject's recording of each label, in path order."""
    samples = external.samples
    paths = pl.Enum(natural_order(samples["path"].drop_nulls().unique()))
    sequences = (
        samples.select("label", "recording_id", "row", pl.col("path").cast(paths))
        .with_columns(subject=subject_codes(samples))
        .with_row_index()
        .sort("path", "row")
        .group_by("subject", "label", "recording_id")
        .agg("index")["index"]
    )
    chosen = [rows.to_numpy()[central_positions(len(rows), count)] for rows in sequences]
    return external.with_samples(samples[np.sort(np.concatenate(chosen))])


def depth_names(samples: pl.DataFrame, marker: str) -> pl.Series:
    """Find each frame's depth map: the first companion whose name has `marker`, or null."""
    if "companions" not in samples:
        return pl.repeat(None, len(samples), dtype=pl.String, eager=True)
    marked = pl.element().str.to_lowercase().str.contains(marker.lower(), literal=True)
    return samples["companions"].list.filter(marked).list.first()


def crop_pixels(
    external: Manifest, crops: Sequence[Crop], sizes: Collection[int], *, depth: str
) -> dict[tuple[Crop, int], Pixels]:
    """Make every crop at every size, in one pass over the images."""
    pixels = {(c, s): np.empty((len(external), s, s), np.uint8) for c in crops for s in sizes}
    depths = _depth_maps(external, depth)
    with progress("Cropping", total=len(external)) as advance:
        for row, image in enumerate(media.read_images(external)):
            framed = {"full": image, "centre": centre_crop(image)}
            if "depth" in crops:
                framed["depth"] = depth_crop(image, next(depths))
            for (crop, size), array in pixels.items():
                array[row] = grey_squares([framed[crop]], size)[0]
            advance(1)
    return pixels


def _depth_maps(external: Manifest, marker: str) -> Iterator[NDArray[np.float32]]:
    store = open_store(external.media_path())
    remedy = "Restore the depth map, or leave the depth crop out with --crop."
    for name in depth_names(external.samples, marker):
        if name not in store:
            raise InputError(f"It has no file {name}.", remedy=remedy, file=store.path)
        try:
            yield decode_depth(store.read(name))
        except UnreadableMedia as error:
            raise InputError(f"{name}: {error.reason}.", remedy=remedy, file=store.path) from error


def centre_crop(image: Image.Image) -> Image.Image:
    """Cut the largest square around the image's centre."""
    return _square(image, image.width / 2, image.height / 2, min(image.size))


def depth_crop(image: Image.Image, depth: NDArray[np.floating]) -> Image.Image:
    """Cut a square around the nearest object, or the centre if every depth is 0 (unmeasured)."""
    from scipy import ndimage  # Slow to import, and only this crop needs it.

    measured = depth > 0
    if not measured.any():
        return centre_crop(image)
    nearest = np.percentile(depth[measured], 2)
    parts, _ = ndimage.label(measured & (depth <= nearest * (1 + _FOREGROUND_DEPTH)))
    rows, columns = np.nonzero(parts == np.bincount(parts[parts > 0]).argmax())
    across, down = image.width / depth.shape[1], image.height / depth.shape[0]
    side = _SIDE_PER_ROOT_AREA * np.sqrt(len(rows) * across * down)
    return _square(image, (columns.mean() + 0.5) * across, (rows.mean() + 0.5) * down, side)


def _square(image: Image.Image, x: float, y: float, side: float) -> Image.Image:
    """Cut the square around (x, y), shrunk and moved as little as keeps it inside the image."""
    side = max(1, min(round(side), *image.size))
    left = min(max(round(x - side / 2), 0), image.width - side)
    top = min(max(round(y - side / 2), 0), image.height - side)
    return image.crop((left, top, left + side, top + side))
