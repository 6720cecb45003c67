"""Distance shift: is the test split farther from training than a random validation set is?"""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances_argmin_min

from datakit.baselines.model import GreySquares, Pixels
from datakit.evaluation.fitting import pixels_of
from datakit.evaluation.output import Table, results_folder, svg_axes
from datakit.evaluation.protocols import Round, label_codes, label_notes, not_scorable, plan_splits
from datakit.evaluation.results import Distances, Shift, ShiftReport
from datakit.evaluation.settings import ShiftSettings
from datakit.evaluation.statistics.metrics import Floats, Indices
from datakit.manifest import Manifest
from datakit.manifest.schema import is_augmented
from datakit.runtime.files import write_json

_VALIDATION_SHARE = 0.2
_MIN_VARIANCE = 1e-9
# Fewer than scores keep: eigenvectors differ in their last digits between machines.
_DECIMALS = 4


def distance_shift(manifest: Manifest, settings: ShiftSettings | None = None) -> Shift:
    """Measure how much farther from training the test rows are than random validation rows.

    The distance is to the nearest training image of the same label, in whitened principal
    components. A random fifth of the training rows is held out as validation. The components are
    fitted on the rest, and both parts are measured against that rest.

    Args:
        manifest: Images with labels and parts.
        settings: The parts, the image size and the number of components.

    Returns:
        The quartiles of both parts' distances, the ratio of their medians, and each distance.

    Raises:
        NotScorable: There is no split to measure, or the training images are too few or all alike.
    """
    settings = settings or ShiftSettings()
    plan = plan_splits(manifest.filter(~is_augmented()), settings)
    manifest, labels = plan.manifest, label_codes(plan.manifest.samples)
    notes = (*plan.notes, *label_notes(manifest, plan.rounds))
    pixels = pixels_of(manifest)(np.arange(len(manifest)), GreySquares(settings.size))
    parts, components = [], settings.components
    for each in plan.rounds:
        size = max(2, int(len(each.train) * (1 - _VALIDATION_SHARE)))
        kept = each.with_train_size(size, labels, seed=settings.seed).train
        held = {"validation": each.train[~np.isin(each.train, kept)], "test": each.test}
        points = _project(pixels, kept, settings.components)
        components = min(components, points.shape[1])
        if not components:
            raise not_scorable(manifest, "Its training images are all alike.", "Check the images.")
        for part, rows in held.items():
            distances = _nearest(points, labels, Round(part, kept, rows)).round(_DECIMALS)
            named = manifest.samples[rows].select(pl.lit(part).alias("part"), "sample_id", "label")
            parts.append(named.with_columns(distance=pl.Series(distances)).drop_nans("distance"))
    table = pl.concat(parts)
    validation, test = (_summary(table, part, manifest) for part in ("validation", "test"))
    ratio = round(test.median / validation.median, 2) if validation.median else None
    return Shift(
        components=components,
        validation=validation,
        test=test,
        ratio=ratio,
        notes=notes,
        distances=table,
    )


def _project(pixels: Pixels, train: Indices, components: int) -> Floats:
    flat = pixels.reshape(len(pixels), -1)
    pca = PCA(min(components, len(train) - 1, flat.shape[1]), svd_solver="covariance_eigh")
    # Identical images have no variance to share out.
    with np.errstate(invalid="ignore"):
        pca.fit(flat[train] / 255)
    batches = np.array_split(flat, 1 + len(flat) // 8192)
    points = np.concatenate([pca.transform(batch / 255) for batch in batches])
    # Copies leave components without variance, which whitening would blow up.
    varying = pca.explained_variance_ > _MIN_VARIANCE
    whitened: Floats = points[:, varying] / np.sqrt(pca.explained_variance_[varying])
    return whitened


def _nearest(points: Floats, labels: Indices, each: Round) -> Floats:
    """Measure each test row's distance to its label's nearest training row, or give NaN."""
    distances = np.full(len(each.test), np.nan)
    trained, asked = labels[each.train], labels[each.test]
    for label in np.intersect1d(trained, asked):
        known, rows = points[each.train[trained == label]], asked == label
        distances[rows] = pairwise_distances_argmin_min(points[each.test[rows]], known)[1]
    return distances


def _summary(table: pl.DataFrame, part: str, manifest: Manifest) -> Distances:
    values = table.filter(pl.col("part") == part)["distance"].to_numpy()
    if not len(values):
        cause = f"No {part} row has a training image of its label left to be measured against."
        raise not_scorable(manifest, cause, "It needs several training images of each label.")
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75]).round(_DECIMALS).tolist()
    return Distances(rows=len(values), lower_quartile=lower, median=median, upper_quartile=upper)


def shift_table(shift: ShiftReport) -> Table:
    parts = {"Random validation": shift.validation, "Test": shift.test}
    rows = [
        [
            name,
            f"{d.rows:,}",
            f"{d.median:.3f}",
            f"{d.lower_quartile:.3f} to {d.upper_quartile:.3f}",
        ]
        for name, d in parts.items()
    ]
    ratio = [] if shift.ratio is None else [f"The test rows are {shift.ratio} times as far."]
    return Table(["Part", "Rows", "Median distance", "Quartiles"], rows, [*ratio, *shift.notes])


def write_shift(shift: Shift, folder: Path | str) -> None:
    """Write metrics.json, shift.json, shift.svg and distances.parquet."""
    medians = {"validation": shift.validation.median, "test": shift.test.median}
    with results_folder(folder) as draft:
        write_json(draft / "metrics.json", {"median_distance": medians})
        write_json(draft / "shift.json", shift.model_dump(mode="json"))
        shift.distances.rechunk().write_parquet(draft / "distances.parquet")
        edges = np.histogram_bin_edges(shift.distances["distance"].to_numpy(), bins=60)
        with svg_axes(draft / "shift.svg", height=3.2) as axes:
            for (part,), rows in shift.distances.group_by("part", maintain_order=True):
                shares = 100 * np.histogram(rows["distance"].to_numpy(), edges)[0] / len(rows)
                label = f"{part}, median {medians[str(part)]:.3f}"
                axes.stairs(shares, edges, fill=True, alpha=0.6, label=label)
            axes.set_xlabel("Distance to the nearest training image of the same label")
            axes.set_ylabel("Rows (%)")
