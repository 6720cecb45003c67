import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from polars.testing import assert_frame_equal

from datakit import ingest, lineage
from datakit.errors import InputError
from datakit.lineage.affine import pose
from datakit.lineage.decisions import DECISIONS_TEMPLATE
from datakit.lineage.images.families import Families
from datakit.lineage.images.verification import aligned_difference

BICUBIC = Image.Resampling.BICUBIC


def jpeg(image, quality=40):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return Image.open(file)


def noisy(image, sigma=5, seed=0):
    grain = np.random.default_rng(seed).normal(0, sigma, (image.height, image.width, 1))
    return Image.fromarray((np.asarray(image) + grain).round().clip(0, 255).astype(np.uint8))


def cut_out(image, paint, *boxes):
    image = image.copy()
    for box in boxes:
        ImageDraw.Draw(image).rectangle(box, paint)
    return image


EDITS = {
    "crop": lambda image: image.crop((20, 8, 90, 80)),
    "stretch": lambda image: image.resize((150, 70)),
    "mirror": ImageOps.mirror,
    "quarter-turn": lambda image: image.rotate(90),
    "turn": lambda image: image.rotate(17, BICUBIC),
    "thumbnail": lambda image: image.resize((28, 28)),
    "phone-size": lambda image: image.resize((1500, 1100)),
    "gamma": lambda image: image.convert("L").point(lambda level: 255 * (level / 255) ** 1.6),
    "blur": lambda image: image.filter(ImageFilter.GaussianBlur(1.5)),
    "noise": noisy,
    "jpeg": jpeg,
    "border": lambda image: ImageOps.expand(image, (20, 6), "white"),
    "cut-out": lambda image: cut_out(image, "black", (10, 10, 35, 30), (60, 50, 80, 85)),
    "overlapping-boxes": lambda image: cut_out(image, "black", (10, 10, 35, 35), (25, 25, 50, 50)),
    "several": lambda image: jpeg(ImageOps.mirror(image.crop((6, 6, 86, 90))), 60),
}


@pytest.fixture(scope="module")
def edited(scene, dataset):
    images = {f"other{seed}": scene(seed) for seed in range(100, 110)}
    for seed, (name, edit) in enumerate(EDITS.items()):
        images |= {name: scene(seed), f"{name}-copy": edit(scene(seed))}
    return lineage.link(dataset(images))


@pytest.fixture(scope="module")
def small(scene, dataset):
    """Three photographs with an exact, a mirrored and a turned copy of each."""
    images = {}
    for name, seed in zip("abc", range(3), strict=True):
        photo = scene(seed, (32, 32))
        copies = (photo, photo, ImageOps.mirror(photo), photo.rotate(8, BICUBIC))
        images |= {f"{name}{number}": copy for number, copy in enumerate(copies)}
    return dataset(images)


def whole(*names):
    return {frozenset(f"{name}{number}" for number in range(4)) for name in names}


@pytest.mark.parametrize("key", ["lineage_id", "source_id"])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_copy_joins_its_original_and_nothing_else(edited, groups, edit, key):
    assert {edit, f"{edit}-copy"} in groups(edited, key)


def test_unrelated_images_stay_alone(edited):
    assert (edited.record.singletons, edited.record.families) == (10, 10 + len(EDITS))


def test_a_link_says_how_one_image_became_the_other(edited):
    links = {row["first"].removesuffix("-copy"): row for row in edited.links.to_dicts()}
    assert links["mirror"]["transform"] == "mirror"
    assert links["turn"]["transform"] in ("rotate 17°", "rotate -17°")
    assert links["mirror"]["pose"] == pytest.approx(pose(mirror=True).ravel(), abs=0.01)
    assert all(0.9 < link["score"] <= 1 for link in links.values())


def test_the_aligned_difference_is_dark_only_for_a_copy(scene):
    def brightness(other):
        return np.median(np.asarray(aligned_difference(scene(0), other)))

    assert brightness(ImageOps.mirror(scene(0))) < 3 < 30 < brightness(scene(1))


