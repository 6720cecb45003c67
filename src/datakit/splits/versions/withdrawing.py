"""Withdrawing a person or a sample, and undoing a withdrawal."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import polars as pl
from filelock import FileLock

from datakit.errors import DatakitError, InputError, concerning
from datakit.ingest.tables.fields import column_named
from datakit.manifest import Manifest
from datakit.manifest.ids import file_ids
from datakit.manifest.schema import DECIDED_PERSON, RAW
from datakit.runtime.files import local_folder, write_text
from datakit.runtime.formats import FORMAT
from datakit.runtime.outputs import LISTING
from datakit.runtime.paths import project_root
from datakit.runtime.text import listed
from datakit.splits.keys import require_column, shown_names
from datakit.splits.versions.folder import parse_listing
from datakit.splits.versions.git import in_checkout
from datakit.splits.versions.opening import read_table_or_manifest
from datakit.splits.versions.record import VersionRecord
from datakit.splits.versions.withdrawals import (
    WITHDRAWN_FILE,
    Scope,
    Withdrawal,
    Withdrawals,
    content_hashes,
    find_withdrawals,
    has_id,
    list_places,
    read_list,
)


@dataclass(frozen=True)
class Survivor:
    """A place where withdrawn data may remain, what it holds there, and how to erase it."""

    where: str
    holds: str
    purge: str


_CLONES = Survivor(
    "Other clones, backups and folders outside the project",
    "their own outputs and DVC cache",
    "Run `datakit withdraw ... --erase` in each clone before it pushes again. Name other folders "
    "with --search, and clear ~/.cache/huggingface/datasets.",
)
_GIT = Survivor(
    "Git history",
    "every manifest, version and file that was ever committed",
    "Run `git filter-repo --invert-paths --path PATH` for those files, force-push, and have "
    "every clone and fork made anew.",
)
_HUB = Survivor(
    "The Hugging Face Hub",
    "whatever was pushed, in every earlier commit and tag",
    "Export again, and run `datakit push --history purge`. Downloads cannot be recalled.",
)


def survivors(manifest: Manifest, project: Path | None) -> list[Survivor]:
    """The places that may hold a copy, and that datakit does not erase."""
    raw = next((place for place in manifest.places.get(RAW, ()) if place.exists()), None)
    return [
        Survivor(
            f"The raw data{f' at {raw}' if raw else ''}",
            "the original files and their annotations",
            "Delete theirs there, and ingest again. datakit never alters raw files.",
        ),
        _CLONES,
        *([_GIT] if project and in_checkout(project) else ()),
        _HUB,
    ]


@dataclass(frozen=True)
class WithdrawResult:
    """What was withdrawn. `related` counts the `samples` that are only copies or derivatives.

    `withdrawals` are all that are in force, with those of a dry run.
    """

    file: Path
    added: int
    samples: int
    related: int
    spellings: dict[str, list[str]]
    survives: list[Survivor]
    withdrawals: Withdrawals = field(repr=False)


def withdraw(
    path: Path | str,
    ids: Mapping[str, Sequence[str]],
    *,
    reason: str = "",
    exact: bool = False,
    columns: dict[str, str] | None = None,
    dry_run: bool = False,
) -> WithdrawResult:
    """Record in `withdrawn.jsonl` that some people or samples may no longer be used.

    Args:
        path: A manifest, frozen version or table that holds them.
        ids: The ids for each key, as in `{"signer_id": ["7"]}`. A sample may be named by its path.
        reason: Stored in the list, which is committed.
        exact: Spare ids that only look alike, such as `07` and `7`.
        columns: For a plain table, the header of each field.
        dry_run: Count, and record nothing.

    Returns:
        What is covered, and where the data may survive. None of it is deleted: the command's
        `--erase` does that.

    Raises:
        InputError: If no id is given, or one names no sample.
    """
    path = Path(path)
    manifest = read_table_or_manifest(path, columns or {})
    samples, file = manifest.samples, list_for(path)
    earlier = find_withdrawals(path)
    frozen = _frozen_nearby(path, file.parent)
    scope = cache(lambda key: Scope.of(manifest, key, root=file.parent))
    with concerning(manifest.file):
        asked = [
            _entry(manifest, key, value, exact=exact)
            for key, value in _with_other_ids(_named(ids), samples, exact=exact)
            if not _is_gone(manifest, key, value, earlier)
        ]
    asked = [
        each.model_copy(update={"reason": reason, "versions": frozen, "dataset": scope(each.key)})
        for each in asked
    ]
    named = [has_id(samples, each.key, [each.value], exact=each.exact) for each in asked]
    covered = int(Withdrawals(tuple(asked)).matches(samples).sum())
    roots = earlier.roots | dict.fromkeys(asked, file.parent)
    return WithdrawResult(
        file=file,
        added=0 if dry_run else _append(file, _unlisted(asked, manifest, file)),
        samples=covered,
        related=covered - int(pl.select(pl.any_horizontal(False, *named).sum()).item()),
        spellings={
            f"{each.key}={each.value}": sorted(map(str, samples[each.key].filter(rows).unique()))
            for each, rows in zip(asked, named, strict=True)
        },
        survives=survivors(manifest, project_root(file.parent)),
        withdrawals=Withdrawals((*earlier.entries, *asked), roots),
    )


def undo_withdrawal(
    path: Path | str,
    ids: Mapping[str, Sequence[str]],
    *,
    reason: str,
    columns: dict[str, str] | None = None,
    dry_run: bool = False,
) -> list[Path]:
    """Record that earlier withdrawals from this dataset no longer hold. Returns their lists."""
    if not reason.strip():
        raise InputError("Undoing a withdrawal needs a reason.", remedy="Give it with --reason.")
    manifest = read_table_or_manifest(Path(path), columns or {})
    withdrawals = find_withdrawals(path)
    entries = list(withdrawals.about(manifest))
    undone: dict[Path, dict[Withdrawal, None]] = {}
    for key, value in _named(ids):
        if not (found := [each for each in entries if _withdraws(each, manifest, key, value)]):
            raise InputError(
                f"No withdrawal from this dataset has the {key} {value!r}.",
                remedy=f"There are: {listed(f'{e.key}={e.value}' for e in entries) or 'none'}.",
                file=path,
            )
        for entry in found:
            subject = dict(zip(("key", "value", "dataset"), entry.subject, strict=True))
            line = Withdrawal.model_validate({**subject, "reason": reason, "undo": True})
            undone.setdefault(withdrawals.roots[entry] / WITHDRAWN_FILE, {})[line] = None
    for file, lines in () if dry_run else undone.items():
        _append(file, list(lines))
    return list(undone)


def _named(ids: Mapping[str, Sequence[str]]) -> list[tuple[str, str]]:
    if not any(ids.values()):
        raise InputError("Nothing was named.", remedy="Give --signer, --sample or --where.")
    return [(key, value) for key, values in ids.items() for value in values]


def _with_other_ids(
    named: list[tuple[str, str]], samples: pl.DataFrame, *, exact: bool
) -> list[tuple[str, str]]:
    """Add the signer ids that a `same person` decision has joined to those that are named."""
    if DECIDED_PERSON not in samples:
        return named
    signers = [value for key, value in named if column_named(samples, key) == "signer_id"]
    is_named = has_id(samples, "signer_id", signers, exact=exact)
    is_theirs = samples[DECIDED_PERSON].is_in(samples[DECIDED_PERSON].filter(is_named).implode())
    others = samples["signer_id"].filter(is_theirs & ~is_named).unique().sort()
    return [*named, *(("signer_id", other) for other in others)]


def _withdraws(entry: Withdrawal, manifest: Manifest, key: str, value: str) -> bool:
    if entry.key == "path" and key in ("sample_id", "path"):
        return _path_typed_as(value, pl.DataFrame({"path": [entry.value]})) is not None
    key = column_named(manifest.samples, key) or key
    return has_id(pl.DataFrame({entry.key: [entry.value]}), key, [value], exact=entry.exact).item()  # type: ignore[no-any-return]


def _is_gone(manifest: Manifest, key: str, value: str, earlier: Withdrawals) -> bool:
    """Whether an id was withdrawn before, and its rows have since left the manifest."""
    is_listed = any(_withdraws(entry, manifest, key, value) for entry in earlier.about(manifest))
    is_here = has_id(manifest.samples, key, [value], exact=False).any()
    return is_listed and not is_here


def list_for(path: Path) -> Path:
    """Choose the list to write: the project's, or outside a project the current folder's."""
    places = list_places(path)
    if project_root(path) is not None:
        return places[-1]
    # A list beside `path` would not reach the other splits. One at home would reach every dataset.
    here = Path.cwd() / WITHDRAWN_FILE
    if here in places and not Path.home().is_relative_to(here.parent):
        places = places[places.index(here) :]
    return next((place for place in places if place.is_file()), places[0])


def _entry(manifest: Manifest, key: str, value: str, *, exact: bool) -> Withdrawal:
    samples, record = manifest.samples, manifest.record(VersionRecord)
    key = require_column(samples, key, purpose="withdraw by")
    exact = exact or key in ("path", "sha256") or (record is not None and key in record.distinct)
    if not has_id(samples, key, [value], exact=exact).any():
        if key in ("sample_id", "path") and (path := _path_typed_as(value, samples)):
            return _entry(manifest, "path", path, exact=True)
        names = shown_names(samples) if key == "sample_id" else samples[key]
        raise InputError(
            f"No sample has the {key} {value!r}, so nothing was withdrawn.",
            remedy=f"It has: {listed(names.drop_nulls().unique().sort()) or 'none'}. "
            "If the files are already deleted, give a frozen version that still holds them.",
        )
    entry = Withdrawal(key=key, value=value, exact=exact)
    rows = samples.filter(Withdrawals((entry,)).matches(samples))
    known = {"samples": tuple(rows["sample_id"].sort()), "hashes": tuple(content_hashes(rows))}
    return entry.model_copy(update=known)


def _path_typed_as(typed: str, samples: pl.DataFrame) -> str | None:
    """Find a path that was typed with backslashes, with `./`, or in another Unicode form."""
    wanted = pl.DataFrame({"path": [typed], "row": None}).select(file_ids())["path"]
    paths = samples.select("path", row=None)
    return next(iter(paths.filter(file_ids().is_in(wanted.implode()))["path"]), None)


def _frozen_nearby(path: Path, root: Path) -> tuple[str, ...]:
    """Collect the fingerprints of the versions near `path`, and under `root/manifests`."""
    folders = (place.parent for place in list_places(path) if place.is_relative_to(root))
    nearby = (each.glob(f"{depth}{LISTING}") for each in folders for depth in ("", "*/", "*/*/"))
    fingerprints: set[str] = set()
    for listings in (*nearby, (root / "manifests").rglob(LISTING)):
        for listing in listings:
            # A damaged folder is the gate's to report. It must not hold up a withdrawal.
            with suppress(DatakitError):
                entries = parse_listing(listing.read_bytes(), file=listing)
                fingerprints.update(entry.fingerprint for entry in entries)
    return tuple(sorted(fingerprints))


def _unlisted(asked: list[Withdrawal], manifest: Manifest, file: Path) -> list[Withdrawal]:
    """The entries that say something new."""
    earlier = list(find_withdrawals(file.parent).about(manifest))
    return [new for new in dict.fromkeys(asked) if not any(_includes(old, new) for old in earlier)]


def _append(file: Path, lines: list[Withdrawal]) -> int:
    """Add lines to a list, and return how many those are."""
    with FileLock(local_folder(file.parent) / "withdrawn.lock"):
        if lines:
            stamped = (line.model_copy(update={"format": FORMAT}) for line in lines)
            texts = (e.model_dump_json(exclude_defaults=True) for e in (*read_list(file), *stamped))
            write_text(file, "".join(f"{text}\n" for text in texts))
    return len(lines)


def _includes(old: Withdrawal, new: Withdrawal) -> bool:
    same = (old.key, old.value, old.exact) == (new.key, new.value, new.exact)
    return same and {*new.samples, *new.hashes} <= {*old.samples, *old.hashes}
