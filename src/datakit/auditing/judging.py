"""Which verdict the evidence supports, and what it leaves open."""

from collections.abc import Sequence

from datakit import ingest
from datakit.auditing.leakage import FAMILY_KEYS
from datakit.auditing.summary import Leakage, Verdict
from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.runtime import counted


def _undecoded(manifest: Manifest) -> int:
    return manifest.samples["pixel_sha256"].null_count()


def _people_keys(leakage: Leakage) -> list[str]:
    return [key for key in leakage.keys if key not in (*FAMILY_KEYS, "recording_id")]


def _open_hints(record: ingest.IngestRecord, leakage: Leakage) -> list[ingest.Hint]:
    return [hint for hint in record.hints if hint.column not in leakage.keys]


def require_evidence(manifest: Manifest, leakage: Leakage) -> None:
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


def verdict(leakage: Leakage, record: ingest.IngestRecord, by: Sequence[str]) -> Verdict:
    if not leakage.published:
        return Verdict.NO_SPLIT
    if leakage.leaking:
        return Verdict.LEAKS
    vouching = [key for key in by or _people_keys(leakage) if key not in FAMILY_KEYS]
    complete = vouching and not any(leakage.overlaps[key].unknown_rows for key in vouching)
    suspected = any(hint.field == "signer_id" for hint in _open_hints(record, leakage))
    return Verdict.CLEAN if complete and not suspected else Verdict.PEOPLE_UNKNOWN


def why_unscorable(manifest: Manifest) -> str | None:
    if 2 * _undecoded(manifest) > len(manifest):
        return "Most samples have no image here to fit a baseline on."
    return None


def unchecked(manifest: Manifest, leakage: Leakage, record: ingest.IngestRecord) -> tuple[str, ...]:
    gaps = []
    if not _people_keys(leakage) and "signer_id" not in leakage.overlaps:
        gaps.append("Nothing says who is in each sample, so one person may be on both sides.")
    for key in leakage.keys:
        if key not in FAMILY_KEYS and (rows := leakage.overlaps[key].unknown_rows):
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
