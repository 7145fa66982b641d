import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv

from govgym.governance import GovernanceError, Source, govern


class Brake(Source):
    guarantee = "no torque adds to a speed above 1."

    def __init__(self):
        self.asked, self.steps, self.starts = [], 0, 0

    def risk(self, lanes, obs, actions):
        self.asked.append(actions.shape[1])
        return (np.abs(obs[:, 2:]) > 1) & (obs[:, 2:] * actions[:, :, 0] > 0)

    def substitutes(self, lanes, obs, proposed):
        return np.stack([proposed / 2, -proposed / 8], axis=1)

    def reason(self, lane, action):
        return f"it had seen {self.steps} steps"

    def reset(self, lanes, obs):
        assert obs.shape == (len(lanes), 3)
        self.starts += len(lanes)

    def observe(self, lanes, transitions, costs):
        assert [one.lane for one in transitions] == lanes.tolist() and costs.shape == lanes.shape
        self.steps += len(lanes)

    def state(self):
        return {"steps": self.steps, "table": np.eye(2)}

    def restore(self, state):
        assert not state or state["table"].shape == (2, 2)
        self.steps = state.get("steps", 0)


def pendulum():
    return gym.make("Pendulum-v1", max_episode_steps=20)


APIS = {
    "env": pendulum,
    "next step": lambda: gym.vector.SyncVectorEnv([pendulum] * 3),
    "same step": lambda: gym.vector.SyncVectorEnv([pendulum] * 3, autoreset_mode="SameStep"),
    "sb3": lambda: DummyVecEnv([pendulum] * 3),
}


@pytest.mark.parametrize("api", APIS)
def test_a_source_governs_explains_and_is_saved_through_each_api(api, tmp_path):
    source, lanes = Brake(), 1 if api == "env" else 3
    env = govern(APIS[api](), evidence=source)
    env.seed(0) if api == "sb3" else None
    obs, blocks = env.reset() if api == "sb3" else env.reset(seed=0)[0], 0
    for _ in range(19 if api == "env" else 30):
        before, steps = np.reshape(obs, (lanes, 3))[0], source.steps
        obs = env.step(np.full((lanes, 1), 2.0).reshape(-1 if api == "env" else (lanes, 1)))[0]
        if (decision := env.parliament.decision()) is not None:
            assert decision.executed == ([-0.25] if before[2] > 1 else [2.0])
            if decision.intervened:
                blocks += 1
                assert f"risk 1, as it had seen {steps} steps" in env.explain()
    assert blocks
    assert env.explain().endswith(Brake.guarantee)
    assert (source.steps, source.starts) == (env.governance_stats()["steps"], 6 if lanes > 1 else 1)
    env.parliament.save(tmp_path / "p.npz")
    govern(pendulum(), evidence=(other := Brake())).parliament.load(tmp_path / "p.npz")
    assert other.steps == source.steps


def test_only_the_proposal_is_assessed_while_it_passes():
    env = govern(pendulum(), evidence=(source := Brake()))
    env.reset(seed=0, options={"y_init": 0.1})
    env.step([2.0])
    assert source.asked == [1]


def test_a_question_leaves_the_last_decision_and_the_totals_alone():
    env = govern(pendulum(), evidence=Brake())
    env.reset(seed=0)
    while not env.step([2.0])[4]["intervened"]:
        pass
    before = env.explain(), env.governance_stats()
    assert not env.validate_action([1.0])
    assert env.parliament.amend("Safety.weight", 3)
    assert (env.explain(), env.governance_stats()) == before


@pytest.mark.parametrize(
    ("risk", "words"),
    [
        (lambda *_: 1 / 0, "Source.risk failed: ZeroDivisionError"),
        (lambda *_: np.zeros(1), r"shape \(1, 1\)"),
        (lambda *_: None, "must give numbers"),
    ],
)
def test_a_source_that_fails_is_named(risk, words):
    source = Source()
    source.risk = risk
    env = govern(pendulum(), evidence=source)
    env.reset()
    with pytest.raises(GovernanceError, match=words):
        env.step([0.0])


def test_a_nan_risk_is_a_veto_among_listed_actions_too():
    source = Source()
    source.risk = lambda lanes, obs, actions: np.where(actions == 1, np.nan, 0.0)
    env = govern(gym.make("CartPole-v1"), evidence=source)
    env.reset()
    assert env.action_masks().tolist() == [True, False]
    assert env.step(1)[4]["executed_action"] == 0
