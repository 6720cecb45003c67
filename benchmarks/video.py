"""`datakit ingest` beside a plain OpenCV read loop, on many short clips and on long ones.

datakit also hashes each file and every frame, checks that the file is whole and writes a manifest.
The loop only counts frames. The two long clips show whether memory grows with a clip's length.

`python -m benchmarks.video FOLDER` times `link` beside `ingest` on that folder of clips instead.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import av

from benchmarks.harness import DATAKIT, data_folder, race, report, sized
from datakit import ingest, lineage

PHONE_CLIPS = sized(10)
OPENCV_LOOP = """
import pathlib, sys, cv2
for path in sorted(pathlib.Path(sys.argv[1]).rglob("*.mp4")):
    capture, frames = cv2.VideoCapture(str(path)), 0
    while capture.read()[0]:
        frames += 1
    print(path, frames)
"""


def write_repeated(source: Path, target: Path, times: int) -> None:
    """The same packets again and again, so that a long clip costs no encoding."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with av.open(target, "w") as output:
        for turn in range(times):
            with av.open(source) as container:
                video = container.streams.video[0]
                stream = output.streams[0] if turn else output.add_stream_from_template(video)
                for packet in container.demux(video):
                    if packet.size:
                        packet.pts += turn * video.duration
                        packet.dts += turn * video.duration
                        packet.stream = stream
                        output.mux(packet)


def compare(work: str, dataset: Path, out: Path) -> None:
    contenders = {
        "datakit ingest": [[*DATAKIT, "ingest", dataset, "--out", out / "m.parquet"]],
        "OpenCV read loop": [[sys.executable, "-c", OPENCV_LOOP, dataset]],
    }
    timings = race(contenders, rounds=2, before_each=lambda: shutil.rmtree(out, ignore_errors=True))
    report(work, timings)


def compare_linking(dataset: Path) -> None:
    with tempfile.TemporaryDirectory() as out:
        ingested, linked = Path(out, "ingested.parquet"), Path(out, "linked.parquet")
        # A few clips first, as the kernels are compiled on their first use.
        lineage.link(ingest.read_dataset(data_folder() / "wlasl" / "videos"))
        contenders = {
            "datakit ingest": [[*DATAKIT, "ingest", dataset, "--out", ingested]],
            "datakit link": [[*DATAKIT, "link", ingested, "--out", linked]],
        }
        report(f"Link the clips of {dataset.name}", race(contenders, rounds=1))


def main() -> None:
    phone = next((data_folder() / "slovo").glob("*.mp4"))
    with tempfile.TemporaryDirectory() as name:
        scratch, out = Path(name), Path(name, "out")
        compare(
            "Ingest isl-emergency: 412 clips of 256 × 256", data_folder() / "isl-emergency", out
        )
        for number in range(PHONE_CLIPS):
            write_repeated(phone, scratch / "phone" / f"{number}.mp4", 1)
        compare(
            f"Ingest {PHONE_CLIPS} phone clips, 112 frames at 720p each", scratch / "phone", out
        )
        for times in (1, sized(16)):
            write_repeated(phone, scratch / str(times) / "long.mp4", times)
            compare(f"Ingest one such clip of {112 * times:,} frames", scratch / str(times), out)


if __name__ == "__main__":
    compare_linking(Path(sys.argv[1])) if sys.argv[1:] else main()
