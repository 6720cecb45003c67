"""Whatever is thrown together is either read, with every file accounted for, or explained."""

import itertools

from hypothesis import given
from hypothesis import strategies as st

from datakit.errors import InputError

FOLDERS = st.lists(st.sampled_from(["train", "test", "a", "images", "masks", "user_1"]), max_size=3)
IMAGES = st.sampled_from(["1.png", "2.png", "1.jpg", "1_mask.png", "x.mp4"])
TABLES = st.sampled_from(["train.csv", "test.csv", "t.csv", "val.txt", "1.txt"])
HEADERS = ["id", "path", "label", "labels", "split", "signer", "sample_id", "width", "patient_id"]
CELLS = st.sampled_from(["1", "2", "1.png", "a/1.png", "x.mp4", "train", "test", "a|b", "", "../x"])


def paths(names):
    return st.builds(lambda folders, name: "/".join([*folders, name]), FOLDERS, names)


@st.composite
def tables(draw):
    header = draw(st.lists(st.sampled_from(HEADERS), min_size=1, max_size=3, unique=True))
    rows = draw(st.lists(st.tuples(*[CELLS] * len(header)), max_size=3))
    return "\n".join(",".join(row) for row in (header, *rows))


RUNS = itertools.count()


@given(st.sets(paths(IMAGES), max_size=6), st.dictionaries(paths(TABLES), tables(), max_size=2))
def test_a_folder_and_its_zip_agree(lay_out, zipped, read, images, texts):
    folder = lay_out(*images, texts, {"LICENSE": "x"}, root=f"run{next(RUNS)}")

    def outcome(path):
        try:
            samples = read(path).samples
        except InputError as error:
            return error.remedy
        if samples["pixel_sha256"].count():
            assert samples["sample_id"].is_unique().all()
        return samples.rows()

    assert outcome(folder) == outcome(zipped(folder, wrapped=True))
