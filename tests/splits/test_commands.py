import polars as pl
import pytest

from datakit.manifest.storage import read_manifest


@pytest.fixture
def table(takes, tmp_path):
    """A table as another tool would write it, with a split that leaks every signer."""

    def write(signers=6, name="annotations.csv"):
        rows = takes(signers).select(clip="sample_id", word="label", who="signer_id")
        subset = (
            pl.when(pl.col("clip").str.ends_with("A0"))
            .then(pl.lit("test"))
            .otherwise(pl.lit("train"))
        )
        rows.with_columns(subset=subset).write_csv(tmp_path / name, separator=";")
        fields = ("sample_id=clip", "label=word", "signer_id=who", "split=subset")
        return [tmp_path / name, *(part for field in fields for part in ("--column", field))]

    return write


def test_a_plain_table_is_frozen_and_grows_with_no_options_repeated(datakit, table, tmp_path):
    out = tmp_path / "split"
    options = [
        "--ratios",
        "train=50,test=50",
        "--seed",
        "4",
        "--pin",
        "test:signer_id=0",
        "--min-signers",
        "test=2",
    ]
    first = datakit("split", *table(), "--out", out, *options, "--json").json
    assert (first["version"], first["keys"], first["splits"]["test"]["samples"]) == (
        "1.0",
        ["signer_id"],
        18,
    )
    assert "Nothing has changed" in datakit("split", *table(), "--out", out).stdout
    assert "12 added" in datakit("split", *table(8), "--out", out).stdout
    refused = datakit("split", *table(8), "--out", out, "--folds", "4")
    assert refused.exit_code == 2 and "--major 2" in refused.stderr
    assert datakit("split", *table(8), "--out", out, "--folds", "4", "--major", "2").exit_code == 0
    assert datakit("split", *table(7), "--out", out).exit_code == 2

    changes = datakit("diff", out / "v1.0.parquet", out / "v1.1.parquet", "--json").json
    assert (changes["added"], changes["moved"], changes["comparable"]) == (12, 0, False)
    said = datakit("diff", out / "v1.1.parquet", out, "--out", tmp_path / "changes.csv").stdout
    assert "Moved: 48" in said and "has seen 24" in said
    assert pl.read_csv(tmp_path / "changes.csv").height == 48


def test_stored_options_hold_until_they_are_reset(datakit, table, tmp_path):
    def settings(*options):
        return datakit("split", *table(), "--out", tmp_path / "split", "--json", *options).json[
            "settings"
        ]

    settings("--cover", "test", "--seed", "3")
    assert settings("--major", "2", "--seed", "4")["cover"] == ["test"]
    assert settings("--major", "3", "--reset")["cover"] == []


def test_the_gate_fails_a_random_split_and_passes_a_disjoint_one(datakit, table, tmp_path):
    for name, options, code in (("random", ["--leaky"], 1), ("signer", [], 0)):
        assert datakit("split", *table(), "--out", tmp_path / name, *options).exit_code == 0
        assert datakit("check", tmp_path / name / "v1.0.parquet").exit_code == code


def test_declared_choices_are_stored_for_the_gate(datakit, takes, tmp_path):
    takes(["7", "07", "-1"]).write_csv(tmp_path / "table.csv")
    options = ["--folds", "3", "--distinct", "signer_id", "--unknown", "independent"]
    frozen = datakit("split", tmp_path / "table.csv", "--out", tmp_path / "split", *options)
    assert "disjoint only where it is known" in frozen.stdout
    assert datakit("check", tmp_path / "split").exit_code == 0


def test_a_repaired_split_can_be_adopted(datakit, table, tmp_path):
    out = tmp_path / "repaired.parquet"
    result = datakit("repair", *table(), "--out", out, "--changes", tmp_path / "why.csv", "--json")
    # Half of label A was in test, so two signers go there: ten samples come, and four leave.
    assert result.json["moved"] == pl.read_csv(tmp_path / "why.csv").height == 14
    frozen = datakit("split", out, "--adopt", "--out", tmp_path / "split", "--json").json
    assert (
        read_manifest(frozen["path"]).samples["split"].equals(read_manifest(out).samples["split"])
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--ratios", "0.8,0.2"], "train=80,test=20"),
        (["--ratios", "train=most,test=0.2"], "ratios.train"),
        (["--folds", "1"], "folds"),
        (["--folds", "3", "--leave-one-out"], "only one of"),
        (["--by", "person"], "no column 'person'"),
        (["--by", "split"], "cannot be a key"),
        (["--pin", "test=3"], "PART:KEY=ID"),
        (["--pin", "test:signer_id=30"], "pinned signer_id 30"),
        (["--balance", "age"], "no column 'age'"),
    ],
)
def test_bad_options_are_named(datakit, table, tmp_path, options, message):
    result = datakit("split", *table(), "--out", tmp_path / "split", *options)
    assert result.exit_code == 2 and message in result.stderr


def test_no_output_lands_on_an_input_or_a_version(datakit, table, tmp_path):
    source, *columns = table()
    out = tmp_path / "split"
    datakit("split", source, *columns, "--out", out)
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    for target in (source, out / "v1.0.parquet", out / "versions.json"):
        assert datakit("split", source, *columns, "--out", target).exit_code == 2
        assert datakit("repair", source, *columns, "--out", target).exit_code == 2
    assert datakit("diff", out, out, "--out", out / "versions.json").exit_code == 2
    assert before == {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}


def test_columns_are_named_by_the_tables_own_headers(datakit, takes, tmp_path):
    table, out = tmp_path / "t.csv", tmp_path / "split"
    takes(4).select("sample_id", "label", Signer="signer_id").write_csv(table)
    options = ["--by", "Signer", "--pin", "test:signer=0", "--ratios", "train=75%,test=25%"]
    assert datakit("split", table, "--out", out, *options, "--json").json["keys"] == ["signer_id"]
    assert datakit("check", out, "--by", "Signer", "--json").json["passed"]


def test_a_column_that_may_name_people_is_suggested(datakit, takes, tmp_path):
    table, hint = tmp_path / "t.csv", "--column signer_id=user_id"
    takes(4).select("sample_id", "label", user_id="signer_id").write_csv(table)
    assert hint in datakit("split", table, "--out", tmp_path / "a").stderr
    assert hint in datakit("split", table, "--out", tmp_path / "b", "--by", "sample_id").stdout
    assert hint not in datakit("split", table, "--out", tmp_path / "c", "--by", "user_id").stdout


def test_a_plain_table_is_compared_with_its_version(datakit, table, tmp_path):
    (file, *columns), out = table(), tmp_path / "split"
    datakit("split", file, *columns, "--out", out)
    found = datakit("diff", file, out, *columns, "--json").json
    assert (found["added"], found["removed"], found["regrouped"]) == (0, 0, 0) and found["moved"]
    assert datakit("diff", out, out, *columns).exit_code == 2
