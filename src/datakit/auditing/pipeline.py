"""The audit from start to end: read, link, measure, repair, and write the results."""

import html
import json
import shutil
from collections import ChainMap
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import polars as pl
from threadpoolctl import threadpool_limits

from datakit import ingest, lineage
from datakit.auditing import folder as files
from datakit.auditing import leakage as leaks
from datakit.auditing.advice import next_steps
from datakit.auditing.against import OtherDataset, compare_datasets
from datakit.auditing.findings import FINDINGS, FINDINGS_OF_ONE_SET
from datakit.auditing.findings.contamination import contamination_table
from datakit.auditing.findings.finding import Finding, Line, Subject
from datakit.auditing.history import (
    Request,
    keep_split,
    retire_withdrawn_decisions,
    split_to_revise,
)
from datakit.auditing.repair import (
    CleanSplit,
    Repair,
    repair_by_scene,
    repair_split,
    revise_repair,
    unchanged,
    why_no_split,
    without_contamination,
)
from datakit.auditing.report.page import render
from datakit.auditing.settings import AuditSettings
from datakit.auditing.summary import Summary, Verdict, headline, summarise
from datakit.errors import InputError
from datakit.evaluation.analyses.predictions import read_predictions
from datakit.ingest.read import Examined, read_for_verdict
from datakit.lineage.clips.reading import keeping_reels
from datakit.lineage.decisions import find_decisions
from datakit.lineage.images.pictures import GREYS
from datakit.lineage.settings import ALIGN
from datakit.manifest import Manifest, write_manifest
from datakit.manifest.schema import SCENE
from datakit.media.decoding import decoding_many
from datakit.media.extracts import SQUARES, Extract, extracting
from datakit.runtime import caching
from datakit.runtime.cache import remembering
from datakit.runtime.files import atomic_path, write_text
from datakit.runtime.memory import frugal_memory, release_memory
from datakit.runtime.parallel import side_by_side
from datakit.runtime.progress_bars import progress
from datakit.runtime.spreadsheets import write_csv
from datakit.runtime.text import counted
from datakit.scenes.descriptors import DESCRIPTORS
from datakit.scenes.embeddings import NETWORK_CACHE
from datakit.scenes.result import CLIP_CACHE
from datakit.splits import NoHonestSplit
from datakit.splits.versions.withdrawals import find_withdrawals

_MAX_SPLITS_JUDGED = 10


@dataclass(frozen=True, repr=False)
class Audit:
    """A finished audit. It prints as its verdict, and a notebook shows its report.

    Attributes:
        summary: The figures, as `summary.json` holds them.
        folder: Where it was written, if it was.
    """

    path: str
    subject: Subject
    findings: tuple[Finding, ...]
    summary: Summary
    folder: Path | None = None

    @property
    def verdict(self) -> Verdict:
        return self.summary.verdict

    @property
    def manifest(self) -> Manifest:
        """Every sample as published, with its family."""
        return self.subject.manifest

    @property
    def repair(self) -> Repair | None:
        """The split that does not leak with each sample's change, where one exists."""
        return self.subject.repair

    @property
    def repaired(self) -> Manifest | None:
        """The samples under a split that does not leak, where one exists."""
        return self.repair.manifest if self.repair else None

    @property
    def headline(self) -> str:
        return headline(self.subject, self.summary)

    @property
    def lines(self) -> list[Line]:
        """What each finding says and, once the audit is written, the next command."""
        advice = next_steps(self.subject, self.path, self.folder) if self.folder else []
        return self._finding_lines() + advice

    def _finding_lines(self) -> list[Line]:
        return [line for finding in self.findings for line in finding.lines(self.subject)]

    def html(self) -> str:
        """Return the report, as one page that needs nothing else."""
        return render(self.subject, self.findings, self.summary, self._finding_lines())

    def write(self, out: str | Path) -> Self:
        """Write the report, the summary, the manifest and the clean split.

        Args:
            out: A folder. Only an earlier audit's files in it are replaced.

        Returns:
            This audit, with its `folder`.

        Raises:
            InputError: The folder overlaps the dataset, or holds other files of those names.
        """
        folder = Path(out)
        settings, comparison = self.subject.settings, self.subject.comparison
        files.require_audit_folder(folder, *self.manifest.inputs, *settings.other_inputs)
        with progress("Drawing the report"):
            page = self.html()
        summary = json.dumps(self.summary.model_dump(mode="json"), indent=2, ensure_ascii=False)
        # The summary goes first and comes back last, so a folder that has one is whole. Its
        # draft stays open meanwhile, so that audits into one folder take turns.
        with atomic_path(folder / files.SUMMARY) as draft:
            keep_split(folder)
            files.clear(folder)
            if not settings.thumbnails:
                files.remove_cached_pictures(folder)
            if self.subject.linked:
                self.subject.linked.write(folder / files.MANIFEST)
                if settings.stores_index:
                    self._write_index(folder)
            else:
                write_manifest(self.manifest, folder / files.MANIFEST)
            if self.repair:
                write_manifest(self.repair.manifest, folder / files.REPAIRED)
                write_csv(folder / files.CHANGES, self.repair.changes)
            if comparison:
                table = contamination_table(self.subject, comparison)
                write_csv(folder / files.CONTAMINATION, table)
            write_text(folder / files.REPORT, page)
            Request.of(self.path, self.subject.settings).write(folder)
            draft.write_bytes(f"{summary}\n".encode())
        shutil.rmtree(files.kept_folder(folder), ignore_errors=True)
        return replace(self, folder=folder)

    def _write_index(self, folder: Path) -> None:
        from datakit.lineage.index import PictureIndex

        # Linking left the pictures in the cache.
        with caching(folder, Path(self.path).name, tidy=False), progress("Storing the index"):
            index = PictureIndex.of(self.manifest)
        index.write(files.index_folder(folder), folder / files.MANIFEST)

    def __repr__(self) -> str:
        lines = (f"{line.topic:<13}{line.text}" for line in self.lines)
        return "\n".join([f"{self.summary.dataset}: {self.headline}", *lines])

    def _repr_html_(self) -> str:
        # In a frame, so that the report's styles and the notebook's leave each other alone.
        return (
            f'<iframe title="datakit audit" sandbox srcdoc="{html.escape(self.html())}" '
            'style="width: 100%; height: 44rem; border: 0"></iframe>'
        )


