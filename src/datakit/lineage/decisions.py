"""Read and write the lines of `decisions.txt`, in which a person overrules pixels and labels."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from datakit.errors import InputError
from datakit.lineage.arrays import Integers
from datakit.lineage.groups import joined
from datakit.lineage.linkers import Pair
from datakit.manifest import Manifest
from datakit.manifest.ids import key_codes, known_ids
from datakit.manifest.schema import DECIDED_PERSON
from datakit.splits.reasons import DECIDED, set_aside
from datakit.tables.reading import read_text

DECISIONS_FILE = "decisions.txt"
DECISIONS_TEMPLATE = """\
# Decisions that overrule the pixels whenever this dataset is linked, one to a line.
# Name samples by sample_id or by path, in quotes if there is a space.
#
#   same      train/a/1.png  test/a/7.png    # one source and one family
#   not same  train/a/1.png  train/a/2.png   # neither
#   same scene      train/a/1.png  train/b/4.png   # one person and place
#   not same scene  train/a/1.png  train/b/5.png
#   same person  train/a/1.png  test/b/2.png   # two signer ids are one person
#   label      train/a/3.png  b
#   set aside  train/a/9.png
"""

_NAME = r"""("[^"]+"|'[^']+'|“[^”]+”|[^\s,"'#][^\s,]*)"""
_GAP, _COMMENT = r"[\s:,]+", r"\s*(?:\s#.*)?"
_PAIR_LINE, _LABEL_LINE, _ASIDE_LINE = (
    re.compile(pattern + _COMMENT, flags=re.IGNORECASE)
    for pattern in (
        rf"(not[\s_-]*)?same(?:[\s_-]*(scene|person))?{_GAP}{_NAME}[\s,]+{_NAME}",
        rf"(?:re)?label{_GAP}{_NAME}[\s,]+{_NAME}",
        rf"set[\s_-]*aside{_GAP}{_NAME}",
    )
)
WITHDRAWN_LINE = "# Names a withdrawn sample: "
_QUOTES = ('""', "''", "“”")

About = Literal["family", "scene", "person", "label", "aside"]
_GROUPS: dict[str, About] = {"": "family", "scene": "scene", "person": "person"}


class Decision(NamedTuple):
    """One line. It joins or parts two rows' groups, or it relabels or sets aside the `first`."""

    about: About
    first: int
    second: int
    file: Path
    line: int
    same: bool = False
    label: str = ""

    def error(self, cause: str, remedy: str) -> InputError:
        return InputError(f"Line {self.line}: {cause}", remedy=remedy, file=self.file)


def find_decisions(*folders: Path | None) -> Path | None:
    """The `decisions.txt` of the first of these folders that has one."""
    return next(filter(Path.is_file, (each / DECISIONS_FILE for each in folders if each)), None)


class SampleNames:
    """Finds a sample's row by its `sample_id` or path, and names a row for a line."""

    def __init__(self, samples: pl.DataFrame) -> None:
        self._samples = samples

    @cached_property
    def _rows(self) -> dict[str, int]:
        """Each name's row or, for a path that several rows have, their count as a negative."""
        plain = pl.col("sample_id", "path").str.normalize("NFC").str.replace_all(r"\\", "/")
        names = self._samples.select(plain.str.strip_prefix("./"), row=pl.int_range(pl.len()))
        row = pl.when(pl.len() == 1).then(pl.col("row").first()).otherwise(-pl.len().cast(pl.Int64))
        paths = names.drop_nulls("path").group_by("path").agg(row)
        return dict(paths.rows()) | dict(names.select("sample_id", "row").rows())

    def _find(self, name: str) -> int | None:
        plain = unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
        return self._rows.get(plain)

    def row(self, written: str, file: Path, line: int) -> int:
        name = _unquoted(written)
        if (row := self._find(name)) is None or row < 0:
            raise InputError(
                f"Line {line}: {name!r} names {-row if row else 'no'} samples.",
                remedy="Give a sample_id from the manifest, or remove the line if the sample is "
                "gone. `datakit withdraw . --erase` removes the lines of withdrawn samples.",
                file=file,
            )
        return row

    def name(self, row: int) -> str:
        """The path where that names this row alone, and else the id, ready to be written."""
        path, sample_id = self._samples["path"][row], self._samples["sample_id"][row]
        is_plain = path and self._find(path) == row and path.isprintable() and '"' not in path
        return quoted(path if is_plain else sample_id)


