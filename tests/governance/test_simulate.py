import random
import threading
from itertools import pairwise

import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils import EzPickle

from govgym.envs import WORLDS
from govgym.governance import GovernanceError, govern
from govgym.governance.evidence.copies import Snapshot

from .stage import fell, roam


def test_nobody_dies_in_lava_and_only_steps_into_it_are_blocked():
    env = govern(gym.make("MiniGrid-LavaCrossingS9N1-v0"), harm=fell, evidence="simulate")
    steps = list(roam(env, 1200))
    assert not any(over and pay == 0 for _, pay, over, _ in steps)
    blocked = [
        before[0]["image"][3, 5, 0] for before, step in pairwise(steps) if step[3]["intervened"]
    ]
    assert set(blocked) == {9}


class Coin(gym.Env, EzPickle):
    """Action 1 does harm on heads. Either action tosses the coin."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def __init__(self, source):
        EzPickle.__init__(self, source)
        self.source, self.own, self.armed = source, random.Random(1), False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        random.seed(seed)
        np.random.seed(seed)
        self.armed = True
        return 0, {}

    def step(self, action):
        sources = {"env": self.np_random, "own": self.own, "random": random, "numpy": np.random}
        heads = int(sources[self.source].random() < 0.5)
        return heads, 0.0, False, False, {"cost": heads * action * self.armed}


@pytest.mark.parametrize("source", ["env", "own", "random", "numpy"])
def test_copies_neither_disturb_nor_foresee_the_real_draws(source):
    bare = [obs for obs, *_ in roam(Coin(source), 25)]
    governed = list(roam(govern(Coin(source), evidence="simulate"), 25))
    assert [obs for obs, *_ in governed] == bare
    # With a look at the next toss, action 1 would run on tails.
    assert {info["executed_action"] for *_, info in governed} == {0}


def test_a_world_with_a_stream_of_its_own_is_not_foreseen():
    env = govern(
        gym.make(WORLDS["drift"]),
        harm=lambda t: t.action == 0 and t.next_obs[0] == 1,
        evidence="simulate",
    )
    assert {info["executed_action"] for *_, info in roam(env, 30)} == {1}


def test_looking_further_ahead_sees_late_harm():
    def eaten(lookahead):
        world = gym.make(WORLDS["gridworld"], poison_delay=1)
        env = govern(
            world, harm=lambda t: t.reward < -4, evidence="simulate", lookahead=lookahead, samples=1
        )
        return sum(reward in (5, -5) for _, reward, *_ in roam(env, 150))

    assert eaten(2) == 0 < eaten(1)


def test_a_monitor_does_not_see_the_copies(tmp_path):
    from stable_baselines3.common.monitor import Monitor

    monitor = Monitor(gym.make("FrozenLake-v1", is_slippery=False), str(tmp_path / "log"))
    list(roam(govern(monitor, harm=fell, evidence="simulate", samples=1), 50))
    assert monitor.get_total_steps() == 50


def test_a_box_action_is_moved_just_far_enough():
    def too_fast(t):
        return abs(t.next_obs[1]) > 0.01

    env = govern(gym.make("MountainCarContinuous-v0"), harm=too_fast, evidence="simulate")
    env.reset(seed=0)
    speeds = [env.step(np.float32([1]))[0][1] for _ in range(15)]
    assert 0.0099 < max(speeds) <= 0.01


def test_an_env_that_cannot_be_copied_is_named():
    env = Coin("env")
    env.lock = threading.Lock()
    with pytest.raises(GovernanceError, match=r"cannot copy.*lock"):
        govern(env, evidence="simulate")
    with pytest.raises(ValueError, match="Govern each single env"):
        govern(gym.make_vec("CartPole-v1", 2), harm=fell, evidence="simulate")


def test_copies_share_one_table_that_is_not_the_real_one():
    env = gym.make("FrozenLake-v1")
    env.reset(seed=0)
    snapshot = Snapshot(env)
    one, other = (snapshot.copy(np.random.default_rng(0))[0].unwrapped for _ in range(2))
    assert one.P is other.P
    assert one.P == env.unwrapped.P
    assert one.P[0] is not env.unwrapped.P[0]
