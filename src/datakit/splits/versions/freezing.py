"""Freezing a manifest as the next version of a split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.manifest.ids import GROUP_KEYS
from datakit.manifest.schema import RAW, SCENE
from datakit.manifest.storage import read_manifest
from datakit.runtime.outputs import refuse_overwrite
from datakit.runtime.paths import LOCAL_FOLDER
from datakit.runtime.text import counted
from datakit.splits import reasons, scenes
from datakit.splits.assignment import Assignment, assign_afresh, make_pool, published_only
from datakit.splits.held_out import contradictory_rows, without_contradictions
from datakit.splits.keys import Keys, crosses, explaining, with_real_headers
from datakit.splits.search.annealing import Flags
from datakit.splits.settings import SplitSettings
from datakit.splits.summary import SplitSummary, summarise
from datakit.splits.versions import folder, preconditions
from datakit.splits.versions.diff import VersionDiff, compare, match_samples, matched, same_content
from datakit.splits.versions.folder import Entry, is_split_folder, verify_version
from datakit.splits.versions.growth import Ledger, grow
from datakit.splits.versions.preconditions import next_number
from datakit.splits.versions.record import (
    VersionRecord,
    claims_independence,
    number_of,
    record_of,
    version_fingerprint,
)
from datakit.splits.versions.withdrawals import Withdrawals, find_withdrawals


@dataclass(frozen=True)
class FreezeResult:
    """The folder's newest version. `written` is false if the input had not changed.

    `changes` compares a new version with the one before, if there is one. `notes` are about what
    the input has and the version lacks: inferred scenes, or other parts.
    """

    path: Path
    manifest: Manifest
    written: bool
    changes: VersionDiff | None = None
    notes: tuple[str, ...] = ()

    @property
    def record(self) -> VersionRecord:
        return record_of(self.manifest)

    @property
    def summary(self) -> SplitSummary:
        summary = summarise(self.manifest.samples, self.record)
        return summary.model_copy(update={"notes": (*self.notes, *summary.notes)})

    def to_dict(self) -> dict[str, object]:
        """Everything but the rows, for JSON."""
        return {
            "path": self.path,
            "written": self.written,
            **self.record.model_dump(mode="json"),
            **self.summary.model_dump(mode="json"),
            "changes": None if self.changes is None else self.changes.to_dict(),
        }


def freeze(
    manifest: Manifest, directory: Path | str, settings: SplitSettings | None = None
) -> FreezeResult:
    """Split a manifest, and store the result as the folder's next version.

    The first run assigns the samples. Later runs add, withdraw and correct, and move nothing, until
    `settings.major` asks to split afresh. Unchanged input writes nothing.

    Args:
        manifest: The samples to split.
        directory: The folder for `vX.Y.parquet`, `versions.json` and `current.json`.
        settings: How to split. The default is the settings of the folder's newest version.

    Returns:
        The newest version, whether it was written now, and what changed.

    Raises:
        NoHonestSplit: If the data allows no split that keeps the groups whole.
        InputError: If the settings or the samples cannot follow the version before.
        CheckFailed: If a version in the folder was altered.
    """
    directory = Path(directory)
    if directory.suffix.lower() == ".parquet":
        remedy = "Name a folder. The versions go into it as v1.0.parquet, v1.1.parquet and so on."
        raise InputError("This is the name of a file.", remedy=remedy, file=directory)
    sources = [manifest.file] if manifest.file else []
    # The folder may hold its input, and may not lie in it.
    refuse_overwrite(directory / LOCAL_FOLDER, *sources, *manifest.places.get(RAW, ()))
    withdrawals = find_withdrawals(directory, *sources)
    settings = settings or settings_for(directory)
    return freeze_next(manifest, directory, settings, withdrawals, follow=settings.adopt)


def settings_for(directory: Path, **changes: object) -> SplitSettings:
    """The settings of the folder's newest version, or else the defaults, with `changes` made."""
    if not is_split_folder(directory):
        return SplitSettings.model_validate(changes)
    with folder.locked(directory):
        folder.recover(directory)
    stored = record_of(verify_version(directory, siblings=False)).settings
    return stored.updated(**changes)


