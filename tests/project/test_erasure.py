"""Listing, erasing and verifying the copies of a withdrawn person's data."""

import hashlib
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

from datakit import splits
from datakit.runtime.files import Scratch, atomic_folder

SAMPLES, SPLIT = "manifests/hands/samples.parquet", "manifests/hands/splits/signer"
AUGMENTED = "data/augmented/samples.parquet"

# DVC's own use of its libraries.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def made(tmp_path_factory, datakit):
    """Four people, a fold for each, and one output of every kind. Read only."""
    root = tmp_path_factory.mktemp("erasure")
    random, lines = np.random.default_rng(0), ["file_name,label,signer_id"]
    (root / "raw").mkdir()
    for name in ("ann", "bo", "cy", "di"):
        for label in "AB":
            pixels = Image.fromarray(random.integers(0, 256, (8, 8), np.uint8))
            pixels.resize((32, 32)).save(root / f"raw/{name}{label}.png")
            lines.append(f"{name}{label}.png,{label},{name}")
    (root / "raw/metadata.csv").write_text("\n".join(lines) + "\n")
    (root / "dvc.yaml").write_text("stages: {}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.delenv("DATAKIT_CACHE", raising=False)
        for command in (
            f"ingest raw --name hands --out {SAMPLES}",
            f"split {SAMPLES} --by signer_id --folds 4 --out {SPLIT}",
            f"augment {SPLIT} --copies 1 --out {AUGMENTED}",
            f"evaluate {SPLIT} --model knn --save-models --out results/scores",
            "slices results/scores --by signer_id --out results/slices",
            f"export {SPLIT} --out exports/hub --keep path",
            f"export {SPLIT} --out exports/folders --format folders",
        ):
            outcome = datakit(*command.split())
            assert outcome.exit_code == 0, outcome.stderr
    return root


@pytest.fixture
def withdraw(made, tmp_path, monkeypatch, datakit):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "project"))
    monkeypatch.setenv("DATAKIT_CACHE", "off")
    monkeypatch.setenv("DVC_NO_ANALYTICS", "1")
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site"))
    return lambda *more: datakit("withdraw", SAMPLES, "--signer", "ann", "--json", *more)


def contents(folder="."):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {f.as_posix(): hashlib.sha256(f.read_bytes()).hexdigest() for f in files}


def paths(copies, store="this machine"):
    return {copy["path"] for copy in copies if copy["store"] == store}


OUTPUTS = {
    *("data/augmented", "results/scores", "results/slices"),
    *("exports/hub", "exports/folders", ".datakit"),
}


def test_copies_are_listed_and_nothing_is_erased_unasked(withdraw):
    before = contents()
    assert paths(withdraw("--erase", "--dry-run").json["remaining"]) == OUTPUTS
    assert contents() == before
    assert paths(withdraw().json["remaining"]) == OUTPUTS
    assert contents().items() >= before.items()


def test_erasing_spares_raw_data_versions_and_whatever_datakit_did_not_write(withdraw, datakit):
    Path("exports/folders/notes.txt").write_text("mine")
    Path("poses").mkdir()
    for name in ("annA", "boA"):
        Path("poses", contents("raw")[f"raw/{name}.png"] + ".npy").touch()
    shutil.copy(next(Path("results/scores/models").iterdir()), "best.safetensors")
    kept = contents("raw") | contents("manifests")
    result = withdraw("--erase").json
    assert result["verified"] and paths(result["erased"]) == {*OUTPUTS, "poses"}
    left = contents()
    assert left.items() >= kept.items() and "exports/folders/notes.txt" in left
    assert [name for name in left if name.endswith((".zip", ".arrow", ".safetensors"))] == [
        "best.safetensors"
    ]
    assert "saved models" in result["undecided"][0] and f"{SPLIT}/v1.0.parquet" in result["records"]
    assert not list(Path("exports").rglob("*.p[an]*")) and len(contents("poses")) == 1
    # The export keeps its key and its options, and what is made anew is left alone.
    again = datakit("export", SPLIT, "--out", "exports/hub", "--json").json
    assert again["record"]["settings"]["keep"] == ["path"]
    assert datakit("augment", SPLIT, "--copies", 1, "--out", AUGMENTED).exit_code == 0
    assert datakit("withdraw", ".", "--erase", "--json").json["erased"] == []


def test_another_folder_is_named_until_it_is_searched(withdraw, tmp_path):
    Path("elsewhere").symlink_to(shutil.move("exports", tmp_path / "disk"))
    assert "elsewhere (a link)" in str(withdraw("--erase").json["undecided"])
    assert list(tmp_path.glob("disk/**/ann*.png"))
    assert not withdraw("--erase", "--search", tmp_path / "disk").json["undecided"]
    assert not list(tmp_path.glob("disk/**/*.png"))


