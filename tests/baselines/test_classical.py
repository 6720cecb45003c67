import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from datakit.baselines import ModelSettings, make_model, svm_solver

CLASS_SIZES = {
    "two classes": [40, 25],
    "one block": [30] * 5,
    "a block a class": [200] * 3,
    "blocks of many small classes": [6] * 90,
    "large classes, solved on working sets": [900, 800, 20, 10],
}


@given(st.sampled_from([8, 32, 40]), st.data())
def test_the_nearest_neighbour_is_exact_and_the_first_of_equals(side, data):
    images = arrays(np.uint8, (6, side, side), elements=st.sampled_from([0, 1, 254, 255]))
    known, queries = data.draw(images), data.draw(images)
    distances = ((queries[:, None].astype(int) - known) ** 2).sum(axis=(2, 3))
    model = make_model("knn", ModelSettings(size=side)).fit(known, np.arange(6))
    assert model.predict(queries).tolist() == distances.argmin(axis=1).tolist()


def test_the_nearest_neighbour_is_found_across_tiles(drawn):
    pixels, _ = drawn([1500])
    model = make_model("knn", ModelSettings(size=8))
    model.fit(np.concatenate([pixels, pixels]), np.arange(3000))
    assert model.predict(pixels).tolist() == list(range(1500))


@pytest.mark.parametrize("sizes", CLASS_SIZES.values(), ids=CLASS_SIZES)
@pytest.mark.parametrize("name", ["pixel-svm", "hog-svm"])
def test_svms_predict_as_scikit_learns_svc(drawn, name, sizes):
    pixels, labels = drawn(sizes, noise=120)
    unseen, truth = drawn([600 // len(sizes)] * len(sizes), noise=120, seed=1)
    model = make_model(name, ModelSettings(size=8, c=0.3)).fit(pixels, labels)
    peer = make_pipeline(StandardScaler(with_std=name == "pixel-svm"), SVC(kernel="linear", C=0.3))
    expected = peer.fit(model.features(pixels), labels).predict(model.features(unseen))
    assert (expected != truth).mean() > 0.05, "agreement on an easy task would show little"
    assert (model.predict(unseen) == expected).mean() >= 0.99


def test_too_many_support_vectors_for_a_gram_matrix_give_the_same_model(drawn, monkeypatch):
    pixels, labels = drawn([800, 800], noise=200)
    model = make_model("pixel-svm", ModelSettings(size=8))
    with_gram = model.fit(pixels, labels).predict(pixels)
    monkeypatch.setattr(svm_solver, "_GRAM_ROWS", 100)
    assert (model.fit(pixels, labels).predict(pixels) == with_gram).mean() >= 0.998


@pytest.mark.parametrize("name", ["knn", "pixel-svm", "hog-svm"])
def test_one_image_a_class_is_enough(drawn, name):
    pixels, labels = drawn([1] * 30)
    model = make_model(name, ModelSettings(size=8)).fit(pixels, labels)
    assert model.predict(pixels).tolist() == labels.tolist()


@pytest.mark.parametrize("name", ["pixel-svm", "hog-svm"])
def test_identical_images_give_the_commonest_label(name):
    pixels = np.full((7, 28, 28), 77, np.uint8)
    model = make_model(name).fit(pixels, list("aabbbbb"))
    assert model.predict(pixels[:1]).tolist() == ["b"]


@pytest.mark.parametrize(
    ("name", "published", "tolerance"), [("knn", 79.97, 0.005), ("pixel-svm", 78.41, 0.05)]
)
def test_the_official_test_gives_the_published_score(real_data, name, published, tolerance):
    def read(split):
        (file,) = (real_data / "sign-mnist").glob(f"*{split}*.csv.gz")
        table = pl.read_csv(file).cast(pl.UInt8).to_numpy(order="c")
        return table[:, 1:].reshape(-1, 28, 28), table[:, 0]

    pixels, labels = read("test")
    predicted = make_model(name).fit(*read("train")).predict(pixels)
    score = 100 * f1_score(labels, predicted, average="macro")
    assert score == pytest.approx(published, abs=tolerance)
