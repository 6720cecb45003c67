"""Opening the truth and the predictions, joining them by name, and grouping rows by signer."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from datakit import ingest, splits
from datakit.errors import InputError
from datakit.evaluation import Interval
from datakit.evaluation.statistics.intervals import WeightedMean, bootstrap
from datakit.evaluation.statistics.metrics import Floats, Indices
from datakit.fingerspelling.settings import ScoreSettings
from datakit.ingest.paths.names import split_names
from datakit.manifest import Manifest
from datakit.manifest.ids import connected_groups, known_ids
from datakit.manifest.labels import spelled
from datakit.manifest.schema import TEST, TRAIN, is_augmented, ordered_splits
from datakit.manifest.storage import is_manifest
from datakit.media.kinds import KEYPOINTS, VIDEO
from datakit.runtime.spreadsheets import without_apostrophe
from datakit.runtime.text import counted, listed
from datakit.splits.versions.folder import is_frozen
from datakit.tables.columns import TypedTable
from datakit.tables.headers import HEADERS, person_note

Source = Manifest | pl.DataFrame | Path | str

ID = ("sample_id", *HEADERS["id"])
_WORD = ("label", *HEADERS["letters"], "word", *HEADERS["true_label"])
_KEYPOINTS_OR_VIDEO = f"(?i)({'|'.join(map(re.escape, KEYPOINTS.suffixes + VIDEO.suffixes))})$"
_PRINTED_LIST = r"""^\[['"].*['"]\]$"""
# Full- and half-width forms alone: NFKC would also join Korean letters into syllables.
_USUAL_WIDTH = {
    letter: chr(int(unicodedata.decomposition(letter).split()[1], 16))
    for letter in map(chr, range(0xFF00, 0xFFF0))
    if unicodedata.decomposition(letter)
}
# Further groups are merged into this many bundles, which are as independent as they are.
_MAX_BUNDLES = 2000


@dataclass(frozen=True)
class Truth:
    """The table of true answers. All rows are kept, so that errors name the file's own rows."""

    table: TypedTable
    scored: pl.Series
    notes: list[str] = field(default_factory=list)

    def words(self, settings: ScoreSettings, *, among: pl.Series | bool = True) -> pl.Series:
        """Return each row's letters, and refuse a scored row `among` these that has none."""
        typed = self.table.text(*_WORD, required=False)
        words = letters_of(typed, settings)
        remedy = "Letter accuracy divides by its length. Fill it in, or remove the row."
        is_empty = self.scored & among & (words.fill_null("") == "")
        self.table.refuse(is_empty, typed, "has no letter", remedy=remedy)
        return words

    def signers(self) -> pl.Series:
        if header := self.table.find(*HEADERS["signer_id"]) or _person_column(self.table):
            return self.table.text(header, required=False)
        return pl.Series(dtype=pl.String).clear(self.table.frame.height)

    def rows(self, among: pl.Series | bool = True) -> pl.DataFrame:
        """Return the scored rows, with the columns that a CSV file can hold."""
        frame = self.table.frame.drop(self.table.find(*HEADERS["signer_id"]) or ())
        frame = frame.with_columns(signer_id=self.signers()).filter(self.scored & among)
        plain = (c for c in frame if not (c.dtype.is_nested() or c.dtype == pl.Binary))
        return pl.DataFrame([c for c in plain if c.count() or c.name == "signer_id"])

    def keys_named(
        self, predictions: TypedTable, cells: pl.Series, keys: pl.Series, headers: Sequence[str]
    ) -> pl.Series:
        """Look up the key that each prediction names in the truth. Null if it is not scored."""
        names = [self.table.text(h, required=False) for h in headers if self.table.find(h)]
        found = predictions.look_up(cells, names, keys)
        if found.has_nulls():
            cells = _as_predicted(cells)
            found = found.fill_null(predictions.look_up(cells, names, keys))
            # Keypoints are named after their video, and an ELAN file may link to none.
            bare = cells.set(found.is_not_null(), None).str.replace(_KEYPOINTS_OR_VIDEO, "")
            stems = [name.str.replace(_KEYPOINTS_OR_VIDEO, "") for name in names]
            found = found.fill_null(predictions.look_up(bare, stems, keys))
        example = keys.filter(self.scored).drop_nulls().first()
        remedy = f"Use the truth's own ids, such as {example!r}, with any leading zeros."
        predictions.refuse(found.is_null(), cells, f"is not in {self.table.file}", remedy=remedy)
        is_scored = found.is_in(keys.filter(self.scored).implode())
        if others := int((~is_scored).sum()):
            self.notes.append(f"Ignored: {counted(others, 'prediction')} for rows left out.")
        return found.set(~is_scored, None)


def _as_predicted(cells: pl.Series) -> pl.Series:
    """Undo the apostrophe that datakit's own CSV files put before a cell such as `-Qv.mp4`."""
    return cells.to_frame().select(without_apostrophe(pl.first())).to_series()


def letters_of(text: pl.Series, settings: ScoreSettings) -> pl.Series:
    words = spelled(pl.first().str.replace_many(_USUAL_WIDTH), keep_case=settings.keep_case)
    if settings.ignore:
        words = spelled(without_ignored(words, settings), keep_case=settings.keep_case)
    return text.to_frame().select(words).to_series()


def predicted_letters(predictions: TypedTable, settings: ScoreSettings) -> pl.Series:
    typed = predictions.text(*HEADERS["prediction"], required=False)
    words = letters_of(_as_predicted(typed), settings).fill_null("")
    remedy = "Join its letters into one text."
    predictions.refuse(words.str.contains(_PRINTED_LIST), typed, "is a list", remedy=remedy)
    return words


def without_ignored(text: pl.Expr, settings: ScoreSettings) -> pl.Expr:
    if not settings.ignore:
        return text
    flags = "" if settings.keep_case else "(?i)"
    ignored = settings.ignore.translate(str.maketrans(_USUAL_WIDTH))
    return text.str.replace_all(flags + "|".join(map(re.escape, ignored)), "")


def refuse_repeats(
    table: TypedTable, keys: pl.Series, cells: pl.Series, problem: str = "comes a second time"
) -> None:
    is_repeat = ~keys.is_first_distinct() & keys.is_not_null()
    table.refuse(is_repeat, cells, problem, remedy="Keep one row for each.")


def open_predictions(source: pl.DataFrame | Path | str) -> TypedTable:
    return TypedTable.of(source, name="the predictions")


def open_truth(source: Source, settings: ScoreSettings) -> Truth:
    """Open the true answers, and mark those to score. A frozen version is verified first."""
    if isinstance(source, Path | str):
        source = _opened(Path(source), settings)
    if isinstance(source, Manifest):
        samples = source.samples.filter(~is_augmented())
        table = TypedTable(samples, str(source.file or source.info.name))
    else:
        table = TypedTable.of(source, name="the truth")
    scored, notes = pl.repeat(True, table.frame.height, eager=True), []
    if table.find("excluded_reason"):
        scored = table.text("excluded_reason", required=False).is_null()
    parts = pl.Series(dtype=pl.String)
    if header := table.find(*HEADERS["split"]):
        parts = table.text(header, required=False)
    usual = split_names(parts.drop_nulls().unique())
    names = ordered_splits(usual.values())
    chosen = settings.split or _held_out(names, table.file)
    if chosen not in (*names, *usual, "all"):
        remedy = f"Choose from {listed([*names, 'all'], most=20)}."
        raise InputError(f"It has no part {chosen!r}.", remedy=remedy, file=table.file)
    if chosen != "all":
        spellings = [typed for typed, name in usual.items() if chosen in (typed, name)]
        scored &= parts.is_in(spellings).fill_null(False)
        notes.append(f"Only the part {chosen!r} is scored.")
    if header := _person_column(table):
        notes.append(person_note(header))
    if not scored.any():
        raise InputError("It has no row to score.", remedy="Add some.", file=table.file)
    return Truth(table, scored, notes)


def _person_column(table: TypedTable) -> str | None:
    """Find a column such as `participant_id`, in a table that has no signer column."""
    return None if table.find(*HEADERS["signer_id"]) else table.find(*HEADERS["person"])


def _held_out(names: Sequence[str], file: str) -> str:
    """Choose the split to score by default, which is never a training split beside others."""
    if TEST in names:
        return TEST
    others = [name for name in names if name != TRAIN]
    if len(others) in (0, len(names)):
        return "all"
    if len(others) > 1:
        cause = f"It has no test part, and could be scored on {listed(others)}."
        raise InputError(cause, remedy="Choose one with --split.", file=file)
    return others[0]


def _opened(path: Path, settings: ScoreSettings) -> Manifest | Path:
    if is_manifest(path) or is_frozen(path):
        return splits.open_manifest(path)
    if path.suffix.lower() == ".eaf" or path.is_dir():
        reading = ingest.IngestSettings(letters=True, tiers=settings.tiers, prefix=settings.prefix)
        return replace(ingest.read_dataset(path, reading), file=path)
    return path


def answers_for(
    truth: Truth,
    predictions: TypedTable,
    keys: pl.Series,
    headers: Sequence[str],
    settings: ScoreSettings,
) -> pl.Series:
    """Give each scored row the one prediction for its key, found under `headers`, or null."""
    cells = predictions.text(*headers, *ID)
    named = truth.keys_named(predictions, cells, keys, headers)
    refuse_repeats(predictions, named, cells)
    said = predicted_letters(predictions, settings)
    given = pl.DataFrame({"key": named, "prediction": said})
    wanted = keys.filter(truth.scored).to_frame("key")
    answers = wanted.join(given, on="key", how="left", maintain_order="left")["prediction"]
    if missing := answers.null_count():
        truth.notes.append(f"Without a prediction, and so wrong: {counted(missing, 'row')}.")
    return answers


@dataclass(frozen=True)
class Groups:
    """The independent groups to resample: `count` of the kind `name`, with each row's bundle."""

    name: str
    codes: Indices
    count: int
    seed: int

    @classmethod
    def of(
        cls, signers: pl.Series, within: pl.Series, *, noun: str, notes: list[str], seed: int
    ) -> Self:
        """Group the rows of one signer, and those `within` one video, sentence or clip."""
        rows = pl.DataFrame({"signer": signers, "within": within.rank("dense") - 1})
        order = rows.select(pl.arg_sort_by("signer", "within")).to_series().to_numpy()
        codes = np.empty(rows.height, np.intp)
        codes[order] = connected_groups(rows[order], rows.columns, exact=["within"], copies=False)
        known = rows.select(known_ids("signer").count()).item()
        if not known:
            notes.append("No signer is known, so the intervals say nothing about new signers.")
        elif unknown := rows.height - known:
            notes.append(f"The signer of {counted(unknown, 'row')} is unknown, and taken as new.")
        count = int(codes.max()) + 1
        return cls("signer" if known else noun, codes % _MAX_BUNDLES, count, seed)

    @property
    def bundles(self) -> int:
        return min(self.count, _MAX_BUNDLES)

    def interval(self, statistic: Callable[[Floats], Floats], *, floor: float = 0.0) -> Interval:
        """Bootstrap a `statistic`, which takes a column of weights on the bundles a resample."""
        interval = bootstrap(statistic, self.bundles, floor=floor, seed=self.seed)
        return interval.model_copy(update={"groups": self.count})

    def mean(self, scores: Floats, weights: Floats) -> Interval:
        mean = WeightedMean(scores, weights, self.codes)
        return self.interval(mean.statistic(self.bundles), floor=mean.floor)
