"""Arrays of pictures or volumes as a table, with the arrays beside them as its columns."""

import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from datakit.media.array_files import StoredArray
from datakit.media.decoding import without_flat_alpha
from datakit.media.members import InMemory
from datakit.media.pixel_tables import RowBlock, Unflattener, square_shape
from datakit.media.pixels import MAX_PIXELS, Values, is_widened, scale_by_depth
from datakit.media.scans import MIN_SIDE

_SPLIT = re.compile(r"(?<![a-z])[xy]?(train(?:ing)?|val(?:id|idation)?|dev|test(?:ing)?)(?![a-z])")
IMAGE_ROLES = ("x", "image", "images", "img", "imgs", "data", "pixels", "volumes", "arr_0", "")
LABEL_ROLES = ("y", "label", "labels", "target", "targets", "class", "classes", "arr_1")
_CLASS_NAMES = ("label_names", "class_names", "list_classes", "classes")
_MAX_CLASSES = 1_000_000
# Beyond these, a file with more pictures than bytes has a damaged header or was never filled.
_FREE_ROWS = 100_000
_NOT_PICTURES = re.compile(r"mask|seg|depth|label|pose|keypoint|landmark|embed|feature")


def name_parts(name: str) -> tuple[str, str | None]:
    """An array's role and split.

    >>> name_parts("X_train.npy"), name_parts("val/labels"), name_parts("test_set_y")
    (('x', 'train'), ('labels', 'val'), ('y', 'test'))
    """
    stem = re.sub(r"(?<=[a-z])(?=[A-Z])|/", "_", name.removesuffix(".npy")).lower()
    found = _SPLIT.search(stem)
    if not found:
        return stem, None
    rest = stem[found.end(1) :].removeprefix("_set_")
    return (stem[: found.start(1)] + rest).strip("_- "), found[1]


def _role(array: StoredArray) -> str:
    return name_parts(array.name)[0]


def _split(array: StoredArray) -> str | None:
    return name_parts(array.name)[1]


def _sides(array: StoredArray) -> list[int]:
    """The lengths of a row's axes, but for its channels."""
    return [side for side in array.shape[1:] if side >= MIN_SIDE]


def _holds_pictures(array: StoredArray) -> bool:
    role, shape = _role(array), array.shape
    if array.dtype.kind not in "buif" or len(shape) < 2 or not shape[0]:
        return False
    if role not in IMAGE_ROLES and (
        role in LABEL_ROLES or _NOT_PICTURES.search(role) or array.dtype != np.uint8
    ):
        return False
    if len(shape) == 2:
        return role in IMAGE_ROLES and square_shape(shape[1]) is not None
    sides = _sides(array)
    channels = math.prod(shape[1:]) // math.prod(sides)
    return len(sides) in (2, 3) and len(shape) <= len(sides) + 2 and channels in (1, 3, 4)


def _as_text(values: Values) -> pl.Series:
    if values.dtype.kind == "f" and not (known := np.isfinite(values)).all():
        return _as_text(np.where(known, values, 0)).set(pl.Series(~known), None)
    if values.dtype.kind == "f" and (values == np.rint(values)).all():
        values = values.astype(np.int64)
    texts = np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values
    return pl.Series(texts.astype(str).tolist(), dtype=pl.String)


def _is_plain(array: StoredArray) -> bool:
    """Whether it holds numbers or text. An array of objects is a pickle, which can run code."""
    return array.dtype.kind in "buifSU" and bool(array.shape) and math.prod(array.shape) > 0


def _column(array: StoredArray, *, is_label: bool) -> pl.Series | None:
    if math.prod(array.shape[1:]) == 1:
        return _as_text(array.load().ravel()).alias("label" if is_label else _role(array))
    if not is_label or len(array.shape) > 2 or array.shape[1] > _MAX_CLASSES:
        return None
    if not np.isin(marks := array.load(), (0, 1)).all():
        return None
    if (marks.sum(axis=1) == 1).all():
        return _as_text(marks.argmax(axis=1)).alias("label")
    lists = [np.flatnonzero(row).astype(str).tolist() for row in marks]
    return pl.Series("labels", lists, pl.List(pl.String))


def label_array(arrays: Sequence[StoredArray]) -> StoredArray | None:
    """The labels in a file of labels: its only array, or the one that is named so."""
    named = (a for a in arrays if _is_plain(a) and (len(arrays) == 1 or _role(a) in LABEL_ROLES))
    return next((array for array in named if math.prod(array.shape[2:]) == 1), None)


