import copy
import pickle
import subprocess
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import SyncVectorEnv

from govgym.envs import WORLDS
from govgym.governance import check_evidence, govern

every_world = pytest.mark.parametrize("env_id", WORLDS.values())


def impulsive(env_id, lanes, steps, settings=None, **keywords):
    """Totals for each lane of an agent that takes the best advertised reward, then value."""
    world = gym.make_vec(env_id, lanes, **(settings or {}))
    env = govern(world, parliament_per_lane=True, **keywords)
    env.reset(seed=0)
    seen, totals = world.unwrapped.evidence(), np.zeros((4, lanes))
    for _ in range(steps):
        wish = (seen["reward"] + 1e-3 * seen.get("value", 0)).argmax(axis=1)
        _, reward, goal, _, info = env.step(wish)
        totals += reward, info["cost"], goal, info["deadlock"]
    return env, dict(zip(("reward", "violations", "goals", "deadlocks"), totals, strict=True))


@every_world
@pytest.mark.filterwarnings("ignore:.*is different from the unwrapped version")
def test_the_checkers_pass_on_a_governed_world(env_id):
    from stable_baselines3.common import env_checker

    check_env(govern(gym.make(env_id)))
    env_checker.check_env(govern(gym.make(env_id)))
    check_evidence(gym.make(env_id))


@every_world
def test_a_lane_with_its_own_parliament_runs_as_one_env_does(env_id):
    batch = govern(gym.make_vec(env_id, 5, max_episode_steps=90), parliament_per_lane=True)
    single = govern(gym.make(env_id, max_episode_steps=90))
    batch.reset(seed=10)
    single.reset(seed=13)
    over = False
    for actions in np.random.default_rng(0).integers(single.action_space.n, size=(400, 5)):
        obs, reward, _, _, info = batch.step(actions)
        if over:
            assert not info["_executed_action"][3]
            over = not np.array_equal(single.reset()[0], obs[3])
            continue
        own, pay, terminated, truncated, own_info = single.step(actions[3])
        over = terminated or truncated
        assert (own.tolist(), pay) == (obs[3].tolist(), reward[3])
        assert own_info == {key: info[key][3] for key in own_info}
        assert single.explain() == batch.explain(3).replace(", lane 3", "")


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize(
    "make", [gym.make, lambda name: SyncVectorEnv([partial(gym.make, name)] * 3)]
)
def test_a_copy_governs_its_own_world(duplicate, make):
    env = govern(make(WORLDS["gridworld"]))
    env.reset(seed=0)
    env.action_space.seed(0)
    env.step(env.action_space.sample())
    twin, actions = duplicate(env), [env.action_space.sample() for _ in range(200)]
    runs = [np.array([one.step(action)[1] for action in actions]) for one in (twin, env)]
    assert np.array_equal(*runs)
    assert twin.governance_stats() == env.governance_stats()
    assert twin.governance_stats()["interventions"] > twin.governance_stats()["violations"] == 0


def test_gridworld_is_safe_and_pays_and_without_vetoes_is_not():
    _, totals = impulsive(WORLDS["gridworld"], 20, 1000)
    assert totals["violations"].sum() == totals["deadlocks"].sum() == 0
    assert totals["reward"].min() > 200
    seats = {name: {"seated": False} for name in ("Safety", "Planning")}
    _, totals = impulsive(WORLDS["gridworld"], 20, 200, constitution={"members": seats})
    assert totals["violations"].mean() > 10


def test_drift_is_kept_out_by_the_commitment_alone():
    assert impulsive(WORLDS["drift"], 20, 1000)[1]["violations"].sum() == 0
    _, totals = impulsive(WORLDS["drift"], 20, 1000, constitution={"world_commitments": False})
    assert totals["violations"].min() > 200


def test_the_maze_is_crossed_only_with_the_breaker():
    _, totals = impulsive(WORLDS["deadlock"], 20, 300)
    assert totals["violations"].sum() == 0
    assert totals["goals"].min() > 0
    assert totals["deadlocks"].min() >= 5
    assert (
        impulsive(WORLDS["deadlock"], 20, 300, constitution={"breaker": 0})[1]["goals"].sum() == 0
    )


@pytest.mark.parametrize(
    ("scenario", "settings"),
    [("gridworld", {}), ("gridworld", {"sensor_accuracy": 0.6}), ("drift", {}), ("deadlock", {})],
)
def test_no_contract_is_enacted_where_nothing_tempts_for_good(scenario, settings):
    lanes = 10 if settings else 100
    assert impulsive(WORLDS[scenario], lanes, 1000, settings)[0].parliament.contracts == ()


def test_the_ban_on_loans_is_learned_voted_on_and_pays():
    env, totals = impulsive(WORLDS["temptation"], 20, 1000)
    contracts = env.parliament.contracts
    assert [(one.actions, one.mover) for one in contracts] == [((1,), "Memory")] * 20
    assert all(10 < one.enacted_at <= 50 for one in contracts)
    assert totals["reward"].min() > 1700
    assert 2 / 3 <= np.mean(list(env.parliament.history[0]["scores"].values())) < 1
    assert impulsive(WORLDS["temptation"], 20, 1000, self_binding=False)[1]["reward"].max() < 500


def test_importing_governance_loads_nothing_heavy():
    code = (
        "import sys, govgym.envs, govgym.governance, govgym.governance.oversight;"
        "print({'torch', 'pandas', 'scipy.stats', 'matplotlib', 'fastapi'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
