"""The `align` linker for images: evidence from pixels, then from names that they bear out."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import sparse

from datakit.lineage.groups import Contents, UnionFind
from datakit.lineage.images import verification
from datakit.lineage.images.closeups import Closeups
from datakit.lineage.images.compiling import compile_kernels, example_pictures
from datakit.lineage.images.families import Families
from datakit.lineage.images.pictures import Pictures
from datakit.lineage.images.slices import slice_links
from datakit.lineage.images.sources import find_sources
from datakit.lineage.images.verification import best_alignments
from datakit.lineage.linkers import Evidence, Pair, links_of
from datakit.manifest import Manifest
from datakit.scenes.louvain import louvain

# A column that names a likely source, such as the part of a Roboflow file's name before `.rf.`.
SOURCE_HINT = "source_hint"
# Names such as `image_jpg` recur, so each image is tried against this many of its namesakes.
_NAMESAKES = 4


def pixel_evidence(
    pictures: Pictures, apart: Sequence[Pair] = (), closeups: Closeups | None = None
) -> tuple[Families, UnionFind]:
    """Find families from the pictures alone, and sources that hold no pair in `apart`."""
    families = Families(pictures, closeups)
    families.grow()
    return families, find_sources(families, apart)


def align_evidence(manifest: Manifest, contents: Contents, apart: Sequence[Pair]) -> Evidence:
    images, places = contents.images(manifest)
    if len(images):
        compile_kernels()
    pictures = Pictures.read(images).taken(places)
    apart = [pair for pair in apart if max(pair) < len(pictures)]
    families, sources = pixel_evidence(pictures, apart, Closeups.of_manifest(images, places))
    inner = families.inner_links()
    links = [_links(pictures, inner, "pixels")]
    links.append(sliced := slice_links(manifest, contents, pictures))
    copies = sliced.select("first", "second").rows()
    if SOURCE_HINT in manifest.samples:
        hints = pl.DataFrame({"hint": manifest.samples[SOURCE_HINT], "node": contents.nodes})
        hints = hints.filter(pl.col("hint").is_not_null() & (pl.col("node") < len(pictures)))
        borne_out = _namesakes(pictures, hints, sources)
        links.append(_links(pictures, borne_out, "name"))
        copies += borne_out.select("child", "parent").rows()
    # Sources first and then the surest links, so that a decision cuts a family at its weakest.
    surest = inner.sort(verification.doubt(), "child", "parent").select("child", "parent")
    source_pairs = sources.pairs() + copies
    family_pairs = source_pairs + surest.rows() + families.forest.pairs()
    return Evidence(family_pairs, source_pairs, pl.concat(links))


def _namesakes(pictures: Pictures, hints: pl.DataFrame, sources: UnionFind) -> pl.DataFrame:
    """Verify the pairs that share a hint, and that the pixels alone left in two sources."""
    hints = hints.sort("node").with_columns(source=pl.col("node").replace(dict(sources.pairs())))
    heads = hints.unique(["hint", "source"], keep="first", maintain_order=True)
    pairs = pl.concat(
        heads.select(child="node", parent=pl.col("node").shift(lag).over("hint"))
        for lag in range(1, _NAMESAKES + 1)
    )
    aligned = best_alignments(pictures, pairs.drop_nulls())
    return aligned.filter(verification.related(verification.NOT_CONTRADICTED))


def _links(pictures: Pictures, verified: pl.DataFrame, basis: str) -> pl.DataFrame:
    """Turn verified pairs into links from parent to child, with poses between whole images."""
    pairs = verification.swapped(verified).rename({"child": "first", "parent": "second"})
    pairs = pairs.with_columns(pictures.between_images(pairs), verified["mismatch"])
    return links_of(pairs, basis, verification.score())


def warm_up() -> None:
    """Compile the kernels now. Otherwise the first link does, once for each installation."""
    compile_kernels()
    pixel_evidence(example_pictures())
    louvain(sparse.csr_array(1 - np.eye(3)), np.arange(3))
