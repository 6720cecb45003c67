"""Refuse a push that would publish more than the repository does, or that is not fit to be public.

The repository stores no list of who withdrew. What it lacks of a frozen version tells that, and
only to someone who holds the version.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache, cached_property, partial
from pathlib import Path
from typing import IO

import polars as pl
import pyarrow.parquet as pq

from datakit.checks.gate import check
from datakit.checks.output import missed_lines
from datakit.errors import CheckFailed, InputError
from datakit.manifest.ids import PLACEHOLDERS
from datakit.manifest.labels import LabelMap
from datakit.publish.datasheet.evidence import Evidence, answers_path, project_of
from datakit.publish.export.card import card_page, gather
from datakit.publish.export.columns import public_rows
from datakit.publish.export.record import (
    CARD_FILE,
    MEDIA_COLUMNS,
    Config,
    ExportRecord,
    Shard,
    verify_shards,
)
from datakit.publish.export.sources import Source, find_source, noted_files
from datakit.publish.hub.repository import Head, Repository
from datakit.runtime.parallel import in_threads
from datakit.runtime.pseudonyms import Pseudonyms, open_pseudonyms
from datakit.runtime.text import counted, listed
from datakit.splits.versions.diff import UNMATCHED, departed_samples, match_samples
from datakit.splits.versions.withdrawals import WITHDRAWN_FILE, find_withdrawals

_REQUIRED = {
    "licence": "No licence is given",
    "consent": "Nothing says what the people in it agreed to, or that it shows nobody",
}
_NO_ANSWER = (*PLACEHOLDERS, "todo", "to do", "tbd", "tba", "fixme", "unanswered")


def refuse_exposure(repo: str, local: ExportRecord, head: Head, *, public: bool) -> None:
    """Refuse a public repository unless asked, and ids under another key or under none."""
    if not head.private and not public:
        cause = "This repository is public, so anyone could read the upload."
        raise InputError(cause, remedy="Add --public if that is what you want.", file=repo)
    if head.record and head.record.key_id not in (None, local.key_id):
        raise InputError(
            "Its ids are pseudonyms under a key that this export did not use.",
            remedy="Export with that key (--key), or push to a new repository.",
            file=repo,
        )


class Comparison:
    """An export, a repository, and the frozen versions behind both with today's withdrawals."""

    def __init__(
        self, folder: Path, local: ExportRecord, repository: Repository, head: Head
    ) -> None:
        self._folder, self._local, self._repository, self._head = folder, local, repository, head
        self._shards = {shard.path for config in local.configs for shard in config.shards}
        self._sources = [_fresh_source(folder, config) for config in local.configs]
        self._find = cache(partial(find_source, folder, near=self._sources))
        self._ids = cache(self._read_ids)

    @property
    def has_withdrawals(self) -> bool:
        return bool(find_withdrawals(*(source.path for source in self._sources)).entries)

    def is_current(self, config: Config) -> bool:
        """Whether a config holds exactly the samples of its version that are not withdrawn."""
        source = self._find(config)
        return source is not None and source.selection == config.selection

    def count_new(self) -> int:
        """The most samples that any config of the export adds to the repository."""
        return max(len(self._new_samples(source)) for source in self._sources)

    def refuse_returning_samples(self) -> None:
        """Refuse a clone that lacks a withdrawal which any config of the repository shows."""
        remedy = (
            f"Fetch the newest {WITHDRAWN_FILE} and frozen versions, as with `git pull`, "
            "and export again. If the withdrawal was undone, or there was none, add --republish."
        )
        unknown = []
        for config in self._head.configs:
            source = self._find(config)
            if source is None or _follows_unknown_withdrawal(source):
                unknown.append(config.name)
            # A version loses samples only by withdrawal.
            if source and (count := self._differences(source, config)[0]):
                raise CheckFailed(
                    f"Nothing was pushed. {config.name} was published without "
                    f"{counted(count, 'withdrawn sample')} that this clone would bring back.",
                    remedy=remedy,
                )
            if source and (count := self._count_departed(source)):
                raise CheckFailed(
                    f"Nothing was pushed. The export has {counted(count, 'sample')} that left "
                    f"before {config.name}, as only a withdrawn sample does.",
                    remedy=remedy,
                )
        if unknown and (count := self.count_new()):
            raise CheckFailed(
                f"Nothing was pushed. The export adds {counted(count, 'sample')} that may have "
                f"been withdrawn: this clone lacks the frozen version behind {listed(unknown)}, "
                "or a withdrawal that came before it.",
                remedy=remedy,
            )

    def release_faults(self) -> list[str]:
        """Say what keeps the export from being public."""
        local = self._local
        sources = sorted(self._sources, key=lambda source: source.name != local.default)
        pseudonyms = self._pseudonyms if local.key_id else None
        default = sources[0]
        label_map = public_rows(default.usable, default.keys, local.settings, pseudonyms).label_map
        return _release_faults(self._folder, local, sources, label_map)

    def refuse_stale_configs(self, configs: Iterable[Config]) -> None:
        """Refuse to leave a config in place that may go on serving withdrawn samples."""
        for config in configs:
            drop = f"Or remove the config with --drop {config.name}."
            if (source := self._find(config)) is None:
                file = Path(config.scheme, f"v{config.version}.parquet")
                raise CheckFailed(
                    f"The repository's config {config.name} may hold withdrawn samples, and its "
                    "frozen version is not here to tell.",
                    remedy=f"Fetch {file}. {drop}",
                )
            if self._differences(source, config)[1]:
                raise CheckFailed(
                    f"The repository's config {config.name} holds samples that were since "
                    "withdrawn.",
                    remedy=f"Export {source.path} too, naming it last, and push again. {drop}",
                )

    def refuse_widening(self) -> None:
        """Refuse media, columns, real ids, metadata or sound that the repository lacks."""
        if added := list(dict.fromkeys(self._additions())):
            raise CheckFailed(
                f"Nothing was pushed. The export adds what was not published before: "
                f"{listed(added, most=12)}.",
                remedy="Export again with the earlier options, such as --manifest-only. To publish "
                "more from now on, add --widen.",
                file=self._repository.name,
            )

    def _additions(self) -> Iterator[str]:
        if self._head.record is None:
            return
        before, now = self._head.record.settings, self._local.settings
        published, columns = self._head.configs, cache(self._columns)
        for config in self._local.configs:
            alike = [other for other in published if other.scheme == config.scheme] or published
            known = {name for other in alike for name in columns(other)}
            if known.intersection(MEDIA_COLUMNS):
                # Anyone can compute it from the media.
                known.add("phash")
            for name in columns(config):
                if name not in known:
                    yield f"{name} files" if name in MEDIA_COLUMNS else f"the column {name}"
                elif name in now.keep and name not in before.keep and not before.real_ids:
                    yield f"{name} as it is"
        if not now.manifest_only and now.keep_metadata > before.keep_metadata:
            yield "EXIF and container tags"
        if not now.manifest_only and now.keep_audio > before.keep_audio:
            yield "sound"

    def _differences(self, source: Source, config: Config) -> tuple[int, int]:
        """Count the version's samples that a config lacks, and the withdrawn ones that it holds."""
        if source.selection == config.selection:
            return 0, 0
        shared = int(self._is_among(source, self._ids(config)).sum())
        return len(source.usable) - shared, config.rows - shared

    def _new_samples(self, source: Source) -> pl.DataFrame:
        """The samples of a version that no config of the repository serves."""
        samples = source.usable.samples
        if any(source.selection == config.selection for config in self._head.configs):
            return samples.clear()
        published = pl.concat([pl.Series(dtype=pl.String), *map(self._ids, self._head.configs)])
        return samples.filter(~self._is_among(source, published))

    def _count_departed(self, published: Source) -> int:
        """Count the export's new samples that a published version has lost since its N.0."""
        departed = departed_samples(published.as_frozen)
        if departed.is_empty():
            return 0
        matches = (match_samples(departed, self._new_samples(each)) for each in self._sources)
        return max(int((each != UNMATCHED).sum()) for each in matches)

    def _is_among(self, source: Source, published: pl.Series) -> pl.Series:
        """Which of a version's samples are among ids that may be real or pseudonyms."""
        ids = source.usable.samples["sample_id"]
        found = ids.is_in(published.implode())
        if self._local.key_id:
            found |= self._pseudonyms.column(ids).is_in(published.implode())
        return found

    @cached_property
    def _pseudonyms(self) -> Pseudonyms:
        folders = [source.path.parent for source in self._sources]
        key = noted_files(self._folder).get("key")
        try:
            return open_pseudonyms(folders, key=key, exported_with=self._local.key_id)
        except InputError as error:
            remedy = "Run `datakit export` again with --key FILE, then push."
            raise InputError(error.cause, remedy=remedy, file=error.file) from error

    def _open(self, shard: Shard) -> AbstractContextManager[IO[bytes]]:
        if shard.path in self._shards:
            return (self._folder / shard.path).open("rb")
        return self._repository.open(shard, self._head)

    def _served(self, config: Config) -> Sequence[Shard]:
        """A config's shards, less any that were deleted on the Hub by hand."""
        return [s for s in config.shards if s.path in self._shards or s.path in self._head.files]

    def _columns(self, config: Config) -> list[str]:
        for shard in self._served(config):
            with self._open(shard) as file:
                return list(pq.read_schema(file).names)
        return []

    def _read_ids(self, config: Config) -> pl.Series:
        def read(shard: Shard) -> pl.Series:
            with self._open(shard) as file:
                return pl.Series(pq.ParquetFile(file).read(["sample_id"])["sample_id"])

        shards = in_threads(read, self._served(config), threads=4)
        return pl.concat([pl.Series(dtype=pl.String), *shards])