@settings(max_examples=5)
@given(order=st.permutations(range(12)))
def test_the_order_of_rows_changes_nothing(small, order):
    expected, shuffled = lineage.link(small), lineage.link(small.with_samples(small.samples[order]))
    assert_frame_equal(shuffled.manifest.samples, expected.manifest.samples[order])
    assert_frame_equal(shuffled.links, expected.links)


def test_linking_again_changes_nothing(small):
    once = lineage.link(small).manifest
    assert_frame_equal(lineage.link(once).manifest.samples, once.samples)


def test_labels_and_signers_are_reported_but_are_no_evidence(small, groups):
    told = small.samples.with_columns(
        label=pl.Series(list("xxxy" + "x" * 8)), signer_id=pl.Series(list("1111" + "1112" + "3333"))
    )
    result = lineage.link(small.with_samples(told))
    assert groups(result) == whole("a", "b", "c")
    assert result.label_conflicts.rows() == [("lineage-a0", 4, ["x", "y"])]
    assert {"b3" in pair for pair in result.across_people.select("first", "second").rows()} == {
        True
    }


def test_a_recorded_source_is_kept_and_lent_to_its_copies_as_traced(small):
    told = small.samples.with_columns(source_id=pl.Series(["photo", *[None] * 11]))
    rows = lineage.link(small.with_samples(told)).manifest.samples
    ids = rows.select("source_id", "source_basis").rows()
    assert ids[:4] == [("photo", "recorded"), *[("photo", "traced")] * 3]
    assert ids[4:8] == [("similar-b0", "similar")] * 4


def test_a_shared_name_links_nothing_that_the_pixels_deny(small, groups):
    named = small.with_samples(small.samples.with_columns(source_hint=pl.lit("image_jpg")))
    assert groups(lineage.link(named), "source_id") == whole("a", "b", "c")


def test_a_sample_that_was_set_aside_joins_nothing(small, groups):
    reason = pl.when(pl.col("sample_id") == "a1").then(pl.lit("withdrawn"))
    result = lineage.link(small.with_samples(small.samples.with_columns(excluded_reason=reason)))
    assert groups(result) == {frozenset({"a0", "a2", "a3"}), *whole("b", "c")}


def test_a_picture_in_0_and_1_joins_its_edited_copy(scene, dataset, groups):
    bits = scene(0).convert("L").point(lambda level: level > 128)
    images = {"bits": bits, "copy": ImageOps.mirror(bits.point(lambda bit: 255 * bit))}
    assert groups(lineage.link(dataset(images))) == {frozenset(images)}


@pytest.mark.parametrize("rule", ["align", "dct:6", "phash:0"])
def test_blank_images_are_never_linked(dataset, rule):
    blanks = {f"blank{n}": Image.new("L", (64, 64), level) for n, level in enumerate((0, 0, 255))}
    assert lineage.link(dataset(blanks), lineage.LinkSettings(rule=rule)).record.families == 3


def test_images_too_small_or_plain_to_align_link_only_when_equal(scene, dataset, groups):
    ramp = Image.linear_gradient("L").resize((64, 64))
    images = {"a": scene(0, (6, 6)), "b": scene(0, (6, 6)), "c": scene(1, (6, 6))}
    images |= {"strip": scene(2, (400, 2)), "ramp": ramp}
    assert groups(lineage.link(dataset(images))) == {frozenset("ab")}


def test_one_image_is_one_family(scene, dataset):
    assert lineage.link(dataset({"only": scene(0)})).record.families == 1


def test_different_things_before_one_wall_stay_apart(scene, dataset, groups):
    images = {}
    for seed in range(1, 7):
        images[f"thing{seed}"] = scene(0)
        images[f"thing{seed}"].paste(scene(seed, (44, 52)), (26, 30))
    assert groups(lineage.link(dataset(images))) == set()


