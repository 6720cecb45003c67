"""Building a network from saved arrays."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import torch
from torch import nn

from datakit.baselines.model import Array

Network = TypeVar("Network", bound=nn.Module)


def restored(build: Callable[[], Network], arrays: Mapping[str, Array], *, prefix: str) -> Network:
    """Build a network with the saved weights whose names start with `prefix`."""
    # Shapes alone are built, which is quicker, and a small file cannot ask for gigabytes.
    with torch.device("meta"):
        network = build()
    own = (name for name in arrays if name.startswith(prefix))
    weights = {name.removeprefix(prefix): torch.tensor(arrays[name]) for name in own}
    network.load_state_dict(weights, assign=True)
    return network.eval()
