"""The choices that the tasks' definitions leave open."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from datakit.evaluation.statistics.detection import (
    ACCURACY_THRESHOLDS,
    IOU_THRESHOLDS,
    Interpolation,
)
from datakit.runtime.settings import Settings, option

Threshold = Annotated[float, Field(ge=0, lt=1)]


class ScoreSettings(Settings, coerce_numbers_to_str=True, allow_inf_nan=False):
    """Settings of the four scores.

    A threshold must be exceeded. The defaults for detection are those of Shi et al. (2021).
    """

    split: str | None = option(
        None, "The part to score, or 'all'. By default the held-out one.", metavar="PART"
    )
    tiers: tuple[str, ...] = option((), "The truth's ELAN tier.", flag="--tier", metavar="GLOB")
    prefix: str | None = option(None, "Read the ELAN annotations that start so, as in 'FS:'.")
    subtitles: Path | None = option(
        None,
        "For the context task: SRT or WebVTT files whose cues are the sentences.",
        metavar="PATH",
    )
    keep_case: bool = option(False, "Tell A from a.")
    ignore: str = option("", "Characters to drop on both sides, as in ' -.'.")

    iou: tuple[Threshold, ...] = option(
        IOU_THRESHOLDS, "Detection's thresholds.", metavar="X,X", min_length=1
    )
    accuracy: tuple[Threshold, ...] = option(
        ACCURACY_THRESHOLDS,
        "Spotting's thresholds. Unless set, 0.5 is also reported, outside their mean.",
        metavar="X,X",
        min_length=1,
    )
    min_iou: Threshold = option(0.0, "The IoU that spotting must exceed.")
    interpolation: Interpolation = option("101", "Recall points.")
    ranking: Literal["score", "per-video"] = option("score", "How detections are ranked.")
    unit: Literal["frames", "seconds"] | None = option(
        None, "For columns whose headers do not say, such as start and end."
    )
    ends: Literal["inclusive", "exclusive"] | None = option(
        None,
        "Whether end_frame is inside its span. By default it is, unless a manifest's spans meet"
        " it.",
    )
    fps: float | None = option(
        None, "To compare frames with seconds, where the truth has no fps.", gt=0
    )
    seed: int = option(0, "The same seed gives the same result.", ge=0)
