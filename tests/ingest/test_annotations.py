import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datakit.errors import InputError
from datakit.ingest import IngestRecord, read_annotations


@pytest.fixture
def table(lay_out):
    return lambda text, **columns: read_annotations(
        lay_out({"t.csv": text}) / "t.csv", columns=columns
    )


def test_faults_are_kept_for_the_gate_to_name(table):
    text = (
        "sample_id,signer_id,label,label_index,split\nb, 7,A ,1,train\nb,007,A,3,\na,-1,A,3,Test\n"
    )
    assert table(text).samples.select(
        "sample_id", "signer_id", "label", "label_index", "split"
    ).rows() == [
        ("b", " 7", "A ", 1, "train"),
        ("b", "007", "A", 3, None),
        ("a", "-1", "A", 3, "test"),
    ]


def test_a_table_needs_no_path_id_label_or_rows(table):
    assert (
        table("who,part\n1,train\n1,train\n", signer_id="WHO", split="part")
        .samples["sample_id"]
        .is_unique()
        .all()
    )
    assert len(table("signer_id,split\n")) == 0


@given(st.permutations(["1,a,train", "1,a,train", "2,a,test", "2,b,test"]))
def test_ids_do_not_depend_on_row_order(table, rows):
    def ids(rows):
        samples = table("\n".join(["signer_id,label,split", *rows])).samples
        return set(samples.select("sample_id", "signer_id", "label").rows())

    assert ids(rows) == ids(sorted(rows))


@pytest.mark.parametrize(
    "text",
    [
        "x,train\n1,True\n2,False\n",
        "x,is_test\n1,0\n2,1\n",
        "x,Usage\n1,Training\n2,PublicTest\n",
        "x,which\n1,TRAIN\n2,test\n",
    ],
)
def test_the_split_is_found_in_other_forms(table, text):
    assert table(text).samples["split"].to_list() == ["train", "test"]


def test_a_column_that_only_shares_a_fields_name_is_kept_apart(table):
    samples = table("label,kind,width,row\nx,a,wide,B\n", label="kind").samples
    assert samples.select("label", "table_label", "table_width", "table_row").row(0) == (
        "a",
        "x",
        "wide",
        "B",
    )


def test_parquet_numbers_become_text(tmp_path):
    frame = pl.DataFrame(
        {"signer_id": [7.0, float("nan")], "label": [1, 2], "train": [True, False]}
    )
    frame.write_parquet(tmp_path / "t.parquet")
    samples = read_annotations(tmp_path / "t.parquet").samples
    assert samples.select("signer_id", "label", "split").rows() == [
        ("7", "1", "train"),
        (None, "2", "test"),
    ]


def test_a_folder_of_tables_takes_splits_from_their_names(lay_out):
    files = {
        "train.csv": "signer,label\n1,a\n",
        "dev.csv": "signer\n2\n",
        "classes.csv": "label\na\n",
    }
    samples = read_annotations(lay_out(files)).samples
    assert samples.select("signer_id", "split").rows() == [("2", "val"), ("1", "train")]


def test_a_broken_or_doubtful_table_in_a_folder_is_not_passed_over(lay_out):
    with pytest.raises(InputError, match="never closed"):
        read_annotations(
            lay_out({"train.csv": "signer,label\n1,a\n", "test.csv": 'signer,label\n"1,a'})
        )
    with pytest.raises(InputError, match="Several tables"):
        read_annotations(
            lay_out({"a.csv": "signer,x\n1,a\n", "b.csv": "signer,y\n1,a\n"}, root="o")
        )


def instance(video, signer, split):
    ids = {"video_id": video, "signer_id": signer, "instance_id": 0, "variation_id": 0}
    return {**ids, "split": split, "url": f"u{video}", "bbox": [1, 2, 3, 4]}


def clip(text, label, signer):
    times = {"start_time": 0.0, "end_time": 1.5, "url": "https://v", "file": "a title"}
    return {"org_text": text, "text": text, "label": label, "signer_id": signer, **times}


PRESETS = {
    "WLASL": {
        "a.json": [
            {"gloss": "y", "instances": [instance("007", 1, "train")]},
            {"gloss": "x", "instances": [instance("008", 2, "test")]},
        ],
        "subset.json": [{"gloss": "y", "instances": [instance("007", 1, "train")]}],
    },
    "MS-ASL": {
        "M_train.json": [clip("y", 0, 1)],
        "M_test.json": [clip("x", 1, 2)],
        "M_classes.json": ["y", "x"],
    },
    "AUTSL": {"train_labels.csv": "signer1_sample1,y\n", "test_labels.csv": "signer2_sample1,x\n"},
    "ASL Citizen": {
        f"splits/{split}.csv": f"Participant ID,Video file,Gloss,ASL-LEX Code\n{row},c\n"
        for split, row in (("train", "1,a.mp4,y"), ("test", "2,b.mp4,x"))
    },
    "Slovo": {
        "a.csv": "attachment_id\ttext\tuser_id\tlength\ttrain\n"
        "k\ty\t1\t5\tTrue\nnok\tx\t2\t5\tFalse\n"
    },
    "Bukva": {
        "a.tsv": "attachment_id\tuser_id\ttext\tbegin\tend\ttrain\tlength\n"
        "k\t1\ty\t0\t4\tTrue\t5\nno_k\t2\tx\t0\t4\tFalse\t5\n"
    },
}


@pytest.mark.parametrize("title", PRESETS)
def test_presets_give_signer_label_and_split(lay_out, read, title):
    folder = lay_out(PRESETS[title])
    for manifest in (read_annotations(folder), read(folder).manifest):
        assert manifest.record(IngestRecord).preset == title
        rows = sorted(manifest.samples.select("signer_id", "label", "split").rows())
        assert rows == [("1", "y", "train"), ("2", "x", "test")]


@pytest.mark.parametrize("title", ["WLASL", "MS-ASL"])
def test_the_publishers_class_order_is_kept(lay_out, read, title):
    assert read(lay_out(PRESETS[title])).manifest.label_map.names == ("y", "x")


def test_a_similar_table_is_no_preset_and_a_preset_can_be_turned_off(lay_out, read):
    assert read(lay_out({"a.csv": "user_id,text,train\n1,hi,True\n"})).record.preset is None
    folder = lay_out(PRESETS["Slovo"], root="slovo")
    assert read(folder, preset="none").record.hints[0].column == "user_id"
    with pytest.raises(InputError, match="structure of the preset 'wlasl'"):
        read(folder, preset="wlasl")


def test_a_pattern_reads_a_tables_paths(lay_out, read):
    folder = lay_out({"t.csv": "path,split\nann\\a.jpg,train\nbob\\b.jpg,test\n"}, "logo.png")
    result = read(folder, pattern="{signer_id}/{label}.jpg")
    assert result.by_path("signer_id", "label") == {
        "ann/a.jpg": ("ann", "a"),
        "bob/b.jpg": ("bob", "b"),
    }
