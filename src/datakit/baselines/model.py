"""The interface that every model shares, and the inputs that models read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from datakit import media
from datakit.baselines.settings import ModelSettings
from datakit.errors import InputError
from datakit.runtime.text import counted

if TYPE_CHECKING:
    from datakit.manifest import Manifest

Array: TypeAlias = NDArray[Any]
Pixels: TypeAlias = NDArray[np.uint8]
Indices: TypeAlias = NDArray[np.intp]
Floats: TypeAlias = NDArray[np.float32]
Job = TypeVar("Job")
Result = TypeVar("Result")


def flattened(pixels: Pixels) -> Pixels:
    return pixels.reshape(len(pixels), pixels.shape[1] * pixels.shape[2])


def row_slices(rows: int, *, per_row: int, elements: int = 2**22) -> list[slice]:
    """Cut `rows` so that an array with `per_row` elements a row stays near `elements`."""
    step = max(1, elements // per_row)
    return [slice(start, start + step) for start in range(0, rows, step)]


@dataclass(frozen=True)
class Inputs(ABC):
    """A way to turn samples into an array with a row for each. Labels are never read."""

    @abstractmethod
    def load(self, manifest: "Manifest") -> Array:
        """Load an array with a row for each sample, in order."""

    @abstractmethod
    def blank(self) -> Array:
        """Make one valid row, on which a loaded model is tried."""

    def require_valid(self, rows: Array) -> None:
        blank = self.blank()
        if rows.dtype != blank.dtype or rows.shape[1:] != blank.shape[1:]:
            raise InputError(
                f"The inputs are {rows.dtype}, of shape {rows.shape}.",
                remedy=f"Give {blank.dtype} of shape (rows, {str(blank.shape[1:]).strip('(,)')}).",
            )


@dataclass(frozen=True)
class FrameInputs(Inputs):
    """Inputs that can also be made from frames in memory, as those of a sliding window are."""

    @property
    @abstractmethod
    def max_side(self) -> int:
        """The longest side that frames need to have."""

    @abstractmethod
    def of_frames(self, frames: Sequence[Pixels]) -> Array:
        """Make one row from every RGB frame of a clip."""


@dataclass(frozen=True)
class GreySquares(FrameInputs):
    """Grey images as uint8 (rows, size, size). A clip gives its middle frame."""

    size: int

    @property
    def max_side(self) -> int:
        return max(4 * self.size, 512)

    def load(self, manifest: "Manifest") -> Pixels:
        return media.load_pixels(manifest, self.size)

    def blank(self) -> Pixels:
        return np.zeros((1, self.size, self.size), np.uint8)

    def of_frames(self, frames: Sequence[Pixels]) -> Pixels:
        from datakit.media.loading import grey_squares

        return grey_squares([frames[len(frames) // 2]], self.size)


@dataclass(frozen=True)
class SeedPrediction:
    """What one member of an ensemble says alone, and whether its fit collapsed."""

    seed: int
    labels: Array
    probabilities: Floats
    collapsed: bool


class Span(NamedTuple):
    """The frames from `start` up to `end` that a detector found, and any `word` read in them."""

    start: int
    end: int
    score: float
    word: str | None = None


@dataclass(frozen=True)
class Prediction:
    """A label for each row, and a probability for each row and each of `Model.classes`.

    A recogniser of fingerspelling gives words, and one column with the probability of each. A
    detector gives each row's `spans`.
    """

    labels: Array
    probabilities: Floats
    seeds: tuple[SeedPrediction, ...] = ()
    spans: tuple[Sequence[Span], ...] = ()


class Model(ABC):
    """A classifier of what `inputs` loads: by default grey images, as uint8 (rows, size, size).

    `features` has no state and treats each row alone, so its result serves any number of fits.
    All that is learnt from data is learnt in `learn`, which sees training rows only.
    """

    tunable: ClassVar[tuple[str, ...]] = ()
    """The settings, beside `size`, that change the fit."""
    votes: bool = False
    """Whether the probabilities are only shares of a vote, and so no measure of confidence."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.size = settings.size
        self.classes: Array = np.empty(0, np.intp)
        self.clip_seconds: float | None = None
        """For a model of clips, how long its median training clip lasts."""

    @property
    def inputs(self) -> Inputs:
        """What `features`, `fit` and `predict` take, and how to load it from a manifest."""
        return GreySquares(self.size)

    @property
    def holds_images(self) -> bool:
        """Whether training images could be read back from the fitted model."""
        return False

    @abstractmethod
    def learn(self, features: Array, targets: Indices, groups: Array | None) -> None:
        """Fit afresh. Targets index `classes`, and each class has at least one row."""

    @abstractmethod
    def infer(self, features: Array) -> Floats:
        """Return probabilities, with a column for each of `classes`."""

    def extract(self, inputs: Array, /) -> Array:
        """Compute what `learn` and `infer` take: the inputs themselves, unless overridden."""
        return inputs

    def map_fits(self, fit: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        """Run separate fits of models like this one: in turn, unless one leaves cores idle."""
        return [fit(job) for job in jobs]

    def features(self, inputs: Array) -> Array:
        """Check the inputs and compute their features, which serve any number of fits."""
        self.inputs.require_valid(inputs)
        return self.extract(inputs)

    def fit(self, inputs: Array, labels: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Fit afresh. Rows that share a group stay together in any inner validation split."""
        return self.fit_features(self.features(inputs), labels, groups=groups)

    def fit_features(
        self, features: Array, labels: ArrayLike, *, groups: ArrayLike | None = None
    ) -> Self:
        """Do what `fit` does, on the result of `features`."""
        classes, targets = np.unique(per_row(labels, features, "labels"), return_inverse=True)
        if len(classes) < 2:
            raise InputError(
                f"The training rows have {counted(len(classes), 'label')}.",
                remedy="A classifier needs training rows of at least two labels.",
            )
        self.classes = classes
        self.learn(
            features, targets, None if groups is None else per_row(groups, features, "groups")
        )
        return self

    def predict(self, inputs: Array) -> Array:
        """Return the most likely label of each row."""
        return self.predict_features(self.features(inputs)).labels

    def predict_proba(self, inputs: Array) -> Floats:
        """Return each row's probabilities, with a column for each of `classes`."""
        return self.predict_features(self.features(inputs)).probabilities

    def predict_features(self, features: Array) -> Prediction:
        """Return labels and probabilities for the result of `features`."""
        self.require_fit()
        probabilities = np.asarray(self.infer(features))
        wanted = len(features), len(self.classes)
        # Either fault would otherwise pass as a vote for some class.
        if probabilities.shape != wanted or np.isnan(probabilities).any():
            found = "NaN" if probabilities.shape == wanted else f"the shape {probabilities.shape}"
            raise InputError(
                f"The probabilities of {type(self).__name__} have {found}.",
                remedy=f"Return a number for each row and each class: the shape {wanted}.",
            )
        return Prediction(self.classes[probabilities.argmax(axis=1)], probabilities)

    def require_fit(self) -> None:
        if not len(self.classes):
            raise InputError("The model is not fitted.", remedy="Call its fit method first.")


class StorableModel(Model):
    """A model whose whole fitted state is a few numeric arrays."""

    @abstractmethod
    def arrays(self) -> dict[str, Array]: ...

    @abstractmethod
    def restore(self, arrays: Mapping[str, Array]) -> None:
        """Take the state that `arrays` gave. `classes` is already set."""


def per_row(values: ArrayLike, features: Array, name: str) -> Array:
    array = np.asarray(values)
    if array.shape != (len(features),):
        raise InputError(
            f"There are {counted(len(features), 'sample')}, but the {name} have shape "
            f"{array.shape}.",
            remedy="Give one value for each sample.",
        )
    return array
