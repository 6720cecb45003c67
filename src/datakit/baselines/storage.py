"""Saved models: numbers and JSON in one safetensors file, with nothing that can run."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from datakit.baselines.model import Array, Model, StorableModel
from datakit.baselines.registry import MODEL_NAMES, built_in_model, built_in_name
from datakit.baselines.settings import ModelSettings
from datakit.errors import InputError
from datakit.runtime.files import atomic_path
from datakit.runtime.formats import FORMAT, refuse_newer
from datakit.runtime.settings import Settings, describe_invalid

_HEADER_KEY = "datakit.model"
_REMEDY = "Give a model that `datakit evaluate --save-models` wrote."


class _Header(Settings):
    format: int = FORMAT
    name: str
    settings: ModelSettings
    classes: tuple[int, ...] | tuple[str, ...] = Field(min_length=2)
    labels: tuple[str, ...]
    checksum: str | None = None
    """Of the rest of the file. The first release wrote none."""


@dataclass(frozen=True)
class SavedModel:
    """A model read from a file, with its built-in name and its labels."""

    name: str
    model: Model
    labels: tuple[str, ...]
    """The name of each of `model.classes`."""


def save_model(model: Model, path: Path | str, *, labels: Sequence[str] | None = None) -> None:
    """Write a fitted built-in model as one safetensors file.

    Args:
        model: The fitted model.
        path: The file to write or replace.
        labels: The name of each label index, if it was fitted on indices.

    Raises:
        InputError: The model is not fitted, or is not a built-in one.
    """
    name = built_in_name(model)
    if name is None or not isinstance(model, StorableModel):
        raise InputError(
            "Only built-in models can be saved, because a saved file never names code to run.",
            remedy=f"Save one of {', '.join(MODEL_NAMES)}.",
            file=path,
        )
    model.require_fit()
    classes = model.classes.tolist()
    # Where it ran, and where its first weights lay, are facts about one machine.
    portable = {"device": "auto", "pretrained": bool(model.settings.pretrained)}
    header = _Header(
        name=name,
        settings=model.settings.model_copy(update=portable),
        classes=classes,
        labels=tuple(
            labels[value] if labels and isinstance(value, int) else str(value) for value in classes
        ),
    )
    arrays = {key: np.asarray(array, order="C") for key, array in model.arrays().items()}
    header = header.model_copy(update={"checksum": _checksum(header.model_dump_json(), arrays)})
    with atomic_path(Path(path)) as draft:
        draft.write_bytes(save(arrays, metadata={_HEADER_KEY: header.model_dump_json()}))


def _checksum(header: str, arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(json.loads(header) | {"checksum": None}).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def load_model(path: Path | str) -> SavedModel:
    """Read a saved model. The file can only choose among the built-in models, and runs no code.

    Args:
        path: A file that `save_model` or `datakit evaluate --save-models` wrote.

    Returns:
        The fitted model, with its name and labels.

    Raises:
        InputError: The file is missing, damaged, from a later format, or not a saved model.
    """
    header, arrays = _read(Path(path))
    if header.name not in MODEL_NAMES:
        remedy = f"If a later release saved it, upgrade datakit. {_REMEDY}"
        raise InputError(f"{header.name!r} is not a built-in model.", remedy=remedy, file=path)
    model = built_in_model(header.name, header.settings)
    model.classes = np.array(header.classes)
    try:
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("it holds numbers that are not finite")
        model.restore(arrays)
        # Arrays of the wrong shape fail here, where the file can still be named.
        with np.errstate(divide="raise", invalid="raise"):
            trial = model.infer(model.features(model.inputs.blank()))
        if not trial.shape == (1, len(header.labels)) == (1, len(header.classes)):
            raise ValueError("its labels do not match its outputs")
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"This {header.name} model is damaged ({error}).", remedy=_REMEDY, file=path
        ) from error
    return SavedModel(header.name, model, header.labels)


def is_saved_model(path: Path) -> bool:
    """Say whether datakit wrote these weights. Only the file's header is read."""
    try:
        with safe_open(path, framework="numpy") as file:
            return _HEADER_KEY in (file.metadata() or {})
    except SafetensorError:
        return False


def _read(path: Path) -> tuple[_Header, dict[str, Array]]:
    if not path.is_file():
        cause = "This is a folder, not a model." if path.is_dir() else "There is no such file."
        raise InputError(cause, remedy=_REMEDY, file=path)
    try:
        with safe_open(path, framework="numpy") as file:
            text = (file.metadata() or {}).get(_HEADER_KEY)
            if text is None:
                raise InputError("datakit did not save these weights.", remedy=_REMEDY, file=path)
            refuse_newer(text, file=path)
            header = _Header.model_validate_json(text)
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        if header.checksum in (None, _checksum(text, arrays)):
            return header, arrays
        cause = "It is damaged: its content is not what was saved."
    except (SafetensorError, TypeError) as error:
        cause = f"This is not a whole safetensors file ({error}). Pickles are never loaded."
    except ValidationError as error:
        cause = f"The model's description is not valid ({describe_invalid(error)})."
    raise InputError(cause, remedy=_REMEDY, file=path)
