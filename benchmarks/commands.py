"""Commands and options that no other benchmark times, from the command line and from Python.

The command line includes start-up. Python is the second call in a process that has its imports.
"""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

from benchmarks.drawn_images import write_images
from benchmarks.harness import DATAKIT, print_table, race, sized
from datakit import auditing, baselines, checks, lineage, splits

IMAGES = max(sized(2_000), 600)
_MODEL = "cnn.safetensors"


def prepare() -> str:
    """Write a dataset, its audit, a frozen split, answers and a network. Returns a sample's id."""
    write_images(Path("images/train"), range(IMAGES))
    for number, file in enumerate(sorted(Path("images/train").rglob("*.png"))):
        if number % 5 == 0:
            moved = Path("images/test", *file.parts[2:])
            moved.parent.mkdir(parents=True, exist_ok=True)
            file.rename(moved)
    write_images(Path("new"), range(IMAGES - 50, IMAGES + 50))
    linked = auditing.audit("images", out="earlier").manifest
    linked.samples.select("sample_id", prediction="label").write_csv("answers.csv")
    splits.freeze(linked, Path("split"), splits.SplitSettings(by=("lineage_id",)))
    model = baselines.make_model("cnn", baselines.ModelSettings(epochs=1))
    model.fit(model.inputs.load(linked), linked.samples["label_index"].to_numpy())
    baselines.save_model(model, _MODEL, labels=linked.label_map.names)
    return str(linked.samples["sample_id"][0])


def calls(sample: str) -> dict[str, Callable[[], object]]:
    """Each command line, with the same work as a call."""
    manifest = splits.open_manifest("earlier/manifest.parquet")
    return {
        "link earlier/manifest.parquet --out out/m.parquet": lambda: lineage.link(manifest),
        "link earlier/manifest.parquet --no-scenes --out out/m.parquet": lambda: lineage.link(
            manifest, lineage.LinkSettings(scenes=False)
        ),
        "audit images --predictions answers.csv --out out": lambda: auditing.audit(
            "images", predictions="answers.csv", out="out"
        ),
        "audit new --against earlier --out out": lambda: auditing.audit(
            "new", against="earlier", out="out"
        ),
        "check split --data-docs out": lambda: checks.write_data_docs(
            [checks.check("split")], Path("out")
        ),
        f"withdraw split --sample {sample} --erase --dry-run": lambda: splits.withdraw(
            "split", {"sample_id": [sample]}, dry_run=True
        ),
        f"onnx {_MODEL} --out out/m.onnx": lambda: baselines.export_onnx(
            baselines.load_model(_MODEL), "out/m.onnx"
        ),
    }


def main() -> None:
    def clear() -> None:
        shutil.rmtree("out", ignore_errors=True)

    rows = []
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for line, call in calls(sample := prepare()).items():
            contenders = {"command": [[*DATAKIT, *line.split()]], "first": call, "call": call}
            command, _, called = race(contenders, rounds=1, before_each=clear).values()
            shown = line.partition(" --out")[0].replace(sample, "ID")
            memory = f"{command.peak_megabytes:,.0f}"
            rows.append([shown, f"{command.seconds:.1f}", memory, f"{called.seconds:.2f}"])
    header = ["Command", "Seconds", "MB", "From Python, s"]
    print_table(f"Other commands, on {IMAGES:,} small images", header, rows)


if __name__ == "__main__":
    main()
