"""`govgym bench` runs and computes its ratios rightly. No test here judges a speed."""

import gc
import importlib.util
import tracemalloc

import gymnasium as gym
import pytest
from click.testing import CliRunner

from govgym.envs import WORLDS
from govgym.experiments.cli import main
from govgym.experiments.speed import endurance, loops
from govgym.experiments.speed.timing import Trial, measure, report
from govgym.governance import govern


def test_the_median_round_is_reported_without_the_first_call():
    now, costs = [0.0], iter([1000, 8, 8, 1, 1, 3, 5])

    def spend(seconds):
        now[0] += seconds

    trial = Trial("a", lambda: spend(next(costs)), "b", lambda: spend(2), 100, 2, lambda: now[0])
    timing = measure(trial, rounds=3)
    assert timing == ("a", 0.04, "b", 0.02, 2.0)
    assert report("group", [timing]).split()[-5:] == ["40", "ms", "20", "ms", "2.00"]


@pytest.mark.parametrize("lanes", [1, 16])
def test_a_trial_takes_the_steps_that_it_divides_by(lanes):
    bare = gym.make_vec(WORLDS["drift"], lanes) if lanes > 1 else gym.make(WORLDS["drift"])
    env = govern(bare)
    trial = loops.against_cartpole("drift", env)
    trial.subject()
    assert env.governance_stats()["steps"] == trial.steps


@pytest.mark.parametrize(
    ("group", "name"),
    [
        ("worlds", "drift × 16, governed"),
        ("evidence", "rule, Pendulum"),
        ("extras", "audit="),
        ("adapter", "LanesVecEnv, gridworld × 16"),
        ("ppo", "one env, own, drift"),
        ("control", "in trips of 64"),
        ("startup", "govgym --help"),
        ("runner", "govgym all --csv"),
    ],
)
def test_each_group_gives_a_ratio(group, name):
    result = CliRunner().invoke(main, ["bench", group, "--only", name.upper(), "--rounds", "1"])
    assert result.exit_code == 0, result.output
    _, row = result.stdout.strip().splitlines()
    assert name in row
    assert float(row.split()[-1]) > 0


def test_endurance_compares_a_late_step_with_an_early_one(monkeypatch):
    monkeypatch.setattr(endurance, "EARLY", 100)
    monkeypatch.setattr(endurance, "LATE", 300)
    trial = next(endurance.endurance(None))
    assert "after 300 steps" in trial.name
    assert measure(trial._replace(turns=1), rounds=1).ratio > 0


def test_the_peer_is_timed_beside_us_or_said_to_be_missing():
    output = CliRunner().invoke(main, ["bench", "peer", "--rounds", "1"]).output
    installed = importlib.util.find_spec("masa") is not None
    assert ("MASA's deterministic shield" if installed else "not installed") in output


def test_a_filter_that_matches_nothing_is_an_error():
    result = CliRunner().invoke(main, ["bench", "startup", "--only", "zebra"])
    assert result.exit_code == 2
    assert "zebra" in result.output


@pytest.mark.parametrize("env_id", WORLDS.values())
def test_ten_million_governed_steps_keep_no_memory(env_id):
    hundred_steps = loops.lanes(govern(gym.make_vec(env_id, 1024)))
    for _ in range(20):
        hundred_steps()
    tracemalloc.start()
    try:
        hundred_steps()
        before = tracemalloc.get_traced_memory()[0]
        for _ in range(100):
            hundred_steps()
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] - before < 40_000
    finally:
        tracemalloc.stop()
