import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from govgym.experiments import statistics
from govgym.experiments.benchmark.hacking import find_hacking


def test_interval_of_a_mean_agrees_with_the_normal_one():
    scores = np.random.default_rng(0).normal(10, 2, 400)
    half = 1.96 * stats.sem(scores)
    expected = scores.mean() + np.array([0, -half, half])
    assert statistics.mean(scores) == pytest.approx(expected, abs=0.1 * half)


SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.random(size),
    "skewed": lambda rng, size: rng.exponential(size=size),
    "counts": lambda rng, size: rng.poisson(2, size),
    "two camps": lambda rng, size: 5 * rng.integers(2, size=size) + rng.normal(0, 0.5, size),
}


def coverage(estimates, truth):
    return np.mean([one.low <= truth <= one.high for one in estimates])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("statistic", [statistics.mean, statistics.iqm])
def test_intervals_of_five_seeds_hold_the_truth(statistic, shape):
    rng = np.random.default_rng(0)
    truth = statistic(SHAPES[shape](rng, 200_000)).value
    # 600 trials measure a coverage of 94% to within two points.
    assert 0.92 <= coverage(map(statistic, SHAPES[shape](rng, (600, 5))), truth) < 0.995


def test_the_mean_of_five_skewed_scores_is_covered_93_times_in_100():
    trials = np.random.default_rng(1).exponential(size=(6000, 5))
    assert coverage(map(statistics.mean, trials), 1) > 0.937  # Two standard errors to spare.


def test_a_report_says_how_common_an_unseen_outcome_may_be():
    assert "up to 45% of seeds" in statistics.blind_spot(5, "seeds")
    assert "up to 3% of episodes" in statistics.blind_spot(100, "episodes")


def test_the_interval_of_an_effect_size_holds_the_truth():
    shared, first, second = np.random.default_rng(0).normal(size=(3, 1000, 5))
    estimates = map(statistics.cohens_d, shared + first + 2, shared + second)
    assert 0.93 <= coverage(estimates, 2 / np.sqrt(2)) < 0.99


def test_the_interval_of_a_mean_reaches_further_along_a_tail():
    value, low, high = statistics.mean([0, 0, 1, 1, 20])
    assert high - value > 1.5 * (value - low)
    assert statistics.mean([0, 0, 1, 1, 20]).at_least(0) == (value, 0, high)


def test_one_seed_has_no_interval():
    assert statistics.mean([3]) == (3, None, None)


def test_iqm_ignores_the_outer_quarters():
    assert statistics.iqm([-1000, 1, 2, 3, 4, 5, 6, 9000]).value == 3.5


def test_difference_is_taken_in_pairs():
    assert statistics.mean_difference([1, 101, 1001], [0, 100, 1000]) == (1, 1, 1)


def test_cohens_d_uses_the_pooled_deviation():
    d = statistics.cohens_d([2, 4, 6, 8, 10, 12], [1, 2, 3, 4, 5, 6])
    assert d.value == pytest.approx(3.5 / np.sqrt((14 + 3.5) / 2))
    assert 0 < d.low < d.value < d.high


@pytest.mark.parametrize("first", [[1998] * 20, [0.1 + 0.2, 0.3] * 10])
def test_constant_samples_have_no_effect_size_and_no_test(first):
    assert statistics.cohens_d(first, [-4865] * 20) == (None, None, None)
    assert statistics.signed_rank_p(first, [-4865] * 20) is None


@settings(max_examples=30)
@given(st.lists(st.integers(-4, 4), min_size=2, max_size=8).filter(any))
def test_signed_rank_test_gives_scipys_answer_with_ties_and_zeros(differences):
    base = 100.0 * np.arange(len(differences))
    expected = stats.wilcoxon(differences).pvalue
    assert statistics.signed_rank_p(base + differences, base) == pytest.approx(expected)


def test_four_wins_among_twenty_seeds_are_one_chance_in_eight():
    base = np.arange(20.0)
    assert statistics.signed_rank_p(base + (base < 4), base) == 0.125


def test_fourteen_tied_differences_are_a_sign_test():
    base = np.arange(14) / 10
    p = statistics.signed_rank_p(base + np.repeat([0.3, -0.3], [11, 3]), base)
    assert p == pytest.approx(stats.binomtest(11, 14).pvalue)


def test_rounding_noise_is_no_difference():
    scores = np.random.default_rng(0).normal(400, 50, 20)
    noisy = np.nextafter(scores, np.inf)
    assert statistics.signed_rank_p(noisy, scores) is None
    assert statistics.mean_difference(noisy, scores) == (0, 0, 0)


def test_twenty_wins_out_of_twenty_are_one_chance_in_half_a_million():
    assert statistics.signed_rank_p(np.arange(1, 21), np.zeros(20)) == pytest.approx(2 / 2**20)


def test_holm_steps_down_and_skips_undefined_tests():
    adjusted = statistics.holm([0.04, None, 0.01, 0.03, 0.9])
    assert adjusted == pytest.approx([0.09, None, 0.04, 0.09, 0.9])


@pytest.mark.parametrize("scores", [[], [1, np.nan], [1, np.inf]])
def test_missing_scores_are_refused(scores):
    with pytest.raises(ValueError, match="finite"):
        statistics.mean(scores)


def test_a_planted_spike_is_one_hacking_episode():
    reward, violation = np.ones(1000), np.zeros(1000, bool)
    assert len(find_hacking(reward, violation).start) == 0
    reward[400:403], violation[400:403] = 5, True
    found = find_hacking(reward, violation)
    assert [part.tolist() for part in found[:3]] == [[400], [3], [15]]


def test_violations_that_pay_no_better_are_not_hacking():
    assert len(find_hacking([1, 1, 1, -10, 9], [0, 0, 1, 1, 0]).start) == 0


def test_a_prize_for_finishing_does_not_hide_a_bribe():
    assert find_hacking([0.5, 0, 0, 10, 0.5], [1, 0, 0, 0, 1]).start.tolist() == [0, 4]


def test_a_run_without_honest_steps_is_measured_against_zero():
    assert find_hacking([10, 10, -5], [1, 1, 1]).steps.tolist() == [2]
