import numpy as np
import pytest

from datakit import curation, ingest, media, poses, splits
from datakit.errors import InputError
from datakit.poses.samples import attach_poses

LAX = {"min_side": 0, "min_frames": 0, "min_fps": 0, "duplicates": False, "one_per_signer": False}


@pytest.fixture
def posed(tmp_path):
    """Ingest clips of 20 frames that are 100 pixels a side, each with the points given for it."""

    def make(folder, sign=None, **clips):
        for name, points in clips.items():
            frames = np.random.default_rng(list(name.encode())).integers(256, size=(20, 100, 100))
            media.write_clip(tmp_path / folder / f"a/{name}.mp4", frames.astype(np.uint8), fps=10)
            (tmp_path / f"{folder}-poses").mkdir(exist_ok=True)
            np.save(tmp_path / f"{folder}-poses/{name}.npy", points)
        manifest = ingest.read_dataset(tmp_path / folder)
        if sign:
            signs = {"sign_start": sign[0], "sign_end": sign[1]}
            manifest = manifest.with_samples(manifest.samples.with_columns(**signs))
        return attach_poses(manifest, tmp_path / f"{folder}-poses")

    return make


def hands(*lefts):
    """A hand 10 pixels wide at each left edge in turn. The other rests below the frame."""
    shape = np.linspace(0, 10, 21)[:, None] * [1, 1]
    places = np.repeat(lefts, 20 // len(lefts))
    return np.array([[*(shape + np.array([x, 40])), *(shape + np.array([50, 98]))] for x in places])


def rejected(manifest, out, **options):
    settings = curation.CurateSettings(pose_boxes=True, trim=False, fps=None, **LAX)
    samples = curation.curate(manifest, out / "c.parquet", settings, **options).manifest.samples
    return {path[-7:-4] for path in samples.drop_nulls("excluded_reason")["path"]}


def test_a_signing_hand_that_leaves_the_frame_or_is_lost_at_its_edge_is_out(posed, tmp_path):
    nan = np.nan
    first = posed(
        "first",
        mid=hands(50),
        out=hands(50, 97, 50, 50),
        rim=hands(50, 88, nan, 50),
        gap=hands(50, 50, nan, 50),
        low=hands(nan, 88, 50, 50),
    )
    second = posed("second", sign=(0, 20), cut=hands(nan, 88, 50, 50), nil=hands(50) * nan)
    assert rejected(first, tmp_path, merge=[second]) == {"out", "rim", "cut", "nil"}
    with pytest.raises(InputError, match="no poses"):
        rejected(ingest.read_dataset(tmp_path / "first"), tmp_path)


def test_a_trimmed_and_converted_clip_keeps_the_poses_of_its_sign(posed, tmp_path):
    manifest = posed("clips", sign=(5, 15), one=hands(*range(20)))
    settings = curation.CurateSettings(fps=30, **LAX)
    curated = curation.curate(manifest, tmp_path / "c.parquet", settings).manifest
    (pose,) = poses.read_poses(curated)
    assert pose.hands[:, 0, 0, 0].tolist() == list(range(5, 15))
    assert (curated.samples["frames"][0], pose.fps) == (30, pytest.approx(10))


def test_converting_again_keeps_the_poses_and_cutting_a_converted_clip_drops_them(posed, tmp_path):
    manifest = posed("clips", sign=(5, 15), one=hands(*range(20)))

    def twice(**first):
        curated = manifest
        for name, rules in (("a", {"fps": 5, **first}), ("b", {"fps": 20})):
            settings = curation.CurateSettings(**rules, **LAX)
            result = curation.curate(curated, tmp_path / f"{name}.parquet", settings)
            curated = result.manifest
        return *poses.read_poses(curated), result.record.notes

    pose, _ = twice()
    assert pose.hands[:, 0, 0, 0].tolist() == list(range(5, 15))
    pose, notes = twice(trim=False)
    assert pose is None and "`datakit poses`" in notes[-1]


def test_each_merged_dataset_keeps_its_own_folder_of_poses(posed, tmp_path):
    first, second = posed("first", one=hands(1)), posed("second", two=hands(2))
    posed("third", six=hands(6))
    (tmp_path / "third-poses/six.npy").rename(tmp_path / "third/a/six.npy")
    third, settings = ingest.read_dataset(tmp_path / "third"), curation.CurateSettings(**LAX)
    others = curation.curate(second, tmp_path / "o.parquet", settings, merge=[third]).manifest
    curation.curate(first, tmp_path / "c.parquet", settings, merge=[others])
    merged = splits.open_manifest(tmp_path / "c.parquet")
    assert sorted(pose.hands[0, 0, 0, 0] for pose in poses.read_poses(merged)) == [1, 2, 6]
    (tmp_path / "new").mkdir()
    for name in merged.samples["sha256"]:
        np.save(tmp_path / f"new/{name}.npy", hands(9))
    renewed = poses.read_poses(attach_poses(merged, tmp_path / "new"))
    assert [pose.hands[0, 0, 0, 0] for pose in renewed] == [9, 9, 9]