def audit(
    path: str | Path,
    settings: AuditSettings | None = None,
    *,
    out: str | Path | None = None,
    on_overview: Callable[[list[tuple[str, str]]], None] | None = None,
    **options: Any,
) -> Audit:
    """Say whether a dataset's test score can be believed, and find a split whose score can.

    Args:
        path: A folder, an archive, a table, a URL or `hf://datasets/OWNER/NAME`.
        settings: Corrections to the layout that is recognised, and the keys to check.
        out: A folder for the report and the clean split. A later audit into it computes only
            what is new.
        on_overview: Called before the slow steps with what was understood of the dataset: a topic
            and a text for each line.
        **options: Fields of `AuditSettings`, such as `pattern`, `columns` or `by`.

    Returns:
        The verdict, its figures and the repaired split. A leak raises nothing.

    Raises:
        InputError: The dataset cannot be read, has nothing to compare, went mostly unread, is
            several datasets, or has a split that is not understood.
    """
    given = {name: value for name, value in options.items() if value is not None}
    settings = AuditSettings.model_validate(
        (settings.model_dump(exclude_unset=True) if settings else {}) | given
    )
    folder = None if out is None else Path(out)
    if folder is not None:
        files.require_audit_folder(folder, Path(path), *settings.other_inputs)
    if settings.predictions:
        # A table that cannot be read should not cost an audit first.
        read_predictions(settings.predictions)
    # The cache holds small copies of the pictures.
    cached = caching(folder, Path(path).name) if folder and settings.thumbnails else nullcontext()
    # Several findings read each of these, also where ingest does not compute them.
    shared = remembering(CLIP_CACHE, NETWORK_CACHE, DESCRIPTORS.name, SQUARES.name)
    with cached, shared, extracting(*_extracts_for(settings)):
        with keeping_reels() if settings.rule == ALIGN else nullcontext():
            dataset = read_for_verdict(str(path), settings, on_overview)
            with progress("Looking for leaks"):
                subject = _examine(str(path), dataset, settings, folder)
        findings = _measure(subject)
    result = Audit(str(path), subject, findings, summarise(subject, findings))
    return result if folder is None else result.write(folder)


def _extracts_for(settings: AuditSettings) -> list[Extract]:
    """What the steps will want of each picture. Of another dataset, only copies are sought."""
    if settings.against:
        return [GREYS]
    return [DESCRIPTORS, SQUARES, *([GREYS] if settings.rule == ALIGN else [])]


def _measure(subject: Subject) -> tuple[Finding, ...]:
    if subject.is_one_set:
        return tuple(kind.measure(subject) for kind in FINDINGS_OF_ONE_SET)

    def measure(*kinds: type[Finding]) -> dict[type[Finding], Finding]:
        found = {}
        for kind in kinds:
            found[kind] = kind.measure(subject)
            release_memory()
        return found

    tasks = [partial(measure, *(kind for kind in FINDINGS if not kind.runs_aside))]
    tasks += [partial(measure, kind) for kind in FINDINGS if kind.runs_aside]
    with progress("Measuring"), frugal_memory():
        # Both threads read these, so they are computed first.
        _ = subject.pictures, subject.embeddings
        # These settings are the whole process's, so neither thread may be the one to restore them.
        with threadpool_limits(1, "blas"), decoding_many():
            found = ChainMap(*side_by_side(tasks))
    return tuple(found[kind] for kind in FINDINGS)


