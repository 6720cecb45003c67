"""DICOM's patient, study and series as group keys. Manifests go into git, so they are hashed."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from datakit.errors import InputError
from datakit.ingest.inventory import Inventory
from datakit.ingest.paths.names import words
from datakit.media.dicom import Identity, read_identities
from datakit.runtime.pseudonyms import dataset_pseudonyms
from datakit.runtime.text import counted

PATIENT, STUDY, SERIES = "dicom_patient_id", "dicom_study_id", "dicom_series_id"
BURNED_IN = "may_show_text"


def with_dicom_keys(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    """Make each file's patient its `signer_id`, and its study or else series its `recording_id`.

    Ids that a table or a pattern gave stay, and the header's go beside them.
    """
    identities = read_identities(inventory.store, samples["path"].unique().sort().to_list())
    if not any(map(any, identities.values())):
        return samples
    rows = [(path, i.patient, i.study, i.series, i.may_show_text) for path, i in identities.items()]
    schema = dict.fromkeys(("path", "patient", "study", "series"), pl.String)
    ids = pl.DataFrame(rows, {**schema, BURNED_IN: pl.Boolean}, orient="row")
    _refuse_names_in_paths(inventory, identities)
    key = dataset_pseudonyms(inventory.store.path)
    hashed = {PATIENT: ids["patient"], STUDY: ids["study"], SERIES: ids["series"]}
    ids = ids.select("path", BURNED_IN, **{name: key.column(c) for name, c in hashed.items()})
    samples = samples.drop(*hashed, BURNED_IN, strict=False)
    samples = samples.join(ids, on="path", how="left", maintain_order="left")
    samples = _without_folders_as_classes(inventory, samples)
    if not _has(samples, "recording_id"):
        samples = samples.with_columns(recording_id=pl.coalesce(STUDY, SERIES))
    if not _has(samples, "signer_id"):
        samples = samples.with_columns(signer_id=PATIENT).drop(PATIENT)
    patients, studies = (ids[name].drop_nulls().n_unique() for name in (PATIENT, STUDY))
    inventory.notes.append(
        f"The DICOM headers name {counted(patients, 'patient')} in {counted(studies, 'visit')}."
        f" Their ids are stored as hashes under the key {key.key_id}."
    )
    return samples


def _refuse_names_in_paths(inventory: Inventory, identities: Mapping[str, Identity]) -> None:
    named = sum(_is_in_path(identity, path) for path, identity in identities.items())
    if named and not inventory.settings.names_in_paths:
        raise InputError(
            f"The path of {counted(named, 'file')} holds its patient's name or date of birth, as"
            " the DICOM header gives it. Manifests and reports show every path.",
            remedy="Rename those files or folders. If the names are made up or may be shared, add"
            " --names-in-paths.",
            file=inventory.store.path,
        )


def _has(samples: pl.DataFrame, column: str) -> bool:
    return column in samples and samples[column].count() > 0


def _without_folders_as_classes(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    """Drop the labels where they are folders that each hold one patient, study or series."""
    person = pl.coalesce(PATIENT, STUDY, SERIES)
    is_folder = pl.col("path").str.split("/").list.contains(pl.col("label"))
    folders = samples.drop_nulls("label").group_by("label")
    own = folders.agg(is_own=(is_folder & person.is_not_null()).all() & (person.n_unique() == 1))
    # Scanners number their series, so a few folder names recur between patients by chance.
    if 10 * own["is_own"].sum() <= 9 * own.height:
        return samples
    inventory.notes.append("Each folder holds one patient's scans, so folders are not classes.")
    return samples.with_columns(label=pl.lit(None, pl.String))


def _is_in_path(identity: Identity, path: str) -> bool:
    def spelled(text: str) -> Sequence[str]:
        return words(re.sub(r"(?<=\d)[-_.](?=\d\d(?!\d))", "", text))

    found = set(spelled(path))
    return any(parts and found.issuperset(parts[:2]) for parts in map(spelled, identity.personal))
