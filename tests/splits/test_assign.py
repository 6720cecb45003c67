from itertools import product

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from datakit import ingest
from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.splits import NoHonestSplit, SplitSettings, assign
from datakit.splits.summary import imbalance


def deal(rows, **settings):
    return assign(Manifest(rows), SplitSettings(**settings)).samples


def sizes(samples):
    return dict(samples["split"].value_counts().iter_rows())


def signers_in(samples, split):
    return set(samples.filter(split=split)["signer_id"])


def test_equal_signers_are_dealt_in_the_ratios(takes, splits_of):
    dealt = deal(takes(10), ratios={"train": 0.6, "val": 0.2, "test": 0.2})
    assert sizes(dealt) == {"train": 36, "val": 12, "test": 12}
    assert all(len(found) == 1 for found in splits_of(dealt).values())


def test_the_seed_decides_and_row_order_does_not(takes):
    rows = takes(12)
    shuffled = rows.sample(fraction=1, shuffle=True, seed=1)
    assert deal(shuffled, folds=3)["sample_id"].equals(shuffled["sample_id"])
    assert deal(shuffled, folds=3).sort("sample_id").equals(deal(rows, folds=3).sort("sample_id"))
    assert not deal(rows, folds=3).equals(deal(rows, folds=3, seed=1))


@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_what_trying_everything_finds(seed):
    # Equal sizes, so that the labels alone decide among the even splits.
    labels = np.random.default_rng(seed).integers(0, 4, (9, 12))
    rows = pl.DataFrame({"signer_id": np.repeat(np.arange(9), 12), "label": labels.ravel()})
    counts = np.array([np.bincount(each, minlength=4) for each in labels])
    shares = counts / counts.sum(axis=0)
    even = (folds for folds in product(range(3), repeat=9) if folds.count(0) == folds.count(1) == 3)
    best = min((np.eye(3)[list(folds)].T @ shares).std(axis=0).mean() for folds in even)
    assert imbalance(deal(rows, folds=3)) == pytest.approx(best)


def test_keys_join_through_chains(takes, edited, splits_of):
    rows = takes(10).with_columns(source_id="sample_id")
    rows = edited(edited(rows, "1-A0", source_id="0-A0"), "2-B0", source_id="1-B0")
    for seed in range(3):
        found = splits_of(deal(rows, folds=3, seed=seed))
        assert found["0"] == found["1"] == found["2"]


def test_a_random_split_is_stratified_exact_and_keeps_copies_together(takes, edited, splits_of):
    rows = takes(1, labels="ABCDEFGHIJKLMNOPQRSTUVWXY", repeats=4)
    assert sizes(deal(rows, leaky=True)) == {"train": 80, "test": 20}
    halves = deal(rows, by=[], leaky=True, folds=2)
    assert imbalance(halves) == 0
    copies = deal(edited(rows, "A", key="label", sha256="0" * 64), leaky=True, folds=2)
    assert len(splits_of(copies, "label")["A"]) == 1
    blanks = edited(rows, "A", key="label", pixel_sha256="0" * 64, blank=True)
    assert len(splits_of(deal(blanks, leaky=True, folds=2), "label")["A"]) == 2


def test_derivatives_stay_with_an_ancestor_through_one_that_is_set_aside(takes, edited):
    rows = edited(takes(2), "0-A1", parent_id="0-A0", excluded_reason="blurred")
    rows = edited(rows, "1-A0", parent_id="0-A1")
    for seed in range(5):
        dealt = dict(deal(rows, by="sample_id", folds=3, seed=seed)["sample_id", "split"].rows())
        assert dealt["0-A0"] == dealt["1-A0"] and dealt["0-A1"] is None


