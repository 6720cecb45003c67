"""Which rows are trained on and tested on, and which groups the two sides share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from datakit import splits
from datakit.augment.derivatives import AugmentRecord
from datakit.errors import InputError
from datakit.evaluation.results import Design
from datakit.evaluation.settings import SplitChoice
from datakit.evaluation.statistics.metrics import DECIMALS, Indices, rounded
from datakit.manifest import Manifest
from datakit.manifest.ids import (
    connected_groups,
    family_codes,
    join_groups,
    keys_with_values,
    known_ids,
)
from datakit.manifest.schema import (
    DECIDED_PERSON,
    FOLD_NAME,
    TEST,
    TRAIN,
    is_augmented,
    ordered_splits,
)
from datakit.runtime.text import counted, listed
from datakit.splits.versions.record import VersionRecord

EVERY_ROW = pl.repeat(True, pl.len())
FAMILY_KEYS = ("lineage_id", "source_id")
# Below this share, a score is mostly one for new groups, and varies as they do.
_MOSTLY_SHARED = 0.5


class NotScorable(InputError):
    """The data is readable, but no score applies to it. `cause` says why."""


def not_scorable(manifest: Manifest, cause: str, remedy: str) -> NotScorable:
    return NotScorable(cause, remedy=remedy, file=manifest.file or manifest.info.name)


@dataclass(frozen=True)
class Round:
    """One fit and its test, as row numbers.

    Groups of `keys` are kept whole when the training rows are divided again for validation.
    `labels` are taught in place of the training rows' own.
    """

    name: str
    train: Indices
    test: Indices
    keys: tuple[str, ...] = ()
    labels: Indices | None = None

    def taught(self, labels: Indices) -> Indices:
        return labels[self.train] if self.labels is None else self.labels

    def with_train_size(self, size: int | None, labels: Indices, *, seed: int) -> Self:
        """Keep at most `size` training rows, in proportion to labels, and one of each."""
        if size is None or size >= len(self.train):
            return self
        random = np.random.default_rng(seed)
        shuffled = random.permutation(len(self.train))
        rank = pl.int_range(pl.len()).over("label") / pl.len().over("label")
        ranks = pl.DataFrame({"label": labels[self.train][shuffled]}).select(rank).to_series()
        chosen = shuffled[np.argsort(ranks.to_numpy(), kind="stable")[:size]]
        return replace(self, train=self.train[np.sort(chosen)])


def tested_rows(rounds: Sequence[Round]) -> Indices:
    return np.concatenate([each.test for each in rounds])


def by_round(values: Indices, rounds: Sequence[Round]) -> list[Indices]:
    """Cut values that are in the order of `tested_rows` into each round's."""
    return np.split(values, np.cumsum([len(each.test) for each in rounds])[:-1])


def assign_folds(
    rows: Indices, labels: Indices, groups: Indices, count: int, *, seed: int
) -> list[Round]:
    """Assign `rows` to `count` label-balanced folds that keep their groups whole."""
    folds = splits.BalancedGroupKFold(count, seed=seed).split(labels, labels, groups)
    return [Round(f"fold{n}", rows[kept], rows[held]) for n, (kept, held) in enumerate(folds)]


@dataclass(frozen=True)
class Roles:
    """The splits that are trained on and tested on. Under folds, each is tested on in turn."""

    train: tuple[str, ...]
    test: tuple[str, ...]
    unused: tuple[str, ...]

    @property
    def folds(self) -> bool:
        return self.train == self.test


def split_names(manifest: Manifest) -> tuple[str, ...]:
    return tuple(ordered_splits(manifest.samples["split"].drop_nulls().unique()))


def require_splits(manifest: Manifest, wanted: Sequence[str]) -> None:
    names = split_names(manifest)
    if unknown := [name for name in wanted if name not in names]:
        raise InputError(
            f"It has no part named {listed(map(repr, unknown))}.",
            remedy=f"Its parts are: {listed(names, most=12) or 'none'}.",
            file=manifest.file,
        )


def training_splits(manifest: Manifest, chosen: Sequence[str]) -> tuple[str, ...]:
    """Return the chosen splits, or else the training split, or else the folds."""
    require_splits(manifest, chosen)
    names = split_names(manifest)
    folds = tuple(filter(FOLD_NAME.fullmatch, names))
    return tuple(chosen) or tuple(n for n in names if n.lower() == TRAIN) or folds


