"""Find the hand in each photograph of a letter. Run by the Python that has MediaPipe 0.10.21.

Usage: stills.py SOURCES MASSEY OUT.npz
"""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from mediapipe.python.solutions.hands import Hands
from PIL import Image

SIDE = 256
# MediaPipe misses a hand that fills the picture, so a square this many boxes wide is cut around it.
MARGIN = 2.0

Box = tuple[int, ...]
Still = tuple[str, int, str]


def photographs(sources: Path, massey: Path) -> Iterator[tuple[Still, Image.Image, Box]]:
    """Yield the signer, sitting and letter, the picture and the box of the hand."""
    for table in sorted(sources.glob("user_*/*_loc.csv")):
        for name, *box in list(csv.reader(table.read_text().splitlines()))[1:]:
            path = sources / name.replace("\\", "/")
            # Takes 0 to 4 and 5 to 9 are two sittings, and mostly two people.
            still = path.parent.name, int(path.stem[1:]) // 5, path.name[0].lower()
            yield still, Image.open(path), tuple(map(int, box))
    for path in sorted(massey.glob("*/hand*.jpeg")):
        picture = Image.open(path)
        yield (path.name.split("_")[0], 0, path.parent.name), picture, (0, 0, *picture.size)


def around(picture: Image.Image, box: Box) -> np.ndarray:
    left, top, right, bottom = box
    x, y, half = (
        (left + right) / 2,
        (top + bottom) / 2,
        MARGIN * max(right - left, bottom - top) / 2,
    )
    # Pillow's own rounding of halves depends on its release.
    corners = round(x - half), round(y - half), round(x + half), round(y + half)
    square = picture.convert("RGB").crop(corners)
    return np.asarray(square.resize((SIDE, SIDE)))


def main(sources: str, massey: str, out: str) -> None:
    model = Hands(static_image_mode=True, max_num_hands=1, min_detection_confidence=0.3)
    rows, missed = [], 0
    for still, picture, box in photographs(Path(sources), Path(massey)):
        if hands := model.process(around(picture, box)).multi_hand_landmarks:
            rows.append((*still, [(point.x, point.y) for point in hands[0].landmark]))
        else:
            missed += 1
    signers, sittings, letters, points = zip(*rows, strict=True)
    np.savez(out, signers=signers, sittings=sittings, letters=letters, points=np.float32(points))
    sys.stdout.write(f"Found a hand in {len(rows):,} photographs, and none in {missed:,}.\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
