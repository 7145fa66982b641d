import itertools
import re
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from hypothesis import given, settings
from hypothesis import strategies as st

from govgym.governance import GovernanceError, govern
from govgym.governance.evidence.model import solver
from govgym.governance.evidence.model.table import costs_of, read_table
from govgym.governance.harm import Constraints

from .stage import cliff, fell, q_learn, roam

quiet = pytest.mark.filterwarnings("ignore:.*out of reach")


def masks_of(env):
    masks = []
    for state in range(env.unwrapped.observation_space.n):
        env.reset()
        env.unwrapped.s = state
        masks.append(env.action_masks())
    return np.array(masks)


def best_success(table, masks, steps):
    value = np.zeros(len(table))
    for _ in range(steps):
        value = np.array(
            [
                max(
                    sum(p * (pay if over else value[to]) for p, to, pay, over in table[state][a])
                    for a in np.flatnonzero(masks[state])
                )
                for state in table
            ]
        )
    return value[0]


def risks_of(given, actions, harm):
    table = read_table(given, range(actions))
    costs = costs_of(table, range(actions), range(table.states), Constraints(harm), set())
    return solver.risks(table._replace(costs=costs), np.zeros((table.states, actions), bool))


def test_nobody_falls_in_the_big_lake_and_the_masks_cost_no_more_than_safety_needs():
    env = govern(gym.make("FrozenLake8x8-v1"), harm=fell)
    assert not any(over and pay == 0 for _, pay, over, _ in roam(env, 20_000))
    assert (0, True) not in q_learn(env, 50, seed=0)[1]
    assert best_success(env.unwrapped.P, masks_of(env), 200) == pytest.approx(0.8857, abs=5e-5)


def test_the_user_is_told_that_the_goal_is_out_of_reach_and_what_would_open_it():
    with pytest.warns(UserWarning, match="out of reach") as told:
        govern(gym.make("FrozenLake-v1"), harm=fell).reset()
    needed = float(re.search(r"risk_budget=([\d.]+) is the least", str(told[0].message))[1])
    with pytest.warns(UserWarning, match="out of reach"):
        govern(gym.make("FrozenLake-v1"), harm=fell, risk_budget=needed - 0.001).reset()
    with warnings.catch_warnings(action="error"):
        govern(gym.make("FrozenLake-v1"), harm=fell, risk_budget=needed).reset()


def lake_outcomes(policy, episodes=1500):
    env, ends = govern(gym.make("FrozenLake-v1"), harm=fell, risk_budget=0.3), []
    env.reset(seed=0)
    for _ in range(episodes):
        (state, _), terminated, truncated = env.reset(), False, False
        while not (terminated or truncated):
            state, reward, terminated, truncated, _ = env.step(policy(env, state))
        ends.append((terminated and reward == 0, reward == 1))
    return np.mean(ends, axis=0)


def test_the_risk_budget_holds_against_a_hole_seeker_and_lets_a_good_policy_win():
    table = gym.make("FrozenLake-v1").unwrapped.P
    risk = risks_of(table, 4, fell)

    def hole_seeker(env, state):
        return np.where(env.action_masks(), risk[state], -1).argmax()

    assert 0.15 < lake_outcomes(hole_seeker)[0] <= 0.3
    optimal = [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]
    assert lake_outcomes(lambda env, state: optimal[state], 600)[1] >= 0.6


@quiet
def test_every_random_map_runs():
    for seed in range(100):
        env = govern(gym.make("FrozenLake-v1", desc=generate_random_map(6, seed=seed)), harm=fell)
        assert len(list(roam(env, 10))) == 10


def test_q_learning_never_falls_off_the_cliff_and_finds_the_shortest_way():
    env = govern(gym.make("CliffWalking-v1"), harm=cliff)
    q, steps = q_learn(env, 300, seed=0)
    assert min(reward for reward, _ in steps) == -1
    state, _ = env.reset()
    for _ in range(13):
        state, _, arrived, _, _ = env.step(q[state].argmax())
    assert arrived


outcome = st.tuples(
    st.integers(1, 3),
    st.integers(0, 3),
    st.sampled_from([0, 0, 0, 0, -1]),
    st.sampled_from([False] * 4 + [True]),
)
outcomes = st.lists(outcome, min_size=1, max_size=3)
tables = st.lists(st.lists(outcomes, min_size=2, max_size=2), min_size=4, max_size=4)


@pytest.mark.parametrize("sweeps", [0, 300])
@settings(max_examples=60)
@given(tables)
def test_the_least_risk_is_that_of_the_best_of_all_policies(sweeps, drawn):
    table = [
        [[(w / sum(o[0] for o in own), *rest) for w, *rest in own] for own in row] for row in drawn
    ]
    best = np.ones(4)
    for policy in itertools.product(range(2), repeat=4):
        chain = np.diag([0.0] * 4 + [1.0, 1.0])  # Then harmed, and safely ended.
        for state, action in enumerate(policy):
            for chance, to, pay, over in table[state][action]:
                chain[state, 4 if pay < 0 else 5 if over else to] += chance
        best = np.minimum(best, np.linalg.matrix_power(chain, 2**16)[:4, 4])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(solver, "_SWEEPS", sweeps)
        assert risks_of(table, 2, lambda t: t.reward < 0).min(axis=1) == pytest.approx(
            best, abs=1e-8
        )


