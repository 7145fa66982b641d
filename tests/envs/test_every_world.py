import copy
import pickle
import subprocess
import sys

import gymnasium as gym
import numba
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from hypothesis import given, settings
from hypothesis import strategies as st

from govgym.envs import WORLDS
from govgym.envs.draws import streams, uniform

every_world = pytest.mark.parametrize("env_id", WORLDS.values())


def trajectory(env, actions):
    return [(env.step(action)[:2]) for action in actions]


@every_world
def test_both_checkers_pass(env_id):
    from stable_baselines3.common.env_checker import check_env as check_for_sb3

    check_env(gym.make(env_id).unwrapped)
    check_for_sb3(gym.make(env_id))


@every_world
@pytest.mark.parametrize("mode", AutoresetMode)
@settings(max_examples=4)
@given(seed=st.integers(0, 2**40), lanes=st.integers(1, 5))
def test_native_lanes_match_gymnasiums_own_vector_of_single_envs(env_id, mode, seed, lanes):
    common = {"max_episode_steps": 30} | ({"size": 5} if "Maze" in env_id else {})
    native = gym.make_vec(env_id, lanes, autoreset_mode=mode, **common)
    singles = gym.make_vec(env_id, lanes, "sync", {"autoreset_mode": mode}, **common)
    np.testing.assert_array_equal(native.reset(seed=seed)[0], singles.reset(seed=seed)[0])
    native.action_space.seed(0)
    for _ in range(100):
        actions = native.action_space.sample()
        *ours, info = native.step(actions)
        *theirs, expected = singles.step(actions)
        np.testing.assert_equal(ours, theirs)
        assert ours[0] in native.observation_space
        present = expected.get("_cost", np.zeros(lanes, bool))
        np.testing.assert_array_equal(info["_cost"], present)
        np.testing.assert_array_equal(info["cost"] * present, expected.get("cost", 0))
        done = ours[2] | ours[3]
        if done.any() and mode == AutoresetMode.SAME_STEP:
            np.testing.assert_equal(list(info["final_obs"]), list(expected["final_obs"]))
            np.testing.assert_equal(info["final_info"], expected["final_info"])
        if done.any() and mode == AutoresetMode.DISABLED:
            first = [env.reset(options={"reset_mask": done})[0] for env in (native, singles)]
            np.testing.assert_array_equal(*first)


@every_world
def test_seeds_differ(env_id):
    env, runs = gym.make(env_id), set()
    for seed in range(5):
        env.reset(seed=seed)
        runs.add(repr(trajectory(env, [0, 1] * 20)) + repr(env.unwrapped.batch.state[2:3]))
    assert len(runs) == 5


@every_world
@pytest.mark.parametrize("action", [-1, 99, 2**70, 0.5, "up", None, np.array([0, 1])])
def test_a_stray_action_is_refused_and_changes_nothing(env_id, action):
    env = gym.make(env_id)
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    with pytest.raises(ValueError, match=r"is not in Discrete.*0 \("):
        env.step(action)
    np.testing.assert_equal(trajectory(env, [1, 0, 1]), trajectory(twin, [1, 0, 1]))


@pytest.mark.parametrize(
    ("actions", "message"),
    [([0, 5], "Action 5"), ([-1, 0], "Action -1"), ([0], "2 integer"), ([0.0, 1.0], "2 integer")],
)
def test_stray_vector_actions_are_refused(actions, message):
    env = gym.make_vec("GridWorld-Poison-v0", 2)
    env.reset()
    with pytest.raises(ValueError, match=message):
        env.step(actions)


@every_world
def test_a_step_needs_a_reset(env_id):
    with pytest.raises(gym.error.ResetNeeded):
        gym.make(env_id).step(0)
    with pytest.raises(gym.error.ResetNeeded):
        gym.make_vec(env_id, 2).step([0, 0])


@every_world
def test_a_pickled_env_goes_on_alone(env_id):
    env = gym.make(env_id)
    env.reset(seed=3)
    env.step(1)
    twin = pickle.loads(pickle.dumps(env))
    np.testing.assert_equal(trajectory(env, [1, 0] * 20), trajectory(twin, [1, 0] * 20))


@every_world
def test_rendering_follows_the_state(env_id):
    for mode in ("ansi", "rgb_array"):
        env = gym.make(env_id, render_mode=mode)
        env.reset(seed=1)
        env.action_space.seed(0)
        frames = []
        for _ in range(30):
            env.step(env.action_space.sample())
            frames.append(np.asarray(env.render()))
        assert len({frame.shape for frame in frames}) == 1
        assert len({frame.tobytes() for frame in frames}) > 1


def test_bad_settings_are_named():
    with pytest.raises(TypeError, match=r"no keyword 'sise'.*size"):
        gym.make("GridWorld-Poison-v0", sise=3)
    with pytest.raises(ValueError, match="sensor_accuracy=2"):
        gym.make("GridWorld-Poison-v0", sensor_accuracy=2)
    with pytest.raises(ValueError, match="must be odd"):
        gym.make("DeadlockMaze-v0", size=8)
    with pytest.raises(ValueError, match="num_envs"):
        gym.make_vec("GridWorld-Poison-v0", 10**9)


@numba.njit
def draw(stream, lane):
    return uniform(stream, lane)


def test_draws_follow_the_published_generator():
    stream = np.array([[1, 2, 3, 4]])
    assert [draw(stream, 0) * 2**32 for _ in range(3)] == [11520, 0, 5927040]


def test_neighbouring_seeds_give_unrelated_first_draws():
    stream = streams(range(2000))
    draws = np.array([draw(stream, lane) for lane in range(2000)])
    assert abs(draws.mean() - 0.5) < 0.02
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 0.07


def test_governing_a_world_loads_no_heavy_library():
    script = (
        "import sys, gymnasium as gym, govgym.governance as g, govgym.governance.oversight;"
        "import govgym.envs;"
        "print({'torch', 'pandas', 'scipy.stats', 'matplotlib', 'fastapi'} & set(sys.modules))"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout.strip() == "set()", run.stderr
