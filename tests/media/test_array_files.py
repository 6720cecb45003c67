"""IDX, HDF5 and CIFAR files, labels that lie apart, and rows that are volumes."""

import gzip
import io
import pickle
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datakit import InputError, ingest, media
from datakit.media import scans
from datakit.media.pickles import read_arrays

PICTURES = np.random.default_rng(0).integers(0, 256, (6, 32, 32, 3), np.uint8)
GREY, PLANES = PICTURES[..., 0], PICTURES.transpose(0, 3, 1, 2).reshape(6, -1)
LABELS = np.array([0, 1, 1, 1, 0, 0], np.uint8)
PARTS = {"train": slice(4), "test": slice(4, 6)}


def idx(values):
    return struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape) + values.tobytes()


def npz(*arrays, **named):
    np.savez_compressed(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def hdf5(arrays):
    with h5py.File(data := io.BytesIO(), "w") as file:
        file.update(arrays)
    return data.getvalue()


def batch(part, protocol=2, key=b"labels"):
    return pickle.dumps({b"data": PLANES[part], key: LABELS[part].tolist()}, protocol)


def each_split(files):
    return {k: v for split, part in PARTS.items() for k, v in files(split, part).items()}


def mnist(split, part):
    name = split.replace("test", "t10k")
    return {
        f"{name}-images-idx3-ubyte.gz": gzip.compress(idx(GREY[part])),
        f"{name}-labels-idx1-ubyte.gz": gzip.compress(idx(LABELS[part])),
    }


def torchvision(split, part):
    files = mnist(split, part)
    return files | {name[:-3]: gzip.decompress(data) for name, data in files.items()}


def kmnist(split, part):
    return {f"k-{split}-imgs.npz": npz(GREY[part]), f"k-{split}-labels.npz": npz(LABELS[part])}


def camelyon(split, part):
    return {
        f"patch_{split}_x.h5": hdf5({"x": PICTURES[part]}),
        f"patch_{split}_y.h5": hdf5({"y": LABELS[part].reshape(-1, 1, 1, 1)}),
    }


def groups(split, part):
    return {f"{split}/images": PICTURES[part], f"{split}/labels": LABELS[part]}


def cifar10(split, part):
    return {"data_batch_1" if split == "train" else "test_batch": batch(part)}


def binary(split, part):
    return {f"{name}.bin": np.c_[LABELS, PLANES][part].tobytes() for name in cifar10(split, part)}


CODES, NAMES = ("0", "1"), ("cat", "dog")
DATASETS = {
    "idx": (each_split(mnist), GREY, CODES),
    "idx, packed and not": (each_split(torchvision), GREY, CODES),
    "npz": (each_split(kmnist), GREY, CODES),
    "hdf5": (each_split(camelyon), PICTURES, CODES),
    "hdf5 groups": ({"a.hdf5": hdf5(each_split(groups) | {"classes": NAMES})}, PICTURES, NAMES),
    "cifar-10": (
        each_split(cifar10) | {"batches.meta": pickle.dumps({"label_names": [*NAMES]})},
        *(PICTURES, NAMES),
    ),
    "cifar-100": (
        each_split(lambda split, part: {split: batch(part, 4, b"fine_labels")})
        | {"meta": pickle.dumps({b"fine_label_names": [b"cat", b"dog"]}, 2)},
        *(PICTURES, NAMES),
    ),
    "cifar binary": (each_split(binary) | {"batches.meta.txt": b"cat\ndog\n\n"}, PICTURES, NAMES),
}


@pytest.mark.parametrize("name", DATASETS)
def test_pictures_labels_and_splits_are_read_and_nothing_is_left(name, pack):
    files, pictures, classes = DATASETS[name]
    manifest = ingest.read_dataset(pack("data.zip", files))
    manifest = manifest.with_samples(
        manifest.samples.sort("split", "row", descending=[True, False])
    )
    assert manifest.samples["split"].to_list() == ["train"] * 4 + ["test"] * 2
    assert manifest.samples["label"].to_list() == [classes[label] for label in LABELS]
    assert np.array_equal(list(media.read_images(manifest)), pictures)
    assert not manifest.record(ingest.IngestRecord).unread


@pytest.mark.parametrize("protocol", range(6))
def test_a_pickle_is_read_as_pickle_reads_it(protocol):
    data = {"a": np.asfortranarray(PLANES[:, :9]).astype(">i2"), "b": [*LABELS], "c": ["é", "x"]}
    found = read_arrays(pickle.dumps(data, protocol), ("a", "b", "c", "d"))
    assert found.keys() == data.keys() and all(np.array_equal(found[k], data[k]) for k in data)


def test_python_2s_strings_are_bytes():
    written = pickle.dumps({b"data": np.arange(250, 256, dtype=np.uint8)}, 3)
    # Python 2 wrote SHORT_BINSTRING (U) where Python 3 writes SHORT_BINBYTES (C).
    old = written.replace(b"C\x04data", b"U\x04data").replace(b"C\x06\xfa", b"U\x06\xfa")
    assert old != written and read_arrays(old, ("data",))["data"].tolist() == [*range(250, 256)]


def test_a_pickle_is_never_run(pack, tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(InputError, match="never loaded"):
        ingest.read_dataset(pack("data", {"test_batch": pickle.dumps({"data": Touches()})}))
    assert not (tmp_path / "ran").exists()


@given(st.integers(0, 230), st.integers(0, 255))
def test_a_damaged_pickle_is_read_or_refused(at, byte):
    data = pickle.dumps({b"data": PLANES[:2, :4], b"labels": [1, 2], b"names": [b"a" * 60]}, 2)
    try:
        found = read_arrays(data[:at] + bytes([byte]) + data[at + 1 :], ("data", "labels"))
    except ValueError:
        return
    assert all(isinstance(values, np.ndarray) for values in found.values())


def unwritten():
    with h5py.File(data := io.BytesIO(), "w") as file:
        file.create_dataset("x", (10**9, 28, 28), np.uint8, chunks=(1, 28, 28))
    return data.getvalue()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a-idx3-ubyte": idx(GREY)[:-1]}, "ends before its last row"),
        ({"a-idx3-ubyte": struct.pack(">4I", 2051, 10**9, 28, 28)}, "claims"),
        ({"a.h5": unwritten()}, "claims"),
        ({"test_batch": batch(slice(6))[:-99]}, "truncated"),
        ({"test_batch.bin": bytes(3000)}, "records"),
        ({"x.npz": npz(GREY), "labels.npz": npz(LABELS[1:])}, "5 labels, and x.npz has 6"),
    ],
)
def test_a_damaged_file_is_named_with_its_cause(files, cause, pack):
    with pytest.raises(InputError, match=cause):
        ingest.read_dataset(pack("data", files))


