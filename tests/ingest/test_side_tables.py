import json
import shlex
import unicodedata
from unittest.mock import ANY

import polars as pl
import pytest

from datakit.errors import InputError

FLAT = "images/1.jpg images/2.jpg images/3.jpg"
LABELS = {"images/1.jpg": "cat", "images/2.jpg": "dog", "images/3.jpg": "cat"}
PAIRS = [("1", "cat"), ("2", "dog"), ("3", "cat")]


def lines(header, row):
    return header + "".join(row.format(*pair) + "\n" for pair in PAIRS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.csv", lines("path,label\n", "images/{}.jpg,{}")),
        ("labels.csv", lines("\ufeffMy data\n\n File Name ;CLASS\r\n", "images\\{}.JPG; {}\r")),
        ("labels.tsv", lines("id\tbreed\n", "{}\t{}")),
        ("labels.csv", lines("", "{}.jpg,{}")),
        ("labels.csv", lines("photo,kind of animal\n", "{}.png,{}")),
        ("labels.csv", lines("x,label\n", "/home/ann/data/images/{}.jpg,{}")),
        ("labels.csv", lines("x,label\n", "C:\\old\\pictures\\{}.jpg,{}")),
        ("meta/labels.csv", lines("x,label\n", "../images/{}.jpg,{}")),
        ("labels.txt", lines("", "images/{}.jpg {}")),
        ("images/metadata.jsonl", lines("", '{{"file_name": "{}.jpg", "label": "{}"}}')),
        ("labels.json", [{"image": f"{n}.jpg", "label": label} for n, label in PAIRS]),
        ("labels.json", {f"{n}.jpg": label for n, label in PAIRS}),
        ("labels.json", {"cat": ["1.jpg", "3.jpg"], "dog": ["2.jpg"]}),
        ("_classes.csv", "filename, cat, dog\n1.jpg, 1, 0\n2.jpg, 0, 1\n3.jpg, 1, 0\n"),
    ],
)
def test_every_way_of_writing_the_table_gives_the_same_labels(lay_out, read, name, content):
    result = read(lay_out(FLAT, {name: content, "LICENSE.bin": "x"}))
    assert result.by_path("label") == LABELS
    assert result.record.layout == "images with a table"


def test_one_table_for_each_person_gives_boxes(lay_out, read):
    header = "image,top_left_x,top_left_y,bottom_right_x,bottom_right_y\n"
    tables = {f"{u}/{u}_loc.csv": f"{header}{u}\\A0.jpg,{n},2,8,9\n" for n, u in enumerate("xy")}
    result = read(lay_out("x/A0.jpg y/A0.jpg", tables))
    assert result.by_path("box_left", "box_top", "box_right", "box_bottom") == {
        "x/A0.jpg": (0, 2, 8, 9),
        "y/A0.jpg": (1, 2, 8, 9),
    }


def test_tables_named_after_splits_find_their_own_files_of_one_name(lay_out, read):
    tables = {
        "train.csv": "id,label\n1,cat\n2,dog\n",
        "test.csv": "id,label\n1,dog\n2,cat\n",
        "sample_submission.csv": "id,label\n1,0\n",
    }
    result = read(lay_out("train/1.jpg test/1.jpg test/2.jpg", tables))
    assert list(result.by_path("split", "label").values()) == [
        ("test", "dog"),
        ("test", "cat"),
        ("train", "cat"),
    ]
    assert result.samples["sample_id"].is_unique().all()
    assert [entry.name for entry in result.record.damaged] == ["2"]


def test_a_file_that_two_splits_list_stays_in_both(lay_out, read):
    tables = {"train.txt": "1.jpg\n2.jpg\n", "val.txt": "2.jpg\n3.jpg\n"}
    samples = read(lay_out(FLAT, tables)).samples
    assert sorted(samples.filter(path="images/2.jpg")["split"]) == ["train", "val"]
    assert samples["sample_id"].n_unique() == 4


