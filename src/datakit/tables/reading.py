"""Reading a file as a table, as text or as JSON."""

import io
import re
from pathlib import Path
from typing import Any

import polars as pl

from datakit.errors import InputError, concerning
from datakit.manifest.schema import plain_columns
from datakit.runtime.parsing import MAX_DEPTH, parse_json, too_deep
from datakit.tables.delimited import read_delimited
from datakit.tables.grid import table_from_grid, tidy_cells
from datakit.tables.json_tables import read_records
from datakit.tables.streams import DAMAGE, decompressed, open_text, refuse_stand_in

_TABLE_NAME = re.compile(
    r"(\.(?:csv|tsv|json|jsonl|ndjson|parquet|xlsx|xlsm|xls|ods))(?:\.(?:gz|bz2|xz))?$",
    re.IGNORECASE,
)
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNPARSABLE: tuple[type[BaseException], ...] = (
    *DAMAGE,
    # JSON can spell half a character.
    UnicodeEncodeError,
    # Arrow's, for a damaged Parquet file.
    ValueError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)
_FETCH_AGAIN = "Download or copy it again."


def table_suffix(name: str) -> str | None:
    """Return the suffix that says a table's format, without that of its compression.

    >>> table_suffix("Train.CSV.gz"), table_suffix("a.png")
    ('.csv', None)
    """
    found = _TABLE_NAME.search(name)
    return found[1].lower() if found else None


def is_table(name: str) -> bool:
    return table_suffix(name) is not None


def _content(source: Path | bytes, name: str | None) -> tuple[bytes, str]:
    """Return the file's decompressed bytes, and what messages call it."""
    name = name or (str(source) if isinstance(source, Path) else "the table")
    try:
        data = source.read_bytes() if isinstance(source, Path) else source
    except OSError as error:
        raise InputError(f"{error.strerror}.", remedy="Check the path.", file=name) from error
    refuse_stand_in(data, name=name)
    try:
        return decompressed(io.BytesIO(data), size=len(data), name=name).read(), name
    except DAMAGE as error:
        cause = f"It is corrupt or truncated: {error}."
        raise InputError(cause, remedy=_FETCH_AGAIN, file=name) from error


def _decode(data: bytes, name: str) -> str:
    with open_text(io.BytesIO(data), name=name) as stream:
        text = stream.read()
    if "\0" in text:
        remedy = "Download or copy it again, or save it as CSV or plain text."
        raise InputError("It is not text.", remedy=remedy, file=name)
    return text


def read_text(source: Path | bytes, *, name: str | None = None) -> str:
    """Read a text file, with every line ending as a newline."""
    return _decode(*_content(source, name))


def read_json(source: Path | bytes, *, name: str | None = None) -> Any:
    """Read a JSON file's value, or the list of a JSON Lines file's values."""
    data, name = _content(source, name)
    return parse_json(_decode(data, name), file=name)


def _read_parquet(data: bytes, name: str) -> pl.DataFrame:
    import pyarrow.parquet as pq

    # Polars crashes on a very deep schema. A list takes two of Parquet's levels.
    columns = pq.ParquetFile(io.BytesIO(data)).schema
    if any(column.max_definition_level > 2 * MAX_DEPTH + 1 for column in columns):
        raise too_deep(name)
    return plain_columns(pl.read_parquet(data))


def _parse(
    data: bytes, name: str, *, header: bool, strip: bool, skipped: list[str]
) -> pl.DataFrame:
    suffix = table_suffix(name)
    if suffix == ".parquet" or (data.startswith(b"PAR1") and data.endswith(b"PAR1")):
        return _read_parquet(data, name)
    if data.startswith(_WORKBOOK):
        from datakit.tables.workbooks import read_workbook

        grid = read_workbook(data, name=name, skipped=skipped)
        return table_from_grid(grid, header=header, strip=strip, skipped=skipped)
    text = _decode(data, name)
    lines = suffix in (".jsonl", ".ndjson")
    if lines or suffix == ".json" or re.match(r'\s*\[?\s*\{\s*"', text):
        return tidy_cells(read_records(text, name=name, lines=lines, header=header), strip=strip)
    grid = read_delimited(text, name=name, skipped=skipped)
    return table_from_grid(grid, header=header, strip=strip, skipped=skipped)


def read_table(
    source: Path | bytes,
    *,
    name: str | None = None,
    header: bool = True,
    strip: bool = True,
    skipped: list[str] | None = None,
) -> pl.DataFrame:
    """Read CSV, TSV, JSON, JSON Lines, a workbook or Parquet, compressed or not.

    Outside Parquet every cell is text, so `007` and `NA` stay as typed and only an empty cell is
    null. `strip=False` keeps the spaces around a cell. `name` is the file name of given bytes.
    Each title, sum, repeated header and sheet that is left out is described in the list `skipped`.

    >>> read_table(b"Hands\\n\\nid;label\\n007;NA\\n").rows(named=True)
    [{'id': '007', 'label': 'NA'}]
    """
    data, name = _content(source, name)
    try:
        with concerning(name):
            table = _parse(
                data, name, header=header, strip=strip, skipped=[] if skipped is None else skipped
            )
    except _UNPARSABLE as error:
        detail = str(error).strip().partition("\n")[0]
        cause = f"It is corrupt or truncated: {detail}."
        raise InputError(cause, remedy=_FETCH_AGAIN, file=name) from error
    if table.width == 0:
        raise InputError("It is empty.", remedy="Give a table with a header and rows.", file=name)
    return table
