"""The YAML at the top of a dataset card, which the Hub and `datasets` read."""

import re
from collections.abc import Mapping

import yaml

from datakit.publish.export.record import Config, ExportRecord, hub_split

# The Hub rejects a card whose licence is not on its list. Any other answer becomes `other`.
_LICENCES = {
    *("apache-2.0", "mit", "bsd-2-clause", "bsd-3-clause", "gpl-2.0", "gpl-3.0", "unlicense"),
    *("cc0-1.0", "cc-by-2.0", "cc-by-3.0", "cc-by-4.0", "cc-by-sa-3.0", "cc-by-sa-4.0"),
    *("cc-by-nc-2.0", "cc-by-nc-3.0", "cc-by-nc-4.0", "cc-by-nc-sa-3.0", "cc-by-nc-sa-4.0"),
    *("cc-by-nd-4.0", "cc-by-nc-nd-3.0", "cc-by-nc-nd-4.0", "c-uda", "odbl", "odc-by", "pddl"),
    *("cdla-permissive-1.0", "cdla-permissive-2.0", "cdla-sharing-1.0"),
}
_SIZES = ("n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M", "100M<n<1B")


def hub_licence(answer: str) -> str:
    """
    >>> hub_licence("CC BY-NC 4.0"), hub_licence("Research use only")
    ('cc-by-nc-4.0', 'other')
    """
    name = re.sub(r"\s+", "-", answer.lower())
    return name if name in _LICENCES else "other"


def front_matter(
    record: ExportRecord, *, title: str, licence: str | None, columns: list[str]
) -> dict[str, object]:
    kinds = [kind for kind in ("image", "video") if kind in columns]
    is_labelled = "label" in columns or "labels" in columns
    digits = len(str(record.config().rows))
    fields: dict[str, object] = {
        "pretty_name": " ".join(title.split()),
        "license": licence and hub_licence(licence),
        "task_categories": [f"{kind}-classification" for kind in kinds if is_labelled],
        "size_categories": [_SIZES[max(0, digits - 3)]],
        "tags": ["datakit", *kinds],
        "configs": [_config_entry(config, record.default) for config in record.configs],
    }
    return {name: value for name, value in fields.items() if value}


def _config_entry(config: Config, default: str) -> dict[str, object]:
    # Each file by name, never by pattern, so that no stale shard can match.
    files = [
        {"split": hub_split(split), "path": [shard.path for shard in shards]}
        for split, shards in config.splits.items()
    ]
    marked = {"default": True} if config.name == default else {}
    return {"config_name": config.name, "data_files": files, **marked}


def card_text(fields: Mapping[str, object], body: str) -> str:
    # PyYAML, as that is what reads it: a split called `no` needs quotes there.
    header = yaml.safe_dump(dict(fields), sort_keys=False, allow_unicode=True, width=1000)
    return f"---\n{header}---\n\n{body.lstrip()}"
