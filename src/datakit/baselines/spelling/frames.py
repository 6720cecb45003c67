"""Recordings as the features that a frozen image network gives for each frame."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
import torch

from datakit import media
from datakit.baselines.model import Array
from datakit.baselines.networks.devices import allowed_cores, choose_device, seeded
from datakit.baselines.networks.weights import restored
from datakit.baselines.spelling.segments import Recording, SegmentInputs
from datakit.baselines.video.model import Backbone, deployed, padded
from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.media.video.clip import is_clip
from datakit.runtime import caching
from datakit.runtime.cache import Positions, open_cache
from datakit.runtime.progress_bars import progress

_FRAMES_AT_ONCE = 32
_CODE = ("datakit.baselines.spelling", "datakit.baselines.video", "datakit.media", "av")
_PREFIX = "backbone."


@dataclass(frozen=True)
class FrameSegments(SegmentInputs):
    """Segments of the samples' videos. Each video's features are cached beside the manifest."""

    backbone: str
    side: int
    pretrained: bool | Path
    device: str = field(default="auto", compare=False)

    @cached_property
    def network(self) -> Backbone:
        with seeded(0, torch.device("cpu")):
            return Backbone(self.backbone, pretrained=self.pretrained)

    @cached_property
    def deployed(self) -> torch.nn.Module:
        return deployed(self.network)

    @cached_property
    def _key(self) -> str:
        weights = hashlib.sha256(b"".join(each.tobytes() for each in self.arrays().values()))
        return f"{weights.hexdigest()[:16]}:{self.side}:"

    def require_files(self, manifest: Manifest) -> None:
        if not manifest.samples.select(is_clip().all()).item():
            remedy = "Ingest the videos, or choose a model that reads keypoints, such as ctc."
            raise InputError("Not every sample is a video.", remedy=remedy, file=manifest.file)

    def recordings(self, files: Manifest) -> Iterator[Recording]:
        device = choose_device(self.device)
        network = self.deployed.to(device)

        def features(clip: media.Clip) -> Iterator[bytes]:
            frames = (frame.pixels for frame in media.read_frames(clip, max_side=self.side))
            while some := list(islice(frames, _FRAMES_AT_ONCE)):
                pixels = torch.from_numpy(padded(np.stack(some), self.side)).to(device)
                with torch.inference_mode():
                    yield network(pixels.unsqueeze(0)).half().cpu().numpy().tobytes()

        def compute(rows: Positions) -> Iterator[pl.DataFrame]:
            with allowed_cores(), progress("Taking features", total=len(rows)) as advance:
                for clip in media.read_clips(files.taken(rows)):
                    yield pl.DataFrame({"features": [b"".join(features(clip))]})
                    advance(1)

        file = files.file
        with caching(file.parent, files.info.name, tidy=False) if file else nullcontext():
            cache = open_cache("frame-features", depends_on=_CODE)
            found = cache.table(self._key + files.samples["sha256"], compute)["features"]
        for data, fps in zip(found, files.samples["fps"], strict=True):
            yield Recording(np.frombuffer(data, np.float16).reshape(-1, 1, self.network.width), fps)

    def blank_frame(self) -> Array:
        return np.zeros((1, 1, self.network.width), np.float16)

    def arrays(self) -> dict[str, Array]:
        return {
            name: each.numpy() for name, each in self.network.state_dict(prefix=_PREFIX).items()
        }

    def restore(self, arrays: Mapping[str, Array]) -> None:
        for name in ("deployed", "_key"):
            vars(self).pop(name, None)
        vars(self)["network"] = restored(
            lambda: Backbone(self.backbone, pretrained=False), arrays, prefix=_PREFIX
        )
