"""A table that people filled in, read column by column, with errors that name the row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

import polars as pl

from datakit.errors import InputError
from datakit.runtime import counted, listed
from datakit.tables.columns import find_column
from datakit.tables.reading import read_table

_CLOCK = r"^(?:(\d+):)?(\d+):(\d+(?:\.\d+)?)$"

_GROUPED = r"^[1-9]\d{0,2}([.,]\d{3})+$"


def parse_numbers(column: pl.Series) -> pl.Series:
    """Numbers, or clock times as seconds, and null for anything else.

    >>> parse_numbers(pl.Series(["7", " 0,5", "1:02.5", "NaN", "soon"])).to_list()
    [7.0, 0.5, 62.5, None, None]
    """
    if column.dtype.is_nested():
        return pl.Series(column.name, [None] * len(column), pl.Float64)
    plain = column.cast(pl.Float64, strict=False)
    if plain.null_count() == column.null_count() and not column.dtype.is_temporal():
        return plain.fill_nan(None)
    text = pl.first().cast(pl.String).str.strip_chars().str.replace(",", ".")
    hours, minutes, seconds = (text.str.extract(_CLOCK, n).cast(pl.Float64) for n in (1, 2, 3))
    clock = 3600 * hours.fill_null(0) + 60 * minutes + seconds
    number = pl.coalesce(text.cast(pl.Float64, strict=False).fill_nan(None), clock)
    return column.to_frame().select(number).to_series().alias(column.name)


def grouped_digits(column: pl.Series) -> pl.Series:
    """The cells that seem to have thousands separators. Other decimals beside them say otherwise.

    >>> [grouped_digits(pl.Series([first, "1.200"])).to_list() for first in ("5", "0.500")]
    [[False, True], [False, False]]
    """
    if column.dtype != pl.String:
        return pl.repeat(False, len(column), eager=True)
    is_grouped = column.str.contains(_GROUPED).fill_null(False)
    return is_grouped & (not column.filter(~is_grouped).str.contains("[.,]").any())


@dataclass(frozen=True)
class TypedTable:
    """Each column is asked for by its possible headers, the usual one first."""

    frame: pl.DataFrame
    file: str

    @classmethod
    def of(cls, source: pl.DataFrame | Path | str, *, name: str) -> Self:
        """`name` is what messages call a frame."""
        if isinstance(source, pl.DataFrame):
            return cls(source, name)
        return cls(read_table(Path(source)), str(source))

    def find(self, *headers: str) -> str | None:
        """The first of these columns that holds a value."""
        found = [name for header in headers if (name := find_column(self.frame, header))]
        return next((name for name in found if self.frame[name].count()), next(iter(found), None))

    def find_together(self, choices: Sequence[Sequence[str]]) -> Sequence[str] | None:
        """The first choice whose columns are all here."""
        return next((headers for headers in choices if all(map(self.find, headers))), None)

    def column(self, *headers: str) -> pl.Series:
        if (name := self.find(*headers)) is None:
            raise self.lacks(repr(headers[0]))
        return self.frame[name]

    def lacks(self, wanted: str) -> InputError:
        return InputError(
            f"It has no column {wanted}.",
            remedy=f"Add or rename one. Its columns are {listed(self.frame.columns, most=12)}.",
            file=self.file,
        )

    def text(self, *headers: str, required: bool = True) -> pl.Series:
        """In NFC and without outer spaces. An empty cell is null, or if `required` an error."""
        column = self.column(*headers)
        if column.dtype.is_nested():
            cause = f"Its column {column.name!r} holds nested values."
            raise InputError(cause, remedy="Write one text in each cell.", file=self.file)
        text = column.cast(pl.String).str.strip_chars().str.normalize("NFC").replace("", None)
        if required:
            self.refuse(text.is_null(), text, "is empty", remedy="Fill it in, or remove the row.")
        return text

    def numbers(self, *headers: str, required: bool = True) -> pl.Series:
        """Finite numbers. Unless `required`, an empty cell is null."""
        column = self.column(*headers)
        numbers = parse_numbers(column)
        wrong = ~numbers.is_finite().fill_null(False) & (column.is_not_null() | required)
        self.refuse(wrong, column, "is not a finite number", remedy="Write a number, such as 0.5.")
        return numbers

    def counts(self, *headers: str, required: bool = True) -> pl.Series:
        """`numbers`, of frames or the like, among which `1,200` must not pass for 1.2."""
        column, problem = self.column(*headers), "could be thousands or a fraction"
        self.refuse(grouped_digits(column), column, problem, remedy="Write it as in 1200.")
        return self.numbers(*headers, required=required)

    def look_up(self, cells: pl.Series, names: Iterable[pl.Series], keys: pl.Series) -> pl.Series:
        """The key that each cell means, by the first of `names` that has it, or else null.

        A name that is a path also answers to its file name, with or without the suffix.
        """
        cells = cells.str.replace_all("\\", "/", literal=True)
        wholes = [name.cast(pl.String).str.replace_all("\\", "/", literal=True) for name in names]
        files = (whole.str.replace(r"^.*/", "") for whole in wholes)
        stems = (whole.str.replace_all(r"^.*/|\.[A-Za-z]\w*$", "") for whole in wholes)
        found = keys.clear(len(cells))
        for spelling in chain(wholes, files, stems):
            known = pl.DataFrame({"name": spelling, "key": keys}).drop_nulls().unique()
            is_shared = known["name"].is_duplicated()
            is_unclear = found.is_null() & cells.is_in(known["name"].filter(is_shared).implode())
            remedy = "Give its whole path, or an id that is its own."
            self.refuse(is_unclear, cells, "could mean several", remedy=remedy)
            meant = cells.to_frame("name").join(
                known.filter(~is_shared), on="name", how="left", maintain_order="left"
            )
            if not (found := found.fill_null(meant["key"])).has_nulls():
                break
        return found

    def refuse(self, rows: pl.Series, cells: pl.Series, problem: str, *, remedy: str) -> None:
        """Stop at the first of `rows`, counted from 1 below the header, and show its cell."""
        if len(wrong := rows.fill_null(False).arg_true()):
            cell = cells[wrong[0]]
            shown = cells.name if cell is None else f"{cells.name} {cell!r}"
            more = (
                f" The same goes for {counted(len(wrong) - 1, 'more row')}."
                if len(wrong) > 1
                else ""
            )
            cause = f"In row {wrong[0] + 1}, {shown} {problem}.{more}"
            raise InputError(cause, remedy=remedy, file=self.file)