def _fresh_source(folder: Path, config: Config) -> Source:
    """Open a config's version, and refuse an export that is older than a withdrawal."""
    verify_shards(folder, config)
    if (source := find_source(folder, config)) is None:
        raise InputError(
            f"The frozen version behind {config.name} was not found, so it cannot be checked for "
            "withdrawn samples.",
            remedy="Run `datakit export` again on this machine, and push that.",
            file=folder,
        )
    if source.selection != config.selection:
        cause = f"Samples were withdrawn after {config.name} was exported."
        raise CheckFailed(cause, remedy="Run `datakit export` again, then push.", file=folder)
    return source


def _follows_unknown_withdrawal(source: Source) -> bool:
    """Whether a version was frozen without withdrawn samples, and no entry here is that old."""
    entries = find_withdrawals(source.path).entries
    is_known = any(source.record.fingerprint not in entry.versions for entry in entries)
    return bool(source.record.withdrawn) and not is_known


def _release_faults(
    folder: Path, record: ExportRecord, sources: list[Source], label_map: LabelMap
) -> list[str]:
    """Say what keeps an export from being public. The first source is its default config."""
    answers = noted_files(folder).get("answers")
    found = gather(
        sources, [source.report(is_carried=True) for source in sources], label_map, answers=answers
    )
    if not answers and (place := project_of(sources[0].path)):
        answers = answers_path(*place)
    where = f"in {answers}" if answers else "in a file that `datakit export --answers` names"
    faults = [
        f"{fault}. Answer `{name}` {where}."
        for name, fault in _REQUIRED.items()
        if (getattr(found.answers, name) or "").lower().strip(".*_ ") in _NO_ANSWER
    ]
    return [*faults, *_failed_checks(sources), *_outdated(folder, record, found)]


