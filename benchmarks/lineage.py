"""How well lineage is recovered, beside the hash rules, cleanvision and imagededup.

python -m benchmarks.lineage [--no-peers] [PART]...
"""

import argparse
import json
import subprocess
import tempfile
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import lineage_cases as cases
from benchmarks.harness import peer, print_table
from benchmarks.lineage_cases import Case
from benchmarks.lineage_recipes import HELD_OUT, TUNED
from benchmarks.lineage_tracers import percent, report_tracing
from datakit import ingest, lineage
from datakit.lineage.calibration import HASH_RULES, pairs_sharing
from datakit.lineage.linkers import hash_groups
from datakit.manifest.ids import components
from datakit.project.demo import DemoSettings, draw_demo

PEERS = ("cleanvision", "imagededup")
_OURS = ("lineage_id", "source_id")
_NO_SCENES = lineage.LinkSettings(scenes=False)


def _peer_groups(tool: str, case: Case) -> pl.Series:
    out = case.folder.with_suffix(".json")
    subprocess.run(
        peer("duplicates", tool, case.folder, out), check=True, stdout=subprocess.DEVNULL
    )
    rows = {name: row for row, name in enumerate(case.truth["path"])}
    pairs = [(rows[each[0]], rows[name]) for each in json.loads(out.read_text()) for name in each]
    return pl.Series(components(len(rows), *np.array(pairs, np.int64).reshape(-1, 2).T))


def _groups(case: Case, peers: tuple[str, ...]) -> dict[str, pl.Series]:
    """Only the hash rules are told the labels."""
    linked = lineage.link(case.manifest, _NO_SCENES).manifest.samples
    labelled = linked.with_columns(case.truth["label"])
    return {
        **{key: linked[key] for key in _OURS},
        **{rule: pl.Series(hash_groups(labelled, rule)) for rule in HASH_RULES},
        **{tool: _peer_groups(tool, case) for tool in peers},
    }


def _scores(groups: pl.Series, truth: pl.DataFrame) -> list[str]:
    def share(part: int, whole: int) -> str:
        return percent(part / whole if whole else None)

    joined, true = pairs_sharing(groups), pairs_sharing(truth["source"])
    right = pairs_sharing(groups, truth["source"])
    with_signers = joined if truth["signer"].count() else 0
    return [
        f"{joined:,}",
        share(right, true),
        share(right, joined if true else 0),
        share(pairs_sharing(groups, truth["signer"]), with_signers),
        share(pairs_sharing(groups, truth["signer"], truth["label"]), with_signers),
    ]


def report_linking(title: str, case: Case, peers: tuple[str, ...] = ()) -> None:
    groups = _groups(case, peers)
    print_table(
        f"link, {title}: {len(case.truth):,} images",
        ["Rule", "Joined pairs", "Sensitivity", "Precision", "Same signer", "And same label"],
        [[rule, *_scores(found, case.truth)] for rule, found in groups.items()],
    )
    if (edits := cases.with_original(groups, case.truth)).height > 1:
        rows = [[edit, *map(percent, shares)] for edit, *shares in edits.rows()]
        print_table("Copies in their original's group", edits.columns, rows)


def report_signers(title: str, case: Case) -> None:
    linked = lineage.link(case.manifest, _NO_SCENES).manifest.samples
    signers, rows = case.truth["signer"], []
    for signer in (*signers.unique().sort(), "all"):
        own = (signers == signer) | (signer == "all")
        families, sources = (_scores(linked[k].filter(own), case.truth.filter(own)) for k in _OURS)
        rows.append([signer, f"{own.sum():,}", families[1], families[3], *sources[1:3]])
    header = ["lineage_id: sensitivity", "Same signer", "source_id: sensitivity", "Precision"]
    print_table(f"link, {title}", ["Signer", "Images", *header], rows)


class Parts:
    def __init__(self, scratch: Path, peers: tuple[str, ...]) -> None:
        self._scratch, self._peers = scratch, peers

    def _case(self, made: cases.Made) -> Case:
        return cases.case_of(made, self._scratch)

    @cached_property
    def _crops(self) -> list:
        return cases.hand_crops()

    @cached_property
    def _controlled(self) -> Case:
        return self._case(cases.augmented(self._crops))

    @cached_property
    def _combined(self) -> Case:
        return self._case(cases.augmented(self._crops, combine=True))

    def controlled(self) -> None:
        report_linking("hand crops, one edit", self._controlled, self._peers)
        report_linking("hand crops, all five edits", self._combined)

    def trace(self) -> None:
        report_tracing("one edit", self._controlled)
        report_tracing("all five edits", self._combined)

    def signers(self) -> None:
        unseen = self._case(cases.augmented(cases.unseen_hands()))
        report_signers("held-out signers, one edit", unseen)
        report_tracing("held-out signers, one edit", unseen)
        report_signers("hand crops, one edit", self._controlled)

    def real(self) -> None:
        report_linking("flowers", self._case(cases.jpeg_files(cases.flowers())), self._peers)
        for name in ("massey", "sign-mnist-sources"):
            report_linking(name, self._case(cases.jpeg_files(cases.dataset(name))), self._peers)

    def recipes(self) -> None:
        photos = cases.flowers().filter(pl.col("source_id").is_first_distinct())
        for name, recipes in (("tuned", TUNED), ("held-out", HELD_OUT)):
            for kind, originals in (("flowers", cases.images(photos)), ("hand crops", self._crops)):
                case = self._case(cases.edited(originals, recipes))
                report_linking(f"{kind}, {name} recipes", case)

    def digits(self) -> None:
        rows = []
        for name, side in product(("mnist", "scikit-learn"), (28, 64)):
            case = self._case(iter(cases.digits(name, side, self._scratch)))
            record = lineage.link(case.manifest, _NO_SCENES).record
            rows.append([name, side, record.samples, record.samples_in_families])
        print_table("link, different digits", ["Digits", "Side", "Images", "In a family"], rows)
        originals = cases.digits("mnist", 28, self._scratch)[::10]
        report_linking("MNIST, one edit", self._case(cases.augmented(originals)))
        report_linking("MNIST, tuned recipes", self._case(cases.edited(originals, TUNED)))

    def demo(self) -> None:
        draw_demo(self._scratch / "demo.zip", DemoSettings(seed=cases.SEED))
        drawn = ingest.read_dataset(self._scratch / "demo.zip")
        report_linking("the drawn demo", self._case(cases.images(drawn)))


def main() -> None:
    names = [name for name in vars(Parts) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(names):
        parser.error(f"there is no part called {min(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        parts = Parts(Path(scratch), () if arguments.no_peers else PEERS)
        for name in arguments.parts or names:
            getattr(parts, name)()


if __name__ == "__main__":
    main()
