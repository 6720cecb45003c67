import sys
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score
from sklearn.neighbors import KNeighborsClassifier

from datakit import media
from datakit.augment import AugmentSettings, augment
from datakit.baselines import Model, Prediction
from datakit.baselines.model import SeedPrediction
from datakit.errors import InputError
from datakit.evaluation import (
    EvaluateSettings,
    LadderSettings,
    NotScorable,
    TransferSettings,
    compare,
    evaluate,
    ladder,
    transfer,
)
from datakit.evaluation.analyses.evaluate import score_table, write_evaluation
from datakit.evaluation.analyses.ladder import ladder_table
from datakit.evaluation.analyses.transfer import transfer_table
from datakit.evaluation.protocols import Round, plan_splits, unit_codes
from datakit.splits import SplitSettings, freeze, open_manifest
from datakit.splits.versions.record import VersionRecord

KNN = EvaluateSettings(models=("knn",))
SPLIT = pl.col("split")


def test_the_score_is_what_scikit_learn_gets_from_train_and_test_alone(by_signer):
    train, test = (by_signer.filter(name == SPLIT) for name in ("train", "test"))
    known, asked = (media.load_pixels(m, 28).reshape(len(m), -1) / 255 for m in (train, test))
    truth = test.samples["label"].to_numpy()
    said = KNeighborsClassifier(1).fit(known, train.samples["label"].to_numpy()).predict(asked)

    result = evaluate(by_signer, KNN)

    scores = result.scores["knn"]
    assert scores.macro_f1 == pytest.approx(f1_score(truth, said, average="macro"), abs=1e-6)
    assert scores.accuracy == pytest.approx(accuracy_score(truth, said), abs=1e-6)
    assert sum(label.errors for label in scores.labels) == (truth != said).sum() > 0
    assert dict(result.predictions["sample_id", "prediction"].rows()) == dict(
        zip(test.samples["sample_id"], said, strict=True)
    )
    assert "Neither trained on nor tested on: val." in result.notes
    assert result.design.unit == ("signer_id",)
    assert "too few" in scores.interval.caveat


def test_folds_test_every_row_once_and_report_the_pooled_score_and_the_spread(in_folds):
    result = evaluate(in_folds, KNN)
    rows, scores = result.predictions, result.scores["knn"]
    assert sorted(rows["sample_id"]) == sorted(in_folds.samples["sample_id"])
    by_fold = [
        f1_score(fold["label"], fold["prediction"], average="macro")
        for fold in rows.partition_by("fold")
    ]
    pooled = f1_score(rows["label"], rows["prediction"], average="macro")
    expected = pooled, np.mean(by_fold), np.std(by_fold, ddof=1)
    assert (scores.macro_f1, scores.fold_mean, scores.fold_sd) == pytest.approx(expected, abs=1e-5)


def test_the_drop_from_a_leaky_split_to_a_clean_one_has_an_interval_over_signers(by_copy, in_folds):
    leaky, clean = evaluate(by_copy, KNN), evaluate(in_folds, KNN)
    assert leaky.design.shared == {"source_id": 1, "signer_id": 1}
    assert clean.design.shared == {"source_id": 0, "signer_id": 0}
    drop = compare(leaky, clean)
    assert drop.first == 1
    assert drop.interval.estimate == pytest.approx(1 - clean.scores["knn"].macro_f1, abs=2e-6)
    assert (drop.interval.groups, drop.interval.low > 0) == (6, True)
    assert compare(clean, clean).interval.high == 0


@pytest.mark.parametrize(
    "shape", [{"folds": 3}, {"ratios": {"train": 0.66, "val": 0.17, "test": 0.17}}]
)
def test_only_training_rows_derivatives_are_trained_on_and_none_is_tested_on(
    drawn, tmp_path, shape
):
    freeze(
        drawn.filter(pl.col("copy") == 0), tmp_path / "v", SplitSettings(by=["signer_id"], **shape)
    )
    version = open_manifest(tmp_path / "v")
    augment(tmp_path / "v", tmp_path / "more" / "samples.parquet", AugmentSettings(copies=2))
    augmented = open_manifest(tmp_path / "more" / "samples.parquet")

    plan = plan_splits(augmented, KNN)
    for each in plan.rounds:
        train, test = plan.manifest.samples[each.train], plan.manifest.samples[each.test]
        assert test["parent_id"].is_null().all()
        assert not set(train["signer_id"]) & set(test["signer_id"])
        assert (len(train), train["parent_id"].null_count()) == (144, 48)
    design = evaluate(augmented, KNN).design
    assert design.fingerprint == version.record(VersionRecord).fingerprint


