"""The four scores on 100,000 drawn segments, and letter accuracy against jiwer."""

import string
import sys
import tempfile
from pathlib import Path

import jiwer
import numpy as np
import polars as pl

from benchmarks.harness import DATAKIT, race, report, sized
from datakit import fingerspelling

SEGMENTS, SIGNERS, SEGMENTS_IN_A_VIDEO = sized(100_000), 100, 5
JIWER = """
import csv, sys, jiwer
truth, said = (list(csv.DictReader(open(path))) for path in sys.argv[1:])
said = {row["sample_id"]: row["prediction"] for row in said}
lists = [row["label"] for row in truth], [said[row["sample_id"]] for row in truth]
print(jiwer.process_characters(*lists).cer)
"""


def draw(count: int, folder: Path) -> dict[str, Path]:
    """Write the truth, and each task's predictions. A fifth of the letters are wrong or lost."""
    random, alphabet = np.random.default_rng(0), np.array([*string.ascii_lowercase, "", "", ""])
    letters = random.integers(26, size=(count, 10))
    misread = np.where(
        random.random(letters.shape) < 0.2, random.integers(29, size=(count, 10)), letters
    )
    lengths, rows = random.integers(3, 11, count), np.arange(count)
    videos, starts = rows // SEGMENTS_IN_A_VIDEO, rows % SEGMENTS_IN_A_VIDEO * 100 + 20
    words = [
        ["".join(word[:n]) for word, n in zip(alphabet[codes].tolist(), lengths, strict=True)]
        for codes in (letters, misread)
    ]
    table = pl.DataFrame(
        {"sample_id": rows, "video": videos, "signer_id": videos % SIGNERS, "label": words[0]}
        | {"start_frame": starts, "end_frame": starts + 50, "prediction": words[1]}
    )
    spans = pl.concat(
        table.select(
            "video",
            "prediction",
            pl.col("start_frame", "end_frame") + pl.Series(random.integers(low, low + 20, count)),
            score=pl.Series(random.random(count) / (1 + abs(low + 10))),
        )
        for low in (-10, 20, 50)
    )
    sentence = pl.format("then we heard that {}", pl.col("prediction").str.join(" was next to "))
    tables = {
        "truth": table.drop("prediction"),
        "isolated": table.select("sample_id", "prediction"),
        "detection": spans,
        "spotting": spans,
        "context": table.group_by("video", maintain_order=True).agg(prediction=sentence),
    }
    for name, frame in tables.items():
        frame.write_csv(folder / f"{name}.csv")
    return {name: folder / f"{name}.csv" for name in tables}


def race_letters(count: int, truth: Path, predictions: Path) -> None:
    commands = {
        "datakit score isolated": [[*DATAKIT, "score", "isolated", truth, predictions]],
        "jiwer, without intervals": [[sys.executable, "-c", JIWER, truth, predictions]],
    }
    report(f"Letter accuracy of {count:,} clips, from the command line", race(commands))
    true, said = (pl.read_csv(path).fill_null("") for path in (truth, predictions))
    lists, found = (true["label"].to_list(), said["prediction"].to_list()), {}
    functions = {
        "datakit": lambda: found.update(ours=fingerspelling.score_isolated(true, said)),
        "jiwer, without intervals": lambda: found.update(peer=jiwer.process_characters(*lists)),
    }
    report(f"Letter accuracy of {count:,} clips, in Python", race(functions))
    print(f"\nDifference: {abs(1 - found['peer'].cer - found['ours'].letter_accuracy):.1e}")


def main() -> None:
    for count in (sized(10_000), SEGMENTS):
        with tempfile.TemporaryDirectory() as folder:
            files = draw(count, Path(folder))
            truth = files.pop("truth")
            if count == SEGMENTS:
                race_letters(count, truth, files["isolated"])
            tasks = {task: [[*DATAKIT, "score", task, truth, path]] for task, path in files.items()}
            report(
                f"{count:,} segments, with three predicted spans for each", race(tasks, rounds=1)
            )


if __name__ == "__main__":
    main()
