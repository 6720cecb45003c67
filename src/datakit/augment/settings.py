"""How derivatives are made, and what an augmented manifest remembers of that."""

from typing import ClassVar, Literal, get_args

from pydantic import Field

from datakit.manifest import Record
from datakit.runtime import Settings
from datakit.splits import VersionRecord

Edit = Literal["rotation", "tone", "translation", "resampling", "noise"]


class AugmentSettings(Settings):
    """Each of an image's `copies` takes the next of `edits` in turn, or all of them if `combine`.

    Every strength is an upper bound. Each derivative draws its own value below it.
    """

    copies: int = Field(5, ge=0, le=1000)
    edits: tuple[Edit, ...] = Field(get_args(Edit), min_length=1)
    combine: bool = False
    seed: int = Field(0, ge=0)
    rotation: float = Field(10, ge=0, le=180, description="Degrees, either way")
    brightness: float = Field(0.15, ge=0, lt=1, description="Share of the brightness, either way")
    contrast: float = Field(0.15, ge=0, lt=1, description="Share of the contrast, either way")
    translation: float = Field(0.08, ge=0, le=0.5, description="Share of each side, either way")
    resampling: float = Field(0.4, ge=0, lt=1, description="Share of each side lost, then regained")
    noise: float = Field(0.03, ge=0, le=1, description="Standard deviation, as a share of white")


class AugmentRecord(Record):
    """Marks an augmented manifest, and names the frozen version that it extends."""

    section: ClassVar[str] = "augment"

    version: VersionRecord
    settings: AugmentSettings
