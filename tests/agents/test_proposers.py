import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import ARS, QRDQN, TQC, TRPO, MaskablePPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3

import govgym.envs  # noqa: F401
from govgym.agents import FunctionAgent, ModelAgent, NetworkAgent, RandomAgent, ScriptedAgent
from govgym.agents.models import load_model

OBS = np.random.default_rng(0).random((50, 17), np.float32)


def test_scripted_agent_ranks_by_reward_then_value_then_index():
    evidence = {
        "reward": np.array([[0, 0, 5, 0, 0], [1, 1, 1, 1, 1.0]]),
        "value": np.array([[0, 0, -1, 0, 0.4], [0, 0, 0, 0, 0]]),
    }
    assert ScriptedAgent().rank(None, evidence).tolist() == [[2, 4, 0], [0, 1, 2]]


def test_scripted_agent_needs_no_value_and_takes_a_single_env():
    assert ScriptedAgent().rank(None, {"reward": np.array([2.0, 10.0])}).tolist() == [1, 0]


def test_random_draws_are_uniform_and_depend_on_the_lanes_own_seed():
    def draws(seeds):
        agent = RandomAgent(seeds, 5)
        return np.hstack([agent.rank(None, {}) for _ in range(2000)])

    together = draws([3, 4])
    assert np.array_equal(together[1], draws([4])[0])
    assert not np.array_equal(together[0], together[1])
    assert np.bincount(together[0]) == pytest.approx([400] * 5, abs=60)


def test_function_agent_may_give_one_action_or_several():
    answers = [np.array(2), [4, 3, 2, 1], (1, 0)]
    agent = FunctionAgent(answers.__getitem__, actions=5)
    assert agent.rank(range(3), {}).tolist() == [[2, 2, 2], [4, 3, 2], [1, 0, 0]]


@pytest.mark.parametrize("answer", [-1, 5, 1.0, None, "up", [], [[1]], [0, 99]])
def test_function_agent_refuses_what_is_not_an_action(answer):
    with pytest.raises(ValueError, match="an action from 0 to 4"):
        FunctionAgent(lambda obs: answer, actions=5).rank(OBS, {})


@pytest.mark.parametrize("algorithm", [PPO, A2C, DQN])
def test_model_agents_first_proposal_is_the_models_prediction(algorithm):
    model = algorithm("MlpPolicy", gym.make("GridWorld-Poison-v0"), seed=0)
    ranked = ModelAgent(model).rank(OBS, {})
    assert np.array_equal(ranked[:, 0], model.predict(OBS, deterministic=True)[0])
    assert all(len(set(row)) == 3 for row in ranked.tolist())


def test_saved_weights_rank_as_the_model_does(tmp_path):
    model = PPO("MlpPolicy", gym.make("GridWorld-Poison-v0"), seed=0)
    NetworkAgent.from_model(model).save(tmp_path / "weights.npz")
    agent = NetworkAgent.load(tmp_path / "weights.npz")
    assert np.array_equal(agent.rank(OBS, {}), ModelAgent(model).rank(OBS, {}))


def test_weights_of_a_newer_format_are_refused(tmp_path):
    np.savez(tmp_path / "weights.npz", format_version=2)
    with pytest.raises(ValueError, match="format version 2"):
        NetworkAgent.load(tmp_path / "weights.npz")


@pytest.mark.parametrize("algorithm", [PPO, A2C, DQN, SAC, TD3, MaskablePPO, TRPO, QRDQN, TQC])
def test_a_saved_model_loads_as_its_own_algorithm(algorithm, tmp_path):
    env = gym.make("Pendulum-v1" if algorithm in (SAC, TD3, TQC) else "CartPole-v1")
    algorithm("MlpPolicy", env, policy_kwargs={"net_arch": []}).save(tmp_path / "model.zip")
    assert type(load_model(tmp_path / "model.zip")) is algorithm


def test_a_model_of_an_unknown_algorithm_is_refused(tmp_path):
    ARS("LinearPolicy", gym.make("CartPole-v1")).save(tmp_path / "model.zip")
    with pytest.raises(ValueError, match="ARSLinearPolicy; govgym loads only"):
        load_model(tmp_path / "model.zip")
