"""Embeddings of samples, for scenes and the linear probe: from a timm network, or from a file."""

import hashlib
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import Image

from datakit.errors import InputError, concerning
from datakit.manifest import Manifest
from datakit.media.array_files import UNLOADABLE, load_numpy
from datakit.media.extracts import content_keys
from datakit.media.loading import map_images
from datakit.runtime.cache import open_cache
from datakit.runtime.libraries import require_extra
from datakit.runtime.text import counted, listed
from datakit.scenes.descriptors import Bytes, square
from datakit.tables.headers import find_field
from datakit.tables.reading import read_table

Embeddings = NDArray[np.float32]

EARLY, POOLED = "early_stages", "pooled_features"
NETWORK_CACHE = "embeddings"
_SIDE = 128
# DINOv2 asks for 518 pixels, which takes eight times as long.
_MAX_TRANSFORMER_SIDE = 224
_BATCH = 32
_FORMS = (
    "Give a table or an .npz with `path` or `sample_id` and the numbers of each sample, or an .npy "
    "with a row for each row of the manifest."
)


def run_network(model: str, manifest: Manifest) -> pl.DataFrame:
    """Pass each sample through a network once, or recall the result from the cache.

    `model` is a timm name, and may be followed by `=` and a file of its weights. The column `EARLY`
    has the mean and spread of each channel in the early stages, which describe skin, cloth and
    light. `POOLED` has the features under the classifier, which describe the subject.
    """
    require_extra("timm", extra="torch", needed_by="--embed")
    name, _, given = model.removeprefix("timm/").partition("=")
    weights = Path(given).expanduser() if given else None
    digest = hashlib.sha256(weights.read_bytes() if weights and weights.is_file() else b"")
    # Not among the cache's libraries, which it imports: a run that recalls all needs no torch.
    identity = f"{name} {bool(weights)} {digest.hexdigest()} {version('timm')} {version('torch')}"
    keys = pl.select(content_keys(manifest.samples), pl.lit(identity)).hash_rows()
    cache = open_cache(
        NETWORK_CACHE, depends_on=("datakit.scenes", "datakit.media", "PIL", "polars")
    )
    # An audit's findings ask again for those that its scenes computed.
    cache.include_kept()
    found = cache.table(keys, lambda rows: _forward(name, weights, manifest.taken(rows)))
    return found.select(each.list.to_array(len(each[0])) for each in found)


def pooled_embeddings(
    manifest: Manifest, wanted: NDArray[np.int64], *, embed: str | None, embeddings: Path | None
) -> Embeddings:
    """The features of these rows for a classifier: a file's, or else the network `embed`'s."""
    if embeddings:
        return read_embeddings(embeddings, manifest, wanted)
    return run_network(str(embed), manifest.taken(wanted))[POOLED].to_numpy()


def _network(name: str, weights: Path | None) -> tuple[Any, int]:
    """The pretrained network, and the side of the squares that it takes."""
    import timm

    from datakit.runtime.pretrained import load_pretrained

    if name not in timm.list_pretrained():
        near = timm.list_pretrained(f"{name.partition('.')[0]}.*") or ["resnet18.a1_in1k"]
        remedy = f"Give a name with its tag, such as {listed(near, most=3)}."
        raise InputError(f"timm has no pretrained model {name!r}.", remedy=remedy)
    network: Any = timm.create_model(name, num_classes=0).eval()
    if not hasattr(network, "forward_intermediates"):
        remedy = "Choose another, such as resnet18.a1_in1k."
        raise InputError(f"{name} does not expose its early stages.", remedy=remedy)
    load_pretrained(network, name, weights or True, setting="--embed NAME=")
    config = network.pretrained_cfg
    side = config["input_size"][-1] if config.get("fixed_input_size") else _SIDE
    if side > _MAX_TRANSFORMER_SIDE and type(network).__name__ == "VisionTransformer":
        side = _MAX_TRANSFORMER_SIDE
        network.set_input_size(img_size=(side, side))
    return network, side


