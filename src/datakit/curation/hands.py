"""The hand-out-of-frame rule, from a detector's boxes."""

from pathlib import Path

import polars as pl

from datakit.curation.crowd import clips_named, open_table
from datakit.curation.funnel import Funnel, because
from datakit.curation.settings import CurateSettings
from datakit.ingest import BOX
from datakit.runtime import counted

_CORNERS = [BOX, ("left", "top", "right", "bottom")]
_CORNERS += [("x1", "y1", "x2", "y2"), ("xmin", "ymin", "xmax", "ymax")]
_SIZES = [("w", "h"), ("width", "height")]
_CENTRED = [("x_center", "y_center", *size) for size in _SIZES]
_SIZED = [(*corner, *size) for corner in (("x", "y"), ("left", "top")) for size in _SIZES]


def read_boxes(funnel: Funnel, path: Path) -> pl.DataFrame:
    """`sample_id`, `frame` and the corners of `BOX`."""
    table = open_table(path)
    if (headers := table.find_together([*_CORNERS, *_CENTRED, *_SIZED])) is None:
        raise table.lacks("'x1', 'y1', 'x2' and 'y2', nor 'x', 'y', 'w' and 'h'")
    left, top, right, bottom = sides = [table.numbers(name, required=False) for name in headers]
    # A detector leaves the box of a frame without a hand empty.
    is_given = pl.DataFrame(sides).select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    for side in sides:
        table.refuse(is_given & side.is_null(), side, "is empty", remedy="Give all four, or none.")
    if headers in _CENTRED:
        left, top = left - right / 2, top - bottom / 2
    if headers not in _CORNERS:
        right, bottom = left + right, top + bottom
    for is_empty, header in ((right <= left, headers[2]), (bottom <= top, headers[3])):
        remedy = "Correct the box, or leave out the frames without a hand."
        table.refuse(is_empty, table.column(header), "leaves the box empty", remedy=remedy)
    frame = table.counts("frame", "frame_number", "frame_index", "frame_id")
    is_odd = (frame < 0) | (frame % 1 != 0)
    table.refuse(is_odd, frame, "is not a frame number", remedy="Count a clip's frames from 0.")
    corners = dict(zip(BOX, (left, top, right, bottom), strict=True))
    boxes = {"sample_id": clips_named(funnel, table, noun="box"), "frame": frame, **corners}
    return pl.DataFrame(boxes).drop_nulls()


def apply_boxes(funnel: Funnel, boxes: pl.DataFrame, settings: CurateSettings) -> None:
    clips = funnel.kept.select("sample_id", "width", "height", "fps", "sign_start", "sign_end")
    if unseen := clips.join(boxes, on="sample_id", how="anti").height:
        funnel.notes.append(f"Not checked for the hand, without a box: {counted(unseen, 'clip')}.")
    # No hand is two pixels wide, so such boxes are in shares of the frame.
    are_shares = bool(((boxes[BOX[2]] - boxes[BOX[0]]) <= 2).all())
    outside = _share_outside(in_shares=are_shares)
    if not boxes.join(clips, on="sample_id").select((outside > 0).any()).item():
        funnel.notes.append("No box leaves its frame. The detector may have clipped them to it.")
    frame = pl.col("frame")
    own = frame * pl.col("fps") / settings.table_fps if settings.table_fps else frame
    in_sign = own.is_between("sign_start", "sign_end", closed="left").fill_null(True)
    out = boxes.join(clips, on="sample_id").filter(in_sign, outside > settings.out_share + 1e-9)
    run = frame - frame.rank("dense").over("sample_id")
    runs = out.unique(["sample_id", "frame"]).group_by("sample_id", run.alias("run")).len()
    longest = funnel.beside(runs.group_by("sample_id").agg(pl.max("len")))
    reasons = because(pl.col("len") >= settings.out_frames, "hand out of frame: {} frames", "len")
    title = f"Hand never over {settings.out_share:.0%} out for {settings.out_frames} frames"
    funnel.reject("hands", title, longest.select(reasons).to_series())


def _share_outside(*, in_shares: bool) -> pl.Expr:
    left, top, right, bottom = map(pl.col, BOX)
    width, height = (pl.lit(1) if in_shares else pl.col(side) for side in ("width", "height"))
    inside = (right.clip(0, width) - left.clip(0, width)) * (
        bottom.clip(0, height) - top.clip(0, height)
    )
    return 1 - inside / ((right - left) * (bottom - top))
