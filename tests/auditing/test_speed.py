"""An audit saves time in several ways, none of which may change what it finds."""

import threading
from collections import Counter

import numpy as np
import pytest

import datakit as api
from datakit import media
from datakit.auditing.findings import inflation
from datakit.media.decoding import ImageFilePages
from datakit.runtime.parallel import side_by_side
from datakit.scenes import descriptors


@pytest.fixture(scope="module")
def leaky(draw_photos, tmp_path_factory):
    """Thirty pictures to train on, of which the six of `test` are copies."""
    parts = {"train": range(30), "test": range(24, 30)}
    names = {f"{part}/c{n % 2}/{n}.jpg": n for part, numbers in parts.items() for n in numbers}
    return draw_photos(tmp_path_factory.mktemp("leaky"), names)


@pytest.mark.parametrize("is_written", [False, True])
def test_each_file_is_decoded_once(leaky, is_written, tmp_path, monkeypatch):
    decoded, decode = Counter(), ImageFilePages.__init__

    def counting(pages, data, **options):
        decoded[data] += 1
        decode(pages, data, **options)

    monkeypatch.setattr(ImageFilePages, "__init__", counting)
    # These two decode a bounded sample again, at their own sizes.
    monkeypatch.setattr("datakit.auditing.findings.finding.Subject.calibration", None)
    monkeypatch.setattr("datakit.auditing.report.gallery.Gallery.decode", lambda _: None)
    assert api.audit(leaky, out=tmp_path if is_written else None).summary.baselines
    assert decoded == Counter(file.read_bytes() for file in leaky.rglob("*.jpg"))


def test_pictures_are_described_once_in_an_audit_against_another(leaky, monkeypatch):
    described, describe = [], descriptors.describe
    monkeypatch.setattr(descriptors, "describe", lambda s: described.extend(s) or describe(s))
    monkeypatch.setattr("datakit.auditing.findings.finding.Subject.calibration", None)
    assert api.audit(leaky, against=str(leaky / "test")).summary.against.contaminated
    assert 30 <= len(described) <= 36


def test_one_job_and_two_find_the_same(leaky, monkeypatch):
    summaries = []
    for jobs in "12":
        monkeypatch.setenv("DATAKIT_JOBS", jobs)
        summaries.append(api.audit(leaky).summary)
    assert summaries[0] == summaries[1]


def test_an_svm_on_fewer_rows_still_sees_the_whole_leak(leaky, monkeypatch):
    monkeypatch.setattr(inflation, "_MAX_SVM_ROWS", 6)
    monkeypatch.setattr("datakit.auditing.findings.finding.Subject.calibration", None)
    audit = api.audit(leaky)
    nearest, svm = audit.summary.baselines.models
    assert (nearest.train_rows, svm.train_rows) == (24, 6)
    assert svm.published.estimate == 1 > svm.clean.estimate
    assert "HOG-SVM takes 6 of them" in audit.html()


def test_tasks_run_side_by_side_and_a_failure_is_raised(monkeypatch):
    monkeypatch.setenv("DATAKIT_JOBS", "2")
    meeting = threading.Barrier(2, timeout=20)
    assert sorted(side_by_side([meeting.wait, meeting.wait])) == [0, 1]
    with pytest.raises(ZeroDivisionError):
        side_by_side([int, lambda: 1 / 0])


def test_clips_are_described_once_without_a_cache(tmp_path, monkeypatch):
    for n in range(16):
        (tmp_path / f"c{n % 2}").mkdir(exist_ok=True)
        frames = np.random.default_rng(n).integers(0, 256, (6, 32, 32, 3), np.uint8)
        media.write_clip(tmp_path / f"c{n % 2}/{n}.mp4", frames, fps=10)
    described, describe = [], descriptors.describe_frames
    monkeypatch.setattr(
        descriptors, "describe_frames", lambda f: described.append(f) or describe(f)
    )
    monkeypatch.setattr("datakit.auditing.findings.finding.Subject.calibration", None)
    assert api.audit(tmp_path).summary.shortcuts.samples == 16
    assert len(described) == 16
