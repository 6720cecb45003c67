"""Write an export beside its folder, one config for each version, and then swap it in."""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from datakit.errors import InputError
from datakit.manifest.fingerprints import fingerprint
from datakit.manifest.schema import ordered_splits
from datakit.media.kinds import scan_formats
from datakit.publish.export import columns
from datakit.publish.export.card import gather, write_card
from datakit.publish.export.columns import PublicRows
from datakit.publish.export.record import (
    RECORD_FILE,
    Config,
    ExportRecord,
    ExportSettings,
    Shard,
    is_intact,
    read_record,
)
from datakit.publish.export.shards import ENTRY, MASK_ENTRY, Features, Spool, write_shards
from datakit.publish.export.sources import (
    LEAVE_OUT,
    Source,
    find_source,
    note_files,
    noted_files,
    open_sources,
)
from datakit.runtime.files import atomic_folder
from datakit.runtime.outputs import refuse_overwrite, require_replaceable
from datakit.runtime.paths import as_path
from datakit.runtime.progress_bars import progress
from datakit.runtime.pseudonyms import open_pseudonyms
from datakit.runtime.text import listed


@dataclass(frozen=True)
class ExportResult:
    """What an export wrote, and what it left out.

    `withdrawn` counts the rows left out of each config, `skipped` names leaky splits, and `stale`
    the analyses that the card omits. `remembered` holds the options that came from the folder's
    earlier export, and `no_longer_kept` the columns that only that export published.
    `scans_left_out` names the formats for whose sake it holds only the manifest.
    """

    folder: Path
    record: ExportRecord
    key: Path | None
    withdrawn: dict[str, int]
    columns_left_out: tuple[str, ...]
    skipped: tuple[str, ...]
    unanswered: tuple[str, ...]
    stale: tuple[str, ...]
    no_longer_kept: tuple[str, ...]
    remembered: dict[str, object]
    scans_left_out: tuple[str, ...] = ()


def export_dataset(
    versions: Path | str | Sequence[Path | str],
    out: Path | str,
    settings: ExportSettings | None = None,
    *,
    media: Path | str | None = None,
    key: Path | str | None = None,
    answers: Path | str | None = None,
    all_versions: bool = False,
    replace: bool = False,
) -> ExportResult:
    """Write frozen versions as the configs of one Hugging Face dataset.

    An earlier export in `out` supplies each setting, and the key and answers, that is not given.

    Args:
        versions: Frozen versions, split folders or a project. The first is the default config.
        out: A new folder, or an earlier export to update.
        settings: What may be published. Only the fields that you set replace the earlier ones.
        media: The dataset's folder or archive, if it has moved.
        key: The pseudonym key, if it is not in the project.
        answers: The card's answers, if they are not in the project.
        all_versions: Export each split's earlier versions too.
        replace: Drop the other configs in `out`. Otherwise they stay, less withdrawn samples.

    Returns:
        The export's record, and what was left out.

    Raises:
        CheckFailed: A version fails the gate. `out` is then as it was.
        InputError: A version, file or key is missing, or `out` holds something else.
    """
    out, media = Path(out), as_path(media) if media else None
    given = [versions] if isinstance(versions, Path | str) else versions
    asked, skipped = open_sources([*map(Path, given)], media=media, all_versions=all_versions)
    _refuse_overlap(out, asked)
    # The earlier export is read in our turn, so that no config of a run beside us is lost.
    with atomic_folder(out) as draft:
        earlier = _earlier_export(out)
        chosen = settings.model_dump(exclude_unset=True) if settings else {}
        before, files = _remembered(out, earlier, asked)
        settings = ExportSettings(**before | chosen)
        key = Path(key) if key else files.get("key")
        answers = Path(answers) if answers else files.get("answers")
        carried = _carried(out, earlier, asked, media) if earlier and not replace else {}
        sources = [*asked, *(source for source, _ in carried.values())]
        scans = scan_formats(source.usable.samples for source in sources)
        settings = _without_scans(settings, scans, chosen)
        reports = [source.report(is_carried=source.name in carried) for source in sources]
        columns.refuse_unknown_columns([source.manifest for source in sources], settings)
        folders = [source.path.parent for source in sources]
        used = earlier.key_id if earlier and not replace else None
        pseudonyms = (
            None if settings.real_ids else open_pseudonyms(folders, key=key, exported_with=used)
        )
        rows = [columns.public_rows(s.usable, s.keys, settings, pseudonyms) for s in sources]
        found = gather(sources, reports, rows[0].label_map, answers=answers)
        key_id = pseudonyms.key_id if pseudonyms else None
        is_alike = earlier is not None and (earlier.settings, earlier.key_id) == (settings, key_id)
        configs = _write_configs(draft, sources, rows, settings, carried if is_alike else {}, out)
        record = write_card(draft, ExportRecord.of(found.name, configs, settings, key_id), found)
        inputs = {source.name: source.path for source in sources}
        note_files(draft, {**inputs, "key": key, "answers": answers}, final=out)
        _keep_other_files(out, earlier.files if earlier else (), draft)
    kept_before = earlier.settings.keep if earlier else ()
    return ExportResult(
        folder=out,
        record=record,
        key=pseudonyms.file if pseudonyms else None,
        withdrawn={source.name: source.withdrawn for source in sources},
        columns_left_out=tuple(columns.left_out(asked[0].usable, rows[0].table.columns)),
        skipped=tuple(skipped),
        unanswered=found.answers.unanswered,
        stale=found.studies.stale,
        no_longer_kept=tuple(name for name in kept_before if name not in settings.keep),
        remembered={name: value for name, value in before.items() if name not in chosen},
        scans_left_out=scans,
    )


