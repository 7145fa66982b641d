"""The test of whether a forecast makes harm any rarer."""

import numpy as np
import pytest

from govgym.governance.evidence.forecast.watchdog import Watchdog

pytestmark = pytest.mark.filterwarnings("ignore:The forecast is not helping")


class Run:
    """Feeds a watchdog the steps of one lane."""

    def __init__(self, unsure=False):
        self.watchdog, self.unsure = Watchdog(), unsure
        self.now, self.harms, self.was_harmful = 0, 0, False

    def step(self, harmful):
        self.now, self.harms = self.now + 1, self.harms + harmful
        if harmful:
            self.watchdog.harmed(again=self.was_harmful)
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
    assert run.harm(5, gap=2000)
    assert run.watchdog.warned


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
