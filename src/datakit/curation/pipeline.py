"""Curate clips by the rules of Bukva's pipeline (Kvanchiani and others), in their order."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from datakit.augment.derivatives import AugmentRecord
from datakit.curation import clips, crowd, filters
from datakit.curation.filters import Funnel
from datakit.curation.settings import CrowdTables, CurateRecord, CurateSettings
from datakit.errors import InputError
from datakit.ingest.tables.fields import BOX
from datakit.manifest import Manifest, write_manifest
from datakit.manifest.labels import LabelMap
from datakit.media.video.clip import has_clips
from datakit.poses.boxes import CORNERS, hand_boxes
from datakit.poses.samples import POSE_PATH
from datakit.runtime.outputs import refuse_overwrite
from datakit.splits.versions.record import VersionRecord


@dataclass(frozen=True)
class Curated:
    """The curated manifest and its record. `archive` holds any clips converted to another rate."""

    manifest: Manifest
    record: CurateRecord
    archive: Path | None


def curate(
    manifest: Manifest,
    out: Path | str,
    settings: CurateSettings | None = None,
    *,
    tables: CrowdTables | None = None,
    merge: Sequence[Manifest] = (),
    prefer: Collection[str] = (),
) -> Curated:
    """Set aside the clips that fail a rule, each with its reason, and trim and convert the rest.

    Raw files are only read.

    Args:
        manifest: An ingested dataset of clips that is not yet split.
        out: Where to write the curated manifest. Converted clips go in an archive beside it.
        settings: The rules' limits.
        tables: The crowd's exams, votes and intervals, and a detector's hand boxes.
        merge: Further datasets to add.
        prefer: Sample ids to keep wherever a rule chooses among clips, such as frozen ones.

    Returns:
        The written manifest, and the count after each rule.

    Raises:
        InputError: The manifest is frozen or has no clips, a table cannot be read, or `out` would
            overwrite an input.
    """
    out, settings, tables = Path(out), settings or CurateSettings(), tables or CrowdTables()
    archive = out.with_name(f"{out.stem}.converted.zip")
    _check_inputs(manifest, merge, tables, outputs=(out, archive))
    if settings.pose_boxes and all(POSE_PATH not in each.samples for each in (manifest, *merge)):
        remedy = "Run `datakit poses` on it first."
        raise InputError("It has no poses to take boxes from.", remedy=remedy, file=manifest.file)
    funnel = Funnel(manifest, prefer)
    _apply_filters(funnel, tables, settings, merge)
    if settings.no_sign:
        clips.add_no_sign(funnel, settings)
    if settings.trim:
        clips.trim(funnel)
    converted = settings.fps and clips.convert(funnel, archive, settings.fps)
    record = CurateRecord(
        settings=settings, steps=tuple(funnel.steps), notes=tuple(dict.fromkeys(funnel.notes))
    )
    written = write_manifest(_with_new_classes(funnel.manifest).with_record(record), out)
    return Curated(written, record, archive if converted else None)


def _apply_filters(
    funnel: Funnel, tables: CrowdTables, settings: CurateSettings, merge: Sequence[Manifest]
) -> None:
    """Run every rule that rejects. A merged dataset joins after the crowd's, which never saw it."""
    cast = crowd.read_votes(funnel, tables.votes) if tables.votes else None
    exams = crowd.read_exams(tables.exams) if tables.exams else None
    marks = crowd.read_marks(funnel, tables.intervals, settings) if tables.intervals else None
    filters.require_video(funnel)
    filters.filter_quality(funnel, settings)
    judged = next((table["sample_id"] for table in (marks, cast) if table is not None), None)
    filters.drop_duplicates(funnel, settings, judged=judged)
    if cast is not None:
        crowd.apply_votes(funnel, cast, exams, settings)
    if marks is not None:
        crowd.apply_marks(funnel, marks, settings)
    for other in merge:
        filters.merge(funnel, other, settings)
    if merge:
        filters.require_video(funnel)
        filters.drop_duplicates(funnel, settings)
    if settings.duplicates:
        filters.drop_contradictions(funnel)
    # Before the choice of one take, which would otherwise drop a good take for one that fails.
    if tables.boxes:
        crowd.apply_boxes(funnel, crowd.read_boxes(funnel, tables.boxes), settings)
    if settings.pose_boxes:
        boxes = hand_boxes(funnel.manifest.with_samples(funnel.kept))
        boxes = boxes.rename(dict(zip(CORNERS, BOX, strict=True)))
        crowd.apply_boxes(funnel, boxes, settings.model_copy(update={"table_fps": None}))
    if settings.one_per_signer:
        filters.keep_one_per_signer(funnel, settings)


def _with_new_classes(manifest: Manifest) -> Manifest:
    """Add a class for each label that curation has added."""
    own, samples = manifest.label_map, manifest.samples
    labels = pl.concat([samples["label"], samples["labels"].drop_nulls().explode()]).unique()
    return manifest.with_classes(
        LabelMap(names=own.names, sequences=own.sequences).extended(labels).names
    )


def _check_inputs(
    manifest: Manifest, merge: Sequence[Manifest], tables: CrowdTables, *, outputs: Sequence[Path]
) -> None:
    inputs = [path for _, path in tables if path]
    for each in (manifest, *merge):
        file = each.file or each.info.name
        if each.record(VersionRecord) or each.record(AugmentRecord):
            remedy = "Curate the manifest that it was made from, and split the result."
            raise InputError("This is already split and frozen.", remedy=remedy, file=file)
        if not has_clips(each.samples):
            remedy = "Ingest the dataset together with its videos."
            raise InputError("It holds no video clip.", remedy=remedy, file=file)
        ids = each.samples["sample_id"]
        if ids.has_nulls() or not ids.is_unique().all():
            remedy = "Give every row an id of its own."
            raise InputError("Its sample ids are missing or repeat.", remedy=remedy, file=file)
        inputs += each.inputs
    for path in outputs:
        refuse_overwrite(path, *inputs)
