import json
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest


@pytest.fixture
def run(datakit, tmp_path):
    def slices(rows, *options, **sides):
        for name, table in {"p": rows, **sides}.items():
            pl.DataFrame(table).write_csv(tmp_path / f"{name}.csv")
        joins = [word for name in sides for word in ("--join", tmp_path / f"{name}.csv")]
        return datakit("slices", tmp_path / "p.csv", *joins, *options)

    return slices


def test_it_finds_a_gap_and_shows_signers_beside_rows(run, unfair):
    (gap,) = run(unfair, "--by", "group", "--json").json["gaps"]
    assert gap["significant"] is True
    assert (gap["value"], gap["rows"], gap["signers"]) == ("left", [250, 300], [5, 6])
    assert gap["parity"]["estimate"] == pytest.approx(0.436 / (5 / 6), abs=1e-5)
    assert "left against right" in run(unfair, "--by", "group").stdout


def test_top_k_comes_from_numbered_columns_or_from_ranks(run):
    truth = {"signer": ["a"] * 4, "y_true": [1, 5, 10, 11]}
    numbered = {f"top{k}": [k] * 4 for k in range(1, 11)}
    ranked = {"y_pred": [1] * 4, "rank": truth["y_true"]}
    for guesses in (numbered, ranked):
        (found,) = run(truth | guesses, "--json").json["overall"]
        assert [found[name]["estimate"] for name in ("score", "top5", "top10")] == [0.25, 0.5, 0.75]


@pytest.mark.parametrize("labels", [["007", "100", "8"], ["Up", "100", "8"]])
def test_a_prediction_is_right_in_another_spelling(run, labels):
    guesses = [labels[0].lstrip("0").lower(), "100.0", "100"]
    (found,) = run({"label": labels, "prediction": guesses}, "--json").json["overall"]
    assert found["score"]["estimate"] == pytest.approx(2 / 3)


def test_labels_that_differ_in_case_stay_apart(run):
    report = run({"label": ["Я", "я"], "prediction": ["я", "я"]}, "--json").json
    assert report["overall"][0]["score"]["estimate"] == 0.5


def test_models_are_scored_apart_but_a_camera_model_is_a_property(run, unfair):
    rows = unfair.with_row_index("sample_id")
    two = pl.concat([rows.with_columns(model=pl.lit(name)) for name in ("cnn", "knn")])
    assert [gap["model"] for gap in run(two, "--by", "group", "--json").json["gaps"]] == [
        "cnn",
        "knn",
    ]
    cameras = rows.with_columns(model=pl.col("sample_id") % 2)
    assert [each["rows"] for each in run(cameras, "--json").json["overall"]] == [550]


def test_any_score_is_averaged_with_weights(run):
    rows = {"signer_id": [*"abc"], "letters": [1.0, 0.5, 0.0], "length": [6, 2, 2]}
    report = run(rows, "--score", "letters", "--weight", "length", "--json").json
    score = report["overall"][0]["score"]
    assert (score["low"], score["estimate"], score["high"]) == (0, 0.7, 1)


def test_numbers_are_read_as_people_type_them_or_refused(run, unfair):
    def correlate(cells):
        rows = unfair.with_columns(x=pl.Series(cells * 110))
        return run(rows, "--feature", "x", "--json")

    (plain,) = correlate(["0.5", "1.25", "2", "3", None]).json["correlations"]
    assert correlate(["0,5", "1,25", " 2", "３", "#N/A"]).json["correlations"] == [plain]
    slip = correlate(["0.5", "1.25", "2", "3", "about 4"])
    assert slip.exit_code == 2 and "about 4" in slip.stdout + slip.stderr


def test_side_tables_join_and_say_why_keys_do_not(run):
    rows = {"signer_id": ["7", "P8", "9", "12"], "label": [*"abcd"], "prediction": [*"abca"]}
    people = {"Participant ID": ["007", "p8", "P9"], "hand": ["left", "right", "left"]}
    lexicon = {"EntryID": ["a", "b_1", "b_2"], "frequency": [1, 2, 3]}
    report = run(rows, "--by", "hand", "--json", people=people, lexicon=lexicon).json
    sizes = [(each["value"], each["rows"]) for each in report["slices"]]
    assert sizes == [("left", 1), ("right", 1), (None, 2)]
    causes = {
        key: u["cause"] for j in report["joins"] for u in j["unmatched"] for key in u["examples"]
    }
    assert "prefix" in causes["9"] and "variants" in causes["b"]
    assert causes["12"] == causes["c"] == "not in the table"


