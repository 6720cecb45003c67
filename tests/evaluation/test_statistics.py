import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_fscore_support

from datakit.evaluation.scoring import find_index_shift
from datakit.evaluation.statistics.intervals import (
    Outcomes,
    bootstrap_difference,
    bootstrap_score,
    wilson,
)
from datakit.evaluation.statistics.metrics import Tally, confusion_matrix, macro_f1

LETTERS = tuple("ABCDEFGHIKLMNOPQRSTUVWXY")
answers = st.lists(st.tuples(*[st.integers(0, 6)] * 3), min_size=1, max_size=60)


@given(answers)
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_macro_scores_equal_scikit_learns(rows):
    truth, predicted, _ = np.array(rows).T
    tally = Tally.count(truth, predicted, 9)
    ours = [tally.macro(each) for each in (tally.precision, tally.recall, tally.f1)]
    theirs = precision_recall_fscore_support(truth, predicted, average="macro", zero_division=0)
    assert ours == pytest.approx(theirs[:3])


@given(answers)
def test_an_interval_holds_its_estimate_or_says_why_there_is_none(rows):
    truth, predicted, groups = np.array(rows).T
    interval = bootstrap_score(Outcomes(truth, predicted, np.unique_inverse(groups)[1]))
    assert interval.estimate == pytest.approx(macro_f1(truth, predicted), abs=1e-6)
    assert interval.groups == len(set(groups))
    if interval.groups < 3:
        assert interval.low is None
        assert "too few" in interval.caveat
    else:
        assert 0 <= interval.low <= interval.estimate <= interval.high <= 1
        assert "rough" in interval.caveat


@given(st.integers(0, 200), st.integers(1, 200))
def test_wilson_equals_scipys(successes, failures):
    ours = wilson(successes, successes + failures)
    theirs = binomtest(successes, successes + failures).proportion_ci(method="wilson")
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=1e-6)


def test_a_perfect_score_on_few_groups_is_not_certain():
    truth = np.arange(700) % 4
    interval = bootstrap_score(Outcomes(truth, truth, np.arange(700) % 7))
    assert (interval.low, interval.high) == (wilson(7, 7).low, 1)


def simulated_signers(random, signers):
    groups = np.repeat(np.arange(signers), 80)
    truth = np.tile(np.arange(4), 20 * signers)
    right = random.random(len(truth)) < random.beta(7, 3, signers)[groups]
    wrong = (truth + random.integers(1, 4, len(truth))) % 4
    return Outcomes(truth, np.where(right, truth, wrong), groups)


def test_intervals_over_seven_signers_cover_the_truth_where_those_over_rows_do_not():
    random = np.random.default_rng(0)
    runs = [simulated_signers(random, 7) for _ in range(200)]
    by_row = [Outcomes(run.truth, run.predicted, np.arange(560)) for run in runs[:40]]

    def coverage(outcomes):
        return np.mean([i.low <= 0.7 <= i.high for i in map(bootstrap_score, outcomes)])

    assert 0.9 <= coverage(runs) <= 0.99
    assert coverage(by_row) < 0.7


def test_pairing_finds_a_small_difference_that_the_two_intervals_hide():
    random = np.random.default_rng(1)
    better = simulated_signers(random, 25)
    slips = random.random(len(better.truth)) < 0.03
    worse = Outcomes(
        better.truth, np.where(slips, (better.truth + 1) % 4, better.predicted), better.groups
    )
    assert bootstrap_score(worse).high > bootstrap_score(better).estimate
    difference = bootstrap_difference(better, worse)
    assert difference.low > 0
    assert difference.caveat is None


@pytest.mark.parametrize(("start", "offset"), [(0, 1), (0, -1), (9, 1), (9, -1)])
def test_a_shift_is_found_where_it_starts(start, offset):
    random = np.random.default_rng(2)
    truth = np.tile(np.arange(24), 5)
    said = np.where(random.random(120) < 0.6, truth, random.integers(24, size=120))
    shifted = np.where(said >= start, (said + offset) % 24, said)
    shift = find_index_shift(confusion_matrix(truth, shifted, 24), LETTERS)
    assert (shift.suspected, shift.start, shift.offset) == (True, LETTERS[start], offset)


@pytest.mark.parametrize("skill", [0, 0.3, 0.95])
def test_no_shift_is_seen_in_a_model_that_is_merely_bad_or_good(skill):
    random = np.random.default_rng(3)
    truth = np.tile(np.arange(24), 5)
    for _ in range(5):
        favourites = random.choice(24, size=120, p=random.dirichlet(np.full(24, 0.2)))
        said = np.where(random.random(120) < skill, truth, favourites)
        assert not find_index_shift(confusion_matrix(truth, said, 24), LETTERS).suspected