def test_what_a_killed_run_drafted_is_erased_but_not_what_it_moved_aside(withdraw):
    killed = Scratch(Path("exports/masks"))
    for folder in (killed.draft, killed.replaced):
        folder.mkdir(parents=True)
        shutil.copy("raw/boA.png", folder)
    with atomic_folder(Path("running")) as draft:
        shutil.copy("raw/boA.png", draft)
        result = withdraw("--erase").json
    assert result["verified"] and "unfinished output" in result["undecided"][0]
    assert not contents(killed.draft) and contents("running")
    killed.clear()
    assert contents("exports/masks")


def test_a_file_that_cannot_be_deleted_fails_the_verification(withdraw, monkeypatch):
    def unlink(file, *, missing_ok=False, original=Path.unlink):
        if file.suffix == ".zip":
            raise PermissionError(13, "Permission denied", str(file))
        original(file, missing_ok=missing_ok)

    monkeypatch.setattr(Path, "unlink", unlink)
    outcome = withdraw("--erase")
    assert outcome.exit_code == 1 and paths(outcome.json["remaining"]) == {"data/augmented"}
    assert "Permission denied" in outcome.json["failures"][0]


def test_a_fold_that_a_withdrawal_empties_is_left_out_and_filled_again(withdraw, datakit):
    withdraw()
    manifest = splits.open_manifest(SAMPLES)
    assert len(datakit("split", SAMPLES, "--out", SPLIT, "--json").json["splits"]) == 3
    assert datakit("evaluate", SPLIT, "--model", "knn", "--out", "results/next").exit_code == 0
    new = pl.DataFrame({"sample_id": ["e1", "e2"], "label": ["A", "B"], "signer_id": "ed"})
    grown = manifest.with_samples(pl.concat([manifest.samples, new], how="diagonal"))
    assert len(splits.freeze(grown, SPLIT).record.splits) == 4


def commit():
    person = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in ("add -A", "-c commit.gpgsign=false commit -m Next"):
        subprocess.run(["git", *person, *command.split()], check=True, capture_output=True)


@pytest.fixture
def dvc(withdraw, tmp_path):
    """Run a DVC command in this process, in a project whose remote is a folder."""
    from dvc.repo import Repo

    subprocess.run(["git", "init"], check=True, capture_output=True)
    Repo.init().close()
    (tmp_path / "remote").mkdir()
    remote = f"['remote \"store\"']\nurl = {(tmp_path / 'remote').as_posix()}\n"
    Path(".dvc/config").write_text(f"[core]\nanalytics = false\nremote = store\n{remote}")

    def run(command, *arguments):
        with Repo() as repository:
            getattr(repository, command)(*arguments)

    return run


def stored(tmp_path):
    """The content of every object in the cache, and in the remote."""
    return [set(contents(store).values()) for store in (".dvc/cache", tmp_path / "remote")]


def test_dvc_loses_their_outputs_of_every_commit_and_keeps_the_rest(
    withdraw, dvc, datakit, tmp_path
):
    Path("mine.bin").write_text("my own")
    theirs = set()
    for seed, keeps in enumerate((commit, lambda: None, commit)):
        datakit("augment", SPLIT, "--copies", 1, "--seed", seed, "--out", AUGMENTED)
        theirs |= {*contents("data/augmented").values()}
        dvc("add", ["data/augmented", "exports/hub", "results", "raw", "mine.bin"])
        dvc("push")
        keeps()
    theirs |= {*(contents("exports/hub/data") | contents("results/scores/models")).values()}
    others = {*contents("raw").values(), contents()["mine.bin"]}
    assert all(theirs | others <= objects for objects in stored(tmp_path))

    (tmp_path / "remote").rename(tmp_path / "unmounted")
    unreached = withdraw("--erase")
    assert unreached.exit_code == 1 and "remote store" in unreached.json["failures"][0]
    (tmp_path / "unmounted").rename(tmp_path / "remote")
    result = withdraw("--erase").json
    assert result["verified"] and result["stored_raw"] == ["raw"]
    assert all(others <= objects and not theirs & objects for objects in stored(tmp_path))


