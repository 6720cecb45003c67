"""Read a published split from codes, folds and ids, or say why it cannot be read."""

import shlex
from collections.abc import Mapping

import polars as pl

from datakit.errors import InputError
from datakit.ingest.inventory import Inventory
from datakit.ingest.paths.names import (
    LIST_WORDS,
    TEXT_SUFFIXES,
    divides,
    is_data_file,
    split_of,
    stem_of,
    suffix_of,
    without_split,
    words,
)
from datakit.ingest.record import is_document
from datakit.ingest.samples import loosely, with_split_column
from datakit.ingest.tables.fields import as_splits, is_export, may_be_split
from datakit.manifest.ids import loose_ids
from datakit.manifest.schema import TEST, TRAIN, VAL
from datakit.media.kinds import is_visual
from datakit.runtime.text import counted, listed

_MAX_CODES = 20
# The most by which the largest fold exceeds the smallest, and the least by which train does.
_ALIKE = 1.3
_OPAQUE = (".mat", ".pkl", ".pickle", ".pt", ".pth", ".h5", ".xml", ".odgt", ".dat")
_OUTPUTS = frozenset(("log", "logs", "loss", "metrics", "results", "history", "submission"))
_KEY = "\0key"


def settle_splits(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    """Complete and name the splits, once every other source has been read.

    Where the dataset seems to publish a split and none was read, `inventory.doubt` is told. Only
    the first call counts that comes after the user's own tables were joined.
    """
    samples = with_split_column(samples)
    if inventory.has_settled_splits or inventory.others(inventory.outside.__contains__):
        return samples
    inventory.has_settled_splits = True
    # datakit's own exports have the names that their user chose.
    if is_export(pl.DataFrame(schema=list(inventory.headers))):
        return samples
    if not _is_divided(samples):
        samples = _from_listed_ids(inventory, _from_column(inventory, samples))
    samples = _with_the_rest_as_train(inventory, _with_codes_named(inventory, samples))
    if not _is_divided(samples):
        _doubt_no_split(inventory, samples)
    return samples


def _is_divided(samples: pl.DataFrame) -> bool:
    return samples["split"].drop_nulls().n_unique() > 1


def _says_split(header: str) -> bool:
    """Tell whether a header can mean nothing else, as `subset` and `set` may."""
    return may_be_split(header) and divides(header)


def _from_column(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    """Take the splits from a column of numbers under a header such as `partition` or `fold`."""
    for header in filter(_says_split, samples.columns):
        if samples[header].dtype.is_nested():
            continue
        splits = as_splits(samples[header])
        values = splits.drop_nulls().unique()
        is_coded = values.str.contains(r"^(fold)?\d+$").all() or inventory.settings.split_codes
        if is_coded and 1 < len(values) <= _MAX_CODES:
            inventory.notes.append(f"The parts are taken from the column {header!r}.")
            inventory.lost = [
                rows.with_columns(split=as_splits(rows[header])) if header in rows else rows
                for rows in inventory.lost
            ]
            return samples.with_columns(split=splits)
    return samples


def _from_listed_ids(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    """Use lists that name no file, but the values of one column, such as patients or ids."""
    lists = {n: rows for n, rows in inventory.split_lists.items() if n not in inventory.tables}
    if not lists or _is_divided(samples):
        return samples
    entries = pl.concat(lists.values()).select(loose_ids("entry").alias(_KEY), "split").unique()
    wanted = entries[_KEY].drop_nulls().unique()
    found = {
        column.name: ids
        for column in samples.drop("split", "label", strict=False).select(pl.col(pl.String))
        if wanted.is_in((ids := loosely(column)).implode()).sum() > 0.9 * len(wanted)
    }
    # Small numbers are found in many a column.
    header, ids = next(iter(found.items()), ("", pl.Series()))
    if not (found and all(map(ids.equals, found.values())) and _is_divided(entries)):
        return samples
    inventory.not_read = [entry for entry in inventory.not_read if entry.name not in lists]
    for name in lists:
        inventory.take_table(name)
    inventory.notes.append(f"The parts are those that {listed(lists)} give to each {header!r}.")
    rows = samples.drop("split").with_columns(ids.alias(_KEY))
    return rows.join(entries.sort("split"), on=_KEY, how="left", maintain_order="left_right").drop(
        _KEY
    )


def _with_codes_named(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    """Name splits that are numbers, as the user says or else as their sizes show."""
    settings, where = inventory.settings, inventory.store.path
    sizes: dict[str, int] = dict(samples["split"].drop_nulls().value_counts().rows())
    names = settings.split_codes
    if absent := names.keys() - sizes.keys():
        raise InputError(
            f"--split-code names {listed(map(repr, sorted(absent)))}, which no sample has.",
            remedy=f"Choose from {listed(sorted(sizes))}."
            if sizes
            else "Add --column split=HEADER.",
            file=where,
        )
    if not names:
        if settings.splits or len(sizes) < 2 or not all(map(str.isdecimal, sizes)):
            return samples
        sizes = dict(sorted(sizes.items(), key=lambda pair: int(pair[0])))
        if not (names := _meanings(sizes)):
            held = listed(f"{code} ({size:,})" for code, size in sizes.items())
            codes = f"--split-code {max(sizes, key=sizes.__getitem__)}=train"
            cause = f"Its parts are the numbers {held}, and nothing says which is which."
            inventory.doubt(InputError(cause, remedy=f"Name each, as in {codes}.", file=where))
            return samples
        meant = ", ".join(f"{code} as {name}" for code, name in names.items())
        inventory.notes.append(f"The split codes are read so: {meant}. --split-code overrules.")
    named = pl.col("split").replace(names)
    inventory.lost = [
        rows.with_columns(named) if "split" in rows else rows for rows in inventory.lost
    ]
    return samples.with_columns(named)


def _meanings(sizes: Mapping[str, int]) -> dict[str, str]:
    """Tell what split codes mean from their sizes, if that can be told.

    >>> _meanings({"0": 80, "1": 10, "2": 10}), _meanings({"0": 20, "1": 80})
    ({'0': 'train', '1': 'val', '2': 'test'}, {'0': 'test', '1': 'train'})
    >>> _meanings({"1": 10, "2": 11, "3": 10}), _meanings({"0": 10, "1": 80, "2": 10})
    ({'1': 'fold1', '2': 'fold2', '3': 'fold3'}, {})
    """
    first, *others = sizes.values()
    if len(sizes) > 2 and max(sizes.values()) <= _ALIKE * min(sizes.values()):
        return {code: f"fold{int(code)}" for code in sizes}
    if len(sizes) <= 3 and first > _ALIKE * max(others):
        return dict(zip(sizes, (TRAIN, VAL, TEST) if others[1:] else (TRAIN, TEST), strict=True))
    if len(sizes) == 2 and others[0] > _ALIKE * first:
        return dict(zip(sizes, (TEST, TRAIN), strict=True))
    return {}


def _with_the_rest_as_train(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    """Read the other samples as the training set, where only held-out ones are marked."""
    splits = samples["split"]
    are_held_out = all(split_of(name) in (VAL, TEST) for name in splits.drop_nulls().unique())
    is_unread = any(split_of(stem_of(name)) == TRAIN for name in unread_split_files(inventory))
    is_minority = are_held_out and 0 < splits.count() < splits.null_count()
    if not is_minority or is_unread or inventory.declared.files:
        return samples
    rest = counted(splits.null_count(), "sample")
    inventory.notes.append(f"Only held-out samples are marked. The other {rest} are read as train.")
    return samples.with_columns(splits.fill_null(TRAIN))


def unread_split_files(inventory: Inventory) -> list[str]:
    """List the files that look like a split, by their names or their content, and were not read."""
    skipped = (e.name for e in inventory.not_read if not e.harmless and e.name in inventory.store)
    names = sorted({*inventory.others(inventory.allows_table), *skipped})
    kinds = (*TEXT_SUFFIXES, *_OPAQUE)
    data = [n for n in names if (is_data_file(n) or suffix_of(n) in kinds) and not is_document(n)]
    data += [n for n in names if suffix_of(n) in (".yaml", ".yml") and divides(n)]
    stems = {stem_of(name) for name in inventory.store.names if is_visual(name)} if data else set()
    # `test_001.txt` annotates `test_001.jpg`, where most images have such a file.
    if 2 * sum(stem_of(name) in stems for name in data) > len(stems):
        data = [name for name in data if stem_of(name) not in stems]
    named = {name: split for name in data if (split := split_of(stem_of(name)))}
    # `test_results.csv` is no split, unless there is a `train_results.csv`.
    seen = {(without_split(stem_of(name)), split) for name, split in named.items()}

    def is_one_of_several(name: str) -> bool:
        rest = without_split(stem_of(name))
        is_plain = all(word in LIST_WORDS or word.isdigit() or word == "fold" for word in rest)
        is_paired = any((rest, other) in seen for other in {TRAIN, VAL, TEST} - {named[name]})
        return (is_plain or is_paired) and _OUTPUTS.isdisjoint(words(stem_of(name)))

    return [
        name
        for name in data
        if divides(name)
        or (name in named and is_one_of_several(name))
        or (name in inventory.split_lists and _lists_samples(inventory.split_lists[name]))
    ]


def _lists_samples(rows: pl.DataFrame) -> bool:
    """Tell a table of splits from settings or scores, which have a row or two for each split."""
    return _is_divided(rows) and rows["entry"].n_unique() > 2 * rows["split"].n_unique()


def _doubt_no_split(inventory: Inventory, samples: pl.DataFrame) -> None:
    where = inventory.store.path
    headers = [
        header
        for header in filter(may_be_split, samples.columns)
        if not samples[header].dtype.is_nested() and samples[header].drop_nulls().n_unique() > 1
    ]
    if files := unread_split_files(inventory):
        cause = (
            f"{listed(files, most=3)} may hold a split, which could not be matched to the samples."
        )
        if reason := next((e.reason for e in inventory.not_read if e.name == files[0]), None):
            cause += f" {files[0]} is left out as: {reason.rstrip('.')}."
        remedy = (
            "Give each part's folder or list of files, as in --split train=LIST --split test=LIST."
            f" If there is no split, add --exclude {shlex.quote(files[0])}."
        )
        inventory.doubt(InputError(cause, remedy=remedy, file=where))
    for header in () if files else headers:
        option = f"--column {shlex.quote(f'split={header}')}"
        if _says_split(header):
            other = f"--column {shlex.quote(f'remark={header}')}"
            cause = f"The column {header!r} may hold a split, under names that are not known."
            remedy = f"If it does, add {option}. If not, add {other}."
            inventory.doubt(InputError(cause, remedy=remedy, file=where))
        else:
            inventory.notes.append(f"If {header!r} holds the parts, add {option}")
