import json

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import save_file

from datakit import baselines, media
from datakit.evaluation.analyses.evaluate import read_evaluation
from datakit.evaluation.results import ScoreReport


def test_results_are_complete_and_the_same_on_every_run(
    datakit, stored, in_folds, tmp_path, files_in
):
    path = stored(in_folds)
    runs = [datakit("evaluate", path, "--out", tmp_path / name, "--json") for name in "ab"]
    written = files_in(tmp_path / "a")
    assert written == files_in(tmp_path / "b")
    assert sorted(written) == [
        *(f"confusion/{model}.csv" for model in ("hog-svm", "knn", "pixel-svm")),
        *("metrics.json", "predictions.parquet", "scores.json"),
    ]
    report = ScoreReport.model_validate_json(written["scores.json"])
    assert report.model_dump(mode="json") == runs[0].json
    assert len(report.differences) == 3
    metrics = json.loads(written["metrics.json"])
    assert metrics["knn"]["macro_f1"] == runs[0].json["scores"]["knn"]["macro_f1"]
    confusion = pl.read_csv(written["confusion/knn.csv"])
    right = (confusion["label"] == confusion["prediction"]).mean()
    assert right == pytest.approx(metrics["knn"]["accuracy"], abs=1e-6)
    assert read_evaluation(tmp_path / "a").predictions.height == 3 * len(in_folds)


def test_the_text_says_what_the_score_does_not_stand_for(datakit, stored, by_copy):
    text = datakit("evaluate", stored(by_copy), "--model", "knn", "--details").stdout
    assert "Not a score for a new signer_id: 100% of test rows" in text
    assert "Most often taken for" in text


def test_a_saved_model_predicts_what_was_scored(datakit, stored, by_signer, tmp_path):
    out = tmp_path / "out"
    datakit("evaluate", stored(by_signer), "--model", "pixel-svm", "--out", out, "--save-models")
    saved = baselines.load_model(out / "models" / "pixel-svm.safetensors")
    rows = read_evaluation(out).predictions.select("sample_id", "prediction")
    tested = by_signer.with_samples(by_signer.samples.join(rows, on="sample_id"))
    said = saved.model.predict_proba(media.load_pixels(tested, saved.model.size)).argmax(axis=1)
    assert [saved.labels[index] for index in said] == tested.samples["prediction"].to_list()


def test_earlier_results_are_replaced_and_other_files_never(datakit, stored, by_signer, tmp_path):
    path, out = stored(by_signer), tmp_path / "out"
    for model in ("knn", "pixel-svm"):
        assert datakit("evaluate", path, "--model", model, "--out", out).exit_code == 0
    assert [file.name for file in (out / "confusion").iterdir()] == ["pixel-svm.csv"]
    (out / "notes.txt").write_text("mine")
    refused = datakit("evaluate", path, "--model", "knn", "--out", out)
    assert (refused.exit_code, "notes.txt" in refused.stderr) == (2, True)
    assert (out / "notes.txt").read_text() == "mine"
    assert datakit("evaluate", path, "--out", tmp_path).exit_code == 2


def test_someones_own_weights_are_not_taken_for_earlier_results(
    datakit, stored, by_signer, tmp_path
):
    flags = stored(by_signer), "--model", "knn", "--save-models", "--out", tmp_path / "out"
    assert [datakit("evaluate", *flags).exit_code for _ in range(2)] == [0, 0]
    weights = tmp_path / "out" / "models" / "best.safetensors"
    save_file({"weight": np.ones(3)}, weights)
    assert "best.safetensors" in datakit("evaluate", *flags).stderr
    assert weights.is_file()


def test_flags_override_a_parameter_file(datakit, stored, by_signer, tmp_path):
    params = tmp_path / "params.yaml"
    params.write_text("runs:\n  quick: {models: [pixel-svm], max_train: 40, test: val}\n")
    flags = "--params", f"{params}:runs.quick", "--max-train", 60, "--select", "c=0.5", "--json"
    (fold,) = datakit("evaluate", stored(by_signer), *flags).json["scores"]["pixel-svm"]["folds"]
    assert (fold["name"], fold["train_rows"], fold["selected"]) == ("val", 60, {"c": 0.5})


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--model", "svm"], "no model called 'svm'"),
        (["--test", "holdout"], "no part named 'holdout'"),
        (["--select", "c=big"], "valid number"),
        (["--select", "colour=1,2"], "colour"),
        (["--save-models"], "Add --out"),
        (["--params", "absent.yaml:evaluate"], "no such file"),
        (["--max-train", "0"], "max_train"),
    ],
)
def test_bad_usage_is_explained(datakit, stored, by_signer, flags, cause):
    result = datakit("evaluate", stored(by_signer), *flags)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_two_result_folders_are_compared(datakit, stored, by_copy, in_folds, tmp_path):
    for name, manifest in {"leaky": by_copy, "clean": in_folds}.items():
        datakit("evaluate", stored(manifest, name), "--model", "knn", "--out", tmp_path / name)
    drop = datakit("compare", tmp_path / "leaky", tmp_path / "clean", "--json").json["drops"]["knn"]
    assert 0 < drop["interval"]["low"] < drop["first"] - drop["second"] < drop["interval"]["high"]
    assert "only 6 independent" in datakit("compare", tmp_path / "leaky", tmp_path / "clean").stdout
    assert "no scores.json" in datakit("compare", tmp_path / "leaky", tmp_path).stderr


def test_one_nearest_neighbour_on_the_official_test_set_is_the_papers(datakit, real_data, tmp_path):
    path = tmp_path / "samples.parquet"
    datakit("ingest", real_data / "sign-mnist", "--out", path)
    scores = datakit("evaluate", path, "--model", "knn", "--json").json["scores"]
    assert round(100 * scores["knn"]["macro_f1"], 2) == 79.97


def test_another_programs_metrics_are_not_replaced(datakit, stored, by_signer, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "metrics.json").write_text("{}")
    assert "metrics.json" in datakit("evaluate", stored(by_signer), "--out", out).stderr
    assert (out / "metrics.json").read_text() == "{}"


@pytest.mark.parametrize("command", ["evaluate", "ladder"])
def test_saved_models_are_only_replaced_by_models(datakit, stored, by_signer, tmp_path, command):
    flags = stored(by_signer), "--model", "knn", "--out", tmp_path / "out"
    datakit("evaluate", *flags, "--save-models")
    assert "holds saved models" in datakit(command, *flags).stderr
    assert (tmp_path / "out/models/knn.safetensors").is_file()


def test_a_wrong_setting_names_its_file_and_a_wrong_flag_does_not(datakit, tmp_path):
    (params := tmp_path / "quick.yaml").write_text("max_train: 1\n")
    flags = "evaluate", "samples.parquet", "--params", params
    assert "quick.yaml: max_train" in datakit(*flags).stderr
    assert "Error: max_train" in datakit(*flags, "--max-train", 0).stderr
