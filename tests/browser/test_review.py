"""The review's queues, counts and files, through its routes and without a browser."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from flask import Flask
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import datakit as api
from datakit import lineage, media
from datakit.browser.review.routes import review_routes
from datakit.browser.review.saving import LineFile
from datakit.browser.review.session import Choice, Session
from datakit.browser.settings import ReviewSettings
from datakit.errors import InputError
from datakit.lineage.decisions import SampleNames, parse_decisions, quoted
from datakit.lineage.linkers import links_of
from datakit.splits import withdraw

# Images 0 to 5 are in train, and 6 to 11 in test. The first link joins two pairs.
LINKS = [(0, 6, 0.95), (0, 1, 0.99), (6, 7, 0.99), (2, 8, 0.94), (3, 9, 0.999)]
SETTINGS = lineage.LinkSettings(rule=f"{__name__}:given_links", scenes=False)


def given_links(manifest, apart):
    pairs = pl.DataFrame(LINKS, ["first", "second", "score"], orient="row")
    pairs = pairs.sort("score", descending=True)
    links = links_of(pairs, "linker", pl.col("score"))
    return lineage.Evidence(pairs.select("first", "second").rows(), links=links)


@pytest.fixture(scope="module")
def ingested(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for n in range(12):
        noise = np.random.default_rng(n).integers(0, 256, (16, 16), np.uint8)
        Image.fromarray(noise).save(folder / f"{n:02}.png")
    read = api.read_dataset(folder)
    samples = read.samples.sort("path").with_columns(
        sample_id=pl.Series([f"s{n}" for n in range(12)]),
        split=pl.Series(["train"] * 6 + ["test"] * 6),
        label=pl.lit("a"),
    )
    return read.with_samples(samples)


@pytest.fixture
def review(ingested, tmp_path):
    """Open a review of the linked images, with these columns and perhaps an audit's summary."""

    def open_review(summary=None, **columns):
        linked = lineage.link(ingested, SETTINGS)
        linked.write(path := tmp_path / "manifest.parquet")
        samples = linked.manifest.samples.with_columns(pl.Series(*each) for each in columns.items())
        api.write_manifest(linked.manifest.with_samples(samples), path)
        if summary is not None:
            summary = {"verdict": "leaks", "leakage": {}, **summary}
            (tmp_path / "summary.json").write_text(json.dumps(summary))
        return Session(path if summary is None else tmp_path, ReviewSettings())

    return open_review


def post(session, name, **body):
    app = Flask(__name__)
    app.testing = True
    app.register_blueprint(review_routes(session))
    return app.test_client().post(f"/api/{name}", json=body)


def queue(session, name):
    pairs = post(session, f"state?queue={name}").json["pairs"]
    return [(pair["first"]["id"], pair["second"]["id"]) for pair in pairs]


def test_links_are_ranked_by_doubt_times_what_is_at_stake(review):
    assert queue(review(), "links") == [("s6", "s0"), ("s8", "s2"), ("s9", "s3")]


@pytest.mark.parametrize(
    "text", ["not same s0 s6", "not same s1 s7\nsame s4 s10", "set aside s2\nsame s8 s11"]
)
def test_the_live_counts_are_those_of_linking_again(review, ingested, text):
    session = review()
    session.decisions.path.write_text(text)
    record = lineage.link(ingested, SETTINGS, decisions=session.decisions.path).record
    counts = session.standing().counts
    assert counts["families"] == record.families
    assert counts["crossing"] == record.families_across_splits


def test_scenes_and_suspect_ids_are_queued_and_decided(review):
    suspect = {"kind": "one person", "samples": 2, "crosses": True, "examples": [["s11"], ["s5"]]}
    scenes = ["scene-s0"] * 4 + ["scene-s4"] * 2 + ["scene-s0"] * 4 + ["scene-s4"] * 2
    session = review({"suspect_ids": [suspect]}, scene_id=scenes, signer_id=list("abcdefghijkl"))
    assert queue(session, "scenes") == [("s6", "s2"), ("s10", "s4")]
    assert queue(session, "ids") == [("s11", "s5")]
    post(session, "decide", about="scene", first="s6", second="s2")
    state = post(session, "decide", about="person", first="s11", second="s5", same=True).json
    assert (state["queues"]["scenes"], state["queues"]["ids"]) == (1, 0)
    assert state["counts"]["held_out"] == [
        {"split": "test", "samples": 6, "leaked": 5, "copies": 4}
    ]
    lines = ["not same scene  06.png  02.png", "same person  11.png  05.png"]
    assert session.decisions.text().splitlines()[-2:] == lines


