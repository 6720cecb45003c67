"""Choose each sample's segmentation mask among its companions, and record its classes."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

import polars as pl

from datakit.errors import InputError
from datakit.ingest.inventory import Inventory
from datakit.ingest.paths.names import folder_of, name_of, suffix_of, without_suffix, words
from datakit.ingest.tables.fields import is_export
from datakit.manifest.schema import MASK_COLUMNS
from datakit.media.kinds import is_image
from datakit.media.masks import colour_name, describe_mask_column, describe_masks
from datakit.runtime.parsing import parse_json
from datakit.runtime.text import counted, listed
from datakit.tables.headers import plain_header
from datakit.tables.reading import read_table

_NOT_MASKS = frozenset({"depth", "depths", "disparity"})
# Of several masks, the one to train on has a class for each pixel. `mask` alone may also mean the
# field of view, and `maps` is where an export keeps the others.
_PREFERENCE = {
    **dict.fromkeys(("label", "labels", "class", "semantic", "manual", "gt", "truth", "seg"), -1),
    **dict.fromkeys(("annotation", "annotations", "annot", "ann"), -1),
    **dict.fromkeys(("color", "colour", "rgb", "train", "coarse"), 1),
    **dict.fromkeys(("instance", "instances", "object", "panoptic", "parts", "maps"), 3),
}
_OTHER_FORMS = (".json", ".yaml", ".npy", ".mat")
# `a_polygons` is beside `a_labelIds`, and LabelMe's `SegmentationClassNpy/a` beside its PNG.
_FORM = re.compile(r"_[^\W\d_]+$|Npy(?=/)")


def _rank(role: Iterable[str]) -> int:
    return sum(_PREFERENCE.get(word, 0) for word in role)


def _role(companion: str, image: str) -> list[str]:
    """Return the words and the extension that tell a companion's path from its image's."""
    shared = set(words(without_suffix(image)))
    own = [word for word in words(without_suffix(companion)) if word not in shared]
    return [*dict.fromkeys(own), suffix_of(companion)]


def role_examples(pairs: Mapping[str, str]) -> list[str]:
    """Give one example of each way in which companions are named, the commonest first.

    >>> role_examples({"gt/1.png": "img/1.jpg", "gt/2.png": "img/2.jpg"})
    ['gt/1.png for img/1.jpg']
    """
    rows = [(" ".join(_role(*pair)), " for ".join(pair)) for pair in pairs.items()]
    roles = pl.DataFrame(rows, {"role": pl.String, "example": pl.String}, orient="row")
    examples = roles.group_by("role").agg(pl.len(), pl.min("example"))
    return examples.sort("len", "example", descending=[True, False])["example"].head(2).to_list()


def with_masks(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    """Fill the mask columns. A companion that turns out damaged, or a picture, is not read."""
    pairs = samples.select("path", mask_path="companions").explode("mask_path").drop_nulls()
    rows = [
        (image, name, " ".join(role), _rank(role))
        for image, name in pairs.unique(maintain_order=True).iter_rows()
        if is_image(name) and _NOT_MASKS.isdisjoint(role := _role(name, image))
    ]
    if not rows:
        return samples
    found = pl.DataFrame(rows, ["path", "mask_path", "role", "rank"], orient="row")
    described = describe_masks(inventory.store, found["mask_path"].to_list()).drop("path")
    # Files that are named alike are of one kind, though a few of them may look otherwise.
    found = found.hstack(described).filter(pl.col("is_mask").mean().over("role") >= 0.5)
    if found.is_empty():
        return samples
    usable = _usable(inventory, found, pl.col("mask_path"))
    if lost := list({*found["mask_path"]} - {*usable["mask_path"]}):
        inventory.companions -= len(lost)
        kept = pl.col("companions").list.filter(~pl.element().is_in(lost))
        samples, found = samples.with_columns(pl.when(kept.list.len() > 0).then(kept)), usable
    # An image that lacks the usual mask must not get one of another kind in its place.
    is_second = pl.col("rank") > pl.col("rank").min().over("path")
    found = found.filter(~pl.col("role").is_in(found.filter(is_second)["role"].implode()))
    masks = found.sort(pl.col("role").str.len_chars(), "role", "mask_path")
    return _joined(inventory, samples, masks.unique("path", keep="first"), on=["path"])


def with_cell_masks(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    """Fill the mask columns from a Parquet column that is named as masks and looks so."""
    from datakit.media.pixel_parquet import NO_IMAGE, open_parquet

    store, chosen = inventory.store, None
    names = [name for name in samples["path"].unique().sort() if suffix_of(name) == ".parquet"]
    tables = {name: table for name in names if (table := open_parquet(store.member(name)))}
    columns = {column for table in tables.values() for column in table.mask_columns}
    columns = {c for c in columns if inventory.settings.masks and _NOT_MASKS.isdisjoint(words(c))}
    for column in sorted(columns, key=lambda column: (_rank(words(column)), column)):
        found = pl.concat(
            describe_mask_column(store, f"{name}#{column}").with_columns(table=pl.lit(name))
            for name, table in tables.items()
            if column in table.mask_columns
        )
        found = found.rename({"path": "mask_path", "table": "path"})
        found = found.filter(pl.col("problem").ne_missing(NO_IMAGE))
        if 2 * found["is_mask"].sum() >= len(found) > 0:
            usable = _usable(inventory, found, pl.format("{}, row {}", "mask_path", "row"))
            samples, chosen = _joined(inventory, samples, usable, on=["path", "row"]), column
            inventory.mask_names = read_class_names(inventory)
            break
    for table in tables.values():
        if unread := [repr(column) for column in table.other_columns if column != chosen]:
            inventory.notes.append(
                f"The samples are the column {table.image_column!r}. The files in"
                f" {listed(unread)} are not read, and no export has them."
            )
    return samples


def _joined(
    inventory: Inventory, samples: pl.DataFrame, masks: pl.DataFrame, *, on: list[str]
) -> pl.DataFrame:
    if _palettes_hold_classes(masks):
        masks = masks.with_columns(classes=pl.coalesce("colours", "classes"))
    masks = masks.select(*on, "mask_path", "shape", mask_sha256="sha256", mask_classes="classes")
    own = [name for name in MASK_COLUMNS if name in samples]
    samples = samples.drop(own) if is_export(samples) else samples
    samples = samples.rename({name: f"table_{name}" for name in own}, strict=False)
    samples = samples.join(masks, on=on, how="left", maintain_order="left", suffix="\0")
    shape = "shape\0" if "shape\0" in samples else "shape"
    _note_masks(inventory, samples, pl.col(shape))
    return samples.drop(shape)


def _palettes_hold_classes(masks: pl.DataFrame) -> bool:
    """Tell whether the classes are the palettes' colours, and their indices only a way to save."""
    pairs = masks["palette"].explode().drop_nulls().struct.unnest().unique()
    plain = {*masks.filter(pl.col("palette").is_null())["classes"].explode().drop_nulls().unique()}
    return (
        pairs["index"].is_duplicated().any()
        or any(name.startswith("#") for name in plain)
        # Beside masks of 0 and 255, a palette of black and white means those.
        or len(plain & {*pairs["colour"]}) > len(plain & {*pairs["index"]})
    )


