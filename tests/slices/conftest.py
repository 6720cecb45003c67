import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def answers():
    """Predictions of signers who are right exactly as often as given, group by group."""

    def make(rows=50, **groups):
        random, parts = np.random.default_rng(0), []
        for group, accuracies in groups.items():
            for number, accuracy in enumerate(accuracies):
                label = random.integers(10, size=rows)
                wrong = random.permutation(rows) >= round(accuracy * rows)
                columns = {"label": label, "prediction": (label + wrong) % 10}
                signer = {"signer_id": f"{group}{number}", "group": group}
                parts.append(pl.DataFrame(signer | columns))
        return pl.concat(parts)

    return make


@pytest.fixture(scope="session")
def unfair(answers):
    return answers(left=[0.4, 0.44, 0.5, 0.46, 0.38], right=[0.8, 0.84, 0.9, 0.76, 0.82, 0.88])
