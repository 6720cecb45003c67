"""What ingest did, in sentences."""

from collections import defaultdict

from datakit.ingest.record import IngestRecord
from datakit.manifest import Manifest, split_sizes
from datakit.runtime import counted, listed

_MOST_REASONS = 8


def describe_ingest(manifest: Manifest) -> list[str]:
    """Plain lines: the layout, the samples, the files not read, then notes and hints."""
    record = manifest.record(IngestRecord) or IngestRecord(layout="unknown")
    noun = "letter" if manifest.label_map.sequences else "label"
    contents = [counted(len(manifest), "sample"), counted(len(manifest.label_map.names), noun)]
    if signers := manifest.samples["signer_id"].drop_nulls().n_unique():
        contents.append(counted(signers, "signer"))
    if record.companions:
        contents.append(counted(record.companions, "companion"))
    splits = ", ".join(f"{name} {size:,}" for name, size in split_sizes(manifest.samples).items())
    lines = [
        f"Layout: {record.layout}" + (f", recognised as {record.preset}" if record.preset else ""),
        f"Read: {', '.join(contents)}",
        f"Splits: {splits or 'none published'}",
    ]
    if record.tables:
        lines.append(f"Tables: {listed(record.tables, most=3)}")
    lines += _not_read(record)
    return lines + [f"Note: {note}" for note in record.notes] + [f"Hint: {h}" for h in record.hints]


def _not_read(record: IngestRecord) -> list[str]:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for entry in sorted(record.not_read, key=lambda entry: not entry.damaged):
        by_reason[entry.reason].append(entry.name)
    lines = [f"  {listed(names, most=2)}: {reason}" for reason, names in by_reason.items()]
    if len(lines) > _MOST_REASONS:
        lines[_MOST_REASONS:] = ["  --json lists the others"]
    damaged = f", of which {len(record.damaged):,} corrupt or missing" if record.damaged else ""
    return [f"Not read: {len(record.not_read):,}{damaged}", *lines] if lines else []
