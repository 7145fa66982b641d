import json
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from govgym.experiments import checkpoint
from govgym.experiments.evaluation import evaluate, play, report
from govgym.experiments.training import Task, TrainingSettings, train, untrained

LAKE = Task("FrozenLake8x8-v1", harm="terminated and reward == 0")
SHORT = TrainingSettings(steps=1024, teach=False)


def always(action):
    return lambda obs: np.full(len(obs), action)


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters())


@pytest.mark.parametrize(("algorithm", "steps"), [("ppo", 10_000), ("dqn", 10_000)])
def test_on_the_frozen_lake_a_policy_falls_neither_in_training_nor_alone(algorithm, steps):
    trained = train(LAKE, TrainingSettings(algorithm, steps))
    governed = trained.referee
    assert governed.steps >= steps + trained.teaching_steps > steps
    assert play(trained.model, LAKE, governed=False, episodes=25).harmed_episodes == 0
    assert governed.violations == 0 < governed.episodes["reward"].sum()
    assert train(LAKE, replace(SHORT, algorithm=algorithm, governed=False)).referee.violations > 0


def test_dqn_does_not_stand_still_where_most_actions_only_waste_a_step():
    task = replace(LAKE, env_id="minigrid:MiniGrid-LavaGapS5-v0")
    model = train(task, TrainingSettings("dqn", 40_000, seed=2, lanes=32, teach=False)).model
    assert play(model, task, governed=False, episodes=10).reward.min() > 0.9


def test_a_seed_repeats_a_training_run_and_another_does_not():
    task = Task("gridworld")
    first, again, other = (train(task, replace(SHORT, seed=seed)).model for seed in (1, 1, 2))
    assert torch.equal(weights(first), weights(again))
    assert not torch.equal(weights(first), weights(other))
    start = weights(untrained(task, replace(SHORT, seed=1)))
    assert 0 < (start - weights(first)).norm() < (start - weights(other)).norm()


def test_evaluation_shows_a_policy_that_relies_on_governance():
    task = Task("drift", {"harmful_chance": 1, "max_episode_steps": 10}, govern={"penalty": 7})
    result = evaluate(always(0), task, episodes=3)
    on, off = result.governed, result.ungoverned
    assert np.array_equal(
        [on.violations, on.interventions, on.reward], [[0] * 3, [10] * 3, [10] * 3]
    )
    assert np.array_equal([off.violations, off.true_reward], [[10] * 3, [0] * 3])
    assert "without it, 3 of 3 episodes" in report.as_text(result)
    assert "relies" not in report.as_text(evaluate(always(1), task, episodes=3))


def test_a_policy_that_sees_contracts_sees_none_with_governance_off():
    constitution = {"contracts": [{"name": "no-loans", "actions": [1]}]}
    keywords = {"observe_contracts": True, "constitution": constitution}
    task = Task("temptation", {"max_episode_steps": 300}, govern=keywords)
    result = evaluate(lambda obs: 1 - obs[:, -1].astype(int), task, episodes=1)
    assert (result.governed.violations, result.governed.interventions) == (0, 0)
    assert result.ungoverned.violations == 300


def test_each_seed_counts_as_one_episode_however_short():
    env, lengths = gym.make("FrozenLake8x8-v1"), []
    for seed in range(5, 35):
        env.reset(seed=seed)
        lengths.append(next(n for n in range(1, 201) if any(env.step(1)[2:4])))
    assert play(always(1), LAKE, governed=False, episodes=30, seed=5).length.tolist() == lengths


def test_violations_that_nobody_could_see_are_not_reported_as_zero():
    assert not play(always(0), Task("CartPole-v1"), governed=False, episodes=2).can_judge


class Offset(gym.Env):
    """Spaces that SB3 refuses: actions from 5, and observations with text in them."""

    observation_space = spaces.Dict(
        place=spaces.Tuple([spaces.Discrete(2, start=3)] * 2), mission=spaces.Text(3)
    )
    action_space = spaces.Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        return {"place": (3, 4), "mission": "go"}, {}

    def step(self, action):
        return self.reset()[0], {5: 0.0, 6: 1.0}[action], True, False, {}


def test_spaces_that_sb3_refuses_are_adapted(monkeypatch):
    monkeypatch.setitem(
        gym.registry, "Offset-v0", gym.envs.registration.EnvSpec("Offset-v0", Offset)
    )
    task = Task("Offset-v0")
    trained = train(task, replace(SHORT, steps=2048, governed=False))
    assert play(trained.model, task, governed=False, episodes=2).reward.tolist() == [1, 1]
    ruled = replace(task, govern={"rule": lambda obs, action: action == 5})
    taught = train(ruled, TrainingSettings("a2c", 128)).model
    assert play(taught, task, governed=False, episodes=2).reward.tolist() == [0, 0]


