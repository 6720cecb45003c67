"""The one commit that brings a repository up to an export, and leaves the rest of it alone."""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml
from huggingface_hub import DatasetCard

from datakit.publish.export.front_matter import card_text
from datakit.publish.export.record import CARD_FILE, RECORD_FILE, ExportRecord
from datakit.publish.hub.remote import Remote
from datakit.runtime import markdown_text

_SHARD_NAME = re.compile(r"\w+-\d{5}-[0-9a-f]{16}\.parquet")


@dataclass(frozen=True)
class Plan:
    uploads: dict[str, Path | bytes]
    removals: tuple[str, ...]
    tag: str


def plan_push(folder: Path, local: ExportRecord, remote: Remote) -> Plan:
    pushed, earlier = local.config(), remote.record
    # The scheme that a repository opens with stays its default, and owns the plain version tags.
    leads = earlier is None or earlier.config().scheme == pushed.scheme
    default = earlier.default if earlier and not leads else pushed.name
    # A shard's name holds its hash, so one that is there is the same.
    shards = {shard.path for config in local.configs for shard in config.shards}
    uploads: dict[str, Path | bytes] = {
        name: folder / name for name in local.files if name not in shards & remote.files
    }
    uploads[RECORD_FILE] = _merged_record(local, earlier, default).json_text().encode()
    uploads[CARD_FILE] = _merged_card(folder, local, remote, default).encode()
    folders = {f"data/{config.name}" for config in local.configs}
    stale = [
        name
        for name in sorted(remote.files - shards)
        if name.rpartition("/")[0] in folders and _SHARD_NAME.fullmatch(name.rpartition("/")[2])
    ]
    return Plan(uploads, tuple(stale), f"v{pushed.version}" if leads else pushed.name)


def _merged_record(local: ExportRecord, earlier: ExportRecord | None, default: str) -> ExportRecord:
    configs = {c.name: c for record in (earlier, local) if record for c in record.configs}
    ordered = [configs.pop(default), *configs.values()]
    merged = ExportRecord.of(local.name, ordered, local.settings, local.key_id)
    return merged.model_copy(update={"plots": local.plots})


def _merged_card(folder: Path, local: ExportRecord, remote: Remote, default: str) -> str:
    """Our card, with the repository's other configs and its own settings, such as gated access."""
    header, _, body = (folder / CARD_FILE).read_text(encoding="utf-8").partition("\n---\n")
    ours = yaml.safe_load(header)
    theirs = DatasetCard(remote.card).data.to_dict() if remote.card else {}  # type: ignore[no-untyped-call]
    names = {config.name for config in local.configs}
    others = [entry for entry in theirs.get("configs", []) if entry["config_name"] not in names]
    fields = ours | {name: value for name, value in theirs.items() if name not in ours}
    fields["tags"] = list(dict.fromkeys([*ours.get("tags", []), *theirs.get("tags", [])]))
    fields["configs"] = [*ours["configs"], *others]
    known = names | {config.name for config in (remote.record.configs if remote.record else ())}
    _mark_default(fields["configs"], default, ours=known)
    if others:
        listing = ", ".join(markdown_text(entry["config_name"]) for entry in others)
        body += f"\n## Other configs\n\nThis card does not describe these configs: {listing}.\n"
    return card_text(fields, body)


def _mark_default(entries: list[dict[str, object]], default: str, *, ours: set[str]) -> None:
    """`datasets` allows one default. If a config from another tool is it, it stays so."""
    for entry in entries:
        if entry["config_name"] in ours:
            entry.pop("default", None)
    if not any(entry.get("default") or entry["config_name"] == "default" for entry in entries):
        for entry in entries:
            if entry["config_name"] == default:
                entry["default"] = True
