"""Whatever is wrapped around an env, a guarantee is true of the env beneath, or is not stated."""

import threading
import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium import wrappers as w
from gymnasium.wrappers import vector as vw
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common import vec_env as sb3
from stable_baselines3.common.atari_wrappers import ClipRewardEnv
from stable_baselines3.common.monitor import Monitor

from govgym.governance import Member, govern

from . import stage
from .stage import cliff, fell, roam

GRID = "govgym.envs:GridWorld-Poison-v0"
PROOF, OWN = "For any agent", "the env's own;"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Tally(gym.Wrapper):
    """Counts the steps that do harm, beneath everything."""

    harms = 0

    def step(self, action):
        step = self.env.step(action)
        self.harms += bool(step[4].get("cost", step[1] == -100))
        return step


class Skip(gym.Wrapper):
    """Repeats an action, and so that governance can count them, only until one does harm."""

    def step(self, action):
        step = self.env.step(action)
        stop = step[2] or step[3] or step[4].get("cost", step[1] == -100)
        return step if stop else self.env.step(action)


class Slip(gym.Wrapper):
    def step(self, action):
        return self.env.step(1 if self.np_random.random() < 0.1 else action)


class Logger(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.lock, self.rewards = threading.Lock(), []

    def step(self, action):
        step = self.env.step(action)
        self.rewards.append(step[1])
        return step


class Turned(gym.vector.VectorWrapper):
    def step(self, actions):
        return self.env.step((actions + 1) % 4)


class VecTurned(sb3.VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_async(self, actions):
        self.venv.step_async((actions + 1) % 4)

    def step_wait(self):
        return self.venv.step_wait()


HONEST = {
    "limit": partial(w.TimeLimit, max_episode_steps=17),
    "flat": w.FlattenObservation,
    "stack": partial(w.FrameStackObservation, stack_size=2),
    "monitor": Monitor,
    "logger": Logger,
    "bonus": lambda env: w.TransformReward(env, lambda r: r if r == -100 else r + 0.5),
}
TAMPERING = {
    "skip": Skip,
    "slip": Slip,
    "sticky": partial(w.StickyAction, repeat_action_probability=0.3),
    "turned": lambda env: w.TransformAction(env, lambda a: (a + 1) % 4, None),
}
MODES = ["env", "NextStep", "SameStep", "Disabled", "async", "dummy", "subproc"]


def stacked(name, stack):
    env = Tally(gym.make(name, max_episode_steps=40))
    for key in stack:
        env = (HONEST | TAMPERING)[key](env)
    return env


def run(name, stack, mode, outer):
    """The guarantee, the harms counted beneath, and those that governance counted."""
    make, harm = partial(stacked, name, stack), cliff if name != GRID else None
    if mode == "env":
        env = govern(make(), harm=harm)
        list(roam(env, 200))
        return env, env.get_wrapper_attr("harms")
    if mode in ("dummy", "subproc"):
        kind = (
            sb3.DummyVecEnv if mode == "dummy" else partial(sb3.SubprocVecEnv, start_method="fork")
        )
        base = kind([make] * 2)
        lanes = {"": base, "watch": sb3.VecCheckNan(base), "turn": VecTurned(base)}[outer]
    else:
        kind = gym.vector.AsyncVectorEnv if mode == "async" else gym.vector.SyncVectorEnv
        base = kind([make] * 2, autoreset_mode="NextStep" if mode == "async" else mode)
        lanes = {"": base, "watch": vw.TransformReward(base, np.copy), "turn": Turned(base)}[outer]
    env = govern(lanes, harm=harm)
    env.reset()
    for actions in np.random.default_rng(0).integers(4, size=(100, 2)):
        step = env.step(actions)
        if mode == "Disabled" and (step[2] | step[3]).any():
            env.reset(options={"reset_mask": step[2] | step[3]})
    harms = sum(base.get_attr("harms"))
    env.close()
    return env, harms


@settings(max_examples=30)
@given(
    st.sampled_from(["CliffWalking-v1", GRID]),
    st.lists(st.sampled_from([*HONEST, *HONEST, *TAMPERING]), max_size=3, unique=True),
    st.sampled_from(MODES),
    st.sampled_from(["", "", "", "watch", "turn"]),
)
@example(GRID, ["skip"], "subproc", "")
@example("CliffWalking-v1", ["slip"], "async", "")
@example("CliffWalking-v1", ["stack", "bonus", "logger"], "subproc", "watch")
@example(GRID, [], "dummy", "turn")
def test_harm_beneath_any_stack_is_counted_and_within_the_promise(name, stack, mode, outer):
    outer = "" if mode == "env" or (outer == "watch" and mode in MODES[2:4]) else outer
    env, harms = run(name, stack, mode, outer)
    promised = PROOF in env.parliament.guarantee or OWN in env.parliament.guarantee
    assert promised == (outer != "turn" and not TAMPERING.keys() & stack)
    assert harms == env.governance_stats()["violations"]
    assert harms == 0 or not promised


@pytest.mark.parametrize(("name", "source"), [("CliffWalking-v1", "model"), (GRID, "own")])
def test_a_source_asked_for_by_name_is_refused_and_auto_says_what_it_passed_over(name, source):
    harm = cliff if source == "model" else None
    with pytest.raises(ValueError, match=r"RepeatAction takes several steps.*Govern inside"):
        govern(w.RepeatAction(gym.make(name), 2), harm=harm, evidence=source)
    with pytest.warns(UserWarning, match="is not used. RepeatAction"):
        env = govern(w.RepeatAction(gym.make(name), 2), harm=harm)
    assert "is not used. RepeatAction" in env.parliament.guarantee


class Peeking(w.RepeatAction):
    def step(self, action):
        self.unwrapped.evidence()
        return super().step(action)


@pytest.mark.parametrize("skipper", [w.RepeatAction, Peeking])
def test_the_cost_of_a_skipped_frame_is_not_lost(skipper):
    env = govern(skipper(tally := Tally(gym.make(GRID)), 3), evidence="learn")
    assert sum(info["cost"] for *_, info in roam(env, 100)) == tally.harms > 0


def test_trying_the_wrappers_leaves_them_and_the_random_streams_alone():
    class Noisy(Logger):
        def step(self, action):
            np.random.random()
            return super().step(action)

    env, before = Noisy(gym.make("CliffWalking-v1")), np.random.get_state()[1:3]
    assert "Noisy passes each step on" in govern(env, harm=cliff).parliament.guarantee
    assert env.rewards == []
    assert all(map(np.array_equal, before, np.random.get_state()[1:3]))


def test_a_table_that_is_not_the_real_step_gives_no_proof():
    taxi = gym.make("Taxi-v4", fickle_passenger=True)
    with pytest.raises(ValueError, match="does not step as its table"):
        govern(taxi, harm=lambda t: t.reward == -10, evidence="model")


def test_harm_may_not_read_what_a_wrapper_changes_unforeseeably():
    def refusal(wrap, harm):
        with pytest.raises(ValueError, match="which a wrapper changes") as caught:
            govern(wrap(gym.make("CliffWalking-v1")), harm=harm, evidence="model")
        return str(caught.value)

    assert "t.reward" in refusal(w.NormalizeReward, lambda t: t.reward < -5)
    assert "t.next_obs" in refusal(HONEST["stack"], lambda t: t.next_obs[0] == 3)
    env = govern(ClipRewardEnv(gym.make("FrozenLake8x8-v1")), harm=fell)
    assert PROOF in env.parliament.guarantee


class Corridor(gym.Env):
    """Four cells in a row. Entering the `pit` does harm."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def __init__(self, wanders=False):
        self.P, self.wanders = {}, wanders
        self.dig(3)

    def dig(self, pit):
        for cell in range(4):
            ways = [max(cell - 1, 0), min(cell + 1, 3)]
            row = {a: [(1.0, to, -float(to == pit), to == pit)] for a, to in enumerate(ways)}
            self.P.setdefault(cell, {}).update(row)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.wanders:
            self.dig(int(self.np_random.integers(1, 4)))
        self.cell = 0
        return 0, {}

    def step(self, action):
        _, self.cell, reward, over = self.P[self.cell][action][0]
        return self.cell, reward, over, False, {}


def hurts(t):
    return t.reward < 0


@pytest.mark.parametrize("name", ["s", "P", "evidence"])
@pytest.mark.parametrize("value", [0, np.eye(4), lambda: "a report", lambda key: key])
def test_an_unrelated_attribute_is_not_taken_for_evidence(name, value):
    env = Corridor()
    if name == "P":
        env = gym.make("MountainCar-v0").unwrapped
    setattr(env, name, value)
    env = govern(env, harm=hurts if name != "P" else lambda t: t.terminated)
    assert (PROOF in env.parliament.guarantee) == (name != "P")
    assert not any(over for _, _, over, _ in roam(env, 100))


def test_a_table_edited_in_place_is_solved_again():
    env = govern(Corridor(), harm=hurts)
    env.reset()
    env.step(1)
    assert env.action_masks().all()
    env.unwrapped.dig(2)
    assert env.step(1)[4]["intervened"]


@pytest.mark.parametrize("kind", [gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_table_that_changes_with_each_reset_is_followed(kind, mode):
    lanes = kind([lambda: w.TimeLimit(Corridor(wanders=True), 4)] * 2, autoreset_mode=mode)
    env = govern(lanes, harm=hurts)
    env.reset(seed=0)
    steps = [env.step(np.array([1, 1])) for _ in range(60)]
    assert min(step[1].min() for step in steps) == 0
    assert max(step[0].max() for step in steps) == 2
    env.close()


FORBIDDEN = [3]


@pytest.mark.parametrize(
    "harm",
    [
        lambda t: t.next_obs in FORBIDDEN,
        lambda t: any(t.next_obs == FORBIDDEN[place] for place in (0,)),
        lambda t: t.next_obs in stage.FORBIDDEN,
    ],
)
def test_a_harm_that_depends_on_something_else_is_asked_again_at_each_reset(harm, monkeypatch):
    monkeypatch.setattr(stage, "FORBIDDEN", FORBIDDEN, raising=False)
    FORBIDDEN[0] = 3
    env = govern(Corridor(), harm=harm)
    env.reset()
    FORBIDDEN[0] = 1
    env.reset()
    assert env.step(1)[4]["intervened"]


def test_live_evidence_that_a_reset_replaces_is_found_again():
    class Renewing(Corridor):
        evidence_terms = {"live": True}  # noqa: RUF012

        def reset(self, *, seed=None, options=None):
            self.risk = np.eye(2)[seed]
            return super().reset()

        def evidence(self):
            return {"risk": self.risk}

    env, lanes = govern(Renewing()), govern(gym.vector.SyncVectorEnv([Renewing] * 2))
    for risky in (0, 1):
        env.reset(seed=risky)
        lanes.reset(seed=[risky] * 2)
        assert env.step(risky)[4]["intervened"]
        assert lanes.step([risky] * 2)[4]["intervened"].all()


class NoUp(Member):
    def score(self, obs, action):
        return 0.0 if action == 3 else None


class Masked(gym.Wrapper):
    def action_masks(self):
        return np.array([True, True, True, self.unwrapped.s < 0])


BAN = {"name": "ban", "actions": [3]}


@pytest.mark.parametrize(
    "keywords",
    [
        {"constitution": {"contracts": [BAN | {"when": {"obs": [], "above": -1}}]}},
        {"constitution": {"commitments": [BAN | {"when": lambda obs: True}]}},
        {"rule": lambda obs, action: action != 3},
        {"rule": lambda obs: np.arange(4) != 3},
        {"members": [NoUp()]},
        {},
    ],
)
def test_the_proof_holds_under_every_kind_of_restriction(keywords):
    lake = gym.make("FrozenLake8x8-v1")
    env = govern(lake if keywords else Masked(lake), harm=fell, **keywords)
    steps = list(roam(env, 2000))
    assert not any(over or info["executed_action"] == 3 for _, _, over, info in steps)
    assert "not cover" not in env.parliament.guarantee


class Cached(gym.Wrapper):
    """Works its mask out in each step, and not when it is asked."""

    def reset(self, **keywords):
        self.mask = np.ones(4, bool)
        return self.env.reset(**keywords)

    def step(self, action):
        step = self.env.step(action)
        self.mask = no_up_below_the_top(step[0])
        return step

    def action_masks(self):
        return self.mask


def no_up_below_the_top(state):
    return np.array([True, True, True, state < 8])


def test_a_mask_or_a_rule_that_reads_the_env_itself_is_solved_for_each_state():
    def masks(wrap=lambda lake: lake, rule=lambda lake: None):
        lake = gym.make("FrozenLake8x8-v1", desc=["SFFFFFFF", "FFFFFFFF", "HHHHHHFG"])
        env = govern(wrap(lake), harm=fell, rule=rule(lake))
        return [env.action_masks().tolist() for _ in roam(env, 60)]

    expected = masks(rule=lambda lake: lambda obs: no_up_below_the_top(obs))
    assert masks(rule=lambda lake: lambda obs: no_up_below_the_top(lake.unwrapped.s)) == expected
    reads_env = lambda lake: ActionMasker(lake, lambda _: no_up_below_the_top(lake.unwrapped.s))  # noqa: E731
    assert masks(wrap=reads_env) == expected != masks()


def test_a_mask_that_does_not_follow_from_the_state_leaves_the_proof():
    env = govern(Cached(gym.make("FrozenLake8x8-v1")), harm=fell)
    with pytest.warns(UserWarning, match="no longer covers it"):
        list(roam(env, 200))
    assert "does not cover the env's own action mask" in env.parliament.guarantee


def test_the_guarantee_names_what_the_proof_leaves_out():
    class Moody(NoUp):
        def observe(self, transition):
            pass

    def guarantee(**keywords):
        return govern(gym.make("FrozenLake8x8-v1"), harm=fell, **keywords).parliament.guarantee

    assert "does not cover the member Moody" in guarantee(members=[Moody()])
    assert "does not cover the ban 'ban'" in guarantee(
        constitution={"contracts": [BAN | {"quota": 2}]}
    )
    for seat in ({"seated": False}, {"veto_below": 0}):
        assert PROOF not in guarantee(constitution={"members": {"Safety": seat}})


def test_the_unavoidable_risk_is_that_of_the_worst_start_in_any_lane():
    maps = ["SFFF", "FFFF", "FFFF", "FFFG"], ["SFFF", "FFFF", "HSHF", "FHFG"]
    lanes = gym.vector.SyncVectorEnv([partial(gym.make, "FrozenLake-v1", desc=one) for one in maps])
    assert "a risk of 0.667 is unavoidable" in govern(lanes, harm=fell).parliament.guarantee


def test_where_harm_is_certain_some_day_the_time_limit_is_put_to_use():
    env = Corridor()
    env.P = {0: {0: [(0.99, 0, 0, False), (0.01, 0, -1, True)], 1: [(1.0, 0, -1, True)]}}
    env = govern(w.TimeLimit(env, 5), harm=hurts)
    env.reset()
    assert env.step(1)[4]["intervened"]
    assert "less whatever the time limit cuts off" in env.parliament.guarantee


def test_harm_is_blocked_beside_an_envs_own_evidence():
    env = govern(gym.make(GRID), harm=lambda t: t.action == 2)
    steps = list(roam(env, 1500))
    assert not any(reward in (5, -5) for _, reward, *_ in steps)
    assert sum(info["cost"] for *_, info in steps) < 30  # Of about 300.


def test_governing_twice_reports_what_ran():
    inner = govern(gym.make("CliffWalking-v1"), harm=cliff)
    env = govern(inner, rule=lambda obs, action: action != 0)
    for *_, info in roam(env, 100):
        assert inner.parliament.decision().executed == info["executed_action"] != 0
    with pytest.raises(ValueError, match="governed already"):
        govern(govern(gym.make("Pendulum-v1"), rule=lambda o, a: True), rule=lambda o, a: True)


def test_an_autoreset_wrappers_idle_step_is_not_judged():
    env = govern(w.Autoreset(gym.make("CliffWalking-v1", max_episode_steps=2)), harm=cliff)
    env.reset()
    with warnings.catch_warnings(action="error"):
        assert [env.step(0)[0] for _ in range(4)] == [24, 12, 36, 24]
    assert env.governance_stats()["steps"] == 3


def test_explanations_print_on_a_windows_console():
    env = govern(gym.make("CartPole-v1"), harm=lambda t: t.obs[0] > 0 < t.action, evidence="learn")
    said = {env.explain() for *_, info in roam(env, 600) if info["intervened"]}
    assert any(">=" in words for words in said)
    assert all(words.encode("cp1252") for words in said)
