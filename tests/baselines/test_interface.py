import numpy as np
import pytest
from pydantic import ValidationError

from datakit.baselines import (
    ModelSettings,
    load_model,
    make_model,
    save_model,
    tunable_settings,
)
from datakit.errors import InputError

NAMES = np.array(["b", "a", "я"])


@pytest.fixture(
    scope="module", params=["knn", "pixel-svm", "hog-svm", "cnn", "resnet", "robust-cnn"]
)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def training(drawn):
    pixels, labels = drawn([30] * 3, noise=20)
    return pixels, NAMES[labels]


@pytest.fixture(scope="module")
def fitted(name, training, small):
    return make_model(name, small()).fit(*training)


def test_it_learns_and_its_probabilities_agree_with_its_labels(fitted, drawn):
    pixels, labels = drawn([20] * 3, noise=20, seed=1)
    probabilities, predicted = fitted.predict_proba(pixels), fitted.predict(pixels)
    assert fitted.classes.tolist() == ["a", "b", "я"]
    assert (predicted == NAMES[labels]).mean() > 0.9
    assert (predicted == fitted.classes[probabilities.argmax(axis=1)]).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)


def test_a_rows_prediction_does_not_depend_on_the_rows_beside_it(fitted, drawn):
    pixels, _ = drawn([20] * 3, noise=150, seed=1)
    together = fitted.predict_proba(pixels)
    np.testing.assert_allclose(fitted.predict_proba(pixels[:1]), together[:1], atol=1e-4)
    assert fitted.predict_proba(pixels[:0]).shape == (0, 3)


def test_a_fit_depends_on_its_training_rows_alone(
    name, fitted, training, small, tmp_path, monkeypatch
):
    """Not on other rows whose features were computed with them, earlier fits or the cores."""
    pixels, labels = training
    monkeypatch.setenv("DATAKIT_JOBS", "1")
    model = make_model(name, small())
    features = model.features(np.concatenate([pixels, 255 - pixels]))
    model.fit_features(features[90:], np.arange(90) % 2).fit_features(features[:90], labels)
    model.predict_features(features[90:])
    save_model(fitted, tmp_path / "first")
    save_model(model, tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_a_saved_model_predicts_the_same(name, fitted, drawn, tmp_path):
    pixels, _ = drawn([20] * 3, noise=150, seed=1)
    save_model(fitted, tmp_path / "model.safetensors")
    saved = load_model(tmp_path / "model.safetensors")
    assert (saved.name, saved.labels) == (name, ("a", "b", "я"))
    np.testing.assert_array_equal(saved.model.predict_proba(pixels), fitted.predict_proba(pixels))


def test_shuffled_labels_score_at_chance(name, drawn, small):
    pixels, labels = drawn([150] * 3)
    labels = np.random.default_rng(0).permutation(labels)
    model = make_model(name, small()).fit(pixels[:90], labels[:90])
    assert (model.predict(pixels[90:]) == labels[90:]).mean() == pytest.approx(1 / 3, abs=0.08)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda model, pixels: model.fit(pixels, [1, 1]), "1 label"),
        (lambda model, pixels: model.fit(pixels[:0], []), "0 labels"),
        (lambda model, pixels: model.fit(pixels, [1, 2, 3]), "2 samples"),
        (lambda model, pixels: model.fit(pixels, [1, 2], groups=[1]), "groups"),
        (lambda model, pixels: model.fit(pixels / 255, [1, 2]), "uint8"),
        (lambda model, pixels: model.fit(pixels[:, :9], [1, 2]), "28, 28"),
        (lambda model, pixels: model.predict(pixels), "not fitted"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse(make_model("hog-svm"), np.zeros((2, 28, 28), np.uint8))


def test_an_unknown_name_lists_the_models():
    with pytest.raises(InputError, match="knn, pixel-svm, hog-svm"):
        make_model("svm")


def test_tunable_settings_are_settings(name):
    assert set(tunable_settings(name)) <= set(ModelSettings.model_fields)
    assert ("c" in tunable_settings(name)) == name.endswith("svm")


@pytest.mark.parametrize(
    "wrong", [{"c": 0}, {"c": "nan"}, {"seeds": [1, 1]}, {"size": 4}, {"C": 1}]
)
def test_senseless_settings_are_refused(wrong):
    with pytest.raises(ValidationError):
        ModelSettings(**wrong)
