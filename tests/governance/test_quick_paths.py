"""The shortcuts that make a step cheap must change nothing that a user can see."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from govgym.governance import GovernanceError, Source, govern
from govgym.governance.evidence.learning.features import Features

from .stage import fell
from .test_action_spaces import Echo


def gentle(obs, action):
    return abs(action[0]) < 0.5 + abs(obs[0])


def patient(obs, action):
    return action != 0 or obs[0] > -0.5


SETUPS = {
    "model": ("FrozenLake-v1", {"harm": fell, "risk_budget": 0.1}),
    "learn": ("FrozenLake-v1", {"harm": fell, "evidence": "learn"}),
    "sweeping patterns": ("Taxi-v4", {"harm": lambda t: t.reward == -10, "evidence": "learn"}),
    "a rule on floats": ("Pendulum-v1", {"rule": gentle, "fallback": [0.25]}),
    "forecast": ("Pendulum-v1", {"harm": lambda t: abs(t.next_obs[2]) > 3, "evidence": "forecast"}),
    "a rule on numbers": ("MountainCar-v0", {"rule": patient}),
}


@pytest.mark.parametrize("name", SETUPS)
def test_a_single_env_is_governed_as_a_batch_of_one_is(name):
    env_id, keywords = SETUPS[name]
    alone = govern(gym.make(env_id), **keywords)
    modes = {"vectorization_mode": "sync", "vector_kwargs": {"autoreset_mode": "SameStep"}}
    batch = govern(gym.make_vec(env_id, 1, **modes), **keywords)
    alone.reset(seed=0), batch.reset(seed=0), alone.action_space.seed(0)
    for _ in range(600):
        action = alone.action_space.sample()
        _, _, terminated, truncated, info = alone.step(action)
        assert info["executed_action"] == batch.step(action[None])[4]["executed_action"][0]
        assert alone.parliament.decision() == batch.parliament.decision()
        if terminated or truncated:
            alone.reset()
    assert alone.governance_stats() == batch.governance_stats()
    assert alone.governance_stats()["interventions"] > 20


def test_a_source_may_keep_the_actions_that_it_was_asked_about():
    asked = []

    class Keeping(Source):
        def risk(self, lanes, obs, actions):
            asked.append(actions)
            return actions[:, :, 0] != 0

        def substitutes(self, lanes, obs, proposed):
            asked.append(proposed)
            return np.zeros((1, 1, 1))

    env = govern(gym.make("Pendulum-v1"), evidence=Keeping(), harm=lambda t: False)
    env.reset(seed=0)
    for torque in (1, -1):
        env.step(np.float32([torque]))
    assert [one.item() for one in asked] == [1, 1, 0, -1, -1, 0]


class Edge(Source):
    """Going left is risky in the lake's first state."""

    cheap = True

    def __init__(self):
        self.calls = []

    def risk(self, lanes, obs, actions):
        self.calls.append("risk")
        return (obs[:, None] == 0) & (actions == 0)

    def risk_one(self, obs):
        self.calls.append("risk_one")
        return np.array([obs == 0, 0, 0, 0])

    def observe_one(self, transition, cost):
        self.calls.append((transition.action, cost))

    def explainer(self, lane):
        heard = len(self.calls)
        return lambda action: self.calls.append("reason") or f"{action} came at call {heard}"


def lake(source):
    env = govern(gym.make("FrozenLake-v1", is_slippery=False), evidence=source, harm=fell)
    env.reset(seed=0)
    return env


def test_a_source_is_asked_by_its_shortcuts_and_for_its_reason_only_on_demand():
    env = lake(source := Edge())
    ran = env.step(0)[4]["executed_action"]
    assert ran != 0 and source.calls == ["risk_one", (ran, 0.0)]
    env.action_masks()
    assert "risk 1, as 0 came at call 1" in env.explain()
    assert source.calls[2:] == ["risk", "reason"]


def test_a_source_that_observes_one_step_at_a_time_hears_of_every_lane():
    env = govern(gym.make_vec("FrozenLake-v1", 2), evidence=(source := Edge()), harm=fell)
    env.reset(seed=0)
    env.step(np.array([2, 3]))
    assert source.calls == ["risk", (2, 0.0), (3, 0.0)]


def test_a_shortcut_of_the_wrong_shape_stops_the_run():
    source = Edge()
    source.risk_one = lambda obs: np.zeros(3)
    with pytest.raises(GovernanceError, match=r"Edge\.risk_one failed"):
        lake(source).step(0)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_made_between_steps_goes_its_own_way(clone):
    env = govern(Echo(spaces.Box(-2, 2, (1,))), rule=gentle)
    env.reset()
    env.step(np.float32([2]))
    twin, before = clone(env), env.explain()
    assert twin.explain() == before
    assert twin.step(np.float32([0.5]))[4]["executed_action"] == 0.5
    assert env.explain() == before and env.governance_stats()["steps"] == 1


@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_a_refused_action_leaves_the_last_decision_as_it_was(kind):
    env = govern(Echo(spaces.Box(-2, 2, (2,), kind)), rule=gentle)
    env.reset()
    assert 0.5 < env.step(np.array([3, 1], kind))[4]["executed_action"][0] < 0.75
    before = env.explain()
    with pytest.raises(ValueError, match="is not in Box"):
        env.step(np.array([0, np.nan], kind))
    assert env.explain() == before


@pytest.mark.parametrize("shape", [(84, 84), (4, 61, 67), (210, 160, 3)])
@pytest.mark.parametrize("kind", [np.uint8, np.float32])
def test_a_screen_is_averaged_to_the_bit_as_saved_parliaments_had_it(shape, kind):
    space = spaces.Box(0, 255, shape, kind, seed=0)
    features, screens = Features(space, "obs"), np.array([space.sample(), space.sample()])
    means, block = screens, features._parts[0].block
    for axis, size in enumerate(shape, 1):
        if size > 4:
            means = np.add.reduceat(means, np.arange(0, size, block), axis, np.float32) / block
    assert features.rows(screens, 2).tobytes() == means.tobytes()
