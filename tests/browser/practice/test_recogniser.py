"""Reading frames: letters, no sign, steadiness and handedness."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from flask import Flask
from hypothesis import given
from hypothesis import strategies as st

from datakit import ingest, media, write_manifest
from datakit.baselines import ModelSettings, SavedModel, load_model, make_model
from datakit.browser.practice.course import Course
from datakit.browser.practice.recogniser import Reading, Recogniser
from datakit.browser.practice.routes import practice_routes
from datakit.browser.practice.settings import PracticeSettings
from datakit.browser.practice.watching import Steadiness, Watcher
from datakit.media import Frame
from datakit.project.demo import Signer
from datakit.splits.versions.withdrawals import Withdrawals


def test_it_reads_a_new_signer_and_not_their_empty_room(recogniser):
    random, letters = np.random.default_rng(7), recogniser.course.letters
    signers = [Signer.invented(random) for _ in range(10)]
    right = [
        recogniser.read([np.asarray(signer.photograph(letter, signer.habit, random))]).letter
        == letter
        for signer in signers
        for letter in letters
    ]
    assert np.mean(right) > 0.6
    assert np.mean([recogniser.read([np.asarray(s.room)]).letter is None for s in signers]) >= 0.8
    for shade in (0, 128, 255):
        wall = np.full((64, 64, 3), shade, np.uint8)
        assert recogniser.read([wall], forgiving=True) == Reading(None, "empty")


def test_a_label_for_no_sign_is_never_a_letter(recogniser, sign):
    without = Recogniser(replace(recogniser.course, letters=("point", "three", "two")))
    assert without.read([sign("open")]).letter is None
    assert without.read([sign("two")]).letter == "two"


def test_only_a_left_hand_is_mirrored(recogniser, sign):
    def read(pixels, **choices):
        return Watcher(recogniser).see([Frame(0, 0, pixels)], **choices)[0].letter

    right, left = sign("point"), sign("point")[:, ::-1]
    assert read(right) == read(left, left_handed=True) == "point"
    assert read(left) != "point"


def test_a_letter_counts_once_and_only_when_held():
    steadiness = Steadiness(2)
    counted = [steadiness.add(seen.strip() or None, t) for t, seen in enumerate("ABAAAA AAA   AAA")]
    assert {time: letter for time, letter in enumerate(counted) if letter} == {4: "A", 15: "A"}


@given(st.lists(st.sampled_from(["A", "B", None]), max_size=40))
def test_what_counts_was_seen_throughout_the_hold(readings):
    steadiness = Steadiness(2)
    for time, reading in enumerate(readings):
        if steadiness.add(reading, time):
            assert readings[time - 2 : time + 1] == [reading] * 3


@pytest.mark.parametrize("name", ["knn", "pixel-svm", "robust-cnn"])
def test_it_takes_models_of_the_first_format(name, recogniser):
    saved = load_model(Path(__file__).parents[2] / f"baselines/format-1/{name}.safetensors")
    # Those models know other labels, so the demo's pictures are named as each model names them.
    samples = recogniser.course.held_out
    said = saved.model.predict_proba(saved.model.inputs.load(samples)).argmax(axis=1)
    named = samples.with_samples(samples.samples.with_columns(label=pl.Series(saved.labels)[said]))
    old = Recogniser(Course(saved, Path(), named, named, saved.labels, True, Withdrawals(), None))
    assert old.right > 0.8
    assert old.read([np.zeros((32, 32, 3), np.uint8)]).letter is None


def waving(colour, shade):
    frames = np.full((8, 32, 32, 3), shade, np.uint8)
    for number, frame in enumerate(frames):
        frame[8:24, 8 + number : 16 + number, "rg".index(colour)] = 255
    return frames


def test_a_model_of_clips_needs_the_movement(tmp_path):
    for label in "rg":
        (tmp_path / "clips" / label).mkdir(parents=True)
        for shade in (0, 20, 40):
            media.write_clip(tmp_path / f"clips/{label}/{shade}.mp4", waving(label, shade), fps=8)
    clips = ingest.read_dataset(tmp_path / "clips")
    model = make_model("frozen-tiny", ModelSettings(pretrained=False, frame_size=32, frames=4))
    model.fit(model.inputs.load(clips), clips.samples["label"].to_numpy())
    saved = SavedModel("frozen", model, ("g", "r"))
    write_manifest(clips, path := tmp_path / "clips.parquet")
    recogniser = Recogniser(
        Course(saved, path, clips, clips, saved.labels, False, Withdrawals(), None)
    )

    def accepted(pictures):
        watcher = Watcher(recogniser)
        frames = [Frame(number, number / 8, pixels) for number, pixels in enumerate(pictures)]
        return {watcher.see([frame], forgiving=True)[1] for frame in frames} - {None}

    assert "r" in accepted([*waving("r", 20)] * 2)
    assert accepted([waving("r", 20)[4]] * 16) == set()

    app = Flask(__name__)
    app.register_blueprint(practice_routes(recogniser, PracticeSettings()))
    template = app.test_client().get("/api/examples?letter=r").json["templates"][0]
    video = app.test_client().get(f"/api/example?letter=r&id={template['id']}").data
    assert template["is_clip"]
    assert len(list(media.read_frames(video))) == 8
