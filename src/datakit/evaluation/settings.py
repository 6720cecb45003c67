"""The settings of each analysis, from Python or from params.yaml."""

from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, JsonValue, NonNegativeInt, PositiveInt, model_validator

from datakit.baselines import ModelSettings
from datakit.baselines.settings import PROBE
from datakit.runtime.settings import Settings, option

CLASSICAL = ("knn", "pixel-svm", "hog-svm")

RUNGS = ("random", "hash", "source", "lineage", "recording", "signer", "published")

Crop = Literal["full", "centre", "depth"]
FoldCount = Annotated[int, Field(ge=2)]
Filled = Field(min_length=1)
SampleCount = Annotated[int, Field(ge=2)]


def _distinct(values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(values))


Distinct = AfterValidator(_distinct)


class FitSettings(Settings):
    """Which models are fitted, and how.

    `select` lists values to try for fields of `model`, as in `{"c": [0.01, 0.1, 1]}`. Each model
    tries those that it reads, on `inner_folds` group-disjoint folds of its own training rows.
    `max_train` draws that many training rows, in proportion to their labels.
    """

    models: Annotated[tuple[str, ...], Filled, Distinct] = option(
        CLASSICAL,
        "A model to fit, such as knn, hog-svm, cnn, ctc or tagger, or your own as module:factory.",
        flag="--model",
        metavar="NAME",
    )
    model: ModelSettings = Field(default_factory=ModelSettings)
    """The settings of the models themselves."""
    select: dict[str, Annotated[tuple[JsonValue, ...], Filled]] = option(
        {}, "Choose a setting of the model on inner folds, as in c=0.1,1.", metavar="NAME=A,B"
    )
    inner_folds: FoldCount = 3
    """How many folds of the training samples `select` compares its values on."""
    max_train: Annotated[int, Field(ge=2)] | None = option(
        None, "Fit on at most N rows, drawn in proportion to their labels."
    )
    seed: NonNegativeInt = option(0, "The seed for drawing training rows and folds.")

    @model_validator(mode="after")
    def _valid_candidates(self) -> Self:
        if "size" in self.select:
            raise ValueError("select cannot vary size: all candidates see the same pixels")
        for name, values in self.select.items():
            for value in values:
                self.candidate({name: value})
        return self

    def candidate(self, choice: dict[str, JsonValue]) -> ModelSettings:
        """Return `model` with the values that selection tries or chose."""
        return ModelSettings.model_validate(self.model.model_dump() | choice)


class ProbeSettings(FitSettings):
    """With embeddings from a network or a file, the linear probe joins the `models`."""

    embed: str | None = option(
        None, "Add a linear probe on this timm model, as in resnet18.a1_in1k.", metavar="MODEL"
    )
    embeddings: Path | None = option(
        None, "Add a linear probe on your own embeddings.", metavar="FILE"
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.embed and self.embeddings:
            raise ValueError("give only one of embed and embeddings")
        return self

    def with_probe(self, *, has_embeddings: bool = False) -> Self:
        """Add the probe to `models`, if there is anything to fit it on."""
        if not (self.embed or self.embeddings or has_embeddings):
            return self
        return self.model_copy(update={"models": _distinct((*self.models, PROBE))})


class SplitChoice(Settings):
    """The parts to fit on and to score. Unset, they are `train` and `test`, or each fold."""

    train: tuple[str, ...] = option((), "A part to fit on.", metavar="PART")
    test: str | None = option(None, "The part to score.", metavar="PART")


class EvaluateSettings(ProbeSettings, SplitChoice):
    """Which models `evaluate` fits, and on which parts."""

    max_folds: PositiveInt | None = option(
        None, "Test only the first N folds, for a model that is slow to fit."
    )
    save_models: bool = option(False, "Keep the fitted models, for `predict`.")


class LabelJoin(Settings):
    """How an external dataset's labels are translated.

    In `labels`, null leaves a label out. A label without an entry is matched by name, ignoring
    case.
    """

    labels: dict[str, str | None] = option(
        {}, "Translate an external label.", flag="--label", metavar="THEIRS=OURS"
    )


class LadderSettings(ProbeSettings, SplitChoice, LabelJoin):
    """Settings of `ladder`.

    `rungs` may also name any column of the manifest, whose groups are then held out. `within`
    limits the rungs that make their own folds to rows of these published parts.
    """

    models: Annotated[tuple[str, ...], Filled, Distinct] = ("knn",)
    rungs: Annotated[tuple[str, ...], Filled, Distinct] = option(
        RUNGS,
        "A kind of split to score, or a column whose groups are held out.",
        flag="--rung",
        metavar="NAME",
    )
    folds: FoldCount = option(5, "Folds in each rung.")
    max_folds: PositiveInt | None = None
    """Test only the first N folds, for a model that is slow to fit."""
    within: tuple[str, ...] = option(
        (), "Make folds only from this published part.", metavar="PART"
    )
    hash: Literal["dct", "phash"] = "dct"
    """The perceptual hash behind the rung `hash`."""


class TransferSettings(FitSettings, LabelJoin):
    """Settings of `transfer`.

    `frames` takes that many from the central half of each sequence; unset, all are used. `depth` is
    the text that marks a depth map among an image's companion files. `control` is the model for the
    leave-one-subject-out control within the external dataset.
    """

    models: Annotated[tuple[str, ...], Distinct] = ("hog-svm",)
    train: tuple[str, ...] = option((), "A part to fit on.", metavar="PART")
    crops: Annotated[tuple[Crop, ...], Filled, Distinct] = option(
        get_args(Crop), "How to crop the external images.", flag="--crop"
    )
    frames: PositiveInt | None = option(
        None, "Use N frames from the central half of each sequence."
    )
    depth: str = "depth"
    """The text that marks a depth map among an image's companion files."""
    control: str | None = "hog-svm"
    """The model that is also trained within the external dataset, as a control."""


class ShiftSettings(SplitChoice):
    """Settings of `distance_shift`: `components` principal components of `size`² pixels."""

    components: PositiveInt = option(
        32, "How many principal components the distances are measured on."
    )
    size: Annotated[int, Field(ge=2, le=64)] = 28
    """Images become grey squares of this side."""
    seed: NonNegativeInt = option(0, "The same seed gives the same result.")


class AblationSettings(FitSettings, SplitChoice):
    """Settings of `ablate`.

    `samples` are the training sizes to try with all groups of the column `by`, and `groups` the
    numbers of groups to try with `equal_samples` rows. Unset, they are shares of what there is.
    Each is drawn `draws` times in each fold. `folds` are made if the split lets groups cross.
    """

    models: Annotated[tuple[str, ...], Filled, Distinct] = ("hog-svm",)
    by: str = option(
        "signer_id", "The column that says which person a sample shows.", metavar="KEY"
    )
    samples: tuple[SampleCount, ...] = option(
        (), "Training sizes to try with all groups.", metavar="N,N"
    )
    groups: tuple[PositiveInt, ...] = option((), "Numbers of groups to try.", metavar="N,N")
    equal_samples: SampleCount | None = option(None, "The training size at every number of groups.")
    draws: Annotated[int, Field(ge=1, le=100)] = option(
        3, "How often each size is drawn, in each fold."
    )
    folds: FoldCount = 5
    """How many folds to make, if the groups cross the given split."""
    max_folds: PositiveInt | None = None
    """Test only the first N folds, for a model that is slow to fit."""
