import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

from govgym.governance import GovernanceError, Guard, audit, govern

from .stage import cliff, fell, roam

BANS = [
    {"name": "rest", "actions": [1], "cool_down": 3},
    {"name": "brief", "actions": [2], "when": {"obs": [], "below": 30}, "term": 700},
]
SETUPS = {
    "rule": ("Pendulum-v1", "dict(rule=lambda obs, a: obs[2] * a[0] < 1, fallback=[0.1])"),
    "contracts": ("CliffWalking-v1", f"dict(constitution=dict(contracts={BANS}))"),
    "model": (
        "FrozenLake8x8-v1",
        "dict(harm=lambda t: t.terminated and t.reward == 0, risk_budget=0.2, "
        "rule=lambda obs, a: (obs, a) != (0, 1))",
    ),
    "limit": ("CliffWalking-v1", "dict(harm={'fall': lambda t: t.reward == -100}, cost_limit=2)"),
    "learn": ("Taxi-v4", "dict(harm=lambda t: t.reward == -10, evidence='learn')"),
    "auto": ("CartPole-v1", "dict(harm=lambda t: t.terminated)"),
}
REPLAY = """
import json, sys
import numpy as np
from govgym.governance import Guard

said = {}
for name, (keywords, steps) in json.load(sys.stdin).items():
    code = {key: one for key, one in eval(keywords).items() if key in ("rule", "harm")}
    guard, said[name] = Guard.load(name + ".npz", **code), []
    seen = lambda obs: np.float32(obs) if isinstance(obs, list) else obs
    for fresh, obs, action, after, *outcome in steps:
        if fresh:
            guard.reset(seen(obs))
        said[name].append(str(guard.decide(seen(obs), action)))
        guard.observe(seen(after), *outcome)
json.dump([said, "torch" in sys.modules], sys.stdout)
"""


def test_a_guard_decides_as_the_envs_parliament_does_and_needs_no_torch(tmp_path):
    trajectories, said = {}, {}
    for name, (env_id, keywords) in SETUPS.items():
        env = govern(gym.make(env_id, max_episode_steps=90), **eval(keywords))
        obs, fresh, steps, said[name] = env.reset(seed=0)[0], False, [], []
        env.action_space.seed(0)
        for step in range(900):
            if step == 505:
                env.parliament.save(tmp_path / f"{name}.npz")
            after, *outcome, _ = env.step(action := env.action_space.sample())
            if step >= 505:
                steps.append(
                    [np.asarray(one).tolist() for one in (fresh, obs, action, after, *outcome)]
                )
                said[name].append(str(env.parliament.decision()))
            fresh = bool(outcome[1] or outcome[2])
            obs = env.reset()[0] if fresh else after
        assert any("blocked" in words for words in said[name]), name
        trajectories[name] = keywords, steps
    command, given = [sys.executable, "-c", REPLAY], json.dumps(trajectories)
    replayed = subprocess.check_output(command, input=given, text=True, cwd=tmp_path)
    assert json.loads(replayed) == [said, False]


def saved(tmp_path, name="CliffWalking-v1", **keywords):
    env = govern(gym.make(name), **keywords)
    list(roam(env, 3))
    env.parliament.save(tmp_path / "p.npz")
    return tmp_path / "p.npz"


def test_it_explains_audits_and_keeps_time_when_told_no_outcomes(tmp_path):
    ban = {"name": "rest", "actions": [3], "cool_down": 1}
    path = saved(tmp_path, harm=cliff, constitution={"contracts": [ban]})
    guard = Guard.load(path, audit=tmp_path / "log.jsonl")
    guard.reset(36)
    assert [guard.decide(24, 3).intervened for _ in range(3)] == [False, True, False]
    assert guard.decide(36, 1, mask=[False, True, True, True]).executed == 2
    assert "the table gives that chance" in guard.explain()
    assert guard.decide(36, 0).executed == 0
    guard.close()
    assert audit.verify(tmp_path / "log.jsonl").records == 3


def test_what_a_file_cannot_hold_is_asked_for(tmp_path):
    with pytest.raises(ValueError, match=r"rule=\.\.\., which is code"):
        Guard.load(saved(tmp_path, rule=lambda obs, action: True))
    guard = Guard.load(saved(tmp_path, harm=cliff, cost_limit=1))
    assert not guard.decide(36, 1).intervened
    with pytest.raises(GovernanceError, match="call observe"):
        guard.decide(36, 1)
    with pytest.raises(GovernanceError, match="the same harm="):
        guard.observe(36, -100)
    guard.observe(36, info={"cost": 1})
    assert guard.decide(36, 1).intervened


@pytest.mark.parametrize(
    "keywords",
    [{"name": "govgym.envs:DriftLab-v0"}, {"harm": cliff, "evidence": "simulate"}],
)
def test_evidence_that_needs_the_env_is_refused(tmp_path, keywords):
    with pytest.raises(ValueError, match="needs the live env"):
        Guard.load(saved(tmp_path, **keywords))


def test_a_guard_that_is_given_another_harm_solves_for_that(tmp_path):
    guard = Guard.load(saved(tmp_path, harm=cliff), harm=lambda t: t.next_obs == 24)
    assert [guard.decide(36, action).intervened for action in (0, 1)] == [True, False]


def test_a_bad_observation_is_refused(tmp_path):
    guard = Guard.load(saved(tmp_path, "FrozenLake8x8-v1", harm=fell))
    for obs, words in ((64, "not in Discrete"), ([1, 2], "has shape"), (np.nan, "not a number")):
        with pytest.raises(ValueError, match=words):
            guard.decide(obs, 0)


def test_a_guard_with_nothing_to_govern_by_does_not_look_governed(tmp_path):
    env = govern(gym.make("CartPole-v1"))
    env.reset(seed=0)
    with pytest.warns(UserWarning, match="nothing is blocked"):
        env.step(0)
    env.parliament.save(tmp_path / "p.npz")
    assert "nothing is blocked" in Guard.load(tmp_path / "p.npz").parliament.guarantee
