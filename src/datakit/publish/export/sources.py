"""The frozen versions behind an export: finding them, and holding each to the gate."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from datakit import checks, splits
from datakit.checks.gate import check_version
from datakit.checks.output import report_text
from datakit.errors import CheckFailed, InputError
from datakit.manifest import Manifest
from datakit.manifest.fingerprints import fingerprint
from datakit.manifest.labels import natural_order
from datakit.manifest.storage import read_manifest
from datakit.publish.datasheet.evidence import current_dataset, project_of
from datakit.publish.datasheet.versions import strictness
from datakit.publish.export.record import Config, hub_split
from datakit.runtime.files import local_folder, write_json
from datakit.runtime.outputs import LISTING
from datakit.runtime.parsing import parse_json
from datakit.runtime.paths import LOCAL_FOLDER, project_root
from datakit.runtime.text import listed
from datakit.splits.versions.folder import is_split_folder, listed_versions
from datakit.splits.versions.record import VersionRecord

LEAVE_OUT = "To drop an earlier version from the output folder, add --replace."
_NOTE = "sources.json"
# Where split folders lie below a folder of them, a dataset's manifests or a project.
_SPLIT_FOLDERS = ("*", "splits/*", "manifests/*/splits/*")


@dataclass(frozen=True)
class Source:
    """A verified version, with withdrawn samples set aside."""

    path: Path
    manifest: Manifest
    record: VersionRecord

    @property
    def scheme(self) -> str:
        return _scheme(self.path.parent)

    @property
    def name(self) -> str:
        return f"{self.scheme}-v{self.record.version}"

    @property
    def dataset(self) -> str:
        place = project_of(self.path)
        return place[1] if place else self.manifest.info.name

    @property
    def keys(self) -> tuple[str, ...]:
        return (*self.record.keys, *self.record.partial_keys)

    @cached_property
    def usable(self) -> Manifest:
        return _in_a_split(self.manifest)

    @cached_property
    def selection(self) -> str:
        return selection_of(self.manifest, self.record)

    @cached_property
    def as_frozen(self) -> Manifest:
        return read_manifest(self.path)

    @property
    def withdrawn(self) -> int:
        return self.as_frozen.samples["split"].count() - len(self.usable)

    def report(self, *, is_carried: bool = False) -> checks.CheckReport:
        """The gate's report, if it passes.

        A withdrawal may empty a fold or a class, and cannot make a leak. It must never keep a
        version from being published without those samples, so then the version as frozen counts.
        For the same reason, a config that is only carried over is not held to today's ids.
        """
        if not len(self.usable):
            cause = "All of its samples were withdrawn."
            raise CheckFailed(cause, remedy=LEAVE_OUT, file=self.path)
        for version in (self.manifest, self.as_frozen):
            report = check_version(version)
            if is_carried:
                report = report.without("current")
            if report.passed:
                # It is published, and must not change with the manifest beside the version.
                return report.without("current")
        raise CheckFailed(
            f"It fails the gate, so it is not exported.\n{report_text(report)}",
            remedy=f"Freeze a split that passes `datakit check`. {LEAVE_OUT}",
            file=self.path,
        )


def _in_a_split(version: Manifest) -> Manifest:
    return version.usable().filter(pl.col("split").is_not_null())


def selection_of(version: Manifest, record: VersionRecord) -> str:
    """A hash of the rows that are not withdrawn, which changes with each withdrawal."""
    return fingerprint(_in_a_split(version).samples, record.fingerprint)


def _scheme(folder: Path) -> str:
    return re.sub(r"[^\w.-]+", "-", folder.name).strip("._-") or "split"


def open_source(path: Path, *, media: Path | None = None) -> Source:
    manifest = splits.open_manifest(path, media=media)
    record = manifest.record(VersionRecord)
    if record is None or manifest.file is None:
        raise InputError(
            "Only a frozen version is published, and this is not one.",
            remedy="Freeze one with `datakit split MANIFEST --out DIR`, and export DIR.",
            file=path,
        )
    # Links are not followed: they could lead out of the project, and away from its withdrawals.
    return Source(Path(os.path.normpath(manifest.file.absolute())), manifest, record)


def open_sources(
    paths: Sequence[Path], *, media: Path | None, all_versions: bool
) -> tuple[list[Source], list[str]]:
    """The versions that `paths` name, and the leaky schemes passed over in a folder of several."""
    sources, skipped = [], []
    for path in paths:
        dataset = None if is_split_folder(path) else current_dataset(path)
        below = path / "manifests" / dataset if dataset else path
        found = [] if is_split_folder(path) else _split_folders(below)
        opened = [open_source(place, media=media) for place in found or [path]]
        if found and not all(source.record.leaky for source in opened):
            skipped += [source.scheme for source in opened if source.record.leaky]
            opened = [source for source in opened if not source.record.leaky]
        # The first becomes the default config, so the strictest scheme leads.
        sources += sorted(opened, key=lambda s: strictness(s.keys), reverse=True)
    if all_versions:
        folders = dict.fromkeys(source.path.parent for source in sources)
        files = [f / entry.file_name for f in folders for entry in listed_versions(f)]
        sources += [open_source(file, media=media) for file in files]
    sources = list({source.path: source for source in sources}.values())
    _refuse_name_clashes(sources)
    return sources, skipped


def _split_folders(path: Path) -> list[Path]:
    return sorted(
        found.parent for each in _SPLIT_FOLDERS for found in path.glob(f"{each}/{LISTING}")
    )


def _refuse_name_clashes(sources: Sequence[Source]) -> None:
    seen: dict[str, Source] = {}
    for source in sources:
        if (other := seen.setdefault(source.name.casefold(), source)) is not source:
            raise InputError(
                f"It would have the config name {source.name}, and so would {other.path}.",
                remedy="Rename one of the split folders, or export them to two folders.",
                file=source.path,
            )
        names = natural_order(source.usable.samples["split"].unique())
        if len({hub_split(name).casefold() for name in names}) < len(names):
            raise InputError(
                f"Its parts ({listed(names)}) do not all differ in their letters and digits.",
                remedy="Freeze a new major version with plainer part names.",
                file=source.path,
            )


def note_files(export: Path, files: Mapping[str, Path | None], *, final: Path) -> None:
    """Remember, for this machine alone, where an export's inputs are from its `final` place."""
    places = {name: os.path.relpath(file, final.resolve()) for name, file in files.items() if file}
    write_json(local_folder(export) / _NOTE, places)


def noted_files(export: Path) -> dict[str, Path]:
    """Each config's frozen version by the config's name, and any `key` and `answers` file."""
    note = export / LOCAL_FOLDER / _NOTE
    places = parse_json(note.read_bytes(), file=note) if note.is_file() else {}
    return {name: Path(os.path.normpath(export.resolve() / at)) for name, at in places.items()}


def find_source(
    export: Path, config: Config, *, near: Sequence[Source] = (), media: Path | None = None
) -> Source | None:
    """The version behind a config: where the export noted it, beside `near` or in its project."""
    places = [noted] if (noted := noted_files(export).get(config.name)) else []
    roots = dict.fromkeys(r for s in near for r in (s.path.parents[1], project_root(s.path)) if r)
    folders = (f for root in roots for f in _split_folders(root) if _scheme(f) == config.scheme)
    places += [folder / f"v{config.version}.parquet" for folder in folders]
    for place in filter(Path.is_file, dict.fromkeys(places)):
        source = open_source(place, media=media)
        if source.record.fingerprint == config.version_fingerprint:
            return source
    return None
