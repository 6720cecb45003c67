"""Bukva's baseline: an image backbone with the Temporal Shift Module of Lin, Gan and Han.

It is trained end to end by the authors' released recipe, and validated on held-out groups.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from timm.models._efficientnet_blocks import InvertedResidual
from timm.models.byobnet import MobileOneBlock
from timm.models.resnet import BasicBlock, Bottleneck
from torch import Tensor, nn
from torch.nn import functional

from datakit.baselines.model import Array, Floats, Indices, Pixels
from datakit.baselines.networks.devices import allowed_cores, map_on_cores, seeded
from datakit.baselines.networks.graph import Graph
from datakit.baselines.networks.training import validation_rows
from datakit.baselines.settings import ModelSettings
from datakit.baselines.video.inputs import SampledClip, sampled_clips
from datakit.baselines.video.jitter import JitteredFrames, jittered
from datakit.baselines.video.model import Backbone, ClipModel, padded
from datakit.baselines.video.training import RECIPE_SETTINGS, ClipRecipe, EpochScore, SgdTrainer

# The released recipe's batch is 16 clips a card, and the paper used two cards.
_RECIPE = ClipRecipe(batch_size=32, dropout=0.5, epochs=100, learning_rate=0.02, weight_decay=2e-5)
# For a square of 224, the paper reads frames at a shorter side of 300. This is 16:9's longer side.
_STORED_SIDE = 300 / 224 * 16 / 9
# A crop's height and width, as shares of the shorter side. They are at most one scale apart.
_CROP_SCALES = (1, 0.9, 0.8, 0.7)
_CROP_SHAPES = [
    (tall, wide)
    for (i, tall), (j, wide) in product(enumerate(_CROP_SCALES), repeat=2)
    if abs(i - j) <= 1
]
# On a CPU, these pixels need about 3 GB.
_CLIPS_PER_PASS, _CPU_PIXELS_PER_PASS = 16, 4 * 8 * 224**2


class TsmNetwork(nn.Module):
    """Averages each frame's logits. Only the shifts let it see the order of the frames."""

    def __init__(self, backbone: Backbone, classes: int, *, dropout: float) -> None:
        super().__init__()
        self.backbone, self.dropout = backbone, nn.Dropout(dropout)
        self.head = nn.Linear(backbone.width, classes)
        nn.init.normal_(self.head.weight, std=0.001)
        nn.init.zeros_(self.head.bias)

    def forward(self, clips: Tensor) -> Tensor:
        logits: Tensor = self.head(self.dropout(self.backbone(clips)).mean(dim=1))
        return logits


class Tsm(ClipModel):
    """The TSM model: one network, from the first of `seeds`."""

    tunable = ("seeds", "shift", "augment", "mirror", *RECIPE_SETTINGS)

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.recipe = settings.applied_to(_RECIPE)
        self.epoch_scores: list[EpochScore] = []

    @property
    def inputs(self) -> JitteredFrames:
        size, sampling = self.settings.frame_size, self.settings.sampling or "step"
        return JitteredFrames(self.frames, round(size * _STORED_SIDE), sampling)

    def build(self, *, pretrained: bool | Path) -> TsmNetwork:
        backbone = Backbone(self.settings.backbone, pretrained=pretrained)
        if self.settings.shift:
            add_shifts(backbone, frames=self.frames, share=self.settings.shift)
        return TsmNetwork(backbone, len(self.classes), dropout=self.recipe.dropout)

    def learn(self, features: Array, targets: Indices, groups: Array | None) -> None:
        clips, seed = sampled_clips(features), self.settings.seeds[0]
        self.remember_duration(np.array([clip.seconds for clip in clips]))
        self.forget_network()
        self.network.to(memory_format=torch.channels_last)
        trainer = SgdTrainer(
            self.network,
            self.recipe,
            partial(self._pixels, clips),
            functional.cross_entropy,
            targets,
            np.random.default_rng(seed),
            rows_per_pass=self._clips_per_pass(),
        )
        held_out = np.flatnonzero(validation_rows(targets, groups, seed=seed))
        with seeded(seed, self.device), allowed_cores():
            self.epoch_scores = trainer.keep_best_epoch(held_out)

    def infer(self, features: Array) -> Floats:
        return self.probabilities(partial(self.run, self.deployed), features)

    def graph(self) -> Graph:
        return Graph(lambda clips, network: network(clips).softmax(dim=1), self.deployed)

    def _clips_per_pass(self) -> int:
        if self.device.type != "cpu":
            return _CLIPS_PER_PASS
        fitting = _CPU_PIXELS_PER_PASS // (self.frames * self.settings.frame_size**2)
        return min(_CLIPS_PER_PASS, max(2, fitting))

    def _pixels(
        self, clips: Sequence[SampledClip], rows: Indices, random: np.random.Generator | None
    ) -> Tensor:
        size, mirror = self.settings.frame_size, self.settings.mirror
        squares = [
            edited(jittered(clips[row], random), size, random, mirror=mirror)
            if random and self.settings.augment
            else padded(np.asarray(clips[row]), size)
            for row in rows
        ]
        return torch.from_numpy(np.stack(squares))


