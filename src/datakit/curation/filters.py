"""The funnel that counts rejected clips, and the rules that need only manifests."""

from collections.abc import Collection
from dataclasses import replace
from itertools import count

import polars as pl

from datakit import lineage
from datakit.curation.settings import CurateRecord, CurateSettings, Step
from datakit.manifest import Manifest
from datakit.manifest.ids import copy_ids, known_ids, loose_ids
from datakit.manifest.schema import RAW
from datakit.media.video.clip import is_clip, with_clip_columns
from datakit.poses.samples import POSE_PATH, pose_roots
from datakit.runtime.text import counted

_IS_KEPT = pl.col("excluded_reason").is_null()

_LABEL = pl.coalesce("label", pl.col("labels").list.join("|"))


def because(condition: pl.Expr, reason: str, *values: pl.Expr | str) -> pl.Expr:
    """Give `reason` where `condition` holds. What follows its colon is about one clip alone."""
    return pl.when(condition).then(pl.format(reason, *values) if values else pl.lit(reason))


class Funnel:
    """A manifest on its way through the rules, with the count after each.

    `preferred` are the ids to keep wherever a rule chooses among clips.
    """

    def __init__(self, manifest: Manifest, preferred: Collection[str]) -> None:
        self.manifest = manifest
        self.preferred = pl.Series(list(preferred), dtype=pl.String).implode()
        self.steps: list[Step] = []
        self.notes: list[str] = []
        if earlier := manifest.record(CurateRecord):
            self.steps, self.notes = [*earlier.steps], [*earlier.notes]
        else:
            self.steps.append(Step(rule="collected", title="Collected", left=len(manifest)))
        if aside := max(self.steps[-1].left - self.kept.height, 0):
            self.count("earlier", "Not set aside before", rejected={"set aside": aside})

    @property
    def kept(self) -> pl.DataFrame:
        return self.manifest.samples.filter(_IS_KEPT)

    def beside(self, facts: pl.DataFrame) -> pl.DataFrame:
        """Align `facts` about some samples with the clips that are kept, one row for each."""
        return self.kept.select("sample_id").join(
            facts, on="sample_id", how="left", maintain_order="left"
        )

    def update(self, facts: pl.DataFrame) -> None:
        """Overwrite the columns of `facts` in the samples that it names."""
        samples = pl.concat([self.manifest.samples, facts.clear()], how="diagonal_relaxed")
        samples = samples.update(facts, on="sample_id", include_nulls=True)
        self.manifest = self.manifest.with_samples(samples)

    def reject(self, rule: str, title: str, reasons: pl.Expr | pl.Series) -> None:
        """Set aside each kept clip that has a reason."""
        failed = self.kept.select("sample_id", excluded_reason=reasons).drop_nulls()
        self.update(failed.cast(pl.String).with_columns(split=pl.lit(None, pl.String)))
        kinds = failed["excluded_reason"].cast(pl.String).str.split(": ").list.first()
        self.count(rule, title, rejected=dict(sorted(kinds.value_counts().iter_rows())))

    def count(
        self, rule: str, title: str, *, rejected: dict[str, int] | None = None, added: int = 0
    ) -> None:
        left = self.kept.height
        step = Step(rule=rule, title=title, rejected=rejected or {}, added=added, left=left)
        self.steps.append(step)

    def first_choice(self, group: pl.Expr, *, known: pl.Series | None = None) -> pl.Expr:
        """The clip to keep in each group: a preferred one, else one of `known`, else the first."""
        ids = pl.col("sample_id")
        order = [~ids.is_in(self.preferred)]
        order += [] if known is None else [~ids.is_in(known.implode())]
        order += [pl.col("merged_from").is_not_null()] if "merged_from" in self.kept else []
        return ids.sort_by(*order, "path", "span_start", ids).first().over(group)


def require_video(funnel: Funnel) -> None:
    lacks_video = ~is_clip() | pl.col("frames").is_null()
    if funnel.kept.select(lacks_video.any()).item():
        funnel.reject("video", "Has a video", because(lacks_video, "no video"))


def filter_quality(funnel: Funnel, settings: CurateSettings) -> None:
    if side := settings.min_side:
        is_small = pl.min_horizontal("width", "height") < side
        reasons = because(is_small, "too small: {} × {}", "width", "height")
        funnel.reject("size", f"Short side of {side} pixels or more", reasons)
    if frames := settings.min_frames:
        reasons = because(pl.col("frames") < frames, "too short: {} frames", "frames")
        funnel.reject("length", f"{frames} frames or more", reasons)
    if fps := settings.min_fps:
        reasons = because(pl.col("fps") < fps, "frame rate too low: {} fps", "fps")
        funnel.reject("rate", f"{fps:g} fps or more", reasons)