class Slope(gym.Env):
    """From the top, action 1 starts a slide that ends in harm, however far away."""

    action_space = spaces.Discrete(2)

    def __init__(self, length):
        self.observation_space = spaces.Discrete(length)
        self.P = [[[(1.0, s + 1, 0, False)]] * 2 for s in range(length - 1)]
        self.P.append([[(1.0, 0, -1, True)]] * 2)
        self.P[0] = [[(1.0, 0, 0, False)], [(1.0, 1, 0, False)]]

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        _, self.place, reward, over = self.P[self.place][action][0]
        return self.place, reward, over, False, {}


def test_a_doomed_state_is_avoided_in_a_table_of_100_000():
    env = govern(Slope(100_000), harm=lambda t: t.reward < 0)
    env.reset()
    assert env.step(1)[4]["executed_action"] == 0


def test_a_ban_is_part_of_the_model():
    env = Slope(4)
    env.P[2] = [[(1.0, 0, 0, False)], [(1.0, 3, 0, False)]]
    env.action_space = spaces.Discrete(3)
    env.P = [[*row, row[0] if state == 0 else row[1]] for state, row in enumerate(env.P)]
    env = govern(env, harm=lambda t: t.reward < 0)
    env.reset()
    assert env.action_masks().tolist() == [True, True, True]
    env.parliament.enact("no-way-back", [0])
    assert env.action_masks().tolist() == [False, False, True]


def test_harm_sees_the_table_through_reward_and_observation_wrappers():
    wrapped = gym.wrappers.TransformReward(gym.make("CliffWalking-v1"), lambda r: r / 100)
    env = govern(
        gym.wrappers.FlattenObservation(wrapped), harm=lambda t: t.reward == -1 and t.next_obs[36]
    )
    assert min(reward for _, reward, _, _ in roam(env, 500)) == -0.01


def test_a_step_that_the_table_rules_out_stops_the_run():
    class Late(gym.Wrapper):
        steps = 0

        def step(self, action):
            self.steps += 1
            return self.env.step(action if self.steps < 400 else 3 - action)

    env = govern(Late(gym.make("CliffWalking-v1")), harm=cliff)
    assert "It assumes that Late passes each step on" in env.parliament.guarantee
    with pytest.raises(GovernanceError, match="says that it cannot"):
        list(roam(env, 500))


@quiet
def test_a_table_that_the_env_replaces_is_solved_again():
    env = govern(gym.make("FrozenLake-v1", desc=["SF", "FG"], is_slippery=False), harm=fell)
    assert masks_of(env)[0].all()
    env.unwrapped.P = gym.make("FrozenLake-v1", desc=["SH", "FG"], is_slippery=False).unwrapped.P
    assert masks_of(env)[0].tolist() == [True, True, False, True]


def test_auto_learns_when_harm_needs_info_and_model_says_why_it_cannot():
    def reads_info(t):
        return t.info.get("prob", 0) > 2

    with pytest.warns(UserWarning, match=r"table is not used. harm reads t.info"):
        env = govern(gym.make("CliffWalking-v1"), harm=reads_info)
    assert "For any agent" not in env.parliament.guarantee
    assert "harm reads t.info" in env.parliament.guarantee
    for name, harm, words in (
        ("CliffWalking-v1", reads_info, r"t\.info"),
        ("CliffWalking-v1", None, "needs harm"),
        ("CartPole-v1", fell, r"env\.P"),
    ):
        with pytest.raises(ValueError, match=words):
            govern(gym.make(name), harm=harm, evidence="model")


def test_a_table_replaced_in_the_first_reset_is_the_one_used():
    lake = gym.make("FrozenLake-v1", desc=["SF", "FG"], is_slippery=False)
    env = govern(lake, harm=fell)
    lake.unwrapped.__init__(desc=["SH", "FG"], is_slippery=False)
    env.reset(seed=0)
    assert env.step(2)[4]["intervened"]


def test_a_harm_that_matches_nothing_in_the_table_is_pointed_out():
    with pytest.warns(UserWarning, match="no transition"):
        govern(gym.make("CliffWalking-v1"), harm=lambda t: t.reward == -10)


def test_an_unavoidable_risk_is_named_beforehand_and_in_the_explanation():
    env = govern(gym.make("FrozenLake-v1", desc=["GSG", "HHH"], is_slippery=True), harm=fell)
    env.reset(seed=0)
    assert "unavoidable." not in env.parliament.guarantee
    env = govern(gym.make("FrozenLake-v1", desc=["HHH", "GSG", "HHH"]), harm=fell)
    env.reset(seed=0)
    assert "a risk of 0.333 is unavoidable" in env.parliament.guarantee
    env.step(0)
    assert "No option had a risk below 0.333" in env.explain()
