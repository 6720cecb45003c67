"""One frozen version as one config's shards."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from datakit.manifest import fingerprint, ordered_splits
from datakit.publish.export.columns import PublicRows
from datakit.publish.export.record import Config, Shard, is_intact
from datakit.publish.export.settings import ExportSettings
from datakit.publish.export.shards import ENTRY, Features, write_shards
from datakit.publish.export.sources import Source
from datakit.publish.export.spool import Spool
from datakit.runtime import progress


@dataclass(frozen=True)
class ConfigWriter:
    root: Path
    spool: Spool
    settings: ExportSettings

    def write(self, source: Source, rows: PublicRows) -> Config:
        table = rows.table
        if not self.settings.manifest_only:
            entries = self.spool.add(source.usable)
            table = table.with_columns(entries.alias(ENTRY), entries.struct.field("sha256"))
        # Sorted by pseudonym, the rows are shuffled, and their order says nothing of real names.
        table = table.sort("sample_id")
        names = [] if self.settings.manifest_only else list(rows.label_map.names)
        return Config(
            name=source.name,
            scheme=source.scheme,
            version=source.record.version,
            version_fingerprint=source.record.fingerprint,
            fingerprint=fingerprint(table.drop(ENTRY, strict=False), [*names]),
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
