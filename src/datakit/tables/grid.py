"""From a grid of text cells to a table: titles, blank rows and headers."""

import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

from datakit.tables.columns import repeated_name

Cells = Sequence[str | None]

SAMPLE_ROWS = 50
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")


def _filled(cells: Cells) -> dict[int, str]:
    return {at: text for at, cell in enumerate(cells) if cell and (text := cell.strip())}


def first_table_row(rows: Sequence[Cells]) -> int:
    """Where the header is, below any title, notes and blank rows.

    >>> first_table_row([["Hands, 2024"], [], ["path", "label"], ["a.png", "A"]])
    2
    """
    filled = {at: cells for at, row in enumerate(rows) if (cells := _filled(row))}
    places = list(filled)
    for position, at in enumerate(places[:-1]):
        if not _is_title(filled[at], [filled[later] for later in places[position + 1 :]]):
            return at
    return places[-1] if places else 0


def _is_title(cells: dict[int, str], below: list[dict[int, str]]) -> bool:
    first, last = min(cells), max(cells)
    reach = max(max(row) for row in below)
    if cells[first].endswith(":") and len(cells) <= 2:
        return True
    if cells[first].startswith("#") and len(cells) == 1 and len(below[-1]) > 1:
        return True
    # A title stops short of the table's right edge, and a row of distinct names follows it.
    header = next((row for row in below if len(row) > len(cells) and max(row) == reach), None)
    if header is None or last >= reach:
        return False
    if len(cells) == 1:
        return 2 * sum(len(row) > 1 for row in below) > len(below) or header is below[0]
    names = header.values()
    above = below[: below.index(header)]
    return (
        all(len(row) <= 2 for row in above)
        and len(cells) == 2
        and len(set(names)) == len(names)
        and not any(_NUMBER.fullmatch(name) or re.search(r"\.\w+$", name) for name in names)
    )


def column_names(header: Cells) -> list[str]:
    """Distinct names: `column_3` for an empty header, `label (2)` for a repeated one."""
    names: list[str] = []
    seen = Counter[str]()
    for at, cell in enumerate(header, start=1):
        name = " ".join((cell or "").split()) or f"column_{at}"
        while seen[name]:
            seen[name] += 1
            name = repeated_name(name, seen[name])
        seen[name] = 1
        names.append(name)
    return names


def tidy_cells(frame: pl.DataFrame, *, strip: bool) -> pl.DataFrame:
    """Make empty text null, and take the spaces around the rest away."""
    columns = [column for column in frame if column.dtype == pl.String]
    cells = pl.col(pl.String).str.strip_chars() if strip else pl.col(pl.String)
    return frame.with_columns(cells.replace("", None)) if columns else frame


def table_from_grid(grid: pl.DataFrame, *, header: bool, strip: bool) -> pl.DataFrame:
    """Name the columns of a grid that starts at its header, and drop what only pads it."""
    grid = tidy_cells(grid, strip=strip)
    grid = grid.select(column for column in grid if column.null_count() < len(column))
    if grid.width == 0:
        return pl.DataFrame()
    # Only a row whose first cell is blank can be, so most tables are spared the full test.
    if grid.select((pl.first().str.strip_chars().fill_null("") == "").any()).item():
        grid = grid.filter(pl.any_horizontal(pl.all().str.strip_chars().fill_null("") != ""))
    if not header or grid.is_empty():
        grid.columns = column_names([None] * grid.width)
        return grid
    names, body = grid.row(0), grid.slice(1)
    # Files joined end to end repeat their header.
    if grid.width > 1 and body.to_series(0).eq_missing(names[0]).any():
        same = (pl.nth(at).eq_missing(name) for at, name in enumerate(names))
        body = body.filter(~pl.all_horizontal(same))
    body.columns = column_names(names)
    return body
