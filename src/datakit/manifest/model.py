"""A manifest in memory: its samples, its metadata and where its media is."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import JsonValue, ValidationError

from datakit.errors import InputError, without_credentials
from datakit.manifest.fingerprints import fingerprint
from datakit.manifest.labels import LabelMap
from datakit.manifest.schema import RAW, SCENE, conform, without_empty
from datakit.runtime.files import local_folder, write_text
from datakit.runtime.formats import FORMAT
from datakit.runtime.paths import LOCAL_FOLDER, may_exist, project_root, url_of, user_folder
from datakit.runtime.settings import Settings, describe_invalid


def absolute(path: Path) -> Path:
    """Make a path absolute without following links, so that `data/raw` stays in its project."""
    return path if url_of(path) else Path(os.path.abspath(path))  # noqa: PTH100


class MediaRoot(Settings):
    """A folder or archive of media.

    `id` names the local file that holds its place on this machine. `relative` leads to it from
    the manifest's folder, and is stored only when both are in one project, or side by side.
    """

    id: str
    relative: str | None = None

    def places(self, directory: Path) -> list[Path]:
        """Where a manifest in `directory` looks for this root, in order."""
        note = directory / LOCAL_FOLDER / self._note_name
        if self.relative is None and not note.is_file():
            note = self._private_note(directory)
        # Unlike `Path.is_file`, this allows for a home folder that cannot be read.
        places = [Path(note.read_text(encoding="utf-8"))] if os.path.isfile(note) else []  # noqa: PTH113
        if self.relative is not None:
            # Always on disk: a manifest from elsewhere must not choose which host is asked.
            places.append(absolute(absolute(directory) / self.relative))
        return places

    def stored(self, directory: Path, location: Path) -> "MediaRoot":
        """This root as a manifest in `directory` stores it, leaving a local note if it must."""
        directory, location = absolute(directory), absolute(location)
        note = directory / LOCAL_FOLDER / self._note_name
        in_project = location.is_relative_to(project_root(directory) or directory)
        if in_project or location.parent == directory.parent:
            note.unlink(missing_ok=True)
            relative = Path(os.path.relpath(location, directory)).as_posix()
            return MediaRoot(id=self.id, relative=relative)
        if (url := url_of(location)) and without_credentials(url) != url:
            note.unlink(missing_ok=True)
            private = self._private_note(directory)
            private.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_text(private, str(location))
        else:
            write_text(local_folder(directory) / self._note_name, str(location))
        return MediaRoot(id=self.id)

    def _private_note(self, directory: Path) -> Path:
        """The note for a URL with a password or a query, since output folders get passed on."""
        owner = os.fsencode(directory.resolve() / self._note_name)
        return user_folder() / "media" / hashlib.sha256(owner).hexdigest()

    @property
    def _note_name(self) -> str:
        # Encoded, because a manifest from elsewhere must not choose which file is touched.
        return f"media-{self.id.encode().hex()}"


class Record(Settings):
    """What one stage stores in a manifest's metadata, under its own `section`."""

    section: ClassVar[str]


AnyRecord = TypeVar("AnyRecord", bound=Record)


class ManifestInfo(Settings):
    """A manifest's metadata."""

    format: int = FORMAT
    name: str = "dataset"
    label_map: LabelMap = LabelMap()
    media: dict[str, MediaRoot] = {}
    records: dict[str, JsonValue] = {}


