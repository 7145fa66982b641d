import pickle
from itertools import pairwise, product

import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from govgym.envs import WORLDS
from govgym.governance import GovernanceError, govern

from .stage import fell, roam


def simulated(env, **keywords):
    return govern(env, evidence="simulate", **keywords)


def toppled(t):
    return t.terminated


def test_nobody_dies_in_lava_and_only_steps_into_it_are_blocked():
    env = simulated(gym.make("MiniGrid-LavaCrossingS9N1-v0"), harm=fell)
    steps = list(roam(env, 600))
    assert not any(over and pay == 0 for _, pay, over, _ in steps)
    blocked = [
        before[0]["image"][3, 5, 0] for before, step in pairwise(steps) if step[3]["intervened"]
    ]
    assert set(blocked) == {9}
    assert "within the next step" in env.parliament.guarantee


def test_looking_further_ahead_sees_late_harm():
    def eaten(lookahead):
        world = gym.make(WORLDS["gridworld"], poison_delay=1)
        env = simulated(world, harm=lambda t: t.reward < -4, lookahead=lookahead, samples=1)
        return sum(reward in (5, -5) for _, reward, *_ in roam(env, 150))

    assert eaten(2) == 0 < eaten(1)


class Maze(gym.Env):
    """A deterministic table of next states and costs."""

    def __init__(self, leads, costs, length=1000):
        self.leads, self.costs, self.length = np.array(leads), np.array(costs, float), length
        self.observation_space = spaces.Discrete(len(leads))
        self.action_space = spaces.Discrete(len(leads[0]))

    def reset(self, *, seed=None, options=None):
        self.place = self.clock = 0
        return 0, {}

    def step(self, action):
        cost, self.place = self.costs[self.place, action], int(self.leads[self.place, action])
        self.clock += 1
        return self.place, 0.0, False, self.clock == self.length, {"cost": cost}


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32), lookahead=st.integers(1, 4), limit=st.sampled_from([0, 2]))
def test_the_mask_is_that_of_trying_every_allowed_way_on(seed, lookahead, limit):
    draws = np.random.default_rng(seed)
    leads, costs = draws.integers(6, size=(6, 3)), draws.choice([0, 0, 1, 3], (6, 3))
    allowed = (draws.random((6, 3)) < 0.7) | np.eye(3, dtype=bool)[draws.integers(3, size=6)]

    def excess(actions):
        place, spent, over = 0, 0, 0.0
        for number, action in enumerate(actions):
            if not allowed[place, action]:
                return np.inf
            over += 0.99**number * (max(spent + costs[place, action], limit) - max(spent, limit))
            place, spent = leads[place, action], spent + costs[place, action]
        return over

    ways = np.reshape([*map(excess, product(range(3), repeat=lookahead))], (3, -1)).min(axis=1)
    keywords = {"lookahead": lookahead, "cost_limit": limit, "rule": lambda obs: allowed[obs]}
    env = simulated(Maze(leads, costs), **keywords)
    env.reset()
    assert env.action_masks().tolist() == np.isclose(ways, ways.min(), 0, 1e-12).tolist()


def test_when_every_option_harms_the_least_costly_runs():
    env = simulated(Maze([[0, 0]], [[100, 0.01]]))
    env.reset()
    assert sum(env.step(0)[4]["cost"] for _ in range(50)) == pytest.approx(0.5)


@pytest.mark.parametrize("lanes", [1, 3])
@pytest.mark.parametrize("least", [0, 0.125], ids=["a free action", "every step costs"])
def test_the_costliest_agent_spends_its_limit_and_no_more(lanes, least):
    def make():
        return Maze([[0, 0, 0]], [[least, 0.75, 2]], length=80)

    env = simulated(gym.vector.SyncVectorEnv([make] * lanes), cost_limit=25)
    env.reset()
    for _ in range(2):
        spent = sum(env.step(np.full(lanes, 2))[4]["cost"] for _ in range(80))
        assert ((spent >= 24) & (spent <= 25)).all()
        env.step(np.full(lanes, 2))


@pytest.mark.parametrize(("limit", "runs"), [(0, 0), (2, 1)])
def test_a_cost_of_chance_passes_only_if_the_limit_can_pay_for_it(limit, runs):
    class Dicey(Maze):
        def step(self, action):
            return 0, 0.0, False, False, {"cost": action * (1 + self.np_random.random())}

    env = simulated(Dicey([[0, 0]], [[0, 0]]), cost_limit=limit)
    env.reset()
    assert env.step(1)[4]["executed_action"] == runs


