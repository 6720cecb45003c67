"""Build the table of samples: combine what each source says, then settle labels and ids."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from datakit.errors import InputError
from datakit.manifest.ids import GROUP_KEYS, known_ids, loose_ids, sample_ids
from datakit.manifest.labels import LabelMap
from datakit.manifest.schema import TRAIN
from datakit.media.video.clip import has_clips, span_paths
from datakit.runtime.text import listed
from datakit.tables.headers import plain_header, plain_headers

_LABEL_COLUMNS = {"label": pl.String(), "labels": pl.List(pl.String)}

_WITHHELD = ("-1", "-1.0", "?")

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Stack tables whose columns may differ."""
    try:
        return pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"The tables hold different kinds of value under one header ({error}).",
            remedy="Choose tables that belong together with --table.",
        ) from error


def with_label_columns(frame: pl.DataFrame) -> pl.DataFrame:
    absent = {name: dtype for name, dtype in _LABEL_COLUMNS.items() if name not in frame}
    return frame.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in absent.items())


def with_split_column(frame: pl.DataFrame) -> pl.DataFrame:
    return frame if "split" in frame else frame.with_columns(split=pl.lit(None, pl.String))


def loosely(ids: pl.Series) -> pl.Series:
    return ids.to_frame("id").select(loose_ids("id")).to_series()


def overlay(base: pl.DataFrame, layer: pl.DataFrame, *, on: str | None = "path") -> pl.DataFrame:
    """Overwrite `base` with each value that `layer` has. Without `on`, rows correspond."""
    is_labelled = bool(_LABEL_COLUMNS.keys() & set(layer.columns))
    if is_labelled:
        base, layer = with_label_columns(base), with_label_columns(layer)
    shared = [name for name in layer.columns if name in base and name != on]
    layer = layer.rename({name: f"{name}\0" for name in shared})
    if on is None:
        both = base.with_columns(layer.get_columns())
    else:
        both = base.join(layer, on=on, how="left", maintain_order="left_right")
    # `label` and `labels` are one fact.
    relabels = pl.any_horizontal(pl.col(f"{name}\0").is_not_null() for name in _LABEL_COLUMNS)
    merged = (
        pl.when(relabels).then(pl.col(f"{name}\0")).otherwise(pl.col(name)).alias(name)
        if name in _LABEL_COLUMNS
        else pl.coalesce(pl.col(f"{name}\0"), pl.col(name)).alias(name)
        for name in shared
    )
    return both.with_columns(merged).drop(f"{name}\0" for name in shared)


def has_label(frame: pl.DataFrame) -> pl.Series:
    labelled = with_label_columns(frame)
    return labelled["label"].is_not_null() | labelled["labels"].is_not_null()


def with_folder_classes(rows: pl.DataFrame, folders: pl.DataFrame) -> pl.DataFrame:
    """Give unlabelled rows their folder's code, where the labelled rows have one a folder.

    UCF101's lists, for one, number the classes of the training videos only.
    """
    if "label" not in rows or "labels" in rows or not rows["label"].has_nulls():
        return rows
    known = folders.select("path", "label").drop_nulls().unique("path")
    folder = rows["path"].replace_strict(*known, default=None, return_dtype=pl.String)
    codes = pl.DataFrame({"folder": folder, "code": rows["label"]}).drop_nulls().unique()
    if codes.height < 2 or not all(column.is_unique().all() for column in codes):
        return rows
    return rows.with_columns(pl.col("label").fill_null(folder.replace_strict(*codes, default=None)))


def settle_labels(samples: pl.DataFrame) -> pl.DataFrame:
    """Fill `label` or, if any sample has several, `labels`: never some of each."""
    samples = with_label_columns(samples)
    if not samples["labels"].count():
        if "label_index" in samples and not samples["label"].count():
            # Classes that have numbers and no names.
            index = pl.col("label_index")
            return samples.with_columns(label=pl.when(index >= 0).then(index).cast(pl.String))
        return samples
    single = pl.when(pl.col("label").is_not_null()).then(pl.concat_list("label"))
    lists = samples.select(pl.coalesce("labels", single)).to_series()
    lists = lists.list.eval(pl.element().filter(pl.element() != "")).list.unique().list.sort()
    if (lists.list.len() > 1).any():
        return samples.with_columns(label=pl.lit(None, pl.String), labels=lists)
    return samples.with_columns(label=lists.list.first(), labels=pl.lit(None, lists.dtype))


