import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from datakit.lineage import neighbours
from datakit.lineage.images import families, pictures
from datakit.lineage.images.linker import pixel_evidence
from datakit.lineage.neighbours import Neighbours
from datakit.media.decoding import decode_image


@settings(max_examples=10)
@given(count=st.sampled_from([2, 600, 1500]), seed=st.integers(0, 99))
def test_probing_every_cell_finds_the_true_neighbours(count, seed):
    random = np.random.default_rng(seed)
    vectors, queries = (random.integers(256, size=(n, 128), dtype=np.uint8) for n in (count, 20))
    distances, rows = Neighbours(vectors, probes=count).nearest(queries, 3)
    true = np.square(queries[:, None].astype(int) - vectors).sum(axis=2)
    assert (distances[:, :count] == np.sort(true)[:, :3]).all()
    assert (np.take_along_axis(true, rows[:, :count], 1) == distances[:, :count]).all()
    assert (rows[:, count:] == -1).all()


def test_verifying_in_parts_changes_no_link(tmp_path, draw, monkeypatch):
    files = sorted(draw(tmp_path, range(40)).rglob("*.png"))
    drawn = pictures.Pictures.of(pictures.shrunk(decode_image(f.read_bytes())) for f in files)
    whole = pixel_evidence(drawn)[0].links
    monkeypatch.setattr(families, "_PAIRS_AT_ONCE", 7)
    assert len(whole) >= 8 and pixel_evidence(drawn)[0].links.equals(whole)


def test_centres_with_an_index_of_their_own_still_lead_to_near_copies(monkeypatch):
    monkeypatch.setattr(neighbours, "_ALL_CENTRES", 50)
    monkeypatch.setattr(neighbours, "_CELL", 8)
    random = np.random.default_rng(0)
    # Like descriptors, they vary in far fewer ways than they have numbers.
    vectors = random.integers(8, 248, size=(8000, 16), dtype=np.uint8).repeat(8, axis=1)
    copies = (vectors[:500] + random.integers(-8, 9, size=(500, 128))).astype(np.uint8)
    index = Neighbours(vectors)
    assert len(index.centres) == 1000
    assert (index.nearest(copies, 1)[1].ravel() == np.arange(500)).mean() > 0.98


def test_equal_distances_are_ranked_by_row():
    vectors = np.tile(
        np.random.default_rng(0).integers(256, size=(350, 128), dtype=np.uint8), (3, 1)
    )
    rows = Neighbours(vectors).nearest(vectors[700:], 2)[1]
    assert (rows == np.arange(350)[:, None] + [0, 350]).all()