def drop_duplicates(
    funnel: Funnel, settings: CurateSettings, *, judged: pl.Series | None = None
) -> None:
    """Keep one of the copies in a class, preferring one that the crowd `judged`."""
    if settings.duplicates:
        _keep_one(funnel, copy_ids(), judged, "duplicates", "No exact copy", "duplicate")
    if settings.near_duplicates and funnel.kept.height:
        unlinked = funnel.kept.with_columns(source_id=None, source_basis=None)
        linked = lineage.link(
            funnel.manifest.with_samples(unlinked), lineage.LinkSettings(scenes=False)
        )
        sources = linked.manifest.samples["source_id"]
        _keep_one(funnel, pl.lit(sources), judged, "near-duplicates", "No edited copy", "copy")


def _keep_one(
    funnel: Funnel, content: pl.Expr, judged: pl.Series | None, rule: str, title: str, kind: str
) -> None:
    first = funnel.first_choice(pl.struct(content=content, label=_LABEL), known=judged)
    is_copy = content.is_not_null() & (pl.col("sample_id") != first)
    funnel.reject(rule, title, because(is_copy, f"{kind}: of {{}}", first))


def drop_contradictions(funnel: Funnel) -> None:
    """Reject all copies of a video that has several labels, as nothing says which is right."""
    is_contradictory = copy_ids().is_not_null() & (
        _LABEL.drop_nulls().n_unique().over(copy_ids()) > 1
    )
    if funnel.kept.select(is_contradictory.any()).item():
        reasons = because(is_contradictory, "one video under several labels")
        funnel.reject("contradictions", "One label for each video", reasons)


def keep_one_per_signer(funnel: Funnel, settings: CurateSettings) -> None:
    is_signed = _LABEL.is_not_null() & _LABEL.ne(settings.no_sign_label)
    is_known = known_ids("signer_id").is_not_null()
    if unknown := funnel.kept.select((is_signed & ~is_known).sum()).item():
        funnel.notes.append(
            f"The signer of {counted(unknown, 'clip')} is unknown, so further takes may remain."
        )
    first = funnel.first_choice(pl.struct(loose_ids("signer_id"), label=_LABEL))
    is_further = is_signed & is_known & (pl.col("sample_id") != first)
    reasons = because(is_further, "a further take: after {}", first)
    funnel.reject("one-per-signer", "One clip for each signer and class", reasons)


def free_root(manifest: Manifest, wanted: str) -> str:
    """Choose an unused name for a further media root."""
    names = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
    return next(name for name in names if name not in manifest.info.media)


def merge(funnel: Funnel, other: Manifest, settings: CurateSettings) -> None:
    """Add another dataset's clips. Their files stay where they are."""
    name, labels = other.info.name, funnel.manifest.label_map.names
    added = with_clip_columns(other.samples).with_columns(merged_from=pl.lit(name))
    added = _with_signers(funnel, _with_free_ids(funnel, added, name), name, settings)
    manifest, roots = funnel.manifest, {}
    for root, stored in other.info.media.items():
        new = roots[root] = free_root(manifest, "merged")
        info = manifest.info.model_copy(update={"media": {**manifest.info.media, new: stored}})
        places = {**manifest.places, new: other.places.get(root, ())}
        manifest = replace(manifest, info=info, places=places)
    added = added.with_columns(pl.col("media_root").fill_null(RAW).replace(roots))
    if POSE_PATH in added:
        added = added.with_columns(pose_roots(other).replace(roots))
    samples = pl.concat([manifest.samples, added], how="diagonal_relaxed")
    funnel.manifest = manifest.with_samples(samples)
    funnel.count("merge", f"Merged with {name}", added=len(other.usable()))
    if not settings.new_labels:
        is_new = ~pl.col("label").is_in(pl.Series(labels, dtype=pl.String).implode())
        reasons = because(is_new, "another class: {}", "label")
        funnel.reject("classes", "A class of the first dataset", reasons)
        # Their labels would each become a class without samples.
        unlabelled = funnel.manifest.samples.with_columns(pl.when(~is_new).then("label"))
        funnel.manifest = funnel.manifest.with_samples(unlabelled)


def _with_free_ids(funnel: Funnel, added: pl.DataFrame, name: str) -> pl.DataFrame:
    taken = funnel.manifest.samples["sample_id"].implode()
    ids = pl.col("sample_id", "parent_id")
    while added["sample_id"].is_in(taken).any():
        added = added.with_columns(
            pl.when(ids.is_in(taken)).then(f"{name}/" + ids).otherwise(ids).name.keep()
        )
    return added


def _with_signers(
    funnel: Funnel, added: pl.DataFrame, name: str, settings: CurateSettings
) -> pl.DataFrame:
    if not settings.shared_signers:
        return added.with_columns(signer_id=f"{name}/" + known_ids("signer_id"))
    signer = loose_ids("signer_id").drop_nulls().unique()
    if shared := added.select(signer).join(funnel.kept.select(signer), on="signer_id").height:
        funnel.notes.append(
            f"Taken as the same people in {name} as before it: {counted(shared, 'signer id')}."
        )
    return added