def test_trainval_and_other_folds_are_not_taken_for_overlapping_splits(lay_out, read):
    lists = {"train.txt": "1\n", "val.txt": "2\n", "test.txt": "3\n", "trainval.txt": "1\n2\n"}
    assert read(lay_out(FLAT, lists)).samples["split"].to_list() == ["train", "val", "test"]
    folds = {
        "fold1_train.csv": "file\n1.jpg\n2.jpg\n",
        "fold1_test.csv": "file\n3.jpg\n",
        "fold2_train.csv": "file\n3.jpg\n2.jpg\n",
        "fold2_test.csv": "file\n1.jpg\n",
    }
    folder = lay_out(FLAT, folds, root="folds")
    result = read(folder)
    assert result.samples["split"].to_list() == ["train", "train", "test"]
    assert "2 ways" in result.record.notes[0]
    assert read(folder, tables=["fold2*"]).samples["split"].to_list() == ["test", "train", "train"]


def test_json_may_list_files_under_each_split(lay_out, read):
    table = {"splits.json": {"train": ["1.jpg", "2.jpg"], "dev": ["3.jpg"]}}
    assert read(lay_out(FLAT, table)).samples["split"].to_list() == ["train", "train", "val"]


def test_a_lone_train_table_does_not_overrule_split_folders(lay_out, read):
    table = {"train.csv": "file,label\n1.jpg,a\n2.jpg,b\n"}
    result = read(lay_out("train/1.jpg val/2.jpg test/3.jpg", table))
    assert list(result.by_path("split", "label").values()) == [
        ("test", None),
        ("train", "a"),
        ("val", "b"),
    ]


def test_missing_files_and_files_without_a_row_are_both_listed(lay_out, read):
    result = read(lay_out(FLAT, {"labels.csv": "file,label\n1.jpg,a\n2.jpg,b\n9.jpg,a\n"}))
    assert len(result.samples) == 2
    assert result.not_read == {
        "9.jpg": "missing, although labels.csv names it",
        "images/3.jpg": "has no row in labels.csv",
    }


def test_a_missing_file_is_not_taken_for_its_namesake(lay_out, read):
    table = {"t.csv": "path,signer\na/1.jpg,ann\nb/1.jpg,bob\n"}
    result = read(lay_out("a/1.jpg b/2.jpg", table))
    assert result.by_path("signer_id") == {"a/1.jpg": "ann", "b/2.jpg": None}


def test_the_label_tells_files_of_one_name_apart(lay_out, read):
    table = {"t.csv": "file,label,signer\n1.jpg,a,ann\n1.jpg,b,bob\n"}
    assert read(lay_out("a/1.jpg b/1.jpg", table)).samples["signer_id"].to_list() == ["ann", "bob"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,signer\n1.jpg,ann\n", "could be a/1.jpg, b/1.jpg"),
        ("file,signer\na/1.jpg,ann\n../../1.jpg,bob\n", "outside the dataset"),
        ("file,signer\na/1.jpg,ann\n/elsewhere/x.jpg,bob\n", "outside the dataset"),
        ('file,signer\na/1.jpg,"ann\n', "never closed"),
        ("file,xmin,ymin,xmax,ymax\na/1.jpg,1,2,3,wide\n", "'ymax' holds 'wide'"),
    ],
)
def test_a_table_that_cannot_be_followed_is_refused(lay_out, read, table, message):
    with pytest.raises(InputError, match=message) as raised:
        read(lay_out("a/1.jpg b/1.jpg", {"t.csv": table}))
    assert raised.value.file.endswith("t.csv")


@pytest.mark.parametrize(
    "table",
    [
        "file,label\n1.jpg,a\n1.jpg,b\n2.jpg,b\n3.jpg,a\n",
        "file,label\n1.jpg,a|b\n2.jpg,b\n3.jpg,a\n",
        "file,labels\n1.jpg,b a\n2.jpg,b\n3.jpg,a\n",
        "file,labels\n1.jpg,\"['a', 'b']\"\n2.jpg,['b']\n3.jpg,['a']\n",
        "file,a,b\n1.jpg,1,1\n2.jpg,0,1\n3.jpg,1,0\n",
    ],
)
def test_several_labels_go_in_a_list(lay_out, read, table):
    result = read(lay_out(FLAT, {"t.csv": table}))
    assert result.samples["labels"].to_list() == [["a", "b"], ["b"], ["a"]]
    assert result.samples["label"].count() == 0
    assert result.manifest.label_map.names == ("a", "b")


