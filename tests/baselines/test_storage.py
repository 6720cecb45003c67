import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from datakit.baselines import load_model, make_model, save_model
from datakit.errors import InputError, NewerFormat


@pytest.fixture
def saved(drawn, small, tmp_path):
    def save(name):
        path = tmp_path / "model.safetensors"
        pixels, labels = drawn([5] * 3)
        model = make_model(name, small(steps=1, seeds=(1,), batch_size=256))
        save_model(model.fit(pixels, 2 * labels), path, labels="ABCDE")
        return path

    return save


def rewrite(path, *, arrays=None, **changes):
    """Without a checksum, as the first release wrote it."""
    with safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["datakit.model"]) | {"checksum": None} | changes
    save_file(arrays or load_file(path), path, {"datakit.model": json.dumps(header)})


def test_labels_name_the_classes_seen_in_training(saved):
    assert load_model(saved("knn")).labels == ("A", "C", "E")


def test_support_vectors_are_saved_in_place_of_more_hyperplanes(drawn, small, tmp_path):
    pixels, labels = drawn([2] * 40)
    save_model(make_model("pixel-svm", small()).fit(pixels, labels), tmp_path / "model")
    assert "hyperplanes" not in load_file(tmp_path / "model")
    assert load_model(tmp_path / "model").model.predict(pixels).tolist() == labels.tolist()


def test_a_file_cannot_name_code_to_import(saved, tmp_path, monkeypatch):
    (tmp_path / "named_by_file.py").write_text("open('imported', 'w').close()")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    path = saved("knn")
    rewrite(path, name="named_by_file:make")
    with pytest.raises(InputError, match="not a built-in model"):
        load_model(path)
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(pickle.dumps({"a": 1})), "Pickles are never loaded"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "not a whole safetensors"),
        (lambda path: path.write_bytes(b""), "not a whole safetensors"),
        (lambda path: path.unlink(), "no such file"),
        (lambda path: save_file({"w": np.ones(2)}, path), "did not save"),
        (lambda path: path.write_bytes(path.read_bytes()[:-200] + bytes(200)), "not what was"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b'"E', b'"F')), "not what was"),
        (lambda path: rewrite(path, classes=[0, 1, 2, 3]), "damaged"),
        (lambda path: rewrite(path, name="vit"), "upgrade datakit"),
        (lambda path: rewrite(path, settings={"size": 10**6}), "size"),
        (lambda path: rewrite(path, settings={"size": 9}), "damaged"),
        (lambda path: rewrite(path, labels=["A"]), "labels"),
    ],
)
def test_what_is_not_a_saved_model_is_explained(saved, spoil, cause):
    path = saved("pixel-svm")
    spoil(path)
    with pytest.raises(InputError, match=cause) as raised:
        load_model(path)
    assert raised.value.file == str(path)


@pytest.mark.parametrize("name", ["knn", "hog-svm", "cnn"])
def test_any_missing_or_shortened_array_is_found(saved, name):
    path = saved(name)
    arrays = load_file(path)
    for key, array in arrays.items():
        without = {other: value for other, value in arrays.items() if other != key}
        for damaged in (without, arrays | {key: array[:-1]}):
            rewrite(path, arrays=damaged)
            with pytest.raises(InputError, match="damaged"):
                load_model(path)


def test_a_later_format_is_refused_before_its_unknown_parts_are_taken_for_damage(saved):
    path = saved("knn")
    rewrite(path, format=3, name="vit", heads=8, checksum="another kind")
    with pytest.raises(NewerFormat, match="Upgrade datakit"):
        load_model(path)


def test_a_model_says_that_it_needs_this_release(saved):
    """A release that reads only format 1 would call its newer settings invalid."""
    with safe_open(saved("knn"), "numpy") as file:
        assert json.loads(file.metadata()["datakit.model"])["format"] == 2


# `format-1/` holds models of random noise as the first release saved them. Never write it anew.
@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("knn", [0.0, 1.0, 0.0]),
        ("pixel-svm", [0.3333, 0.6667, 0.0]),
        ("hog-svm", [0.0, 0.6667, 0.3333]),
        ("cnn", [0.8584, 0.0, 0.1416]),
        ("resnet", [0.2179, 0.1021, 0.68]),
        ("robust-cnn", [0.33, 0.2293, 0.4408]),
    ],
)
def test_a_model_of_the_first_release_still_says_the_same(name, said):
    saved = load_model(Path(__file__).with_name("format-1") / f"{name}.safetensors")
    image = (np.arange(64).reshape(1, 8, 8) ** 2 % 256).astype(np.uint8)
    assert saved.labels == ("007", "=b", "я")
    np.testing.assert_allclose(saved.model.predict_proba(image)[0], said, atol=1e-3)


def test_a_model_that_was_fitted_on_a_gpu_asks_for_none(drawn, small, tmp_path):
    model = make_model("cnn", small(steps=1, seeds=(1,))).fit(*drawn([3, 3]))
    model.settings = model.settings.model_copy(update={"device": "cuda"})
    save_model(model, f"{tmp_path}/model")
    assert load_model(f"{tmp_path}/model").model.settings.device == "auto"
