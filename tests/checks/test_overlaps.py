"""Overlaps and verdicts against a slow, plain reference."""

from itertools import combinations

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from datakit.checks import check_manifest, overlap
from datakit.manifest import Manifest

# Each spelling, and the person whom it names.
PEOPLE = {"7": 7, "007": 7, "7.0": 7, "8": 8, "x": 9, " X": 9, "10": 10, "-1": None, None: None}
SPLITS = ["train", "val", "test"]
ROWS = st.lists(st.tuples(st.sampled_from(list(PEOPLE)), st.sampled_from(SPLITS)), max_size=7)


def frame(rows):
    samples = pl.DataFrame(rows, {"signer_id": pl.String, "split": pl.String}, orient="row")
    return samples.with_columns(sample_id=pl.int_range(pl.len()).cast(pl.String))


def people_in(rows, split):
    return {PEOPLE[signer] for signer, where in rows if where == split} - {None}


@given(ROWS)
def test_overlap_counts_what_sets_count(rows):
    found = overlap(frame(rows), "signer_id")
    shared = {(a, b): people_in(rows, a) & people_in(rows, b) for a, b in combinations(SPLITS, 2)}
    crossing = set().union(*shared.values())
    held_out = [PEOPLE[signer] for signer, split in rows if split != "train"]
    trained = people_in(rows, "train") if len(held_out) < len(rows) else crossing
    assert {(p.first, p.second): p.groups for p in found.pairs} == {
        pair: len(people) for pair, people in shared.items() if people
    }
    assert found.groups == len({PEOPLE[signer] for signer, _ in rows} - {None})
    assert found.shared_groups == len(crossing)
    assert found.rows == sum(PEOPLE[signer] in crossing for signer, _ in rows)
    assert found.unknown_rows == sum(PEOPLE[signer] is None for signer, _ in rows)
    assert found.held_out_rows == len(held_out)
    assert found.leaked_rows == sum(person in trained for person in held_out)


@given(rows=ROWS)
def test_a_table_passes_exactly_when_everyone_is_known_and_stays_in_one_split(rows):
    known = all(PEOPLE[signer] is not None for signer, _ in rows)
    apart = not any(people_in(rows, a) & people_in(rows, b) for a, b in combinations(SPLITS, 2))
    compared = len({split for _, split in rows}) > 1
    report = check_manifest(Manifest(frame(rows)), engine="polars")
    assert report.passed == (known and apart and compared)


@given(rows=ROWS, random=st.randoms())
def test_the_order_of_rows_changes_no_finding(rows, random):
    def findings(rows):
        report = check_manifest(Manifest(frame(rows)), engine="polars")
        return [(f.check, f.status, f.message, f.names) for f in report.findings]

    assert findings(random.sample(rows, len(rows))) == findings(rows)