def freeze_next(
    manifest: Manifest,
    directory: Path,
    settings: SplitSettings,
    withdrawals: Withdrawals,
    *,
    follow: bool,
) -> FreezeResult:
    with explaining(manifest):
        settings = with_real_headers(settings, manifest.samples)
        step = _Step(manifest, directory, settings, withdrawals, follow)
        # Assigned before the folder is made, so that a refusal leaves nothing behind.
        first = None if directory.exists() else step.after(None, ())
        with folder.locked(directory):
            entries = folder.recover(directory)
            latest = verify_version(directory) if entries else None
            version = first if first is not None and not entries else step.after(latest, entries)
            notes = _scene_notes(manifest, version)
            notes += _unfollowed_parts(manifest, version) if settings.adopt else ()
            if version is latest:
                return FreezeResult(
                    directory / entries[-1].file_name, version, written=False, notes=notes
                )
            path = folder.add_version(directory, entries, version)
    changes = None if latest is None else compare(latest, version, withdrawals)
    return FreezeResult(
        path, replace(version, file=path), written=True, changes=changes, notes=notes
    )


def _scene_notes(manifest: Manifest, version: Manifest) -> tuple[str, ...]:
    record = record_of(version)
    if record.blocks:
        return (scenes.IN_BLOCKS,)
    return () if record.leaky else tuple(scenes.scene_notes(manifest, version.samples, record.keys))


def _unfollowed_parts(manifest: Manifest, version: Manifest) -> tuple[str, ...]:
    """Say where the input's own parts differ from the frozen ones, which never move."""
    frozen = matched(version.samples["split"], match_samples(version.samples, manifest.samples))
    if not (count := int((manifest.samples["split"] != frozen).sum())):
        return ()
    return (
        f"The input puts {counted(count, 'sample')} in another part than this version does. A"
        " frozen sample never moves, so train and score from the version. To adopt the input's"
        " parts, add --major with the next number.",
    )


