"""Excel and OpenDocument workbooks."""

import io
import zipfile

import fastexcel
import polars as pl

from datakit.errors import InputError
from datakit.runtime import listed
from datakit.tables.grid import SAMPLE_ROWS, first_table_row
from datakit.tables.streams import check_expansion


def _sheets(data: bytes) -> dict[str, pl.DataFrame]:
    book = fastexcel.read_excel(data)
    grids = {}
    for title in book.sheet_names:
        sheet = book.load_sheet(title, header_row=None, dtypes="string")
        if sheet.visible == "visible" and sheet.height:
            grid = sheet.to_polars()
            grids[title] = grid.slice(first_table_row(grid.head(SAMPLE_ROWS).rows()))
    return grids


def read_workbook(data: bytes, *, name: str) -> pl.DataFrame:
    """The grid of the one sheet that holds a table, from its header down."""
    if zipfile.is_zipfile(io.BytesIO(data)):
        with zipfile.ZipFile(io.BytesIO(data)) as parts:
            check_expansion(len(data), sum(part.file_size for part in parts.infolist()), name=name)
    try:
        sheets = _sheets(data)
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"It cannot be read as a workbook: {str(error).splitlines()[0]}",
            remedy="Save it again as .xlsx or CSV, without a password.",
            file=name,
        ) from error
    # A sheet of notes is one column wide.
    tables = {title: grid for title, grid in sheets.items() if grid.width > 1} or sheets
    if len(tables) > 1:
        raise InputError(
            f"It has several sheets with a table: {listed(tables)}.",
            remedy="Save each sheet that you mean as a file of its own.",
            file=name,
        )
    return next(iter(tables.values()), pl.DataFrame())
