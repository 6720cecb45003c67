import json
from pathlib import Path

import numpy as np
import pytest
import torch

from datakit.baselines import (
    ModelSettings,
    SavedModel,
    export_onnx,
    load_model,
    make_model,
    save_model,
)
from datakit.baselines.spelling.segments import Recording, Segment, as_rows
from datakit.errors import InputError

FORMAT_1 = Path(__file__).parent / "format-1"
SMALL = ModelSettings(
    size=12,
    seeds=(1, 2),
    steps=3,
    width=4,
    batch_size=4,
    learning_rate=0.02,
    pretrained=False,
    backbone="tiny",
    frames=4,
    frame_size=32,
)


@pytest.fixture
def runtime(monkeypatch):
    # Otherwise it reports usage to its makers.
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def fitted(name):
    """A model of three labels, and five rows of its inputs."""
    model, random = make_model(name, SMALL), np.random.default_rng(0)
    if name == "stgcn":
        inputs = random.normal(size=(5, *model.inputs.blank().shape[1:])).astype(np.float32)
        inputs[:, -1] = np.nan
    else:
        shape = (12, 12) if name in ("cnn", "resnet", "robust-cnn") else (4, 32, 32, 3)
        inputs = random.integers(256, size=(5, *shape), dtype=np.uint8)
    return model.fit(inputs, list("АБВАБ")), inputs


@pytest.mark.parametrize("name", ["cnn", "resnet", "robust-cnn", "tsm", "frozen", "i3d", "stgcn"])
def test_each_networks_graph_gives_its_probabilities(name):
    model, inputs = fitted(name)
    with torch.no_grad():
        traced = model.graph()(torch.from_numpy(inputs))
    np.testing.assert_allclose(traced, model.predict_proba(inputs), atol=1e-5)


def test_the_command_writes_a_file_that_predicts_the_same(runtime, datakit, tmp_path):
    model, clips = fitted("tsm")
    save_model(model, tmp_path / "tsm.safetensors")
    out = tmp_path / "new" / "tsm.onnx"
    assert datakit("onnx", tmp_path / "tsm.safetensors", "--out", out, "--json").json["labels"]
    session, expected = runtime.InferenceSession(out), model.predict_proba(clips)
    assert np.ptp(expected, axis=0).max() > 1e-3
    for rows in (1, 5):
        [found] = session.run(["probabilities"], {"inputs": clips[:rows]})
        np.testing.assert_allclose(found, expected[:rows], atol=1e-5)
    assert json.loads(session.get_modelmeta().custom_metadata_map["labels"]) == list("АБВ")
    assert b"exporting.py" not in out.read_bytes()
    assert b"tsm.py" not in out.read_bytes()


def test_a_collapsed_seed_is_left_out_of_the_export(runtime, tmp_path):
    model, images = fitted("cnn")
    model.collapsed = [True, False]
    export_onnx(SavedModel("cnn", model, tuple("АБВ")), tmp_path / "cnn.onnx")
    [found] = runtime.InferenceSession(tmp_path / "cnn.onnx").run(None, {"inputs": images})
    np.testing.assert_allclose(
        found, model.predict_features(images).seeds[1].probabilities, atol=1e-5
    )


def test_a_recogniser_is_exported_for_any_number_of_frames(runtime, tmp_path):
    model, random = make_model("ctc", SMALL), np.random.default_rng(0)
    clips = random.normal(size=(4, 9, *model.inputs.blank_frame().shape[1:])).astype(np.float32)
    segments = as_rows([Segment(Recording(clip), None, range(9)) for clip in clips])
    save_model(model.fit(segments, ["AB", "BA", "A", "B"]), tmp_path / "ctc.safetensors")
    export_onnx(load_model(tmp_path / "ctc.safetensors"), tmp_path / "ctc.onnx")
    session = runtime.InferenceSession(tmp_path / "ctc.onnx")
    for frames in (clips[0], clips[1, :1]):
        [[found]] = session.run(None, {"inputs": frames[None]})
        np.testing.assert_allclose(found, model.frame_probabilities(frames), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "out", "cause"),
    [("knn", "m.onnx", "knn model cannot be exported"), ("cnn", "m.safetensors", "ends in .onnx")],
)
def test_misuse_is_explained_and_writes_nothing(name, out, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        export_onnx(load_model(FORMAT_1 / f"{name}.safetensors"), tmp_path / out)
    assert not list(tmp_path.iterdir())


def test_without_torch_the_command_asks_for_the_extra_that_is_enough(datakit, monkeypatch):
    monkeypatch.setattr("datakit.runtime.libraries.find_spec", lambda module: None)
    outcome = datakit("onnx", FORMAT_1 / "cnn.safetensors", "--out", "cnn.onnx")
    assert outcome.exit_code == 2 and "'.[onnx]'" in outcome.stderr
