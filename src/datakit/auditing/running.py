"""The audit, step by step."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from datakit import evaluation, ingest, lineage
from datakit.auditing import judging
from datakit.auditing import leakage as leaks
from datakit.auditing.mending import Mended, mend
from datakit.auditing.result import Audit
from datakit.auditing.summary import Baselines, Summary
from datakit.auditing.worth import measure_worth
from datakit.manifest import Manifest
from datakit.runtime import progress, refuse_overwrite
from datakit.splits import NoHonestSplit, find_withdrawals

_CALIBRATION_IMAGES = 150


def audit(
    path: str | Path,
    *,
    out: str | Path | None = None,
    pattern: str | None = None,
    columns: Mapping[str, str] | None = None,
    splits: Mapping[str, str] | None = None,
    tables: Sequence[str] = (),
    preset: str | None = None,
    config: str | None = None,
    by: Sequence[str] = (),
    thumbnails: bool = True,
    seed: int = 0,
) -> Audit:
    """Say whether a dataset's test score can be believed, and find a split whose score can.

    `path` is a folder, an archive, a table or `hf://datasets/OWNER/NAME`. The options of
    `IngestSettings` correct the layout that is recognised, and `by` the keys that must not cross.
    With `out`, the report and the repaired split are written there.
    """
    folder = None if out is None else Path(out)
    if folder is not None:
        refuse_overwrite(folder, Path(path))
    settings = ingest.IngestSettings(
        pattern=pattern,
        columns=dict(columns or {}),
        splits=dict(splits or {}),
        tables=tuple(tables),
        preset=preset,
        config=config,
    )
    manifest = ingest.read_dataset(path, settings)
    withdrawn = find_withdrawals(path, folder or Path()).matches(manifest.samples)
    by = leaks.resolve_keys(manifest, [by] if isinstance(by, str) else by)
    manifest = manifest.filter(~withdrawn)
    linked = _link(manifest, folder) if manifest.samples["sha256"].count() else None
    summary, examined, mended = _judge(linked.manifest if linked else manifest, by, seed=seed)
    result = Audit(
        summary, linked.manifest if linked else manifest, linked, examined, mended, thumbnails
    )
    return result if folder is None else result.write(folder)


def _link(manifest: Manifest, folder: Path | None) -> lineage.LinkResult:
    decisions = folder / lineage.DECISIONS_FILE if folder else None
    return lineage.link(manifest, decisions=decisions if decisions and decisions.exists() else None)


def _judge(
    manifest: Manifest, by: Sequence[str], *, seed: int
) -> tuple[Summary, Manifest, Mended | None]:
    record = manifest.record(ingest.IngestRecord) or ingest.IngestRecord(layout="unknown")
    published = leaks.has_published_split(manifest)
    examined = manifest if published else leaks.randomly_split(manifest, seed=seed)
    leakage = leaks.measure_leakage(examined, by, published=published)
    judging.require_evidence(manifest, leakage)
    mended: Mended | None = None
    baselines: Baselines | None = None
    no_clean_split = no_score = None
    try:
        with progress("Finding a clean split"):
            mended = mend(manifest, leakage, seed=seed)
        no_score = judging.why_unscorable(manifest)
        if no_score is None:
            with progress("Fitting quick baselines"):
                baselines = measure_worth(examined, mended, leakage, seed=seed)
    except NoHonestSplit as error:
        no_clean_split, no_score = error.cause, "No honest split exists to score it on."
    except evaluation.NotScorable as error:
        no_score = error.cause
    summary = Summary(
        verdict=judging.verdict(leakage, record, by),
        dataset=manifest.info.name,
        samples=len(manifest),
        labels=len(manifest.label_map.names),
        inferred_sources="similar" in manifest.samples["source_basis"],
        leakage=leakage,
        clean=mended.summary if mended else None,
        no_clean_split=no_clean_split,
        baselines=baselines,
        no_score=no_score,
        unchecked=judging.unchecked(manifest, leakage, record),
        ingest=record,
        link=manifest.record(lineage.LinkRecord),
        calibration=_calibration(manifest, seed=seed),
    )
    return summary, examined, mended


def _calibration(manifest: Manifest, *, seed: int) -> lineage.Calibration | None:
    pictured = manifest.filter(pl.col("pixel_sha256").is_not_null(), ~pl.col("blank"))
    if len(pictured) < 2:
        return None
    return lineage.calibrate(
        pictured, lineage.CalibrateSettings(images=_CALIBRATION_IMAGES, seed=seed)
    )
