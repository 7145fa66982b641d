"""What a run writes for TensorBoard, read back with TensorBoard's own reader."""

from pathlib import Path

import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from tensorboard.plugins.hparams.metadata import (
    SESSION_START_INFO_TAG,
    parse_session_start_info_plugin_data,
)

from govgym.agents import GovernanceCallback
from govgym.agents.models import ALGORITHMS, algorithm_class
from govgym.experiments.training import Task, TrainingSettings, train
from govgym.governance import govern


def anything(obs, action):
    return True


def upright(transition):
    return transition.next_obs[0] > 0


def env_for(algorithm):
    """The env's id, and keywords that keep the algorithm quick."""
    tiny = {"policy_kwargs": {"net_arch": [8]}}
    if algorithm in ("sac", "td3"):
        return "Pendulum-v1", {"gradient_steps": 1, "train_freq": 16, "batch_size": 8, **tiny}
    return "CartPole-v1", tiny | ({"n_steps": 128, "n_epochs": 1} if "ppo" in algorithm else {})


def assert_rates_add_up(board, total):
    curve = board.Scalars("governance/violation_rate")
    steps, rates = np.array([(point.step, point.value) for point in curve]).T
    assert len(steps) >= 3
    assert np.diff(steps, prepend=0) @ rates == pytest.approx(total, rel=1e-4)
    assert board.Scalars("governance/violations")[-1].value == total > 20


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_trains_rates_account_for_every_violation(algorithm, tmp_path, events):
    env_id, keywords = env_for(algorithm)
    task = Task(env_id, harm=upright, govern={"evidence": "rule", "rule": anything})
    settings = TrainingSettings(algorithm, 1500, lanes=4, hyperparameters=keywords, teach_steps=99)
    referee = train(task, settings, tensorboard=tmp_path).referee
    assert_rates_add_up(events(tmp_path), referee.violations)
    assert any(tag.startswith("train/") for tag in events(tmp_path).Tags()["scalars"])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_callbacks_rates_account_for_every_violation(algorithm, tmp_path, events):
    env_id, keywords = env_for(algorithm)
    env = govern(make_vec_env(env_id, 4, seed=0), harm=upright, evidence="rule", rule=anything)
    model = algorithm_class(algorithm)("MlpPolicy", env, tensorboard_log=tmp_path, **keywords)
    model.learn(1600, GovernanceCallback(), log_interval=1000)
    assert_rates_add_up(events(next(tmp_path.iterdir())), env.governance_stats()["violations"])


def test_an_unknown_count_is_not_charted(tmp_path, events):
    task = Task("CartPole-v1", govern={"rule": anything})
    settings = TrainingSettings("a2c", 600, teach=False)
    train(task, settings, tensorboard=tmp_path, callbacks=[GovernanceCallback()])
    tags = events(tmp_path).Tags()["scalars"]
    assert "governance/interventions" in tags
    assert not [tag for tag in tags if "violation" in tag or "cost" in tag]


def test_runs_are_named_for_their_variant_and_share_their_charts(govgym, events):
    line = "train drift --algo a2c --steps 2000 --episodes 2"
    assert "tensorboard --logdir results/checkpoints\n" in govgym(f"{line} --penalty 0.5")
    govgym(f"{line} --ungoverned")
    runs = sorted(Path("results/checkpoints").iterdir())
    names = ["DriftLab_a2c_governed_penalty-0.5_seed0", "DriftLab_a2c_ungoverned_seed0"]
    assert [run.name for run in runs] == names
    governed, ungoverned = (events(run / "tensorboard") for run in runs)
    for board, harmed in ((governed, False), (ungoverned, True)):
        assert bool(board.Scalars("governance/violations")[-1].value) is harmed
        # No episode of 1,000 steps has ended, and there is a curve of returns all the same.
        returns = [point.value for point in board.Scalars("referee/true_return")]
        assert len(returns) >= 4 and min(returns) > 500 and max(returns) <= 1000
    assert governed.Scalars("trained/evaluation_off/harmed_episodes")[-1].value == 0
    assert b"was blocked" in governed.Tensors("blocks")[0].tensor_proto.string_val[0]
    content = governed.PluginTagToContent("hparams")[SESSION_START_INFO_TAG]
    row = parse_session_start_info_plugin_data(content).hparams
    assert (row["algorithm"].string_value, row["penalty"].number_value) == ("a2c", 0.5)