def _usable(inventory: Inventory, found: pl.DataFrame, name: pl.Expr) -> pl.DataFrame:
    """List the masks that are damaged or are pictures, each by its `name`. Return the others."""
    is_unusable = pl.col("problem").is_not_null() | pl.col("is_textured")
    for place, problem in found.filter(is_unusable).select(name, "problem").iter_rows():
        reason = problem or "named like the masks, but it is a picture"
        inventory.skip([place], reason, damaged=bool(problem))
    return found.filter(~is_unusable)


def _note_masks(inventory: Inventory, samples: pl.DataFrame, shape: pl.Expr) -> None:
    masked = samples.drop_nulls("mask_path")
    if masked.is_empty():
        return
    note = f"{masked.height:,} of {counted(samples.height, 'sample')} have a mask"
    uses = masked["mask_classes"].explode().drop_nulls().unique_counts()
    if len(uses):
        note += f", with {counted(len(uses), 'class', 'classes')} in all"
    if rare := (100 * uses < masked.height).sum():
        note += f", {rare:,} of them in under 1% of masks"
    if "companions" in masked and (masked["companions"].list.len() > 1).any():
        note += f". Of several companions, it is the one like {masked['mask_path'][0]}"
    inventory.notes.append(f"{note}.")
    size = pl.concat_list("height", "width")
    if names := masked.filter(shape.list.tail(2) != size)["mask_path"].to_list():
        count = counted(len(names), "mask")
        inventory.notes.append(f"The size of {count} is not the image's: {listed(names, most=2)}.")


