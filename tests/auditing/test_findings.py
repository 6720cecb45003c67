"""Shortcuts, wrong labels and poor images, and the list of findings that gathers them."""

import json
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageDraw, ImageFilter

import datakit as api
from datakit.auditing import AuditSettings
from datakit.auditing.classifier import FOLDS, group_folds
from datakit.auditing.findings import labels
from datakit.auditing.findings.labels import _calibrate, rank_labels
from datakit.auditing.findings.quality import find_faults
from datakit.auditing.findings.shortcuts import score_cues
from datakit.auditing.leakage import randomly_split
from datakit.auditing.pictures import descriptors_of, read_pictures
from datakit.ingest import IngestSettings
from datakit.ingest.objects import OBJECTS
from datakit.scenes import descriptors


def photo(number):
    blobs = np.random.default_rng(number).integers(0, 256, (16, 16, 3), np.uint8)
    return Image.fromarray(blobs).resize((48, 48), Image.Resampling.BICUBIC)


def write(folder, images, **options):
    for name, image in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name, **options)
    return folder


def pictures_of(manifest, keys=()):
    return read_pictures(manifest, randomly_split(manifest, seed=0), keys)


def shortcuts_in(manifest, pictures=None):
    scores = score_cues(pictures_of(manifest) if pictures is None else pictures, manifest, seed=0)
    return {each.cue: each for each in scores.cues if each.cause}


def faults_in(manifest, pictures=None):
    rows = pictures_of(manifest) if pictures is None else pictures
    return find_faults(rows, descriptors_of(rows, manifest))


def stamped(image):
    ImageDraw.Draw(image).rectangle((40, 2, 45, 7), fill="red")
    return image


