"""What a manifest must be like to be frozen, and to follow an earlier version."""

import numpy as np
import polars as pl

from datakit.errors import InputError
from datakit.manifest import LabelMap, Manifest, is_augmented
from datakit.runtime import counted, listed
from datakit.splits.keys import shown_names
from datakit.splits.ordering import id_order
from datakit.splits.pool import label_pairs
from datakit.splits.settings import SplitSettings
from datakit.splits.versions.identity import UNMATCHED, match_samples, matched
from datakit.splits.versions.record import VersionRecord, number_of
from datakit.splits.versions.withdrawals import Withdrawals

# Settings that decided the first deal, and that a minor version therefore cannot honour anew.
_DECISIVE = (
    *("shares", "leave_one_out", "adopt", "seed", "leaky"),
    *("balance", "min_signers", "cover", "complete_signers"),
)
_FORMS = {
    "sha256": "^[0-9a-fA-F]{64}$",
    "pixel_sha256": "^[0-9a-fA-F]{64}$",
    "source_basis": "^(recorded|traced|similar)$",
    "signer_basis": "^(recorded|traced)$",
}


def freezable(samples: pl.DataFrame) -> pl.DataFrame:
    """The samples in the order of their ids, unless the gate would reject any split of them."""
    if samples.select(is_augmented().any()).item():
        raise InputError(
            "This manifest is already augmented.",
            remedy="Split the manifest that it was made from, and augment the new version.",
        )
    if not samples["sample_id"].is_sorted():
        samples = samples[id_order(samples["sample_id"])]
    ids = samples["sample_id"]
    if ids.has_nulls():
        cause = f"{counted(ids.null_count(), 'row')} lack a sample_id."
        raise InputError(cause, remedy="Give every row an id of its own.")
    if len(repeated := ids.filter(ids == ids.shift()).unique(maintain_order=True)):
        cause = f"Several rows have the same sample_id: {listed(repeated)}."
        raise InputError(cause, remedy="Give every row an id of its own, or remove the repeats.")
    for column, pattern in _FORMS.items():
        if len(odd := samples[column].filter(~samples[column].str.contains(pattern))):
            raise InputError(
                f"The column {column} holds {odd[0]!r}, which does not match {pattern}.",
                remedy="Correct the values, or rename the column if it means something else.",
            )
    return samples


def labelled(manifest: Manifest, earlier: LabelMap | None) -> Manifest:
    """The manifest with a map of all its labels, in which no earlier class is renumbered."""
    own = manifest.label_map
    occurring = label_pairs(manifest.samples.select("label", "labels"))["label"].unique()
    # Without aliases, which would translate a label that is already translated.
    names = LabelMap(names=tuple(dict.fromkeys((earlier or own).names + own.names))).extended(
        occurring
    )
    spellings = occurring.to_frame().sort("label")
    if len(
        twins := spellings.filter(pl.first().str.normalize("NFC").str.strip_chars().is_duplicated())
    ):
        raise InputError(
            f"Labels differ only in Unicode form or outer spaces: "
            f"{listed(map(ascii, twins['label']))}.",
            remedy="Spell each label one way.",
        )
    label_map = names.model_copy(update={"aliases": own.aliases})
    info = manifest.info.model_copy(update={"label_map": label_map})
    return Manifest(names.apply(manifest.samples), info, manifest.file, manifest.places)


def next_number(latest: VersionRecord | None, settings: SplitSettings) -> tuple[int, int]:
    """The number that a new version would get. A new deal needs a new major number."""
    if latest is None:
        return settings.major or 1, 0
    major, minor = number_of(latest.version)
    if settings.major is not None and settings.major > major:
        return settings.major, 0
    afresh = f"--major {major + 1} (in params.yaml, major: {major + 1})"
    if settings.major is not None and settings.major < major:
        raise InputError(
            f"Major version {settings.major} was followed by v{latest.version}, and is closed.",
            remedy=f"Leave `major` out to add to v{latest.version}, or deal afresh with {afresh}.",
        )
    if changes := _changed_settings(latest, settings):
        raise InputError(
            f"v{latest.version} was frozen with other settings: {'; '.join(changes)}.",
            remedy=f"Keep its settings, or deal afresh as v{major + 1}.0 with {afresh}. Scores on "
            "different major versions are not comparable.",
        )
    return major, minor + 1


def _changed_settings(latest: VersionRecord, settings: SplitSettings) -> list[str]:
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


def require_present(latest: Manifest, samples: pl.DataFrame, withdrawals: Withdrawals) -> None:
    """Stop if frozen samples that nobody withdrew are gone or unreadable: a partial download."""
    frozen = latest.samples.filter(~withdrawals.matches(latest.samples))
    matches = match_samples(samples, frozen)
    is_damaged = matched(samples["excluded_reason"], matches).is_not_null() & (
        matched(samples["sha256"], matches).ne_missing(frozen["sha256"])
    )
    absent = frozen.filter(np.logical_or(matches == UNMATCHED, is_damaged.to_numpy()))
    # Deleting one of two identical files loses nothing.
    present = samples["sha256"].filter(samples["excluded_reason"].is_null()).implode()
    absent = absent.drop_nulls("split").filter(~pl.col("sha256").is_in(present).fill_null(False))
    if absent.height:
        raise InputError(
            f"It lacks {counted(absent.height, 'frozen sample')}, absent or unreadable: "
            f"{listed(shown_names(absent))}.",
            remedy="If the download is partial, complete it. If they are meant to go, record that "
            f"with `datakit withdraw {latest.file} --sample ID`, or deal afresh with --major.",
        )
