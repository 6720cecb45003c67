"""Random edits of a whole training batch at once, on the device that trains."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

_KNOTS = 4


@dataclass(frozen=True)
class Edits:
    """The limit of each random edit. Nothing is mirrored, as that changes letters and digits."""

    degrees: float = 0
    shift: float = 0
    """As a share of the side."""
    zoom: float = 0
    stretch: float = 0
    """Of one axis against the other, and of shear."""
    warp: float = 0
    """How far a smooth random field moves each part, as a share of the side."""
    gamma: float = 0
    """The logarithm of the exponent."""
    shading: float = 0
    """How much a smooth random field brightens or darkens each part."""
    inverted: float = 0
    """The share of images that become negatives, which teaches shape rather than tone."""
    noise: float = 0

    def apply(self, images: Tensor, generator: torch.Generator) -> Tensor:
        """Edit images of shape (rows, 1, side, side) with values from 0 to 1."""
        rows, side = len(images), images.shape[-1]

        def uniform(limit: float, *shape: int) -> Tensor:
            values = torch.empty(rows, *shape, device=images.device)
            return values.uniform_(-limit, limit, generator=generator)

        def field(limit: float, channels: int) -> Tensor:
            return _smooth(uniform(limit, channels, _KNOTS, _KNOTS), side)

        linear = _turned(uniform(math.radians(self.degrees)), uniform(self.zoom).exp())
        # Coordinates run from -1 to 1, so a side is 2 long.
        moves = torch.cat([linear + uniform(self.stretch, 2, 2), uniform(2 * self.shift, 2, 1)], 2)
        bends = field(2 * self.warp, 2).permute(0, 2, 3, 1) if self.warp else 0
        images = _moved(images, moves, bends)
        if self.gamma:
            images = images.pow(uniform(self.gamma, 1, 1, 1).exp())
        if self.shading:
            images = images * field(self.shading, 1).exp()
        if self.inverted:
            images = torch.where(uniform(1, 1, 1, 1).abs() < self.inverted, 1 - images, images)
        if self.noise:
            images = images + uniform(self.noise, 1, 1, 1) * uniform(1, 1, side, side)
        return images


def fixed_views(images: Tensor) -> list[Tensor]:
    """Return the images themselves, zoomed in and out by a tenth, and turned 8° each way."""
    angles = images.new_tensor([0, 0, 8, -8]).deg2rad()
    moves = functional.pad(_turned(angles, images.new_tensor([0.9, 1.1, 1, 1])), (0, 1))
    return [images, *(_moved(images, move.expand(images.shape[0], 2, 3)) for move in moves)]


def _turned(angles: Tensor, scales: Tensor) -> Tensor:
    cos, sin = angles.cos() * scales, angles.sin() * scales
    return torch.stack([cos, -sin, sin, cos], dim=1).view(-1, 2, 2)


def _moved(images: Tensor, moves: Tensor, bends: Tensor | float = 0) -> Tensor:
    # bfloat16 is too coarse for coordinates.
    with torch.autocast(images.device.type, enabled=False):
        grid = functional.affine_grid(moves, list(images.shape), align_corners=False) + bends
        return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _smooth(knots: Tensor, side: int) -> Tensor:
    """Interpolate each grid of knots to side x side, as two small matrix products."""
    places = torch.linspace(0, _KNOTS - 1, side, device=knots.device)
    weights = (1 - (places[:, None] - torch.arange(_KNOTS, device=knots.device)).abs()).relu()
    return weights @ knots @ weights.T