def skip_other_forms(inventory: Inventory, pairs: Mapping[str, str]) -> None:
    """Leave out the polygons or arrays from which the masks beside them were drawn."""
    if not (others := inventory.waiting_with(*_OTHER_FORMS)):
        return
    beside_images = set(map(folder_of, pairs.values()))
    stems = {_FORM.sub("", without_suffix(name)) for name in pairs}
    twins = (
        name
        for name in others
        if folder_of(name) not in beside_images
        and name not in inventory.given_tables
        and _FORM.sub("", without_suffix(name)) in stems
    )
    inventory.skip(twins, "another form of the mask beside it", harmless=True)


def read_class_names(inventory: Inventory) -> dict[str, str]:
    """Find the name of each mask value, in the order that the dataset gives them."""
    for name in sorted(inventory.others(lambda name: name_of(name) in _LEGENDS), key=len):
        with suppress(
            InputError, LookupError, ValueError, TypeError, AttributeError, OverflowError
        ):
            return _LEGENDS[name_of(name)](inventory, name)
    return {}


def _from_json(inventory: Inventory, name: str) -> dict[str, str]:
    """Hugging Face and the Decathlon map values to names. nnU-Net maps names to values or lists."""
    content = parse_json(inventory.store.read(name), file=name)
    legend = content["labels"] if name_of(name) == "dataset.json" else content
    pairs = (pair[::-1] if isinstance(pair[1], int) else pair for pair in legend.items())
    names = {str(int(value)): text for value, text in pairs if isinstance(text, str)}
    if "training" not in content:
        inventory.take_label_file(name)
    return names


def _from_lines(inventory: Inventory, name: str) -> dict[str, str]:
    names = inventory.read_lines(name)
    inventory.take_label_file(name)
    return {str(value): text for value, text in enumerate(names)}


def _from_colours(inventory: Inventory, name: str) -> dict[str, str]:
    table = read_table(inventory.store.read(name), name=name)
    headers = {plain_header(header): header for header in table.columns}
    named = [headers.get(band) or headers.get(band[0]) for band in ("red", "green", "blue")]
    bands = [*filter(None, named)] if all(named) else table.columns[1:]
    labels = table[headers.get("name") or table.drop(bands).columns[0]]
    colours = ([round(float(level)) for level in row] for row in table.select(bands).rows())
    names = {colour_name(*colour): str(text) for colour, text in zip(colours, labels, strict=True)}
    inventory.take_label_file(name)
    return names


_LEGENDS = {
    "dataset.json": _from_json,
    "id2label.json": _from_json,
    "class_names.txt": _from_lines,
    "class_dict.csv": _from_colours,
}


def without_folder_labels(samples: pl.DataFrame, masked: Collection[str]) -> pl.DataFrame:
    """Move folders' names from `label` to `folder`, where they are towns, patients or tiles.

    Where most images have a mask, classes recur in the splits, or without splits are words.
    """
    labelled = samples.drop_nulls("label")
    if not masked or 2 * labelled["path"].is_in(list(masked)).sum() <= labelled.height:
        return samples
    folders = labelled.group_by("label").agg(pl.col("split").drop_nulls().n_unique())
    has_splits = samples["split"].drop_nulls().n_unique() > 1
    is_numbered = 2 * folders["label"].str.contains(r"\d").sum() > folders.height
    if (has_splits or is_numbered) and (folders["split"] < 2).all():
        return samples.with_columns(folder="label", label=pl.lit(None, pl.String))
    return samples
