"""Training the models of clips: Adam under ASL Citizen's schedules, and SGD under Bukva's."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import CosineAnnealingLR, LambdaLR, ReduceLROnPlateau
from torch.optim.swa_utils import update_bn

from datakit.baselines.model import Indices
from datakit.baselines.networks.devices import training_precision
from datakit.errors import InputError
from datakit.runtime.progress_bars import progress

# BatchNorm's statistics are measured anew on this many, as running averages trail the weights.
REFRESH_ROWS = 256
_PLATEAU_FACTOR = 0.3

# From configs/training_pipeline_tsm.py in ai-forever/bukva. Rates are shares of the peak.
_MOMENTUM = 0.9
_WARM_UP_SHARE, _FIRST_RATE, _LAST_RATE = 20 / 100, 0.02, 1 / 600
_MAX_GRADIENT_NORM = 20
# Multiples of the rate, as MMAction2's TSMOptimWrapperConstructor gives them under fc_lr5.
_HEAD_TIMES, _BIAS_TIMES = 5, 2

RECIPE_SETTINGS = ("batch_size", "dropout", "epochs", "learning_rate", "steps", "weight_decay")


def batches(rows: Indices, size: int, random: np.random.Generator) -> Iterator[Indices]:
    """Yield shuffled batches without end. Every batch is full, as BatchNorm needs."""

    def shuffled() -> Iterator[int]:
        while True:
            yield from random.permutation(rows).tolist()

    order = shuffled()
    while True:
        yield np.fromiter(islice(order, size), np.intp)


def passes(rows: Indices, most: int) -> list[Indices]:
    """Cut a batch into parts that fit in memory, and whose gradients add up."""
    return np.array_split(rows, math.ceil(len(rows) / most))


@dataclass(frozen=True, kw_only=True)
class ClipRecipe:
    """A model's defaults. `ModelSettings` overrides the fields of the same name."""

    batch_size: int
    dropout: float
    epochs: int = 75
    steps: int | None = None
    learning_rate: float = 1e-3
    weight_decay: float = 0


@dataclass(frozen=True, kw_only=True)
class AdamRecipe(ClipRecipe):
    width: int = 64
    patience: int = 5


AnyRecipe = TypeVar("AnyRecipe", bound=ClipRecipe)


@dataclass
class _Trainer(ABC, Generic[AnyRecipe]):
    """Trains a network. `load` gives some rows' inputs, edited at random if given a generator."""

    network: nn.Module
    recipe: AnyRecipe
    load: Callable[[Indices, np.random.Generator | None], Tensor]
    loss: Callable[[Tensor, Tensor], Tensor]
    targets: Indices
    random: np.random.Generator
    rows_per_pass: int = 2**16

    def __post_init__(self) -> None:
        self.device = next(self.network.parameters()).device
        self.optimiser = self._optimiser()

    @abstractmethod
    def _optimiser(self) -> torch.optim.Optimizer: ...

    def _update(self) -> None:
        self.optimiser.step()

    def _epoch_steps(self, rows: Indices) -> int:
        return math.ceil(len(rows) / self.recipe.batch_size)

    def _step_count(self, rows: Indices) -> int:
        by_epochs = self.recipe.epochs * self._epoch_steps(rows)
        return min(by_epochs, self.recipe.steps or by_epochs)

    def _steps(self, rows: Indices) -> Iterator[bool]:
        """Take each step, and then yield whether it ends an epoch, as the last one does."""
        count, size = self._step_count(rows), self.recipe.batch_size
        order = batches(rows, size, self.random)
        with progress("Training", total=count) as advance:
            for step in range(1, count + 1):
                self.network.train()
                self.optimiser.zero_grad()
                for part in passes(next(order), self.rows_per_pass):
                    (self._summed_loss(*self._outputs(part, self.random)) / size).backward()
                self._update()
                advance(1)
                yield step == count or step % self._epoch_steps(rows) == 0

    def _outputs(self, rows: Indices, random: np.random.Generator | None) -> tuple[Tensor, Tensor]:
        """Return what the network gives for these rows, and their targets."""
        inputs = self.load(rows, random).to(self.device)
        with training_precision(self.device):
            output = self.network(inputs)
        return output.float(), torch.from_numpy(self.targets[rows]).to(self.device)

    def _summed_loss(self, output: Tensor, targets: Tensor) -> Tensor:
        loss = self.loss(output, targets)
        if not loss.isfinite():
            raise InputError("Training diverged.", remedy="Lower the model's learning_rate.")
        return loss * len(targets)

    @torch.no_grad()
    def _validation_outputs(self, rows: Indices) -> list[tuple[Tensor, Tensor]]:
        self.network.eval()
        return [self._outputs(part, None) for part in passes(rows, self.rows_per_pass)]

    @torch.no_grad()
    def _refresh_batch_norm(self, rows: Indices) -> None:
        parts = passes(self.random.permutation(rows)[:REFRESH_ROWS], self.rows_per_pass)
        with training_precision(self.device):
            update_bn((self.load(part, None) for part in parts), self.network, self.device)


