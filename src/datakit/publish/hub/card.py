"""Merge an export's card into the repository's, so that the owner's configs go on loading."""

import glob
import re
from collections.abc import Collection, Iterable
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import yaml
from huggingface_hub.repocard import REGEX_YAML_BLOCK
from pydantic import TypeAdapter, ValidationError

from datakit.errors import InputError
from datakit.ingest.huggingface import DataFiles, fitting, patterns_by_split
from datakit.publish.export.card import card_text
from datakit.publish.export.record import CARD_FILE, ExportRecord
from datakit.publish.hub.repository import Head
from datakit.runtime.parsing import parse_yaml
from datakit.runtime.text import listed, markdown_text

# A card's front matter, or one of its `configs`.
Fields = dict[str, Any]

_DATA_FILES = TypeAdapter[DataFiles](DataFiles)
_PAPERWORK = re.compile(r"(?i)(readme|licen[cs]e|notice|citation|changelog|requirements)\b.*")


def card_fields(head: Head) -> Fields:
    """The repository's front matter, with the config that `datasets` infers if it lists none."""
    fields, _ = _parse_card(head.card or "", f"The repository's {CARD_FILE}")
    return fields | {"configs": fields["configs"] or _implicit_config(head)}


def merge_cards(
    folder: Path, head: Head, theirs: Fields, merged: ExportRecord, replaced: Collection[str]
) -> tuple[str, list[str]]:
    """The card to upload, and notes on it. Configs named in `replaced` leave the earlier card."""
    file = folder / CARD_FILE
    ours, body = _parse_card(file.read_text(encoding="utf-8-sig"), file)
    if not ours["configs"]:
        cause = "Its front matter no longer lists the configs."
        raise InputError(cause, remedy="Run `datakit export` again.", file=file)
    exported = {config.name for config in merged.configs}
    others = [entry for entry in theirs["configs"] if entry["config_name"] not in replaced]
    owned = [entry for entry in others if entry["config_name"] not in exported]
    foreign = [entry for entry in owned if not _is_parquet(entry, head)]
    notes = [_mixed_formats(foreign, head)] if foreign else []
    for entry in owned:
        _pin_files(entry, head, merged.files)
    if owned and len(theirs["configs"]) == 1 and owned[0]["config_name"] != "default":
        # An only config is the default without saying so.
        owned[0]["default"] = True
    fields = _merge_fields(ours, theirs, is_shared=bool(owned), name=merged.name)
    leads = foreign and foreign[0] is theirs["configs"][0]
    fields["configs"] = [*others, *ours["configs"]] if leads else [*ours["configs"], *others]
    _mark_default(fields["configs"], merged.default, exported)
    if theirs.get("license") not in (None, fields.get("license")):
        notes.append(f"The licence changes from {theirs['license']} to {fields['license']}.")
    if others:
        listing = ", ".join(markdown_text(entry["config_name"]) for entry in others)
        body += f"\n## Other configs\n\nThis card does not describe these configs: {listing}.\n"
    return card_text(fields, body), notes


def _parse_card(text: str, file: Path | str) -> tuple[Fields, str]:
    """Split a card into its front matter, with `configs` as a list, and its text."""
    if (block := REGEX_YAML_BLOCK.search(text)) is None:
        return {"configs": []}, text
    # This refuses what is too deep or too large. The values are PyYAML's, as on the Hub.
    parse_yaml(block[2], file=file, as_text=True)
    try:
        fields = {k: v for k, v in dict(yaml.safe_load(block[2]) or {}).items() if v is not None}
        return fields | {"configs": _configs(fields)}, text[block.end() :]
    except (ValueError, TypeError, yaml.YAMLError) as error:
        raise InputError(str(error), remedy="Correct its front matter.", file=file) from error


def _merge_fields(ours: Fields, theirs: Fields, *, is_shared: bool, name: str) -> Fields:
    """Merge front matter. The owner's values outrank derived ones, but not the answers."""
    derived = {"task_categories"}
    if is_shared:
        derived.add("size_categories")
    if ours.get("pretty_name") == name:
        derived.add("pretty_name")
    fields = ours | {k: value for k, value in theirs.items() if k not in ours or k in derived}
    return fields | {
        "tags": list(dict.fromkeys([*_as_list(ours, "tags"), *_as_list(theirs, "tags")]))
    }


def _as_list(fields: Fields, name: str) -> list[Any]:
    value = fields.get(name) or []
    return value if isinstance(value, list) else [value]


def _configs(fields: Fields) -> list[Fields]:
    entries = _as_list(fields, "configs")
    for entry in entries:
        if not isinstance(entry, dict) or not isinstance(entry.get("config_name"), str):
            raise ValueError("Each of a card's `configs` needs a `config_name`.")
        _listed_patterns(entry)
    return entries


