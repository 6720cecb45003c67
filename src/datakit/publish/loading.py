"""Load a split for your own training code, with real ids and every column."""

import atexit
import shutil
import tempfile
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import datasets
import polars as pl
import pyarrow as pa

from datakit import splits
from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.manifest.schema import FOLD_NAME, is_augmented, ordered_splits
from datakit.publish.export.columns import label_columns
from datakit.publish.export.record import MEDIA_COLUMNS, ExportSettings, hub_split
from datakit.publish.export.shards import ENTRY, Features, Spool, row_groups
from datakit.runtime.libraries import require_extra
from datakit.runtime.paths import as_path
from datakit.runtime.text import listed

if TYPE_CHECKING:
    from datakit.publish.torch_images import SplitImages

_AS_THEY_ARE = ExportSettings(keep_metadata=True, keep_audio=True)


def load_split(
    path: Path | str, *, test_fold: str | None = None, media: Path | str | None = None
) -> datasets.DatasetDict:
    """Load every part as a Hugging Face dataset, without withdrawn samples.

    Rows lie in memory-mapped files that last as long as this process, so no cache can serve them
    after a withdrawal.

    Args:
        path: A frozen version, its folder or an augmented manifest.
        test_fold: Under folds, the one that becomes `test`. The others become `train`.
        media: The dataset's folder or archive, if it has moved.

    Returns:
        A dataset for each part. Augmented derivatives are only ever in `train`.

    Raises:
        CheckFailed: The frozen version was altered.
        InputError: It has no split or no such fold, or a media file is missing or changed.
    """
    return as_datasets(_open_rows(path, media, test_fold))


def torch_dataset(
    path: Path | str,
    split: str = "train",
    *,
    transform: Callable[..., object] | None = None,
    masks: bool = False,
    test_fold: str | None = None,
    media: Path | str | None = None,
) -> "SplitImages":
    """Load one part's images as a torch dataset, with the rows that `load_split` gives.

    Args:
        path: A frozen version, its folder or an augmented manifest.
        split: The part to load.
        transform: Called with each upright RGB picture. Without one, an image is a float tensor
            of shape (3, height, width), from 0 to 1.
        masks: Give each image's segmentation mask in place of its class, as a tensor of class
            indices. `transform` is then called with the image and the mask, and returns both.
        test_fold: Under folds, the one that becomes `test`. The others become `train`.
        media: The dataset's folder or archive, if it has moved.

    Returns:
        A dataset of `(image, class index)` pairs, or of `(image, mask)` pairs.

    Raises:
        CheckFailed: The frozen version was altered.
        InputError: torch is not installed, there is no such part, fold or mask, or it holds video.
    """
    require_extra("torch", extra="torch", needed_by="torch_dataset")
    from datakit.publish.torch_images import SplitImages, SplitMasks

    manifest = _open_rows(path, media, test_fold)
    return (SplitMasks if masks else SplitImages)(manifest, split, transform=transform)


def _open_rows(path: Path | str, media: Path | str | None, test_fold: str | None) -> Manifest:
    manifest = splits.open_manifest(path, media=as_path(media) if media else None)
    samples = manifest.usable().samples.drop_nulls("split")
    names = ordered_splits(samples["split"])
    if not names:
        cause = "No sample has a part."
        raise InputError(cause, remedy="Freeze one with `datakit split`.", file=manifest.file)
    if test_fold is not None:
        folds = list(filter(FOLD_NAME.fullmatch, names))
        if test_fold not in folds:
            remedy = f"Choose one of {listed(folds)}." if folds else "Leave test_fold out."
            raise InputError(f"There is no fold {test_fold!r}.", remedy=remedy, file=manifest.file)
        side = pl.when(split=test_fold).then(pl.lit("test")).otherwise(pl.lit("train"))
        # A split beside the folds is held out for good, and must not be trained on.
        samples = samples.filter(pl.col("split").is_in(folds)).with_columns(split=side)
    return manifest.with_samples(samples.filter(~is_augmented() | (pl.col("split") == "train")))


def as_datasets(manifest: Manifest) -> datasets.DatasetDict:
    """Embed the media of each split in a memory-mapped dataset."""
    folder = Path(tempfile.mkdtemp(prefix="datakit-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    table = manifest.samples.with_columns(**label_columns(manifest))
    table = table.select(c for c in table if c.count() and c.name not in MEDIA_COLUMNS)
    loaded = datasets.DatasetDict()
    with tempfile.TemporaryFile(dir=folder) as scratch:
        spool = Spool(scratch, _AS_THEY_ARE)
        table = table.with_columns(spool.add(manifest).alias(ENTRY))
        table = spool.with_masks(table, manifest)
        features = Features.of(table, manifest.label_map)
        for number, split in enumerate(ordered_splits(table["split"])):
            groups = row_groups(table.filter(split=split), features, spool)
            loaded[hub_split(split)] = _mapped(groups, features, str(folder / f"{number}.arrow"))
    return loaded


def _mapped(groups: Iterator[pa.Table], features: Features, file: str) -> datasets.Dataset:
    first = next(groups)
    fields = [field.with_type(_plain(field.type)) for field in first.schema]
    schema = pa.schema(fields, metadata=features.metadata)
    with pa.ipc.new_stream(file, schema) as writer:
        for group in chain([first], groups):
            writer.write_table(group.cast(schema))
    return datasets.Dataset.from_file(file)


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type as `datasets` expects it, without 64-bit offsets or a dictionary."""
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_plain(field.type)) for field in kind)
    if pa.types.is_large_list(kind):
        return pa.list_(_plain(kind.value_type))
    if pa.types.is_large_string(kind) or pa.types.is_dictionary(kind):
        return pa.string()
    return pa.binary() if pa.types.is_large_binary(kind) else kind