def test_a_label_with_a_space_is_one_label(lay_out, read):
    table = {"t.csv": "file,labels\n1.jpg,thank you\n2.jpg,you\n3.jpg,good morning\n"}
    assert read(lay_out(FLAT, table)).samples["label"][0] == "thank you"


def test_a_row_for_each_box_gives_objects(lay_out, read):
    rows = "1.jpg,20,b,1,2,4,8\n1.jpg,20,a,0,0,1,1\n2.jpg,20,a,0,0,2,2\n"
    table = {"_annotations.csv": "filename,width,class,xmin,ymin,xmax,ymax\n" + rows}
    samples = read(lay_out("1.jpg 2.jpg", table)).samples
    assert samples["objects"][0][0] == {
        "label": "b",
        "class_id": 1,
        "box": [1, 2, 3, 6],
        "extra": None,
    }


def test_a_column_of_masks_names_companions(lay_out, read):
    table = {"t.csv": "mask_file,picture\nm/x.png,p/1.png\nm/y.png,p/2.png\n"}
    result = read(lay_out("p/1.png p/2.png m/x.png m/y.png", table))
    assert result.by_path("companions") == {"p/1.png": ["m/x.png"], "p/2.png": ["m/y.png"]}


def test_a_column_that_looks_like_a_person_is_suggested_and_never_assumed(lay_out, read):
    rows = "1.jpg,a,007,30\n2.jpg,b,7,40\n3.jpg,a,unknown,50\n"
    folder = lay_out(FLAT, {"t.csv": "file,label,Patient ID,patient_age\n" + rows})
    plain = read(folder)
    [hint] = plain.record.hints
    assert (hint.column, plain.samples["signer_id"].count()) == ("Patient ID", 0)
    assert shlex.split(hint.option) == ["--column", "signer_id=Patient ID"]
    followed = read(folder, columns={"signer_id": "patient_id"})
    assert followed.samples["signer_id"].to_list() == ["007", "7", None]
    assert followed.samples["patient_age"].to_list() == ["30", "40", "50"]
    assert followed.record.hints == ()


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"label": "kind"}, "No table has the column 'kind'"), ({"lable": "x"}, "Write 'label'")],
)
def test_a_mistyped_column_is_refused(lay_out, read, columns, message):
    with pytest.raises(InputError, match=message):
        read(lay_out(FLAT, {"t.csv": "file,x\n1.jpg,a\n"}), columns=columns)


def test_the_publishers_ids_are_kept(lay_out, read):
    result = read(lay_out("007.jpg 7.jpg", {"t.csv": "id,label\n7,a\n007,b\n"}))
    assert result.by_path("sample_id", "label") == {"007.jpg": ("007", "b"), "7.jpg": ("7", "a")}


def test_labels_in_either_unicode_form_are_one_label(lay_out, read):
    rows = [("1.jpg", "й"), ("2.jpg", unicodedata.normalize("NFD", "й")), ("3.jpg", "NA")]
    table = {"t.jsonl": "\n".join(json.dumps({"file": f, "label": label}) for f, label in rows)}
    assert read(lay_out(FLAT, table)).manifest.label_map.names == ("NA", "й")


def test_the_label_map_is_explicit_and_an_unmapped_label_is_an_error(lay_out, read):
    folder = lay_out("0/1.png 8/1.png 10/1.png")
    assert read(folder).manifest.label_map.names == ("0", "8", "10")
    mapped = read(folder, labels={0: "A", 8: "I", 9: "J", 10: "K"})
    assert mapped.by_path("label", "label_index")["10/1.png"] == ("K", 3)
    with pytest.raises(InputError, match="no entry for '10'"):
        read(folder, labels=[0, 8])


def test_a_path_may_be_spread_over_columns(lay_out, read):
    table = {"t.csv": "signer,label,file\nann,a,1.jpg\nann,b,1.jpg\nbob,a,1.jpg\n"}
    result = read(lay_out("ann/a/1.jpg ann/b/1.jpg bob/a/1.jpg", table))
    assert result.samples["signer_id"].to_list() == ["ann", "ann", "bob"]


