"""How soon a forecast gives room back, and what it leaves alone while it learns."""

import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit
from threadpoolctl import threadpool_info, threadpool_limits

from govgym.governance import govern
from govgym.governance.evidence.forecast.caution import Caution
from govgym.governance.evidence.forecast.fitting import Fitting
from govgym.governance.evidence.forecast.limits import Limit
from govgym.governance.evidence.forecast.wording import _told_apart

from .test_forecast import Cart, cart, charge


class Ledge(Cart):
    """The episode ends past x = 1, and a wind of this strength blows at random."""

    def __init__(self, wind):
        self.wind = wind

    def step(self, action):
        obs, reward, _, _, info = super().step(action + self.wind * self.np_random.normal())
        return obs, reward, bool(info["cost"]), False, info


@pytest.mark.parametrize(("wind", "nearest"), [(0, (0.8, 1)), (0.2, (0.3, 0.7))])
def test_an_agent_soon_gets_near_a_ledge_only_if_forecasts_come_true(wind, nearest):
    env, dice, places = govern(TimeLimit(Ledge(wind), 200)), np.random.default_rng(0), []
    env.reset(seed=0)
    for _ in range(7000):
        obs, _, terminated, truncated, _ = env.step(dice.uniform(-0.4, 1, 1))
        places.append(obs[0])
        if terminated or truncated:
            env.reset()
    assert nearest[0] < np.median(places[-600:]) < nearest[1]
    assert env.governance_stats()["violations"] <= 3


def test_after_a_harm_even_an_exact_forecast_gives_room_back_slowly():
    limits, cautions = (
        [Limit([0], [1], [0], 1.0, 6, final=True) for _ in "ab"],
        [Caution(), Caution()],
    )
    limits[1].widen(harms=1)
    cautions[1].harmed(0, final=True, again=False)
    for limit, caution in zip(limits * 10, cautions * 10, strict=True):
        caution.blocks = 1
        limit.review(least_room=0.5, harms=0, blocks=1, exact=True)
        caution.review(1000, harmless=True, exact=True)
    assert limits[0].margin == 0.05 < 0.3 < limits[1].margin
    assert cautions[1].most_danger < 0.02 < 0.5 <= cautions[0].most_danger < 0.6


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
