"""The committed list of withdrawn people and samples, and the rows that it covers."""

import hashlib
import heapq
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Self

import polars as pl
from pydantic import ValidationError, model_validator

from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.manifest.ids import holds_ids, is_among, known_ids, parent_ids
from datakit.manifest.model import absolute
from datakit.manifest.schema import conform
from datakit.runtime.formats import refuse_newer
from datakit.runtime.paths import project_root
from datakit.runtime.settings import Settings, describe_invalid
from datakit.splits.versions.record import VersionRecord
from datakit.tables.columns import find_column
from datakit.tables.reading import read_text

_MARKS = 16
# A dataset is named after its folder or table, and these say nothing of which it is.
_COMMON_NAMES = (
    *("all", "annotations", "clips", "data", "dataset", "download", "files", "images", "index"),
    *("labels", "manifest", "metadata", "raw", "samples", "split", "splits", "table", "test"),
    *("train", "val", "videos"),
)
# What a mark is made from: the file's bytes, the sample's original, only the file's name, or the
# perceptual hash, which a resized or recompressed copy often keeps.
_CONTENT, _ORIGIN, _NAME, _LOOK = "conl"
_MIN_LOOKS = 2


class Scope(Settings):
    """The dataset that an id was withdrawn from.

    `names` are its own and that of the originals it was traced to. `folder` is where it lay,
    relative to the list. `marks` are digests of a few of its rows together with their ids. They
    find it again under another name, and in whatever was made from it.
    """

    names: tuple[str, ...]
    folder: str = "."
    marks: tuple[str, ...] = ()

    @classmethod
    def of(cls, manifest: Manifest, key: str, *, root: Path) -> Self:
        marks = (heapq.nsmallest(_MARKS, each) for each in _marks(manifest.samples, key))
        return cls(
            names=_names(manifest),
            folder=Path(os.path.relpath(_folder(manifest) or root, root)).as_posix(),
            marks=tuple(mark for each in marks for mark in each),
        )

    def is_named(self, manifest: Manifest, *, root: Path) -> bool:
        """Whether the manifest has this dataset's name, or was traced to or from it."""
        shared = {*self.names} & {*_names(manifest)}
        if any(name.lower() not in _COMMON_NAMES for name in shared):
            return True
        folder = _folder(manifest)
        is_inside = folder is not None and folder.is_relative_to(root / self.folder)
        return bool(shared) and (is_inside or manifest.info.name not in shared)

    def is_marked(self, marks: set[str]) -> bool:
        """Whether the dataset with these `marks` has this one's samples under the same ids."""
        origins = [mark in marks for mark in self.marks if mark.startswith((_ORIGIN, _NAME))]
        # Unlike content, a few names may be equal by chance.
        has_origins = any(origins) and 2 * sum(origins) >= len(origins)
        shared = Counter(mark[0] for mark in self.marks if mark in marks)
        return has_origins or shared[_CONTENT] > 0 or shared[_LOOK] >= _MIN_LOOKS


def all_marks(samples: pl.DataFrame, key: str) -> set[str]:
    """Every mark that a scope could share with these samples."""
    marks = set().union(*_marks(samples, key))
    # Two files with one name and different bytes are no sign of anything, so a name is compared
    # only with an origin.
    origins = {mark[1:] for mark in marks if mark.startswith(_ORIGIN)}
    names = {mark[1:] for mark in marks if mark.startswith(_NAME)}
    contents = {mark for mark in marks if mark.startswith((_CONTENT, _LOOK))}
    return contents | {_ORIGIN + m for m in origins | names} | {_NAME + m for m in origins}


def _marks(samples: pl.DataFrame, key: str) -> Iterator[set[str]]:
    """The marks of the rows' content, then those of their origins, then those of their looks."""
    if key not in samples or not holds_ids(samples[key]):
        return
    content = pl.when(pl.col("blank").ne_missing(True)).then(pl.col("sha256").str.to_lowercase())
    source = pl.when(pl.col("source_basis").ne_missing("similar")).then(known_ids("source_id"))
    is_name = source.is_null() & pl.col("sha256").is_not_null()
    origin = pl.coalesce(source, "sample_id") + "\0" + pl.col("label").fill_null("")
    kind = pl.when(is_name).then(pl.lit(_NAME)).otherwise(pl.lit(_ORIGIN))
    look = pl.when(pl.col("blank").ne_missing(True)).then(pl.col("phash").cast(pl.String))
    for prefix, value in ((pl.lit(_CONTENT), content), (kind, origin), (pl.lit(_LOOK), look)):
        texts = samples.select(prefix + known_ids(key) + "\0" + value).to_series().drop_nulls()
        yield {text[0] + hashlib.sha256(text[1:].encode()).hexdigest()[:12] for text in texts}


def _names(manifest: Manifest) -> tuple[str, ...]:
    traced = manifest.info.records.get("trace")
    return (manifest.info.name, *([str(traced["sources"])] if isinstance(traced, dict) else ()))


def _folder(manifest: Manifest) -> Path | None:
    if manifest.file is None:
        return None
    place = absolute(manifest.file)
    return place if place.is_dir() else place.parent


