"""The columns that every manifest has, their types, and the names of splits."""

import re
from collections.abc import Iterable

import polars as pl

from datakit.errors import InputError
from datakit.manifest.labels import natural_order


def plain_name(name: str) -> str:
    """Rename a column that polars would take for a pattern, such as `*` or `^x$`."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return f"column {name}" if is_pattern else name


def plain_column(column: pl.Series) -> pl.Series:
    """Convert a column that later stages cannot use: durations to seconds, maps to lists."""
    dtype = column.dtype
    if isinstance(dtype, pl.Duration):
        column = column.dt.total_seconds(fractional=True)
    elif isinstance(dtype, pl.Map):
        column = column.to_physical()
    name = plain_name(column.name)
    return column if name == column.name else column.alias(name)


def plain_columns(table: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([plain_column(column) for column in table.get_columns()])


RAW = "raw"
DERIVED = "derived"
SCENE = "scene_id"
# The key that joins the signer ids of one person. Those ids stay, as withdrawals name them.
DECIDED_PERSON = "decided_person"

# How a source or a person is known. A person is never guessed.
BASES = {"source_basis": ("recorded", "traced", "similar"), "signer_basis": ("recorded", "traced")}
# Said in the negative, because Python's `$` also matches before a last line break.
NOT_SHA256 = "[^0-9a-fA-F]|^.{0,63}$|^.{65}"

COLUMNS = pl.Schema(
    {
        "sample_id": pl.String(),
        "media_root": pl.String(),
        "path": pl.String(),
        "row": pl.Int64(),
        "sha256": pl.String(),
        "pixel_sha256": pl.String(),
        "preview_sha256": pl.String(),
        "phash": pl.String(),
        "dct_hash": pl.String(),
        "width": pl.Int32(),
        "height": pl.Int32(),
        "blank": pl.Boolean(),
        "label": pl.String(),
        "label_index": pl.Int32(),
        "labels": pl.List(pl.String),
        "split": pl.String(),
        "excluded_reason": pl.String(),
        "source_id": pl.String(),
        "source_basis": pl.String(),
        "signer_id": pl.String(),
        "signer_basis": pl.String(),
        "recording_id": pl.String(),
        "parent_id": pl.String(),
        "transform": pl.String(),
        "lineage_id": pl.String(),
        SCENE: pl.String(),
    }
)
# A dataset may have a `scene_id` of its own, of any type. It is read like any further column.
FIXED_COLUMNS = pl.Schema({name: dtype for name, dtype in COLUMNS.items() if name != SCENE})


def conform(samples: pl.DataFrame) -> pl.DataFrame:
    """Put the core columns first, each with its type and null where absent."""
    if samples.width == 0:
        return COLUMNS.to_frame()
    absent = (pl.lit(None, dtype).alias(n) for n, dtype in COLUMNS.items() if n not in samples)
    samples = samples.with_columns(absent)
    further = [plain_column(c) for c in samples.get_columns() if c.name not in COLUMNS]
    return pl.DataFrame([*(_typed(samples[name]) for name in COLUMNS), *further])


def without_empty(samples: pl.DataFrame) -> pl.DataFrame:
    """Drop the empty core columns, which `conform` adds again. Copying nulls is not free."""
    return samples.drop(
        name for name in COLUMNS if name != "sample_id" and not samples[name].count()
    )


def _typed(column: pl.Series) -> pl.Series:
    dtype = COLUMNS[column.name]
    if column.dtype == dtype:
        return column
    if column.null_count() == len(column):
        return pl.repeat(None, len(column), dtype=dtype, eager=True).alias(column.name)
    if column.name == SCENE:
        # A dataset may have its own, whose type is part of its versions' fingerprints.
        return plain_column(column)
    try:
        return column.cast(dtype)
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"The column {column.name!r} holds {column.dtype} values that are not {dtype}.",
            remedy="Correct the values, or rename the column if it means something else.",
        ) from error


def is_augmented() -> pl.Expr:
    """True for derivatives made after freezing, which may be trained on but never tested on."""
    return pl.col("media_root").eq_missing(DERIVED)


MASK_COLUMNS = pl.Schema(
    {"mask_path": pl.String(), "mask_sha256": pl.String(), "mask_classes": pl.List(pl.String)}
)


def has_masks(samples: pl.DataFrame) -> bool:
    """Tell whether any sample has a segmentation mask. A `mask_path` alone may be a table's own."""
    is_typed = all(samples.schema.get(name) == dtype for name, dtype in MASK_COLUMNS.items())
    return is_typed and samples["mask_sha256"].count() > 0


TRAIN = "train"
VAL = "val"
TEST = "test"
FOLD_NAME = re.compile(r"fold\d+")


def ordered_splits(names: Iterable[str | None]) -> list[str]:
    """The distinct names: train first, test last, and the others in natural order.

    >>> ordered_splits(["test", "val", None, "train", "val"])
    ['train', 'val', 'test']
    """
    ordered = natural_order({name for name in names if name is not None})
    return sorted(ordered, key=lambda name: (name != TRAIN, name == TEST))


def split_sizes(samples: pl.DataFrame) -> dict[str, int]:
    """The rows in each split, in the order of `ordered_splits`."""
    sizes = dict(samples["split"].value_counts().iter_rows())
    return {name: sizes[name] for name in ordered_splits(sizes)}