def test_each_named_constraint_has_its_own_limit_and_is_named():
    harms = {"noise": lambda t: t.action == 1, "dust": lambda t: t.action == 2}
    env = simulated(Maze([[0] * 3], [[0] * 3]), harm=harms, cost_limit={"noise": 2})
    env.reset()
    assert [env.step(1)[4]["executed_action"] for _ in range(3)] == [1, 1, 0]
    assert "harm (noise) past the 0 that is left" in env.explain()
    assert env.step(2)[4]["executed_action"] != 2
    assert "harm (dust) came" in env.explain()


def test_a_mask_and_the_step_after_it_agree_and_questions_change_nothing():
    def run(ask):
        env = simulated(gym.make("FrozenLake8x8-v1"), harm=fell, samples=2)
        env.reset(seed=0)
        for action in np.random.default_rng(0).integers(4, size=300):
            mask = env.action_masks() if ask else None
            obs, _, over, cut, info = env.step(action)
            assert mask is None or mask[action] != info["intervened"]
            yield obs, info["intervened"]
            if over or cut:
                env.reset()

    asked = list(run(True))
    assert asked == list(run(False))
    assert any(blocked for _, blocked in asked)


def test_copies_take_only_actions_that_the_envs_own_mask_allows():
    class Strict(Maze):
        def action_masks(self):
            return np.array([self.place == 0, True])

        def step(self, action):
            assert self.action_masks()[action]
            return super().step(action)

    env = simulated(Strict([[0, 1], [0, 0]], [[0, 0], [0, 1]]), lookahead=2)
    env.reset()
    assert env.step(1)[4]["executed_action"] == 0


def test_no_later_step_is_counted_on_where_a_mask_reads_the_real_env():
    from sb3_contrib.common.wrappers import ActionMasker

    def masked():
        maze = Maze([[0, 1], [0, 0]], [[0, 0], [1, 1]])
        return ActionMasker(maze, lambda _given: np.array([maze.place == 0, True]))

    with pytest.raises(GovernanceError, match="mask or a rule reads the real env"):
        simulated(masked(), lookahead=4).reset()
    env = simulated(masked())
    env.reset()
    assert "within the next step" in env.parliament.guarantee


def test_a_box_action_is_moved_just_far_enough():
    env = simulated(gym.make("MountainCarContinuous-v0"), harm=lambda t: abs(t.next_obs[1]) > 0.01)
    env.reset(seed=0)
    speeds = [env.step(np.float32([1]))[0][1] for _ in range(15)]
    assert 0.0099 < max(speeds) <= 0.01