@pytest.mark.parametrize(
    ("cue", "edit", "suffix", "options"),
    [
        ("a mark near the edge", stamped, "jpg", {}),
        ("image size", lambda image: image.resize((60, 60)), "jpg", {}),
        ("file format", Image.Image.copy, "png", {}),
        ("JPEG compression", Image.Image.copy, "jpg", {"quality": 60}),
        ("lack of colour", lambda image: image.convert("L").convert("RGB"), "jpg", {}),
        ("brightness", lambda image: image.point(lambda level: level // 2), "jpg", {}),
    ],
)
def test_a_planted_shortcut_is_a_bias_of_its_label(tmp_path, cue, edit, suffix, options):
    write(tmp_path, {f"{'ab'[n % 2]}/{n}.jpg": photo(n) for n in range(40)})
    write(tmp_path, {f"c/{n}.{suffix}": edit(photo(n)) for n in range(40, 60)}, **options)
    found = shortcuts_in(api.read_dataset(tmp_path))[cue]
    assert (found.cause, found.label) == ("bias", "c")
    assert found.detail.startswith("at the top right") == (edit is stamped)


def test_shuffled_labels_have_no_shortcut(tmp_path):
    images = {f"a/{n}.png": stamped(photo(n)).resize((60, 60)) for n in range(20)}
    manifest = api.read_dataset(
        write(tmp_path, images | {f"b/{n}.jpg": photo(n) for n in range(20, 40)})
    )
    pictures = pictures_of(manifest)
    shuffles = (pictures.with_columns(pl.col("label").shuffle(seed)) for seed in range(20))
    assert shortcuts_in(manifest, pictures)
    assert sum(bool(shortcuts_in(manifest, each)) for each in shuffles) <= 1


def test_a_backdrop_that_changes_with_the_person_is_a_leak(tmp_path):
    images = {}
    for person, label, take in np.ndindex(5, 4, 8):
        image = images[f"{person}/{label}/{take}.png"] = photo(10 * person + label)
        image.paste(photo(100 + len(images)).resize((28, 28)), (10, 10))
    manifest = api.read_dataset(
        write(tmp_path, images), IngestSettings(pattern="{signer_id}/{label}/{}")
    )
    border = shortcuts_in(manifest, pictures_of(manifest, ["signer_id"]))["the border"]
    assert border.cause == "leak"
    assert border.published.estimate > 0.9
    assert border.clean.estimate < 0.5


@pytest.mark.parametrize("is_stamped", [True, False])
def test_the_outline_of_a_cut_out_is_no_shortcut_but_a_stamp_beside_it_is(tmp_path, is_stamped):
    images = {}
    for n in range(40):
        image = images[f"{'ab'[n % 2]}/{n}.png"] = Image.new("RGB", (48, 48))
        subject = (0, 20, 48, 32) if n % 2 else (16, 0, 28, 48)
        image.paste(photo(n).point(lambda level: 160 + level // 8).crop(subject), subject)
        if is_stamped and n % 2:
            stamped(image)
    assert bool(shortcuts_in(api.read_dataset(write(tmp_path, images)))) == is_stamped


@pytest.mark.parametrize("is_tinted_outside", [True, False])
def test_the_background_is_what_lies_outside_the_boxes(tmp_path, is_tinted_outside):
    images = {}
    for n in range(60):
        plain = photo(n)
        tinted = Image.blend(plain, Image.new("RGB", plain.size, ("red", "blue")[n % 2]), 0.4)
        outside, inside = (tinted, plain) if is_tinted_outside else (plain, tinted)
        outside.paste(inside.crop((9, 9, 39, 39)), (9, 9))
        images[f"{'ab'[n % 2]}/{n}.png"] = outside
    manifest = api.read_dataset(write(tmp_path, images))
    boxed = manifest.samples.with_columns(box_left=9, box_top=9, box_right=39, box_bottom=39)
    objects = pl.Series("objects", [[{"box": [9.0, 9.0, 30.0, 30.0]}]] * 60, OBJECTS)
    for samples in (boxed, manifest.samples.with_columns(objects)):
        found = shortcuts_in(manifest.with_samples(samples))
        assert ("the background" in found) == is_tinted_outside


def clusters(count, spread, copies=1):
    """Features around four centres, with a tenth of the families under a wrong label."""
    random, families = np.random.default_rng(0), np.repeat(np.arange(count), copies)
    truth = np.arange(count) % 4
    features = 3 * np.eye(16)[truth] + spread * random.normal(size=(count, 16))
    given = np.where(np.arange(count) < count / 10, (truth + 1) % 4, truth)
    jitter = 0.01 * random.normal(size=(len(families), 16))
    return features[families] + jitter, given[families], truth[families], families


def test_copies_do_not_vouch_for_their_wrong_label():
    features, given, truth, families = clusters(120, 0.5, copies=5)
    ranking = rank_labels(features, given, families, families)
    assert set(ranking.suspects) == set(np.flatnonzero(given != truth))
    assert (ranking.likely == truth)[ranking.suspects].all()
    apart = np.arange(len(given))
    assert len(rank_labels(features, given, apart, apart).suspects) < len(ranking.suspects) / 2


def test_samples_beyond_those_fitted_are_ranked_too():
    features, given, truth, families = clusters(400, 0.5)
    ranking = rank_labels(features, given, families, families, most=200)
    assert set(ranking.suspects) == set(np.flatnonzero(given != truth))


@pytest.mark.parametrize("blank", [False, True])
def test_a_weak_model_lists_nothing(blank):
    features, given, _, families = clusters(300, 3)
    features = np.zeros((300, 700)) if blank else features
    ranking = rank_labels(features, given, families, families)
    assert not ranking.is_strong_enough
    assert len(ranking.suspects) == 0


@pytest.mark.parametrize("seed", [0, 4, 5])
def test_a_weak_models_own_errors_do_not_pass_for_wrong_labels(seed):
    rows = np.arange(150)
    features = 3 * np.eye(16)[rows % 2] + 2.6 * np.random.default_rng(seed).normal(size=(150, 16))
    assert len(rank_labels(features, rows % 2, rows, rows).suspects) == 0


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_groups_whole_and_spread_each_label(seed):
    groups = np.random.default_rng(seed).integers(0, 60, 300)
    rows = pl.DataFrame({"group": groups, "fold": group_folds(groups, groups % 3, seed=seed)})
    assert rows.n_unique() == rows["group"].n_unique()
    assert rows.select(pl.col("group") % 3, "fold").n_unique() == 3 * FOLDS


def stripes():
    return Image.fromarray(np.uint8(np.indices((48, 48, 3))[1] % 6 * [50, 10, 0]))


FAULTS = {
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(4)),
    "dark": lambda image: image.point(lambda level: level // 6),
    "overexposed": lambda image: image.point(lambda level: level + 190),
    "nearly empty": lambda image: stamped(Image.new("RGB", image.size, "tan")),
    "of odd size": lambda image: image.resize((16, 16)),
    "of odd shape": lambda image: image.resize((96, 24)),
    "grey among colour images": lambda image: image.convert("L").convert("RGB"),
    "off-topic": lambda image: Image.blend(image, stripes(), 0.9),
}


def test_each_planted_fault_is_found_and_no_sound_picture(tmp_path):
    images = {f"a/{n}.png": photo(n) for n in range(70)}
    images |= {f"a/{name}.png": edit(photo(99 + len(name))) for name, edit in FAULTS.items()}
    manifest = api.read_dataset(write(tmp_path, images))
    found = faults_in(manifest)
    for name in FAULTS:
        paths = set(manifest.samples["path"].gather(found[name]["index"]))
        assert any(path.endswith(f"{name}.png") for path in paths)
        assert not any(path[-5].isdigit() for path in paths)


def test_what_all_pictures_share_is_no_fault(tmp_path):
    dim = {f"a/{n}.png": photo(n).convert("L").point(lambda v: v // 6) for n in range(20)}
    manifest = api.read_dataset(write(tmp_path, dim))
    assert faults_in(manifest) == {}


def test_a_drawing_with_little_ink_is_neither_empty_nor_overexposed(tmp_path):
    drawings = {f"a/{n}.png": Image.new("L", (64, 64), 255) for n in range(20)}
    for n, drawing in enumerate(drawings.values()):
        ImageDraw.Draw(drawing).line([(2, n), (24 + 2 * n, 30)], width=5)
    manifest = api.read_dataset(write(tmp_path, drawings))
    assert not {"nearly empty", "overexposed"} & {*faults_in(manifest)}


def test_an_audit_lists_them_all_and_still_exits_0(tmp_path, datakit, monkeypatch):
    names = [f"{'test' if n % 5 == 0 else 'train'}/{'ab'[n % 2]}/{n}.png" for n in range(80)]
    images = {name: stamped(photo(n)) if n % 2 else photo(n) for n, name in enumerate(names)}
    dark = names[:60:5]
    images |= {name: FAULTS["dark"](images[name]) for name in dark}
    features = np.eye(8)[np.arange(80) % 2] + np.random.default_rng(0).normal(0, 0.1, (80, 8))
    features[[2, 7]] = features[[7, 2]]
    np.savez(tmp_path / "features.npz", path=names, features=features)
    decoded, describe = [], descriptors.describe
    monkeypatch.setattr(
        descriptors, "describe", lambda some: decoded.extend(some) or describe(some)
    )

    folder, out = write(tmp_path / "photos", images), tmp_path / "out"
    result = datakit("audit", folder, "--out", out, "--embeddings", tmp_path / "features.npz")
    assert result.exit_code == 0
    assert len(decoded) == len(names)
    summary = json.loads((out / "summary.json").read_text())
    shortcut, label, quality = summary["findings"][:3]
    assert [each["kind"] for each in (shortcut, label, quality)] == ["shortcut", "label", "quality"]
    assert "a bias that no split removes" in shortcut["message"]
    assert set(label["paths"]) == {names[2], names[7]}
    assert set(quality["paths"]) == set(dark)
    assert "100% of them in the part 'test'" in quality["message"]
    assert all(each["message"] in result.stdout for each in (shortcut, label, quality))


@pytest.mark.parametrize(("spread", "judged"), [(0.5, 400), (9, 80)])
def test_a_trial_on_a_sample_decides_whether_all_are_judged(spread, judged, monkeypatch):
    monkeypatch.setattr(labels, "_MAX_FITTED", 80)
    features, given, truth, rows = clusters(400, spread)
    names = rows.astype(str)
    pictures = pl.DataFrame({"sample_id": names, "path": names, "label": given.astype(str)})
    subject = SimpleNamespace(
        pictures=pictures.drop("path").with_columns(family=rows, group=rows),
        embeddings=features,
        features=lambda some: features[some["family"]],
        settings=SimpleNamespace(seed=0),
        manifest=SimpleNamespace(samples=pictures.with_columns(row=None)),
    )
    found = labels.WrongLabels.measure(subject).wrong_labels
    assert found.samples == judged
    expected = set(names[given != truth]) if judged == 400 else set()
    assert {each.sample_id for each in found.suspects} == expected


def test_leaks_come_first_with_their_held_out_paths(demo_audit):
    first, *others = json.loads(demo_audit[1].stdout)["findings"]
    assert (first["kind"], first["severity"]) == ("leak", "error")
    assert first["paths"]
    assert not any("train" in path for path in first["paths"])
    assert "score" in [each["kind"] for each in others]


def test_a_softened_copy_of_a_sharp_picture_is_not_blurred(tmp_path):
    images = {f"a/{n:02}.png": photo(n) for n in range(20)}
    manifest = api.read_dataset(write(tmp_path, images))
    rows = pictures_of(manifest).sort("index")
    rows = rows.with_columns(
        sharpness=pl.Series([0.25, 0.1, 0.25, *[1.0] * 17]), family=pl.Series([3, 4, *range(2, 20)])
    )
    assert set(faults_in(manifest, rows)["blurred"]["index"]) == {1, 2}


def test_errors_that_only_occur_where_the_model_is_less_sure_are_no_wrong_labels():
    scores = np.linspace(9, 1, 300)[:, None] * np.eye(4)[np.zeros(300, int)]
    crowded, even = (np.isin(range(300), range(start, 100, 8)).astype(int) for start in (55, 5))
    assert _calibrate(scores, crowded)[1] < 0.01 and _calibrate(scores, even)[1] > 0.1


@pytest.mark.parametrize(("left", "conflicts"), [(0, 1), (16, 0)])
def test_other_objects_are_a_conflict_only_in_the_same_view(
    tmp_path, without_scores, left, conflicts
):
    wide = photo(0).resize((160, 128), Image.Resampling.BICUBIC)
    views = [wide.crop((at, 0, at + 128, 128)) for at in (0, left)]
    folder = write(tmp_path / "data", {f"{n}.png": photo(n) for n in range(2, 6)})
    write(folder, {"0.png": views[0], "1.jpg": views[1]})
    names = sorted(path.name for path in folder.iterdir())
    document = {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(names)],
        "categories": [{"id": 0, "name": "door"}, {"id": 1, "name": "window"}],
        "annotations": [{"image_id": n, "category_id": n, "bbox": [1, 1, 9, 9]} for n in (0, 1)],
    }
    (folder / "coco.json").write_text(json.dumps(document))
    api.audit(folder, out=tmp_path / "out")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["link"]["samples_in_families"] == 2
    assert summary["link"]["label_conflicts"] == conflicts
    assert sum(each["kind"] == "conflict" for each in summary["findings"]) == conflicts


def test_little_ink_is_no_fault_where_white_paper_is_usual(tmp_path):
    def page(number, side):
        sheet = Image.new("L", (96, 96), 255)
        random = np.random.default_rng(number)
        ink = np.where(
            random.random((side, side)) < 0.6, random.integers(150, 250, (side, side)), 255
        )
        sheet.paste(Image.fromarray(ink.astype(np.uint8)))
        return sheet

    pages = {f"{n:02}.png": page(n, 96 if n > 5 else 26) for n in range(1, 30)}
    pages["00.png"] = Image.new("L", (96, 96), 255)
    manifest = api.read_dataset(write(tmp_path, pages))
    found = {fault: rows["index"].to_list() for fault, rows in faults_in(manifest).items()}
    assert found == {"nearly empty": [0]}


@pytest.mark.parametrize(("are_alike", "command"), [(True, "audit"), (False, "export")])
def test_a_prefix_leads_the_advice_only_if_its_pictures_are_alike(
    tmp_path, without_scores, are_alike, command
):
    def tinted(number, prefix):
        tint = ("red", "green", "blue", "white")[prefix if are_alike else number // 4 % 4]
        return Image.blend(photo(number), Image.new("RGB", (48, 48), tint), 0.4)

    images = {f"{'ab'[n // 32]}/exp{n % 4}_{n}.png": tinted(n, n % 4) for n in range(64)}
    folder = write(tmp_path / "data", images)
    lines = api.audit(folder, AuditSettings(scenes=False), out=tmp_path / "out").lines
    first = next(at for at, line in enumerate(lines) if line.topic == "Next")
    assert lines[first].text.split()[1] == command
    assert "{recording_id}" in lines[first + (not are_alike)].text
