"""One network for each seed, behind the interface of a single model."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from datakit.baselines.model import (
    Array,
    Floats,
    Indices,
    Job,
    Prediction,
    Result,
    SeedPrediction,
    StorableModel,
    row_slices,
)
from datakit.baselines.networks.devices import (
    choose_device,
    explaining_full_gpu,
    map_on_cores,
    seeded,
    stop_if_cancelled,
)
from datakit.baselines.networks.graph import Graph
from datakit.baselines.networks.training import (
    Recipe,
    Trainer,
    as_images,
    collapsed_fits,
    logits_of,
    seed_dropout,
    validation_rows,
)
from datakit.baselines.settings import ModelSettings
from datakit.errors import InputError
from datakit.runtime.progress_bars import progress

_SELF_CHECK_ROWS = 1024
_SELF_CHECK_ROWS_PER_CLASS = 8
_RECIPE_SETTINGS = {field.name for field in fields(Recipe)} & set(ModelSettings.model_fields)


@dataclass(frozen=True)
class SeedFit:
    """How one seed's training went."""

    seed: int
    validation_rows: Indices
    losses: tuple[float, ...]
    """On the validation rows after each epoch, of which the least chose the checkpoint.
    Without validation rows, one loss, on training rows at the end."""

    @property
    def diverged(self) -> bool:
        return not np.isfinite(self.losses).any()


class NetworkEnsemble(StorableModel):
    """A model of one network for each seed. Subclass it, and write `build`.

    It predicts the mean probabilities of the seeds that did not collapse, or of all if all did.
    """

    recipe: Recipe = Recipe()
    tunable: ClassVar[tuple[str, ...]] = ("seeds", *sorted(_RECIPE_SETTINGS))
    channels_last: ClassVar[bool] = False
    """Faster, but not for a network that flattens its maps with `view`."""

    def __init__(self, settings: ModelSettings) -> None:
        self.recipe = settings.applied_to(self.recipe)
        # A saved model must keep its shape even if a default changes.
        used = {name: getattr(self.recipe, name) for name in _RECIPE_SETTINGS}
        super().__init__(settings.model_copy(update=used))
        self.device = choose_device(settings.device)
        self.networks: list[nn.Module] = []
        self.collapsed: list[bool] = []
        self.fits: list[SeedFit] = []

    @abstractmethod
    def build(self, classes: int) -> nn.Module:
        """Build a network from images (rows, 1, size, size), from 0 to 1, to logits."""

    def map_fits(self, fit: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        if self.device.type != "cpu":
            return super().map_fits(fit, jobs)
        return map_on_cores(fit, jobs, cores_each=len(self.settings.seeds))

    def learn(self, features: Array, targets: Indices, groups: Array | None) -> None:
        seeds = self.settings.seeds
        pixels, answers = torch.tensor(features), torch.tensor(targets)
        max_steps = self.recipe.max_steps(len(targets)) * len(seeds)
        with progress("Training", total=max_steps) as advance:

            def on_step() -> None:
                stop_if_cancelled()
                advance(1)

            trained = map_on_cores(
                lambda seed: self._train(seed, pixels, answers, groups, on_step), seeds
            )
        self.networks = [network for network, _ in trained]
        self.fits = [fit for _, fit in trained]
        wanted = max(_SELF_CHECK_ROWS, _SELF_CHECK_ROWS_PER_CLASS * len(self.classes))
        rows = np.random.default_rng(0).permutation(len(targets))[:wanted]
        predicted = self._by_seed(features[rows]).argmax(axis=2)
        failed = collapsed_fits(targets[rows], list(predicted))
        self.collapsed = [bad or fit.diverged for bad, fit in zip(failed, self.fits, strict=True)]

    def _train(
        self,
        seed: int,
        pixels: Tensor,
        targets: Tensor,
        groups: Array | None,
        on_step: Callable[[], None],
    ) -> tuple[nn.Module, SeedFit]:
        network, generator = self._untrained(seed), torch.Generator(self.device).manual_seed(seed)
        seed_dropout(network, generator)
        held_out = np.zeros(len(targets), bool)
        if not self.recipe.annealed:
            held_out = validation_rows(targets.numpy(), groups, seed=seed)
        trainer = Trainer(network, self.recipe, generator, pixels, targets)
        losses = trainer.train(torch.from_numpy(held_out), on_step)
        return network, SeedFit(seed, np.flatnonzero(held_out), tuple(losses))

    def _untrained(self, seed: int) -> nn.Module:
        with seeded(seed, self.device):
            network = self._placed(self.build(len(self.classes)))
            # Lazy layers draw their weights now, from this seed.
            outputs = logits_of(network, torch.tensor(self.inputs.blank())).shape[1:]
        if outputs != (len(self.classes),):
            raise InputError(
                f"{type(self).__name__} gives outputs of shape {tuple(outputs)} for an image, "
                f"but there are {len(self.classes)} classes.",
                remedy="End the network in a layer with `classes` outputs.",
            )
        return network

    def _placed(self, network: nn.Module) -> nn.Module:
        if self.channels_last:
            network.to(memory_format=torch.channels_last)
        return network.to(self.device)

    def _by_seed(self, features: Array) -> Floats:
        """Predict [seed, row, class] in float32, which is the same on any hardware."""
        shape = (len(self.networks), len(features), len(self.classes))
        probabilities = np.empty(shape, np.float32)

        def fill(job: tuple[int, slice]) -> None:
            logits = logits_of(self.networks[job[0]], torch.tensor(features[job[1]]))
            probabilities[job] = logits.softmax(dim=1).numpy()

        batches = row_slices(len(features), per_row=self.size**2, elements=2**19)
        map_on_cores(fill, [(member, rows) for member in range(shape[0]) for rows in batches])
        return probabilities

    @property
    def _averaged(self) -> list[int]:
        """The members whose probabilities count."""
        return [at for at, bad in enumerate(self.collapsed) if not bad or all(self.collapsed)]

    def graph(self) -> Graph:
        def mean(pixels: Tensor, *networks: nn.Module) -> Tensor:
            images = as_images(pixels, pixels.device)
            return torch.stack([network(images).softmax(dim=1) for network in networks]).mean(dim=0)

        return Graph(mean, *(self.networks[at] for at in self._averaged))

    def infer(self, features: Array) -> Floats:
        return self.predict_features(features).probabilities

    def predict_features(self, features: Array) -> Prediction:
        self.require_fit()
        by_seed = self._by_seed(features)
        mean = by_seed[self._averaged].mean(axis=0)
        seeds = tuple(
            SeedPrediction(seed, self.classes[alone.argmax(axis=1)], alone, collapsed)
            for seed, alone, collapsed in zip(
                self.settings.seeds, by_seed, self.collapsed, strict=True
            )
        )
        return Prediction(self.classes[mean.argmax(axis=1)], mean, seeds)

    def arrays(self) -> dict[str, Array]:
        weights = nn.ModuleList(self.networks).state_dict()
        arrays = {name: tensor.cpu().numpy() for name, tensor in weights.items()}
        return arrays | {"collapsed": np.array(self.collapsed)}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        weights = {name: torch.tensor(array) for name, array in arrays.items()}
        self.collapsed = weights.pop("collapsed").bool().reshape(len(self.settings.seeds)).tolist()
        # Shapes alone are compared first, so a small file cannot ask for gigabytes.
        with torch.device("meta"):
            networks = nn.ModuleList(self.build(len(self.classes)) for _ in self.settings.seeds)
        networks.load_state_dict(weights, assign=True)
        with explaining_full_gpu():
            self.networks = [self._placed(network) for network in networks]
