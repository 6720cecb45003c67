"""The small network that scores each frame of a recording, and how it is trained."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from datakit.baselines.model import Array, Floats, Indices, Job, Result
from datakit.baselines.networks.devices import map_on_cores, seeded, stop_if_cancelled
from datakit.baselines.networks.graph import Graph
from datakit.baselines.networks.training import seed_dropout
from datakit.baselines.networks.weights import restored
from datakit.baselines.spelling.hands import HandSegments
from datakit.baselines.spelling.segments import SegmentInputs, SegmentModel

# Frames, and the index of a class for each of their letters or for each frame.
Example = tuple[Array, Indices]
Draw = Callable[[np.random.Generator], Example]

_PREFIX = "network."
_MIN_STEPS = 300
_EXAMPLES_TO_SCALE_BY = 256
_WARM_UP_SHARE = 0.1
_IGNORED = -100


@dataclass(frozen=True)
class FrameRecipe:
    """A model's defaults. `ModelSettings` overrides the fields of the same name."""

    dilations: tuple[int, ...]
    width: int = 96
    dropout: float = 0.1
    batch_size: int = 16
    learning_rate: float = 5e-3
    weight_decay: float = 0.05
    epochs: int = 25
    steps: int | None = None


class FrameNetwork(nn.Module):
    """From (clips, frames, parts, features) to logits, as (clips, frames, classes).

    One encoder reads each hand, and the two results are added. Convolutions over time follow.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, features: int, classes: int, recipe: FrameRecipe) -> None:
        super().__init__()
        width = recipe.width
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("spread", torch.ones(1))
        self.encoder = nn.Sequential(
            nn.Linear(features, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in recipe.dilations)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(width, width, 3, padding=step, dilation=step) for step in recipe.dilations
        )
        self.head = nn.Sequential(nn.Dropout(recipe.dropout), nn.Linear(width, classes))

    def forward(self, clips: Tensor, lengths: Tensor) -> Tensor:
        is_seen = (clips != 0).any(dim=3, keepdim=True)
        values = (self.encoder((clips - self.mean) / self.spread) * is_seen).sum(dim=2)
        # So that a clip gives the same result however far it is padded.
        is_frame = (torch.arange(clips.shape[1]) < lengths[:, None])[..., None]
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            values = values + convolution((norm(values) * is_frame).mT).mT.relu()
        logits: Tensor = self.head(values)
        return logits


def at_random_speed(count: int, random: np.random.Generator) -> Indices:
    """Number the frames that play `count` frames somewhat faster or slower."""
    length = math.ceil(count * random.lognormal(0, 0.15))
    return np.linspace(0, count - 1, length).round().astype(np.intp)


class FrameModel(SegmentModel):
    """A `FrameNetwork` on keypoints or frozen features. It is trained on the CPU, from one seed."""

    tunable: ClassVar[tuple[str, ...]] = (
        "epochs",
        "steps",
        "batch_size",
        "learning_rate",
        "weight_decay",
        "dropout",
        "width",
    )
    defaults: ClassVar[FrameRecipe]

    @cached_property
    def inputs(self) -> SegmentInputs:
        settings = self.settings
        if not settings.frame_features:
            return HandSegments()
        from datakit.baselines.spelling.frames import FrameSegments

        return FrameSegments(
            settings.backbone, settings.frame_size, settings.pretrained, settings.device
        )

    @cached_property
    def recipe(self) -> FrameRecipe:
        return self.settings.applied_to(self.defaults)

    @abstractmethod
    def examples(self, features: Array, words: Array) -> tuple[Draw, int]:
        """Give a function that draws one example, and the number of draws that make an epoch."""

    def loss(self, logits: Tensor, lengths: Tensor, targets: list[Tensor]) -> Tensor:
        tags = pad_sequence(targets, batch_first=True, padding_value=_IGNORED)
        return functional.cross_entropy(logits.mT, tags, ignore_index=_IGNORED)

    def map_fits(self, fit: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        return map_on_cores(fit, jobs)

    def learn(self, features: Array, targets: Array, groups: Array | None) -> None:
        (self._network,) = map_on_cores(self._trained, [self.examples(features, targets)])

    def _trained(self, examples: tuple[Draw, int]) -> FrameNetwork:
        (draw, count), recipe, seed = examples, self.recipe, self.settings.seeds[0]
        random = np.random.default_rng(seed)
        network = self._untrained([draw(random)[0] for _ in range(_EXAMPLES_TO_SCALE_BY)])
        steps = recipe.epochs * math.ceil(count / recipe.batch_size)
        steps = recipe.steps or (steps if self.settings.epochs else max(steps, _MIN_STEPS))
        optimiser = torch.optim.AdamW(
            network.parameters(), weight_decay=recipe.weight_decay, fused=True
        )
        for done in (np.arange(steps) + 0.5) / steps:
            stop_if_cancelled()
            share = min(done / _WARM_UP_SHARE, (1 - done) / (1 - _WARM_UP_SHARE))
            optimiser.param_groups[0]["lr"] = recipe.learning_rate * float(share)
            clips, targets = zip(*(draw(random) for _ in range(recipe.batch_size)), strict=True)
            batch, lengths = _padded(clips)
            if self.settings.augment:
                batch = torch.from_numpy(self.inputs.edited(batch.numpy(), random))
            optimiser.zero_grad()
            self.loss(network(batch, lengths), lengths, [*map(torch.tensor, targets)]).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimiser.step()
        return network.eval()

    def _untrained(self, clips: Sequence[Array]) -> FrameNetwork:
        parts, seed = np.concatenate(clips), self.settings.seeds[0]
        with seeded(seed, torch.device("cpu")):
            network = FrameNetwork(parts.shape[2], len(self.classes), self.recipe)
        seed_dropout(network, torch.Generator().manual_seed(seed))
        seen = torch.tensor(parts[parts.any(axis=2)], dtype=torch.float32)
        if len(seen) > 1:
            network.mean = seen.mean(dim=0)
            network.spread = (seen - network.mean).std().clamp(min=1e-3).reshape(1)
        return network

    def frame_probabilities(self, frames: Array) -> Floats:
        with torch.inference_mode():
            found: Floats = self._network(*_padded([frames]))[0].softmax(dim=1).numpy()
        return found

    def infer(self, features: Array) -> Floats:
        return np.concatenate([self.frame_probabilities(each.frames) for each in features])

    def graph(self) -> Graph:
        def by_frame(clips: Tensor, network: nn.Module) -> Tensor:
            lengths = torch.full(clips.shape[:1], clips.shape[1])
            return torch.softmax(network(clips, lengths), dim=2)

        return Graph(by_frame, self._network)

    def arrays(self) -> dict[str, Array]:
        return self.weights(_PREFIX) | self.inputs.arrays()

    def restore(self, arrays: Mapping[str, Array]) -> None:
        self.inputs.restore(arrays)
        self.restore_weights(arrays, _PREFIX)

    def weights(self, prefix: str) -> dict[str, Array]:
        return {
            name: each.numpy() for name, each in self._network.state_dict(prefix=prefix).items()
        }

    def restore_weights(self, arrays: Mapping[str, Array], prefix: str) -> None:
        # From the weights, as the two halves of a chain may have been given different widths.
        width, features = arrays[f"{prefix}encoder.0.weight"].shape
        shape = features, len(self.classes), replace(self.recipe, width=width)
        self._network = restored(lambda: FrameNetwork(*shape), arrays, prefix=prefix)


def _padded(clips: Sequence[Array]) -> tuple[Tensor, Tensor]:
    tensors = [torch.from_numpy(clip.astype(np.float32)) for clip in clips]
    return pad_sequence(tensors, batch_first=True), torch.tensor([*map(len, clips)])
