"""The hand boxes that a dataset's makers drew."""

import polars as pl

from datakit.ingest import BOX


def box_sides(samples: pl.DataFrame) -> pl.DataFrame:
    """`BOX` in pixels, cut to the image, and null where nothing of a box is left."""
    given = (
        pl.col(name).cast(pl.Float64, strict=False) if name in samples else pl.lit(None, pl.Float64)
        for name in BOX
    )
    limits = ["width", "height"] * 2
    sides = [side.clip(0, pl.col(limit)) for side, limit in zip(given, limits, strict=True)]
    whole = (sides[0] < sides[2]) & (sides[1] < sides[3])
    kept = {name: pl.when(whole).then(side) for name, side in zip(BOX, sides, strict=True)}
    return samples.with_columns(**kept).select(BOX)


def box_areas(samples: pl.DataFrame) -> pl.Series:
    """As a share of the image."""
    left, top, right, bottom = box_sides(samples)
    return (right - left) * (bottom - top) / samples["width"] / samples["height"]
