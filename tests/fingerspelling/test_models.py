"""The models of fingerspelling, on words that are composed from four made-up hand shapes."""

import json
from dataclasses import replace
from itertools import groupby, product

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pympi.Elan import Eaf

from datakit import baselines, curation, evaluation, fingerspelling, ingest, media, slices, splits
from datakit.baselines.spelling.hands import HandSegments, hand_features
from datakit.baselines.spelling.recognisers import beam_search
from datakit.baselines.spelling.segments import joined_stretches, with_stretches
from datakit.errors import InputError
from datakit.evaluation.analyses.evaluate import read_evaluation, write_evaluation
from datakit.evaluation.analyses.ladder import ladder_table
from datakit.manifest import Manifest, write_manifest
from datakit.poses.samples import attach_poses
from datakit.project.params import read_params
from datakit.project.stages import run_stage
from datakit.project.template import init
from datakit.publish import write_datasheet

SMALL = {"steps": 70, "width": 16, "batch_size": 8, "learning_rate": 0.02}
SHAPES = dict(zip("abc-", np.random.default_rng(0).normal(100, 20, (4, 21, 2)), strict=True))
WORDS = ["Abc", "cab", "bac", "acb", "ca", "bcab"]
MODELS = ("ctc", "framewise", "tagger", "tagger+ctc")
LAX = {"min_side": 0, "min_frames": 0, "min_fps": 0, "duplicates": False, "one_per_signer": False}


def compose(folder):
    """Write eight recordings of three words each, and one without any. `-` is other signing.

    One name starts with a hyphen, as YouTube's ids may, and so gets an apostrophe in a CSV file.
    """
    random, rows = np.random.default_rng(0), []
    folder.mkdir(exist_ok=True)
    for number in range(9):
        name, signer, frames = (
            f"{'-' * (number == 5)}story{number}.npz",
            f"s{number % 3}",
            ["-"] * 12,
        )
        for word in random.choice(WORDS, 3 * (number < 8)):
            start = len(frames)
            frames += [letter for letter in word.lower() for _ in range(random.integers(3, 6))]
            rows.append((name, signer, word, start, len(frames)))
            frames += ["-"] * random.integers(8, 14)
        points = np.full((len(frames), 42, 2), np.nan)
        points[:, 21:] = [SHAPES[each] + random.normal(0, 1, (21, 2)) for each in frames]
        np.savez(folder / name, keypoints=points, fps=10)
    rows.append((name, signer, None, None, None))
    columns = ["video", "signer", "letters", "start_frame", "end_frame"]
    pl.DataFrame(rows, columns, orient="row").write_csv(folder / "words.csv")
    return folder


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return compose(tmp_path_factory.mktemp("spelling") / "corpus")


@pytest.fixture(scope="module")
def manifest(corpus):
    read = ingest.read_dataset(corpus)
    part = pl.when(signer_id="s2").then(pl.lit("test")).otherwise(pl.lit("train"))
    held_out = read.with_samples(read.samples.with_columns(split=part))
    return write_manifest(held_out, corpus.with_name("segments.parquet"))


@pytest.fixture(scope="module")
def results(manifest):
    chosen = evaluation.EvaluateSettings(models=MODELS[:3], model=SMALL, save_models=True)
    write_evaluation(evaluation.evaluate(manifest, chosen), manifest.file.with_name("results"))
    return manifest.file.with_name("results")


def test_spans_of_keypoint_files_are_samples_of_their_own(manifest):
    samples = manifest.samples
    assert samples["sha256"].n_unique() == len(samples) == 25
    assert samples["recording_id"].n_unique() == 9
    spans = samples.drop_nulls("span_start")
    assert (spans["frames"] == spans["span_end"] - spans["span_start"]).all()


def test_spans_in_seconds_need_a_frame_rate(tmp_path):
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", np.ones((30, 42, 2)))
    table = pl.DataFrame({"video": [*"ab"], "letters": "ab", "start_time": 0.5, "end_time": 1.5})
    table.write_csv(tmp_path / "words.csv")
    with pytest.raises(InputError, match="how many frames"):
        ingest.read_dataset(tmp_path)
    table.with_columns(fps=10).write_csv(tmp_path / "words.csv")
    assert ingest.read_dataset(tmp_path).samples["span_end"].to_list() == [15, 15]


