"""The files that the manual's examples name."""

import shutil
import subprocess
from contextlib import chdir
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from datakit import media, open_manifest, write_manifest
from datakit.project import DemoSettings, draw_demo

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


@pytest.fixture
def uploads():
    """Writes, into the current folder, clips that pass curation and the crowd's tables."""

    def write():
        names = []
        for number, (label, signer) in enumerate(product("AB", range(5))):
            frames = (np.full((720, 720, 3), 20 * number + n, np.uint8) for n in range(30))
            names.append(f"{label}/s{signer}_0.mp4")
            Path("uploads", label).mkdir(parents=True, exist_ok=True)
            Path("uploads", names[-1]).write_bytes(media.encode_clip(frames, fps=30))
        crowd = pl.DataFrame({"worker_id": ["a", "b", "c"]})
        crowd.with_columns(score=0.9).write_csv("exams.csv")
        clips = pl.DataFrame({"path": names})
        clips.join(crowd, how="cross").with_columns(vote=1).write_csv("votes.csv")
        marks = clips.join(crowd, how="cross").with_columns(start_frame=14, end_frame=28)
        marks.write_csv("marks.csv")
        clips.with_columns(frame=15, x1=10, y1=10, x2=90, y2=90).write_csv("hands.csv")

    return write