def _without_scans(
    settings: ExportSettings, formats: Sequence[str], chosen: Mapping[str, Any]
) -> ExportSettings:
    """Publish only the manifest where samples are scans, whose metadata cannot be removed."""
    if not formats:
        return settings
    if chosen.get("manifest_only") is False:
        raise InputError(
            f"It holds scans ({listed(formats)}), whose headers may name a person or a place in "
            "any field. They cannot be scrubbed, so they are never published.",
            remedy="Leave out --with-media to publish the split alone. To train on the files, "
            "export with --format folders or csv.",
        )
    return settings.model_copy(update={"manifest_only": True})


def _refuse_overlap(out: Path, sources: Sequence[Source]) -> None:
    if not sources:
        raise InputError("No version is named.", remedy="Give a frozen version or its folder.")
    for source in sources:
        refuse_overwrite(out, *source.manifest.inputs)


def _earlier_export(out: Path) -> ExportRecord | None:
    if (out / RECORD_FILE).exists():
        return read_record(out)
    visible = (entry.name for entry in out.glob("[!.]*"))
    require_replaceable(out, writer="earlier export", owns=lambda _: False, among=visible)
    return None


def _remembered(
    out: Path, earlier: ExportRecord | None, asked: Sequence[Source]
) -> tuple[dict[str, Any], dict[str, Path]]:
    """The earlier export's settings and files. Another dataset inherits only `manifest_only`."""
    if earlier is None:
        return {}, {}
    if earlier.name not in {source.dataset for source in asked}:
        return earlier.settings.model_dump(include={"manifest_only"}, exclude_defaults=True), {}
    files = {name: file for name, file in noted_files(out).items() if file.is_file()}
    return earlier.settings.model_dump(exclude_defaults=True), files


def _carried(
    out: Path, earlier: ExportRecord, asked: Sequence[Source], media: Path | None
) -> dict[str, tuple[Source, Config]]:
    """Find the version behind each earlier config that stays in the folder."""
    carried = {}
    for config in earlier.configs:
        if config.name in {source.name for source in asked}:
            continue
        if (source := find_source(out, config, near=asked, media=media)) is None:
            raise InputError(
                f"It holds the config {config.name}, whose frozen version was not found, so it "
                "cannot be checked for withdrawn samples.",
                remedy="Name that version too, or drop the config with --replace.",
                file=out,
            )
        carried[config.name] = source, config
    return carried


