"""Results as plain lines for people."""

from collections.abc import Iterator, Mapping

from datakit.runtime.text import counted, listed
from datakit.splits.keys import open_hints
from datakit.splits.summary import SplitSummary
from datakit.splits.versions.diff import VersionDiff
from datakit.splits.versions.freezing import FreezeResult


def describe_freeze(result: FreezeResult) -> Iterator[str]:
    record, summary = result.record, result.summary
    keys = " and ".join((*record.keys, *record.partial_keys))
    unkeyed = "as published" if record.settings.adopt else "at random"
    promise = f"disjoint by {keys}" if keys else unkeyed
    if result.written:
        yield f"Froze {result.path}, {promise} (fingerprint {record.fingerprint[:12]})."
    else:
        yield f"Nothing has changed: {result.path} stands, {promise}."
    yield from _sizes(summary)
    if summary.imbalance is not None:
        yield f"Label imbalance: {summary.imbalance:.4f}."
    if record.withdrawn:
        yield f"Left out as withdrawn: {counted(record.withdrawn, 'sample')}."
    for reason, count in summary.set_aside.items():
        yield f"Set aside: {counted(count, 'sample')} ({reason})."
    if result.changes is not None:
        yield f"Since the version before: {count_changes(result.changes.counts)}."
        yield result.changes.verdict
    yield from summary.notes
    for hint in () if record.leaky else open_hints(result.manifest):
        if hint.column not in (*record.keys, *record.partial_keys):
            yield f"{hint}."


def _sizes(summary: SplitSummary) -> Iterator[str]:
    width = max(map(len, summary.splits))
    digits = max(len(f"{size.samples:,}") for size in summary.splits.values())
    for name, size in summary.splits.items():
        groups = "".join(f", {count:,} of {key}" for key, count in size.groups.items())
        yield (
            f"  {name:<{width}}  {size.samples:>{digits},} {size.share:>6.1%}  "
            f"{counted(size.labels, 'label')}{groups}"
        )


def count_changes(changes: Mapping[str, int]) -> str:
    counts = (f"{n:,} {change.replace('_', ' ')}" for change, n in changes.items() if n)
    return ", ".join(counts) or "no sample differs in its name, content, label, groups or part"


def describe_diff(changes: VersionDiff, *, examples: int = 5) -> Iterator[str]:
    if changes.rows.is_empty():
        yield f"{count_changes(changes.counts).capitalize()}."
    for change, count in changes.counts.items():
        if count:
            yield f"{change.replace('_', ' ').capitalize()}: {count:,}"
        rows = changes.rows.filter(change=change).head(examples)
        for name, *values in rows.select("name", "before", "after").iter_rows():
            shown = [
                value[:12] if change == "changed_pixels" else value for value in values if value
            ]
            yield f"  {'' if change == 'renamed' else f'{name}: '}{' → '.join(shown)}".rstrip(": ")
    if changes.new_labels:
        yield f"New labels: {listed(changes.new_labels, most=20)}."
    if changes.lost_labels:
        yield f"Labels that no sample has now: {listed(changes.lost_labels, most=20)}."
    if changes.people_added or changes.people_removed:
        yield f"People: {changes.people_added:,} added, {changes.people_removed:,} removed."
    yield changes.verdict