def test_a_derivative_follows_its_parent_whatever_its_own_split_says(by_signer, edit):
    tested = by_signer.filter(SPLIT == "test")
    strays = edit(
        tested,
        parent_id="sample_id",
        sample_id=pl.col("sample_id") + "+",
        media_root=pl.lit("derived"),
        split=pl.lit("train"),
    )
    both = by_signer.with_samples(pl.concat([by_signer.samples, strays.samples]))
    assert evaluate(both, KNN).scores == evaluate(by_signer, KNN).scores


def test_shuffled_labels_score_at_chance(draw_dataset, tmp_path, edit, small):
    easy = draw_dataset(tmp_path, signers=5, photos=20, copies=1, personal=0)
    easy = edit(easy, split=pl.col("signer_id").str.replace("s", "fold"))
    settings = EvaluateSettings(model=small)
    assert evaluate(easy, settings).scores["pixel-svm"].macro_f1 > 0.9
    shuffled = evaluate(edit(easy, label=pl.col("label").shuffle(0)), settings)
    assert len(shuffled.scores) == 3
    for scores in shuffled.scores.values():
        # Three standard errors of a share of 0.25 in 400 rows.
        assert scores.macro_f1 == pytest.approx(0.25, abs=0.065)


@pytest.mark.parametrize("models", [("knn", "pixel-svm", "hog-svm"), ("cnn",)])
def test_changing_the_test_rows_changes_no_fitted_model(
    by_signer, tmp_path, edit, files_in, small, models
):
    if "cnn" in models:
        pytest.importorskip("torch")
    settings = EvaluateSettings(
        models=models,
        model=small.model_copy(update={"seeds": (1,), "epochs": 2, "width": 4}),
        select={"dropout": (0.1, 0.5)} if "cnn" in models else {"c": (0.001, 1)},
        inner_folds=2,
        max_train=90,
        save_models=True,
    )

    def fitted(manifest, name):
        write_evaluation(evaluate(manifest, settings), tmp_path / name)
        return files_in(tmp_path / name / "models")

    # Other pixels, other labels and fewer rows in the test split, which now holds val's images.
    changed = edit(
        by_signer.filter(SPLIT != "test").filter((SPLIT == "train") | (pl.col("photo") > 0)),
        split=SPLIT.replace("val", "test"),
        label=pl.when(SPLIT == "val").then(pl.col("label").reverse()).otherwise("label"),
    )
    before = fitted(by_signer, "before")
    assert len(before) == len(models)
    assert fitted(changed, "after") == before
    fewer = fitted(by_signer.filter(pl.col("signer_id") != "s0"), "fewer")
    assert all(fewer[name] != before[name] for name in before)


def test_row_order_changes_nothing(in_folds, small):
    settings = EvaluateSettings(model=small, max_train=100, max_folds=3)
    shuffled = in_folds.with_samples(in_folds.samples.sample(fraction=1, shuffle=True, seed=1))
    first, second = evaluate(in_folds, settings), evaluate(shuffled, settings)
    assert first.model_dump() == second.model_dump()
    assert first.predictions.equals(second.predictions)
    assert "Only 3 of the 6 folds were tested on." in first.notes


@given(st.lists(st.integers(0, 5), min_size=2, max_size=200), st.integers(6, 200))
def test_a_smaller_training_set_keeps_every_label_in_proportion(labels, size):
    labels = np.array(labels)
    kept = (
        Round("", np.arange(len(labels)), np.arange(0)).with_train_size(size, labels, seed=0).train
    )
    assert len(set(kept)) == len(kept) == min(size, len(labels))
    assert set(labels[kept]) == set(labels)
    expected = np.bincount(labels) * len(kept) / len(labels)
    assert np.abs(np.bincount(labels[kept]) - expected).max() < 6


class Spy(Model):
    """Memorises when c is 1, and otherwise always answers the first class."""

    tunable = ("c",)

    def learn(self, features, targets, groups):
        self.known, self.targets = features.reshape(len(features), -1).astype(float), targets
        sys.modules["spies"].fits.append(len(set(groups)))

    def infer(self, features):
        asked = features.reshape(len(features), 1, -1)
        nearest = self.targets[((asked - self.known) ** 2).sum(axis=2).argmin(axis=1)]
        return np.eye(len(self.classes), dtype=np.float32)[nearest * (self.settings.c == 1)]


