"""A further dataset's clips, whose files stay where they are."""

from dataclasses import replace
from itertools import count

import polars as pl

from datakit.curation.funnel import Funnel, because
from datakit.curation.settings import CurateSettings
from datakit.manifest import RAW, Manifest, known_ids, loose_ids
from datakit.media import with_clip_columns
from datakit.runtime import counted


def free_root(manifest: Manifest, wanted: str) -> str:
    """A name for a further media root."""
    names = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
    return next(name for name in names if name not in manifest.info.media)


def merge(funnel: Funnel, other: Manifest, settings: CurateSettings) -> None:
    name, labels = other.info.name, funnel.manifest.label_map.names
    added = with_clip_columns(other.samples).with_columns(merged_from=pl.lit(name))
    added = _with_signers(funnel, _with_free_ids(funnel, added, name), name, settings)
    manifest, roots = funnel.manifest, {}
    for root, stored in other.info.media.items():
        new = roots[root] = free_root(manifest, "merged")
        info = manifest.info.model_copy(update={"media": {**manifest.info.media, new: stored}})
        places = {**manifest.places, new: other.places.get(root, ())}
        manifest = replace(manifest, info=info, places=places)
    added = added.with_columns(pl.col("media_root").fill_null(RAW).replace(roots))
    samples = pl.concat([manifest.samples, added], how="diagonal_relaxed")
    funnel.manifest = manifest.with_samples(samples)
    funnel.count("merge", f"Merged with {name}", added=len(other.usable()))
    if not settings.new_labels:
        is_new = ~pl.col("label").is_in(pl.Series(labels, dtype=pl.String).implode())
        reasons = because(is_new, "another class: {}", "label")
        funnel.reject("classes", "A class of the first dataset", reasons)
        # Their labels would each become a class without samples.
        unlabelled = funnel.manifest.samples.with_columns(pl.when(~is_new).then("label"))
        funnel.manifest = funnel.manifest.with_samples(unlabelled)


def _with_free_ids(funnel: Funnel, added: pl.DataFrame, name: str) -> pl.DataFrame:
    taken = funnel.manifest.samples["sample_id"].implode()
    ids = pl.col("sample_id", "parent_id")
    while added["sample_id"].is_in(taken).any():
        added = added.with_columns(
            pl.when(ids.is_in(taken)).then(f"{name}/" + ids).otherwise(ids).name.keep()
        )
    return added


def _with_signers(
    funnel: Funnel, added: pl.DataFrame, name: str, settings: CurateSettings
) -> pl.DataFrame:
    if not settings.shared_signers:
        return added.with_columns(signer_id=f"{name}/" + known_ids("signer_id"))
    signer = loose_ids("signer_id").drop_nulls().unique()
    if shared := added.select(signer).join(funnel.kept.select(signer), on="signer_id").height:
        funnel.notes.append(
            f"Taken as the same people in {name} as before it: {counted(shared, 'signer id')}."
        )
    return added
