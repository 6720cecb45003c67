"""Findings about a table's past: whether it is as it was frozen, and who has left it since."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from datakit.checks.report import COPIES, CheckReport, Finding
from datakit.checks.rules.base import blamed
from datakit.checks.subject import Subject, in_a_split
from datakit.errors import CheckFailed, InputError
from datakit.ingest.unread_leaks import unread_leaks
from datakit.manifest import Manifest
from datakit.manifest.model import absolute
from datakit.manifest.schema import is_augmented
from datakit.manifest.storage import read_manifest
from datakit.runtime.paths import project_root
from datakit.runtime.text import counted, listed
from datakit.splits.versions.folder import verify_version
from datakit.splits.versions.git import altered_since, superseded_since, unwithdrawn_since
from datakit.splits.versions.opening import read_table_or_manifest
from datakit.splits.versions.record import VersionRecord, how_to_drop, version_fingerprint
from datakit.splits.versions.withdrawals import WITHDRAWN_FILE, find_withdrawals

_FROZEN = Finding(check="frozen", status="passed", title="Every version is as it was frozen")
_EXTENDS = Finding(check="frozen", status="passed", title="It holds the version that it names")
_WITHDRAWN = Finding(check="withdrawn", status="passed", title="Nothing withdrawn is in a part")


def open_version(path: Path) -> tuple[Manifest | None, Finding]:
    """Verify a version, and read it even if it was altered, so that the report shows the harm."""
    try:
        return verify_version(path), _FROZEN
    except CheckFailed as error:
        cause = f"{Path(error.file).name}: {error.cause}" if error.file else error.cause
        finding = _FROZEN.missed(cause, remedy=error.remedy)
    try:
        manifest = read_manifest(path)
        manifest.record(VersionRecord)
    except InputError:
        return None, finding
    return manifest, finding


def open_current(version: Path) -> tuple[Manifest | None, tuple[Finding, ...]]:
    """The `samples.parquet` of a version's dataset: in its folder, or up to two folders above."""
    root = project_root(version)
    folders = absolute(version).parents[:3]
    for folder in (each for each in folders if root is None or each.is_relative_to(root)):
        if (file := Path(os.path.relpath(folder / "samples.parquet"))).is_file():
            try:
                return read_table_or_manifest(file, {}), ()
            except InputError as error:
                finding = Finding(check="current", status="passed", title=f"{file} can be read")
                remedy = "Restore it, so that the version can be compared with it."
                return None, (finding.missed(error.cause, remedy=remedy, warning=True),)
    return None, ()


def augmented_findings(manifest: Manifest) -> tuple[Finding, ...]:
    """Check that an augmented manifest, without its derivatives, is the version it names."""
    from datakit.augment.derivatives import AugmentRecord

    record = manifest.record(AugmentRecord)
    if record is None:
        return ()
    version = manifest.filter(~is_augmented()).with_record(record.version)
    if version_fingerprint(version) == record.version.fingerprint:
        return (_EXTENDS,)
    cause = f"Its rows, without the derivatives, are not those of v{record.version.version}."
    return (_EXTENDS.missed(cause, remedy="Run `datakit augment` again on the frozen version."),)


def withdrawal_findings(subject: Subject, path: Path) -> tuple[Finding, ...]:
    """Check that no withdrawn sample is in a split."""
    withdrawals = find_withdrawals(path)
    if not withdrawals.entries:
        return ()
    fingerprint = subject.version.fingerprint if subject.version else None
    rows = withdrawals.came_back(subject.manifest, fingerprint=fingerprint)
    finding = _WITHDRAWN.missed(
        "Withdrawn, or a copy of what was:",
        remedy="Remove these rows. `datakit split` leaves them out of a new version.",
    )
    if not rows.any():
        rows = withdrawals.matches(subject.manifest)
        finding = _WITHDRAWN.missed(
            "Withdrawn after this version was frozen:",
            remedy="Every command leaves them out. Run `datakit split` for a version without them.",
            warning=True,
        )
    at_fault = subject.samples.filter(rows, in_a_split())
    if not at_fault.is_empty():
        return (blamed(finding, at_fault.lazy(), name=None),)
    if absent := withdrawals.absent_keys(subject.samples):
        cause = f"It has no column {listed(map(repr, absent))}, so those entries cover nothing."
        remedy = f"Correct the key in {WITHDRAWN_FILE}, or use `datakit withdraw`."
        return (_WITHDRAWN.missed(cause, remedy=remedy, warning=True),)
    return (_WITHDRAWN,)


