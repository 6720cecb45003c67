"""Open what is to be reviewed: an audit's folder or a manifest, with the evidence beside it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from datakit.auditing import folder as audit_files
from datakit.errors import InputError
from datakit.lineage.decisions import DECISIONS_FILE, SampleNames, find_decisions
from datakit.lineage.linkers import LINKS
from datakit.manifest import Manifest
from datakit.manifest.schema import TRAIN, split_sizes
from datakit.runtime.paths import project_root
from datakit.splits import open_manifest
from datakit.splits.reasons import WITHDRAWN
from datakit.splits.versions.record import VersionRecord
from datakit.tables.reading import read_json, read_table

_LINKS_SUFFIX = ".links.parquet"


@dataclass(frozen=True)
class Dataset:
    """The samples under review. `summary` is an audit's, and empty for a bare manifest."""

    manifest: Manifest
    decisions: Path
    audit_folder: Path | None
    summary: dict[str, Any]

    @classmethod
    def open(cls, path: Path, *, media: Path | None, decisions: Path | None) -> Self:
        path, summary = path.absolute(), {}
        is_audit = audit_files.holds_an_audit(path)
        if is_audit:
            if not (path / audit_files.SUMMARY).exists():
                raise InputError("Its audit did not finish.", remedy="Audit again.", file=path)
            if decisions:
                remedy = f"Leave out --decisions: an audit reads {DECISIONS_FILE} in its folder."
                raise InputError("This is an audit.", remedy=remedy, file=path)
            summary = read_json(path / audit_files.SUMMARY)
        elif path.is_dir() and not any(path.glob("v*.parquet")):
            remedy = "Run `datakit audit` on the dataset, and review the folder that it writes."
            raise InputError("This is neither an audit nor a manifest.", remedy=remedy, file=path)
        manifest = open_manifest(path / audit_files.MANIFEST if is_audit else path, media=media)
        if not manifest.samples["pixel_sha256"].count():
            remedy = "Audit or ingest the dataset together with its images or videos."
            raise InputError("It has no pictures to look at.", remedy=remedy, file=path)
        manifest.media_path()
        decisions = path / DECISIONS_FILE if is_audit else decisions or _decisions_of(manifest)
        return cls(manifest, decisions.absolute(), path if is_audit else None, summary)

    @property
    def samples(self) -> pl.DataFrame:
        return self.manifest.samples

    @cached_property
    def names(self) -> SampleNames:
        return SampleNames(self.samples)

    @cached_property
    def splits(self) -> list[str]:
        """The published splits, or none where there are not two."""
        names = list(split_sizes(self.samples))
        return names if len(names) > 1 else []

    @cached_property
    def is_held_out(self) -> NDArray[np.bool_]:
        return self.samples["split"].is_in(set(self.splits) - {TRAIN}).fill_null(False).to_numpy()

    @cached_property
    def is_shown(self) -> NDArray[np.bool_]:
        """Whether each sample may be looked at. A withdrawn one never is."""
        is_withdrawn = pl.col("excluded_reason").eq_missing(WITHDRAWN)
        is_shown = pl.col("pixel_sha256").is_not_null() & ~is_withdrawn
        return self.samples.select(is_shown).to_series().to_numpy()

    @cached_property
    def is_aside(self) -> NDArray[np.bool_]:
        """Whether each sample was set aside, by a decision or otherwise, when it was written."""
        return self.samples["excluded_reason"].is_not_null().to_numpy()

    @cached_property
    def _rows(self) -> dict[str, int]:
        ids = self.samples["sample_id"].filter(self.is_shown)
        return dict(zip(ids.to_list(), np.flatnonzero(self.is_shown).tolist(), strict=True))

    def __contains__(self, sample_id: str) -> bool:
        return sample_id in self._rows

    def row(self, sample_id: str) -> int:
        if sample_id not in self:
            raise InputError(f"There is no sample {sample_id!r}.", remedy="Reload the page.")
        return self._rows[sample_id]

    @cached_property
    def links(self) -> pl.DataFrame:
        """The links that were written with the manifest, or with its source, as `LINKS`."""
        own = self.manifest.file.with_suffix(_LINKS_SUFFIX) if self.manifest.file else None
        beside = sorted(self.decisions.parent.glob(f"*{_LINKS_SUFFIX}"))
        file = next((each for each in (own, *beside) if each and each.is_file()), None)
        if file is None:
            return LINKS.to_frame()
        ids, rows = self.samples["sample_id"], pl.int_range(len(self.samples), eager=True)
        ends = pl.col("first", "second").replace_strict(ids, rows, default=None)
        links = read_table(file).select(LINKS.names()).with_columns(ends)
        return links.drop_nulls(["first", "second"]).cast(LINKS)


def _decisions_of(manifest: Manifest) -> Path:
    """The file that `link` reads for this manifest: its project's, or else the one beside it."""
    folder = manifest.file.absolute().parent if manifest.file else Path.cwd()
    project = project_root(folder)
    if found := find_decisions(folder, project and project / "manifests" / manifest.info.name):
        return found
    if manifest.record(VersionRecord):
        raise InputError(
            f"It is a frozen version, and no {DECISIONS_FILE} was found for it.",
            remedy="Name the file that `datakit link` reads with --decisions.",
            file=manifest.file,
        )
    return folder / DECISIONS_FILE
