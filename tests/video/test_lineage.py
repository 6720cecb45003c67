import base64
import io
import re
from itertools import product
from unittest import mock

import cv2
import numpy as np
import polars as pl
import pytest
from PIL import Image

from datakit import auditing, ingest, lineage, media, runtime
from datakit.errors import InputError
from datakit.lineage.affine import pose, pose_column
from datakit.lineage.clips import motion
from datakit.lineage.clips.copies import find_copies
from datakit.lineage.clips.footage import Footage, reel_of
from datakit.lineage.clips.reading import keeping_reels, read_reels
from datakit.lineage.images.verification import in_place
from datakit.media.extracts import SQUARES, extracting, read_squares
from datakit.media.members import UnreadableMedia
from datakit.media.video import describing, loading
from datakit.media.video.watching import watching
from datakit.runtime.cache import remembering
from datakit.scenes import descriptors
from datakit.scenes.descriptors import read_descriptors
from datakit.scenes.result import CLIP_CACHE

EDITS = {
    "resized": lambda frames: [cv2.resize(f, (96, 60), interpolation=3) for f in frames],
    "cropped": lambda frames: [f[4:88, 14:120] for f in frames],
    "mirrored": lambda frames: [f[:, ::-1] for f in frames],
    "trimmed": lambda frames: frames[6:17],
    "faster": lambda frames: frames[::2],
    "slower": lambda frames: [f for f in frames for _ in range(3)],
    "letterboxed": lambda frames: [np.pad(f, ((16, 16), (0, 0), (0, 0))) for f in frames],
}


@pytest.fixture(scope="module")
def clips(tmp_path_factory, take):
    """Two takes before each of two walls, and every edit of the first take."""
    folder = tmp_path_factory.mktemp("copies")
    for wall in (1, 2):
        media.write_clip(folder / f"{wall}-second-original.mp4", take(wall, 1), fps=10)
        for name, edit in {"original": list, **EDITS}.items():
            media.write_clip(folder / f"{wall}-first-{name}.mp4", edit(take(wall)), fps=10, crf=26)
    return ingest.read_dataset(folder, ingest.IngestSettings(pattern="{wall}-{take}-{edit}.mp4"))


def groups(samples, *keys):
    return sorted(samples.group_by(keys).agg(pl.col("path").sort())["path"].to_list())


def test_copies_are_one_source_and_second_takes_are_not(clips):
    result = lineage.link(clips)
    assert groups(result.manifest.samples, "source_id") == groups(clips.samples, "wall", "take")
    assert "mirror" in result.links["transform"].to_list()
    backwards = lineage.link(clips.with_samples(clips.samples.reverse())).manifest.samples
    assert backwards.reverse().equals(result.manifest.samples)


def _with_title(frames, kind):
    card = np.full_like(frames[0], 230)
    cv2.putText(card, "SIGNS", (10, 55), 0, 1.1, (20, 20, 20), 3)
    if kind == "fade":
        rising = [(frames[0] * (step / 6)).astype(np.uint8) for step in range(6)]
        return rising + frames + [(frames[-1] * (step / 6)).astype(np.uint8) for step in (4, 2)]
    return [card] * 30 + frames if kind == "card" else [card * 0] * 5 + frames + [card * 0] * 5


@pytest.mark.parametrize("kind", ["card", "blank", "fade"])
def test_a_shared_title_neither_links_takes_nor_hides_a_copy(take, tmp_path, kind):
    versions = {f"{n}-titled": _with_title(take(take=n), kind) for n in range(3)}
    for name, frames in {**versions, "0-plain": take()}.items():
        media.write_clip(tmp_path / f"{name}.mp4", frames, fps=10)
    clips = ingest.read_dataset(tmp_path, ingest.IngestSettings(pattern="{take}-{edit}.mp4"))
    linked = lineage.link(clips).manifest.samples
    assert groups(linked, "source_id") == groups(clips.samples, "take")
    pair = media.read_clips(clips.filter(pl.col("path").str.starts_with("0-")))
    plain, titled = motion.matching_frames(*pair, pose(), closest=True)
    assert titled - plain == {"card": 30, "blank": 5, "fade": 6}[kind]


