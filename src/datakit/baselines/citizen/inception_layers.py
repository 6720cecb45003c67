"""Inception-v1 inflated to three dimensions: the I3D of Carreira and Zisserman."""

import torch
from torch import Tensor, nn

_PUBLISHED_WIDTH = 64
# A block's channels: 1x1x1; reduced, then 3x3x3; the same again; after pooling.
_STAGES = (
    ((64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)),
    (
        *((192, 96, 208, 16, 48, 64), (160, 112, 224, 24, 64, 64), (128, 128, 256, 24, 64, 64)),
        *((112, 144, 288, 32, 64, 64), (256, 160, 320, 32, 128, 128)),
    ),
    ((256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)),
)


def _unit(given: int, width: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv3d(given, width, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm3d(width, eps=1e-3),
        nn.ReLU(inplace=True),
    )


def _spatial_pool() -> nn.Module:
    return nn.MaxPool3d((1, 3, 3), (1, 2, 2), (0, 1, 1))


class _Inception(nn.Module):
    def __init__(self, given: int, widths: list[int]) -> None:
        super().__init__()
        plain, first_in, first, second_in, second, pooled = widths
        self.width = plain + first + second + pooled
        self.branches = nn.ModuleList(
            [
                _unit(given, plain),
                _unit(given, first_in) + _unit(first_in, first, 3),
                _unit(given, second_in) + _unit(second_in, second, 3),
                nn.Sequential(nn.MaxPool3d(3, 1, 1), *_unit(given, pooled)),
            ]
        )

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([branch(maps) for branch in self.branches], dim=1)


class InflatedInception(nn.Module):
    """From uint8 (clips, frames, size, size, 3) to logits (clips, classes, steps).

    A step stands for eight frames. `width` is the first layer's, and all others scale with it.
    """

    def __init__(self, classes: int, *, width: int, dropout: float) -> None:
        super().__init__()
        given = 3 * width
        layers: list[nn.Module] = [_unit(3, width, 7, 2), _spatial_pool(), _unit(width, width)]
        layers.append(_unit(width, given, 3))
        pools = (_spatial_pool(), nn.MaxPool3d(3, 2, 1), nn.MaxPool3d(2, 2, ceil_mode=True))
        for pool, stage in zip(pools, _STAGES, strict=True):
            layers.append(pool)
            for widths in stage:
                block = _Inception(given, [-(-w * width // _PUBLISHED_WIDTH) for w in widths])
                layers.append(block)
                given = block.width
        self.layers = nn.Sequential(*layers)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Conv1d(given, classes, 1))

    def forward(self, clips: Tensor) -> Tensor:
        # In bfloat16, oneDNN gives 3D convolutions wrong gradients where few frames are left.
        with torch.autocast("cpu", enabled=False):
            steps = self.layers((clips / 127.5 - 1).permute(0, 4, 1, 2, 3)).mean(dim=(3, 4))
        if steps.shape[2] > 1:
            steps = (steps[..., 1:] + steps[..., :-1]) / 2
        logits: Tensor = self.head(steps)
        return logits
