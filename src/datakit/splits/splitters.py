"""Splitters for scikit-learn's `cross_val_score` and `GridSearchCV`, and inner folds."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator

from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.manifest.schema import FOLD_NAME, TEST, TRAIN, is_augmented, ordered_splits
from datakit.runtime.text import listed
from datakit.splits.assignment import assign
from datakit.splits.search.annealing import Ints
from datakit.splits.settings import SplitSettings
from datakit.splits.versions.opening import open_manifest
from datakit.splits.versions.record import VersionRecord


class BalancedGroupKFold(BaseCrossValidator):  # type: ignore[misc]
    """Make group-disjoint folds with even labels. `groups` may have a column for each key.

    >>> folds = BalancedGroupKFold(2).split(np.zeros(4), y=[0, 1, 0, 1], groups=list("aabb"))
    >>> sorted(test.tolist() for _, test in folds)
    [[0, 1], [2, 3]]
    """

    # Tells scikit-learn's metadata routing to pass `groups` on, as its own group splitters do.
    __metadata_request__split = {"groups": True}

    def __init__(self, n_splits: int = 5, *, seed: int = 0) -> None:
        self.n_splits = n_splits
        self.seed = seed

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        return self.n_splits

    def _iter_test_indices(
        self, X: object = None, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[Ints]:
        if groups is None:
            raise ValueError("groups is None: pass each sample's group to split() or fit().")
        columns = np.asarray(groups).reshape(len(np.asarray(groups)), -1).T
        keys = {f"groups[{index}]": _numbered(column) for index, column in enumerate(columns)}
        samples = pl.DataFrame(keys if y is None else {**keys, "label": _numbered(np.asarray(y))})
        settings = SplitSettings(by=tuple(keys), folds=self.n_splits, seed=self.seed)
        splits = assign(Manifest(samples), settings).samples["split"]
        for name in settings.shares:
            yield (splits == name).arg_true().to_numpy().astype(np.int64)


def _numbered(values: np.ndarray) -> pl.Series:
    """Number the distinct values. None and NaN stay unknown."""
    series = pl.Series(values.tolist() if values.dtype == object else values, strict=False)
    return (series.fill_nan(None) if series.dtype.is_float() else series).rank("dense")


class ManifestSplit(BaseCrossValidator):  # type: ignore[misc]
    """Give scikit-learn a manifest's own folds, or new ones from `settings`, as row indices.

    Folds are held out in turn. A holdout gives one pair: `train`, and the part `held_out`.
    Samples that are set aside are on neither side, and derivatives are never tested on.
    """

    def __init__(
        self,
        manifest: Manifest | Path | str,
        settings: SplitSettings | None = None,
        *,
        held_out: str = TEST,
    ) -> None:
        opened = manifest if isinstance(manifest, Manifest) else open_manifest(manifest)
        self.manifest = opened if settings is None else assign(opened, settings)
        self.settings = settings
        self.held_out = held_out
        self._tested = _folds(self.manifest) or [held_out]
        self._has_seen_order = False
        _require_split(self.manifest, self._tested[0])

    def __repr__(self) -> str:
        return f"ManifestSplit({self.manifest.info.name!r}, tested on {listed(self._tested)})"

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        return len(self._tested)

    def split(
        self, X: ArrayLike | None = None, y: ArrayLike | None = None, groups: object = None
    ) -> Iterator[tuple[Ints, Ints]]:
        count = (
            len(self.manifest) if X is None else len(X) if isinstance(X, list) else np.shape(X)[0]
        )
        if count != len(self.manifest):
            raise ValueError(f"X has {count:,} rows, and the manifest {len(self.manifest):,}.")
        # Only the first y is judged: `permutation_test_score` goes on to shuffle it on purpose.
        if y is not None and not self._has_seen_order:
            _require_order(np.asarray(y), self.manifest.samples)
            self._has_seen_order = True
        for name in self._tested:
            tested = (
                (pl.col("split") == name) & ~is_augmented() & pl.col("excluded_reason").is_null()
            )
            sides = (_training_rows(self.manifest, name), tested)
            train, test = (
                self.manifest.samples.select(side.arg_true()).to_series() for side in sides
            )
            yield train.to_numpy().astype(np.int64), test.to_numpy().astype(np.int64)


def _require_order(y: np.ndarray, samples: pl.DataFrame) -> None:
    """Stop if `y` holds the same labels, or indices, without pairing with them row for row."""
    if y.shape != (samples.height,):
        return
    given = pl.Series(y.astype(str))
    for own in samples.select(pl.col("label", "label_index").cast(pl.String)):
        is_alike = given.sort().equals(own.sort())
        if is_alike and pl.DataFrame([given, own]).n_unique() > own.n_unique():
            raise ValueError(
                "y has the manifest's labels in another order, so the folds would not be its own. "
                "Give X and y in the order of this splitter's .manifest.samples."
            )


def inner_folds(
    manifest: Manifest,
    *,
    held_out: str = TEST,
    folds: int = 3,
    by: Sequence[str] | None = None,
    seed: int = 0,
) -> Manifest:
    """Assign the rows that are trained on to new folds, for choosing a model's settings.

    Args:
        manifest: Samples that are already split, such as a frozen version.
        held_out: The part or fold that is being tested, and so is left out.
        folds: How many folds to make.
        by: The keys to keep apart. The default is those that a version promises, or as in `assign`.
        seed: Chooses among equally good folds.

    Returns:
        The training rows in their order, with the new folds in `split`.

    Raises:
        InputError: If there is no part called `held_out`.
        NoHonestSplit: If the training rows have too few groups for the folds.
    """
    _require_split(manifest, held_out)
    settings = SplitSettings(by=tuple(by) if by else None, folds=folds, seed=seed)
    if not by and (record := manifest.record(VersionRecord)):
        keys = {"by": record.keys + record.partial_keys, "distinct": record.distinct}
        settings = settings.model_copy(update={**keys, "unknown": "independent"})
    return assign(manifest.filter(_training_rows(manifest, held_out)), settings)


def _split_names(manifest: Manifest) -> list[str]:
    return ordered_splits(manifest.samples["split"].unique())


def _folds(manifest: Manifest) -> list[str]:
    """The splits that are held out in turn. A test set that lies beside folds is not one."""
    names = _split_names(manifest)
    return [] if TRAIN in names else list(filter(FOLD_NAME.fullmatch, names)) or names


def _training_rows(manifest: Manifest, held_out: str) -> pl.Expr:
    trained = [name for name in _folds(manifest) or [TRAIN] if name != held_out]
    return pl.col("split").is_in(trained) & pl.col("excluded_reason").is_null()


def _require_split(manifest: Manifest, name: str) -> None:
    names = [each for each in _split_names(manifest) if each != TRAIN]
    if name not in names:
        raise InputError(
            f"It has no held-out part called {name!r}.",
            remedy=f"Give held_out as one of: {listed(names)}." if names else "Split it first.",
            file=manifest.file,
        )
