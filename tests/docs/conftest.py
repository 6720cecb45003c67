"""The files that the manual's examples name."""

import shutil
import subprocess
from contextlib import chdir
from itertools import product
from pathlib import Path

import nibabel
import numpy as np
import polars as pl
import pytest
from PIL import Image

from datakit import open_manifest, write_manifest
from datakit.media.video.frames import encode_clip
from datakit.project.demo import DemoSettings, draw_demo

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]


def write_images(datakit):
    draw_demo(Path("data.zip"), DemoSettings(signers=5, letters=3, bursts=2, takes=1, copies=1))
    draw_demo(Path("theirs"), DemoSettings(signers=3, letters=3, bursts=1, copies=0, seed=1))
    for name in ("download.zip", "their-copy.zip"):
        shutil.copy("data.zip", name)
    for number, photo in enumerate(sorted(Path("theirs").rglob("*.png"))):
        folder = Path("photos", f"user_{number % 3}")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, folder / f"{'AB'[number % 2]}{number}.jpg")
    shutil.copytree("photos", "new-photos")
    for command in (
        "ingest theirs --out theirs.parquet",
        "ingest data.zip --out ingested.parquet",
        "link ingested.parquet --out samples.parquet",
    ):
        assert datakit(*command.split()).exit_code == 0
    for name in ("ours.parquet", "originals.parquet", "manifests/demo/samples.parquet"):
        write_manifest(open_manifest("samples.parquet"), name)
    for command in (
        "split samples.parquet --out manifests/demo/splits/random --leaky",
        "split samples.parquet --out manifests/demo/splits/signer --by signer_id --folds 5",
        "split samples.parquet --out splits/signer --by signer_id --folds 5",
    ):
        assert datakit(*command.split()).exit_code == 0


def write_tables():
    samples = open_manifest("samples.parquet").samples
    person = pl.col("signer_id")
    held_out = pl.when(person == "signer01").then(pl.lit("test")).otherwise(pl.lit("train"))
    samples.select("path", "label", split=held_out, user_id=person).write_csv("annotations.csv")
    answers = pl.col("label").shuffle(seed=0)
    samples.select("sample_id", prediction=answers).write_csv("mine.csv")
    samples.select(person, "label", prediction=answers).write_csv("predictions.csv")
    people = samples.select(person.unique().sort(), gender=pl.Series(list("ffmmm")))
    people.write_csv("signers.csv")


