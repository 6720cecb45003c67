import pytest
from hypothesis import given
from hypothesis import strategies as st

from datakit import curation
from datakit.errors import InputError


def ballots(**answers):
    rows = [f"{clip},v{n},{a}" for clip, text in answers.items() for n, a in enumerate(text)]
    return "\n".join(["sample_id,validator_id,vote", *rows])


def marks(header="start,end", **intervals):
    rows = [f"{c},p{n},{a},{b}" for c, pairs in intervals.items() for n, (a, b) in enumerate(pairs)]
    return "\n".join([f"sample_id,annotator_id,{header}", *rows])


def signs(curated):
    rows = curated.manifest.usable().samples.select("sample_id", "sign_start", "sign_end").rows()
    return {name: (start, end) for name, start, end in rows}


def test_the_defaults_are_the_papers_and_a_threshold_itself_passes(clips, rejected, tmp_path):
    manifest = clips(
        edge={"frames": 30, "fps": 15.0, "width": 720, "height": 1280, "split": "train"},
        narrow={"width": 719, "height": 1280, "frames": 3, "split": "train"},
        short={"frames": 29},
        slow={"fps": 14.9},
        absent={"path": None, "frames": None},
        gone={"excluded_reason": "withdrawn"},
    )
    curated = curation.curate(manifest, tmp_path / "m.parquet", curation.CurateSettings(fps=0))
    assert rejected(curated) == {
        "narrow": "too small: 719 × 1280",
        "short": "too short: 29 frames",
        "slow": "frame rate too low: 14.9 fps",
        "absent": "no video",
        "gone": "withdrawn",
    }
    assert curated.manifest.samples["split"].drop_nulls().to_list() == ["train"]
    assert [step.left for step in curated.record.steps] == [6, 5, 4, 3, 2, 1, 1, 1]


def test_one_copy_stays_unless_the_copies_contradict_each_other(clips, run, rejected):
    same, torn = {"sha256": "same"}, {"sha256": "torn"}
    manifest = clips(b=same, a=same, c=torn, d=torn | {"label": "B"})
    assert rejected(run(manifest)) == {
        "b": "duplicate: of a",
        **dict.fromkeys("cd", "one video under several labels"),
    }
    assert not rejected(run(manifest, duplicates=False))
    voted = run(manifest, votes=ballots(b="yyy", c="yyy", d="nnn"))
    assert rejected(voted) == {"a": "duplicate: of b", "d": "voted down: 0 of 3 in favour"}


def test_one_take_for_each_signer_and_class_and_a_frozen_one_stays(clips, run, rejected):
    manifest = clips(
        a={"signer_id": "07"},
        b={"signer_id": "7"},
        c={"signer_id": "7", "label": "B"},
        d={"signer_id": None},
        e={"signer_id": None},
    )
    curated = run(manifest, one_per_signer=True)
    assert rejected(curated) == {"b": "a further take: after a"}
    assert "2 clips is unknown" in curated.record.notes[0]
    assert list(rejected(run(manifest, one_per_signer=True, prefer=["b"]))) == ["a"]


def test_votes_decide_as_in_the_paper(clips, run, rejected):
    cases = {"a": "yyy", "b": "yny", "c": "ynyy", "d": "ynyny", "e": "ynyyy", "f": "yy", "g": ""}
    cases |= {"h": "yyyyynnnnn", "i": "ynn"}
    assert rejected(run(clips(*cases), votes=ballots(**cases))) == {
        "b": "needs another vote: 2 of 3 in favour",
        "d": "voted down: 3 of 5 in favour",
        "f": "too few votes: 2",
        "g": "too few votes: 0",
        "i": "voted down: 1 of 3 in favour",
    }


@given(st.lists(st.text("yn", max_size=7), min_size=1, max_size=6), st.randoms())
def test_votes_agree_with_counting_by_hand_and_the_funnel_adds_up(
    clips, run, rejected, answers, random
):
    cases = {f"c{n}": text for n, text in enumerate([*answers, "y"])}
    order = random.sample(list(cases), len(cases))
    curated = run(clips(*order), votes=ballots(**cases))
    counted = {name: text[:5] for name, text in cases.items()}
    failing = {n for n, t in counted.items() if len(t) < 3 or 10 * t.count("y") < 7 * len(t)}
    assert rejected(curated).keys() == failing
    steps = curated.record.steps
    assert steps[0].left - sum(sum(step.rejected.values()) for step in steps) == steps[-1].left


@pytest.mark.parametrize(
    "exams",
    [
        "validator_id,score\nv0,0.8\nv1,1\nv2,0.75\nv3,0.9",
        "Worker ID;Score\nV0;80 %\nv1;100%\nv2;0,75\nv3;90%",
        "user_id,correct,total\nv0,16,20\nv1,20,20\nv2,15,20\nv3,18,20",
        "worker,correct\n" + "v0,yes\n" * 4 + "v0,no\nv1,yes\nv2,no\nv3,True",
    ],
)
def test_only_validators_who_passed_the_exam_count(clips, run, rejected, exams):
    curated = run(clips(a={}, b={}), votes=ballots(a="yynyn", b="yyy"), exams=exams)
    assert rejected(curated) == {"b": "too few votes: 2"}
    assert "3 votes of validators without 80%" in curated.record.notes[0]


