"""`datakit check` on tables from other tools, and on published splits."""

import polars as pl
import pytest

pytestmark = pytest.mark.usefixtures("without_great_expectations")

CLEAN = "id,label,signer_id,split\n1,A,p1,train\n2,B,p1,train\n3,A,p2,test\n4,B,p2,test\n"


@pytest.fixture
def check_csv(datakit, tmp_path):
    def run(text, *options):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return datakit("check", tmp_path / "table.csv", *options)

    return run


def failures(result):
    assert result.exit_code == 1
    findings = result.json["reports"][0]["findings"]
    return {f["check"]: f for f in findings if f["status"] == "failed"}


def test_a_clean_table_passes_by_the_keys_that_have_values(check_csv):
    result = check_csv(CLEAN)
    assert (result.exit_code, result.stderr) == (0, "")
    assert "Keys checked: signer_id." in result.stdout
    assert "Unchecked" in result.stdout and "exact copies" in result.stdout


def test_a_leak_is_shown_with_its_group_and_rows(check_csv):
    result = check_csv(CLEAN.replace("4,B,p2", "4,B,p1"))
    assert result.exit_code == 1
    assert "'p1' (train 2, test 1)" in result.stdout and "row 4" in result.stdout


def test_column_names_the_fields(check_csv):
    table = CLEAN.replace("signer_id,split", "Who,Side").replace("train", "a").replace("test", "b")
    assert check_csv(table, "--column", "signer_id=who", "--column", "split=side").exit_code == 0
    assert check_csv(table, "--by", "who", "--column", "split=side").exit_code == 0
    unnamed = check_csv(table)
    assert unnamed.exit_code == 2 and "--column split=HEADER" in unnamed.stderr


def test_a_column_that_looks_like_people_is_suggested_and_never_assumed(check_csv):
    table = CLEAN.replace("signer_id", "patient_id").replace("p2", "p1", 1)
    result = check_csv(table, "--json")
    assert "patient_id" in failures(result)["something-to-check"]["remedy"]
    assert result.json["reports"][0]["crossing"] == ["patient_id"]


@pytest.mark.parametrize(
    ("old", "new", "check"),
    [
        ("4,B,p2,test", "4,B,P1 ,test", "look-alike-ids"),
        ("4,B,p2,test", "4,B,,test", "key-known"),
        ("4,B,p2,test", "4,B,p2,", "placement"),
        ("2,B,p1,train", "2,B,p1,train\n5,B ,p1,train", "label-form"),
        ("4,B,p2,test", "4,C,p2,test", "labels-in-train"),
        ("test", "train", "two-splits"),
    ],
)
def test_reading_mends_no_fault(check_csv, old, new, check):
    assert list(failures(check_csv(CLEAN.replace(old, new), "--json"))) == [check]


def test_flags_waive_what_they_name(check_csv):
    assert check_csv(CLEAN.replace("4,B,p2", "4,B,p01"), "--distinct", "signer_id").exit_code == 0
    assert check_csv(CLEAN.replace("4,B", "4,C"), "--unseen-labels").exit_code == 0
    assert check_csv(CLEAN.replace("4,B,p2", "4,B,p1"), "--allow-leaky").exit_code == 1


def test_a_header_without_rows_fails(check_csv):
    assert "rows" in failures(check_csv(CLEAN.splitlines()[0], "--json"))


@pytest.mark.parametrize(
    ("indices", "failing"),
    [
        ([0, 1, 0, 1], []),
        ([0, 2, 0, 2], ["label-gaps"]),
        ([1, 2, 1, 2], ["label-gaps"]),
        ([0, 1, 1, 2], ["label-index", "label-index"]),
        ([0, 0, 0, 0], ["label-index"]),
    ],
)
def test_a_tables_own_indices_have_no_gaps_or_shifts(datakit, tmp_path, indices, failing):
    table = pl.read_csv(CLEAN.encode()).with_columns(label_index=pl.Series(indices))
    table.write_parquet(tmp_path / "table.parquet")
    findings = datakit("check", tmp_path / "table.parquet", "--json").json["reports"][0]["findings"]
    assert [f["check"] for f in findings if f["status"] == "failed"] == failing


