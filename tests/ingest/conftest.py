import io
import json
import shutil
import zlib

import numpy as np
import pytest
from PIL import Image

from datakit.ingest import IngestRecord, IngestSettings, read_dataset


def picture(seed, size=(20, 10)):
    """A PNG that differs for each seed. Readers go by content, so it serves under any extension."""
    pixels = np.random.default_rng(zlib.crc32(seed.encode())).integers(0, 256, size[::-1])
    encoded = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(encoded, "PNG")
    return encoded.getvalue()


@pytest.fixture
def draw():
    return picture


@pytest.fixture
def lay_out(tmp_path):
    """Write a dataset from image names, and from mappings of names to text, bytes or JSON."""

    def write(*entries, root="download"):
        for entry in entries:
            files = entry if isinstance(entry, dict) else {n: picture(n) for n in entry.split()}
            for name, content in files.items():
                path = tmp_path / root / name
                path.parent.mkdir(parents=True, exist_ok=True)
                text = json.dumps(content) if isinstance(content, list | dict) else content
                path.write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / root

    return write


@pytest.fixture
def zipped(tmp_path):
    def pack(folder, *, wrapped, kind="zip"):
        base = tmp_path / "packed" / f"{folder.name}-{wrapped}"
        places = (folder.parent, folder.name) if wrapped else (folder, ".")
        return shutil.make_archive(str(base), kind, *map(str, places))

    return pack


class Read:
    def __init__(self, manifest):
        self.manifest, self.samples = manifest, manifest.samples
        self.record = manifest.record(IngestRecord)
        self.not_read = {entry.name: entry.reason for entry in self.record.not_read}

    def by_path(self, *columns):
        rows = self.samples.select("path", *columns).rows()
        return {row[0]: row[1] if len(columns) == 1 else row[1:] for row in rows}


@pytest.fixture
def read():
    """Ingest a folder, and hold every such run to the rule that each file is accounted for once."""

    def run(folder, **settings):
        result = Read(read_dataset(folder, IngestSettings(**settings)))
        record = result.record
        rows_not_files = ("missing", ", row ")
        listed = [
            entry.name
            for entry in record.not_read
            if not entry.reason.startswith(rows_not_files[0])
            and rows_not_files[1] not in entry.name
        ]
        hashed = result.samples.drop_nulls("sha256")["path"].unique().to_list()
        named = [*hashed, *record.tables, *listed]
        assert len(named) == len(set(named))
        assert len(named) + record.label_files + record.companions == record.files
        return result

    return run
