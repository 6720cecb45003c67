"""Add the features that a manifest allows as its columns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, Self

import polars as pl
from pydantic import ConfigDict, model_validator

from datakit import poses
from datakit.errors import InputError
from datakit.features import hands
from datakit.features.appearance import MIN_SIDE, brisque_scores, skin_tones
from datakit.manifest import Manifest
from datakit.manifest.labels import natural_order
from datakit.manifest.model import Record
from datakit.media.keypoints import Points
from datakit.media.kinds import is_still
from datakit.media.video.clip import is_clip, with_clip_columns
from datakit.poses.samples import POSE_PATH
from datakit.runtime.libraries import require_extra
from datakit.runtime.progress_bars import progress
from datakit.runtime.settings import Settings, option
from datakit.runtime.text import listed

FeatureName = Literal["length", "brisque", "speed", "hand_area", "reference_distance", "skin_tone"]
Columns = list[pl.Series]

_DEFAULT_FEATURES: tuple[FeatureName, ...] = ("length", "brisque", "speed", "hand_area")
_DECIMALS = 6


class FeatureSettings(Settings):
    """Which features to measure. By default, all that the data allows except skin tone."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    features: tuple[FeatureName, ...] = option(
        (),
        "A feature to add. By default all that the data allows, except skin_tone.",
        flag="--feature",
    )
    reference_signer: str | None = option(
        None, "Add each hand's distance from this signer's.", metavar="ID"
    )

    @model_validator(mode="after")
    def _has_its_reference(self) -> Self:
        if "reference_distance" in self.features and self.reference_signer is None:
            raise ValueError("reference_distance needs a reference signer")
        return self


class FeatureRecord(Record):
    """The columns that were last measured, and why a feature that nobody named was not."""

    section: ClassVar[str] = "features"

    columns: tuple[str, ...]
    skipped: dict[str, str]
    reference_signer: str | None


class _Unmeasurable(InputError):
    """The data lacks what a feature needs."""


def add_features(manifest: Manifest, settings: FeatureSettings | None = None) -> Manifest:
    """Add a column for each feature that may explain a failure.

    Args:
        manifest: The samples. Some features need their media or their poses.
        settings: The features to measure, and the reference signer.

    Returns:
        The same rows with the new columns, which are null where unknown or set aside.

    Raises:
        InputError: A feature that was named cannot be measured, or none can.

    Example:
        >>> clips = {"sample_id": ["a", "b"], "label": ["x", "x"], "duration": [1.0, 3.0]}
        >>> add_features(Manifest(pl.DataFrame(clips))).samples["length_z"].to_list()
        [-1.0, 1.0]
    """
    settings = settings or FeatureSettings()
    named = [*settings.features]
    if settings.reference_signer is not None:
        named.append("reference_distance")
    usable = manifest.samples["excluded_reason"].is_null()
    measuring = _Measurer(manifest.filter(usable), settings.reference_signer)
    columns, skipped = [], {}
    # The named come first, so that a refusal wastes no work.
    for name in dict.fromkeys([*named, *(() if settings.features else _DEFAULT_FEATURES)]):
        try:
            columns += [_spread(column, usable) for column in measuring.measure(name)]
        except _Unmeasurable as lack:
            if name in named:
                cause = f"{name} cannot be measured. {lack.cause}"
                raise InputError(cause, remedy=lack.remedy, file=manifest.file) from lack
            skipped[name] = f"{lack.cause} {lack.remedy}"
    if not columns:
        remedy = " ".join(f"{name}: {why}" for name, why in skipped.items())
        raise InputError("No feature can be measured.", remedy=remedy, file=manifest.file)
    record = FeatureRecord(
        columns=tuple(column.name for column in columns),
        skipped=skipped,
        reference_signer=settings.reference_signer,
    )
    return manifest.with_samples(manifest.samples.with_columns(columns)).with_record(record)


def _spread(values: pl.Series, among: pl.Series) -> pl.Series:
    """Place the values in the true rows of `among`, with nulls between."""
    if values.dtype.is_float():
        values = values.fill_nan(None).round(_DECIMALS)
    return values.gather((among.cum_sum() - among).set(~among, None))


