"""The quick baseline: a backbone that is never trained, under a linear head."""

import hashlib
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from scipy import fft, special
from torch import Tensor, nn

from datakit.baselines.model import Array, Floats, Indices
from datakit.baselines.networks.devices import map_on_cores
from datakit.baselines.networks.graph import Graph
from datakit.baselines.probe import fit_linear_head
from datakit.baselines.video.inputs import SampledClip, sampled_clips
from datakit.baselines.video.model import Backbone, ClipModel
from datakit.runtime.progress_bars import progress

# A feature's mean over time, its trend and its bend. Only the trend knows which way time runs.
_COURSE_TERMS = 3


def _course(features: Array) -> Array:
    """Reduce (frames, features) to the first terms of each feature's cosine transform."""
    return np.asarray(fft.dct(features, axis=0, norm="ortho")[:_COURSE_TERMS])


class FrozenBackbone(ClipModel):
    """Logistic regression on the course of each of the backbone's features through the clip."""

    tunable = ("c",)

    def build(self, *, pretrained: bool | Path) -> Backbone:
        return Backbone(self.settings.backbone, pretrained=pretrained)

    @cached_property
    def _weights_name(self) -> str:
        digest = hashlib.sha256()
        for tensor in self.network.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()[:16]

    def extract(self, inputs: Array) -> Array:
        """Make a record for each clip: `course` (terms, features), and its `seconds`."""
        run, name = partial(self.run, self.deployed), self._weights_name
        shape = min(_COURSE_TERMS, self.frames), self.network.width
        with progress("Taking features", total=len(inputs)) as advance:

            def record(clip: SampledClip) -> tuple[Floats, float]:
                course = _course(clip.derived(name, run))
                advance(1)
                return course, clip.seconds

            records = map_on_cores(record, sampled_clips(inputs))
        return np.array(records, [("course", np.float32, shape), ("seconds", np.float64)])

    def learn(self, features: Array, targets: Indices, groups: Array | None) -> None:
        self.remember_duration(features["seconds"])
        course = features["course"].astype(np.float64)
        # One scale for all terms of a feature, or a faint movement would be blown up into noise.
        spread = np.sqrt(course.var(axis=0).sum(axis=0))
        self._weights, self._bias = fit_linear_head(
            course, targets, spread=spread, c=self.settings.c
        )

    def infer(self, features: Array) -> Floats:
        logits = np.einsum("rtf,ctf->rc", features["course"], self._weights) + self._bias
        return np.asarray(special.softmax(logits, axis=1), np.float32)

    def graph(self) -> Graph:
        # The course is linear in the frames' features, so it folds into the head.
        weights = np.einsum("ctf,tn->cnf", self._weights, _course(np.eye(self.frames)))
        head = nn.Linear(weights[0].size, len(weights))
        head.load_state_dict(
            {"weight": torch.tensor(weights).flatten(1), "bias": torch.tensor(self._bias)}
        )

        def classify(clips: Tensor, backbone: nn.Module, head: nn.Module) -> Tensor:
            return torch.softmax(head(backbone(clips).flatten(1)), dim=1)

        return Graph(classify, self.deployed, head)

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | {"weights": self._weights, "bias": self._bias}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        super().restore(arrays)
        vars(self).pop("_weights_name", None)
        self._weights, self._bias = arrays["weights"], arrays["bias"]
