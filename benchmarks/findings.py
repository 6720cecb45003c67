"""Shortcuts, wrong labels and poor images, beside cleanvision and cleanlab's Datalab.

    python -m benchmarks.findings CIFAR_TEST LABEL_ERRORS [--keep FOLDER] [--only PART]

CIFAR_TEST has a folder of numbered JPEGs for each label, and LABEL_ERRORS is a clone of
cleanlab/label-errors. `--keep` keeps the planted data, embeddings and peers' answers.
"""

import argparse
import hashlib
import json
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, cycle
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from PIL import Image
from sklearn.metrics import average_precision_score

from benchmarks.harness import data_folder, peer, print_table
from benchmarks.planted_faults import FAULTS, SHORTCUTS, edited_copy
from datakit import ingest, lineage
from datakit.auditing.findings.labels import rank_labels
from datakit.auditing.findings.quality import find_faults
from datakit.auditing.findings.shortcuts import score_cues
from datakit.auditing.leakage import randomly_split
from datakit.auditing.pictures import descriptors_of, read_pictures
from datakit.manifest import Manifest
from datakit.runtime.cache import remembering
from datakit.scenes.descriptors import DESCRIPTORS
from datakit.scenes.vectors import renumbered, unit

MODEL, SIDE = "vit_small_patch14_dinov2.lvd142m", 70
PLANTED, NOISE, COPIES, SHUFFLES = 10, 0.1, 5, 60
CLEANVISION = {
    "blurred": "blurry",
    "dark": "dark",
    "overexposed": "light",
    "nearly empty": "low_information",
    "of odd size": "odd_size",
    "of odd shape": "odd_aspect_ratio",
    "grey among colour images": "grayscale",
}


@dataclass
class Dataset:
    """A folder of labelled pictures. Every array has them in the order of their paths."""

    folder: Path
    work: Path
    has_copies: bool = False

    @cached_property
    def files(self) -> list[Path]:
        return sorted(self.folder.glob("*/*.*"))

    @cached_property
    def labels(self) -> np.ndarray:
        return renumbered(np.array([file.parent.name for file in self.files]))

    @cached_property
    def manifest(self) -> Manifest:
        manifest = ingest.read_dataset(self.folder, ingest.IngestSettings(pattern="{label}/{}"))
        return manifest.with_samples(manifest.samples.sort("path"))

    @cached_property
    def pictures(self) -> pl.DataFrame:
        """The audit's table of the pictures."""
        manifest = lineage.link(self.manifest).manifest if self.has_copies else self.manifest
        return read_pictures(manifest, randomly_split(manifest, seed=0), ()).sort("index")

    @cached_property
    def embeddings(self) -> Path:
        if not (kept := self.work / f"{self.folder.name}.npy").exists():
            np.save(kept, embed(self.files))
        return kept

    def has_shortcut(self, pictures: pl.DataFrame | None = None) -> bool:
        rows = self.pictures if pictures is None else pictures
        return any(each.cause for each in score_cues(rows, self.manifest, seed=0).cues)


def embed(files: Sequence[Path]) -> np.ndarray:
    import timm
    import torch

    network = timm.create_model(MODEL, pretrained=True, img_size=SIDE).eval()
    images = (Image.open(file).convert("RGB").resize((SIDE, SIDE)) for file in files)
    pixels = torch.from_numpy(np.stack(list(map(np.asarray, images)))).permute(0, 3, 1, 2)
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        parts = [network((batch / 255 - 0.45) / 0.225).float() for batch in pixels.split(64)]
    return unit(torch.cat(parts).numpy())


def ask_peers(work: Path, jobs: list[list[Any]]) -> list[Any]:
    text = json.dumps(jobs, default=str)
    answers = work / f"peers-{hashlib.sha256(text.encode()).hexdigest()[:12]}.json"
    if not answers.exists():
        (work / "jobs.json").write_text(text)
        subprocess.run(peer("findings", work / "jobs.json", answers), check=True)
    return json.loads(answers.read_text())


def save(image: Image.Image, folder: Path, label: str, number: int, **options: Any) -> None:
    (folder / label).mkdir(parents=True, exist_ok=True)
    options = {"format": "jpeg", "quality": 92} | options
    image.save(folder / label / f"{number:05}.{options['format']}", **options)


