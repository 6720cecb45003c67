import io
import tarfile
import zipfile

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def noise():
    return lambda *shape, seed=0: np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


@pytest.fixture(scope="session")
def encode():
    def encode(image, kind="PNG", **options):
        data = io.BytesIO()
        image = image if isinstance(image, Image.Image) else Image.fromarray(image)
        image.save(data, kind, **options)
        return data.getvalue()

    return encode


@pytest.fixture
def pack(tmp_path):
    """Write named files as a folder, a zip or a tar, going by the name."""

    def pack(name, files):
        path = tmp_path / name
        if name.endswith(".zip"):
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                for file, data in files.items():
                    archive.writestr(file, data)
        elif ".tar" in name:
            with tarfile.open(path, "w:" + name.partition(".tar")[2].lstrip(".")) as archive:
                for file, data in files.items():
                    info = tarfile.TarInfo(file)
                    info.size = len(data)
                    archive.addfile(info, io.BytesIO(data))
        else:
            for file, data in files.items():
                (path / file).parent.mkdir(parents=True, exist_ok=True)
                (path / file).write_bytes(data)
        return path

    return pack
