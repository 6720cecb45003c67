import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from datakit.errors import InputError

LETTER_CODES = [code for code in range(25) if code != 9]


def pixel_csv(labels, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (len(labels), 784))
    rows = [",".join(map(str, [label, *row])) for label, row in zip(labels, pixels, strict=True)]
    return "\n".join([",".join(["label", *(f"pixel{n}" for n in range(1, 785))]), *rows, ""])


def test_kaggles_sign_mnist_is_read_once_and_without_its_illustrations(lay_out, read):
    tables = {"train": pixel_csv([0, 10, 24]), "test": pixel_csv([8], seed=1)}
    flat = {f"sign_mnist_{split}.csv": text for split, text in tables.items()}
    again = {f"{name[:-4]}/{name}": text.replace("\n", "\r\n") for name, text in flat.items()}
    result = read(lay_out(flat, again, "amer_sign2.png"))
    assert result.record.preset == "Sign Language MNIST"
    assert result.samples.select("split", "row", "label", "label_index").rows() == [
        ("test", 0, "I", 8),
        ("train", 0, "A", 0),
        ("train", 1, "K", 9),
        ("train", 2, "Y", 23),
    ]
    packed = {f"{name}.gz": gzip.compress(text.encode()) for name, text in flat.items()}
    assert read(lay_out(packed, root="gz")).samples["sample_id"].equals(result.samples["sample_id"])


def test_a_code_outside_the_presets_map_is_an_error(lay_out, read):
    with pytest.raises(InputError, match="no entry for '9'"):
        read(lay_out({"sign_mnist_train.csv": pixel_csv([0, 9])}))


@pytest.mark.parametrize(
    ("labels", "is_known"), [(LETTER_CODES, True), (range(10), False), (range(26), False)]
)
def test_sign_mnist_is_known_by_its_codes_under_any_name(lay_out, read, labels, is_known):
    result = read(lay_out({"train.csv": pixel_csv(labels)}, root="sign-mnist"))
    assert (result.record.preset is not None) == is_known


def test_equal_tables_in_two_splits_are_a_leak_not_a_mirror(lay_out, read):
    result = read(lay_out({"train/data.csv": pixel_csv([1]), "test/data.csv": pixel_csv([1])}))
    assert result.samples["split"].to_list() == ["test", "train"]


def test_one_of_several_sets_of_tables_is_read_and_the_user_can_choose(lay_out, read):
    kinds = ("digits", "letters")
    folder = lay_out({f"{k}-{s}.csv": pixel_csv([k]) for k in kinds for s in ("train", "test")})
    assert read(folder).manifest.label_map.names == ("digits",)
    assert read(folder, tables=["letters-*"]).manifest.label_map.names == ("letters",)


def test_the_user_names_the_split_of_a_table(lay_out, read):
    folder = lay_out({"a.csv": pixel_csv([1]), "b.csv": pixel_csv([2], seed=1)})
    result = read(folder, splits={"train": "a.csv", "dev": "b.csv"})
    assert result.by_path("split") == {"a.csv": "train", "b.csv": "dev"}


def test_npz(lay_out, read):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 8, 8), dtype=np.uint8)
    arrays = io.BytesIO()
    np.savez(arrays, x_train=pixels[:2], y_train=[1, 0], x_valid=pixels[2:], y_valid=[1])
    result = read(lay_out({"digits.npz": arrays.getvalue()}))
    assert sorted(result.samples.select("split", "label").rows()) == [
        ("train", "0"),
        ("train", "1"),
        ("val", "1"),
    ]


@pytest.fixture
def shard(draw):
    def encode(labels, seed):
        images = [{"bytes": draw(f"{seed}{n}"), "path": None} for n in range(len(labels))]
        features = {"img": {"_type": "Image"}, "fine": {"_type": "ClassLabel", "names": ["z", "a"]}}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        encoded = io.BytesIO()
        pq.write_table(pa.table({"img": images, "fine": labels}, metadata=metadata), encoded)
        return encoded.getvalue()

    return encode