WITHDRAWN_FILE = "withdrawn.jsonl"


class Withdrawal(Settings, coerce_numbers_to_str=True):
    """One line of the list: every row whose `key` is `value`, and how to know those rows again.

    Ids that look like `value` count too, unless `exact`. `versions` are the fingerprints of the
    versions that were already frozen. Without a `dataset`, the id applies to every dataset. A line
    with `undo` cancels the earlier lines of its file that have its `subject`.
    """

    format: int = 1
    key: str
    value: str
    exact: bool = False
    reason: str = ""
    samples: tuple[str, ...] = ()
    hashes: tuple[str, ...] = ()
    versions: tuple[str, ...] = ()
    dataset: Scope | None = None
    undo: bool = False

    @property
    def subject(self) -> tuple[str, str, Scope | None]:
        return self.key, self.value, self.dataset and self.dataset.model_copy(update={"marks": ()})

    @model_validator(mode="after")
    def _explained(self) -> Self:
        if self.undo and not self.reason.strip():
            raise ValueError("undoing a withdrawal needs a reason")
        return self


@dataclass(frozen=True)
class Withdrawals:
    """The withdrawals that are in force. `roots` has the folder of each one's list."""

    entries: tuple[Withdrawal, ...] = ()
    roots: dict[Withdrawal, Path] = field(default_factory=dict)

    def about(self, *manifests: Manifest) -> Iterator[Withdrawal]:
        """The entries whose ids mean something in any of these manifests."""

        @cache
        def marks(key: str) -> set[str]:
            return set().union(*(all_marks(each.samples, key) for each in manifests))

        @cache
        def is_known(scope: Scope, key: str, root: Path) -> bool:
            is_named = any(scope.is_named(each, root=root) for each in manifests)
            return is_named or scope.is_marked(marks(key))

        @cache
        def suspects() -> list[pl.DataFrame]:
            return [m.samples.filter(_is_made_from(m.samples, self.entries)) for m in manifests]

        def is_carried(entry: Withdrawal) -> bool:
            """Whether the withdrawn samples themselves are here under the withdrawn id."""
            made = (rows.filter(_is_made_from(rows, [entry])) for rows in suspects() if len(rows))
            return any(has_id(r, entry.key, [entry.value], exact=entry.exact).any() for r in made)

        for entry in self.entries:
            root = self.roots.get(entry, Path.cwd())
            if not entry.dataset or is_known(entry.dataset, entry.key, root) or is_carried(entry):
                yield entry

    def scoped_to(self, *manifests: Manifest) -> "Withdrawals":
        """These entries as they apply to one dataset. Those of other datasets apply by content."""
        own, entries = set(self.about(*manifests)), []
        for entry in self.entries:
            if entry in own:
                entries.append(entry)
                continue
            # Curation writes the signers of a merged dataset as NAME/ID.
            names = entry.dataset.names if entry.dataset and entry.key == "signer_id" else ()
            entries += [
                entry.model_copy(update={"value": value, "samples": ()})
                for value in [f"{name}/{entry.value}" for name in names] or [""]
            ]
        return Withdrawals(tuple(entries), self.roots)

    def matches(self, samples: Manifest | pl.DataFrame) -> pl.Series:
        """Which rows are withdrawn: by id, by content, or as a copy or derivative of such a row.

        Bare rows could be of any dataset, so every id applies to them.
        """
        if isinstance(samples, Manifest):
            return self.scoped_to(samples).matches(samples.samples)
        found = pl.repeat(False, samples.height, eager=True)
        if not self.entries:
            return found
        samples = conform(samples)
        samples = samples.with_columns(parent_ids(samples))
        for key, exact in {(entry.key, entry.exact) for entry in self.entries}:
            # Sample ids are matched below, since rows of a table may have been renumbered.
            values = [
                e.value
                for e in self.entries
                if (e.key, e.exact) == (key, exact) and (key != "sample_id" or not e.samples)
            ]
            found |= has_id(samples, key, values, exact=exact)
        ids = pl.Series([each for e in self.entries for each in e.samples], dtype=pl.String)
        hashes = pl.Series([each for e in self.entries for each in e.hashes], dtype=pl.String)
        # In a table of pixels, deleting a row gives its id to the next, so content decides there.
        keeps_id = pl.col("row").is_null() | pl.col("sha256").is_null() | pl.col("blank")
        named = _among("sample_id", ids) & keeps_id | _among("parent_id", ids)
        named |= _among("source_id", ids) & (pl.col("source_basis") == "traced")
        # An entry for blank rows has no hashes, so it is matched by id, even if they are no
        # longer taken for blank.
        unhashed = [each for e in self.entries if not e.hashes for each in e.samples]
        named |= _among("sample_id", pl.Series(unhashed, dtype=pl.String))
        found |= samples.select(
            (named | _has_content(samples, hashes)).fill_null(False)
        ).to_series()
        while (more := found | _relatives(samples, samples.filter(found))).sum() > found.sum():
            found = more
        return found

    def absent_keys(self, samples: pl.DataFrame) -> list[str]:
        """The keys of entries that were typed by hand, and name no column of these samples."""
        typed = {e.key for e in self.entries if not (e.samples or e.hashes or e.dataset)}
        return sorted(key for key in typed if find_column(samples, key) is None)

    def came_back(self, manifest: Manifest, *, fingerprint: str | None = None) -> pl.Series:
        """Which withdrawn rows are in a split, other than in a version frozen before they left."""
        record = manifest.record(VersionRecord)
        fingerprint = fingerprint or (record.fingerprint if record else None)
        earlier = tuple(e for e in self.entries if fingerprint not in e.versions)
        return (
            Withdrawals(earlier, self.roots).matches(manifest)
            & manifest.samples["split"].is_not_null()
        )