class Ensemble(Spy):
    def predict_features(self, features):
        said = super().predict_features(features)
        good = SeedPrediction(25, said.labels, said.probabilities, collapsed=False)
        bad = SeedPrediction(37, said.labels * 0, said.probabilities, collapsed=True)
        return Prediction(said.labels, said.probabilities, (good, bad))


class Peeking(Spy):
    def extract(self, pixels):
        return pixels - pixels.mean(axis=0)


class Scaling(Spy):
    def extract(self, pixels):
        return pixels / pixels.std()


class Cut(Spy):
    def extract(self, pixels):
        return pixels > 100 * self.settings.c


@pytest.fixture
def spies(monkeypatch):
    module = SimpleNamespace(
        fits=[], **{kind.__name__: kind for kind in (Spy, *Spy.__subclasses__())}
    )
    monkeypatch.setitem(sys.modules, "spies", module)
    return module


def test_selection_holds_out_whole_training_signers_and_takes_the_best(by_signer, spies, small):
    settings = EvaluateSettings(models=("spies:Spy",), model=small, select={"c": ("0.1", "1", "5")})
    (fold,) = evaluate(by_signer, settings).scores["spies:Spy"].folds
    assert fold.selected == {"c": 1.0}
    assert spies.fits == [2] * 9 + [3]


def test_each_seed_is_shown_and_a_collapsed_one_is_flagged(by_copy, spies, small):
    settings = EvaluateSettings(models=("spies:Ensemble",), model=small.model_copy(update={"c": 1}))
    result = evaluate(by_copy, settings)
    good, bad = result.scores["spies:Ensemble"].seeds
    assert (good.macro_f1, good.collapsed, bad.macro_f1, bad.collapsed) == (1, (), 0.1, ("test",))
    assert "10.00 collapsed" in score_table(result).markdown()
    assert "seed 37 collapsed in test" in result.notes[-1]


def test_the_ladder_and_a_transfer_show_each_seed_too(by_copy, spies, small):
    given = {"models": ("spies:Ensemble",), "model": small.model_copy(update={"c": 1})}
    climbed = ladder(by_copy, LadderSettings(rungs=("published",), **given))
    assert "| 10.00 collapsed |" in ladder_table(climbed).markdown()
    moved = transfer(by_copy, by_copy, TransferSettings(crops=("full",), control=None, **given))
    assert "| 25.00 collapsed |" in transfer_table(moved).markdown()


@pytest.mark.parametrize("name", ["spies:Peeking", "spies:Scaling"])
def test_features_that_look_at_other_rows_are_refused(by_signer, spies, small, name):
    with pytest.raises(InputError, match="test rows would shape"):
        evaluate(by_signer, EvaluateSettings(models=(name,), model=small))


def test_a_setting_that_would_change_the_features_cannot_be_selected(by_signer, spies, small):
    settings = EvaluateSettings(models=("spies:Cut",), model=small, select={"c": (0.1, 1)})
    with pytest.raises(InputError, match="select varies c, which changes the features"):
        evaluate(by_signer, settings)


def test_a_setting_that_no_model_reads_is_refused(by_signer):
    with pytest.raises(InputError, match="none of knn reads"):
        evaluate(by_signer, EvaluateSettings(models=("knn",), select={"c": (1, 2)}))


def in_test(value):
    return pl.when(SPLIT == "test").then(pl.lit(value)).otherwise("label")


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ({"split": None}, "It has no split"),
        ({"split": SPLIT.replace("test", "val")}, "no test part, only train, val"),
        ({"split": SPLIT.replace("train", "val")}, "no training part"),
        ({"label": None}, "training rows have no label"),
        ({"label": in_test(None)}, "72 of its 72 test rows have no label"),
        ({"label": None, "labels": pl.lit(["A", "B"])}, "have several labels"),
        ({"label": in_test("Z")}, "No test label occurs in training: Z"),
        ({"label": pl.lit("A")}, "fewer than two labels"),
        ({"sha256": None}, "without their images"),
    ],
)
def test_data_that_cannot_be_scored_gets_the_reason(by_signer, edit, columns, reason):
    with pytest.raises(NotScorable, match=reason):
        evaluate(edit(by_signer, **columns), KNN)


