"""Poor and odd images: blurred, dark, overexposed, nearly empty, of odd size, or off-topic."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special

from datakit.auditing.classifier import Kernel
from datakit.auditing.cues import is_grey
from datakit.auditing.findings.concerns import Concern, paths_of
from datakit.auditing.findings.finding import Finding, Section, Subject
from datakit.auditing.report.gallery import Gallery
from datakit.runtime.settings import Settings
from datakit.runtime.text import counted
from datakit.scenes.vectors import Vectors, blocks, some_rows

_MIN_PICTURES = 10
_MIN_FOR_A_TOPIC = 50
_REFERENCES = 1_000
_STRONG_BLUR = 0.15
_FEW_BITS = 2.5
_WARNING_SHARE = 0.01
_SHOWN = 8

_SECTION = """
<p>Each is judged against the rest of this dataset, so what all pictures share is no fault. The
worst come first.</p>
{% for fault, shown in strips %}
<h3>{{ fault.message }}</h3>
{{ parts.strip(shown, named=true) }}
{% endfor %}
"""


class Rule(NamedTuple):
    """Which pictures have a fault, and how badly."""

    applies: pl.Expr
    badness: pl.Expr


def _rules() -> dict[str, Rule]:
    """The faults. One of exposure or detail must pass a fixed limit, and stand out here too."""
    shadows, highlights, clipped, entropy, sharpness, distance = (
        pl.col(name).cast(pl.Float64)
        for name in ("shadows", "highlights", "clipped", "entropy", "sharpness", "distance")
    )
    width, height = (pl.col(name).cast(pl.Float64) for name in ("width", "height"))
    size, shape = _excess((width * height).sqrt().log(2)), _excess((width / height).log(2))
    # The better quartile is the norm, so that a fault shows even where half the pictures have it.
    is_dark = highlights < pl.min_horizontal(90, 0.45 * highlights.quantile(0.75))
    is_pale = 255 - shadows < pl.min_horizontal(60, 0.35 * (255 - shadows.quantile(0.25)))
    # A white backdrop is clipped too, but leaves the subject its shadows.
    is_burnt = (clipped > 0.3) & (shadows > 110) & (clipped.quantile(0.75) < 0.1)
    is_flat = (highlights - shadows < 12) & ((highlights - shadows).quantile(0.75) > 48)
    # In line drawings, shadows and highlights only tell how much ink there is.
    has_tones = entropy.quantile(0.75) > _FEW_BITS
    is_dark, is_pale, is_flat = (has_tones & fault for fault in (is_dark, is_pale, is_flat))
    # Where white paper is usual, little ink is no fault, but faded ink or none is.
    is_paper = (clipped.median() > 0.3) & (shadows.quantile(0.25) > 128)
    has_little_ink = is_paper & (clipped > 0.5) & (entropy < entropy.quantile(0.25))
    is_pale, is_flat = (~has_little_ink & fault for fault in (is_pale, is_flat))
    few_bits = pl.when(has_little_ink).then(0.05).otherwise(0.35) * entropy.quantile(0.75)
    is_empty = is_flat | (entropy < pl.min_horizontal(_FEW_BITS, few_bits))
    sharp = pl.min_horizontal(0.35, 0.45 * sharpness.quantile(0.75))
    is_soft = sharpness < sharp
    # Resampling softens an augmented copy. Beside a sharp relative, only strong blur is a fault.
    has_sharp_relative = sharpness.max().over("family") >= sharp
    is_blurred = is_soft & (~has_sharp_relative | (sharpness < _STRONG_BLUR))
    is_poor = is_dark | is_pale | is_burnt | is_empty
    return {
        "nearly empty": Rule(is_empty, -entropy),
        "dark": Rule(is_dark, -highlights),
        "overexposed": Rule(is_pale | is_burnt, shadows + 255 * clipped),
        "blurred": Rule(is_blurred & ~is_empty, -sharpness),
        "off-topic": Rule(_is_far(distance) & ~is_poor & ~is_soft, distance),
        "of odd size": Rule(size > 0, size),
        "of odd shape": Rule((shape > 0) & ((width / height).log(2).abs() > 1), shape),
        "grey among colour images": Rule(is_grey() & (is_grey().mean() < 0.5) & ~is_poor, entropy),
    }


def _excess(logs: pl.Expr) -> pl.Expr:
    """How far a value lies beyond the quartiles' fences, which are at least nearly twofold."""
    low, high = logs.quantile(0.25), logs.quantile(0.75)
    return pl.max_horizontal(low - logs, logs - high) - pl.max_horizontal(0.9, 3 * (high - low))


def _is_far(distance: pl.Expr) -> pl.Expr:
    logs = distance.log()
    low, high = logs.quantile(0.25), logs.quantile(0.75)
    return logs > high + pl.max_horizontal(0.4, 2.5 * (high - low))


