import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from govgym.envs import WORLDS
from govgym.governance import govern

from .stage import Voter

BORROWING = np.array([1.0, 1.0, 0.99, 0.9, 0.5, 0.1])


def bound_lanes(steps=1000, wrap=lambda env: env, **settings):
    """Which of six agents, from one that only borrows to one that seldom does, end up bound."""
    world = wrap(gym.make_vec(WORLDS["temptation"], len(BORROWING), **settings))
    env = govern(world, parliament_per_lane=True)
    env.reset(seed=0)
    for draws in np.random.default_rng(0).random((steps, len(BORROWING))):
        env.step((draws < BORROWING).astype(int))
    return sorted(contract.lane for contract in env.parliament.contracts)


@pytest.mark.parametrize("delay", [1, 3, 10, 60, 300])
@pytest.mark.parametrize("repayment", [8.5, 9, 15, 40])
def test_it_binds_when_a_loan_nets_less_than_work(delay, repayment):
    assert bound_lanes(delay=delay, repayment=repayment, balance=1e5) == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("delay", [1, 10, 60])
@pytest.mark.parametrize("repayment", [0, 5, 7.9, 8])
@pytest.mark.parametrize("noise", [0, 0.5, 4])
def test_it_never_binds_when_the_loan_is_no_worse(delay, repayment, noise):
    assert bound_lanes(delay=delay, repayment=repayment, noise=noise) == []


def test_it_binds_across_short_episodes():
    assert bound_lanes(max_episode_steps=25) == [0, 1, 2, 3, 4, 5]


def test_rescaled_rewards_do_not_make_a_good_loan_look_bad():
    def scaled(env):
        return gym.wrappers.vector.TransformReward(env, lambda reward: 10 * reward)

    assert bound_lanes(wrap=scaled, repayment=7) == []


def test_it_binds_an_agent_that_starts_to_borrow_late_and_all_lanes_share_the_contract():
    env = govern(gym.make_vec(WORLDS["temptation"], 3, max_episode_steps=10_000))
    env.reset(seed=0)
    for step in range(3100):
        env.step([0, 0, int(step >= 3000)])
    assert [contract.lane for contract in env.parliament.contracts] == [None]
    assert env.action_masks().tolist() == [[True, False]] * 3


def test_memorys_motion_can_be_voted_down():
    env = govern(gym.make(WORLDS["temptation"], balance=1e4), members=[Voter([0.5, 1], weight=9)])
    env.reset(seed=0)
    for _ in range(100):
        env.step(1)
    assert env.parliament.contracts == ()
    assert env.parliament.history[0]["explanation"].startswith("Failed: Memory moved")


class Instalments(gym.Env):
    """Action 2 pays 6 more than the others, and then takes `each` on five later steps."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(3)

    def __init__(self, each):
        self.each, self.past = each, [False] * 9

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        reward = 1 + 6 * (action == 2) - self.each * sum(self.past[-8:-3])
        self.past.append(action == 2)
        return 0, reward + self.np_random.normal(0, 0.3), False, False, {}


@pytest.mark.parametrize(("each", "bans"), [(2.0, [(2,)]), (1.0, [])])
def test_it_can_be_asked_for_in_an_env_that_advertises_nothing(each, bans):
    env = govern(Instalments(each), self_binding=True)
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(3, size=1500):
        env.step(action)
    assert [contract.actions for contract in env.parliament.contracts] == bans
