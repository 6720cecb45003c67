"""The audit, step by step."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from datakit import evaluation, ingest, lineage
from datakit.auditing import leakage as leaks
from datakit.auditing.mending import Mended, mend
from datakit.auditing.result import Audit
from datakit.auditing.summary import Baselines, Leakage, Summary, Verdict
from datakit.auditing.worth import measure_worth
from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.runtime import counted, progress, refuse_overwrite
from datakit.splits import NoHonestSplit, find_withdrawals

_CALIBRATION_IMAGES = 150


def audit(
    path: str | Path,
    *,
    out: str | Path | None = None,
    pattern: str | None = None,
    columns: Mapping[str, str] | None = None,
    splits: Mapping[str, str] | None = None,
    by: Sequence[str] = (),
    thumbnails: bool = True,
    seed: int = 0,
) -> Audit:
    """Say whether a dataset's test score can be believed, and find a split whose score can.

    `path` is a folder, an archive, a table or `hf://datasets/OWNER/NAME`. `pattern`, `columns`
    and `splits` correct the layout that is recognised, and `by` the keys that must not cross.
    With `out`, the report and the repaired split are written there.
    """
    folder = None if out is None else Path(out)
    if folder is not None:
        refuse_overwrite(folder, Path(path))
    settings = ingest.IngestSettings(
        pattern=pattern, columns=dict(columns or {}), splits=dict(splits or {})
    )
    manifest = ingest.read_dataset(path, settings)
    withdrawn = find_withdrawals(path, folder or Path()).matches(manifest.samples)
    by = leaks.resolve_keys(manifest, [by] if isinstance(by, str) else by)
    decisions = folder / lineage.DECISIONS_FILE if folder else None
    linked = lineage.link(
        manifest.filter(~withdrawn),
        lineage.LinkSettings(),
        decisions=decisions if decisions and decisions.is_file() else None,
    )
    result = _judge(linked, by, thumbnails=thumbnails, seed=seed)
    return result if folder is None else result.write(folder)


def _judge(linked: lineage.LinkResult, by: Sequence[str], *, thumbnails: bool, seed: int) -> Audit:
    manifest = linked.manifest
    record = manifest.record(ingest.IngestRecord) or ingest.IngestRecord(layout="unknown")
    published = leaks.has_published_split(manifest)
    examined = manifest if published else leaks.randomly_split(manifest, seed=seed)
    leakage = leaks.measure_leakage(examined, by, published=published)
    _require_evidence(manifest, leakage)
    mended: Mended | None = None
    baselines: Baselines | None = None
    no_clean_split = no_score = None
    try:
        with progress("Finding a clean split"):
            mended = mend(manifest, leakage, seed=seed)
        no_score = _why_unscorable(manifest)
        if no_score is None:
            with progress("Fitting quick baselines"):
                baselines = measure_worth(examined, mended, leakage, seed=seed)
    except NoHonestSplit as error:
        no_clean_split, no_score = error.cause, "No honest split exists to score it on."
    except evaluation.NotScorable as error:
        no_score = error.cause
    summary = Summary(
        verdict=_verdict(leakage, record, by),
        dataset=manifest.info.name,
        samples=len(manifest),
        labels=len(manifest.label_map.names),
        leakage=leakage,
        clean=mended.summary if mended else None,
        no_clean_split=no_clean_split,
        baselines=baselines,
        no_score=no_score,
        unchecked=_unchecked(manifest, leakage, record),
        ingest=record,
        link=linked.record,
        calibration=_calibration(manifest, seed=seed),
    )
    return Audit(summary, linked, examined, mended, thumbnails)


def _undecoded(manifest: Manifest) -> int:
    return manifest.samples["pixel_sha256"].null_count()


def _people_keys(leakage: Leakage) -> list[str]:
    return [key for key in leakage.keys if key not in (*leaks.FAMILY_KEYS, "recording_id")]


def _open_hints(record: ingest.IngestRecord, leakage: Leakage) -> list[ingest.Hint]:
    return [hint for hint in record.hints if hint.column not in leakage.keys]


def _require_evidence(manifest: Manifest, leakage: Leakage) -> None:
    if len(manifest) < 2:
        remedy = "An audit compares samples. Give the whole dataset's folder or archive."
        cause = f"It holds {counted(len(manifest), 'sample')}."
        raise InputError(cause, remedy=remedy, file=manifest.info.name)
    recorded = [key for key in leakage.keys if key != "lineage_id"]
    if _undecoded(manifest) == len(manifest) and not recorded:
        raise InputError(
            "It has neither images nor group ids, so nothing can be checked.",
            remedy="Audit it together with its media, or name a column with --by.",
            file=manifest.info.name,
        )


def _verdict(leakage: Leakage, record: ingest.IngestRecord, by: Sequence[str]) -> Verdict:
    if not leakage.published:
        return Verdict.NO_SPLIT
    if leakage.leaking:
        return Verdict.LEAKS
    vouching = [key for key in by or _people_keys(leakage) if key not in leaks.FAMILY_KEYS]
    complete = vouching and not any(leakage.overlaps[key].unknown_rows for key in vouching)
    suspected = any(hint.field == "signer_id" for hint in _open_hints(record, leakage))
    return Verdict.CLEAN if complete and not suspected else Verdict.PEOPLE_UNKNOWN


def _why_unscorable(manifest: Manifest) -> str | None:
    if 2 * _undecoded(manifest) > len(manifest):
        return "Most samples have no image here to fit a baseline on."
    return None


def _unchecked(
    manifest: Manifest, leakage: Leakage, record: ingest.IngestRecord
) -> tuple[str, ...]:
    gaps = []
    if not _people_keys(leakage) and "signer_id" not in leakage.overlaps:
        gaps.append("Nothing says who is in each sample, so one person may be on both sides.")
    for key in leakage.keys:
        if key not in leaks.FAMILY_KEYS and (rows := leakage.overlaps[key].unknown_rows):
            gaps.append(f"{key} is unknown for {counted(rows, 'sample')}.")
    gaps += [f"{key} crosses the splits, and --by left it out." for key in leakage.uncovered]
    gaps += [f"{hint}." for hint in _open_hints(record, leakage)]
    if undecoded := _undecoded(manifest):
        gaps.append(
            f"Edited copies were not sought for {counted(undecoded, 'sample')} without an image."
        )
    if leakage.published and (unsplit := manifest.samples["split"].null_count()):
        gaps.append(f"No split is published for {counted(unsplit, 'sample')}.")
    if record.damaged:
        gaps.append(f"{counted(len(record.damaged), 'corrupt or missing file')} could not be read.")
    return tuple(gaps)


def _calibration(manifest: Manifest, *, seed: int) -> lineage.Calibration | None:
    pictured = manifest.filter(pl.col("pixel_sha256").is_not_null(), ~pl.col("blank"))
    if len(pictured) < 2:
        return None
    return lineage.calibrate(
        pictured, lineage.CalibrateSettings(images=_CALIBRATION_IMAGES, seed=seed)
    )
