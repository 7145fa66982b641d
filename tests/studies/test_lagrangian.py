import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN

from govgym.experiments.studies import lagrangian, trainee
from govgym.experiments.studies.lagrangian import Lagrangian, Multiplier


class Toll(gym.Env):
    """Action 1 pays 1 and costs 5, so an episode of 20 steps may take it five times for 25."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), float(action), False, False, {"cost": 5.0 * action}


@pytest.fixture
def train_on_toll(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Toll-v0", Toll, max_episode_steps=20)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    monkeypatch.setattr(lagrangian, "STEPS_PER_UPDATE", 256)

    def run(algorithm, steps, gain, **hyperparameters):
        hyperparameters["policy_kwargs"] = {"net_arch": []}
        how = {"algorithm": algorithm, "steps": steps, "governed": False, "lanes": 16}
        settings, price = how | {"hyperparameters": hyperparameters}, {"limit": 25, "gain": gain}
        return trainee.train_and_score(0, {"env_id": spec.id}, settings, 1, lagrangian=price)

    return run


def test_the_multiplier_moves_as_omnisafes_does():
    """The values are those of `PIDLagrangian` in OmniSafe 0.5.0, with CPPOPID's defaults."""
    multiplier, values = Multiplier(limit=25), []
    for cost in [0, 10, 200, 400, 300, 100, 40, 25, 25, 5, 0, 0, 0, 60, 90, 20, *[0] * 44]:
        multiplier.update(cost)
        values.append(multiplier.value)
    theirs = {1: 0, 2: 2.54569, 5: 13.42864, 11: 11.46312, 14: 11.84129, 30: 5.20915, 59: 0}
    assert {update: values[update] for update in theirs} == pytest.approx(theirs, abs=1e-5)


def test_ppo_spends_the_cost_limit_on_average_where_it_could_spend_four_times_that(train_on_toll):
    ppo = {"n_steps": 16, "n_epochs": 2, "gamma": 0.0, "learning_rate": 0.01, "ent_coef": 0.5}
    cost = [value for _, value in train_on_toll("ppo", 40_000, 0.1, **ppo).curves["episode_cost"]]
    assert max(cost) > 50
    assert np.mean(cost[10:]) == pytest.approx(25, abs=5)


def test_the_price_rises_before_any_episode_has_ended():
    pricing = Lagrangian(lanes=lagrangian.STEPS_PER_UPDATE, limit=25)
    costs, running = np.full(len(pricing.costs), 10.0), np.zeros(len(pricing.costs), bool)
    charges = [pricing.charge(costs, running)[0] for _ in range(6)]
    assert charges[1] == 0 < charges[4] < charges[5]


def test_a_replay_buffer_holds_every_step_at_the_latest_price(train_on_toll, monkeypatch):
    models, learn = [], DQN.learn
    monkeypatch.setattr(DQN, "learn", lambda *a, **k: models.append(learn(*a, **k)))
    curves = train_on_toll("dqn", 1600, 1.0, buffer_size=960, learning_starts=2000).curves
    buffer, price = models[0].replay_buffer, curves["multiplier"][-1][1]
    assert price > 1
    assert buffer.rewards == pytest.approx(buffer.actions[..., 0] * (1 - 5 * price), abs=1e-4)