@pytest.fixture
def filmed(tmp_path):
    """A video of 20 frames and two words, with a folder for its keypoints."""
    frames = np.random.default_rng(0).integers(256, size=(20, 16, 16), dtype=np.uint8)
    media.write_clip(tmp_path / "data/story.mp4", frames, fps=10)
    (tmp_path / "data/words.csv").write_text(
        "video,letters,start_frame,end_frame\nstory.mp4,ab,0,6\nstory.mp4,ca,12,20\n"
    )
    (tmp_path / "poses").mkdir()
    return ingest.read_dataset(tmp_path / "data"), tmp_path / "poses"


def test_words_that_were_converted_to_another_rate_keep_their_own_keypoints(filmed, tmp_path):
    videos, folder = filmed
    np.save(folder / "story.npy", np.random.default_rng(0).normal(100, 20, (20, 42, 2)))
    posed = attach_poses(videos, folder)
    rules = curation.CurateSettings(fps=30, **LAX)
    converted = curation.curate(posed, tmp_path / "c.parquet", rules).manifest
    before, after = HandSegments().load(posed), HandSegments().load(converted)
    for old, new in zip(before, after, strict=True):
        # The first frame of a cut has no movement.
        np.testing.assert_array_equal(new.frames[1:], old.frames[1:])
    assert [each.recording.fps for each in after] == pytest.approx([10, 10])


def test_keypoints_of_one_word_are_no_recording_even_if_it_opens_the_video(filmed):
    videos, folder = filmed
    for name, frames in videos.samples.select("sha256", "frames").rows():
        np.save(folder / f"{name}.npy", np.random.default_rng(0).normal(100, 20, (frames, 42, 2)))
    segments = HandSegments().load(attach_poses(videos, folder))
    assert {(each.span, each.stretch) for each in segments} == {(None, range(6)), (None, range(8))}


@pytest.mark.parametrize("per_word", [False, True])
def test_a_detector_is_fitted_by_default_only_on_keypoints_of_whole_videos(filmed, per_word):
    videos, folder = filmed
    files = videos.samples.select("sha256", "frames").rows() if per_word else [("story", 20)]
    for name, frames in files:
        np.save(folder / f"{name}.npy", np.random.default_rng(0).normal(100, 20, (frames, 42, 2)))
    parts = videos.samples.with_columns(split=pl.Series(["train", "test"]))
    quick = evaluation.EvaluateSettings(model=SMALL | {"steps": 1})
    scores = evaluation.evaluate(attach_poses(videos.with_samples(parts), folder), quick).scores
    assert list(scores) == (["ctc"] if per_word else ["ctc", "tagger", "tagger+ctc"])


def test_merged_datasets_may_give_their_recordings_one_name(filmed, tmp_path):
    videos, folder = filmed
    datasets = []
    for seed, own in enumerate([folder, tmp_path / "more"]):
        own.mkdir(exist_ok=True)
        np.save(own / "story.npy", np.random.default_rng(seed).normal(100, 20, (20, 42, 2)))
        datasets.append(attach_poses(videos, own))
    rules = curation.CurateSettings(fps=None, **LAX)
    merged = curation.curate(
        datasets[0], tmp_path / "c.parquet", rules, merge=datasets[1:]
    ).manifest

    def contents(*manifests):
        segments = (each for own in manifests for each in HandSegments().load(own))
        return sorted((each.frames.tobytes(), list(each.stretch)) for each in segments)

    assert contents(merged) == contents(*datasets)


