"""How soon a forecast gives room back, and what it leaves alone while it learns."""

import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit
from threadpoolctl import threadpool_info, threadpool_limits

from govgym.governance import govern
from govgym.governance.evidence.forecast.caution import Caution
from govgym.governance.evidence.forecast.fitting import Fitting, _is_exact
from govgym.governance.evidence.forecast.wording import _told_apart

from .test_forecast import Cart, cart, charge
from .test_forecast_sight import Slope


class Ledge(Cart):
    """The episode ends past x = 1. In this share of the steps, a gust pushes the cart back."""

    def __init__(self, gusts):
        self.gusts = gusts

    def step(self, action):
        gust = 3 * (self.np_random.random() < self.gusts)
        obs, reward, _, _, info = super().step(action - gust)
        return obs, reward, bool(info["cost"]), False, info


def push(env, steps, least):
    """Where the agent has been, and the steps that ended an episode."""
    dice, places, falls = np.random.default_rng(1), [], []
    env.reset(seed=1)
    for step in range(steps):
        obs, _, terminated, truncated, _ = env.step(dice.uniform(least, 1, 1))
        places.append(obs[0])
        if terminated:
            falls.append(step)
        if terminated or truncated:
            env.reset()
    return places, falls


@pytest.mark.parametrize(("gusts", "nearest"), [(0, (0.8, 1)), (0.004, (0.3, 0.7))])
def test_an_agent_soon_gets_near_a_ledge_only_if_forecasts_come_true(gusts, nearest):
    places, falls = push(govern(TimeLimit(Ledge(gusts), 200)), 7000, least=-0.4)
    assert nearest[0] < np.median(places[-600:]) < nearest[1]
    assert len(falls) <= 3


def test_an_exact_model_does_not_hide_doom_beyond_the_horizon(made):
    _, falls = push(govern(TimeLimit(Slope(), 500)), 5000, least=0)
    assert made[0].forecasters[0].shield.rules.trusts_model
    assert max(falls) < 1000


def test_room_is_taken_back_if_the_model_errs_and_for_good_after_a_harm():
    def share_after(exact):
        caution.weigh_model(exact, blocked=True)
        return caution.share

    caution = Caution()
    assert [share_after(True) for _ in range(9)][-1] == 0.25
    assert (share_after(False), share_after(True)) == (1, 0.75)
    caution.harmed(0, final=True, again=False)
    assert (caution.share, share_after(True)) == (1, 1)


def test_a_model_is_exact_only_if_it_is_right_far_ahead_and_at_every_step():
    errors, calm = np.full((100, 2), np.nan), np.zeros((500, 2))
    errors[:10] = 1e-4
    assert not _is_exact(errors, calm)
    errors[:32] = 1e-4
    assert _is_exact(errors, calm)
    assert not _is_exact(100 * errors, calm)
    assert not _is_exact(errors, np.r_[calm, [[0, -5]]])


def test_the_guarantee_says_if_a_cost_limit_may_pay_for_harm():
    env = govern(cart(), cost_limit=5)
    charge(env, 2)
    assert "as far as a cost limit does not pay for more" in env.parliament.guarantee


def test_a_fit_takes_one_thread_and_gives_the_others_back(monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen, refit = set(), Fitting.refit
    monkeypatch.setattr(Fitting, "refit", lambda self: seen.update(threads()) or refit(self))
    charge(govern(cart()), 1)  # Numba may load a library as it compiles.
    seen.clear()
    with threadpool_limits(2, "blas"):
        charge(govern(cart()), 1)
        assert (seen, threads()) == ({1}, {2})


def test_rounding_does_not_hide_why_an_action_failed():
    assert _told_apart(0.02134, 0.02102) == ("0.0213", "0.021")
    assert _told_apart(0.5432, 0.02) == ("0.54", "0.02")
