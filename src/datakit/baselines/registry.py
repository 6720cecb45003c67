"""Models by name."""

from importlib import import_module
from typing import NamedTuple

from datakit.baselines.model import Model, StorableModel
from datakit.baselines.plugins import plugged_model
from datakit.baselines.settings import BACKBONES, ModelSettings
from datakit.errors import InputError
from datakit.runtime import require_extra


class _Entry(NamedTuple):
    module: str
    class_name: str
    needs: str | None = None
    """The module, of the torch extra, without which it cannot run."""


_BUILT_IN = {
    "knn": _Entry("neighbours", "NearestNeighbour"),
    "pixel-svm": _Entry("svm", "PixelSvm"),
    "hog-svm": _Entry("svm", "HogSvm"),
    "cnn": _Entry("networks.models", "StandardCnn", needs="torch"),
    "resnet": _Entry("networks.models", "ResidualCnn", needs="torch"),
    "robust-cnn": _Entry("networks.models", "RobustCnn", needs="torch"),
    "tsm": _Entry("video.tsm", "Tsm", needs="timm"),
    "frozen": _Entry("video.frozen", "FrozenBackbone", needs="timm"),
    "stgcn": _Entry("citizen.stgcn", "StGcn", needs="timm"),
    "i3d": _Entry("citizen.i3d", "I3d", needs="timm"),
}
# These names set the backbone, so that one evaluation can compare several.
_WITH_BACKBONE = {
    f"{name}-{backbone}": (name, backbone) for name in ("tsm", "frozen") for backbone in BACKBONES
}
MODEL_NAMES = (*_BUILT_IN, *_WITH_BACKBONE)


def make_model(name: str, settings: ModelSettings | None = None) -> Model:
    """A new, unfitted model: one of `MODEL_NAMES`, or a user's own as `module:factory`."""
    settings = settings or ModelSettings()
    return plugged_model(name, settings) if ":" in name else built_in_model(name, settings)


def tunable_settings(name: str) -> tuple[str, ...]:
    """The fields of `ModelSettings`, beside `size`, that change this model's fit."""
    return make_model(name).tunable


def built_in_model(name: str, settings: ModelSettings) -> StorableModel:
    """Never imports anything that `name` spells, so the name may come from any file."""
    kind, backbone = _WITH_BACKBONE.get(name, (name, settings.backbone))
    entry, settings = _BUILT_IN.get(kind), settings.model_copy(update={"backbone": backbone})
    if entry is None:
        raise InputError(
            f"There is no model called {name!r}.",
            remedy=f"Choose from {', '.join(MODEL_NAMES)}, or give your own as module:factory.",
        )
    if entry.needs:
        require_extra(entry.needs, extra="torch", needed_by=f"The model {name}")
    module = import_module(f"datakit.baselines.{entry.module}")
    model: StorableModel = getattr(module, entry.class_name)(settings)
    return model


def built_in_name(model: Model) -> str | None:
    """The name of exactly this model's class; None for a user's model or subclass."""
    found = (type(model).__module__, type(model).__name__)
    for name, entry in _BUILT_IN.items():
        if found == (f"datakit.baselines.{entry.module}", entry.class_name):
            return name
    return None
