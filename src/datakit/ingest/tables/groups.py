"""Lists of splits whose entries are not files, but folders, cases or people with several files."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate

import polars as pl

from datakit.ingest.inventory import Inventory
from datakit.ingest.paths.matching import FileIndex, file_columns, loose_name
from datakit.ingest.paths.names import folder_of, grouped, name_of, split_in_path, stem_of
from datakit.ingest.tables.fields import choose_headers
from datakit.ingest.tables.sheets import Sheet, without_header

_MIN_ROWS, _NEARLY_ALL = 3, 0.9

Keys = Callable[[str], Iterable[str]]


def _folders(path: str) -> Iterable[str]:
    return folder_of(path).split("/")


def _starts(path: str) -> Iterable[str]:
    """
    >>> list(_starts("images/case_07_0000.png"))
    ['case', 'case_07', 'case_07_0000']
    """
    return accumulate(re.split(r"(?=[_. -])", stem_of(path)))


def _last_number(path: str) -> Iterable[str]:
    return re.findall(r"\d+", stem_of(path))[-1:]


def with_a_row_for_each_file(
    inventory: Inventory, sheets: Sequence[Sheet], files: Sequence[str]
) -> list[Sheet]:
    """Repeat each row that names a group of files for every file in that group.

    A group is a folder, the start of a name, or a name's closing number. Only a table of splits
    counts: any other that lists folders is a legend of the classes.
    """

    @cache
    def groups(keys: Keys) -> dict[str, list[str]]:
        return grouped((key, path) for path in files for key in set(map(loose_name, keys(path))))

    index = FileIndex(files)
    return [
        _spread(inventory, sheet, index, groups) if sheet.has_splits else sheet for sheet in sheets
    ]


def _spread(
    inventory: Inventory,
    sheet: Sheet,
    index: FileIndex,
    groups: Callable[[Keys], dict[str, list[str]]],
) -> Sheet:
    table, first = sheet.table, sheet.table.columns[0]
    named = [
        header
        for header in file_columns(table, index)
        if 2 * index.count_named(cells := table[header].drop_nulls().cast(str)) > cells.n_unique()
    ]
    # A table's ids 1, 2 and 3 are rather those of its folders than of 1.jpg in each of them.
    if named and (sheet.is_list or named != [first]):
        return sheet
    if not sheet.is_list and table.width <= 2 and loose_name(first) in groups(_folders):
        table = without_header(inventory, sheet).table
        table.columns = [first := "folder", "label"][: table.width]
    if table[first].dtype.is_nested() or "label" in choose_headers(table.select(first), {}):
        return sheet
    entries = table[first].cast(pl.String).fill_null("").str.replace_all("\\", "/", literal=True)
    entries = entries.str.strip_suffix("/")
    is_short = len(entries) < _MIN_ROWS and not sheet.is_list
    if is_short or (sheet.split and entries.n_unique() < _NEARLY_ALL * len(entries)):
        return sheet
    # Numbers that are off by one would nearly all find a file, and each the wrong one.
    are_numbers = entries.str.contains(r"^\d+$").all()
    least = _NEARLY_ALL if not sheet.is_list else 1 if are_numbers else 0.5
    for keys in (_folders,) if named else (_folders, _starts, _last_number):
        members = [_members(entry, groups(keys)) for entry in entries]
        if sum(map(bool, members)) >= least * len(entries) > 0:
            break
    else:
        return sheet
    # Beside split folders, `train_labels.txt` lists the classes and not the training set.
    if sheet.is_list and keys is _folders and sheet.split and _lie_in_splits(members):
        return sheet
    lists = [files or [entry] for entry, files in zip(entries, members, strict=True)]
    # The audit offers a column that is called so as a group key.
    is_case = first == "path" and max(map(len, lists)) > 1
    table = table.rename({"path": "case" if is_case else "table_path"}, strict=False)
    rows = table.with_columns(pl.Series("path", lists, pl.List(pl.String))).explode("path")
    return replace(sheet, table=rows.select("path", pl.exclude("path")))


def _members(entry: str, groups: dict[str, list[str]]) -> list[str]:
    files, folder = groups.get(loose_name(name_of(entry)), []), folder_of(entry).lstrip("./")
    return [path for path in files if f"/{folder}/" in f"/{path}"] or files if folder else files


def _lie_in_splits(members: Sequence[Sequence[str]]) -> bool:
    folders = {folder_of(path) for files in members for path in files}
    return len({split_in_path(f"{folder}/") for folder in folders} - {None}) > 1
