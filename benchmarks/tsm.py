"""TSM's size and single-core latency on each backbone, and the pace of a sliding window.

No data or download is needed: the values of weights and pixels change no figure.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import measure
from datakit import baselines, media
from datakit.runtime import markdown_table

# Bukva's letters and "no sign", its rate, and its mean sign of 49 frames.
CLASSES, FPS, WINDOW_SECONDS = 34, 30, 1.6
VIDEO_SECONDS = 20


def table_three() -> str:
    rows = []
    for backbone in (name for name in baselines.BACKBONES if name != "tiny"):
        cost = baselines.tsm_cost(baselines.ModelSettings(backbone=backbone), classes=CLASSES)
        figures = cost.megabytes, cost.parameters / 1e6
        rows.append([backbone, *(f"{n:.1f}" for n in figures), f"{cost.milliseconds:.0f}"])
    return markdown_table(["Backbone", "MB", "Parameters, M", "ms a clip, one core"], rows)


def sliding_seconds(video: Path) -> float:
    picture = np.random.default_rng(0).integers(256, size=(45, 80, 3), dtype=np.uint8)
    picture = picture.repeat(16, axis=0).repeat(16, axis=1)
    frames = (np.roll(picture, 4 * n, axis=1) for n in range(FPS * VIDEO_SECONDS))
    media.write_clip(video, frames, fps=FPS, crf=23)
    model = baselines.make_model("tsm", baselines.ModelSettings(pretrained=False, device="cpu"))
    model.classes = np.arange(CLASSES)
    saved = baselines.SavedModel("tsm", model, tuple(map(str, range(CLASSES))))
    settings = baselines.WindowSettings(window=WINDOW_SECONDS)
    return measure(lambda: list(baselines.slide_over_video(saved, video, settings))).seconds


def main() -> None:
    print(f"TSM on 8 frames of 224 pixels, mean of 100 runs\n\n{table_three()}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        seconds = sliding_seconds(Path(folder, "long.mp4"))
    print(
        f"\nA {WINDOW_SECONDS} s window along {VIDEO_SECONDS} s of 720p at {FPS} fps, MobileNetV2: "
        f"{seconds:.1f} s, {VIDEO_SECONDS / seconds:.1f}× real time"
    )


if __name__ == "__main__":
    main()
