import numpy as np
import pytest


@pytest.fixture(scope="session")
def holistic():
    """Make (frames, 75, 2) in pixels: body, left hand, right hand. `sign` sets how a hand moves."""

    def draw(frames=6, *, sign=0, seed=0):
        random = np.random.default_rng(seed)
        points = np.tile(random.uniform(40, 60, (75, 2)), (frames, 1, 1))
        points[:, [11, 12]] = [80, 50], [20, 50]
        points[:, 33:54] += [30, 30]
        points[:, 54:] += [-30, 30]
        points[:, 54:, 1] += np.linspace(-15, 15, frames)[:, None] * (1 - 2 * sign)
        points[:, [15, 16]] = points[:, [33, 54]] + 1
        return points.astype(np.float32)

    return draw


@pytest.fixture
def videos(tmp_path):
    """Two words by two people, in clips of six frames that are 64 by 32 pixels."""
    from datakit.media import write_clip

    for number, name in enumerate(["yes/ann", "yes/bo", "no/ann", "no/bo"]):
        frames = np.full((6, 32, 64, 3), 30 + 60 * number, np.uint8)
        write_clip(tmp_path / "videos" / f"{name}.mp4", frames, fps=10)
    return tmp_path / "videos"
