"""What a manifest and its settings must satisfy to become the next version."""

from collections.abc import Sequence

import polars as pl

from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.manifest.ids import GROUP_KEYS
from datakit.manifest.labels import LabelMap, label_form
from datakit.manifest.schema import BASES, NOT_SHA256, conform, is_augmented, without_empty
from datakit.runtime.text import counted, listed
from datakit.splits.keys import crosses, shown_names
from datakit.splits.pool import id_order, label_pairs
from datakit.splits.settings import SplitSettings
from datakit.splits.versions.diff import UNMATCHED, match_samples, matched
from datakit.splits.versions.record import VersionRecord, number_of
from datakit.splits.versions.withdrawals import Withdrawals

_MALFORMED = {
    **{n: (pl.col(n).str.contains(NOT_SHA256), "SHA-256") for n in ("sha256", "pixel_sha256")},
    **{n: (~pl.col(n).is_in(words), " or ".join(words)) for n, words in BASES.items()},
}


def freezable(samples: pl.DataFrame) -> pl.DataFrame:
    """Sort the samples by id, and refuse those whose ids or hashes the gate would reject."""
    if samples.select(is_augmented().any()).item():
        raise InputError(
            "This manifest is already augmented.",
            remedy="Split the manifest that it was made from, and augment the new version.",
        )
    if not samples["sample_id"].is_sorted():
        # Rows are gathered several times faster from one chunk than from a file's many.
        samples = without_empty(samples).rechunk()
        samples = conform(samples[id_order(samples["sample_id"])])
    ids = samples["sample_id"]
    if ids.has_nulls():
        cause = f"The sample_id is missing in {counted(ids.null_count(), 'row')}."
        raise InputError(cause, remedy="Give every row an id of its own.")
    if len(repeated := ids.filter(ids == ids.shift()).unique(maintain_order=True)):
        cause = f"Several rows have the same sample_id: {listed(repeated)}."
        raise InputError(cause, remedy="Give every row an id of its own, or remove the repeats.")
    for column, (is_odd, wanted) in _MALFORMED.items():
        if len(odd := samples.select(column).filter(is_odd)[column]):
            raise InputError(
                f"The column {column} holds {odd[0]!r}, which is not {wanted}.",
                remedy="Correct the values, or rename the column if it means something else.",
            )
    return samples


def labelled(manifest: Manifest, earlier: LabelMap | None) -> Manifest:
    """Give the manifest a map of all its labels, in which no earlier class is renumbered."""
    samples, own = manifest.samples, manifest.label_map
    if own.sequences:
        letters = dict.fromkeys((*(earlier.names if earlier else ()), *own.names))
        alphabet = LabelMap(names=tuple(letters), sequences=True)
        return manifest.with_label_map(alphabet.extended(samples["label"].unique()))
    occurring = label_pairs(samples.select("label", "labels"))["label"].unique().sort()
    forms = _forms(occurring)
    if len(twins := occurring.filter(forms.is_duplicated())):
        raise InputError(
            f"Labels differ only in Unicode form or outer spaces: {listed(map(ascii, twins))}.",
            remedy="Spell each label one way.",
        )
    if not forms.equals(occurring):
        # Otherwise a table that is saved another way would give every class a new number.
        several = pl.col("labels").list.eval(label_form(pl.element()))
        samples = samples.with_columns(label_form(pl.col("label")), several)
    ordered = (*(earlier.names if earlier else ()), *_forms(pl.Series(own.names, dtype=pl.String)))
    names = LabelMap(names=tuple(dict.fromkeys(ordered))).extended(forms).names
    return manifest.with_samples(samples).with_classes(names)


def _forms(labels: pl.Series) -> pl.Series:
    return labels.to_frame().select(label_form(pl.first())).to_series()


# Settings that decided the first assignment, and that a minor version therefore cannot honour anew.
_DECISIVE = (
    *("shares", "leave_one_out", "adopt", "seed", "leaky"),
    *("balance", "min_signers", "cover", "complete_signers"),
)


def next_number(latest: VersionRecord | None, settings: SplitSettings) -> tuple[int, int]:
    """The number that a new version would get. Splitting afresh needs a new major number."""
    if latest is None:
        return settings.major or 1, 0
    major, minor = number_of(latest.version)
    if settings.major is not None and settings.major > major:
        return settings.major, 0
    anew = afresh(latest)
    if settings.major is not None and settings.major < major:
        raise InputError(
            f"Major version {settings.major} was followed by v{latest.version}, and is closed.",
            remedy=f"Leave `major` out to add to v{latest.version}, or split afresh with {anew}.",
        )
    if changes := changed_settings(latest, settings):
        raise InputError(
            f"v{latest.version} was frozen with other settings: {'; '.join(changes)}.",
            remedy=f"Keep its settings, or split afresh as v{major + 1}.0 with {anew}. Scores on "
            "different major versions are not comparable.",
        )
    return major, minor + 1


def afresh(latest: VersionRecord) -> str:
    """Word the option that asks for the next major version."""
    major = number_of(latest.version)[0] + 1
    return f"--major {major} (in params.yaml, major: {major})"


def changed_settings(latest: VersionRecord, settings: SplitSettings) -> list[str]:
    pairs = {name: (getattr(latest.settings, name), getattr(settings, name)) for name in _DECISIVE}
    if settings.by is not None:
        pairs["by"] = (latest.keys + latest.partial_keys, settings.by)
    return [
        f"{'ratios' if name == 'shares' else name} was {_shown(old)} and is now {_shown(new)}"
        for name, (old, new) in pairs.items()
        if (set(old) != set(new) if isinstance(old, tuple) else old != new)
    ]


