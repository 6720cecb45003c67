"""Join tables to the samples: on their files or, for one from outside, on an id or a person."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from datakit.errors import InputError
from datakit.ingest.inventory import Inventory
from datakit.ingest.objects import OBJECTS, with_object_labels
from datakit.ingest.samples import (
    has_label,
    overlay,
    stacked,
    with_folder_classes,
    with_label_columns,
)
from datakit.ingest.splits import as_folds, divisions, first_way, renamed, scheme_of, which_scheme
from datakit.ingest.tables.fields import BOX, MEASURED, choose_headers, to_fields
from datakit.ingest.tables.sheets import open_sheet
from datakit.ingest.tables.side_tables import SideTable
from datakit.manifest.ids import GROUP_KEYS, known_ids
from datakit.runtime.text import counted, listed
from datakit.tables.headers import plain_header, plain_headers
from datakit.tables.ids import match_ids

_KEY = "\0key"
# Below this share of images, a second label is a publisher's slip and not multi-label data.
_MULTI_LABEL_SHARE = 0.1
_STEM = "\0stem"


def join_tables(
    inventory: Inventory, samples: pl.DataFrame, tables: Sequence[SideTable]
) -> pl.DataFrame:
    """Add the tables' columns to `samples`. An image in two splits becomes two samples."""
    if not tables:
        return samples
    leading = _leading_tables(inventory, tables)
    if not any(has_label(table.rows).any() for table in tables):
        leading = _with_classes_of_lists(samples, leading)
    names = {table.name for table in leading}
    main = _collapsed(stacked([table.rows for table in leading]))
    main = with_folder_classes(main, samples)
    others = [table for table in tables if table.name not in names]
    _note_disagreements(inventory, main, others, leading[0].name)
    layers = [_layer(group) for group in _families(others)]
    labelling = max([main, *layers], key=lambda rows: has_label(rows).sum())
    samples = _without_false_labels(inventory, samples, labelling)
    for layer in reversed(layers):
        samples = overlay(samples, layer)
    is_meant = names & inventory.given_splits.keys() or any(t.has_split_column for t in leading)
    absent = _absent_rows(leading, others)
    if main["split"].drop_nulls().n_unique() < 2 and not is_meant:
        main = _with_lone_split(samples, main)
        if "split" not in main or main["split"].has_nulls():
            splits = samples.join(main, on="path", how="semi")["split"].unique()
            absent = absent.with_columns(
                split=pl.lit(splits[0] if len(splits) == 1 else None, pl.String)
            )
    inventory.lose(absent)
    samples = overlay(samples, main)
    # What the user brings overrules the dataset's own tables.
    for table in (table for table in others if table.name in inventory.outside):
        samples = overlay(samples, _layer([table]))
    return samples


def _layer(tables: Sequence[SideTable]) -> pl.DataFrame:
    return _merged_rows(_collapsed(stacked([t.rows for t in tables])).drop("split"), ["path"])


def _absent_rows(leading: Sequence[SideTable], others: Sequence[SideTable]) -> pl.DataFrame:
    """Return the rows without a file. One table may give their split, and another their person."""
    stem = pl.col("path").str.replace_all(r"^.*/|\.[A-Za-z]\w*$", "").alias(_STEM)
    rows = stacked([table.absent for table in leading]).with_columns(stem)
    # A table of boxes has several rows for one file.
    rows = rows.filter(
        pl.struct("path", "split", *(key for key in GROUP_KEYS if key in rows)).is_first_distinct()
    )
    for table in others:
        layer = table.absent.with_columns(stem).unique("path", maintain_order=True)
        layer = layer.filter(pl.col(_STEM).is_unique())
        if table.absent["split"].count():
            # Its splits are another division of the data.
            layer = layer.drop("split").join(rows, on=_STEM, how="semi")
        known = layer.join(rows, on=_STEM, how="semi").drop("path", "split", strict=False)
        rows = stacked([overlay(rows, known, on=_STEM), layer.join(rows, on=_STEM, how="anti")])
    return rows.drop(_STEM)


