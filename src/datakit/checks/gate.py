"""The gate: what each path is, the checks that apply to it, and the report that they give."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from datakit.checks import integrity
from datakit.checks.report import COPIES, CheckReport, Finding, Overlap
from datakit.checks.rules.base import Outcome, Rule, outcome_in_polars
from datakit.checks.rules.custom import own_rules
from datakit.checks.rules.derivatives import parent_rules, span_rules
from datakit.checks.rules.keys import current_rules, key_rules
from datakit.checks.rules.labels import label_rules
from datakit.checks.rules.schema import schema_rules, split_rules
from datakit.checks.settings import CheckSettings, project_settings
from datakit.checks.subject import Subject
from datakit.errors import CheckFailed, InputError
from datakit.ingest.record import IngestRecord, count_skipped, describe_skipped
from datakit.manifest import Manifest
from datakit.manifest.schema import is_augmented
from datakit.manifest.storage import is_manifest, read_manifest
from datakit.runtime.outputs import CURRENT, LISTING, refuse_overwrite
from datakit.runtime.text import counted, listed
from datakit.splits.versions.folder import current_version, is_frozen, is_split_folder
from datakit.splits.versions.git import staged_copy
from datakit.splits.versions.opening import read_plain

Engine = Literal["great-expectations", "polars"]

_INDEX_FILES = (LISTING, CURRENT)


def check(
    path: Path | str,
    *,
    by: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    settings: CheckSettings | None = None,
    engine: Engine = "great-expectations",
) -> CheckReport:
    """Check that a split does not leak, and that a frozen version is as it was frozen.

    Args:
        path: A frozen version, a split's folder, a manifest, or a table from any other tool.
        by: Keys whose groups must not cross, besides those that a version promises.
        columns: For a plain table, the header of each field, as in `{"signer_id": "user"}`.
        settings: Overrules `check:` in the `params.yaml` of the file's project.
        engine: What judges the rows, as in `check_manifest`.

    Returns:
        The report. A leak or an altered version is a failed finding in it, not an exception.

    Raises:
        InputError: If the input cannot be read, or `by` or `columns` names no column.
    """
    opened = _open(Path(path), by, columns or {}, settings)
    if opened.subject is None:
        return CheckReport(name=opened.name, findings=opened.findings)
    findings = (
        *opened.findings,
        *integrity.dropped_findings(opened.subject),
        *integrity.unread_findings(opened.subject),
        *integrity.withdrawal_findings(opened.subject, Path(path)),
    )
    rules = rules_for(opened.subject)
    report = judge(opened.subject, rules, engine=engine, earlier=findings)
    record = opened.subject.manifest.record(IngestRecord)
    if report.passed and opened.subject.plain and record:
        _require_all_read(record, path)
    return report


def _require_all_read(record: IngestRecord, path: Path | str) -> None:
    """Withhold a pass from a folder of tables while one of them is unread, since it may leak."""
    if unread := [entry.name for entry in record.unread]:
        raise InputError(
            f"It cannot pass, as {counted(len(unread), 'table was', 'tables were')} not read: "
            f"{listed(unread)}. The first is left out as: {record.unread[0].reason}.",
            remedy="If they hold samples, give them the columns of the other tables. If they do "
            "not, move them out of the folder.",
            file=path,
        )


def check_all(
    paths: Sequence[Path | str],
    *,
    by: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    settings: CheckSettings | None = None,
    against: str | None = None,
    staged: bool = False,
) -> list[CheckReport]:
    """Check each path, and the current version of every split below a folder.

    With the git ref `against`, a last report says whether its versions are all still intact.
    With `staged`, files are read as git's index has them.
    """
    given = [path.parent if path.name in _INDEX_FILES else path for path in map(Path, paths)]
    on_disk = [path.absolute() for path in given]
    with staged_copy(given) if staged else nullcontext(given) as given:
        history, altered = [], {}
        if against is not None:
            folders = [p.parent if p.suffix and not p.is_dir() else p for p in given]
            altered = integrity.altered_versions(folders, against)
            report = integrity.history_report(folders, altered, against)
            is_strict = any(project_settings(folder, settings).strict for folder in folders)
            history.append(report.strictly() if is_strict else report)
        # A path of which git has nothing is read from the disk.
        given = [
            disk if disk.exists() and not path.exists() else path
            for path, disk in zip(given, on_disk, strict=True)
            if not _is_gone(path, altered)
        ]
        tables = dict.fromkeys(table for path in given for table in _tables_at(path))
        return [*(check(t, by=by, columns=columns, settings=settings) for t in tables), *history]


def write_suites(
    path: Path | str,
    out: Path,
    *,
    by: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    settings: CheckSettings | None = None,
) -> None:
    """Write the suites that `check` runs on `path`, and the table of each, into `out`."""
    from datakit.checks.suites import write_suites

    refuse_overwrite(out, Path(path))
    opened = _open(Path(path), by, columns or {}, settings)
    altered = [finding for finding in opened.findings if finding.status == "failed"]
    if opened.subject is None or altered:
        raise CheckFailed(altered[0].message, remedy=altered[0].remedy, file=path)
    write_suites(rules_for(opened.subject), out)


def _is_gone(path: Path, altered: Iterable[Path]) -> bool:
    """Whether every version there was removed, which is a failure and not a mistyped path."""
    had_versions = any(version.is_relative_to(path) for version in altered)
    return had_versions and not path.is_file() and not any(_split_folders(path))


def _tables_at(path: Path) -> list[Path]:
    return [_current(folder) for folder in sorted(_split_folders(path))] or [path]


def _split_folders(root: Path) -> Iterator[Path]:
    seen = set()
    for name, inner, files in os.walk(root, onerror=_unless_absent, followlinks=True):
        if (place := os.path.realpath(name)) in seen:
            inner.clear()
            continue
        seen.add(place)
        inner[:] = sorted(folder for folder in inner if not folder.startswith("."))
        may_be = any(file in _INDEX_FILES or file.endswith(".parquet") for file in files)
        if may_be and is_split_folder(Path(name)):
            yield Path(name)


def _unless_absent(error: OSError) -> None:
    """Raise for a folder that cannot be read, since it may hold a split."""
    if isinstance(error, PermissionError):
        raise error


def _current(folder: Path) -> Path:
    try:
        return current_version(folder)
    except CheckFailed:
        # `check` meets the same fault in the folder, and reports it.
        return folder


@dataclass(frozen=True)
class _Opened:
    """A table, or `None` if it is too damaged to read, with the findings from opening it."""

    name: str
    subject: Subject | None
    findings: tuple[Finding, ...] = ()


def _open(
    path: Path, by: Sequence[str], columns: Mapping[str, str], settings: CheckSettings | None
) -> _Opened:
    manifest: Manifest | None
    findings: tuple[Finding, ...] = ()
    plain, current = False, None
    if _is_frozen(path):
        manifest, finding = integrity.open_version(path)
        findings = (finding,)
        if manifest is not None and manifest.file:
            current, unread = integrity.open_current(manifest.file)
            findings += unread
    elif is_manifest(path):
        manifest = read_manifest(path)
        findings = integrity.augmented_findings(manifest)
    else:
        manifest, plain = _read_plain(path, columns), True
    if columns and not plain:
        raise InputError(
            "--column names the columns of a plain table, and this is a manifest.",
            remedy="Leave it out. To keep another column disjoint, use --by COLUMN.",
            file=path,
        )
    name = ((manifest.file if manifest is not None else None) or path).as_posix()
    if manifest is None:
        return _Opened(name, None, findings)
    subject = Subject(manifest, name, by, project_settings(path, settings), plain, current)
    return _Opened(name, subject, findings)


def _is_frozen(path: Path) -> bool:
    try:
        return is_frozen(path)
    except CheckFailed:
        # Only a frozen version has a list that can be damaged.
        return True


def _read_plain(path: Path, columns: Mapping[str, str]) -> Manifest:
    manifest = read_plain(path, columns)
    samples = manifest.samples
    if samples.height and not samples["split"].count() + samples["excluded_reason"].count():
        raise InputError(
            "No column says which part each row is in.",
            remedy="Name it with --column split=HEADER.",
            file=path,
        )
    return manifest


def check_manifest(
    manifest: Manifest,
    *,
    by: Sequence[str] = (),
    settings: CheckSettings | None = None,
    name: str | None = None,
    engine: Engine = "great-expectations",
) -> CheckReport:
    """Check a manifest's rows in memory. `check` also verifies files and withdrawals.

    Args:
        manifest: The samples, with their `split`.
        by: Keys whose groups must not cross, besides those that a version promises.
        settings: Further expectations, and waivers.
        name: What the report calls the table. The default is the dataset's name.
        engine: `polars` gives the same report without the seconds that Great Expectations takes to
            load, unless `settings` holds expectations of your own.

    Returns:
        The report.

    Raises:
        InputError: If `by` names no column, or an expectation is invalid.
    """
    subject = Subject(manifest, name or manifest.info.name, by, settings or CheckSettings())
    return judge(subject, rules_for(subject), engine=engine)


def check_version(version: Manifest) -> CheckReport:
    """Check a version that is open already, under its project's settings and today's ids."""
    assert version.file is not None
    current = integrity.open_current(version.file)[0]
    subject = Subject(
        version, version.info.name, (), project_settings(version.file), False, current
    )
    dropped = integrity.dropped_findings(subject)
    return judge(subject, rules_for(subject), engine="polars", earlier=dropped)


def rules_for(subject: Subject) -> list[Rule]:
    kinds = (
        schema_rules,
        split_rules,
        label_rules,
        key_rules,
        current_rules,
        parent_rules,
        span_rules,
        own_rules,
    )
    return [rule for kind in kinds for rule in kind(subject)]


def judge(
    subject: Subject, rules: Sequence[Rule], *, engine: Engine, earlier: Sequence[Finding] = ()
) -> CheckReport:
    findings = map(Rule.finding, rules, _outcomes(rules, engine))
    overlaps = {
        key: grouping.overlap(exact=key in subject.distinct)
        for key, grouping in subject.groupings.items()
        if grouping.has_values
    }
    others = [key for key in subject.groupings if key not in subject.covered]
    optional = [key for key in subject.covered if key not in subject.asked]
    report = CheckReport(
        name=subject.name,
        version=subject.version.version if subject.version else None,
        fingerprint=subject.version.fingerprint if subject.version else None,
        leaky=subject.leaky,
        rows=subject.placed.height,
        set_aside=subject.samples.height - subject.placed.height,
        derivatives=subject.placed.select(is_augmented().sum()).item(),
        splits=subject.split_sizes,
        covered=subject.covered,
        partial=tuple(key for key in optional if _has_gaps(subject, overlaps[key])),
        crossing=tuple(key for key in others if key in overlaps and overlaps[key].shared_groups),
        unchecked=tuple(key for key in others if key not in overlaps),
        skipped=_skipped(subject),
        overlaps=overlaps,
        findings=(*earlier, *findings),
    )
    return report.strictly() if subject.settings.strict else report


def _skipped(subject: Subject) -> tuple[str, ...]:
    record = subject.manifest.record(IngestRecord)
    if record is not None and subject.plain:
        return tuple(describe_skipped(record))
    # A manifest's verdict is published, and the names of files may be people's.
    counts = count_skipped(record) if record else ""
    return (f"Left out at ingest: {counts}.",) if counts else ()


def _has_gaps(subject: Subject, found: Overlap) -> bool:
    if found.key != COPIES:
        return found.unknown_rows > 0
    # A blank image is in no group of copies, yet its hash is known.
    return subject.placed.select(pl.coalesce("sha256", "pixel_sha256")).to_series().has_nulls()


def _outcomes(rules: Sequence[Rule], engine: Engine) -> list[Outcome]:
    holds = [rule.expect.holds for rule in rules if rule.expect.holds is not None]
    if engine == "polars" and len(holds) == len(rules):
        return [
            outcome_in_polars(h, rule.table.cases) for h, rule in zip(holds, rules, strict=True)
        ]
    from datakit.checks.suites import validate

    return validate(rules)
