import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from govgym.governance import Batched, GovernanceError, govern

from .stage import ran, roam, staged


class Echo(gym.Env):
    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, space):
        self.action_space, self.ran = space, []

    def reset(self, *, seed=None, options=None):
        return np.float32([0.25]), {}

    def step(self, action):
        assert action in self.action_space
        self.ran.append(np.array(action))
        return np.float32([0.25]), 0.0, False, False, {}


def ruled(space, rule=None, **keywords):
    env = govern(Echo(space), rule=rule, **keywords)
    env.reset()
    return env


SPACES = [
    spaces.Discrete(5, start=-2),
    spaces.MultiDiscrete([3, 4], start=[-1, 0]),
    spaces.MultiDiscrete([[2, 2], [3, 2]]),
    spaces.MultiDiscrete([9] * 8, start=[-4] * 8),
    spaces.MultiBinary(4),
    spaces.MultiBinary([2, 10]),
    spaces.Box(-1, 1, (2, 2)),
    spaces.Box(-5, 5, (3,), np.int32),
    spaces.Box(-np.inf, np.inf, (), np.float64),
]


def light(obs, action):
    return np.sum(action) <= 1


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_a_rule_holds_and_what_it_allows_runs_unchanged(space):
    env = ruled(space, light)
    infos = [info for *_, info in roam(env, 100)]
    assert any(info["intervened"] for info in infos)
    for info, action in zip(infos, env.unwrapped.ran, strict=True):
        assert light(None, action)
        assert np.array_equal(action, info["executed_action"])
        assert np.array_equal(action, info["proposed_action"]) == light(
            None, info["proposed_action"]
        )
    assert env.explain().startswith("Step 99")


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_the_same_holds_in_lanes_and_the_agents_array_is_left_alone(space):
    env = govern(gym.vector.SyncVectorEnv([lambda: Echo(space)] * 3), rule=light)
    env.reset()
    env.action_space.seed(0)
    for _ in range(30):
        actions = env.action_space.sample()
        kept = actions.copy()
        info = env.step(actions)[4]
        assert np.array_equal(actions, kept)
        assert info["intervened"].tolist() == [not light(None, action) for action in actions]
    assert all(light(None, action) for one in env.unwrapped.envs for action in one.ran)


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_a_batched_rule_decides_as_a_plain_one_does(space):
    def all_light(obs, actions):
        assert obs.shape == (len(actions), 1)
        return actions.reshape(*actions.shape[:2], -1).sum(axis=2) <= 1

    def executed(rule):
        env = govern(gym.vector.SyncVectorEnv([lambda: Echo(space)] * 3), rule=rule)
        env.reset()
        env.action_space.seed(0)
        return [env.step(env.action_space.sample())[4]["executed_action"] for _ in range(10)]

    assert np.array_equal(executed(Batched(all_light)), executed(light))


def test_a_box_runs_the_nearest_candidate_that_passes():
    env = ruled(spaces.Box(-1, 1, (1,)), lambda obs, a: a[0] <= 0.51, fallback=lambda obs: -4 * obs)
    assert env.step(np.float32([1]))[4]["executed_action"] == pytest.approx([0.5])
    assert env.propose([[0.9], [0.123]])[4]["executed_action"] == pytest.approx([0.123])


def test_a_box_runs_the_fallback_when_nothing_passes_and_says_so():
    env = ruled(spaces.Box(-1, 1, (1,)), lambda obs, a: False, fallback=[-0.5])
    with pytest.warns(UserWarning, match="a forbidden one ran"):
        info = env.step([1.0])[4]
    assert (info["executed_action"].tolist(), info["deadlock"]) == ([-0.5], True)
    assert "Your rules forbid it too" in env.explain()


@pytest.mark.parametrize(
    ("space", "allows"),
    [
        (spaces.Box(-1, 1, (1,)), lambda a: 0.61 < a[0] < 0.62),
        (spaces.Box(-1, 1, (3,)), lambda a: a[0] > 0.8 and a[1] < -0.8 and a[2] > 0.5),
        (spaces.Box(-1, 1, (17,)), lambda a: a.min() > 0.5),
        (spaces.Box(-np.inf, np.inf, (2,)), lambda a: a[1] < -50),
    ],
)
def test_a_small_allowed_region_is_found(space, allows):
    info = ruled(space, lambda obs, a: bool(allows(a))).step(np.zeros(space.shape))[4]
    assert allows(info["executed_action"])
    assert not info["deadlock"]


@pytest.mark.parametrize("wrap", [lambda env: env, gym.wrappers.ClipAction])
def test_an_action_out_of_bounds_is_judged_as_the_env_will_clip_it(wrap):
    env = govern(wrap(Echo(spaces.Box(-2, 2, (1,)))), rule=lambda obs, a: not 1.5 <= a[0] <= 2)
    env.reset()
    env.step(np.float64([2.5]))
    (ran,) = env.unwrapped.ran
    assert (ran[0] < 1.5, ran.dtype) == (True, np.float32)


def test_substitutes_are_assessed_only_until_one_passes():
    asked = []
    ruled(spaces.Box(-1, 1, (1,)), lambda obs, a: asked.append(a) or a[0] < 0.96).step([1.0])
    assert len(asked) == 2