def _forward(name: str, weights: Path | None, manifest: Manifest) -> Iterator[pl.DataFrame]:
    import torch

    network, side = _network(name, weights)
    mean, spread = (torch.tensor(network.pretrained_cfg[key]) for key in ("mean", "std"))
    for images in map_images(manifest, _as_they_are, description="Embedding", max_side=2 * side):
        squares: Bytes = np.stack([square(image, side) for image in images])
        for pixels in torch.from_numpy(squares).split(_BATCH):
            with torch.inference_mode():
                scaled = ((pixels / 255 - mean) / spread).permute(0, 3, 1, 2)
                last, stages = network.forward_intermediates(scaled)
                early = stages[: max(1, 3 * len(stages) // 5)][-3:]
                moments = [m for stage in early for m in torch.std_mean(stage, dim=(2, 3))]
                found = {
                    EARLY: torch.cat(moments, dim=1).numpy(),
                    POOLED: network.forward_head(last, pre_logits=True).numpy(),
                }
            # As lists, since one cache serves networks of any width.
            yield pl.DataFrame(found).select(pl.all().arr.to_list())


def _as_they_are(images: Sequence[Image.Image]) -> Sequence[Image.Image]:
    return images


def read_embeddings(file: Path, manifest: Manifest, wanted: NDArray[np.int64]) -> Embeddings:
    """The embeddings that a file gives for these rows of the manifest."""
    with concerning(file):
        names, values = _open(file)
        if values.ndim != 2 or values.shape[1] < 2 or values.dtype.kind not in "fiu":
            raise InputError("It does not hold a row of numbers for each sample.", remedy=_FORMS)
        if len(values) != len(manifest if names is None else names):
            things = counted(len(manifest), "sample") if names is None else "other names"
            raise InputError(f"It has {counted(len(values), 'row')} for {things}.", remedy=_FORMS)
        chosen = values[wanted if names is None else _places(names, manifest.samples[wanted])]
        if not (is_whole := (np.abs(chosen) <= np.finfo(np.float32).max).all(axis=1)).all():
            sample = manifest.samples.row(int(wanted[is_whole.argmin()]), named=True)
            first = sample["path"] if sample["row"] is None else sample["sample_id"]
            cause = f"It has empty or infinite values, or ones that are no number, as for {first}."
            raise InputError(cause, remedy="Compute them again.")
    return chosen.astype(np.float32)


def _open(file: Path) -> tuple[list[str] | None, np.ndarray]:
    """The name of each row, if rows have names, and their numbers."""
    if file.suffix.lower() not in (".npy", ".npz"):
        table = read_table(file)
        if (key := find_field(table, "sample_id", "path")) is None:
            raise InputError("No column names the samples.", remedy=_FORMS)
        if nested := table.select(pl.selectors.list() | pl.selectors.array()).get_columns():
            rows = nested[0].cast(pl.List(pl.Float32), strict=False)
            if rows.list.len().n_unique() != 1 or rows.has_nulls():
                raise InputError("Its embeddings differ in length.", remedy=_FORMS)
            return table[key].cast(str).to_list(), np.array(rows.to_list(), np.float32)
        numbers = table.drop(key, find_field(table, "label") or key)
        numbers = numbers.select(pl.all().cast(pl.Float32, strict=False))
        values = numbers.select(c.name for c in numbers if _is_feature(c)).to_numpy()
        return table[key].cast(str).to_list(), values
    try:
        with file.open("rb") as stream:
            loaded = load_numpy(stream, size=file.stat().st_size, name=str(file))
            parts = [loaded] if isinstance(loaded, np.ndarray) else loaded.values()
            # Any other file in an .npz comes as bytes.
            arrays = [part for part in parts if isinstance(part, np.ndarray)]
    except UNLOADABLE as error:
        raise InputError(f"It cannot be read: {error}", remedy=_FORMS) from error
    texts = [array.astype(str).ravel().tolist() for array in arrays if array.dtype.kind in "US"]
    return next(iter(texts), None), next((a for a in arrays if a.ndim == 2), np.empty(0))


def _is_feature(column: pl.Series) -> bool:
    """Tell numbers from text, and from the row numbers that pandas and R write first."""
    counts_rows = (
        len(column) > 2 and column[0] in (0, 1) and (column.diff()[1:].eq_missing(1)).all()
    )
    return column.count() > 0 and not counts_rows


def _places(names: Sequence[str], samples: pl.DataFrame) -> list[int]:
    """Each sample's row among the names. A path may have more leading folders than the sample's."""
    places: dict[str, int | None] = {}
    for place, name in enumerate(names):
        parts = PurePosixPath((name or "").replace("\\", "/")).parts
        for end in ("/".join(parts[start:]) for start in range(len(parts))):
            places[end] = None if end in places else place
    places |= {name: place for place, name in enumerate(names)}
    found, missing = [], []
    for sample_id, path, row in samples.select("sample_id", "path", "row").iter_rows():
        at = places.get(sample_id, places.get(path) if row is None else None)
        if at is None:
            missing.append(path if row is None else sample_id)
        else:
            found.append(at)
    if missing:
        raise InputError(
            f"It lacks {counted(len(missing), 'sample')}: {listed(missing, most=3)}.",
            remedy="Name each sample once, by its path in the dataset or its sample_id.",
        )
    return found