def _shown(value: object) -> str:
    if isinstance(value, dict):
        if "fold0" in value and "train" not in value:
            return f"{len(value)} folds"
        value = tuple(f"{name}={number:g}" for name, number in value.items())
    return (",".join(value) or "none") if isinstance(value, tuple) else str(value).lower()


_VALUES = ("label", "group")


def require_columns(latest: Manifest, samples: pl.DataFrame) -> None:
    """Stop if every label or every hash is gone, as when a --column was left out this time."""
    for columns in (["label", "labels"], ["sha256"]):
        had, has = (
            any(rows[name].count() for name in columns) for rows in (latest.samples, samples)
        )
        if had and not has:
            raise InputError(
                f"No sample has a {columns[0]}, and those of the version before do.",
                remedy=f"Name its column with --column {columns[0]}=HEADER, or split afresh "
                "without it with --major.",
            )


def require_same_keys(record: VersionRecord, samples: pl.DataFrame) -> None:
    """Stop if a split made without `by` leaks through a key that has gained values since."""
    for key in (k for k in GROUP_KEYS if k not in (*record.keys, *record.partial_keys)):
        if crosses(samples, key, exact=key in record.distinct):
            raise InputError(
                f"{key} had no values when this split was made, and its groups cross the parts.",
                remedy=f"Keep them whole in a major version with {afresh(record)}, or keep the "
                f"old promise with --by {','.join((*record.keys, *record.partial_keys))}.",
            )


def require_present(latest: Manifest, samples: pl.DataFrame, withdrawals: Withdrawals) -> None:
    """Stop if frozen samples that nobody withdrew are gone or unreadable: a partial download."""
    frozen = latest.samples.filter(~withdrawals.matches(latest.samples))
    matches = match_samples(samples, frozen)
    is_aside = samples["excluded_reason"].is_not_null()
    is_unread = (
        matched(is_aside & samples["sha256"].is_null(), matches) & frozen["sha256"].is_not_null()
    )
    absent = frozen.filter(is_unread | pl.Series(matches == UNMATCHED)).drop_nulls("split")
    # Deleting one of two identical files loses nothing, and a rejected clip yields no cuts.
    has_copy = pl.col("sha256").is_in(samples["sha256"].filter(~is_aside).implode())
    is_rejected = pl.col("parent_id").is_in(samples["sample_id"].filter(is_aside).implode())
    absent = absent.filter(~(has_copy | is_rejected).fill_null(False))
    if absent.height:
        raise InputError(
            f"It lacks {counted(absent.height, 'frozen sample')}, absent or unreadable: "
            f"{listed(shown_names(absent))}.",
            remedy="If the download is partial, complete it. If they are meant to go, record that "
            f"with `datakit withdraw {latest.file} --sample ID`, or split afresh with --major.",
        )


def require_same_files(latest: Manifest, samples: pl.DataFrame) -> None:
    """Stop if frozen ids have passed to other files, and no hash tells which sample is which."""
    if not (latest.samples["sha256"].has_nulls() and samples["path"].count()):
        return
    old, new = (
        rows.filter(pl.col("row").is_null(), pl.col("path").is_unique())
        for rows in (latest.samples.select("sample_id", "path", "row", "sha256"), samples)
    )
    moved = (
        old.filter(pl.col("sha256").is_null())
        .join(new.select("path", new_id="sample_id"), "path", maintain_order="left")
        .filter(pl.col("sample_id") != pl.col("new_id"))
        .join(samples.select("sample_id"), "sample_id", how="semi", maintain_order="left")
    )
    if moved.height:
        raise InputError(
            f"The ids of {counted(moved.height, 'frozen file')} now name other files, as when "
            f"rows are numbered anew: {listed(moved['path'])}.",
            remedy="Give each file the id that it had, or split afresh with --major.",
        )


def require_same_rows(latest: Manifest, samples: pl.DataFrame, keys: Sequence[str]) -> None:
    """Stop if a table without hashes or paths was renumbered, so that ids name other rows.

    A correction takes values out of the table, while a renumbering only hands them to other ids.
    """
    keys = [key for key in keys if key in samples and key not in ("sample_id", "label")]
    bare = latest.samples.filter(pl.col("sha256").is_null(), pl.col("path").is_null())
    if not keys or bare.is_empty():
        return
    group = pl.struct(pl.col(keys).cast(pl.String))
    old, new = (rows.select("sample_id", "label", group=group) for rows in (bare, samples))
    same = old.join(new, "sample_id", how="semi", maintain_order="left")
    now = same.select("sample_id").join(new, "sample_id", maintain_order="left")
    is_regrouped = same["group"].ne_missing(now["group"])
    given_up = same.filter(is_regrouped | same["label"].ne_missing(now["label"]))
    moved = now.filter(is_regrouped).join(
        given_up, _VALUES, how="semi", nulls_equal=True, maintain_order="left"
    )
    # Values that are gone from the whole table count twice, as no new id has taken them.
    if moved.height and moved.height > _lacking(same, now) + _lacking(same, new):
        raise InputError(
            "Frozen ids now have the group and the label of other rows, as when rows are "
            f"numbered anew: {listed(moved['sample_id'])}.",
            remedy="Give each row the id that it had, or split afresh with --major. If groups "
            "were mixed up, freeze them under new names first, and then under the right ones.",
        )


def _lacking(old: pl.DataFrame, new: pl.DataFrame) -> int:
    """How many old rows have no new one of their own with the same values."""
    signed = pl.concat([old.select(*_VALUES, sign=1), new.select(*_VALUES, sign=-1)])
    return int(signed.group_by(_VALUES).sum()["sign"].clip(0).sum())