def refuse_release(faults: list[str], repo: str) -> None:
    if faults:
        raise CheckFailed(
            "\n- ".join(["Nothing was pushed. It is not ready to be public:", *faults]),
            remedy="Mend these, run `datakit export` again, and push. A private push needs none "
            "of them.",
            file=repo,
        )


def _failed_checks(sources: list[Source]) -> Iterator[str]:
    for source in sources:
        report = check(source.path, engine="polars")
        # The export leaves withdrawn samples out, whatever their version holds.
        if failures := [f for f in report.failures if f.check != "withdrawn"]:
            lines = missed_lines(report, failures)
            yield "\n".join([f"{source.name} fails `datakit check`:", *lines])


def _outdated(folder: Path, record: ExportRecord, found: Evidence) -> Iterator[str]:
    stale = [f"the scores of {split.name}" for split in found.splits if split.has_stale_scores]
    if stale := [*stale, *(f"the analysis {name}" for name in found.studies.stale)]:
        yield f"The data has changed since {listed(stale)}. Run `dvc repro`."
    card = folder / CARD_FILE
    text = card.read_text(encoding="utf-8", errors="replace") if card.is_file() else ""
    if card_page(folder, record, found).markdown.strip() not in text:
        yield (
            f"The datasheet in {card} is not current: the answers, results or datakit have changed "
            "since the export, or it was edited."
        )
