"""What a model can be told."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from datakit.runtime import Settings

Seed = Annotated[int, Field(ge=0, lt=2**32)]


class ModelSettings(Settings):
    """One flat set for all models; each reads the fields that `tunable_settings` names.

    None stands for the model's own default.
    """

    size: int = Field(28, ge=8, le=256)
    """Images become grey squares of this side."""
    c: float = Field(0.1, gt=0, le=1000)
    """What a margin violation costs an SVM."""
    seeds: tuple[Seed, ...] = Field((25, 37, 49), min_length=1, max_length=32)
    """One network is trained for each seed, and their probabilities are averaged."""
    epochs: int | None = Field(None, ge=1)
    """The most passes over the training rows."""
    patience: int | None = Field(None, ge=1)
    """Training stops after this many epochs without a lower validation loss."""
    steps: int | None = Field(None, ge=1)
    """The most batches that one seed trains on, however many rows there are."""
    batch_size: int | None = Field(None, ge=2, le=65536)
    learning_rate: float | None = Field(None, gt=0, allow_inf_nan=False)
    weight_decay: float | None = Field(None, ge=0, le=1)
    dropout: float | None = Field(None, ge=0, lt=1)
    width: int | None = Field(None, ge=4, le=256)
    """Filters in a network's first stage; each later stage doubles them."""
    augment: bool = True
    """Whether training batches are randomly edited. Nothing else ever is."""
    device: Literal["auto", "cpu", "cuda"] = "auto"

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a repeated seed would train the same network twice")
        return seeds
