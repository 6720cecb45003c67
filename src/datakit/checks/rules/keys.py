"""Rules on group keys and copies: each id is known, and stays within one split."""

import re
from collections.abc import Iterator

import polars as pl

from datakit.checks import expectations as expect
from datakit.checks.overlaps import Grouping
from datakit.checks.report import COPIES, key_title
from datakit.checks.rules.rule import POSITION, Blame, Rule, Table
from datakit.checks.subject import Subject
from datakit.manifest import known_ids, loose_ids


def key_rules(subject: Subject) -> Iterator[Rule]:
    yield _promise_rule(subject)
    for key in subject.covered:
        grouping = subject.groupings[key]
        if key in subject.asked:
            yield _known_rule(subject, grouping)
        yield _disjoint_rule(grouping)
        if key not in subject.distinct:
            yield _look_alike_rule(grouping)
    # Where there is a hash, a file that is listed twice is an exact copy.
    files = subject.placed.lazy().filter(pl.col("path").is_not_null(), pl.col("sha256").is_null())
    if subject.has("path") and not files.head(1).collect().is_empty():
        yield _file_rule(files)


def _hinting(subject: Subject, remedy: str) -> str:
    return " ".join([remedy, *(f"{hint}." for hint in subject.hints)])


def _promise_rule(subject: Subject) -> Rule:
    if subject.leaky:
        return Rule(
            check="not-leaky",
            title="It is not declared leaky",
            table=Table("promise", pl.DataFrame({"leaky": [1]}), "What the version declares."),
            expect=expect.between("leaky", 0, 0),
            problem="This version is leaky on purpose, for comparison.",
            remedy="Report and publish a split that is disjoint.",
            leak=True,
        )
    # Distinct files say little: near-identical frames and edited copies have other hashes.
    keys = [key for key in subject.covered if key != COPIES or key in subject.asked]
    return Rule(
        check="something-to-check",
        title="There is a group key to check",
        table=Table("promise", pl.DataFrame({"keys": [len(keys)]}), "The number of keys checked."),
        expect=expect.between("keys", 1),
        problem="No key says which samples belong together, and unknown is not clean.",
        remedy=_hinting(
            subject,
            "Name a column with --by KEY or --column signer_id=HEADER, "
            "or find families in the pixels with `datakit link`.",
        ),
    )


def _table_name(key: str, suffix: str) -> str:
    """It becomes a file name on export, and a key is any header that a user wrote."""
    stem = re.sub(r"[^\w ]", lambda found: f"%{ord(found[0]):02X}", key)
    return f"{stem}-{suffix}"


def _with_ids(grouping: Grouping) -> pl.LazyFrame:
    return grouping.samples.select("sample_id", "path", "split", POSITION, id=grouping.ids).lazy()


def _known_rule(subject: Subject, grouping: Grouping) -> Rule:
    key = grouping.key
    samples = _with_ids(grouping).with_columns(known=known_ids("id"))
    known = grouping.counts["known"]
    if key == COPIES:
        # A blank image is a copy of nothing, yet its hash is known.
        known = grouping.samples.select(pl.coalesce("sha256", "pixel_sha256")).to_series()
        samples = samples.with_columns(known=known)
    cases = known.to_frame("known").group_by(pl.col("known").is_null().alias("null")).min()
    return Rule(
        check="key-known",
        key=key,
        title=f"{key} is known for every row",
        table=Table(
            _table_name(key, "known"),
            cases.select("known").sort("known"),
            f"One {key} that is known, and a null if any is empty or a placeholder.",
        ),
        expect=expect.not_null("known"),
        blame=Blame(samples, ("known",), "id", "value"),
        problem="Empty or a placeholder, so it may belong to any group:",
        remedy="Fill it in, or set those rows aside with an excluded_reason."
        if grouping.has_values
        else _hinting(subject, f"Name the column that holds it with --column {key}=HEADER."),
    )


def _repeated(cases: pl.DataFrame) -> pl.DataFrame:
    """Without the groups of one row, which cannot cross, and are nearly all for some keys."""
    several = (pl.col("rows") > 1) | pl.col("id").is_duplicated()
    return cases.drop_nulls("id").filter(several).select("id", "split").sort("id", "split")


def _disjoint_rule(grouping: Grouping) -> Rule:
    key = grouping.key
    cases = _repeated(grouping.counts.select("split", "rows", id="known")).rename({"id": key})
    notes = f'Runs on df[["{key}", "split"]].dropna().drop_duplicates().'
    return Rule(
        check="copies" if key == COPIES else "disjoint",
        key=key,
        title=f"No {key_title(key)} in two splits",
        table=Table(_table_name(key, "by-split"), cases, notes),
        expect=expect.unique(key),
        blame=Blame(_with_ids(grouping).with_columns(pl.col("id").alias(key)), (key,), key),
        problem="In more than one split:",
        remedy="Move each group into one split, or deal the splits again with `datakit split`.",
        leak=True,
    )


def _look_alike_rule(grouping: Grouping) -> Rule:
    key = grouping.key
    repeated = grouping.counts.drop_nulls("loose").filter(pl.col("loose").is_duplicated())
    # Ids with one spelling are the disjointness rule's to report.
    respelled = repeated.filter(pl.col("known").n_unique().over("loose") > 1)
    cases = respelled.select("loose", "split").unique().sort("loose", "split")
    notes = f"The ids of {key} that have several spellings, in their loose form, by split."
    return Rule(
        check="look-alike-ids",
        key=key,
        title=f"No {key} in two splits under two spellings",
        table=Table(_table_name(key, "look-alikes"), cases, notes),
        expect=expect.unique("loose"),
        blame=Blame(
            _with_ids(grouping).with_columns(loose=loose_ids("id")), ("loose",), "id", "id"
        ),
        problem="Shared once case, spaces, leading zeros and .0 are ignored:",
        remedy=f"Write each id one way or, if they do differ, give --distinct {key}.",
        leak=True,
    )


def _file_rule(files: pl.LazyFrame) -> Rule:
    address = pl.concat_str("path", "row", separator="#", ignore_nulls=True).str.normalize("NFC")
    files = files.with_columns(id=address)
    cases = _repeated(files.group_by("id", "split").len("rows").collect())
    return Rule(
        check="files",
        key="path",
        title="No file in two splits",
        table=Table("files-by-split", cases, "Each file that is listed twice, by split."),
        expect=expect.unique("id"),
        blame=Blame(files, ("id",), "id", "file"),
        problem="In more than one split:",
        remedy="List each file in one split. If these are different files, give whole paths.",
        leak=True,
    )
