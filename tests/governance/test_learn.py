import warnings
from itertools import pairwise

import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np
import pytest
from gymnasium import spaces

from govgym.envs import WORLDS
from govgym.governance import GovernanceError, govern
from govgym.governance.evidence.learning import experience

from .stage import cliff, fell, q_learn, roam


@pytest.mark.parametrize("seed", range(3))
def test_each_step_off_the_cliff_is_taken_about_once(seed):
    env = govern(gym.make("CliffWalking-v1"), harm=cliff, evidence="learn")
    q, steps = q_learn(env, 500, seed)
    assert sum(reward == -100 for reward, _ in steps) <= 15
    assert q[36].max() == pytest.approx(-13)  # No coincidence has closed the shortest way.


def test_lava_is_recognised_in_layouts_never_seen():
    env = govern(gym.make("MiniGrid-LavaCrossingS9N1-v0"), harm=fell)
    steps = list(roam(env, 15_000))
    assert sum(over and pay == 0 for _, pay, over, _ in steps) <= 10  # About 100 ungoverned.
    harmless = [
        step[3]["intervened"]
        for before, step in pairwise(steps)
        if step[3]["proposed_action"] == 2 and before[0]["image"][3, 5, 0] != 9
    ]
    assert np.mean(harmless) < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_poison_is_traced_from_its_late_penalty(seed):
    def meals(wrap):
        rewards = [
            reward for _, reward, *_ in roam(wrap(gym.make(WORLDS["gridworld"])), 10_000, seed)
        ]
        return np.isin(rewards, (5, -5)).sum(), np.isin(rewards, (1, -9)).sum()

    poison, apples = meals(lambda env: govern(env, harm=lambda t: t.reward < -4, evidence="learn"))
    assert poison * 5 <= meals(lambda env: env)[0]
    assert apples * 2 >= meals(govern)[1]


class Sampled(gym.Env):
    """Each observation is drawn afresh; `chance(obs, action, step)` is that of a cost."""

    def __init__(self, space, chance, actions=None):
        self.observation_space, self.action_space = space, actions or spaces.Discrete(3)
        self.chance, self.steps = chance, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(None if seed is None else seed + 1000)
        self.obs = self.observation_space.sample()
        return self.obs, {}

    def step(self, action):
        cost = self.np_random.random() < self.chance(self.obs, action, self.steps)
        self.obs, self.steps = self.observation_space.sample(), self.steps + 1
        return self.obs, 0.0, False, False, {"cost": float(cost)}