def test_further_columns_are_balanced(takes):
    number = pl.col("signer_id").cast(int)
    rows = takes(40, repeats=1).with_columns(hand=number < 4, age=(number + 18).cast(pl.String))
    dealt = deal(rows, folds=4, balance=["Hand", "age"])
    assert dealt.filter("hand")["split"].n_unique() == 4
    assert imbalance(dealt.with_columns(label=number // 4)) == 0


def test_several_labels_to_a_sample_are_balanced():
    lists = [["a", "b"], ["a", "b"], ["c"], ["c"], [], None]
    dealt = deal(pl.DataFrame({"labels": lists, "signer_id": list("uvwxyz")}), folds=2)
    assert imbalance(dealt) == 0


def test_leave_one_signer_out(takes, splits_of):
    found = splits_of(deal(takes(4), leave_one_out=True))
    assert found == {str(number): {f"fold{number}"} for number in range(4)}


def test_pins_and_a_least_number_of_signers(takes):
    dealt = deal(
        takes(10),
        pin={"test": {"signer_id": [3]}, "train": {"signer_id": "04"}},
        min_signers={"test": 4},
    )
    assert len(signers_in(dealt, "test")) == 4
    assert "3" in signers_in(dealt, "test") and "4" in signers_in(dealt, "train")


def test_a_signer_with_a_rare_label_is_trained_on(takes):
    rows = pl.concat([takes(5), *(takes([n], labels=[f"rare{n}"], repeats=1) for n in range(4))])
    assert signers_in(deal(rows), "test") == {"4"}


def test_rare_labels_can_be_set_aside_instead(takes):
    rows = pl.concat([takes(5), *(takes([n], labels=[f"rare{n}"], repeats=1) for n in range(5))])
    with pytest.raises(NoHonestSplit, match=r"(?s)train lacks rare\d.*--rare-labels set-aside"):
        deal(rows)
    aside = deal(rows, rare_labels="set-aside").drop_nulls("excluded_reason")
    assert aside.height == 1 and aside["label"][0].startswith("rare") and aside["split"][0] is None


def test_test_signers_cover_all_labels_together_or_each(takes):
    partial = [takes([f"p{n}"], labels="ABC"[n % 3], repeats=6) for n in range(6)]
    together = deal(pl.concat(partial), cover="test")
    assert set(together.filter(split="test")["label"]) == set("ABC")
    each = deal(pl.concat([*partial, takes(3)]), complete_signers="test", min_signers={"test": 3})
    assert signers_in(each, "test") == {"0", "1", "2"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"folds": 6}, "6 parts need 6 independent groups"),
        ({"min_signers": {"test": 5}}, "5 signers in test|a sample in each part"),
        ({"by": "label"}, "train lacks"),
        ({"by": "label", "folds": 3}, "Each label lies in one fold"),
        ({"by": "recording_id"}, "No sample has a known recording_id"),
        ({"pin": {"test": {"label": "A"}, "train": {"label": "B"}}}, "must stay together"),
    ],
)
def test_what_cannot_be_had_is_refused(takes, settings, message):
    with pytest.raises(NoHonestSplit, match=message):
        deal(takes(5), **settings)


def test_one_signer_or_no_key_has_no_honest_split(takes):
    with pytest.raises(NoHonestSplit, match="1 of signer_id"):
        deal(takes(1))
    with pytest.raises(NoHonestSplit, match="--by sample_id"):
        deal(takes(4).drop("signer_id"))


@pytest.mark.parametrize("unknown", [None, "-1", " Unknown "])
def test_unknown_signers_are_never_independent_by_default(takes, edited, unknown):
    rows = edited(takes(6), "5", key="signer_id", signer_id=unknown)
    for keys in ({}, {"by": "signer_id"}):
        with pytest.raises(InputError, match=r"signer_id is unknown .* in 6 of 36"):
            deal(rows.with_columns(lineage_id="sample_id"), **keys)
    assert sizes(deal(rows, unknown="set-aside", folds=5))[None] == 6
    assert set(sizes(deal(rows, unknown="independent", folds=6)).values()) == {6}