@pytest.mark.parametrize("backdrop", ["black", "white"])
def test_small_things_on_a_backdrop_find_their_copies(scene, dataset, groups, backdrop):
    images = {}
    for seed in range(16):
        outline, thing = Image.new("L", (112, 112)), Image.new("RGB", (112, 112), backdrop)
        pen, tips = ImageDraw.Draw(outline), np.random.default_rng(seed).integers(5, 30, 3).tolist()
        pen.rounded_rectangle((26, 40, 72, 106), 16, 255)
        pen.line((66, 85, 94, 60), 255, width=11)
        for left, top in zip((27, 43, 59), tips, strict=True):
            pen.rounded_rectangle((left, top, left + 11, 60), 5, 255)
        thing.paste(scene(seed, (112, 112)), mask=outline)
        turned = thing.rotate(10, BICUBIC, fillcolor=backdrop)
        images |= {f"{seed}": thing.reduce(4), f"{seed}-turned": turned.reduce(4)}
    expected = {frozenset({f"{seed}", f"{seed}-turned"}) for seed in range(16)}
    assert groups(lineage.link(dataset(images))) == expected


def test_a_burst_is_one_family_and_each_frame_a_source(scene, dataset, groups):
    images = {}
    for seed, name in enumerate("abc", start=1):
        frame = Image.blend(scene(0, (28, 28)), scene(seed, (28, 28)), 0.07)
        copies = (frame, frame.point(lambda v: 0.9 * v), ImageOps.mirror(frame), noisy(frame, 2))
        images |= {f"{name}{number}": copy for number, copy in enumerate(copies)}
    result = lineage.link(dataset(images))
    assert groups(result) == {frozenset(images)}
    assert groups(result, "source_id") == whole("a", "b", "c")


def test_annotations_without_images_are_refused(tmp_path):
    (tmp_path / "rows.csv").write_text("sample_id,label\n1,a\n2,b\n")
    with pytest.raises(InputError, match="no pixels"):
        lineage.link(ingest.read_dataset(tmp_path / "rows.csv"))


class TestDecisions:
    @pytest.fixture
    def decide(self, small, tmp_path):
        def link(text, encoding="utf-8"):
            (tmp_path / "decisions.txt").write_bytes(text.encode(encoding))
            return lineage.link(small, decisions=tmp_path / "decisions.txt")

        return link

    def test_the_template_decides_nothing(self, decide, groups):
        assert groups(decide(DECISIONS_TEMPLATE)) == whole("a", "b", "c")

    @pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
    def test_same_joins_families_and_sources(self, decide, groups, encoding):
        result = decide('# seen by eye\r\nSame  "./a2.png", b3  # one hand\r\n', encoding)
        expected = {frozenset().union(*whole("a", "b")), *whole("c")}
        assert groups(result) == groups(result, "source_id") == expected
        assert result.links.filter(basis="decision").height == 1

    def test_not_same_needs_no_second_search(self, decide, monkeypatch):
        grown, grow = [], Families.grow
        monkeypatch.setattr(Families, "grow", lambda families: grown.append(grow(families)))
        assert decide("not same a2 a3").scenes is not None and len(grown) == 1

    @pytest.mark.parametrize("key", ["lineage_id", "source_id"])
    def test_not_same_holds_against_a_path_through_other_copies(self, decide, key):
        ids = dict(decide("not same a2 a3").manifest.samples.select("sample_id", key).rows())
        assert ids["a2"] != ids["a3"]
        assert ids["a0"] in (ids["a2"], ids["a3"])

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ("\nmaybe a0 b0", "Line 2 is not a decision"),
            ("same a0 gone", "'gone' names no samples"),
            ("not same a0 a1", "exactly the same pixels"),
            ("same a0 b0\nsame b0 c0\nnot same a0 c0", "Line 3: other lines say"),
        ],
    )
    def test_a_bad_line_is_named(self, decide, text, message):
        with pytest.raises(InputError, match=message):
            decide(text)
