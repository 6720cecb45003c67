"""The first link after an install compiles the kernels, half of them in a second process."""

import numpy as np
from PIL import Image
from scipy import sparse

from datakit.lineage.images import verification
from datakit.lineage.images.candidates import AS_IT_IS, look_alikes
from datakit.lineage.images.pictures import Pictures, shrink_all
from datakit.lineage.kernels.alignment import verify_pairs
from datakit.lineage.kernels.descriptors import aligned_distances
from datakit.runtime.compiling import awaits_compiling, compile_together
from datakit.scenes.louvain import louvain


def compile_kernels() -> None:
    """Compile what any link needs, unless that is done. Others compile when they are called."""
    if awaits_compiling(verify_pairs):
        compile_together(_compile_search, _compile_alignment)


def _texture() -> Image.Image:
    rings = Image.radial_gradient("L").resize((32, 32))
    return Image.fromarray(np.asarray(rings) * np.uint8(3))


def example_pictures() -> Pictures:
    """A picture and two copies of it."""
    texture = _texture()
    return Pictures.of(shrink_all([texture, texture.rotate(5), texture.resize((30, 30))]))


def _compile_search() -> None:
    pictures, rows = example_pictures(), np.arange(3)
    verification.sharpness(pictures)
    look_alikes(pictures, rows, rows, views=AS_IT_IS, count=1)
    aligned_distances(pictures.pixels, pictures.layout, rows[:1], AS_IT_IS)
    louvain(sparse.csr_array(1 - np.eye(3)), rows)


def _compile_alignment() -> None:
    pixels, layout = np.array(_texture()).ravel(), np.array([[0, 32, 32]])
    verify_pairs(pixels, layout, np.zeros((1, 2), np.int64), AS_IT_IS.copy(), 0)
