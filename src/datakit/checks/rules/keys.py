"""Rules on group keys and copies: each id is known, and stays within one split."""

import re
from collections.abc import Iterator

import polars as pl

from datakit.checks.report import COPIES, key_title
from datakit.checks.rules.base import POSITION, Blame, Expect, Rule, Table, narrowed
from datakit.checks.subject import Grouping, Subject, may_repeat
from datakit.manifest import Manifest
from datakit.manifest.ids import GROUP_KEYS, file_ids, group_ids, holds_ids, is_damaged, known_ids
from datakit.manifest.schema import DECIDED_PERSON, SCENE
from datakit.splits.versions.diff import UNMATCHED, match_samples
from datakit.splits.versions.record import claims_independence

_WRITTEN = "datakit_id"


def key_rules(subject: Subject) -> Iterator[Rule]:
    yield _promise_rule(subject)
    for key in subject.covered:
        grouping = subject.groupings[key]
        pairs = _pairs(grouping)
        if key in subject.asked:
            yield _known_rule(subject, grouping, pairs)
        yield _disjoint_rule(grouping, pairs)
        if key not in subject.distinct:
            yield _look_alike_rule(grouping)
            if grouping.counts.select(is_damaged("known").any()).item():
                yield _damage_rule(grouping)
    # Where there is a hash, a file that is listed twice is an exact copy.
    if subject.has("path") and subject.placed["sha256"].has_nulls():
        files = subject.placed.with_columns(file_ids().alias("id")).drop_nulls("id")
        is_unhashed = pl.col("sha256").is_null()
        if subject.has("sha256"):
            files = files.filter(is_unhashed.any().over("id"))
        if files.height:
            yield _file_rule(files.lazy())


def _hinting(subject: Subject, remedy: str) -> str:
    return " ".join([remedy, *(f"{hint}." for hint in subject.hints)])


def _promise_rule(subject: Subject) -> Rule:
    if subject.leaky:
        return Rule(
            check="not-leaky",
            title="It is not declared leaky",
            table=Table("promise", pl.DataFrame({"leaky": [1]}), "What the version declares."),
            expect=Expect.between("leaky", 0, 0),
            problem="This version is leaky on purpose, for comparison."
            if subject.version and subject.version.settings.leaky
            else "This version takes its samples for independent, and known groups cross it.",
            remedy="Report and publish a split that is disjoint.",
            leak=True,
        )
    # Distinct files say little: near-identical frames and edited copies have other hashes.
    keys = [key for key in subject.covered if key != COPIES or key in subject.asked]
    return Rule(
        check="something-to-check",
        title="There is a group key to check",
        table=Table("promise", pl.DataFrame({"keys": [len(keys)]}), "The number of keys checked."),
        expect=Expect.between("keys", 1),
        problem="No key says which samples belong together, and unknown is not clean.",
        remedy=_hinting(
            subject,
            "Name a column with --by KEY or --column signer_id=HEADER, "
            "or find families in the pixels with `datakit link`.",
        ),
    )


def _table_name(key: str, suffix: str) -> str:
    """Name a key's table so that it is a safe file name on export, whatever the header."""
    stem = re.sub(r"[^\w ]", lambda found: f"%{ord(found[0]):02X}", key)
    return f"{stem}-{suffix}"


def _with_ids(grouping: Grouping) -> pl.LazyFrame:
    """Give each row its id as written, and under the key's name that id or null if unknown."""
    rows = grouping.samples.select("sample_id", "path", "split", POSITION).lazy()
    rows = rows.with_columns(grouping.ids.alias(_WRITTEN))
    return rows.with_columns(known_ids(_WRITTEN).alias(grouping.key))


def _pairs(grouping: Grouping) -> Table:
    key = grouping.key
    pair = (pl.col("known").alias(key), "split")
    cases = narrowed(grouping.counts, pl.col("suspect") | pl.col("known").is_null())
    whole = grouping.counts.lazy().select(pair).unique().sort(key, "split")
    notes = f'Runs on df[["{key}", "split"]].drop_duplicates(), for the rows that have a part.'
    return Table(_table_name(key, "by-split"), cases.select(pair).unique(), notes, whole)


def _known_rule(subject: Subject, grouping: Grouping, pairs: Table) -> Rule:
    key = grouping.key
    blame = Blame(_with_ids(grouping), (key,), _WRITTEN, "value")
    if key == COPIES:
        # A blank image is in no group of copies, yet its hash is known.
        hashes = narrowed(subject.placed.select(key), pl.col(key).is_null())
        pairs = Table("hashes", hashes, "The hash of each row that is in a part.")
        blame = Blame(subject.placed.lazy(), (key,))
    return Rule(
        check="key-known",
        key=key,
        title=f"{key} is known for every row",
        table=pairs,
        expect=Expect.not_null(key),
        blame=blame,
        problem="Empty or a placeholder, so it may belong to any group:",
        remedy="Fill it in, or set those rows aside with an excluded_reason."
        if grouping.has_values
        else _hinting(subject, f"Name the column that holds it with --column {key}=HEADER."),
    )


def _disjoint_rule(grouping: Grouping, pairs: Table) -> Rule:
    key = grouping.key
    return Rule(
        check="copies" if key == COPIES else "disjoint",
        key=key,
        title=f"Each {'set of exact copies' if key == COPIES else key} stays in one part",
        table=pairs,
        expect=Expect.unique(key),
        blame=Blame(_with_ids(grouping), (key,), key),
        problem="In more than one part:",
        remedy="Move each group into one part, or split again with `datakit split`.",
        leak=True,
    )


