import shutil

import numpy as np
import polars as pl
import pytest

from datakit import ingest, poses
from datakit.baselines.video.inputs import Keypoints
from datakit.errors import InputError
from datakit.manifest.storage import read_manifest
from datakit.poses.samples import POSE_PATH, attach_poses

NAMES = ["no/ann", "no/bo", "yes/ann", "yes/bo"]


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)


def noses(manifest):
    return [pose and float(pose.points[0, 0, 0]) for pose in poses.read_poses(manifest)]


@pytest.fixture
def keypoints(tmp_path, holistic):
    for seed, name in enumerate(NAMES):
        save(tmp_path / "keypoints" / f"{name}.npy", holistic(seed=seed))
    return tmp_path / "keypoints"


@pytest.fixture
def expected(holistic):
    return [float(holistic(seed=seed)[0, 0, 0]) for seed in range(4)]


@pytest.fixture
def attach(datakit, videos, keypoints, tmp_path):
    datakit("ingest", videos, "--out", tmp_path / "m.parquet")
    return lambda *more, source=keypoints: datakit(
        "poses", tmp_path / "m.parquet", source, "--out", tmp_path / "p.parquet", *more
    )


def test_files_find_their_videos_in_a_folder_or_an_archive(attach, keypoints, expected, tmp_path):
    for source in (keypoints, shutil.make_archive(tmp_path / "k", "zip", tmp_path, "keypoints")):
        assert attach("--json", source=source).json["with_poses"] == 4
        assert noses(read_manifest(tmp_path / "p.parquet")) == expected


def test_keypoints_beside_the_videos_are_attached_at_ingest(videos, keypoints, expected):
    shutil.copytree(keypoints, videos, dirs_exist_ok=True)
    (videos / "no/bo.npy").write_bytes(b"damaged")
    manifest = ingest.read_dataset(videos)
    assert noses(manifest) == [expected[0], None, *expected[2:]]
    assert [entry.name for entry in manifest.record(ingest.IngestRecord).damaged] == ["no/bo.npy"]


def test_arrays_of_other_things_are_no_keypoints(videos):
    for name in NAMES:
        save(videos / f"{name}.npy", np.ones((6, 1024)))
    assert POSE_PATH not in ingest.read_dataset(videos).samples


def test_a_missing_file_is_never_taken_from_a_namesake(attach, keypoints, expected, tmp_path):
    (keypoints / "yes/bo.npy").unlink()
    attach()
    manifest = read_manifest(tmp_path / "p.parquet")
    assert noses(manifest) == [*expected[:3], None]
    with pytest.raises(InputError, match=r"(?s)yes/bo\.mp4.*--exclude-missing"):
        Keypoints().load(manifest)
    attach("--exclude-missing")
    assert len(Keypoints().load(read_manifest(tmp_path / "p.parquet").usable())) == 3


def test_the_file_of_a_video_that_is_not_listed_serves_no_other(videos, keypoints, expected):
    (keypoints / "yes/bo.npy").unlink()
    (videos / "no/bo.mp4").unlink()
    manifest = attach_poses(ingest.read_dataset(videos), keypoints)
    assert noses(manifest) == [expected[0], expected[2], None]


def test_a_changed_file_is_refused(attach, keypoints, holistic, tmp_path):
    attach()
    save(keypoints / "no/bo.npy", holistic(seed=9))
    with pytest.raises(InputError, match=r"(?s)no/bo\.npy.*changed"):
        noses(read_manifest(tmp_path / "p.parquet"))


@pytest.mark.parametrize(
    ("name", "cause"), [("no/bo.npz", "all fit one sample"), ("no/bo.npy", "cannot be read")]
)
def test_a_doubtful_file_stops_the_command(attach, keypoints, tmp_path, name, cause):
    (keypoints / name).write_bytes(b"?")
    outcome = attach()
    assert outcome.exit_code == 2 and cause in outcome.stderr and name in outcome.stderr
    assert not (tmp_path / "p.parquet").exists()


def test_fractions_of_the_frame_become_pixels(videos, keypoints, holistic, expected):
    for seed, name in enumerate(NAMES):
        save(keypoints / f"{name}.npy", holistic(seed=seed) / [64, 32])
    manifest = attach_poses(ingest.read_dataset(videos), keypoints)
    assert noses(manifest) == pytest.approx(expected)


def test_spans_and_sign_intervals_cut_the_keypoints(videos, keypoints):
    manifest = attach_poses(ingest.read_dataset(videos), keypoints)
    whole = next(poses.read_poses(manifest)).points

    def with_columns(**values):
        return manifest.with_samples(manifest.samples.with_columns(**values))

    span = with_columns(span_start=1, span_end=5, frames=4, sign_start=1, sign_end=3)
    np.testing.assert_array_equal(next(poses.read_poses(span)).points, whole[1:5])
    loaded = Keypoints(4).load(span)[0]
    np.testing.assert_array_equal(loaded[:2], poses.normalised(whole[2:4]))
    assert np.isnan(loaded[2:]).all()
    np.testing.assert_array_equal(Keypoints(4, stretched=True).load(span)[0], loaded[[0, 0, 1, 1]])
    with pytest.raises(InputError, match="6 frames"):
        noses(with_columns(span_start=5, span_end=9, frames=4))


