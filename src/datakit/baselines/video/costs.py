"""What a TSM network costs to store and to run, as in Table III of the Bukva paper."""

import time
from dataclasses import dataclass

import numpy as np

from datakit.baselines.networks.devices import side_by_side
from datakit.baselines.settings import ModelSettings
from datakit.baselines.video.tsm import Tsm


@dataclass(frozen=True)
class Cost:
    """Of the network as it is deployed, in float32."""

    megabytes: float
    parameters: int
    milliseconds: float
    """The mean wall time for one clip on one CPU core, after a first run."""


def tsm_cost(settings: ModelSettings, *, classes: int, runs: int = 100) -> Cost:
    """No weight is downloaded, as their values change none of the figures."""
    model = Tsm(settings.model_copy(update={"pretrained": False, "device": "cpu"}))
    model.classes = np.arange(classes)
    network, side = model.deployed, settings.frame_size
    clip = np.random.default_rng(0).integers(256, size=(model.frames, side, side, 3))
    frames = clip.astype(np.uint8)

    def mean_seconds(runs: int) -> float:
        model.run(network, frames)
        started = time.perf_counter()
        for _ in range(runs):
            model.run(network, frames)
        return (time.perf_counter() - started) / runs

    return Cost(
        megabytes=sum(tensor.nbytes for tensor in network.state_dict().values()) / 1e6,
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        milliseconds=1000 * side_by_side(mean_seconds, [runs])[0],
    )