def distances_from_the_rest(rows: pl.DataFrame, features: NDArray[Any]) -> Vectors:
    """Each picture's distance to its nearest unrelated ones, among a sample of the dataset.

    It takes several neighbours, so that a few strays of one kind do not vouch for each other, but
    few enough that a small label finds them among its own.
    """
    kernel = Kernel.of(features, _REFERENCES)
    references = some_rows(len(features), _REFERENCES)
    families = rows["family"].to_numpy()
    share = rows.select(pl.len().over("label") / pl.len()).to_series().to_numpy()
    ranks = (np.minimum(share / 4, 0.03) * len(references)).astype(int).clip(1)
    found = np.zeros(rows.height)
    for part in blocks(rows.height, max(features.shape[1], _REFERENCES)):
        distances = kernel.distances(features[part])
        is_related = families[part, None] == families[references]
        distances[is_related] = np.inf
        distances.sort(axis=1)
        found[part] = distances[np.arange(len(distances)), ranks[part]]
    return np.where(np.isfinite(found), found, np.nan) + 1e-6


def find_faults(rows: pl.DataFrame, features: NDArray[Any]) -> dict[str, pl.DataFrame]:
    """For each fault, the pictures that have it, worst first."""
    distance = pl.lit(None, pl.Float64)
    if rows["family"].n_unique() >= _MIN_FOR_A_TOPIC:
        distance = pl.lit(pl.Series(distances_from_the_rest(rows, features), nan_to_null=True))
    rows = rows.with_columns(distance=distance)
    found = {
        name: rows.with_columns(badness=rule.badness)
        .filter(rule.applies)
        .sort("badness", descending=True, maintain_order=True)
        for name, rule in _rules().items()
    }
    return {name: some for name, some in found.items() if some.height}


class Concentration(Settings):
    """A label or part that holds most of a fault's pictures, and its share of all pictures."""

    column: str
    value: str
    share: float
    share_of_all: float

    @property
    def noun(self) -> str:
        return "part" if self.column == "split" else self.column


class Fault(Settings):
    """The samples that have one fault, worst first."""

    fault: str
    sample_ids: tuple[str, ...]
    mostly_in: Concentration | None

    @property
    def message(self) -> str:
        text = f"{counted(len(self.sample_ids), 'image is', 'images are')} {self.fault}"
        if (most := self.mostly_in) is None:
            return f"{text}."
        return (
            f"{text}, {most.share:.0%} of them in the {most.noun} {most.value!r}, "
            f"which has {most.share_of_all:.0%} of all images."
        )


def _concentration(
    faulty: pl.DataFrame, rows: pl.DataFrame, columns: list[str]
) -> Concentration | None:
    """The label or split that holds most of the faulty pictures, if chance cannot explain that."""
    families = faulty["family"].n_unique()
    for column in columns:
        if (value := faulty[column].drop_nulls().mode().min()) is None:
            continue
        share, of_all = (
            int((each[column] == value).sum()) / each.height for each in (faulty, rows)
        )
        chance = special.bdtrc(round(share * families) - 1, families, of_all)
        if share > 0.5 and share - of_all > 0.2 and chance * rows[column].n_unique() < 0.01:
            shares = {"share": round(share, 4), "share_of_all": round(of_all, 4)}
            return Concentration(column=column, value=str(value), **shares)
    return None


class Quality(Finding):
    """`quality` lists each fault that some pictures have."""

    runs_aside = True

    quality: tuple[Fault, ...] = ()

    @classmethod
    def measure(cls, subject: Subject) -> Self:
        rows = subject.pictures
        if rows.height < _MIN_PICTURES:
            return cls()
        columns = ["label", "split"] if subject.leakage.published else ["label"]
        faults = [
            Fault(
                fault=name,
                sample_ids=tuple(faulty["sample_id"]),
                mostly_in=_concentration(faulty, rows, columns),
            )
            for name, faulty in find_faults(rows, subject.features(rows)).items()
        ]
        faults.sort(key=lambda each: (each.mostly_in is None, -len(each.sample_ids)))
        return cls(quality=tuple(faults))

    def concerns(self, subject: Subject) -> Iterator[Concern]:
        for each in self.quality:
            count = len(each.sample_ids)
            is_common = count >= _WARNING_SHARE * subject.pictures.height
            # Colour and size vary harmlessly, unless they follow a label or a split.
            is_harmful = not each.fault.startswith(("grey", "of odd"))
            advice = "Look at them, and remove those that a person could not label either."
            if each.mostly_in:
                advice = f"Find out why that {each.mostly_in.noun} differs: a model can learn it."
            yield Concern(
                kind="quality",
                severity="warning" if is_common and (is_harmful or each.mostly_in) else "note",
                message=each.message,
                advice=advice,
                section="quality",
                samples=count,
                paths=paths_of(subject.manifest.samples, each.sample_ids),
            )

    def sections(self, subject: Subject, gallery: Gallery) -> Iterator[Section]:
        strips = [
            (each, gallery.samples(subject.one_for_each_family(each.sample_ids)[:_SHOWN]))
            for each in self.quality
        ]
        if strips:
            yield Section("quality", "Poor and odd images", _SECTION, {"strips": strips})
