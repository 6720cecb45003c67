from collections import OrderedDict

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch import nn

from datakit.baselines import ModelSettings, load_model, make_model, save_model, tsm_cost
from datakit.baselines.settings import BACKBONES
from datakit.baselines.video.inputs import stepped_numbers
from datakit.baselines.video.jitter import ChoiceFrames
from datakit.baselines.video.training import ClipRecipe, SgdTrainer
from datakit.baselines.video.tsm import edited, temporal_shift
from datakit.errors import InputError


def tiny(**changes):
    shape = {"pretrained": False, "backbone": "tiny", "frames": 4, "frame_size": 32}
    quick = {"steps": 3, "batch_size": 8, "dropout": 0, "augment": False, "seeds": (0,)}
    return ModelSettings(**shape | quick | changes)


def test_tsm_tells_a_motion_from_its_reverse_and_cannot_without_the_shift(motions):
    training, (unseen, labels) = motions(16), motions(20, seed=1)
    shifted, plain = (
        make_model("tsm", tiny(shift=shift, steps=60, learning_rate=0.1)).fit(*training)
        for shift in (0.125, 0)
    )
    assert (shifted.predict(unseen) == labels).mean() >= 0.95
    # The same frames in either order give the same answer, however long it were trained.
    forward, backward = np.split(plain.predict_proba(unseen), 2)
    np.testing.assert_allclose(forward, backward, atol=1e-5)
    assert (plain.predict(unseen) == labels).mean() == pytest.approx(0.5, abs=0.05)


def test_the_frozen_backbones_head_sees_which_way_a_clip_runs(motions):
    unseen, labels = motions(20, seed=1)
    assert (make_model("frozen", tiny()).fit(*motions(16)).predict(unseen) == labels).mean() > 0.9


def test_a_shift_moves_channels_one_frame_and_never_between_clips():
    maps = torch.arange(1.0, 7).reshape(6, 1, 1, 1).expand(6, 8, 1, 1)
    shifted = temporal_shift(maps, frames=3, share=0.125)[:, :, 0, 0].T.tolist()
    assert shifted == [[2, 3, 0, 5, 6, 0], [0, 1, 2, 0, 4, 5], *[[1, 2, 3, 4, 5, 6]] * 6]


@pytest.mark.parametrize("backbone", ["mobilenetv2", "mobileone-s0", "resnet18", "tiny"])
def test_each_kind_of_block_is_shifted_and_deploys_unchanged(backbone):
    model = make_model(f"tsm-{backbone}", tiny())
    model.classes = np.arange(3)
    clips = torch.from_numpy(np.random.default_rng(0).integers(256, size=(4, 4, 32, 32, 3)))
    with torch.no_grad():
        for name, weight in model.network.named_parameters():
            # timm starts residual branches at zero, which would hide their shifts.
            if weight.ndim == 1 and name.endswith("weight"):
                weight.fill_(0.5)
        torch.optim.swa_utils.update_bn([clips], model.network)
        features = model.network.eval().backbone(clips)
        torch.testing.assert_close(model.deployed.backbone(clips), features, atol=1e-3, rtol=1e-3)
        assert (model.deployed.backbone(clips.flip(1)).flip(1) - features).abs().max() > 0.01


def test_sizes_are_the_papers():
    cost = tsm_cost(tiny(backbone="resnet18"), classes=34, runs=1)
    assert (round(cost.megabytes, 1), round(cost.parameters / 1e6, 1)) == (44.8, 11.2)
    assert all(map(timm.get_pretrained_cfg, BACKBONES.values()))


