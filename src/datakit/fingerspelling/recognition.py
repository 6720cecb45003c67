"""Letter accuracy (1 − edit distance / reference length), of clips or within translations."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from datakit.errors import InputError
from datakit.evaluation.statistics.letters import accuracies, letter_confusion
from datakit.fingerspelling.inputs import (
    ID,
    Groups,
    Source,
    Truth,
    answers_for,
    letters_of,
    open_predictions,
    open_truth,
    refuse_repeats,
    without_ignored,
)
from datakit.fingerspelling.reports import LetterScore
from datakit.fingerspelling.settings import ScoreSettings
from datakit.fingerspelling.subtitles import are_subtitles, read_subtitles, sentences_of_terms
from datakit.ingest.tables.spans import interval_columns
from datakit.runtime.text import counted
from datakit.tables.columns import TypedTable
from datakit.tables.headers import HEADERS

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
# A word, a mark of punctuation or a letter of a script without spaces, and the space before it.
_TOKEN = rf" ?(?:[\w--{_UNSPACED}]+|[^ ])"

Term = tuple[str, int]
Match = tuple[int, str, range]


def score_isolated(
    truth: Source,
    predictions: pl.DataFrame | Path | str,
    settings: ScoreSettings | None = None,
) -> LetterScore:
    """Score one predicted letter sequence for each clip. A missing one counts as all deletions.

    Args:
        truth: A manifest, frozen split, table or ELAN file with `sample_id` and `label`.
        predictions: A table with `sample_id` and `prediction`.
        settings: The part to score, and how letters are compared.

    Returns:
        Letter, clip and word accuracy with 95% intervals, and the letter confusions.

    Raises:
        InputError: A table cannot be read, lacks a column, or repeats or misnames a sample.

    >>> truth = pl.DataFrame({"sample_id": ["1", "2"], "label": ["Perth", "Ayr"]})
    >>> said = pl.DataFrame({"sample_id": ["1"], "prediction": ["pert"]})
    >>> score = score_isolated(truth, said)
    >>> score.letter_accuracy, score.clip_accuracy, score.deletions
    (0.5, 0.4, 4)
    """
    settings = settings or ScoreSettings()
    true, said = open_truth(truth, settings), open_predictions(predictions)
    true = _without_empty_videos(true, settings)
    ids = true.table.text(*ID)
    refuse_repeats(true.table, ids, ids)
    answers = answers_for(true, said, ids, (ids.name,), settings)
    rows = true.rows().with_columns(
        label=true.words(settings).filter(true.scored), prediction=answers
    )
    groups = Groups.of(
        rows["signer_id"],
        ids.filter(true.scored),
        noun="clip",
        notes=true.notes,
        seed=settings.seed,
    )
    return score_letters("isolated", rows, groups, true.notes)


def _without_empty_videos(truth: Truth, settings: ScoreSettings) -> Truth:
    """Leave out the rows that only list a video without fingerspelling, for detection's sake."""
    if not (bounds := interval_columns(truth.table.frame)):
        return truth
    has_span = truth.table.frame[bounds[0].headers[0]].is_not_null()
    has_word = truth.words(settings, among=False).fill_null("") != ""
    scored = truth.scored & (has_span | has_word)
    return replace(truth, scored=scored) if scored.any() else truth


