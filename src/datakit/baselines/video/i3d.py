"""I3D, the inflated Inception-v1 of Carreira and Zisserman, with ASL Citizen's settings."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from datakit.baselines.model import Array, Floats, Indices
from datakit.baselines.networks.devices import allowed_cores, seeded
from datakit.baselines.networks.graph import Graph
from datakit.baselines.networks.training import validation_rows
from datakit.baselines.settings import ModelSettings
from datakit.baselines.video.inputs import SampledClip, sampled_clips
from datakit.baselines.video.model import ClipModel, padded
from datakit.baselines.video.training import RECIPE_SETTINGS, AdamRecipe, AdamTrainer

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
_RECIPE = AdamRecipe(batch_size=8, dropout=0.5, weight_decay=1e-8)
# Two of the paper's clips on a CPU, and its batch of eight on a GPU.
_PIXELS_PER_PASS = {"cpu": 2 * 64 * 224**2, "cuda": 8 * 64 * 224**2}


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
    """The network from uint8 (clips, frames, size, size, 3) to (clips, classes, steps).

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


def clip_and_frame_loss(logits: Tensor, targets: Tensor, *, frames: int) -> Tensor:
    """Average the clip's cross-entropy and the binary cross-entropy of its frames."""
    by_frame = functional.interpolate(logits, frames, mode="linear")
    wanted = functional.one_hot(targets, logits.shape[1]).unsqueeze(2).expand_as(by_frame)
    frame_loss = functional.binary_cross_entropy_with_logits(by_frame, wanted.float())
    return (functional.cross_entropy(logits.amax(dim=2), targets) + frame_loss) / 2


class I3d(ClipModel):
    """The I3D model: one network, from the first of `seeds`, without pretrained weights."""

    default_frames = 64
    tunable = ("seeds", "augment", "mirror", "patience", "width", *RECIPE_SETTINGS)

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.recipe = settings.applied_to(_RECIPE)

    def build(self, *, pretrained: bool | Path) -> InflatedInception:
        recipe = self.recipe
        return InflatedInception(len(self.classes), width=recipe.width, dropout=recipe.dropout)

    def learn(self, features: Array, targets: Indices, groups: Array | None) -> None:
        clips, seed, recipe = sampled_clips(features), self.settings.seeds[0], self.recipe
        self.remember_duration(np.array([clip.seconds for clip in clips]))
        self.forget_network()
        fitting = _PIXELS_PER_PASS[self.device.type] // (self.frames * self.settings.frame_size**2)
        trainer = AdamTrainer(
            self.network,
            recipe,
            partial(self._pixels, clips),
            partial(clip_and_frame_loss, frames=self.frames),
            targets,
            np.random.default_rng(seed),
            rows_per_pass=max(1, fitting),
        )
        with seeded(seed, self.device), allowed_cores():
            trainer.follow_plateaus(np.flatnonzero(validation_rows(targets, groups, seed=seed)))

    def infer(self, features: Array) -> Floats:
        run = partial(self.run, self.network.eval())
        return self.probabilities(lambda frames: run(frames).max(axis=1), features)

    def graph(self) -> Graph:
        return Graph(lambda clips, network: network(clips).amax(dim=2).softmax(dim=1), self.network)

    def _pixels(
        self, clips: Sequence[SampledClip], rows: Indices, random: np.random.Generator | None
    ) -> Tensor:
        batch = np.stack([padded(np.asarray(clips[row]), self.settings.frame_size) for row in rows])
        if random and self.settings.augment and self.settings.mirror:
            mirrored = random.random(len(rows)) < 0.5
            batch[mirrored] = batch[mirrored, :, :, ::-1]
        return torch.from_numpy(batch)
