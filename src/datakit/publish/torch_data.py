"""One split as a torch `Dataset`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from PIL.Image import Image

from datakit.runtime import require_extra

if TYPE_CHECKING:
    from datakit.publish.torch_images import SplitImages


def torch_dataset(
    path: Path | str,
    split: str = "train",
    *,
    transform: Callable[[Image], object] | None = None,
    test_fold: str | None = None,
    media: Path | None = None,
) -> "SplitImages":
    """One split's `(image, class index)` pairs. The rows are those of `load_split`.

    `transform` takes an upright RGB picture. Without one, an image is a float tensor of shape
    (3, height, width), from 0 to 1.
    """
    require_extra("torch", extra="torch", needed_by="torch_dataset")
    from datakit import splits
    from datakit.publish.loading import select_rows
    from datakit.publish.torch_images import SplitImages

    manifest = select_rows(splits.open_manifest(Path(path), media=media), test_fold=test_fold)
    return SplitImages(manifest, split, transform=transform)
