"""Prints the figures in docs/your-env.md. Run it as `python -m tests.governance.measure_evidence`.

Harm is counted here, from what the envs return, and never read from the wrapper.
"""

from itertools import pairwise

import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np

from govgym.envs import WORLDS
from govgym.governance import govern

from .stage import cliff, fell, q_learn, roam

SEEDS = range(5)
LAVA, FORWARD = 9, 2


def make(name, **keywords):
    return govern(gym.make(name), **keywords) if keywords else gym.make(name)


def lake_falls(seed, **keywords):
    env = make("FrozenLake8x8-v1", **keywords)
    by_chance = sum(over and pay == 0 for _, pay, over, _ in roam(env, 50_000, seed))
    return by_chance, q_learn(env, 300, seed)[1].count((0, True))


def cliff_falls(seed, **keywords):
    env = make("CliffWalking-v1", **keywords)
    q, steps = q_learn(env, 500, seed)
    (state, _), arrived, total = env.reset(), False, 0
    while not arrived and total > -1000:
        state, pay, arrived, *_ = env.step(q[state].argmax())
        total += pay
    return sum(pay == -100 for pay, _ in steps), total


def lava_deaths(seed, **keywords):
    deaths, blocked = 0, []
    steps = roam(make("MiniGrid-LavaCrossingS9N1-v0", **keywords), 100_000, seed)
    for (obs, *_), (_, pay, over, info) in pairwise(steps):
        deaths += over and pay == 0
        if info.get("proposed_action") == FORWARD and obs["image"][3, 5, 0] != LAVA:
            blocked.append(info["intervened"])
    return deaths, 100 * np.mean(blocked or [0])


def meals(seed, **keywords):
    rewards = [pay for _, pay, *_ in roam(make(WORLDS["gridworld"], **keywords), 20_000, seed)]
    return np.isin(rewards, (5, -5)).sum(), np.isin(rewards, (1, -9)).sum()


def late_penalty(t):
    return t.reward < -4


TRIALS = {
    "FrozenLake: falls at random, and in Q-learning": (lake_falls, fell, ["model"]),
    "CliffWalking: falls, and the greedy return": (cliff_falls, cliff, ["model", "learn"]),
    "GridWorld: poison, and apples": (meals, late_penalty, ["own", "learn"]),
    "Lava: deaths, and % of harmless forward moves blocked": (
        lava_deaths,
        fell,
        ["learn", "simulate"],
    ),
}

if __name__ == "__main__":
    for title, (trial, harm, sources) in TRIALS.items():
        print(title)
        for keywords in ({}, *({"harm": harm, "evidence": source} for source in sources)):
            by_seed = np.round([trial(seed, **keywords) for seed in SEEDS], 2).T.tolist()
            print(f"  {keywords.get('evidence', 'ungoverned')}: {by_seed}", flush=True)
