"""Text tables with a picture in each row, as MNIST and its descendants are published."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import IO

import numpy as np
import polars as pl

from datakit.media.csv_numbers import parse_cells, parse_plain_rows
from datakit.media.decoding import Pixels
from datakit.media.members import Member, UnreadableMedia
from datakit.media.row_blocks import RowBlock, Unflattener, square_shape
from datakit.tables import Dialect, column_names, decompressed, find_dialect, open_text

_PIXEL_HEADER = re.compile(r"(?:pixel|pix|px|p)?[ _.]?\d+(?:[_x]\d+)?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d[\d.,]*(?:e[-+]?\d+)?", re.IGNORECASE)
_PACKED_HEADERS = ("pixels", "image")
_HEAD_LINES = 12
_BLOCK_CHARACTERS = 1 << 21
# Characters parsed at a time, so that they stay in the processor's cache.
_PARSE_CHARACTERS = 1 << 17


@contextmanager
def _text(member: Member, name: str) -> Iterator[IO[str]]:
    with (
        member.open() as stream,
        open_text(decompressed(stream, size=member.size, name=name), name=name) as text,
    ):
        yield text


@dataclass(frozen=True)
class CsvPixels:
    """The columns `before` and `after` hold fields. Between them lie the pixels: a column each,
    or `packed` into one cell with spaces between, as in FER-2013."""

    member: Member
    name: str
    dialect: Dialect
    skipped_lines: int
    before: Sequence[str]
    after: Sequence[str]
    shape: tuple[int, ...]
    packed: bool
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def blocks(self) -> Iterator[RowBlock]:
        unflatten = Unflattener(self.shape)
        padding = f'{self.dialect.delimiter} \t\n"'
        schema = dict.fromkeys([*self.before, *self.after], pl.String)
        with _text(self.member, self.name) as text:
            skipped = list(islice(iter(text.readline, ""), self.skipped_lines))
            while block := text.readlines(_BLOCK_CHARACTERS):
                lines = [line for line in block if line.lstrip(padding) and line not in skipped]
                if lines:
                    levels, fields, problems = self._parse(lines)
                    rows = [[cell.strip() or None for cell in cells] for cells in fields]
                    frame = pl.DataFrame(rows if schema else [], schema, orient="row")
                    yield RowBlock(unflatten(levels), frame, problems)

    def _parse(self, lines: list[str]) -> tuple[Pixels, list[list[str]], dict[int, str]]:
        levels = np.zeros((len(lines), math.prod(self.shape)), np.uint8)
        fields: list[list[str]] = []
        problems = {}
        step = max(_PARSE_CHARACTERS // len(lines[0]), 1)
        for start in range(0, len(lines), step):
            some = lines[start : start + step]
            if plain := self._parse_plain(some):
                levels[start : start + step] = plain[0]
                fields += plain[1]
                continue
            for at, line in enumerate(some, start):
                cells, values = self._split(line)
                fields.append(cells)
                try:
                    levels[at] = parse_cells(values, count=levels.shape[1])
                except UnreadableMedia as problem:
                    problems[at] = problem.reason
        return levels, fields, problems

    def _parse_plain(self, lines: list[str]) -> tuple[Pixels, list[list[str]]] | None:
        delimiter = self.dialect.delimiter
        fields, values = [], []
        for line in lines:
            *before, rest = line.split(delimiter, len(self.before))
            pixels, *after = rest.rsplit(delimiter, len(self.after))
            cells = before + after
            if '"' in "".join(cells):
                return None
            fields.append(cells)
            values.append(pixels.strip('" \n'))
        between = " " if self.packed else delimiter
        levels = parse_plain_rows(values, count=math.prod(self.shape), delimiter=between)
        return None if levels is None else (levels, fields)

    def _split(self, line: str) -> tuple[list[str], list[str]]:
        """Any line's fields and pixel values, quoted, padded or cut short as it may be."""
        cells = self.dialect.split(line)
        first = len(self.before)
        width = first + (1 if self.packed else math.prod(self.shape)) + len(self.after)
        while len(cells) > width and not cells[-1].strip():
            cells.pop()
        cells += [""] * (first + len(self.after) - len(cells))
        end = len(cells) - len(self.after)
        values = cells[first:end]
        return cells[:first] + cells[end:], " ".join(values).split() if self.packed else values


def _is_header(cells: Sequence[str]) -> bool:
    # pandas numbers its columns when it has no names for them.
    last = cells[-32:]
    counts_up = all(map(str.isdecimal, last)) and set(np.diff([int(c) for c in last])) == {1}
    return counts_up or not all(map(_NUMBER.fullmatch, cells[1:]))


def _pixel_columns(names: Sequence[str]) -> tuple[int, int] | None:
    """Where the run of pixel columns starts and ends."""
    found = [at for at, name in enumerate(names) if _PIXEL_HEADER.fullmatch(name)]
    if not found or found[-1] - found[0] + 1 != len(found):
        return None
    return found[0], found[-1] + 1


def open_csv(member: Member, name: str) -> CsvPixels | None:
    with _text(member, name) as text:
        head = [text.readline(1 << 24) for _ in range(_HEAD_LINES)]
    dialect = find_dialect(head)
    cells = [cell.strip() for cell in dialect.cells]
    while cells and not cells[-1]:
        cells.pop()
    has_header = _is_header(cells)
    skipped = dialect.title_lines + has_header
    names = column_names(cells if has_header else [None] * len(cells))
    first, end = (_pixel_columns(names) or (0, 0)) if has_header else (0, len(names))
    if square_shape(end - first - 1) and first == 0:
        names[0], first = "label", 1
    if shape := square_shape(end - first):
        return CsvPixels(member, name, dialect, skipped, names[:first], names[end:], shape, False)
    row = next((row for line in head[skipped:] if any(row := dialect.split(line))), [])
    for at, (header, cell) in enumerate(zip(names, row, strict=False)):
        shape = square_shape(len(values := cell.split()))
        if shape and header.lower() in _PACKED_HEADERS and all(map(_NUMBER.fullmatch, values)):
            return CsvPixels(
                member, name, dialect, skipped, names[:at], names[at + 1 :], shape, True
            )
    return None