@dataclass(frozen=True)
class _Step:
    manifest: Manifest
    directory: Path
    settings: SplitSettings
    withdrawals: Withdrawals
    follow: bool

    def after(self, latest: Manifest | None, entries: Sequence[Entry]) -> Manifest:
        """The version that should follow `latest`, or `latest` itself if it would be the same."""
        parent = None if latest is None else record_of(latest)
        major, minor = next_number(parent, self.settings)
        everything = preconditions.freezable(self.manifest.samples)
        # A split's earlier versions are the same dataset, whatever it is called now.
        withdrawals = self.withdrawals.scoped_to(
            self.manifest, *([] if latest is None else [latest])
        )
        is_withdrawn = withdrawals.matches(everything)
        kept = everything.filter(~is_withdrawn).with_columns(reasons.earlier_reasons())
        earlier_labels = latest.label_map if latest is not None and minor else None
        draft = preconditions.labelled(self.manifest.with_samples(kept), earlier_labels)
        if latest is None or minor == 0:
            assignment = assign_afresh(draft, self.settings, may_cut=not self.settings.by)
            assignment = _without_contradictions(assignment, self._contradictory(kept))
        elif (grown := self._grown(draft, everything, latest, entries, withdrawals)) is None:
            return latest
        else:
            assignment = grown
        record = VersionRecord(
            version=f"{major}.{minor}",
            keys=assignment.keys.promised,
            partial_keys=assignment.keys.partial,
            distinct=assignment.keys.distinct,
            leaky=self.settings.leaky or _is_not_independent(assignment),
            splits=assignment.splits,
            blocks=assignment.blocks,
            settings=self.settings.model_copy(update={"major": None}),
            withdrawn=int(is_withdrawn.sum()),
            parent=parent.fingerprint if parent else None,
        )
        if parent:
            record = record.model_copy(update={"dropped": record.gives_up(parent)})
        version = draft.with_samples(self._stored(assignment.samples, assignment.keys)).with_record(
            record
        )
        return version.with_record(
            record.model_copy(update={"fingerprint": version_fingerprint(version)})
        )

    def _grown(
        self,
        draft: Manifest,
        everything: pl.DataFrame,
        latest: Manifest,
        entries: Sequence[Entry],
        withdrawals: Withdrawals,
    ) -> Assignment | None:
        record, samples = record_of(latest), draft.samples
        # A contradictory sample that is in a part stays there, and one that was set aside stays so.
        disputed, matches = self._contradictory(samples), match_samples(latest.samples, samples)
        was_aside = matched(latest.samples["excluded_reason"], matches) == reasons.CONTRADICTORY
        samples = reasons.set_aside(
            samples, was_aside.fill_null(False) & pl.Series(disputed), reasons.CONTRADICTORY
        )
        keys = Keys(record.keys, record.partial_keys, record.distinct)
        major = number_of(record.version)[0]
        files = [self.directory / e.file_name for e in entries if number_of(e.version)[0] == major]
        ledger = cache(lambda: Ledger.of((read_manifest(file).samples for file in files), keys))
        as_given = latest.samples.with_columns(reasons.earlier_reasons()).drop("split")
        if SCENE in keys.names and latest.has_inferred_scenes:
            samples = ledger().with_frozen_scenes(samples)
            # A bridge between scenes shows in no other column, so its end would go unnoticed.
            if (latest.samples["excluded_reason"] == reasons.BRIDGE).any():
                as_given = latest.samples.drop("split")
        same_labels = draft.label_map == latest.label_map
        same_settings = self.settings.model_copy(update={"major": None}) == record.settings
        is_as_before = same_labels and same_settings and not self.follow
        if is_as_before and same_content(self._stored(samples, keys).drop("split"), as_given):
            return None
        preconditions.require_present(latest, everything, withdrawals)
        preconditions.require_same_files(latest, everything)
        preconditions.require_same_rows(latest, samples, keys.names)
        preconditions.require_columns(latest, everything)
        pool = make_pool(
            published_only(samples) if self.settings.adopt else samples, self.settings, earlier=keys
        )
        grown = grow(pool, ledger(), self.settings, follow=self.follow, blocks=record.blocks)
        grown = _without_contradictions(grown, disputed & (matches < 0))
        if self.settings.by is None and not self.settings.leaky:
            preconditions.require_same_keys(record, grown.samples)
        same_promise = grown.keys == keys and self.settings.drop_keys == record.settings.drop_keys
        same_rows = same_content(self._stored(grown.samples, keys), latest.samples)
        return None if same_labels and same_promise and same_rows else grown

    def _contradictory(self, samples: pl.DataFrame) -> Flags:
        """Mark exact copies with different labels. A leaky or an adopted split keeps them."""
        if self.settings.leaky or self.settings.adopt or not samples["sha256"].count():
            return np.zeros(samples.height, dtype=bool)
        return contradictory_rows(samples, exact=True)

    def _stored(self, samples: pl.DataFrame, keys: Keys) -> pl.DataFrame:
        """Leave out inferred scenes that are not promised, so that they never change a version."""
        if SCENE in keys.names or not self.manifest.has_inferred_scenes:
            return samples
        return samples.with_columns(pl.lit(None, pl.String).alias(SCENE))


def _without_contradictions(assignment: Assignment, rows: Flags) -> Assignment:
    """Set aside the held-out samples among `rows`, unless that would empty a part."""
    samples = without_contradictions(assignment.samples, rows)
    is_filled = {*assignment.splits} <= {*samples["split"].unique()}
    return replace(assignment, samples=samples) if is_filled else assignment


def _is_not_independent(assignment: Assignment) -> bool:
    """Whether a split that takes its samples for independent is crossed by a known group."""
    keys, samples = assignment.keys, assignment.samples
    return claims_independence(samples, keys.names) and any(
        crosses(samples, key, exact=key in keys.distinct) for key in GROUP_KEYS
    )
