"""An export's settings, and `export.json`, which lists its configs, shards and hashes."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import Field

from datakit.errors import CheckFailed, InputError
from datakit.manifest.labels import natural_order
from datakit.runtime.files import file_sha256
from datakit.runtime.formats import FORMAT, parse_stored
from datakit.runtime.settings import Settings, option

RECORD_FILE = "export.json"
CARD_FILE = "README.md"
CROISSANT_FILE = "croissant.json"
# The columns that embed media, named as `datasets` names its feature types.
MEDIA_COLUMNS = ("image", "video")
SHARD_PATH = re.compile(r"data/(?P<config>[^/]+)/\w+-\d{5}-[0-9a-f]{16}\.parquet")


class ExportSettings(Settings):
    """What an export may reveal. By default, nothing that could name a person."""

    manifest_only: bool = option(
        False,
        "Publish only ids, hashes and parts, without media or labels.",
        flag="--manifest-only/--with-media",
    )
    keep: tuple[str, ...] = option((), "Publish a column as it is, such as path.", metavar="COLUMN")
    real_ids: bool = option(
        False,
        "Publish real ids. Do so only if they are public already.",
        flag="--real-ids/--pseudonyms",
    )
    keep_metadata: bool = option(
        False, "Keep EXIF and container tags, which may hold names and places."
    )
    keep_audio: bool = option(False, "Keep the clips' sound.")
    shard_megabytes: float = Field(300, gt=0)
    """The size at which a new Parquet shard is begun."""


def hub_split(split: str) -> str:
    """A split's name as `datasets` allows it.

    >>> hub_split("test-unseen"), hub_split("All")
    ('test_unseen', 'All_')
    """
    return f"{split}_" if split.lower() == "all" else re.sub(r"\W", "_", split)


class Shard(Settings):
    """One Parquet file of a split."""

    path: str
    split: str
    rows: int
    size: int
    sha256: str


class Config(Settings):
    """One frozen version, as exported.

    `version_fingerprint` is that of the frozen version, with its real ids. `fingerprint` covers
    the rows as they are published. `selection` tells which of its rows were not withdrawn.
    """

    name: str
    scheme: str
    version: str
    version_fingerprint: str
    fingerprint: str
    keys: tuple[str, ...]
    selection: str
    shards: tuple[Shard, ...]

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    @property
    def splits(self) -> dict[str, list[Shard]]:
        splits: dict[str, list[Shard]] = {}
        for shard in self.shards:
            splits.setdefault(shard.split, []).append(shard)
        return splits

    @property
    def sizes(self) -> dict[str, int]:
        return {name: sum(shard.rows for shard in shards) for name, shards in self.splits.items()}


class ExportRecord(Settings):
    """The content of `export.json`. `key_id` identifies the pseudonym key without revealing it."""

    datakit_export: int = FORMAT
    name: str
    fingerprint: str
    key_id: str | None
    settings: ExportSettings
    default: str
    configs: tuple[Config, ...]
    plots: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, name: str, configs: Sequence[Config], settings: ExportSettings, key_id: str | None
    ) -> Self:
        """Make the record of these configs, of which the first is the default."""
        by_name = {config.name: config for config in configs}
        ordered = tuple(by_name[name] for name in natural_order(by_name))
        lines = "".join(f"{config.name} {config.fingerprint}\n" for config in ordered)
        return cls(
            name=name,
            fingerprint=hashlib.sha256(lines.encode()).hexdigest(),
            key_id=key_id,
            settings=settings,
            default=configs[0].name,
            configs=ordered,
        )

    def config(self, name: str | None = None) -> Config:
        """The named config, or the default one."""
        for config in self.configs:
            if config.name == (name or self.default):
                return config
        names = ", ".join(config.name for config in self.configs)
        raise InputError(f"The export has no config {name!r}.", remedy=f"Choose one of {names}.")

    def json_text(self) -> str:
        return self.model_dump_json(indent=2) + "\n"

    @property
    def files(self) -> tuple[str, ...]:
        shards = (shard.path for config in self.configs for shard in config.shards)
        return (CARD_FILE, RECORD_FILE, CROISSANT_FILE, *self.plots, *shards)


def parse_record(text: bytes, *, file: Path | str) -> ExportRecord:
    cause = "This is not the record of a datakit export"
    remedy = "Restore it, or export again into a new folder."
    record = parse_stored(
        ExportRecord, text, file=file, cause=cause, remedy=remedy, key="datakit_export"
    )
    if any(Path(name).anchor or ".." in Path(name).parts for name in record.files):
        raise InputError("It lists a file outside the export.", remedy=remedy, file=file)
    return record


def read_record(folder: Path) -> ExportRecord:
    path = folder / RECORD_FILE
    if not path.is_file():
        raise InputError(
            f"This is not an export: it has no {RECORD_FILE}.",
            remedy="Give a folder that `datakit export` wrote.",
            file=folder,
        )
    return parse_record(path.read_bytes(), file=path)


def is_intact(folder: Path, shard: Shard) -> bool:
    return (folder / shard.path).is_file() and file_sha256(folder / shard.path) == shard.sha256


def verify_shards(folder: Path, config: Config) -> None:
    for shard in config.shards:
        if not is_intact(folder, shard):
            raise CheckFailed(
                "This shard is missing, or is not the one that was exported.",
                remedy="Export or download it again.",
                file=folder / shard.path,
            )
