"""Lay a split out as files, whole or not at all."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from datakit import checks
from datakit.checks.output import report_text
from datakit.checks.settings import project_settings
from datakit.errors import CheckFailed, InputError
from datakit.ingest.record import ObjectClasses
from datakit.layouts.annotations import has_boxes, lost_keys, object_classes, write_coco, write_yolo
from datakit.layouts.files import (
    companion_stem,
    copy_companions,
    copy_media,
    make_class_folders,
)
from datakit.layouts.masks import MaskClasses, is_drawn, write_masks
from datakit.manifest import Manifest
from datakit.manifest.schema import TRAIN, has_masks, is_augmented, split_sizes
from datakit.media.export_names import folder_names
from datakit.media.video.clip import has_clips, is_clip
from datakit.runtime.files import atomic_folder, write_text
from datakit.runtime.outputs import files_in, refuse_overwrite, require_replaceable
from datakit.runtime.spreadsheets import write_csv
from datakit.runtime.text import counted, listed

LAYOUTS = ("folders", "yolo", "coco", "masks", "csv")

_ANNOTATORS = {"yolo": write_yolo, "coco": write_coco}
_FIRST = ("path", "split", "label", "label_index", "sample_id")
# Always present, so that reading the export back recognises its table.
_LINEAGE = ("source_id", "source_basis", "signer_id", "signer_basis", "lineage_id")
_MEASURED = (
    *("media_root", "sha256", "pixel_sha256", "preview_sha256", "mask_sha256"),
    *("phash", "dct_hash", "blank"),
)

# Not leaks, but signs that rows were edited after datakit wrote them.
_ALTERED = (
    *("ids-known", "ids-unique", "labels-mapped", "label-index"),
    *("derivative-split", "derivative-label"),
)

RECEIPT = ".datakit-layout.json"
# What YOLO's loader leaves behind, and makes again.
_DISPOSABLE = re.compile(r"labels/[^/]+\.cache")


@dataclass(frozen=True)
class LayoutExport:
    """What was written: the samples in each part, those left out, and what to tell the user."""

    format: str
    splits: Mapping[str, int]
    left_out: int
    notes: Sequence[str]


def _exported(manifest: Manifest, *, with_boxes: bool) -> Manifest:
    # A derivative is never tested on, and its parent's boxes do not follow the edit.
    trainable = (pl.col("split") == TRAIN) & (not with_boxes)
    kept = manifest.usable().filter(pl.col("split").is_not_null(), ~is_augmented() | trainable)
    if not len(kept):
        raise InputError(
            "No sample has a part.",
            remedy="Give a version that `datakit split` or `datakit audit` wrote.",
            file=manifest.file,
        )
    return kept.with_samples(kept.samples.sort("media_root", "path", "row", "sample_id"))


def _as_json(column: pl.Series) -> pl.Series:
    values = (
        v if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in column.to_list()
    )
    return pl.Series(column.name, list(values), pl.String)


def _table(samples: pl.DataFrame, *, with_objects: bool) -> pl.DataFrame:
    omitted = {*_FIRST, *_LINEAGE, *_MEASURED, *([] if with_objects else ["objects"])}
    further = [c for c in samples if c.name not in omitted and c.count() and c.dtype != pl.Binary]
    columns = [*samples.select(*_FIRST, *_LINEAGE), *further]
    return pl.DataFrame([_as_json(c) if c.dtype.is_nested() else c for c in columns])


def _mask_targets(samples: pl.DataFrame, paths: pl.Series) -> pl.Series:
    """Where each mask goes as a PNG. A scan's mask is copied, as its header places it in space."""
    targets = [
        f"{companion_stem(path)}.png" if mask and is_drawn(mask) else None
        for path, mask in zip(paths, samples["mask_path"], strict=True)
    ]
    return pl.Series(targets, dtype=pl.String)


def _write(folder: Path, manifest: Manifest, format: str, classes: MaskClasses | None) -> list[str]:
    samples = manifest.samples
    splits = folder_names(split_sizes(samples))
    if format == "folders":
        places, notes = make_class_folders(folder, manifest, splits)
    else:
        places, notes = "images/" + samples["split"].replace(splits), []
    paths = copy_media(folder, manifest, places)
    samples = samples.with_columns(paths, original_path="path", original_row="row").drop("row")
    if has_clips(manifest.samples):
        # Each span is now a whole file, which must not be cut again when it is read back.
        spans = {name: f"original_{name}" for name in ("span_start", "span_end")}
        samples = samples.drop("file_sha256", *spans.values(), strict=False).rename(spans)
    masks = None
    if classes:
        masks = _mask_targets(samples, paths)
        notes += write_masks(folder, manifest, masks, classes)
        # The values have changed.
        samples = samples.drop("mask_classes") if classes.indices else samples
    elif has_masks(samples):
        notes.append("The masks are copied to annotations/. --format masks suits their loaders.")
    if "companions" in samples or has_masks(manifest.samples):
        samples = samples.with_columns(copy_companions(folder, manifest, paths, written=masks))
    if annotate := _ANNOTATORS.get(format):
        notes += annotate(folder, samples, splits, object_classes(manifest))
    elif names := manifest.label_map.names:
        write_text(folder / "classes.txt", "".join(" ".join(n.splitlines()) + "\n" for n in names))
    notes += lost_keys(manifest.record(ObjectClasses) or ObjectClasses(names={}), format)
    write_csv(folder / "samples.csv", _table(samples, with_objects=format not in _ANNOTATORS))
    write_receipt(folder)
    return notes


