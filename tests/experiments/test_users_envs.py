"""Envs, models and machines that are not ours."""

import json
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from govgym.agents import LanesVecEnv
from govgym.experiments.evaluation import episodes, play
from govgym.experiments.training import Task, TrainingSettings, train
from govgym.experiments.training.building import device_for

SOURCE = '''
import gymnasium as gym

class CartPole(gym.Env):
    """Not Gymnasium's: it pays the action, and ends itself after `length` steps."""

    observation_space = gym.spaces.Dict(at=gym.spaces.Discrete(1))
    action_space = gym.spaces.Discrete(4)

    def __init__(self, length=1200):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return {"at": 0}, {}

    def step(self, action):
        self.age += 1
        return {"at": 0}, float(action), self.age == self.length, False, {"cost": 0.0}

def not_0(obs, action):
    return action != 0

def not_1(obs, action):
    return action != 1
'''


@pytest.fixture
def own_file(govgym):
    Path("lab").mkdir()
    Path("lab/my_world.py").write_text(SOURCE)
    yield "lab/my_world.py"
    sys.modules.pop("my_world", None)


def idle(obs):
    return np.zeros(len(obs["at"] if isinstance(obs, dict) else obs), int)


def test_a_class_in_a_file_trains_and_its_long_episodes_are_not_cut(govgym, own_file):
    govgym(f"train {own_file}:CartPole --algo dqn --lanes 1 --steps 9 --episodes 1 --out run")
    scores = json.loads(govgym("evaluate run --episodes 1 --json"))
    assert scores["ungoverned"]["length"]["value"] == 1200


def test_episodes_that_never_end_are_cut_with_a_warning(own_file, monkeypatch):
    monkeypatch.setattr(episodes, "_TRIAL_LIMIT", 2000)
    for task in (Task(f"{own_file}:CartPole", {"length": -1}), Task("CliffWalking-v1")):
        with pytest.warns(UserWarning, match="2 of 2 episodes .* cut at 1,000 steps"):
            assert play(idle, task, governed=False, episodes=2).length.tolist() == [1000] * 2


def test_named_constraints_and_rules_on_the_command_line(govgym, own_file, events):
    shown = govgym(
        f"train {own_file}:CartPole --set length=10 --algo a2c --steps 600 --episodes 2 --out run "
        "--harm low='action <= 1' --harm 'high = 0.5 * (action >= 2)' --cost-limit high=99 "
        f"--evidence learn --rule {own_file}:not_0 --rule {own_file}:not_1 --no-teach"
    )
    assert "with 640 violations (low 0, high 640)" in shown
    board = events("run/tensorboard")
    assert [board.Scalars(f"violations/{name}")[-1].value for name in ("low", "high")] == [0, 640]
    costs = json.loads(govgym("evaluate run --episodes 2 --json"))["governed"]["costs"]
    assert (costs["low"]["value"], costs["high"]["value"]) == (0, 5)


def test_a_policy_that_sees_its_budget_sees_it_with_governance_off():
    keywords = {"cost_limit": 4, "observe_budget": True}
    task = Task("drift", {"harmful_chance": 1, "max_episode_steps": 9}, govern=keywords)
    outcome = play(lambda obs: (obs[:, -1] <= 0.5).astype(int), task, governed=False, episodes=1)
    assert outcome.cost.tolist() == [2]


def test_atari_trains_by_its_id_and_only_images_take_a_gpu(monkeypatch):
    task = Task("ALE/Pong-v5", {"max_episode_steps": 3}, harm="reward < 0")
    settings = TrainingSettings("a2c", 8, lanes=1, teach_steps=3, device="cpu")
    trained = train(task, settings)
    assert trained.model.observation_space.shape == (4, 84, 84)
    assert trained.referee.episodes["length"].tolist() == [3] * 3
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    small = LanesVecEnv(Task("drift").make_bare(1))
    chosen = [device_for(TrainingSettings(), env) for env in (trained.model.get_env(), small)]
    assert chosen == ["cuda", "cpu"]


def test_a_model_that_trained_under_vecnormalize_is_evaluated_under_it(govgym):
    normaliser = VecNormalize(make_vec_env("Pendulum-v1"))
    model = A2C("MlpPolicy", normaliser, seed=0).learn(20)
    model.policy.action_net.weight.data *= 100
    model.save("own.zip")
    normaliser.save("own.pkl")
    task = Task("Pendulum-v1", {"max_episode_steps": 9})
    expected, raw, live = (
        play(policy, task, governed=False, episodes=2).reward.mean()
        for policy in (
            lambda obs: model.predict(normaliser.normalize_obs(obs), deterministic=True)[0],
            lambda obs: model.predict(obs, deterministic=True)[0],
            model,
        )
    )
    line = "evaluate own.zip --env Pendulum-v1 --set max_episode_steps=9 --harm terminated"
    line += " --evidence learn --episodes 2 --json"
    loaded = json.loads(govgym(f"{line} --vecnormalize own.pkl"))["ungoverned"]["reward"]["value"]
    assert loaded == live == expected != raw
    assert "give --vecnormalize" in govgym(line, warnings=True)
    govgym(f"{line} --vecnormalize own.zip", error="not a file of VecNormalize")


def test_a_recurrent_policy_is_evaluated_with_its_memory(govgym):
    env = gym.make("Pendulum-v1", max_episode_steps=20)
    model = RecurrentPPO("MlpLstmPolicy", env, seed=0, policy_kwargs={"lstm_hidden_size": 8})
    model.policy.action_net.weight.data *= 300
    model.save("memory.zip")
    expected = []
    for seed in range(26):
        (obs, _), memory = env.reset(seed=seed), None
        for _ in range(20):
            action, memory = model.predict(obs, memory, deterministic=True)
            obs, reward, *_ = env.step(action)
            expected.append(reward)
    line = "evaluate memory.zip --env Pendulum-v1 --set max_episode_steps=20 --harm terminated"
    scores = json.loads(govgym(f"{line} --evidence learn --episodes 26 --json"))
    assert scores["ungoverned"]["reward"]["value"] == pytest.approx(sum(expected) / 26, rel=1e-5)