def _write_configs(
    draft: Path,
    sources: Sequence[Source],
    rows: Sequence[columns.PublicRows],
    settings: ExportSettings,
    reusable: Mapping[str, tuple[Source, Config]],
    earlier: Path,
) -> list[Config]:
    configs = []
    # Beside the output, as the system's temporary folder may be small or held in memory.
    with tempfile.TemporaryFile(dir=draft.parent) as scratch:
        writer = ConfigWriter(draft, Spool(scratch, settings), settings)
        for source, public in zip(sources, rows, strict=True):
            known = reusable.get(source.name)
            if known and writer.carry_over(*known, earlier=earlier):
                configs.append(known[1])
                continue
            try:
                configs.append(writer.write(source, public))
            except InputError as error:
                if not configs:
                    raise
                # An earlier version's files may have been corrected or deleted since.
                cause, remedy = f"{source.name}: {error.cause}", f"{error.remedy} {LEAVE_OUT}"
                raise InputError(cause, remedy=remedy, file=error.file) from error
    return configs


def _keep_other_files(out: Path, ours: Sequence[str], draft: Path) -> None:
    """Carry over what a person put in the folder, such as a licence or a git checkout."""
    replaced = set(ours)
    for path in sorted(out.rglob("*")):
        name = path.relative_to(out)
        if name.as_posix() in replaced or os.path.lexists(draft / name):
            continue
        if path.is_symlink() or path.is_file():
            link_or_copy(path, draft / name)
        elif name.parts[0] not in ("data", "plots"):
            (draft / name).mkdir()


@dataclass(frozen=True)
class ConfigWriter:
    """Writes each frozen version as the shards of one config."""

    root: Path
    spool: Spool
    settings: ExportSettings

    def write(self, source: Source, rows: PublicRows) -> Config:
        table = rows.table
        if not self.settings.manifest_only:
            entries = self.spool.add(source.usable)
            table = table.with_columns(entries.alias(ENTRY), entries.struct.field("sha256"))
            table = self.spool.with_masks(table, source.usable)
        # Sorted by pseudonym, the rows are shuffled, and their order says nothing of real names.
        table = table.sort("sample_id")
        names = [] if self.settings.manifest_only else list(rows.label_map.names)
        content = table.drop(ENTRY, strict=False)
        if MASK_ENTRY in content:
            content = content.with_columns(content[MASK_ENTRY].struct["sha256"].alias(MASK_ENTRY))
        return Config(
            name=source.name,
            scheme=source.scheme,
            version=source.record.version,
            version_fingerprint=source.record.fingerprint,
            fingerprint=fingerprint(content, [*names]),
            selection=source.selection,
            keys=source.keys,
            shards=self._shards(table, Features.of(table, rows.label_map), source.name),
        )

    def _shards(self, table: pl.DataFrame, features: Features, config: str) -> tuple[Shard, ...]:
        shards = []
        with progress(f"Writing {config}", total=table.height) as advance:
            for split in ordered_splits(table["split"]):
                for shard in write_shards(
                    table.filter(split=split),
                    features,
                    self.spool,
                    root=self.root,
                    config=config,
                    megabytes=self.settings.shard_megabytes,
                ):
                    shards.append(shard)
                    advance(shard.rows)
        return tuple(shards)

    def carry_over(self, source: Source, config: Config, *, earlier: Path) -> bool:
        """Take a config's shards from the earlier export, if they still hold the right rows."""
        if config.selection != source.selection:
            return False
        if not all(is_intact(earlier, shard) for shard in config.shards):
            return False
        for shard in config.shards:
            link_or_copy(earlier / shard.path, self.root / shard.path)
        return True


def link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target, follow_symlinks=False)
    except (OSError, NotImplementedError):
        shutil.copy2(source, target, follow_symlinks=False)