def export_layout(
    manifest: Manifest, out: Path | str, format: str, *, allow_leaky: bool = False
) -> LayoutExport:
    """Write each sample with a part to `out`, as `folders`, `yolo`, `coco`, `masks` or `csv`.

    Args:
        manifest: The samples, with their parts. If none has one, all go into `train`. Their files
            are copied byte for byte.
        out: A folder that is new or empty, or an earlier export, which is replaced.
        format: The layout.
        allow_leaky: Lay it out even if it leaks or was altered.

    Returns:
        The size of each part, and notes that name whatever the layout cannot hold.

    Raises:
        CheckFailed: The split leaks or was altered.
        InputError: `out` holds other files, a sample's file has changed, or the samples do not
            suit the layout.
    """
    if format not in LAYOUTS:
        raise InputError(f"There is no layout {format!r}.", remedy=f"Use {listed(LAYOUTS)}.")
    out = Path(out)
    refuse_overwrite(out, *manifest.inputs)
    refuse_foreign_files(out)
    with_boxes = has_boxes(manifest.samples)
    notes = []
    if not manifest.samples["split"].count():
        # One part cannot leak, and data too small to divide can still be converted.
        manifest = manifest.with_samples(manifest.samples.with_columns(split=pl.lit(TRAIN)))
        notes.append("No sample has a part, so all are in train. `datakit split` holds some out.")
        allow_leaky = True
    kept = _exported(manifest, with_boxes=with_boxes)
    doubts = [] if allow_leaky else pass_gate(manifest)
    unmeasured = len(kept.filter(pl.col("width").is_null() | is_clip()))
    if format in _ANNOTATORS and unmeasured:
        raise InputError(
            f"{format.upper()} is for images, and {counted(unmeasured, 'sample')} had none.",
            remedy="Export with --format folders or --format csv.",
            file=manifest.file,
        )
    if format == "masks" and not has_masks(kept.samples):
        raise InputError(
            "No sample has a mask.",
            remedy="Export with --format folders. If the dataset has masks, ingest it again.",
            file=manifest.file,
        )
    if format == "yolo" and not with_boxes:
        format = "folders"
        notes.append("There are no boxes, so this is YOLO's layout for classification: folders.")
    elif format == "coco" and not with_boxes:
        notes.append("There are no boxes, so each annotation is a category without a bbox.")
    # From every sample, so that setting some aside renumbers no class.
    classes = MaskClasses.of(manifest) if format == "masks" else None
    with atomic_folder(out) as draft:
        notes += _write(draft, kept, format, classes)
        # Again, because a long export leaves time to put something there.
        refuse_foreign_files(out)
    notes += doubts
    return LayoutExport(format, split_sizes(kept.samples), len(manifest) - len(kept), notes)


def pass_gate(manifest: Manifest) -> list[str]:
    """Refuse a leak or an alteration. Returns the gate's other failures, as notes."""
    settings = project_settings(manifest.file) if manifest.file else checks.CheckSettings()
    built_in = settings.model_copy(update={"expectations": ()})
    name = manifest.file.as_posix() if manifest.file else None
    report = checks.check_manifest(manifest, settings=built_in, name=name, engine="polars")
    if any(finding.leak or finding.check in _ALTERED for finding in report.failures):
        raise CheckFailed(
            f"It leaks or was altered, so it is not laid out.\n{report_text(report)}",
            remedy="To lay it out all the same, add --allow-leaky.",
            file=manifest.file,
        )
    return [f"Fails the check '{each.title}'. {each.message}" for each in report.failures]


def write_receipt(folder: Path) -> None:
    text = json.dumps(sorted(files_in(folder)), indent=0)
    (folder / RECEIPT).write_text(text + "\n", encoding="utf-8", newline="\n")


def refuse_foreign_files(folder: Path) -> None:
    try:
        ours = {RECEIPT, *json.loads((folder / RECEIPT).read_bytes())}
    except (OSError, ValueError, TypeError, RecursionError):
        ours = set()
    require_replaceable(
        folder, writer="such export", owns=lambda name: name in ours or _DISPOSABLE.fullmatch(name)
    )