def test_a_table_of_absent_videos_describes_their_keypoints(tmp_path, holistic, expected):
    rows = [f"P{n % 2},{n}0-WORD.mp4,{'AABB'[n]},x" for n in range(4)]
    for seed in range(4):
        save(tmp_path / "set/poses" / f"{seed}0-WORD.npy", holistic(seed=seed))
    (tables := tmp_path / "set/splits").mkdir()
    for name, own in {"train.csv": rows[::2], "test.csv": rows[1::2]}.items():
        (tables / name).write_text(
            "\n".join(["Participant ID,Video file,Gloss,ASL-LEX Code", *own])
        )
    together = ingest.read_dataset(tmp_path / "set")
    apart = attach_poses(ingest.read_dataset(tables), tmp_path / "set/poses")
    for found in (together, apart):
        manifest = found.with_samples(found.samples.sort("path"))
        assert manifest.samples.select("label", "signer_id", "split").rows() == [
            ("AABB"[n], f"P{n % 2}", ["train", "test"][n % 2]) for n in range(4)
        ]
        assert noses(manifest) == expected
        assert manifest.samples["sha256"].n_unique() == 4


def test_a_folder_of_keypoints_goes_from_ingest_to_prediction(datakit, holistic, tmp_path):
    for number in range(24):
        name = f"{['down', 'up'][number % 2]}/p{number // 4}_{number}.npy"
        save(tmp_path / "set" / name, holistic(sign=number % 2, seed=number))
    shutil.copy(tmp_path / "set/up/p0_1.npy", tmp_path / "set/up/p0_99.npy")
    (tmp_path / "set/up/p0_98.npy").write_bytes(b"damaged")
    (tmp_path / "p.yaml").write_text("model: {width: 4, frames: 4, steps: 30, learning_rate: 0.02}")
    m, linked, split, out = (tmp_path / n for n in ("m.parquet", "l.parquet", "split", "out"))
    fit = ["--model", "stgcn", "--params", tmp_path / "p.yaml", "--save-models", "--out", out]
    outcomes = [
        datakit("ingest", tmp_path / "set", "--pattern", "{label}/{signer_id}_{}.npy", "--out", m),
        datakit("link", m, "--out", linked),
        datakit("split", linked, "--out", split, "--ratios", "train=0.7,test=0.3"),
        datakit("evaluate", split, *fit, "--json"),
        datakit(
            "predict", out / "models/stgcn.safetensors", tmp_path / "set/up/p0_1.npy", "--json"
        ),
    ]
    assert [(each.exit_code, each.stderr) for each in outcomes if each.exit_code] == []
    assert "p0_98.npy" in outcomes[0].stdout + outcomes[0].stderr
    samples = read_manifest(linked).samples
    assert samples.select(pl.len(), pl.n_unique("lineage_id")).row(0) == (25, 24)
    assert outcomes[3].json["scores"]["stgcn"]["accuracy"] > 0.8
    assert outcomes[4].json["predictions"][0]["prediction"] == "up"


def test_keypoints_are_never_taken_for_pictures(datakit, keypoints, tmp_path):
    manifest, split = tmp_path / "m.parquet", tmp_path / "split"
    datakit("ingest", keypoints, "--pattern", "{label}/{signer_id}.npy", "--out", manifest)
    assert datakit("split", manifest, "--out", split, "--folds", 2).exit_code == 0
    refused = datakit("export", split, "--out", tmp_path / "export", "--keep-metadata")
    assert (refused.exit_code, "--manifest-only" in refused.stderr) == (2, True)
    assert datakit("export", split, "--out", tmp_path / "export", "--manifest-only").exit_code == 0
    assert "copies: 0" in datakit("augment", split, "--out", tmp_path / "a.parquet").stderr
    assert datakit("augment", split, "--out", tmp_path / "a.parquet", "--copies", 0).exit_code == 0


def test_pose_files_do_not_pass_for_damaged_without_their_reader(tmp_path, monkeypatch):
    (tmp_path / "a.pose").write_bytes(b"")
    monkeypatch.setattr("datakit.runtime.libraries.find_spec", lambda module: None)
    with pytest.raises(InputError, match=r"\[poses\]"):
        ingest.read_dataset(tmp_path)


def test_the_rest_before_and_after_a_sign_can_be_skipped(videos, keypoints, holistic):
    points = holistic()
    points[[0, 1, 3, 5], 33:] = np.nan
    save(keypoints / "no/ann.npy", points)
    manifest = attach_poses(ingest.read_dataset(videos), keypoints)
    whole, cut = (Keypoints(6, skip_rest=skip).load(manifest) for skip in (False, True))
    np.testing.assert_array_equal(cut[0, :3], whole[0, 2:5])
    assert np.isnan(cut[0, 3:]).all()
    np.testing.assert_array_equal(cut[1:], whole[1:])


def test_a_frozen_version_gets_poses_in_a_copy(datakit, videos, keypoints, expected, tmp_path):
    manifest, frozen, out = tmp_path / "m.parquet", tmp_path / "split", tmp_path / "p.parquet"
    datakit("ingest", videos, "--pattern", "{label}/{signer_id}.mp4", "--out", manifest)
    datakit("split", manifest, "--by", "signer_id", "--folds", "2", "--out", frozen)
    version = frozen / "v1.0.parquet"
    before = version.read_bytes()
    for given in (frozen, version):
        assert datakit("poses", given, keypoints, "--out", version).exit_code == 2
    assert datakit("poses", frozen, keypoints, "--out", out).exit_code == 0
    assert sorted(noses(read_manifest(out))) == sorted(expected)
    assert read_manifest(out).samples["split"].equals(read_manifest(version).samples["split"])
    assert version.read_bytes() == before


def test_a_hand_that_moves_without_changing_shape_moves_only_its_wrist(videos, keypoints):
    manifest = attach_poses(ingest.read_dataset(videos), keypoints)
    travel = np.ptp(Keypoints(6, relative_hands=True).load(manifest)[0], axis=0).max(axis=1)
    assert np.flatnonzero(travel > 1e-5).tolist() == [17]
