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
