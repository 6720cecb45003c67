"""Tracing beside the paper's tracer, on copies whose photograph is known."""

import numpy as np
import polars as pl

from benchmarks.harness import print_table
from benchmarks.lineage_cases import UNEDITED, Case
from datakit import lineage, media

_IS_ORIGINAL = pl.col("edit") == UNEDITED


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.2%}"


def _ours(copies: Case, originals: Case) -> pl.DataFrame:
    known = originals.manifest.samples.with_columns(
        source_id=originals.truth["source"], signer_id=originals.truth["signer"]
    )
    matches = lineage.trace(copies.manifest, originals.manifest.with_samples(known)).matches
    ids = copies.manifest.samples.select("sample_id")
    found = ids.join(matches, on="sample_id", how="left", maintain_order="left")
    return _judged(copies, found.with_columns(pl.col("margin").fill_null(np.inf)))


def _features(case: Case) -> tuple[np.ndarray, np.ndarray]:
    pixels = np.array([np.ravel(image) for image in media.read_images(case.manifest)], np.float32)
    pixels -= pixels.mean(axis=1, keepdims=True)
    hashes = np.array([int(text, 16) for text in case.manifest.samples["dct_hash"]], np.uint64)
    return pixels / np.linalg.norm(pixels, axis=1, keepdims=True), hashes


def _papers(copies: Case, originals: Case) -> pl.DataFrame:
    """The nearest original of the copy's letter. The margin is the lead over any other signer.

    The paper gives no weights, so the hash's distance and the correlation each span 64.
    """
    (pixels, hashes), (known, known_hashes) = _features(copies), _features(originals)
    scores = np.bitwise_count(hashes[:, None] ^ known_hashes) + 32 * (1 - pixels @ known.T)
    labels, signers = (originals.truth[key].to_numpy() for key in ("label", "signer"))
    scores[copies.truth["label"].to_numpy()[:, None] != labels] = np.inf
    best = scores.argmin(axis=1)
    rivals = np.where(signers[best, None] == signers, np.inf, scores)
    found = originals.truth[best].select(source_id="source", signer_id="signer")
    return _judged(copies, found.with_columns(margin=rivals.min(axis=1) - scores.min(axis=1)))


def _judged(copies: Case, found: pl.DataFrame) -> pl.DataFrame:
    """An abstention counts as wrong."""
    return copies.truth.select(
        "edit",
        traced=found["source_id"].is_not_null(),
        photo=pl.col("source").eq_missing(found["source_id"]),
        signer=pl.col("signer").eq_missing(found["signer_id"]),
        margin=found["margin"],
    )


def _by_edit(judged: pl.DataFrame) -> pl.DataFrame:
    overall = judged.with_columns(edit=pl.lit("overall"))
    rows = pl.concat([judged.sort("edit"), overall]) if judged["edit"].n_unique() > 1 else judged
    return rows.group_by("edit", maintain_order=True).agg(pl.col("photo", "signer").mean())


def _surest(judged: pl.DataFrame, coverage: float) -> str:
    """The right photograph, among the share of copies with the widest margin."""
    surest = judged.sort("traced", "margin", descending=True, maintain_order=True)
    return percent(surest.head(round(coverage * len(judged))).select(pl.mean("photo")).item())


def report_tracing(title: str, case: Case) -> None:
    copies, originals = case.where(~_IS_ORIGINAL), case.where(_IS_ORIGINAL)
    ours, papers = _ours(copies, originals), _papers(copies, originals)
    both = _by_edit(ours).join(_by_edit(papers), on="edit", maintain_order="left")
    print_table(
        f"trace, {title}",
        ["Edit", "Right photo", "Right signer", "Paper's: photo", "Paper's: signer"],
        [[edit, *map(percent, shares)] for edit, *shares in both.rows()],
    )
    print_table(
        f"The right photo among the widest margins, {title}",
        ["Coverage", "trace", "Paper's"],
        [[f"{c:.0%}", _surest(ours, c), _surest(papers, c)] for c in (0.9, 0.8, 0.7, 0.5)],
    )
    withheld = pl.concat(
        _ours(copies.where(pl.col("signer") == each), originals.where(pl.col("signer") != each))
        for each in case.truth["signer"].unique().sort()
    )
    abstained = percent(1 - withheld["traced"].sum() / len(withheld))
    print(f"\nWith each signer's photos withheld in turn, trace abstains on {abstained}.")