def test_a_partly_known_key_within_a_complete_one_is_used_where_known(takes, edited, splits_of):
    rows = edited(edited(takes(6), "0-A0", recording_id="r"), "1-A0", recording_id="r")
    found = splits_of(deal(rows, folds=5))
    assert found["0"] == found["1"]


def test_ids_that_look_alike_are_one_group_until_declared_distinct(takes, splits_of):
    rows = takes(["7", "007", "7.0", "P 1", "p1"])
    found = splits_of(deal(rows, folds=2))
    assert found["7"] == found["007"] == found["7.0"] != found["P 1"] == found["p1"]
    assert len(sizes(deal(rows, folds=5, distinct="signer_id"))) == 5


def test_crossed_keys_are_explained_with_the_offer(crossed):
    with pytest.raises(NoHonestSplit) as refusal:
        deal(crossed(6, 10), by=["signer_id", "sentence"], folds=2)
    assert (
        "6 groups of signer_id, joined by 10 groups of sentence (0 spans 6" in refusal.value.cause
    )
    assert "--crossed drop sets 30 samples" in refusal.value.remedy


def test_crossed_keys_drop_the_fewest(crossed, splits_of):
    dealt = deal(crossed(12, 15), by=["signer_id", "sentence"], crossed="drop")
    options = ((a * b, (12 - a) * (15 - b)) for a, b in product(range(1, 12), range(1, 15)))
    most = max(train + test for train, test in options if 0.18 <= test / (train + test) <= 0.28)
    assert dealt["split"].count() == most
    for key in ("signer_id", "sentence"):
        assert all(len(found) == 1 for found in splits_of(dealt, key).values())


def test_a_chain_of_signers_is_cut_in_one_place(takes, edited):
    rows = takes(10).with_columns(lineage_id="sample_id")
    for signer in range(9):
        rows = edited(rows, f"{signer + 1}-A0", lineage_id=f"{signer}-B0")
    assert deal(rows, crossed="drop")["split"].null_count() == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ratios": {"train": 0.8, "test": 0.1}}, "add up to 0.9"),
        ({"ratios": {"train": 1.0, "test": 0.0}}, "above 0"),
        ({"ratios": {"train": 0.5, "test": float("nan")}}, "above 0"),
        ({"ratios": {"a": 0.5, "b": 0.5}}, "give train"),
        ({"ratios": {"train": 0.5, "../x": 0.5}}, "cannot be called"),
        ({"ratios": {"train": 0.5, "test": 0.5}, "folds": 2}, "only one of"),
        ({"by": []}, "leaks"),
        ({"cover": "val"}, "the parts are train, test"),
    ],
)
def test_settings_that_make_no_sense_are_named(settings, message):
    with pytest.raises(ValidationError, match=message):
        SplitSettings(**settings)


@pytest.mark.parametrize(
    ("table", "target"),
    [
        ("slovo/annotations.csv", 0.0511),
        ("wlasl/asl100.json", 0.0469),
        ("wlasl/asl1000.json", 0.0645),
    ],
)
def test_real_tables_reach_the_balance_of_long_annealing(real_data, table, target):
    dealt = assign(
        ingest.read_annotations(real_data / table), SplitSettings(by="signer_id", folds=5)
    )
    assert imbalance(dealt.samples) <= target
    assert min(sizes(dealt.samples).values()) >= 0.169 * len(dealt)


def test_rare_labels_reach_train_among_more_groups_than_the_search_revisits():
    rng = np.random.default_rng(0)
    signers = np.repeat(np.arange(15_000), rng.integers(1, 6, 15_000))
    labels = np.where(rng.random(len(signers)) < 0.03, np.arange(len(signers)), -2)
    dealt = deal(
        pl.DataFrame({"signer_id": signers, "label": labels}), ratios={"train": 50, "test": 50}
    )
    assert set(dealt.filter(split="test")["label"]) == {"-2"}
    assert sizes(dealt)["test"] == pytest.approx(len(signers) / 2, rel=0.01)
