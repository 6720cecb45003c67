"""timm's image networks, without their classifiers."""

from copy import deepcopy
from itertools import pairwise
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.utils.model import reparameterize_model
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from datakit import media
from datakit.baselines.arrays import Pixels
from datakit.baselines.settings import BACKBONES
from datakit.errors import InputError


class Backbone(nn.Module):
    """From uint8 clips (clips, frames, size, size, 3) to features (clips, frames, `width`).

    `pretrained` is True for ImageNet weights from the Hub, or a file of them.
    """

    def __init__(self, name: str, *, pretrained: bool | Path) -> None:
        super().__init__()
        self.network = _timm_network(BACKBONES[name], pretrained)
        self.width: int = self.network.num_features  # type: ignore[assignment]
        config = timm.get_pretrained_cfg(BACKBONES[name])
        assert config is not None
        self._mean, self._deviation = config.mean, config.std

    def forward(self, clips: Tensor) -> Tensor:
        pixels = clips.flatten(0, 1) / 255
        pixels = (pixels - pixels.new_tensor(self._mean)) / pixels.new_tensor(self._deviation)
        features: Tensor = self.network(pixels.permute(0, 3, 1, 2)).unflatten(0, clips.shape[:2])
        return features


def _timm_network(name: str, pretrained: bool | Path) -> nn.Module:
    if not isinstance(pretrained, Path):
        try:
            return timm.create_model(name, pretrained=pretrained, num_classes=0)
        except OSError as error:
            raise InputError(
                f"The weights timm/{name} could not be downloaded from the Hugging Face Hub.",
                remedy="Check the connection, or get that model's model.safetensors elsewhere and "
                "set `pretrained` to its path.",
            ) from error
    remedy = f"Set `pretrained` to the model.safetensors of timm/{name}, or to true."
    if pretrained.suffix != ".safetensors" or not pretrained.is_file():
        raise InputError("This is not a .safetensors file.", remedy=remedy, file=pretrained)
    network = timm.create_model(name, num_classes=0)
    try:
        # timm's own loading lets every weight be missing once the classifier is left out.
        fits = not network.load_state_dict(load_file(pretrained), strict=False).missing_keys
    except (RuntimeError, SafetensorError):
        fits = False
    if not fits:
        raise InputError(f"These are not the weights of {name}.", remedy=remedy, file=pretrained)
    return network


def deployed(network: nn.Module) -> nn.Module:
    """A faster copy for inference: branches merged, and BatchNorm folded into convolutions."""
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
    """The whole picture in a square, as every clip is seen outside training."""
    return np.stack([media.padded_square(frame, size) for frame in frames])
