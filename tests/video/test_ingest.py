import shutil

import numpy as np
import polars as pl
import pytest

from datakit import ingest, media
from datakit.errors import InputError
from datakit.manifest.ids import connected_groups, copy_ids
from datakit.media.decoding import encode_png

BUKVA = "attachment_id\tuser_id\ttext\tbegin\tend\theight\twidth\ttrain\tlength\n"
BUKVA += "k\t7\tЯ\t4\t14\t32\t48\tTrue\t20\nno_k\t7\tno_event\t0\t4\t32\t48\tTrue\t4\n"


def read(path, **settings):
    manifest = ingest.read_dataset(path, ingest.IngestSettings(**settings))
    record = manifest.record(ingest.IngestRecord)
    return manifest, {entry.name: entry.reason for entry in record.not_read}, record.notes


def test_class_folders_read_alike_from_a_folder_and_an_archive(lay_out, take, tmp_path):
    files = {f"{s}/{s}_{p}_1.mp4": take(p, count=4) for s in ("hi", "bye") for p in (1, 2)}
    folder = lay_out(files | {"hi/hi_3_1.mp4": "broken", "people.csv": "signer,age\n1,30\n"})
    pattern = "{label}/{}_{signer_id}_{take}.mp4"
    manifest, not_read, _ = read(folder, pattern=pattern)
    assert manifest.samples.select("label", "signer_id", "frames").rows() == [
        (sign, person, 4) for sign in ("bye", "hi") for person in "12"
    ]
    assert set(not_read) == {"hi/hi_3_1.mp4", "people.csv"}
    for kind in ("zip", "gztar"):
        packed = read(shutil.make_archive(tmp_path / kind, kind, folder), pattern=pattern)[0]
        assert packed.samples.equals(manifest.samples)
        assert (media.load_clips(packed, 2, 32) == media.load_clips(manifest, 2, 32)).all()


def test_notes_that_name_no_video_do_not_outrank_class_folders(lay_out, counter):
    notes = {"videos.txt": "the first film\nfi001: 0.13 - 0.15\nfi002: 1.30 - 1.32\n"}
    manifest, not_read, _ = read(lay_out({"hi/1.mp4": counter(3), "bye/2.mp4": counter(4)} | notes))
    assert (manifest.label_map.names, [*not_read]) == (("bye", "hi"), ["videos.txt"])


def test_a_table_names_videos_and_its_own_measures_are_kept_apart(lay_out, counter):
    files = {f"{name}.mp4": counter(3) for name in ("hi/1", "hi/2", "bye/3", "bye/stray")}
    table = "clip,signer,fps\n1.mp4,a,30\n2.mp4,b,30\n3.mp4,a,30\n4.mp4,b,30\n"
    manifest, not_read, _ = read(lay_out(files | {"t.csv": table}))
    first = manifest.samples.select("label", "signer_id", "fps", "table_fps").row(0)
    assert first == ("bye", "a", 10, "30")
    assert set(not_read) == {"4.mp4", "bye/stray.mp4"}


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("begin,end", "10,20"),
        ("Start Frame,End Frame", "10.0,20.0"),
        ("start_time,end_time", "1,2"),
        ("start,end", "1,2"),
        ("start,end", "0.98,2.02"),
        ("start,stop", "0:01,0:02"),
        ("start_ms,end_ms", "1000,2000"),
        ("sign_start,sign_end", "10,20"),
    ],
)
def test_one_interval_is_the_sign_however_it_is_written(lay_out, counter, number_of, header, cells):
    folder = lay_out({"a.mp4": counter(40), "t.csv": f"file,label,{header}\na.mp4,x,{cells}\n"})
    manifest = read(folder)[0]
    assert manifest.samples.select("sign_start", "sign_end", "frames").row(0) == (10, 20, 40)
    middle = next(media.read_images(manifest))
    assert number_of(np.asarray(middle)) == 15
    assert manifest.samples["brightness"][0] == pytest.approx(
        np.mean(middle.convert("L")), abs=0.01
    )


def test_an_interval_that_cannot_be_is_named(lay_out, counter):
    def with_interval(cells):
        rows = f"file,label,begin,end\na.mp4,x,{cells}\nb.mp4,x,1,5\n"
        return read(lay_out({"a.mp4": counter(9), "b.mp4": counter(8), "t.csv": rows}))

    manifest, _, notes = with_interval("5,50")
    assert manifest.samples["sign_end"].to_list() == [None, 5]
    assert "outside the video" in notes[-1]
    with pytest.raises(InputError, match="'end' holds 'later'"):
        with_interval("5,later")


def test_several_intervals_are_samples_that_stay_together(lay_out, counter, number_of):
    rows = ["a.mp4,x,0,10", "a.mp4,y,70,90", "a.mp4,y,95,300", "a.mp4,y,9,9", "b.mp4,x,0,10"]
    table = "\n".join(["file,label,start_frame,end_frame", *rows])
    folder = lay_out({"a.mp4": counter(100), "b.mp4": counter(12, (40, 48)), "t.csv": table})
    manifest, not_read, _ = read(folder)
    manifest = manifest.with_samples(manifest.samples.sort("path", "span_start"))
    samples = manifest.samples
    assert set(not_read) == {"a.mp4#95-300", "a.mp4#9-9"}
    assert samples["frames"].to_list() == [10, 20, 10]
    assert samples["sample_id"].n_unique() == samples.select(copy_ids()).n_unique() == 3
    assert connected_groups(samples, []).tolist() == [0, 1, 2]
    assert connected_groups(samples, ["recording_id"]).tolist() == [0, 0, 1]
    cut = list(media.read_encoded(manifest))[1]
    assert [number_of(frame.pixels) for frame in media.read_frames(cut)] == list(range(70, 90))

    whole = read(folder / "a.mp4")[0]
    again = media.cut_spans(whole, pl.Series([70]), pl.Series([90])).samples
    same = ("sample_id", "sha256", "pixel_sha256", "recording_id")
    assert again.select(same).row(0) == samples.select(same).row(1)

    media.write_clip(folder / "a.mp4", counter(101), fps=10)
    with pytest.raises(InputError, match="changed since it was ingested"):
        media.load_pixels(manifest, 8)