def _mark_default(entries: list[Fields], default: str, exported: Collection[str]) -> None:
    """Mark our default config, unless the owner has one: `datasets` allows only one."""
    for entry in entries:
        if entry["config_name"] in exported:
            entry.pop("default", None)
    if not any(entry.get("default") or entry["config_name"] == "default" for entry in entries):
        for entry in entries:
            if entry["config_name"] == default:
                entry["default"] = True


def _mixed_formats(foreign: list[Fields], head: Head) -> str:
    """Refuse to make a mix of formats. One that exists must not hold up a withdrawal."""
    names = [entry["config_name"] for entry in foreign]
    cause = (
        f"The repository's own config {listed(names)} is not Parquet, and `datasets` reads every "
        "config in the format of the first, so they cannot all load."
    )
    remedy = (
        f"Push to a new repository. Or add --drop {names[0]}, which takes that config out of the "
        "card and keeps its files."
    )
    if head.record is None:
        raise InputError(f"Nothing was pushed. {cause}", remedy=remedy)
    return f"{cause} {remedy}"


def _implicit_config(head: Head) -> list[Fields]:
    """Spell out what `datasets` loads without `configs`, as it stops once a card has any."""
    shown = re.findall(r"""(?:!\[[^]]*]\(|src=["'])([^)"'\s]+)""", head.card or "")
    pictures = {PurePosixPath(link).name for link in shown}
    files = [
        file
        for file in head.owners_files
        if (name := PurePosixPath(file).name) not in pictures and not _PAPERWORK.fullmatch(name)
    ]
    if not (found := _config_files({}, files)):
        return []
    if _mostly_parquet(name for names in found.values() for name in names):
        found = {split: [*filter(_has_parquet_suffix, names)] for split, names in found.items()}
    return [{"config_name": "default", "data_files": _data_files(found)}]


def _is_parquet(entry: Fields, head: Head) -> bool:
    """Judge a config by its files, or by its patterns where these lie outside the repository."""
    found = _config_files(entry, head.owners_files) or _listed_patterns(entry)
    return _mostly_parquet(name for names in found.values() for name in names)


def _has_parquet_suffix(name: str) -> bool:
    return name.lower().endswith((".parquet", ".geoparquet", ".gpq"))


def _mostly_parquet(names: Iterable[str]) -> bool:
    votes = [_has_parquet_suffix(name) for name in names]
    return 2 * sum(votes) >= len(votes)


def _pin_files(entry: Fields, head: Head, exported: Collection[str]) -> None:
    """List a config's files by name if its patterns would also match the export's."""
    alone = _config_files(entry, head.owners_files)
    if alone and alone != _config_files(entry, {*head.owners_files, *exported}):
        entry["data_files"] = _data_files(alone)


def _data_files(found: dict[str, list[str]]) -> list[Fields]:
    return [{"split": s, "path": [*map(glob.escape, names)]} for s, names in found.items() if names]


def _listed_patterns(entry: Fields) -> dict[str, list[str]]:
    """Each split's patterns, from any of the forms that `data_files` may take."""
    try:
        return patterns_by_split(_DATA_FILES.validate_python(entry.get("data_files") or []))
    except ValidationError as error:
        cause = "Each of a config's `data_files` is a path, or a `split` and `path`."
        raise ValueError(cause) from error


def _config_files(entry: Fields, files: Collection[str]) -> dict[str, list[str]]:
    """The data files in each split of a config, as `datasets` finds them, below its `data_dir`."""
    if not files:
        return {}
    # Imported late, as it takes seconds and most repositories hold only exports.
    from datasets import data_files, packaged_modules

    base, suffixes = str(entry.get("data_dir") or ""), {*packaged_modules._ALL_ALLOWED_EXTENSIONS}
    names = sorted(
        path.relative_to(base).as_posix()
        for path in map(PurePosixPath, files)
        if path.is_relative_to(base)
        and not suffixes.isdisjoint(path.suffixes)
        and path.name not in data_files.FILES_TO_IGNORE
        and not any(part.startswith((".", "__")) for part in path.parts)
    )

    def matching(*patterns: str) -> list[str]:
        found = (fitting(str(PurePosixPath(each)), names, file=CARD_FILE) for each in patterns)
        return [*dict.fromkeys(chain.from_iterable(found))]

    sharded = data_files.SPLIT_PATTERN_SHARDED
    named = matching(sharded.format(split="*"))
    splits = dict.fromkeys(re.split(r"-\d{5}-of-", name.removeprefix("data/"))[0] for name in named)
    inferred = [{s: [sharded.format(split=s)] for s in splits}, *data_files.ALL_DEFAULT_PATTERNS]
    for patterns in [_listed_patterns(entry)] if entry.get("data_files") else inferred:
        if found := {str(s): hits for s, each in patterns.items() if (hits := matching(*each))}:
            return found
    return {}
