"""Writing results: their folder, tables for people, and SVG figures."""

import re
import shutil
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import polars as pl

from datakit.baselines.storage import is_saved_model
from datakit.evaluation.results import (
    AnyScores,
    Difference,
    Scores,
    SeedScore,
    SeedVotes,
)
from datakit.runtime import outputs
from datakit.runtime.files import atomic_folder
from datakit.runtime.spreadsheets import write_csv
from datakit.runtime.text import listed, markdown_table, markdown_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
RESULT_NAMES = (
    "scores.json",
    *("ladder.json", "ladder.md", "ladder.svg"),
    *("ablation.json", "ablation.md", "ablation.svg"),
    *("transfer.json", "transfer.md", "shift.json", "shift.svg"),
    *("slices.json", "slices.md", "slices.svg", "slices-scatter.svg", "slices-histograms.svg"),
    *("mitigations.json", "mitigations.md"),
    *("score.json", "sample-scores.csv", "letter-confusion.*", "precision-recall.*"),
)
# Other programs write these too, so they count as results only beside one of the above.
_COMMON_NAMES = (
    "metrics.json",
    "predictions.parquet",
    "distances.parquet",
    "confusion/*.csv",
    "tables/*.csv",
)


@dataclass(frozen=True)
class Table:
    """Figures for people, as plain text, with the sentences that qualify them."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str]

    def markdown(self) -> str:
        notes = "".join(f"- {markdown_text(note)}\n" for note in self.notes)
        return f"{markdown_table(self.header, self.rows)}\n\n{notes}"


def percent(share: float) -> str:
    return f"{100 * share:.2f}"


def fold_spread(score: AnyScores) -> str:
    return "" if score.fold_sd is None else f"{percent(score.fold_mean)} ± {percent(score.fold_sd)}"


def measure_title(scores: Iterable[AnyScores]) -> str:
    """Name what all these scores measure, or call it just a score if they differ."""
    measures = {each.measure for each in scores} or {Scores.measure}
    return measures.pop() if len(measures) == 1 else "Score"


def in_sentence(title: str) -> str:
    """Lower a title's first letter, unless it starts an abbreviation.

    >>> in_sentence("Macro F1"), in_sentence("AP at IoU > 0.5")
    ('macro F1', 'AP at IoU > 0.5')
    """
    return title if title[:2].isupper() else title[:1].lower() + title[1:]


def model_title(model: str, scores: Mapping[str, AnyScores]) -> str:
    """Name a model, with its measure if the others have another."""
    measure = scores[model].measure
    is_shared = measure == measure_title(scores.values())
    return model if is_shared else f"{model} ({in_sentence(measure)})"


def detail_cells(scores: Mapping[str, AnyScores]) -> tuple[list[str], dict[str, list[str]]]:
    """Give the titles of the figures beside the score, and each model's cells under them."""
    titles = list(dict.fromkeys(title for each in scores.values() for title in each.details))
    return titles, {
        model: [percent(each.details[title]) if title in each.details else "" for title in titles]
        for model, each in scores.items()
    }


def seed_cells(seeds: Sequence[SeedScore] | Sequence[SeedVotes]) -> list[tuple[str, str]]:
    """Give each seed's name and score, unless a single sound seed would repeat its model's row."""
    return [
        (f"  seed {seed.seed}", percent(seed.score) + (" collapsed" if seed.collapsed else ""))
        for seed in seeds
        if len(seeds) > 1 or seed.collapsed
    ]


def model_sentences(
    scores: Mapping[str, AnyScores], differences: Sequence[Difference]
) -> list[str]:
    """Describe the differences between models, and the settings that inner folds chose."""
    sentences = [
        f"{each.first} minus {each.second}: {each.interval.as_points()} points."
        for each in differences
    ]
    for model, score in scores.items():
        if any(fold.selected for fold in score.folds):
            chosen = (" ".join(f"{k}={v}" for k, v in f.selected.items()) for f in score.folds)
            sentences.append(f"{model}: inner folds chose {listed(chosen, most=10)}.")
    return sentences


@contextmanager
def svg_axes(path: Path | IO[str], *, height: float) -> Iterator["Axes"]:
    """Yield axes to draw on, and write them with their legend."""
    from matplotlib import cycler, rc_context  # type: ignore[attr-defined]
    from matplotlib.figure import Figure

    style: dict[Any, Any] = {
        "svg.hashsalt": "datakit",
        "svg.fonttype": "none",
        "text.parse_math": False,
        "axes.prop_cycle": cycler(color=_COLOURS),
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with rc_context(style), warnings.catch_warnings():
        # The text stays text, so the viewer's fonts draw what matplotlib's lack.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        figure = Figure(figsize=(7, height), layout="constrained")
        axes = figure.add_subplot()
        yield axes
        if axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside upper center", ncols=3, frameon=False)
        figure.savefig(path, format="svg", metadata={"Date": None, "Creator": None})


def saved_models(folder: Path) -> list[Path]:
    """List the models that datakit saved in a results folder."""
    files = sorted((folder / "models").glob("*.safetensors"))
    return [file for file in files if file.is_file() and is_saved_model(file)]


def result_files(folder: Path) -> list[Path]:
    """List the results that datakit wrote into a folder, with any saved models."""
    own = [file for name in RESULT_NAMES for file in folder.glob(name)]
    common = [file for name in _COMMON_NAMES for file in folder.glob(name)] if own else []
    return [*own, *common, *saved_models(folder)]


def require_replaceable(folder: Path) -> None:
    """Stop unless `folder` is new or holds only earlier results. Call it before long work."""
    results = set(result_files(folder))

    def is_result(name: str) -> bool:
        return folder / name in results or name.rpartition("/")[2] == ".gitignore"

    outputs.require_replaceable(folder, writer="evaluation", owns=is_result)


@contextmanager
def results_folder(folder: Path | str) -> Iterator[Path]:
    folder = Path(folder)
    require_replaceable(folder)
    with atomic_folder(folder) as draft:
        if (folder / ".gitignore").is_file():
            shutil.copy(folder / ".gitignore", draft)
        yield draft


def file_stems(names: Sequence[str]) -> dict[str, str]:
    """Give each name a safe file name, distinct also where the file system ignores case.

    >>> file_stems(["knn", "my.nets:Net", "../KNN", "KNN"])
    {'knn': 'knn', 'my.nets:Net': 'my_nets_Net', '../KNN': '_KNN', 'KNN': 'KNN_'}
    """
    stems: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"[^\w+-]+", "_", name)[:60]
        while stem.casefold() in {taken.casefold() for taken in stems.values()}:
            stem += "_"
        stems[name] = stem
    return stems


def write_confusions(predictions: pl.DataFrame, by: Sequence[str], folder: Path) -> None:
    """Write a CSV row for each prediction, as DVC's `confusion` plot counts them."""
    parts = {"-".join(map(str, k)): v for k, v in predictions.group_by(by, maintain_order=True)}
    for name, stem in file_stems(list(parts)).items():
        pairs = parts[name].select("label", "prediction").sort("label", "prediction")
        write_csv(folder / "confusion" / f"{stem}.csv", pairs)