def test_clips_that_are_one_word_each_get_no_detector_by_default(tmp_path):
    for seed, name in enumerate("abcd"):
        np.save(tmp_path / f"{name}.npy", np.random.default_rng(seed).normal(100, 20, (9, 42, 2)))
    table = {"video": [*"abcd"], "letters": "ab", "start_frame": 0, "end_frame": 9}
    pl.DataFrame(table | {"split": ["train", "test"] * 2}).write_csv(tmp_path / "words.csv")
    quick = evaluation.EvaluateSettings(model=SMALL | {"steps": 1})
    assert list(evaluation.evaluate(ingest.read_dataset(tmp_path), quick).scores) == ["ctc"]


def test_the_models_learn_to_read_and_find_a_new_signers_words(results):
    scores = json.loads((results / "scores.json").read_text())["scores"]
    assert tuple(scores) == MODELS
    assert scores["ctc"]["letter_accuracy"] > 0.8
    assert scores["tagger"]["average_precision"]["0.5"] > 0.8
    assert scores["tagger+ctc"]["average_precision"]["0.5"] > 0.6
    assert {file.stem for file in (results / "confusion").iterdir()} == set(MODELS)


@pytest.mark.parametrize("model", MODELS)
def test_score_gives_the_same_figures_for_the_tables_of_evaluate_and_predict(
    model, manifest, results
):
    ours = read_evaluation(results).scores[model]
    saved = baselines.load_model(results / "models" / f"{model}.safetensors")
    predicted = baselines.predict_files(saved, manifest.file).rows
    for table in (results / "tables" / f"{model}.csv", predicted):
        theirs = getattr(fingerspelling, f"score_{ours.task}")(manifest, table)
        for name in ("letter_accuracy", "word_accuracy", "mean_average_precision"):
            assert getattr(theirs, name, None) == pytest.approx(getattr(ours, name), abs=1e-6)
        areas = getattr(theirs, "average_precision", {})
        assert areas == pytest.approx(ours.average_precision, abs=1e-6)


def test_poor_spans_are_also_scored_as_score_does(manifest, tmp_path):
    barely = evaluation.EvaluateSettings(models=["tagger+ctc"], model=SMALL | {"steps": 6})
    write_evaluation(scored := evaluation.evaluate(manifest, barely), tmp_path)
    theirs = fingerspelling.score_spotting(manifest, tmp_path / "tables" / "tagger+ctc.csv")
    assert theirs.average_precision["0.5"] < 1
    ours = scored.scores["tagger+ctc"]
    assert ours.average_precision == pytest.approx(theirs.average_precision, abs=1e-6)
    assert ours.letter_accuracy == pytest.approx(theirs.letter_accuracy, abs=1e-6)


def test_a_detector_that_finds_nothing_scores_zero(manifest, monkeypatch, tmp_path):
    monkeypatch.setattr("datakit.baselines.spelling.detectors.tagged_spans", lambda _: [])
    scored = evaluation.evaluate(manifest, evaluation.EvaluateSettings(model=SMALL | {"steps": 1}))
    write_evaluation(scored, tmp_path)
    assert scored.scores["tagger"].score == scored.scores["tagger+ctc"].letter_accuracy == 0
    theirs = fingerspelling.score_detection(manifest, tmp_path / "tables" / "tagger.csv")
    assert theirs.mean_average_precision == 0


@pytest.mark.parametrize("word", [None, "abc"])
def test_a_row_without_a_span_takes_no_frames_from_the_spans_beside_it(manifest, results, word):
    model = baselines.load_model(results / "models" / "tagger.safetensors").model
    story = manifest.samples.filter(path="story2.npz")
    bare = story.head(1).with_columns(span_start=None, span_end=None, label=pl.lit(word))
    segments = model.inputs.load(
        manifest.with_samples(pl.concat([bare, story], how="vertical_relaxed"))
    )
    found = [span for own in model.predict_features(segments).spans for span in own]
    assert sorted(found) == model.find(segments[0].recording) != []
    assert not joined_stretches(segments[:1])
    assert len(segments[0].frames) == len(segments[0].recording.frames)


