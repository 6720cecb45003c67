"""Describe what the dataset is made of, in counts. No id is ever shown."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from datakit.curation.settings import CurateRecord
from datakit.manifest import Manifest
from datakit.manifest.ids import GROUP_KEYS, known_ids
from datakit.manifest.labels import spelled
from datakit.manifest.schema import TRAIN, ordered_splits
from datakit.media.kinds import is_still
from datakit.media.video.clip import is_clip, with_clip_columns
from datakit.publish.datasheet.evidence import Evidence, SplitEvidence
from datakit.publish.datasheet.page import Bar, Page
from datakit.runtime.text import counted

_MAX_RESOLUTIONS = 6
_WIDTH, _HEIGHT = pl.col("width"), pl.col("height")
_LENGTH = pl.coalesce(pl.col("sign_end") - pl.col("sign_start"), "frames").alias("length")
# The longer side comes first, so that a phone counts the same however it was held.
_RESOLUTION = pl.format(
    "{} × {}", pl.max_horizontal(_WIDTH, _HEIGHT), pl.min_horizontal(_WIDTH, _HEIGHT)
)
_ORIENTATION = (
    (_WIDTH - _HEIGHT)
    .sign()
    .replace_strict({-1: "portrait", 0: "square", 1: "landscape"}, return_dtype=pl.String)
)
CLASSES = pl.coalesce("labels", pl.concat_list("label")).alias("name")
_MAX_BARS = 40
_BASES = {
    "recorded": "recorded by the dataset's makers",
    "traced": "traced: matched by its pixels to a known original",
    "similar": "inferred from pixels alone",
}
SCENE_CAVEAT = (
    "inferred from pixels: samples that appear to share a person, place and camera. A scene may "
    "hold several people, and a person may be in several scenes"
)
_INFERRED = {
    "lineage_id": "families of copies and near-identical frames, inferred",
    "scene_id": SCENE_CAVEAT,
}


def count_groups(samples: pl.DataFrame, key: str) -> int:
    return int(samples.select(known_ids(key).drop_nulls().n_unique()).item())


def count_bases(manifest: Manifest, key: str) -> dict[str, int]:
    """Count the samples in use by how their key is known: recorded, traced or similar."""
    samples = manifest.usable().samples
    known = samples.filter(known_ids(key).is_not_null())
    column = key.removesuffix("_id") + "_basis"
    if column not in samples:
        is_inferred = key == "lineage_id" or (key == "scene_id" and manifest.has_inferred_scenes)
        return {"similar" if is_inferred else "recorded": known.height} if known.height else {}
    basis = pl.when(pl.col(column).is_in(list(_BASES))).then(column).otherwise(pl.lit("unstated"))
    return dict(known.group_by(basis).len().sort(column).iter_rows())


def describe_samples(page: Page, evidence: Evidence) -> None:
    samples = evidence.samples
    facts = {
        "Images": is_still().sum(),
        "Video clips": is_clip().sum(),
        "Rows whose media was not read": pl.col("sha256").null_count(),
        "Edits of another sample": pl.col("parent_id").count(),
    }
    counts = samples.select(**facts).row(0, named=True)
    counts["Set aside or withdrawn, and not counted above"] = (
        len(evidence.manifest) - samples.height
    )
    rows = [("Samples", f"{samples.height:,}"), *((n, f"{c:,}") for n, c in counts.items() if c)]
    if samples["width"].count():
        rows.append(("Size in pixels", f"{_span(samples['width'])} × {_span(samples['height'])}"))
    page.table(["Measure", "Value"], rows)


def _span(values: pl.Series) -> str:
    low, high = values.min(), values.max()
    return f"{low!s}" if low == high else f"({low!s} to {high!s})"


def describe_labels(page: Page, evidence: Evidence) -> None:
    page.heading(3, "Label map")
    if not evidence.classes:
        page.say("The samples have no labels.")
        return
    occurring = evidence.samples.select(CLASSES, known_ids("signer_id")).explode("name")
    found = occurring.group_by("name").agg(pl.len(), pl.col("signer_id").drop_nulls().n_unique())
    counts = {name: (rows, signers) for name, rows, signers in found.iter_rows()}
    tallies = [counts.get(name, (0, 0)) for name in evidence.manifest.label_map.names]
    sizes = [rows for rows, _ in tallies]
    page.say(
        "Each label is a word, and the classes are its alphabet. A letter is counted wherever it "
        "occurs."
        if evidence.manifest.label_map.sequences
        else "",
        f"{counted(len(sizes), 'class', 'classes')}, {_spread(sizes)}.",
    )
    if len(sizes) <= _MAX_BARS:
        bars = [
            Bar(name, size, f"{size:,}") for name, size in zip(evidence.classes, sizes, strict=True)
        ]
    else:
        bars = _ranked(sizes)
    page.plot("labels", "Samples in each class", bars)
    rows = [
        (index, name, f"{size:,}", signers or ("unknown" if size else 0))
        for index, (name, (size, signers)) in enumerate(zip(evidence.classes, tallies, strict=True))
    ]
    page.table(["Index", "Label", "Samples", "Signers"], rows, folded="Every class and its index")
    if evidence.manifest.label_map.sequences:
        _describe_spelling(page, evidence.samples)


def _describe_spelling(page: Page, samples: pl.DataFrame) -> None:
    """Say how long the words and their spans are, how fast they are spelled, and how rare."""
    timed = (
        [pl.col("span_end_time") - pl.col("span_start_time")] if "span_end_time" in samples else []
    )
    span = pl.col("span_end") - pl.col("span_start")
    frames = pl.coalesce(span, "frames")
    spans = (
        with_clip_columns(samples)
        .select(
            word=spelled(pl.col("label")), frames=frames, seconds=pl.coalesce("duration", *timed)
        )
        .filter(pl.col("word") != "")
        .with_columns(letters=pl.col("word").str.len_chars())
        .with_columns(
            rate=pl.when(pl.col("seconds") > 0).then(pl.col("letters") / pl.col("seconds"))
        )
    )
    if spans.is_empty():
        return
    uses = spans["word"].unique_counts()
    once = int((uses == 1).sum())
    page.heading(3, "Words and spans")
    page.say(
        f"{counted(len(spans), 'spelled word')}, of which {len(uses):,} are distinct.",
        f"Seen only once: {counted(once, 'word')}, or {once / len(uses):.1%} of the distinct ones.",
        "" if spans["seconds"].count() else "Nothing records how many seconds the spans last.",
    )
    titles = {
        "letters": "Letters in a word",
        "seconds": "Length of a span, seconds",
        "frames": "Length of a span, frames",
        "rate": "Letters a second",
    }
    rows = [
        [title, *(f"{round(each, 2):,g}" for each in np.quantile(known, [0, 0.25, 0.5, 0.75, 1]))]
        for name, title in titles.items()
        if len(known := spans[name].drop_nulls().to_numpy())
    ]
    page.table(["Measure", "Least", "Lower quartile", "Median", "Upper quartile", "Most"], rows)


def describe_people(page: Page, evidence: Evidence) -> None:
    page.heading(3, "Signers")
    ids = evidence.samples.select(known_ids("signer_id"))["signer_id"]
    sizes = ids.drop_nulls().unique_counts().to_list()
    if not sizes:
        page.say("Nothing records who is in which sample, so the number of people is unknown.")
        return
    unknown = ids.null_count()
    page.say(
        f"{counted(len(sizes), 'signer')}, {_spread(sizes)}.",
        f"The one with the most has {max(sizes) / len(ids):.1%} of all samples.",
        f"The signer of {counted(unknown, 'sample')} is unknown." if unknown else "",
    )
    title = "Samples of each signer, by rank"
    page.plot("signers", title, _ranked(sizes))


def _spread(sizes: list[int]) -> str:
    low, high = min(sizes), max(sizes)
    return f"with {'' if low == high else f'{low:,} to '}{counted(high, 'sample')} each"


def _ranked(sizes: list[int]) -> list[Bar]:
    """Make a bar for each size, largest first. Of many, evenly spaced ranks stand for the rest."""
    sizes, shown = sorted(sizes, reverse=True), min(len(sizes), _MAX_BARS)
    ranks = [step * (len(sizes) - 1) // max(1, shown - 1) for step in range(shown)]
    return [Bar(f"rank {rank + 1:,}", sizes[rank], f"{sizes[rank]:,}") for rank in ranks]


def describe_ids(page: Page, evidence: Evidence) -> None:
    page.heading(3, "How each id is known")
    samples, rows = evidence.samples, []
    scenes = ["scene_id"] if evidence.manifest.has_inferred_scenes else []
    for key in (*reversed(GROUP_KEYS), *scenes):
        bases = count_bases(evidence.manifest, key)
        how = [
            _BASES.get(basis, "not stated") + (f" ({count:,})" if len(bases) > 1 else "")
            for basis, count in bases.items()
        ]
        if key in _INFERRED and bases:
            how = [_INFERRED[key]]
        known = f"{sum(bases.values()):,}"
        rows.append([key, f"{count_groups(samples, key):,}", known, "; ".join(how) or "unknown"])
    page.table(["Id", "Groups", "Samples that have it", "How it is known"], rows)


def describe_words(page: Page, splits: Sequence[SplitEvidence]) -> None:
    """For letter sequences, say how many of the tested words were also trained on."""
    rows = []
    for split in (each for each in splits if each.manifest.label_map.sequences):
        words = split.placed.select("split", word=spelled(pl.col("label"))).drop_nulls()
        parts = ordered_splits(words["split"])
        for part in (name for name in parts if name != TRAIN):
            is_trained = pl.col("split") == TRAIN if TRAIN in parts else pl.col("split") != part
            trained, own = words.filter(is_trained)["word"], words.filter(split=part)["word"]
            seen = (tested.is_in(trained.implode()) for tested in (own.unique(), own))
            shares = (f"{s.sum() / len(s):.1%} ({s.sum():,} of {len(s):,})" for s in seen)
            rows.append([split.name, part, *shares])
    if rows:
        page.heading(3, "Test words seen in train")
        page.say(
            "A model can recall a word that it was trained on without reading its letters. "
            "A fold is compared with the other folds."
        )
        page.table(["Split", "Part", "Distinct words seen", "Samples with a seen word"], rows)


def describe_curation(page: Page, evidence: Evidence) -> None:
    """Show how many clips each rule of curation left."""
    record = evidence.manifest.record(CurateRecord)
    if record is None:
        return
    page.heading(3, "Curation")
    title = "Clips left after each rule"
    bars = [Bar(step.rule, step.left, f"{step.left:,}") for step in record.steps]
    page.plot("funnel", title, bars)
    page.table(record.header, record.rows())
    page.say("The raw files were not altered.", *record.notes)


def describe_clips(page: Page, evidence: Evidence) -> None:
    """Give the measurable columns of the Bukva paper's Table II, and the shares of its Figure 7."""
    is_measured = is_clip() & pl.all_horizontal(pl.col("frames", "width", "height").is_not_null())
    clips = with_clip_columns(evidence.samples).filter(is_measured).with_columns(_LENGTH)
    if clips.is_empty():
        return
    page.heading(3, "Clips")
    page.say(
        "Length is that of the sign in frames, or of the whole clip where no sign is marked. "
        "Brightness is the mean grey level of its middle frame, from 0 to 255."
    )
    header = [
        "Clips",
        *(
            f"{name}, {each}"
            for name in ("Length", "Brightness")
            for each in ("min", "median", "max")
        ),
    ]
    page.table(header, [_summary(clips)])
    if not evidence.manifest.label_map.sequences:
        by_label = clips.partition_by("label", as_dict=True)
        names = zip(evidence.manifest.label_map.names, evidence.classes, strict=True)
        rows = [[shown, *_summary(by_label[name,])] for name, shown in names if (name,) in by_label]
        if rows:
            page.table(["Label", *header], rows, folded="Length and brightness of each class")
    resolutions = _tally(clips, _RESOLUTION)
    if len(resolutions) > _MAX_RESOLUTIONS:
        rare = resolutions[_MAX_RESOLUTIONS - 1 :]
        resolutions[_MAX_RESOLUTIONS - 1 :] = [
            (counted(len(rare), "other"), sum(n for _, n in rare))
        ]
    for title, tally in [("Resolution", resolutions), ("Orientation", _tally(clips, _ORIENTATION))]:
        shares = [[name, f"{count:,}", f"{count / len(clips):.1%}"] for name, count in tally]
        page.table([title, "Clips", "Share"], shares)


def _summary(clips: pl.DataFrame) -> list[str]:
    figures = (
        figure
        for values in (pl.col("length"), pl.col("brightness"))
        for figure in clips.select(low=values.min(), mid=values.median(), high=values.max()).row(0)
    )
    cells = ("unknown" if f is None else f"{f:,.1f}".removesuffix(".0") for f in figures)
    return [f"{len(clips):,}", *cells]


def _tally(clips: pl.DataFrame, kind: pl.Expr) -> list[tuple[str, int]]:
    """Count the clips of each kind, commonest first."""
    counts = clips.group_by(kind=kind).len().sort("len", "kind", descending=[True, False])
    return list(counts.iter_rows())