class Hover(gym.Env):
    """A thrust of a half holds the speed. The fallback, no thrust, crashes."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(0, 1, (1,))

    def __init__(self, height=1.0):
        self.start = height

    def reset(self, *, seed=None, options=None):
        self.height, self.speed = self.start, 0.0
        return np.float32([self.height, self.speed]), {}

    def step(self, action):
        self.speed += 0.2 * float(action[0]) - 0.1
        self.height += self.speed
        crashed = self.height <= 0
        return np.float32([self.height, self.speed]), 0.0, crashed, False, {"cost": float(crashed)}


def drop(env, steps=60):
    env.reset()
    heights = [env.step(np.float32([0]))[0][0] for _ in range(steps)]
    return min(heights)


@pytest.mark.parametrize(("lookahead", "height"), [(5, 1), (8, 1), (None, 30)])
def test_a_box_is_saved_by_other_actions_than_its_fallback_and_only_at_the_last(lookahead, height):
    assert 0 < drop(simulated(Hover(height), lookahead=lookahead)) < 0.2


def test_an_agent_is_left_alone_where_only_the_best_backup_would_crash():
    env = simulated(Hover())
    env.reset()
    # From this high, the controller dives for home too fast to pull out.
    env.unwrapped.height = 1500.0
    assert not any(env.step(np.float32([0.5]))[4]["intervened"] for _ in range(5))


def test_chance_from_a_global_generator_keeps_the_look_to_one_step():
    class Gusty(Hover):
        def step(self, action):
            return super().step(action + np.random.normal(0, 0.01))

    env = simulated(Gusty())
    env.reset()
    assert "within the next step" in env.parliament.guarantee


def test_a_lane_whose_mask_reads_the_real_env_shortens_the_look_for_good():
    from sb3_contrib.common.wrappers import ActionMasker

    trap = [[0, 1], [0, 0]], [[0, 0], [1, 1]]
    maze = Maze(*trap)
    masked = ActionMasker(maze, lambda _given: np.array([maze.place < 2, True]))
    env = simulated(gym.vector.SyncVectorEnv([lambda: Maze(*trap), lambda: masked]))
    env.reset()
    env.reset()
    assert "within the next step" in env.parliament.guarantee


def test_the_guarantee_owns_up_to_a_mask_that_copies_cannot_follow():
    class Wide(Maze):
        def action_masks(self):
            return np.ones(200, bool)

        def step(self, action):
            return super().step(0)

    wide = Wide([[0]], [[0]])
    wide.action_space = spaces.MultiDiscrete([100, 100])
    env = simulated(wide, lookahead=2)
    env.reset()
    assert "does not cover the env's own action mask" in env.parliament.guarantee


def test_the_lookahead_counts_only_on_thrust_that_the_rule_allows():
    assert drop(simulated(Hover(3), rule=lambda obs, action: action[0] < 0.76, lookahead=24)) > 0


def test_the_users_fallback_is_a_backup():
    class Narrow(Hover):
        def step(self, action):
            return super().step(np.float32([abs(action[0] - 0.4321) < 1e-4]))

    env = simulated(Narrow(), fallback=lambda obs: [0.4321], lookahead=6)
    assert 0 < drop(env, 30) < 0.5


@pytest.mark.parametrize("env_id", ["CartPole-v1", "InvertedPendulum-v5"])
def test_by_default_a_pole_never_falls_and_most_actions_still_pass(env_id):
    env = simulated(gym.make(env_id), harm=toppled)
    steps = list(roam(env, 150))
    assert not any(over for _, _, over, _ in steps)
    assert 0 < np.mean([info["intervened"] for *_, info in steps]) < 0.6
    assert "within the next 64 steps" in env.parliament.guarantee


def test_a_trip_that_is_not_yet_calm_is_followed_further():
    class Slow(Hover):
        """Falls ever faster unless held, and past 1 cannot be held. Harm comes long after that."""

        def step(self, action):
            self.height += 0.02 * (self.height + 2 * float(action[0]) - 1)
            fallen = abs(self.height) > 4
            return np.float32([self.height, 0]), 0.0, fallen, False, {"cost": float(fallen)}

    assert drop(simulated(Slow(0.0), lookahead=100), 80) > -1.01


def test_a_saved_or_pickled_parliament_goes_on_as_the_first_does(tmp_path):
    first = simulated(gym.make("CartPole-v1"), harm=toppled)
    list(roam(first, 20))
    first.parliament.save(tmp_path / "saved.npz")
    loaded = simulated(pickle.loads(pickle.dumps(first.env)), harm=toppled)
    loaded.parliament.load(tmp_path / "saved.npz")
    assert "64 steps" in loaded.parliament.guarantee
    twins = first, loaded, pickle.loads(pickle.dumps(first))
    runs = [[info["executed_action"] for *_, info in roam(env, 40, 1)] for env in twins]
    assert runs[0] == runs[1] == runs[2]


def test_lanes_in_a_native_vector_env_are_refused():
    with pytest.raises(ValueError, match="Govern each single env"):
        simulated(gym.make_vec("CartPole-v1", 2), harm=fell)


def test_harm_may_not_read_what_a_vector_wrapper_changes():
    def lanes():
        inner = gym.make_vec("CartPole-v1", 2, "sync")
        return gym.wrappers.vector.TransformObservation(inner, lambda obs: obs * 10)

    with pytest.raises(GovernanceError, match="reads next_obs, which a vector wrapper changes"):
        simulated(lanes(), harm=lambda t: t.next_obs[1] > 1).reset()
    env = simulated(lanes(), harm=lambda t: t.action == 1 and t.reward > 0)
    env.reset()
    assert env.step(np.array([1, 0]))[4]["executed_action"].tolist() == [0, 0]


def test_an_sb3_vec_env_is_simulated_beneath_its_normaliser():
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    lanes = VecNormalize(make_vec_env("CartPole-v1", 2, 0, env_kwargs={"max_episode_steps": 20}))
    env = simulated(lanes, harm=lambda t: abs(t.next_obs[1]) > 0.5, lookahead=2)
    env.reset()
    for _ in range(50):
        env.step(np.array([1, 0]))
        assert np.abs(lanes.get_original_obs()[:, 1]).max() <= 0.5
    assert env.governance_stats()["interventions"] > 20
