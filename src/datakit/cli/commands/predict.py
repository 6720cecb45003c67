"""The commands that take a saved model: `predict` and `onnx`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from datakit import baselines, fingerspelling
from datakit.cli import options, output
from datakit.errors import InputError
from datakit.runtime.outputs import refuse_overwrite
from datakit.runtime.text import counted, listed, printable

SavedModelFile = Annotated[
    Path, typer.Argument(help="A .safetensors file from `datakit evaluate --save-models`.")
]


def run_predict(
    model: SavedModelFile,
    settings: baselines.WindowSettings,
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(help="Images, clips, folders, archives, tables of pixels or manifests."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="P.csv", help="Write the predictions to a .csv or .parquet file."),
    ] = None,
    elan: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write fingerspelling as an ELAN file for each video."),
    ] = None,
    sliding: Annotated[
        bool, typer.Option("--sliding", help="Slide a window along each video.")
    ] = False,
    camera: Annotated[
        int | None, typer.Option(min=0, max=99, metavar="N", help="Watch a camera: 0 is the first.")
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(min=0.1, help="Stop the camera after this many seconds.")
    ] = None,
    media: options.Media = None,
    as_json: options.AsJson = False,
) -> None:
    """Apply a saved baseline to new images or clips, along a video, or to a camera."""
    from datakit.baselines.predict import require_writable

    inputs = inputs or []
    if bool(inputs) == (camera is not None):
        raise InputError("Files or a camera are needed, not both.", remedy="See --help.")
    if seconds and camera is None:
        raise InputError("--seconds limits a camera.", remedy="Leave it out, or add --camera.")
    if out is not None:
        require_writable(out, model, *inputs)
    saved = baselines.load_model(model)
    if elan is not None:
        _require_elan_possible(saved, elan)
    if camera is not None:
        _report_windows(
            saved, {f"camera {camera}": _watch(saved, camera, seconds, settings)}, out, as_json
        )
    elif sliding or settings.model_fields_set:
        videos = {str(path): baselines.slide_over_video(saved, path, settings) for path in inputs}
        _report_windows(saved, videos, out, as_json)
    else:
        result = baselines.predict_files(saved, inputs, media_path=media)
        _report_samples(saved, result, out, as_json)
        if elan is not None:
            rows, places = result.rows, result.read_from
            written = fingerspelling.write_elan(rows, elan, model=saved.name, media=places)
            if not as_json:
                output.line(f"Wrote {counted(len(written), 'ELAN file')} to {elan}")


def _require_elan_possible(saved: baselines.SavedModel, folder: Path) -> None:
    from datakit.baselines.spelling.segments import SegmentModel
    from datakit.fingerspelling.elan import require_no_elan_files

    if not isinstance(saved.model, SegmentModel):
        cause = f"--elan writes fingerspelling, and {saved.name} predicts classes."
        raise InputError(cause, remedy="Write a table with --out.")
    require_no_elan_files(folder)


def run_onnx(
    model: SavedModelFile,
    out: Annotated[Path, typer.Option(metavar="M.onnx", help="The ONNX file to write or replace.")],
    as_json: options.AsJson = False,
) -> None:
    """Export a saved network to ONNX, so that it runs without datakit or torch."""
    from datakit.baselines.exporting import require_exporter

    refuse_overwrite(out, model)
    # Loading a network would ask for the torch extra, which is not enough.
    require_exporter()
    saved = baselines.load_model(model)
    baselines.export_onnx(saved, out)
    if as_json:
        output.as_json({"model": saved.name, "labels": saved.labels, "out": out})
    else:
        output.line(f"Wrote {out}: {saved.name}, with {counted(len(saved.labels), 'label')}")


def _watch(
    saved: baselines.SavedModel,
    camera: int,
    seconds: float | None,
    settings: baselines.WindowSettings,
) -> Iterator[baselines.Window]:
    from datakit.baselines.windows import camera_frames, frame_inputs, slide

    side = frame_inputs(saved).max_side
    frames = camera_frames(camera, max_side=side, seconds=seconds)
    # Ctrl-C is how watching ends, so what was seen is still written.
    with suppress(KeyboardInterrupt), closing(frames):
        yield from slide(saved, frames, settings)


def _report_windows(
    saved: baselines.SavedModel,
    sources: dict[str, Iterator[baselines.Window]],
    out: Path | None,
    as_json: bool,
) -> None:
    """People see a line whenever the answer changes. Tables have every window."""
    from datakit.baselines.predict import write_predictions
    from datakit.baselines.windows import window_table

    seen = []
    for name, windows in sources.items():
        last: str | None = ""
        for window in windows:
            seen.append((printable(name), window))
            if not as_json and window.prediction != last:
                where = f"{name}\t{window.start:.2f}-{window.end:.2f}"
                output.line(_line(where, window.prediction or "-", window.probability))
            last = window.prediction
    rows = window_table(seen)
    if out is not None:
        write_predictions(rows, out)
    if as_json:
        found = {"predictions": rows.to_dicts()} if out is None else {"out": out}
        output.as_json({"model": saved.name, "windows": len(rows), **found})
    elif out is not None:
        output.line(f"Wrote {counted(len(rows), 'window')} to {out}")


def _report_samples(
    saved: baselines.SavedModel,
    result: baselines.FilePredictions,
    out: Path | None,
    as_json: bool,
) -> None:
    from datakit.baselines.predict import write_predictions

    if out is not None:
        write_predictions(result.rows, out, read_from=result.read_from)
    _warn(result)
    if as_json:
        where = {"predictions": result.rows.to_dicts()} if out is None else {"out": out}
        notes = {"not_read": result.not_read, "collapsed_seeds": result.collapsed_seeds}
        output.as_json({"model": saved.name, "samples": len(result.rows), **where, **notes})
    elif out is None:
        output.line("\n".join(_lines(result)))
    else:
        output.line(f"Wrote {counted(len(result.rows), 'prediction')} to {out}")


def _warn(result: baselines.FilePredictions) -> None:
    if result.not_read:
        reasons = (f"{entry.name} ({entry.reason})" for entry in result.not_read)
        output.warning(f"Not read: {listed(reasons)}")
    if result.collapsed_seeds:
        output.warning(f"Seeds that collapsed in training: {listed(result.collapsed_seeds)}")


def _lines(result: baselines.FilePredictions) -> list[str]:
    lines = []
    if "span_start" in result.rows:
        return [
            _line(
                f"{row['path']}\t{row['span_start']}-{row['span_end']}",
                row.get("prediction") or "-",
                row.get("score", row.get("probability")),
            )
            for row in result.rows.iter_rows(named=True)
        ] or ["No fingerspelling was found."]
    columns = result.rows.select("input", "sample_id", "path", "row", "prediction", "probability")
    for given, sample_id, path, row, prediction, probability in columns.iter_rows():
        where = given if sample_id is None else path if row is None else f"{path}:{row}"
        lines.append(_line(where, prediction, probability))
    return lines


def _line(where: str, prediction: str, probability: float | None) -> str:
    return f"{where}\t{prediction}" + ("" if probability is None else f"\t{probability}")
