"""How often a gap is claimed, and how often intervals hold the truth, in simulated test sets.

Each signer's accuracy is drawn from a beta distribution about their group's. Fairlearn claims a gap
when its row bootstrap's interval for the signed difference leaves out zero.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import polars as pl

from datakit.runtime import markdown_table
from datakit.slices import SliceSettings, slice_rows

ACCURACY = 0.6


@dataclass(frozen=True)
class Design:
    """`unequal` is the standard deviation of the log of a signer's rows."""

    signers: tuple[int, int] = (6, 5)
    gap: float = 0
    spread: tuple[float, float] = (0.08, 0.08)
    rows: int = 200
    unequal: float = 0
    accuracy: float = ACCURACY

    def draw(self, random: np.random.Generator) -> pl.DataFrame:
        group = np.repeat([0, 1], self.signers)
        mean = self.accuracy + self.gap * group
        certainty = mean * (1 - mean) / np.take(self.spread, group) ** 2 - 1
        skill = random.beta(mean * certainty, (1 - mean) * certainty)
        sizes = np.ceil(self.rows * random.lognormal(0, self.unequal, len(group))).astype(int)
        signer = np.repeat(np.arange(len(group)), sizes)
        label = random.integers(10, size=len(signer))
        wrong = random.random(len(signer)) >= skill[signer]
        columns = {"signer_id": signer, "group": group[signer], "label": label}
        return pl.DataFrame(columns | {"prediction": (label + wrong) % 10})


DESIGNS = {
    "6 and 5 signers": Design(),
    "very unequal signers": Design(unequal=1.5, rows=60),
    "3 and 8, the 3 twice as varied": Design((3, 8), spread=(0.14, 0.07), unequal=0.7),
    "4 and 36, about 5 rows each": Design((4, 36), rows=4, unequal=0.7),
    "6 and 5, 95% right": Design(accuracy=0.95, spread=(0.04, 0.04), rows=50),
    "ten points, 6 and 5": Design(gap=0.1),
    "ten points, 15 and 15": Design((15, 15), gap=0.1, rows=100),
    "ten points, 26 and 26 unequal": Design((26, 26), gap=0.1, rows=60, unequal=1),
}


def ours(rows: pl.DataFrame, design: Design) -> list[bool]:
    report = slice_rows(rows, SliceSettings(by=("group",)))
    (gap,), first = report.gaps, report.slices[0].score
    truth = -design.gap if gap.value == "0" else design.gap
    holds = gap.difference.low <= truth <= gap.difference.high
    return [gap.significant, holds, first.low <= design.accuracy <= first.high]


def fairlearn(rows: pl.DataFrame, design: Design, resamples: int) -> list[bool]:
    from fairlearn.metrics import MetricFrame

    def accuracy(group: int):  # noqa: ANN202
        return lambda hits, groups: hits[groups == group].mean()

    # Its own difference() is never negative, so could never hold zero. The groups travel as y_pred.
    metrics = {
        "first": accuracy(0),
        "gap": lambda *given: accuracy(1)(*given) - accuracy(0)(*given),
    }
    low, high = MetricFrame(
        metrics=metrics,
        y_true=(rows["label"] == rows["prediction"]).to_numpy(),
        y_pred=rows["group"].to_numpy(),
        sensitive_features=np.zeros(len(rows), int),
        n_boot=resamples,
        ci_quantiles=[0.025, 0.975],
        random_state=0,
    ).overall_ci
    return [
        not low["gap"] <= 0 <= high["gap"],
        low["gap"] <= design.gap <= high["gap"],
        low["first"] <= design.accuracy <= high["first"],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--peer-runs", type=int, default=100)
    parser.add_argument("--peer-resamples", type=int, default=100)
    options, table = parser.parse_args(), []
    for seed, (name, design) in enumerate(DESIGNS.items()):
        draws = [np.random.default_rng([seed, run]) for run in range(options.runs)]
        found = {"datakit": [ours(design.draw(random), design) for random in draws]}
        if design == Design() and options.peer_runs:
            sets = (design.draw(np.random.default_rng([seed, r])) for r in range(options.peer_runs))
            found["Fairlearn"] = [fairlearn(s, design, options.peer_resamples) for s in sets]
        for tool, runs in found.items():
            table.append([name, tool, len(runs), *(f"{s:.1%}" for s in np.mean(runs, axis=0))])
    header = ["Design", "", "Runs", "Gap claimed", "Gap covered", "Accuracy covered"]
    print(markdown_table(header, table))


if __name__ == "__main__":
    main()
