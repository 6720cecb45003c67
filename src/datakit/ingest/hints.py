"""Columns and paths that look like a person or a recording. They are suggested, never assumed."""

import re
import shlex
from collections.abc import Iterator

import polars as pl

from datakit.ingest.paths.names import is_container, split_of, words
from datakit.ingest.paths.patterns import PathPattern
from datakit.ingest.record import Hint
from datakit.manifest.ids import keys_with_values
from datakit.manifest.schema import COLUMNS, TRAIN, has_masks
from datakit.tables.headers import PERSON_WORDS

_RECORDING_WORDS = ("video", "session", "recording", "clip", "sequence")
_GROUP_WORDS = {
    "signer_id": {*PERSON_WORDS, "pid", "uid", "client", "worker", "contributor", "identity"},
    "recording_id": {*_RECORDING_WORDS, "study", "lesion", "case"},
}
_ID_WORDS = {
    *("id", "ids", "no", "nr", "num", "number"),
    *("name", "code", "key", "idx", "index", "hash"),
}
_PEOPLE_IN_PATHS = (
    rf"(?i)(?:^|[^a-z])((?:{'|'.join(PERSON_WORDS)}|sub)[ _-]?(?:id[ _-]?)?)(\d+)",
    r"(?i)(?:^|[/_-])([psu])(\d{1,3})[/_.-]",
)
_COUNTER = r"([_ -])([A-Za-z]{0,8})\d+\.\w+$"
# What cameras and scripts put before a number, and years.
_NO_ID = (
    r"(?i)^((img|image|im|dscn?|dscf|pxl|vid|mvi|pic|photo|frame|file|sample|aug|augmented|copy"
    r"|screenshot|train|val|valid|test)([_ -]\d)?|(19|20)\d\d)$"
)
_SAMPLED = 5_000


def group_named_by(header: str) -> str | None:
    """The group key that a header suggests.

    >>> [group_named_by(header) for header in ("PatientID", "patient_age", "video_id")]
    ['signer_id', None, 'recording_id']
    """
    spelled = [word.removesuffix("name") for word in words(header) if word not in _ID_WORDS]
    last = spelled[-1] if spelled else ""
    forms = {last, last.removesuffix("id"), last.removesuffix("s")}
    return next((key for key, known in _GROUP_WORDS.items() if known & forms), None)


