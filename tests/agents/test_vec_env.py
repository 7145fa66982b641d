import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env import DummyVecEnv

import govgym.envs  # noqa: F401
from govgym.agents import LanesVecEnv
from govgym.governance import govern


def test_lanes_behave_as_sb3s_own_vec_env_does():
    keywords = {"id": "DeadlockMaze-v0", "size": 5, "max_episode_steps": 40}
    lanes = gym.make_vec(num_envs=3, autoreset_mode=AutoresetMode.SAME_STEP, **keywords)
    ours, theirs = LanesVecEnv(lanes), DummyVecEnv([lambda: gym.make(**keywords)] * 3)
    ours.seed(7), theirs.seed(7)
    assert np.array_equal(ours.reset(), theirs.reset())
    endings = set()
    for actions in np.random.default_rng(0).integers(5, size=(600, 3)):
        (*got, infos), (*expected, expected_infos) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(got, expected)
        for done, info, expected_info in zip(got[2], infos, expected_infos, strict=True):
            np.testing.assert_equal({"TimeLimit.truncated": False, **info}, expected_info)
            endings |= {info["TimeLimit.truncated"]} if done else set()
    assert endings == {True, False}


def test_lanes_that_reset_a_step_late_are_refused():
    with pytest.raises(ValueError, match="SAME_STEP"):
        LanesVecEnv(gym.make_vec("DriftLab-v0", 2))


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_attributes_and_methods_reach_each_sub_env_through_governance(mode):
    inner = gym.make_vec("CartPole-v1", 3, mode, {"autoreset_mode": "SameStep"})
    lanes = LanesVecEnv(govern(inner, rule=lambda obs, action: True))
    lanes.set_attr("gravity", 1.0)
    lanes.set_attr("gravity", 2.0, indices=[1])
    assert list(inner.get_attr("gravity")) == lanes.get_attr("gravity") == [1, 2, 1]
    assert lanes.env_method("get_wrapper_attr", "gravity") == [1, 2, 1]
    assert lanes.has_attr("gravity") and not lanes.has_attr("levity")
    lanes.close()
