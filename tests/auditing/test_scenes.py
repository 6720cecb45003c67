"""Without ids, scenes decide the verdict and the repair. With ids, they only test them."""

import shlex
import shutil
from itertools import product

import numpy as np
import polars as pl
import pytest
from PIL import Image

import datakit as api

PEOPLE, LABELS, TAKES = range(8), range(3), range(4)


@pytest.fixture(scope="module")
def sittings(draw_photos, tmp_path_factory):
    """Each person before a backdrop of their own, with something else in front in each take."""
    folder, rows = tmp_path_factory.mktemp("sittings"), []
    walls = draw_photos(tmp_path_factory.mktemp("walls"), {f"{n}.png": n for n in PEOPLE})
    random = np.random.default_rng(0)
    for person, label, take in product(PEOPLE, LABELS, TAKES):
        pixels = np.array(Image.open(walls / f"{person}.png"))
        top, left = random.integers(4, 22, 2)
        hand = Image.fromarray(random.integers(0, 256, (4, 4), np.uint8)).resize((22, 22))
        pixels[top : top + 22, left : left + 22] = np.asarray(hand)[..., None]
        name = "".join(random.choice(list("abcdefgh"), 12)) + ".png"
        Image.fromarray(pixels).save(folder / name)
        rows.append({"file": name, "label": label, "person": person, "take": take})
    return folder, pl.DataFrame(rows)


@pytest.fixture
def published(sittings, tmp_path):
    def write(is_test=None, **columns):
        folder, rows = shutil.copytree(sittings[0], tmp_path / "download"), sittings[1]
        if is_test is not None:
            columns["split"] = pl.when(is_test).then(pl.lit("test")).otherwise(pl.lit("train"))
        rows.select("file", "label", **columns).write_csv(folder / "labels.csv")
        return folder

    return write


def people_who_cross(audit, sittings):
    rows = audit.repaired.samples.drop_nulls("split")
    rows = rows.join(sittings[1], left_on="path", right_on="file")
    return rows.filter(pl.col("split").n_unique().over("person") > 1)["person"].n_unique()


def follow(datakit, audit):
    advice = next(line.text for line in audit.lines if line.topic == "Next")
    return {datakit(*shlex.split(command)[1:]).exit_code for command in advice.split(" && ")}


def test_a_split_by_take_leaks_its_scenes_and_is_repaired(datakit, published, sittings, tmp_path):
    audit = api.audit(published(pl.col("take") == 0), out=tmp_path / "out")
    assert (audit.verdict, audit.summary.inferred) == ("leaks", True)
    assert audit.summary.leakage.leaking == ()
    assert audit.headline == "leaks, inferred from shared scenes"
    assert "scene_id" in audit.summary.clean.keys
    assert people_who_cross(audit, sittings) == 0
    assert not audit.repaired.samples["signer_id"].count()
    assert audit.summary.baselines.models[0].drop is not None
    assert audit.summary.baselines.slices is None
    assert audit.html().partition('id="scenes"')[2].partition("</section>")[0].count("<img") > 20
    assert follow(datakit, audit) == {0}


@pytest.mark.usefixtures("without_scores")
class TestWithoutScores:
    def test_a_split_by_person_is_neither_accused_nor_clean(self, datakit, published, tmp_path):
        audit = api.audit(published(pl.col("person") < 2), out=tmp_path / "out")
        assert (audit.verdict, audit.summary.inferred) == ("no copies found, people unknown", False)
        assert "No shared scene was found" in repr(audit)
        assert audit.summary.clean.method == "unchanged"
        assert follow(datakit, audit) == {0}

    def test_a_dataset_without_a_split_is_divided_by_scene(self, published, sittings):
        audit = api.audit(published())
        assert audit.verdict == "no published split"
        assert people_who_cross(audit, sittings) == 0

    def test_recorded_ids_decide_and_the_suspect_ones_are_named(self, published):
        is_twin = (pl.col("person") == 7) & (pl.col("take") < 2)
        ids = pl.when(is_twin).then(99).otherwise("person")
        audit = api.audit(published(is_twin | (pl.col("person") == 0), signer_id=ids))
        assert (audit.verdict, audit.summary.scenes) == ("clean for these keys", None)
        assert "Look like one person: 7 and 99 (in different parts)." in repr(audit)

    def test_a_choice_of_keys_may_leave_scenes_out(self, published):
        folder = published(pl.col("take") == 0)
        assert api.audit(folder, by="lineage_id").verdict == "no copies found, people unknown"
        assert api.audit(folder, by="scene_id").summary.inferred

    def test_one_scene_is_held_out_in_blocks(self, datakit, published, sittings, tmp_path):
        first, *others = sittings[1].unique("person", maintain_order=True)["file"]
        (out := tmp_path / "out").mkdir()
        (out / "decisions.txt").write_text("".join(f"same scene {first} {n}\n" for n in others))
        audit = api.audit(published(pl.col("take") == 0), out=out)
        assert (audit.verdict, audit.summary.clean.method) == ("leaks", "contiguous blocks")
        assert "no split of this data can measure a new person" in repr(audit)
        assert "scene_id" not in audit.summary.clean.keys
        assert follow(datakit, audit) == {0}
