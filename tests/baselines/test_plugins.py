import sys
import warnings

import numpy as np
import pytest

from datakit.baselines import ModelSettings, make_model, save_model, tunable_settings
from datakit.errors import InputError

OWN_MODELS = """
import numpy as np
from sklearn.linear_model import SGDClassifier
from sklearn.svm import SVC
from datakit.baselines import Model

def kernel_svm(settings):
    return SVC(C=settings.c)

SHARED = SGDClassifier(warm_start=True, max_iter=1, tol=None)

def shared():
    return SHARED

class Mean:
    def fit(self, features, targets):
        self.mean = targets.mean()

    def predict(self, features):
        return np.full(len(features), self.mean)

class Labels(Model):
    def learn(self, features, targets, groups): ...

    def infer(self, features):
        return np.zeros(len(features))

class Diverged(Labels):
    def infer(self, features):
        return np.full((len(features), len(self.classes)), np.nan)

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
        ("fractions:Fraction", "not a classifier"),
        ("sklearn.cluster:KMeans", "not a classifier"),
        ("sklearn.linear_model:Ridge", "not a classifier"),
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


@pytest.mark.parametrize(
    ("name", "cause"),
    [("Mean", "not its labels"), ("Labels", r"shape \(6,\)"), ("Diverged", "NaN")],
)
def test_answers_that_name_no_class_are_refused_and_not_scored(drawn, name, cause):
    pixels, labels = drawn([3, 3])
    model = make_model(f"own_models:{name}", ModelSettings(size=8)).fit(pixels, labels)
    with pytest.raises(InputError, match=cause):
        model.predict(pixels)


def test_a_fit_remembers_nothing_of_an_earlier_one(drawn):
    pixels, labels = drawn([30] * 3, noise=150)
    first, second = (make_model("own_models:shared", ModelSettings(size=8)) for _ in range(2))
    expected = first.fit(pixels[:20], labels[:20]).predict(pixels)
    second.fit(pixels, labels).fit(pixels[:20], labels[:20])
    np.testing.assert_array_equal(second.predict(pixels), expected)


def test_an_estimator_without_probabilities_only_votes():
    assert make_model("sklearn.svm:SVC").votes
    assert not make_model("sklearn.naive_bayes:GaussianNB").votes