def quoted(name: str) -> str:
    """Write a name or a label so that a line reads it back.

    >>> print(quoted("a/1.png"), quoted("no sign"), quoted('5" disk'))
    a/1.png "no sign" '5" disk'
    """
    for written in (name, *(marks[0] + name + marks[1] for marks in _QUOTES)):
        is_one_line = written.splitlines() == [written]
        if is_one_line and re.fullmatch(_NAME, written) and _unquoted(written) == name:
            return written
    raise InputError(f"{name!r} cannot be written on one line.", remedy="Choose another name.")


def _unquoted(written: str) -> str:
    return written[1:-1] if written[0] + written[-1] in _QUOTES else written


def read_decisions(path: Path, samples: pl.DataFrame) -> list[Decision]:
    return parse_decisions(read_text(path), SampleNames(samples), path)


def parse_decisions(text: str, names: SampleNames, file: Path) -> list[Decision]:
    lines = enumerate(map(str.strip, text.splitlines()), start=1)
    return [_parsed(line, names, file, n) for n, line in lines if line and not line.startswith("#")]


def _parsed(line: str, names: SampleNames, file: Path, number: int) -> Decision:
    if found := _PAIR_LINE.fullmatch(line):
        first, second = (names.row(name, file, number) for name in found.groups()[2:])
        about = _GROUPS[(found[2] or "").lower()]
        return Decision(about, first, second, file, number, same=not found[1])
    if found := _ASIDE_LINE.fullmatch(line):
        row = names.row(found[1], file, number)
        return Decision("aside", row, row, file, number)
    if (found := _LABEL_LINE.fullmatch(line)) and (label := _unquoted(found[2]).strip()):
        row = names.row(found[1], file, number)
        return Decision("label", row, row, file, number, label=unicodedata.normalize("NFC", label))
    raise InputError(
        f"Line {number} is not a decision: {line[:200]!r}.",
        remedy="Write `same A B` or `not same A B`, perhaps with `scene` or `person` after `same`, "
        "or `label A LABEL` or `set aside A`. Put quotes around a name with spaces.",
        file=file,
    )


def without_samples(text: str, samples: pl.DataFrame, is_gone: pl.Series) -> str:
    """Comment out the lines that name a sample which `is_gone`, and keep what they say of others.

    If A is the same as W and W is the same as B, a new line says that A is the same as B.
    """
    names, lines, decided = SampleNames(samples), text.split("\n"), []
    for number, line in enumerate(map(str.strip, lines)):
        # Comments and faulty lines stay as they are.
        with suppress(InputError):
            decided.append(_parsed(line, names, Path(DECISIONS_FILE), number))
    gone = set(is_gone.arg_true())
    affected = [each for each in decided if gone & {each.first, each.second}]
    stand_ins = {
        about: _stand_ins(samples, is_gone, decisions_on(about, decided))
        for about in {each.about for each in affected}
    }
    for each in affected:
        lines[each.line] = WITHDRAWN_LINE + lines[each.line]
        ends = [stand_ins[each.about][r] if r in gone else r for r in (each.first, each.second)]
        if None not in ends and ends[0] != ends[1]:
            lines[each.line] += f"\n{pair_line(each.about, *map(names.name, ends), same=each.same)}"
    return "\n".join(lines)


def _stand_ins(samples: pl.DataFrame, is_gone: pl.Series, decided: Sequence[Decision]) -> pl.Series:
    """For each row, one that stays and is of the same signer, or was decided to be the same."""
    is_on_people = decided[0].about == "person"
    units = key_codes(samples, "signer_id") if is_on_people else np.arange(len(samples))
    same = [(units[each.first], units[each.second]) for each in decided if each.same]
    rows = pl.DataFrame({"unit": units, "group": joined(len(samples), same)[units]})
    rows = rows.with_columns(staying=pl.when(~is_gone).then(pl.int_range(pl.len())))
    first = pl.col("staying").min()
    return rows.select(pl.coalesce(first.over("unit"), first.over("group"))).to_series()


