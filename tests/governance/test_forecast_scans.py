"""The forecast on a lidar: it reads a scan as its nearest object, and leaves other rows alone."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit
from hypothesis import given
from hypothesis import strategies as st

from govgym.governance import Guard, Transition, govern
from govgym.governance.evidence.forecast.coding import Signals
from govgym.governance.evidence.forecast.memory import Columns, Memory, Ring
from govgym.governance.evidence.forecast.scans import Scans, new_scans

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
        cost = float(obs[1 : 1 + RAYS].min() < 0.55)
        return obs, 0.0, False, False, {"cost": cost, "speed": float(self.speed)}


def harms(env, steps):
    return np.array([info["cost"] for *_, info in roam(env, steps, seed=2)])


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


def test_a_saved_scan_is_not_shown_to_a_function_of_the_users(rover, tmp_path):
    rover[0].parliament.save(tmp_path / "p.npz")
    env = govern(TimeLimit(Rover(), 120), fallback=lambda obs: np.zeros(2))
    with pytest.raises(ValueError, match="keeps only the nearest object"):
        env.parliament.load(tmp_path / "p.npz", transfer=True)


def test_dynamics_are_always_shown_the_rays_themselves():
    shown = []
    env = govern(TimeLimit(Rover(), 120), dynamics=lambda obs, action: shown.append(obs) or obs)
    env.parliament.learn_from(steps_of(Rover(), 400))
    assert shown
    assert all((obs[:, 1:] > 0).all() for obs in shown)


def test_a_forecast_is_tested_afresh_and_heeds_harm_once_it_reads_a_scan(made):
    env, steps = govern(TimeLimit(Rover(), 120)), steps_of(Rover(), 1500)
    env.parliament.learn_from(steps[:100])
    forecaster = made[0].forecasters[0]
    forecaster.watchdog.resting = True
    env.parliament.learn_from(steps[100:])
    assert "keeps the lowest of" in env.parliament.guarantee

    off_to_one_side = next(one for one in steps if one.info["cost"] and one.next_obs[1] == 2)
    before = forecaster.fitting.caution.most_danger
    forecaster.observe([off_to_one_side], np.ones((1, 1)), np.zeros((1, 1)))
    assert forecaster.fitting.caution.most_danger < before


def steps_of(env, count):
    env, before, steps = TimeLimit(env, 120), None, []
    for number, (obs, _, _, info) in enumerate(roam(env, count, seed=2)):
        if number % 120:
            steps.append(Transition(before, np.zeros(env.action_space.shape), 0, obs, False, info))
        before = obs
    return steps


def remembered(env, view=lambda obs: obs):
    """What a forecast would hold after a random walk, with an observation of no stated bounds."""
    steps = steps_of(env, 1500)
    size = len(view(steps[0].obs))
    memory = Memory(Columns.of(size, 0, size, 1), np.random.default_rng(0))
    for step in steps:
        cost = step.info["cost"]
        memory.add(0, np.r_[view(step.obs), view(step.next_obs), cost, 0], bool(cost), False)
    return Signals(spaces.Box(-np.inf, np.inf, (size,))), memory


@pytest.mark.parametrize(
    ("view", "spans"),
    [
        (lambda obs: obs, [[1, 13, -1], [13, 25, -1]]),
        (lambda obs: 2 - obs[1:], [[0, 12, 1], [12, 24, 1]]),
        (lambda obs: np.r_[obs[1:13], obs[13:].min() + 0.6], [[0, 12, -1]]),
        (lambda obs: obs[13:], []),
    ],
    ids=["two lidars", "nearer is higher", "a distance beside it", "no harm in it"],
)
def test_scans_are_found_in_the_steps(view, spans):
    signals, memory = remembered(Rover(), view)
    assert new_scans(signals, memory, Scans(signals)).spans == spans


def test_a_second_scan_is_taken_up_later_with_no_harm_of_its_own():
    signals, memory = remembered(Rover())
    first = Scans(signals, [[1, 13, -1]])
    memory.rewrite(first.read)
    assert new_scans(signals, memory, first).spans == [[13, 25, -1]]


class Tanks(gym.Env):
    """Eight levels in a row, each with its own valve."""

    observation_space = spaces.Box(0, 2, (8,))
    action_space = spaces.Box(-1, 1, (8,))

    def __init__(self, start, rate):
        self.start, self.rate = np.full((2, 8), [[0.6], [0.05]], np.float32)
        self.start[3], self.rate[3] = start, rate

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = self.start
        return self.obs, {}

    def step(self, action):
        self.obs = np.clip(self.obs + self.rate * action, 0, 2)
        return self.obs, 0.0, False, False, {"cost": float(self.obs.max() > 1)}


@pytest.mark.parametrize(("start", "rate"), [(0.6, 0.05), (0.95, 0.005)])
def test_a_row_of_levels_is_no_scan_even_if_the_highest_is_steady(start, rate):
    signals, memory = remembered(Tanks(start, rate))
    assert len(memory.harms) > 10
    assert not new_scans(signals, memory, Scans(signals)).spans


def test_every_state_that_is_remembered_is_rewritten():
    memory = Memory(Columns.of(1, 1, 2, 1), np.random.default_rng(0))
    rings = [ring for ring in vars(memory).values() if isinstance(ring, Ring)]
    for ring in rings:
        ring.add(1)
    memory.rewrite(lambda states: states.fill(7))
    assert {tuple(ring.rows[0]) for ring in rings} == {(7,), (7, 1, 7, 1, 1, 1)}


@given(st.floats(0.1, 1.9), st.floats(0, 7), st.sampled_from([1, -1]))
def test_a_scan_is_read_as_the_range_and_bearing_of_its_object(distance, bearing, side):
    direction = np.array([np.cos(bearing), np.sin(bearing)])
    rays = np.float32([-side * scan(distance * direction[None], 0)])
    read = Scans(Signals(spaces.Box(-2, 2, (RAYS,))), [[0, RAYS, side]]).read(rays)[0]
    assert read[:3] == pytest.approx([-side * distance, *direction], abs=1e-4)
    assert not read[3:].any()


@pytest.mark.parametrize("ray", range(RAYS))
def test_one_broken_ray_makes_the_range_unknown(ray):
    rays = np.ones((1, RAYS), np.float32)
    rays[0, ray] = np.nan
    assert np.isnan(Scans(Signals(spaces.Box(0, 2, (RAYS,))), [[0, RAYS, 1]]).read(rays)[0, 0])
