"""Compose recordings of fingerspelled words from the hand shapes of real photographs.

Usage: compose.py STILLS.npz OUT

The shapes and the people are real. All movement is made up: it runs between key poses, and lengths
are in palms. Each line of words.txt is a list of names, and a recording draws on one list.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

FPS = 25
RECORDINGS_PER_LIST, WORDS_PER_RECORDING = 4, 4
# The last two signers of each source, and the last two lists. No setting was chosen on them.
TEST_SIGNERS, TEST_LISTS = ("hand4", "hand5", "user_9", "user_10"), (4, 5)
PARTS = {(False, False): "train", (True, True): "test"}
PIXELS_PER_PALM = 50
# The tracker's error in each frame, in palms, and how often it loses a hand for a moment.
JITTER, DROPOUTS_PER_FRAME = 0.03, 0.01
SPELLING_PLACE, RESTING_PLACE = -1.5 + 0j, -1 + 5j

Hand = NDArray[np.complex128]
"""21 points as x + iy, so that a product turns them and a sum moves them."""


@dataclass
class Signer:
    """One person's letters, and the frames of both hands so far. A hand at rest is out of view."""

    letters: dict[str, Hand]
    random: np.random.Generator

    def __post_init__(self) -> None:
        self.resting = self.shape() + RESTING_PLACE
        self.frames = [np.stack([self.resting, self.resting])]
        self.pace = self.random.lognormal(0, 0.25)

    def shape(self, letter: str | None = None, *, degrees: float = 6) -> Hand:
        takes = self.letters[letter or self.random.choice(sorted(self.letters))]
        return self.random.choice(takes) * np.exp(1j * np.radians(self.random.normal(0, degrees)))

    def offset(self, palms: float) -> complex:
        return complex(*self.random.normal(0, palms, 2))

    def count(self, frames: float) -> int:
        return max(1, round(frames * self.pace * self.random.lognormal(0, 0.3)))

    def move(self, hand: Hand, other: Hand, frames: float, *, reach: float = 1) -> None:
        """Ease towards a key pose. With `reach` below 1, the last one still shows in it."""
        start, count = self.frames[-1], self.count(frames)
        eased = reach * (1 - np.cos(np.pi * np.arange(1, count + 1) / count)) / 2
        self.frames += [start + share * (np.stack([hand, other]) - start) for share in eased]

    def hold(self, frames: float) -> None:
        self.frames += [self.frames[-1]] * self.count(frames)

    def spell(self, word: str) -> tuple[int, int]:
        """Spell a word, and return its first frame and the one after its last."""
        place, speed = SPELLING_PLACE + self.offset(0.5), self.random.lognormal(0, 0.2)
        self.move(self.shape(word[0]) + place, self.resting, 6)
        start = len(self.frames)
        self.hold(4 / speed)
        for last, letter in pairwise(word):
            if letter == last:
                # A double letter is shown by a small bounce to the side.
                place -= 0.4
                self.move(self.frames[-1][0] - 0.2 - 0.3j, self.resting, 2 / speed)
            place += self.offset(0.06) - 0.04
            reach = self.random.uniform(0.8, 1)
            self.move(self.shape(letter) + place, self.resting, 3.5 / speed, reach=reach)
            self.hold(2.5 / speed)
        self.hold(2)
        return start, len(self.frames)

    def sign(self) -> None:
        """Make up a sign from one or two of the letters' shapes, often where words are spelled."""
        shape, place = self.shape(degrees=30), SPELLING_PLACE + self.offset(1)
        stroke = self.offset(self.random.choice([0.1, 0.5, 1]))
        last = self.shape(degrees=30) if self.random.random() < 0.3 else shape
        still = self.shape(degrees=30) + place + 1j
        style = self.random.choice(["alone", "both", "base"], p=[0.6, 0.2, 0.2])
        keys = [shape + place, last + place + stroke] * self.random.integers(1, 3)
        for number, key in enumerate(keys):
            other = {"alone": self.resting, "both": key, "base": still}[style]
            self.move(key, other, 4 if number else 6)
        self.hold(3)

    def sign_a_while(self) -> None:
        """Sign up to four signs. With none, only a short pause parts two words."""
        signs = self.random.integers(5)
        for _ in range(signs):
            self.sign()
        if self.random.random() < 0.2:
            self.move(self.resting, self.resting, 8)
        if not signs:
            self.hold(5)

    def keypoints(self) -> NDArray[np.float32]:
        """Give the frames in pixels, as (frames, 42, 2): the left hand, then the right."""
        hands = np.array(self.frames)
        is_lost = hands[..., 0].imag > RESTING_PLACE.imag - 1
        for frame in np.flatnonzero(self.random.random(len(hands)) < DROPOUTS_PER_FRAME):
            is_lost[frame : frame + self.random.integers(1, 4)] = True
        hands[:, 1] = -hands[:, 1].conj()
        is_left_handed = self.random.random() < 0.15
        points = np.stack([hands.real * (-1 if is_left_handed else 1), hands.imag], axis=-1)
        points += self.random.normal(0, JITTER, points.shape)
        points[is_lost] = np.nan
        points = points if is_left_handed else points[:, ::-1]
        return ((points + 8) * PIXELS_PER_PALM).reshape(-1, 42, 2).astype(np.float32)


def sittings(stills: Path) -> Iterator[tuple[str, list[dict[str, Hand]]]]:
    """Yield each signer's sittings. A letter that was never found in one comes from the other."""
    found = np.load(stills)
    hands = found["points"] @ np.array([1, 1j])
    hands -= hands[:, :1]
    hands /= abs(hands[:, [5, 9, 17]]).max(axis=1, keepdims=True)
    signers, letters = found["signers"], found["letters"]
    for signer in np.unique(signers):
        own = signers == signer
        # Seen from the front, a right hand's B has its index finger to the right of the little one.
        flat = hands[own & (letters == "b")]
        if np.median(flat[:, 5].real - flat[:, 17].real) < 0:
            hands[own] = -hands[own].conj()
        alphabets = [
            {str(letter): hands[rows & (letters == letter)] for letter in np.unique(letters[rows])}
            for rows in (
                own,
                *(own & (found["sittings"] == n) for n in np.unique(found["sittings"][own])),
            )
        ]
        yield str(signer), [alphabets[0] | each for each in alphabets[1:]]


def main(stills: Path, out: Path) -> None:
    lists = [
        line.split() for line in Path(__file__).with_name("words.txt").read_text().splitlines()
    ]
    random, rows = np.random.default_rng(0), []
    out.mkdir(parents=True)
    for name, alphabets in sittings(stills):
        for (number, words), take in product(enumerate(lists), range(RECORDINGS_PER_LIST)):
            signer, file = (
                Signer(alphabets[take % len(alphabets)], random),
                f"{name}-{number}{take}.npz",
            )
            part = PARTS.get((name in TEST_SIGNERS, number in TEST_LISTS))
            words = [word for word in words if set(word) <= set(signer.letters)]
            # As in real use, a few names are common and many are rare.
            odds = 1 / np.arange(1, len(words) + 1)
            for word in random.choice(words, WORDS_PER_RECORDING, p=odds / odds.sum()):
                signer.sign_a_while()
                rows.append((file, *signer.spell(word), word, name, f"list{number}", part))
            signer.sign_a_while()
            np.savez(out / file, keypoints=signer.keypoints(), fps=FPS)
    columns = ["path", "span_start", "span_end", "letters", "signer_id", "word_list", "split"]
    pl.DataFrame(rows, columns, orient="row").write_csv(out / "annotations.csv")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