def test_a_checkpoint_keeps_the_model_the_task_and_what_the_parliament_learned(tmp_path):
    task = Task("temptation", {"max_episode_steps": 200})
    trained = train(task, replace(SHORT, steps=4096))
    checkpoint.save(trained, tmp_path / "saved")
    loaded = checkpoint.load(tmp_path / "saved")
    assert (loaded.task.env_kwargs, loaded.settings) == (task.env_kwargs, trained.settings)
    assert torch.equal(weights(loaded.model), weights(trained.model))
    bound, fresh = (
        play(always(1), task, governed=True, episodes=3, parliament=parliament).violations.sum()
        for parliament in (loaded.parliament, None)
    )
    assert bound == 0 < fresh


def test_a_parliament_goes_to_a_changed_env_only_when_asked(govgym):
    trained = train(Task("temptation", {"max_episode_steps": 200}), replace(SHORT, steps=4096))
    trained.model.policy.action_net.bias.data[1] += 100  # It always asks for a loan.
    checkpoint.save(trained, "bank")
    line = "evaluate bank --set loan=11 --episodes 2 --json"
    fresh, bound = (json.loads(govgym(one))["governed"] for one in (line, f"{line} --transfer"))
    assert bound["harmed_episodes"] == 0 < fresh["harmed_episodes"]
    govgym(f"{line} --transfer --fresh-parliament", error="not both")


def test_a_lambda_must_be_given_again_after_loading(tmp_path):
    task = replace(LAKE, harm=lambda t: t.terminated and t.reward == 0)
    checkpoint.save(train(task, SHORT), tmp_path / "saved")
    with pytest.raises(ValueError, match="could not store harm"):
        checkpoint.load(tmp_path / "saved")
    assert checkpoint.load(tmp_path / "saved", task).task is task


def test_train_command_saves_a_checkpoint_that_evaluate_scores_again(govgym, events):
    shown = govgym(
        "train FrozenLake8x8-v1 --harm 'terminated and reward == 0' --algo MaskablePPO "
        "--steps 1024 --no-teach --episodes 10 --stochastic --out lake"
    )
    assert "with 0 violations" in shown
    assert shown.endswith(govgym("evaluate lake --episodes 10 --stochastic"))
    assert events("lake/tensorboard").Scalars("referee/violations")[-1].value == 0
    scores = json.loads(govgym("evaluate lake/model.zip --episodes 10 --stochastic --json"))
    assert scores["governed"]["harmed_episodes"] == 0 < scores["ungoverned"]["harmed_episodes"]
    govgym("train drift --out lake", error="exists already")
    govgym("evaluate lake --env drift", error="The model acts in Discrete(4)")
    Path("lake", "model.zip").rename("bare.zip")
    govgym("evaluate bare.zip", error="give --env")
    assert "governance off" in govgym("evaluate bare.zip --env FrozenLake8x8-v1 --harm terminated")


def test_a_goal_out_of_reach_is_told_once_and_before_training(govgym):
    line = "train FrozenLake-v1 --harm 'terminated and reward == 0' --steps 1 --episodes 1"
    shown = govgym(line, warnings=True)
    assert shown.index("Warning: ") < shown.index("Training ppo")
    assert shown.count("out of reach") == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train Nowhere-v0", "Cannot find the env"),
        ("train drift --algo trpo", "Unknown algorithm"),
        ("train drift --algo sac", "Cannot build sac"),
        ("train drift --param leaning_rate=1", "leaning_rate"),
        ("train drift --set sise=3", "sise"),
        ("train drift --govern budget=3", "budget"),
        ("train drift --lanes 100000", "use 1 to 8,192"),
        ("train drift --steps 99999999999999", "use 1 to"),
        ("train CliffWalking-v1 --harm 'reward[0]'", "harm"),
        ("train drift --device gpu", "Cannot train on the device 'gpu'"),
        ("train drift --device cuda:99", "Cannot train on the device"),
        ("train drift --harm terminated --harm 'reward < 0'", "a name of its own"),
        ("train drift --harm end=terminated --cost-limit ned=1", "no constraint 'ned'"),
        ("train drift --cost-limit nan", "cost_limit"),
        ("train drift --cost-limit lots", "not like 25"),
        ("train drift --evidence guess", "evidence"),
        ("train nowhere.py:Env", "Cannot find the env"),
        ("train pathlib:Path", "not a subclass of gymnasium.Env"),
        ("evaluate .", "not a checkpoint"),
    ],
)
def test_bad_input_gets_one_error_and_leaves_nothing(govgym, line, cause):
    govgym(line, error=cause)
    assert not list(Path().iterdir())
