"""What people write today to hash a dataset. It imports nothing of datakit's.

Arguments: hash|decode|csv FOLDER
"""

import sys
from multiprocessing import Pool
from pathlib import Path

import numpy as np
from PIL import Image


def both_hashes(image: Image.Image) -> tuple[str, str]:
    import imagehash
    from scipy.fft import dctn

    # Shrunk once for both. ImageHash gives the same bits for its own 32 × 32 thumbnail.
    grey = image.convert("L")
    thumbnail = grey.resize((32, 32), Image.Resampling.LANCZOS)
    pixels = np.asarray(grey if grey.size == (28, 28) else thumbnail, dtype=float)
    terms = dctn(pixels, norm="ortho")[:8, :8].ravel()
    dct = np.packbits(terms > np.median(terms[1:])).tobytes().hex()
    return str(imagehash.phash(thumbnail)), dct


def hash_file(path: Path) -> tuple[str, str]:
    with Image.open(path) as image:
        return both_hashes(image)


def decode_file(path: Path) -> None:
    with Image.open(path) as image:
        image.load()


def hash_tables(folder: Path) -> list[tuple[str, str]]:
    import pandas as pd

    tables = (pd.read_csv(file) for file in sorted(folder.glob("*.csv*")))
    stacks = (table.iloc[:, 1:].to_numpy(np.uint8).reshape(-1, 28, 28) for table in tables)
    return [both_hashes(Image.fromarray(pixels)) for stack in stacks for pixels in stack]


def main(work: str, folder: Path) -> None:
    if work == "csv":
        hash_tables(folder)
        return
    files = [path for path in folder.rglob("*") if path.suffix in (".png", ".jpg")]
    with Pool(2) as pool:
        pool.map(hash_file if work == "hash" else decode_file, files)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
