from itertools import pairwise

import jiwer
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datakit.errors import InputError
from datakit.fingerspelling import ScoreSettings, score_context, score_isolated

WORDS = st.text("abcé ж", max_size=9).map(lambda text: " ".join(text.split()))


def tables(labels, predictions, **columns):
    ids = [str(number) for number in range(len(labels))]
    truth = pl.DataFrame({"sample_id": ids, "label": labels, **columns})
    said = pl.DataFrame(
        {"sample_id": ids, "prediction": predictions},
        dict.fromkeys(["sample_id", "prediction"], pl.String),
    )
    return truth, said.drop_nulls()


@given(st.lists(st.tuples(WORDS.filter(bool), WORDS), min_size=1, max_size=12))
def test_edits_agree_with_jiwer(pairs):
    labels, predictions = map(list, zip(*pairs, strict=True))
    score = score_isolated(*tables(labels, predictions))
    peer = jiwer.process_characters(labels, predictions)
    assert score.letter_accuracy == pytest.approx(1 - peer.cer)
    assert (score.substitutions, score.deletions, score.insertions) == (
        peer.substitutions,
        peer.deletions,
        peer.insertions,
    )
    assert score.samples["score"].to_list() == pytest.approx([1 - jiwer.cer(*p) for p in pairs])
    assert (
        score.confusion.filter(pl.col("label") == pl.col("prediction"))["count"].sum() == peer.hits
    )


def test_a_worked_example():
    score = score_isolated(*tables(["sydney", "al", "perth"], ["sidny", "alberta", None]))
    assert score.letter_accuracy == pytest.approx(1 - (2 + 5 + 5) / 13)
    assert score.clip_accuracy == pytest.approx((4 / 6 - 1.5 + 0) / 3)
    assert (score.substitutions, score.deletions, score.insertions, score.missing) == (1, 6, 5, 1)
    assert ("y", "i", 1) in score.confusion.rows()


def test_case_and_unicode_form_count_for_nothing_unless_asked():
    both = tables(["Zoë", "ΟΔΟΣ", "a-b c"], [" zoe\u0308", "οδοσ", "abc"])
    assert score_isolated(*both).samples["score"].to_list() == [1, 1, 0.6]
    settings = ScoreSettings(keep_case=True, ignore="- ")
    assert score_isolated(*both, settings).samples["score"].to_list() == pytest.approx(
        [2 / 3, 0, 1]
    )


def test_intervals_are_over_signers_and_ignore_row_order():
    signers = np.repeat(np.arange(6), 50)
    said = ["ab" if signer % 2 else "" for signer in signers]
    truth, predictions = tables(["ab"] * 300, said, signer_id=signers)
    by_signer = score_isolated(truth, predictions)
    by_clip = score_isolated(truth.drop("signer_id"), predictions)
    wide, narrow = (score.intervals["letter_accuracy"] for score in (by_signer, by_clip))
    assert (by_signer.resampled, wide.groups, by_clip.resampled) == ("signer", 6, "clip")
    assert wide.low < 0.1 < 0.4 < narrow.low < 0.5
    assert score_isolated(truth.reverse(), predictions).intervals == by_signer.intervals


def test_only_the_test_split_is_scored_and_nothing_that_was_set_aside():
    parts = {"split": ["train", "test", None], "excluded_reason": [None, None, "withdrawn"]}
    both = tables(["ab", "cd", "ef"], ["", "cd", ""], **parts)
    assert score_isolated(*both).letter_accuracy == 1
    assert "Ignored: 2 predictions" in score_isolated(*both).notes[1]
    assert score_isolated(*both, ScoreSettings(split="all")).letter_accuracy == 0.5
    with pytest.raises(InputError, match="no part 'dev'"):
        score_isolated(*both, ScoreSettings(split="dev"))


@pytest.mark.parametrize(
    ("terms", "translation", "found"),
    [
        (["John"], "That is JOHN's hat.", ["john"]),
        (["ann"], "planning", [""]),
        (["newcastle"], "to new castle today", ["new castle"]),
        (["o'brien", "u.s."], "The U.S. met O'Brien.", ["o'brien", "u.s."]),
        (["anna", "ann"], "ann is here", ["", "ann"]),
        (["york", "new york"], "new york, then yorke", ["yorke", "new york"]),
        (["tom"], "", [""]),
        (["やまだ", "nhk"], "やまださんはNHKにいます。", ["やまだ", "nhk"]),
    ],
)
def test_terms_take_whole_words_and_share_none(terms, translation, found):
    truth = pl.DataFrame({"sample_id": "s", "label": terms})
    said = pl.DataFrame({"sample_id": ["s"], "prediction": [translation]})
    assert score_context(truth, said).samples["prediction"].to_list() == found