def test_a_doubted_label_is_shown_beside_the_likelier_one(review):
    suspects = [{"sample_id": "s4", "likely_label": "b"}]
    session = review({"wrong_labels": {"suspects": suspects}}, label=["a"] * 11 + ["b"])
    assert queue(session, "labels") == [("s4", "s11")]
    session.decide(Choice(about="label", first="s4", label="a"))
    assert queue(session, "labels") == []


def test_a_decision_that_an_audit_would_refuse_is_not_saved(review):
    session = review()
    with pytest.raises(InputError, match="Not saved, since the two are of one family"):
        session.decide(Choice(about="scene", first="s0", second="s6"))
    assert not session.decisions.path.exists()


def test_only_samples_are_served_and_no_withdrawn_one(review):
    session = review(excluded_reason=["withdrawn"] + [None] * 11)
    assert post(session, "pictures", ids=["s1"]).json["s1"].startswith("data:image/png")
    for name in ("s0", "01.png"):
        with pytest.raises(InputError, match="no sample"):
            post(session, "pictures", ids=[name])
    assert "00.png" not in post(session, "groups").text + post(session, "state?queue=links").text


def test_a_sample_that_is_withdrawn_during_the_review_is_not_served(review):
    session = review()
    assert post(session, "pictures", ids=["s1"]).json["s1"]
    withdraw(session.dataset.manifest.file, {"sample_id": ["s1"]})
    with pytest.raises(InputError, match="no sample"):
        post(session, "pictures", ids=["s1"])


def test_writers_take_turns_and_keep_the_files_own_lines(tmp_path):
    (path := tmp_path / "decisions.txt").write_bytes(b"# mine\r\nsame a b")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(LineFile(path, "").add, map(str, range(8))))
    LineFile(path, "").remove("3")
    lines = path.read_bytes().split(b"\r\n")
    assert (lines[:2], b"".join(sorted(lines[2:]))) == ([b"# mine", b"same a b"], b"0124567")


@given(st.text("a '\"#,:“é", min_size=1).filter(lambda text: text == text.strip()))
def test_any_name_and_label_read_back(text):
    names = SampleNames(pl.DataFrame({"sample_id": ["x", "y"], "path": ["z", text]}))
    (decision,) = parse_decisions(f"label  {names.name(1)}  {quoted(text)}", names, None)
    assert (decision.first, decision.label) == (1, text)


def test_takes_use_given_templates_and_leave_other_tables_alone(tmp_path):
    manifests = []
    for name in ("takes", "templates"):
        for label in "ab":
            frames = np.random.default_rng(ord(label)).integers(0, 256, (4, 17, 21), np.uint8)
            media.write_clip(tmp_path / name / label / f"{name}.mp4", frames, fps=10)
        read = api.read_dataset(tmp_path / name)
        manifests.append(api.write_manifest(read, tmp_path / f"work/{name}.parquet").file)
    session = Session(manifests[0], ReviewSettings(templates=manifests[1], name="ana"))
    take = post(session, "state?queue=takes").json["pairs"][1]
    assert (take["first"]["name"], take["second"]["name"]) == ("b/takes.mp4", "b/templates.mp4")
    frames = list(media.read_frames(post(session, "clip", ids=[take["second"]["id"]]).data))
    assert [frame.pixels.shape for frame in frames] == [(16, 20, 3)] * 4
    session.votes.path.write_text("clip,worker,vote\n")
    with pytest.raises(InputError, match="--votes"):
        session.decide(Choice(about="take", first=take["first"]["id"]))


def test_the_command_prints_its_address_and_explains_a_wrong_path(
    datakit, review, tmp_path, monkeypatch
):
    assert "datakit audit" in datakit("review", tmp_path).stderr
    review()

    def stop(address):
        raise KeyboardInterrupt

    monkeypatch.setattr("webbrowser.open", stop)
    outcome = datakit("review", tmp_path / "manifest.parquet")
    assert outcome.exit_code == 0
    assert "at http://127.0.0.1:" in outcome.stdout
