from pathlib import Path
from typing import Annotated

import typer

from datakit import baselines, runtime
from datakit.cli import options, output
from datakit.errors import InputError


def command(
    model: Annotated[
        Path, typer.Argument(help="A .safetensors file from `datakit evaluate --save-models`.")
    ],
    inputs: Annotated[
        list[Path],
        typer.Argument(help="Images, folders, archives, tables of pixels or manifests."),
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="P.csv", help="Write the predictions to a .csv or .parquet file."),
    ] = None,
    media: options.Media = None,
    as_json: options.AsJson = False,
) -> None:
    """Apply a saved baseline to new images."""
    if out is not None:
        if out.suffix.lower() not in (".csv", ".parquet"):
            raise InputError("Unknown format.", remedy="End --out in .csv or .parquet.", file=out)
        runtime.refuse_overwrite(out, model, *inputs)
    saved = baselines.load_model(model)
    result = baselines.predict_files(saved, inputs, media_path=media)
    if out is not None:
        baselines.write_predictions(result, out)
    _warn(result)
    if as_json:
        where = {"predictions": result.rows.to_dicts()} if out is None else {"out": out}
        notes = {"not_read": result.not_read, "collapsed_seeds": result.collapsed_seeds}
        output.as_json({"model": saved.name, "samples": len(result.rows), **where, **notes})
    elif out is None:
        output.line("\n".join(_lines(result)))
    else:
        output.line(f"Wrote {runtime.counted(len(result.rows), 'prediction')} to {out}")


def _warn(result: "baselines.FilePredictions") -> None:
    if result.not_read:
        reasons = (f"{entry.name} ({entry.reason})" for entry in result.not_read)
        output.warning(f"Not read: {runtime.listed(reasons)}")
    if result.collapsed_seeds:
        output.warning(
            f"Seeds that collapsed in training: {runtime.listed(result.collapsed_seeds)}"
        )


def _lines(result: "baselines.FilePredictions") -> list[str]:
    lines = []
    columns = result.rows.select("input", "sample_id", "path", "row", "prediction", "probability")
    for given, sample_id, path, row, prediction, probability in columns.iter_rows():
        where = given if sample_id is None else path if row is None else f"{path}:{row}"
        lines.append(f"{where}\t{prediction}" + ("" if probability is None else f"\t{probability}"))
    return lines
