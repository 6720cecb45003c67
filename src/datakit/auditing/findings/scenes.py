"""Whether the held-out samples show the people and places of the training data, without ids."""

from collections.abc import Iterator
from typing import ClassVar, Self

import polars as pl

from datakit.auditing.findings.concerns import Concern
from datakit.auditing.findings.finding import Finding, Line, Section, Subject
from datakit.auditing.findings.overlap import MAX_SPLITS_NAMED, leak_concern, share
from datakit.auditing.report.gallery import Gallery
from datakit.manifest.schema import SCENE
from datakit.runtime.settings import Settings
from datakit.runtime.text import counted
from datakit.scenes.result import SceneCrossing

_MAX_SHOWN = 12
_NONE_SHARED = "No shared scene was found. This is inferred, and some may be missed."

_SCENES = """
<p>No complete record says who is in each sample, so this is inferred from the pixels. A scene is a
set of samples that appear to share a person, place and camera. It may hold several people who look
alike. Each scene below has samples on both sides of the {{ subject.protocol }} split. To separate
two, write <code>not same scene A B</code> with their paths in decisions.txt, beside this report,
and audit again.</p>
{% for scene, held_out, others in shown %}
<details{{ " open" if loop.index <= 4 }}>
<summary><b>Scene {{ loop.index }}</b> · {{ scene.held_out | number }} in {{ crossing.split }} ·
{{ scene.others | number }} trained on</summary>
{{ parts.strip(held_out) }}
{{ parts.strip(others) }}
</details>
{% endfor %}
{% if crossing.shared | length > shown | length %}
<p class="note">summary.json lists all {{ crossing.shared | length | number }}.</p>
{% endif %}
"""


class SceneOverlap(Settings):
    """How the scenes lie across the published split or, where there is none, a random one."""

    count: int
    published: bool
    crossings: tuple[SceneCrossing, ...]


class SharedScenes(Finding):
    """`scenes` is null where recorded ids decide, and where there are no images."""

    is_inferred: ClassVar[bool] = True

    scenes: SceneOverlap | None = None

    @classmethod
    def measure(cls, subject: Subject) -> Self:
        if subject.scene_crossings is None or subject.scenes is None:
            return cls()
        overlap = SceneOverlap(
            count=subject.scenes.record.scenes,
            published=subject.leakage.published,
            crossings=subject.scene_crossings,
        )
        return cls(scenes=overlap)

    @property
    def _shared(self) -> list[SceneCrossing]:
        return [each for each in self.scenes.crossings if each.leaks] if self.scenes else []

    @property
    def leaks(self) -> bool:
        return bool(self.scenes and self.scenes.published and self._shared)

    def _extent(self, subject: Subject) -> str:
        touches = " and ".join(
            f"{share(each.touched, each.samples)} {each.split} samples"
            for each in self._shared[:MAX_SPLITS_NAMED]
        )
        if subject.leakage.published:
            return f"{touches} are leaked: they share a scene with training data."
        return f"Under a random split, {touches} would be leaked through a shared scene."

    def concerns(self, subject: Subject) -> Iterator[Concern]:
        if not self._shared:
            return
        shared = [(each.split, scene.scene_id) for each in self._shared for scene in each.shared]
        samples = subject.examined.samples
        leaked = pl.DataFrame(shared, ["split", SCENE], orient="row").join(
            samples.select("split", SCENE, "sample_id"),
            ["split", SCENE],
            maintain_order="left_right",
        )
        yield leak_concern(subject, self._extent(subject), "scenes", leaked["sample_id"])

    def lines(self, subject: Subject) -> Iterator[Line]:
        if self.scenes is None:
            return
        if not self._shared:
            if self.scenes.published and not subject.leakage.leaking:
                yield Line("Scenes", _NONE_SHARED)
            return
        yield Line("Scenes", self._extent(subject))
        scenes = {scene.scene_id for each in self._shared for scene in each.shared}
        crossing = f"{len(scenes):,} of {counted(self.scenes.count, 'scene')}"
        yield Line("", f"Inferred from pixels: the same person, place and camera, in {crossing}.")

    def sections(self, subject: Subject, gallery: Gallery) -> Iterator[Section]:
        for crossing in self._shared[:1]:
            shown = [
                (
                    each,
                    gallery.samples(each.held_out_examples),
                    gallery.samples(each.other_examples),
                )
                for each in crossing.shared[:_MAX_SHOWN]
            ]
            values = {"crossing": crossing, "shown": shown}
            yield Section("scenes", "Shared scenes", _SCENES, values)