def test_a_moving_shot_before_the_main_one_is_no_title(take):
    frames = [frame[..., 1].copy() for frame in take(wall=1, count=10) + take(wall=2, count=40)]
    assert len(reel_of(frames, 50).miniatures) == 50


def test_the_rough_look_at_long_clips_keeps_every_copy(take):
    frames = take(count=48)
    versions = [frames, *(edit(frames) for edit in EDITS.values()), take(take=1, count=48)]
    footage = Footage.of(reel_of((f[..., 1].copy() for f in v), len(v)) for v in versions)
    every = np.arange(len(versions))
    found = find_copies(footage, every, every)
    assert {*found["first"], *found["second"]} == set(every[:-1])
    middles = footage.stills(every[[0, 0, 1, -1]], 3)
    rough = motion.with_rough_agreement(footage, in_place(middles[:2], middles[2:]))
    resized, second_take = rough["mismatch"]
    assert resized < 0.02 < 0.05 < second_take


@pytest.mark.parametrize("order", [1, -1])
def test_a_close_crop_agrees_roughly_with_the_whole_view(take, order):
    frames = [frame[..., 1].copy() for frame in take(count=30)]
    height, width = frames[0].shape
    crop = [frame[height // 4 : -height // 4, width // 4 : -width // 4] for frame in frames]
    footage = Footage.of(reel_of(each, 30) for each in (crop, frames)[::order])
    stills = in_place(*footage.stills(np.arange(2), 3)[::order, None])
    stills = stills.with_columns(pose_column(pose(zoom=0.5)[None]))
    assert motion.with_rough_agreement(footage, stills)["mismatch"].item() < 0.05


def test_clips_that_move_otherwise_are_not_compared_in_full(take, monkeypatch):
    frames = [frame[..., 1].copy() for frame in take(count=90)]
    footage = Footage.of(reel_of(each, 30) for each in (frames[:30], frames[60:]))
    monkeypatch.setattr(motion, "compare_fully", None)
    assert find_copies(footage, *[np.arange(2)] * 2).is_empty()


@pytest.mark.parametrize("seed", range(5))
def test_a_cut_agrees_with_its_clip_at_the_same_moments(seed):
    random = np.random.default_rng(seed)
    frames = random.integers(1, 256, (random.integers(20, 70), 8, 8), np.uint8)
    frames = frames.repeat(8, 1).repeat(8, 2)
    start, count = random.integers(10), random.integers(3, 10)
    footage = Footage.of(reel_of(each, len(each)) for each in (frames[start:][:count], frames))
    pair = in_place(np.array([0]), np.array([1])).rename({"child": "first", "parent": "second"})
    found = motion.with_agreement(footage, pair).row(0, named=True)
    assert (found["shared"], found["cover"]) == (count, 1)
    assert found["mismatch"] < 1e-4
    assert found["close_second"] - found["close_first"] == start
    assert found["far_second"] - found["far_first"] == start


def test_the_rounding_in_still_clips_is_no_motion_that_they_share(take):
    slide = take()[0][..., 1].copy()
    moving = [np.roll(slide, 9 * step, axis=1) for step in range(3)]
    footage = Footage.of(reel_of(each, len(each)) for each in ([slide] * 7, [slide] * 7, moving))
    pairs = in_place(np.array([0, 0]), np.array([1, 2]))
    pairs = pairs.rename({"child": "first", "parent": "second"})
    assert motion.with_agreement(footage, pairs)["mismatch"].to_list() == [1, 1]


def test_one_decode_serves_copies_and_scenes(clips, tmp_path, monkeypatch):
    some = clips.filter(pl.col("edit") == "original")
    some = some.with_samples(some.samples.with_columns(sign_start=3, sign_end=12))
    alone = read_descriptors(some, ["descriptor", "sharpness"])
    monkeypatch.setattr("datakit.scenes.descriptors._describe_clip", None)
    with runtime.caching(tmp_path, "clips"):
        lineage.link(some)
        assert read_descriptors(some, alone.columns).equals(alone)


def test_link_decodes_a_clip_once_without_a_cache(lay_out, counter, monkeypatch):
    manifest = ingest.read_dataset(lay_out({f"{n}.mp4": counter(n + 2) for n in range(45)}))
    again = mock.Mock(wraps=descriptors._describe_clip)
    monkeypatch.setattr(descriptors, "_describe_clip", again)
    assert lineage.link(manifest).scenes is not None
    assert not again.called


@pytest.mark.parametrize("miscount", [0, -3, 3])
def test_reels_that_ingest_made_equal_those_of_a_decode(lay_out, take, monkeypatch, miscount):
    raw = lay_out({"a/0.mp4": take(), "b/1.mkv": take(2)})
    expected = ingest.read_dataset(raw)
    # As when a header misstates the length.
    guess = describing._expected_frames
    monkeypatch.setattr(describing, "_expected_frames", lambda *given: guess(*given) + miscount)
    decoded = mock.Mock(wraps=loading.decoded_frames)
    monkeypatch.setattr(loading, "decoded_frames", decoded)
    with remembering(CLIP_CACHE), keeping_reels():
        manifest = ingest.read_dataset(raw)
        reels = list(read_reels(manifest))
    assert decoded.call_count == (2 if miscount else 0)
    assert manifest.samples.equals(expected.samples)
    np.testing.assert_equal(reels, list(read_reels(expected)))


def test_an_audit_decodes_no_clip_for_copies_scenes_or_baselines(lay_out, take, monkeypatch):
    places = product(("train", "test"), "ab", range(2))
    raw = lay_out({"{}/{}/{}.mp4".format(*at): take(n) for n, at in enumerate(places)})
    squares = read_squares(manifest := ingest.read_dataset(raw))
    described = read_descriptors(manifest, ["descriptor"])
    with remembering(CLIP_CACHE), extracting(SQUARES), keeping_reels():
        manifest = ingest.read_dataset(raw)
        monkeypatch.setattr("datakit.media.video.decoding.open_video", None)
        lineage.link(manifest)
        assert np.array_equal(read_squares(manifest), squares)
        assert read_descriptors(manifest, ["descriptor"]).equals(described)
    monkeypatch.undo()
    monkeypatch.setattr(loading, "decoded_frames", None)
    assert auditing.audit(raw).manifest.samples["lineage_id"].n_unique() == len(manifest)


@pytest.mark.parametrize("error", [ValueError, UnreadableMedia, None])
def test_a_watcher_that_fails_or_stops_early_changes_no_ingest(lay_out, take, error):
    raw = lay_out({"a/0.mp4": take(), "b/1.mkv": take(2), "b/2.mp4": take(3, count=60)})
    data = bytearray((raw / "b/2.mp4").read_bytes())
    data[len(data) // 2 : len(data) // 2 + 900] = b"\xff" * 900
    (raw / "b/2.mp4").write_bytes(data)

    def watch(clip, frames):
        next(frames)
        if error:
            raise error("the watcher's own")

    expected = ingest.read_dataset(raw)
    with watching(watch):
        assert ingest.read_dataset(raw).samples.equals(expected.samples)
    assert expected.samples["path"].to_list() == ["a/0.mp4", "b/1.mkv"]


def test_an_audit_against_other_clips_decodes_neither_side_again(lay_out, take, monkeypatch):
    ours = lay_out({f"{n}.mp4": take(n) for n in range(3)})
    theirs = lay_out({"0.mp4": EDITS["mirrored"](take(1)), "1.mp4": take(7)}, "other")
    monkeypatch.setattr(loading, "decoded_frames", None)
    assert auditing.audit(ours, against=str(theirs)).summary.against.contaminated == 1


def test_the_same_clips_are_not_compared_again(clips, take, tmp_path, monkeypatch):
    some, settings = clips.filter(pl.col("wall") == "1"), lineage.LinkSettings(scenes=False)
    media.write_clip(tmp_path / "another.mp4", take(3), fps=10)
    with runtime.caching(tmp_path, "clips"):
        # An audit keeps what it read and what it linked in one cache.
        ingest.read_dataset(tmp_path)
        first = lineage.link(some, settings)
    monkeypatch.setattr("datakit.lineage.clips.linker.find_copies", None)
    with runtime.caching(tmp_path, "clips"):
        assert lineage.link(some, settings).links.equals(first.links)
        with pytest.raises(TypeError, match="not callable"):
            lineage.link(clips, settings)


def test_a_copy_is_traced_to_its_own_take(clips):
    is_original = pl.col("edit") == "original"
    originals = clips.filter(is_original, (pl.col("wall") == "1") | (pl.col("take") == "second"))
    originals = originals.with_samples(originals.samples.with_columns(source_id="path"))
    traced = lineage.trace(clips.filter(~is_original), originals).manifest.samples
    assert set(traced.select("wall", "source_id").rows()) == {
        ("1", "1-first-original.mp4"),
        ("2", None),
    }


def test_clips_are_not_traced_to_images(clips, demo_folder):
    with pytest.raises(InputError, match="traced only to clips"):
        lineage.trace(clips, ingest.read_dataset(demo_folder))


@pytest.mark.parametrize("kind", ["clip", "image"])
def test_calibration_is_recalled_for_the_same_originals(kind, clips, take, tmp_path, monkeypatch):
    for wall in range(3):
        Image.fromarray(take(wall)[0]).save(tmp_path / f"{wall}.png")
    originals = clips.filter(pl.col("edit") == "original")
    originals = originals if kind == "clip" else ingest.read_dataset(tmp_path)
    settings = lineage.CalibrateSettings(copies=1)
    with runtime.caching(tmp_path, kind):
        first = lineage.calibrate(originals, settings)
    monkeypatch.setattr(f"datakit.lineage.calibration._made_{kind}_groups", None)
    with runtime.caching(tmp_path, kind):
        assert lineage.calibrate(originals, settings) == first
        for other in (
            (originals.taken(np.arange(2)), settings),
            (originals, settings.model_copy(update={"seed": 7})),
        ):
            with pytest.raises(TypeError, match="not callable"):
                lineage.calibrate(*other)


def test_calibration_scores_made_copies_of_clips(clips):
    originals = clips.filter(pl.col("edit") == "original")
    made = lineage.calibrate(originals, lineage.CalibrateSettings(copies=3)).made
    align = next(score for score in made if score.rule == "align")
    assert (align.sources, align.precision) == (4, 1)
    assert align.sensitivity > 0.8


def test_clips_with_nothing_to_compare_stay_alone(lay_out, take):
    files = {
        "blank.mp4": [np.zeros((32, 32, 3), np.uint8)] * 3,
        "single.mp4": take(count=1),
        "barred.mp4": [np.pad(f[:2, :6] | 128, ((2, 2), (0, 0), (0, 0))) for f in take()],
        "tiny.mp4": [frame[:6, :6] for frame in take()],
    }
    manifest = ingest.read_dataset(lay_out(files))
    for some in (manifest, *(manifest.filter(pl.col("path") == name) for name in files)):
        assert lineage.link(some).record.families == len(some)


def test_real_second_takes_are_linked_only_where_they_are_the_same_file(real_data, tmp_path):
    # Signs that are held nearly still, which makes two takes most alike.
    manifest = ingest.read_dataset(real_data / "isl-emergency" / "doctor")
    linked = lineage.link(manifest).manifest.samples
    assert groups(linked, "source_id") == groups(linked, "sha256")


def test_the_audit_shows_a_trimmed_copy_at_its_originals_moment(datakit, lay_out, take, tmp_path):
    frames = take()
    repeated = dict.fromkeys(("train/b/2.mp4", "train/b/3.mp4"), take(2))
    raw = lay_out({"train/a/0.mp4": frames, "test/a/1.mp4": frames[:10], **repeated})
    result = datakit("audit", raw, "--out", tmp_path / "audit")
    assert result.exit_code == 1, result.stderr
    assert "Exact copies of another sample: 1." in result.stdout
    page = (tmp_path / "audit/report.html").read_text()
    encoded = re.search(r'base64,([^"]+)" alt="What differs', page)[1]
    assert np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded))).convert("L")).std() < 12
