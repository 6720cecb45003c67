"""Which keys an audit checks, and what crosses the splits through them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from datakit import checks
from datakit.checks.report import COPIES
from datakit.errors import InputError
from datakit.ingest.hints import hinted_ids
from datakit.ingest.record import Hint
from datakit.manifest import Manifest
from datakit.manifest.ids import connected_groups, keys_with_values, known_ids
from datakit.manifest.schema import DECIDED_PERSON, SCENE, TEST, TRAIN, split_sizes
from datakit.runtime.settings import Settings
from datakit.runtime.text import listed
from datakit.tables.columns import find_column

FAMILY_KEYS = (COPIES, "source_id", "lineage_id")
RANDOM_TEST_SHARE = 0.2


class Exposure(Settings):
    """How many of a held-out split's samples share a group with another split."""

    split: str
    samples: int
    touched: int
    by_key: dict[str, int]


class Leakage(Settings):
    """What crosses the published split or, where there is none, a random one.

    `keys` were checked, and the `uncovered` ones cross without having been asked for.
    """

    published: bool
    splits: dict[str, int]
    keys: tuple[str, ...]
    uncovered: tuple[str, ...]
    overlaps: dict[str, checks.Overlap]
    exposures: tuple[Exposure, ...]

    @property
    def leaking(self) -> tuple[str, ...]:
        return tuple(key for key in self.keys if self.overlaps[key].shared_groups)

    @property
    def recorded_keys(self) -> list[str]:
        """The keys that the dataset names itself, whether or not they were checked."""
        return [key for key in self.overlaps if key not in FAMILY_KEYS]


def group_keys(keys: Sequence[str]) -> tuple[str, ...]:
    """The keys to split by: all but exact copies, which every split keeps together unasked."""
    return tuple(key for key in keys if key != COPIES)


def people_keys(keys: Sequence[str]) -> list[str]:
    """The keys that stand for people: the signer, and whatever `--by` names in its place."""
    return [key for key in keys if key not in (*FAMILY_KEYS, "recording_id")]


def knows_every_person(leakage: Leakage, by: Sequence[str]) -> bool:
    """Whether every sample has its person, or its value of each key in `by`."""
    keys = [key for key in by or people_keys(leakage.keys) if key not in FAMILY_KEYS]
    return bool(keys) and not any(leakage.overlaps[key].unknown_rows for key in keys)


def unknown_rows(key: str) -> pl.Expr:
    return known_ids(key).is_null()


def resolve_keys(manifest: Manifest, by: Sequence[str]) -> tuple[str, ...]:
    """The columns that `by` names, whatever their case."""
    usable = [
        column.name
        for column in manifest.samples
        if column.name != "split" and not column.dtype.is_nested()
        if column.to_frame().select(~unknown_rows(column.name).all()).item()
    ]
    columns = [find_column(manifest.samples, key) or key for key in by]
    # Linking fills these.
    if unknown := [key for key in columns if key not in (*usable, *FAMILY_KEYS, SCENE)]:
        raise InputError(
            f"--by {listed(map(repr, unknown))} names no column with values.",
            remedy=f"Fill it with --pattern or --column, or use: {listed(usable, most=30)}.",
            file=manifest.info.name,
        )
    return tuple(columns)


def with_hashes_of(manifest: Manifest, unread: pl.DataFrame) -> Manifest:
    """Give the samples whose file is here, in a format that is not decoded, its hash."""
    if unread.is_empty():
        return manifest
    hashes = unread.select("sample_id", "sha256").unique("sample_id")
    return manifest.with_samples(manifest.samples.update(hashes, on="sample_id"))


def with_unread_rows(manifest: Manifest, unread: pl.DataFrame) -> Manifest:
    """The split as it is published, with the rows whose file is absent or undecodable."""
    if unread.is_empty():
        return manifest
    samples = with_hashes_of(manifest, unread).samples
    others = unread.join(samples, on="sample_id", how="anti", maintain_order="left")
    return manifest.with_samples(pl.concat([samples, others], how="diagonal_relaxed"))