def _examine(path: str, dataset: Examined, settings: AuditSettings, folder: Path | None) -> Subject:
    manifest, unread = dataset.manifest, dataset.unread
    record = manifest.record(ingest.IngestRecord) or ingest.IngestRecord(layout="unknown")
    asked = leaks.resolve_keys(manifest, settings.by)
    # Inferred scenes are judged as a whole, since a few strays on both sides prove nothing.
    by = tuple(key for key in asked if key != SCENE or manifest.samples[SCENE].count())
    withdrawals = find_withdrawals(path, folder or Path())
    if folder:
        retire_withdrawn_decisions(folder, manifest, withdrawals)
    unread = unread.filter(~withdrawals.matches(manifest.with_samples(unread)))
    manifest = manifest.filter(~withdrawals.matches(manifest))
    published = leaks.has_published_split(leaks.with_unread_rows(manifest, unread))
    if settings.predictions and not published:
        raise InputError(
            "The dataset publishes no split, so these predictions have no test samples.",
            remedy="Audit it as you split it: in train and test folders, or with a split column.",
            file=settings.predictions,
        )
    other = OtherDataset.open(settings.against, out=folder) if settings.against else None
    is_one_set = other is not None and not published
    linking = settings.model_copy(update={"scenes": False}) if is_one_set else settings
    linked = _link(manifest, linking, folder) if manifest.samples["sha256"].count() else None
    manifest = linked.manifest if linked else manifest
    comparison = compare_datasets(manifest, other) if other else None

    if published:
        examined = leaks.with_unread_rows(manifest, unread)
    elif is_one_set:
        examined = leaks.as_one_split(manifest)
    else:
        examined = leaks.randomly_split(manifest, seed=settings.seed)
    leakage = leaks.measure_leakage(examined, by, published=published)
    subject = Subject(
        settings, by, manifest, record, linked, examined, leakage, comparison=comparison
    )
    # Recorded people decide where all are known, and so does a choice of keys without scenes.
    is_decided = bool(by) or leaks.knows_every_person(leakage, by)
    if subject.scenes and (SCENE in asked or not is_decided):
        held_out = (each.split for each in leakage.exposures[:_MAX_SPLITS_JUDGED])
        crossings = tuple(subject.scenes.crossing(examined.samples, name) for name in held_out)
        subject = replace(subject, scene_crossings=crossings)
    is_contaminated = comparison is not None and not comparison.matches.is_empty()
    if not (is_contaminated or (published and (leakage.leaking or subject.shares_scenes))):
        record.require_most_read(manifest.info.name)
        if not is_one_set:
            _require_evidence(manifest, leakage, record)
    earlier = split_to_revise(folder, Request.of(path, settings), manifest) if folder else None
    subject = _with_repair(subject, unread, earlier)
    if not (subject.repair and dataset.wrapper):
        return subject
    # People join these paths to the folder that they gave.
    changes = subject.repair.changes.with_columns(path=dataset.wrapper + pl.col("path"))
    return replace(subject, repair=replace(subject.repair, changes=changes))


def _link(manifest: Manifest, settings: AuditSettings, folder: Path | None) -> lineage.LinkResult:
    decisions = find_decisions(folder) if folder else None
    return lineage.link(manifest, settings.for_linking, decisions=decisions)


def _require_evidence(
    manifest: Manifest, leakage: leaks.Leakage, record: ingest.IngestRecord
) -> None:
    if len(manifest) < 2:
        remedy = "An audit compares samples. Give the whole dataset's folder or archive."
        cause = f"It holds {counted(len(manifest), 'sample')}."
        raise InputError(cause, remedy=remedy, file=manifest.info.name)
    if not manifest.samples["pixel_sha256"].count() and set(leakage.keys) <= {"lineage_id"}:
        raise InputError(
            "It has neither images nor group ids, so nothing can be checked.",
            remedy="\n".join(map(str, record.hints))
            or "Audit it together with its media, or name a column with --by.",
            file=manifest.info.name,
        )


def _with_repair(
    subject: Subject, unread: pl.DataFrame, earlier: tuple[Manifest, CleanSplit] | None
) -> Subject:
    """Add the clean split, close to any `earlier` one, or the reason why there is none."""
    manifest, seed = leaks.with_hashes_of(subject.manifest, unread), subject.settings.seed
    # Where a whole split has no files, the samples that are here need a split of their own.
    published = leaks.has_published_split(manifest)
    leakage = subject.leakage_to_remove.model_copy(update={"published": published})
    try:
        with progress("Finding a clean split"):
            if subject.is_one_set:
                manifest = leaks.as_one_split(manifest)
                repair = unchanged(manifest)
            elif earlier and (revised := revise_repair(manifest, leakage, *earlier, seed=seed)):
                repair = revised
            elif subject.parts_scenes:
                repair = repair_by_scene(
                    manifest, leakage, is_shared=subject.shares_scenes, seed=seed
                )
            else:
                repair = repair_split(manifest, leakage, seed=seed)
    except NoHonestSplit as error:
        return replace(subject, no_repair=why_no_split(manifest, leakage) or error.cause)
    if comparison := subject.comparison:
        ids, other = comparison.matches["sample_id"], comparison.other.name
        if (kept := without_contamination(manifest, repair, ids, other=other)) is None:
            return replace(subject, no_repair=f"Every usable sample is also in {other}.")
        repair = kept
    absent = unread.join(manifest.samples, on="sample_id", how="anti", maintain_order="left")
    return replace(subject, repair=repair.without(absent))