class AdamTrainer(_Trainer[AdamRecipe]):
    """Trains with Adam."""

    def _optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(
            self.network.parameters(),
            self.recipe.learning_rate,
            weight_decay=self.recipe.weight_decay,
            fused=True,
        )

    def anneal(self) -> None:
        """Lower the rate to zero along a cosine, and keep the last weights."""
        rows = np.arange(len(self.targets))
        schedule = CosineAnnealingLR(self.optimiser, self._step_count(rows))
        for _ in self._steps(rows):
            schedule.step()
        self._refresh_batch_norm(rows)

    def follow_plateaus(self, held_out: Indices) -> None:
        """Lower the rate when the loss on `held_out` stalls, and keep the best epoch's weights.

        Those rows give no gradients. Without any, the training rows' loss is followed.
        """
        rows = np.delete(np.arange(len(self.targets)), held_out)
        watched = held_out if len(held_out) else self.random.permutation(rows)[:REFRESH_ROWS]
        schedule = ReduceLROnPlateau(
            self.optimiser, factor=_PLATEAU_FACTOR, patience=self.recipe.patience
        )
        best, best_loss = deepcopy(self.network.state_dict()), math.inf
        for _ in filter(None, self._steps(rows)):
            self._refresh_batch_norm(rows)
            outputs = self._validation_outputs(watched)
            loss = sum(float(self._summed_loss(*part)) for part in outputs)
            schedule.step(loss)
            if loss < best_loss:
                best, best_loss = deepcopy(self.network.state_dict()), loss
        self.network.load_state_dict(best)


@dataclass(frozen=True, order=True)
class EpochScore:
    """How an epoch did on the validation rows. The least is the best: fewest errors, then loss."""

    error_rate: float
    loss: float


class SgdTrainer(_Trainer[ClipRecipe]):
    """Trains by Bukva's released recipe. The network gives logits, from a layer named `head`."""

    def keep_best_epoch(self, held_out: Indices) -> list[EpochScore]:
        """Train on the other rows, and keep the weights that do best on `held_out`.

        Returns each epoch's score. Without such rows there is none, and the last weights are kept.
        """
        rows = np.delete(np.arange(len(self.targets)), held_out)
        count = self._step_count(rows)
        schedule = LambdaLR(self.optimiser, lambda step: rate_share(step / count))
        scores: list[EpochScore] = []
        best = None
        for ends_epoch in self._steps(rows):
            schedule.step()
            if ends_epoch and len(held_out):
                self._refresh_batch_norm(rows)
                scores.append(self._score(held_out))
                if scores[-1] == min(scores):
                    best = deepcopy(self.network.state_dict())
        if best is None:
            self._refresh_batch_norm(rows)
        else:
            self.network.load_state_dict(best)
        return scores

    def _score(self, rows: Indices) -> EpochScore:
        logits, targets = map(torch.cat, zip(*self._validation_outputs(rows), strict=True))
        errors = int((logits.argmax(dim=1) != targets).sum())
        return EpochScore(errors / len(rows), float(self._summed_loss(logits, targets)) / len(rows))

    def _optimiser(self) -> torch.optim.Optimizer:
        """Give the head and the biases higher rates. Biases and BatchNorm do not decay."""
        groups: dict[tuple[int, bool], list[Tensor]] = {}
        for name, layer in self.network.named_modules():
            for kind, weights in layer.named_parameters(recurse=False):
                is_bias = kind == "bias" and not isinstance(layer, nn.BatchNorm2d)
                times = (_HEAD_TIMES if name == "head" else 1) * (_BIAS_TIMES if is_bias else 1)
                groups.setdefault((times, weights.ndim > 1), []).append(weights)
        rate, decay = self.recipe.learning_rate, self.recipe.weight_decay
        return torch.optim.SGD(
            [
                {"params": weights, "lr": rate * times, "weight_decay": decay if decays else 0}
                for (times, decays), weights in groups.items()
            ],
            momentum=_MOMENTUM,
        )

    def _update(self) -> None:
        nn.utils.clip_grad_norm_(self.network.parameters(), _MAX_GRADIENT_NORM)
        super()._update()


def rate_share(done: float) -> float:
    """Give the share of the peak learning rate when the share `done` of training is over.

    >>> [round(rate_share(epoch / 100), 4) for epoch in (0, 10, 20, 60, 100)]
    [0.02, 0.51, 1.0, 0.5008, 0.0017]
    """
    if done < _WARM_UP_SHARE:
        return _FIRST_RATE + (1 - _FIRST_RATE) * done / _WARM_UP_SHARE
    cosine = math.cos(math.pi * (done - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE))
    return _LAST_RATE + (1 - _LAST_RATE) * (1 + cosine) / 2
