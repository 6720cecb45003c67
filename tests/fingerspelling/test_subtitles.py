import polars as pl
import pytest

from datakit.errors import InputError
from datakit.fingerspelling import ScoreSettings, read_subtitles, score_context, score_spotting

SRT = """1
00:00:01,000 --> 00:00:04,000
{\\an8}I saw <i>Ann</i>
in Perth.

2
00:00:04,000 --> 00:00:06,500
Tom & Zoë left.

3
01:00:00,000 --> 01:00:01,000
1984
"""
VTT = """WEBVTT - a story

NOTE Checked
twice

STYLE
::cue { color: yellow }

opening
00:01.000 --> 00:04.000 align:start
<v Sam>I saw <00:02.000>Ann
in Perth.</v>

00:00:04.000 --> 00:00:06.500
Tom &amp; Zoë left.

01:00:00.000 --> 01:00:01.000
1984
"""
# Zoë begins in the first cue and lies mostly in the second. Bob is in none.
TRUTH = pl.DataFrame(
    {
        "video": "clips/story.mp4",
        "label": ["Ann", "Perth", "Zoë", "Bob"],
        "start_time": [1.5, 3.0, 3.8, 20.0],
        "end_time": [2.0, 3.5, 5.0, 21.0],
    }
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "text"), [("story.srt", SRT), ("story.en-AU.VTT", VTT)])
def test_both_formats_give_the_same_sentences(name, text, encoding, tmp_path):
    (tmp_path / name).write_text(text, encoding=encoding, newline="\r\n")
    assert read_subtitles(tmp_path).rows() == [
        ("story#1", "story", 1.0, 4.0, "I saw Ann in Perth."),
        ("story#2", "story", 4.0, 6.5, "Tom & Zoë left."),
        ("story#3", "story", 3600.0, 3601.0, "1984"),
    ]


@pytest.mark.parametrize(("name", "text"), [("story.srt", SRT), ("story.vtt", VTT)])
def test_a_cue_that_cannot_be_read_is_not_skipped(name, text, tmp_path):
    (tmp_path / name).write_text(text.replace("--> 00:00:06", "--> later"), encoding="utf-8")
    with pytest.raises(InputError, match="of its 3 cues"):
        read_subtitles(tmp_path / name)


def test_predicted_subtitles_are_scored_cue_by_cue(tmp_path):
    (tmp_path / "story.srt").write_text(SRT, encoding="utf-8")
    frames = TRUTH.select(
        "video",
        "label",
        fps=10,
        start_frame=10 * pl.col("start_time"),
        end_frame=10 * pl.col("end_time"),
    )
    for truth in (TRUTH, frames):
        score = score_context(truth, tmp_path / "story.srt")
        assert score.samples["prediction"].to_list() == ["ann", "perth", "zoë", None]


def test_a_term_counts_only_in_the_translation_of_its_own_cue(tmp_path):
    (tmp_path / "story.vtt").write_text(VTT, encoding="utf-8")
    said = read_subtitles(tmp_path).select(
        "sentence_id", prediction=pl.Series(["Ann, Zoë", "Perth", ""])
    )
    score = score_context(TRUTH, said, ScoreSettings(subtitles=tmp_path))
    assert (score.samples["score"] == 1).to_list() == [True, False, False]
    assert "In no cue, and so not scored: 1 term." in score.notes


def test_the_end_of_a_videos_name_is_no_language(tmp_path):
    for name in ("take.one.srt", "take.two.en.srt"):
        (tmp_path / name).write_text(SRT, encoding="utf-8")
    truth = TRUTH[:3].with_columns(video=pl.Series(["take.one.mp4", "take.two.mp4", "take.mp4"]))
    assert score_context(truth, tmp_path).samples["prediction"].to_list() == ["ann", "perth", None]


def test_subtitles_of_another_video_are_refused(tmp_path):
    (tmp_path / "other.srt").write_text(SRT, encoding="utf-8")
    with pytest.raises(InputError, match="Name each file after its video"):
        score_context(TRUTH, tmp_path)


def test_spotting_reports_half_right_words_outside_the_mean():
    said = TRUTH[1].with_columns(score=1.0, prediction=pl.lit("perxx"))
    score = score_spotting(TRUTH[1], said)
    assert score.average_precision["0.5"] == 1
    score = score_spotting(TRUTH[1].with_columns(label=pl.lit("pert")), said)
    assert (score.average_precision["0.5"], score.mean_average_precision) == (0, 1)
    assert list(
        score_spotting(TRUTH[1], said, ScoreSettings(accuracy=[0.2])).average_precision
    ) == ["0.2"]
