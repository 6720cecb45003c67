"""Finding a model's data, and what of it the page may show."""

import shutil

import numpy as np
import pytest
from flask import Flask

from datakit.browser.practice.course import open_course
from datakit.browser.practice.recogniser import Recogniser
from datakit.browser.practice.routes import practice_routes
from datakit.browser.practice.settings import PracticeSettings
from datakit.errors import InputError

MODEL = "scores/models/hog-svm-fold1.safetensors"


def client_of(recogniser):
    app = Flask(__name__)
    app.register_blueprint(practice_routes(recogniser, PracticeSettings()))
    return app.test_client()


def test_it_calibrates_on_the_fold_that_the_model_never_saw(recogniser):
    course = recogniser.course
    assert set(course.held_out.samples["split"]) == {"fold1"}
    assert "fold1" not in set(course.taught.samples["split"])
    assert "never saw" in recogniser.summary()


def test_a_moved_model_needs_its_split_and_fold(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    moved, split = (
        shutil.copy(project / MODEL, tmp_path / "m.safetensors"),
        project / "splits/signer",
    )
    with pytest.raises(InputError, match="--manifest"):
        open_course(moved, PracticeSettings())
    with pytest.raises(InputError, match="--test"):
        open_course(moved, PracticeSettings(manifest=split))
    course = open_course(moved, PracticeSettings(manifest=split, test="fold1", no_sign=["OPEN"]))
    assert course.letters == ("point", "three", "two")


def test_without_a_model_the_command_fits_one(project, datakit, monkeypatch, tmp_path):
    monkeypatch.setattr("datakit.browser.server.serve", lambda *_, announce: announce("here"))
    monkeypatch.chdir(tmp_path)
    assert "no frozen split" in datakit("practice").stderr
    monkeypatch.chdir(project)
    outcome = datakit("practice")
    assert "hog-svm knows 4 letters" in outcome.stdout
    assert "never saw" in outcome.stdout


def test_a_person_who_withdraws_is_no_longer_shown(own_project, datakit):
    course = open_course(own_project / MODEL, PracticeSettings())
    client = client_of(Recogniser(course))
    signers = dict(course.taught.samples.select("sample_id", "signer_id").rows())

    def templates():
        return [each["id"] for each in client.get("/api/examples?letter=two").json["templates"]]

    first = templates()[0]
    assert len({signers[each] for each in templates()}) == 3
    assert client.get(f"/api/example?letter=two&id={first}").mimetype.startswith("image/")
    outcome = datakit("withdraw", own_project / "demo.parquet", "--signer", signers[first])
    assert outcome.exit_code == 0, outcome
    assert signers[first] not in {signers[each] for each in templates()}
    assert client.get(f"/api/example?letter=two&id={first}").status_code == 404
    # The floors are calibrated again too, as they would be at a restart.
    restarted = Recogniser(open_course(own_project / MODEL, PracticeSettings()))
    assert client.get("/api/course").json["calibration"] == restarted.summary()


def test_a_model_that_was_erased_reads_no_more_frames(own_project, datakit, sign):
    course = open_course(own_project / MODEL, PracticeSettings())
    client, signer = client_of(Recogniser(course)), course.taught.samples["signer_id"][0]
    rgba = np.pad(sign("two"), ((0, 0), (0, 0), (0, 1))).tobytes()
    assert client.post("/api/frames?stream=a&times=[0]", data=rgba).status_code == 200
    assert datakit("withdraw", own_project / "demo.parquet", "--signer", signer).exit_code == 0
    (own_project / MODEL).unlink()
    client.application.testing = True
    with pytest.raises(InputError, match="no such file"):
        client.post("/api/frames?stream=a&times=[1]", data=rgba)


def test_frames_are_checked_and_never_stored(project, recogniser, sign):
    client, files = client_of(recogniser), set(project.rglob("*"))
    rgba = np.pad(sign("two"), ((0, 0), (0, 0), (0, 1))).tobytes()
    answers = [client.post(f"/api/frames?stream=a&times=[{t}]", data=rgba).json for t in (0, 1, 2)]
    assert [answer["accepted"] for answer in answers] == [None, "two", None]
    assert client.post("/api/frames?stream=a&times=[3]", data=rgba[1:]).status_code == 400
    assert set(project.rglob("*")) == files