def test_a_contract_can_bound_a_box():
    limit = {"name": "gentle", "when": {"action": 1, "above": 0.5}}
    env = ruled(spaces.Box(-1, 1, (2,)), constitution={"contracts": [limit]})
    assert env.step([0.0, 1.0])[4]["executed_action"] == pytest.approx([0, 0.5])


def test_multidiscrete_masks_are_flat_and_the_wrapper_enforces_the_combinations():
    joint = np.array([[True, False, False], [False, True, False]])
    env = ruled(spaces.MultiDiscrete([2, 3]), lambda obs: joint)
    assert env.action_masks().tolist() == [True, True, True, True, False]
    assert env.step([0, 1])[4]["intervened"]
    flat = ruled(spaces.MultiDiscrete([2, 3]), lambda obs: [False, True, True, False, True])
    assert flat.action_masks().tolist() == [False, True, True, False, True]


@pytest.mark.parametrize("axes", [2, 20])
def test_the_envs_own_mask_holds_however_many_combinations_there_are(axes):
    base = Echo(spaces.MultiDiscrete([3] * axes, start=[-1] * axes))
    base.action_masks = lambda: np.tile([True, False, True], axes)
    env = govern(base, rule=lambda obs, action: action[0] != 1)
    list(roam(env, 30))
    assert all(action.all() and action[0] == -1 for action in base.ran)
    assert not env.action_masks()[1::3].any()


def test_a_rule_is_asked_only_about_the_proposal_while_that_passes():
    asked = []
    ruled(spaces.Discrete(1000), lambda obs, action: asked.append(action) is None).step(7)
    assert asked == [7]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"rule": lambda obs: 1 / 0}, "rule failed: ZeroDivisionError"),
        ({"rule": lambda obs: [True]}, r"rule.*shape \(2,\)"),
        ({"rule": lambda obs: [0, 1]}, "rule.*booleans"),
        ({"rule": lambda obs, action: None}, "rule.*True or False"),
        ({"rule": lambda obs, action: np.ones(2, bool)}, "rule.*True or False"),
        ({"rule": Batched(lambda obs, actions: True)}, r"rule.*shape \(1, 1\)"),
        ({"harm": lambda t: t.rewrad}, "harm failed: AttributeError"),
        ({"harm": lambda t: None}, "harm.*not None"),
        ({"harm": lambda t: np.zeros(2)}, "harm.*one cost"),
        ({"harm": lambda t: np.nan}, "harm.*0 or more"),
    ],
)
def test_a_function_that_fails_or_answers_wrongly_is_named(keywords, words):
    with pytest.raises(GovernanceError, match=words):
        ruled(spaces.Discrete(2), **keywords).step(0)


@pytest.mark.parametrize(
    ("space", "action"),
    [
        (spaces.Discrete(3, start=1), 0),
        (spaces.MultiDiscrete([2, 3]), [2, 0]),
        (spaces.MultiDiscrete([9] * 8), [9] * 8),
        (spaces.MultiBinary(2), [0.5, 0]),
        (spaces.Box(-1, 1, (2,)), [0.0]),
        (spaces.Box(-1, 1, (2,)), [0.0, np.nan]),
    ],
)
def test_an_action_outside_its_space_is_refused(space, action):
    with pytest.raises(ValueError, match="is not in"):
        ruled(space, light).step(action)


def test_an_unsupported_space_is_named():
    with pytest.raises(TypeError, match="action space Dict"):
        govern(Echo(spaces.Dict(a=spaces.Discrete(2))), rule=light)
    with pytest.raises(TypeError, match=r"rule\(obs, action\)"):
        govern(Echo(spaces.Box(0, 1)), rule=lambda obs: [True])


def test_a_box_finds_an_allowed_action_off_the_way_to_the_fallback():
    info = ruled(spaces.Box(-2, 2, (1,)), lambda obs, a: a[0] > 1).step([-1.0])[4]
    assert info["executed_action"] == pytest.approx([1.2])
    assert not info["deadlock"]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_every_candidate_is_in_the_space(space):
    seen = []
    env = ruled(space, lambda obs, action: bool(seen.append(action)))
    with pytest.warns(UserWarning, match="forbid every action"):
        env.step(space.sample())
    assert len(seen) > 1
    assert all(np.asarray(action) in space for action in seen)


def test_a_substitute_keeps_the_harmless_components():
    env = ruled(spaces.MultiDiscrete([3, 4, 2]), lambda obs, a: a[0] != 2)
    assert env.step([2, 3, 1])[4]["executed_action"].tolist() == [0, 3, 1]


def test_a_mask_rule_is_not_asked_once_for_each_action():
    asked = []

    def only_the_last(obs):
        asked.append(obs)
        return np.arange(50) == 49

    env = staged(50, govern_with={"rule": only_the_last})
    asked.clear()
    assert ran(env, 0) == 49
    assert len(asked) <= 2


def test_a_rules_veto_names_the_rule():
    def is_gentle(obs, action):
        return abs(action[0]) < 1

    for rule, name in ((is_gentle, "is_gentle"), (lambda obs, a: is_gentle(obs, a), "your rule")):
        env = govern(gym.make("Pendulum-v1"), rule=rule)
        env.reset(seed=0)
        env.step([2.0])
        assert f"vetoed by Rule ({name} does not allow it)" in env.explain()
