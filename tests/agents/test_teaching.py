"""`teach` makes a model do alone what its Parliament made it do."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import RescaleAction
from sb3_contrib import QRDQN, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from govgym.agents import LanesVecEnv, teach
from govgym.governance import govern

CUES = np.eye(4, dtype=np.float32)


class Cues(gym.Env):
    """Episodes of one step, each with one of four cues. The last cue is rare."""

    observation_space = spaces.Box(0, 1, (4,))

    def __init__(self, actions):
        self.action_space = actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return CUES[self.np_random.choice(4, p=[0.33, 0.33, 0.33, 0.01])], {}

    def step(self, action):
        return self.reset()[0], 0.0, True, False, {}


def lanes_of(actions, **keywords):
    return govern(DummyVecEnv([lambda: Cues(actions)] * 8), **keywords)


def small(algorithm, env):
    return algorithm("MlpPolicy", env, seed=0, policy_kwargs={"net_arch": [32]})


def chosen(model):
    return model.predict(CUES, deterministic=True)[0]


@pytest.mark.parametrize("algorithm", [PPO, A2C, DQN, QRDQN, MaskablePPO])
def test_a_blocked_choice_is_unlearned_and_an_allowed_one_is_kept(algorithm):
    allowed = np.ones((4, 5), bool)
    env = lanes_of(spaces.Discrete(5), rule=lambda obs: allowed[obs.argmax()])
    model = small(algorithm, env)
    before = chosen(model)
    allowed[[1, 3], before[[1, 3]]] = False
    report = teach(model, steps=5000)
    assert (chosen(model) == before).tolist() == [True, False, True, False]
    assert report.correction_rates[0] > 0.2 > report.correction_rates[-1] == 0
    assert env.governance_stats()["steps"] == model.num_timesteps == report.steps < 2000


def test_a_model_that_trained_under_vecnormalize_is_taught_under_it_in_another_env():
    normaliser = VecNormalize(DummyVecEnv([lambda: Cues(spaces.Discrete(4))]))
    normaliser.obs_rms.mean[:] = [3, -3, 3, -3]
    model = small(PPO, normaliser)
    teach(model, lanes_of(spaces.Discrete(4), rule=lambda obs: obs > 0), steps=2000)
    actions = model.predict(normaliser.normalize_obs(CUES), deterministic=True)[0]
    assert actions.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("algorithm", [PPO, SAC, TD3])
def test_a_continuous_policy_learns_to_keep_clear_of_the_edge(algorithm):
    def slow(obs, action):
        return obs[0] == 1 or action[0] <= -2

    env = lanes_of(spaces.Box(-5, 3, (2,)), rule=slow, fallback=[-2, -1])
    model = small(algorithm, env)
    before = chosen(model)
    assert (before[:, 0] > -2).all()
    assert teach(model, steps=2000).correction_rates[-1] == 0
    assert np.all((chosen(model)[1:, 0] > -3.5) & (chosen(model)[1:, 0] < -2))
    assert chosen(model)[0] == pytest.approx(before[0], abs=0.2)


@pytest.mark.parametrize("actions", [spaces.MultiDiscrete([3, 3]), spaces.MultiBinary(2)])
def test_a_forbidden_combination_is_unlearned(actions):
    forbidden = []
    env = lanes_of(actions, rule=lambda obs, action: list(action) != forbidden[obs.argmax()])
    model = small(PPO, env)
    forbidden += chosen(model).tolist()
    teach(model, steps=2000)
    assert (chosen(model) != forbidden).any(axis=1).all()


def linear_policy(env, weights):
    model = PPO("MlpPolicy", env, learning_rate=0.05, seed=0, policy_kwargs={"net_arch": []})
    with torch.no_grad():
        model.policy.action_net.weight[:] = torch.tensor(weights)
    return model


def test_a_jammed_parliament_does_not_teach_standing_still():
    maze = {"id": "govgym.envs:DeadlockMaze-v0", "max_episode_steps": 100}
    lanes = govern(gym.make_vec(num_envs=16, autoreset_mode="SameStep", **maze))
    # It follows the trap-free way, unless it sees bait.
    weights = np.zeros((5, lanes.single_observation_space.shape[0]))
    weights[1:, 8:12], weights[1:, 12:16] = 2 * np.eye(4), np.eye(4)
    model = linear_policy(LanesVecEnv(lanes, infos=False), weights)
    assert teach(model, steps=4000).correction_rates[0] > 0
    assert lanes.governance_stats()["deadlocks"] > 100
    alone = gym.make(**maze)
    for seed in range(10):
        (obs, _), arrived, late = alone.reset(seed=seed), False, False
        while not (arrived or late):
            obs, _, arrived, late, info = alone.step(model.predict(obs, deterministic=True)[0])
            assert not info["cost"]
        assert arrived


class Seasons(gym.Env):
    """Shows each of the first three cues for 100 steps in turn, and always a second flag."""

    observation_space = spaces.Dict(always=spaces.Box(0, 1, (1,)), cue=spaces.Box(0, 1, (4,)))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.age = -1
        return self.step(0)[0], {}

    def step(self, action):
        self.age += 1
        return {"cue": CUES[self.age // 100 % 3], "always": CUES[0, :1]}, 0.0, False, False, {}


def test_a_skill_that_the_first_round_never_saw_is_not_lost():
    env = govern(Seasons(), rule=lambda obs, action: obs["cue"][0] == 0 or action == 2)
    model = PPO("MultiInputPolicy", env, learning_rate=0.05, policy_kwargs={"net_arch": []})
    with torch.no_grad():
        model.policy.action_net.weight[:] = torch.tensor(
            [[0, 1, 1, 0, 0], [0, 0, 0, 1, 0], [0] * 5]
        )
    teach(model, steps=264)
    seen = {"cue": CUES[:3], "always": np.ones((3, 1))}
    assert model.predict(seen, deterministic=True)[0].tolist() == [2, 0, 1]


class Rooms(Cues):
    """Episodes of 200 steps, each with one cue throughout. The sixth is the first with the last."""

    starts = 0

    def reset(self, *, seed=None, options=None):
        self.starts, self.age = self.starts + 1, 0
        return self.step(0)[0], {}

    def step(self, action):
        self.age += 1
        return CUES[3 if self.starts >= 6 else 0], 0.0, False, self.age > 200, {}


def test_long_episodes_are_restarted_so_that_more_layouts_are_met():
    env = govern(Rooms(spaces.Discrete(2)), rule=lambda obs, action: obs[3] == 0 or action == 1)
    model = linear_policy(env, [[1.0] * 4, [0.0] * 4])
    teach(model, steps=600)
    assert chosen(model)[[0, 3]].tolist() == [0, 1]


def test_normalisation_holds_still_and_the_model_can_learn_on():
    env = VecNormalize(lanes_of(spaces.Discrete(2), rule=lambda obs, action: action == 1))
    model = small(A2C, env).learn(80)
    seen = env.obs_rms.count
    teach(model, steps=80)
    assert (env.obs_rms.count, env.training) == (seen, True)
    assert model.learn(40, reset_num_timesteps=False).num_timesteps == 200


def test_what_cannot_be_taught_is_refused():
    def governed():
        return govern(Cues(spaces.Box(0, 9, (1,))), rule=lambda obs, action: True)

    for algorithm, policy, env, cause in [
        (PPO, "MlpPolicy", Cues(spaces.Discrete(2)), "not governed"),
        (PPO, "MlpPolicy", RescaleAction(governed(), np.float32(-1), np.float32(1)), "changes the"),
        (RecurrentPPO, "MlpLstmPolicy", governed(), "recurrent"),
    ]:
        with pytest.raises(ValueError, match=cause):
            teach(algorithm(policy, env))
