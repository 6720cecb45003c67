"""ST-GCN, the graph network of Yan, Xiong and Lin, on 27 points with ASL Citizen's settings."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from datakit.baselines.model import Array, Floats, Indices, row_slices
from datakit.baselines.networks.devices import allowed_cores, seeded
from datakit.baselines.networks.graph import Graph
from datakit.baselines.settings import ModelSettings
from datakit.baselines.video.inputs import Keypoints
from datakit.baselines.video.model import ClipModel
from datakit.baselines.video.training import RECIPE_SETTINGS, AdamRecipe, AdamTrainer
from datakit.media.keypoints import POINTS
from datakit.poses.keypoints import BONES, MAX_FRAMES, sheared_and_rotated

# Each block's channels, as a multiple of the first's. Time is halved where they double.
_WIDTHS = (1, 1, 1, 1, 2, 2, 2, 4, 4, 4)
_TEMPORAL_KERNEL = 9
_PARTS = 3
_RECIPE = AdamRecipe(batch_size=32, dropout=0.05)
_FRAMES_AT_ONCE = 4096


def partitioned_graph() -> Tensor:
    """Make the (point, part, source) weights that average a point, its parent and children."""
    graph = np.zeros((POINTS, _PARTS, POINTS), np.float32)
    parents, children = np.array(BONES).T
    graph[:, 0] = np.eye(POINTS)
    graph[children, 1, parents] = graph[parents, 2, children] = 1
    return torch.from_numpy(graph / graph.sum(axis=2).sum(axis=1)[:, None, None])


class _Block(nn.Module):
    """A graph and a temporal convolution on (clips, channels, frames, points), channels last."""

    def __init__(self, given: int, width: int, *, first: bool) -> None:
        super().__init__()
        stride = (1 if first or given == width else 2, 1)
        self.importance = nn.Parameter(torch.ones(POINTS, _PARTS, POINTS))
        self.spatial = nn.Linear(_PARTS * given, width, bias=False)
        kernel, padding = (_TEMPORAL_KERNEL, 1), (_TEMPORAL_KERNEL // 2, 0)
        self.temporal = nn.Sequential(
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, kernel, stride, padding, bias=False),
            nn.BatchNorm2d(width),
        )
        self.shortcut: nn.Module | None = None if first else nn.Identity()
        if stride[0] > 1:
            # Not one strided convolution, whose gradient corrupts memory in oneDNN when narrow.
            self.shortcut = nn.Sequential(
                nn.AvgPool2d(1, stride),
                nn.Conv2d(given, width, 1, bias=False),
                nn.BatchNorm2d(width),
            )

    def forward(self, maps: Tensor, graph: Tensor) -> Tensor:
        clips, _, frames, _ = maps.shape
        # In this order, neither product moves an axis in memory.
        edges = (graph * self.importance).flatten(0, 1).expand(clips * frames, -1, -1)
        gathered = edges.bmm(maps.permute(0, 2, 3, 1).flatten(0, 1))
        mixed = self.spatial(gathered.view(clips, frames, POINTS, -1)).permute(0, 3, 1, 2)
        result: Tensor = self.temporal(mixed)
        return torch.relu(result if self.shortcut is None else result + self.shortcut(maps))


class GraphNetwork(nn.Module):
    """The network from (clips, frames, 27, 2) to logits."""

    graph: Tensor

    def __init__(self, classes: int, *, width: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("graph", partitioned_graph())
        self.standardise = nn.BatchNorm1d(2 * POINTS)
        widths = [width * times for times in _WIDTHS]
        self.blocks = nn.ModuleList(
            _Block(given, own, first=at == 0)
            for at, (given, own) in enumerate(zip([2, *widths], widths, strict=False))
        )
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(widths[-1], classes))

    def forward(self, points: Tensor) -> Tensor:
        maps = self.standardise(points.reshape(-1, 2 * POINTS)).view(points.shape)
        maps = maps.permute(0, 3, 1, 2)
        for block in self.blocks:
            maps = block(maps, self.graph)
        logits: Tensor = self.head(maps.mean(dim=(2, 3)))
        return logits


class StGcn(ClipModel):
    """The ST-GCN model: one network, from the first of `seeds`."""

    default_frames = MAX_FRAMES
    tunable = ("seeds", "augment", "width", "skip_rest", "relative_hands", *RECIPE_SETTINGS)

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.recipe = settings.applied_to(_RECIPE)

    @property
    def inputs(self) -> Keypoints:
        given = self.settings
        return Keypoints(
            self.frames, given.sampling == "even", given.skip_rest, given.relative_hands
        )

    def build(self, *, pretrained: bool | Path) -> GraphNetwork:
        return GraphNetwork(len(self.classes), width=self.recipe.width, dropout=self.recipe.dropout)

    def learn(self, features: Array, targets: Indices, groups: Array | None) -> None:
        seed, load = self.settings.seeds[0], partial(self._points, features)
        self.forget_network()
        trainer = AdamTrainer(
            self.network,
            self.recipe,
            load,
            functional.cross_entropy,
            targets,
            np.random.default_rng(seed),
            rows_per_pass=max(self.recipe.batch_size, _FRAMES_AT_ONCE // self.frames),
        )
        with seeded(seed, self.device), allowed_cores():
            trainer.anneal()

    def infer(self, features: Array) -> Floats:
        network = self.network.eval()
        probabilities = np.empty((len(features), len(self.classes)), np.float32)
        batches = row_slices(len(features), per_row=self.frames, elements=_FRAMES_AT_ONCE)
        with torch.inference_mode(), allowed_cores():
            for rows in batches:
                logits = network(self._points(features, rows, None).to(self.device))
                probabilities[rows] = logits.softmax(dim=1).cpu().numpy()
        return probabilities

    def graph(self) -> Graph:
        return Graph(lambda rows, network: network(rows.nan_to_num()).softmax(dim=1), self.network)

    def _points(
        self, features: Array, rows: Indices | slice, random: np.random.Generator | None
    ) -> Tensor:
        points = np.nan_to_num(features[rows])
        if random and self.settings.augment:
            points = sheared_and_rotated(points, random)
        return torch.from_numpy(points)
