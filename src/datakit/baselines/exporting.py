"""Export a saved network to ONNX, so that it runs without datakit or torch."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from datakit.baselines.model import Array, Model
from datakit.baselines.spelling.segments import SegmentInputs
from datakit.baselines.storage import SavedModel
from datakit.baselines.video.inputs import ClipFrames
from datakit.errors import InputError
from datakit.runtime.files import atomic_path
from datakit.runtime.libraries import require_extra

# The first with AffineGrid, which `robust-cnn` needs for its views.
_OPSET = 20


def require_exporter() -> None:
    for module in ("torch", "onnxscript"):
        require_extra(module, extra="onnx", needed_by="Exporting to ONNX")


def export_onnx(saved: SavedModel, path: Path | str) -> None:
    """Write a saved network as one ONNX file that gives the probabilities of `predict_proba`.

    Its input, `inputs`, is a batch of any size, and its output is `probabilities`. Scaling the
    pixels and averaging an ensemble happen inside. A model of fingerspelling gives each frame's
    probabilities, undecoded. The metadata hold `model`, and as JSON the `labels` in the order
    of the columns, and the model's `settings`.

    Args:
        saved: What `load_model` returned.
        path: The .onnx file to write or replace.

    Raises:
        InputError: The model is no single network, the name does not end in .onnx, or the onnx
            extra is not installed.
    """
    path, model = Path(path), saved.model
    if path.suffix.lower() != ".onnx" or path.is_dir():
        cause = "This is a folder." if path.is_dir() else "This is not the name of an ONNX file."
        raise InputError(cause, remedy="Name a file that ends in .onnx.", file=path)
    require_exporter()
    import torch
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    from datakit.baselines.networks.graph import Traceable

    if not isinstance(model, Traceable):
        raise InputError(
            f"A {saved.name} model cannot be exported to ONNX.",
            remedy="Export a single network, such as cnn, tsm or ctc, or use `datakit predict`.",
        )
    free_axes = ("rows", "frames") if isinstance(model.inputs, SegmentInputs) else ("rows",)
    with _quiet_exporter():
        program = torch.onnx.export(
            model.graph(),
            (torch.from_numpy(_example(model)),),
            output_names=["probabilities"],
            dynamic_shapes=[dict(enumerate(free_axes))],
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    # Each node has a stack trace, with this machine's paths.
    ClearMetadataAndDocStringPass()(program.model)
    program.model.metadata_props.update(
        model=saved.name,
        labels=json.dumps(saved.labels, ensure_ascii=False),
        settings=model.settings.model_dump_json(exclude_none=True),
    )
    with atomic_path(path) as draft:
        draft.write_bytes(program.model_proto.SerializeToString())


def _example(model: Model) -> Array:
    """Make a batch to trace. It has two rows, as torch takes a size of one for a constant."""
    inputs = model.inputs
    if isinstance(inputs, SegmentInputs):
        return np.zeros((2, 3, *inputs.blank_frame().shape[1:]), np.float32)
    if isinstance(inputs, ClipFrames):
        inputs = ClipFrames(inputs.count, model.settings.frame_size)
    return np.repeat(inputs.blank(), 2, axis=0)


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Hide what torch says of its own internals, on which a user cannot act."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        logger.setLevel(level)
