"""Validation by the crowd: whose votes count, and what they decide."""

from pathlib import Path

import polars as pl

from datakit.curation.crowd import clips_named, open_table, people
from datakit.curation.funnel import Funnel, because
from datakit.curation.settings import CurateSettings
from datakit.manifest import known_ids, loose_ids
from datakit.runtime import counted
from datakit.tables import TypedTable

_YES = "yes y true 1 1.0 accept accepted approve approved ok correct valid"
_NO = "no n false 0 0.0 reject rejected incorrect wrong invalid"
_ANSWERS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)


def _answers(table: TypedTable, *headers: str) -> pl.Series:
    typed = table.text(*headers)
    answers = typed.str.to_lowercase().replace_strict(
        _ANSWERS, default=None, return_dtype=pl.Boolean
    )
    table.refuse(answers.is_null(), typed, "is neither yes nor no", remedy="Write yes or no.")
    return answers


def _reaches(share: pl.Expr, threshold: float) -> pl.Expr:
    return share >= threshold - 1e-9


def read_votes(funnel: Funnel, path: Path) -> pl.DataFrame:
    table = open_table(path)
    return pl.DataFrame(
        {
            "sample_id": clips_named(funnel, table, noun="vote"),
            "person": people(table),
            "yes": _answers(table, "vote", "accepted", "approved", "verdict", "valid", "answer"),
        }
    ).drop_nulls()


def read_exams(path: Path) -> pl.DataFrame:
    """Each person's `score`: as given, as correct out of total, or from a row for each question."""
    table = open_table(path)
    person, total = people(table), table.find("total", "questions", "out_of")
    if not table.find("score") and not total:
        if not table.find("correct"):
            raise table.lacks("'score', nor 'correct'")
        answers = pl.DataFrame({"person": person, "score": _answers(table, "correct")})
        return answers.group_by("person").mean()
    typed = table.text("correct", "score") if total else table.text("score")
    bare = TypedTable(typed.str.strip_chars_end(" %").to_frame(), table.file).numbers(typed.name)
    full_marks = typed.str.ends_with("%").replace_strict({True: 100.0, False: 1.0})
    scores = bare / (table.numbers(total) if total else full_marks)
    remedy = "Write 0.8 or 80%, or add a column 'total'."
    table.refuse(~scores.is_between(0, 1), typed, "is not a share of the exam", remedy=remedy)
    remedy = "Keep the one attempt that counts."
    table.refuse(~person.is_first_distinct(), person, "has a second score", remedy=remedy)
    return pl.DataFrame({"person": person, "score": scores})


def apply_votes(
    funnel: Funnel, votes: pl.DataFrame, exams: pl.DataFrame | None, settings: CurateSettings
) -> None:
    counting = _counting(funnel, votes, exams, settings)
    tally = counting.group_by("sample_id").agg(cast=pl.len(), yes=pl.col("yes").sum())
    cast, yes = pl.col("cast").cast(pl.Int64), pl.col("yes").cast(pl.Int64)
    most, share = settings.max_votes, settings.min_approval
    is_short = ~_reaches(yes / cast, share)
    could_pass = _reaches((yes + most - cast) / most, share)
    reasons = pl.coalesce(
        because(cast < settings.min_votes, "too few votes: {}", cast),
        because(is_short & could_pass, "needs another vote: {} of {} in favour", yes, cast),
        because(is_short, "voted down: {} of {} in favour", yes, cast),
    )
    title = f"{share:.0%} of {settings.min_votes} to {most} votes in favour"
    funnel.reject("votes", title, funnel.beside(tally).fill_null(0).select(reasons).to_series())


def _counting(
    funnel: Funnel, votes: pl.DataFrame, exams: pl.DataFrame | None, settings: CurateSettings
) -> pl.DataFrame:
    signers = funnel.kept.select("sample_id", loose_ids("signer_id"))
    votes = votes.join(signers, on="sample_id", maintain_order="left")
    void: dict[str, pl.Expr] = {}
    if exams is not None:
        passed = exams.filter(_reaches(pl.col("score"), settings.min_exam))["person"]
        whose = f"of validators without {settings.min_exam:.0%} in the exam"
        void[whose] = ~pl.col("person").is_in(passed.implode())
    if not settings.own_votes:
        void["on the validator's own clip"] = pl.col("person").eq_missing(pl.col("signer_id"))
        if unknown := funnel.kept.select(known_ids("signer_id").null_count()).item():
            clips = counted(unknown, "clip")
            funnel.notes.append(f"The signer of {clips} is unknown, and may have voted on it.")
    void["that the validator later cast again"] = ~pl.struct(
        "sample_id", "person"
    ).is_last_distinct()
    void[f"after a clip's first {settings.max_votes}"] = (
        pl.int_range(pl.len()).over("sample_id") >= settings.max_votes
    )
    for which, is_void in void.items():
        before, votes = votes.height, votes.filter(~is_void)
        if before > votes.height:
            funnel.notes.append(f"Not counted: {counted(before - votes.height, 'vote')} {which}.")
    return votes
