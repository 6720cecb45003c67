"""Training one network from one seed."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import update_bn

from datakit.baselines.arrays import row_slices
from datakit.baselines.networks.devices import training_precision
from datakit.baselines.networks.edits import Edits

# On a small dataset an epoch repeats the rows, or patience would run out before learning began.
_FEWEST_BATCHES_AN_EPOCH = 20
_MOST_VALIDATION_ROWS = 2048
_REFRESH_ROWS = 1024
_WARM_UP_SHARE = 0.15


@dataclass(frozen=True)
class Recipe:
    """A network's defaults. `ModelSettings` overrides the fields of the same name."""

    width: int = 32
    dropout: float = 0.5
    batch_size: int = 128
    learning_rate: float = 1e-3
    weight_decay: float = 1e-4
    epochs: int = 25
    patience: int = 5
    steps: int | None = None
    augment: bool = True
    edits: Edits = Edits(degrees=10, shift=0.1, zoom=0.1)  # noqa: RUF009 (it is immutable)
    label_smoothing: float = 0
    annealed: bool = False
    """Lower the learning rate to zero over `steps` and keep the last weights, holding no rows out.
    Otherwise the rate is constant, and validation rows choose the checkpoint."""

    def batches_an_epoch(self, rows: int) -> int:
        return max(math.ceil(rows / self.batch_size), _FEWEST_BATCHES_AN_EPOCH)

    def most_steps(self, rows: int) -> int:
        by_epochs = self.epochs * self.batches_an_epoch(rows)
        if self.steps is None:
            return by_epochs
        return self.steps if self.annealed else min(self.steps, by_epochs)


def as_images(pixels: Tensor, device: torch.device) -> Tensor:
    return pixels.to(device).unsqueeze(1) / 255


@torch.no_grad()
def logits_of(network: nn.Module, pixels: Tensor) -> Tensor:
    network.eval()
    device = next(network.parameters()).device
    batches = row_slices(len(pixels), per_row=pixels.shape[-1] ** 2, elements=2**16)
    return torch.cat([network(as_images(pixels[rows], device)).float().cpu() for rows in batches])


class Trainer:
    """Draws every random number from `generator`, and touches no global state."""

    def __init__(
        self,
        network: nn.Module,
        recipe: Recipe,
        generator: torch.Generator,
        pixels: Tensor,
        targets: Tensor,
    ) -> None:
        self.network, self.recipe, self.generator = network, recipe, generator
        self.pixels, self.targets = pixels, targets
        self.device = generator.device
        self.optimiser = torch.optim.AdamW(
            network.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
        )

    def train(self, held_out: Tensor, on_step: Callable[[], None]) -> list[float]:
        """Leave the network at its best checkpoint, and return the loss at each checkpoint.

        Rows where `held_out` is true give neither gradients nor BatchNorm statistics.
        """
        training = torch.where(~held_out)[0]
        validation = self._shuffled(torch.where(held_out)[0])[:_MOST_VALIDATION_ROWS]
        batches = self._batches(training)
        steps = self.recipe.most_steps(len(training))
        epoch = self.recipe.batches_an_epoch(len(training))
        # A fit that diverges at once keeps its untrained weights, which are at least finite.
        best, best_step, best_loss = deepcopy(self.network.state_dict()), 0, math.inf
        losses: list[float] = []
        for step in range(1, steps + 1):
            self._step(*next(batches), progress=(step - 0.5) / steps)
            on_step()
            if step < steps and (step % epoch or not len(validation)):
                continue
            self._refresh_batch_norm(batches)
            loss = self._loss(validation if len(validation) else training[:_REFRESH_ROWS])
            losses.append(loss)
            if loss < best_loss:
                best, best_step, best_loss = deepcopy(self.network.state_dict()), step, loss
            elif step - best_step >= self.recipe.patience * epoch:
                break
        self.network.load_state_dict(best)
        return losses

    def _step(self, images: Tensor, targets: Tensor, *, progress: float) -> None:
        if self.recipe.annealed:
            share = min(progress / _WARM_UP_SHARE, (1 - progress) / (1 - _WARM_UP_SHARE))
            self.optimiser.param_groups[0]["lr"] = self.recipe.learning_rate * share
        if not self.network.training:
            self.network.train()
        with training_precision(self.device):
            loss = functional.cross_entropy(
                self.network(images), targets, label_smoothing=self.recipe.label_smoothing
            )
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()

    def _refresh_batch_norm(self, batches: Iterator[tuple[Tensor, Tensor]]) -> None:
        """Measure the statistics anew: running averages trail the weights that they describe."""
        count = math.ceil(_REFRESH_ROWS / self.recipe.batch_size)
        with training_precision(self.device):
            update_bn(islice(batches, count), self.network)

    def _loss(self, rows: Tensor) -> float:
        with training_precision(self.device):
            logits = logits_of(self.network, self.pixels[rows])
        return functional.cross_entropy(logits, self.targets[rows]).item()

    def _batches(self, rows: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Shuffled passes without end. Every batch is full, as BatchNorm needs."""
        size, queue = self.recipe.batch_size, rows[:0]
        while True:
            while len(queue) < size:
                queue = torch.cat([queue, self._shuffled(rows)])
            batch, queue = queue[:size], queue[size:]
            images = as_images(self.pixels[batch], self.device)
            if self.recipe.augment:
                with torch.autocast(self.device.type, enabled=False):
                    images = self.recipe.edits.apply(images, self.generator)
            yield images, self.targets[batch].to(self.device)

    def _shuffled(self, rows: Tensor) -> Tensor:
        return rows[torch.randperm(len(rows), generator=self.generator, device=self.device).cpu()]