@dataclass(frozen=True)
class Manifest:
    """Samples with their metadata. Each method that changes something returns a new manifest.

    `file` is where it was read from, and `places` where each media root may be on this machine.
    """

    samples: pl.DataFrame
    info: ManifestInfo = field(default_factory=ManifestInfo)
    file: Path | None = None
    places: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "samples", conform(self.samples))

    def __len__(self) -> int:
        return self.samples.height

    @property
    def label_map(self) -> LabelMap:
        return self.info.label_map

    @property
    def inputs(self) -> tuple[Path, ...]:
        """Its file and every place of its media, on which no output may land."""
        places = (place for each in self.places.values() for place in each)
        return (*filter(None, [self.file]), *places)

    @property
    def has_inferred_scenes(self) -> bool:
        """Whether `link` filled `scene_id`. Some datasets record a column of that name."""
        found = self.info.records.get("scenes")
        scenes = self.samples[SCENE].drop_nulls().unique()
        if scenes.is_empty() or scenes.dtype != pl.String:
            return False
        is_named_by_link = scenes.is_in(("scene-" + self.samples["sample_id"]).implode()).any()
        return is_named_by_link or (isinstance(found, dict) and bool(found.get("scenes")))

    def with_samples(self, samples: pl.DataFrame) -> Self:
        """Replace the rows, and keep the metadata.

        Args:
            samples: The new rows. Core columns that they lack are added as nulls.

        Returns:
            A new manifest.

        Raises:
            InputError: If a core column holds values of the wrong type.
        """
        return replace(self, samples=samples)

    def filter(self, *conditions: pl.Expr | pl.Series) -> Self:
        return self.with_samples(self.samples.filter(*conditions))

    def taken(self, rows: NDArray[np.int64]) -> Self:
        """Select these rows, in this order."""
        return self.with_samples(without_empty(self.samples)[rows])

    def rows_of(self, some: "Manifest") -> NDArray[np.int64]:
        """The row here of each sample of a manifest that was made from this one."""
        rows = self.samples.select("sample_id", number=pl.int_range(pl.len())).unique("sample_id")
        found = some.samples.select("sample_id").join(rows, "sample_id", maintain_order="left")
        return found["number"].to_numpy()

    def usable(self) -> Self:
        """Leave out the samples that were set aside."""
        return self.filter(pl.col("excluded_reason").is_null())

    def with_label_map(self, label_map: LabelMap) -> Self:
        """Store the map, and fill `label_index` through it."""
        samples = label_map.apply(self.samples, file=str(self.file or self.info.name))
        return self.with_samples(samples)._with_info(label_map=label_map)

    def with_classes(self, names: tuple[str, ...]) -> Self:
        """Number the labels by `names`. The aliases are kept, but not applied again."""
        label_map = self.label_map.model_copy(update={"names": names})
        numbered = self.with_label_map(label_map.model_copy(update={"aliases": {}}))
        return numbered._with_info(label_map=label_map)

    def record(self, kind: type[AnyRecord]) -> AnyRecord | None:
        """Read what a stage stored in the metadata.

        Args:
            kind: The record's class, such as `ingest.IngestRecord`.

        Returns:
            The record, or `None` if that stage has not run.

        Raises:
            InputError: If the stored record is damaged.
        """
        if kind.section not in self.info.records:
            return None
        try:
            return kind.model_validate(self.info.records[kind.section])
        except ValidationError as error:
            raise InputError(
                f"Its {kind.section!r} metadata is damaged: {describe_invalid(error)}",
                remedy="Restore the file from git, or write it again.",
                file=self.file,
            ) from error

    def with_record(self, record: Record) -> Self:
        stored = record.model_dump(mode="json")
        return self._with_info(records={**self.info.records, record.section: stored})

    def without_record(self, kind: type[Record]) -> Self:
        kept = {name: value for name, value in self.info.records.items() if name != kind.section}
        return self._with_info(records=kept)

    def with_media(self, location: Path, *, root: str = RAW) -> Self:
        """Say where a media root is on this machine."""
        located = replace(self, places={**self.places, root: (absolute(location),)})
        if root in self.info.media:
            return located
        content = fingerprint(self.samples.select("sample_id", "sha256"), root)
        return located._with_info(media={**self.info.media, root: MediaRoot(id=content[:16])})

    def media_path(self, root: str = RAW) -> Path:
        """The folder or archive that a root's paths are relative to."""
        places = self.places.get(root, ())
        for place in places:
            if may_exist(place):
                return place
        tried = ", ".join(map(str, places)) or "nowhere, as no place is recorded on this machine"
        raise InputError(
            f"Its {root} media was not found. Tried: {tried}.",
            remedy="Give the dataset's folder or archive with --media."
            if root == RAW
            else "Run the command that wrote this manifest again, or `dvc pull`.",
            file=self.file or self.info.name,
        )

    def _with_info(self, **changes: object) -> Self:
        return replace(self, info=self.info.model_copy(update=changes))
