"""Describe a dataset's clips: length and brightness by class, resolutions and orientations."""

import polars as pl

from datakit.media.video.clip import is_clip, with_clip_columns
from datakit.publish.datasheet.evidence import Evidence
from datakit.publish.datasheet.page import Page
from datakit.runtime.text import counted

_MAX_RESOLUTIONS = 6
_WIDTH, _HEIGHT = pl.col("width"), pl.col("height")
_LENGTH = pl.coalesce(pl.col("sign_end") - pl.col("sign_start"), "frames").alias("length")
# The longer side comes first, so that a phone counts the same however it was held.
_RESOLUTION = pl.format(
    "{} × {}", pl.max_horizontal(_WIDTH, _HEIGHT), pl.min_horizontal(_WIDTH, _HEIGHT)
)
_ORIENTATION = (
    (_WIDTH - _HEIGHT)
    .sign()
    .replace_strict({-1: "portrait", 0: "square", 1: "landscape"}, return_dtype=pl.String)
)


def describe_clips(page: Page, evidence: Evidence) -> None:
    """Give the measurable columns of the Bukva paper's Table II, and the shares of its Figure 7."""
    is_measured = is_clip() & pl.all_horizontal(pl.col("frames", "width", "height").is_not_null())
    clips = with_clip_columns(evidence.samples).filter(is_measured).with_columns(_LENGTH)
    if clips.is_empty():
        return
    page.heading(3, "Clips")
    page.say(
        "Length is that of the sign in frames, or of the whole clip where no sign is marked. "
        "Brightness is the mean grey level of its middle frame, from 0 to 255."
    )
    header = [
        "Clips",
        *(
            f"{name}, {each}"
            for name in ("Length", "Brightness")
            for each in ("min", "median", "max")
        ),
    ]
    page.table(header, [_summary(clips)])
    if not evidence.manifest.label_map.sequences:
        by_label = clips.partition_by("label", as_dict=True)
        names = zip(evidence.manifest.label_map.names, evidence.classes, strict=True)
        rows = [[shown, *_summary(by_label[name,])] for name, shown in names if (name,) in by_label]
        if rows:
            page.table(["Label", *header], rows, folded="Length and brightness of each class")
    resolutions = _tally(clips, _RESOLUTION)
    if len(resolutions) > _MAX_RESOLUTIONS:
        rare = resolutions[_MAX_RESOLUTIONS - 1 :]
        resolutions[_MAX_RESOLUTIONS - 1 :] = [
            (counted(len(rare), "other"), sum(n for _, n in rare))
        ]
    for title, tally in [("Resolution", resolutions), ("Orientation", _tally(clips, _ORIENTATION))]:
        shares = [[name, f"{count:,}", f"{count / len(clips):.1%}"] for name, count in tally]
        page.table([title, "Clips", "Share"], shares)


def _summary(clips: pl.DataFrame) -> list[str]:
    figures = (
        figure
        for values in (pl.col("length"), pl.col("brightness"))
        for figure in clips.select(low=values.min(), mid=values.median(), high=values.max()).row(0)
    )
    cells = ("unknown" if f is None else f"{f:,.1f}".removesuffix(".0") for f in figures)
    return [f"{len(clips):,}", *cells]


def _tally(clips: pl.DataFrame, kind: pl.Expr) -> list[tuple[str, int]]:
    """Count the clips of each kind, commonest first."""
    counts = clips.group_by(kind=kind).len().sort("len", "kind", descending=[True, False])
    return list(counts.iter_rows())