def test_a_detector_never_looks_at_the_true_spans(manifest, results):
    model = baselines.load_model(results / "models" / "tagger+ctc.safetensors").model
    segments = model.inputs.load(manifest)
    blind = np.fromiter((replace(each, span=None) for each in segments), object)
    assert model.predict_features(blind).spans == model.predict_features(segments).spans


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 15)), min_size=1, max_size=6))
def test_stretches_divide_a_recording_even_where_spans_overlap_or_are_missing(spans):
    bounds = [(start, start + size) if size else (None, None) for start, size in spans]
    rows = [{"path": "a", "span_start": start, "span_end": end} for start, end in bounds]
    found = with_stretches(Manifest(pl.DataFrame(rows))).samples
    stretches = found.select(
        pl.col("stretch_start").fill_null(0), pl.col("stretch_end").fill_null(60)
    )
    assert sorted(frame for row in stretches.rows() for frame in range(*row)) == list(range(60))


def test_no_frame_of_a_test_word_is_trained_on_where_a_recording_is_split(manifest):
    prepared = with_stretches(manifest).filter(pl.col("path") == "story0.npz")
    in_order = prepared.samples.sort("span_start")
    held = in_order.row(1, named=True)
    trained = HandSegments().load(prepared.with_samples(in_order[[0, 2]]))
    frames = {frame for whole, _ in joined_stretches(trained) for frame in whole.stretch}
    assert frames and frames.isdisjoint(range(held["span_start"], held["span_end"]))


def test_a_wide_beam_finds_the_likeliest_spelling():
    for probabilities in np.random.default_rng(0).dirichlet(np.ones(3), (5, 5)):
        totals = {}
        for path in product(range(3), repeat=5):
            letters = tuple(letter for letter, _ in groupby(path) if letter)
            totals[letters] = totals.get(letters, 0) + probabilities[range(5), path].prod()
        best = max(totals, key=totals.get)
        assert beam_search(probabilities, 100) == (best, pytest.approx(totals[best]))


def test_a_mirrored_signer_further_away_has_the_same_features():
    random = np.random.default_rng(0)
    hands, shoulders = random.normal(size=(5, 2, 21, 2)), random.normal(size=(5, 2, 2))
    moved = (each[:, ::-1] * [-0.5, 0.5] + 30 for each in (hands, shoulders))
    assert np.allclose(hand_features(*moved)[:, ::-1], hand_features(hands, shoulders), atol=0.01)


def test_the_ladder_holds_out_words_and_signers(manifest):
    tiny = SMALL | {"steps": 3}
    ladder = evaluation.ladder(
        manifest, evaluation.LadderSettings(model=tiny, max_folds=1, folds=3)
    )
    rungs = {rung.name: rung for rung in ladder.rungs}
    assert list(rungs) == ["random", "word", "recording", "signer", "published"]
    assert rungs["word"].design.shared["word"] == 0
    for model in ladder.models:
        drop = rungs["random"].scores[model].score - rungs["signer"].scores[model].score
        assert rungs["signer"].drops[model].estimate == pytest.approx(drop, abs=1e-5)
    assert ladder_table(ladder).rows[0][:2] == ("ctc (letter accuracy)", "random")


def test_settings_are_chosen_by_letter_accuracy(manifest):
    chosen = evaluation.EvaluateSettings(
        models=["ctc"], model=SMALL, select={"steps": [1, 30]}, inner_folds=2
    )
    assert evaluation.evaluate(manifest, chosen).scores["ctc"].folds[0].selected == {"steps": 30}


def test_slices_average_letter_accuracy_and_found_spans(results):
    overall = slices.slice_file(results, slices.SliceSettings(by=["signer_id"])).overall
    scores = {each.model: each.score.estimate for each in overall}
    assert scores["ctc"] == pytest.approx(read_evaluation(results).scores["ctc"].letter_accuracy)
    assert scores["tagger"] > 0.8


def test_models_of_another_task_are_refused(manifest, demo_folder):
    with pytest.raises(evaluation.NotScorable, match="hog-svm predicts classes"):
        evaluation.evaluate(manifest, evaluation.EvaluateSettings(models=["hog-svm"]))
    with pytest.raises(evaluation.NotScorable, match="needs classes"):
        evaluation.distance_shift(manifest)
    with pytest.raises(evaluation.NotScorable, match="--letters"):
        evaluation.ladder(
            ingest.read_dataset(demo_folder), evaluation.LadderSettings(models=["ctc"])
        )


