import numpy as np
import pytest

from datakit.baselines import ModelSettings


@pytest.fixture(scope="session")
def drawn():
    """Make noisy images of random patterns, a pattern a class, with classes of the given sizes."""

    def draw(sizes, *, side=8, noise=40, seed=0):
        patterns = np.random.default_rng(0).uniform(60, 200, (len(sizes), side, side))
        random = np.random.default_rng(seed + 1)
        labels = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
        pixels = patterns[labels] + random.normal(0, noise, (len(labels), side, side))
        return pixels.clip(0, 255).astype(np.uint8), labels

    return draw


@pytest.fixture(scope="session")
def small():
    """Make settings under which a network learns `drawn` patterns in a moment."""

    def settings(**changes):
        quick = {"size": 8, "seeds": (1, 2), "steps": 40, "width": 8, "batch_size": 16}
        easy = {"learning_rate": 0.005, "dropout": 0.05, "augment": False}
        return ModelSettings(**quick | easy | changes)

    return settings


@pytest.fixture(scope="session")
def motions():
    """Make clips of four frames in which a square falls (0), and the same clips reversed (1)."""

    def draw(count, *, seed=0):
        random = np.random.default_rng(seed)
        clips = random.integers(0, 40, (count, 4, 32, 32, 3), np.uint8)
        for clip in clips:
            top, left = random.integers([4, 24])
            for time, frame in enumerate(clip):
                frame[top + 6 * time :, left : left + 8][:8] = 255
        return np.concatenate([clips, clips[:, ::-1]]), np.repeat([0, 1], count)

    return draw