def test_parquet_shards_give_splits_and_the_class_order(lay_out, read, shard):
    files = {
        "data/train-00000-of-00002.parquet": shard([0], "a"),
        "data/train-00001-of-00002.parquet": shard([1], "b"),
        "data/validation-00000-of-00001.parquet": shard([-1], "c"),
    }
    result = read(lay_out(files))
    assert result.samples.select("split", "label", "label_index").rows() == [
        ("train", "z", 0),
        ("train", "a", 1),
        ("val", None, None),
    ]


CARD = """---
configs:
- config_name: first
  data_files: data/first/*
- config_name: second
  default: true
  data_files:
  - {split: train, path: data/second/x-*}
  - {split: test, path: [data/second/y-*]}
---
"""


def test_only_one_config_is_read(lay_out, read, shard):
    names = ("first/train-0", "second/x-0", "second/y-0")
    folder = lay_out({f"data/{n}.parquet": shard([0], n) for n in names}, {"README.md": CARD})
    assert read(folder).samples["split"].to_list() == ["train", "test"]
    assert read(folder, config="first").samples["split"].to_list() == ["train"]
    with pytest.raises(InputError, match="Choose from first, second"):
        read(folder, config="third")


def test_the_whole_beside_its_splits_is_left_out(lay_out, read):
    header, *rows = pixel_csv([1, 2]).splitlines(keepends=True)
    tables = {
        "all.csv": header + "".join(rows),
        "train.csv": header + rows[0],
        "test.csv": header + rows[1],
    }
    result = read(lay_out(tables))
    assert (len(result.samples), list(result.not_read)) == (2, ["all.csv"])


def test_labels_may_be_in_a_table_of_their_own(lay_out, read):
    pixels = "\n".join(row.partition(",")[2] for row in pixel_csv([0, 0]).splitlines()[1:])
    result = read(lay_out({"csvTrainImages 2x784.csv": pixels, "csvTrainLabel 2x1.csv": "5\n3\n"}))
    assert result.samples.select("split", "label").rows() == [("train", "5"), ("train", "3")]


@pytest.mark.parametrize(("rows", "layout"), [(2, "class folders"), (9, "pixel tables")])
def test_of_image_files_and_a_pixel_table_the_larger_is_the_dataset(lay_out, read, rows, layout):
    folder = lay_out("a/1.png b/1.png", {"pixels.csv": pixel_csv(range(rows))})
    assert read(folder).record.layout == layout
    assert read(folder, tables=["pixels.csv"]).record.layout == "pixel tables"


def test_a_table_whose_header_is_lost_does_not_pass_for_a_stray_file(lay_out, read):
    pointer = "version https://git-lfs.github.com/spec/v1\n"
    result = read(lay_out({"test.csv": pixel_csv([0, 1]), "more.csv": pointer}))
    assert [entry.name for entry in result.record.damaged] == ["more.csv"]
    with pytest.raises(InputError, match=r"train\.csv: It is a Git LFS pointer"):
        read(lay_out({"train.csv": pointer}))


def test_an_array_of_labels_counts_as_read_and_may_lack_some(tmp_path, read):
    np.save(tmp_path / "X.npy", np.zeros((3, 8, 8), np.uint8))
    np.save(tmp_path / "Y.npy", np.array([1, np.nan, 0]))
    result = read(tmp_path)
    assert (result.samples["label"].to_list(), result.record.tables) == (
        ["1", None, "0"],
        ("Y.npy",),
    )
    np.save(tmp_path / "Y.npy", np.array(["a", "b", "a"], object))
    assert "No labels were found" in read(tmp_path).record.notes[0]


def test_a_second_column_of_files_is_said_to_be_unread(tmp_path, draw, read):
    files = {"image": [draw("a"), draw("b")], "annotation": [draw("c"), draw("d")]}
    pq.write_table(pa.table(files), tmp_path / "train.parquet")
    assert "'annotation' are not read" in " ".join(read(tmp_path).record.notes)