def test_ignored_characters_still_part_the_words_of_a_translation():
    truth = pl.DataFrame({"sample_id": "s", "label": ["New York", "U.S.", "Perth", "ann"]})
    said = pl.DataFrame({"sample_id": ["s"], "prediction": ["Planning ex-Perth US, New - York."]})
    score = score_context(truth, said, ScoreSettings(ignore=" -."))
    assert score.samples["prediction"].to_list() == ["newyork", "us", "perth", ""]


@given(st.text("abc", min_size=1, max_size=5), st.lists(st.text("abc", min_size=1), max_size=5))
def test_a_lone_term_takes_the_closest_run_of_words(term, words):
    runs = ["", *words, *map(" ".join, pairwise(words))]
    best = max(1 - jiwer.cer(term, run) for run in runs)
    assert score_context(*tables([term], [" ".join(words)])).letter_accuracy == pytest.approx(best)


@pytest.mark.parametrize(
    ("task", "truth", "predictions", "message"),
    [
        ("isolated", "007,ab", "007,a\n7,b", "p.csv: In row 2, sample_id '7' is not in"),
        ("isolated", "1,ab\n2,c", "1,a\n2,a\n1,b", "p.csv: In row 3, sample_id '1' comes a second"),
        ("isolated", "1,ab\n1,c", "1,a", "t.csv: In row 2, sample_id '1' comes a second"),
        ("isolated", "1,ab\n2,", "1,a", "t.csv: In row 2, label has no letter"),
        ("isolated", "1,ab", ",a", "p.csv: In row 1, sample_id is empty"),
        ("context", "1,ab\n1,ab", "1,a", "t.csv: In row 2, sample_id '1' repeats an earlier row"),
    ],
)
def test_a_bad_row_is_named(datakit, tmp_path, task, truth, predictions, message):
    (tmp_path / "t.csv").write_text(f"sample_id,label\n{truth}\n")
    (tmp_path / "p.csv").write_text(f"sample_id,prediction\n{predictions}\n")
    result = datakit("score", task, tmp_path / "t.csv", tmp_path / "p.csv")
    assert result.exit_code == 2
    assert message in result.stderr


def test_the_command_reads_words_that_look_like_gaps_and_writes_its_plot(datakit, tmp_path):
    (tmp_path / "t.csv").write_text(
        "Sample ID;Label;Signer\n1;NA;a\n2;null;b\n3;手$;c\n", "utf-8-sig"
    )
    (tmp_path / "p.csv").write_text("sample_id,prediction\n2,null\n1,NA\n3,\n")
    files = tmp_path / "t.csv", tmp_path / "p.csv"
    result = datakit("score", "isolated", *files, "--out", tmp_path / "out", "--json")
    assert (result.json["letter_accuracy"], result.json["missing"]) == (0.75, 0)
    assert "手" in (tmp_path / "out/letter-confusion.svg").read_text()
    samples = pl.read_csv(tmp_path / "out/sample-scores.csv")
    assert samples["signer_id", "score", "weight"].rows() == [("a", 1, 2), ("b", 1, 4), ("c", 0, 2)]
    assert datakit("score", "isolated", *files, "--out", tmp_path).exit_code == 2
    columns = "--score", "score", "--weight", "weight"
    sliced = datakit("slices", tmp_path / "out/sample-scores.csv", *columns, "--json").json
    assert sliced["overall"][0]["score"]["estimate"] == 0.75


def test_training_rows_are_not_scored_unasked():
    truth = pl.DataFrame({"sample_id": [*"abc"], "label": "ab", "split": ["train", "dev", "val"]})
    said = pl.DataFrame({"sample_id": ["b"], "prediction": ["ab"]})
    assert score_isolated(truth.head(2), said).letter_accuracy == 1
    with pytest.raises(InputError, match="--split"):
        score_isolated(truth, said)


def test_a_letter_is_the_same_in_any_width():
    truth, said = tables(["ann", "ガス", "ㄱㅏ"], ["\uff21\uff2e\uff2e\uff0e", "ｶﾞｽ", "ㄱㅓ"])
    score = score_isolated(truth, said, ScoreSettings(ignore="\uff0e"))
    assert (score.letters, score.samples["score"].to_list()) == (7, [1, 1, 0.5])


@pytest.mark.parametrize("header", ["split", "Subset"])
def test_the_test_split_is_known_by_its_other_names(header):
    truth, said = tables(
        list("abcd"), list("xxcd"), **{header: ["training", "dev", "Test", "test"]}
    )
    score = score_isolated(truth, said)
    assert (score.references, score.letter_accuracy) == (2, 1)
    assert score_isolated(truth, said, ScoreSettings(split="dev")).references == 1


def test_a_list_that_pandas_printed_is_not_taken_for_letters():
    with pytest.raises(InputError, match="is a list"):
        score_isolated(*tables(["ab"], ["['a', 'b']"]))
