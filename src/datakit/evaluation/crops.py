"""Three ways to frame an external image before a model sees it."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

# The foreground ends this far behind the nearest surface, as a share of that surface's distance:
# about 12 cm for a hand at arm's length, whatever unit the depth map is in.
_FOREGROUND_DEPTH = 0.15
# A square that the foreground half fills.
_SIDE_PER_ROOT_AREA = 2**0.5


def centre_crop(image: Image.Image) -> Image.Image:
    """The largest square around the image's centre."""
    return _square(image, image.width / 2, image.height / 2, min(image.size))


def depth_crop(image: Image.Image, depth: NDArray[np.floating]) -> Image.Image:
    """A square around the nearest object. Zero depth is "not measured"; with nothing measured
    there is no object to find, and the crop is the centre's.
    """
    measured = depth > 0
    if not measured.any():
        return centre_crop(image)
    nearest = np.percentile(depth[measured], 2)
    parts, _ = ndimage.label(measured & (depth <= nearest * (1 + _FOREGROUND_DEPTH)))
    rows, columns = np.nonzero(parts == np.bincount(parts[parts > 0]).argmax())
    across, down = image.width / depth.shape[1], image.height / depth.shape[0]
    side = _SIDE_PER_ROOT_AREA * np.sqrt(len(rows) * across * down)
    return _square(image, (columns.mean() + 0.5) * across, (rows.mean() + 0.5) * down, side)


def _square(image: Image.Image, x: float, y: float, side: float) -> Image.Image:
    """The square around (x, y), shrunk and slid as little as keeps it inside the image."""
    side = max(1, min(round(side), *image.size))
    left = min(max(round(x - side / 2), 0), image.width - side)
    top = min(max(round(y - side / 2), 0), image.height - side)
    return image.crop((left, top, left + side, top + side))