def _look_alike_rule(grouping: Grouping) -> Rule:
    key = grouping.key
    repeated = grouping.counts.filter("suspect")
    # Ids with one spelling are the disjointness rule's to report.
    respelled = repeated.filter(pl.col("known").n_unique().over("loose") > 1)
    cases = respelled.select("loose", "split").unique().sort("loose", "split")
    samples = _with_ids(grouping).with_columns(loose=group_ids(_WRITTEN, exact=False))
    notes = f"The ids of {key} that have several spellings, in their loose form, by part."
    return Rule(
        check="look-alike-ids",
        key=key,
        title=f"Each {key} stays in one part, however it is spelled",
        table=Table(_table_name(key, "look-alikes"), cases, notes),
        expect=Expect.unique("loose"),
        blame=Blame(samples, ("loose",), _WRITTEN, "id"),
        problem="Shared once case, spaces and the ways to write one number are ignored:",
        remedy=f"Write each id one way or, if they do differ, give --distinct {key}.",
        leak=True,
    )


def _damage_rule(grouping: Grouping) -> Rule:
    key = grouping.key
    cases = grouping.counts.filter(is_damaged("known")).select(pl.col("known").unique().alias(key))
    return Rule(
        check="damaged-ids",
        key=key,
        title=f"No {key} was rewritten by a spreadsheet",
        table=Table(
            _table_name(key, "damaged"), cases.sort(key), "Ids that are rounded, or dates."
        ),
        expect=Expect.one_of(key, ()),
        blame=Blame(_with_ids(grouping), (key,), key, "id"),
        problem="Each is taken for every id that it may have been:",
        remedy="Export the table again from its source, with this column as text.",
        warning=True,
    )


def _file_rule(files: pl.LazyFrame) -> Rule:
    listed = narrowed(files.select("id", "split").collect(), may_repeat(pl.col("id")))
    cases = listed.unique(maintain_order=True)
    return Rule(
        check="files",
        key="path",
        title="Each file stays in one part",
        table=Table("files", cases, "Each file without a hash, by part."),
        expect=Expect.unique("id"),
        blame=Blame(files, ("id",), "id", "file"),
        problem="In more than one part:",
        remedy="List each file in one part. If these are different files, give whole paths.",
        leak=True,
    )


def current_rules(subject: Subject) -> Iterator[Rule]:
    """Check a frozen version under the ids that its dataset has today.

    A corrected id or a new link can show that a version leaks, though its own rows do not.
    """
    version, current = subject.version, subject.current
    if version is None or current is None or subject.leaky:
        return
    frozen, rows = _then_and_now(subject, current)
    file = current.file.name if current.file else current.info.name
    # Such a version was to be disjoint by every key, also by one that had no values yet.
    is_for_all = version.settings.by is None or claims_independence(subject.samples, version.keys)
    promised = [*subject.covered, *([DECIDED_PERSON] if "signer_id" in subject.covered else [])]
    for key in dict.fromkeys([*promised, *GROUP_KEYS]):
        if key == "sample_id" or key not in rows or not holds_ids(rows[key]):
            continue
        columns = ("sha256", "pixel_sha256") if key == COPIES else (key,)
        if key in frozen and rows.select(columns).equals(frozen.select(columns)):
            continue
        exact, is_promised = key in subject.distinct, key in promised
        # The verdict already says which keys crossed when it was frozen.
        if not is_promised and subject.groupings[key].overlap(exact=exact).shared_groups:
            continue
        if not (grouping := Grouping(rows, key)).has_values:
            continue
        group = pl.col("known" if exact else "loose").alias("group")
        cases = grouping.counts.filter("suspect").select(group, "split").unique()
        is_guess = key == SCENE and current.has_inferred_scenes
        named = group_ids(_WRITTEN, exact=exact or key == COPIES)
        yield Rule(
            check="current",
            key=key,
            title=f"No groups of {key_title(key)} cross as {file} has them now",
            table=Table(_table_name(key, "now"), cases.sort("group", "split"), "Repeated ids."),
            expect=Expect.unique("group"),
            blame=Blame(_with_ids(grouping).with_columns(group=named), ("group",), _WRITTEN),
            problem="In more than one part:",
            remedy="Frozen samples keep their scenes. To split by today's, use --major."
            if is_guess
            else "Freeze the next version from that manifest: `dvc repro` or `datakit split`.",
            leak=True,
            warning=is_guess or not (is_promised or is_for_all),
        )


def _then_and_now(subject: Subject, current: Manifest) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The version's rows, and the current rows of the same samples in the same splits."""
    frozen = subject.placed
    matches = match_samples(current.samples, frozen)
    frozen, rows = (
        frozen.filter(matches != UNMATCHED),
        current.samples[matches[matches != UNMATCHED]],
    )
    rows = rows.with_columns(frozen["split"], frozen[POSITION])
    if current.info.name == subject.manifest.info.name:
        return frozen, rows
    # It may be another dataset, whose ids mean other samples.
    is_same = (rows["sha256"] == frozen["sha256"]).fill_null(rows["path"] == frozen["path"])
    return frozen.filter(is_same), rows.filter(is_same)