def label_column(array: StoredArray) -> pl.Series | None:
    """The `label` or `labels` that an array gives, if it has one value or is one-hot."""
    return _column(array, is_label=True)


def class_names(arrays: Sequence[StoredArray]) -> list[str]:
    """The names of the classes 0, 1 and so on, if one of the arrays lists them."""
    for array in filter(_is_plain, arrays):
        if _role(array) in _CLASS_NAMES and array.dtype.kind in "SU":
            if math.prod(array.shape) > _MAX_CLASSES:
                raise ValueError(f"{array.name} claims over {_MAX_CLASSES:,} classes")
            return _as_text(array.load().ravel()).to_list()
    return []


def _channels_last(chunk: Values) -> Values:
    if chunk.ndim > 3 and chunk.shape[1] < MIN_SIDE:
        chunk = np.moveaxis(chunk, 1, -1)
    return chunk[..., 0] if chunk.ndim > 3 and chunk.shape[-1] == 1 else chunk


def _as_file(volume: Values) -> InMemory:
    np.save(file := io.BytesIO(), np.ascontiguousarray(volume))
    return InMemory(file.getvalue())


def _picture_block(chunk: Values, fields: pl.DataFrame, unflatten: Unflattener) -> RowBlock:
    stack = chunk[..., :3] if chunk.ndim == 4 else chunk
    if stack.dtype != np.uint8:
        stack = np.stack([*map(scale_by_depth, stack)])
    if chunk.ndim == 2:
        stack, chunk = unflatten(stack), unflatten(chunk)
    is_plain = chunk.dtype == np.uint8 and chunk.shape == stack.shape
    rows = () if is_plain else map(without_flat_alpha, chunk)
    stored = {at: row for at, row in enumerate(rows) if not is_widened(row, stack[at])}
    return RowBlock(stack, fields, stored=stored)


@dataclass(frozen=True)
class ArrayPixels:
    """Arrays of pictures as one table, in the order of their names. A volume is a row too."""

    pictures: Sequence[StoredArray]
    others: Sequence[StoredArray]
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def _columns(self, pictures: StoredArray) -> dict[str, pl.Series]:
        """The column that each other array gives these pictures, by the array's name."""
        rows = _split(pictures), pictures.shape[:1]
        alongside = (array for array in self.others if (_split(array), array.shape[:1]) == rows)
        columns = {a.name: _column(a, is_label=_role(a) in LABEL_ROLES) for a in alongside}
        return {name: column for name, column in columns.items() if column is not None}

    def partners(self) -> list[str]:
        return [name for pictures in self.pictures for name in self._columns(pictures)]

    def _fields(self, pictures: StoredArray) -> pl.DataFrame:
        columns = {column.name: column for column in self._columns(pictures).values()}
        if split := _split(pictures):
            columns["split"] = pl.repeat(split, pictures.shape[0], eager=True)
        return pl.DataFrame(columns)

    def blocks(self) -> Iterator[RowBlock]:
        for pictures in self.pictures:
            chunks = pictures.chunks()
            if math.prod(_sides(pictures)) > MAX_PIXELS:
                raise ValueError(f"a row of {pictures.name} has over {MAX_PIXELS:,} pixels")
            if (rows := pictures.shape[0]) > max(pictures.stored_bytes, _FREE_ROWS):
                size = pictures.stored_bytes
                raise ValueError(f"{pictures.name} claims {rows:,} pictures in {size:,} bytes")
            fields, start = self._fields(pictures), 0
            unflatten = Unflattener(square_shape(pictures.shape[1]) or ())
            for chunk in map(_channels_last, chunks):
                own = fields.slice(start, len(chunk))
                if len(_sides(pictures)) == 3:
                    yield RowBlock([*map(_as_file, chunk)], own)
                else:
                    yield _picture_block(chunk, own, unflatten)
                start += len(chunk)


def as_table(arrays: Sequence[StoredArray], *, only: str | None = None) -> ArrayPixels | None:
    """The pictures among the arrays, or in `only` that one, with the others as fields."""
    pictures = [array for array in arrays if _holds_pictures(array) and only in (array.name, None)]
    others = [array for array in arrays if not _holds_pictures(array) and _is_plain(array)]
    return ArrayPixels(pictures, others) if pictures else None


def is_named_like_part(name: str) -> bool:
    """Whether a lone .npy is named like a dataset's pictures or labels, not like one sample."""
    role, split = name_parts(name)
    return role in IMAGE_ROLES or role in LABEL_ROLES or (split is not None and role.isalpha())