def temporal_shift(maps: Tensor, *, frames: int, share: float) -> Tensor:
    """Give a `share` of the channels from the next frame, and as many from the one before.

    `maps` is (clips * frames, channels, height, width). Nothing passes from one clip to another.
    """
    # Channels last is how the maps lie in memory, so neither permutation moves anything.
    clips, fold = maps.permute(0, 2, 3, 1).unflatten(0, (-1, frames)), int(maps.shape[1] * share)
    blank = torch.zeros_like(clips[:, :1, ..., :fold])
    from_next = torch.cat([clips[:, 1:, ..., :fold], blank], dim=1)
    from_previous = torch.cat([blank, clips[:, :-1, ..., fold : 2 * fold]], dim=1)
    shifted = torch.cat([from_next, from_previous, clips[..., 2 * fold :]], dim=-1)
    return shifted.flatten(0, 1).permute(0, 3, 1, 2)


def add_shifts(backbone: nn.Module, *, frames: int, share: float) -> None:
    """Add the shifts as hooks, which add no parameter and keep the weights' names."""
    for layer in _shifted_layers(backbone):
        layer.register_forward_pre_hook(partial(_shift_input, frames, share))


def _shift_input(frames: int, share: float, _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return temporal_shift(inputs[0], frames=frames, share=share)


def _shifted_layers(backbone: nn.Module) -> Iterator[nn.Module]:
    """Find the start of each residual branch, so a frame's own features pass beside it."""
    for block in backbone.modules():
        if isinstance(block, BasicBlock | Bottleneck):
            yield block.conv1
        elif isinstance(block, InvertedResidual) and block.has_skip:
            yield block.conv_pw
        # MobileOne's branches are merged for inference, so all must see the same input.
        elif isinstance(block, MobileOneBlock) and block.groups > 1:
            yield block


def edited(frames: Pixels, size: int, random: np.random.Generator, *, mirror: bool) -> Pixels:
    """Crop or pad a training clip to a square, and mirror it half the time, all frames alike."""
    if random.random() < 0.5:
        sides = np.array(frames.shape[1:3])
        crop = np.ceil(sides.min() * random.choice(_CROP_SHAPES)).astype(int)
        (top, left), (height, width) = random.integers(sides - crop + 1), crop
        frames = frames[:, top : top + height, left : left + width]
    squares = padded(frames, size)
    return squares[:, :, ::-1] if mirror and random.random() < 0.5 else squares


@dataclass(frozen=True)
class Cost:
    """The size and speed of a network as it is deployed, in float32."""

    megabytes: float
    parameters: int
    milliseconds: float
    """The mean wall time for one clip on one CPU core, after a first run."""


def tsm_cost(settings: ModelSettings, *, classes: int, runs: int = 100) -> Cost:
    """Measure a TSM network's size and speed, as in Table III of the Bukva paper.

    No weight is downloaded, as their values change none of the figures.

    Args:
        settings: The backbone, the number of frames and their size.
        classes: The number of labels.
        runs: How many runs to time.

    Returns:
        Its megabytes, parameters, and milliseconds for one clip on one CPU core.

    Raises:
        ImportError: The torch extra is not installed.
    """
    model = Tsm(settings.model_copy(update={"pretrained": False, "device": "cpu"}))
    model.classes = np.arange(classes)
    network, side = model.deployed, settings.frame_size
    clip = np.random.default_rng(0).integers(256, size=(model.frames, side, side, 3))
    frames = clip.astype(np.uint8)

    def mean_seconds(runs: int) -> float:
        model.run(network, frames)
        started = time.perf_counter()
        for _ in range(runs):
            model.run(network, frames)
        return (time.perf_counter() - started) / runs

    return Cost(
        megabytes=sum(tensor.nbytes for tensor in network.state_dict().values()) / 1e6,
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        milliseconds=1000 * map_on_cores(mean_seconds, [runs])[0],
    )
