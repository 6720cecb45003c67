import polars as pl
import pytest

from datakit.ingest import IngestRecord, IngestSettings, read_dataset


@pytest.mark.parametrize(
    ("trained", "tested", "labels"),
    [
        ("cat dog", "Cat DOG", ("cat", "dog")),
        ("a A b", "a B", ("A", "B", "a", "b")),
        ("0 1", "-1", ("0", "1")),
        ("-1 1", "-1", ("-1", "1")),
    ],
)
def test_held_out_labels_are_read_as_trains(lay_out, trained, tested, labels):
    rows = [
        (s, label) for s, own in (("train", trained), ("test", tested)) for label in own.split()
    ]
    table = "".join(f"{n}.png,{label},{split}\n" for n, (split, label) in enumerate(rows))
    images = " ".join(f"{n}.png" for n in range(len(rows)))
    manifest = read_dataset(lay_out(images, {"meta.csv": "file,label,split\n" + table}))
    assert sorted(manifest.label_map.names) == list(labels)


def test_folders_given_as_splits_are_not_taken_for_people(lay_out):
    folder = lay_out(" ".join(f"{s}/{c}/{n}.png" for s in "AB" for c in "xy" for n in range(2)))
    manifest = read_dataset(folder, IngestSettings(splits={"train": "A", "test": "B"}))
    assert manifest.record(IngestRecord).hints == ()


def test_odd_columns_are_kept(lay_out, tmp_path):
    folder = lay_out("1.png 2.png", {"meta.csv": "file,^x$,*\n1.png,a,b\n2.png,c,d\n"})
    assert read_dataset(folder).samples["column ^x$", "column *"].rows() == [("a", "b"), ("c", "d")]
    pl.DataFrame({"blob": [b"\xff", b"\xfe"], "label": ["a", "a"]}).write_parquet(
        tmp_path / "t.parquet"
    )
    assert read_dataset(tmp_path / "t.parquet").samples["sample_id"].n_unique() == 2
