import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage.feature import hog

from datakit.baselines import ModelSettings, hog_features, make_model


def reference(images, cell=4):
    return np.array([hog(image, 9, (cell, cell), (2, 2)) for image in images])


@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, min_side=10, max_side=30)),
    st.integers(2, 5),
)
def test_any_image_gives_scikit_images_features(image, cell):
    np.testing.assert_allclose(
        hog_features(image[None], cell=cell), reference([image], cell), atol=1e-6
    )


@pytest.mark.parametrize("scale", [1, 255])
def test_a_batch_gives_scikit_images_features_from_bytes_or_fractions(scale):
    images = np.random.default_rng(0).integers(0, 256, (50, 28, 28), np.uint8)
    np.testing.assert_allclose(hog_features(images), reference(images / scale), atol=1e-6)


def test_no_images_give_no_rows():
    assert hog_features(np.zeros((0, 28, 28), np.uint8)).shape == (0, 1296)


@pytest.mark.parametrize("size", [28, 56, 224])
def test_larger_images_get_larger_cells_not_more_features(size):
    model = make_model("hog-svm", ModelSettings(size=size))
    assert model.features(np.zeros((1, size, size), np.uint8)).shape == (1, 1296)


@pytest.mark.parametrize("images", [np.zeros((1, 28, 28)), np.zeros((1, 7, 28), np.uint8)])
def test_floats_and_images_under_a_block_are_refused(images):
    with pytest.raises(ValueError, match="uint8 and at least 8"):
        hog_features(images)