def has_id(samples: pl.DataFrame, key: str, values: list[str], *, exact: bool) -> pl.Series:
    """Which rows have one of `values` as their `key`, in any spelling unless `exact`."""
    # A list may be typed by hand, or name the column as another table of the project did.
    key = find_column(samples, key) or key
    if key not in samples or not holds_ids(samples[key]):
        return pl.repeat(False, samples.height, eager=True)
    wanted = pl.Series(values, dtype=pl.String)
    return is_among(samples[key], wanted, exact=exact or key == "sample_id")


def content_hashes(samples: pl.DataFrame) -> pl.Series:
    """List the hashes by which copies of these samples are known. Blank images have none."""
    marked = samples.filter(~pl.col("blank").fill_null(False))
    return pl.concat([marked["sha256"], marked["pixel_sha256"]]).drop_nulls().unique().sort()


def _among(column: str, values: pl.Series) -> pl.Expr:
    return pl.col(column).is_in(values.implode())


def _has_content(samples: pl.DataFrame, hashes: pl.Series) -> pl.Expr:
    """Copies of that content, and spans cut from it. Some tools write hashes in capitals."""
    # A list from datakit 0.2 holds a deep or multi-page image's `preview_sha256` as its pixel hash.
    hashed = ("sha256", "pixel_sha256", "preview_sha256", "file_sha256")
    columns = [name for name in hashed if name in samples]
    own = pl.col(columns).cast(pl.String).str.to_lowercase()
    return pl.any_horizontal(own.is_in(hashes.str.to_lowercase().implode()))


def _is_made_from(samples: pl.DataFrame, entries: Sequence[Withdrawal]) -> pl.Expr:
    """Rows with the content of these entries, or whose original is one that only they list."""
    ids = pl.Series([each for e in entries for each in e.samples], dtype=pl.String)
    ids = ids.filter(~ids.is_in(samples["sample_id"].implode()))
    hashes = pl.Series([each for e in entries for each in e.hashes], dtype=pl.String)
    return _has_content(samples, hashes) | _among("source_id", ids) | _among("parent_id", ids)


def _relatives(samples: pl.DataFrame, found: pl.DataFrame) -> pl.Series:
    """Find copies, derivatives and other cuts of the same original that show nobody else."""
    sources = found.select(known_ids("source_id")).to_series()
    same_person = known_ids("signer_id").is_null() | _among("signer_id", found["signer_id"])
    related = (
        _has_content(samples, content_hashes(found))
        | _among("parent_id", found["sample_id"])
        | (_among("source_id", sources) & same_person)
    )
    return samples.select(related.fill_null(False)).to_series()


def list_places(path: Path) -> list[Path]:
    """Where a list may lie: from the folder of `path` up to its project's, nearest first."""
    path = absolute(path)
    root = project_root(path)
    folders = [*([] if path.is_file() else [path]), *path.parents]
    return [each / WITHDRAWN_FILE for each in folders if root is None or each.is_relative_to(root)]


def find_withdrawals(*paths: Path | str) -> Withdrawals:
    """Everything withdrawn in the projects of these manifests or folders."""
    files = dict.fromkeys(place for path in paths for place in list_places(Path(path)))
    roots = {entry: file.parent for file in files for entry in in_force(read_list(file))}
    return Withdrawals(tuple(roots), roots)


def in_force(lines: Iterable[Withdrawal]) -> list[Withdrawal]:
    """The withdrawals of one list that no later line undoes."""
    entries: list[Withdrawal] = []
    for line in lines:
        if line.undo:
            entries = [entry for entry in entries if entry.subject != line.subject]
        else:
            entries.append(line)
    return entries


def read_list(file: Path, *, committed: bytes | None = None) -> list[Withdrawal]:
    """Every line of a list, which need not exist, or of the content that git has `committed`."""
    content = file.read_bytes() if committed is None and file.is_file() else committed
    entries, text = [], read_text(content, name=str(file)) if content else ""
    for number, line in enumerate(text.split("\n"), start=1):
        refuse_newer(line, file=file)
        try:
            if line.strip():
                entries.append(Withdrawal.model_validate_json(line))
        except ValidationError as error:
            # A broken line must not stop the commit that mends it.
            if committed:
                continue
            raise InputError(
                f"Line {number} is not a withdrawal: {describe_invalid(error)}.",
                remedy='Each line is like {"key": "signer_id", "value": "7"}. After a merge '
                "conflict, keep the lines of both sides and delete the markers.",
                file=file,
            ) from error
    return entries