def shuffled(files: Sequence[Path], count: int) -> list[Path]:
    return [files[at] for at in np.random.default_rng(0).permutation(len(files))[:count]]


def shortcuts(cifar: Dataset) -> None:
    """One of five labels gets each shortcut in turn."""
    names, datasets = sorted({file.parent.name for file in cifar.files}), {}
    for turn, (name, (edit, share, options)) in enumerate(SHORTCUTS.items()):
        random, folder = np.random.default_rng(turn), cifar.work / f"shortcut-{turn}"
        labels = np.roll(names, -turn)[:5]
        files = shuffled([file for file in cifar.files if file.parent.name in labels], 300)
        for number, file in enumerate(files):
            image, label = Image.open(file), file.parent.name
            if label == labels[0] and random.random() < share:
                save(edit(image, random.random()), folder, label, number, **options)
            else:
                save(image, folder, label, number)
        datasets[name] = Dataset(folder, cifar.work)
    jobs = [["shortcuts", each.files, each.labels.tolist()] for each in datasets.values()]
    rows = [
        [name, *("found" if found else "missed" for found in (each.has_shortcut(), theirs))]
        for (name, each), theirs in zip(datasets.items(), ask_peers(cifar.work, jobs), strict=True)
    ]
    print_table("Planted shortcuts", ["One label has", "datakit", "Datalab"], rows)

    on_shuffled = 0
    for seed, each in zip(range(SHUFFLES), cycle(datasets.values())):
        some = each.pictures.sample((60, 150, 300)[seed % 3], seed=seed)
        on_shuffled += each.has_shortcut(some.with_columns(pl.col("label").shuffle(seed)))
    pairs = [cifar.pictures.filter(pl.col("label").is_in(two)) for two in combinations(names, 2)]
    on_context = sum(cifar.has_shortcut(pair.sample(300, seed=0)) for pair in pairs)
    rows = [
        ["Shuffled labels", f"{on_shuffled} of {SHUFFLES}"],
        ["Each pair of CIFAR-10's labels", f"{on_context} of {len(pairs)}"],
        ["All of its labels", f"{cifar.has_shortcut():d} of 1"],
    ]
    print_table("Alarms where nothing was planted", ["Data", "datakit"], rows)


