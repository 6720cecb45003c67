"""Numbered files are evidence of a recording, but must not accuse a split by person."""

import numpy as np
import polars as pl
import pytest

from datakit.scenes.finding import find_scenes


@pytest.fixture(scope="module")
def pan(blotches):
    def frame(place, number):
        left = 7 * int(number)
        return blotches(place, (400, 48)).crop((left, 0, left + 48, 48))

    return frame


def leaks(found, manifest, is_test):
    split = pl.Series(np.where(is_test, "test", "train"))
    return found.crossing(manifest.samples.with_columns(split=split), "test").leaks


def test_numbers_that_start_again_in_each_split_are_two_sequences(ingested, pan):
    sides = enumerate(("train", "test"))
    frames = {f"{side}/{n}.png": pan(place, n) for place, side in sides for n in range(19)}
    manifest = ingested(frames)
    found = find_scenes(manifest)
    assert found.record.bases == ("order",)
    assert not set(found.ids[:19]) & set(found.ids[19:])
    assert not found.crossing(manifest.samples, "test").leaks


def test_one_chance_likeness_between_people_filmed_in_turn_is_no_leak(ingested, pan):
    who, take = np.divmod(np.arange(36), 6)
    # The second person starts where the first left off, so the two are one run.
    frames = [pan(max(p, 1), n + 6 * (p == 1)) for p, n in zip(who, take, strict=True)]
    manifest = ingested({f"{n}.png": frame for n, frame in enumerate(frames)})
    found = find_scenes(manifest)
    assert found.ids[5] == found.ids[6]
    assert not leaks(found, manifest, np.isin(who, [1, 4]))
    assert leaks(found, manifest, take == 3)
    assert leaks(found, manifest, np.arange(36) < 3)
    decided = find_scenes(manifest, same=[(5, 6), (6, 7)])
    assert leaks(decided, manifest, np.isin(who, [1, 4]))


def test_a_recording_is_followed_across_any_folders_that_name_splits(ingested, pan):
    sides = np.where(np.arange(36) % 3, "seg_train", "seg_test")
    manifest = ingested({f"{side}/{n}.png": pan(0, n) for n, side in enumerate(sides)})
    assert leaks(find_scenes(manifest), manifest, sides == "seg_test")


@pytest.mark.parametrize("digits", ["٠١٢٣٤٥٦٧٨٩", "０１２３４５６７８９"])
def test_names_may_hold_the_digits_of_any_script(ingested, blotches, digits):
    pictures = {f"{digit}.png": blotches(n) for n, digit in enumerate(digits)}
    assert find_scenes(ingested(pictures)).record.scenes == 0
