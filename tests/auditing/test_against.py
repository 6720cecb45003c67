import json
import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageOps

from datakit import InputError, audit, splits
from datakit.auditing import Verdict
from datakit.auditing.findings import FINDINGS_OF_ONE_SET
from datakit.manifest.storage import read_manifest
from datakit.media.video.frames import encode_clip
from datakit.project.erasure.erasing import erase_copies
from datakit.splits.versions.withdrawals import find_withdrawals

pytestmark = pytest.mark.usefixtures("without_scores")
COPIES = {"cat/same.png": "cat/0.png", "cat/mirrored.jpg": "cat/1.png", "dog/crop.png": "dog/6.png"}


@pytest.fixture(scope="module")
def drawn(draw_photos, tmp_path_factory):
    """`big` and its audit, and `new`, which has three of its pictures and four others."""
    root = tmp_path_factory.mktemp("against")
    big = draw_photos(root / "big", {f"{'cat' if n < 6 else 'dog'}/{n}.png": n for n in range(12)})
    own = {f"{'cat' if n % 2 else 'dog'}/{n}.png": n for n in range(50, 54)}
    new = draw_photos(root / "new", own | {"cat/same.png": 0})
    ImageOps.mirror(Image.open(big / "cat/1.png")).save(new / "cat/mirrored.jpg", quality=90)
    Image.open(big / "dog/6.png").crop((1, 1, 39, 39)).resize((44, 44)).save(new / "dog/crop.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("datakit.auditing.pipeline.FINDINGS", FINDINGS_OF_ONE_SET)
        audit(big, out=root / "stored", scenes=False)
    return root


@pytest.fixture
def here(drawn, tmp_path, monkeypatch):
    shutil.copytree(drawn, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def matches(folder):
    return dict(pl.read_csv(folder / "contamination.csv").select("path", "other_path").rows())


@pytest.mark.parametrize("other", ["big", "stored", "stored/manifest.parquet"])
def test_copies_are_found_shown_and_left_out(here, datakit, other):
    if other == "stored":
        # Its index must be enough.
        shutil.rmtree(here / "big")
    result = datakit("audit", "new", "--against", other, "--out", "out")
    assert result.exit_code == 1 and "3 of 7 (42.9%) samples are also in big" in result.stdout
    assert matches(here / "out") == COPIES
    summary = json.loads((here / "out/summary.json").read_text())
    assert summary["against"]["indexed"] == (other == "stored")
    assert set(summary["findings"][0]["paths"]) == set(COPIES)
    assert (here / "out/report.html").read_text().count("<img") == 9
    command = result.stdout.split("Next")[1].splitlines()[0].split()[1:]
    assert datakit(*command).exit_code == 0
    assert sorted(file.stem for file in here.glob("out/data/*/*/*")) == ["50", "51", "52", "53"]


def test_a_single_new_image_is_not_contaminated(here, draw_photos, datakit):
    draw_photos(here / "one", {"a.png": 99})
    result = datakit("audit", "one", "--against", "stored")
    assert result.exit_code == 0 and Verdict.UNCONTAMINATED in result.stdout


def test_a_dataset_inside_the_other_leaves_nothing(here):
    result = audit("big/cat", against=here / "stored")
    assert result.verdict is Verdict.LEAKS and result.repaired is None


def test_a_published_split_is_audited_too_and_repaired_for_both(here, draw_photos):
    numbers = {f"train/{'ab'[n % 2]}/{n}.png": n for n in range(60, 72)}
    numbers |= {"test/a/leaked.png": 60, "test/a/old.png": 3, "test/b/own.png": 80}
    result = audit(draw_photos(here / "split", numbers), against="stored", scenes=False)
    assert result.summary.against.by_split == {"test": 1} and result.summary.leakage.leaking
    reasons = dict(result.repair.changes.drop_nulls("reason").select("path", "reason").rows())
    assert reasons.keys() == {"test/a/old.png", "train/a/60.png"}
    assert reasons["test/a/old.png"] == "it is also in big"


def test_an_audit_without_thumbnails_keeps_no_index(here):
    audit("new", against="stored", out="out")
    assert list(here.glob("out/.datakit/index/*.npy"))
    audit("new", against="stored", out="out", thumbnails=False)
    assert not list(here.glob("out/**/*.npy")) and not list(here.glob("out/**/*.arrow"))
    assert "<img" not in (here / "out/report.html").read_text()
    again = audit("big", against="out")
    assert again.summary.against.contaminated == 3 and "decoded again" in repr(again)
    shutil.rmtree(here / "new")
    with pytest.raises(InputError, match="no usable index"):
        audit("big", against="out")


@pytest.mark.parametrize(
    ("old", "new"), [(b"\0\0", b"\0\x7f"), (b"<i8", b"<f8"), (b"), }", b"(, }")]
)
def test_a_damaged_index_is_not_trusted(here, old, new):
    file = here / "stored/.datakit/index/layout.npy"
    file.write_bytes(new.join(file.read_bytes().rsplit(old, 1)))
    found = audit("new", against="stored").summary.against
    assert (found.indexed, found.contaminated) == (False, 3)


def test_damaged_pictures_in_an_index_hide_no_copy(here):
    np.load(here / "stored/.datakit/index/pixels.npy", mmap_mode="r+")[100:] = 0
    with pytest.raises(InputError, match=r"index: Its pictures are damaged"):
        audit("new", against="stored")


def test_a_withdrawn_sample_is_not_searched_and_is_erased_from_the_index(here):
    audit("new", against="stored", out="before")
    splits.withdraw("stored/manifest.parquet", {"sample_id": ["cat/1.png"]})
    audit("new", against="stored", out="after")
    assert matches(here / "after").keys() == COPIES.keys() - {"cat/mirrored.jpg"}
    assert erase_copies(here, find_withdrawals(here), erase=True).is_verified
    assert not list(here.glob("stored/.datakit/index/*"))
    assert [file.parent.name for file in here.glob("*/report.html")] == ["after"]


def test_the_other_audit_is_never_written_over(here):
    with pytest.raises(InputError, match="overlaps the input stored"):
        audit("new", against="stored", out="stored")
    assert read_manifest("stored/manifest.parquet").info.name == "big"


def test_images_against_only_clips_get_no_verdict(here):
    frames = np.random.default_rng(0).integers(0, 256, (4, 32, 32, 3), np.uint8)
    (here / "clips").mkdir()
    (here / "clips/a.mp4").write_bytes(encode_clip(frames, fps=10))
    with pytest.raises(InputError, match="only images and clips only clips"):
        audit("new", against="clips")
