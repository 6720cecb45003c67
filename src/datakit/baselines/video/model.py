"""What the models of clips share: their base class, and timm's backbones with their weights."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import ClassVar

import numpy as np
import timm
import torch
from scipy import special
from timm.utils.model import reparameterize_model
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from datakit.baselines.model import Array, Floats, Inputs, Pixels, StorableModel
from datakit.baselines.networks.devices import (
    choose_device,
    explaining_full_gpu,
    map_on_cores,
    seeded,
)
from datakit.baselines.networks.weights import restored
from datakit.baselines.settings import BACKBONES, ModelSettings
from datakit.baselines.video.inputs import ClipFrames, sampled_clips
from datakit.runtime.pretrained import load_pretrained

_NETWORK = "network."


class ClipModel(StorableModel):
    """A network over padded clips. All its weights are saved, so loading downloads nothing."""

    default_frames: ClassVar[int] = 8

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.device = choose_device(settings.device)
        self.frames = settings.frames or self.default_frames

    @property
    def inputs(self) -> Inputs:
        return ClipFrames(self.frames, self.settings.frame_size, self.settings.sampling or "even")

    @abstractmethod
    def build(self, *, pretrained: bool | Path) -> nn.Module:
        """Build a network that takes a batch of what `inputs` loads."""

    @cached_property
    def network(self) -> nn.Module:
        """The network, which is built, and its weights fetched, on first use."""
        with seeded(self.settings.seeds[0], self.device):
            return self.build(pretrained=self.settings.pretrained).to(self.device)

    @cached_property
    def deployed(self) -> nn.Module:
        return deployed(self.network)

    def forget_network(self) -> None:
        for name in ("network", "deployed"):
            vars(self).pop(name, None)

    def run(self, network: nn.Module, frames: Pixels) -> Floats:
        """Run the network on one clip alone, so that other clips cannot change its output."""
        clip = torch.from_numpy(padded(frames, self.settings.frame_size)).to(self.device)
        with torch.inference_mode():
            output: Floats = network(clip.unsqueeze(0))[0].cpu().numpy()
        return output

    def probabilities(self, logits_of: Callable[[Pixels], Floats], rows: Array) -> Floats:
        logits = map_on_cores(lambda clip: logits_of(np.asarray(clip)), sampled_clips(rows))
        by_row = np.reshape(logits, (len(rows), len(self.classes)))
        return np.asarray(special.softmax(by_row, axis=1), np.float32)

    def remember_duration(self, seconds: Array) -> None:
        known = seconds[seconds > 0]
        self.clip_seconds = round(float(np.median(known)), 3) if len(known) else None

    def arrays(self) -> dict[str, Array]:
        weights = self.network.state_dict(prefix=_NETWORK)
        arrays = {name: tensor.cpu().numpy() for name, tensor in weights.items()}
        return arrays | {"clip_seconds": np.array([self.clip_seconds or 0.0])}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        self.remember_duration(arrays["clip_seconds"])
        network = restored(lambda: self.build(pretrained=False), arrays, prefix=_NETWORK)
        self.forget_network()
        with explaining_full_gpu():
            self.network = network.to(self.device)


class Backbone(nn.Module):
    """A timm network from uint8 (clips, frames, size, size, 3) to (clips, frames, `width`).

    `pretrained` is True for ImageNet weights from the Hub, or a file of them.
    """

    def __init__(self, name: str, *, pretrained: bool | Path) -> None:
        super().__init__()
        self.network = timm.create_model(BACKBONES[name], num_classes=0)
        if pretrained:
            load_pretrained(self.network, BACKBONES[name], pretrained)
        self.width: int = self.network.num_features  # type: ignore[assignment]
        config = timm.get_pretrained_cfg(BACKBONES[name])
        assert config is not None
        self._mean, self._deviation = config.mean, config.std

    def forward(self, clips: Tensor) -> Tensor:
        pixels = clips.flatten(0, 1) / 255
        pixels = (pixels - pixels.new_tensor(self._mean)) / pixels.new_tensor(self._deviation)
        features: Tensor = self.network(pixels.permute(0, 3, 1, 2)).unflatten(0, clips.shape[:2])
        return features


def deployed(network: nn.Module) -> nn.Module:
    """Copy a network for fast inference, with branches merged and BatchNorm folded in."""
    network = reparameterize_model(deepcopy(network).eval(), inplace=True)
    for parent in list(network.modules()):
        # In these architectures a BatchNorm is declared right after the convolution that feeds it.
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, getattr(norm, "act", nn.Identity()))
    network.to(memory_format=torch.channels_last)
    return network


def padded(frames: Pixels, size: int) -> Pixels:
    """Pad each frame to a square, as every clip is seen outside training."""
    from datakit.media.video.loading import padded_square

    return np.stack([padded_square(frame, size) for frame in frames])