@pytest.mark.parametrize(
    ("name", "content"),
    [("absent.csv", None), ("t.parquet", b"PAR1"), ("t.csv", b""), ("t.png", b"\x89PNG")],
)
def test_unreadable_input_exits_2_and_names_the_file(datakit, tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    result = datakit("check", tmp_path / name, "--json")
    assert result.exit_code == 2 and name in result.stderr and result.json["error"]["remedy"]


def test_a_folder_with_an_unreadable_table_is_not_passed_on_the_others(datakit, tmp_path):
    (tmp_path / "train.csv").write_text("label,signer_id\nA,p1\nB,p1\n")
    (tmp_path / "val.csv").write_text("label,signer_id\nA,p2\nB,p2\n")
    assert datakit("check", tmp_path).exit_code == 0
    (tmp_path / "test.parquet").write_bytes(b"PAR1 cut short")
    result = datakit("check", tmp_path)
    assert result.exit_code == 2 and "test.parquet" in result.stderr


def test_the_projects_params_apply_and_flags_overrule_them(check_csv, tmp_path):
    (tmp_path / "dvc.yaml").touch()
    params = tmp_path / "params.yaml"
    own = "{type: expect_table_row_count_to_be_between, kwargs: {min_value: 5}}"
    params.write_text(f"other: 1\ncheck:\n  expectations: [{own}]\n")
    assert list(failures(check_csv(CLEAN, "--json"))) == ["own"]
    (tmp_path / "lax.yaml").write_text("check: {expectations: []}")
    assert check_csv(CLEAN, "--params", tmp_path / "lax.yaml").exit_code == 0
    (tmp_path / "lax.yaml").write_text("expectations: []")
    assert check_csv(CLEAN, "--params", tmp_path / "lax.yaml").exit_code == 2
    params.write_text("check: {expectation: []}")
    result = check_csv(CLEAN)
    assert result.exit_code == 2 and "params.yaml" in result.stderr


def signers(datakit, path):
    result = datakit("check", path, "--by", "signer_id", "--json")
    return result, result.json["reports"][0]["overlaps"]["signer_id"]


def test_slovo_is_rejected_for_92_shared_signers(datakit, real_data):
    result, found = signers(datakit, real_data / "slovo" / "annotations.csv")
    assert failures(result)["disjoint"]["groups"] == 92
    assert (found["leaked_rows"], found["held_out_rows"]) == (3448, 5100)


def test_wlasl100_is_rejected_for_72_shared_signers(datakit, real_data):
    result, found = signers(datakit, real_data / "wlasl" / "asl100.json")
    assert failures(result)["disjoint"]["groups"] == 72
    assert {(p["first"], p["second"]): p["groups"] for p in found["pairs"]}["train", "test"] == 52


@pytest.mark.parametrize(("path", "people"), [("autsl", 43), ("asl-citizen/videos.csv.gz", 52)])
def test_autsl_and_asl_citizen_pass(datakit, real_data, path, people):
    result, found = signers(datakit, real_data / path)
    assert (result.exit_code, found["groups"], found["shared_groups"]) == (0, people, 0)


def test_the_schema_is_not_built_again_for_each_column(datakit, tmp_path, monkeypatch):
    columns = {"signer_id": ["a", "b"], "split": ["train", "test"]}
    pl.DataFrame(columns | {f"c{n}": [n, 1] for n in range(300)}).write_csv(tmp_path / "wide.csv")
    built, schema = [], pl.DataFrame.schema.fget
    monkeypatch.setattr(pl.DataFrame, "schema", property(lambda t: built.append(1) or schema(t)))
    assert datakit("check", tmp_path / "wide.csv").exit_code == 0 and len(built) < 100


def test_one_unread_table_withholds_a_folders_pass(datakit, tmp_path):
    (tmp_path / "train.csv").write_text("signer,label\n1,a\n2,b\n3,a\n4,b\n")
    (tmp_path / "test.csv").write_text("signer,label\n8,a\n9,b\n")
    (tmp_path / "README.md").write_text("Words")
    (tmp_path / "meanings.csv").write_text("code,meaning\na,apple\nb,boat\n")
    assert datakit("check", tmp_path).exit_code == 0
    (tmp_path / "more.csv").write_text("who,what\n1,a\n")
    outcome = datakit("check", tmp_path)
    assert outcome.exit_code == 2 and "1 table was not read: more.csv" in outcome.stderr
