"""The link step: fill the source, family and scene ids, and tabulate the links for review."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from datakit.lineage.affine import IDENTITY, in_words, pose_column, poses_of
from datakit.lineage.arrays import Integers
from datakit.lineage.conflicts import label_conflicts, links_across_people
from datakit.lineage.decisions import (
    Decision,
    corrected,
    decided_pairs,
    decisions_on,
    find_decisions,
    read_decisions,
)
from datakit.lineage.groups import Contents, given_sources, joined
from datakit.lineage.linkers import linker_for, links_of, pair_frame, renumbered
from datakit.lineage.settings import LinkRecord, LinkSettings
from datakit.manifest import Manifest, write_manifest
from datakit.manifest.schema import SCENE
from datakit.runtime import caching
from datakit.runtime.cache import remembering
from datakit.runtime.files import atomic_path
from datakit.runtime.outputs import refuse_overwrite
from datakit.scenes.result import CLIP_CACHE, SceneRecord, Scenes


@dataclass(frozen=True)
class LinkResult:
    """The linked manifest, and the evidence.

    `links` has `first` and `second` (sample ids), `level` (`source` or `lineage`), `basis`
    (`exact`, `pixels`, `slice`, `hash`, `name`, `linker` or `decision`), `score` (0 to 1),
    `transform` in words and `pose`. `across_people` holds the links between two signers, and
    `label_conflicts` the families with more than one label. `decisions` is the file heeded, if any.
    `scenes` is None where none were sought.
    """

    manifest: Manifest
    record: LinkRecord
    links: pl.DataFrame
    label_conflicts: pl.DataFrame
    across_people: pl.DataFrame
    decisions: Path | None
    scenes: Scenes | None

    def write(self, path: Path | str) -> None:
        """Write the manifest to `path`, and its links beside it as `NAME.links.parquet`."""
        write_manifest(self.manifest, path)
        people = self.across_people.select("first", "second", "first_signer", "second_signer")
        links = self.links.join(people, on=["first", "second"], how="left", maintain_order="left")
        with atomic_path(self.path_of_links(path)) as draft:
            links.rechunk().write_parquet(draft)

    @staticmethod
    def path_of_links(manifest_path: Path | str) -> Path:
        """Where `write` puts the links of a manifest."""
        return Path(manifest_path).with_suffix(".links.parquet")


# One decode of a clip then serves its copies and its scene, with or without a cache.
@remembering(CLIP_CACHE)
def link(
    manifest: Manifest, settings: LinkSettings | None = None, *, decisions: Path | str | None = None
) -> LinkResult:
    """Group a manifest's samples into sources, families (`lineage_id`) and scenes.

    Families depend on pixels and `decisions` alone, never on row order, labels or recorded ids,
    except that a hash rule compares labels and `align` heeds a `source_hint` that the pixels bear
    out. A `source_id` that is recorded or traced is kept.

    Args:
        manifest: Samples that were ingested with their media.
        settings: Which linker to use, and how to find scenes. The default aligns pixels.
        decisions: A file of lines such as `same A B`, which overrule the pixels. It may also
            relabel samples, and set them aside.

    Returns:
        The manifest with those columns filled, and the links behind them. Nothing is written.

    Raises:
        InputError: If the manifest has no media, a decision is unusable, or your own linker fails.
    """
    settings, contents = settings or LinkSettings(), Contents.of(manifest)
    decisions = Path(decisions) if decisions else None
    decided = read_decisions(decisions, manifest.samples) if decisions else []
    on_families = decisions_on("family", decided)
    same, apart = decided_pairs(on_families, contents.nodes)
    evidence = linker_for(settings.rule)(manifest, apart).renumbered(contents.nodes)
    same, apart = renumbered(same, contents.nodes), renumbered(apart, contents.nodes)
    families = joined(len(contents), [*same, *evidence.family_pairs], apart)
    # Within families, so that a decision that parts a family parts its sources in the same way.
    inside = [(a, b) for a, b in evidence.source_pairs if families[a] == families[b]]
    sources = joined(len(contents), [*same, *inside], apart)
    samples = _with_ids(manifest.samples, families[contents.nodes], sources[contents.nodes])
    on_scenes = decisions_on("scene", decided)
    undecided = None
    if on_families and settings.finds_scenes:
        # Scenes are clustered as a whole, so one changed family could redraw them all.
        undecided = joined(len(contents), evidence.family_pairs)[contents.nodes]
    linked, scenes = _with_scenes(
        manifest.with_samples(samples), settings, on_scenes, families[contents.nodes], undecided
    )
    # Last, so that a corrected label or a sample that is set aside shifts no family or scene.
    linked = corrected(linked, decided)

    found = pl.concat([links_of(pair_frame(same), "decision", pl.lit(1.0)), evidence.links])
    links = _links_table(samples, contents, found, families=families, sources=sources)
    usable = linked.usable().samples
    conflicts, across_people = label_conflicts(usable, links), links_across_people(usable, links)
    record = LinkRecord(
        rule=settings.rule,
        **family_sizes(usable).row(0, named=True),
        sources=usable["source_id"].n_unique(),
        links=len(links),
        label_conflicts=len(conflicts),
        across_people=len(across_people),
        decisions=len(decided) - (0 if scenes else len(on_scenes)),
    )
    return LinkResult(
        linked.with_record(record), record, links, conflicts, across_people, decisions, scenes
    )


def link_and_write(
    manifest: Manifest, out: Path, settings: LinkSettings, *, decisions: Path | None = None
) -> LinkResult:
    """The link step of the command and of the pipeline: link, with the cache, and write `out`.

    Without `decisions`, a `decisions.txt` beside `out` or else beside the manifest is used.
    """
    decisions = decisions or find_decisions(out.parent, manifest.file and manifest.file.parent)
    if decisions:
        refuse_overwrite(out, decisions)
    with caching(out.parent, manifest.info.name):
        result = link(manifest, settings, decisions=decisions)
    result.write(out)
    return result


def _with_scenes(
    manifest: Manifest,
    settings: LinkSettings,
    decided: Sequence[Decision],
    families: Integers,
    undecided: Integers | None,
) -> tuple[Manifest, Scenes | None]:
    """Fill `scene_id`, or clear what an earlier link inferred. A dataset's own column stays.

    Scenes are sought among the `undecided` families, which the pixels alone give, unless a
    decision on scenes would then not hold.
    """
    if manifest.samples[SCENE].count() and not manifest.has_inferred_scenes:
        return manifest, None
    if not settings.finds_scenes:
        cleared = manifest.samples.with_columns(pl.lit(None, pl.String).alias(SCENE))
        return manifest.with_samples(cleared).without_record(SceneRecord), None
    # Here, so that a hash rule does not wait for Numba.
    from datakit.scenes.finding import find_scenes

    same, apart = decided_pairs(decided, families)
    find = partial(
        find_scenes, same=same, apart=apart, embed=settings.embed, embeddings=settings.embeddings
    )
    found = None
    if undecided is not None:
        by_pixels = manifest.samples.with_columns(lineage_id=pl.Series(undecided).cast(pl.String))
        found = find(manifest.with_samples(by_pixels)).with_whole(families)
    if found is None or any(
        (found.ids[each.first] == found.ids[each.second]) != each.same for each in decided
    ):
        found = find(manifest)
    filled = manifest.samples.with_columns(found.ids.alias(SCENE))
    return manifest.with_samples(filled).with_record(found.record), found


def _with_ids(samples: pl.DataFrame, families: Integers, sources: Integers) -> pl.DataFrame:
    """Name each group after its smallest member. A copy of one known source is traced to it."""
    rows = samples.select("sample_id", "source_basis", known=given_sources())
    rows = rows.with_columns(family=pl.Series(families), source=pl.Series(sources))
    known = pl.col("known")
    is_traced = known.min().over("source") == known.max().over("source")
    ids = rows.select(
        lineage_id="lineage-" + pl.col("sample_id").min().over("family"),
        source_id=pl.coalesce(
            known,
            pl.when(is_traced).then(known.min().over("source")),
            "similar-" + pl.col("sample_id").min().over("source"),
        ),
        source_basis=pl.when(known.is_not_null())
        .then(pl.col("source_basis").fill_null("recorded"))
        .when(is_traced)
        .then(pl.lit("traced"))
        .otherwise(pl.lit("similar")),
    )
    return samples.with_columns(ids)


def _links_table(
    samples: pl.DataFrame,
    contents: Contents,
    found: pl.DataFrame,
    *,
    families: Integers,
    sources: Integers,
) -> pl.DataFrame:
    """The best link between each two samples of one family, exact copies included."""
    first, second = (found[end].to_numpy() for end in ("first", "second"))
    between_nodes = found.with_columns(
        first=pl.Series(contents.rows[first]),
        second=pl.Series(contents.rows[second]),
        one_source=pl.Series(sources[first] == sources[second]),
    ).filter(pl.Series((families[first] == families[second]) & (first != second)))
    originals = contents.rows[contents.nodes]
    copies = np.flatnonzero(originals != np.arange(len(originals)))
    exact = pl.DataFrame({"first": originals[copies], "second": copies}).with_columns(
        pose_column(np.tile(IDENTITY, (len(copies), 1, 1))),
        basis=pl.lit("exact"),
        score=pl.lit(1.0),
        one_source=pl.lit(True),
    )
    links = pl.concat([between_nodes, exact.select(between_nodes.columns)])
    ends = pl.min_horizontal("first", "second") * len(samples) + pl.max_horizontal(
        "first", "second"
    )
    links = links.sort("score", descending=True, nulls_last=True, maintain_order=True).filter(
        ends.is_first_distinct()
    )
    poses = poses_of(links).round(4) + 0.0
    return links.select(
        *(samples["sample_id"].gather(links[end]).alias(end) for end in ("first", "second")),
        level=pl.when("one_source").then(pl.lit("source")).otherwise(pl.lit("lineage")),
        basis="basis",
        score=pl.col("score").round(4),
        transform=pl.when(pl.col("pose").is_not_null()).then(in_words(poses)),
        pose=pl.when(pl.col("pose").is_not_null()).then(pose_column(poses)),
    ).sort("first", "second")


def family_sizes(samples: pl.DataFrame, *by: str) -> pl.DataFrame:
    """How large the families are: overall, or for each value of the columns `by`."""
    size, is_first = pl.col("size"), pl.col("lineage_id").is_first_distinct()
    rows = samples.select(
        "lineage_id",
        *by,
        size=pl.len().over("lineage_id"),
        crosses=(pl.col("split").min() != pl.col("split").max()).over("lineage_id"),
    )
    figures = {
        "samples": pl.len(),
        "families": is_first.sum(),
        "singletons": (size == 1).sum(),
        "samples_in_families": (size > 1).sum(),
        "median_family": size.filter(is_first).median().fill_null(0),
        "largest_family": size.max().fill_null(0),
        "families_across_splits": (pl.col("crosses") & is_first).sum(),
    }
    return (
        rows.group_by(by).agg(**figures).sort(by, nulls_last=True) if by else rows.select(**figures)
    )