@pytest.mark.parametrize("name", ["tsm", "frozen"])
def test_a_fit_repeats_and_loads_without_the_weights_it_began_from(name, motions, tmp_path):
    start = tmp_path / "start.safetensors"
    save_file(timm.create_model(BACKBONES["tiny"]).state_dict(), start)
    settings, (clips, labels) = tiny(pretrained=start, augment=True, dropout=0.5), motions(4)
    model = make_model(name, settings).fit(clips, 1 - labels).fit(clips, labels)
    save_model(model, tmp_path / "a")
    save_model(make_model(name, settings).fit(clips, labels), tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert b"start.safetensors" not in (tmp_path / "a").read_bytes()
    start.unlink()
    loaded = load_model(tmp_path / "a").model
    np.testing.assert_allclose(loaded.predict_proba(clips), model.predict_proba(clips), atol=1e-6)
    assert loaded.predict_proba(clips[:0]).shape == (0, 2)


def test_misuse_is_explained(motions, tmp_path):
    clips, labels = motions(4)
    save_file({"other": torch.zeros(1)}, tmp_path / "other.safetensors")
    for changes, cause in [
        ({"frames": 8}, "rows, 8, height, width, 3"),
        ({"learning_rate": 1e30}, "diverged"),
        ({"pretrained": tmp_path / "other.safetensors"}, "not the weights of"),
        ({"pretrained": tmp_path / "weights.pth"}, r"not a \.safetensors file"),
    ]:
        with pytest.raises(InputError, match=cause):
            make_model("tsm", tiny(**changes)).fit(clips, labels)


@given(st.integers(8, 500))
def test_frames_are_a_whole_step_apart_within_the_clip(length):
    numbers = stepped_numbers(length, 8)
    assert np.diff(numbers).tolist() == [length // 8] * 7
    assert 0 <= (length - 1 - numbers[-1]) - numbers[0] <= 1


@given(st.integers(8, 500))
def test_jitter_keeps_each_frame_within_its_own_step(length):
    choices = np.reshape(ChoiceFrames(8, 32, "step")._numbers(length), (8, -1))
    steps = (choices - length % 8 // 2) // (length // 8)
    assert (np.arange(8) == steps.T).all()
    assert len(set(choices[0])) == min(4, length // 8)


def linear_trainer(inputs, targets, **recipe):
    """Make a trainer of one convolution and a head, and the list of the rows that it trains on."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        body = nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.Flatten())
        network = nn.Sequential(OrderedDict(body=body, head=nn.Linear(2, 2)))
    trained_on = []

    def load(rows, random):
        trained_on.extend(rows if network.training else ())
        return torch.tensor(inputs[rows], dtype=torch.float32)[..., None, None]

    recipe = ClipRecipe(batch_size=8, dropout=0, **recipe)
    random = np.random.default_rng(0)
    return SgdTrainer(
        network, recipe, load, nn.functional.cross_entropy, targets, random
    ), trained_on


def test_the_best_epoch_is_kept_and_its_judges_are_never_trained_on():
    targets = np.arange(24) % 2
    # The held-out rows contradict the others, so training makes them worse.
    inputs = np.eye(2)[np.r_[targets[:16], 1 - targets[16:]]]
    trainer, trained_on = linear_trainer(inputs, targets, epochs=10, learning_rate=0.05)
    scores = trainer.keep_best_epoch(np.arange(16, 24))
    assert len(scores) == 10
    assert trainer._score(np.arange(16, 24)) == min(scores) < scores[-1]
    assert set(trained_on) == set(range(16))


def test_the_head_learns_faster_and_gradients_are_clipped():
    targets = np.arange(8) % 2
    trainer, _ = linear_trainer(np.eye(2)[targets], targets, steps=1, weight_decay=0.1)
    names = {weights: name for name, weights in trainer.network.named_parameters()}
    assert {
        names[weights]: (round(group["lr"] / 1e-3), group["weight_decay"])
        for group in trainer.optimiser.param_groups
        for weights in group["params"]
    } == {
        "body.0.weight": (1, 0.1),
        "body.0.bias": (2, 0),
        "body.1.weight": (1, 0),
        "body.1.bias": (1, 0),
        "head.weight": (5, 0.1),
        "head.bias": (10, 0),
    }
    trainer.loss = lambda logits, targets: 1e6 * nn.functional.cross_entropy(logits, targets)
    assert trainer.keep_best_epoch(np.empty(0, int)) == []
    assert float(nn.utils.get_total_norm([each.grad for each in names])) == pytest.approx(20)


def test_tsm_validates_on_whole_signers(motions, monkeypatch):
    held_out, signers = [], np.arange(28) % 7
    monkeypatch.setattr(SgdTrainer, "keep_best_epoch", lambda _, rows: held_out.extend(rows))
    make_model("tsm", tiny()).fit(*motions(14), groups=signers)
    assert held_out == np.flatnonzero(signers == signers[held_out[0]]).tolist()


def test_edits_crop_or_pad_all_frames_alike_and_mirror_only_if_allowed():
    ramp = np.broadcast_to(np.arange(40, dtype=np.uint8)[:, None], (2, 80, 40, 3))
    random = np.random.default_rng(0)
    for mirror in (True, False):
        clips = np.stack([edited(ramp, 32, random, mirror=mirror) for _ in range(30)])
        assert (clips[:, 0] == clips[:, 1]).all()
        assert set(clips[:, 0, 0, 0, 0] == 114) == {True, False}
        assert set(clips[:, 0, 0, 10, 0] > clips[:, 0, 0, 20, 0]) == {False, mirror}


def test_a_smaller_c_makes_the_frozen_head_less_sure(motions):
    clips, labels = motions(4)
    timid, bold = (make_model("frozen", tiny(c=c)).fit(clips, labels) for c in (1e-5, 100))
    assert timid.predict_proba(clips).max() < 0.51 < 0.95 < bold.predict_proba(clips).max()