def test_hdf5_names_its_extra(pack, monkeypatch):
    monkeypatch.setattr(scans, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="needs the `hdf5` extra") as raised:
        ingest.read_dataset(pack("data", each_split(camelyon)))
    assert raised.value.remedy == "In a clone of datakit, run: pip install '.[hdf5]'"


def test_an_hdf5_file_of_one_scan_is_one_sample(pack, noise):
    stored = {"a.h5": noise(10, 64, 64), "b.h5": noise(64, 64)}
    files = {name: hdf5({"image": scan, "label": scan // 128}) for name, scan in stored.items()}
    samples = ingest.read_dataset(pack("data", files)).samples
    assert samples.select("path", "width", "slice_count").rows() == [
        ("a.h5", 64, 10),
        ("b.h5", 64, None),
    ]


def test_a_row_may_be_a_volume(pack, noise):
    volumes = noise(3, 9, 10, 11)
    volumes[1:] = volumes[0]
    volumes[2, 0, 0, 0] ^= 1
    manifest = ingest.read_dataset(pack("data", {"a.npz": npz(images=volumes, labels=LABELS[:3])}))
    first, second, third = manifest.samples["pixel_sha256"]
    assert first == second != third and manifest.samples["slice_count"].to_list() == [9] * 3
    files = [np.load(io.BytesIO(data)) for data in media.read_encoded(manifest)]
    assert np.array_equal(files, volumes)


def test_an_abandoned_reader_does_not_miss_its_file(pack):
    folder = pack("data", {"a-idx3-ubyte": idx(GREY)})
    files = media.read_encoded(ingest.read_dataset(folder))
    assert next(files).startswith(b"\x89PNG")
    (folder / "a-idx3-ubyte").unlink()
    # pytest fails a test in which collecting a generator raises.
    del files