def test_labels_on_one_side_and_rows_without_one_are_named(by_signer, edit):
    label = pl.col("label")
    uneven = by_signer.filter(
        ~((SPLIT == "train") & (label == "A")), ~((SPLIT == "test") & (label == "B"))
    )
    uneven = edit(uneven, label=pl.when((SPLIT != "train") | (pl.col("copy") > 0)).then(label))
    notes = evaluate(uneven, KNN).notes
    assert "Absent from training, so wrong in 18 rows: A." in notes
    assert "Absent from the test rows: B." in notes
    assert "Left out for lack of a single label: 27 training rows." in notes


def test_validation_is_scored_only_when_named(by_signer):
    result = evaluate(by_signer, EvaluateSettings(models=("knn",), test="val"))
    assert set(result.predictions["signer_id"]) == {"s3"}
    with pytest.raises(InputError, match="both trained on and tested on"):
        evaluate(by_signer, EvaluateSettings(test="train"))


def test_samples_that_were_set_aside_play_no_part(by_signer, edit):
    aside = pl.col("signer_id").is_in(["s0", "s5"])
    result = evaluate(
        edit(by_signer, excluded_reason=pl.when(aside).then(pl.lit("withdrawn"))), KNN
    )
    assert result.scores == evaluate(by_signer.filter(~aside), KNN).scores


def test_exact_copies_across_the_split_are_counted_without_any_key(by_signer, edit):
    copies = edit(
        by_signer.filter(pl.col("signer_id") == "s0"),
        sample_id=pl.col("sample_id") + "+",
        split=pl.lit("test"),
    )
    both = by_signer.with_samples(pl.concat([by_signer.samples, copies.samples]))
    result = evaluate(edit(both, signer_id=None, source_id=None), KNN)
    assert "Exact copies of training images: 36 test rows." in result.notes
    assert "No group key is known" in score_table(result).markdown()


def test_the_true_labels_rank_gains_nothing_from_ties_or_from_being_unseen(by_signer, spies, small):
    without_d = by_signer.filter((SPLIT != "train") | (pl.col("label") != "D"))
    rows = evaluate(
        without_d, EvaluateSettings(models=("spies:Spy", "knn"), model=small)
    ).predictions
    ranks = dict(rows.filter(model="spies:Spy")["label", "rank"].unique().rows())
    assert ranks == {"A": 1, "B": 3, "C": 3, "D": 4}
    assert rows.filter(model="knn")["rank"].is_null().all()


def test_one_signer_who_crosses_does_not_make_the_rows_of_the_others_independent(drawn, edit):
    signer, photo = pl.col("signer_id"), pl.col("photo")
    tested = signer.is_in(["s3", "s4", "s5"]) | ((signer == "s2") & (photo == 0))
    split = pl.when(tested).then(pl.lit("test")).otherwise(pl.lit("train"))
    result = evaluate(edit(drawn, split=split), KNN)
    assert result.design.shared["signer_id"] == 0.1
    assert (result.design.unit, result.scores["knn"].interval.groups) == (("signer_id",), 4)


def test_a_key_that_training_rows_lack_is_not_called_kept_apart(by_copy, edit):
    result = evaluate(edit(by_copy, signer_id=pl.when(SPLIT == "test").then("signer_id")), KNN)
    assert "signer_id" not in result.design.shared
    assert result.scores["knn"].interval.groups == 6
    assert "not known on both sides: signer_id" in score_table(result).markdown()


def test_a_derivative_of_a_derivative_is_in_its_grandparents_unit(drawn):
    rows = drawn.samples.head(4).with_columns(
        sample_id=pl.Series(list("abcd")), parent_id=pl.Series([None, "a", "b", None])
    )
    assert unit_codes(rows, ()).tolist() == [0, 0, 0, 1]


def test_a_model_that_holds_images_is_saved_only_if_it_is_named(by_signer, small):
    unnamed = evaluate(by_signer, EvaluateSettings(model=small, save_models=True))
    assert list(unnamed.fitted) == ["pixel-svm", "hog-svm"]
    assert any(note.startswith("Not saved") for note in unnamed.notes)
    assert list(evaluate(by_signer, EvaluateSettings(models=["knn"], save_models=True)).fitted)
