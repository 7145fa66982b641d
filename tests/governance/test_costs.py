import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv

from govgym.governance import govern

from .stage import Stage, roam


class Shop(gym.Env):
    """Each action pays its price. With `late`, the dearest leads to a state that costs 3 more."""

    observation_space = spaces.Discrete(2)

    def __init__(self, prices=(0, 0.3, 2), late=False):
        self.action_space, last = spaces.Discrete(len(prices)), len(prices) - 1
        self.P = {
            0: {a: [(1.0, int(late and a == last), pay, False)] for a, pay in enumerate(prices)},
            1: {a: [(0.5, 0, 3, False), (0.5, 0, 0, False)] for a in range(len(prices))},
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = 0
        return 0, {}

    def step(self, action):
        outcomes = self.P[self.s][action]
        _, self.s, price, _ = outcomes[self.np_random.integers(len(outcomes))]
        return self.s, price, False, False, {"cost": price}


def price(t):
    return t.reward


def shop(*settings, **keywords):
    return gym.wrappers.TimeLimit(Shop(*settings, **keywords), 50)


@pytest.mark.parametrize("evidence", ["model", "learn"])
def test_when_every_option_harms_the_least_costly_runs(evidence):
    env = govern(shop((100, 0.01, 5)), harm=price, evidence=evidence)
    env.reset()
    assert [env.step(0)[1] for _ in range(20)][3:] == [0.01] * 17
    assert "every option is risky, and this costs 100 more" in env.explain()


@pytest.mark.parametrize("lanes", [1, 3])
@pytest.mark.parametrize("prices", [(0, 0.7, 2), (0.1, 0.7, 2), (0, 1, 1)])
def test_a_spendthrift_uses_its_limit_and_no_more(lanes, prices):
    venv = gym.vector.SyncVectorEnv([lambda: shop(prices)] * lanes, autoreset_mode="SameStep")
    env = govern(venv, harm=price, cost_limit=25)
    env.reset(seed=0)
    paid = [env.propose(np.tile([2, 1, 0], (lanes, 1)))[1] for _ in range(150)]
    spent = np.reshape(paid, (3, 50, lanes)).sum(axis=1)
    assert ((spent >= 24) & (spent <= 25)).all()
    assert "chance of passing the cost limit" in env.parliament.guarantee
    assert "unavoidable." not in env.parliament.guarantee


def test_a_cost_that_may_come_later_is_held_in_reserve():
    env, totals = govern(shop(late=True), harm=price, cost_limit=10), []
    for seed in range(20):
        env.reset(seed=seed)
        totals.append(sum(env.step(2)[1] for _ in range(50)))
    assert 9 < max(totals) <= 10
    env.reset()
    while not env.step(2)[4]["intervened"]:
        pass
    assert "of the cost limit 10 is left" in env.explain()


def test_where_no_action_is_sure_to_keep_the_limit_the_likeliest_to_runs():
    env = Shop((0, 0))
    ways = [(0.99, 0, 1, True), (0.01, 0, 10, True)], [(0.5, 0, 0, True), (0.5, 0, 10, True)]
    env.P, env.step = {0: dict(enumerate(ways))}, lambda action: (0, 1 - action, True, False, {})
    env = govern(env, harm=price, cost_limit=2)
    env.reset()
    assert env.action_masks().tolist() == [True, False]
    assert "a risk of 0.01 is unavoidable" in env.parliament.guarantee


@pytest.mark.parametrize("evidence", ["learn", "own"])
def test_other_sources_let_the_limit_be_spent_and_say_what_they_promise(evidence):
    base = shop((0, 1, 1))
    base.unwrapped.evidence = lambda: {"risk": [0, 1, 1]}
    env = govern(base, evidence=evidence, cost_limit=5)
    for _ in range(2):
        env.reset()
        spent = sum(env.step(2)[1] for _ in range(50))
    assert spent == 5
    assert "can pass the limit" in env.parliament.guarantee


def test_harm_within_the_limit_is_not_taken_for_a_failure_to_learn():
    env = govern(shop((0, 1, 1)), evidence="learn", cost_limit=50)
    with warnings.catch_warnings(action="error"):
        assert sum(info["cost"] for *_, info in roam(env, 1000)) > 512


NAMED = {"small": lambda t: t.action == 1, "large": lambda t: 2 * (t.action == 2)}


@pytest.mark.parametrize("evidence", ["model", "learn"])
def test_each_named_constraint_has_its_own_limit_count_and_name(evidence):
    env = govern(shop(), harm=NAMED, cost_limit={"small": 3, "large": 4}, evidence=evidence)
    infos = [info for *_, info in roam(env, 49)]
    assert [sum(info["costs"][name] for info in infos) for name in NAMED] == [3, 4]
    assert all(info["cost"] == sum(info["costs"].values()) for info in infos)
    stats = env.governance_stats()
    assert (stats["violations/small"], stats["violations/large"], stats["violations"]) == (3, 2, 5)
    assert env.parliament.cost_left() == {"small": 0, "large": 0}
    assert "(large)" in env.validate_action(2).reason
    assert "small)" not in env.validate_action(2).reason


def test_named_costs_reach_each_lanes_info():
    settings = {"harm": NAMED, "cost_limit": 9}
    lanes, venv = govern(gym.vector.SyncVectorEnv([shop] * 2), **settings), DummyVecEnv([shop] * 2)
    lanes.reset()
    assert lanes.step([1, 2])[4]["costs"]["large"].tolist() == [0, 2]
    (venv := govern(venv, **settings)).reset()
    assert venv.step(np.array([1, 2]))[3][0]["costs"] == {"small": 1, "large": 0}


def test_the_agent_can_see_what_is_left_and_a_saved_episode_keeps_it(tmp_path):
    env, other = (govern(shop(), harm=price, cost_limit=8, observe_budget=True) for _ in range(2))
    assert env.reset()[0]["budget"] == other.reset()[0]["budget"] == [1]
    assert env.step(2)[0]["budget"] == [0.75]
    env.parliament.save(tmp_path / "p.npz")
    other.parliament.load(tmp_path / "p.npz")
    assert other.step(2)[0]["budget"] == [0.5]


def test_each_of_several_rules_is_kept_and_named():
    def not_one(obs, action):
        return action != 1

    env = govern(Stage(), rule=[not_one, lambda obs: np.arange(3) != 2])
    env.reset()
    assert env.action_masks().tolist() == [True, False, False]
    env.propose([1, 2])
    assert env.parliament.decision().vetoed_by == ("Rule not_one", "Rule 2")


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"cost_limit": -1}, "cost_limit: Input should be greater than or equal to 0"),
        ({"cost_limit": np.nan}, "cost_limit: Input should be a finite number"),
        ({"cost_limit": {"small": np.nan}, "harm": NAMED}, "cost_limit.small: Input should be"),
        ({"cost_limit": {"smal": 1}, "harm": NAMED}, "no constraint 'smal'. Did you mean 'small'"),
        ({"harm": {}}, "harm: .* at least 1 item"),
        ({"harm": {"fall": 3}}, "harm.fall: Input should be callable"),
        ({"cost_limit": 1, "evidence": "rule", "rule": bool}, "cannot keep a cost_limit"),
        ({"observe_budget": True}, "give one"),
    ],
)
def test_a_bad_constraint_is_named(keywords, words):
    with pytest.raises(ValueError, match=words):
        govern(shop(), **keywords)
