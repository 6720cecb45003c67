"""`datakit ingest` beside ImageHash loops, on small PNGs, phone-size JPEGs and pixel CSVs.

datakit also takes two SHA-256 hashes of each image, finds the layout and writes a manifest. The
peers only compute the two perceptual hashes.
"""

import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks.harness import DATAKIT, data_folder, peer, race, report, sized
from datakit import ingest, media

PNGS, PHOTOS = sized(100_800), sized(60)


def write_small_pngs(folder: Path, pixels: np.ndarray, count: int) -> Path:
    for number in range(count):
        file = folder / f"class{number % 24}" / f"{number}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[number % len(pixels)]).save(file)
    return folder


def write_phone_jpegs(folder: Path, sources: list[Path]) -> Path:
    """Photographs enlarged to 12 megapixels, with a sensor's grain so that they weigh as much."""
    grain = np.random.default_rng(0).integers(-6, 7, (3024, 4032, 1), np.int16).repeat(3, axis=2)
    for number, source in enumerate(sources):
        file = folder / f"class{number % 2}" / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        large = cv2.resize(cv2.imread(source), (4032, 3024), interpolation=cv2.INTER_CUBIC)
        cv2.imwrite(file, cv2.add(large, grain, dtype=cv2.CV_8U), [cv2.IMWRITE_JPEG_QUALITY, 92])
    return folder


def compare(work: str, dataset: Path, peers: dict[str, str], out: Path) -> None:
    contenders = {"datakit ingest": [[*DATAKIT, "ingest", dataset, "--out", out / "m.parquet"]]}
    contenders |= {name: [peer("hashing", mode, dataset)] for name, mode in peers.items()}
    timings = race(contenders, rounds=2, before_each=lambda: shutil.rmtree(out, ignore_errors=True))
    report(work, timings)


def main() -> None:
    tables = data_folder() / "sign-mnist"
    pixels = media.load_pixels(ingest.read_dataset(tables), 28)
    photos = sorted((data_folder() / "roboflow-flowers").rglob("*.jpg"))[:PHOTOS]
    loops = {"ImageHash, two processes": "hash", "Pillow decoding only, two processes": "decode"}
    with tempfile.TemporaryDirectory() as name:
        scratch, out = Path(name), Path(name, "out")
        folder = write_small_pngs(scratch / "small", pixels, PNGS)
        compare(f"Ingest {PNGS:,} PNGs of 28 × 28", folder, loops, out)
        folder = write_phone_jpegs(scratch / "phone", photos)
        compare(f"Ingest {PHOTOS} JPEGs of 12 megapixels", folder, loops, out)
        compare("Ingest the Sign Language MNIST CSVs", tables, {"pandas and ImageHash": "csv"}, out)


if __name__ == "__main__":
    main()
