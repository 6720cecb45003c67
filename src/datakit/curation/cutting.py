"""Trimming and "no sign" samples. Both are spans of the raw files, so nothing is written."""

import polars as pl

from datakit import media
from datakit.curation.funnel import Funnel
from datakit.curation.settings import CurateSettings
from datakit.manifest import loose_ids, sample_ids
from datakit.runtime import counted

_START, _END, _FRAMES = pl.col("sign_start"), pl.col("sign_end"), pl.col("frames")


def trim(funnel: Funnel) -> None:
    """A trimmed clip keeps its id, which the publisher's tables and withdrawals know it by."""
    if longer := funnel.kept.filter(_END - _START < _FRAMES).height:
        _name_recordings(funnel)
        clips = funnel.kept.filter(_END - _START < _FRAMES)
        funnel.update(_cut(funnel, clips, clips["sign_start"], clips["sign_end"]))
        funnel.count("trim", f"Trimmed to the sign: {longer:,}")


def add_no_sign(funnel: Funnel, settings: CurateSettings) -> None:
    _name_recordings(funnel)
    clips = _chosen(funnel, settings)
    if clips.height < settings.no_sign:
        funnel.notes.append(
            f"Of {counted(settings.no_sign, 'sample')} without a sign, {clips.height:,} could be "
            "cut: no further clip has enough frames outside a sign interval."
        )
    if clips.height:
        start, end = clips.select(*_idle_stretch(settings))
        idle = clips.with_columns(
            sample_id="no_" + pl.col("sample_id"),
            parent_id="sample_id",
            transform=pl.format("frames {} to {}, outside the sign", start, end),
            label=pl.lit(settings.no_sign_label),
            labels=None,
            sign_start=None,
            sign_end=None,
        )
        samples = [funnel.manifest.samples, _cut(funnel, idle, start, end)]
        funnel.manifest = funnel.manifest.with_samples(pl.concat(samples, how="diagonal_relaxed"))
    funnel.count("no-sign", "Samples without a sign", added=clips.height)


def _idle_stretch(settings: CurateSettings) -> tuple[pl.Expr, pl.Expr]:
    """The clip's first or last frames, whichever side has more room.

    They are no more than the sign's, so that length does not give the class away.
    """
    before, after = _START - settings.no_sign_margin, _FRAMES - _END - settings.no_sign_margin
    longest = pl.max_horizontal(_END - _START, settings.no_sign_frames)
    length = pl.min_horizontal(pl.max_horizontal(before, after), longest)
    start = pl.when(before >= after).then(0).otherwise(_FRAMES - length)
    return start.alias("start"), (start + length).alias("end")


def _chosen(funnel: Funnel, settings: CurateSettings) -> pl.DataFrame:
    """At random, but one clip from every signer before a second from any."""
    start, end = _idle_stretch(settings)
    new_id = "no_" + pl.col("sample_id")
    clips = funnel.kept.filter(
        _START.is_not_null(),
        end - start >= settings.no_sign_frames,
        pl.col("label").ne_missing(settings.no_sign_label),
        ~new_id.is_in(funnel.manifest.samples["sample_id"].implode()),
    )
    lots = sample_ids(f"{settings.seed}/{name}" for name in clips["sample_id"])
    is_new = ~new_id.is_in(funnel.preferred)
    clips = clips.sort(is_new, pl.Series(lots, dtype=pl.String))
    turn = pl.int_range(pl.len()).over(loose_ids("signer_id"))
    return clips.sort(is_new, turn, maintain_order=True).head(settings.no_sign)


def _name_recordings(funnel: Funnel) -> None:
    """For every clip, cut or not, as a split by a key needs it known throughout."""
    as_cut = funnel.kept.with_columns(file_sha256=pl.coalesce("file_sha256", "sha256"))
    funnel.update(as_cut.select("sample_id", media.span_recordings()))


def _cut(funnel: Funnel, clips: pl.DataFrame, starts: pl.Series, ends: pl.Series) -> pl.DataFrame:
    spans = media.cut_spans(funnel.manifest.with_samples(clips), starts, ends)
    return spans.samples.with_columns(clips["sample_id"])
