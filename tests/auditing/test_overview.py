import polars as pl
import pytest

from datakit import auditing

pytestmark = pytest.mark.usefixtures("without_scores")
NAMES = [f"{s}/{c}/{s}{n}.png" for s in ("train", "test") for c in ("cat", "dog") for n in range(3)]


@pytest.fixture
def download(draw_photos, tmp_path):
    draw_photos(tmp_path / "download/v1/pets", {name: n for n, name in enumerate(NAMES)})
    (tmp_path / "download/v1/pets/boxes.xml").write_text("<boxes/>")
    return tmp_path / "download"


def test_the_reading_is_shown_before_any_image_is_decoded(download, monkeypatch):
    def stop(overview):
        raise StopIteration(dict(overview))

    monkeypatch.delattr("datakit.ingest.media_files.describe_files")
    with pytest.raises(StopIteration) as shown:
        auditing.audit(download, on_overview=stop)
    overview = shown.value.value
    assert "boxes.xml" in overview.pop("Left out")
    assert overview == {
        "Task": "classification",
        "Samples": "12; class folders",
        "Labels": "2: cat, dog",
        "Parts": "train 6, test 6",
        "People": "not recorded",
    }


def test_the_command_opens_with_it_and_its_paths_join_to_the_folder(datakit, download, tmp_path):
    result = datakit("audit", download, "--out", tmp_path / "audit", "--no-scenes")
    assert result.stdout.startswith("Task ")
    paths = pl.read_csv(tmp_path / "audit/split.csv")["path"]
    assert sorted(download / path for path in paths) == sorted(download.rglob("*.png"))