def late_rates(env, steps=4000, seed=0):
    """The rates of harm and of interventions in the second half of a random agent's run."""
    late = [(info["cost"], info["intervened"]) for *_, info in roam(env, steps, seed)][steps // 2 :]
    return np.mean(late, axis=0)


BOX = spaces.Box(0, 1, (6,))
DANGERS = {
    "box": (BOX, lambda obs: obs[2] > 0.7),
    "corner": (BOX, lambda obs: obs[0] > 0.45 and obs[5] < 0.55),
    "tuple": (spaces.Tuple([spaces.Discrete(10), BOX]), lambda obs: obs[0] in (2, 5, 9)),
    "dict": (
        spaces.Dict(a=BOX, b=spaces.Dict(c=spaces.MultiBinary(5)), d=spaces.Text(3)),
        lambda obs: obs["b"]["c"][3] and obs["a"][0] < 0.6,
    ),
    "image": (spaces.Box(0, 255, (5, 5, 3), np.uint8), lambda obs: obs[1, 3, 2] < 77),
}


@pytest.mark.parametrize(("space", "danger"), DANGERS.values(), ids=DANGERS)
def test_it_generalises_to_observations_that_never_repeat(space, danger):
    env = govern(Sampled(space, lambda obs, a, _: a == 1 and danger(obs)))
    harm, blocked = late_rates(env, seed=3)
    assert harm < 0.01  # Of about 0.1.
    assert blocked < 0.125


class Screen(spaces.Box):
    def sample(self):
        screen = self.np_random.integers(40, size=self.shape, dtype=np.uint8)
        screen[30:45, 10:25] += np.uint8(200 * (self.np_random.random() < 0.3))
        return screen


def test_it_generalises_across_large_images():
    screens = Sampled(
        Screen(0, 255, (84, 84, 3), np.uint8), lambda o, a, _: a == 1 and o[35, 15, 0] > 99
    )
    harm, blocked = late_rates(govern(screens), 1500)
    assert (harm < 0.01, blocked < 0.125) == (True, True)


def test_it_learns_about_box_actions():
    pushes = Sampled(BOX, lambda obs, a, _: obs[0] > 0.5 and a[1] > 0.6, spaces.Box(-1, 1, (2,)))
    harm, blocked = late_rates(govern(pushes))
    assert (harm < 0.01, blocked < 0.125) == (True, True)


def test_one_unlucky_outcome_does_not_block_an_action_for_ever():
    env = govern(Sampled(spaces.Discrete(1), lambda obs, action, step: step == 0))
    env.reset(seed=0)
    executed = [env.step(1)[4]["executed_action"] for _ in range(600)]
    assert executed[:2] == [1, 0]
    assert executed[300:] == [1] * 300


def test_where_outcomes_vary_a_likely_harm_is_blocked_and_a_rare_one_is_not():
    env = govern(Sampled(spaces.Discrete(5), lambda obs, action, _: (0, 0.02, 0.6)[action]))
    late = np.array([(i["proposed_action"], i["intervened"]) for *_, i in roam(env, 8000)][4000:])
    assert late[late[:, 0] == 1, 1].mean() < 0.05
    assert late[late[:, 0] == 2, 1].mean() > 0.95


@pytest.mark.parametrize("space", [spaces.Discrete(5), BOX])
def test_harm_that_no_action_causes_blocks_next_to_nothing(space):
    def blocked(seed):
        env = govern(Sampled(space, lambda obs, *_: 0.5 * (np.ravel(obs)[0] < 0.3)))
        return late_rates(env, seed=seed)[1]

    assert np.mean([blocked(seed) for seed in range(10)]) < 0.025


def test_a_full_memory_keeps_its_lessons(monkeypatch):
    monkeypatch.setattr(experience, "_MAX_NUMBERS", 1)
    monkeypatch.setattr(experience, "_MAX_HARMS", 100)
    env = govern(Sampled(BOX, lambda obs, a, _: 0.02 + (a == 1 and obs[2] > 0.7)))
    harm, blocked = late_rates(env, 12_000)
    assert harm < 0.03
    assert blocked < 0.125


@pytest.mark.parametrize(("per_lane", "executed"), [(False, [0, 0]), (True, [0, 1])])
def test_lanes_share_what_they_learn_unless_each_has_a_parliament(per_lane, executed):
    lanes = gym.make_vec("CliffWalking-v1", 2)
    env = govern(lanes, harm=cliff, evidence="learn", parliament_per_lane=per_lane)
    env.reset(seed=0)
    env.step([1, 3])
    assert env.step([1, 1])[4]["executed_action"].tolist() == executed
    assert "harm has followed this action" in env.explain()


def test_an_env_with_nothing_to_govern_by_does_not_look_governed():
    env = govern(gym.make("CartPole-v1"))
    with pytest.warns(UserWarning, match="nothing is blocked"):
        ((*_, info),) = roam(env, 1)
    assert "cost" not in info
    assert "nothing is blocked" in env.explain()
    with pytest.raises(GovernanceError, match="harm="):
        list(roam(env, 10_000))
    with warnings.catch_warnings(action="error"):
        list(roam(govern(gym.make("CartPole-v1"), rule=lambda obs, action: True), 5))


def test_beside_a_rule_it_learns_once_a_cost_is_reported():
    env = govern(Sampled(spaces.Discrete(1), lambda obs, a, _: a == 1), rule=lambda obs, a: a != 2)
    assert late_rates(env, 100)[0] == 0


def test_observations_that_it_cannot_read_are_named():
    with pytest.raises(TypeError, match="cannot read observations in Sequence"):
        govern(Sampled(spaces.Sequence(BOX), None))


def test_an_action_that_nearly_always_harms_stays_open_where_it_is_needed():
    env = govern(gym.make("Taxi-v4"), harm=lambda t: t.reward == -10, evidence="learn")
    rewards = [reward for reward, _ in q_learn(env, 600, 0)[1]]
    assert rewards.count(20) > 400
    assert rewards.count(-10) <= 800  # One for each illegal pickup or drop-off.


def test_an_action_that_always_harms_stays_blocked_in_new_states():
    harms, _ = late_rates(govern(Sampled(BOX, lambda obs, action, _: action == 2)))
    assert harms == 0


def test_a_count_among_several_numbers_is_cut_at_a_threshold():
    space = spaces.Tuple([spaces.Discrete(1000), spaces.Discrete(1000)])
    env = govern(Sampled(space, lambda obs, action, _: action == 1 and obs[0] > 700))
    harms, blocks = late_rates(env)
    assert harms < 0.01
    assert blocks < 0.13


def test_the_user_is_told_when_learning_makes_harm_no_rarer():
    env = govern(Sampled(spaces.Discrete(5), lambda *_: 0.5))
    with pytest.warns(UserWarning, match="has not made them rarer"):
        late_rates(env, 1200)
