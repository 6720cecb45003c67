"""What every finding is: a measurement, its lines for the terminal and its report sections."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from datakit import ingest, lineage
from datakit.auditing.against import Comparison
from datakit.auditing.findings.concerns import Concern
from datakit.auditing.leakage import Leakage, measure_leakage
from datakit.auditing.pictures import descriptors_of, read_pictures
from datakit.auditing.repair import Repair
from datakit.auditing.report.gallery import Gallery
from datakit.auditing.settings import AuditSettings
from datakit.checks.report import COPIES
from datakit.errors import InputError
from datakit.ingest.record import Hint
from datakit.manifest import Manifest
from datakit.manifest.schema import DECIDED_PERSON, SCENE
from datakit.runtime.settings import Settings
from datakit.scenes.result import SceneCrossing, Scenes

_CALIBRATION_IMAGES = 150
_KEY_NAMES = {
    COPIES: "exact copies",
    "source_id": "edited copies",
    "lineage_id": "families of near-copies",
    "recording_id": "recordings",
    "signer_id": "signers",
    DECIDED_PERSON: "people with several ids",
}


@dataclass(frozen=True)
class Subject:
    """The dataset under audit, with the work that several findings share.

    Attributes:
        by: The columns that `--by` names.
        manifest: Every sample as published, with its family.
        examined: The split that `leakage` describes: the published one, with its rows that have
            no file, or else a random one.
        linked: The links between samples, or None for a table without media.
        scene_crossings: How each held-out split shares scenes. None where recorded ids decide.
        repair: The split that does not leak. Where none exists, `no_repair` says why.
        comparison: What it shares with the dataset that `--against` names.
    """

    settings: AuditSettings
    by: tuple[str, ...]
    manifest: Manifest
    record: ingest.IngestRecord
    linked: lineage.LinkResult | None
    examined: Manifest
    leakage: Leakage
    scene_crossings: tuple[SceneCrossing, ...] | None = None
    repair: Repair | None = None
    no_repair: str | None = None
    comparison: Comparison | None = None

    @property
    def is_one_set(self) -> bool:
        """Whether it has no splits and is only compared, as a test set, with another dataset."""
        return self.comparison is not None and not self.leakage.published

    @property
    def scenes(self) -> Scenes | None:
        return self.linked.scenes if self.linked else None

    @property
    def shares_scenes(self) -> bool:
        return any(crossing.leaks for crossing in self.scene_crossings or ())

    @property
    def parts_scenes(self) -> bool:
        """Whether a split must be made or changed, with scenes standing in for people."""
        is_needed = self.shares_scenes or bool(self.leakage.leaking) or not self.leakage.published
        return is_needed and self.scene_crossings is not None and self.manifest.has_inferred_scenes

    @cached_property
    def leakage_to_remove(self) -> Leakage:
        """`leakage`, with `scene_id` among its keys where the clean split keeps scenes apart."""
        if not self.parts_scenes or (self.repair and self.repair.summary.one_scene):
            return self.leakage
        keys = [*self.leakage.keys, SCENE]
        return measure_leakage(self.examined, keys, published=self.leakage.published)

    @property
    def protocol(self) -> str:
        """What the examined split is called."""
        return "published" if self.leakage.published else "random"

    @property
    def hints(self) -> list[Hint]:
        """The columns and paths that look like a group key, and were not checked as one."""
        return [hint for hint in self.record.hints if hint.column not in self.leakage.keys]

    @property
    def suspects_people(self) -> bool:
        return any(hint.field == "signer_id" for hint in self.hints)

    @property
    def has_inferred_sources(self) -> bool:
        return "similar" in self.manifest.samples["source_basis"]

    @cached_property
    def calibration(self) -> lineage.Calibration | None:
        """How well copies are found in these images, or None where there are too few."""
        settings = lineage.CalibrateSettings(images=_CALIBRATION_IMAGES, seed=self.settings.seed)
        with suppress(InputError):
            return lineage.calibrate(self.manifest, settings) if self.linked else None
        return None

    @cached_property
    def embeddings(self) -> NDArray[np.float32] | None:
        """The features of `--embed` or `--embeddings` for each row of `manifest`, if either is set.

        A row without a picture has zeros.
        """
        from datakit.scenes.embeddings import pooled_embeddings

        embed, file, samples = self.settings.embed, self.settings.embeddings, self.manifest.samples
        is_seen = samples["pixel_sha256"].is_not_null() & samples["excluded_reason"].is_null()
        if not (embed or file) or not is_seen.any():
            return None
        wanted = np.flatnonzero(is_seen)
        found = pooled_embeddings(self.manifest, wanted, embed=embed, embeddings=file)
        embeddings = np.zeros((len(samples), found.shape[1]), np.float32)
        embeddings[wanted] = found
        return embeddings

    @cached_property
    def pictures(self) -> pl.DataFrame:
        """A row for each sample that has a picture, as `read_pictures` describes it."""
        return read_pictures(self.manifest, self.examined, self.leakage.keys)

    def features(self, pictures: pl.DataFrame) -> NDArray[Any]:
        """The embeddings of these rows of `pictures`, or else their built-in descriptors."""
        if self.embeddings is None:
            return descriptors_of(pictures, self.manifest)
        return self.embeddings.take(pictures["index"].to_numpy(), axis=0)

    def one_for_each_family(self, ids: Sequence[str]) -> list[str]:
        """The first of these pictures from each family, so that copies do not fill a gallery."""
        rows = pl.DataFrame({"sample_id": ids}).join(
            self.pictures.select("sample_id", "family"), "sample_id", maintain_order="left"
        )
        return rows.unique("family", keep="first", maintain_order=True)["sample_id"].to_list()

    def key_name(self, key: str) -> str:
        """A key in plain words. Inferred sources are "copies" only where calibration shows it."""
        if key == "source_id" and not self.has_inferred_sources:
            return "recorded sources"
        if key == "source_id" and not (self.calibration and self.calibration.source_groups):
            return "similar images"
        if key == SCENE and self.manifest.has_inferred_scenes:
            return "inferred scenes"
        return _KEY_NAMES.get(key, key)

    def key_names(self, keys: Iterable[str]) -> str:
        return ", ".join(map(self.key_name, keys))


class Line(NamedTuple):
    """A line of the verdict. One without a topic is a detail of the line before."""

    topic: str
    text: str


@dataclass(frozen=True)
class Section:
    """A part of the report.

    `template` is Jinja, and is escaped. It sees `values`, the `finding`, the `subject`, and the
    macros of report/templates/parts.html as `parts`.
    """

    anchor: str
    title: str
    template: str
    values: dict[str, Any] = field(default_factory=dict)


class Finding(Settings):
    """The answer to one question about a dataset. Each field is a key of `summary.json`."""

    is_inferred: ClassVar[bool] = False
    """Whether its `leaks` rests on likeness alone, and not on copies or recorded ids."""

    runs_aside: ClassVar[bool] = False
    """Whether it is measured on a second thread, which suits a few seconds' work on any dataset."""

    @classmethod
    @abstractmethod
    def measure(cls, subject: Subject) -> Self:
        """Answer the question. Where it does not apply, the fields are empty."""

    @property
    def leaks(self) -> bool:
        """Whether this makes the verdict "leaks", and the exit code 1."""
        return False

    def concerns(self, subject: Subject) -> Iterable[Concern]:
        """What is wrong, worst first, for `findings` in the summary and the top of the report."""
        return ()

    def lines(self, subject: Subject) -> Iterable[Line]:
        """What the terminal says: unless overridden, each concern that is more than a note."""
        important = (each for each in self.concerns(subject) if each.severity != "note")
        return (Line(each.kind.capitalize(), each.message) for each in important)

    def sections(self, subject: Subject, gallery: Gallery) -> Iterable[Section]:
        """The evidence in the report. The pictures chosen from `gallery` are decoded later."""
        return ()