def test_predictions_become_elan_tiers_that_read_back(corpus, results, datakit, tmp_path):
    model, story = results / "models" / "tagger+ctc.safetensors", corpus / "story2.npz"
    arguments = "predict", model, story, "--elan", tmp_path / "elan", "--out", tmp_path / "p.csv"
    assert datakit(*arguments).exit_code == 0
    document = Eaf(tmp_path / "elan" / "story2.eaf")
    written = sorted(document.get_annotation_data_for_tier("Fingerspelling (tagger+ctc)"))
    table = pl.read_csv(tmp_path / "p.csv")
    assert written == table.select(pl.col("span_start", "span_end") * 100, "prediction").rows()
    assert len(document.get_annotation_data_for_tier("Score (tagger+ctc)")) == len(written) == 3
    again = fingerspelling.score_spotting(tmp_path / "elan", tmp_path / "p.csv")
    assert again.mean_average_precision == 1
    assert "already holds ELAN files" in datakit(*arguments).stderr


def test_frames_of_videos_serve_where_there_are_no_keypoints(tmp_path):
    (folder := tmp_path / "videos").mkdir()
    for seed in range(2):
        frames = np.random.default_rng(seed).integers(256, size=(12, 16, 16), dtype=np.uint8)
        media.write_clip(folder / f"{seed}.mp4", frames, fps=10)
    rows = [(f"{n}.mp4", ("train", "test")[n], "ab", at, at + 4) for n in (0, 1) for at in (1, 7)]
    columns = ["video", "split", "letters", "start_frame", "end_frame"]
    pl.DataFrame(rows, columns, orient="row").write_csv(folder / "words.csv")
    videos = write_manifest(ingest.read_dataset(folder), tmp_path / "videos.parquet")
    with pytest.raises(InputError, match="no keypoint file"):
        evaluation.evaluate(videos)
    model = SMALL | {"steps": 2, "pretrained": False, "frame_size": 16}
    chosen = evaluation.EvaluateSettings(
        models=["ctc-tiny", "tagger-tiny"], model=model, save_models=True
    )
    write_evaluation(scored := evaluation.evaluate(videos, chosen), tmp_path / "results")
    assert "tagger+ctc-tiny" in scored.scores
    saved = baselines.load_model(tmp_path / "results" / "models" / "ctc-tiny.safetensors")
    said = baselines.predict_files(saved, videos.file).rows.filter(path="1.mp4").sort("sample_id")
    tested = scored.predictions.filter(model="ctc-tiny")
    assert said["prediction"].equals(tested["prediction"])
    assert np.allclose(said["probability"], tested["confidence"], atol=1e-3)


def test_a_new_project_runs_its_stages_on_segments(corpus, tmp_path, monkeypatch):
    init(tmp_path, data=corpus)
    monkeypatch.chdir(tmp_path)
    params, tiny = read_params(tmp_path), baselines.ModelSettings(**SMALL | {"steps": 2})
    quick = params.evaluate.model_copy(update={"model": tiny, "max_folds": 1})
    params = params.model_copy(update={"evaluate": quick})
    for stage in (
        "ingest",
        "curate",
        "link",
        "freeze grouped",
        "freeze random",
        "augment",
        "check",
    ):
        list(run_stage(params, *stage.split()))
    assert "are keypoints" in next(run_stage(params, "analyse", "calibration"))
    assert "ctc: letter accuracy" in next(run_stage(params, "evaluate", "grouped"))
    sheet = write_datasheet(tmp_path).path.read_text(encoding="utf-8")
    assert "Best baseline, letter accuracy" in sheet
    assert "24 spelled words, of which 6 are distinct" in sheet
    spans = splits.open_manifest("data/ingested/corpus.parquet").samples.drop_nulls("label")
    assert f"{round((spans['label'].str.len_chars() / spans['duration']).max(), 2):g} |" in sheet
