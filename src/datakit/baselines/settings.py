"""What a model can be told."""

from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from pydantic import Field, field_validator

from datakit.runtime.settings import Settings

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

AnyRecipe = TypeVar("AnyRecipe", bound="DataclassInstance")
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Sampling = Literal["step", "even"]

PROBE = "probe"
CHAIN = "tagger+ctc"

# timm's name for each, which is also its repository under timm/ on the Hugging Face Hub.
BACKBONES = {
    "mobilenetv2": "mobilenetv2_100.ra_in1k",
    "mobileone-s0": "mobileone_s0.apple_in1k",
    "mobileone-s1": "mobileone_s1.apple_in1k",
    "mobileone-s2": "mobileone_s2.apple_in1k",
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "tiny": "test_resnet.r160_in1k",
}


class ModelSettings(Settings):
    """The settings of all models. Each reads the fields that `tunable_settings` names.

    None stands for the model's own default.
    """

    size: int = Field(28, ge=8, le=256)
    """Images become grey squares of this side."""
    c: float = Field(0.1, gt=0, le=1000)
    """What a margin violation costs an SVM, or an error a linear head."""
    seeds: tuple[Seed, ...] = Field((25, 37, 49), min_length=1, max_length=32)
    """One network is trained for each seed, and their probabilities are averaged."""
    epochs: int | None = Field(None, ge=1)
    """The most passes over the training rows."""
    patience: int | None = Field(None, ge=1)
    """Training stops after this many epochs without a lower validation loss."""
    steps: int | None = Field(None, ge=1)
    """The most batches that one seed trains on, however many rows there are."""
    batch_size: int | None = Field(None, ge=2, le=65536)
    """Samples in each training batch."""
    learning_rate: float | None = Field(None, gt=0, allow_inf_nan=False)
    """The optimiser's learning rate, at its peak if there is a schedule."""
    weight_decay: float | None = Field(None, ge=0, le=1)
    """The optimiser's weight decay."""
    dropout: float | None = Field(None, ge=0, lt=1)
    """The share of activations that are dropped in training."""
    width: int | None = Field(None, ge=4, le=256)
    """Filters in a network's first stage; each later stage doubles them."""
    augment: bool = True
    """Whether training batches are randomly edited. Nothing else ever is."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where a network runs. `auto` takes a GPU if there is one."""

    backbone: str = "mobilenetv2"
    """The image network inside a model of clips, such as `resnet18` or `mobileone-s0`."""
    pretrained: bool | Path = True
    """Start the backbone from ImageNet weights on the Hub, from none, or from a file of them."""
    frames: int | None = Field(None, ge=2, le=512)
    """How many frames of a clip are read."""
    frame_size: int = Field(224, ge=16, le=512)
    """Frames become colour squares of this side."""
    sampling: Sampling | None = None
    """A whole `step` between the frames, or an `even` spread over all of the clip."""
    skip_rest: bool = False
    """Whether `stgcn` skips the frames before a hand is first seen, and after one is last seen."""
    relative_hands: bool = False
    """Whether `stgcn` sees fingers from their wrist, which helps a small network learn shapes."""
    shift: float = Field(0.125, ge=0, le=0.5)
    """The share of channels that TSM takes from the next frame, and from the one before."""
    mirror: bool = True
    """Whether half of the training clips are mirrored."""

    frame_features: bool = False
    """Whether a model of fingerspelling reads the frozen backbone's features, and not keypoints."""
    beam: int = Field(8, ge=1, le=1000)
    """How many spellings `ctc` keeps in mind while it decodes."""

    def applied_to(self, recipe: AnyRecipe) -> AnyRecipe:
        """Override a model's defaults with the settings of the same name that are set."""
        names = {field.name for field in fields(recipe)}
        return replace(recipe, **self.model_dump(include=names, exclude_none=True))

    @field_validator("backbone")
    @classmethod
    def _known(cls, backbone: str) -> str:
        if backbone not in BACKBONES:
            raise ValueError(f"choose from {', '.join(BACKBONES)}")
        return backbone

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a repeated seed would train the same network twice")
        return seeds
