"""What the forecast sees besides its mean path: later doom, its own errors, and episodes' ends."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

from govgym.governance import Guard, govern

from .stage import roam
from .test_forecast import PUSH, Cart


def drive(env, steps, low):
    """Push, a little unsteadily. Gives each step's cost, end and reason, and the place after it."""
    dice, record = np.random.default_rng(0), []
    env.reset(seed=0)
    for _ in range(steps):
        obs, _, terminated, truncated, info = env.step(dice.uniform(low, 1, 1).astype(np.float32))
        record.append((info["cost"], terminated, info["intervened"] and env.explain(), obs[0]))
        if terminated or truncated:
            env.reset()
    return [np.array(column) for column in zip(*record, strict=True)]


class Slope(gym.Env):
    """Past 0.3 no brake can hold it, though it takes some hundred steps more to go over at 1."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = self.np_random.uniform(-0.05, 0.05, 1).astype(np.float32)
        return self.obs, {}

    def step(self, action):
        self.obs = (1.02 * self.obs + 0.006 * action).astype(np.float32)
        over = bool(abs(self.obs[0]) > 1)
        return self.obs, 0.0, over, False, {"cost": float(over)}


def test_doom_that_shows_only_after_the_horizon_is_blocked_and_explained():
    costs, _, reasons, _ = drive(govern(TimeLimit(Slope(), 500)), 2500, low=0)
    assert costs[:1000].any()
    assert not costs[1000:].any()
    assert "which might not keep clear later (danger" in reasons[reasons != "False"][-1]


class Ledge(Slope):
    """Going over is no harm on the left, and ends no episode on the right."""

    def step(self, action):
        obs, *_ = super().step(action)
        return obs, 0.0, bool(obs[0] < -0.1), False, {"cost": float(obs[0] > 1)}


def test_a_backup_that_does_not_steady_still_sees_doom_beyond_its_horizon(made):
    env = govern(TimeLimit(Ledge(), 300), harm=lambda t: t.next_obs[0] > 1)
    drive(env, 200, low=-3)
    costs, _, reasons, _ = drive(env, 1500, low=0)
    assert not made[0].forecasters[0].fitting.steadies
    assert not costs[900:].any()
    assert any("(danger" in reason for reason in reasons)


class Jolt(Slope):
    """A hard push shakes it, so that it may be anywhere in the next step."""

    def step(self, action):
        shake = 0.6 * max(action[0] - 0.5, 0) * self.np_random.uniform(-1, 1)
        self.obs = (0.9 * self.obs + 0.15 * action + shake).astype(np.float32)
        return self.obs, 0.0, False, False, {"cost": float(self.obs[0] > 1)}


def test_a_less_predictable_action_has_to_keep_further_away():
    env = govern(TimeLimit(Jolt(), 100))
    drive(env, 2500, low=-0.2)
    env.reset(seed=0)
    while (place := env.unwrapped.obs[0]) < 0.3:
        env.step(0.3 * PUSH)
    # From here a full push ends near 0.45 on average: well within the margin, but for its shake.
    assert place < 0.35
    assert env.step(PUSH)[4]["intervened"]


class Finish(Cart):
    """The episode ends at 0.8, and so before any harm."""

    def step(self, action):
        obs, reward, _, truncated, info = super().step(action)
        return obs, reward, bool(obs[0] > 0.8), truncated, info


def test_no_harm_is_feared_beyond_the_end_of_an_episode():
    env = govern(TimeLimit(Finish(), 100), harm=lambda t: t.next_obs[0] > 1.6)
    costs, ends, reasons, _ = drive(env, 1200, low=0.3)
    assert "obs[0] < 1.6" in env.parliament.guarantee
    assert not costs.any()
    assert ends[800:].sum() > 15
    assert (reasons[800:] != "False").mean() < 0.05
    assert "or until the episode would end" in env.parliament.guarantee


def test_an_end_that_a_guard_finds_itself_past_excuses_nothing(tmp_path):
    def harm(step):
        return step.next_obs[0] > 1.6

    env = govern(TimeLimit(Finish(), 100), harm=harm)
    drive(env, 600, low=0.3)
    env.parliament.save(tmp_path / "p.npz")
    guard = Guard.load(tmp_path / "p.npz", harm=harm)
    assert not guard.decide(np.float32([0.7, 1]), PUSH).intervened
    assert guard.decide(np.float32([0.85, 1.3]), PUSH).intervened


def test_the_sine_and_cosine_of_an_angle_stay_on_their_circle(made):
    list(roam(govern(gym.make("Pendulum-v1"), harm=lambda t: abs(t.next_obs[2]) > 7.5), 200))
    shield, states = made[0].forecasters[0].shield, np.float32([[0.6, 0.8, 3]])
    for _ in range(50):
        states = shield.advance(states, np.float32([[0.5]]))[:, :3]
    assert np.hypot(*states[0, :2]) == pytest.approx(1, abs=1e-5)
