"""The part of `torch_dataset` that needs torch."""

from collections.abc import Callable
from typing import Any

import datasets
import numpy as np
import polars as pl
import torch
from PIL.Image import Image

from datakit.errors import InputError
from datakit.layouts.masks import MaskClasses
from datakit.manifest import Manifest
from datakit.manifest.labels import natural_order
from datakit.manifest.schema import has_masks
from datakit.media.decoding import decode_image
from datakit.media.kinds import is_video
from datakit.media.masks import decode_mask
from datakit.publish.loading import as_datasets
from datakit.runtime.text import listed

UNLABELLED = -100


def _as_tensor(image: Image) -> torch.Tensor:
    return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255


class SplitImages(torch.utils.data.Dataset[tuple[object, int | torch.Tensor]]):
    """A split's images. `classes` names the indices, and `samples` has each item's manifest row.

    Several labels come as a vector of zeros and ones. An unlabelled sample has -100, which
    torch's losses ignore.
    """

    _COLUMNS: tuple[str, ...] = ("image", "label", "labels")

    def __init__(
        self, manifest: Manifest, split: str, *, transform: Callable[..., Any] | None
    ) -> None:
        rows = manifest.filter(pl.col("split") == split)
        if not len(rows):
            names = listed(natural_order(manifest.samples["split"].unique()))
            remedy = f"Choose one of {names}. Under folds, test_fold gives train and test."
            raise InputError(f"There is no part {split!r}.", remedy=remedy, file=manifest.file)
        if any(map(is_video, rows.samples["path"].drop_nulls())):
            remedy = "Use load_split, which gives each clip's bytes."
            raise InputError("It holds video, not images.", remedy=remedy, file=manifest.file)
        (loaded,) = as_datasets(rows).values()
        wanted = [name for name in self._COLUMNS if name in loaded.column_names]
        self._rows = loaded.select_columns(wanted).cast_column(
            "image", datasets.Image(decode=False)
        )
        self._transform = transform or _as_tensor
        self._has_several = (manifest.samples["labels"].list.len() > 1).any()
        self.classes = manifest.label_map.names
        self.samples = rows.samples

    def __len__(self) -> int:
        return self.samples.height

    def __getitem__(self, index: int) -> tuple[object, int | torch.Tensor]:
        row = self._rows[index]
        image = self._transform(decode_image(row["image"]["bytes"]).convert("RGB"))
        if self._has_several:
            target = torch.zeros(len(self.classes))
            target[row.get("labels") or []] = 1
            return image, target
        return image, UNLABELLED if row.get("label") is None else row["label"]


class SplitMasks(SplitImages):
    """A split's images with their masks, numbered as in the `masks` layout.

    An image without a mask gets one that is -100 throughout.
    """

    _COLUMNS = ("image", "mask")

    def __init__(
        self, manifest: Manifest, split: str, *, transform: Callable[..., Any] | None
    ) -> None:
        if not has_masks(manifest.samples):
            remedy = "Leave masks=True out."
            raise InputError("No sample has a mask.", remedy=remedy, file=manifest.file)
        super().__init__(manifest, split, transform=None)
        if has_masks(self.samples):
            self._rows = self._rows.cast_column("mask", datasets.Image(decode=False))
        self._classes, self._both = MaskClasses.of(manifest), transform
        self.classes = tuple(self._classes.names.values())

    def __getitem__(self, index: int) -> tuple[object, torch.Tensor]:
        row = self._rows[index]
        image = decode_image(row["image"]["bytes"]).convert("RGB")
        if cell := row.get("mask"):
            indices = self._classes.numbered(decode_mask(cell["bytes"]).pixels)
            mask = torch.tensor(indices, dtype=torch.int64)
        else:
            mask = torch.full(image.size[::-1], UNLABELLED)
        return self._both(image, mask) if self._both else (_as_tensor(image), mask)
