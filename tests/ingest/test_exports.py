"""What datakit exports reads back with the same labels, splits and group ids."""

import polars as pl
import pytest

from datakit.layouts import export_layout
from datakit.publish import export_dataset
from datakit.splits import SplitSettings, freeze

KEPT = [
    "sample_id",
    "sha256",
    "label",
    "label_index",
    "labels",
    "split",
    "signer_id",
    "signer_basis",
]
KEPT += ["source_id", "source_basis", "recording_id", "lineage_id"]
LABELS = ["=1+1", "test", "a|b", "a", "b", "mask", "x/y"]


@pytest.fixture
def classified(lay_out, read):
    images = [f"{n}/{n % 2}.png" for n in range(12)]
    manifest = read(lay_out(*images, "0/0_mask.png")).manifest
    samples = manifest.samples.with_columns(
        label=pl.Series(LABELS[:6] * 2).replace("b", "x/y"),
        split=pl.Series(["train", "validation", "new people", "fold0"] * 3),
        signer_id=pl.Series(["007", "7", "-2"] * 4),
        signer_basis=pl.lit("traced"),
        source_id="sample_id",
        source_basis=pl.lit("similar"),
        lineage_id="sample_id",
    )
    names = manifest.label_map.model_copy(update={"names": tuple(LABELS)})
    return manifest.with_samples(samples).with_label_map(names)


def same(first, second, columns):
    assert (
        first.select(columns).sort("sample_id").rows()
        == second.select(columns).sort("sample_id").rows()
    )


@pytest.mark.parametrize("layout", ["folders", "yolo", "coco", "csv"])
def test_classified_images(classified, read, tmp_path, layout):
    export_layout(classified, tmp_path / "out", layout, allow_leaky=True)
    back = read(tmp_path / "out")
    same(back.samples, classified.samples, KEPT)
    assert (back.record.companions, back.record.damaged) == (1, ())


@pytest.mark.parametrize("layout", ["yolo", "coco", "csv"])
def test_images_with_objects(lay_out, read, tmp_path, layout):
    files = {
        "data.yaml": "names: [unused, b, a]",
        "train/labels/1.txt": "2 0.5 0.5 0.5 0.2\n1 0.5 0.5 1 1\n",
        "train/labels/2.txt": "",
        "test/labels/1.txt": "1 0.5 0.5 1 1\n",
    }
    first = read(lay_out("train/images/1.png train/images/2.png test/images/1.png", files))
    export_layout(first.manifest, tmp_path / "out", layout)
    back = read(tmp_path / "out")
    boxes = pl.col("objects").list.eval(pl.element().struct["box"])
    same(back.samples, first.samples, [*KEPT, boxes])
    assert back.manifest.label_map == first.manifest.label_map


def test_the_default_config_of_a_hugging_face_export(demo_folder, read, tmp_path):
    manifest = read(demo_folder).manifest
    schemes = {
        "signer": SplitSettings(by=["signer_id"], ratios={"train": 0.6, "validation": 0.4}),
        "folds": SplitSettings(by=["signer_id"], folds=2),
    }
    versions = [freeze(manifest, tmp_path / name, settings) for name, settings in schemes.items()]
    export_dataset([version.path for version in versions], tmp_path / "out")
    back, frozen = read(tmp_path / "out"), versions[0].manifest
    assert back.manifest.label_map == frozen.label_map

    def people(samples):
        # The ids are pseudonyms, so groups are compared by what is in them.
        rows = samples.select("signer_id", "pixel_sha256", "label", "split")
        return sorted(sorted(g.drop("signer_id").rows()) for g in rows.partition_by("signer_id"))

    assert people(back.samples) == people(frozen.samples)
