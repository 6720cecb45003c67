"""Turn lists of files into tables: lines of text, and splits in JSON, YAML or MATLAB."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from datakit.errors import InputError
from datakit.ingest.hints import group_named_by
from datakit.ingest.inventory import Inventory
from datakit.ingest.paths.names import (
    LIST_WORDS,
    divides,
    split_of,
    stem_of,
    suffix_of,
    without_split,
    words,
)
from datakit.ingest.splits import as_folds, first_way, renamed
from datakit.runtime.parsing import parse_yaml
from datakit.runtime.text import counted
from datakit.tables.matlab import read_vectors
from datakit.tables.reading import read_json, read_table, read_text

_SUFFIX = r"\.[A-Za-z]\w{2,3}"
# A path, which may hold spaces, then perhaps more.
_LISTED_FILE = rf"^(?P<path>.+?{_SUFFIX}(?:\.gz)?|[^\t]+?)(?:[\t ,]+(?P<rest>.+))?$"
_LISTED_STEM = (
    r"^(?P<path>[^\t]+?)(?:(?:\t| +)(?P<rest>(?:-?\d+|(?i:train|val|test)\w*)(?:\s.*)?))?$"
)
_MAX_CODES = 10
_CELEBA = {"0": "train", "1": "val", "2": "test"}
_HMDB = re.compile(r"_test_split\d\.txt$")

_SPLIT_KEY = re.compile(rb'(?i)"\w*(train|val|test|dev|fold)\w*"\s*:\s*[\[{]')
_LISTS_UNDER_KEYS = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"[^"]*"\s*:\s*\[')
_ABOUT_THE_DATA = ("classes", "labels", "names", "categories", "modality", "mean", "std")
_FILE_KEYS = ("image", "img", "path", "file", "filename", "file_name", "video")
# Oxford's flowers call their splits trnid, valid and tstid, or trn1, val1 and tst1.
_SHORT_KEY = re.compile(r"(trn|val|tst)(id|\d*)")
_SHORT_SPLITS = {"trn": "train", "val": "val", "tst": "test"}
_MAX_DIVISIONS, _MAX_DEPTH = 100, 3


def read_list(inventory: Inventory, name: str) -> pl.DataFrame:
    """Read lines that each name a file, and may go on with its label, its split or other cells."""
    listing = name.removesuffix("train_test_split.txt") + "images.txt"
    if listing in inventory.store and (table := _splits_by_id(inventory, listing, name)).height:
        return table
    lines = pl.Series(_without_preamble(inventory, name), dtype=pl.String)
    has_suffix = lines.str.contains(rf"{_SUFFIX}(\s|,|$)")
    if has_suffix.any() and 2 * lines.str.contains(r"^[-\d. ]+$").sum() > len(lines):
        remedy = "Give a list with one file on each line."
        cause = "Lines of numbers follow each file, in a format that is not known."
        raise InputError(cause, remedy=remedy, file=inventory.where(name))
    if len(lines) > 1 and not has_suffix[0] and has_suffix[1:].all():
        return _under_headers(lines)
    parts = lines.str.extract_groups(_LISTED_FILE if has_suffix.any() else _LISTED_STEM)
    paths, rest = parts.struct.unnest().get_columns()
    # What follows a path may be a mask's path, or a row of boxes.
    if not rest.count() or rest.str.contains(r"/|\.[A-Za-z]\w{2}$|^[\d.]+,[\d.,]+").any():
        return paths.to_frame()
    return pl.DataFrame([paths, _second_column(inventory, name, rest)])


def _without_preamble(inventory: Inventory, name: str) -> Sequence[str]:
    """Drop the comments that open a list, and a first line that counts the others."""
    lines = inventory.read_lines(name)
    start = next((at for at, line in enumerate(lines) if not line.startswith("#")), 0)
    start *= not any(re.match(rf"#\S*{_SUFFIX}(\s|$)", line) for line in lines[:start])
    counts = (str(len(lines) - 1), str(len(lines) - 2))
    if len(lines) > 2 and lines[0] in counts and re.search(_SUFFIX, lines[-1]):
        start = 1
    inventory.skipped_rows[name] = [f"the opening line {line!r:.40}" for line in lines[:start]]
    return lines[start:]


def _under_headers(lines: pl.Series) -> pl.DataFrame:
    """Read cells between spaces. As in CelebA, the first column may have no header."""
    headers, cells = lines[0].split(), lines[1:].str.extract_all(r"\S+")
    widths = set(cells.list.len())
    headers = ["path", *headers] if widths == {len(headers) + 1} else headers
    if widths != {len(set(headers))}:
        return lines[1:].str.extract_groups(_LISTED_FILE).struct.unnest()
    return pl.DataFrame({header: cells.list.get(at) for at, header in enumerate(headers)})


def _second_column(inventory: Inventory, name: str, rest: pl.Series) -> pl.Series:
    """Name what follows the paths, by its values and by the list's own name."""
    stem = stem_of(name)
    # A class's name may hold spaces. A number does not.
    are_numbers = rest.str.contains(r"^-?[\d.]+(\s|$)").all()
    first = rest.str.extract(r"^(\S+)" if are_numbers else r"^([^\t]+)")
    values = set(first.drop_nulls().unique())
    is_hmdb = _HMDB.search(name) and name.replace("_test_", "_train_") not in inventory.store
    if is_hmdb and values <= {"0", "1", "2"}:
        return first.replace_strict({"1": "train", "2": "test"}, default=None).alias("split")
    if stem == "list_eval_partition" and values <= _CELEBA.keys():
        return first.replace(_CELEBA).alias("split")
    if split_of(stem) is None and len(values) <= _MAX_CODES:
        if all(map(split_of, values)) and (len(values) > 1 or divides(name)):
            return first.alias("split")
        if divides(name) and are_numbers:
            return first.alias("fold" if "fold" in stem.lower() else "split")
    own = [word for word in words(stem) if not word.isdigit()]
    if person := next(filter(group_named_by, own), None):
        return first.alias(person)
    is_labelled = split_of(stem) or not {"label", "labels", "classes"}.isdisjoint(own)
    if is_labelled or LIST_WORDS.issuperset(own) or name in inventory.chosen:
        # Four numbers alone are a box.
        is_box = rest.str.contains(r"^[\d.]+( [\d.]+){3}$").all()
        return rest.alias("box") if is_box else first.alias("label")
    return rest.alias("_".join(own))


