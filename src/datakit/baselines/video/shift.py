"""The Temporal Shift Module of Lin, Gan and Han: neighbouring frames trade some channels."""

from collections.abc import Iterator
from functools import partial

import torch
from timm.models._efficientnet_blocks import InvertedResidual
from timm.models.byobnet import MobileOneBlock
from timm.models.resnet import BasicBlock, Bottleneck
from torch import Tensor, nn


def temporal_shift(maps: Tensor, *, frames: int, share: float) -> Tensor:
    """Give a `share` of the channels from the next frame, and as many from the one before.

    `maps` is (clips * frames, channels, height, width). Nothing passes from one clip to another.
    """
    clips, fold = maps.unflatten(0, (-1, frames)), int(maps.shape[1] * share)
    shifted = torch.zeros_like(maps)
    target = shifted.unflatten(0, (-1, frames))
    target[:, :-1, :fold] = clips[:, 1:, :fold]
    target[:, 1:, fold : 2 * fold] = clips[:, :-1, fold : 2 * fold]
    target[:, :, 2 * fold :] = clips[:, :, 2 * fold :]
    return shifted


def add_shifts(backbone: nn.Module, *, frames: int, share: float) -> None:
    """As hooks, which add no parameter and leave the names of the weights as they are."""
    for layer in _shifted_layers(backbone):
        layer.register_forward_pre_hook(partial(_shift_input, frames, share))


def _shift_input(frames: int, share: float, _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return temporal_shift(inputs[0], frames=frames, share=share)


def _shifted_layers(backbone: nn.Module) -> Iterator[nn.Module]:
    """The start of each residual branch, so that a frame's own features still pass beside it."""
    for block in backbone.modules():
        if isinstance(block, BasicBlock | Bottleneck):
            yield block.conv1
        elif isinstance(block, InvertedResidual) and block.has_skip:
            yield block.conv_pw
        # MobileOne's branches are merged for inference, so all must see the same input.
        elif isinstance(block, MobileOneBlock) and block.groups > 1:
            yield block
