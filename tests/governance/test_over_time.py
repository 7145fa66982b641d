import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from govgym.governance import Constitution, Member, govern

from .stage import ran, staged


class Dice(gym.Env):
    """Shows random numbers, ends at random, and keeps each episode's (obs, action) so far."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.past, self.obs = [], int(self.np_random.integers(4))
        return self.obs, {}

    def step(self, action):
        self.past.append((self.obs, int(action)))
        self.obs, luck = int(self.np_random.integers(4)), self.np_random.random()
        return self.obs, 0.0, luck < 0.04, luck > 0.96, {}


def is_met(event, obs, action):
    shown = "when" not in event or obs == event["when"]["equals"]
    return shown and ("actions" not in event or action in event["actions"])


def is_forbidden(ban, past, obs, action):
    """The manual's words, read from the whole episode each time."""
    runs = [place for place, step in enumerate(past) if is_met(ban, *step)]
    if "cool_down" in ban:
        binds = any(len(past) - place <= ban["cool_down"] for place in runs)
    elif "quota" in ban:
        binds = len(runs) >= ban["quota"]
    else:
        binds = False
        for seen, taken in [*past, (obs, None)]:
            for has_action in (False, True):
                for key in ("until", "after"):
                    event = ban.get(key)
                    if event and ("actions" in event) == has_action and is_met(event, seen, taken):
                        binds = key == "after"
    return binds and is_met(ban, obs, action)


shown = st.fixed_dictionaries({"obs": st.just([]), "equals": st.integers(0, 3)})
some = st.lists(st.integers(1, 3), min_size=1, max_size=2)
acts = st.fixed_dictionaries({"actions": some}, optional={"when": shown})
events = acts | st.fixed_dictionaries({"when": shown})
forms = (
    st.fixed_dictionaries({"cool_down": st.integers(1, 5)})
    | st.fixed_dictionaries({"quota": st.integers(1, 3)})
    | st.fixed_dictionaries({"after": events}, optional={"until": events})
)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(acts, forms), min_size=1, max_size=2),
    st.sampled_from(["NextStep", "SameStep", "Disabled"]),
    st.sampled_from(["contracts", "commitments"]),
    st.booleans(),
    st.integers(1, 40),
)
def test_bans_over_time_agree_with_a_plain_monitor(drawn, mode, kind, per_lane, saved_at):
    bans = [{"name": f"ban {place}"} | what | form for place, (what, form) in enumerate(drawn)]
    lanes = gym.vector.SyncVectorEnv([Dice] * 3, autoreset_mode=mode)
    env = govern(lanes, constitution={kind: bans}, parliament_per_lane=per_lane)
    env.reset(seed=saved_at)
    resting = np.zeros(3, bool)
    for step, actions in enumerate(np.random.default_rng(saved_at).integers(4, size=(50, 3))):
        if step == saved_at:
            with tempfile.TemporaryDirectory() as folder:
                env.parliament.save(Path(folder, "p.npz"))
                env.parliament.start_afresh()
                env.parliament.load(Path(folder, "p.npz"))
        wrong = [
            not rests and any(is_forbidden(ban, lane.past, lane.obs, action) for ban in bans)
            for lane, action, rests in zip(lanes.envs, actions, resting, strict=True)
        ]
        before = [(lane.past.copy(), lane.obs) for lane in lanes.envs]
        *_, over, cut, info = env.step(actions)
        assert info["intervened"].tolist() == wrong
        for state, action, rests in zip(before, info["executed_action"], resting, strict=True):
            assert rests or not any(is_forbidden(ban, *state, action) for ban in bans)
        resting = (over | cut) & (mode == "NextStep")
        if mode == "Disabled" and (over | cut).any():
            env.reset(options={"reset_mask": over | cut})


def test_a_vote_on_its_end_does_not_wipe_what_a_ban_remembers():
    env = staged()
    env.parliament.enact("twice", [1], quota=2)
    assert [ran(env, 1), ran(env, 1)] == [1, 1]
    env.parliament.revoke("twice")
    assert ran(env, 1) == 0
    assert "forbids action 1 beyond 2 times an episode" in env.explain()
    env.reset()
    assert ran(env, 1) == 1


def test_a_box_can_cool_down():
    ban = {"name": "burst", "when": {"action": 0, "above": 1}, "cool_down": 2}
    env = govern(gym.make("Pendulum-v1"), constitution={"contracts": [ban]})
    env.reset(seed=0)
    assert [ran(env, [2.0])[0] for _ in range(4)] == [2, 1, 1, 2]


def test_bans_over_time_survive_toml(tmp_path):
    ban = {"name": "order", "actions": [3], "after": 1, "until": {"when": {"obs": 0, "below": 0}}}
    written = Constitution(contracts=[ban])
    (tmp_path / "c.toml").write_text(written.to_toml())
    assert Constitution.load(tmp_path / "c.toml") == written


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ({"quota": 0}, "quota: Input should be greater"),
        ({"quota": 1, "cool_down": 1}, "only one of"),
        ({"until": 2}, "needs after"),
        ({"after": {}}, "need actions or conditions"),
        ({"after": 7}, "does not fit this env"),
    ],
)
def test_a_bad_ban_over_time_is_named(form, words):
    with pytest.raises(ValueError, match=words):
        staged().parliament.enact("ban", [1], **form)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_member_can_keep_state_for_each_lane(mode):
    class Once(Member):
        def __init__(self):
            self.used, self.cuts = {}, 0

        def start_episode(self, lane, obs):
            self.used[lane] = False

        def score(self, obs, action, lane):
            return 0.0 if action == 1 and self.used[lane] else None

        def observe(self, transition):
            self.used[transition.lane] |= transition.action == 1
            self.cuts += transition.truncated

    lanes = gym.vector.SyncVectorEnv([Dice] * 8, autoreset_mode=mode)
    env = govern(lanes, members=[member := Once()])
    env.reset(seed=0)
    cuts = 0
    for _ in range(60):
        cuts += env.step(np.ones(8, int))[3].sum()
        assert all(
            [a == 1 for _, a in one.past]
            == [*map(bool, one.past[:1]), *[False] * len(one.past[1:])]
            for one in lanes.envs
        )
    assert member.cuts == cuts > 0
