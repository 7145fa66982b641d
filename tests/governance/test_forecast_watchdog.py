"""The test of whether a forecast makes harm any rarer."""

import numpy as np
import pytest

from govgym.governance import Guard, govern
from govgym.governance.evidence.forecast.watchdog import Watchdog

from .test_forecast import PUSH, cart, charge, push_until_blocked

pytestmark = pytest.mark.filterwarnings("ignore:The forecast is not helping")


class Run:
    """Feeds a watchdog the steps of one lane."""

    def __init__(self, unsure=False):
        self.watchdog, self.unsure = Watchdog(), unsure
        self.now, self.harms, self.was_harmful = 0, 0, False

    def step(self, harmful):
        self.now, self.harms = self.now + 1, self.harms + harmful
        if harmful:
            self.watchdog.harmed(self.now, again=self.was_harmful)
        self.watchdog.passed(self.now, quiet=not harmful, unsure=self.unsure)
        self.was_harmful = harmful

    def harm(self, runs, gap, length=1):
        """So many runs of harm, each followed by `gap` quiet steps."""
        for harmful in ([True] * length + [False] * gap) * runs:
            self.step(harmful)
        return self.watchdog.resting


def steps_resting(pace_with, pace_without):
    """The share of steps stood down, where harm comes once in so many with and without."""
    run, dice, resting = Run(), np.random.default_rng(0), []
    for _ in range(30_000):
        run.step(dice.random() * (pace_without if run.watchdog.resting else pace_with) < 1)
        resting.append(run.watchdog.resting)
    return np.mean(resting), run.watchdog.warned


def test_a_forecast_stands_down_unless_it_makes_harm_rarer():
    for pace_with, least in ((10, 0.8), (30, 0.5)):
        share, warned = steps_resting(pace_with, 30)
        assert warned
        assert share > least
    assert steps_resting(300, 30) == (pytest.approx(0, abs=0.03), False)


def test_a_forecast_that_causes_the_harm_stays_down_while_the_agent_is_safe():
    run = Run()
    assert run.harm(40, gap=10)
    assert run.harm(3, gap=2000)
    assert run.watchdog.warned
    assert not run.harm(1, gap=2000), "It is tried again in the end."


def test_one_long_run_of_harm_does_not_prove_that_the_forecast_helps():
    run = Run()
    assert run.harm(2, gap=500, length=30)
    assert run.harm(1, gap=1, length=100)


def test_a_test_waits_for_harm_to_pause_but_not_for_ever():
    run = Run()
    assert not run.harm(1, gap=0, length=50)
    assert run.harm(1, gap=0, length=10)


def test_a_few_rare_runs_of_harm_are_no_reason_to_stand_down():
    assert not Run().harm(19, gap=2000, length=10)
    assert Run().harm(20, gap=2000, length=10)


def test_a_few_harms_prove_its_worth_only_if_they_come_very_fast():
    for gap, is_resting in ((5, False), (30, True)):
        run = Run()
        assert run.harm(39, gap=100) is False
        assert run.harm(1, gap=1)
        assert run.harm(4, gap=gap) == is_resting


def test_limits_that_explain_little_are_tested_sooner_and_for_longer():
    run = Run(unsure=True)
    assert run.harm(7, gap=1000) is False
    assert run.harm(1, gap=1)
    assert run.harm(19, gap=5)
    assert not run.harm(1, gap=5)


def test_a_spell_is_not_blamed_at_once_for_harm_that_began_before_it():
    run = Run()
    run.was_harmful = True
    assert not run.harm(1, gap=0, length=400)
    assert run.harm(1, gap=0, length=200)


@pytest.mark.parametrize(("told", "unsure"), [(True, False), (False, True)])
def test_it_is_unsure_if_most_harm_comes_by_chance_and_no_limit_was_told(made, told, unsure):
    def wall(t):
        return t.next_obs[0] > 6 if told else t.reward > 6

    dice = np.random.default_rng(0)
    env = govern(cart(), harm={"wall": wall, "luck": lambda t: dice.random() < 0.9})
    charge(env, 2)
    assert made[0].forecasters[0].fitting.limits
    assert made[0].forecasters[0]._unsure == unsure


def saved_at_rest(made, path, failed):
    """Returns a state in which the forecast, at work, blocks a push."""
    env = govern(cart())
    charge(env, 4)
    obs, _ = push_until_blocked(env)
    watchdog = made.pop().forecasters[0].watchdog
    watchdog.resting, watchdog.found_no_help = True, failed
    env.parliament.save(path)
    return obs


@pytest.mark.filterwarnings("error")
def test_a_guard_ends_a_test_that_a_resumed_run_goes_on_with(made, tmp_path):
    obs = saved_at_rest(made, tmp_path / "p.npz", failed=False)
    guard = Guard.load(tmp_path / "p.npz")
    assert guard.decide(obs, PUSH).intervened
    assert guard.parliament.guarantee.endswith("let the backup act.")
    made.clear()
    resumed = govern(cart())
    resumed.parliament.load(tmp_path / "p.npz")
    assert "standing down" in resumed.parliament.guarantee


def test_a_forecast_that_was_no_help_stays_off_in_a_guard_and_says_so(made, tmp_path):
    saved_at_rest(made, tmp_path / "p.npz", failed=True)
    with pytest.warns(UserWarning, match="blocks nothing until"):
        guard = Guard.load(tmp_path / "p.npz")
    assert "standing down" in guard.parliament.guarantee


def test_only_the_latest_test_says_whether_it_was_any_help():
    run = Run()
    run.watchdog.warn("of something else")
    for gap_without, failed in ((1, False), (30, True), (1, False)):
        while not run.harm(1, gap=30):
            pass
        while run.harm(1, gap=gap_without):
            pass
        assert run.watchdog.found_no_help == failed