def test_bukva_gives_intervals_and_the_recording_of_no_sign(lay_out, counter):
    def intervals(root, videos):
        files = {name: counter(count) for name, count in videos.items()}
        samples = read(lay_out(files | {"annotations.tsv": BUKVA}, root))[0].samples
        assert samples["recording_id"].to_list() == ["k", "k"]
        return samples.filter(sample_id="k").select("path", "sign_start", "sign_end").row(0)

    assert intervals("table", {}) == (None, 4, 14)
    assert intervals("uncut", {"original/k.mp4": 20}) == ("original/k.mp4", 4, 14)
    both = {"original/k.mp4": 20, "trimmed/k.mp4": 10, "trimmed/no_k.mp4": 4}
    assert intervals("both", both) == ("trimmed/k.mp4", 0, 10)


@pytest.mark.parametrize(
    ("names", "recordings"),
    [
        ("train/a/walk_frame1 test/a/walk_frame2 test/b/run_frame1", "run walk walk"),
        ("a/walk.mp4_001 a/walk.mp4_002 b/run.mp4_001", "run walk walk"),
        ("a/v/frame_1 a/v/frame_2 b/v/frame_1 b/v/frame_2", "a/v a/v b/v b/v"),
        ("a/frame_1 a/frame_2 b/frame_1", ""),
        ("a/photo_1 a/photo_2 b/photo_1", ""),
    ],
)
def test_extracted_frames_share_their_recording(lay_out, take, names, recordings):
    files = {f"{name}.png": encode_png(take(count=1)[0]) for name in names.split()}
    found = read(lay_out(files))[0].samples["recording_id"]
    assert sorted(found.drop_nulls()) == recordings.split()


def test_segments_in_files_of_their_own_share_their_recording(lay_out, counter):
    names = ("a/talk_seg1.mp4", "b/talk_seg2.mp4", "b/chat_seg1.mp4")
    found = read(lay_out({name: counter(2) for name in names}))[0].samples["recording_id"]
    assert found.to_list() == ["talk", "chat", "talk"]


def test_a_span_beyond_any_frame_number_is_not_the_whole_video(lay_out, counter):
    table = "video,start_frame,end_frame,label\na.mp4,0,3,x\na.mp4,3,99999999999,y"
    with pytest.raises(InputError, match="In row 2, end_frame"):
        ingest.read_dataset(lay_out({"t.csv": table}))
    manifest = ingest.read_dataset(lay_out({"a.mp4": counter(6)}))
    assert manifest.samples["label"].to_list() == ["x"]


def test_each_folder_s_table_means_its_own_videos(lay_out, counter):
    table = "id,file_name,label\n1,1.mp4,hi\n2,2.mp4,bye\n"
    lengths = {"train/p1": 2, "train/p10": 3, "test": 4}
    files = {f"{place}/{n}.mp4": counter(count) for place, count in lengths.items() for n in (1, 2)}
    manifest, not_read, _ = read(lay_out(files | {f"{p}/metadata.csv": table for p in lengths}))
    rows = manifest.samples.filter(label="hi").select("split", "frames").rows()
    assert (rows, len(manifest), not_read) == ([("test", 4), ("train", 2), ("train", 3)], 6, {})


def test_a_test_folder_that_no_table_lists_is_the_test_split(lay_out, counter):
    files = {f"{name}.mp4": counter(4) for name in ("train/a", "train/b", "test/a")}
    table = "video,label,start_frame,end_frame\na.mp4,hi,0,2\na.mp4,bye,2,4\nb.mp4,bye,0,3\n"
    manifest, _, _ = read(lay_out(files | {"train.csv": table}))
    assert set(manifest.samples.select("split", "label", "frames").rows()) == {
        ("test", None, 4),
        ("train", "hi", 2),
        ("train", "bye", 2),
        ("train", "bye", 3),
    }


def test_the_first_of_ucf101_s_divisions_is_read_with_labels_for_its_test_list(lay_out, counter):
    files = {f"clips/{name}/{name}{n}.mp4": counter(2) for name in ("hi", "yo") for n in (1, 2)}
    for n in (1, 2):
        files[f"lists/trainlist0{n}.txt"] = f"hi/hi{n}.mp4 1\nyo/yo{n}.mp4 2\n"
        files[f"lists/testlist0{n}.txt"] = f"hi/hi{3 - n}.mp4\nyo/yo{3 - n}.mp4\n"
    manifest, _, notes = read(lay_out(files))
    rows = manifest.samples.select("label", "split").rows()
    assert rows == [("1", "train"), ("1", "test"), ("2", "train"), ("2", "test")]
    assert "in 2 ways" in notes[0]
