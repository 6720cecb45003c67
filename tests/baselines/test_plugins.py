import sys
import warnings

import numpy as np
import pytest

from datakit.baselines import ModelSettings, make_model, save_model, tunable_settings
from datakit.errors import InputError

OWN_MODELS = """
import numpy as np
from sklearn.svm import SVC
from datakit.baselines import Model

def kernel_svm(settings):
    return SVC(C=settings.c)

class Centroids(Model):
    def learn(self, features, targets, groups):
        self.means = np.array([features[targets == t].mean(0) for t in range(len(self.classes))])

    def infer(self, features):
        nearest = ((features[:, None] - self.means) ** 2).sum((2, 3)).argmin(1)
        return np.eye(len(self.classes))[nearest]
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "own_models.py").write_text(OWN_MODELS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    yield
    sys.modules.pop("own_models", None)


@pytest.mark.parametrize(
    "path", ["own_models:kernel_svm", "own_models:Centroids", "sklearn.naive_bayes:GaussianNB"]
)
def test_a_users_model_is_found_and_fitted(drawn, path):
    pixels, labels = drawn([30] * 3)
    model = make_model(path, ModelSettings(size=8, c=10)).fit(pixels[:60], 5 * labels[:60])
    assert model.predict(pixels[60:]).tolist() == (5 * labels[60:]).tolist()


def test_a_factory_that_takes_settings_can_be_tuned():
    assert "c" in tunable_settings("own_models:kernel_svm")
    assert tunable_settings("sklearn.svm:SVC") == ()


def test_an_unseeded_estimator_is_seeded(drawn):
    pixels, labels = drawn([30] * 3, noise=150)
    first, second = (
        make_model("sklearn.tree:ExtraTreeClassifier", ModelSettings(size=8))
        .fit(pixels[:40], labels[:40])
        .predict(pixels)
        for _ in range(2)
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("missing_models:make", "No module named 'missing_models'"),
        ("own_models:absent", "absent"),
        ("own_models:", "not callable|not a callable"),
        ("fractions:Fraction", "not a model"),
    ],
)
def test_a_wrong_path_is_explained(path, cause):
    with pytest.raises(InputError, match=cause):
        make_model(path)


def test_a_users_model_cannot_be_saved(drawn, tmp_path):
    model = make_model("own_models:Centroids", ModelSettings(size=8)).fit(*drawn([3, 3]))
    with pytest.raises(InputError, match="Only built-in"):
        save_model(model, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_an_estimators_refusal_is_explained(drawn):
    model = make_model("sklearn.linear_model:LogisticRegressionCV", ModelSettings(size=8))
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(InputError, match="refused to fit"),
    ):
        model.fit(*drawn([1, 1]))
