"""Which columns of a text table are pixels, and what picture they make."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from datakit.media.row_blocks import MIN_SIDE, square_shape
from datakit.tables import column_names

Rows = Sequence[Sequence[str]]

_PIXEL_HEADER = re.compile(r"(?:pixel|pix|px|p)?[ _.]?(\d+)(?:[_x](\d+))?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d[\d.,]*(?:e[-+]?\d+)?", re.IGNORECASE)
_PACKED_HEADERS = ("pixels", "image")


@dataclass(frozen=True)
class PixelColumns:
    """The pixels lie between the fields `before` and `after`.

    They have a column each, or are `packed` into one cell with spaces between, as in FER-2013.
    `order` puts them in reading order. An empty `shape` means that they make no picture.
    """

    before: Sequence[str]
    after: Sequence[str]
    shape: tuple[int, ...]
    has_header: bool = True
    packed: bool = False
    order: slice | list[int] = field(default_factory=lambda: slice(None))


def _is_header(cells: Sequence[str]) -> bool:
    # pandas numbers the columns that it has no names for.
    numbers = [int(cell) - at for at, cell in enumerate(cells[1:]) if cell.isdecimal()]
    counts_up = len(numbers) == len(cells) - 1 and len(set(numbers)) == 1
    return counts_up or not all(map(_NUMBER.fullmatch, cells[1:]))


def _by_names(names: list[str]) -> PixelColumns | None:
    found = {at: match for at, name in enumerate(names) if (match := _PIXEL_HEADER.fullmatch(name))}
    if len(found) < MIN_SIDE**2:
        return None
    first, end = min(found), max(found) + 1
    places = [(int(match[1]), int(match[2] or 0)) for match in found.values()]
    sides = tuple(len(set(axis)) for axis in zip(*places, strict=True))
    is_grid = min(sides) >= MIN_SIDE and sides[0] * sides[1] == len(places)
    shape = sides if is_grid else square_shape(len(places))
    if not shape or end - first != len(places):
        announced = names[first].lower().startswith("pix")
        return PixelColumns([], [], ()) if announced else None
    # Some tools sort columns as text, which puts pixel10 before pixel2.
    order = sorted(range(len(places)), key=places.__getitem__)
    in_order = places == sorted(places)
    return PixelColumns(names[:first], names[end:], shape, order=slice(None) if in_order else order)


def _step(rows: Rows, column: int, neighbour: int) -> int:
    pairs = ((row[column].strip(), row[neighbour].strip()) for row in rows if len(row) > 1)
    return sum(abs(int(a) - int(b)) for a, b in pairs if a.isdecimal() and b.isdecimal())


def _by_count(count: int, rows: Rows, *, has_header: bool) -> PixelColumns | None:
    """Unnamed columns: a square picture, with or without one more for the label."""
    if shape := square_shape(count):
        return PixelColumns([], [], shape, has_header)
    if not (shape := square_shape(max(count - 1, 0))):
        return None
    # The label usually comes first. Last, it shows by how far it is from the pixel beside it.
    is_last = rows and rows[0][0].isdecimal() and _step(rows, -1, -2) > 3 * _step(rows, 0, 1)
    return PixelColumns(*(([], ["label"]) if is_last else (["label"], [])), shape, has_header)


def _packed(names: list[str], row: Sequence[str]) -> PixelColumns | None:
    for at, (name, cell) in enumerate(zip(names, row, strict=False)):
        shape = square_shape(len(values := cell.split()))
        if shape and name.lower() in _PACKED_HEADERS and all(map(_NUMBER.fullmatch, values)):
            return PixelColumns(names[:at], names[at + 1 :], shape, packed=True)
    return None


def find_pixel_columns(rows: Rows) -> PixelColumns | None:
    """From a table's first few rows, of which the first may be a header."""
    cells = [cell.strip() for cell in rows[0]]
    while cells and not cells[-1]:
        cells.pop()
    if not _is_header(cells):
        return _by_count(len(cells), rows, has_header=False)
    names = column_names(cells)
    if all(map(str.isdecimal, names)):
        return _by_count(len(names), rows[1:], has_header=True)
    return _by_names(names) or (_packed(names, rows[1]) if len(rows) > 1 else None)
