from pathlib import Path

import numpy as np
import pytest
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

from datakit.baselines import ModelSettings, make_model
from datakit.evaluation import EvaluateSettings, LadderSettings, ShiftSettings, TransferSettings
from datakit.evaluation.fitting import unfitted_models
from datakit.project.params import Params
from datakit.runtime.parsing import read_yaml

STUDY = Path(__file__).parents[2] / "studies" / "sign-mnist-paper"


@pytest.mark.parametrize("name", ["params.yaml", "params.full.yaml"])
def test_both_parameter_files_hold_valid_settings_for_the_same_stages(name, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(STUDY)
    custom = Params.model_validate(read_yaml(STUDY / name)).custom
    ShiftSettings.model_validate(custom["shift"])
    ladders = custom["ladder"] | {f"gap-{name}": each for name, each in custom["gap"].items()}
    for settings in (
        *map(EvaluateSettings.model_validate, custom["official"].values()),
        EvaluateSettings.model_validate(custom["robust"]),
        *map(TransferSettings.model_validate, custom["transfer"].values()),
        *(LadderSettings.model_validate(each["settings"]) for each in ladders.values()),
    ):
        assert unfitted_models(settings)
    default = read_yaml(STUDY / "params.yaml")["custom"]
    for stage in ("official", "ladder", "gap", "transfer"):
        assert set(custom[stage]) == set(default[stage])


def test_the_studys_one_against_rest_svm_is_scikit_learns(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(STUDY)
    random = np.random.default_rng(0)
    pixels, labels = random.integers(256, size=(300, 8, 8), dtype=np.uint8), np.arange(300) % 3
    model = make_model("variants:OneAgainstRest", ModelSettings(size=8)).fit(pixels, labels)
    reference = LinearSVC(C=0.1, tol=1e-8).fit(scale(pixels.reshape(300, -1) / 1), labels)
    planes = np.column_stack([reference.coef_, reference.intercept_])
    np.testing.assert_allclose(model.weights.T, planes, atol=5e-3)