def score_context(
    truth: Source,
    predictions: pl.DataFrame | Path | str,
    settings: ScoreSettings | None = None,
) -> LetterScore:
    """Score how well whole translations spell the fingerspelled terms of their sentences.

    Args:
        truth: A manifest, frozen split, table or ELAN file with a sentence and `label` for each
            term.
        predictions: A table with each sentence and its whole translation, as `prediction`.
            Or subtitles, whose cues are the sentences and their translations.
        settings: The part to score, and how letters are compared.

    Returns:
        The letter accuracy of each term's closest words in the translation, with 95% intervals.

    Raises:
        InputError: A table cannot be read, lacks a column, or repeats or misnames a sentence.

    >>> truth = pl.DataFrame({"sample_id": ["1", "1"], "label": ["Ann", "New York"]})
    >>> said = pl.DataFrame({"sample_id": ["1"], "prediction": ["In Newyork, Anna is planning."]})
    >>> score_context(truth, said).samples["prediction"].to_list()
    ['anna', 'newyork']
    """
    settings = settings or ScoreSettings()
    # Ignored characters still part words, so they go only once those are found.
    whole = settings.model_copy(update={"ignore": ""})
    true, keys, translations = _translations(open_truth(truth, settings), predictions, whole)
    whole_rows = true.table.frame.to_struct()
    refuse_repeats(true.table, whole_rows, keys, "repeats an earlier row")
    rows = true.rows().with_columns(
        label=true.words(settings).filter(true.scored), translation=translations
    )
    sizes = _tokens(true.words(whole).filter(true.scored), settings).list.len()
    keys = keys.filter(true.scored)
    groups = Groups.of(
        rows["signer_id"], keys, noun="sentence", notes=true.notes, seed=settings.seed
    )
    terms = rows.select("label", "translation", key=keys, size=sizes)
    rows = rows.with_columns(prediction=_aligned(terms, settings))
    return score_letters("context", rows, groups, true.notes)


def _translations(
    truth: Truth, predictions: pl.DataFrame | Path | str, settings: ScoreSettings
) -> tuple[Truth, pl.Series, pl.Series]:
    """Give each row its sentence, and each scored row that sentence's translation, or null."""
    if not isinstance(predictions, pl.DataFrame) and are_subtitles(Path(predictions)):
        if settings.subtitles:
            cause = "The predictions are subtitles, so their own cues are the sentences."
            raise InputError(cause, remedy="Leave out --subtitles.", file=predictions)
        cues = sentences_of_terms(truth, Path(predictions), settings)
        if missing := cues["text"].filter(truth.scored).null_count():
            truth.notes.append(f"In no cue, and so wrong: {counted(missing, 'term')}.")
        # A term in no cue is a sentence of its own.
        keys = cues.select(pl.coalesce("sentence_id", pl.int_range(pl.len()).cast(pl.String)))
        return truth, keys.to_series(), letters_of(cues["text"], settings).filter(truth.scored)
    said = open_predictions(predictions)
    if settings.subtitles:
        truth, said = _by_cues(truth, said, settings.subtitles, settings)
    headers = _sentence_headers(truth, said)
    ids = truth.table.text(*headers, required=not settings.subtitles)
    return truth, ids, answers_for(truth, said, ids, headers, settings)


def _by_cues(
    truth: Truth, said: TypedTable, subtitles: Path, settings: ScoreSettings
) -> tuple[Truth, TypedTable]:
    """Name each term's sentence, and keep the translations of the sentences that have a term."""
    ids = sentences_of_terms(truth, subtitles, settings)["sentence_id"]
    scored = truth.scored & ids.is_not_null()
    if not scored.any():
        remedy = "Check that both count time from the start of the video."
        raise InputError("No term lies in a cue.", remedy=remedy, file=subtitles)
    if outside := int((truth.scored & ~scored).sum()):
        truth.notes.append(f"In no cue, and so not scored: {counted(outside, 'term')}.")
    termless = set(read_subtitles(subtitles)["sentence_id"]) - set(ids)
    said = replace(said, frame=said.frame.filter(~said.text("sentence_id").is_in(termless)))
    table = replace(truth.table, frame=truth.table.frame.with_columns(ids))
    return replace(truth, table=table, scored=scored), said


def _sentence_headers(truth: Truth, predictions: TypedTable) -> Sequence[str]:
    """Choose the truth's columns that name sentences as the predictions do."""
    if truth.table.find("sentence_id"):
        return ("sentence_id",)
    by_id = truth.table.find(*ID) and predictions.find(*ID)
    return HEADERS["video"] if not by_id and truth.table.find(*HEADERS["video"]) else ID