def _splits_by_id(inventory: Inventory, listing: str, flags: str) -> pl.DataFrame:
    """Join `id path` in one file to `id 1` (train) in another, as CUB-200 has them."""
    paths, marks = (
        dict(line.partition(" ")[::2] for line in inventory.read_lines(name))
        for name in (listing, flags)
    )
    splits = [{"1": "train", "0": "test"}.get(marks.get(key, "")) for key in paths]
    return pl.DataFrame({"path": [*paths.values()], "split": splits} if any(splits) else {})


def has_split_keys(data: bytes) -> bool:
    """Tell whether JSON, which may be damaged, lists something under a key such as `train`."""
    return _SPLIT_KEY.search(data) is not None


def read_document(inventory: Inventory, name: str, data: bytes) -> pl.DataFrame | None:
    """Read a document that lists samples under each split, or files under each class."""
    where, suffix = inventory.where(name), suffix_of(name)
    if suffix == ".mat":
        document = _read_matlab(data, where)
    elif suffix in (".yaml", ".yml"):
        document = parse_yaml(read_text(data, name=where), file=where, as_text=True)
    elif suffix == ".json" and (_LISTS_UNDER_KEYS.match(data) or has_split_keys(data)):
        document = read_json(data, name=where)
    else:
        return None
    divisions = [_table(rows, where) for rows in _divisions(document, _MAX_DEPTH)]
    if len(divisions) < 2:
        return divisions[0] if divisions else _files_by_class(document)
    keyed = [rows.select(path=pl.first().cast(pl.String), split="split") for rows in divisions]
    if folds := as_folds(keyed):
        return pl.concat(map(renamed, divisions, folds), how="diagonal_relaxed")
    chosen = first_way(keyed)
    inventory.notes.append(
        f"{name} divides it in {counted(len(divisions), 'way')}. Number {chosen + 1} is read."
    )
    return divisions[chosen]


