"""A fitted model as one torch module, which can be traced and run without datakit."""

from collections.abc import Callable
from copy import deepcopy
from typing import Protocol, runtime_checkable

from torch import Tensor, nn


class Graph(nn.Module):
    """Computes `probabilities(inputs, *parts)`, with copies of the parts that are on the CPU."""

    def __init__(self, probabilities: Callable[..., Tensor], *parts: nn.Module) -> None:
        super().__init__()
        self.probabilities = probabilities
        self.parts = nn.ModuleList(deepcopy(parts))
        self.cpu().eval()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.probabilities(inputs, *self.parts)


@runtime_checkable
class Traceable(Protocol):
    """A model that can be exported to ONNX."""

    def graph(self) -> Graph:
        """Give all that `predict_proba` does to a batch of inputs, in torch's operations."""
