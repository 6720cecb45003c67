"""Path patterns such as `user_{signer_id}/{label:.1}{}.jpg`."""

import re
import unicodedata
from dataclasses import dataclass
from string import Formatter

import polars as pl

from datakit.errors import InputError
from datakit.ingest.fields import check_field
from datakit.ingest.names import split_of

_KINDS = {"": "[^/]", "d": r"\d", "l": r"\p{L}", "w": r"\w"}
_SPEC = re.compile(r"(?:\.([1-9]\d?))?([dlw]?)")
_REMEDY = "Write it like 'user_{signer_id}/{label:.1}{}.jpg', where {} skips text."


@dataclass(frozen=True)
class PathPattern:
    """Literal text, `{field}` for text without a slash, and `{}` for text to skip.

    After a colon, `.N` is exactly N characters, `d` digits, `l` letters and `w` word characters.

    >>> paths = pl.Series(["train/user_3/A0.JPG", "notes.jpg"])
    >>> PathPattern("user_{signer_id}/{label:.1}{}.jpg").read(paths).rows()
    [('3', 'A'), (None, None)]
    """

    text: str

    def read(self, paths: pl.Series, *, wrapper: str = "") -> pl.DataFrame:
        """Each path's fields, all null where it does not fit.

        `wrapper` holds the folders above the paths, which the pattern may mention.
        """
        starts = [0, *(slash.end() for slash in re.finditer("/", wrapper))]
        rooted = [wrapper[start:] + paths for start in reversed(starts)]
        exact, spanning = self._regex(skip="[^/]"), self._regex(skip=".")
        # In order of preference: as deep as the paths, from their start, from their end.
        attempts = [(full, f"^{regex}$") for regex in (exact, spanning) for full in rooted]
        attempts.append((rooted[-1], f"(?:^|/){exact}$"))
        best, best_rank = pl.DataFrame(), (-1, False)
        for full, regex in attempts:
            fields = _extract(full, f"(?i){regex}")
            rank = (fields.to_series().count(), not _takes_splits_for_names(fields))
            if rank > best_rank:
                best, best_rank = fields, rank
            if rank == (len(paths), True):
                break
        return best

    def _regex(self, *, skip: str) -> str:
        text = unicodedata.normalize("NFC", self.text).replace("\\", "/").removeprefix("./")
        try:
            pieces = list(Formatter().parse(text))
        except ValueError as error:
            raise self._invalid(str(error).lower()) from error
        if not any(name for _, name, _, _ in pieces):
            raise self._invalid("it names no field")
        regex = ""
        for position, (literal, name, spec, conversion) in enumerate(pieces):
            regex += pl.escape_regex(literal)
            if name is None:
                continue
            parsed = _SPEC.fullmatch(spec or "")
            if parsed is None or conversion or not (name or "_").isidentifier():
                raise self._invalid(f"field {position + 1} is not {{name}} or {{name:.N}}")
            length, kind = parsed.groups()
            character = _KINDS[kind] if name or spec else skip
            repeat = f"{{{length}}}" if length else "+" if kind else "+?" if name else "*?"
            if name:
                check_field(name, option="--pattern")
                regex += f"(?P<{name}__{position}>{character}{repeat})"
            else:
                regex += character + repeat
        return regex

    def _invalid(self, cause: str) -> InputError:
        return InputError(f"The pattern {self.text!r} cannot be read: {cause}.", remedy=_REMEDY)


def _extract(paths: pl.Series, regex: str) -> pl.DataFrame:
    """The named groups. A field that stands twice must have the same value twice."""
    groups = paths.str.extract_groups(regex).struct.unnest()
    first: dict[str, str] = {}
    agrees = pl.lit(True)
    for group in groups.columns:
        agrees &= pl.col(group) == pl.col(first.setdefault(group.rpartition("__")[0], group))
    return groups.select(pl.when(agrees).then(group).alias(name) for name, group in first.items())


def _takes_splits_for_names(fields: pl.DataFrame) -> bool:
    """Whether a field such as `label` caught nothing but `train` and `test`."""
    return any(
        all(map(split_of, column.drop_nulls().unique()))
        for column in fields
        if column.name != "split"
    )