@pytest.fixture(scope="session")
def desk(datakit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    with chdir(folder):
        subprocess.run([*GIT, "init", "-q", "-b", "main"], check=True)
        write_images(datakit)
        write_tables()
        subprocess.run([*GIT, "add", "manifests", "splits"], check=True)
        subprocess.run([*GIT, "commit", "-q", "-m", "Freeze"], check=True)
    return folder


def write_uploads(_):
    """Clips that pass curation, and the crowd's tables."""
    names = []
    for number, (label, signer) in enumerate(product("AB", range(5))):
        frames = (np.full((720, 720, 3), 20 * number + n, np.uint8) for n in range(30))
        names.append(f"{label}/s{signer}_0.mp4")
        Path("uploads", label).mkdir(parents=True, exist_ok=True)
        Path("uploads", names[-1]).write_bytes(encode_clip(frames, fps=30))
    crowd = pl.DataFrame({"worker_id": ["a", "b", "c"]})
    crowd.with_columns(score=0.9).write_csv("exams.csv")
    clips = pl.DataFrame({"path": names})
    clips.join(crowd, how="cross").with_columns(vote=1).write_csv("votes.csv")
    marks = clips.join(crowd, how="cross").with_columns(start_frame=14, end_frame=28)
    marks.write_csv("marks.csv")
    clips.with_columns(frame=15, x1=10, y1=10, x2=90, y2=90).write_csv("hands.csv")


def write_clips(run):
    """Small clips with keypoints, in the place of the images."""
    people = [f"P5{number}" for number in range(6)]
    for seed, (label, person) in enumerate(product("AB", people)):
        random, clip = np.random.default_rng(seed), Path(f"isl-emergency/{label}/s_{person}_1.mp4")
        clip.parent.mkdir(parents=True, exist_ok=True)
        frames = random.integers(0, 256, (8 + seed, 32, 32, 3), np.uint8)
        clip.write_bytes(encode_clip(frames, fps=10))
        np.save(clip.with_suffix(".npy"), random.random((len(frames), 75, 2)))
    for name in ("new-clip.mp4", "lecture.mp4"):
        shutil.copy(clip, name)
    pl.DataFrame({"signer_id": people, "gender": ["female", "male"] * 3}).write_csv("people.csv")
    Path("small.yaml").write_text("model: {backbone: tiny, pretrained: false, frame_size: 32}")
    shutil.rmtree("splits")
    run("ingest isl-emergency --pattern {label}/{}_{signer_id}_{}.mp4 --out samples.parquet")
    run("split samples.parquet --out splits/signer --by signer_id --folds 2")


def write_patients(_):
    table = pl.read_csv("theirs/metadata.csv").rename({"signer_id": "patient"})
    table.write_csv("theirs/metadata.csv")
    shutil.make_archive("data", "zip", "theirs")
    photos = [file.relative_to("photos").as_posix() for file in Path("photos").glob("*/*")]
    people = pl.DataFrame({"path": photos}).with_columns(signer_id=pl.col("path").str.head(6))
    people.write_csv("people.csv")


def write_embeddings(_):
    ids = open_manifest("samples.parquet").samples.select("sample_id")
    values = np.random.default_rng(0).normal(size=(len(ids), 4))
    ids.with_columns(embedding=values).write_parquet("mine.parquet")


def write_brief_training(_):
    Path("brief.yaml").write_text("{max_folds: 1, model: {epochs: 1, seeds: [0]}}")


def write_two_datasets(_):
    shutil.copytree("theirs", "big-dataset")
    shutil.copytree("photos", "new-images")


def write_scans(_):
    for number in range(6):
        volume = np.random.default_rng(number).integers(0, 2000, (24, 24, 4), np.int16)
        folder = Path("ct-scans", "test" if number < 2 else "train", "ab"[number % 2])
        folder.mkdir(parents=True, exist_ok=True)
        nibabel.Nifti1Image(volume, np.eye(4)).to_filename(folder / f"{number}.nii")


def write_masks(_):
    for number in range(6):
        split = "test" if number < 2 else "train"
        pixels = np.random.default_rng(number).integers(0, 256, (24, 24, 3), np.uint8)
        for folder, content in ((split, pixels), (f"{split}_masks", pixels[..., 0] // 128)):
            Path("CamVid", folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(content).save(f"CamVid/{folder}/{number}.png")


def write_scores(run):
    run("evaluate splits/signer --model knn --out results/scores/signer")
    table = pl.read_csv("people.csv").with_columns(accuracy=pl.int_range(6) / 10)
    table.write_csv("table5.csv")


def write_next_version(run):
    draw_demo(Path("data.zip"), DemoSettings(signers=6, letters=3, bursts=2, takes=1, copies=1))
    run("ingest data.zip --out grown.parquet")
    run("split grown.parquet --out splits/signer")
    subprocess.run([*GIT, "add", "splits"], check=True)
    subprocess.run([*GIT, "commit", "-q", "-m", "Grow"], check=True)


def write_suites(run):
    run("check splits/signer --export-suites suites")
    shutil.copy("splits/signer/v1.0.parquet", ".")


def remove_splits(_):
    shutil.rmtree("splits")


PREPARATIONS = {
    **dict.fromkeys(("video", "video-models", "mitigations", "poses"), (write_clips,)),
    "check": (write_suites,),
    "contamination": (write_two_datasets,),
    "curation": (remove_splits, write_uploads),
    "ingest": (write_patients,),
    "models": (write_embeddings, write_brief_training),
    "scale": (lambda _: shutil.copytree("theirs", "data/signs"),),
    "scans": (write_scans,),
    "segmentation": (write_masks,),
    "slices": (write_clips, write_scores),
    "splits": (remove_splits,),
    "versions": (write_next_version,),
}


@pytest.fixture
def set_desk_for(desk, datakit, tmp_path, monkeypatch):
    """Enters a copy of the desk, with what only this page names."""

    def run(command):
        outcome = datakit(*command.split())
        assert outcome.exit_code == 0, outcome

    def set_for(page):
        monkeypatch.chdir(shutil.copytree(desk, tmp_path / "desk"))
        # Great Expectations' own default is to report its use.
        monkeypatch.setenv("GX_ANALYTICS_ENABLED", "false")
        for prepare in PREPARATIONS.get(page, ()):
            prepare(run)

    return set_for
