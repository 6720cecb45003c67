"""The `data_files` of a Hugging Face card: the forms that they take, and the paths that fit."""

import re
from collections.abc import Iterable

from pydantic import BaseModel

from datakit.errors import InputError
from datakit.ingest.paths.names import folder_of, name_of

# `datasets` passes over these unless a pattern ends in the very name.
_IGNORED = ("config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json")


class SplitFiles(BaseModel):
    """One entry of `data_files` that names its split."""

    split: str
    path: str | list[str]


DataFiles = str | list[str] | list[SplitFiles] | dict[str, str | list[str]]


def patterns_by_split(entries: DataFiles) -> dict[str, list[str]]:
    """Each split's patterns. Those without a split are train's.

    >>> patterns_by_split("*.csv"), patterns_by_split({"test": ["a/*", "b/*"]})
    ({'train': ['*.csv']}, {'test': ['a/*', 'b/*']})
    """
    if isinstance(entries, dict):
        entries = [SplitFiles(split=split, path=path) for split, path in entries.items()]
    patterns: dict[str, list[str]] = {}
    for entry in [entries] if isinstance(entries, str) else entries:
        split, paths = ("train", entry) if isinstance(entry, str) else (entry.split, entry.path)
        patterns.setdefault(split, []).extend([paths] if isinstance(paths, str) else paths)
    return patterns


def fitting(pattern: str, paths: Iterable[str], *, file: str) -> list[str]:
    """Return the paths that fit a pattern, in which `*` stops at a slash and `**` does not."""
    from fsspec.utils import glob_translate

    try:
        fits = re.compile(glob_translate(pattern)).match
    except ValueError as error:
        cause = f"The pattern {pattern!r} has `**` inside a name."
        raise InputError(cause, remedy="Write `*`, or `**/*` for any depth.", file=file) from error

    def special_folders(path: str) -> int:
        return f"/{folder_of(path)}".count("/__")

    return [
        path
        for path in filter(fits, paths)
        if special_folders(path) == special_folders(pattern)
        and (name_of(path) not in _IGNORED or name_of(path) == name_of(pattern))
    ]