def find_roles(manifest: Manifest, choice: SplitChoice, *, fitting: bool = True) -> Roles:
    """Decide which splits to train and test on. A validation split is used only if named."""
    names = split_names(manifest)
    if not names:
        remedy = "Freeze one with `datakit split`, or compare several with `datakit ladder`."
        raise not_scorable(manifest, "It has no split.", remedy)
    train = training_splits(manifest, choice.train)
    if choice.test is not None:
        require_splits(manifest, [choice.test])
        if choice.test in choice.train or train == (choice.test,):
            raise InputError(
                f"The part {choice.test!r} would be both trained on and tested on.",
                remedy="Give --train and --test different parts.",
                file=manifest.file,
            )
        train = tuple(name for name in train if name != choice.test)
        test: tuple[str, ...] = (choice.test,)
    elif len(train) > 1 and all(map(FOLD_NAME.fullmatch, train)):
        test = train
    else:
        test = tuple(n for n in names if n.lower() == TEST and n not in train)
    if not test:
        cause = f"It has no test part, only {listed(names)}."
        raise not_scorable(manifest, cause, "Name the part to score: --test, or `test:` in YAML.")
    if fitting and not train:
        cause = f"It has no training part, only {listed(names)}."
        raise not_scorable(manifest, cause, "Name the part to fit on with --train.")
    return Roles(train, test, tuple(n for n in names if n not in (*train, *test)))


def labelled_rows(manifest: Manifest, among: pl.Expr, *, part: str) -> tuple[Manifest, list[str]]:
    """Drop the rows `among` that have no single label, and say so. Refuse if most lack one."""
    if manifest.label_map.sequences:
        cause = "Its labels are fingerspelled words, and this needs classes."
        raise not_scorable(manifest, cause, "Use `datakit evaluate`, `ladder` or `score`.")
    several = pl.col("labels").list.n_unique().fill_null(0) > 1
    lacking = among.fill_null(False) & (pl.col("label").is_null() | several)
    rows, without, multiple = manifest.samples.select(
        rows=among.sum(), without=lacking.sum(), multiple=(lacking & several).sum()
    ).row(0)
    if without == 0:
        return manifest, []
    reason = "several labels" if 2 * multiple > without else "no label"
    if 2 * without > rows:
        raise not_scorable(
            manifest,
            f"{without:,} of its {rows:,} {part} rows have {reason}; a score needs one each.",
            "If each sample has one label, ingest it with --pattern or --column label=HEADER."
            + (" To score another part, name it with --test." if part == "test" else ""),
        )
    note = f"Left out for lack of a single label: {counted(without, f'{part} row')}."
    return manifest.filter(~lacking), [note]


def with_label_indices(manifest: Manifest) -> Manifest:
    """Compute the label indices afresh from the labels, so that the two agree."""
    return manifest.with_label_map(manifest.label_map.extended(manifest.samples["label"].unique()))


def label_codes(samples: pl.DataFrame) -> Indices:
    return samples["label_index"].fill_null(-1).to_numpy().astype(np.intp)


def rows_where(samples: pl.DataFrame, condition: pl.Expr) -> Indices:
    """Number the matching rows in id order, so that no fit depends on the manifest's order."""
    chosen = samples.select("sample_id", chosen=condition).with_row_index().filter("chosen")
    return chosen.sort("sample_id", "index")["index"].to_numpy().astype(np.intp)


def training_rows(samples: pl.DataFrame, inside: pl.Expr) -> Indices:
    """Number the original rows `inside`, and the derivatives of exactly those rows."""
    original = inside & ~is_augmented()
    parents = samples.filter(original)["sample_id"].implode()
    return rows_where(samples, original | (is_augmented() & pl.col("parent_id").is_in(parents)))


def split_rounds(samples: pl.DataFrame, roles: Roles) -> list[Round]:
    """Make a round for each fold, or one for the holdout."""
    split = pl.col("split")
    rounds = []
    for tested in [(name,) for name in roles.test] if roles.folds else [roles.test]:
        train = training_rows(samples, split.is_in(roles.train) & ~split.is_in(tested))
        test = rows_where(samples, split.is_in(tested) & ~is_augmented())
        if len(test):
            rounds.append(Round("+".join(tested), train, test))
    return rounds


@dataclass(frozen=True)
class Plan:
    """A manifest's usable, labelled rows, and the rounds that its splits ask for."""

    manifest: Manifest
    roles: Roles
    rounds: list[Round]
    notes: list[str]


def plan_splits(
    manifest: Manifest,
    choice: SplitChoice,
    *,
    fitting: bool = True,
    labelled: Callable[..., tuple[Manifest, list[str]]] = labelled_rows,
) -> Plan:
    manifest = manifest.usable()
    roles = find_roles(manifest, choice, fitting=fitting)
    taught = {"training": roles.train} if fitting else {}
    parts = {"split": roles.test} if roles.folds else taught | {"test": roles.test}
    notes = []
    for part, names in parts.items():
        manifest, left_out = labelled(manifest, pl.col("split").is_in(names), part=part)
        notes += left_out
    if roles.unused:
        notes.append(f"Neither trained on nor tested on: {listed(roles.unused)}.")
    if unsplit := manifest.samples["split"].null_count():
        notes.append(f"Left out for lack of a part: {counted(unsplit, 'row')}.")
    manifest = with_label_indices(manifest)
    rounds = split_rounds(manifest.samples, roles)
    if not rounds:
        cause = f"{listed(roles.test)} holds only derivatives, which are never tested on."
        raise not_scorable(manifest, cause, "Run `datakit augment` again on the frozen version.")
    return Plan(manifest, roles, rounds, notes)