def _with_lone_split(samples: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Drop a split that one table's name suggests, where it divides nothing.

    A lone `train.csv` often lists `train/` and `val/` alike, or simply every image.
    """
    others = samples.filter(~pl.col("path").is_in(rows["path"].implode()))
    is_class = rows["split"].is_in(samples["label"].implode()).any()
    if is_class or (others.is_empty() and rows["split"].count() == rows.height):
        return rows.drop("split")
    in_split = samples.filter(pl.col("split").is_not_null())["path"].implode()
    return rows.with_columns(split=pl.when(~pl.col("path").is_in(in_split)).then("split"))


def _leading_tables(inventory: Inventory, tables: Sequence[SideTable]) -> list[SideTable]:
    """Return the tables that decide the splits, and any field on which tables disagree."""
    if given := [table for table in tables if table.name in inventory.given_splits]:
        return given
    with_splits = [table for table in tables if table.rows["split"].count()]
    with_splits = [t for t in with_splits if t.name in inventory.outside] or with_splits
    by_name = {table.name: table for table in with_splits}
    ways = [
        [by_name[n] for n in names] for names in divisions({n: t.rows for n, t in by_name.items()})
    ]
    if len(ways) < 2:
        return ways[0] if ways else with_splits or _families(tables)[0]
    rows = [pl.concat(table.rows.select("path", "split") for table in way) for way in ways]
    # Held-out lists without the labels of the others cannot stand for them.
    are_alike = len({has_label(table.rows).any() for way in ways for table in way}) == 1
    if are_alike and (folds := as_folds(rows)):
        named = ((table, names) for way, names in zip(ways, folds, strict=True) for table in way)
        return [replace(t, rows=renamed(t.rows, n), absent=renamed(t.absent, n)) for t, n in named]
    chosen = ways[first_way(rows)]
    inventory.notes.append(which_scheme(len(ways), [table.name for table in chosen]))
    return chosen


def _with_classes_of_lists(samples: pl.DataFrame, lists: Sequence[SideTable]) -> list[SideTable]:
    """Label files by their lists' names, where each class has a list for each split."""
    schemes = {table.name: scheme_of(table.name) for table in lists}
    shared = set.intersection(*map(set, schemes.values()))
    classes = {
        n: "_".join(w for w in dict.fromkeys(s) if w not in shared) for n, s in schemes.items()
    }
    splits = {(classes[t.name], split) for t in lists for split in t.rows["split"].unique()}
    are_words = all(name and not re.search(r"\d", name) for name in classes.values())
    if has_label(samples).any() or not are_words or len(splits) < 2 * len(set(classes.values())):
        return list(lists)
    return [replace(t, rows=t.rows.with_columns(label=pl.lit(classes[t.name]))) for t in lists]


def _families(tables: Sequence[SideTable]) -> list[list[SideTable]]:
    """Group the tables that describe different images, such as one a person. Most labels first."""
    families: list[tuple[set[str], list[SideTable]]] = []
    for table in sorted(tables, key=lambda table: -has_label(table.rows).sum()):
        paths = set(table.rows["path"])
        family = next((family for family in families if family[0].isdisjoint(paths)), None)
        if family is None:
            families.append(family := (set(), []))
        family[0].update(paths)
        family[1].append(table)
    return [members for _, members in families]


def _merged_rows(rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Merge the rows of each value of `keys`. An image of two people keeps a row for each."""
    if not rows.select(keys).is_duplicated().any():
        return rows
    groups = [key for key in GROUP_KEYS if key in rows]
    rows = rows.with_columns(known_ids(key) for key in groups)
    rows = rows.with_columns(pl.col(groups).fill_null(pl.col(groups).min().over(keys)))
    merged = rows.group_by(*keys, *groups, maintain_order=True).agg(pl.all().drop_nulls().first())
    # The publisher's id is the first one's, and the other gets one from its path.
    ids = [
        name for name in merged.columns if plain_header(name) in ("sampleid", *plain_headers("id"))
    ]
    return merged.with_columns(pl.when(pl.struct(keys).is_first_distinct()).then(n) for n in ids)


def _collapsed(rows: pl.DataFrame) -> pl.DataFrame:
    """Merge a table's rows for each box or label into one for each image and split."""
    keys = ["path", "split"]
    if "sample_id" in rows and rows["sample_id"].is_unique().all():
        # The publisher counts each row as a sample.
        return rows
    rows = rows.unique(maintain_order=True)
    if "label" not in rows or not rows.select(keys).is_duplicated().any():
        return _merged_rows(rows, keys)
    several = pl.col("label").drop_nulls().n_unique() > 1
    if set(BOX) <= set(rows.columns):
        rows = rows.with_columns(class_id=pl.col("label").rank("dense").cast(pl.Int64) - 1)
        lists = with_object_labels(
            rows.group_by(keys).agg(objects=_objects()).cast({"objects": OBJECTS})
        )
        rows = rows.drop("class_id", *BOX)
    elif rows.group_by(keys).agg(several)["label"].mean() >= _MULTI_LABEL_SHARE:  # type: ignore[operator]
        lists = rows.group_by(keys).agg(labels=pl.col("label").drop_nulls())
    else:
        labelled = pl.col("label").fill_null(pl.col("label").drop_nulls().first().over(keys))
        return _merged_rows(rows.with_columns(labelled), [*keys, "label"])
    merged = _merged_rows(rows.drop("label", "labels", strict=False), keys)
    return merged.join(lists, on=keys, nulls_equal=True, maintain_order="left")


def _objects() -> pl.Expr:
    left, top, right, bottom = map(pl.col, BOX)
    box = pl.concat_list(left, top, right - left, bottom - top)
    entry = pl.struct("label", "class_id", box=box, extra=pl.lit(None, pl.String))
    return entry.filter(pl.col("label").is_not_null())


def _differing(first: pl.DataFrame, second: pl.DataFrame, field: str) -> tuple[int, int]:
    """Count the images for which both give `field`, and those for which they never agree."""
    if field not in first or field not in second:
        return 0, 0
    pairs = first.select("path", field).join(second.select("path", other=field), on="path")
    agrees = pairs.drop_nulls().group_by("path").agg((pl.col(field) == pl.col("other")).any())
    return agrees.height, int((~agrees[field]).sum())


def _note_disagreements(
    inventory: Inventory, main: pl.DataFrame, others: Sequence[SideTable], leader: str
) -> None:
    for table in others:
        for field in ("label", "signer_id"):
            if differing := _differing(main, table.rows, field)[1]:
                inventory.notes.append(
                    f"{table.name} gives {counted(differing, 'image')} another {field} than"
                    f" {leader}, which is followed."
                )


def _without_false_labels(
    inventory: Inventory, samples: pl.DataFrame, main: pl.DataFrame
) -> pl.DataFrame:
    """Drop the folders' labels where a table mostly contradicts them."""
    compared, differing = _differing(with_label_columns(samples), main, "label")
    if differing:
        inventory.notes.append(
            f"The table's label is not the folder's name for {counted(differing, 'image')}."
            " The table is followed."
        )
    if 2 * differing > compared and 2 * compared > samples["label"].count():
        return samples.with_columns(label=pl.lit(None, pl.String))
    return samples


def join_outside_tables(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    """Add the columns of each outside table that no reader has claimed."""
    for name in inventory.others(inventory.outside.__contains__):
        table, where = open_sheet(inventory, name).table, inventory.where(name)
        headers = choose_headers(table, inventory.settings.columns, without=MEASURED)
        rows = to_fields(table, headers, file=where).unique(maintain_order=True)
        key, ids = _shared_key(samples, rows, where)
        rows = rows.with_columns(ids.alias(_KEY)).drop(key).drop_nulls(_KEY)
        keyed = samples.with_columns(pl.col(key).cast(pl.String).alias(_KEY))
        known = keyed[_KEY].is_in(rows[_KEY].implode()).sum()
        samples = overlay(keyed, rows, on=_KEY).drop(_KEY)
        inventory.take_table(name, table.columns)
        inventory.notes.append(
            f"{name} is joined on {key!r}, to {known:,} of {counted(len(samples), 'sample')}."
        )
    return samples


def _shared_key(samples: pl.DataFrame, rows: pl.DataFrame, where: str) -> tuple[str, pl.Series]:
    """Find the column that tells the rows apart and that the samples have too, with its values."""
    for column in sorted(rows, key=lambda column: column.name not in ("sample_id", "path")):
        if column.name not in samples or column.dtype.is_nested():
            continue
        given, known = (c.cast(pl.String) for c in (column, samples[column.name]))
        ids = given.replace(match_ids(given, known, one_to_one=True))
        if ids.drop_nulls().is_unique().all() and ids.is_in(known.implode()).any():
            return column.name, ids
    shared = [column.name for column in samples if column.count() and column.name not in MEASURED]
    raise InputError(
        "No column of this table names the dataset's files, or has one row for each value of a"
        " column that the samples have.",
        remedy="Name the files' column with --column path=HEADER, or give it one of the columns"
        f" {listed(shared, most=10)}.",
        file=where,
    )