def altered_versions(folders: Sequence[Path], ref: str) -> dict[Path, str]:
    """The versions that git's `ref` has in or below the folders, and what became of each."""
    return dict(
        altered for folder in dict.fromkeys(folders) for altered in altered_since(folder, ref)
    )


def history_report(folders: Sequence[Path], altered: Mapping[Path, str], ref: str) -> CheckReport:
    """Report on the versions, promises and withdrawals that git's `ref` has."""
    finding = Finding(check="history", status="passed", title=f"No version in {ref} has changed")
    if altered:
        names = tuple(path.as_posix() for path in altered)
        finding = finding.missed(
            " ".join(f"{path.as_posix()}: {cause}" for path, cause in altered.items()),
            remedy=f"Restore them from {ref}, or merge it if it is ahead. To change a split, "
            "freeze a new version.",
        ).model_copy(update={"names": names, "groups": len(names)})
    findings = (
        finding,
        *_kept_findings(folders, ref),
        *{finding.title: finding for finding in _promise_findings(folders, ref)}.values(),
    )
    return CheckReport(name=f"frozen versions against {ref}", findings=findings)


def _kept_findings(folders: Sequence[Path], ref: str) -> Iterator[Finding]:
    """Check that each withdrawal in `ref` still holds, or was undone with a reason."""
    ended = dict(each for f in dict.fromkeys(folders) for each in unwithdrawn_since(f, ref))
    title = f"Every withdrawal in {ref} still holds"
    finding = Finding(check="withdrawals-kept", status="passed", title=title)
    if lost := [f"{entry.key}={entry.value!r}" for entry, undo in ended.items() if not undo]:
        yield finding.missed(
            f"Deleted from {WITHDRAWN_FILE}, or edited: {listed(lost)}.",
            remedy=f"Restore those lines from {ref}, or merge it if it is ahead. To end a "
            "withdrawal, use `datakit withdraw --undo --reason TEXT`.",
        )
    elif ended:
        undone = {f"{u.key}={u.value!r} ({u.reason})": None for u in ended.values() if u}
        remedy = "These samples will be used again."
        yield finding.missed(f"Undone: {listed(undone, most=20)}.", remedy=remedy, warning=True)


def _promise_findings(folders: Sequence[Path], ref: str) -> Iterator[Finding]:
    """Check that each split's newest version promises as much as the one in `ref`."""
    for folder in dict.fromkeys(folders):
        for split, then, now in superseded_since(folder, ref):
            title = f"{split.as_posix()} promises as much as in {ref}"
            finding = Finding(check="promise", status="passed", title=title)
            lost = [key for key in now.gives_up(then) if key not in then.dropped]
            if now.leaky and not then.leaky:
                finding = finding.missed(
                    f"v{then.version} is disjoint, and v{now.version} is leaky.",
                    remedy="Freeze a split for comparison in a folder of its own.",
                )
            elif lost:
                finding = _dropping(finding, now, lost)
            yield finding


def unread_findings(subject: Subject) -> tuple[Finding, ...]:
    """Check that a published split does not leak through rows that ingest could not read."""
    leaks = {} if subject.version else unread_leaks(subject.manifest)
    title = "Nothing leaks through rows that were not read"
    return tuple(
        Finding(check="unread", key=key, status="passed", leak=True, title=title, groups=n).missed(
            f"By {key}, {counted(n, 'group')} with absent or undecodable files cross the parts.",
            remedy="`datakit audit` names them. A split made by `datakit split` leaves them out.",
        )
        for key, n in leaks.items()
        if key in (COPIES, *subject.covered) or not subject.by
    )


def dropped_findings(subject: Subject) -> tuple[Finding, ...]:
    """Check that a version explains each key that it records as given up."""
    version = subject.version
    if version is None or version.leaky or not version.dropped:
        return ()
    finding = Finding(check="promise", status="passed", title="It promises as much as before")
    return (_dropping(finding, version, version.dropped),)


def _dropping(finding: Finding, version: "VersionRecord", keys: Sequence[str]) -> Finding:
    reasons = version.settings.drop_keys
    if unexplained := [key for key in keys if key not in reasons]:
        cause = f"v{version.version} no longer keeps {listed(unexplained)} disjoint in every row."
        return finding.missed(cause, remedy=how_to_drop(unexplained[0]))
    return finding.missed(
        f"v{version.version} gives up {listed(f'{key} ({reasons[key]})' for key in keys)}.",
        remedy="Its scores stand for less than before.",
        warning=True,
    )
