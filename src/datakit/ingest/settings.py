"""What a user can say about a dataset, where recognition is not enough."""

from pydantic import ConfigDict

from datakit.runtime.settings import Settings, option


class IngestSettings(Settings):
    """How to read a dataset. Each setting corrects what would be recognised without it."""

    # YAML reads `0: A` and `[0, 1]` as numbers, and labels are text.
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str | None = option(None, "The dataset's name. By default its folder's or archive's.")
    pattern: str | None = option(
        None, "Read fields from paths, as in 'user_{signer_id}/{label:.1}{}.jpg'."
    )
    columns: dict[str, str] = option(
        {}, "The table column that holds a field.", flag="--column", metavar="FIELD=HEADER"
    )
    splits: dict[str, str] = option(
        {},
        "The folder, table, list or glob that holds a part.",
        flag="--split",
        metavar="NAME=PATH",
    )
    split_codes: dict[str, str] = option(
        {}, "The part that a code stands for.", flag="--split-code", metavar="CODE=NAME"
    )
    tables: tuple[str, ...] = option(
        (),
        "Read only this table, or add one from outside the dataset.",
        flag="--table",
        metavar="GLOB",
    )
    exclude: tuple[str, ...] = option((), "Leave out a file or folder.", metavar="GLOB")
    as_one: bool = option(
        False, "Read the folders as one dataset, although they look like several."
    )
    preset: str | None = option(
        None, "Use this known dataset's column names, or 'none' for no preset.", metavar="NAME"
    )
    config: str | None = option(None, "A Hugging Face dataset's config.", metavar="NAME")
    labels: tuple[str, ...] | dict[str, str] | None = option(
        None,
        "The label map: names in class order, or codes with their names, as in 'cat,dog' or "
        "'0=cat,1=dog'. Others are an error.",
        metavar="[CODE=]NAME,...",
    )
    masks: bool = option(
        True, "Pair masks and depth maps with their images. Otherwise they are samples too."
    )
    names_in_paths: bool = option(
        False, "Accept paths that hold the name or date of birth of a DICOM file's patient."
    )
    letters: bool | None = option(
        None, "Each label is a fingerspelled word. By default, if its header or tier says so."
    )
    tiers: tuple[str, ...] = option(
        (), "A tier of ELAN files to read.", flag="--tier", metavar="GLOB"
    )
    prefix: str | None = option(
        None, "Read only ELAN annotations that start so, as in 'FS:', and drop it."
    )
