"""Choose the keys that a split promises, and say why when the data allows no such split."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import polars as pl

from datakit.errors import InputError, concerning
from datakit.ingest import IngestRecord
from datakit.ingest.record import Hint
from datakit.ingest.tables.fields import column_named
from datakit.manifest import Manifest
from datakit.manifest.ids import GROUP_KEYS, group_ids, holds_ids, known_ids
from datakit.manifest.schema import SCENE
from datakit.runtime.text import counted, listed
from datakit.splits import reasons
from datakit.splits.settings import KeySettings

AnySettings = TypeVar("AnySettings", bound=KeySettings)

SIGNER = "signer_id"


class NoHonestSplit(InputError):
    """The data is readable, but no split of it keeps the promise that was asked for."""


class NoKey(NoHonestSplit):
    """Nothing says which samples belong together."""


def open_hints(manifest: Manifest) -> list[Hint]:
    """What looked like a group key at ingest, and has not been made one since."""
    record = manifest.record(IngestRecord)
    return [h for h in record.hints if not manifest.samples[h.field].count()] if record else []


@contextmanager
def explaining(manifest: Manifest) -> Iterator[None]:
    """Name the manifest's file in a failure and, where a key is wanted, what could be one."""
    with concerning(manifest.file):
        try:
            yield
        except NoKey as error:
            error.remedy = " ".join([*(f"{hint}." for hint in open_hints(manifest)), error.remedy])
            raise


@dataclass(frozen=True)
class Keys:
    """`promised` keys are known in every row. `partial` ones are kept whole where known."""

    promised: tuple[str, ...] = ()
    partial: tuple[str, ...] = ()
    distinct: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.promised, *self.partial)


def require_column(samples: pl.DataFrame, name: str, *, purpose: str) -> str:
    """The column's name as the table spells it."""
    name = column_named(samples, name) or name
    if name not in samples or not holds_ids(samples[name]):
        filled = (c.name for c in samples if c.count() and holds_ids(c))
        raise InputError(
            f"There is no column {name!r} of single values to {purpose}.",
            remedy=f"Name one of: {listed(filled, most=30)}. For a plain table, --column "
            "FIELD=HEADER says which header holds a field.",
        )
    return name


def with_real_headers(settings: AnySettings, samples: pl.DataFrame) -> AnySettings:
    """The settings, with each column named as the table spells it, whatever its case and spaces."""
    spelt = {
        setting: tuple(dict.fromkeys(column_named(samples, name) or name for name in names))
        for setting in ("by", "distinct", "balance")
        if (names := getattr(settings, setting, None))
    }
    if taken := {"split", "excluded_reason"} & {*spelt.get("by", ())}:
        raise InputError(f"{listed(taken)} cannot be a key.", remedy="Name a column of group ids.")
    return settings.model_copy(update=spelt)


def shown_names(rows: pl.DataFrame) -> pl.Series:
    """What a message calls each sample: its file, or else its id."""
    file = pl.when(pl.col("row").is_null()).then("path")
    return rows.select(pl.coalesce(file, "sample_id")).to_series()


def is_unknown(ids: pl.Series) -> pl.Series:
    """Null, or a placeholder such as `unknown` or `-1`."""
    if not ids.count():
        return ids.is_null()
    return ids.to_frame().select(known_ids(ids.name).is_null()).to_series()


def crosses(samples: pl.DataFrame, key: str, *, exact: bool) -> bool:
    """Whether a known group of the key lies in two splits."""
    if not samples[key].count():
        return False
    pairs = samples.select(key, "split").unique().with_columns(group_ids(key, exact=exact))
    return bool(pairs.drop_nulls().unique()[key].is_duplicated().any())


def key_notes(samples: pl.DataFrame, keys: Keys) -> Iterator[str]:
    """Name the keys that a split keeps apart only in part, or not at all."""
    for key in keys.partial:
        yield f"{key} is disjoint only where it is known."
    for key in GROUP_KEYS:
        if key not in keys.names and crosses(samples, key, exact=key in keys.distinct):
            yield f"{key} crosses parts, so a score does not stand for a new one."


def choose_keys(
    samples: pl.DataFrame,
    settings: KeySettings,
    *,
    earlier: Keys | None = None,
    scenes: bool = False,
) -> tuple[Keys, pl.DataFrame]:
    """Choose the keys, and set aside the samples that must not be assigned without one.

    Without `by`, the keys are the `earlier` version's, or else all that have values. With
    `scenes`, inferred scenes are among those unless every sample has a signer.
    """
    asked = settings.by if settings.by is not None or earlier is None else earlier.names
    for key in asked or ():
        require_column(samples, key, purpose="split by")
    for key in settings.distinct:
        require_column(samples, key, purpose="declare distinct")
    if samples.is_empty():
        raise NoHonestSplit(
            "It has no rows, or only withdrawn ones.", remedy="Give a row for each sample."
        )
    usable = samples["excluded_reason"].is_null()
    if not usable.any():
        raise NoHonestSplit("It has no usable sample.", remedy="See `excluded_reason` in it.")
    gaps = {
        key: is_unknown(samples[key]) & usable for key in (GROUP_KEYS if asked is None else asked)
    }
    empty = [key for key in gaps if gaps[key].sum() == usable.sum()]
    scenes = scenes and asked is None
    if empty and (asked is not None or (len(empty) == len(gaps) and not scenes)):
        raise _nothing_to_group_by(empty)
    names = sorted(key for key in gaps if key not in empty)
    complete = [key for key in names if not gaps[key].any()]
    partial = []
    for key in (key for key in names if key not in complete):
        if settings.unknown == "independent" or (
            settings.by is None and _is_covered(key, complete)
        ):
            partial.append(key)
        elif settings.unknown == "set-aside":
            samples = reasons.set_aside(samples, gaps[key], reasons.unknown(key))
        else:
            raise _partly_unknown(key, samples.filter(gaps[key]), int(usable.sum()), complete)
    promised = [key for key in names if key not in partial]
    if scenes and SIGNER not in promised:
        (partial if (samples[SCENE].is_null() & usable).any() else promised).append(SCENE)
    return Keys(
        tuple(sorted(promised)), tuple(sorted(partial)), tuple(sorted(settings.distinct))
    ), samples


def _is_covered(key: str, complete: list[str]) -> bool:
    """Whether a wider key, known in every row, holds this key's unknown groups whole anyway."""
    widening = ("source_id", "lineage_id", "recording_id", "signer_id")
    return key in widening and any(wider in complete for wider in widening[widening.index(key) :])


def _nothing_to_group_by(keys: list[str]) -> NoKey:
    return NoKey(
        f"No sample has a known {' or '.join(keys)}, so its groups cannot be kept whole.",
        remedy="Fill a key with `datakit link`, --pattern or --column FIELD=HEADER, or name a "
        "column with --by. If every sample is independent, say so with --by sample_id. For a "
        "random split to compare with, add --leaky.",
    )


def _partly_unknown(key: str, rows: pl.DataFrame, total: int, complete: list[str]) -> InputError:
    examples = listed(shown_names(rows), most=3)
    others = f", or leave the key out with --by {','.join(complete)}" if complete else ""
    return InputError(
        f"{key} is unknown (empty, or a placeholder such as -1) in {rows.height:,} of "
        f"{counted(total, 'sample')}, which may belong to any group: {examples}.",
        remedy="Fill it in, or choose: --unknown set-aside leaves them out, and --unknown "
        f"independent treats each as a group of its own{others}.",
    )
