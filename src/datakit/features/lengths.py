"""How long each clip is."""

import polars as pl

from datakit import media


def clip_seconds(samples: pl.DataFrame) -> pl.Series:
    """Each clip's length. Where no clip has a duration or a frame rate, it is counted in frames."""
    clips = media.with_clip_columns(samples)
    rate = pl.when(pl.col("fps") > 0).then("fps")
    seconds = clips.select(pl.coalesce("duration", pl.col("frames") / rate)).to_series()
    return (seconds if seconds.count() else clips["frames"].cast(pl.Float64)).alias("length")