def test_a_list_of_numbered_classes_does_not_name_numbered_files(lay_out, read):
    images = (f"{label}/{n}.jpg" for label in "ab" for n in range(6))
    result = read(lay_out(*images, {"classes.csv": "id,name\n0,a\n1,b\n"}))
    assert (len(result.samples), result.not_read) == (
        12,
        {"classes.csv": "names none of the images"},
    )


def test_two_tables_that_disagree_are_not_multi_label_data(lay_out, read):
    tables = {"a.csv": lines("file,label\n", "{}.jpg,{}"), "b.csv": "file,label\n1.jpg,dog\n"}
    result = read(lay_out(FLAT, tables))
    assert result.by_path("label") == LABELS
    assert "b.csv gives 1 image another label than a.csv" in result.record.notes[0]


def test_a_split_that_could_not_be_read_is_pointed_out(lay_out, read):
    result = read(lay_out("a/x.jpg b/y.jpg", {"train_test_split.txt": "1 0\n2 1\n"}))
    assert "train_test_split.txt may hold a split" in result.record.notes[0]


def test_a_table_given_without_the_files_beside_it_says_so(lay_out, read):
    folder = lay_out(FLAT, {"t.csv": lines("path,label\n", "images/{}.jpg,{}")})
    assert "give the folder" in read(folder / "t.csv").record.notes[0]


def test_a_list_beside_the_masks_still_means_the_images(lay_out, read):
    files = "images/x.jpg images/y.jpg annotations/trimaps/x.png annotations/trimaps/y.png"
    lists = {"annotations/trainval.txt": "x 1 1\n", "annotations/test.txt": "y 2 1\n"}
    result = read(lay_out(files, lists))
    assert result.by_path("split") == {"images/x.jpg": "train", "images/y.jpg": "test"}


def test_one_table_of_every_image_is_no_split_whatever_its_name(lay_out, read):
    table = {"eval.csv": "image_id,subset\n1.jpg,0\n2.jpg,0\n3.jpg,1\n"}
    result = read(lay_out(FLAT, table))
    assert result.samples["split"].count() == result.samples["label"].count() == 0
    assert "--column split=subset" in result.record.notes[0]


def test_a_header_may_qualify_the_word_label(lay_out, read):
    table = {"t.csv": lines("Image Index,Finding Labels,age\n", "{}.jpg,{},4")}
    assert read(lay_out(FLAT, table)).by_path("label") == LABELS


def test_broken_json_that_holds_the_labels_is_not_passed_over(lay_out, read):
    with pytest.raises(InputError, match="not valid JSON"):
        read(lay_out(FLAT, {"labels.json": '[{"file": "1.jpg", "label": "a"},]'}))


def test_an_image_of_two_people_is_a_sample_for_each(lay_out, read):
    table = "id,file,label,signer\nx,1.png,a,p\nx,1.png,a,q\nx,1.png,a,unknown\ny,2.png,b,q"
    samples = read(lay_out("1.png 2.png", {"t.csv": table})).samples
    rows = samples.select("path", "signer_id", "sample_id").sort(pl.all()).rows()
    assert rows == [("1.png", "p", "x"), ("1.png", "q", ANY), ("2.png", "q", "y")]


def test_a_given_column_that_cannot_hold_its_field_is_refused(lay_out, read):
    records = [{"file": "1.png", "people": ["p", "q"]}, {"file": "2.png", "people": ["q"]}]
    with pytest.raises(InputError, match="'people' cannot be a sample's signer_id"):
        read(lay_out("1.png 2.png", {"t.json": records}), columns={"signer_id": "people"})


def test_an_empty_json_object_can_be_stored(lay_out, datakit, tmp_path):
    records = [{"file": f"{n}.png", "attributes": {}, "size": {"crop": {}, "x": 1}} for n in "12"]
    folder = lay_out("1.png 2.png", {"t.json": records})
    assert datakit("ingest", folder, "--out", tmp_path / "m.parquet").exit_code == 0