def _tokens(texts: pl.Series, settings: ScoreSettings) -> pl.Series:
    kept = without_ignored(pl.element(), settings)
    return texts.str.extract_all(_TOKEN).list.eval(kept.filter(kept.str.strip_chars() != ""))


def _aligned(terms: pl.DataFrame, settings: ScoreSettings) -> pl.Series:
    answered = terms.with_row_index().drop_nulls()
    sentences = answered.group_by("key").agg("index", "label", "size", pl.first("translation"))
    sentences = sentences.with_columns(_tokens(sentences["translation"], settings))
    found: list[str | None] = [None] * terms.height
    for _, places, words, sizes, tokens in sentences.iter_rows():
        for place, text in zip(
            places, _align([*zip(words, sizes, strict=True)], tokens), strict=True
        ):
            found[place] = text
    return pl.Series(found, dtype=pl.String)


def _align(terms: Sequence[Term], tokens: Sequence[str]) -> list[str]:
    """Give each term its closest words, best-spelled term first, using no word twice."""
    matches = [_nearest(term, tokens, ()) for term in terms]

    def turn(index: int) -> tuple[float, int, str]:
        word = terms[index][0]
        return matches[index][0] / len(word), -len(word), word

    taken: set[int] = set()
    for index in sorted(range(len(terms)), key=turn):
        if not taken.isdisjoint(matches[index][2]):
            matches[index] = _nearest(terms[index], tokens, taken)
        taken.update(matches[index][2])
    return [text for _, text, _ in matches]


def _nearest(term: Term, tokens: Sequence[str], taken: Collection[int]) -> Match:
    """Find the free run of whole words closest to the term, or none if nothing is closer."""
    word, size = term
    best: Match = len(word), "", range(0)
    # A term may be split once more than it is, as in `new castle`.
    for length in sorted(range(1, min(size + 1, len(tokens)) + 1), key=lambda n: abs(n - size)):
        runs = zip(*(tokens[skip:] for skip in range(length)), strict=False)
        texts: list[str | None] = ["".join(run).lstrip() for run in runs]
        for token in taken:
            for start in range(max(token - length + 1, 0), min(token + 1, len(texts))):
                texts[start] = None
        found = process.extractOne(
            word, texts, scorer=Levenshtein.distance, score_cutoff=best[0] - 1
        )
        if found is not None:
            text, distance, start = found
            best = int(distance), str(text), range(start, start + length)
            if not distance:
                break
    return best


def score_letters(task: str, rows: pl.DataFrame, groups: Groups, notes: list[str]) -> LetterScore:
    """Score rows that have `label`, and `prediction`, which is null where it is missing."""
    scores, lengths = accuracies(rows["label"], rows["prediction"]), rows["label"].str.len_chars()
    confusion = letter_confusion(rows)
    true, said, count = pl.col("label"), pl.col("prediction"), pl.col("count")
    edits = confusion.select(
        substitutions=count.filter(true != said).sum(),
        deletions=count.filter(said.is_null()).sum(),
        insertions=count.filter(true.is_null()).sum(),
    ).row(0, named=True)
    letters, is_right, ones = int(lengths.sum()), 1.0 * (scores == 1), np.ones(len(scores))
    return LetterScore(
        task=task,
        references=rows.height,
        letter_accuracy=(letters - sum(edits.values())) / letters,
        clip_accuracy=float(scores.mean()),
        word_accuracy=float(is_right.mean()),
        letters=letters,
        **edits,
        missing=rows["prediction"].null_count(),
        resampled=groups.name,
        intervals={
            "letter_accuracy": groups.mean(scores, lengths.to_numpy().astype(np.float64)),
            "clip_accuracy": groups.mean(scores, ones),
            "word_accuracy": groups.mean(is_right, ones),
        },
        notes=tuple(notes),
        samples=rows.with_columns(score=pl.Series(scores), weight=lengths),
        confusion=confusion,
    )
