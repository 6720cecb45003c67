"""What a model reads of each sample. Models with equal inputs share one decoding."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from datakit import media
from datakit.baselines.arrays import Array, Pixels
from datakit.errors import InputError

if TYPE_CHECKING:
    from datakit.manifest import Manifest


@dataclass(frozen=True)
class Inputs(ABC):
    """A way to turn samples into an array with a row for each. Labels are never read."""

    @abstractmethod
    def load(self, manifest: "Manifest") -> Array:
        """A row for each sample, in order."""

    @abstractmethod
    def blank(self) -> Array:
        """One valid row, on which a loaded model is tried."""

    def require_valid(self, rows: Array) -> None:
        blank = self.blank()
        if rows.dtype != blank.dtype or rows.shape[1:] != blank.shape[1:]:
            raise InputError(
                f"The inputs are {rows.dtype}, of shape {rows.shape}.",
                remedy=f"Give {blank.dtype} of shape (rows, {str(blank.shape[1:]).strip('(,)')}).",
            )


@dataclass(frozen=True)
class FrameInputs(Inputs):
    """Inputs that can also be made from frames in memory, as those of a sliding window are."""

    @property
    @abstractmethod
    def max_side(self) -> int:
        """Frames need be no larger than this."""

    @abstractmethod
    def of_frames(self, frames: Sequence[Pixels]) -> Array:
        """One row, from every RGB frame of a clip."""


@dataclass(frozen=True)
class GreySquares(FrameInputs):
    """uint8 (rows, size, size). A clip gives its middle frame."""

    size: int

    @property
    def max_side(self) -> int:
        return max(4 * self.size, 512)

    def load(self, manifest: "Manifest") -> Pixels:
        return media.load_pixels(manifest, self.size)

    def blank(self) -> Pixels:
        return np.zeros((1, self.size, self.size), np.uint8)

    def of_frames(self, frames: Sequence[Pixels]) -> Pixels:
        return media.grey_squares([frames[len(frames) // 2]], self.size)