@pytest.mark.parametrize("header", ["", "id;label\n"])
def test_a_row_may_describe_a_folder_of_frames(lay_out, read, header):
    frames = " ".join(f"clips/{clip}/{n}.jpg" for clip in range(1, 7) for n in (1, 2))
    tables = {"train.csv": f"{header}1;a\n2;b\n3;a\n", "test.csv": f"{header}4;b\n5;a\n6;b\n"}
    result = read(lay_out(frames, tables))
    assert result.by_path("label", "split") == {
        f"clips/{clip}/{n}.jpg": ("ba"[clip % 2], "train" if clip < 4 else "test")
        for clip in range(1, 7)
        for n in (1, 2)
    }


def test_counts_of_each_class_describe_no_image(lay_out, read):
    counts = dict.fromkeys(("train.csv", "test.csv"), "class,count\na,1\nb,1\nc,1\n")
    result = read(lay_out("a/1.png a/2.png b/3.png c/4.png", counts))
    assert result.samples["split"].to_list() == [None] * 4


def test_columns_under_unknown_headers_are_pointed_out(lay_out, read):
    table = "Файл;Буква\n1.png;я\n2.png;ю\n3.png;я\n4.png;ю\n"
    folder = lay_out("anna/1.png anna/2.png olga/3.png olga/4.png", {"t.csv": table})
    assert "'Буква', add --column label=" in read(folder).record.notes[0]
    assert "'Буква'" not in "".join(read(folder, columns={"label": "Буква"}).record.notes)


def test_cub_s_split_is_joined_by_id(lay_out, read):
    lists = {"images.txt": "1 a/x.jpg\n2 b/y.jpg\n", "train_test_split.txt": "2 1\n1 0\n"}
    result = read(lay_out("images/a/x.jpg images/b/y.jpg", lists))
    assert result.samples.select("label", "split").rows() == [("a", "test"), ("b", "train")]


def test_numbers_find_padded_names_in_their_table_s_folder(lay_out, read, draw):
    sizes, tables = {"Site 1": 12, "Site 2": 10}, {}
    for site, size in sizes.items():
        rows = (f"{n},{site[-1]}-{n % 2}\n" for n in range(1, size + 1))
        tables[f"labels of {site}.csv"] = "image id,class\n" + "".join(rows)
    files = {f"{s}/{n:02}.png": f"{s[-1]}-{n % 2}" for s in sizes for n in range(1, sizes[s] + 1)}
    result = read(lay_out({name: draw(name) for name in files}, tables))
    assert (result.by_path("label"), result.not_read) == (files, {})


def test_a_missing_number_is_not_taken_for_a_file_that_another_row_names(lay_out, read):
    result = read(lay_out("01.png 2.png", {"labels.csv": "id,label\n1,a\n01,b\n2,c\n"}))
    assert result.samples["label"].to_list() == ["b", "c"]
    assert list(result.not_read) == ["1"]


def test_remarks_on_a_few_images_are_not_their_labels(lay_out, read):
    remarks = {"added.txt": "images/1.png\t2\nimages/2.png\t2\nimages/2.png\t3\n"}
    result = read(lay_out(*(f"images/{n}.png" for n in range(8)), remarks))
    assert (len(result.samples), result.manifest.label_map.names) == (8, ())


def test_a_table_of_pairs_gives_parts_and_no_labels(lay_out, read):
    def pairs(*files):
        rows = (f"{a},{b},{int(a[:3] == b[:3])}" for a in files[:-1] for b in files if a != b)
        return "\n".join(["img1,img2,target", *rows])

    train, test = ["ann/1.png", "ann/2.png", "bob/3.png"], ["cem/4.png", "cem/5.png", "dan/6.png"]
    result = read(lay_out(*train, *test, {"train.csv": pairs(*train), "test.csv": pairs(*test)}))
    wanted = {name: (name[:3], "train" if name in train else "test") for name in train + test}
    assert result.by_path("label", "split") == wanted
    assert "train.csv lists pairs of files, so only its files and parts are read." in (
        result.record.notes
    )


def test_a_column_of_each_file_s_original_makes_no_pairs(lay_out, read):
    table = "file,original,label\n1.png,1.png,cat\n2.png,1.png,cat\n3.png,1.png,dog\n"
    result = read(lay_out("1.png 2.png 3.png", {"labels.csv": table}))
    assert result.samples["label"].to_list() == ["cat", "cat", "dog"]