def _flipped(labels: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Give a tenth of the sources another label, in all of their samples."""
    random, count = np.random.default_rng(0), sources.max() + 1
    shifts = (random.random(count) < NOISE) * random.integers(1, labels.max() + 1, count)
    return (labels + shifts[sources]) % (labels.max() + 1)


def _published_errors(errors: Path) -> np.ndarray:
    """The test images whose label fewer than three of five crowd workers confirmed."""
    labels = np.load(errors / "original_test_labels" / "cifar10_test_set_original_labels.npy")
    votes = json.loads((errors / "mturk" / "cifar10_mturk.json").read_text())
    wrong = [each["id"] for each in votes if each["mturk"]["given"] < 3]
    # A file's number is its rank within its label.
    return np.isin(labels.argsort(kind="stable"), wrong)


def wrong_labels(cifar: Dataset, errors: Path) -> None:
    random, copies = (
        np.random.default_rng(0),
        Dataset(cifar.work / "copies", cifar.work, has_copies=True),
    )
    for number, file in enumerate(np.repeat(shuffled(cifar.files, 400), COPIES)):
        save(edited_copy(Image.open(file), random), copies.folder, file.parent.name, number)
    sources = np.array([int(file.stem) // COPIES for file in copies.files])
    singly, by_family = _flipped(cifar.labels, np.arange(10_000)), _flipped(copies.labels, sources)
    cases = {
        "10% of labels": (cifar, singly, singly != cifar.labels),
        "10% of families": (copies, by_family, by_family != copies.labels),
        "Published errors": (cifar, cifar.labels, _published_errors(errors)),
    }
    jobs = [["wrong_labels", data.embeddings, given.tolist()] for data, given, _ in cases.values()]
    rows = []
    for (case, (data, given, is_wrong)), theirs in zip(
        cases.items(), ask_peers(cifar.work, jobs), strict=True
    ):
        groups = (data.pictures[name].cast(pl.Int64).to_numpy() for name in ("family", "group"))
        ours = rank_labels(np.load(data.embeddings), given, *groups)
        answers = {
            "datakit": {"scores": ours.doubts, "listed": ours.suspects},
            "Datalab, features": theirs["features"],
            "Datalab, logistic regression": theirs["pred_probs"],
        }
        for tool, answer in answers.items():
            scores, listed, wrong = np.array(answer["scores"]), answer["listed"], is_wrong.sum()
            precision = f"{average_precision_score(is_wrong, scores):.3f}"
            at_top = is_wrong[np.argsort(-scores, kind="stable")[:wrong]].sum()
            missed = wrong - is_wrong[listed].sum()
            rows.append([f"{case} ({wrong})", tool, precision, len(listed), missed, wrong - at_top])
    header = ["Wrong", "Tool", "Average precision", "Listed", "Missed", "Missed at equal length"]
    print_table(f"Wrong labels, on {MODEL} at {SIDE} pixels", header, rows)


def _with_faults(files: list[Path], strays: list[Path], folder: Path) -> list[str | None]:
    """Save the pictures, the first ones with a fault. Return the fault of each number."""
    faults = [*np.repeat([*FAULTS, "off-topic"], PLANTED), *[None] * len(files)][: len(files)]
    for number, (file, fault) in enumerate(zip(files, faults, strict=True)):
        image, turn = Image.open(file), number % PLANTED
        if fault == "off-topic":
            image = Image.open(strays[turn]).resize(image.size)
        elif fault:
            image = FAULTS[fault](image, turn / (PLANTED - 1))
        save(image, folder, file.parent.name, number)
    return faults


def quality(cifar: Dataset) -> None:
    photographs, hands, flowers = (
        sorted(data_folder().glob(pattern))
        for pattern in ("sign-mnist-sources/*/*.jpg", "massey/*/*", "roboflow-flowers/test/*/*")
    )
    sources = {"CIFAR-10": (cifar.files, hands), "photographs": (photographs, flowers)}
    for name, (files, strays) in sources.items():
        data = Dataset(cifar.work / f"faults-{name}", cifar.work)
        planted = _with_faults(shuffled(files, 600), shuffled(strays, PLANTED), data.folder)
        faults = np.array([planted[int(file.stem)] or "" for file in data.files])
        jobs = [["cleanvision", data.files], ["outliers", data.embeddings]]
        theirs, outliers = ask_peers(cifar.work, jobs)
        plain, embedded = (
            {
                fault: rows["index"].to_list()
                for fault, rows in find_faults(data.pictures, f).items()
            }
            for f in (descriptors_of(data.pictures, data.manifest), np.load(data.embeddings))
        )
        cases = [(each, each, plain, theirs[CLEANVISION[each]]) for each in FAULTS]
        cases += [
            ("off-topic", "off-topic", plain, None),
            ("off-topic, on embeddings", "off-topic", embedded, outliers),
        ]
        rows = [
            [title, *(_tally(faults, fault, each) for each in (ours.get(fault, []), peers))]
            for title, fault, ours, peers in cases
        ]
        title = f"Planted faults in 600 of {name}: found of {PLANTED} (unedited images listed)"
        print_table(title, ["Fault", "datakit", "cleanvision, or Datalab's outliers"], rows)


def _tally(faults: np.ndarray, fault: str, listed: list[int] | None) -> str:
    if listed is None:
        return ""
    return f"{(faults[listed] == fault).sum()} ({(faults[listed] == '').sum()})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar", type=Path)
    parser.add_argument("errors", type=Path)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--only", choices=("shortcuts", "labels", "quality"))
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, remembering(DESCRIPTORS.name):
        cifar = Dataset(given.cifar.resolve(), (given.keep or Path(scratch)).resolve())
        cifar.work.mkdir(parents=True, exist_ok=True)
        if given.only in (None, "shortcuts"):
            shortcuts(cifar)
        if given.only in (None, "labels"):
            wrong_labels(cifar, given.errors)
        if given.only in (None, "quality"):
            quality(cifar)


if __name__ == "__main__":
    main()
