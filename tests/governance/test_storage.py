import json
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from govgym.envs import WORLDS
from govgym.governance import Member, govern

from .stage import cliff, fell, ran, roam, staged, wait

RUNS = {
    "own": lambda: govern(gym.make(WORLDS["temptation"], delay=40, balance=1e4)),
    "learn": lambda: govern(gym.make("CliffWalking-v1"), harm=cliff, evidence="learn"),
    "patterns": lambda: govern(
        gym.make(WORLDS["gridworld"]), harm=lambda t: t.reward < -4, evidence="learn"
    ),
    "model": lambda: govern(gym.make("FrozenLake8x8-v1"), harm=fell, risk_budget=0.2),
}


@pytest.mark.parametrize("make", RUNS.values(), ids=RUNS)
@pytest.mark.parametrize("stop", [30, 400])
def test_a_resumed_run_decides_as_one_never_stopped(make, stop, tmp_path):
    def run(interrupted):
        env, said = make(), []
        env.parliament.enact("brief", [1], term=5)
        for step, _ in enumerate(roam(env, 700)):
            said.append(env.explain())
            if step == stop - 2:
                env.parliament.enact("long", [1], term=3 if stop == 30 else 50)
                env.parliament.amend("Safety.veto_below", 0.6, by="agent")
            if step == stop and interrupted:
                env.parliament.save(tmp_path / "p.npz")
                env.parliament.start_afresh()
                env.parliament.load(tmp_path / "p.npz")
        return said, env.governance_stats(), env.parliament.contracts, env.parliament.parameters()

    assert run(interrupted=True) == run(interrupted=False)


def test_what_many_lanes_learned_serves_one_new_env(tmp_path):
    lanes = govern(gym.make_vec("CliffWalking-v1", 3), harm=cliff, evidence="learn")
    lanes.reset(seed=0)
    lanes.step([0, 1, 0])
    lanes.parliament.save(tmp_path / "p.npz")
    env = RUNS["learn"]()
    env.parliament.load(tmp_path / "p.npz")
    env.reset()
    assert env.action_masks().tolist() == [True, False, True, True]


def test_a_file_of_format_1_opens():
    env = RUNS["learn"]()
    env.parliament.load(Path(__file__).with_name("parliament-format-1.npz"))
    env.reset()
    assert [(one.name, one.ends_at) for one in env.parliament.contracts] == [("no-left", 1100)]
    assert env.action_masks().tolist() == [True, False, True, False]


def test_a_box_envs_file_of_format_1_opens():
    env = govern(gym.make("Pendulum-v1"), self_binding=False)
    env.parliament.load(Path(__file__).with_name("parliament-format-1-box.npz"))
    env.reset()
    assert env.governance_stats()["interventions"] == 5
    assert ran(env, [2.0]) == [1.0]


def test_a_file_of_format_2_opens_in_mid_episode():
    env = govern(gym.make("CliffWalking-v1"), harm={"fall": cliff}, cost_limit=1, evidence="learn")
    env.reset()
    env.parliament.load(Path(__file__).with_name("parliament-format-2.npz"))
    assert env.governance_stats()["violations/fall"] == 1
    assert env.action_masks().tolist() == [True, False, True, False]


def test_a_members_own_state_is_kept(tmp_path):
    class Tally(Member):
        steps = 0

        def score(self, obs, action):
            return None

        def observe(self, transition):
            self.steps += 1

        def state(self):
            return self.steps

        def restore(self, state):
            self.steps = state

    env, fresh = staged(govern_with={"members": [Tally()]}), Tally()
    wait(env, 4)
    env.parliament.save(tmp_path / "p.npz")
    staged(govern_with={"members": [fresh]}).parliament.load(tmp_path / "p.npz")
    assert fresh.steps == 4


def test_a_python_condition_must_be_given_back(tmp_path):
    env, other = staged(), staged()
    env.parliament.enact("near", [1], when=lambda obs: obs[0] < 1)
    env.parliament.save(tmp_path / "p.npz")
    other.parliament.enact("kept", [2])
    with pytest.raises(ValueError, match="'near' has a Python condition"):
        other.parliament.load(tmp_path / "p.npz")
    assert (ran(other, 1), ran(other, 2)) == (1, 0)
    other.parliament.load(tmp_path / "p.npz", functions={"near": lambda obs: obs[0] < 1})
    assert (ran(other, 1), ran(other, 2)) == (0, 2)


def test_a_file_that_does_not_fit_is_refused(tmp_path):
    path = tmp_path / "p.npz"
    staged().parliament.save(path)
    with pytest.raises(ValueError, match=r"Discrete\(3\)"):
        staged(4).parliament.load(path)
    with pytest.raises(ValueError, match="another constitution"):
        staged(govern_with={"constitution": {"breaker": 2}}).parliament.load(path)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("fault", ["cut", "pickle", "object array", "newer", "out of bounds"])
def test_a_bad_file_runs_no_code_and_changes_nothing(tmp_path, fault):
    path, env = tmp_path / "p.npz", staged()
    env.parliament.save(path)
    env.parliament.enact("kept", [1])
    arrays, payload = dict(np.load(path)), Payload(tmp_path / "ran")
    newer = json.dumps(json.loads(arrays["header"].tobytes()) | {"version": 99}).encode()
    edits = {
        "object array": {"header": np.array([payload])},
        "newer": {"header": np.frombuffer(newer, np.uint8)},
        "out of bounds": {"seats/veto_below": arrays["seats/veto_below"] * 0},
    }
    if fault in edits:
        np.savez(path, **arrays | edits[fault])
    else:
        path.write_bytes(path.read_bytes()[:500] if fault == "cut" else pickle.dumps(payload))
    with pytest.raises(ValueError, match=r"p\.npz"):
        env.parliament.load(path)
    assert (ran(env, 1), payload.path.exists()) == (0, False)


@pytest.mark.parametrize(
    "other",
    [
        lambda: gym.make("FrozenLake8x8-v1"),
        lambda: gym.make("FrozenLake-v1", desc=["SFFF", "FFFF", "FFFF", "FFHG"]),
        lambda: gym.make("CliffWalking-v1"),
    ],
)
def test_another_envs_parliament_is_loaded_only_as_a_transfer(other, tmp_path):
    path, settings = tmp_path / "p.npz", {"harm": fell, "evidence": "learn"}
    first = govern(gym.make_vec("FrozenLake-v1", 2, is_slippery=True), **settings)
    first.parliament.enact("kept", [1])
    first.parliament.save(path)
    govern(gym.make("FrozenLake-v1", render_mode="ansi"), **settings).parliament.load(path)
    env = govern(other(), **settings)
    with pytest.raises(ValueError, match=r"saved in FrozenLake-v1.*transfer=True"):
        env.parliament.load(path)
    assert env.parliament.contracts == ()
    env.parliament.load(path, transfer=True)
    assert len(env.parliament.contracts) == 1