def _read_matlab(data: bytes, where: str) -> Any:
    """Read MATLAB's vectors as lists. Numbered sets of them become one mapping each."""
    divisions: dict[str, dict[str, Any]] = {}
    for key, entries in read_vectors(data, name=where).items():
        short = _SHORT_KEY.fullmatch(key)
        number, split = (short[2].strip("id"), _SHORT_SPLITS[short[1]]) if short else ("", key)
        divisions.setdefault(number, {})[split] = entries
    return list(divisions.values())


def _divisions(node: Any, depth: int) -> Iterator[list[dict[str, Any]]]:
    """Yield the records of each mapping from splits to samples, however it is nested."""
    if isinstance(node, dict):
        lists = {k for k, v in node.items() if isinstance(v, list) and k not in _ABOUT_THE_DATA}
        splits = {k: _records(v) for k, v in node.items() if _is_split_key(k)}
        splits = {split: records for split, records in splits.items() if records is not None}
        # Among many classes, `train` and `test` are two more.
        if len(splits) > len(lists - splits.keys()) and any(splits.values()):
            yield [
                {**record, "split": k} for k, records in splits.items() for record in records or ()
            ]
            return
    children = list(node.values()) if isinstance(node, dict) else node
    if depth and isinstance(children, list) and len(children) <= _MAX_DIVISIONS:
        for child in children:
            yield from _divisions(child, depth - 1)


def _is_split_key(key: object) -> bool:
    if not isinstance(key, str) or split_of(key) is None:
        return False
    rest = (word for word in without_split(key) if not word.isdigit() and len(word) > 1)
    return all(word in LIST_WORDS or word == "fold" or group_named_by(word) for word in rest)


def _records(listed: Any) -> list[dict[str, Any]] | None:
    """Return a record for each sample of one split, or None where these are not samples."""
    if isinstance(listed, list):
        return [e if isinstance(e, dict) else _record(e) for e in listed if e != []]
    if not isinstance(listed, dict) or not listed or all(map(_is_split_key, listed)):
        return None
    if not all(isinstance(value, list) for value in listed.values()):
        are_files = all(re.search(r"[./\d]", key) for key in listed)
        return [_record([key, value]) for key, value in listed.items()] if are_files else None
    if LIST_WORDS.isdisjoint(listed) and {*_FILE_KEYS}.isdisjoint(listed):
        return [_record([entry, label]) for label, entries in listed.items() for entry in entries]
    headers = [key.removesuffix("s") for key in listed]
    if len(set(map(len, listed.values()))) > 1:
        return None
    return [dict(zip(headers, row, strict=True)) for row in zip(*listed.values(), strict=True)]


def _record(entry: Any) -> dict[str, Any]:
    """Read a file's name, or a row that starts with it and ends with its label."""
    if not isinstance(entry, list):
        return {"path": entry}
    return {"path": entry[0], "label": entry[-1]} if len(entry) > 1 else {"path": entry[0]}


def _table(records: Sequence[Mapping[str, Any]], where: str) -> pl.DataFrame:
    """Make a table with the files first. One split may list names where another has records."""
    first = next((r for r in records if r.keys() != {"path", "split"}), records[0])
    key = next((key for key in _FILE_KEYS if key in first), next(iter(first)))
    rows = [
        {key: r["path"], "split": r["split"]} if len(r) == 2 and "path" in r else r for r in records
    ]
    table = read_table(json.dumps(rows).encode(), name=where.rpartition(".")[0] + ".json")
    # A case may have an image for each modality.
    table = table.explode(key) if table.schema.get(key) == pl.List(pl.String) else table
    return table.select(key, pl.exclude(key)) if key in table else table


def _files_by_class(groups: Any) -> pl.DataFrame | None:
    if not isinstance(groups, dict) or not all(isinstance(v, list) for v in groups.values()):
        return None
    rows = [(entry, label) for label, entries in groups.items() for entry in entries]
    if all(isinstance(entry, str) and re.search("[./]", entry) for entry, _ in rows):
        return pl.DataFrame(rows, {"path": pl.String, "label": pl.String}, orient="row")
    return None
