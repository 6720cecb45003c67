"""The rules that need only the manifest: quality, copies, and one clip for each signer."""

import polars as pl

from datakit import lineage
from datakit.curation.funnel import Funnel, because
from datakit.curation.settings import CurateSettings
from datakit.manifest import copy_ids, known_ids, loose_ids
from datakit.media import is_clip
from datakit.runtime import counted

_LABEL = pl.coalesce("label", pl.col("labels").list.join("|"))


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
    """Keep one of the copies in a class. The crowd may have `judged` one of them alone."""
    if settings.duplicates:
        _keep_one(funnel, copy_ids(), judged, "duplicates", "No exact copy", "duplicate")
    if settings.near_duplicates and funnel.kept.height:
        unlinked = funnel.kept.with_columns(source_id=None, source_basis=None)
        sources = lineage.link(funnel.manifest.with_samples(unlinked)).manifest.samples["source_id"]
        _keep_one(funnel, pl.lit(sources), judged, "near-duplicates", "No edited copy", "copy")


def _keep_one(
    funnel: Funnel, content: pl.Expr, judged: pl.Series | None, rule: str, title: str, kind: str
) -> None:
    first = funnel.first_choice(pl.struct(content=content, label=_LABEL), known=judged)
    is_copy = content.is_not_null() & (pl.col("sample_id") != first)
    funnel.reject(rule, title, because(is_copy, f"{kind}: of {{}}", first))


def drop_contradictions(funnel: Funnel) -> None:
    """Copies that are left under several labels all go, as nothing says which is right."""
    is_torn = copy_ids().is_not_null() & (_LABEL.drop_nulls().n_unique().over(copy_ids()) > 1)
    if funnel.kept.select(is_torn.any()).item():
        reasons = because(is_torn, "one video under several labels")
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