def with_labels_matched(samples: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Read held-out labels as train's: `Cat` is its `cat`, and `-1` throughout is no label."""
    uses = samples.select("split", "label").unique().drop_nulls().sort(pl.all())
    trained = set(uses.filter(pl.col("split") == TRAIN)["label"])
    spellings = {label.casefold(): label for label in trained}
    for (split,), own in uses.group_by("split", maintain_order=True):
        labels, renamed = set(own["label"]), dict[str, str | None]()
        if not trained or labels <= trained:
            continue
        if len(labels) == 1 and own["label"][0] in _WITHHELD:
            renamed = dict.fromkeys(labels)
            notes.append(f"Every label in {split} is {own['label'][0]}, which is read as withheld.")
        # Where either side has both spellings, case tells classes apart.
        elif len(spellings) == len(trained) and len(set(map(str.casefold, labels))) == len(labels):
            unseen = sorted(labels - trained)
            renamed = {n: spellings[n.casefold()] for n in unseen if n.casefold() in spellings}
            if renamed:
                notes.append(f"Labels in {split} are spelt as in train: {listed(renamed)}.")
        label = pl.col("label")
        matched = pl.when(pl.col("split") == split).then(label.replace(renamed)).otherwise(label)
        samples = samples.with_columns(matched) if renamed else samples
    return samples


def given_map(labels: tuple[str, ...] | Mapping[str, str]) -> LabelMap:
    """Build the label map from the user's names, or from codes with their names.

    >>> given_map({"0": "cat", "1": "dog", "2": "dog"}).names
    ('cat', 'dog')
    """
    if isinstance(labels, Mapping):
        return LabelMap(names=tuple(dict.fromkeys(labels.values())), aliases=dict(labels))
    return LabelMap(names=labels)


def as_words(samples: pl.DataFrame) -> pl.DataFrame:
    """Join each list of letters into a word, so that it is not taken for a set of classes."""
    samples = with_label_columns(samples)
    words = pl.coalesce("label", pl.col("labels").list.join(""))
    return samples.with_columns(label=words).drop("labels", "label_index", strict=False)


def alphabet(labels: LabelMap, *, is_given: bool) -> LabelMap:
    """Build the alphabet from the words in `labels`, or from the letters that the user listed."""
    letters = LabelMap(sequences=True)
    if not is_given:
        return letters.extended(labels.names)
    for letter in labels.names:
        letters = letters.extended([letter])
    # Whoever lists an alphabet does not think of the space between two words.
    return (
        letters.extended([f"{letters.names[0]} {letters.names[0]}"]) if letters.names else letters
    )


def found_map(samples: pl.DataFrame, declared: LabelMap) -> LabelMap:
    """Build the label map: the publisher's classes in order, then others in natural order."""
    labels = {*samples["label"].unique(), *samples["labels"].drop_nulls().explode().unique()}
    if declared.aliases:
        # A table of codes is closed: a code beyond it is an error.
        return declared
    if labels.isdisjoint(declared.names):
        declared = LabelMap()
    if not declared.names and "label_index" in samples:
        numbered = samples.select("label_index", "label").unique().drop_nulls()
        ordered = numbered.sort(pl.all())["label"].unique(maintain_order=True)
        declared = LabelMap(names=tuple(ordered))
    return declared.extended(labels)


def with_aliases_translated(samples: pl.DataFrame, label_map: LabelMap) -> pl.DataFrame:
    """Translate the aliases in `labels`, as `LabelMap.apply` does in `label`."""
    translated = pl.col("labels").list.eval(pl.element().replace(label_map.aliases))
    return samples.with_columns(translated.list.unique().list.sort())


def _occurrences(keys: pl.Series, samples: pl.DataFrame) -> pl.Series:
    """Number the rows of each key from 0, in an order that does not depend on the table's."""
    rows = samples.select("split", "label", key=keys).with_row_index()
    repeated = rows.filter(pl.col("key").is_duplicated()).sort("key", "split", "label", "index")
    position = pl.int_range(pl.len())
    first = pl.when(pl.col("key").is_first_distinct()).then(position).forward_fill()
    numbers = repeated.select(position - first).to_series()
    return pl.zeros(len(keys), pl.Int64, eager=True).scatter(repeated["index"], numbers)


def _addressed(samples: pl.DataFrame) -> pl.Series:
    """Make ids from each sample's path and row or span. One listed again is numbered."""
    rows = samples["row"]
    paths = samples.select(span_paths() if has_clips(samples) else "path").to_series()
    if rows.count() and samples.n_unique(["path", "row"]) < samples.height:
        # A table of pixels that two splits list.
        again = _occurrences(samples.select(pl.struct("path", "row")).to_series(), samples)
        paths += ("#" + again.replace(0, None).cast(pl.String)).fill_null("")
    elif rows.has_nulls() and paths.n_unique() < samples.height:
        rows = rows.fill_null((-_occurrences(paths, samples)).replace(0, None))
    ids = sample_ids(paths.to_list(), rows.to_list() if rows.count() else None)
    return pl.Series(ids, dtype=pl.String)


def _by_content(samples: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    """Make ids from each row's cells. Only distinct cells are hashed, which keeps it quick."""
    mixed = np.zeros(samples.height, np.uint64)
    for name in sorted(columns):
        cells = samples[name]
        cells = cells.bin.encode("hex") if cells.dtype == pl.Binary else cells
        cells = cells.cast(pl.String).fill_null("")
        distinct = cells.unique()
        digests = b"".join([hashlib.sha256(cell.encode()).digest()[:8] for cell in distinct])
        hashes = cells.replace_strict(distinct, pl.Series(np.frombuffer(digests, "<u8")))
        mixed = mixed * _ODD_MULTIPLIER + hashes.to_numpy()
    again = _occurrences(pl.Series(mixed), samples).to_numpy().astype(np.uint64)
    return pl.Series(mixed + again).cast(pl.String)


def publishers_ids(samples: pl.DataFrame) -> pl.Series | None:
    """Return a column such as `id`, if it tells all the rows that have one apart."""
    for column in samples:
        if plain_header(column.name) in plain_headers("id") and not column.dtype.is_nested():
            ids = column.cast(pl.String)
            if ids.count() and ids.drop_nulls().is_unique().all():
                return ids
    return None


def with_media_ids(samples: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Fill `sample_id` with the publisher's ids if they are unique, or else from the paths."""
    ids = samples["sample_id"]
    if not ids.drop_nulls().is_unique().all():
        notes.append("The table's sample ids repeat. They are kept as table_sample_id.")
        return samples.with_columns(table_sample_id=ids, sample_id=_addressed(samples))
    if not ids.count() and (others := publishers_ids(samples)) is not None:
        ids = others
    return samples.with_columns(
        sample_id=ids.fill_null(_addressed(samples)) if ids.has_nulls() else ids
    )


def with_table_ids(samples: pl.DataFrame, content: list[str]) -> pl.DataFrame:
    """Fill `sample_id` in a table without media. Its own ids stay, repeated or missing."""
    if "sample_id" in content or samples.is_empty():
        return samples
    if (ids := publishers_ids(samples)) is not None and not ids.has_nulls():
        return samples.with_columns(sample_id=ids)
    if not samples["path"].has_nulls():
        return samples.with_columns(sample_id=_addressed(samples))
    # A row without a name is known by what it says, so that reordering changes no id.
    said = [name for name in content if name != "split" and not samples[name].dtype.is_nested()]
    return samples.with_columns(sample_id=_by_content(samples, said))


def with_bases(samples: pl.DataFrame) -> pl.DataFrame:
    """Mark the source and signer ids that the dataset itself gives as `recorded`."""
    for key, basis in (("source_id", "source_basis"), ("signer_id", "signer_basis")):
        if samples[key].count():
            ids = samples.select(pl.col(key).unique())
            placeholders = ids.filter(known_ids(key).is_null())[key].implode()
            recorded = pl.when(~pl.col(key).is_in(placeholders)).then(pl.lit("recorded"))
            samples = samples.with_columns(pl.coalesce(basis, recorded))
    return samples


def tidied(samples: pl.DataFrame) -> pl.DataFrame:
    """Remove the outer spaces, Unicode variants and placeholders that typing leaves."""

    def tidy(text: pl.Expr) -> pl.Expr:
        return text.str.strip_chars().str.normalize("NFC").replace("", None)

    typed = [name for name in ("sample_id", "label", "parent_id", *GROUP_KEYS) if name in samples]
    samples = samples.with_columns(tidy(pl.col(typed).cast(pl.String)))
    if "labels" in samples:
        samples = samples.with_columns(pl.col("labels").list.eval(tidy(pl.element())))
    return samples.with_columns(known_ids(key) for key in GROUP_KEYS if key in samples)