def find_hints(samples: pl.DataFrame) -> tuple[Hint, ...]:
    """Suggestions for the group keys that `samples` has no values for."""
    hints = [hint for column in samples if (hint := _from_column(column))]
    if samples["row"].is_null().all() and samples["path"].count():
        located = samples.drop_nulls("path")
        spread = located.gather_every(1 + located.height // _SAMPLED)
        hint = _from_numbered_people(spread["path"]) or _from_spare_folders(located)
        if not (hint or hints):
            hint = _from_name_prefix(located)
        hints += [hint] if hint else []
    known = keys_with_values(samples) if hints else ()
    return tuple(hint for hint in hints if hint.field not in known)


def hinted_ids(hint: Hint, samples: pl.DataFrame) -> pl.Series:
    """The ids that the hint's option would give."""
    if hint.column is not None:
        return samples[hint.column]
    _, pattern = shlex.split(hint.option)
    return PathPattern(pattern).read(samples["path"])[hint.field]


def _from_column(column: pl.Series) -> Hint | None:
    field = group_named_by(column.name)
    if field is None or column.name in COLUMNS or column.dtype.is_nested() or not column.count():
        return None
    # One recording for each sample groups nothing. One person for each is worth knowing.
    if field == "recording_id" and column.drop_nulls().is_unique().all():
        return None
    option = f"--column {shlex.quote(f'{field}={column.name}')}"
    return Hint(field=field, found=f"The column {column.name!r}", option=option, column=column.name)


def _from_numbered_people(paths: pl.Series) -> Hint | None:
    for certainty, regex in enumerate(_PEOPLE_IN_PATHS):
        found = paths.str.extract_groups(regex).struct.unnest().with_columns(paths).drop_nulls()
        people = found["2"].n_unique()
        if 4 * found.height < len(paths) or (certainty and not 1 < people <= found.height / 2):
            continue
        prefix, number, path = found.row(0)
        # Files numbered one by one in a class called `person` are photographs, not people.
        if (
            certainty or people == found.height
        ) and f"{prefix.strip(' _-')}/".lower() in path.lower():
            continue
        field = prefix + "{signer_id:d}"
        before, _, after = path.partition(prefix + number)
        tidy = _skipping(before) + field + _skipping(after)
        pattern = next(
            text
            for text in (tidy, f"{{}}{field}{{}}")
            if text != tidy or PathPattern(text).read(found["path"])["signer_id"].equals(found["2"])
        )
        return _pattern_hint("signer_id", f"{prefix}{number}", pattern)
    return None


def _skipping(text: str) -> str:
    """Turn part of a path into a pattern that skips its names.

    >>> _skipping("train/cat/"), _skipping("_07.jpg")
    ('{}/{}/', '_{}')
    """
    return re.sub(r"[^/_.-](?:[^/]*[^/_-])?", "{}", text)


def _from_spare_folders(samples: pl.DataFrame) -> Hint | None:
    """A level of folders that is neither split nor label."""
    folders = samples.group_by(pl.col("path").str.replace("[^/]*$", ""), "label", "split").len()
    folders = folders.with_columns(pl.col("path").str.split("/"))
    depths = folders.group_by(depth=pl.col("path").list.len()).agg(pl.col("len").sum())
    depth = depths.sort("len", "depth")["depth"][-1]
    folders = folders.filter(pl.col("path").list.len() == depth)
    trained = folders.filter(split=TRAIN)["label"].drop_nulls().n_unique()
    is_one_class = trained == 1 < folders["label"].drop_nulls().n_unique()
    # Slices with masks have no labels, and are often kept in a folder for each patient.
    may_lack_labels = has_masks(samples) and not samples["split"].count()
    for level in range(depth - 1):
        # An anomaly dataset has splits of its own for each kind of object.
        if is_one_class and any(map(split_of, folders["path"][0][level + 1 : -1])):
            continue
        named = folders.with_columns(name=pl.col("path").list.get(level))
        groups = named.group_by("name").agg(pl.col("label").n_unique()).sort("name")
        if named.select("name", "split").n_unique() == groups.height == named["split"].n_unique():
            continue
        is_known = any(split_of(name) or is_container(name) for name in groups["name"])
        # A label may span two levels of folders.
        is_label = pl.col("label").str.split("/").list.contains(pl.col("name")).fill_null(False)
        is_known = is_known or named.select(is_label.all()).item()
        if is_known or not 1 < groups.height < named["len"].sum():
            continue
        if named["label"].is_null().all() and not may_lack_labels:
            continue
        spans_labels = (groups["label"] > 1).sum() * 2 > groups.height
        if not spans_labels and groups.height <= named["label"].n_unique():
            continue
        field = "signer_id" if spans_labels else "recording_id"
        parts = [f"{{{field}}}" if index == level else "{}" for index in range(depth)]
        return _pattern_hint(field, groups["name"][0], "/".join(parts))
    return None


def _from_name_prefix(samples: pl.DataFrame) -> Hint | None:
    """A start that groups of files share, as `v_Rowing_g01` in `v_Rowing_g01_c03.avi`."""
    if "source_hint" in samples or {"signer_id", "recording_id"} & {*keys_with_values(samples)}:
        return None
    samples = samples.select("path", "label", "split").unique("path", maintain_order=True)
    spread = samples["path"].gather_every(1 + samples.height // _SAMPLED)
    for pattern in _prefix_patterns(spread):
        if PathPattern(pattern).read(spread).to_series().count() < 0.8 * len(spread):
            continue
        named = samples.with_columns(PathPattern(pattern).read(samples["path"]))
        if _are_ids(named := named.drop_nulls("recording_id")):
            return _pattern_hint("recording_id", named["recording_id"][0], pattern)
    return None


def _prefix_patterns(paths: pl.Series) -> Iterator[str]:
    """Patterns that take a name's first part, then all of it but a closing counter."""
    yield "{recording_id}_{}"
    counters = paths.str.extract_groups(_COUNTER).struct.unnest().drop_nulls()
    commonest = counters.group_by(pl.all()).len().sort("len", "1", "2", descending=True)
    for mark, letters, _ in commonest.head(1).iter_rows():
        yield f"{{recording_id}}{mark}{letters}{{:d}}.{{}}"
    yield "{recording_id}-{}"


def _are_ids(samples: pl.DataFrame) -> bool:
    """Whether `recording_id` groups files as ids do, and not as labels, counters or cameras do."""
    prefix, label = pl.col("recording_id"), pl.col("label")
    # A counter starts again in each folder, and so is never there twice.
    recurs = pl.len().over(prefix, pl.col("path").str.replace("[^/]*$", "")) > 1
    if samples.select(recurs.mean()).item() < 0.5:
        return False
    groups = samples.group_by(prefix).agg(
        pl.len(), label.first(), labels=label.n_unique(), splits=pl.col("split").n_unique()
    )
    # Without digits, a word that stays within one label is more likely a kind than a name.
    is_id = ~prefix.str.contains(_NO_ID) & (prefix.str.contains(r"\d") | (pl.col("labels") > 1))
    # Two files of one name are takes of one sample.
    ids = groups.filter(is_id, pl.col("len") > 2)
    is_finer_than_label = (pl.col("labels") > 1) | (pl.len().over(label) > 1)
    ids = ids.filter(is_finer_than_label)
    if ids.height < 3 or 2 * ids["len"].sum() < samples.height:
        return False
    # Ids that no published split shares need no checking.
    return samples["split"].n_unique() < 2 or bool((ids["splits"] > 1).any())


def _pattern_hint(field: str, example: str, pattern: str) -> Hint:
    option = f"--pattern {shlex.quote(pattern)}"
    return Hint(field=field, found=f"{example!r} and its like in the paths", option=option)
