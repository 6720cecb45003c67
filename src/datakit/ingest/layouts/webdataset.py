"""WebDataset: the class of `1.jpg` is in `1.cls` beside it."""

from collections.abc import Sequence

import polars as pl

from datakit.ingest.inventory import Inventory
from datakit.ingest.layouts.base import Labels, Layout
from datakit.ingest.paths.names import without_suffix


def _read_labels(inventory: Inventory, files: Sequence[str]) -> Labels | None:
    class_files = {without_suffix(name): name for name in inventory.waiting_with(".cls")}
    labels = {}
    for path in files if class_files else ():
        if name := class_files.pop(without_suffix(path), None):
            labels[path] = inventory.read_text(name)
            inventory.take_label_file(name)
    rows = pl.DataFrame({"path": [*labels], "label": [*labels.values()]})
    return Labels(rows) if labels else None


LAYOUT = Layout(name="WebDataset", labels=_read_labels)
