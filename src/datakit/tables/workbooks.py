"""Reading Excel and OpenDocument workbooks."""

import io
import struct
import zipfile
from xml.etree.ElementTree import ParseError, iterparse

import fastexcel
import olefile
import polars as pl

from datakit.errors import InputError
from datakit.runtime.text import listed
from datakit.tables.grid import SAMPLE_ROWS, describe_rows, first_table_row
from datakit.tables.streams import check_cells, check_expansion

# The start of an .xlsx cell that has content. One that is only formatted closes itself.
_FILLED_CELL = r"""<(?:\w+:)?c\s[^>]*?\br\s*=\s*["'][A-Za-z]+\d+["'](?:[^>]*[^/>])?>"""
_ADDRESS = r"""\br\s*=\s*["']([A-Za-z]{1,7})(\d{1,18})"""
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
# Record types of [MS-XLS]: FilePass, EOF, MulRk, and the others that give a cell its value.
_XLS_PASSWORD, _XLS_END, _XLS_NUMBERS = 0x2F, 0x0A, 0xBD
_XLS_COLUMNS = 256
_XLS_CELLS = (_XLS_NUMBERS, 0x06, 0xD6, 0xFD, 0x203, 0x204, 0x205, 0x27E)


def _check_xlsx_sheet(xml: bytes) -> None:
    cells = pl.Series([xml.decode(errors="replace")]).str.extract_all(_FILLED_CELL)[0]
    letters, rows = cells.str.extract_groups(_ADDRESS).struct.unnest().drop_nulls()
    columns = (
        sum(26**place * (ord(letter) - 64) for place, letter in enumerate(name.upper()[::-1]))
        for name in letters.unique()
    )
    last_row = max(map(int, rows.unique()), default=0)
    check_cells(last_row, max(columns, default=0), filled=len(cells))


def _check_ods_sheets(xml: bytes) -> None:
    """Measure OpenDocument's sheets, which give no addresses but repeat rows and cells."""
    row = height = width = filled = 0
    for _, element in iterparse(io.BytesIO(xml)):
        if element.tag == f"{_ODS}table":
            check_cells(height, width, filled=filled)
            row = height = width = filled = 0
        elif element.tag == f"{_ODS}table-row":
            row, column = row + int(element.get(f"{_ODS}number-rows-repeated", 1)), 0
            for cell in element:
                column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
                if any(key.endswith(("value", "value-type")) for key in cell.attrib):
                    height, width, filled = row, max(width, column), filled + 1
            element.clear()


def _check_xls(data: bytes) -> None:
    """Measure the sheets of an Excel 97 workbook, a stream of records inside a compound file."""
    with olefile.OleFileIO(io.BytesIO(data)) as book:
        # olefile follows a stream for as long as it claims to be, even round a loop.
        if any(entry.size > len(data) for entry in book.direntries if entry):
            raise ValueError("it is cut short")
        stream = b"".join(book.openstream(n).read() for n in ("Workbook", "Book") if book.exists(n))
    at = spanned = height = width = filled = 0
    while at < len(stream):
        kind, size, row, column = struct.unpack("<4H", stream[at : at + 8].ljust(8, b"\0"))
        if kind == _XLS_PASSWORD:
            return
        if kind in _XLS_CELLS:
            # A run of numbers has six bytes for each, and six more for its place.
            count = max(size // 6 - 1, 1) if kind == _XLS_NUMBERS else 1
            height, width, filled = max(height, row + 1), max(width, column + count), filled + count
            if width > _XLS_COLUMNS:
                raise ValueError("a cell lies beyond the last column, so it is damaged")
        elif kind == _XLS_END:
            # fastexcel holds all of these sheets at once, so they are measured together.
            spanned += height * width
            check_cells(spanned // max(width, 1), max(width, 1), filled=filled)
            height = width = 0
        at += 4 + size


def _check_size(data: bytes, *, name: str) -> None:
    """Refuse a huge workbook unread. fastexcel allocates every cell up to the last, or aborts."""
    with zipfile.ZipFile(io.BytesIO(data)) as book:
        check_expansion(len(data), sum(part.file_size for part in book.infolist()), name=name)
        for part in book.namelist():
            if part == "xl/workbook.bin":
                raise ValueError("it is a binary workbook (.xlsb)")
            if part == "content.xml":
                _check_ods_sheets(book.read(part))
            elif "sheet" in part.lower():
                _check_xlsx_sheet(book.read(part))


def _sheets(data: bytes, skipped: list[str]) -> dict[str, pl.DataFrame]:
    book = fastexcel.read_excel(data)
    grids = {}
    for title in book.sheet_names:
        sheet = book.load_sheet(title, header_row=None, dtypes="string")
        if sheet.visible == "visible" and sheet.height:
            grid = sheet.to_polars()
            start = first_table_row(grid.head(SAMPLE_ROWS).rows())
            skipped += describe_rows("the title", grid.head(start).rows())
            grids[title] = grid.slice(start)
        elif sheet.height:
            skipped.append(f"the hidden sheet {title!r}")
    return grids


def read_workbook(data: bytes, *, name: str, skipped: list[str]) -> pl.DataFrame:
    """Read the cells of the one sheet that holds a table, from its header down."""
    try:
        if zipfile.is_zipfile(io.BytesIO(data)):
            _check_size(data, name=name)
        elif data.startswith(olefile.MAGIC):
            _check_xls(data)
        sheets = _sheets(data, skipped)
    except (fastexcel.FastExcelError, ParseError, ValueError, OSError, struct.error) as error:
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
    skipped += [f"the sheet {title!r}" for title in sheets if title not in tables]
    return next(iter(tables.values()), pl.DataFrame())
