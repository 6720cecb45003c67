import numpy as np
import polars as pl
import pytest
from PIL import Image

from datakit import ingest


@pytest.fixture(scope="session")
def scene():
    """A made-up photograph: blotches of several sizes, different for each seed."""

    def draw(seed, size=(96, 96)):
        random = np.random.default_rng(seed)
        layers = (
            np.asarray(
                Image.fromarray(random.normal(size=(cells, cells)).astype("f4")).resize(
                    size, Image.Resampling.BICUBIC
                )
            )
            * strength
            for cells, strength in ((4, 30), (9, 20), (20, 10))
        )
        grey = Image.fromarray((128 + sum(layers)).clip(20, 235).astype(np.uint8))
        return grey.convert("RGB")

    return draw


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """A manifest of named images in the given order, with the names as ids and further columns."""

    def make(images, **columns):
        folder = tmp_path_factory.mktemp("images")
        for name, image in images.items():
            image.save(folder / f"{name}.png", compress_level=1)
        manifest = ingest.read_dataset(folder)
        order = pl.DataFrame({"path": [f"{name}.png" for name in images]})
        samples = order.join(manifest.samples, on="path", maintain_order="left")
        given = {"sample_id": list(images), **columns}
        samples = samples.with_columns(pl.Series(name, values) for name, values in given.items())
        return manifest.with_samples(samples)

    return make


@pytest.fixture(scope="session")
def groups():
    """The sets of sample ids that share a key, singletons aside."""

    def of(result, key="lineage_id"):
        members = result.manifest.samples.group_by(key).agg("sample_id")["sample_id"]
        return {frozenset(each) for each in members if len(each) > 1}

    return of
