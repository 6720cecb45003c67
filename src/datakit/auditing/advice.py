"""The command to run after an audit."""

import shlex
from pathlib import Path

from datakit import ingest
from datakit.auditing.findings.concerns import ADD_SAMPLES
from datakit.auditing.findings.finding import Line, Subject
from datakit.auditing.folder import REPAIRED
from datakit.auditing.leakage import crossing_by_hint, group_keys, unknown_rows
from datakit.auditing.repair import Repair
from datakit.auditing.resemblance import looks_arbitrary
from datakit.errors import CheckFailed
from datakit.ingest.record import Hint
from datakit.layouts.export import pass_gate
from datakit.manifest import Manifest
from datakit.manifest.ids import keys_with_values
from datakit.manifest.schema import has_masks
from datakit.runtime.settings import as_flags
from datakit.runtime.text import listed


def next_steps(subject: Subject, path: str, out: Path) -> list[Line]:
    """Advise using the clean split, unless a suspected key should be checked first."""
    repair, leakage = subject.repair, subject.leakage
    onward = ADD_SAMPLES
    if repair is not None:
        onward = " && ".join(map(shlex.join, _commands_to_use(subject, repair, out)))
    if subject.is_one_set:
        return [Line("Next", onward)] if repair and repair.summary.set_aside else []
    again = shlex.join(["datakit", "audit", path, "--out", str(out), *as_flags(subject.settings)])
    if subject.by and leakage.uncovered:
        added = shlex.join(word for key in leakage.uncovered for word in ("--by", key))
        other = f"or, for a score that does not cover {listed(leakage.uncovered)}: {onward}"
        return [Line("Next", f"{again} {added}"), Line("", other)]
    if subject.by:
        return [Line("Next", onward)]
    hints = sorted(subject.hints, key=lambda hint: hint.field != "signer_id")
    doubted = []
    for hint in hints:
        if repair and crossing_by_hint(repair.manifest.samples.drop_nulls("split"), hint).any():
            if looks_arbitrary(hint, subject):
                other = "or, if the paths name recordings, which the pictures do not bear out:"
                doubted.append(Line("", f"{other} {_with_hint(subject, hint, again)}"))
                continue
            keys = " ".join(f"--by {key}" for key in group_keys(leakage.keys))
            other = f"or, if they need not stay apart, say which keys must: {again} {keys}"
            return [Line("Next", _with_hint(subject, hint, again)), Line("", other)]
    for hint in hints:
        if hint.field == "signer_id" and (hint.column or not subject.settings.pattern):
            other = f"or, if those are not people: {onward}"
            return [Line("Next", _with_hint(subject, hint, again)), Line("", other)]
    return [Line("Next", onward), *doubted]


def _with_hint(subject: Subject, hint: Hint, command: str) -> str:
    if hint.column is None and subject.settings.pattern:
        return f"Add {{{hint.field}}} to your --pattern, as in {hint.option}, and audit again."
    return f"{command} {hint.option}"


def _commands_to_use(subject: Subject, repair: Repair, out: Path) -> list[list[str]]:
    """Export a changed split. Freeze one that is unchanged, or whose media is not here."""
    samples = repair.manifest.samples.drop_nulls("split")
    keys = repair.summary.keys
    freeze = ["datakit", "split", str(out / REPAIRED), "--adopt", "--out", str(out / "frozen")]
    if set(keys) != set(keys_with_values(samples)) or repair.manifest.has_inferred_scenes:
        freeze += [word for key in keys for word in ("--by", key)]
    if any(samples.select(unknown_rows(key).any()).item() for key in keys):
        freeze += ["--unknown", "independent"]
    if subject.manifest.samples["sha256"].has_nulls() or repair.summary.method == "unchanged":
        return [freeze]
    options = ["--format", _layout(subject.record, repair.manifest), "--out", str(out / "data")]
    try:
        pass_gate(repair.manifest)
    except CheckFailed:
        # The gate holds a loose table to every key, and a version to what it promises.
        return [freeze, ["datakit", "export", str(out / "frozen"), *options]]
    return [["datakit", "export", str(out / REPAIRED), *options]]


def _layout(record: ingest.IngestRecord, repaired: Manifest) -> str:
    """The export format that keeps the dataset's annotations."""
    if "objects" in repaired.samples:
        return record.export_format or "coco"
    if has_masks(repaired.samples):
        return "masks"
    return "csv" if repaired.samples["labels"].count() else "folders"