@dataclass(frozen=True)
class _Measurer:
    """Measures each feature of a manifest, reading its poses at most once."""

    manifest: Manifest
    reference_signer: str | None

    def measure(self, name: FeatureName) -> Columns:
        measures: dict[FeatureName, Callable[[], Columns]] = {
            "length": self._length,
            "brisque": lambda: self._of_pixels(lambda some: [brisque_scores(some)]),
            "skin_tone": self._skin_tone,
            "speed": self._speed,
            "hand_area": self._hand_area,
            "reference_distance": self._reference_distance,
        }
        return measures[name]()

    def _z(self, values: pl.Series) -> pl.Series:
        rows = self.manifest.samples.select("label", x=values.fill_nan(None))
        return rows.select(within_label_z(pl.col("x")).alias(f"{values.name}_z")).to_series()

    def _length(self) -> Columns:
        lengths = self._z(clip_seconds(self.manifest.samples))
        if not lengths.count():
            cause = "No label has two clips of known length."
            raise _Unmeasurable(cause, remedy="Ingest labelled videos.")
        return [lengths]

    def _skin_tone(self) -> Columns:
        require_extra("skimage", extra="features", needed_by="skin_tone")
        return self._of_pixels(skin_tones)

    def _of_pixels(self, measure: Callable[[Manifest], Columns]) -> Columns:
        large = pl.min_horizontal("width", "height") >= MIN_SIDE
        read = is_still() | is_clip()
        fit = self.manifest.samples.select(large & read & pl.col("sha256").is_not_null())
        chosen = fit.to_series().fill_null(False)
        if not chosen.any():
            cause = f"No picture has {MIN_SIDE} pixels a side."
            raise _Unmeasurable(cause, remedy="Ingest the original images or videos.")
        return [_spread(column, chosen) for column in measure(self.manifest.filter(chosen))]

    @property
    def _has_poses(self) -> bool:
        samples = self.manifest.samples
        return POSE_PATH in samples and samples[POSE_PATH].count() > 0

    @cached_property
    def _hands(self) -> tuple[list[Points | None], list[Points | None]]:
        """Each sample's hand areas, and its hands at every step."""
        if not self._has_poses:
            raise _Unmeasurable("It has no poses.", remedy="Run `datakit poses` first.")
        areas: list[Points | None] = [None] * len(self.manifest)
        steps = areas.copy()
        with progress("Measuring hands", total=len(areas)) as advance:
            for row, pose in enumerate(poses.read_poses(self.manifest)):
                if pose is not None:
                    points = hands.hands_of(pose)
                    areas[row] = hands.area(points)
                    steps[row] = hands.every_step(points, pose.fps)
                advance(1)
        return areas, steps

    def _steps(self) -> list[Points | None]:
        steps = self._hands[1]
        if all(each is None or not len(each) for each in steps):
            remedy = "Ingest the videos too, or give the samples a column called fps."
            raise _Unmeasurable("No pose has a frame rate.", remedy=remedy)
        return steps

    def _speed(self) -> Columns:
        speeds = [None if each is None else hands.speed(each) for each in self._steps()]
        columns = hands.by_hand("speed", speeds)
        return [*columns, *map(self._z, columns)]

    def _hand_area(self) -> Columns:
        drawn = hands.box_areas(self.manifest.samples).alias("box_area")
        columns = [drawn] if drawn.count() else []
        if self._has_poses or not columns:
            columns += hands.by_hand("hand_area", self._hands[0])
        return columns

    def _reference_distance(self) -> Columns:
        labels, signers = self.manifest.samples.select("label", "signer_id")
        is_reference = signers.eq_missing(self.reference_signer)
        if not is_reference.any():
            known = listed(natural_order(signers.drop_nulls().unique())) or "none"
            cause = f"It has no signer {self.reference_signer!r}."
            raise _Unmeasurable(cause, remedy=f"Choose one of its signers: {known}.")
        distances = hands.reference_distances(self._steps(), labels, is_reference)
        return hands.by_hand("reference_distance", distances)


def clip_seconds(samples: pl.DataFrame) -> pl.Series:
    """Each clip's length. Where no clip has a duration or a frame rate, it is counted in frames."""
    clips = with_clip_columns(samples)
    rate = pl.when(pl.col("fps") > 0).then("fps")
    seconds = clips.select(pl.coalesce("duration", pl.col("frames") / rate)).to_series()
    return (seconds if seconds.count() else clips["frames"].cast(pl.Float64)).alias("length")


def within_label_z(values: pl.Expr) -> pl.Expr:
    """Standard deviations from the label's mean; null for a label with one value or none.

    >>> rows = pl.DataFrame({"label": list("aabbc"), "x": [1, 3, 5, 5, 9]})
    >>> rows.select(within_label_z(pl.col("x")))["x"].to_list()
    [-1.0, 1.0, 0.0, 0.0, None]
    """
    z = (values - values.mean()) / values.std(ddof=0)
    # Rounded, or the last bit of a mean would move a value across a bucket's edge.
    z = pl.when(values.min() < values.max()).then(z.round(9)).otherwise(values * 0.0)
    return pl.when(pl.col("label").is_not_null() & (values.count() > 1)).then(z).over("label")
