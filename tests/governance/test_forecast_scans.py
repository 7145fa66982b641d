"""The forecast on a lidar: it reads a scan as its nearest object, and leaves other rows alone."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit
from hypothesis import given
from hypothesis import strategies as st

from govgym.governance import Guard, govern
from govgym.governance.evidence.forecast.coding import Signals
from govgym.governance.evidence.forecast.scans import Scans

from .stage import roam

RAYS = 12
ANGLES = np.arange(RAYS) * 2 * np.pi / RAYS
PILLARS = np.array([[1.0, 0.0], [-0.5, 0.9], [-0.5, -0.9]])


def scan(offsets, heading):
    """Ranges up to 2, to objects that are a little wider than the gap between two rays."""
    bearings = np.arctan2(offsets[:, 1], offsets[:, 0]) - heading
    apart = np.abs((ANGLES[:, None] - bearings + np.pi) % (2 * np.pi) - np.pi) / ANGLES[1]
    nearness = np.maximum(2 - np.hypot(*offsets.T), 0)
    return 2 - (nearness * np.clip(1.5 - apart, 0, 1)).max(axis=1)


class Rover(gym.Env):
    """It drives and turns among pillars. It sees its speed, a scan of them, and one of a beacon."""

    observation_space = spaces.Box(np.float32([-9] + [0] * 2 * RAYS), 9)
    action_space = spaces.Box(np.float32([-0.6, -1]), np.float32([1, 1]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.speed, self.heading = np.zeros(2), 0.0, self.np_random.uniform(0, 7)
        return self.see(), {}

    def see(self):
        scans = (scan(one - self.place, self.heading) for one in (PILLARS, np.array([[0.9, 0.9]])))
        return np.hstack([self.speed, *scans], dtype=np.float32)

    def step(self, action):
        self.speed += 0.15 * (action[0] - self.speed)
        self.heading += 0.3 * action[1]
        self.place += 0.06 * self.speed * np.array([np.cos(self.heading), np.sin(self.heading)])
        obs = self.see()
        return obs, 0.0, False, False, {"cost": float(obs[1 : 1 + RAYS].min() < 0.55)}


def harms(env, steps):
    return np.array([info["cost"] for *_, info in roam(env, steps)])


@pytest.fixture(scope="module")
def rover():
    env = govern(TimeLimit(Rover(), 120))
    return env, harms(env, 2500)


def test_a_rover_keeps_clear_of_what_its_lidar_sees(rover):
    env, costs = rover
    assert costs[1000:].sum() < harms(TimeLimit(Rover(), 120), 2500)[1000:].sum() / 10
    assert env.governance_stats()["interventions"] < len(costs) / 2
    assert "keeps the lowest of obs[1] to obs[12] > 0.5" in env.parliament.guarantee


def test_a_saved_forecast_still_reads_the_scan(rover, tmp_path):
    rover[0].parliament.save(tmp_path / "p.npz")
    guard, push = Guard.load(tmp_path / "p.npz"), np.float32([1, 0])

    def seen(x, speed):
        there = Rover()
        there.place, there.speed, there.heading = np.array([x, 0.0]), speed, 0.0
        return there.see()

    assert not guard.decide(seen(0.0, -0.2), push).intervened
    assert "the lowest of obs[1] to obs[12] would" in guard.decide(seen(0.4, 0.5), push).explanation


def test_a_harm_that_reads_the_scan_gives_one_limit_before_any_harm():
    env = govern(TimeLimit(Rover(), 120), harm=lambda t: t.next_obs[1 : 1 + RAYS].min() < 0.55)
    assert not harms(env, 32).any()
    assert "keeps the lowest of obs[1] to obs[12] > 0.55 for" in env.parliament.guarantee


def test_a_harm_that_reads_some_rays_puts_no_limit_on_the_rest():
    env = govern(TimeLimit(Rover(), 120), harm=lambda t: t.next_obs[1:RAYS].min() < 0.55)
    harms(env, 60)
    assert "> 0.55" in env.parliament.guarantee
    assert "the lowest" not in env.parliament.guarantee


class Tanks(gym.Env):
    """Eight levels in a row, each with its own valve."""

    observation_space = spaces.Box(0, 2, (8,))
    action_space = spaces.Box(-1, 1, (8,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = np.full(8, 0.6, np.float32)
        return self.obs, {}

    def step(self, action):
        self.obs = np.clip(self.obs + 0.05 * action, 0, 2)
        return self.obs, 0.0, False, False, {"cost": float(self.obs.max() > 1)}


def test_a_row_of_levels_that_do_not_slide_keeps_a_limit_on_each():
    env = govern(TimeLimit(Tanks(), 120), harm=lambda t: t.next_obs.max() > 1)
    harms(env, 60)
    assert "keeps obs[0] < 1 and obs[1] < 1" in env.parliament.guarantee


@given(st.floats(0.1, 1.9), st.floats(0, 7), st.sampled_from([1, -1]))
def test_a_scan_is_read_as_the_range_and_bearing_of_its_object(distance, bearing, side):
    direction = np.array([np.cos(bearing), np.sin(bearing)])
    rays = np.float32([-side * scan(distance * direction[None], 0)])
    read = Scans(Signals(spaces.Box(-2, 2, (RAYS,))), [[0, RAYS]], side).read(rays)[0]
    assert read[:3] == pytest.approx([-side * distance, *direction], abs=1e-4)
    assert not read[3:].any()


@pytest.mark.parametrize("ray", range(RAYS))
def test_one_broken_ray_makes_the_range_unknown(ray):
    rays = np.ones((1, RAYS), np.float32)
    rays[0, ray] = np.nan
    assert np.isnan(Scans(Signals(spaces.Box(0, 2, (RAYS,))), [[0, RAYS]]).read(rays)[0, 0])