def test_without_predictions_it_describes_the_data(run, unfair):
    report = run(unfair.drop("prediction"), "--by", "group", "--json").json
    parts = [(part["value"], part["rows"], part["signers"]) for part in report["composition"]]
    assert parts == [("all", 550, 11), ("left", 250, 5), ("right", 300, 6)]
    assert report["composition"][0]["rows_by_label"]["3"] == (unfair["label"] == 3).sum()


def test_results_are_written_and_text_stays_text(run, unfair, tmp_path):
    markup = "<script>$x$|[b]"
    rows = unfair.with_columns(pl.col("group").replace("left", markup))
    outcome = run(rows, "--by", "group", "--out", tmp_path / "out")
    assert markup in outcome.stdout
    assert json.loads((tmp_path / "out/slices.json").read_text())["gaps"][0]["value"] == markup
    assert "<script>" not in (tmp_path / "out/slices.md").read_text().replace("\\<", "")
    assert markup in "".join(ElementTree.parse(tmp_path / "out/slices.svg").getroot().itertext())


@pytest.mark.parametrize(
    ("change", "options", "sides", "message"),
    [
        ({}, ["--by", "grop"], {}, "Did you mean group"),
        ({}, ["--z", "group"], {}, "plain numbers"),
        ({"prediction": pl.lit("cat")}, [], {}, "both as names"),
        ({}, [], {"side": {"signer_id": ["left0"] * 2, "age": [1, 2]}}, "one row for each"),
        ({}, [], {"side": {"signer_id": ["nobody"], "age": [1]}}, "Spell the keys alike"),
        ({}, [], {"side": {"who": ["left0"], "age": [1]}}, "Name both columns"),
    ],
)
def test_bad_input_names_the_file_and_the_remedy(run, unfair, change, options, sides, message):
    outcome = run(unfair.with_columns(**change), *options, **sides)
    assert outcome.exit_code == 2
    assert message in outcome.stderr
    assert ("side.csv" if sides else "p.csv") in outcome.stderr


def test_wlasl_predictions_join_their_signers_and_asl_lex(datakit, real_data):
    report = datakit(
        *("slices", real_data / "wlasl/wlasl100_test_predictions.csv", "--by", "LexicalClass"),
        *("--join", real_data / "wlasl/asl100.json"),
        *("--join", real_data / "asl-lex/signdata.csv.gz", "--json"),
    ).json
    (overall,), (signers, lexicon) = report["overall"], report["joins"]
    assert (overall["rows"], overall["signers"], overall["top10"]) == (161, 32, None)
    assert overall["top5"]["estimate"] == pytest.approx(27 / 161, abs=1e-6)
    assert (signers["matched_rows"], signers["respelled"][0]["cause"]) == (161, "leading zeros")
    assert lexicon["matched_rows"] + sum(each["rows"] for each in lexicon["unmatched"]) == 161


def test_figures_show_the_score_by_each_feature_and_count_each_sample_once(run, unfair, tmp_path):
    hit = pl.col("label") == pl.col("prediction")
    rows = unfair.with_columns(blur=pl.int_range(pl.len()) ** 0.5, complexity=pl.col("label") // 4)
    both = pl.concat(rows.with_columns(model=pl.lit(name)) for name in ("a", "b"))
    for _ in range(2):
        run(both, "--feature", "blur", "--feature", "complexity", "--out", tmp_path / "out")
    report = json.loads((tmp_path / "out/slices.json").read_text())
    blur, complexity, *_ = report["trends"]
    assert (blur["unit"], len(blur["units"]), complexity["unit"]) == ("signer", 11, "label")
    assert [dot["rows"] for dot in blur["deciles"]] == [55] * 10
    scores = rows.group_by("complexity").agg(hit.mean()).sort("complexity")["label"].to_list()
    found = [dot["score"]["estimate"] for dot in complexity["deciles"]]
    assert found == pytest.approx(scores, abs=1e-6)
    line = np.polyfit(rows["blur"], rows.select(hit).to_series(), 1)
    x, y = np.transpose(blur["line"])
    assert y == pytest.approx(np.polyval(line, x), abs=1e-5)
    assert sum(report["histograms"][0]["rows"]) == len(rows)
    assert report["histograms"][1]["edges"] == [-0.5, 0.5, 1.5, 2.5]
    for name in ("scatter", "histograms"):
        figure = ElementTree.parse(tmp_path / f"out/slices-{name}.svg").getroot()
        assert "complexity" in "".join(figure.itertext())