def has_published_split(manifest: Manifest) -> bool:
    return len(split_sizes(manifest.samples)) > 1


def is_open_set(samples: pl.DataFrame) -> bool:
    """Whether each split has labels of its own, as for re-identification or few-shot learning."""
    if samples["labels"].count():
        return False
    pairs = samples.select("split", "label").drop_nulls().unique()
    return pairs["split"].n_unique() > 1 and pairs["label"].is_unique().all()


def as_one_split(manifest: Manifest) -> Manifest:
    """Put every usable sample in the one split that is named, or else in `test`."""
    is_usable, name = pl.col("excluded_reason").is_null(), pl.col("split").max().fill_null(TEST)
    return manifest.with_samples(manifest.samples.with_columns(split=pl.when(is_usable).then(name)))


def randomly_split(manifest: Manifest, *, seed: int) -> Manifest:
    """The split that a hurried user would make: a fifth of each label, copies and all."""
    samples = manifest.samples.sort("sample_id")
    draw = pl.lit(pl.Series(np.random.default_rng(seed).permutation(samples.height)))
    position = pl.struct("label", draw.alias("draw")).rank("ordinal")
    in_test = position % round(1 / RANDOM_TEST_SHARE) == 2
    split = pl.when(in_test).then(pl.lit(TEST)).otherwise(pl.lit(TRAIN))
    usable = pl.col("excluded_reason").is_null()
    return manifest.with_samples(samples.with_columns(split=pl.when(usable).then(split)))


def measure_leakage(manifest: Manifest, by: Sequence[str], *, published: bool) -> Leakage:
    """Count what crosses the splits. Families are always checked, and `by` replaces the rest."""
    samples = manifest.samples.drop_nulls("split")
    copies = [COPIES] if samples["sha256"].count() else []
    decided = [DECIDED_PERSON] if DECIDED_PERSON in samples else []
    known = [*copies, *keys_with_values(samples), *decided]
    keys = [key for key in FAMILY_KEYS if key in known]
    keys = list(dict.fromkeys([*keys, *(by or known)]))
    overlaps = {key: checks.overlap(samples, key) for key in dict.fromkeys([*keys, *known])}
    crossing = {key: crossing_rows(samples, [key]) for key in keys}
    sizes = split_sizes(manifest.samples)
    return Leakage(
        published=published,
        splits=sizes,
        keys=tuple(keys),
        uncovered=tuple(key for key in known if key not in keys and overlaps[key].shared_groups),
        overlaps=overlaps,
        exposures=tuple(
            _exposure(name, samples["split"] == name, crossing)
            for name in sorted(sizes, key=lambda name: name != TEST)
            if name != TRAIN
        ),
    )


def crossing_rows(samples: pl.DataFrame, keys: Sequence[str]) -> pl.Series:
    """The rows whose group, under any one of `keys`, lies in several splits."""
    crossing = pl.repeat(False, samples.height, eager=True)
    for key in keys:
        groups = connected_groups(samples, group_keys([key]), copies=key == COPIES)
        rows = samples.select("split", group=pl.Series(groups))
        crossing |= rows.select(pl.col("split").n_unique().over("group") > 1).to_series()
    return crossing


def crossing_by_hint(samples: pl.DataFrame, hint: Hint) -> pl.Series:
    """The rows that would cross if the ids that a hint suspects were a key."""
    suspected = samples.with_columns(suspected=hinted_ids(hint, samples))
    return crossing_rows(suspected, ["suspected"])


def _exposure(name: str, inside: pl.Series, crossing: dict[str, pl.Series]) -> Exposure:
    touched = pl.repeat(False, len(inside), eager=True)
    for rows in crossing.values():
        touched |= rows
    return Exposure(
        split=name,
        samples=int(inside.sum()),
        touched=int((touched & inside).sum()),
        by_key={key: int((rows & inside).sum()) for key, rows in crossing.items()},
    )
