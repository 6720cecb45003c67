"""What was understood of a dataset, in a few lines, before any image is decoded."""

from collections.abc import Collection

import polars as pl

from datakit.ingest.accounting import left_out
from datakit.ingest.hints import find_hints
from datakit.ingest.inventory import Inventory
from datakit.ingest.record import IngestRecord, describe_unread
from datakit.ingest.samples import settle_labels, tidied
from datakit.manifest.labels import natural_order
from datakit.manifest.schema import conform, has_masks, split_sizes
from datakit.runtime.text import counted, listed

_MAX_LABELS = 6


def show_overview(
    inventory: Inventory, samples: pl.DataFrame, layout: str, companions: Collection[str] = ()
) -> None:
    """Give `inventory.on_overview` a topic and a text for each line. Only the first call counts."""
    if (show := inventory.on_overview) is None or not inventory.has_settled_splits:
        return
    inventory.on_overview = None
    samples = conform(settle_labels(tidied(samples)))
    labels = natural_order({*samples["label"], *samples["labels"].explode()} - {None})
    sizes = [f"{name} {size:,}" for name, size in split_sizes(samples).items()]
    if sizes and (unassigned := samples["split"].null_count()):
        sizes.append(f"{unassigned:,} in none")
    unread = left_out(inventory, samples, but={*samples["path"], *companions})
    files = describe_unread(IngestRecord(layout=layout, not_read=unread))
    masks = (
        f", with {counted(len(companions), 'mask or other companion', 'masks or other companions')}"
    )
    show(
        [
            ("Task", _task(inventory, samples, companions)),
            ("Samples", f"{samples.height:,}{masks if companions else ''}; {layout}"),
            (
                "Labels",
                f"{len(labels):,}: {listed(labels, most=_MAX_LABELS)}" if labels else "none",
            ),
            ("Parts", ", ".join(sizes) or "none published"),
            ("People", _people(samples)),
            *(("" if at else "Left out", text) for at, text in enumerate(files or ["nothing"])),
            *(
                ("" if at else "Notes", text)
                for at, text in enumerate(dict.fromkeys(inventory.notes))
            ),
        ]
    )


def _task(inventory: Inventory, samples: pl.DataFrame, companions: Collection[str]) -> str:
    if "objects" in samples and samples["objects"].list.len().sum():
        return (
            f"object detection, with {counted(int(samples['objects'].list.len().sum()), 'object')}"
        )
    if inventory.has_letters:
        return "fingerspelled words"
    if samples["labels"].count():
        return "classification, with several labels for a sample"
    tasks = {
        "classification": samples["label"].count(),
        "segmentation": companions or has_masks(samples),
    }
    return " and ".join(task for task, is_meant in tasks.items() if is_meant) or "unlabelled"


def _people(samples: pl.DataFrame) -> str:
    if people := samples["signer_id"].drop_nulls().n_unique():
        unknown = samples["signer_id"].null_count()
        return f"{people:,}" + (
            f", and {counted(unknown, 'sample')} without one" if unknown else ""
        )
    hints = (hint for hint in find_hints(samples) if hint.field == "signer_id")
    return f"not recorded. {hint}" if (hint := next(hints, None)) else "not recorded"