@pytest.mark.parametrize("raw", ["raw", "raw.zip"])
def test_raw_data_is_erased_only_once_a_whole_replacement_is_stored(withdraw, dvc, tmp_path, raw):
    def pack():
        if raw == "raw.zip":
            with zipfile.ZipFile(raw, "w") as archive:
                for file in Path("raw").iterdir():
                    archive.write(file, file.name)
        return {digest for name, digest in contents().items() if name.partition("/")[0] == raw}

    def refusal():
        outcome = withdraw("--erase-raw")
        assert outcome.exit_code == 1 and all(before <= objects for objects in stored(tmp_path))
        return " ".join(outcome.json["failures"])

    Path("params.yaml").write_text(f"dataset: hands\nraw: {raw}\n")
    before = pack()
    if raw == "raw.zip":
        manifest = splits.open_manifest(SAMPLES, media=Path(raw))
        splits.freeze(manifest, f"{SPLIT}-zipped", splits.SplitSettings(by="signer_id"))
    dvc("add", raw)
    dvc("push")
    commit()
    assert "still has 2 withdrawn samples" in refusal()

    table = Path("raw/metadata.csv")
    table.write_text(
        "".join(line for line in table.read_text().splitlines(True) if "ann" not in line)
    )
    for file in ("annA", "annB", "boA"):
        Path(f"raw/{file}.png").rename(tmp_path / f"{file}.png")
    pack()
    assert "is not what DVC has recorded" in (reasons := refusal())
    assert "lacks 1 frozen sample that nobody withdrew" in reasons
    (tmp_path / "boA.png").rename("raw/boA.png")
    after = pack()
    dvc("add", raw)
    assert "Run `dvc push`" in refusal()
    dvc("push")

    assert withdraw("--erase").json["verified"] and all(before <= each for each in stored(tmp_path))
    assert withdraw("--erase-raw").json["verified"]
    assert all(after <= each and not (before - after) & each for each in stored(tmp_path))


def test_an_archive_with_the_only_copy_of_someone_else_is_kept(withdraw, dvc, tmp_path):
    Path("params.yaml").write_text("dataset: hands\nraw: raw.zip\n")
    Image.linear_gradient("L").save("raw/edA.png")
    Path("raw/metadata.csv").write_text(Path("raw/metadata.csv").read_text() + "edA.png,A,ed\n")
    archives = []
    for gone in ((), ("ann", "ed")):
        lines = Path("raw/metadata.csv").read_text().splitlines(True)
        with zipfile.ZipFile("raw.zip", "w") as archive:
            archive.writestr("metadata.csv", "".join(n for n in lines if not n.startswith(gone)))
            for file in (f for f in Path("raw").glob("*.png") if not f.name.startswith(gone)):
                archive.write(file, file.name)
        archives.append(contents()["raw.zip"])
        dvc("add", "raw.zip")
        dvc("push")
        commit()
    outcome = withdraw("--erase-raw")
    assert outcome.exit_code == 1 and "that today's data lacks" in outcome.json["failures"][0]
    assert all({*archives} <= objects for objects in stored(tmp_path))


def test_decisions_lose_the_lines_on_withdrawn_samples_and_keep_what_they_imply(withdraw):
    file = Path(SAMPLES).with_name("decisions.txt")
    kept = ["# Mine.", "label boA.png B", "same gone.png boB.png"]
    theirs = ["set aside annB.png", "same scene boA.png annA.png", "same scene annA.png cyA.png"]
    file.write_text("\n".join([*kept, *theirs, ""]))
    assert "manifests/hands" in paths(withdraw().json["remaining"]) and "ann" in file.read_text()
    assert withdraw("--erase").json["verified"]
    assert file.read_text().splitlines() == [*kept, "same scene  boA.png  cyA.png"]


def test_an_index_that_lost_its_manifest_is_erased(withdraw):
    (index := Path("audit/.datakit/index/pixels.npy")).parent.mkdir(parents=True)
    for file in (index, Path("audit/.datakit/audit")):
        file.touch()
    assert withdraw("--erase").json["verified"] and not index.exists()


@pytest.mark.parametrize("whom", ["--signer ann", "--sample annA-0.png --sample annB-0.png"])
def test_crops_are_erased_and_made_again_without_them(withdraw, datakit, whom):
    Path("params.yaml").write_text(
        "dataset: crops\nraw: data/crops.zip\nprepare: {crops: {raw: raw}}"
    )
    for stage in ("prepare crops", "ingest"):
        assert datakit("stage", *stage.split()).exit_code == 0
    assert datakit("withdraw", "data/ingested/crops.parquet", *whom.split()).exit_code == 0

    Path("raw").rename("away")
    assert "originals are not here" in str(withdraw("--erase", "--dry-run").json["undecided"])
    Path("away").rename("raw")
    assert "data/crops.zip" in paths(datakit("withdraw", ".", "--erase", "--json").json["erased"])
    assert datakit("stage", "prepare", "crops").exit_code == 0
    with zipfile.ZipFile("data/crops.zip") as crops:
        assert {name[:2] for name in crops.namelist() if ".png" in name} == {"bo", "cy", "di"}