def pair_line(about: str, first: str, second: str, *, same: bool) -> str:
    """Write the line that joins or parts two samples, whose names are ready to be written."""
    verb = f"{'' if same else 'not '}same {about}".removesuffix(" family")
    return f"{verb}  {first}  {second}"


def decisions_on(subject: About, decided: Sequence[Decision]) -> list[Decision]:
    return [each for each in decided if each.about == subject]


def decided_pairs(decided: Sequence[Decision], units: Integers) -> tuple[list[Pair], list[Pair]]:
    """List the pairs of rows to join and to part, and refuse decisions that cannot all hold.

    `units` numbers what no decision can part: exact copies or, among scenes, families.
    """
    same = [(each.first, each.second) for each in decided if each.same]
    parting = [each for each in decided if not each.same]
    groups = joined(len(units), [(units[a], units[b]) for a, b in same]) if parting else units
    for each in parting:
        first, second = units[each.first], units[each.second]
        if first == second and each.about == "scene":
            cause = "the two are of one family, and a family lies within one scene."
            raise each.error(cause, "Remove the line, or first part them with `not same A B`.")
        if first == second:
            cause = "the two have exactly the same pixels, and no split may separate exact copies."
            raise each.error(cause, "Remove the line, or withdraw one of them.")
        if groups[first] == groups[second]:
            raise each.error("other lines say that the two are the same.", "Remove one side.")
    return same, [(each.first, each.second) for each in parting]


def corrected(manifest: Manifest, decided: Sequence[Decision]) -> Manifest:
    """Apply the decisions on labels, on samples to set aside and on people."""
    samples = manifest.samples.drop(DECIDED_PERSON, strict=False)
    if aside := [each.first for each in decisions_on("aside", decided)]:
        samples = set_aside(samples, pl.int_range(pl.len()).is_in(aside), DECIDED)
    if people := decisions_on("person", decided):
        samples = _with_people(samples, people)
    manifest, labels = manifest.with_samples(samples), decisions_on("label", decided)
    return _relabelled(manifest, labels) if labels else manifest


def _relabelled(manifest: Manifest, decided: Sequence[Decision]) -> Manifest:
    """Give each sample the label of its last line. A new label becomes a new class."""
    samples, classes = manifest.samples, manifest.label_map
    for each in decided:
        if not classes.sequences and samples["labels"][each.first] is not None:
            cause = "this sample has a list of labels, which one label cannot replace."
            raise each.error(cause, "Correct the dataset's own table, or set the sample aside.")
    new = {each.first: classes.aliases.get(each.label, each.label) for each in decided}
    rows = sorted(new)
    labels = samples["label"].clone().scatter(rows, [new[row] for row in rows])
    relabelled = manifest.with_samples(samples.with_columns(labels))
    return relabelled.with_classes(classes.extended(labels.unique()).names)


def _with_people(samples: pl.DataFrame, decided: Sequence[Decision]) -> pl.DataFrame:
    """Add `DECIDED_PERSON` where two ids are one person. An id is never parted from itself."""
    signers = key_codes(samples, "signer_id")
    is_known = samples.select(known_ids("signer_id").is_not_null()).to_series()
    for each in decided:
        if not (is_known[each.first] and is_known[each.second]):
            raise each.error("both samples need a signer_id.", "Write `scene` for `person`.")
    between = [each for each in decided if signers[each.first] != signers[each.second]]
    same, _ = decided_pairs(between, signers)
    if not same:
        return samples
    people = pl.Series(joined(len(samples), [(signers[a], signers[b]) for a, b in same])[signers])
    rows = samples.select("sample_id", person=people, is_known=is_known)
    name = pl.when("is_known").then("person-" + pl.col("sample_id").min().over("person"))
    return samples.with_columns(rows.select(name.alias(DECIDED_PERSON)))
