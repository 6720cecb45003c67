"""Each sample's id, and how its group ids are known."""

import polars as pl

from datakit.ingest.fields import plain
from datakit.manifest import GROUP_KEYS, known_ids, sample_ids

_ID_HEADERS = ("id", "imageid", "imgid", "uuid")


def _addressed(samples: pl.DataFrame) -> pl.Series:
    """Ids from each sample's path and row. A file that is listed again is numbered."""
    again = pl.int_range(pl.len()).over("path", order_by=["split", "label"])
    row = pl.coalesce("row", pl.when(again > 0).then(-again))
    rows = samples.select(row).to_series().to_list() if _repeats(samples) else None
    return pl.Series(sample_ids(samples["path"].to_list(), rows), dtype=pl.String)


def _repeats(samples: pl.DataFrame) -> bool:
    return samples["row"].count() > 0 or not samples["path"].is_unique().all()


def _publishers(samples: pl.DataFrame) -> pl.Series | None:
    """A column such as `id`, if it tells all the rows that have one apart."""
    for column in samples:
        if plain(column.name) in _ID_HEADERS and not column.dtype.is_nested():
            ids = column.cast(pl.String)
            if ids.count() and ids.drop_nulls().is_unique().all():
                return ids
    return None


def with_media_ids(samples: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """The publisher's ids where they are unique, and otherwise ids from the paths."""
    ids = samples["sample_id"]
    if not ids.drop_nulls().is_unique().all():
        notes.append("The table's sample ids repeat. They are kept as table_sample_id.")
        return samples.with_columns(table_sample_id=ids, sample_id=_addressed(samples))
    if not ids.count() and (others := _publishers(samples)) is not None:
        ids = others
    return samples.with_columns(
        sample_id=ids.fill_null(_addressed(samples)) if ids.has_nulls() else ids
    )


def with_table_ids(samples: pl.DataFrame, content: list[str]) -> pl.DataFrame:
    """Ids for a table without media. Its own stay as they are, repeated or missing."""
    if "sample_id" in content:
        return samples
    if (ids := _publishers(samples)) is not None and not ids.has_nulls():
        return samples.with_columns(sample_id=ids)
    if samples.height and not samples["path"].has_nulls():
        return samples.with_columns(sample_id=_addressed(samples))
    # A row without a name is known by what it says, so that reordering changes no id.
    cells = [
        pl.col(name).cast(pl.String).fill_null("")
        for name in sorted(content)
        if name != "split" and not samples.schema[name].is_nested()
    ]
    text = pl.concat_str(pl.lit("row"), *cells, separator="\x1f")
    return samples.with_columns(sample_id=_addressed(samples.with_columns(path=text)))


def with_bases(samples: pl.DataFrame) -> pl.DataFrame:
    """Whatever a dataset itself says about sources and signers is `recorded`."""
    for key, basis in (("source_id", "source_basis"), ("signer_id", "signer_basis")):
        if samples[key].count():
            known = samples.select(pl.col(key).unique()).select(known_ids(key))[key].drop_nulls()
            recorded = pl.when(pl.col(key).is_in(known.implode())).then(pl.lit("recorded"))
            samples = samples.with_columns(pl.coalesce(basis, recorded))
    return samples


def tidied(samples: pl.DataFrame) -> pl.DataFrame:
    """Without the outer spaces, Unicode variants and placeholders that typing leaves."""

    def tidy(text: pl.Expr) -> pl.Expr:
        return text.str.strip_chars().str.normalize("NFC").replace("", None)

    typed = [name for name in ("sample_id", "label", "parent_id", *GROUP_KEYS) if name in samples]
    samples = samples.with_columns(tidy(pl.col(typed).cast(pl.String)))
    if "labels" in samples:
        samples = samples.with_columns(pl.col("labels").list.eval(tidy(pl.element())))
    return samples.with_columns(known_ids(key) for key in GROUP_KEYS if key in samples)
