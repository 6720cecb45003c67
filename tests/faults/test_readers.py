"""A damaged or oversized file is named with its cause, and neither crashes nor fills the memory."""

import gzip
import io
import json
import struct

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from datakit import InputError, ingest
from datakit.media import array_files
from datakit.media.keypoints import read_pose
from datakit.runtime.parsing import parse_json
from datakit.scenes.embeddings import read_embeddings
from datakit.tables import streams

NAMES = ["cat/a.png", "cat/b.png", "dog/c.png"]
PIXELS = np.random.default_rng(0).integers(0, 256, (3, 8, 8), np.uint8)
IDX_IMAGES = struct.pack(">HBB3I", 0, 8, 3, *PIXELS.shape) + PIXELS.tobytes()


@pytest.fixture
def photos(tmp_path):
    for name, pixels in zip(NAMES, PIXELS, strict=True):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


def test_a_matlab_file_that_crashes_scipy_is_listed(photos, capfd):
    savemat(file := io.BytesIO(), {"trnid": np.array([1, 2])})
    # The last 24 bytes are the values, after their type and size.
    (photos / "setid.mat").write_bytes(file.getvalue()[:-24] + bytes(24))
    record = ingest.read_dataset(photos).record(ingest.IngestRecord)
    assert "setid.mat is left out as: not a list of the files" in record.notes[0]
    assert "Segmentation" not in capfd.readouterr().err


def test_a_truncated_list_of_parts_does_not_pass_for_no_split(photos):
    (photos / "dataset.json").write_text('{"train": {"suffix": ".png"}, // settings')
    assert len(ingest.read_dataset(photos)) == 3
    (photos / "dataset.json").write_text(
        json.dumps({"training": NAMES[:2], "test": NAMES[2:]})[:-9]
    )
    with pytest.raises(InputError, match=r"(?s)dataset\.json: It is not valid JSON.*cut short"):
        ingest.read_dataset(photos)


@pytest.mark.parametrize(
    ("text", "meant"),
    [("a\ud83d", "a\ufffd"), ("\ude00b", "\ufffdb"), ("😀", "😀"), ("\\ud83d", "\\ud83d")],
    ids=range(4),
)
def test_half_a_character_in_json_is_replaced(text, meant):
    assert parse_json(json.dumps({text: [text]}), file="a.json") == {meant: [meant]}


def test_a_fault_in_annotations_is_said_in_words(photos):
    shape = '<annotations><image name="cat/a.png"><polygon label="x"/></image></annotations>'
    (photos / "annotations.xml").write_text(shape)
    with pytest.raises(InputError, match="not valid CVAT XML: an entry lacks 'points'"):
        ingest.read_dataset(photos)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.h5", b"\x89HDF\r\n\x1a\n\0"),
        ("train-images-idx3-ubyte", b""),
        ("data_batch_1", b""),
    ],
)
def test_a_file_of_arrays_without_a_header_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=rf"{name}.*(corrupt or truncated|an empty file)"):
        ingest.read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "shape", "dtype"), [("x", (6_000_000, 8, 8), "u1"), ("classes", (2_000_000,), "S1")]
)
def test_a_vast_array_that_was_never_written_is_refused(tmp_path, name, shape, dtype):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file.create_dataset(name, shape, dtype, chunks=True)
        file["images"] = PIXELS
    with pytest.raises(InputError, match=f"{name} claims"):
        ingest.read_dataset(tmp_path)


def test_too_many_labels_are_refused_unread(tmp_path, monkeypatch):
    (tmp_path / "train-images-idx3-ubyte").write_bytes(IDX_IMAGES)
    labels = struct.pack(">HBBI", 0, 8, 1, 1000) + bytes(1000)
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    monkeypatch.delattr(array_files.StoredArray, "load")
    with pytest.raises(InputError, match="It has 1,000 labels"):
        ingest.read_dataset(tmp_path)


def test_embeddings_and_keypoints_may_not_expand_without_limit(photos, tmp_path, monkeypatch):
    manifest, file = ingest.read_dataset(photos), tmp_path / "vast.npz"
    np.savez_compressed(file, np.zeros((3, 100_000)))
    monkeypatch.setattr(streams, "FREE_EXPANSION_BYTES", 1000)
    with pytest.raises(InputError, match="It expands"):
        read_embeddings(file, manifest, np.arange(3))
    with pytest.raises(InputError, match="It expands"):
        read_pose(file.read_bytes(), file.name)


def test_embeddings_with_any_damaged_byte_are_read_or_refused(photos, tmp_path):
    manifest, file = ingest.read_dataset(photos), tmp_path / "embeddings.npz"
    np.savez_compressed(file, path=NAMES, values=np.eye(3))
    whole, refused = file.read_bytes(), 0
    for at, byte in enumerate(whole):
        file.write_bytes(whole[:at] + bytes([byte ^ 0x55]) + whole[at + 1 :])
        try:
            assert (read_embeddings(file, manifest, np.arange(3)) == np.eye(3)).all()
        except InputError:
            refused += 1
    assert refused > len(whole) / 2


def test_row_numbers_beside_embeddings_are_no_feature(photos, tmp_path):
    rows = (f"{at},{name},0.{at},{at % 2}" for at, name in enumerate(NAMES))
    (file := tmp_path / "embeddings.csv").write_text("\n".join([",path,0,1", *rows]))
    found = read_embeddings(file, ingest.read_dataset(photos), np.arange(3))
    assert np.allclose(found, [[0, 0], [0.1, 1], [0.2, 0]])


@pytest.mark.parametrize("order", [1, -1])
def test_parts_listed_as_names_and_as_records_may_come_in_any_order(photos, order):
    parts = [("test", NAMES[:1]), ("training", [{"image": n, "label": n[:3]} for n in NAMES[1:]])]
    (photos / "dataset.json").write_text(json.dumps(dict(parts[::order])))
    samples = ingest.read_dataset(photos).samples.sort("path")
    assert samples["split"].to_list() == ["test", "train", "train"]


@pytest.mark.parametrize("legend", ["class,c1,c2,c3\nsky,1,2,3", "id,B,G,R,Name\n0,3.0,2,1,sky"])
def test_the_colours_of_masks_are_found_by_their_headers(tmp_path, legend):
    for at, pixels in enumerate(PIXELS):
        for folder, image in ("images", Image.fromarray(pixels)), ("masks", Image.new("L", (8, 8))):
            (tmp_path / folder).mkdir(exist_ok=True)
            image.save(tmp_path / folder / f"{at}.png")
    (tmp_path / "class_dict.csv").write_text(legend)
    record = ingest.read_dataset(tmp_path).record(ingest.IngestRecord)
    assert record.mask_names == {"#010203": "sky"}


def test_hdf5_whose_text_ends_in_zeros_does_not_hang(tmp_path):
    with h5py.File(file := tmp_path / "data.h5", "w") as arrays:
        arrays.update(images=PIXELS, labels=["cat", "cat", "dog" * 3000])
    assert ingest.read_dataset(tmp_path).label_map.names == ("cat", "dog" * 3000)
    whole = file.read_bytes()
    file.write_bytes(whole[: whole.index(b"GCOL") + 40].ljust(len(whole), b"\0"))
    with pytest.raises(InputError, match=r"data\.h5.*its text is damaged"):
        ingest.read_dataset(tmp_path)