def label_notes(manifest: Manifest, rounds: Sequence[Round]) -> list[str]:
    """Name the labels that are on one side only. Refuse rounds that can teach or show nothing."""
    labels, names = label_codes(manifest.samples), manifest.label_map.names
    for each in rounds:
        if len(np.unique(labels[each.train])) < 2:
            cause = f"The training rows for {each.name} have fewer than two labels."
            raise not_scorable(manifest, cause, "A classifier needs two. Check the label column.")
    unseen = np.concatenate(
        [labels[each.test][~np.isin(labels[each.test], labels[each.train])] for each in rounds]
    )
    tested = labels[tested_rows(rounds)]
    if len(unseen) == len(tested):
        cause = "No test label occurs in training: " + listed(names[i] for i in np.unique(unseen))
        raise not_scorable(manifest, f"{cause}.", "Check that the parts spell labels alike.")
    untested = np.setdiff1d(np.concatenate([labels[each.train] for each in rounds]), tested)
    notes = []
    if len(unseen):
        absent = listed(names[index] for index in np.unique(unseen))
        notes.append(f"Absent from training, so wrong in {counted(len(unseen), 'row')}: {absent}.")
    if len(untested):
        notes.append(f"Absent from the test rows: {listed(names[i] for i in untested)}.")
    return notes


def keys_known(samples: pl.DataFrame, rows: Indices, keys: Iterable[str]) -> dict[str, int]:
    """Count, for each key, the rows among these that know it. Keys that none knows are left out."""
    counts = {key: samples.select(key)[rows].select(known_ids(key).count()).item() for key in keys}
    return {key: count for key, count in counts.items() if count}


def with_decided_people(samples: pl.DataFrame, keys: Sequence[str]) -> list[str]:
    """Add the key that joins one person's several ids, wherever signers are kept apart."""
    is_decided = "signer_id" in keys and DECIDED_PERSON in samples
    return [*keys, DECIDED_PERSON] if is_decided else list(keys)


def shared_groups(
    samples: pl.DataFrame,
    rounds: Sequence[Round],
    *,
    also: Sequence[str] = (),
    exact: Sequence[str] = (),
) -> dict[str, float]:
    """Give each key that both sides know the share of test rows whose group was trained on."""
    trained = np.unique(np.concatenate([each.train for each in rounds]))
    keys = keys_known(samples, trained, (*keys_with_values(samples), *also))
    shares = {}
    for key, known in keys_known(samples, tested_rows(rounds), keys).items():
        joined = with_decided_people(samples, [key])
        codes = connected_groups(samples, joined, exact=exact, copies=False)
        seen = sum(np.isin(codes[each.test], codes[each.train]).sum() for each in rounds)
        # Zero says that the key is kept apart, so no crossing is rounded down to it.
        shares[key] = max(rounded(seen / known), 10.0**-DECIMALS) if seen else 0.0
    return shares


def copy_notes(samples: pl.DataFrame, rounds: Sequence[Round]) -> list[str]:
    codes = connected_groups(samples, ())
    copies = sum(int(np.isin(codes[each.test], codes[each.train]).sum()) for each in rounds)
    return [f"Exact copies of training images: {counted(copies, 'test row')}."] if copies else []


def unit_keys(samples: pl.DataFrame, held_out: Sequence[str]) -> tuple[str, ...]:
    """Choose the keys whose groups an interval resamples.

    These are the people or recordings that a protocol holds out, and otherwise the families of
    images, whose rows are right or wrong together.
    """
    wider = tuple(key for key in held_out if key not in FAMILY_KEYS)
    if any(samples.select(known_ids(key).is_not_null().all()).item() for key in wider):
        return wider
    return (*wider, *(key for key in keys_with_values(samples) if key in FAMILY_KEYS))


def unit_codes(samples: pl.DataFrame, keys: Sequence[str]) -> Indices:
    """Number the groups of rows that are linked through `keys`, as copies or as derivatives."""
    links = [connected_groups(samples, with_decided_people(samples, keys)), family_codes(samples)]
    return join_groups(links).astype(np.intp)


def frozen_record(manifest: Manifest) -> VersionRecord | None:
    augmented = manifest.record(AugmentRecord)
    return augmented.version if augmented else manifest.record(VersionRecord)


def describe_design(plan: Plan) -> Design:
    """Measure what a plan keeps apart, and name the frozen version that it comes from."""
    samples, frozen = plan.manifest.samples, frozen_record(plan.manifest)
    promised = (*frozen.keys, *frozen.partial_keys) if frozen else ()
    exact = frozen.distinct if frozen else ()
    shared = shared_groups(samples, plan.rounds, also=promised, exact=exact)
    known = keys_known(samples, tested_rows(plan.rounds), (*keys_with_values(samples), *promised))
    return Design(
        train=plan.roles.train,
        test=plan.roles.test,
        version=frozen.version if frozen else None,
        fingerprint=frozen.fingerprint if frozen else None,
        leaky=frozen.leaky if frozen else False,
        unit=unit_keys(samples, [key for key in known if shared.get(key, 0) < _MOSTLY_SHARED]),
        shared=shared,
    )