def test_own_and_repeated_votes_do_not_count(clips, run, rejected):
    manifest = clips(a={"signer_id": "V 00"}, b={})
    votes = ballots(a="yyy", b="yy") + "\nb.mp4,v1,yes\nvideos\\b.mp4,v0,yes\nlost,v0,yes"
    curated = run(manifest, votes=votes)
    assert rejected(curated) == dict.fromkeys("ab", "too few votes: 2")
    assert len(curated.record.notes) == 3
    assert list(rejected(run(manifest, votes=votes, own_votes=True))) == ["b"]


def test_the_median_interval_outvotes_a_careless_annotator(clips, run, rejected):
    intervals = {
        "careless": [(10, 30), (12, 33), (0, 600)],
        "apart": [(0, 10), (20, 30), (40, 50)],
        "two": [(10, 30), (10, 30)],
        "late": [(50, 90)] * 3,
        "even": [(10, 60), (10, 60), (11, 61), (11, 61)],
    }
    manifest = clips(*intervals, "bare", given={"sign_start": 1, "sign_end": 9})
    curated = run(manifest, intervals=marks(**intervals))
    assert signs(curated) == {"careless": (10, 33), "even": (10, 60), "given": (1, 9)}
    assert rejected(curated) == {
        "apart": "annotators disagree",
        "two": "too few intervals: 2",
        "late": "the interval lies outside the clip",
        "bare": "too few intervals: 0",
    }


def test_intervals_in_seconds_or_at_another_rate(clips, run):
    manifest = clips(a={"fps": 15.0})
    timed = marks("start_time,end_time", a=[(0.33, "0:02.07")] * 3)
    assert signs(run(manifest, intervals=timed)) == {"a": (5, 31)}
    assert signs(run(manifest, intervals=marks(a=[(10, 62)] * 3), table_fps=30)) == {"a": (5, 31)}


@pytest.mark.parametrize(
    ("header", "written"),
    [
        ("x1,y1,x2,y2", lambda x: f"{x},100,{x + 100},200"),
        ("x,y,w,h", lambda x: f"{x},100,100,100"),
        ("x_center,y_center,width,height", lambda x: f"{(x + 50) / 1280},0.5,{100 / 1280},0.1"),
    ],
)
def test_five_frames_in_a_row_with_over_half_the_hand_out(clips, run, rejected, header, written):
    lefts = {
        "out": dict.fromkeys(range(10, 15), 1231),
        "four": dict.fromkeys(range(10, 14), -90),
        "broken": dict.fromkeys([10, 11, 12, 14, 15], -90) | {13: 500},
        "half": dict.fromkeys(range(10, 20), -50),
        "before": dict.fromkeys(range(9), -90),
    }
    rows = [f"{c},{n},{written(x)}" for c, frames in lefts.items() for n, x in frames.items()]
    rows.append("broken,30,,,,")
    manifest = clips(**{name: {"sign_start": 5, "sign_end": 30} for name in [*lefts, "unseen"]})
    curated = run(manifest, boxes="\n".join([f"sample_id,frame,{header}", *rows, *rows]))
    assert rejected(curated) == {"out": "hand out of frame: 5 frames"}
    assert curated.record.notes == ("Not checked for the hand, without a box: 1 clip.",)


def test_a_merged_dataset_adds_new_signers_to_the_first_ones_classes(clips, run, rejected):
    first = clips(a={"signer_id": "1"})
    second = clips(
        a={"signer_id": "2", "sha256": "other"},
        b={"signer_id": "1"},
        c={"label": "word"},
        A={"sha256": "a"},
    )
    curated = run(first, merge=[second], one_per_signer=True)
    assert rejected(curated) == {
        "b": "a further take: after a",
        "c": "another class: word",
        "A": "duplicate: of a",
    }
    assert curated.manifest.usable().samples["sample_id"].to_list() == ["a", "dataset/a"]
    assert curated.manifest.label_map.names == ("A",)
    wider = run(first, merge=[second], one_per_signer=True, new_labels=True, shared_signers=False)
    assert list(rejected(wider)) == ["A"]
    assert wider.manifest.label_map.names == ("A", "word")


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"votes": ballots(a="y?")}, r"votes.csv: In row 2, vote '\?' is neither yes nor no"),
        ({"votes": ballots(z="y")}, "names no clip of the manifest: it has z"),
        ({"votes": "sample_id,vote\na,y"}, "no column 'validator_id'"),
        ({"votes": ballots(a="y"), "exams": "worker,score\nv0,16"}, "'16' is not a share"),
        ({"votes": ballots(a="y"), "exams": "worker,score\nv,1\nv,0"}, "row 2, .* second score"),
        ({"intervals": marks(a=[(1, 5), (9, 3)])}, "row 2, end 3.0 is not after the start"),
        ({"intervals": marks(a=[(0.5, 1.5)])}, "0.5 is not a frame number"),
        ({"intervals": marks(a=[(1, "NaN")])}, "'NaN' is not a finite number"),
        ({"boxes": "id,frame,x1,y1,x2,y2\na,0,9,0,3,5"}, "x2 '3' leaves the box empty"),
    ],
)
def test_a_bad_table_is_named_with_its_row(clips, run, tables, message):
    with pytest.raises(InputError, match=message):
        run(clips(a={}), **tables)
