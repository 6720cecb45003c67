"""Ingest and link beside cleanvision, imagededup and DINOv2, on the same folders of files."""

import tempfile
from itertools import islice
from pathlib import Path

from benchmarks import lineage_cases as cases
from benchmarks.harness import DATAKIT, Timing, measure, peer, race, report, sized
from benchmarks.lineage import PEERS
from datakit import lineage

# DINOv2 takes as long over every image, so it is timed on two samples and extrapolated.
_SAMPLES = (16, 16 + sized(192))


def _dinov2(folder: Path, scratch: Path) -> tuple[float, float]:
    """Seconds to start, and seconds for each image."""
    seconds = []
    # The first run may download the model, and does not count.
    for count in (1, *_SAMPLES):
        sample = Path(tempfile.mkdtemp(dir=scratch))
        for path in islice(sorted(folder.iterdir()), count):
            (sample / path.name).hardlink_to(path)
        seconds.append(measure([peer("duplicates", "dinov2", sample, scratch / "d.json")]).seconds)
    each = (seconds[2] - seconds[1]) / (_SAMPLES[1] - _SAMPLES[0])
    return seconds[1] - each * _SAMPLES[0], each


def main() -> None:
    lineage.warm_up()
    datasets = {
        "hand crops and their copies": (cases.augmented(cases.hand_crops()), 10_080),
        "Sign Language MNIST as PNG files": (cases.images(cases.dataset("sign-mnist")), 34_627),
        "flower photos": (cases.jpeg_files(cases.flowers()), 1_132),
    }
    with tempfile.TemporaryDirectory() as name:
        scratch, dinov2 = Path(name), None
        ingested, linked = scratch / "ingested.parquet", scratch / "linked.parquet"
        for title, (made, count) in datasets.items():
            folder, rows = cases.write_folder(islice(made, sized(count)), scratch)
            contenders = {
                "datakit": [
                    [*DATAKIT, "ingest", folder, "--out", ingested],
                    [*DATAKIT, "link", ingested, "--out", linked],
                ],
                **{tool: [peer("duplicates", tool, folder, scratch / "p.json")] for tool in PEERS},
            }
            timings = race(contenders, rounds=2, once=PEERS)
            # The small images come first, so the photos' decoding is left out in its favour.
            start, each = dinov2 = dinov2 or _dinov2(folder, scratch)
            scaled = f"DINOv2-small, from {_SAMPLES[1]} images"
            timings[scaled] = Timing(start + each * len(rows), None)
            report(f"Ingest and link: {len(rows):,} {title}", timings)


if __name__ == "__main__":
    main()
