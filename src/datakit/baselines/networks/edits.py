"""Random edits of a whole training batch at once, on the device that trains."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Edits:
    """Each edit's limit. Nothing is mirrored, because that changes what letters and digits mean."""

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
    noise: float = 0

    def apply(self, images: Tensor, generator: torch.Generator) -> Tensor:
        """Edit images of shape (rows, 1, side, side) with values from 0 to 1."""
        rows, side = len(images), images.shape[-1]

        def uniform(limit: float, *shape: int) -> Tensor:
            values = torch.empty(rows, *shape, device=images.device)
            return values.uniform_(-limit, limit, generator=generator)

        def field(limit: float, channels: int) -> Tensor:
            return _smooth(uniform(limit, channels, _KNOTS, _KNOTS), side)

        angle, scale = uniform(math.radians(self.degrees)), uniform(self.zoom).exp()
        cos, sin = angle.cos() * scale, angle.sin() * scale
        linear = torch.stack([cos, -sin, sin, cos], dim=1).view(rows, 2, 2)
        # Coordinates run from -1 to 1, so a side is 2 long.
        moves = torch.cat([linear + uniform(self.stretch, 2, 2), uniform(2 * self.shift, 2, 1)], 2)
        grid = functional.affine_grid(moves, list(images.shape), align_corners=False)
        if self.warp:
            grid += field(2 * self.warp, 2).permute(0, 2, 3, 1)
        images = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
        if self.gamma:
            images = images.pow(uniform(self.gamma, 1, 1, 1).exp())
        if self.shading:
            images = images * field(self.shading, 1).exp()
        if self.inverted:
            images = torch.where(uniform(1, 1, 1, 1).abs() < self.inverted, 1 - images, images)
        if self.noise:
            images = images + uniform(self.noise, 1, 1, 1) * uniform(1, 1, side, side)
        return images


_KNOTS = 4


def _smooth(knots: Tensor, side: int) -> Tensor:
    """Interpolate each grid of knots to side x side, as two small matrix products."""
    places = torch.linspace(0, _KNOTS - 1, side, device=knots.device)
    weights = (1 - (places[:, None] - torch.arange(_KNOTS, device=knots.device)).abs()).relu()
    return weights @ knots @ weights.T
